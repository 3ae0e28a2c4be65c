//! A process run with everything about it decided.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::backend::{WorkerConfig, Worktree};
use crate::routing::{ProjectBudget, RouteOptions};
use crate::store::TaskId;
use crate::tasks::Actor;
use crate::types::{RunId, SessionId};

/// What a supervisor carries out. Only [`Self::new`] makes one, so it has no more permission than
/// its caller.
#[derive(Debug, Serialize, Deserialize)]
pub struct RunSpec {
    /// The first model of its chain.
    pub(super) model: String,
    pub(super) title: Option<String>,
    pub(super) task: String,
    pub(super) worker: WorkerConfig,
    pub(super) session: SessionId,
    /// The Claude Code session that it begins as a copy of.
    pub(super) fork_of: Option<SessionId>,
    /// Other sessions, oldest first, that a handoff tells of too.
    pub(super) handoff_from: Vec<SessionId>,
    pub(super) parent: Option<RunId>,
    pub(super) caller_session: Option<SessionId>,
    pub(super) timeout: Option<Duration>,
    /// The task on the board that it claims, and who has it do so.
    pub(super) claim: Option<(TaskId, Actor)>,
    /// The run starts once fewer than `max_parallel` of these are going.
    pub(super) ahead: Vec<RunId>,
    pub(super) max_parallel: usize,
    /// Whether the caller is sent the worker's text as it is written.
    pub(super) is_watched: bool,
    pub(super) project_budget: Option<ProjectBudget>,
    /// What the caller is to be told.
    pub(super) notes: Vec<String>,
}

impl RunSpec {
    pub fn model(&self) -> &str {
        &self.model
    }

    pub fn session(&self) -> &SessionId {
        &self.session
    }

    /// The worktree that it asks for, by name.
    pub fn worktree(&self) -> Option<&Worktree> {
        self.worker.options.worktree.as_ref()
    }

    /// How the gateway is to serve the run, with these models to fall back to.
    pub(super) fn route_options(&self, fallbacks: Vec<String>) -> RouteOptions {
        RouteOptions {
            bare: self.worker.bare,
            fallbacks,
            project_budget: self.project_budget.clone(),
            folder: Some(self.worker.folder().to_owned()),
            read_rules: self.worker.read_rules(),
        }
    }
}
