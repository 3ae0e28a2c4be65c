//! The one place where a run is ended by the process in charge of it, inline or process. If that
//! process dies, the store ends the run as `interrupted`.

use anyhow::Result;

use super::record::save_event;
use crate::config::Mode;
use crate::log;
use crate::store::{Ending, RETENTION, Run, RunEvent, Status, Store};
use crate::types::RunId;

/// The problem of a run that `relay cancel` has stopped.
pub const CANCELLED: &str = "`relay cancel` stopped it";

/// A run whose work is over, with all that is left to save of it.
pub struct FinishedRun {
    pub id: RunId,
    /// How it ended as far as its worker can tell.
    pub reported: Ending,
    /// The actions that were denied in it.
    pub denied: Vec<String>,
    /// The events that are not in the store yet.
    pub unsaved_events: Vec<RunEvent>,
}

impl FinishedRun {
    /// Saves the events and the ending, or nothing. It can be tried again.
    pub fn save(&self, store: &Store) -> Result<()> {
        let ending = store.atomically(|| {
            for event in &self.unsaved_events {
                save_event(store, &self.id, event)?;
            }
            let ending = self.ending(store);
            store.end_run(&self.id, &ending)?;
            Ok(ending)
        })?;
        let problem = ending
            .problem
            .map_or_default(|problem| format!(": {problem}"));
        tracing::info!(run = %self.id, "the run has ended as {}{problem}", ending.status);
        log::prune(RETENTION);
        Ok(())
    }

    /// How it ended, given what the record knows and its worker does not.
    pub fn ending(&self, store: &Store) -> Ending {
        let reported = self.reported.clone();
        match reported.status {
            Status::Completed => match count_denials(&self.denied) {
                Some(problem) => reported.with(Status::Incomplete, problem),
                None => reported,
            },
            Status::Failed
                if store
                    .run(&self.id)
                    .is_ok_and(|run| is_cancelled_inline(&run)) =>
            {
                reported.with(Status::Cancelled, CANCELLED.into())
            }
            // Claude Code knows only that a request failed.
            Status::Failed => match last_step(store, &self.id) {
                Some(RunEvent::Stopped { reason }) => reported.with(Status::Incomplete, reason),
                Some(RunEvent::RequestFailed { message }) => reported.with(Status::Failed, message),
                _ => reported,
            },
            _ => reported,
        }
    }
}

/// The problem of a run that came to its end with these actions denied.
pub fn count_denials(denied: &[String]) -> Option<String> {
    match denied.len() {
        0 => None,
        1 => Some("an action was denied".into()),
        count => Some(format!("{count} actions were denied")),
    }
}

/// An inline run is cancelled by refusing its requests, which Claude Code reports as a failure.
fn is_cancelled_inline(run: &Run) -> bool {
    run.mode == Mode::Inline && run.is_cancel_asked
}

/// The run's last event that is not a remark on an earlier one.
fn last_step(store: &Store, run: &RunId) -> Option<RunEvent> {
    let events = store.events(run, 0).ok()?;
    events.into_iter().map(|timed| timed.event).rfind(|event| {
        !matches!(
            event,
            RunEvent::Denied { .. } | RunEvent::Note { .. } | RunEvent::Changed { .. }
        )
    })
}
