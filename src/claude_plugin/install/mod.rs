//! Putting the embedded plugin where a CLI loads it, and taking it away again.
//!
//! It goes in the skills folder, which needs no entry in the user's settings: relay never edits
//! those.

mod manifest;
pub mod others;
mod tree;

use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use self::manifest::Manifest;
use self::tree::{Entry, Tree};
use crate::assets::{self, CONFIG_TEMPLATE, LAUNCHER, MANIFEST, VERSION};
use crate::error::UserError;
use crate::os::files;

/// The contents of files, by their path from a folder.
type Files = BTreeMap<PathBuf, Vec<u8>>;

/// The file that tells the launcher which binary installed the plugin.
const INSTALLED_BY: &str = "plugin/bin/installed-by";

/// The thing that an install did to one file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Change {
    Added,
    Updated,
    Removed,
    /// The user wrote or edited it.
    Kept,
    /// The same, and relay's new version is beside it as `<name>.new`.
    KeptBesideNew,
}

impl Change {
    pub fn is_kept(self) -> bool {
        matches!(self, Self::Kept | Self::KeptBesideNew)
    }
}

/// The result of installing, updating or removing one folder.
#[derive(Debug)]
pub struct Outcome {
    /// The version that was there before.
    pub previous: Option<String>,
    pub changes: BTreeMap<PathBuf, Change>,
}

pub fn is_installed(folder: &Path) -> bool {
    Manifest::read(folder).is_some()
}

/// Makes `folder` hold this binary's plugin, around whatever the user has changed there.
pub fn install(folder: &Path) -> Result<Outcome> {
    let mut shipped: BTreeMap<_, _> = assets::plugin_files()
        .into_iter()
        .map(|(path, contents)| (path, contents.to_vec()))
        .collect();
    let binary = files::own_program()?;
    shipped.insert(
        INSTALLED_BY.into(),
        [binary.as_os_str().as_bytes(), b"\n"].concat(),
    );
    let outcome = sync(folder, VERSION, shipped)?;
    // Without this, the launcher only asks the binary for its version each time.
    if let Err(error) = copy_modified_time(&binary, &folder.join(INSTALLED_BY)) {
        tracing::debug!(%error, "the launcher's record could not be given the binary's time");
    }
    Ok(outcome)
}

fn copy_modified_time(from: &Path, to: &Path) -> io::Result<()> {
    fs::File::open(to)?.set_modified(from.metadata()?.modified()?)
}

/// Removes what [`install`] wrote and the user has not changed.
pub fn uninstall(folder: &Path) -> Result<Outcome> {
    sync(folder, VERSION, BTreeMap::new())
}

fn sync(folder: &Path, version: &str, shipped: Files) -> Result<Outcome> {
    let parent = folder
        .parent()
        .context("the plugin needs a folder of its own")?;
    fs::create_dir_all(parent).with_context(|| format!("cannot make {}", parent.display()))?;
    let _one_at_a_time = files::lock(parent)?;
    let before = Manifest::read(folder);
    if before.is_none() && folder.join(MANIFEST).exists() {
        let message = format!(
            "{} holds a plugin that `relay install` did not put there",
            folder.display()
        );
        return Err(UserError::new(message)
            .hint("move it away, or keep it up to date yourself")
            .into());
    }
    let present = tree::read(folder)?;
    let (wanted, changes) = merge(&present, before.as_ref(), version, shipped)?;
    if wanted != present {
        tree::replace(folder, &wanted)?;
    }
    Ok(Outcome {
        previous: before.map(|manifest| manifest.version),
        changes,
    })
}

