//! What is asked, and what can be answered.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum AskKind {
    /// Only the person can grant it.
    Permission {
        tool: String,
        input: Value,
    },
    Question {
        questions: Vec<Question>,
    },
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Question {
    pub question: String,
    pub options: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Answer {
    Allow,
    Deny {
        reason: String,
    },
    /// One for each question.
    Replies {
        replies: Vec<String>,
    },
}

/// Shows all of an action: a person grants what they read here.
impl fmt::Display for AskKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Permission { tool, input } => {
                write!(f, "permission to use {tool}")?;
                // `description` is the model's own account of the action, and may not be true.
                for (name, value) in input
                    .as_object()
                    .into_iter()
                    .flatten()
                    .filter(|(name, _)| tool != "Bash" || *name != "description")
                {
                    let text = value
                        .as_str()
                        .map_or_else(|| value.to_string(), str::to_owned);
                    write!(
                        f,
                        "\n  {}",
                        format!("{name}: {text}").replace('\n', "\n    ")
                    )?;
                }
            }
            Self::Question { questions } => {
                f.write_str(if questions.len() == 1 {
                    "an answer"
                } else {
                    "answers"
                })?;
                questions
                    .iter()
                    .try_for_each(|question| write!(f, "\n  {question}"))?;
            }
        }
        Ok(())
    }
}

impl AskKind {
    /// In one line.
    pub fn summary(&self) -> String {
        match self {
            Self::Permission { tool, input } => crate::types::action(tool, input),
            Self::Question { .. } => crate::text::one_line(&self.to_string(), 200),
        }
    }
}

impl Question {
    /// In the shape that both Claude Code and Codex give it.
    pub fn from_json(asked: &Value) -> Self {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let option = |option: &Value| {
            format!(
                "{}: {}",
                text(&option["label"]),
                text(&option["description"])
            )
        };
        let options = asked["options"]
            .as_array()
            .into_iter()
            .flatten()
            .map(option)
            .collect();
        Self {
            question: text(&asked["question"]),
            options,
        }
    }
}

impl fmt::Display for Question {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.question)?;
        self.options
            .iter()
            .try_for_each(|option| write!(f, "\n    - {option}"))
    }
}

impl fmt::Display for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Allow => f.write_str("allowed"),
            Self::Deny { reason } => write!(f, "denied ({reason})"),
            Self::Replies { replies } => f.write_str(&replies.join("; ")),
        }
    }
}
