//! The repositories that `relay off` keeps from every provider but Claude.
//!
//! The list is in the state folder, where no checkout, clean or sandboxed worker can change it.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::{fmt, fs};

use anyhow::{Context, Result};

use crate::error::UserError;
use crate::git;
use crate::os::files;

const FILE: &str = "off.json";

/// Why relaying is off in a folder.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Off {
    /// `relay off` was run for this repository or folder.
    TurnedOff(PathBuf),
    /// The list cannot be read, for this reason. Any folder might be on it.
    Unreadable(String),
}

impl Off {
    /// Why relaying is off in `folder`; `None` if it is on.
    pub fn at(folder: &Path) -> Option<Self> {
        let listed = match read_list() {
            Ok(listed) if listed.is_empty() => return None,
            Ok(listed) => listed,
            Err(unreadable) => return Some(unreadable),
        };
        let mut enclosing = git::enclosing_folders(folder).into_iter().rev();
        enclosing
            .find(|folder| listed.contains(&as_listed(folder)))
            .map(Self::TurnedOff)
    }

    /// An error with the cause and the next step.
    pub fn error(&self) -> UserError {
        UserError::new(self.to_string()).hint(self.remedy())
    }

    /// The error for work that only `model`, at another provider, could have done.
    pub fn refusal(&self, model: &str) -> UserError {
        UserError::new(format!("nothing goes to {model}, because {self}")).hint(format!(
            "use Claude, with the Agent tool or `relay claude \"<task>\"`, or {}",
            self.remedy()
        ))
    }

    fn remedy(&self) -> &'static str {
        match self {
            Self::TurnedOff(_) => "the user can run `relay on` there",
            Self::Unreadable(_) => {
                "the user can mend that file, or remove it and run `relay off` again where needed"
            }
        }
    }
}

impl fmt::Display for Off {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TurnedOff(folder) => write!(f, "relaying is off for {}", folder.display()),
            Self::Unreadable(reason) => write!(f, "relaying is off everywhere while {reason}"),
        }
    }
}

/// What `relay off` and `relay on` apply to in `folder`: its repository, else the folder itself.
pub fn scope(folder: &Path) -> PathBuf {
    let folder = files::resolve_symlinks(folder);
    git::checkout_of(&folder).map_or_else(|| folder.clone(), git::repository_of)
}

/// The folders below `folder` in which relaying is off, if it is on in `folder` itself.
pub fn below(folder: &Path) -> Vec<PathBuf> {
    if Off::at(folder).is_some() {
        return Vec::new();
    }
    let folder = files::resolve_symlinks(folder);
    read_list()
        .unwrap_or_default()
        .into_iter()
        .filter(|listed| listed.starts_with(&folder))
        .collect()
}

/// Turns relaying off for the [`scope`] of `folder`.
pub fn turn_off(folder: &Path) -> Result<()> {
    change_list(|listed| {
        listed.insert(as_listed(&scope(folder)));
    })
}

/// Undoes [`turn_off`]. Relaying stays off if it is off for an enclosing folder.
pub fn turn_on(folder: &Path) -> Result<()> {
    change_list(|listed| {
        listed.remove(&as_listed(&scope(folder)));
        // It may have become part of a repository since it was turned off.
        listed.remove(&as_listed(&files::resolve_symlinks(folder)));
    })
}

/// A folder as the list has it. JSON cannot hold a path that is not UTF-8.
fn as_listed(folder: &Path) -> PathBuf {
    folder.to_string_lossy().into_owned().into()
}

fn read_list() -> Result<BTreeSet<PathBuf>, Off> {
    let state = files::state()
        .map_err(|error| Off::Unreadable(format!("{FILE} cannot be found ({error})")))?;
    let path = state.join(FILE);
    let unreadable = |why: &dyn fmt::Display| {
        Off::Unreadable(format!("{} cannot be read ({why})", path.display()))
    };
    let json = match fs::read(&path) {
        Ok(json) => json,
        Err(error) if error.kind() == ErrorKind::NotFound && !is_behind_broken_link(&path) => {
            return Ok(BTreeSet::new());
        }
        Err(error) => return Err(unreadable(&error)),
    };
    let listed: Vec<PathBuf> = serde_json::from_slice(&json)
        .map_err(|_| unreadable(&"it is not a JSON list of folders"))?;
    // A repository may have been moved, with a link left in its place.
    Ok(listed
        .iter()
        .map(|folder| as_listed(&files::resolve_symlinks(folder)))
        .collect())
}

/// Whether a path is missing only because a link leads nowhere, as to a disk that is not mounted.
fn is_behind_broken_link(path: &Path) -> bool {
    path.ancestors()
        .take_while(|part| !part.exists())
        .any(Path::is_symlink)
}

fn change_list(change: impl FnOnce(&mut BTreeSet<PathBuf>)) -> Result<()> {
    let state = files::state()?;
    files::create_private_folder(&state).with_context(|| {
        format!(
            "cannot make {}; free some space, or set RELAY_HOME",
            state.display()
        )
    })?;
    let _one_at_a_time = files::lock(&state)?;
    // Writing a new list would turn relaying on for whatever was on the old one.
    let mut listed = read_list().map_err(|unreadable| unreadable.error())?;
    change(&mut listed);
    files::write_private(&state.join(FILE), &serde_json::to_string_pretty(&listed)?)
}
