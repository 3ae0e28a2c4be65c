//! The record of each run.

use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use rusqlite::{OptionalExtension, Params, Row, params};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Json, OneTimeTokens, Owner, Store, Time, Word, new_id};
use crate::config::Mode;
use crate::error::UserError;
use crate::text::one_line;
use crate::types::{RunId, SessionId, Usage};

/// How long ended runs and their logs are kept: as long as Claude Code keeps a session's
/// transcript, by default.
pub const RETENTION: Duration = Duration::from_hours(30 * 24);

/// How a run stands.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Status {
    Running,
    /// Running, but paused on an ask. Worked out when read, never stored.
    Waiting,
    Completed,
    /// It ended by itself, but with an action denied or with no answer; or a limit stopped it.
    Incomplete,
    Failed,
    Cancelled,
    TimedOut,
    /// Its owner or its worker was killed.
    Interrupted,
}

impl Status {
    pub fn has_ended(self) -> bool {
        !matches!(self, Self::Running | Self::Waiting)
    }
}

/// One delegation, inline or process, without its long texts.
#[derive(Debug, Clone, Serialize)]
pub struct Run {
    pub id: RunId,
    pub status: Status,
    pub mode: Mode,
    /// After a fallback, the one that took over.
    pub model: String,
    pub agent_type: Option<String>,
    pub title: String,
    pub project: String,
    pub session: SessionId,
    /// The run that started this one.
    pub parent: Option<RunId>,
    /// The Claude Code session that started it.
    pub caller_session: Option<SessionId>,
    pub started_at: Time,
    pub ended_at: Option<Time>,
    pub usage: Usage,
    /// Why it did not complete.
    pub problem: Option<String>,
    /// What holds it up, in words that follow "waiting", such as "for a place in cheap's queue".
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waiting_for: Option<String>,
    #[serde(skip)]
    pub is_cancel_asked: bool,
    #[serde(skip)]
    owner: String,
}

/// What is known of a run when it starts.
#[derive(Debug)]
pub struct NewRun<'a> {
    pub mode: Mode,
    pub model: &'a str,
    pub agent_type: Option<&'a str>,
    pub title: &'a str,
    pub task: &'a str,
    pub project: &'a Path,
    pub session: &'a SessionId,
    pub parent: Option<&'a RunId>,
    pub caller_session: Option<&'a SessionId>,
    /// What it takes to continue a process run: its worker's config.
    pub worker_config: Value,
}

/// How a run ended.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ending {
    pub status: Status,
    pub result: String,
    pub problem: Option<String>,
}

impl Ending {
    pub fn because(status: Status, problem: impl Into<String>) -> Self {
        Self {
            status,
            result: String::new(),
            problem: Some(problem.into()),
        }
    }

    /// The same result, under another status.
    #[must_use]
    pub fn with(self, status: Status, problem: String) -> Self {
        Self {
            status,
            result: self.result,
            problem: Some(problem),
        }
    }
}

/// A run's long texts.
#[derive(Debug, Default)]
pub struct Texts {
    pub task: String,
    pub result: Option<String>,
}

impl Run {
    pub fn duration(&self) -> Duration {
        self.ended_at
            .unwrap_or_else(Time::now)
            .since(self.started_at)
    }

    /// The run as it would read had this ending been saved.
    #[must_use]
    pub fn ended(self, status: Status, problem: Option<String>) -> Self {
        Self {
            status,
            problem,
            ..self
        }
    }

    /// What holds it up, in words for a status line.
    pub fn waiting(&self) -> Option<String> {
        self.waiting_for
            .as_ref()
            .map(|reason| format!("waiting {reason}"))
    }

    /// The id of the process in charge of it.
    pub fn owner_pid(&self) -> Option<i32> {
        Owner::pid_in(&self.owner)
    }

    fn from_row(row: &Row<'_>) -> rusqlite::Result<Self> {
        let Word(status) = row.get("status")?;
        Ok(Self {
            id: row.get("id")?,
            status: if status == Status::Running && row.get("has_open_ask")? {
                Status::Waiting
            } else {
                status
            },
            mode: row.get::<_, Word<_>>("mode")?.0,
            model: row.get("model")?,
            agent_type: row.get("agent_type")?,
            title: row.get("title")?,
            project: row.get("project")?,
            session: row.get("session")?,
            parent: row.get("parent")?,
            caller_session: row.get("caller_session")?,
            started_at: row.get("started_at")?,
            ended_at: row.get("ended_at")?,
            usage: row.get::<_, Json<_>>("usage")?.0,
            problem: row.get("problem")?,
            waiting_for: row.get("waiting_for")?,
            is_cancel_asked: row.get("is_cancel_asked")?,
            owner: row.get("owner")?,
        })
    }
}

