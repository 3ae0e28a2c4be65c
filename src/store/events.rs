//! What happened in a run.

use std::fmt;

use anyhow::Result;
use rusqlite::{OptionalExtension, params};
use serde::{Deserialize, Serialize};

use super::{Json, Store, Time};
use crate::types::{AskId, RunId};

/// One thing that happened in a run, whichever CLI or gateway saw it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum RunEvent {
    /// The model called a tool.
    Called {
        action: String,
    },
    /// One of its editing tools changed a file.
    Changed {
        path: String,
    },
    /// A request to the endpoint failed, after the gateway's retries.
    RequestFailed {
        message: String,
    },
    FellBack {
        from: String,
        to: String,
        cause: String,
    },
    /// A budget or another limit keeps the run from going on.
    Stopped {
        reason: String,
    },
    Asked {
        ask: AskId,
        about: String,
    },
    Answered {
        ask: AskId,
        answer: String,
    },
    Denied {
        action: String,
    },
    /// Something that the caller should know.
    Note {
        text: String,
    },
}

impl RunEvent {
    /// Whether the caller is told of it unasked. If a failure or a limit ends the run, the run's
    /// problem says so.
    pub fn is_for_caller(&self) -> bool {
        matches!(
            self,
            Self::Note { .. } | Self::Denied { .. } | Self::FellBack { .. }
        )
    }
}

impl fmt::Display for RunEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Called { action: text } | Self::Note { text } => f.write_str(text),
            Self::Changed { path } => write!(f, "changed {path}"),
            Self::RequestFailed { message } => write!(f, "a request failed: {message}"),
            Self::FellBack { from, to, cause } => write!(f, "{from} {cause}; trying {to}"),
            Self::Stopped { reason } => write!(f, "stopped: {reason}"),
            Self::Asked { ask, about } => write!(f, "{ask}: {about}"),
            Self::Answered { ask, answer } => write!(f, "{ask} was answered: {answer}"),
            Self::Denied { action } => write!(f, "denied: {action}"),
        }
    }
}

/// An event with its time, and its place among all events.
#[derive(Debug, Serialize)]
pub struct TimedEvent {
    #[serde(skip)]
    pub number: i64,
    pub at: Time,
    #[serde(flatten)]
    pub event: RunEvent,
}

impl Store {
    pub fn add_event(&self, run: &RunId, event: &RunEvent) -> Result<()> {
        let sql = "INSERT INTO events (run, at, event) SELECT id, ?, ? FROM runs WHERE id = ?";
        self.with(|db| {
            db.execute(sql, params![Time::now(), Json(event), run])
                .map(drop)
        })
    }

    /// What a run is waiting for, else its latest tool call.
    pub fn activity(&self, run: &RunId) -> Result<String> {
        if let Some(waiting) = self.find_run(run)?.and_then(|run| run.waiting()) {
            return Ok(waiting);
        }
        let sql =
            "SELECT event ->> 'action' FROM events WHERE run = ? AND event ->> 'type' = 'called'
                   ORDER BY number DESC LIMIT 1";
        let action = self.with(|db| {
            db.prepare_cached(sql)?
                .query_row([run], |row| row.get(0))
                .optional()
        })?;
        Ok(action.unwrap_or_else(|| "starting".into()))
    }

    /// The run's events with a number above `after`.
    pub fn events(&self, run: &RunId, after: i64) -> Result<Vec<TimedEvent>> {
        self.with(|db| {
            let mut query = db.prepare_cached(
                "SELECT number, at, event FROM events WHERE run = ? AND number > ? ORDER BY number",
            )?;
            let rows = query.query_map(params![run, after], |row| {
                Ok(TimedEvent {
                    number: row.get(0)?,
                    at: row.get(1)?,
                    event: row.get::<_, Json<_>>(2)?.0,
                })
            })?;
            rows.collect()
        })
    }
}
