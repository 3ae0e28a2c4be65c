//! The record of inline runs. A thread writes it, so that no request waits for a disk.
//!
//! An inline run starts when the gateway sees the first request of an agent's turn, and ends when
//! the mod says that the turn is over.

mod store_writer;

use std::sync::Arc;
use std::sync::mpsc::{self, Sender};

use anyhow::Result;
use tokio::sync::oneshot;

use self::store_writer::{Job, StoreWriter};
use crate::gateway::Gateway;
use crate::store::{Ending, Time};

/// Keeps the record of a session's inline runs.
#[derive(Clone)]
pub struct Recorder(Sender<Job>);

/// An inline agent's turn, as the mod describes it. It is enough for a gateway that has seen none
/// of the turn.
pub struct Turn {
    pub agent: String,
    pub model: String,
    /// What the mod sends with each request of the turn: JSON, masked.
    pub details: String,
    /// The agent's runs from before this are of its earlier turns.
    pub started_at: Time,
}

impl Recorder {
    /// Gives a recorder, with the gateway that it watches.
    pub fn start() -> (Self, Arc<Gateway>) {
        let (sender, jobs) = mpsc::channel::<Job>();
        let observer = sender.clone();
        let gateway = Arc::new(Gateway::observed_by(move |observation| {
            let _ = observer.send(Box::new(|writer| writer.observe(observation)));
        }));
        let writer = StoreWriter::new(Arc::downgrade(&gateway));
        std::thread::spawn(move || writer.work(&jobs));
        (Self(sender), gateway)
    }

    /// Goes on with a turn that another gateway began. Gives the actions denied in it so far.
    pub async fn take_over(&self, turn: Turn) -> Result<Vec<String>> {
        self.wait_for(move |writer| writer.take_over(&turn)).await
    }

    /// Records that an action was denied. Gives all that have been in the turn.
    pub async fn deny(&self, turn: Turn, action: String) -> Result<Vec<String>> {
        self.wait_for(move |writer| writer.deny(&turn, action))
            .await
    }

    /// Ends the turn's run, and waits until that is saved.
    pub async fn end(&self, turn: Turn, ending: Ending) -> Result<()> {
        self.wait_for(move |writer| writer.end(&turn, ending))
            .await?
    }

    /// Whether a run would be interrupted if this process ended now.
    pub async fn has_live_runs(&self) -> Result<bool> {
        self.wait_for(|writer| writer.has_live_runs()).await
    }

    /// Waits until all that has been seen is saved, as far as it can be.
    pub async fn flush(&self) -> Result<()> {
        self.wait_for(StoreWriter::save_leftovers).await
    }

    async fn wait_for<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut StoreWriter) -> T + Send + 'static,
    ) -> Result<T> {
        let (sender, outcome) = oneshot::channel();
        let _ = self
            .0
            .send(Box::new(|writer| drop(sender.send(job(writer)))));
        Ok(outcome.await?)
    }
}
