//! Following one turn of a worker: its lines, its asks and its calls to relay's MCP server.

use std::ops::ControlFlow;
use std::path::PathBuf;

use anyhow::Result;
use futures_util::future::OptionFuture;
use serde_json::Value;

use super::Supervisor;
use super::asks::OpenAsks;
use super::output::WorkerOutput;
use crate::backend::{Cause, Denial, Driver, Event, Failure, Thread, Turn, WorkerConfig};
use crate::config::ModelRef;
use crate::os::process::Worker;
use crate::routing::fallback::FailureKind;
use crate::runs::mcp_bridge::Connection;
use crate::runs::supervisor_handle::{self, SupervisorMessage};
use crate::store::{Answer, Ask, AskKind, RunEvent};
use crate::text::one_line;

/// A CLI would go on trying for minutes, which is worth it only if there is no other to turn to.
const RETRIES_BEFORE_MOVING_ON: u32 = 2;

/// One turn of one CLI, whose process has been started.
pub struct TurnLoop<'a> {
    pub supervisor: &'a Supervisor,
    pub model: &'a ModelRef,
    pub has_fallback: bool,
    pub worker: &'a mut WorkerConfig,
    pub output: &'a mut WorkerOutput,
    pub process: &'a mut Worker,
    pub driver: Box<dyn Driver>,
    /// Set for a CLI whose own protocol carries the messages of relay's MCP server.
    pub server: Option<Connection>,
    /// Whether the record says that the run waits for one of the CLI's retries.
    pub is_retrying: bool,
}

impl TurnLoop<'_> {
    /// Follows the worker to the end of its turn. Gives `None` if its output ends first.
    pub async fn follow(mut self) -> Result<Option<Turn>> {
        let mut asks = OpenAsks::new(self.supervisor);
        self.output.begin_turn();
        for line in self.driver.open() {
            self.process.send(&line);
        }
        let turn = 'turn: loop {
            let from_server = OptionFuture::from(self.server.as_mut().map(Connection::next));
            tokio::select! {
                output = self.process.output() => {
                    let Some(output) = output else { break None };
                    for event in self.driver.on_output(output) {
                        if let ControlFlow::Break(turn) = self.handle(event, &mut asks)? {
                            break 'turn Some(turn);
                        }
                    }
                }
                Some(message) = from_server => {
                    if let Some(line) = self.driver.forward_mcp(message) {
                        self.process.send(&line);
                    }
                }
                answered = asks.next_answered() => {
                    let (ask, request) = answered?;
                    self.send_answer(&ask, &request);
                }
            }
        };
        self.end_retrying();
        asks.withdraw(|_| true)?;
        Ok(turn)
    }

    fn handle(&mut self, event: Event, asks: &mut OpenAsks<'_>) -> Result<ControlFlow<Turn>> {
        let Supervisor {
            store, run, spec, ..
        } = self.supervisor;
        if let Event::Message { .. } | Event::StepDone | Event::Called(_) | Event::Asks { .. } =
            event
        {
            self.end_retrying();
        }
        match event {
            Event::Send(line) => self.process.send(&line),
            Event::ToServer(message) => {
                if let Some(server) = &mut self.server {
                    server.send(&message);
                }
            }
            Event::Opened { id, cwd } => self.save_thread(id, cwd)?,
            Event::Message { message, text } => self.output.add_text(message, text),
            Event::StepDone => self.output.finish_step(),
            Event::MessageDelta(text) => {
                if spec.is_watched {
                    supervisor_handle::tell(&SupervisorMessage::MessageDelta(text));
                }
            }
            Event::Called(action) => store.add_event(run, &RunEvent::Called { action })?,
            Event::Changed(path) => store.add_event(run, &RunEvent::Changed { path })?,
            Event::Note(text) => self.supervisor.note(text),
            Event::Denied(denial) => self.output.add_denial(denial),
            Event::Used(usage) => store.add_usage(Some(run), self.model.name(), usage)?,
            Event::Asks { request, subject } => asks.add(request, &subject, self.worker)?,
            Event::Withdrew { id } => asks.withdraw(|request| request["id"] == id)?,
            Event::Retrying(failure) => return Ok(self.after_retry(failure)),
            Event::Ended(turn) => return Ok(ControlFlow::Break(turn)),
        }
        Ok(ControlFlow::Continue(()))
    }

    /// The CLI's session is saved at once, so that a crashed run can be resumed.
    fn save_thread(&mut self, id: String, cwd: Option<PathBuf>) -> Result<()> {
        if let Some(cwd) = cwd
            && self.worker.options.worktree.is_some()
            && cwd != self.worker.cwd
        {
            self.worker.worktree = Some(cwd);
        }
        self.worker.thread = Some(Thread {
            backend: self.model.backend(),
            id,
        });
        self.worker
            .save(&self.supervisor.store, &self.supervisor.run)
    }

    /// Ends the turn if waiting for the CLI's own retries is of no use.
    fn after_retry(&mut self, failure: Failure) -> ControlFlow<Turn> {
        let name = self.model.name();
        let said = one_line(&failure.message, 200);
        let retries = self.output.count_retry();
        let reason = format!("for retry {retries} by {name}: {said}");
        tracing::info!("waiting {reason}");
        self.supervisor.say_waiting(Some(&reason));
        self.is_retrying = true;
        let can_move_on = self.has_fallback && failure.reason_to_fall_back().is_some();
        let is_hopeless = failure.cause == Cause::Turn(FailureKind::BadKey);
        if retries >= RETRIES_BEFORE_MOVING_ON && (can_move_on || is_hopeless) {
            return ControlFlow::Break(Turn {
                failure: Some(failure),
                was_aborted: true,
                ..Turn::default()
            });
        }
        if retries == RETRIES_BEFORE_MOVING_ON {
            self.supervisor
                .note(format!("{name} keeps trying again: {said}"));
        }
        ControlFlow::Continue(())
    }

    fn end_retrying(&mut self) {
        if std::mem::take(&mut self.is_retrying) {
            self.supervisor.say_waiting(None);
        }
    }

    fn send_answer(&mut self, ask: &Ask, request: &Value) {
        let Some(answer) = &ask.answer else { return };
        if let (AskKind::Permission { .. }, Answer::Deny { .. }) = (&ask.subject, answer) {
            let rule = ask.origin.as_ref().and_then(|origin| origin.rule.as_ref());
            self.output.add_denial(Denial {
                action: ask.subject.summary(),
                rule: rule.map(|name| format!("policy rule `{name}`")),
            });
        }
        self.process.send(&self.driver.answer(request, answer));
    }
}
