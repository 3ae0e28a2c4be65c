//! What was used, by day, project, model and agent type. It is kept after the runs are pruned.

use std::path::Path;

use anyhow::Result;
use rusqlite::{OptionalExtension, params};

use super::{Json, Store};
use crate::types::{RunId, Usage};

#[derive(Debug)]
pub struct UsageRow {
    /// In local time.
    pub day: String,
    /// Empty for a request that belonged to no run, as is the agent type for a run that has none.
    pub project: String,
    pub model: String,
    pub agent_type: String,
    pub usage: Usage,
}

impl Store {
    /// Adds to the day's totals, and to those of `run`.
    pub fn add_usage(&self, run: Option<&RunId>, model: &str, more: Usage) -> Result<()> {
        self.in_transaction(|db| {
            let mut find =
                db.prepare_cached("SELECT project, coalesce(agent_type, ''), usage FROM runs WHERE id = ?")?;
            let found = find.query_row([run], |row| <(String, String, Json<Usage>)>::try_from(row)).optional()?;
            let (project, agent_type, Json(of_run)) =
                found.unwrap_or((String::new(), String::new(), Json(Usage::default())));
            let with_more = |usage: Usage| Json([usage, more].into_iter().sum::<Usage>());
            db.prepare_cached("UPDATE runs SET usage = ? WHERE id = ?")?.execute(params![with_more(of_run), run])?;

            let day: String = db.prepare_cached("SELECT date('now', 'localtime')")?.query_row([], |row| row.get(0))?;
            let so_far = db
                .prepare_cached("SELECT usage FROM usage WHERE (day, project, model, agent_type) = (?, ?, ?, ?)")?
                .query_row(params![day, project, model, agent_type], |row| row.get::<_, Json<Usage>>(0))
                .optional()?;
            let total = with_more(so_far.map(|Json(usage)| usage).unwrap_or_default());
            let mut save = db.prepare_cached("REPLACE INTO usage VALUES (?, ?, ?, ?, ?)")?;
            save.execute(params![day, project, model, agent_type, total]).map(drop)
        })
    }

    /// Fails if usage could not be saved now. It writes a row and takes it back, which meets whatever a real one would.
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
        self.with(|db| {
            let mut query = db.prepare_cached(
                "SELECT day, project, model, agent_type, usage FROM usage
                 WHERE day > coalesce(date('now', 'localtime', ?1), '') AND (?2 IS NULL OR project = ?2) ORDER BY day",
            )?;
            let rows =
                query.query_map(params![format!("-{days} days"), project.map(Path::to_string_lossy)], |row| {
                    let (day, project, model, agent_type, Json(usage)) = row.try_into()?;
                    Ok(UsageRow { day, project, model, agent_type, usage })
                })?;
            rows.collect()
        })
    }
}
