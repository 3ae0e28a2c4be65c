//! What was used, by day, project, model and agent type. It is kept after the runs are pruned.

use std::path::Path;

use anyhow::Result;
use rusqlite::{Connection, OptionalExtension, params};

use super::{Json, Store};
use crate::types::{RunId, Usage};

/// One day's usage of one model, in one project, by one agent type.
#[derive(Debug)]
pub struct UsageRow {
    /// In local time.
    pub day: String,
    /// Empty for a request that belonged to no run.
    pub project: String,
    pub model: String,
    /// Empty for a run that has none.
    pub agent_type: String,
    pub usage: Usage,
}

impl Store {
    /// Adds to the day's totals, and to those of `run`.
    pub fn add_usage(&self, run: Option<&RunId>, model: &str, more: Usage) -> Result<()> {
        self.in_transaction(|db| {
            let (project, agent_type) = add_to_run(db, run, more)?.unwrap_or_default();
            let day: String = db
                .prepare_cached("SELECT date('now', 'localtime')")?
                .query_row([], |row| row.get(0))?;
            let find =
                "SELECT usage FROM usage WHERE (day, project, model, agent_type) = (?, ?, ?, ?)";
            let Json(mut total) = db
                .prepare_cached(find)?
                .query_row(params![day, project, model, agent_type], |row| row.get(0))
                .optional()?
                .unwrap_or(Json(Usage::default()));
            total += more;
            db.prepare_cached("REPLACE INTO usage VALUES (?, ?, ?, ?, ?)")?
                .execute(params![day, project, model, agent_type, Json(total)])?;
            Ok(())
        })
    }

    /// Fails if usage could not be saved now. It writes a row and takes it back, which meets
    /// whatever a real one would.
    pub fn check_usage_can_be_saved(&self) -> Result<()> {
        self.check_disk_space()?;
        self.in_transaction(|db| {
            db.prepare_cached("REPLACE INTO usage VALUES ('', '', '', '', '{}')")?
                .execute([])?;
            db.prepare_cached("DELETE FROM usage WHERE day = ''")?
                .execute([])?;
            Ok(())
        })
    }

    /// The last `days` days, of which today is the first.
    pub fn usage(&self, days: u32, project: Option<&Path>) -> Result<Vec<UsageRow>> {
        let sql = "SELECT day, project, model, agent_type, usage FROM usage
                   WHERE day > coalesce(date('now', 'localtime', ?1), '')
                     AND (?2 IS NULL OR project = ?2)
                   ORDER BY day";
        let values = params![format!("-{days} days"), project.map(Path::to_string_lossy)];
        self.with(|db| {
            let mut query = db.prepare_cached(sql)?;
            let rows = query.query_map(values, |row| {
                let (day, project, model, agent_type, Json(usage)) = row.try_into()?;
                Ok(UsageRow {
                    day,
                    project,
                    model,
                    agent_type,
                    usage,
                })
            })?;
            rows.collect()
        })
    }
}

/// Adds to a run's usage. Gives its project and its agent type, if there is such a run.
fn add_to_run(
    db: &Connection,
    run: Option<&RunId>,
    more: Usage,
) -> rusqlite::Result<Option<(String, String)>> {
    let found: Option<(String, String, Json<Usage>)> = db
        .prepare_cached("SELECT project, coalesce(agent_type, ''), usage FROM runs WHERE id = ?")?
        .query_row([run], |row| row.try_into())
        .optional()?;
    let Some((project, agent_type, Json(mut usage))) = found else {
        return Ok(None);
    };
    usage += more;
    db.prepare_cached("UPDATE runs SET usage = ? WHERE id = ?")?
        .execute(params![Json(usage), run])?;
    Ok(Some((project, agent_type)))
}
