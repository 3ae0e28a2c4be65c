//! Asks: the questions and permission requests on which runs are paused.

mod context;
mod kind;

use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use rusqlite::{Params, Row, params};
use serde::Serialize;

pub use self::context::{AnsweredBy, AskContext, AskType, Attestation, Origin};
pub use self::kind::{Answer, AskKind, Question};
use super::runs::RETENTION;
use super::{Json, RunEvent, Status, Store, Time, new_id};
use crate::error::UserError;
use crate::types::{AskId, RunId};

/// After this long, an ask goes to the caller even if whoever took it to the runner has died.
const LONGEST_CLIMB: Duration = Duration::from_secs(70);

#[derive(Debug, Clone, Serialize)]
pub struct Ask {
    pub id: AskId,
    /// `None` for one from a script or a session that is no run.
    pub run: Option<RunId>,
    pub project: String,
    #[serde(flatten)]
    pub subject: AskKind,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inquiry: Option<AskContext>,
    /// Whether it has come to the caller, past the policy and the runner.
    #[serde(skip)]
    pub is_up: bool,
    /// Why they did not answer it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remark: Option<String>,
    /// When it counts as denied.
    pub expires_at: Time,
    pub answer: Option<Answer>,
    #[serde(flatten)]
    pub origin: Option<Origin>,
}

pub struct NewAsk<'a> {
    pub run: Option<&'a RunId>,
    pub project: &'a Path,
    pub subject: &'a AskKind,
    pub inquiry: Option<&'a AskContext>,
    pub time_limit: Duration,
}

impl Ask {
    /// Who is waiting, for the start of a sentence.
    pub fn asker(&self) -> &str {
        self.run.as_deref().unwrap_or("A script or session")
    }

    fn from_row(row: &Row<'_>) -> rusqlite::Result<Self> {
        Ok(Self {
            id: row.get("id")?,
            run: row.get("run")?,
            project: row.get("project")?,
            subject: row.get::<_, Json<_>>("subject")?.0,
            inquiry: row.get::<_, Option<Json<_>>>("inquiry")?.map(|json| json.0),
            is_up: row.get::<_, Time>("up_at")? <= Time::now(),
            remark: row.get("remark")?,
            expires_at: row.get("expires_at")?,
            answer: row.get::<_, Option<Json<_>>>("answer")?.map(|json| json.0),
            origin: row.get::<_, Option<Json<_>>>("origin")?.map(|json| json.0),
        })
    }
}

impl Store {
    pub fn add_ask(&self, ask: &NewAsk<'_>) -> Result<Ask> {
        let (id, now) = (AskId::new(new_id("ask")), SystemTime::now());
        let sql = "INSERT INTO asks (id, run, project, made_at, up_at, expires_at, subject, inquiry) VALUES (?, ?, ?, ?, ?, ?, ?, ?)";
        let [made, up, expiry] =
            [Duration::ZERO, LONGEST_CLIMB, ask.time_limit].map(|wait| Time(now + wait));
        self.atomically(|| {
            self.with(|db| {
                db.execute(
                    "DELETE FROM asks WHERE run IS NULL AND expires_at < ?",
                    [Time(now - RETENTION)],
                )
            })?;
            let values = params![
                id,
                ask.run,
                ask.project.to_string_lossy(),
                made,
                up,
                expiry,
                Json(ask.subject),
                ask.inquiry.map(Json)
            ];
            self.with(|db| db.execute(sql, values))?;
            ask.run.iter().try_for_each(|run| {
                self.add_event(
                    run,
                    &RunEvent::Asked {
                        ask: id.clone(),
                        about: ask.subject.summary(),
                    },
                )
            })
        })?;
        self.ask(&id)
    }

    /// One whose time has run out is denied here, so that no answer comes after that.
    pub fn ask(&self, id: &AskId) -> Result<Ask> {
        let unknown = || {
            UserError::new(format!("no ask `{id}`")).hint("run `relay asks` to see the open ones")
        };
        let ask = self
            .select_asks("id = ?", [id.trim()])?
            .pop()
            .ok_or_else(unknown)?;
        if ask.answer.is_some() || Time::now() < ask.expires_at {
            return Ok(ask);
        }
        let made = self.with(|db| {
            db.query_row("SELECT made_at FROM asks WHERE id = ?", [&ask.id], |row| {
                row.get(0)
            })
        })?;
        let reason = format!(
            "Nobody answered within {}.",
            humantime::format_duration(ask.expires_at.since(made))
        );
        self.answer_from(
            &ask.id,
            &Answer::Deny { reason },
            &AnsweredBy::Nobody.into(),
        )?;
        self.ask(id)
    }

