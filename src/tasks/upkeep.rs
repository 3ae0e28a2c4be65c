//! What happens to tasks with nobody asking. Each part looks first, and takes the write lock only
//! if it has work.

use std::time::{Duration, SystemTime};

use anyhow::Result;

use super::{Board, TaskId, TaskStatus};
use crate::config::Retention;
use crate::store::{Run, Status, Time};
use crate::types::RunId;

/// So that no one operation pays for a large backlog.
const MAX_PRUNED_AT_ONCE: usize = 100;
const DAY: Duration = Duration::from_hours(24);

/// A move that is due because a task's run has ended.
struct DueMove {
    task: TaskId,
    to: TaskStatus,
    reason: String,
}

impl Board<'_> {
    /// Moves on each task whose run has ended. A supervisor cannot be relied on for that: it may
    /// have been killed.
    pub(super) fn settle(&self) -> Result<()> {
        if self.unsettled()?.is_empty() {
            return Ok(());
        }
        self.store.atomically(|| {
            for DueMove {
                task: id,
                to,
                reason,
            } in self.unsettled()?
            {
                let mut task = self.task(id)?;
                self.enter(&mut task, to, "relay".into(), Some(reason))?;
                self.tasks.save(&task)?;
            }
            Ok(())
        })
    }

    fn unsettled(&self) -> Result<Vec<DueMove>> {
        let mut due = Vec::new();
        for (task, run) in self.tasks.claimed()? {
            if let Some((to, reason)) = after_run(&run, self.store.find_run(&run)?) {
                due.push(DueMove { task, to, reason });
            }
        }
        Ok(due)
    }

    pub(super) fn prune(&self, retention: Retention) -> Result<()> {
        if self.next_expired(retention)?.is_none() {
            return Ok(());
        }
        self.store.atomically(|| {
            // One at a time, since each may be all that kept another.
            for _ in 0..MAX_PRUNED_AT_ONCE {
                let Some(id) = self.next_expired(retention)? else {
                    break;
                };
                self.tasks.delete(id)?;
            }
            Ok(())
        })
    }

    fn next_expired(&self, Retention { done, archived }: Retention) -> Result<Option<TaskId>> {
        for (status, days) in [(TaskStatus::Done, done), (TaskStatus::Archived, archived)] {
            let Some(moment) = days.and_then(|days| SystemTime::now().checked_sub(DAY * days))
            else {
                continue;
            };
            if let Some(id) = self.tasks.unpinned_since(status, Time(moment))? {
                return Ok(Some(id));
            }
        }
        Ok(None)
    }
}

/// Where a run's task goes, and why; `None` while the run goes on.
fn after_run(id: &RunId, run: Option<Run>) -> Option<(TaskStatus, String)> {
    let Some(Run {
        status, problem, ..
    }) = run
    else {
        return Some((TaskStatus::Blocked, format!("{id} is no longer on record")));
    };
    let next = match status {
        Status::Running | Status::Waiting => return None,
        Status::Completed => TaskStatus::Review,
        Status::Incomplete
        | Status::Failed
        | Status::Cancelled
        | Status::TimedOut
        | Status::Interrupted => TaskStatus::Blocked,
    };
    let problem = problem.map_or_default(|problem| format!(": {problem}"));
    Some((next, format!("{id} {status}{problem}")))
}
