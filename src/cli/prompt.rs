//! Putting a run's asks to the person at the terminal.

use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::termios::{QueueSelector, tcflush};
use tokio::time::sleep;

use crate::caller::Caller;
use crate::store::{Answer, Ask, AskKind, Question};
use crate::text::printable;
use crate::types::AskId;

const KEYBOARD_POLL_INTERVAL: Duration = Duration::from_millis(20);
/// A request of more lines than this may scroll its own beginning off the screen.
const MAX_LINES_WITHOUT_SUMMARY: usize = 10;

/// Whether the caller is a person at a terminal.
pub fn is_possible(caller: &Caller) -> bool {
    caller.is_person() && io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// The prompt at which the person answers asks, one at a time.
#[derive(Default)]
pub struct Prompter {
    /// The ask on the screen.
    shown: Option<AskId>,
    /// The replies to its questions that have been typed so far.
    replies: Vec<String>,
}

impl Prompter {
    /// Shows the ask, and waits for the person's answer. With no ask it waits for ever.
    ///
    /// It is safe to cancel and call again, since the ask may be answered elsewhere meanwhile.
    pub async fn answer(&mut self, ask: Option<&Ask>) -> Answer {
        let Some(ask) = ask else {
            return std::future::pending().await;
        };
        if self.shown.as_ref() != Some(&ask.id) {
            self.show(ask);
        }
        let answer = match &ask.subject {
            AskKind::Permission { .. } => read_consent().await,
            AskKind::Question { questions } => self.read_replies(questions).await,
        };
        self.shown = None;
        answer
    }

    /// Ends the line of a prompt that is no longer waiting for its answer.
    pub fn dismiss(&mut self) {
        if self.shown.take().is_some() {
            print("\n");
        }
    }

    fn show(&mut self, ask: &Ask) {
        self.dismiss();
        // What was typed before the prompt appeared is no answer to it.
        if let Err(error) = tcflush(io::stdin(), QueueSelector::IFlush) {
            tracing::warn!("what was typed before a prompt could not be discarded: {error}");
        }
        match &ask.subject {
            AskKind::Permission { .. } => show_permission(&ask.subject),
            AskKind::Question { questions } => show_question(questions.first()),
        }
        self.shown = Some(ask.id.clone());
        self.replies.clear();
    }

    /// An empty line refuses them all.
    async fn read_replies(&mut self, questions: &[Question]) -> Answer {
        loop {
            let reply = read_line().await;
            if reply.is_empty() {
                return refusal();
            }
            self.replies.push(reply);
            if self.replies.len() >= questions.len() {
                let replies = std::mem::take(&mut self.replies);
                return Answer::Replies { replies };
            }
            show_question(questions.get(self.replies.len()));
        }
    }
}

async fn read_consent() -> Answer {
    match read_line().await.to_lowercase().as_str() {
        "y" | "yes" => Answer::Allow,
        _ => refusal(),
    }
}

fn refusal() -> Answer {
    Answer::Deny {
        reason: "The person said no.".into(),
    }
}

/// Gives the next line that is typed, trimmed.
///
/// It reads only once the terminal has a whole line. A read that waits cannot be cancelled, and
/// would take the next keys.
async fn read_line() -> String {
    while would_block() {
        sleep(KEYBOARD_POLL_INTERVAL).await;
    }
    let mut line = [0; 4096];
    let length = rustix::io::read(io::stdin(), &mut line).unwrap_or(0);
    String::from_utf8_lossy(&line[..length]).trim().to_owned()
}

fn would_block() -> bool {
    let stdin = io::stdin();
    let mut descriptors = [PollFd::new(&stdin, PollFlags::IN)];
    poll(&mut descriptors, Some(&Timespec::default())) == Ok(0)
}

fn show_permission(subject: &AskKind) {
    let request = subject.to_string();
    let summary = if request.lines().count() > MAX_LINES_WITHOUT_SUMMARY {
        format!("The above, in short: {}\n", subject.summary())
    } else {
        String::new()
    };
    print(&format!(
        "The worker asks for {request}\n{summary}Allow? [y/N] "
    ));
}

fn show_question(question: Option<&Question>) {
    let question = question.map_or_default(ToString::to_string);
    print(&format!("The worker asks: {question}\nYour answer: "));
}

fn print(text: &str) {
    // A terminal that has gone is noticed by the end of its input.
    let _ = write!(io::stderr(), "{}", printable(text));
}
