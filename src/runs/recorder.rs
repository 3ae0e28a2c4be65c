//! Writing what the gateway sees to the store. For inline runs a thread does it, so that no request waits for a disk.

use std::sync::Arc;
use std::sync::mpsc::{self, Sender};

use anyhow::Result;
use tokio::sync::oneshot;

use super::store_writer::{Job, StoreWriter};
use crate::gateway::{BudgetChecker, Gateway, GatewayEvent};
use crate::store::{Ending, RunEvent, Status, Store, Time};
use crate::types::RunId;

pub(super) fn note(
    store: &Store,
    ledger: &BudgetChecker,
    run: Option<&RunId>,
    seen: GatewayEvent,
) -> Result<()> {
    match (seen, run) {
        (GatewayEvent::Used { model, usage }, _) => {
            ledger.add(run, model, usage);
            ledger.save(store)
        }
        (GatewayEvent::Event(event), Some(run)) => save_event(store, run, &event),
        (GatewayEvent::Waiting(reason), Some(run)) => store.set_waiting_for(run, reason.as_deref()),
        (GatewayEvent::Start { .. } | GatewayEvent::Event(_) | GatewayEvent::Waiting(_), _) => {
            Ok(())
        }
    }
}

pub(super) fn save_event(store: &Store, run: &RunId, event: &RunEvent) -> Result<()> {
    if let RunEvent::FellBack { to, .. } = event {
        store.set_model(run, to)?;
    }
    store.add_event(run, event)
}

/// The problem of a run that came to its end with these actions denied.
pub fn count_denials(denied: &[String]) -> Option<String> {
    match denied.len() {
        0 => None,
        1 => Some("an action was denied".into()),
        count => Some(format!("{count} actions were denied")),
    }
}

/// Claude Code knows only that a request failed. The record knows why.
pub(super) fn explain(store: &Store, run: &RunId, ending: Ending) -> Ending {
    let events = store
        .events(run, 0)
        .ok()
        .filter(|_| ending.status == Status::Failed)
        .unwrap_or_default();
    let last = events.into_iter().rev().map(|it| it.event).find(|event| {
        !matches!(
            event,
            RunEvent::Denied { .. } | RunEvent::Note { .. } | RunEvent::Changed { .. }
        )
    });
    match last {
        Some(RunEvent::Stopped { reason }) => Ending {
            status: Status::Incomplete,
            problem: Some(reason),
            ..ending
        },
        Some(RunEvent::RequestFailed { message }) => Ending {
            problem: Some(message),
            ..ending
        },
        _ => ending,
    }
}

/// Keeps the record of a session's inline runs.
#[derive(Clone)]
pub struct Recorder(Sender<Job>);

/// An inline agent's turn, as the mod describes it. It is enough for a gateway that has seen none of the turn.
pub struct Turn {
    pub agent: String,
    pub model: String,
    /// What the mod sends with each request of the turn: JSON, masked.
    pub details: String,
    /// The agent's runs from before this are of its earlier turns.
    pub started_at: Time,
}

impl Recorder {
    /// A recorder, with the gateway that it watches.
    pub fn start() -> (Self, Arc<Gateway>) {
        let (sender, jobs) = mpsc::channel::<Job>();
        let observer = sender.clone();
        let gateway = Arc::new(Gateway::observed_by(move |observation| {
            let _ = observer.send(Box::new(|scribe| scribe.observe(observation)));
        }));
        let scribe = StoreWriter::new(Arc::downgrade(&gateway));
        std::thread::spawn(move || scribe.work(&jobs));
        (Self(sender), gateway)
    }

    /// Goes on with a turn that another gateway began. Gives the actions that have been denied in it.
    pub async fn take_over(&self, turn: Turn) -> Result<Vec<String>> {
        self.wait_for(move |scribe| scribe.take_over(&turn)).await
    }

    /// Records that an action was denied. Gives all that have been in the turn.
    pub async fn deny(&self, turn: Turn, action: String) -> Result<Vec<String>> {
        self.wait_for(move |scribe| scribe.deny(&turn, action))
            .await
    }

    /// Ends the turn's run, and waits until that is saved.
    pub async fn end(&self, turn: Turn, ending: Ending) -> Result<()> {
        self.wait_for(move |scribe| scribe.end(&turn, ending))
            .await?
    }

    /// Whether a run would be interrupted if this process ended now.
    pub async fn has_live_runs(&self) -> Result<bool> {
        self.wait_for(|scribe| scribe.has_live_runs()).await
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
            .send(Box::new(|scribe| drop(sender.send(job(scribe)))));
        Ok(outcome.await?)
    }
}
