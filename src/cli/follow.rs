//! Following a run for a command that waits: its notes, its asks, and at last its answer and exit code.

use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::json;
use tokio::time::{sleep, timeout};

use super::live_line::LiveLine;
use super::repl::Stream;
use super::{output, prompt};
use crate::asks;
use crate::caller::Caller;
use crate::config::Mode;
use crate::os::environment;
use crate::runs::POLL_INTERVAL;
use crate::runs::supervisor_handle::{SupervisorHandle, SupervisorMessage};
use crate::secrets::MARKER;
use crate::store::{Ask, Ending, Run, RunEvent, Status, Store, Time};
use crate::types::RunId;

/// Left free of Claude Code's limit on a command's output, for the lines around the answer.
const OUTPUT_RESERVE: usize = 2000;
/// How long the link is read before the store's news is shown, while the run goes on and once it has ended.
const CATCH_UP: Duration = Duration::from_millis(2);
const LAST_CATCH_UP: Duration = Duration::from_secs(1);

pub struct Follower<'a> {
    store: &'a Store,
    caller: &'a Caller,
    run: RunId,
    json: bool,
    /// Set for the command that started the run.
    link: Option<SupervisorHandle>,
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

pub fn exit_code(status: Status) -> ExitCode {
    ExitCode::from(match status {
        Status::Completed => 0,
        Status::Failed => 1,
        Status::Waiting => 3,
        Status::Incomplete => 4,
        Status::Running => 5,
        Status::Interrupted => 6,
        Status::TimedOut => 124,
        Status::Cancelled => 130,
    })
}

impl<'a> Follower<'a> {
    pub fn new(store: &'a Store, caller: &'a Caller, run: RunId, json: bool) -> Self {
        Self {
            store,
            caller,
            run,
            json,
            link: None,
            stream: None,
            unsaved: None,
            skip: 0,
            last_event: 0,
            activity: "starting".into(),
            live_line: LiveLine::new(),
        }
    }

    pub fn linked(self, link: SupervisorHandle) -> Self {
        Self {
            link: Some(link),
            ..self
        }
    }

