//! How tasks, and the sessions that work on them, are linked to each other.

use anyhow::Result;

use super::{TaskId, Tasks};

impl Tasks<'_> {
    /// What a task depends on, each with whether it is approved.
    pub(super) fn dependencies(&self, id: TaskId) -> Result<Vec<(TaskId, bool)>> {
        let sql = "SELECT needs, (SELECT is_approved FROM tasks WHERE project = ?1 AND id = needs)
                   FROM dependencies WHERE project = ?1 AND task = ?2 ORDER BY needs";
        self.select(sql, &[&id], |row| row.try_into())
    }

    pub fn set_dependencies(&self, id: TaskId, needs: &[TaskId]) -> Result<()> {
        self.execute(
            "DELETE FROM dependencies WHERE project = ?1 AND task = ?2",
            &[&id],
        )?;
        let sql = "INSERT OR IGNORE INTO dependencies VALUES (?1, ?2, ?3)";
        for needed in needs {
            self.execute(sql, &[&id, needed])?;
        }
        Ok(())
    }

    pub fn dependants(&self, id: TaskId) -> Result<Vec<TaskId>> {
        let sql = "SELECT task FROM dependencies WHERE project = ?1 AND needs = ?2 ORDER BY task";
        self.select(sql, &[&id], |row| row.get(0))
    }

    /// Every pair of a task and one that it depends on.
    pub fn dependency_edges(&self) -> Result<Vec<(TaskId, TaskId)>> {
        self.select(
            "SELECT task, needs FROM dependencies WHERE project = ?1",
            &[],
            |row| row.try_into(),
        )
    }

    /// Every pair of a task and a child of it.
    pub fn child_edges(&self) -> Result<Vec<(TaskId, TaskId)>> {
        self.select(
            "SELECT parent, id FROM tasks WHERE project = ?1 AND parent IS NOT NULL",
            &[],
            |row| row.try_into(),
        )
    }

    /// One entry for a task and one for each task above it: its agent.
    pub fn agents_upward(&self, id: TaskId) -> Result<Vec<Option<String>>> {
        let sql = "WITH RECURSIVE line (parent, agent) AS (
                       SELECT parent, agent FROM tasks WHERE project = ?1 AND id = ?2
                       UNION SELECT tasks.parent, tasks.agent FROM line CROSS JOIN tasks
                             WHERE project = ?1 AND id = line.parent
                   ) SELECT agent FROM line";
        self.select(sql, &[&id], |row| row.get(0))
    }

    /// All who created a task or any task below it.
    pub fn creators_downward(&self, id: TaskId) -> Result<Vec<String>> {
        let sql = "WITH RECURSIVE tree (id, creator, pins) AS (
                       SELECT id, creator, pins FROM tasks WHERE project = ?1 AND id = ?2
                       UNION ALL SELECT tasks.id, tasks.creator, tasks.pins
                                 FROM tree CROSS JOIN tasks
                                 WHERE tree.pins > 0 AND project = ?1 AND parent = tree.id
                   ) SELECT DISTINCT creator FROM tree";
        self.select(sql, &[&id], |row| row.get(0))
    }

    /// A session, the one whose run started it, and so on.
    pub fn sessions_upward(&self, session: &str) -> Result<Vec<String>> {
        // The `+` keeps SQLite from going through all of the project's runs.
        let sql = "WITH RECURSIVE line (session) AS (
                       VALUES (?2)
                       UNION SELECT above.session FROM line JOIN runs USING (session)
                             JOIN runs AS above ON above.id = runs.parent WHERE +runs.project = ?1
                   ) SELECT session FROM line";
        self.select(sql, &[&session], |row| row.get(0))
    }
}
