//! Writing what the gateway sees to the store. For inline runs a thread does it, so that no request waits for a disk.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::oneshot;

use super::POLL;
use crate::config::Mode;
use crate::gateway::{Gateway, Observation, Seen};
use crate::git;
use crate::store::{Ending, NewRun, Owner, RunEvent, Status, Store};

pub(super) fn note(store: &Store, run: Option<&str>, seen: Seen) -> Result<()> {
    match (seen, run) {
        (Seen::Used { model, usage }, _) => store.add_usage(run, &model, usage),
        (Seen::Event(event), Some(run)) => {
            if let RunEvent::FellBack { to, .. } = &event {
                store.set_model(run, to)?;
            }
            store.add_event(run, &event)
        }
        (Seen::Start { .. } | Seen::Event(_), _) => Ok(()),
    }
}

/// Claude Code knows only that a request failed. The record knows why.
pub(super) fn explain(store: &Store, run: &str, ending: Ending) -> Ending {
    let events = store.events(run, 0).ok().filter(|_| ending.status == Status::Failed).unwrap_or_default();
    let last = events
        .into_iter()
        .rev()
        .map(|it| it.event)
        .find(|event| !matches!(event, RunEvent::Denied { .. } | RunEvent::Note { .. } | RunEvent::Changed { .. }));
    match last {
        Some(RunEvent::Stopped { reason }) => Ending { status: Status::Incomplete, problem: Some(reason), ..ending },
        Some(RunEvent::RequestFailed { message }) => Ending { problem: Some(message), ..ending },
        _ => ending,
    }
}

/// Keeps the record of a session's inline runs.
#[derive(Clone)]
pub struct Recorder(Sender<Message>);

enum Message {
    Observed(Observation),
    Ended { turn: Turn, ending: Ending, saved: oneshot::Sender<Result<()>> },
    Flush(oneshot::Sender<()>),
}

/// An inline agent's turn, as the mod describes it.
pub struct Turn {
    pub agent: String,
    pub model: String,
    /// [`Details`] as JSON, masked.
    pub details: String,
}

/// What the mod sends with each request of a turn. So a gateway that takes over in mid-turn can record it too.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Details {
    subagent_type: Option<String>,
    description: Option<String>,
    parent_agent_id: Option<String>,
    session_id: Option<String>,
    cwd: PathBuf,
}

impl Recorder {
    /// A recorder, with the gateway that it watches.
    pub fn start() -> (Self, Arc<Gateway>) {
        let (sender, messages) = mpsc::channel();
        let observer = sender.clone();
        let gateway = Arc::new(Gateway::observed_by(move |seen| drop(observer.send(Message::Observed(seen)))));
        let scribe = Scribe { gateway: Arc::downgrade(&gateway), book: None, open: HashMap::new() };
        std::thread::spawn(move || scribe.work(&messages));
        (Self(sender), gateway)
    }

    /// Ends the turn's run, and waits until that is saved.
    pub async fn end(&self, turn: Turn, ending: Ending) -> Result<()> {
        let (saved, outcome) = oneshot::channel();
        let _ = self.0.send(Message::Ended { turn, ending, saved });
        outcome.await?
    }

    /// Waits until all that has been seen is saved.
    pub async fn flush(&self) -> Result<()> {
        let (saved, outcome) = oneshot::channel();
        let _ = self.0.send(Message::Flush(saved));
        Ok(outcome.await?)
    }
}

struct Scribe {
    gateway: Weak<Gateway>,
    /// Opened for the first request.
    book: Option<(Store, Owner)>,
    /// By agent id: its run, or why that could not be recorded, which is said when it ends.
    open: HashMap<String, Result<String>>,
}

impl Scribe {
    fn work(mut self, messages: &Receiver<Message>) {
        let mut checked = Instant::now();
        loop {
            match messages.recv_timeout(if self.open.is_empty() { Duration::MAX } else { POLL }) {
                Ok(Message::Observed(observation)) => self.observe(observation),
                Ok(Message::Ended { turn, ending, saved }) => drop(saved.send(self.end(&turn, ending))),
                Ok(Message::Flush(saved)) => drop(saved.send(())),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
            if checked.elapsed() >= POLL {
                self.stop_cancelled();
                checked = Instant::now();
            }
        }
    }

    fn observe(&mut self, Observation { agent, seen }: Observation) {
        if let (Some(agent), Seen::Start { model, details, task }) = (&agent, &seen)
            && !self.open.contains_key(agent)
        {
            let id = self.begin(agent, model, details, task);
            self.open.insert(agent.clone(), id);
        }
        let run = agent.and_then(|agent| self.open.get(&agent)?.as_ref().ok().cloned());
        // If the store has gone bad, ending the run will say so.
        let _ = self.book().and_then(|(store, _)| note(store, run.as_deref(), seen));
    }

    fn book(&mut self) -> Result<&(Store, Owner)> {
        Ok(match &mut self.book {
            Some(book) => book,
            unopened => unopened.insert(Store::open().and_then(|store| store.become_owner().map(|it| (store, it)))?),
        })
    }

    fn begin(&mut self, agent: &str, model: &str, details: &str, task: &str) -> Result<String> {
        let details: Details = serde_json::from_str(details).unwrap_or_default();
        let (store, owner) = self.book()?;
        let parent = details.parent_agent_id.as_deref().map(|agent| store.find_run(agent)).transpose()?.flatten();
        let run = NewRun {
            mode: Mode::Inline,
            model,
            agent_type: details.subagent_type.as_deref(),
            title: details.description.as_deref().unwrap_or(task),
            task,
            project: &git::project_of(&details.cwd),
            session: agent,
            parent: parent.as_ref().map(|run| run.id.as_str()),
            caller_session: details.session_id.as_deref(),
            launch: Value::Null,
        };
        store.start_run(owner, &run)
    }

    /// For a turn whose gateway was killed after its last request. `None` if that gateway saved its end first.
    fn take_over(&mut self, Turn { agent, model, details }: &Turn, ending: &Ending) -> Result<Option<String>> {
        let (store, _) = self.book()?;
        let last = store.find_run(agent)?.map(|run| store.texts(&run.id).map(|texts| (run, texts))).transpose()?;
        let (model, task) = match last {
            Some((run, texts)) if run.status == Status::Interrupted => (run.model, texts.task),
            Some((_, texts)) if texts.result.as_deref().unwrap_or_default() == ending.result => return Ok(None),
            _ => (model.clone(), String::new()),
        };
        self.begin(agent, &model, details, &task).map(Some)
    }

    fn end(&mut self, turn: &Turn, mut ending: Ending) -> Result<()> {
        let id = match self.open.remove(&turn.agent) {
            Some(id) => Some(id?),
            None => self.take_over(turn, &ending)?,
        };
        let (Some(id), (store, _)) = (id, self.book()?) else { return Ok(()) };
        if ending.status == Status::Failed && store.run(&id)?.is_cancel_asked {
            (ending.status, ending.problem) = (Status::Cancelled, Some("`relay cancel` stopped it".into()));
        }
        store.end_run(&id, &explain(store, &id, ending))
    }

    fn stop_cancelled(&self) {
        let (Some((store, _)), Some(gateway)) = (&self.book, self.gateway.upgrade()) else { return };
        for (agent, run) in &self.open {
            if run.as_ref().is_ok_and(|id| store.run(id).is_ok_and(|run| run.is_cancel_asked)) {
                gateway.catalog().stop(agent);
            }
        }
    }
}
