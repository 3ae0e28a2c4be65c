//! Telling apart a CLI that is missing, broken, signed out or ready. No model is called.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;

use super::registry::SignInCheck;
use super::{Cause, Driver, Event, Failure, ModelSource, SessionStart, TurnContext, WorkerConfig};
use crate::config::{Backend, Config, Tools};
use crate::os::deadline::timeout;
use crate::os::process::Worker;
use crate::permissions::Permissions;
use crate::text::one_line;
use crate::types::{RunId, SessionId};

const TIME_LIMIT: Duration = Duration::from_secs(30);

/// What a short command of a CLI gave.
struct CommandOutput {
    is_success: bool,
    /// Its stdout, or its stderr if that is all.
    text: String,
}

/// How far a CLI got in opening a session.
enum Probe {
    Opened,
    Failed(Failure),
    /// Its output or its turn ended first, with no reason given.
    Ended,
}

/// Finds the CLI's program.
pub fn program(backend: Backend) -> Result<PathBuf, Failure> {
    which::which(backend.name())
        .ok()
        .or_else(|| backend.spec().program_off_path())
        .ok_or_else(|| Failure::new(Cause::Missing, ""))
}

/// A command that starts the CLI, with no arguments yet.
pub fn command(backend: Backend) -> Result<Command, Failure> {
    let mut command = Command::new(program(backend)?);
    command.envs(backend.spec().fixed_variables().iter().copied());
    Ok(command)
}

/// Asks the installed CLI for its version.
/// The CLIs that can be found.
pub fn installed() -> Vec<Backend> {
    Backend::ALL
        .into_iter()
        .filter(|backend| program(*backend).is_ok())
        .collect()
}

pub async fn version(backend: Backend) -> Result<String, Failure> {
    version_of(command(backend)?).await
}

/// Asks the CLI that `cli` starts for its version.
pub async fn version_of(cli: Command) -> Result<String, Failure> {
    let output = run(cli, &["--version"]).await?;
    let mut words = output.text.split_whitespace();
    match words.find(|word| word.starts_with(|c: char| c.is_ascii_digit())) {
        Some(version) if output.is_success => Ok(version.into()),
        _ => Err(Failure::new(Cause::Broken, one_line(&output.text, 200))),
    }
}

/// Gives the CLI's version if it is ready for work, and else the reason that it is not.
pub async fn detect(backend: Backend, config: &Config) -> Result<String, Failure> {
    let version = version(backend).await?;
    match backend.spec().account().sign_in_check {
        SignInCheck::Command { args, is_signed_in } => {
            let output = run(command(backend)?, args).await?;
            if !is_signed_in(&output.text) {
                return Err(Failure::new(Cause::SignedOut, ""));
            }
        }
        SignInCheck::OpenSession => {
            let Ok(outcome) = timeout(TIME_LIMIT, open_session(backend, config)).await else {
                return Err(Failure::new(Cause::Broken, "it opened no session in 30 s"));
            };
            outcome?;
        }
    }
    Ok(version)
}

async fn run(mut command: Command, args: &[&str]) -> Result<CommandOutput, Failure> {
    command.args(args).stdin(Stdio::null());
    let mut command = tokio::process::Command::from(command);
    let Ok(output) = timeout(TIME_LIMIT, command.kill_on_drop(true).output()).await else {
        return Err(Failure::new(Cause::Broken, "it did not answer in 30 s"));
    };
    let output = output.map_err(broken)?;
    let bytes = if output.stdout.is_empty() {
        output.stderr
    } else {
        output.stdout
    };
    Ok(CommandOutput {
        is_success: output.status.success(),
        text: String::from_utf8_lossy_owned(bytes),
    })
}

/// Begins a turn as a run would, in an empty folder, and stops before the task is sent.
async fn open_session(backend: Backend, config: &Config) -> Result<(), Failure> {
    let folder = tempfile::tempdir().map_err(broken)?;
    let (command, mut driver) = prepare_probe(backend, folder.path(), config).map_err(broken)?;
    let mut worker = Worker::start(command).map_err(broken)?;
    let probe = follow(&mut worker, driver.as_mut()).await;
    let exit = worker.stop_only_it().await.map_err(broken)?;
    match probe {
        Probe::Opened => Ok(()),
        Probe::Failed(failure) => Err(failure),
        Probe::Ended => Err(Failure::new(
            Cause::Broken,
            one_line(&exit.last_stderr.join(" "), 300),
        )),
    }
}

fn prepare_probe(
    backend: Backend,
    folder: &Path,
    config: &Config,
) -> Result<(Command, Box<dyn Driver>)> {
    let worker = WorkerConfig {
        cwd: folder.to_owned(),
        permissions: Permissions {
            tools: Some(Tools::for_reading()),
            ..Permissions::default()
        },
        ..WorkerConfig::default()
    };
    let context = TurnContext {
        run: &RunId::new(""),
        session: &SessionId::new(""),
        opening: &SessionStart::New,
        task: "",
        is_watched: false,
        source: ModelSource::Own(&backend.into()),
        config,
        gateway: None,
        secrets: &Arc::default(),
        server: None,
    };
    super::start(&worker, &context)
}

async fn follow(worker: &mut Worker, driver: &mut dyn Driver) -> Probe {
    for line in driver.open() {
        worker.send(&line);
    }
    while let Some(output) = worker.output().await {
        for event in driver.on_output(output) {
            match event {
                Event::Send(line) => worker.send(&line),
                Event::Opened { .. } => return Probe::Opened,
                Event::Ended(turn) => return turn.failure.map_or(Probe::Ended, Probe::Failed),
                _ => {}
            }
        }
    }
    Probe::Ended
}

fn broken(error: impl Into<anyhow::Error>) -> Failure {
    Failure::new(Cause::Broken, format!("{:#}", error.into()))
}
