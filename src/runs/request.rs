//! What a caller asks for.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;

use crate::backend::{RunFlags, WorkerConfig};
use crate::config::TaskType;
use crate::git;
use crate::permissions::{PermissionMode, Permissions};
use crate::store::{Run, Store, TaskId};
use crate::types::{RunId, SessionId};

/// A process run as its caller asks for it. [`super::RunSpec::new`] resolves it.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct RunRequest {
    pub target: Target,
    pub task: String,
    /// What the run is listed as, if not as its task.
    pub title: Option<String>,
    /// The session to continue, or one of its runs.
    pub session: Option<String>,
    /// Other sessions, oldest first, that a handoff tells of too. A new session has the last one's
    /// folder and limits.
    pub handoff_from: Vec<SessionId>,
    /// The task on the board that the run claims.
    pub task_id: Option<TaskId>,
    pub flags: RunFlags,
    pub timeout: Option<Duration>,
    /// Lowers the limit on nested delegation.
    pub max_depth: Option<u32>,
    /// Whether the caller reads each message of the supervisor, to show the text as it is written.
    pub is_watched: bool,
    pub spawned: Option<Spawned>,
}

/// Who is to do a run.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Target {
    /// The session's own model, else the route for its task type, else `preferences.default`, else
    /// an installed CLI.
    #[default]
    Unnamed,
    Model(String),
    Chain(Vec<String>),
    Preference(String),
    /// A copy of a Claude Code session: the caller's own, unless `from` names one.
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
    pub is_read_only: bool,
    /// The caller's permission mode, as its CLI reported it. The run takes it on.
    pub callers_mode: Option<PermissionMode>,
    /// The runs that the same server started before this one.
    pub ahead: Vec<RunId>,
}

impl RunRequest {
    /// What the request would do that a model may not decide, in the words that the person is
    /// shown.
    pub fn needs_person(&self, cwd: &Path) -> Result<Option<String>> {
        let last_handoff = self.handoff_from.last().map(SessionId::as_str);
        let Some(session) = self.session.as_deref().or(last_handoff) else {
            return Ok(self.widening(None, cwd));
        };
        let store = Store::open()?;
        let earlier = store.latest_run(&store.run_named(session)?.session)?;
        let permissions = WorkerConfig::of_run(&store, &earlier)?.permissions;
        Ok(self.widening(Some((&earlier, permissions)), cwd))
    }

    /// As [`Self::needs_person`]. `earlier` is the run that this one follows, with its permissions.
    pub(super) fn widening(
        &self,
        earlier: Option<(&Run, Permissions)>,
        cwd: &Path,
    ) -> Option<String> {
        let (earlier_run, kept) = earlier.unzip();
        let mut permissions = kept
            .unwrap_or_default()
            .continued_with(self.flags.permissions.clone());
        permissions.confine_reading();
        if self.spawned.is_some() {
            // It will have the caller's own.
            permissions.mode = None;
        }
        let mut parts = Vec::new();
        if let Some(flags) = permissions.widening() {
            parts.push(format!("with {flags}"));
        }
        if let Some(run) = earlier_run
            && Path::new(&run.project) != git::project_of(cwd)
        {
            parts.push(format!("in another project, {}", run.project));
        }
        if let Target::Fork {
            from: Some(session),
            ..
        } = &self.target
        {
            parts.push(format!("on a copy of session {session}"));
        }
        (!parts.is_empty()).then(|| format!("start a worker {}", parts.join(", and ")))
    }
}
