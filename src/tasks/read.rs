//! Reading the board, which is open to everyone in the project.

use anyhow::Result;
use serde::Serialize;

use super::agents::unknown_agent;
use super::{
    Board, Comment, Filter, Lookup, Many, TaskId, TaskRow, TaskStatus, name_some, unknown,
};
use crate::store::{Status, Time};
use crate::types::RunId;

const PAGE: usize = 50;

/// A task as an operation left it.
#[derive(Debug, Serialize)]
pub struct Outcome {
    #[serde(flatten)]
    pub task: TaskRow,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

/// A task with its texts, links and history.
#[derive(Debug, Serialize)]
pub struct TaskDetails {
    #[serde(flatten)]
    pub task: TaskRow,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub description: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub acceptance_criteria: Vec<String>,
    pub created_by: String,
    pub created_at: Time,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run: Option<LinkedRun>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub children: Vec<TaskRow>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub dependants: Vec<TaskId>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub comments: Vec<Comment>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

/// The run that claimed a task last.
#[derive(Debug, Serialize)]
pub struct LinkedRun {
    pub id: RunId,
    pub status: Status,
    pub model: String,
}

/// One page of the tasks that match a filter.
#[derive(Debug, Serialize)]
pub struct Listing {
    /// Oldest first.
    pub tasks: Vec<TaskRow>,
    /// How many more match, after these.
    #[serde(skip_serializing_if = "is_zero")]
    pub left_out: usize,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

#[expect(
    clippy::trivially_copy_pass_by_ref,
    reason = "serde passes a reference"
)]
fn is_zero(count: &usize) -> bool {
    *count == 0
}

impl Board<'_> {
    pub fn get(&self, Lookup { task_id }: Lookup) -> Result<TaskDetails> {
        self.store.consistently(|| {
            let record = self.task(task_id)?;
            let Outcome { task, mut warnings } = self.outcome(task_id)?;
            let children = self
                .tasks
                .matching(&TaskStatus::all(), Some(task_id), None)?;
            let mut dependants = self.tasks.dependants(task_id)?;
            for (what, count) in [
                ("children", children.len()),
                ("dependants", dependants.len()),
            ] {
                if count > PAGE {
                    warnings.push(format!("only the first {PAGE} of {count} {what} are shown"));
                }
            }
            dependants.truncate(PAGE);
            let run = self.linked_run(&record)?;
            Ok(TaskDetails {
                task,
                description: record.description,
                acceptance_criteria: record.criteria,
                created_by: record.creator,
                created_at: record.created_at,
                run: run.map(|run| LinkedRun {
                    id: run.id,
                    status: run.status,
                    model: run.model,
                }),
                children: self.rows(&children, PAGE)?,
                dependants,
                comments: self.tasks.comments(task_id)?,
                warnings,
            })
        })
    }

    pub fn list(&self, filter: Filter) -> Result<Listing> {
        let Filter {
            status,
            parent_id,
            agent_id,
            limit,
            after,
        } = filter;
        let statuses = match status {
            Some(Many(statuses)) if !statuses.is_empty() => statuses,
            _ => TaskStatus::OPEN.into(),
        };
        let agent = agent_id.map(|id| self.agent_named(id)).transpose()?;
        self.store.consistently(|| {
            if let Some(parent) = parent_id {
                // An unknown parent is an error, not an empty list.
                self.row(parent)?;
            }
            let mut ids = self
                .tasks
                .matching(&statuses, parent_id, agent.as_deref())?;
            ids.retain(|id| Some(*id) > after);
            let tasks = self.rows(&ids, limit.unwrap_or(PAGE))?;
            let warnings = missing_criteria(&tasks).into_iter().collect();
            Ok(Listing {
                left_out: ids.len() - tasks.len(),
                tasks,
                warnings,
            })
        })
    }

    pub(super) fn outcome(&self, id: TaskId) -> Result<Outcome> {
        let task = self.row(id)?;
        let mut warnings = Vec::from_iter(missing_criteria([&task]));
        if task.status == TaskStatus::Blocked && task.cause.is_none() {
            warnings.push("nothing says why it is blocked; add a comment".into());
        }
        if !task.status.has_ended() {
            for need in &task.waits_for {
                if let status @ (TaskStatus::Superseded | TaskStatus::Archived) =
                    self.task(*need)?.status
                {
                    warnings.push(format!(
                        "{need} is {status} and was not done; change depends_on, or reopen it"
                    ));
                }
            }
        } else if !self.task(id)?.is_approved {
            let dependants = self.tasks.dependants(id)?;
            if !dependants.is_empty() {
                warnings.push(format!(
                    "it was not done, so it holds up what depends on it: {}",
                    name_some(&dependants)
                ));
            }
        }
        Ok(Outcome { task, warnings })
    }

    pub(super) fn row(&self, id: TaskId) -> Result<TaskRow> {
        let mut row = self.tasks.row(id)?.ok_or_else(|| unknown(id))?;
        if row.status == TaskStatus::Blocked && !row.waits_for.is_empty() {
            row.cause
                .get_or_insert_with(|| format!("waits for {}", name_some(&row.waits_for)));
        }
        Ok(row)
    }

    fn rows(&self, ids: &[TaskId], max: usize) -> Result<Vec<TaskRow>> {
        ids.iter().take(max).map(|id| self.row(*id)).collect()
    }

    /// A session stays a task's agent after its runs have been pruned.
    fn agent_named(&self, id: String) -> Result<String> {
        if let Some(session) = self.session_of(&id)? {
            return Ok(session);
        }
        let assigned = self.tasks.matching(&TaskStatus::all(), None, Some(&id))?;
        if assigned.is_empty() {
            return Err(unknown_agent(&id).into());
        }
        Ok(id)
    }
}

fn missing_criteria<'a>(rows: impl IntoIterator<Item = &'a TaskRow>) -> Option<String> {
    let lacking = rows
        .into_iter()
        .filter(|row| !row.has_criteria && !row.status.has_ended());
    let ids: Vec<_> = lacking.map(|row| row.task_id).collect();
    let consequence = "a task with no children needs them to be ready or in_progress";
    (!ids.is_empty()).then(|| {
        format!(
            "no acceptance_criteria in {}; {consequence}",
            name_some(&ids)
        )
    })
}