    pub fn asks(&self, run: &RunId) -> Result<Vec<Ask>> {
        self.select_asks("run = ?", [run])
    }

    pub fn unanswered_asks(&self, run: &RunId) -> Result<Vec<Ask>> {
        self.select_asks("run = ? AND answer IS NULL", [run])
    }

    /// Those that wait for a caller or the person, in one project or in all.
    pub fn open_asks(&self, project: Option<&Path>) -> Result<Vec<Ask>> {
        let condition =
            "answer IS NULL AND up_at <= ?1 AND expires_at > ?1 AND (?2 IS NULL OR project = ?2)";
        let mut open = Vec::new();
        for ask in self.select_asks(
            condition,
            params![Time::now(), project.map(Path::to_string_lossy)],
        )? {
            open.extend(self.can_be_answered(&ask)?.then_some(ask));
        }
        Ok(open)
    }

    /// One that was made on purpose outlasts a crash, and its answer waits for the session to be continued.
    pub fn can_be_answered(&self, ask: &Ask) -> Result<bool> {
        let status = ask
            .run
            .as_ref()
            .map(|run| self.run(run))
            .transpose()?
            .map(|run| run.status);
        Ok(status
            .is_none_or(|it| !it.has_ended() || it == Status::Interrupted && ask.inquiry.is_some()))
    }

    /// Those that were made on purpose, are not out of time, and whose asker has not been given an answer.
    pub fn uncollected_asks(&self, project: &Path) -> Result<Vec<Ask>> {
        let condition = "project = ? AND inquiry IS NOT NULL AND NOT is_collected AND (answer IS NOT NULL OR expires_at > ?)";
        self.select_asks(condition, params![project.to_string_lossy(), Time::now()])
    }

    pub fn mark_collected(&self, id: &AskId) -> Result<()> {
        self.with(|db| {
            db.execute("UPDATE asks SET is_collected = 1 WHERE id = ?", [id])
                .map(drop)
        })
    }

    pub fn pass_up(&self, id: &AskId, remark: Option<&str>) -> Result<()> {
        let sql = "UPDATE asks SET up_at = ?, remark = ? WHERE id = ?";
        self.with(|db| db.execute(sql, params![Time::now(), remark, id]).map(drop))
    }

    /// The caller's or the person's.
    pub fn answer(&self, id: &AskId, answer: &Answer) -> Result<bool> {
        self.answer_from(id, answer, &AnsweredBy::Caller.into())
    }

    /// The first answer stands, if it is in time. Says whether this was it.
    pub fn answer_from(&self, id: &AskId, answer: &Answer, origin: &Origin) -> Result<bool> {
        let sql = "UPDATE asks SET answer = ?, origin = ? WHERE id = ? AND answer IS NULL AND (? OR expires_at > ?) RETURNING run";
        self.atomically(|| {
            let values = params![
                Json(answer),
                Json(origin),
                id,
                origin.answered_by == AnsweredBy::Nobody,
                Time::now()
            ];
            let runs: Vec<Option<RunId>> = self.with(|db| {
                db.prepare_cached(sql)?
                    .query_map(values, |row| row.get(0))?
                    .collect()
            })?;
            let by = match (&origin.rule, &origin.attestation) {
                (Some(rule), _) => format!(", by policy rule `{rule}`"),
                (_, Some(attestation)) => format!(", by the runner on {}", attestation.model),
                _ => String::new(),
            };
            let event = RunEvent::Answered {
                ask: id.clone(),
                answer: format!("{answer}{by}"),
            };
            runs.iter()
                .flatten()
                .try_for_each(|run| self.add_event(run, &event))?;
            Ok(!runs.is_empty())
        })
    }

    fn select_asks(&self, condition: &str, values: impl Params) -> Result<Vec<Ask>> {
        let query = format!("SELECT * FROM asks WHERE {condition} ORDER BY rowid");
        self.with(|db| {
            db.prepare_cached(&query)?
                .query_map(values, Ask::from_row)?
                .collect()
        })
    }
}
