//! One turn with a worker: its asks, its tool calls, and an honest account of how it ended.

use std::os::unix::process::ExitStatusExt;
use std::time::Duration;

use anyhow::Result;
use futures_util::future::OptionFuture;
use serde_json::Value;
use tokio::time::sleep;

use super::mcp_bridge::Connection;
use super::supervisor_handle::{self, SupervisorMessage};
use crate::asks::GLANCE;
use crate::backend::{Cause, Driver, Event, Failure, Thread, Turn, WorkerConfig};
use crate::config::Backend;
use crate::git;
use crate::os::process::{Exit, Worker};
use crate::store::{Answer, AskKind, Ending, NewAsk, RunEvent, Status, Store};
use crate::text::one_line;
use crate::types::{AskId, RunId};

/// A CLI would go on for minutes, which is worth it only if there is no other to turn to.
const RETRIES_BEFORE_MOVING_ON: u32 = 2;

pub struct TurnLoop<'a> {
    pub store: &'a Store,
    pub run: &'a RunId,
    pub launch: WorkerConfig,
    pub ask_timeout: Duration,
    pub heard: TurnOutput,
}

/// Who is being spoken to.
pub struct WorkerHandle<'a> {
    pub model: &'a str,
    pub backend: Backend,
    pub has_fallback: bool,
    pub is_watched: bool,
    pub worker: &'a mut Worker,
    pub driver: Box<dyn Driver>,
    /// Set for a CLI that has no connection of its own to the server.
    pub server: Option<Connection>,
}

/// What has been heard so far.
#[derive(Default)]
pub struct TurnOutput {
    /// The text since the last step, by message.
    said: Vec<(String, String)>,
    denied: Vec<String>,
    open: Vec<(AskId, Value)>,
    retries: u32,
    pub steps: u32,
}

impl TurnLoop<'_> {
    /// Follows the worker to the end of its turn; `None` if its output ends first.
    pub async fn follow(&mut self, mut party: WorkerHandle<'_>) -> Result<Option<Turn>> {
        (self.heard.said, self.heard.retries) = (Vec::new(), 0);
        party
            .driver
            .open()
            .iter()
            .for_each(|line| party.worker.send(line));
        let turn = 'turn: loop {
            let events = tokio::select! {
                output = party.worker.output() => match output {
                    Some(output) => party.driver.hear(output),
                    None => break None,
                },
                Some(message) = OptionFuture::from(party.server.as_mut().map(Connection::next)) => {
                    party.driver.carry(message).map(Event::Send).into_iter().collect()
                }
                () = sleep(GLANCE), if !self.heard.open.is_empty() => Vec::new(),
            };
            for event in events {
                if let Some(turn) = self.take(event, &mut party)? {
                    break 'turn Some(turn);
                }
            }
            self.pass_on_answers(&party)?;
        };
        self.withdraw(|_| true)?;
        Ok(turn)
    }

    fn take(&mut self, event: Event, party: &mut WorkerHandle<'_>) -> Result<Option<Turn>> {
        let record = |event| self.store.add_event(self.run, &event);
        match event {
            Event::Send(line) => party.worker.send(&line),
            Event::ToServer(message) => party
                .server
                .iter_mut()
                .for_each(|server| server.send(&message)),
            Event::Opened { id, cwd } => {
                let is_worktree =
                    |cwd: &_| self.launch.options.worktree.is_some() && *cwd != self.launch.cwd;
                self.launch.worktree = cwd.filter(is_worktree).or(self.launch.worktree.take());
                self.move_to(Some(Thread {
                    backend: party.backend,
                    id,
                }))?;
            }
            Event::Said { message, text } => match self.heard.said.last_mut() {
                Some((last, earlier)) if *last == message => *earlier += &text,
                _ => self.heard.said.push((message, text)),
            },
            Event::WentOn => {
                (self.heard.said, self.heard.retries, self.heard.steps) =
                    (vec![], 0, self.heard.steps + 1)
            }
            Event::Typed(text) if party.is_watched => {
                supervisor_handle::tell(&SupervisorMessage::Typed(text))
            }
            Event::Typed(_) => {}
            Event::Called(action) => record(RunEvent::Called { action })?,
            Event::Changed(path) => record(RunEvent::Changed { path })?,
            Event::Note(text) => record(RunEvent::Note { text })?,
            Event::Denied(denial) => self.heard.deny(denial.to_string()),
            Event::Used(usage) => self.store.add_usage(Some(self.run), party.model, usage)?,
            Event::Asks { request, subject } => {
                let project = &git::project_of(&self.launch.cwd);
                let ask = NewAsk {
                    run: Some(self.run),
                    project,
                    subject: &subject,
                    inquiry: None,
                    time_limit: self.ask_timeout,
                };
                self.heard
                    .open
                    .push((self.store.add_ask(&ask)?.id, request));
            }
            Event::Withdrew { id } => self.withdraw(|request| request["id"] == id)?,
            Event::Retrying(failure) => {
                self.heard.retries += 1;
                if self.heard.retries >= RETRIES_BEFORE_MOVING_ON
                    && (party.has_fallback && failure.cause.for_moving_on().is_some()
                        || failure.cause == Cause::BadLogin)
                {
                    return Ok(Some(Turn {
                        failure: Some(failure),
                        was_aborted: true,
                        ..Turn::default()
                    }));
                } else if self.heard.retries == RETRIES_BEFORE_MOVING_ON {
                    let said = one_line(&failure.message, 200);
                    record(RunEvent::Note {
                        text: format!("{} keeps trying again: {said}", party.model),
                    })?;
                }
            }
            Event::Ended(turn) => return Ok(Some(turn)),
        }
        Ok(None)
    }

    /// Saved at once, so that a crashed run can be resumed.
    pub fn move_to(&mut self, thread: Option<Thread>) -> Result<()> {
        self.launch.thread = thread;
        self.store.set_launch(self.run, &self.launch)
    }

    fn withdraw(&mut self, is_meant: impl Fn(&Value) -> bool) -> Result<()> {
        for (ask, _) in self
            .heard
            .open
            .extract_if(.., |(_, request)| is_meant(request))
        {
            self.store.answer(
                &ask,
                &Answer::Deny {
                    reason: "the worker withdrew it".into(),
                },
            )?;
        }
        Ok(())
    }

    fn pass_on_answers(&mut self, party: &WorkerHandle<'_>) -> Result<()> {
        for (id, request) in std::mem::take(&mut self.heard.open) {
            let ask = self.store.ask(&id)?;
            let Some(answer) = ask.answer else {
                self.heard.open.push((id, request));
                continue;
            };
            if let (AskKind::Permission { .. }, Answer::Deny { .. }) = (&ask.subject, &answer) {
                let by = ask
                    .origin
                    .and_then(|it| it.rule)
                    .map(|rule| format!(", by policy rule `{rule}`"));
                self.heard
                    .deny(ask.subject.summary() + &by.unwrap_or_default());
            }
            party.worker.send(&party.driver.answer(&request, &answer));
        }
        Ok(())
    }
}

