//! What the board's operations take. These are the MCP tools' inputs, so each field's doc comment
//! costs models tokens.

use std::str::FromStr;

use schemars::JsonSchema;
use serde::de::{self, DeserializeOwned};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::{TaskId, TaskStatus};
use crate::error::UserError;

/// Stands for no parent or no agent. `null` cannot: some models send it for every field that they
/// do not use.
pub const NONE: &str = "none";

/// A task to create.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewTask {
    pub title: String,
    pub description: Option<String>,
    /// Needed before work can start
    pub acceptance_criteria: Option<Many<String>>,
    pub parent_id: Option<TaskId>,
    pub depends_on: Option<Many<TaskId>>,
    /// Default: draft
    pub status: Option<TaskStatus>,
}

/// The fields to change in a task.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Changes {
    pub task_id: TaskId,
    pub title: Option<String>,
    pub description: Option<String>,
    /// Replaces the list
    pub acceptance_criteria: Option<Many<String>>,
    /// "none" for the top level
    #[schemars(with = "Option<String>")]
    pub parent_id: Option<Parent>,
    /// Replaces the list
    pub depends_on: Option<Many<TaskId>>,
    pub comment: Option<String>,
}

impl Changes {
    /// Changes nothing until a field is set.
    pub fn to(task_id: TaskId) -> Self {
        Self {
            task_id,
            title: None,
            description: None,
            acceptance_criteria: None,
            parent_id: None,
            depends_on: None,
            comment: None,
        }
    }
}

/// A move of a task to another status.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Transition {
    pub task_id: TaskId,
    pub status: TaskStatus,
    /// For blocked, the cause
    pub comment: Option<String>,
}

/// A task with the agent to give it to.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Assignment {
    pub task_id: TaskId,
    /// A run or session id, or "none"
    pub agent_id: String,
}

/// A task to archive.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Archival {
    pub task_id: TaskId,
    pub comment: Option<String>,
}

/// A task to read.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Lookup {
    pub task_id: TaskId,
}

/// The conditions for a list of tasks.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Filter {
    /// Default: all but done, superseded, archived
    pub status: Option<Many<TaskStatus>>,
    pub parent_id: Option<TaskId>,
    pub agent_id: Option<String>,
    /// Default: 50
    pub limit: Option<usize>,
    /// The previous page's last task
    pub after: Option<TaskId>,
}

// A list, for which its only item may stand. A doc comment here would go into each schema.
#[derive(Debug, JsonSchema)]
#[schemars(inline)]
pub struct Many<T>(pub Vec<T>);

impl<'de, T: DeserializeOwned> Deserialize<'de> for Many<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // An untagged enum would hide what is wrong with an item.
        let items = match Value::deserialize(deserializer)? {
            Value::Array(items) => items,
            item => vec![item],
        };
        items
            .into_iter()
            .map(T::deserialize)
            .collect::<Result<_, _>>()
            .map(Self)
            .map_err(de::Error::custom)
    }
}

/// A task, or [`NONE`] for the top level.
#[derive(Debug, Clone, Copy)]
pub struct Parent(pub Option<TaskId>);

impl FromStr for Parent {
    type Err = UserError;

    fn from_str(text: &str) -> Result<Self, UserError> {
        if text == NONE {
            return Ok(Self(None));
        }
        Ok(Self(Some(text.parse()?)))
    }
}

impl<'de> Deserialize<'de> for Parent {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = Value::deserialize(deserializer)?;
        if value == NONE {
            return Ok(Self(None));
        }
        let id = TaskId::deserialize(value).map_err(de::Error::custom)?;
        Ok(Self(Some(id)))
    }
}
