//! Writing what a task says, and where it stands among the others.

use anyhow::Result;

use super::TaskStatus::{Blocked, Done, Draft, InProgress, Ready};
use super::graph::Graph;
use super::moves::as_cause;
use super::{Board, Changes, Many, NewTask, Outcome, Parent, TaskId, limits};
use crate::error::UserError;
use crate::store::Task;

impl Board<'_> {
    pub fn create(&self, new: NewTask) -> Result<Outcome> {
        let NewTask {
            title,
            description,
            acceptance_criteria,
            parent_id,
            depends_on,
            status,
        } = new;
        limits::check_texts(Some(&title), description.as_deref())?;
        limits::check_lists(acceptance_criteria.as_ref(), depends_on.as_ref())?;
        self.store.atomically(|| {
            // Before the task exists, so that neither can name it.
            let needs = self.existing(depends_on)?.unwrap_or_default();
            if let Some(parent) = parent_id {
                check_open(&self.writable(parent)?)?;
                limits::check_depth(self.tasks.agents_upward(parent)?.len() + 1)?;
            }
            self.change(self.tasks.add(&self.actor.to_string())?, |task| {
                set_texts(task, Some(title), description);
                task.criteria = acceptance_criteria.map_or_default(tidy);
                task.parent = parent_id;
                self.tasks.set_dependencies(task.id, &needs)?;
                // Only a parent can be waiting for a new task.
                if parent_id.is_some() && !needs.is_empty() {
                    self.check_shape(task)?;
                }
                match status {
                    None | Some(Draft) => Ok(()),
                    Some(status) => self.move_to(task, status, None),
                }
            })
        })
    }

    pub fn update(&self, changes: Changes) -> Result<Outcome> {
        let Changes {
            task_id,
            title,
            description,
            acceptance_criteria,
            parent_id,
            depends_on,
            comment,
        } = changes;
        limits::check_texts(title.as_deref(), description.as_deref())?;
        limits::check_lists(acceptance_criteria.as_ref(), depends_on.as_ref())?;
        limits::check_comment(comment.as_deref())?;
        let comment = comment.filter(|comment| !comment.trim().is_empty());
        let is_relinked = parent_id.is_some() || depends_on.is_some();
        let is_edited = is_relinked
            || title.is_some()
            || description.is_some()
            || acceptance_criteria.is_some();
        if !is_edited && comment.is_none() {
            return Err(UserError::new("there is nothing to change")
                .hint("give a field, or a comment")
                .into());
        }
        self.change(task_id, |task| {
            if is_edited {
                check_open(task)?;
            }
            set_texts(task, title, description);
            if let Some(criteria) = acceptance_criteria.map(tidy)
                && criteria != task.criteria
            {
                self.set_criteria(task, criteria)?;
            }
            if let Some(Parent(parent)) = parent_id
                && parent != task.parent
            {
                self.set_parent(task, parent)?;
            }
            if let Some(needs) = self.existing(depends_on)? {
                self.set_dependencies(task, &needs)?;
            }
            if is_relinked {
                self.check_shape(task)?;
            }
            let Some(comment) = comment else {
                return Ok(());
            };
            if task.status == Blocked {
                task.cause.get_or_insert_with(|| as_cause(&comment));
            }
            self.add_note(task_id, comment)
        })
    }

    fn set_criteria(&self, task: &mut Task, criteria: Vec<String>) -> Result<()> {
        self.check_may_redefine(task, "change the acceptance_criteria of")?;
        task.criteria = criteria;
        if matches!(task.status, Ready | InProgress) && self.is_leaf_without_criteria(task)? {
            let problem = format!(
                "{} is {}, so it needs acceptance_criteria",
                task.id, task.status
            );
            return Err(UserError::new(problem).hint("keep at least one").into());
        }
        self.add_note(task.id, "changed the acceptance_criteria".into())
    }

    /// This changes the children of both parents, so it takes the right to write both.
    fn set_parent(&self, task: &mut Task, parent: Option<TaskId>) -> Result<()> {
        self.check_may_redefine(task, "change the parent of")?;
        self.check_may_hand_over(task.id)?;
        for id in [task.parent, parent].into_iter().flatten() {
            check_open(&self.writable(id)?)?;
        }
        task.parent = parent;
        Ok(())
    }

    fn set_dependencies(&self, task: &Task, needs: &[TaskId]) -> Result<()> {
        let before = self.row(task.id)?.depends_on;
        if before.iter().any(|id| !needs.contains(id)) {
            self.check_may_redefine(task, "take a dependency from")?;
        }
        self.tasks.set_dependencies(task.id, needs)
    }

    /// The same ids, if each is of a task.
    fn existing(&self, ids: Option<Many<TaskId>>) -> Result<Option<Vec<TaskId>>> {
        ids.map(|Many(ids)| ids.into_iter().map(|id| Ok(self.task(id)?.id)).collect())
            .transpose()
    }

    /// Saves the task's new links and looks at the result; a refusal rolls them back.
    fn check_shape(&self, task: &Task) -> Result<()> {
        self.tasks.save(task)?;
        // One pass over all the edges is several times faster than a query for each step of a long
        // chain.
        let graph = Graph::new(self.tasks.dependency_edges()?, self.tasks.child_edges()?);
        if let Some(cycle) = graph.cycle_through(task.id) {
            let problem =
                format!("that would make a cycle, in which each task waits for the next: {cycle}");
            return Err(UserError::new(problem)
                .hint("leave out one of these links")
                .into());
        }
        let depth = self.tasks.agents_upward(task.id)?.len() + graph.levels_below(task.id);
        Ok(limits::check_depth(depth)?)
    }
}

/// What was approved or dropped stays as it was, apart from comments.
pub(super) fn check_open(task: &Task) -> Result<(), UserError> {
    if !task.status.has_ended() {
        return Ok(());
    }
    let reopened = if task.status == Done { Ready } else { Draft };
    Err(UserError::new(format!("{} is {}", task.id, task.status))
        .hint(format!("move it to {reopened} first")))
}

fn set_texts(task: &mut Task, title: Option<String>, description: Option<String>) {
    if let Some(title) = title {
        title.trim().clone_into(&mut task.title);
    }
    if let Some(description) = description {
        task.description = description;
    }
}

/// The criteria, trimmed and without the blank ones.
fn tidy(Many(criteria): Many<String>) -> Vec<String> {
    criteria
        .iter()
        .map(|criterion| criterion.trim())
        .filter(|criterion| !criterion.is_empty())
        .map(str::to_owned)
        .collect()
}
