//! Asks: the questions and permission requests on which runs are paused.

use std::fmt;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use rusqlite::{Row, params};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Json, Store, Time, new_id};
use crate::error::UserError;

#[derive(Debug, Clone, Serialize)]
pub struct Ask {
    pub id: String,
    pub run: String,
    #[serde(flatten)]
    pub subject: Subject,
    /// When it counts as denied.
    pub expires_at: Time,
    pub answer: Option<Answer>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Subject {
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
impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Permission { tool, input } => {
                write!(f, "permission to use {tool}")?;
                // `description` is the model's own account of the action, and may not be true.
                for (name, value) in
                    input.as_object().into_iter().flatten().filter(|(name, _)| tool != "Bash" || *name != "description")
                {
                    let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
                    write!(f, "\n  {}", format!("{name}: {text}").replace('\n', "\n    "))?;
                }
            }
            Self::Question { questions } => {
                f.write_str(if questions.len() == 1 { "an answer" } else { "answers" })?;
                questions.iter().try_for_each(|question| write!(f, "\n  {question}"))?;
            }
        }
        Ok(())
    }
}

impl Question {
    /// In the shape that both Claude Code and Codex give it.
    pub fn from_json(asked: &Value) -> Self {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let option = |option: &Value| format!("{}: {}", text(&option["label"]), text(&option["description"]));
        let options = asked["options"].as_array().into_iter().flatten().map(option).collect();
        Self { question: text(&asked["question"]), options }
    }
}

impl fmt::Display for Question {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.question)?;
        self.options.iter().try_for_each(|option| write!(f, "\n    - {option}"))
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

fn from_row(row: &Row<'_>) -> rusqlite::Result<Ask> {
    Ok(Ask {
        id: row.get("id")?,
        run: row.get("run")?,
        subject: row.get::<_, Json<_>>("subject")?.0,
        expires_at: row.get("expires_at")?,
        answer: row.get::<_, Option<Json<_>>>("answer")?.map(|json| json.0),
    })
}

impl Store {
    pub fn add_ask(&self, run: &str, subject: &Subject, patience: Duration) -> Result<String> {
        let id = new_id("ask");
        let values = params![id, run, Time(SystemTime::now() + patience), Json(subject)];
        self.with(|db| db.execute("INSERT INTO asks (id, run, expires_at, subject) VALUES (?, ?, ?, ?)", values))?;
        Ok(id)
    }

    pub fn ask(&self, id: &str) -> Result<Ask> {
        let unknown = || UserError::new(format!("no ask `{id}`")).hint("run `relay asks` to see the open ones");
        Ok(self.select_asks("id = ?", id.trim())?.pop().ok_or_else(unknown)?)
    }

    pub fn asks(&self, run: &str) -> Result<Vec<Ask>> {
        self.select_asks("run = ?", run)
    }

    pub fn open_asks(&self, run: &str) -> Result<Vec<Ask>> {
        self.select_asks("run = ? AND answer IS NULL", run)
    }

    /// The first answer stands. Says whether this was it.
    pub fn answer(&self, id: &str, answer: &Answer) -> Result<bool> {
        let sql = "UPDATE asks SET answer = ? WHERE id = ? AND answer IS NULL";
        self.with(|db| db.execute(sql, params![Json(answer), id]).map(|rows| rows > 0))
    }

    fn select_asks(&self, condition: &str, value: &str) -> Result<Vec<Ask>> {
        let query = format!("SELECT * FROM asks WHERE {condition} ORDER BY rowid");
        self.with(|db| db.prepare_cached(&query)?.query_map([value], from_row)?.collect())
    }
}
