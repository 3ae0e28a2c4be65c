//! Following a run for a command that waits: its notes, its asks and its progress.

mod outcome;
mod stream;

use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::Result;
use futures_util::FutureExt;
use tokio::time::timeout;

pub use self::outcome::exit_code;
use self::stream::Stream;
use super::live_line::LiveLine;
use super::{output, prompt};
use crate::asks;
use crate::caller::Caller;
use crate::runs::supervisor_handle::{SupervisorHandle, SupervisorMessage};
use crate::store::{Ask, Ending, Run, RunEvent, Status, Store};
use crate::types::{RunId, figures};

/// How long the supervisor's messages are read before the store's news is shown, while the run goes
/// on and once it has ended.
const CATCH_UP: Duration = Duration::from_millis(2);
const LAST_CATCH_UP: Duration = Duration::from_secs(1);

/// Shows one run to the command's caller.
pub struct Follower<'a> {
    store: &'a Store,
    caller: &'a Caller,
    run: RunId,
    json: bool,
    /// Set for the command that started the run.
    supervisor: Option<SupervisorHandle>,
    /// Set in the shell, which shows the work as it happens.
    stream: Option<Stream>,
    /// How the run ended, if the store could not be told.
    unsaved: Option<Ending>,
    /// How many characters of the answer to leave out.
    skip: usize,
    last_event: i64,
    activity: String,
    live_line: LiveLine,
}

impl<'a> Follower<'a> {
    pub fn new(store: &'a Store, caller: &'a Caller, run: RunId, json: bool) -> Self {
        Self {
            store,
            caller,
            run,
            json,
            supervisor: None,
            stream: None,
            unsaved: None,
            skip: 0,
            last_event: 0,
            activity: "starting".into(),
            live_line: LiveLine::new(),
        }
    }

    pub fn with_supervisor(self, supervisor: SupervisorHandle) -> Self {
        Self {
            supervisor: Some(supervisor),
            ..self
        }
    }

    /// Shows the worker's text as it is written. The run's request must be `is_watched`.
    pub fn streaming(self) -> Self {
        Self {
            stream: Some(Stream::default()),
            ..self
        }
    }

    pub fn skipping(self, skip: usize) -> Self {
        Self { skip, ..self }
    }

    /// Prints the run's id and leaves it running.
    pub async fn detach(&mut self) -> Result<ExitCode> {
        self.let_go().await;
        self.show_events()?;
        if self.json {
            output::json(&self.store.run(&self.run)?)?;
        } else {
            output::say(&self.run)?;
        }
        Ok(ExitCode::SUCCESS)
    }

    /// Returns when the run ends, when it asks something that cannot be prompted for, or after
    /// `time_limit`.
    pub async fn follow(
        &mut self,
        time_limit: Option<Duration>,
        signal: impl Future<Output = &str>,
    ) -> Result<ExitCode> {
        let store = self.store;
        let started = Instant::now();
        let mut time_limit = time_limit.into_iter().chain(self.caller.time_limit()).min();
        let can_prompt = prompt::is_possible(self.caller) && !self.json;
        let mut signal = std::pin::pin!(signal.fuse());
        let mut prompter = prompt::Prompter::default();
        if let Err(full) = store.check_disk_space() {
            self.note(&format!("the run's end cannot be saved, since {full}"));
        }
        loop {
            let change = store.next_change();
            let run = store.run(&self.run)?;
            let ask = asks::pending(store, self.caller, &run)?;
            if ask.is_none() {
                prompter.dismiss();
            }
            self.show_news(&run).await?;
            if let Some(ending) = self.unsaved.take() {
                let run = run.ended(ending.status, ending.problem);
                return self.conclude(&run, &ending.result, None);
            }
            if run.status.has_ended() {
                let result = store.texts(&run.id)?.result.unwrap_or_default();
                return self.conclude(&run, &result, None);
            }
            let is_out_of_time = time_limit.is_some_and(|limit| started.elapsed() >= limit);
            if is_out_of_time || ask.is_some() && !can_prompt {
                return self.leave(run, ask.as_ref()).await;
            }
            if ask.is_some() {
                self.make_room();
            } else {
                self.show_progress(&run);
            }

            let supervisor = &mut self.supervisor;
            tokio::select! {
                () = change => {}
                answer = prompter.answer(ask.as_ref()) => {
                    let ask = ask.expect("there is no answer without an ask");
                    if let Err(error) = asks::answer(store, self.caller, &ask.id, &answer) {
                        output::note(error);
                    }
                }
                message = next_message(supervisor) => {
                    // What was saved while the supervisor was quiet came before this.
                    self.show_events()?;
                    self.handle(message);
                }
                _ = &mut signal => match &mut self.supervisor {
                    Some(supervisor) => supervisor.cancel(),
                    // Stopping a command that only watches does not stop the run.
                    None => time_limit = Some(Duration::ZERO),
                },
            }
        }
    }

