//! The saved state of each flow. The store keeps it as JSON, whose meaning only `flow` knows.

use std::path::{Path, PathBuf};

use anyhow::Result;
use rusqlite::{OptionalExtension, Row, params};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Json, Store, new_id};

impl Store {
    pub fn new_flow_id() -> String {
        new_id("flow")
    }

    /// The folder for what a flow keeps in files: its lock and its patch.
    pub fn flow_folder(&self, id: &str) -> PathBuf {
        self.folder.join("flows").join(id)
    }

    pub fn save_flow(
        &self,
        id: &str,
        project: &Path,
        has_ended: bool,
        state: &impl Serialize,
    ) -> Result<()> {
        let sql = "INSERT INTO flows (id, project, has_ended, state) VALUES (?1, ?2, ?3, ?4)
                   ON CONFLICT (id) DO UPDATE SET has_ended = ?3, state = ?4";
        let project = project.to_string_lossy();
        self.with(|db| db.execute(sql, params![id, project, has_ended, Json(state)]))?;
        Ok(())
    }

    pub fn flow<T: DeserializeOwned>(&self, id: &str) -> Result<Option<T>> {
        self.with(|db| {
            db.prepare_cached("SELECT state FROM flows WHERE id = ?")?
                .query_row([id], state_in)
                .optional()
        })
    }

    /// A project's flows. Those that have not ended come first, and within each kind the newest.
    pub fn flows<T: DeserializeOwned>(&self, project: &Path, limit: u32) -> Result<Vec<T>> {
        let sql = "SELECT state FROM flows WHERE project = ?
                   ORDER BY has_ended, rowid DESC LIMIT ?";
        self.with(|db| {
            db.prepare_cached(sql)?
                .query_map(params![project.to_string_lossy(), limit], state_in)?
                .collect()
        })
    }
}

fn state_in<T: DeserializeOwned>(row: &Row<'_>) -> rusqlite::Result<T> {
    let Json(state) = row.get(0)?;
    Ok(state)
}