    /// For a linked run whose order `is_watched`.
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
            output::json(&self.store.run(&self.run)?)?
        } else {
            output::say(&self.run)?
        }
        Ok(ExitCode::SUCCESS)
    }

    /// Returns when the run ends, when it asks something that cannot be prompted for, or after `patience`.
    pub async fn follow(
        &mut self,
        time_limit: Option<Duration>,
        signal: impl Future<Output = &str>,
    ) -> Result<ExitCode> {
        let (started, mut time_limit) = (
            Instant::now(),
            time_limit.into_iter().chain(self.caller.time_limit()).min(),
        );
        let can_prompt = prompt::is_possible(self.caller) && !self.json;
        let mut signal = std::pin::pin!(futures_util::FutureExt::fuse(signal));
        let mut prompter = prompt::Prompter::default();
        if let Err(full) = self.store.check_disk_space() {
            self.note(&format!("the run's end cannot be saved, since {full}"));
        }
        loop {
            let run = self.store.run(&self.run)?;
            let ask = asks::pending(self.store, self.caller, &run)?;
            if ask.is_none() {
                prompter.dismiss();
            }
            self.catch_up(if run.status.has_ended() {
                LAST_CATCH_UP
            } else {
                CATCH_UP
            })
            .await;
            self.show_events()?;
            if let Some(Ending {
                status,
                result,
                problem,
            }) = self.unsaved.take()
            {
                return self.conclude(&run.ended(status, problem), &result, None);
            }
            if run.status.has_ended() {
                let result = self.store.texts(&run.id)?.result.unwrap_or_default();
                return self.conclude(&run, &result, None);
            }
            if ask.is_some() && !can_prompt
                || time_limit.is_some_and(|time_limit| started.elapsed() >= time_limit)
            {
                self.let_go().await;
                let status = if ask.is_some() {
                    Status::Waiting
                } else {
                    Status::Running
                };
                return self.conclude(&run.ended(status, None), "", ask.as_ref());
            }
            if ask.is_some() {
                self.make_room()
            } else if !self.stream.as_ref().is_some_and(Stream::is_mid_line) {
                self.show_progress(&run)
            }
            let link = &mut self.link;
            tokio::select! {
                () = sleep(POLL_INTERVAL) => {}
                answer = prompter.answer(ask.as_ref()) => {
                    let id = &ask.as_ref().expect("there is no answer without an ask").id;
                    asks::answer(self.store, self.caller, id, &answer).err().inspect(|error| output::note(error));
                }
                report = async { link.as_mut()?.next_message().await }, if link.is_some() => {
                    // What was saved while the link was quiet came before this.
                    self.show_events()?;
                    self.hear(report);
                }
                _ = &mut signal => match &mut self.link {
                    Some(link) => link.cancel(),
                    // Stopping a command that only watches does not stop the run.
                    None => time_limit = Some(Duration::ZERO),
                },
            }
        }
    }

    /// Shows the text that is on its way, which the store's news would otherwise overtake.
    async fn catch_up(&mut self, most: Duration) {
        let hear_all = async {
            while let (Some(link), Some(_)) = (&mut self.link, &self.stream) {
                let report = link.next_message().await;
                self.hear(report);
            }
        };
        let _ = timeout(most, hear_all).await;
    }

    fn hear(&mut self, report: Option<SupervisorMessage>) {
        match (report, &mut self.stream) {
            (Some(SupervisorMessage::Typed(piece)), Some(stream)) => {
                self.live_line.clear();
                self.activity = "writing".into();
                stream.show(&piece);
            }
            (Some(SupervisorMessage::Unsaved { ending, error }), _) => {
                self.note(&format!("the end of the run is not saved yet: {error}"));
                self.unsaved = Some(ending);
            }
            (Some(_), _) => {}
            (None, _) => self.link = None,
        }
    }

    async fn let_go(&mut self) {
        if let Some(link) = &mut self.link {
            link.let_go().await;
        }
    }

    /// Leaves the cursor at the start of an empty line.
    fn make_room(&mut self) {
        self.live_line.clear();
        self.stream.iter_mut().for_each(Stream::end_line);
    }

    fn note(&mut self, text: &str) {
        self.make_room();
        output::note(format!("[relay] {text}"));
    }

    fn show_events(&mut self) -> Result<()> {
        for stamped in self.store.events(&self.run, self.last_event)? {
            self.last_event = stamped.number;
            match stamped.event {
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
        let (time, tokens) = (
            output::duration(run.duration()),
            output::count(run.usage.tokens()),
        );
        self.live_line.show(format!(
            "{} · {time} · {tokens} tokens · {}",
            run.model, self.activity
        ));
    }

    fn conclude(&mut self, run: &Run, result: &str, ask: Option<&Ask>) -> Result<ExitCode> {
        self.make_room();
        if self.json {
            let mut view = serde_json::to_value(run)?;
            (view["result"], view["ask"]) =
                (json!(run.status.has_ended().then_some(result)), json!(ask));
            output::json(&view)?;
        } else if let Some(ask) = ask {
            let left = output::duration(ask.expires_at.since(Time::now()));
            let how = asks::how_to_answer(ask);
            output::say(format!(
                "{} is waiting for {}\nTo go on, {how}. In {left} it counts as denied.",
                run.id, ask.subject
            ))?;
        } else if !result.is_empty()
            && !self
                .stream
                .as_ref()
                .is_some_and(|stream| stream.has_shown(result))
        {
            self.show_answer(result)?;
        }
        let (status, problem) = (run.status, run.problem.as_deref().unwrap_or_default());
        match status {
            Status::Completed | Status::Waiting => {}
            Status::Running => self.note(&format!(
                "still running; run `relay wait {}` for the answer",
                run.id
            )),
            // In the shell, the next line goes on with the session.
            Status::Cancelled if self.stream.is_some() => self.note("cancelled"),
            Status::Cancelled | Status::TimedOut | Status::Interrupted
                if self.stream.is_none() && run.mode == Mode::Process =>
            {
                self.note(&format!(
                    "{status}: {problem}; to go on, run `relay run --session-id {} \"Continue.\"`",
                    run.session
                ))
            }
            _ => self.note(&format!("{status}: {problem}")),
        }
        if result.contains(MARKER) && !self.json {
            self.note(&format!(
                "the answer has {MARKER} in the place of a secret; do not save it over the real one"
            ));
            // So that `relay … > new && mv new .env` stops here.
            if status == Status::Completed && output::is_saved_to_file() {
                return Ok(exit_code(Status::Incomplete));
            }
        }
        Ok(exit_code(status))
    }

    /// A model that reads a long answer gets it in pages, since Claude Code would cut it.
    fn show_answer(&mut self, result: &str) -> Result<()> {
        let start = result
            .char_indices()
            .nth(self.skip)
            .map_or(result.len(), |(at, _)| at);
        let unread = &result[start..];
        // Claude Code (2.1.358) gives a command one file for both streams. If they differ, the model has sent the
        // answer to a file or a program, which needs all of it.
        if self.caller.is_person() || !output::has_one_reader() {
            return output::answer(unread);
        }
        let limit = environment::bash_output_limit();
        let page_size = limit.saturating_sub(OUTPUT_RESERVE).max(limit / 2);
        let (page, rest) = unread.split_at(unread.ceil_char_boundary(page_size));
        output::answer(page)?;
        if !rest.is_empty() {
            let shown = self.skip + page.chars().count();
            let left = rest.chars().count();
            self.note(&format!(
                "{left} more characters: run `relay wait {} --skip {shown}`",
                self.run
            ));
        }
        Ok(())
    }
}
