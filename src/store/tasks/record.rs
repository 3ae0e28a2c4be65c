//! What is kept about a task.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::TaskId;
use crate::store::Time;

use crate::types::RunId;

// Where a task stands. A doc comment would go into the tools' schemas.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[strum(serialize_all = "snake_case")]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
pub enum TaskStatus {
    Draft,
    Ready,
    InProgress,
    Review,
    Done,
    Blocked,
    Superseded,
    Archived,
}

impl TaskStatus {
    pub const OPEN: [Self; 5] = [
        Self::Draft,
        Self::Ready,
        Self::InProgress,
        Self::Review,
        Self::Blocked,
    ];
    pub const ENDED: [Self; 3] = [Self::Done, Self::Superseded, Self::Archived];

    pub fn all() -> Vec<Self> {
        Self::OPEN.into_iter().chain(Self::ENDED).collect()
    }

    pub fn has_ended(self) -> bool {
        Self::ENDED.contains(&self)
    }
}

/// A task's own fields, to be changed and saved.
#[derive(Debug, Clone)]
pub struct Task {
    pub id: TaskId,
    pub parent: Option<TaskId>,
    pub status: TaskStatus,
    /// It is done, or was when it was archived. Nothing else satisfies a dependency.
    pub is_approved: bool,
    /// The session that it is assigned to.
    pub agent: Option<String>,
    /// The run that claimed it last.
    pub run: Option<RunId>,
    pub creator: String,
    pub created_at: Time,
    pub moved_at: Time,
    pub title: String,
    /// Why it is blocked.
    pub cause: Option<String>,
    /// All who have ever worked on it.
    pub contributors: Vec<String>,
    pub criteria: Vec<String>,
    pub description: String,
}

/// A task as a list shows it.
#[derive(Debug, Clone, Serialize)]
pub struct TaskRow {
    pub task_id: TaskId,
    pub title: String,
    pub status: TaskStatus,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent_id: Option<TaskId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent_id: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub depends_on: Vec<TaskId>,
    /// The dependencies that are not done.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub waits_for: Vec<TaskId>,
    /// Why it is blocked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
    #[serde(skip)]
    pub has_criteria: bool,
}

/// An entry in a task's history: a remark, a move, or both.
#[derive(Debug, Clone, Serialize)]
pub struct Comment {
    pub at: Time,
    pub by: String,
    /// The status that the task moved to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<TaskStatus>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
}
