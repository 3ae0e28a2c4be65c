//! Keeping a snapshot current, at little cost.

use std::mem;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::snapshot::{Snapshot, Source};

/// How often to call [`Watcher::refresh`].
pub const CHECK_INTERVAL: Duration = Duration::from_millis(200);
const TICK: Duration = Duration::from_secs(1);
/// At rest, only the date changes.
const TICK_AT_REST: Duration = Duration::from_mins(1);
/// Runs write all the time, so the tasks of a large board are read again only after this many times
/// what they took.
const TASKS_PAUSE_FACTOR: u32 = 20;

/// A snapshot that is read again when the store changes.
pub struct Watcher {
    pub source: Source,
    pub snapshot: Snapshot,
    rest: Reading,
    tasks: Reading,
}

/// A part of the snapshot, as it was last read.
struct Reading {
    revision: Option<u64>,
    due: Instant,
}

impl Watcher {
    pub fn new(source: Source) -> Result<Self> {
        let unread = || Reading {
            revision: None,
            due: Instant::now(),
        };
        let mut watcher = Self {
            source,
            snapshot: Snapshot::default(),
            rest: unread(),
            tasks: unread(),
        };
        watcher.refresh()?;
        Ok(watcher)
    }

    /// Says whether the snapshot may have changed.
    pub fn refresh(&mut self) -> Result<bool> {
        // Taken first, so that a write during the reading is noticed the next time.
        let revision = Some(self.source.store.revision()?);
        let now = Instant::now();
        if revision != self.tasks.revision && now >= self.tasks.due {
            self.snapshot.tasks = self.source.tasks()?;
            self.tasks = Reading {
                revision,
                due: now + now.elapsed() * TASKS_PAUSE_FACTOR,
            };
        } else if revision == self.rest.revision && now < self.rest.due {
            return Ok(false);
        }
        self.snapshot = self.source.snapshot(mem::take(&mut self.snapshot.tasks))?;
        let tick = if self.snapshot.is_in_motion() {
            TICK
        } else {
            TICK_AT_REST
        };
        // A little early, or jitter would put off every other tick to the next check.
        self.rest = Reading {
            revision,
            due: now + tick.saturating_sub(CHECK_INTERVAL / 2),
        };
        Ok(true)
    }
}
