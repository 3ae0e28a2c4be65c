//! `max_concurrent`, across all of the user's relay processes. A place is a locked file, so a
//! crash frees it.

use std::collections::HashMap;
use std::fs::{File, OpenOptions, TryLockError};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result};

use super::locked;
use crate::config::Endpoint;
use crate::os::files;
use crate::text;

/// A blocking lock could not be given up when the caller goes.
const POLL_INTERVAL: Duration = Duration::from_millis(10);

/// The queue for each endpoint. This process's requests line up in order, and only the first looks
/// for a place.
#[derive(Default)]
pub struct Queues(Mutex<HashMap<String, Arc<tokio::sync::Mutex<()>>>>);

impl Queues {
    /// Waits for a place, which is held until the file is closed.
    pub async fn wait(&self, endpoint: &Endpoint) -> Result<Option<File>> {
        let Some(places) = endpoint.max_concurrent else {
            return Ok(None);
        };
        let name = text::digest(&format!("{} {}", endpoint.name, endpoint.url()));
        let folder = files::state()?.join("queues").join(&name);
        let line = Arc::clone(locked(&self.0).entry(name).or_default());
        let _first_here = line.lock().await;
        let place = async {
            files::create_private_folder(&folder)?;
            // Without this, a busy process would take back each place that it frees.
            let _first_of_all = lock_any(|| std::iter::once(folder.join("next"))).await?;
            lock_any(|| (0..places.get()).map(|place| folder.join(place.to_string()))).await
        };
        place
            .await
            .map(Some)
            .with_context(|| format!("cannot queue in {}; check RELAY_HOME", folder.display()))
    }
}

async fn lock_any<P: Iterator<Item = PathBuf>>(paths: impl Fn() -> P) -> io::Result<File> {
    loop {
        for path in paths() {
            let file = OpenOptions::new()
                .append(true)
                .create(true)
                .mode(0o600)
                .open(path)?;
            match file.try_lock() {
                Ok(()) => return Ok(file),
                Err(TryLockError::WouldBlock) => {}
                Err(TryLockError::Error(error)) => return Err(error),
            }
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}
