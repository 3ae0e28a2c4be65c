//! What a worker has said and been denied, and how its turn ended.

use std::os::unix::process::ExitStatusExt;

use crate::backend::{Cause, Denial, Failure, Turn};
use crate::config::Backend;
use crate::os::process::Exit;
use crate::routing::fallback::FailureKind;
use crate::store::{Ending, RunEvent, Status};
use crate::text::one_line;

/// What has come from a run's workers so far.
#[derive(Default)]
pub struct WorkerOutput {
    /// The messages since the last step.
    messages: Vec<Message>,
    denials: Vec<Denial>,
    /// How often the CLI has tried a request again since the last step.
    retries: u32,
    steps: u32,
}

struct Message {
    id: String,
    text: String,
}

impl WorkerOutput {
    pub fn begin_turn(&mut self) {
        self.messages.clear();
        self.retries = 0;
    }

    /// The worker has taken a step, so what it said before was not the answer.
    pub fn finish_step(&mut self) {
        self.begin_turn();
        self.steps += 1;
    }

    pub fn steps(&self) -> u32 {
        self.steps
    }

    /// Counts a retry, and gives the number of them in this step.
    pub fn count_retry(&mut self) -> u32 {
        self.retries += 1;
        self.retries
    }

    pub fn add_text(&mut self, message_id: String, text: String) {
        match self.messages.last_mut() {
            Some(last) if last.id == message_id => last.text += &text,
            _ => self.messages.push(Message {
                id: message_id,
                text,
            }),
        }
    }

    pub fn add_denial(&mut self, denial: Denial) {
        // `claude` reports a denial again at the end, without the rule.
        let repeats = |earlier: &Denial| {
            *earlier == denial || earlier.action == denial.action && denial.rule.is_none()
        };
        if !self.denials.iter().any(repeats) {
            tracing::info!("denied: {denial}");
            self.denials.push(denial);
        }
    }

    /// The answer as far as it got.
    pub fn text(&self) -> String {
        self.messages
            .iter()
            .map(|message| message.text.as_str())
            .collect()
    }

    /// Each denial, in words.
    pub fn denied(&self) -> Vec<String> {
        self.denials.iter().map(Denial::to_string).collect()
    }

    /// What the caller must be told besides the answer.
    pub fn last_events(&self) -> Vec<RunEvent> {
        let denied = self.denied().into_iter();
        let mut events: Vec<_> = denied.map(|action| RunEvent::Denied { action }).collect();
        let parts = self.messages.len();
        if parts > 1 {
            let text = format!(
                "the answer broke off and was continued; its {parts} parts are joined here"
            );
            events.push(RunEvent::Note { text });
        }
        events
    }

    /// An ending with the answer as far as it got.
    pub fn cut_short(&self, status: Status, problem: String) -> Ending {
        Ending {
            status,
            result: self.text(),
            problem: Some(problem),
        }
    }

    /// How the work ended, for a worker whose output ended before its turn did.
    pub fn ending_by_exit(&self, backend: Backend, exit: &Exit) -> Result<Ending, Failure> {
        let status = exit.status;
        // A CLI that handles SIGTERM or SIGHUP exits with 128 plus the signal's number.
        if status.signal().is_some() || status.code() > Some(128) {
            let problem = format!("{backend} was killed ({status})");
            return Ok(self.cut_short(Status::Interrupted, problem));
        }
        let mut stderr = exit.last_stderr.clone();
        stderr.retain(|line| !line.contains("unrecognized_model"));
        let said = one_line(&stderr.join(" "), 600);
        Err(Failure::new(
            FailureKind::Other,
            format!("{backend} ended with no result ({status}): {said}"),
        ))
    }

    /// How the work ended, for a turn that came to its end. Each CLI exits with 0 after a denial,
    /// an empty answer and an interrupt, so its exit code decides nothing.
    pub fn ending(&self, backend: Backend, turn: Turn) -> Result<Ending, Failure> {
        if let Some(failure) = turn.failure
            && (failure.cause != Cause::Turn(FailureKind::Other) || !turn.was_aborted)
        {
            return Err(failure);
        }
        if turn.was_aborted {
            return Ok(self.cut_short(Status::Interrupted, format!("{backend} was interrupted")));
        }
        // After a break, the CLI's result holds only the last part.
        let result = match turn.result {
            Some(result) if self.messages.len() <= 1 => result,
            _ => self.text(),
        };
        let is_empty = result.trim().is_empty();
        let problem = turn
            .deferred
            .map(|action| format!("a hook kept deferring {action}"))
            .or(turn.cut_short)
            .or(is_empty.then(|| "the model gave an empty answer".into()));
        Ok(Ending {
            status: match problem {
                Some(_) => Status::Incomplete,
                None => Status::Completed,
            },
            result,
            problem,
        })
    }
}