impl Store {
    /// Records a run as running, prunes old ones, and gives its id.
    pub fn start_run(&self, owner: &Owner, run: &NewRun<'_>) -> Result<RunId> {
        OneTimeTokens::open_in(&self.folder).prune();
        self.in_transaction(|db| {
            // A session that is taken up again may need its earlier runs for a handoff.
            db.execute(
                "DELETE FROM runs WHERE ended_at < ? AND session != ?",
                params![Time(SystemTime::now() - RETENTION), run.session],
            )?;
            // The ids are short, so among 100,000 a few stores would have one twice.
            let mut id = RunId::new(new_id("run"));
            while db
                .prepare_cached("SELECT 1 FROM runs WHERE id = ?")?
                .exists([&id])?
            {
                id = RunId::new(new_id("run"));
            }
            db.execute(
                "INSERT INTO runs (id, project, status, owner, mode, model, agent_type, title,
                                   session, parent, caller_session, started_at)
                 VALUES (?, ?, 'running', ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                params![
                    id,
                    run.project.to_string_lossy(),
                    owner.name,
                    Word(run.mode),
                    run.model,
                    run.agent_type,
                    one_line(run.title, 60),
                    run.session,
                    run.parent,
                    run.caller_session,
                    Time::now(),
                ],
            )?;
            db.execute(
                "INSERT INTO launches VALUES (?, ?)",
                params![id, Json(&run.worker_config)],
            )?;
            db.execute(
                "INSERT INTO texts (run, task) VALUES (?, ?)",
                params![id, run.task],
            )?;
            Ok(id)
        })
    }

    /// Does nothing to a run that has ended.
    pub fn end_run(&self, id: &RunId, ending: &Ending) -> Result<()> {
        self.in_transaction(|db| {
            let ended = db.execute(
                "UPDATE runs SET status = ?, problem = ?, ended_at = ?, waiting_for = NULL
                 WHERE id = ?",
                params![Word(ending.status), ending.problem, Time::now(), id],
            )?;
            if ended > 0 && !ending.result.is_empty() {
                db.execute(
                    "UPDATE texts SET result = ? WHERE run = ?",
                    params![ending.result, id],
                )?;
            }
            Ok(())
        })
    }

    /// Puts another process in charge of a run, unless it has ended. Says whether it did.
    pub fn hand_over_run(&self, id: &RunId, to: &Owner) -> Result<bool> {
        let sql = "UPDATE runs SET owner = ? WHERE id = ? AND ended_at IS NULL";
        self.with(|db| Ok(db.execute(sql, params![to.name, id])? > 0))
    }

    pub fn set_model(&self, id: &RunId, model: &str) -> Result<()> {
        self.with(|db| {
            db.execute("UPDATE runs SET model = ? WHERE id = ?", [model, id])
                .map(drop)
        })
    }

    /// Says what holds a live run up. `None` says that it goes on.
    pub fn set_waiting_for(&self, id: &RunId, reason: Option<&str>) -> Result<()> {
        let sql = "UPDATE runs SET waiting_for = ? WHERE id = ? AND ended_at IS NULL";
        self.with(|db| db.execute(sql, params![reason, id]).map(drop))
    }

    pub fn worker_config(&self, id: &RunId) -> Result<Value> {
        self.with(|db| {
            db.query_row("SELECT launch FROM launches WHERE run = ?", [id], |row| {
                Ok(row.get::<_, Json<_>>(0)?.0)
            })
        })
    }

    pub fn set_worker_config(&self, id: &RunId, config: &impl Serialize) -> Result<()> {
        self.with(|db| {
            db.execute(
                "UPDATE launches SET launch = ? WHERE run = ?",
                params![Json(config), id],
            )
            .map(drop)
        })
    }

    /// Asks the run's owner to stop it.
    pub fn ask_to_cancel(&self, id: &RunId) -> Result<()> {
        self.with(|db| {
            db.execute("UPDATE runs SET is_cancel_asked = 1 WHERE id = ?", [id])
                .map(drop)
        })
    }

