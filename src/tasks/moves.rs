//! Moving a task from one status to another.

use anyhow::Result;

use super::TaskStatus::{self, Archived, Blocked, Done, InProgress, Review, Superseded};
use super::rules::{self, Obstacles};
use super::{Actor, Archival, Board, Comment, Outcome, Transition, limits};
use crate::store::{Task, Time};
use crate::text::one_line;

impl Board<'_> {
    pub fn transition(&self, transition: Transition) -> Result<Outcome> {
        let Transition {
            task_id,
            status,
            comment,
        } = transition;
        limits::check_comment(comment.as_deref())?;
        self.change(task_id, |task| self.move_to(task, status, comment))
    }

    pub fn archive(&self, Archival { task_id, comment }: Archival) -> Result<Outcome> {
        self.transition(Transition {
            task_id,
            status: Archived,
            comment,
        })
    }

    pub(super) fn move_to(
        &self,
        task: &mut Task,
        to: TaskStatus,
        comment: Option<String>,
    ) -> Result<()> {
        if to == InProgress {
            // A link to a run that has ended would settle the task again at once.
            task.run = self.check_not_held(task, self.actor.session())?;
        }
        rules::check_step(task.id, task.status, to)?;
        rules::check_entry(task.id, to, &self.obstacles(task)?)?;
        if matches!(to, Superseded | Archived) && !task.status.has_ended() {
            self.check_may_redefine(task, "drop")?;
        }
        if matches!(to, InProgress | Review) {
            add_contributor(task, &self.actor);
        }
        self.enter(task, to, self.actor.to_string(), comment)
    }

    /// Makes a move that has been allowed, and adds it to the history.
    pub(super) fn enter(
        &self,
        task: &mut Task,
        to: TaskStatus,
        by: String,
        text: Option<String>,
    ) -> Result<()> {
        let text = text.filter(|text| !text.trim().is_empty());
        task.is_approved = to == Done || (to == Archived && task.is_approved);
        task.cause = text.as_deref().filter(|_| to == Blocked).map(as_cause);
        task.status = to;
        task.moved_at = Time::now();
        self.tasks.add_comment(
            task.id,
            &Comment {
                at: task.moved_at,
                by,
                status: Some(to),
                text,
            },
        )
    }

    pub(super) fn obstacles(&self, task: &Task) -> Result<Obstacles> {
        let parent = task.parent.map(|id| self.row(id)).transpose()?;
        Ok(Obstacles {
            is_leaf_without_criteria: self.is_leaf_without_criteria(task)?,
            waits_for: self.row(task.id)?.waits_for,
            open_children: self
                .tasks
                .matching(&TaskStatus::OPEN, Some(task.id), None)?,
            ended_parent: parent
                .filter(|parent| parent.status.has_ended())
                .map(|parent| parent.task_id),
            is_own_work: self.is_own_work(task)?,
        })
    }

    pub(super) fn is_leaf_without_criteria(&self, task: &Task) -> Result<bool> {
        Ok(task.criteria.is_empty()
            && self
                .tasks
                .matching(&TaskStatus::all(), Some(task.id), None)?
                .is_empty())
    }
}

/// Counts the task as this actor's work, for good.
pub(super) fn add_contributor(task: &mut Task, actor: &Actor) {
    let name = actor.to_string();
    if !task.contributors.contains(&name) {
        task.contributors.push(name);
    }
}

/// A comment, cut short enough for a row. The history has all of it.
pub(super) fn as_cause(comment: &str) -> String {
    one_line(comment, 300)
}
