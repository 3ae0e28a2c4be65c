//! What a supervisor waits for: its turn to start, and a reason to stop.

use anyhow::Result;

use super::Supervisor;
use crate::os::deadline;
use crate::runs::finish::CANCELLED;
use crate::runs::{off, record, supervisor_handle};
use crate::store::{Ending, Run, Status, Store};

impl Supervisor {
    /// Waits until fewer than `max_parallel` of the runs ahead of this one are going.
    pub(super) async fn wait_for_room(&self) -> Result<()> {
        let ahead = &self.spec.ahead;
        let max_parallel = self.spec.max_parallel;
        if ahead.len() < max_parallel {
            return Ok(());
        }
        let has_room = |store: &Store| {
            let live = store.live_runs()?;
            let going = live.iter().filter(|run| ahead.contains(&run.id)).count();
            Ok((going < max_parallel).then_some(()))
        };
        if has_room(&self.store)?.is_none() {
            self.say_waiting(Some("for an earlier run to end"));
            self.store.wait_until(has_room).await?;
            self.say_waiting(None);
        }
        Ok(())
    }

    /// If two processes resumed one session at once, one's turn would be lost. Gives the last run
    /// that this one waited for.
    pub(super) async fn wait_for_earlier_turns(&self) -> Result<Option<Run>> {
        let mut waited_for = None;
        while let Some(earlier) = self.earlier_turn()? {
            let reason = format!("for {}, which is using the session", earlier.id);
            self.note(format!("waiting {reason}"));
            self.say_waiting(Some(&reason));
            waited_for = Some(self.store.wait_for_end(&earlier.id).await?);
            self.say_waiting(None);
        }
        Ok(waited_for)
    }

    /// The session's oldest live run, unless that is this one.
    fn earlier_turn(&self) -> Result<Option<Run>> {
        let mut live = self.store.live_runs()?.into_iter();
        let oldest = live.find(|run| run.session == self.spec.session);
        Ok(oldest.filter(|run| run.id != self.run))
    }

    pub(super) fn say_waiting(&self, reason: Option<&str>) {
        record::save_waiting(&self.store, &self.run, reason);
    }

    /// Resolves once the run has to be stopped from outside.
    pub(super) async fn stop_request(&self, signal: impl Future<Output = &'static str>) -> Ending {
        let cancelled = |problem: String| Ending::because(Status::Cancelled, problem);
        let timed_out = async {
            let Some(limit) = self.spec.timeout else {
                return std::future::pending().await;
            };
            deadline::sleep(limit).await;
            format!("it took over {}", humantime::format_duration(limit))
        };
        tokio::select! {
            Ok(problem) = self.store.wait_until(|_| Ok(self.reason_to_cancel())) => {
                cancelled(problem)
            }
            () = supervisor_handle::abandoned() => {
                cancelled("the command that started it was stopped".into())
            }
            name = signal => cancelled(format!("its supervisor got {name}")),
            problem = timed_out => Ending::because(Status::TimedOut, problem),
        }
    }

    /// Whether another process has run `relay cancel` or `relay off`, in the words for the caller.
    fn reason_to_cancel(&self) -> Option<String> {
        let run = self.store.run(&self.run).ok()?;
        if run.is_cancel_asked {
            return Some(CANCELLED.into());
        }
        off::reason_to_stop(&self.store, &run).map(|off| off.error().to_string())
    }
}
