//! Following a flow from another process.

use anyhow::Result;

use super::state::{Flow, Progress};
use crate::asks;
use crate::caller::Caller;
use crate::store::{self, Ask, Store};

/// A flow at one moment, with what its run is doing.
#[derive(Debug)]
pub struct Snapshot {
    pub flow: Flow,
    pub progress: Progress,
    /// The ask that its run waits on.
    pub ask: Option<Ask>,
    /// One line with its stage, and its run's model and latest action.
    pub activity: String,
}

impl Snapshot {
    pub fn read(store: &Store, id: &str) -> Result<Self> {
        let (flow, progress) = Flow::look(store, id)?;
        let mut activity = flow.stage_name();
        if let Some(run) = flow.run()
            && let Some(run) = store.find_run(&run.id)?
        {
            activity = format!("{activity} · {} · {}", run.model, store.activity(&run.id)?);
        }
        Ok(Self {
            ask: pending_ask(store, &flow)?,
            flow,
            progress,
            activity,
        })
    }

    /// Waits until a follower has something new to show or to do. It is safe to cancel.
    pub async fn changed(&self, store: &mut Store) -> Result<()> {
        store::wait_until(store, |store| {
            let now = Self::read(store, &self.flow.id)?;
            Ok(self.differs_from(&now).then_some(()))
        })
        .await
    }

    /// Whether nothing happens until the person allows the check.
    pub fn waits_for_approval(&self) -> bool {
        self.progress == Progress::Waiting && self.flow.needs_permission()
    }

    fn differs_from(&self, other: &Self) -> bool {
        self.progress != other.progress
            || self.activity != other.activity
            || self.flow.notes != other.flow.notes
            || self.ask.as_ref().map(|ask| &ask.id) != other.ask.as_ref().map(|ask| &ask.id)
    }
}

/// The ask that the stage's run waits on.
pub fn pending_ask(store: &Store, flow: &Flow) -> Result<Option<Ask>> {
    if let Some(run) = flow.run()
        && let Some(run) = store.find_run(&run.id)?
    {
        asks::pending(store, &Caller::Person, &run)
    } else {
        Ok(None)
    }
}
