//! Saving and loading asks: the questions and permission requests on which runs are paused.

mod context;
mod kind;

use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use rusqlite::{OptionalExtension, Params, Row, params};
use serde::Serialize;

pub use self::context::{AnsweredBy, AskContext, AskType, Attestation, Origin};
pub use self::kind::{Answer, AskKind, Question};
use super::runs::RETENTION;
use super::{Json, RunEvent, Status, Store, Time, new_id};
use crate::error::UserError;
use crate::text::one_line;
use crate::types::{AskId, RunId};

/// After this long, an ask goes to the caller even if the process that triages it has died.
const MAX_TRIAGE_TIME: Duration = Duration::from_secs(70);

/// A question or a request for permission, as it is saved.
#[derive(Debug, Clone, Serialize)]
pub struct Ask {
    pub id: AskId,
    /// `None` for an ask from a script, or from a session that is no run.
    pub run: Option<RunId>,
    pub project: String,
    #[serde(flatten)]
    pub subject: AskKind,
    /// The context of an ask that was made with the `ask` tool or `relay ask`. A prompt of a
    /// worker's CLI has none.
    #[serde(rename = "inquiry", skip_serializing_if = "Option::is_none")]
    pub context: Option<AskContext>,
    #[serde(skip)]
    pub made_at: Time,
    /// When it came to the caller, or will at the latest.
    #[serde(skip)]
    pub triage_ends_at: Time,
    /// Why neither the policy nor the Answer Runner answered it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remark: Option<String>,
    /// When it counts as denied.
    pub expires_at: Time,
    pub answer: Option<Answer>,
    #[serde(flatten)]
    pub origin: Option<Origin>,
}

/// An ask that is about to be saved.
pub struct NewAsk<'a> {
    pub run: Option<&'a RunId>,
    pub project: &'a Path,
    pub subject: &'a AskKind,
    pub context: Option<&'a AskContext>,
    pub time_limit: Duration,
}

impl Ask {
    /// Whether an answer can still reach the asker, whose run has this status.
    ///
    /// An ask with a context outlasts a crash: its answer waits for the session to be continued.
    pub fn can_reach_asker(&self, run_status: Status) -> bool {
        !run_status.has_ended() || (run_status == Status::Interrupted && self.context.is_some())
    }

    fn from_row(row: &Row<'_>) -> rusqlite::Result<Self> {
        Ok(Self {
            id: row.get("id")?,
            run: row.get("run")?,
            project: row.get("project")?,
            subject: row.get::<_, Json<_>>("subject")?.0,
            context: row.get::<_, Option<Json<_>>>("inquiry")?.map(|json| json.0),
            made_at: row.get("made_at")?,
            triage_ends_at: row.get("up_at")?,
            remark: row.get("remark")?,
            expires_at: row.get("expires_at")?,
            answer: row.get::<_, Option<Json<_>>>("answer")?.map(|json| json.0),
            origin: row.get::<_, Option<Json<_>>>("origin")?.map(|json| json.0),
        })
    }
}

impl Store {
    /// Saves a new ask. It also prunes the old asks of no run, which no run's pruning takes along.
    pub fn add_ask(&self, ask: &NewAsk<'_>) -> Result<Ask> {
        let id = AskId::new(new_id("ask"));
        let now = SystemTime::now();
        let prune = "DELETE FROM asks WHERE run IS NULL AND expires_at < ?";
        let insert =
            "INSERT INTO asks (id, run, project, made_at, up_at, expires_at, subject, inquiry)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?)";
        self.atomically(|| {
            self.with(|db| db.execute(prune, [Time(now - RETENTION)]))?;
            let values = params![
                id,
                ask.run,
                ask.project.to_string_lossy(),
                Time(now),
                Time(now + MAX_TRIAGE_TIME),
                Time(now + ask.time_limit),
                Json(ask.subject),
                ask.context.map(Json)
            ];
            self.with(|db| db.execute(insert, values))?;
            if let Some(run) = ask.run {
                let event = RunEvent::Asked {
                    ask: id.clone(),
                    about: ask.subject.summary(),
                };
                self.add_event(run, &event)?;
            }
            Ok(())
        })?;
        self.load_ask(&id)
    }

    /// The ask as it is saved. Its time may have run out although it has no answer yet.
    pub fn load_ask(&self, id: &AskId) -> Result<Ask> {
        let found = self.select_asks("id = ?", [id.trim()])?.pop();
        let unknown = || {
            UserError::new(format!("no ask `{id}`")).hint("run `relay asks` to see the open ones")
        };
        Ok(found.ok_or_else(unknown)?)
    }

