//! Waiting for what another process writes to the store.

use std::borrow::Borrow;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::{Run, Store};
use crate::types::RunId;

/// How often the store's revision is read, which takes a few microseconds.
const REVISION_INTERVAL: Duration = Duration::from_millis(10);
/// How often a condition is tested although nothing was written: a run's owner may have died, or an
/// ask's time may have run out.
pub const POLL_INTERVAL: Duration = Duration::from_millis(100);

impl Store {
    /// Calls `look` until it gives a value: at once, after each write by any process, and ten times
    /// a second besides. It fails only if `look` does, and is safe to cancel.
    pub async fn wait_until<T>(&self, look: impl FnMut(&Self) -> Result<Option<T>>) -> Result<T> {
        wait_until(self, look).await
    }

    /// Gives the run once it has ended.
    pub async fn wait_for_end(&self, id: &RunId) -> Result<Run> {
        self.wait_until(|store| Ok(Some(store.run(id)?).filter(|run| run.status.has_ended())))
            .await
    }

    /// One pause of [`Self::wait_until`], for a loop that waits for other things too. A write
    /// counts from this call on, and not only from the first poll of the future.
    pub fn next_change(&self) -> impl Future<Output = ()> {
        let seen = self.revision().ok();
        async move { _ = pause(self, seen).await }
    }
}

/// As [`Store::wait_until`]. Given a `Store` or a `&mut Store`, its future can move between
/// threads.
pub async fn wait_until<T>(
    mut store: impl Borrow<Store>,
    mut look: impl FnMut(&Store) -> Result<Option<T>>,
) -> Result<T> {
    loop {
        let seen = store.borrow().revision().ok();
        if let Some(found) = look(store.borrow())? {
            return Ok(found);
        }
        store = pause(store, seen).await;
    }
}

/// Gives the store back once its revision is no longer `seen`, or after [`POLL_INTERVAL`].
async fn pause<S: Borrow<Store>>(store: S, seen: Option<u64>) -> S {
    let started = Instant::now();
    loop {
        tokio::time::sleep(REVISION_INTERVAL).await;
        if started.elapsed() >= POLL_INTERVAL || store.borrow().revision().ok() != seen {
            return store;
        }
    }
}