/// What the folder should hold after an install of `shipped`, and what that does to each file.
fn merge(
    present: &Tree,
    before: Option<&Manifest>,
    version: &str,
    mut shipped: Files,
) -> Result<(Tree, BTreeMap<PathBuf, Change>)> {
    let was_shipped = |path: &Path, contents: &[u8]| {
        before.is_some_and(|before| before.has_shipped(path, contents))
    };
    let mut wanted = Tree::new();
    let mut changes = BTreeMap::new();
    for (path, entry) in present
        .iter()
        .filter(|(path, _)| *path != Path::new(manifest::FILE))
    {
        let new = shipped.get(path);
        let is_ours = match entry {
            Entry::File { contents, .. } => was_shipped(path, contents) || new == Some(contents),
            Entry::Link(_) => false,
        };
        let change = match new {
            // Set aside, or what is left of the plugin would go on loading.
            None if !is_ours && path == Path::new(MANIFEST) => {
                wanted.insert(with_suffix(path, ".old"), entry.clone());
                changes.insert(with_suffix(path, ".old"), Change::Kept);
                continue;
            }
            Some(_) if is_ours => continue,
            None if is_ours => Change::Removed,
            Some(new)
                if !was_shipped(path, new) || present.contains_key(&with_suffix(path, ".new")) =>
            {
                shipped.insert(with_suffix(path, ".new"), new.clone());
                Change::KeptBesideNew
            }
            Some(_) | None => Change::Kept,
        };
        if !is_ours {
            wanted.insert(path.clone(), entry.clone());
        }
        changes.insert(path.clone(), change);
    }
    if !shipped.is_empty() {
        let contents = serde_json::to_vec_pretty(&Manifest::of(version, &shipped))?;
        wanted.insert(
            manifest::FILE.into(),
            Entry::File {
                contents,
                is_executable: false,
            },
        );
    }
    for (path, contents) in shipped {
        let entry = Entry::File {
            contents,
            is_executable: path == Path::new(LAUNCHER),
        };
        if wanted.contains_key(&path) {
            continue;
        }
        let change = match present.get(&path) {
            None => Some(Change::Added),
            Some(old) if *old != entry => Some(Change::Updated),
            Some(_) => None,
        };
        if let Some(change) = change {
            changes.insert(path.clone(), change);
        }
        wanted.insert(path, entry);
    }
    Ok((wanted, changes))
}

fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

/// Leaves a config that relays nothing, unless there is one. Says whether it did.
pub fn add_config_template(path: &Path) -> Result<bool> {
    let is_missing = path.symlink_metadata().is_err();
    if is_missing {
        files::write_private(path, CONFIG_TEMPLATE)?;
    }
    Ok(is_missing)
}

/// Removes the config if it is still the template. Says whether it did.
pub fn remove_config_template(path: &Path) -> Result<bool> {
    let is_template =
        !path.is_symlink() && fs::read(path).is_ok_and(|text| text == CONFIG_TEMPLATE.as_bytes());
    if is_template {
        fs::remove_file(path).with_context(|| format!("cannot remove {}", path.display()))?;
    }
    Ok(is_template)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn release(files: &[(&str, &str)]) -> Files {
        files
            .iter()
            .map(|(path, text)| (path.into(), text.as_bytes().to_vec()))
            .collect()
    }

    #[test]
    fn an_update_changes_our_files_and_keeps_the_users() {
        let skills = tempfile::tempdir().unwrap();
        let folder = skills.path().join("plugin");
        let old = [
            ("same", "1"),
            ("moves", "1"),
            ("goes", "1"),
            ("edited", "1"),
            ("both", "1"),
            ("abandoned", "1"),
        ];
        sync(&folder, "1", release(&old)).unwrap();
        for name in ["edited", "both", "abandoned", "own"] {
            fs::write(folder.join(name), "mine").unwrap();
        }

        let new = [
            ("same", "1"),
            ("moves", "2"),
            ("comes", "2"),
            ("edited", "1"),
            ("both", "2"),
        ];
        let outcome = sync(&folder, "2", release(&new)).unwrap();

        let changes: Vec<_> = outcome
            .changes
            .iter()
            .map(|(path, change)| (path.to_str().unwrap(), *change))
            .collect();
        let expected = [
            ("abandoned", Change::Kept),
            ("both", Change::KeptBesideNew),
            ("both.new", Change::Added),
            ("comes", Change::Added),
            ("edited", Change::Kept),
            ("goes", Change::Removed),
            ("moves", Change::Updated),
            ("own", Change::Kept),
        ];
        assert_eq!(outcome.previous.as_deref(), Some("1"));
        assert_eq!(changes, expected);
        let read = |name| fs::read_to_string(folder.join(name)).unwrap();
        assert_eq!(
            [read("moves"), read("both"), read("both.new")],
            ["2", "mine", "2"]
        );

        let after_update = tree::read(&folder).unwrap();
        sync(&folder, "2", release(&new)).unwrap();
        assert_eq!(tree::read(&folder).unwrap(), after_update);

        uninstall(&folder).unwrap();
        let left: Vec<_> = tree::read(&folder).unwrap().into_keys().collect();
        assert_eq!(
            left,
            ["abandoned", "both", "edited", "own"].map(PathBuf::from)
        );
    }
}