    /// Returns to the caller while the run goes on.
    async fn leave(&mut self, run: Run, ask: Option<&Ask>) -> Result<ExitCode> {
        self.let_go().await;
        let status = if ask.is_some() {
            Status::Waiting
        } else {
            Status::Running
        };
        self.conclude(&run.ended(status, None), "", ask)
    }

    /// The text that is on its way comes first, since the store's news would overtake it.
    async fn show_news(&mut self, run: &Run) -> Result<()> {
        let limit = if run.status.has_ended() {
            LAST_CATCH_UP
        } else {
            CATCH_UP
        };
        let read_all = async {
            while let (Some(supervisor), Some(_)) = (&mut self.supervisor, &self.stream) {
                let message = supervisor.next_message().await;
                self.handle(message);
            }
        };
        let _ = timeout(limit, read_all).await;
        self.show_events()
    }

    /// `None` says that the supervisor has gone.
    fn handle(&mut self, message: Option<SupervisorMessage>) {
        match (message, &mut self.stream) {
            (Some(SupervisorMessage::MessageDelta(piece)), Some(stream)) => {
                self.live_line.clear();
                self.activity = "writing".into();
                stream.show(&piece);
            }
            (Some(SupervisorMessage::Unsaved { ending, error }), _) => {
                self.note(&format!("the end of the run is not saved yet: {error}"));
                self.unsaved = Some(ending);
            }
            (Some(_), _) => {}
            (None, _) => self.supervisor = None,
        }
    }

    async fn let_go(&mut self) {
        if let Some(supervisor) = &mut self.supervisor {
            supervisor.let_go().await;
        }
    }

    /// Leaves the cursor at the start of an empty line.
    fn make_room(&mut self) {
        self.live_line.clear();
        if let Some(stream) = &mut self.stream {
            stream.end_line();
        }
    }

    fn note(&mut self, text: &str) {
        self.make_room();
        output::note(format!("[relay] {text}"));
    }

    fn show_events(&mut self) -> Result<()> {
        for timed in self.store.events(&self.run, self.last_event)? {
            self.last_event = timed.number;
            match timed.event {
                RunEvent::Called { action } => {
                    if self.stream.is_some() {
                        self.make_room();
                        output::note(format!("· {action}"));
                    }
                    self.activity = action;
                }
                event if event.is_for_caller() => self.note(&event.to_string()),
                _ => {}
            }
        }
        Ok(())
    }

    fn show_progress(&mut self, run: &Run) {
        if self.stream.as_ref().is_some_and(Stream::is_mid_line) {
            return;
        }
        let time = figures::duration(run.duration());
        let tokens = figures::count(run.usage.tokens());
        let activity = run.waiting().unwrap_or_else(|| self.activity.clone());
        self.live_line.show(format!(
            "{} · {time} · {tokens} tokens · {activity}",
            run.model
        ));
    }
}

/// It waits for ever if there is no supervisor to hear from.
async fn next_message(supervisor: &mut Option<SupervisorHandle>) -> Option<SupervisorMessage> {
    match supervisor {
        Some(supervisor) => supervisor.next_message().await,
        None => std::future::pending().await,
    }
}
