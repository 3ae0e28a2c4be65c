//! Waiting for what another process writes to the store.

use std::borrow::Borrow;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::Store;

/// How often the store's revision is read, which takes a few microseconds.
const REVISION_INTERVAL: Duration = Duration::from_millis(10);
/// How often a condition is tested although nothing was written: a run's owner may have died, or an
/// ask's time may have run out.
pub const POLL_INTERVAL: Duration = Duration::from_millis(100);

impl Store {
    /// Calls `look` until it gives a value: at once, after each write by any process, and ten times
    /// a second besides. It is safe to cancel.
    pub async fn wait_until<T>(&self, look: impl FnMut(&Self) -> Result<Option<T>>) -> Result<T> {
        wait_until(self, look).await
    }
}

/// As [`Store::wait_until`]. Given a `Store` or a `&mut Store`, its future can move between threads.
pub async fn wait_until<T>(
    store: impl Borrow<Store>,
    mut look: impl FnMut(&Store) -> Result<Option<T>>,
) -> Result<T> {
    loop {
        let seen = store.borrow().revision()?;
        if let Some(found) = look(store.borrow())? {
            return Ok(found);
        }
        let looked_at = Instant::now();
        loop {
            tokio::time::sleep(REVISION_INTERVAL).await;
            if looked_at.elapsed() >= POLL_INTERVAL || store.borrow().revision()? != seen {
                break;
            }
        }
    }
}
