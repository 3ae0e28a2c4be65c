//! What a command prints last of a run, and its exit code.

use std::process::ExitCode;

use anyhow::Result;
use serde::Serialize;

use super::Follower;
use crate::asks;
use crate::cli::output;
use crate::config::Mode;
use crate::os::environment;
use crate::secrets::MARKER;
use crate::store::{Ask, Run, Status, Time};
use crate::types::figures;

/// What is left free of Claude Code's limit on a command's output, for the lines around the answer.
const OUTPUT_RESERVE: usize = 2000;

/// The run as `--json` prints it.
#[derive(Serialize)]
struct RunJson<'a> {
    #[serde(flatten)]
    run: &'a Run,
    result: Option<&'a str>,
    ask: Option<&'a Ask>,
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

impl Follower<'_> {
    /// Prints the answer, or the ask that the run waits on, and then how the run stands.
    pub(super) fn conclude(
        &mut self,
        run: &Run,
        result: &str,
        ask: Option<&Ask>,
    ) -> Result<ExitCode> {
        self.make_room();
        let is_shown = self
            .stream
            .as_ref()
            .is_some_and(|stream| stream.has_shown(result));
        if self.json {
            let result = run.status.has_ended().then_some(result);
            output::json(&RunJson { run, result, ask })?;
        } else if let Some(ask) = ask {
            show_ask(run, ask)?;
        } else if !result.is_empty() && !is_shown {
            self.show_answer(result)?;
        }
        if let Some(line) = self.status_line(run) {
            self.note(&line);
        }
        if result.contains(MARKER) && !self.json {
            self.note(&format!(
                "the answer has {MARKER} in the place of a secret; do not save it over the real one"
            ));
            // This stops `relay … > new && mv new .env`.
            if run.status == Status::Completed && output::is_saved_to_file() {
                return Ok(exit_code(Status::Incomplete));
            }
        }
        Ok(exit_code(run.status))
    }

    fn status_line(&self, run: &Run) -> Option<String> {
        let status = run.status;
        let problem = run.problem.as_deref().unwrap_or_default();
        // In the shell, the next line goes on with the session.
        let is_in_shell = self.stream.is_some();
        Some(match status {
            Status::Completed | Status::Waiting => return None,
            Status::Running => format!("still running; run `relay wait {}` for the answer", run.id),
            Status::Cancelled if is_in_shell => status.to_string(),
            Status::Cancelled | Status::TimedOut | Status::Interrupted
                if !is_in_shell && run.mode == Mode::Process =>
            {
                let command = format!("relay run --session-id {} \"Continue.\"", run.session);
                format!("{status}: {problem}; to go on, run `{command}`")
            }
            _ => format!("{status}: {problem}"),
        })
    }

    /// A model that reads a long answer gets it in pages, since Claude Code would cut it.
    fn show_answer(&mut self, result: &str) -> Result<()> {
        let start = result
            .char_indices()
            .nth(self.skip)
            .map_or(result.len(), |(at, _)| at);
        let unread = &result[start..];
        // Claude Code (2.1.358) gives a command one file for both streams. If they differ, the
        // model has sent the answer to a file or a program, which needs all of it.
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

fn show_ask(run: &Run, ask: &Ask) -> Result<()> {
    let left = figures::duration(ask.expires_at.since(Time::now()));
    let how = asks::how_to_answer(ask);
    output::say(format!(
        "{} is waiting for {}\nTo go on, {how}. In {left} it counts as denied.",
        run.id, ask.subject
    ))
}
