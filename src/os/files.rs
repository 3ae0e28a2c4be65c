//! Where relay's files live, and how they are written.

use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result};
use tempfile::TempDir;

use crate::error::UserError;
use crate::os::environment;
use crate::text;

pub fn home() -> Result<PathBuf> {
    std::env::home_dir().ok_or_else(|| {
        UserError::new("there is no home folder")
            .hint("set HOME")
            .into()
    })
}

/// The relay binary. If it has been upgraded under a server that is still running, this is the new
/// one.
pub fn own_program() -> Result<PathBuf> {
    let path = std::env::current_exe().context("cannot tell where the relay binary is")?;
    // Linux's mark on a file that was replaced.
    let replaced = path
        .to_str()
        .and_then(|path| path.strip_suffix(" (deleted)"));
    Ok(replaced.map(PathBuf::from).unwrap_or(path))
}

/// The user's config file, which need not exist.
pub fn config() -> Result<PathBuf> {
    let path = environment::path("RELAY_CONFIG")
        .map_or_else(|| home().map(|home| home.join(".relay.yaml")), Ok)?;
    Ok(saved_as_yml(&path)
        .filter(|_| !path.exists())
        .unwrap_or(path))
}

/// For a `.yaml` file, its namesake that ends in `.yml`, if that exists.
pub fn saved_as_yml(path: &Path) -> Option<PathBuf> {
    path.extension()
        .filter(|end| *end == "yaml")
        .map(|_| path.with_extension("yml"))
        .filter(|other| other.exists())
}

/// The folder for relay's state. `plugin/bin/relay` works out the same one.
pub fn state() -> Result<PathBuf> {
    if let Some(folder) = environment::path("RELAY_HOME") {
        return Ok(folder);
    }
    let states = match environment::path("XDG_STATE_HOME") {
        Some(folder) => folder,
        None => home()?.join(".local/state"),
    };
    Ok(states.join("task-relay"))
}

/// The folder for what belongs with the store, such as its locks. It is the state folder, unless
/// the store has been put elsewhere.
pub fn beside_store() -> Result<PathBuf> {
    match environment::path(environment::SQLITE).and_then(|given| sqlite_file(&given)) {
        Some(file) => Ok(file.with_added_extension("d")),
        None => state(),
    }
}

/// Where a path leads, after `..` and links, whether or not anything is there. A loop of links
/// leads nowhere known.
pub fn resolve_symlinks(path: &Path) -> PathBuf {
    fn follow(path: &Path, links_left: &mut u32) -> Option<PathBuf> {
        let mut resolved = PathBuf::new();
        for part in path.components() {
            let next = if part == Component::ParentDir {
                resolved.parent().unwrap_or(&resolved).to_owned()
            } else {
                resolved.join(part)
            };
            resolved = match next.read_link() {
                Ok(target) => {
                    *links_left = links_left.checked_sub(1)?;
                    follow(&resolved.join(target), links_left)?
                }
                Err(_) => next,
            };
        }
        Some(resolved)
    }
    follow(path, &mut 40).unwrap_or_else(|| "/unknown".into())
}

/// The file in a path or an SQLite URL; `None` for a database in memory.
pub fn sqlite_file(given: &Path) -> Option<PathBuf> {
    let Some(url) = given.to_str().and_then(|text| text.strip_prefix("file:")) else {
        return (given != Path::new(":memory:")).then(|| given.to_owned());
    };
    let (path, query) = url.split_once('?').unwrap_or((url, ""));
    (path != ":memory:" && !query.contains("mode=memory")).then(|| path.into())
}

pub fn create_private_folder(path: &Path) -> io::Result<()> {
    fs::DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(path)
}

/// A new private folder with a short path, since a socket's whole path has to fit in about 100
/// bytes.
pub fn socket_folder() -> Result<TempDir> {
    let parent = Some(std::env::temp_dir()).filter(|path| path.as_os_str().len() <= 70);
    tempfile::Builder::new()
        .prefix("relay-")
        .permissions(fs::Permissions::from_mode(0o700))
        .tempdir_in(parent.unwrap_or_else(|| "/tmp".into()))
        .context("cannot make a folder for a socket; check TMPDIR")
}

/// Replaces a file in one step, readable by its owner alone. A symlink, as dotfile managers leave,
/// stays one.
pub fn write_private(path: &Path, text: &str) -> Result<()> {
    let write = || -> io::Result<()> {
        let target = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
        let folder = target.parent().unwrap_or(&target);
        create_private_folder(folder)?;
        let mut draft = tempfile::NamedTempFile::new_in(folder)?;
        draft.write_all(text.as_bytes())?;
        draft.as_file().sync_all()?;
        draft.persist(&target)?;
        Ok(())
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// Saves a file for a worker's CLI in the state folder, where no sandboxed worker can write.
pub fn write_cached(contents: &str, extension: &str) -> Result<PathBuf> {
    write_cached_in(&state()?, contents, extension)
}

/// The same under another of relay's folders.
pub fn write_cached_in(folder: &Path, contents: &str, extension: &str) -> Result<PathBuf> {
    let name = format!("workers/{}.{extension}", text::digest(contents));
    let path = std::path::absolute(folder.join(name))?;
    if fs::read(&path).ok().as_deref() != Some(contents.as_bytes()) {
        write_private(&path, contents)?;
    }
    Ok(path)
}

/// Waits for the exclusive lock on `path`, a file or folder that exists. It lasts as long as the
/// handle.
pub fn lock(path: &Path) -> Result<fs::File> {
    let handle = fs::File::open(path).and_then(|handle| handle.lock().map(|()| handle));
    handle.with_context(|| format!("cannot lock {}", path.display()))
}
