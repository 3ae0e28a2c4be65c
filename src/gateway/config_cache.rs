//! The user's config, which may change under running agents.

use std::sync::{Arc, Mutex};

use anyhow::Result;
use tracing::info;

use super::locked;
use crate::config::Config;

/// The last config that had no mistake. It is parsed again only when its text changes.
#[derive(Default)]
pub struct ConfigCache {
    last_good: Mutex<Option<Arc<Config>>>,
}

impl ConfigCache {
    /// The config as it is saved now. Reading a small file is cheap, and surer than its time stamp.
    pub fn current(&self) -> Result<Arc<Config>> {
        let mut last_good = locked(&self.last_good);
        let source = Config::read()?;
        if let Some(config) = &*last_good
            && *config.source() == source
        {
            return Ok(Arc::clone(config));
        }
        let config = Arc::new(Config::parse(source)?);
        *last_good = Some(Arc::clone(&config));
        Ok(config)
    }

    /// The config as it is now, or as it was before a half-finished edit.
    pub fn usable(&self) -> Result<Arc<Config>> {
        self.current().or_else(|error| {
            let config = locked(&self.last_good).clone().ok_or(error)?;
            // The error may quote a key that no mask knows yet.
            info!("the config cannot be read now, so the last good one is used");
            Ok(config)
        })
    }
}
