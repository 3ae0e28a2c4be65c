//! Deadlines that count only the time in which this process runs.
//!
//! After SIGSTOP or Ctrl-Z, a plain timer fires before anything that arrived meanwhile is read.
//! That would blame a model or a CLI for relay's own absence. No system call tells of a suspension,
//! so a clock here looks at the time often, and leaves out each gap that it did not ask for.

use std::future::pending;
use std::pin::pin;
use std::time::{Duration, Instant, SystemTime};

/// How often a waiting clock looks at the time.
const TICK: Duration = Duration::from_millis(250);
/// A longer gap between two looks is not counted.
const LONGEST_COUNTED_GAP: Duration = Duration::from_millis(500);
/// A shorter gap may come from a busy machine, and breaks no connection.
const SHORTEST_SUSPENSION: Duration = Duration::from_secs(2);

/// The error of a wait that has reached its deadline.
#[derive(Debug, PartialEq, Eq)]
pub struct TimedOut;

impl std::fmt::Display for TimedOut {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("the time is up")
    }
}

impl std::error::Error for TimedOut {}

/// A stopwatch that stands still while the process does. Every long wait in its life must go
/// through it.
#[derive(Debug)]
pub struct Clock {
    elapsed: Duration,
    suspended: Duration,
    /// No deadline passes before this reading, so that what arrived during a gap is read first.
    earliest_deadline: Duration,
    last_instant: Instant,
    last_wall_time: SystemTime,
}

impl Clock {
    pub fn start() -> Self {
        Self {
            elapsed: Duration::ZERO,
            suspended: Duration::ZERO,
            earliest_deadline: Duration::ZERO,
            last_instant: Instant::now(),
            last_wall_time: SystemTime::now(),
        }
    }

    /// How long the process had run when the last wait ended.
    pub fn elapsed(&self) -> Duration {
        self.elapsed
    }

    /// How long it had been suspended by then.
    pub fn suspended(&self) -> Duration {
        self.suspended
    }

    pub fn was_suspended(&self) -> bool {
        !self.suspended.is_zero()
    }

    /// Waits for `work` until [`Self::elapsed`] reaches `deadline`.
    pub async fn timeout_at<T>(
        &mut self,
        deadline: Duration,
        work: impl Future<Output = T>,
    ) -> Result<T, TimedOut> {
        let mut work = pin!(work);
        loop {
            let outcome = tokio::time::timeout(self.time_left(deadline).min(TICK), &mut work).await;
            self.look_at_the_time();
            match outcome {
                Ok(value) => return Ok(value),
                Err(_) if self.time_left(deadline).is_zero() => return Err(TimedOut),
                Err(_) => {}
            }
        }
    }

    /// Waits for `work`, however long it takes.
    pub async fn measure<T>(&mut self, work: impl Future<Output = T>) -> T {
        self.timeout_at(Duration::MAX, work)
            .await
            .expect("no process runs for that long")
    }

    fn time_left(&self, deadline: Duration) -> Duration {
        deadline
            .max(self.earliest_deadline)
            .saturating_sub(self.elapsed)
    }

    fn look_at_the_time(&mut self) {
        let instant = Instant::now();
        let wall_time = SystemTime::now();
        self.count(
            instant - self.last_instant,
            wall_time
                .duration_since(self.last_wall_time)
                .unwrap_or_default(),
        );
        self.last_instant = instant;
        self.last_wall_time = wall_time;
    }

    /// While a laptop sleeps, only the wall clock goes on.
    fn count(&mut self, monotonic_gap: Duration, wall_gap: Duration) {
        let gap = monotonic_gap.max(wall_gap);
        if gap <= LONGEST_COUNTED_GAP {
            self.elapsed += monotonic_gap;
            return;
        }
        self.earliest_deadline = self.elapsed + TICK;
        if gap >= SHORTEST_SUSPENSION {
            self.suspended += gap;
        }
    }
}

/// Waits for `work` while the process runs for `limit`.
pub async fn timeout<T>(limit: Duration, work: impl Future<Output = T>) -> Result<T, TimedOut> {
    Clock::start().timeout_at(limit, work).await
}

/// Waits while the process runs for `length`.
pub async fn sleep(length: Duration) {
    let Err(TimedOut) = timeout(length, pending::<!>()).await;
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gap_counts_as_running_as_a_suspension_or_as_neither() {
        // In milliseconds: the monotonic gap and the wall clock's, then the time run and the time
        // suspended.
        for (case, monotonic, wall, elapsed, suspended) in [
            ("a tick", 251, 251, 251, 0),
            ("a busy machine", 900, 900, 0, 0),
            ("SIGSTOP", 60_000, 60_000, 0, 60_000),
            ("a laptop's sleep", 250, 60_000, 0, 60_000),
            ("a wall clock that was set back", 250, 0, 250, 0),
        ] {
            let mut clock = Clock::start();
            clock.count(
                Duration::from_millis(monotonic),
                Duration::from_millis(wall),
            );
            assert_eq!(clock.elapsed().as_millis(), elapsed, "{case}");
            assert_eq!(clock.suspended().as_millis(), suspended, "{case}");
        }
    }

    #[tokio::test]
    async fn work_that_ends_just_after_a_suspension_is_in_time() {
        let work = async {
            // Blocks the only thread, as a suspension does.
            std::thread::sleep(LONGEST_COUNTED_GAP * 2);
            tokio::time::sleep(Duration::from_millis(20)).await;
        };
        assert_eq!(timeout(Duration::from_millis(1), work).await, Ok(()));
    }

    #[tokio::test]
    async fn work_that_never_ends_gets_its_whole_time_and_no_more() {
        let mut clock = Clock::start();
        let deadline = TICK * 3 / 2;
        assert_eq!(
            clock.timeout_at(deadline, pending::<()>()).await,
            Err(TimedOut)
        );
        assert!((deadline..deadline + Duration::from_secs(1)).contains(&clock.elapsed()));
    }
}
