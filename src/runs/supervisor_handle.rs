//! The pipes between the command that starts a run and the run's supervisor.
//!
//! The supervisor is a process of its own so that the command can return, with a question for
//! instance, while the run goes on. Until the command lets go, its end cancels the run.

use std::io::{self, BufRead, Write};
use std::process::Stdio;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{ChildStdin, ChildStdout, Command};

use super::RunSpec;
use crate::error::UserError;
use crate::os::files;
use crate::store::Ending;
use crate::types::RunId;

/// The hidden subcommand that runs [`super::supervisor::supervise`].
pub const SUPERVISE: &str = "supervise";

/// A line from a supervisor to the command that started it.
#[derive(Debug, Serialize, Deserialize)]
pub enum SupervisorMessage {
    Started {
        run: RunId,
    },
    /// No run was started, for this reason.
    Refused(String),
    /// More of what the worker is writing, if the request `is_watched`.
    MessageDelta(String),
    /// The store has news.
    Changed,
    /// The run ended, but the store could not be told.
    Unsaved {
        ending: Ending,
        error: String,
    },
}

/// The starting command's end of the pipes.
pub struct SupervisorHandle {
    input: Option<ChildStdin>,
    messages: Lines<BufReader<ChildStdout>>,
}

impl SupervisorHandle {
    /// Starts a supervisor, and gives the run's id once it is recorded.
    pub async fn start(spec: &RunSpec) -> Result<(RunId, Self)> {
        // It logs its own errors and panics. An inherited stderr would keep the command's caller
        // waiting for a run that was left to go on.
        let mut child = Command::new(files::own_program()?)
            .arg(SUPERVISE)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .context("cannot start the run's supervisor")?;
        let mut input = child.stdin.take().expect("it was piped");
        let output = child.stdout.take().expect("it was piped");
        let line = serde_json::to_string(spec)? + "\n";
        input.write_all(line.as_bytes()).await?;
        let mut handle = Self {
            input: Some(input),
            messages: BufReader::new(output).lines(),
        };
        match handle.next_message().await {
            Some(SupervisorMessage::Started { run }) => Ok((run, handle)),
            Some(SupervisorMessage::Refused(problem)) => Err(anyhow::Error::msg(problem)),
            _ => Err(UserError::new("the run's supervisor ended at once")
                .hint("run `relay logs` to see why, or `relay doctor`")
                .into()),
        }
    }

    /// Gives `None` once the supervisor has gone. It is safe to cancel.
    pub async fn next_message(&mut self) -> Option<SupervisorMessage> {
        let line = self.messages.next_line().await.ok()??;
        serde_json::from_str(&line).ok()
    }

    pub fn cancel(&mut self) {
        self.input = None;
    }

    /// Lets the run go on without this command.
    pub async fn let_go(&mut self) {
        if let Some(mut input) = self.input.take() {
            // If this fails, the run is over anyway.
            let _ = input.write_all(b"\n").await;
        }
    }
}

pub(super) fn read_spec() -> Result<RunSpec> {
    let mut line = String::new();
    io::stdin().lock().read_line(&mut line)?;
    Ok(serde_json::from_str(&line)?)
}

/// Resolves if the starting command ends without letting go.
pub(super) async fn abandoned() {
    let read_line = || io::stdin().lock().read_line(&mut String::new());
    let has_let_go = matches!(tokio::task::spawn_blocking(read_line).await, Ok(Ok(1..)));
    if has_let_go {
        std::future::pending::<()>().await;
    }
}

/// Sends the starting command a message. One that has let go no longer listens, which is no error.
pub(super) fn tell(message: &SupervisorMessage) {
    if let Ok(line) = serde_json::to_string(message) {
        let _ = writeln!(io::stdout(), "{line}");
    }
}
