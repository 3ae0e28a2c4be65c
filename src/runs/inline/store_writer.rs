//! The thread that keeps the record of a session's inline runs.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Weak;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;
use tracing::warn;

use super::Turn;
use crate::config::Mode;
use crate::gateway::{Gateway, GatewayEvent, Observation};
use crate::git;
use crate::runs::finish::FinishedRun;
use crate::runs::record::{save_event, save_waiting};
use crate::store::{Ending, NewRun, Owner, POLL_INTERVAL, Run, RunEvent, Status, Store};
use crate::types::{RunId, SessionId, Usage};

/// Work for the thread, which does it in the order that it was sent.
pub type Job = Box<dyn FnOnce(&mut StoreWriter) + Send>;

/// The state of the thread that writes the record.
pub struct StoreWriter {
    gateway: Weak<Gateway>,
    /// It is opened for the first request.
    store: Option<OwnedStore>,
    /// The turns that are under way, by agent id.
    open: HashMap<String, OpenRun>,
    /// Endings that the store did not take. Until it does, their runs read as running.
    unsaved: Vec<FinishedRun>,
}

/// The run of a turn that is under way.
struct OpenRun {
    /// An error says why it could not be recorded, which the caller is told when it ends.
    id: Result<RunId>,
    denied: Vec<String>,
    /// Events that the store did not take. They are tried again with the ending.
    unsaved_events: Vec<RunEvent>,
}

/// The store, with this process's claim on the runs that it starts there.
struct OwnedStore {
    store: Store,
    owner: Owner,
}

/// What the mod sends with each request of a turn, so that a gateway that takes over in mid-turn
/// can record it too.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Details {
    subagent_type: Option<String>,
    description: Option<String>,
    parent_agent_id: Option<SessionId>,
    session_id: Option<SessionId>,
    cwd: PathBuf,
}

impl StoreWriter {
    pub fn new(gateway: Weak<Gateway>) -> Self {
        Self {
            gateway,
            store: None,
            open: HashMap::new(),
            unsaved: Vec::new(),
        }
    }

