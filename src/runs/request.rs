//! What a caller asks for, and which of it only the person may grant.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;

use crate::backend::{Flags, WorkerConfig};
use crate::config::TaskType;
use crate::git;
use crate::store::{Store, TaskId};
use crate::types::{RunId, SessionId};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct RunRequest {
    pub target: Target,
    pub task: String,
    /// The session to continue, or one of its runs.
    pub session: Option<String>,
    /// Other sessions, oldest first, that a handoff tells of too. A new session has the last one's folder and limits.
    pub handoff_from: Vec<SessionId>,
    /// The task on the board that the run claims.
    pub task_id: Option<TaskId>,
    pub flags: Flags,
    pub timeout: Option<Duration>,
    pub spawned: Option<Spawned>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Target {
    /// The session's own model, else the route for its task type, else `preferences.default`, else an installed CLI.
    #[default]
    Unnamed,
    Model(String),
    Chain(Vec<String>),
    Preference(String),
    /// A copy of a Claude Code session; the caller's own unless `from` names one.
    Fork {
        model: String,
        from: Option<String>,
    },
    /// An Agent call that the hook stored.
    Call(String),
}

/// What `spawn_agents` adds to a request.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Spawned {
    pub task_type: Option<TaskType>,
    pub max_depth: Option<u32>,
    pub is_read_only: bool,
    /// The caller's permission mode, as its CLI reported it. The run takes it on.
    pub callers_mode: Option<String>,
    /// The runs that the same server started before it.
    pub ahead: Vec<RunId>,
}

impl RunRequest {
    /// What the request would do that a model may not decide, in the words that the person is shown.
    pub fn needs_person(&self, cwd: &Path) -> Result<Option<String>> {
        let (mut kept, mut previous) = (WorkerConfig::default(), None);
        if let Some(session) = self
            .session
            .as_deref()
            .or(self.handoff_from.last().map(SessionId::as_str))
        {
            let store = Store::open()?;
            kept = WorkerConfig::of_run(
                &store,
                previous.insert(store.latest_run(&store.run_named(session)?.session)?),
            )?;
        }
        let mut flags = kept.flags.then(self.flags.clone());
        flags.confine_reading();
        if self.spawned.is_some() {
            flags.take("--permission-mode");
        }
        let elsewhere = previous.filter(|run| Path::new(&run.project) != git::project_of(cwd));
        let mut parts: Vec<_> = flags
            .widening()
            .map(|flags| format!("with {flags}"))
            .into_iter()
            .collect();
        parts.extend(elsewhere.map(|run| format!("in another project, {}", run.project)));
        if let Target::Fork {
            from: Some(session),
            ..
        } = &self.target
        {
            parts.push(format!("on a copy of session {session}"));
        }
        Ok((!parts.is_empty()).then(|| format!("start a worker {}", parts.join(", and "))))
    }
}
