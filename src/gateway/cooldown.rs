//! Models that are known to be of no use for a while. Each is a file, so every relay process of the user knows.

use std::fs;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use crate::config::{Model, ModelRef};
use crate::os::files;
use crate::text;

#[derive(Debug, Serialize, Deserialize)]
pub struct Cooldown {
    since: SystemTime,
    pub until: SystemTime,
    /// Follows the model's name, as in "has spent its quota".
    pub cause: String,
}

/// A model, at an endpoint or on a login.
pub trait CooldownKey {
    fn key(&self) -> String;

    fn path(&self) -> Option<PathBuf> {
        Some(
            files::state()
                .ok()?
                .join("cooldowns")
                .join(text::digest(&self.key())),
        )
    }
}

impl CooldownKey for Model {
    /// Two endpoints at one address may be two accounts.
    fn key(&self) -> String {
        format!("{} {}", self.endpoint.name, self.fingerprint())
    }
}

impl CooldownKey for ModelRef {
    fn key(&self) -> String {
        if let Self::Model(model) = self {
            model.key()
        } else {
            self.name().to_owned()
        }
    }
}

impl Cooldown {
    pub fn of(model: &impl CooldownKey) -> Option<Self> {
        let saved: Self = serde_json::from_slice(&fs::read(model.path()?).ok()?).ok()?;
        (saved.until > SystemTime::now()).then_some(saved)
    }

    /// If it cannot be saved, the only loss is that others find out for themselves.
    pub fn begin(model: &impl CooldownKey, length: Duration, cause: String) {
        let since = SystemTime::now();
        let json = serde_json::to_string(&Self {
            since,
            until: since + length,
            cause,
        })
        .unwrap_or_default();
        model
            .path()
            .inspect(|path| drop(files::write_private(path, &json)));
    }

    /// For an answer to a request that was `sent_at`. One that was under way when the cooldown began proves nothing.
    pub fn end(model: &impl CooldownKey, sent_at: SystemTime) {
        if Self::of(model).is_some_and(|cooldown| cooldown.since < sent_at) {
            model.path().inspect(|path| drop(fs::remove_file(path)));
        }
    }
}
