//! A small folder held in memory, and swapped into place in one step.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rustix::fs::{CWD, RenameFlags, renameat_with};

/// A file or a symbolic link.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Entry {
    File {
        contents: Vec<u8>,
        is_executable: bool,
    },
    Link(PathBuf),
}

/// Entries by their path from the folder.
pub type Tree = BTreeMap<PathBuf, Entry>;

/// Reads a whole folder. One that is not there is empty.
pub fn read(folder: &Path) -> Result<Tree> {
    let mut tree = Tree::new();
    if !folder.exists() {
        return Ok(tree);
    }
    for found in ignore::WalkBuilder::new(folder)
        .standard_filters(false)
        .build()
        .skip(1)
    {
        let path = found?.into_path();
        let metadata = path.symlink_metadata()?;
        let entry = if metadata.is_symlink() {
            Entry::Link(path.read_link()?)
        } else if metadata.is_file() {
            let contents =
                fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
            Entry::File {
                contents,
                is_executable: metadata.permissions().mode() & 0o100 != 0,
            }
        } else {
            continue;
        };
        tree.insert(path.strip_prefix(folder)?.to_owned(), entry);
    }
    Ok(tree)
}

/// Makes `folder` hold exactly `tree`, or removes it if that is empty. A crash leaves it old or
/// new, never mixed.
pub fn replace(folder: &Path, tree: &Tree) -> Result<()> {
    let swap = || -> io::Result<()> {
        let folder = folder.canonicalize().unwrap_or_else(|_| folder.to_owned());
        // One level down, where Claude Code does not take the draft for a second plugin.
        let staging = tempfile::Builder::new()
            .prefix(".relay-")
            .tempdir_in(folder.parent().unwrap_or(&folder))?;
        let draft = staging.path().join("draft");
        for (path, entry) in tree {
            write(&draft.join(path), entry)?;
        }
        match (folder.exists(), tree.is_empty()) {
            (true, false) => Ok(renameat_with(
                CWD,
                &draft,
                CWD,
                &folder,
                RenameFlags::EXCHANGE,
            )?),
            (true, true) => fs::rename(&folder, &draft),
            (false, false) => fs::rename(&draft, &folder),
            (false, true) => Ok(()),
        }
    };
    swap().with_context(|| format!("cannot write {}, which is unchanged", folder.display()))
}

fn write(path: &Path, entry: &Entry) -> io::Result<()> {
    if let Some(folder) = path.parent() {
        fs::create_dir_all(folder)?;
    }
    match entry {
        Entry::Link(target) => symlink(target, path),
        Entry::File {
            contents,
            is_executable,
        } => {
            fs::write(path, contents)?;
            fs::set_permissions(
                path,
                Permissions::from_mode(if *is_executable { 0o755 } else { 0o644 }),
            )
        }
    }
}
