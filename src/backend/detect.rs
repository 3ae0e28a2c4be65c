//! Telling apart a CLI that is missing, broken, signed out or ready. No model is called.

use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::Result;
use serde_json::Value;

use super::{Cause, Event, Failure, ModelSource, SessionStart, TurnContext, WorkerConfig};
use crate::config::{Backend, Config, Tools};
use crate::os::deadline::timeout;
use crate::os::environment;
use crate::os::process::Worker;
use crate::text::one_line;
use crate::types::{RunId, SessionId};

const TIME_LIMIT: Duration = Duration::from_secs(30);

/// The one on PATH; for `claude`, else the one that relay was started from.
pub fn program(backend: Backend) -> Result<PathBuf, Failure> {
    let caller = || {
        environment::path("CLAUDE_CODE_EXECPATH")
            .filter(|it| backend == Backend::Claude && it.is_file())
    };
    which::which(backend.name())
        .ok()
        .or_else(caller)
        .ok_or_else(|| Cause::Missing.because(""))
}

pub async fn version(backend: Backend) -> Result<String, Failure> {
    version_of(Command::new(program(backend)?)).await
}

pub async fn version_of(cli: Command) -> Result<String, Failure> {
    let (is_success, said) = ask(cli, &["--version"]).await?;
    let version = said
        .split_whitespace()
        .find(|word| word.starts_with(|c: char| c.is_ascii_digit()));
    version
        .filter(|_| is_success)
        .map(Into::into)
        .ok_or_else(|| Cause::Broken.because(one_line(&said, 200)))
}

/// Its version, if it is ready.
pub async fn detect(backend: Backend, config: &Config) -> Result<String, Failure> {
    let version = version(backend).await?;
    if backend == Backend::Claude {
        let (_, said) = ask(Command::new(program(backend)?), &["auth", "status"]).await?;
        let status: Value = serde_json::from_str(&said).unwrap_or_default();
        return if status["loggedIn"] == true {
            Ok(version)
        } else {
            Err(Cause::SignedOut.because(""))
        };
    }
    // `codex login status` overlooks keys and other providers, and Gemini has no such command.
    match timeout(TIME_LIMIT, open_a_session(backend, config)).await {
        Ok(Ok(outcome)) => outcome.map(|()| version),
        Ok(Err(error)) => Err(Cause::Broken.because(format!("{error:#}"))),
        Err(_) => Err(Cause::Broken.because("it opened no session in 30 s")),
    }
}

/// Whether the command succeeded, and its stdout, or its stderr if that is all.
async fn ask(mut command: Command, args: &[&str]) -> Result<(bool, String), Failure> {
    command
        .args(args)
        .stdin(Stdio::null())
        .env("GEMINI_CLI_NO_RELAUNCH", "true");
    let output = timeout(
        TIME_LIMIT,
        tokio::process::Command::from(command)
            .kill_on_drop(true)
            .output(),
    )
    .await;
    let output = output.map_err(|_| Cause::Broken.because("it did not answer in 30 s"))?;
    let output = output.map_err(|error| Cause::Broken.because(error))?;
    let said = if output.stdout.is_empty() {
        output.stderr
    } else {
        output.stdout
    };
    Ok((
        output.status.success(),
        String::from_utf8_lossy(&said).into_owned(),
    ))
}

/// Begins a turn as a run would, in an empty folder, and stops before the task is sent.
async fn open_a_session(backend: Backend, config: &Config) -> Result<Result<(), Failure>> {
    let folder = tempfile::tempdir()?;
    let launch = WorkerConfig {
        cwd: folder.path().to_owned(),
        permissions: crate::permissions::Permissions {
            tools: Some(Tools::for_reading()),
            ..Default::default()
        },
        ..WorkerConfig::default()
    };
    let (source, opening) = (ModelSource::Own(&backend.into()), &SessionStart::New);
    let context = TurnContext {
        run: &RunId::new(""),
        session: &SessionId::new(""),
        opening,
        task: "",
        is_watched: false,
        source,
        config,
        gateway: None,
        secrets: &std::sync::Arc::default(),
        server: None,
    };
    let (command, mut driver) = super::start(&launch, &context)?;
    let mut worker = Worker::start(command)?;
    driver.open().iter().for_each(|line| worker.send(line));
    let outcome = 'probe: loop {
        let Some(output) = worker.output().await else {
            break None;
        };
        for event in driver.hear(output) {
            match event {
                Event::Send(line) => worker.send(&line),
                Event::Opened { .. } => break 'probe Some(Ok(())),
                Event::Ended(turn) => break 'probe turn.failure.map(Err),
                _ => {}
            }
        }
    };
    let exit = worker.stop_only_it().await?;
    Ok(outcome
        .unwrap_or_else(|| Err(Cause::Broken.because(one_line(&exit.last_stderr.join(" "), 300)))))
}
