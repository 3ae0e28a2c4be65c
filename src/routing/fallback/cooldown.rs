//! Models that are known to be unavailable for a while.

use std::fs;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tracing::{debug, info, warn};

use crate::config::{Model, ModelRef};
use crate::os::files;
use crate::text;
use crate::types::figures;

/// A time during which chains pass over a model. It is a file, so that every relay process of the
/// user knows of it.
#[derive(Debug, Serialize, Deserialize)]
pub struct Cooldown {
    since: SystemTime,
    pub until: SystemTime,
    /// The words that follow the model's name, such as "has spent its quota".
    pub cause: String,
}

/// Something that can have a cooldown: a model at an endpoint, or on a CLI's login.
pub trait CooldownKey {
    fn name(&self) -> &str;

    fn key(&self) -> String;
}

impl CooldownKey for Model {
    fn name(&self) -> &str {
        &self.name
    }

    /// Two endpoints at one address may be two accounts.
    fn key(&self) -> String {
        format!("{} {}", self.endpoint.name, self.fingerprint())
    }
}

impl CooldownKey for ModelRef {
    fn name(&self) -> &str {
        ModelRef::name(self)
    }

    fn key(&self) -> String {
        match self {
            Self::Model(model) => model.key(),
            Self::Cli(_) | Self::Native => self.name().to_owned(),
        }
    }
}

impl Cooldown {
    /// The model's cooldown, if one is in force.
    pub fn of(model: &impl CooldownKey) -> Option<Self> {
        let json = fs::read(path_of(model).ok()?).ok()?;
        let saved: Self = serde_json::from_slice(&json).ok()?;
        (saved.until > SystemTime::now()).then_some(saved)
    }

    /// The cooldown for which a chain passes over `model`, if it does.
    ///
    /// With nowhere better to go, the model is asked anyway: its quota may have been topped up.
    pub fn to_skip(model: &impl CooldownKey, fallbacks: &[ModelRef]) -> Option<Self> {
        let has_better = fallbacks.iter().any(|next| Self::of(next).is_none());
        if has_better { Self::of(model) } else { None }
    }

    /// Begins a cooldown. If it cannot be saved, other processes find out for themselves.
    pub fn begin(model: &impl CooldownKey, length: Duration, cause: String) {
        let name = model.name();
        info!(
            "{name} {cause}, so chains pass over it for {}",
            figures::duration(length)
        );
        let since = SystemTime::now();
        let cooldown = Self {
            since,
            until: since + length,
            cause,
        };
        if let Err(error) = cooldown.save(model) {
            warn!("the cooldown of {name} cannot be saved: {error:#}");
        }
    }

    /// Ends a cooldown because the model has answered a request. A request that was under way
    /// when the cooldown began proves nothing.
    pub fn end(model: &impl CooldownKey, sent_at: SystemTime) {
        if Self::of(model).is_none_or(|cooldown| cooldown.since >= sent_at) {
            return;
        }
        let name = model.name();
        match path_of(model).and_then(|path| Ok(fs::remove_file(path)?)) {
            Ok(()) => info!("{name} has answered, so its cooldown is over"),
            Err(error) => debug!("the cooldown of {name} cannot be removed: {error:#}"),
        }
    }

    fn save(&self, model: &impl CooldownKey) -> Result<()> {
        files::write_private(&path_of(model)?, &serde_json::to_string(self)?)
    }
}

fn path_of(model: &impl CooldownKey) -> Result<PathBuf> {
    Ok(files::state()?
        .join("cooldowns")
        .join(text::digest(&model.key())))
}
