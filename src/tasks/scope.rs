//! What each actor may do to a task.

use anyhow::Result;

use super::{Actor, Board, TaskId};
use crate::error::UserError;
use crate::store::Task;

const TELL_CALLER: &str = "say in your report what should change";

impl Board<'_> {
    /// A task that the actor may write: for a worker, one that it created, or one in a subtree
    /// assigned to it.
    pub(super) fn writable(&self, id: TaskId) -> Result<Task> {
        let task = self.task(id)?;
        if task.creator == self.actor.to_string() || self.has_subtree(id)? {
            return Ok(task);
        }
        let problem =
            format!("{id} is not under a task that is assigned to you, and you did not create it");
        Err(UserError::new(problem).hint(TELL_CALLER).into())
    }

    /// Assigning or re-parenting a task hands over all that is under it, which may be more than its
    /// creator has.
    pub(super) fn check_may_hand_over(&self, id: TaskId) -> Result<()> {
        if self.has_subtree(id)? {
            return Ok(());
        }
        let name = self.actor.to_string();
        for creator in self.tasks.creators_downward(id)? {
            if !self.with_ancestors(&creator)?.contains(&name) {
                return Err(
                    UserError::new(format!("{id} has tasks under it that are not yours"))
                        .hint(TELL_CALLER)
                        .into(),
                );
            }
        }
        Ok(())
    }

    /// A worker does not change what it is judged by, unless it set itself the task.
    pub(super) fn check_may_redefine(&self, task: &Task, action: &str) -> Result<()> {
        if self.actor.session().is_none()
            || task.creator == self.actor.to_string()
            || !self.is_own_work(task)?
        {
            return Ok(());
        }
        let problem = format!(
            "you cannot {action} {}, which you were given to do",
            task.id
        );
        Err(UserError::new(problem)
            .hint("add a comment that says why it should change, or move it to blocked")
            .into())
    }

    /// Whether the actor is a model that worked on the task, or was started by a worker that did.
    pub(super) fn is_own_work(&self, task: &Task) -> Result<bool> {
        let names = self.with_ancestors(&self.actor.to_string())?;
        Ok(
            self.actor != Actor::Person
                && names.iter().any(|name| task.contributors.contains(name)),
        )
    }

    /// Whether the actor may write a task and all that is ever put under it.
    fn has_subtree(&self, id: TaskId) -> Result<bool> {
        let Some(session) = self.actor.session() else {
            return Ok(true);
        };
        Ok(self
            .tasks
            .agents_upward(id)?
            .iter()
            .flatten()
            .any(|agent| agent == session))
    }

    /// An actor's name, and those of the workers that started it, directly or not.
    fn with_ancestors(&self, name: &str) -> Result<Vec<String>> {
        let Some(session) = Actor::session_in(name) else {
            return Ok(vec![name.to_owned()]);
        };
        Ok(self
            .tasks
            .sessions_upward(session)?
            .into_iter()
            .map(|session| Actor::Worker(session).to_string())
            .collect())
    }
}
