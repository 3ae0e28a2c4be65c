//! What is asked, and what can be answered.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::text::one_line;
use crate::types::action;

/// What an ask is for.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum AskKind {
    /// Permission for a tool call. Only the person, or a rule of theirs, can grant it.
    Permission { tool: String, input: Value },
    /// Answers to one or more questions.
    Question { questions: Vec<Question> },
}

/// One question, with the options to choose among if it has any.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Question {
    pub question: String,
    pub options: Vec<String>,
}

/// The answer to an ask.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Answer {
    /// A grant of the permission.
    Allow,
    /// A refusal, of a permission or of a question.
    Deny { reason: String },
    /// One reply for each question.
    Replies { replies: Vec<String> },
}

impl AskKind {
    /// The ask in one line.
    pub fn summary(&self) -> String {
        match self {
            Self::Permission { tool, input } => action(tool, input),
            Self::Question { .. } => one_line(&self.to_string(), 200),
        }
    }
}

/// Shows all of an action: a person grants what they read here.
impl fmt::Display for AskKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Permission { tool, input } => write_permission(f, tool, input),
            Self::Question { questions } => write_questions(f, questions),
        }
    }
}

fn write_permission(f: &mut fmt::Formatter<'_>, tool: &str, input: &Value) -> fmt::Result {
    write!(f, "permission to use {tool}")?;
    for (name, value) in input.as_object().into_iter().flatten() {
        // This is the model's own account of the command, and may not be true.
        if tool == "Bash" && name == "description" {
            continue;
        }
        let field = match value {
            Value::String(text) => format!("{name}: {text}"),
            other => format!("{name}: {other}"),
        };
        write!(f, "\n  {}", field.replace('\n', "\n    "))?;
    }
    Ok(())
}

fn write_questions(f: &mut fmt::Formatter<'_>, questions: &[Question]) -> fmt::Result {
    match questions {
        [_] => f.write_str("an answer")?,
        _ => f.write_str("answers")?,
    }
    for question in questions {
        write!(f, "\n  {question}")?;
    }
    Ok(())
}

impl fmt::Display for Question {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.question)?;
        for option in &self.options {
            write!(f, "\n    - {option}")?;
        }
        Ok(())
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
