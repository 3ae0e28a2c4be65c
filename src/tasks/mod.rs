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
pub(crate) use self::input::{
    Archival, Assignment, Changes, Filter, Lookup, NONE, Parent, Transition,
};
pub use self::input::{Many, NewTask};
pub(crate) use self::outline::outline;
pub(crate) use self::read::{Listing, Outcome, TaskDetails};
use crate::config::Retention;
use crate::error::UserError;
pub use crate::store::TaskId;
pub(crate) use crate::store::{Comment, TaskRow, TaskStatus};
use crate::store::{Store, Task, Tasks, Time};

/// One project's tasks, as one actor may use them. An operation that fails changes nothing.
pub struct Board<'a> {
    store: &'a Store,
    tasks: Tasks<'a>,
    actor: Actor,
}

impl<'a> Board<'a> {
    /// Opens the board, after moving on the tasks whose runs have ended and pruning old ones. So
    /// open one for each use.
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

    /// Only moves on the tasks whose runs have ended.
    pub fn settle_project(store: &'a Store, project: &Path) -> Result<()> {
        // Such a move is made in relay's name, whoever the actor is.
        let board = Self {
            store,
            tasks: store.tasks(project),
            actor: Actor::Person,
        };
        board.settle()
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
    fn add_note(&self, id: TaskId, text: String) -> Result<()> {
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
pub(crate) fn name_some(ids: &[TaskId]) -> String {
    const MAX_NAMED: usize = 8;
    let names = ids
        .iter()
        .take(MAX_NAMED)
        .map(TaskId::to_string)
        .collect::<Vec<_>>()
        .join(", ");
    if ids.len() > MAX_NAMED {
        format!("{names} and {} more", ids.len() - MAX_NAMED)
    } else {
        names
    }
}
