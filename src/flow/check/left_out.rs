//! What a flow's worktree holds and its branch does not.
//!
//! That is ignored files, empty folders and installed packages.

use std::path::{Path, PathBuf};

use anyhow::Result;
use ignore::WalkBuilder;

use crate::flow::repository::{Repository, SETTINGS};
use crate::text::one_line;

/// The folders that packages are installed in, each with the files that mark an installer's work.
const PACKAGE_FOLDERS: [(&str, &[&str]); 4] = [
    (
        "node_modules",
        &[
            ".package-lock.json",
            ".modules.yaml",
            ".yarn-integrity",
            ".yarn-state.yml",
            ".bun",
            ".bin",
        ],
    ),
    (".venv", &["pyvenv.cfg"]),
    ("venv", &["pyvenv.cfg"]),
    (
        "vendor",
        &["composer/installed.json", "modules.txt", "bundle"],
    ),
];
/// Caches that do not carry the standard tag.
const UNTAGGED_CACHES: [&str; 4] = [".gradle", ".parcel-cache", ".turbo", ".zig-cache"];
/// A folder with more files is named as a whole.
const MAX_FILES_PER_FOLDER: usize = 5;
const MAX_NAMES: usize = 20;

/// The paths of a worktree that are not on its branch, from the worktree's top.
#[derive(Debug, Default)]
pub struct LeftOut {
    /// What may be someone's work. A folder ends with a slash.
    pub names: Vec<String>,
    /// The folders that a package manager has filled.
    pub packages: Vec<PathBuf>,
}

impl LeftOut {
    /// Call it after a checkpoint, so that all that git would take has been committed.
    pub fn find(repository: &Repository) -> Result<Self> {
        let mut left_out = Self::default();
        // With no `--exclude-standard`, it does not matter which of git's lists ignores a file.
        let untracked = repository.git(&["ls-files", "-z", "--others", "--directory"])?;
        for path in untracked.split_terminator('\0') {
            left_out.add(&repository.worktree, path);
        }
        left_out.names.extend(unnoticed_edits(repository)?);
        Ok(left_out)
    }

    fn add(&mut self, worktree: &Path, untracked: &str) {
        let top = worktree.join(untracked.trim_end_matches('/'));
        let mut files = Vec::new();
        let mut has_other_contents = false;
        let mut unvisited = vec![top];
        while let Some(path) = unvisited.pop() {
            let relative = path.strip_prefix(worktree).unwrap_or(&path);
            let is_folder = is_real_folder(&path);
            if is_folder && has_installed_packages(worktree, relative) {
                self.packages.push(relative.to_owned());
                has_other_contents = true;
            } else if is_generated(&path) {
                has_other_contents = true;
            } else if is_folder {
                let entries = path.read_dir().into_iter().flatten().flatten();
                unvisited.extend(entries.map(|entry| entry.path()));
            } else {
                files.push(relative.to_string_lossy().into_owned());
            }
        }
        let is_empty_folder = files.is_empty() && !has_other_contents;
        if is_empty_folder || files.len() > MAX_FILES_PER_FOLDER {
            self.names.push(untracked.to_owned());
        } else {
            files.sort();
            self.names.append(&mut files);
        }
    }
}

/// The names on one line, beginning with those that a check's `output` mentions.
pub fn list(names: &[String], output: &str) -> String {
    let is_mentioned = |name: &str| {
        let stem = Path::new(name).file_stem().unwrap_or_default();
        output.contains(&*stem.to_string_lossy())
    };
    let mut names: Vec<_> = names.iter().collect();
    names.sort_by_key(|name| !is_mentioned(name));
    let shown: Vec<_> = names
        .iter()
        .take(MAX_NAMES)
        .map(|name| one_line(name, 200))
        .collect();
    match names.len() - shown.len() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// The edited files that git takes no notice of, since they are marked `assume-unchanged` or
/// `skip-worktree`.
pub fn unnoticed_edits(repository: &Repository) -> Result<Vec<String>> {
    let index = repository.git(&["ls-files", "-z", "-v"])?;
    let mut edited = Vec::new();
    for entry in index.split_terminator('\0') {
        // `h` stands for the first mark, `S` for the second, and `s` for both.
        if let Some(("h" | "s" | "S", path)) = entry.split_once(' ')
            && differs_from_index(repository, path)?
        {
            edited.push(path.to_owned());
        }
    }
    Ok(edited)
}

fn differs_from_index(repository: &Repository, path: &str) -> Result<bool> {
    let metadata = repository.worktree.join(path).symlink_metadata();
    if !metadata.is_ok_and(|metadata| metadata.is_file()) {
        return Ok(false);
    }
    let on_disk = repository.git(&["hash-object", "--", path])?;
    let in_index = repository.git(&["rev-parse", &format!(":0:{path}")])?;
    Ok(on_disk != in_index)
}

/// Whether the path has the name of a folder that packages are installed in.
pub fn is_package_folder(path: &Path) -> bool {
    PACKAGE_FOLDERS.iter().any(|(name, _)| path.ends_with(name))
}

/// The build caches in a folder, at any depth. No link is followed.
pub fn caches_in(folder: &Path) -> Vec<PathBuf> {
    let is_worth_entering = |entry: &ignore::DirEntry| {
        let path = entry.path();
        entry.file_type().is_some_and(|kind| kind.is_dir())
            && !is_package_folder(path)
            && !path.parent().is_some_and(is_cache)
    };
    let folders = WalkBuilder::new(folder)
        .standard_filters(false)
        .filter_entry(is_worth_entering)
        .build();
    folders
        .flatten()
        .skip(1)
        .map(ignore::DirEntry::into_path)
        .filter(|path| is_cache(path))
        .collect()
}

/// Whether the path is a folder, and not a link to one.
pub fn is_real_folder(path: &Path) -> bool {
    path.symlink_metadata()
        .is_ok_and(|metadata| metadata.is_dir())
}

/// cargo, pytest, mypy and ruff mark what they can make again with `CACHEDIR.TAG`.
fn is_cache(folder: &Path) -> bool {
    UNTAGGED_CACHES.iter().any(|name| folder.ends_with(name))
        || folder.join("CACHEDIR.TAG").is_file()
}

/// Whether the path is a cache or a CLI's settings, which no branch should hold.
fn is_generated(path: &Path) -> bool {
    is_cache(path)
        || path.ends_with("__pycache__")
        || SETTINGS.iter().any(|name| path.ends_with(name))
}

/// A file that a model has put in `vendor` by hand is no installed package.
fn has_installed_packages(worktree: &Path, folder: &Path) -> bool {
    let Some((name, marks)) = PACKAGE_FOLDERS
        .iter()
        .find(|(name, _)| folder.ends_with(name))
    else {
        return false;
    };
    // In a workspace, only the top one is marked.
    let mut parents = folder.ancestors().skip(1);
    parents.any(|parent| {
        marks
            .iter()
            .any(|mark| worktree.join(parent).join(name).join(mark).exists())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_list_begins_with_what_the_check_missed() {
        let mut names: Vec<_> = (0..30).map(|number| format!("out/{number}x.o")).collect();
        names.push("src/lib/util.py".into());
        let list = list(&names, "No module named 'lib.util'");
        assert!(list.starts_with("src/lib/util.py, out/0x.o, "), "{list}");
        assert!(list.ends_with(" and 11 more"), "{list}");
    }
}
