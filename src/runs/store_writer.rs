//! The thread that keeps the record of a session's inline runs.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Weak;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;

use super::POLL_INTERVAL;
use super::recorder::{Turn, count_denials, explain, save_event};
use crate::config::Mode;
use crate::gateway::{Gateway, GatewayEvent, Observation};
use crate::git;
use crate::store::{Ending, NewRun, Owner, Run, RunEvent, Status, Store};
use crate::types::{RunId, SessionId, Usage};

/// Work for the thread, which does it in the order that it was sent.
pub type Job = Box<dyn FnOnce(&mut StoreWriter) + Send>;

/// All that the thread knows.
pub struct StoreWriter {
    gateway: Weak<Gateway>,
    /// Opened for the first request.
    book: Option<(Store, Owner)>,
    /// By agent id.
    open: HashMap<String, OpenRun>,
    /// Endings that the store did not take. Until it does, their runs read as running.
    unsaved: Vec<EndedRun>,
}

/// The run of a turn that is under way.
struct OpenRun {
    /// An error says why it could not be recorded, which the caller is told when it ends.
    id: Result<RunId>,
    denied: Vec<String>,
    /// Events that the store did not take. They are tried again with the ending.
    unsaved_events: Vec<RunEvent>,
}

/// What is left to save of a run that has ended.
struct EndedRun {
    id: RunId,
    events: Vec<RunEvent>,
    ending: Ending,
}

