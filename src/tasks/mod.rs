//! The task board: one tree of tasks for each project.

mod actor;
mod agents;
mod edit;
mod graph;
mod input;
mod limits;
mod moves;
mod outline;
mod read;
mod rules;
mod scope;
#[cfg(test)]
mod tests;
mod upkeep;

use std::path::Path;

use anyhow::Result;

pub use self::actor::Actor;
pub use self::input::{
    Archival, Assignment, Changes, Filter, Lookup, Many, NONE, NewTask, Parent, Transition,
};
pub use self::outline::outline;
pub use self::read::{LinkedRun, Listing, Outcome, TaskDetails};
use crate::config::Retention;
use crate::error::UserError;
pub use crate::store::{Comment, TaskId, TaskRow, TaskStatus};
use crate::store::{Store, Task, Tasks, Time};

/// One project's tasks, as one actor may use them. An operation that fails changes nothing.
pub struct Board<'a> {
    store: &'a Store,
    tasks: Tasks<'a>,
    actor: Actor,
}

impl<'a> Board<'a> {
    /// Also moves on the tasks whose runs have ended, and prunes. So open one for each use.
    pub fn open(
        store: &'a Store,
        project: &Path,
        actor: Actor,
        retention: Retention,
    ) -> Result<Self> {
        let board = Self {
            store,
            tasks: store.tasks(project),
            actor,
        };
        board.settle()?;
        board.prune(retention)?;
        Ok(board)
    }

    fn task(&self, id: TaskId) -> Result<Task> {
        Ok(self.tasks.find(id)?.ok_or_else(|| unknown(id))?)
    }

    /// Saves what `work` does to a task that the actor may write, all under the write lock.
    fn change(&self, id: TaskId, work: impl FnOnce(&mut Task) -> Result<()>) -> Result<Outcome> {
        self.store.atomically(|| {
            let mut task = self.writable(id)?;
            work(&mut task)?;
            self.tasks.save(&task)?;
            self.outcome(id)
        })
    }

    /// Adds to a task's history, in the actor's name.
    fn note(&self, id: TaskId, text: String) -> Result<()> {
        let comment = Comment {
            at: Time::now(),
            by: self.actor.to_string(),
            status: None,
            text: Some(text),
        };
        self.tasks.add_comment(id, &comment)
    }
}

fn unknown(id: TaskId) -> UserError {
    UserError::new(format!("this project has no {id}")).hint("list the tasks to see their ids")
}

/// `task-1, task-2`; of many, the first few and a count.
pub fn name_some(ids: &[TaskId]) -> String {
    const MOST: usize = 8;
    let names = ids
        .iter()
        .take(MOST)
        .map(TaskId::to_string)
        .collect::<Vec<_>>()
        .join(", ");
    if ids.len() > MOST {
        format!("{names} and {} more", ids.len() - MOST)
    } else {
        names
    }
}
