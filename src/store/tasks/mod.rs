//! The record of one project's tasks. The rules for changing it are in `crate::tasks`.

mod id;
mod links;
mod record;

use std::path::Path;

use anyhow::Result;
use rusqlite::{Row, ToSql, params, params_from_iter};

pub use self::id::TaskId;
pub use self::record::{Comment, Task, TaskRow, TaskStatus};
use super::{Json, Store, Time, Word};
use crate::types::RunId;

/// One project's tasks. Every statement gets the project as `?1`, so none can reach another
/// project's tasks by leaving it out.
pub struct Tasks<'a> {
    store: &'a Store,
    project: String,
}

impl Store {
    pub fn tasks(&self, project: &Path) -> Tasks<'_> {
        Tasks {
            store: self,
            project: project.to_string_lossy().into_owned(),
        }
    }
}

impl Tasks<'_> {
    pub fn project(&self) -> &str {
        &self.project
    }

    /// Adds a blank draft under the project's next id.
    pub fn add(&self, creator: &str) -> Result<TaskId> {
        self.execute(
            "INSERT INTO boards VALUES (?1, 1) ON CONFLICT DO UPDATE SET last_task = last_task + 1",
            &[],
        )?;
        let sql = "INSERT INTO tasks (project, id, status, creator, created_at, moved_at, title)
                   SELECT ?1, last_task, 'draft', ?2, ?3, ?3, ''
                   FROM boards WHERE project = ?1 RETURNING id";
        Ok(self.select(sql, params![creator, Time::now()], |row| row.get(0))?[0])
    }

    pub fn find(&self, id: TaskId) -> Result<Option<Task>> {
        let mut found = self.select(
            "SELECT * FROM tasks WHERE project = ?1 AND id = ?2",
            &[&id],
            |row| {
                Ok(Task {
                    id,
                    parent: row.get("parent")?,
                    status: row.get::<_, Word<_>>("status")?.0,
                    is_approved: row.get("is_approved")?,
                    agent: row.get("agent")?,
                    run: row.get("run")?,
                    creator: row.get("creator")?,
                    created_at: row.get("created_at")?,
                    moved_at: row.get("moved_at")?,
                    title: row.get("title")?,
                    cause: row.get("cause")?,
                    contributors: row.get::<_, Json<_>>("contributors")?.0,
                    criteria: row.get::<_, Json<_>>("criteria")?.0,
                    description: row.get("description")?,
                })
            },
        )?;
        Ok(found.pop())
    }

    pub fn save(&self, task: &Task) -> Result<()> {
        self.execute(
            "UPDATE tasks SET parent = ?3, status = ?4, is_approved = ?5, agent = ?6, run = ?7,
                              moved_at = ?8, title = ?9, cause = ?10, contributors = ?11,
                              criteria = ?12, description = ?13
             WHERE project = ?1 AND id = ?2",
            params![
                task.id,
                task.parent,
                Word(task.status),
                task.is_approved,
                task.agent,
                task.run,
                task.moved_at,
                task.title,
                task.cause,
                Json(&task.contributors),
                Json(&task.criteria),
                task.description,
            ],
        )
    }

    /// Deletes a task with its comments and its own dependencies.
    pub fn delete(&self, id: TaskId) -> Result<()> {
        self.execute("DELETE FROM tasks WHERE project = ?1 AND id = ?2", &[&id])
    }

    pub fn row(&self, id: TaskId) -> Result<Option<TaskRow>> {
        let needs = self.dependencies(id)?;
        let sql =
            "SELECT title, status, parent, agent, cause, octet_length(criteria) > length('[]')
                   FROM tasks WHERE project = ?1 AND id = ?2";
        let mut found = self.select(sql, &[&id], |row| {
            Ok(TaskRow {
                task_id: id,
                title: row.get(0)?,
                status: row.get::<_, Word<_>>(1)?.0,
                parent_id: row.get(2)?,
                agent_id: row.get(3)?,
                depends_on: needs.iter().map(|(id, _)| *id).collect(),
                waits_for: needs
                    .iter()
                    .filter(|(_, is_approved)| !is_approved)
                    .map(|(id, _)| *id)
                    .collect(),
                cause: row.get(4)?,
                has_criteria: row.get(5)?,
            })
        })?;
        Ok(found.pop())
    }

    /// The tasks in any of these statuses, with that parent and that agent if given; oldest first.
    pub fn matching(
        &self,
        statuses: &[TaskStatus],
        parent: Option<TaskId>,
        agent: Option<&str>,
    ) -> Result<Vec<TaskId>> {
        // A condition such as `?3 IS NULL OR parent = ?3` would use no index.
        let by_parent = parent.map_or("?3 IS NULL", |_| "parent = ?3");
        let by_agent = agent.map_or("?4 IS NULL", |_| "agent = ?4");
        let sql = format!(
            "SELECT id FROM tasks
             WHERE project = ?1 AND status IN (SELECT value FROM json_each(?2))
               AND {by_parent} AND {by_agent}"
        );
        let mut ids = self.select(&sql, params![Json(statuses), parent, agent], |row| {
            row.get(0)
        })?;
        ids.sort();
        Ok(ids)
    }

    /// The tasks in progress that a run claimed, each with that run.
    pub fn claimed(&self) -> Result<Vec<(TaskId, RunId)>> {
        let sql = "SELECT id, run FROM tasks
                   WHERE project = ?1 AND status = 'in_progress' AND run IS NOT NULL";
        self.select(sql, &[], |row| row.try_into())
    }

    /// A task with no children and no dependants that has had this status since `moment` or longer.
    pub fn unpinned_since(&self, status: TaskStatus, moment: Time) -> Result<Option<TaskId>> {
        let sql = "SELECT id FROM tasks
                   WHERE project = ?1 AND status = ?2 AND moved_at <= ?3 AND pins = 0 LIMIT 1";
        Ok(self
            .select(sql, params![Word(status), moment], |row| row.get(0))?
            .pop())
    }

    pub fn add_comment(&self, id: TaskId, comment: &Comment) -> Result<()> {
        self.execute(
            "INSERT INTO comments (project, task, at, author, status, text)
             VALUES (?1, ?2, ?3, ?4, ?5, ?6)",
            params![
                id,
                comment.at,
                comment.by,
                comment.status.map(Word),
                comment.text
            ],
        )
    }

    pub fn comments(&self, id: TaskId) -> Result<Vec<Comment>> {
        let sql = "SELECT at, author, status, text FROM comments
                   WHERE project = ?1 AND task = ?2 ORDER BY rowid";
        self.select(sql, &[&id], |row| {
            let status = row.get::<_, Option<Word<_>>>(2)?.map(|word| word.0);
            Ok(Comment {
                at: row.get(0)?,
                by: row.get(1)?,
                status,
                text: row.get(3)?,
            })
        })
    }

    fn select<T>(
        &self,
        sql: &str,
        values: &[&dyn ToSql],
        read: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        let values = [&self.project as &dyn ToSql]
            .into_iter()
            .chain(values.iter().copied());
        self.store.with(|db| {
            db.prepare_cached(sql)?
                .query_map(params_from_iter(values), read)?
                .collect()
        })
    }

    fn execute(&self, sql: &str, values: &[&dyn ToSql]) -> Result<()> {
        self.select(sql, values, |_| Ok(())).map(drop)
    }
}
