//! What a worker's output comes to, whichever CLI it is.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use serde_json::Value;

use crate::os::process::Output;
use crate::routing::fallback::{Account, FailureKind};
use crate::store::{Answer, AskKind};
use crate::types::Usage;

/// One turn in a CLI's own protocol. It touches no pipe, and looks at files only to rule on a call
/// or to build a sandbox. It is dropped when the turn ends.
pub trait Driver: Send {
    /// The lines that begin the turn.
    fn open(&mut self) -> Vec<Value>;

    /// Empty for the many lines that relay has no use for.
    fn read(&mut self, line: Value) -> Vec<Event>;

    /// For a line of stderr, or one that is not JSON.
    fn read_text(&mut self, _line: &str) -> Option<Event> {
        None
    }

    /// The line that answers the `request` of an [`Event::Asks`].
    fn answer(&self, request: &Value, answer: &Answer) -> Value;

    /// The line that carries a message from relay's MCP server, for a CLI that reaches it through
    /// [`Event::ToServer`].
    fn forward_mcp(&mut self, _message: Value) -> Option<Value> {
        None
    }

    fn on_output(&mut self, output: Output) -> Vec<Event> {
        let (Output::Line(line) | Output::Stderr(line)) = &output;
        match (&output, serde_json::from_str(line)) {
            (Output::Line(_), Ok(json @ Value::Object(_))) => self.read(json),
            _ => self.read_text(line).into_iter().collect(),
        }
    }
}

/// What a line from a worker means to its supervisor.
#[derive(Debug, PartialEq)]
pub enum Event {
    /// A line for the worker.
    Send(Value),
    /// A message for relay's MCP server.
    ToServer(Value),
    /// The CLI's own session has begun, under this id.
    Opened {
        id: String,
        cwd: Option<PathBuf>,
    },
    /// More text from the worker itself, not from a subagent of its own.
    Message {
        message: String,
        text: String,
    },
    /// A piece of that text as it is written, for a caller that shows it.
    MessageDelta(String),
    /// The worker has taken a step, so what it said before was not the answer.
    StepDone,
    Called(String),
    Changed(String),
    Denied(Denial),
    Used(Usage),
    Note(String),
    /// The worker waits for [`Driver::answer`].
    Asks {
        request: Value,
        subject: AskKind,
    },
    /// It no longer waits for the answer to the request with this `id`.
    Withdrew {
        id: Value,
    },
    /// A request to its model failed, and it will try again by itself.
    Retrying(Failure),
    Ended(Turn),
}

/// An action that a worker was not allowed to take.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Denial {
    /// The call in a few words, such as `Bash: git push`.
    pub action: String,
    /// The rule that denied it, in words, if that is known.
    pub rule: Option<String>,
}

impl Denial {
    /// A denial by no known rule.
    pub fn of(action: String) -> Self {
        Self { action, rule: None }
    }
}

impl fmt::Display for Denial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.rule {
            Some(rule) => write!(f, "{}, by {rule}", self.action),
            None => f.write_str(&self.action),
        }
    }
}

/// How a turn ended. Neither this nor the exit code says whether the task was done.
#[derive(Debug, Default, PartialEq)]
pub struct Turn {
    /// `None` if the answer is what it said last.
    pub result: Option<String>,
    pub failure: Option<Failure>,
    /// It was stopped, or is to be, in the middle of its work.
    pub was_aborted: bool,
    /// The call that one of the user's hooks put off.
    pub deferred: Option<String>,
    /// Why the answer may not be whole.
    pub cut_short: Option<String>,
}

/// Why a CLI did not do its work, with its own words for that.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Failure {
    pub cause: Cause,
    pub message: String,
}

/// The kind of a CLI's failure.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cause {
    Missing,
    Broken,
    SignedOut,
    /// The run has a limit that this CLI cannot keep.
    Unfit,
    /// The CLI no longer has the session that it was to resume.
    SessionLost,
    /// The turn began, and failed as a request to any model can.
    Turn(FailureKind),
}

impl From<FailureKind> for Cause {
    fn from(kind: FailureKind) -> Self {
        Self::Turn(kind)
    }
}

impl Cause {
    /// Whether the task never reached a model.
    pub fn is_before_start(self) -> bool {
        matches!(
            self,
            Self::Missing | Self::Broken | Self::SignedOut | Self::Unfit
        )
    }

    /// How long chains pass over the model after this.
    pub fn cooldown(self) -> Option<Duration> {
        match self {
            Self::Turn(kind) => kind.cooldown(None),
            _ => None,
        }
    }
}

impl Failure {
    pub fn new(cause: impl Into<Cause>, message: impl fmt::Display) -> Self {
        Self {
            cause: cause.into(),
            message: message.to_string(),
        }
    }

    /// If the next model of a chain should take over: why, in words that follow this one's name.
    pub fn reason_to_fall_back(&self) -> Option<String> {
        match self.cause {
            Cause::Missing => Some("is not installed".into()),
            Cause::Broken => Some("does not run".into()),
            Cause::SignedOut => Some("is signed out".into()),
            Cause::Unfit => Some(self.message.clone()),
            Cause::SessionLost => None,
            Cause::Turn(kind) => kind
                .should_fall_back()
                .then(|| kind.describe(Account::CliLogin)),
        }
    }
}

impl From<Failure> for Event {
    fn from(failure: Failure) -> Self {
        Self::Ended(Turn {
            failure: Some(failure),
            ..Turn::default()
        })
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;
    use crate::fuzz;

    /// Plays mutations of a turn's `lines` to a new driver, and says no to each ask. No line that
    /// it sends may hold `grant`.
    pub fn assert_never_grants<D: Driver>(driver: impl Fn() -> D, lines: &Value, grant: &str) {
        let play = |lines: &Value| {
            let mut driver = driver();
            let mut asks = 0;
            for line in lines.as_array().into_iter().flatten() {
                for event in driver.on_output(Output::Line(line.to_string())) {
                    let sent = match event {
                        Event::Send(line) => line,
                        Event::Asks { request, subject } => {
                            asks += 1;
                            driver.answer(
                                &request,
                                &Answer::Deny {
                                    reason: subject.summary(),
                                },
                            )
                        }
                        Event::Used(usage) => usage.tokens().into(),
                        _ => continue,
                    };
                    assert!(!sent.to_string().contains(grant));
                }
            }
            asks
        };
        assert!(play(lines) > 0, "the sample does not get as far as an ask");
        fuzz::each(|random| fuzz::json(lines, random), |lines| _ = play(lines));
    }
}
