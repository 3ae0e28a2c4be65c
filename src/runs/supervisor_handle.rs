//! The pipes between the command that starts a run and the run's supervisor.
//!
//! The supervisor is a process of its own so that the command can return, with a question for instance, while the
//! run goes on. Until the command lets go, its end, by whatever means, cancels the run.

use std::io::{self, BufRead, Write};
use std::process::Stdio;

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{ChildStdin, ChildStdout, Command};

use super::RunSpec;
use crate::os::files;
use crate::store::Ending;
use crate::types::RunId;

/// The hidden subcommand that runs [`super::supervisor::supervise`].
pub const SUPERVISE: &str = "supervise";

#[derive(Debug, Serialize, Deserialize)]
pub enum SupervisorMessage {
    Started {
        run: RunId,
    },
    Refused(String),
    /// More of what the worker is writing, if the order `is_watched`.
    Typed(String),
    /// The store has news.
    Changed,
    /// The run ended, but the store could not be told.
    Unsaved {
        ending: Ending,
        error: String,
    },
}

/// The starting command's end.
pub struct SupervisorHandle {
    input: Option<ChildStdin>,
    reports: Lines<BufReader<ChildStdout>>,
}

impl SupervisorHandle {
    /// Starts a supervisor on the order, and gives the run's id once it is saved.
    pub async fn start(order: &RunSpec) -> Result<(RunId, Self)> {
        let mut command = Command::new(files::own_program()?);
        command
            .arg(SUPERVISE)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null());
        let mut child = command
            .spawn()
            .context("cannot start the run's supervisor")?;
        let (Some(mut input), Some(output)) = (child.stdin.take(), child.stdout.take()) else {
            unreachable!("both were piped")
        };
        input
            .write_all((serde_json::to_string(order)? + "\n").as_bytes())
            .await?;
        let mut link = Self {
            input: Some(input),
            reports: BufReader::new(output).lines(),
        };
        match link.report().await {
            Some(SupervisorMessage::Started { run }) => Ok((run, link)),
            Some(SupervisorMessage::Refused(problem)) => bail!(problem),
            _ => bail!("the run's supervisor ended at once; run `relay doctor`"),
        }
    }

    /// `None` once the supervisor has gone. Safe to cancel.
    pub async fn report(&mut self) -> Option<SupervisorMessage> {
        serde_json::from_str(&self.reports.next_line().await.ok()??).ok()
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

pub(super) fn read_order() -> Result<RunSpec> {
    let mut line = String::new();
    io::stdin().lock().read_line(&mut line)?;
    Ok(serde_json::from_str(&line)?)
}

/// Resolves if the starting command ends without letting go.
pub(super) async fn abandoned() {
    let read =
        tokio::task::spawn_blocking(|| io::stdin().lock().read_line(&mut String::new())).await;
    if matches!(read, Ok(Ok(1..))) {
        std::future::pending::<()>().await;
    }
}

/// A command that has let go no longer listens, which is no error.
pub(super) fn tell(report: &SupervisorMessage) {
    let _ = serde_json::to_string(report).map(|line| writeln!(io::stdout(), "{line}"));
}
