//! Reading a flow from the store, and writing its changes back.

use std::ops::Deref;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::attempt::Attempt;
use super::lock::Lock;
use super::machine::Event;
use super::state::{Flow, PauseReason, Progress};
use crate::error::UserError;
use crate::store::Store;

impl Flow {
    pub fn load(store: &Store, id: &str) -> Result<Self> {
        let unknown = || UserError::new(format!("no flow `{id}`")).hint("run `relay flow list`");
        Ok(store.flow(id)?.ok_or_else(unknown)?)
    }

    /// The flow with this id, else the project's latest. One that has not ended comes first.
    pub fn find(store: &Store, id: Option<&str>, project: &Path) -> Result<Self> {
        if let Some(id) = id {
            return Self::load(store, id);
        }
        let none = UserError::new("this project has no flow")
            .hint("start one with `relay flow \"<goal>\"`");
        Ok(store.flows(project, 1)?.pop().ok_or(none)?)
    }

    /// The flow as it is now, with its status.
    pub fn look(store: &Store, id: &str) -> Result<(Self, Progress)> {
        // In this order, since a runner saves before it lets go of the lock.
        let is_locked = Lock::of(store, id).is_held();
        let flow = Self::load(store, id)?;
        let progress = flow.progress(is_locked);
        Ok((flow, progress))
    }
}

/// Where a flow's patch is, once it has ended.
pub fn patch_path(store: &Store, id: &str) -> PathBuf {
    store.flow_folder(id).join("changes.patch")
}

/// A flow in the process that holds its lock. Its fields can be read, but only an event changes
/// them.
#[derive(Debug)]
pub struct FlowWriter(Flow);

impl FlowWriter {
    pub fn new(flow: Flow) -> Self {
        Self(flow)
    }

    /// Passes the event to the state machine, and logs the transition. This does not save it.
    pub fn apply(&mut self, event: Event) -> Result<(), UserError> {
        let name: &str = (&event).into();
        let before = describe(&self.0);
        let earlier_run = self.run().map(|run| run.id.clone());
        self.0.advance(event)?;

        let after = describe(&self.0);
        let run = self.run().map(|run| &run.id).or(earlier_run.as_ref());
        let run = run.map(tracing::field::display);
        let flow = &self.id;
        if before == after {
            tracing::debug!(%flow, run, event = name, "The flow stays at {after}.");
        } else {
            tracing::info!(%flow, run, event = name, "The flow goes from {before} to {after}.");
        }
        Ok(())
    }

    /// Adds to what the user is told.
    pub fn note(&mut self, text: impl Into<String>) -> Result<(), UserError> {
        self.apply(Event::Noted(text.into()))
    }

    pub fn save(&self, store: &Store) -> Result<()> {
        let has_ended = self.stage.has_ended();
        store.save_flow(&self.id, &self.repository.project, has_ended, &self.0)
    }
}

impl Deref for FlowWriter {
    type Target = Flow;

    fn deref(&self) -> &Flow {
        &self.0
    }
}

/// A flow's state for the log, such as `fix 1 (running, near its time limit)`.
fn describe(flow: &Flow) -> String {
    let attempt = match flow.work.attempt {
        Attempt::NotStarted => None,
        Attempt::Running(_) => Some("running".to_owned()),
        Attempt::Retry { .. } => Some("to be retried".to_owned()),
        Attempt::HandedIn => Some("handed in".to_owned()),
    };
    let pause = flow.pause.as_ref().map(|reason| match reason {
        PauseReason::Problem(problem) => format!("stopped: {problem}"),
        PauseReason::Permission => "waiting for approval".to_owned(),
        PauseReason::TimeLimit => "near its time limit".to_owned(),
    });
    let details: Vec<_> = attempt.into_iter().chain(pause).collect();
    if details.is_empty() {
        flow.stage_name()
    } else {
        format!("{} ({})", flow.stage_name(), details.join(", "))
    }
}