impl TurnOutput {
    fn deny(&mut self, action: String) {
        // `claude` reports a denial again at the end, without the rule.
        if !self.denied.iter().any(|it| {
            *it == action
                || it
                    .strip_prefix(&action)
                    .is_some_and(|rest| rest.starts_with(", by "))
        }) {
            self.denied.push(action);
        }
    }

    /// The answer as far as it got.
    pub fn text(&self) -> String {
        self.said.iter().map(|(_, text)| text.as_str()).collect()
    }

    /// What the caller must be told besides the answer.
    pub fn events(&self) -> Vec<RunEvent> {
        let joined = (self.said.len() > 1).then(|| RunEvent::Note {
            text: format!(
                "the answer broke off and was continued; its {} parts are joined here",
                self.said.len()
            ),
        });
        self.denied
            .iter()
            .map(|action| RunEvent::Denied {
                action: action.clone(),
            })
            .chain(joined)
            .collect()
    }

    pub fn ended(&self, status: Status, problem: String) -> Ending {
        Ending {
            status,
            result: self.text(),
            problem: Some(problem),
        }
    }

    /// For a worker whose output ended before its turn did.
    pub fn without_result(&self, backend: Backend, exit: &Exit) -> Result<Ending, Failure> {
        // It handles SIGTERM and SIGHUP, and exits with 128 plus their number.
        if exit.status.signal().is_some() || exit.status.code() > Some(128) {
            return Ok(self.ended(
                Status::Interrupted,
                format!("{backend} was killed ({})", exit.status),
            ));
        }
        let said = exit
            .last_stderr
            .iter()
            .filter(|line| !line.contains("unrecognized_model"))
            .cloned();
        let said = one_line(&said.collect::<Vec<_>>().join(" "), 600);
        Err(Cause::Other.because(format!(
            "{backend} ended with no result ({}): {said}",
            exit.status
        )))
    }

    /// Each CLI exits with 0 after a denial, an empty answer and an interrupt, so its exit code decides nothing.
    pub fn ending(&self, backend: Backend, turn: Turn) -> Result<Ending, Failure> {
        // After a break, `result` holds only the last part.
        let result = turn
            .result
            .filter(|_| self.said.len() <= 1)
            .unwrap_or_else(|| self.text());
        let problem = match (turn.failure, turn.deferred) {
            (Some(failure), _) if failure.cause != Cause::Other || !turn.was_aborted => {
                return Err(failure);
            }
            _ if turn.was_aborted => {
                return Ok(self.ended(Status::Interrupted, format!("{backend} was interrupted")));
            }
            (_, Some(action)) => Some(format!("a hook kept deferring {action}")),
            _ if turn.cut_short.is_some() => turn.cut_short,
            _ if result.trim().is_empty() => Some("the model gave an empty answer".into()),
            _ => super::recorder::count_denials(&self.denied),
        };
        Ok(Ending {
            status: if problem.is_some() {
                Status::Incomplete
            } else {
                Status::Completed
            },
            result,
            problem,
        })
    }
}