/// What the mod sends with each request of a turn. So a gateway that takes over in mid-turn can record it too.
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
            book: None,
            open: HashMap::new(),
            unsaved: Vec::new(),
        }
    }

    pub fn work(mut self, jobs: &Receiver<Job>) {
        let mut checked = Instant::now();
        loop {
            let is_idle = self.open.is_empty() && self.unsaved.is_empty();
            match jobs.recv_timeout(if is_idle {
                Duration::MAX
            } else {
                POLL_INTERVAL
            }) {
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

    pub fn observe(&mut self, Observation { agent, seen }: Observation) {
        match (seen, agent) {
            (
                GatewayEvent::Start {
                    model,
                    details,
                    task,
                },
                Some(agent),
            ) if !self.open.contains_key(&agent) => {
                let id = self.begin(&agent, &model, &details, &task);
                self.open.insert(agent, OpenRun::new(id));
            }
            (GatewayEvent::Used { model, usage }, agent) => {
                let Some(gateway) = self.gateway.upgrade() else {
                    return;
                };
                let run = agent.and_then(|agent| self.open.get(&agent)?.id.as_ref().ok());
                gateway.ledger().add(run, model, usage);
                // The ledger keeps what cannot be saved, and stops a run whose budget depends on it.
                let _ = self
                    .book()
                    .and_then(|(store, _)| gateway.ledger().save(store));
            }
            (GatewayEvent::Event(event), Some(agent)) => self.add_event(&agent, event),
            (GatewayEvent::Waiting(reason), Some(agent)) => {
                if let (Some((store, _)), Some(OpenRun { id: Ok(id), .. })) =
                    (&self.book, self.open.get(&agent))
                {
                    let _ = store.set_waiting_for(id, reason.as_deref());
                }
            }
            (GatewayEvent::Start { .. } | GatewayEvent::Event(_) | GatewayEvent::Waiting(_), _) => {
            }
        }
    }

    /// Goes on with a turn that another gateway began, budget and all. Gives the actions that have been denied in it.
    pub fn take_over(&mut self, turn: &Turn) -> Vec<String> {
        if !self.open.contains_key(&turn.agent) {
            let used = self.reopen(turn).and_then(|used| {
                // If nothing can be saved now, the other gateway may have lost a count too.
                self.book()?.0.check_usage_can_be_saved()?;
                Ok(used)
            });
            if let Some(gateway) = self.gateway.upgrade() {
                gateway
                    .catalog()
                    .carry_over(&turn.agent, used.map_err(|error| format!("{error:#}")));
            }
        }
        self.open
            .get(&turn.agent)
            .map(|run| run.denied.clone())
            .unwrap_or_default()
    }

    /// Takes the turn's run from a gateway that is still there to hand it over, as after a reload of the mod. If that
    /// gateway was killed, the rest of the turn is a new run. Gives what the turn has used.
    fn reopen(&mut self, turn: &Turn) -> Result<Usage> {
        let (store, owner) = self.book()?;
        let unfinished = unfinished_runs(store, turn)?;
        let Some(last) = unfinished.first() else {
            return Ok(Usage::default());
        };
        let denied = denied_in(store, &last.id)?;
        if store.hand_over_run(&last.id, owner)? {
            self.open.insert(
                turn.agent.clone(),
                OpenRun {
                    denied,
                    ..OpenRun::new(Ok(last.id.clone()))
                },
            );
        } else {
            let task = store.texts(&last.id)?.task;
            let id = self.begin(&turn.agent, &last.model, &turn.details, &task);
            self.open.insert(turn.agent.clone(), OpenRun::new(id));
            for action in denied {
                self.deny(turn, action);
            }
        }
        Ok(unfinished.iter().map(|run| run.usage).sum())
    }

    /// Gives all the actions that have been denied in the turn.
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

    pub fn end(&mut self, turn: &Turn, mut ending: Ending) -> Result<()> {
        self.take_over(turn);
        let run = match self.open.remove(&turn.agent) {
            Some(run) => run,
            None if self.has_saved(turn, &ending)? => return Ok(()),
            None => OpenRun::new(self.begin(&turn.agent, &turn.model, &turn.details, "")),
        };
        if ending.status == Status::Completed
            && let Some(problem) = count_denials(&run.denied)
        {
            ending.status = Status::Incomplete;
            ending.problem = Some(problem);
        }
        let ended = EndedRun {
            id: run.id?,
            events: run.unsaved_events,
            ending,
        };
        let (store, _) = self.book()?;
        let outcome = ended.save(store);
        if outcome.is_err() {
            self.unsaved.push(ended);
        }
        outcome
    }

    pub fn has_live_runs(&self) -> bool {
        let Some((store, _)) = &self.book else {
            return false;
        };
        let is_ours = |run: Run| {
            !run.status.has_ended() && run.owner_pid() == Some(std::process::id().cast_signed())
        };
        self.open.values().any(|open| {
            open.id
                .as_ref()
                .is_ok_and(|id| store.run(id).is_ok_and(is_ours))
        })
    }

    /// Tries again to save what the store did not take.
    pub fn save_leftovers(&mut self) {
        let Some((store, _)) = &self.book else { return };
        if let Some(gateway) = self.gateway.upgrade() {
            let _ = gateway.ledger().save(store);
        }
        self.unsaved.retain(|run| run.save(store).is_err());
    }

    fn book(&mut self) -> Result<&(Store, Owner)> {
        Ok(match &mut self.book {
            Some(book) => book,
            unopened => unopened.insert(
                Store::open().and_then(|store| store.become_owner().map(|it| (store, it)))?,
            ),
        })
    }

    fn begin(&mut self, agent: &str, model: &str, details: &str, task: &str) -> Result<RunId> {
        let details: Details = serde_json::from_str(details).unwrap_or_default();
        let (store, owner) = self.book()?;
        let parent = details
            .parent_agent_id
            .as_ref()
            .map(|agent| store.find_latest_run(agent))
            .transpose()?
            .flatten();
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
            launch: Value::Null,
        };
        store.start_run(owner, &run)
    }

    fn add_event(&mut self, agent: &str, event: RunEvent) {
        let (Some((store, _)), Some(run)) = (&self.book, self.open.get_mut(agent)) else {
            return;
        };
        let Ok(id) = &run.id else { return };
        // After one failure the rest wait too, which keeps them in order.
        if !run.unsaved_events.is_empty() || save_event(store, id, &event).is_err() {
            run.unsaved_events.push(event);
        }
    }

    /// Whether another gateway saved this ending, and died before it could say so.
    fn has_saved(&mut self, turn: &Turn, ending: &Ending) -> Result<bool> {
        let (store, _) = self.book()?;
        let last = store
            .find_latest_run(&SessionId::new(&turn.agent))?
            .filter(|run| run.started_at >= turn.started_at);
        let Some(last) = last else { return Ok(false) };
        Ok(store.texts(&last.id)?.result.unwrap_or_default() == ending.result)
    }

    fn stop_cancelled(&self) {
        let (Some((store, _)), Some(gateway)) = (&self.book, self.gateway.upgrade()) else {
            return;
        };
        for (agent, run) in &self.open {
            if run
                .id
                .as_ref()
                .is_ok_and(|id| store.run(id).is_ok_and(|run| run.is_cancel_asked))
            {
                gateway.catalog().stop(agent);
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

impl EndedRun {
    fn save(&self, store: &Store) -> Result<()> {
        store.atomically(|| {
            for event in &self.events {
                save_event(store, &self.id, event)?;
            }
            let mut ending = self.ending.clone();
            if ending.status == Status::Failed && store.run(&self.id)?.is_cancel_asked {
                ending.status = Status::Cancelled;
                ending.problem = Some("`relay cancel` stopped it".into());
            }
            store.end_run(&self.id, &explain(store, &self.id, ending))
        })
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
        .filter_map(|stamped| match stamped.event {
            RunEvent::Denied { action } => Some(action),
            _ => None,
        });
    Ok(actions.collect())
}