    pub fn work(mut self, jobs: &Receiver<Job>) {
        let mut checked = Instant::now();
        loop {
            let is_idle = self.open.is_empty() && self.unsaved.is_empty();
            let timeout = if is_idle {
                Duration::MAX
            } else {
                POLL_INTERVAL
            };
            match jobs.recv_timeout(timeout) {
                Ok(job) => job(&mut self),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
            if checked.elapsed() >= POLL_INTERVAL {
                self.stop_cancelled();
                self.save_leftovers();
                checked = Instant::now();
            }
        }
    }

    pub fn observe(&mut self, Observation { agent, event }: Observation) {
        match (event, agent) {
            (GatewayEvent::Used { model, usage }, agent) => {
                self.add_usage(agent.as_deref(), model, usage);
            }
            (
                GatewayEvent::Start {
                    model,
                    details,
                    task,
                },
                Some(agent),
            ) => {
                if !self.open.contains_key(&agent) {
                    let id = self.start_run(&agent, &model, &details, &task);
                    self.open.insert(agent, OpenRun::new(id));
                }
            }
            (GatewayEvent::Event(event), Some(agent)) => self.add_event(&agent, event),
            (GatewayEvent::Waiting(reason), Some(agent)) => {
                if let (Some(store), Some(run)) = (self.store(), self.run_of(&agent)) {
                    save_waiting(store, run, reason.as_deref());
                }
            }
            (_, None) => {}
        }
    }

    /// Goes on with a turn that another gateway began, budget and all. Gives the actions denied in
    /// it so far.
    pub fn take_over(&mut self, turn: &Turn) -> Vec<String> {
        if !self.open.contains_key(&turn.agent) {
            let used = self.reopen(turn).and_then(|used| {
                // If nothing can be saved now, the other gateway may have lost a count too.
                self.open_store()?.store.check_usage_can_be_saved()?;
                Ok(used)
            });
            if let Some(gateway) = self.gateway.upgrade() {
                let used = used.map_err(|error| format!("{error:#}"));
                gateway.runs().carry_over(&turn.agent, used);
            }
        }
        self.open
            .get(&turn.agent)
            .map_or_default(|run| run.denied.clone())
    }

    /// Takes the turn's run from a gateway that is still there to hand it over, as after a reload
    /// of the mod. If that gateway was killed, the rest of the turn is a new run. Gives what the
    /// turn has used.
    fn reopen(&mut self, turn: &Turn) -> Result<Usage> {
        let OwnedStore { store, owner } = self.open_store()?;
        let unfinished = unfinished_runs(store, turn)?;
        let Some(last) = unfinished.first() else {
            return Ok(Usage::default());
        };
        let denied = denied_in(store, &last.id)?;
        if store.hand_over_run(&last.id, owner)? {
            let mut run = OpenRun::new(Ok(last.id.clone()));
            run.denied = denied;
            self.open.insert(turn.agent.clone(), run);
        } else {
            let task = store.texts(&last.id)?.task;
            let id = self.start_run(&turn.agent, &last.model, &turn.details, &task);
            self.open.insert(turn.agent.clone(), OpenRun::new(id));
            for action in denied {
                self.deny(turn, action);
            }
        }
        Ok(unfinished.iter().map(|run| run.usage).sum())
    }

    /// Records a denial. Gives all the actions that have been denied in the turn.
    pub fn deny(&mut self, turn: &Turn, action: String) -> Vec<String> {
        self.take_over(turn);
        // The caller is told even if the store cannot be.
        let Some(run) = self.open.get_mut(&turn.agent) else {
            return vec![action];
        };
        if run.denied.contains(&action) {
            return run.denied.clone();
        }
        run.denied.push(action.clone());
        let denied = run.denied.clone();
        self.add_event(&turn.agent, RunEvent::Denied { action });
        denied
    }

    pub fn end(&mut self, turn: &Turn, ending: Ending) -> Result<()> {
        self.take_over(turn);
        let run = match self.open.remove(&turn.agent) {
            Some(run) => run,
            None if is_saved(&self.open_store()?.store, turn, &ending)? => return Ok(()),
            None => OpenRun::new(self.start_run(&turn.agent, &turn.model, &turn.details, "")),
        };
        let finished = FinishedRun {
            id: run.id?,
            reported: ending,
            denied: run.denied,
            unsaved_events: run.unsaved_events,
        };
        let outcome = finished.save(&self.open_store()?.store);
        if let Err(error) = &outcome {
            warn!(run = %finished.id, "the run's ending cannot be saved yet: {error:#}");
            self.unsaved.push(finished);
        }
        outcome
    }

    pub fn has_live_runs(&self) -> bool {
        let own_pid = std::process::id().cast_signed();
        self.saved_runs()
            .any(|(_, run)| !run.status.has_ended() && run.owner_pid() == Some(own_pid))
    }

    /// Tries again to save what the store did not take.
    pub fn save_leftovers(&mut self) {
        let Some(OwnedStore { store, .. }) = &self.store else {
            return;
        };
        // The first failure of each was logged.
        if let Some(gateway) = self.gateway.upgrade() {
            let _ = gateway.budgets().save(store);
        }
        self.unsaved.retain(|run| run.save(store).is_err());
    }

    fn store(&self) -> Option<&Store> {
        self.store.as_ref().map(|owned| &owned.store)
    }

    fn open_store(&mut self) -> Result<&OwnedStore> {
        match &mut self.store {
            Some(owned) => Ok(owned),
            unopened => {
                let store = Store::open()?;
                let owner = store.become_owner()?;
                Ok(unopened.insert(OwnedStore { store, owner }))
            }
        }
    }

    fn run_of(&self, agent: &str) -> Option<&RunId> {
        self.open.get(agent)?.id.as_ref().ok()
    }

    /// Each agent whose turn is under way, with its run as the store has it now.
    fn saved_runs(&self) -> impl Iterator<Item = (&str, Run)> {
        self.open.keys().filter_map(|agent| {
            let run = self.store()?.run(self.run_of(agent)?).ok()?;
            Some((agent.as_str(), run))
        })
    }

    fn start_run(&mut self, agent: &str, model: &str, details: &str, task: &str) -> Result<RunId> {
        let details: Details = serde_json::from_str(details).unwrap_or_default();
        let OwnedStore { store, owner } = self.open_store()?;
        let parent = match &details.parent_agent_id {
            Some(parent) => store.find_latest_run(parent)?,
            None => None,
        };
        let run = NewRun {
            mode: Mode::Inline,
            model,
            agent_type: details.subagent_type.as_deref(),
            title: details.description.as_deref().unwrap_or(task),
            task,
            project: &git::project_of(&details.cwd),
            session: &SessionId::new(agent),
            parent: parent.as_ref().map(|run| &run.id),
            caller_session: details.session_id.as_ref(),
            worker_config: Value::Null,
        };
        store.start_run(owner, &run)
    }

    /// The budget checker keeps what cannot be saved, and stops a run whose budget depends on it.
    fn add_usage(&mut self, agent: Option<&str>, model: String, usage: Usage) {
        let Some(gateway) = self.gateway.upgrade() else {
            return;
        };
        let run = agent.and_then(|agent| self.run_of(agent));
        gateway.budgets().add(run, model, usage);
        let saved = self
            .open_store()
            .and_then(|owned| gateway.budgets().save(&owned.store));
        if let Err(error) = saved {
            warn!(session = agent, "usage cannot be saved yet: {error:#}");
        }
    }

    fn add_event(&mut self, agent: &str, event: RunEvent) {
        let (Some(OwnedStore { store, .. }), Some(run)) = (&self.store, self.open.get_mut(agent))
        else {
            return;
        };
        let Ok(id) = &run.id else { return };
        // After one failure the rest wait too, which keeps them in order.
        if !run.unsaved_events.is_empty() || save_event(store, id, &event).is_err() {
            run.unsaved_events.push(event);
        }
    }

    fn stop_cancelled(&self) {
        let Some(gateway) = self.gateway.upgrade() else {
            return;
        };
        for (agent, run) in self.saved_runs() {
            if run.is_cancel_asked {
                gateway.runs().stop(agent);
            }
        }
    }
}

impl OpenRun {
    fn new(id: Result<RunId>) -> Self {
        Self {
            id,
            denied: Vec::new(),
            unsaved_events: Vec::new(),
        }
    }
}

/// Whether another gateway saved this ending, and died before it could say so.
fn is_saved(store: &Store, turn: &Turn, ending: &Ending) -> Result<bool> {
    match store.find_latest_run(&SessionId::new(&turn.agent))? {
        Some(last) if last.started_at >= turn.started_at => {
            Ok(store.texts(&last.id)?.result.unwrap_or_default() == ending.result)
        }
        _ => Ok(false),
    }
}

/// The runs that earlier gateways began for the turn and did not end, newest first.
fn unfinished_runs(store: &Store, turn: &Turn) -> Result<Vec<Run>> {
    let is_unfinished = |run: &Run| !run.status.has_ended() || run.status == Status::Interrupted;
    let newest_first = store
        .session_runs(&SessionId::new(&turn.agent))?
        .into_iter()
        .rev();
    Ok(newest_first
        .take_while(|run| run.started_at >= turn.started_at && is_unfinished(run))
        .collect())
}

fn denied_in(store: &Store, run: &RunId) -> Result<Vec<String>> {
    let actions = store
        .events(run, 0)?
        .into_iter()
        .filter_map(|timed| match timed.event {
            RunEvent::Denied { action } => Some(action),
            _ => None,
        });
    Ok(actions.collect())
}
