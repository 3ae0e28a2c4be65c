//! The settings for parallel agents and their tasks.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Backend;

/// The kind of work that an agent is spawned for.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema, strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum TaskType {
    Orchestration,
    Research,
    CodeWriting,
    CodeReview,
    DocumentWriting,
    DocumentReview,
}

impl TaskType {
    /// The CLI that such work goes to, unless `routing` says otherwise.
    pub fn usual_backend(self) -> Backend {
        match self {
            Self::Orchestration | Self::DocumentWriting | Self::CodeReview => Backend::Claude,
            Self::Research | Self::DocumentReview | Self::CodeWriting => Backend::Codex,
        }
    }
}

/// For how many days a task is kept in each of these statuses; for ever if none is given.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(
    default,
    deny_unknown_fields,
    expecting = "days such as `{ done: 30, archived: 7 }`"
)]
pub struct Retention {
    pub done: Option<u32>,
    pub archived: Option<u32>,
}

impl Retention {
    /// Keeps each task for as long as `other` does, or longer.
    pub(super) fn at_least(self, other: Self) -> Self {
        let longer = |own: Option<u32>, others: Option<u32>| Some(own?.max(others?));
        Self {
            done: longer(self.done, other.done),
            archived: longer(self.archived, other.archived),
        }
    }
}