    /// All the asks of a run, oldest first.
    pub fn asks(&self, run: &RunId) -> Result<Vec<Ask>> {
        self.select_asks("run = ?", [run])
    }

    pub fn unanswered_asks(&self, run: &RunId) -> Result<Vec<Ask>> {
        self.select_asks("run = ? AND answer IS NULL", [run])
    }

    /// The asks that wait for a caller or the person, in one project or in all.
    pub fn open_asks(&self, project: Option<&Path>) -> Result<Vec<Ask>> {
        let condition =
            "answer IS NULL AND up_at <= ?1 AND expires_at > ?1 AND (?2 IS NULL OR project = ?2)";
        let values = params![Time::now(), project.map(Path::to_string_lossy)];
        let mut open = Vec::new();
        for ask in self.select_asks(condition, values)? {
            let is_open = match &ask.run {
                Some(run) => ask.can_reach_asker(self.run(run)?.status),
                None => true,
            };
            if is_open {
                open.push(ask);
            }
        }
        Ok(open)
    }

    /// The asks with a context whose asker has an answer to collect, or may still get one.
    pub fn uncollected_asks(&self, project: &Path) -> Result<Vec<Ask>> {
        let condition = "project = ? AND inquiry IS NOT NULL AND NOT is_collected
                         AND (answer IS NOT NULL OR expires_at > ?)";
        self.select_asks(condition, params![project.to_string_lossy(), Time::now()])
    }

    /// Notes that the asker has been given the answer.
    pub fn mark_collected(&self, id: &AskId) -> Result<()> {
        self.with(|db| db.execute("UPDATE asks SET is_collected = 1 WHERE id = ?", [id]))?;
        Ok(())
    }

    /// Ends the ask's triage, and so leaves it to the caller.
    pub fn pass_up(&self, id: &AskId, remark: Option<&str>) -> Result<()> {
        let sql = "UPDATE asks SET up_at = ?, remark = ? WHERE id = ?";
        self.with(|db| db.execute(sql, params![Time::now(), remark, id]))?;
        Ok(())
    }

    /// As [`Self::answer_from`], for an answer of the caller's or the person's.
    pub fn answer(&self, id: &AskId, answer: &Answer) -> Result<bool> {
        self.answer_from(id, answer, &AnsweredBy::Caller.into())
    }

    /// Saves the answer if it is the first and is in time, and says whether it was saved.
    pub fn answer_from(&self, id: &AskId, answer: &Answer, origin: &Origin) -> Result<bool> {
        let sql = "UPDATE asks SET answer = ?, origin = ?
                   WHERE id = ? AND answer IS NULL AND (? OR expires_at > ?) RETURNING run";
        let may_be_late = origin.answered_by == AnsweredBy::Nobody;
        self.atomically(|| {
            let values = params![Json(answer), Json(origin), id, may_be_late, Time::now()];
            let updated: Option<Option<RunId>> = self.with(|db| {
                db.prepare_cached(sql)?
                    .query_one(values, |row| row.get("run"))
                    .optional()
            })?;
            let Some(run) = updated else {
                return Ok(false);
            };
            if let Some(run) = &run {
                self.add_event(run, &answered_event(id, answer, origin))?;
            }
            log_answer(id, run.as_ref(), answer, origin);
            Ok(true)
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

fn answered_event(id: &AskId, answer: &Answer, origin: &Origin) -> RunEvent {
    RunEvent::Answered {
        ask: id.clone(),
        answer: match origin.answered_by {
            AnsweredBy::Policy | AnsweredBy::Runner => format!("{answer}, by {origin}"),
            AnsweredBy::Caller | AnsweredBy::Nobody => answer.to_string(),
        },
    }
}

/// Leaves out the replies to a question, which may be long or private.
fn log_answer(id: &AskId, run: Option<&RunId>, answer: &Answer, origin: &Origin) {
    let run = run.map(tracing::field::display);
    match answer {
        Answer::Allow => tracing::info!(run, "{id} was allowed by {origin}"),
        Answer::Deny { reason } => {
            tracing::info!(
                run,
                "{id} was denied by {origin}: {}",
                one_line(reason, 200)
            );
        }
        Answer::Replies { .. } => tracing::info!(run, "{id} was answered by {origin}"),
    }
}
