//! What the hook leaves for a command that is about to run. Each token is good once.
//!
//! They are files beside the database, since opening that would take the hook as long as all else
//! that it does.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::new_id;
use crate::os::files;
use crate::text;

/// A permission prompt may stay open overnight.
const LIFETIME: Duration = Duration::from_hours(24);

/// The folder of tokens.
pub struct OneTimeTokens(PathBuf);

impl OneTimeTokens {
    pub fn open() -> Result<Self> {
        Ok(Self::open_in(&files::state()?))
    }

    pub(super) fn open_in(state: &Path) -> Self {
        Self(state.join("tickets"))
    }

    /// Gives an id that begins with `kind`.
    pub fn add(&self, kind: &str, contents: &impl Serialize) -> Result<String> {
        self.add_as(new_id(kind), contents)
    }

    /// `id` is a kind, a dash and hex digits.
    pub fn add_as(&self, id: String, contents: &impl Serialize) -> Result<String> {
        let json = serde_json::to_vec(contents)?;
        files::create_private_folder(&self.0)
            .and_then(|()| {
                OpenOptions::new()
                    .write(true)
                    .create_new(true)
                    .mode(0o600)
                    .open(self.0.join(&id))
            })
            .and_then(|mut file| file.write_all(&json))
            .with_context(|| {
                format!(
                    "cannot write to {}; free some space, or set RELAY_HOME",
                    self.0.display()
                )
            })?;
        Ok(id)
    }

    /// Gives the lines that are new to `session`, and records them as said. One that cannot be
    /// recorded is given again.
    pub fn say_once(session: &str, lines: &[String]) -> Vec<String> {
        let Ok(tokens) = Self::open() else {
            return lines.to_vec();
        };
        let mut new = Vec::new();
        for line in lines {
            let id = format!("said-{}{}", text::digest(session), text::digest(line));
            if !tokens.0.join(&id).exists() {
                let _ = tokens.add_as(id, &());
                new.push(line.clone());
            }
        }
        new
    }

    /// Uses up a token of this kind, if there is one and it `fits`.
    pub fn take<T: DeserializeOwned>(
        &self,
        kind: &str,
        id: &str,
        fits: impl Fn(&T) -> bool,
    ) -> Option<T> {
        // The id comes from a model, and must not lead out of the folder.
        let number = id.strip_prefix(kind)?.strip_prefix('-')?;
        if !number.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return None;
        }
        self.prune();
        let path = self.0.join(id);
        let contents = serde_json::from_slice(&fs::read(&path).ok()?)
            .ok()
            .filter(fits)?;
        // Of two takers, only one can remove it.
        fs::remove_file(path).ok().map(|()| contents)
    }

    pub(super) fn prune(&self) {
        for entry in fs::read_dir(&self.0).into_iter().flatten().flatten() {
            let age = entry
                .metadata()
                .and_then(|file| file.modified())
                .ok()
                .and_then(|made| made.elapsed().ok());
            if age > Some(LIFETIME) {
                let _ = fs::remove_file(entry.path());
            }
        }
    }
}
