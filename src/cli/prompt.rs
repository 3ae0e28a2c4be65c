//! Putting a run's asks to the person at the terminal.

use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use tokio::time::sleep;

use crate::caller::Caller;
use crate::store::{Answer, Ask, AskKind};
use crate::text::printable;
use crate::types::AskId;

const KEYBOARD_POLL: Duration = Duration::from_millis(20);

pub fn is_possible(caller: &Caller) -> bool {
    caller.is_person() && io::stdin().is_terminal() && io::stderr().is_terminal()
}

#[derive(Default)]
pub struct Prompter {
    /// The ask on the screen, with the replies typed so far.
    shown: Option<(AskId, Vec<String>)>,
}

impl Prompter {
    /// Never resolves without an ask. Safe to cancel and call again: the ask may be answered elsewhere meanwhile.
    pub async fn answer(&mut self, ask: Option<&Ask>) -> Answer {
        let Some(ask) = ask else {
            return std::future::pending().await;
        };
        if self.shown.as_ref().is_none_or(|(id, _)| *id != ask.id) {
            self.dismiss();
            // What was typed before the prompt appeared is no answer to it.
            let _ = rustix::termios::tcflush(io::stdin(), rustix::termios::QueueSelector::IFlush);
            show(&ask.subject, 0);
            self.shown = Some((ask.id.clone(), Vec::new()));
        }
        let answer = self.read(ask).await;
        self.shown = None;
        answer
    }

    /// Ends the line of a prompt that is no longer waiting for its answer.
    pub fn dismiss(&mut self) {
        if self.shown.take().is_some() {
            let _ = writeln!(io::stderr());
        }
    }

    async fn read(&mut self, ask: &Ask) -> Answer {
        loop {
            let typed = typed_line().await;
            let typed = typed.trim();
            match (&ask.subject, &mut self.shown) {
                (AskKind::Permission { .. }, _)
                    if ["y", "yes"].contains(&&*typed.to_lowercase()) =>
                {
                    return Answer::Allow;
                }
                (AskKind::Question { questions }, Some((_, replies))) if !typed.is_empty() => {
                    replies.push(typed.to_owned());
                    if replies.len() >= questions.len() {
                        return Answer::Replies {
                            replies: replies.clone(),
                        };
                    }
                    show(&ask.subject, replies.len());
                }
                _ => {
                    return Answer::Deny {
                        reason: "The person said no.".into(),
                    };
                }
            }
        }
    }
}

/// Reads only once the terminal has a whole line: a read that waits cannot be cancelled, and would take the next keys.
async fn typed_line() -> String {
    while matches!(
        poll(
            &mut [PollFd::new(&io::stdin(), PollFlags::IN)],
            Some(&Timespec::default())
        ),
        Ok(0)
    ) {
        sleep(KEYBOARD_POLL).await;
    }
    let mut line = [0; 4096];
    let length = rustix::io::read(io::stdin(), &mut line).unwrap_or(0);
    String::from_utf8_lossy(&line[..length]).into_owned()
}

fn show(subject: &AskKind, question: usize) {
    let text = match subject {
        AskKind::Permission { tool, input } => {
            // A long input scrolls its own beginning off the screen.
            let text = subject.to_string();
            let again = (text.lines().count() > 10).then(|| {
                format!(
                    "The above, in short: {}\n",
                    crate::types::action(tool, input)
                )
            });
            format!(
                "The worker asks for {text}\n{}Allow? [y/N] ",
                again.unwrap_or_default()
            )
        }
        AskKind::Question { questions } => {
            format!(
                "The worker asks: {}\nYour answer: ",
                questions
                    .get(question)
                    .map(ToString::to_string)
                    .unwrap_or_default()
            )
        }
    };
    let _ = write!(io::stderr(), "{}", printable(&text));
}