    /// `None` if there never was such a run, or if it has been pruned.
    pub fn find_run(&self, id: &RunId) -> Result<Option<Run>> {
        Ok(self.select("WHERE id = ?", [id])?.pop())
    }

    pub fn run(&self, id: &RunId) -> Result<Run> {
        Ok(self.find_run(id)?.ok_or_else(|| no_such_run(id))?)
    }

    /// The latest run of a session, if it has had one.
    pub fn find_latest_run(&self, session: &SessionId) -> Result<Option<Run>> {
        Ok(self
            .select("WHERE session = ? ORDER BY rowid DESC LIMIT 1", [session])?
            .pop())
    }

    pub fn latest_run(&self, session: &SessionId) -> Result<Run> {
        Ok(self
            .find_latest_run(session)?
            .ok_or_else(|| no_such_run(session))?)
    }

    /// Finds the run that a person or a model has named, by its own id or by its session's.
    pub fn find_run_named(&self, name: &str) -> Result<Option<Run>> {
        let clause = "WHERE id = ?1 OR session = ?1 ORDER BY rowid DESC LIMIT 1";
        Ok(self.select(clause, [name.trim()])?.pop())
    }

    pub fn run_named(&self, name: &str) -> Result<Run> {
        Ok(self
            .find_run_named(name)?
            .ok_or_else(|| no_such_run(name))?)
    }

    /// The latest runs, newest first.
    pub fn runs(&self, project: Option<&Path>, limit: u32) -> Result<Vec<Run>> {
        match project.map(Path::to_string_lossy) {
            Some(project) => self.select(
                "WHERE project = ? ORDER BY rowid DESC LIMIT ?",
                params![project, limit],
            ),
            None => self.select("ORDER BY rowid DESC LIMIT ?", [limit]),
        }
    }

    /// Oldest first.
    pub fn session_runs(&self, session: &SessionId) -> Result<Vec<Run>> {
        self.select("WHERE session = ? ORDER BY rowid", [session])
    }

    /// The runs that have not ended, oldest first.
    pub fn live_runs(&self) -> Result<Vec<Run>> {
        let mut runs = self.select("WHERE ended_at IS NULL ORDER BY rowid", [])?;
        runs.retain(|run| !run.status.has_ended());
        Ok(runs)
    }

    pub fn texts(&self, id: &RunId) -> Result<Texts> {
        self.with(|db| {
            db.query_row(
                "SELECT task, result FROM texts WHERE run = ?",
                [id],
                |row| {
                    Ok(Texts {
                        task: row.get(0)?,
                        result: row.get(1)?,
                    })
                },
            )
        })
    }

    /// Every reading of runs comes through here, so that one whose owner has died never reads as
    /// running. Such a run is ended here.
    fn select(&self, clause: &str, values: impl Params) -> Result<Vec<Run>> {
        let query = |clause| {
            format!(
                "SELECT *, EXISTS (
                     SELECT 1 FROM asks
                     WHERE run = runs.id AND answer IS NULL
                       AND up_at <= unixepoch('subsec') * 1000 + 1
                       AND expires_at > unixepoch('subsec') * 1000
                 ) AS has_open_ask
                 FROM runs {clause}"
            )
        };
        let mut runs: Vec<Run> = self.with(|db| {
            db.prepare_cached(&query(clause))?
                .query_map(values, Run::from_row)?
                .collect()
        })?;
        for run in runs
            .iter_mut()
            .filter(|run| !run.status.has_ended() && !self.is_alive(&run.owner))
        {
            let ending = Ending::because(Status::Interrupted, "the process in charge of it ended");
            tracing::warn!(run = %run.id, "the process in charge of the run has ended before it");
            // On a full disk this is not saved, but it is still what the reader is told.
            let _ = self.end_run(&run.id, &ending);
            // The owner may have ended the run itself, just before it exited.
            let ended = query("WHERE id = ? AND ended_at IS NOT NULL");
            let saved =
                self.with(|db| db.query_row(&ended, [&run.id], Run::from_row).optional())?;
            *run = saved.unwrap_or_else(|| run.clone().ended(ending.status, ending.problem));
        }
        Ok(runs)
    }
}

fn no_such_run(name: &str) -> UserError {
    UserError::new(format!("no run or session `{name}`")).hint("run `relay runs --all` to see them")
}
