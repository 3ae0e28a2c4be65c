//! The saved state of each flow, which only `flow` can read.

use std::path::{Path, PathBuf};

use anyhow::Result;
use rusqlite::{OptionalExtension, params};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Json, Store, new_id};

impl Store {
    pub fn new_flow_id() -> String {
        new_id("flow")
    }

    /// For what a flow keeps in files.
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
        self.with(|db| {
            db.execute(
                sql,
                params![id, project.to_string_lossy(), has_ended, Json(state)],
            )
            .map(drop)
        })
    }

    pub fn flow<T: DeserializeOwned>(&self, id: &str) -> Result<Option<T>> {
        let find = |db: &rusqlite::Connection| {
            db.prepare_cached("SELECT state FROM flows WHERE id = ?")?
                .query_row([id], |row| row.get::<_, Json<T>>(0))
        };
        Ok(self.with(|db| find(db).optional())?.map(|json| json.0))
    }

    /// Those that have not ended come first, and then the newest.
    pub fn flows<T: DeserializeOwned>(&self, project: &Path, most: u32) -> Result<Vec<T>> {
        self.with(|db| {
            let sql =
                "SELECT state FROM flows WHERE project = ? ORDER BY has_ended, rowid DESC LIMIT ?";
            let mut query = db.prepare_cached(sql)?;
            query
                .query_map(params![project.to_string_lossy(), most], |row| {
                    Ok(row.get::<_, Json<T>>(0)?.0)
                })?
                .collect()
        })
    }
}
