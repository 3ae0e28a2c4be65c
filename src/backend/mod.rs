//! Backends: the agent CLIs that do a process run's work.
//!
//! Each CLI has a folder here, with three parts:
//!
//! - its spec, in the [`registry`], says what the CLI can do, and prepares its command;
//! - its messages are the lines that it writes, as types;
//! - its [`Driver`] turns those into [`Event`]s, and makes the lines that relay sends.
//!
//! A CLI that speaks the Agent Client Protocol takes the last two from [`acp`].

mod access;
mod acp;
pub mod claude;
pub mod codex;
mod detect;
mod event;
pub(crate) mod flags;
mod format_1;
pub mod gemini;
mod lines;
mod question;
mod registry;
mod rpc;
mod secrets;
#[cfg(test)]
mod transcript;
mod worker_config;

use std::process::Command;

use anyhow::Result;

pub use self::detect::{detect, installed, program, version, version_of};
pub use self::event::{Cause, Denial, Driver, Event, Failure, Turn};
pub use self::flags::{RunFlags, WorkerOptions, Worktree};
pub use self::registry::McpTransport;
pub use self::secrets::{private_files, variables, withhold_all};
pub use self::worker_config::{ModelSource, SessionStart, Thread, TurnContext, WorkerConfig};
use crate::config::off::Off;
use crate::config::{Backend, Config, ModelRef};
use crate::error::UserError;
use crate::os::environment;

use crate::routing::fallback::FailureKind;
use crate::text::one_line;

/// Checks, without starting the CLI, that it is installed and can keep the run's limits.
pub fn check(backend: Backend, worker: &WorkerConfig, config: &Config) -> Result<(), Failure> {
    program(backend)?;
    if !backend.capabilities().is_anthropics
        && let Some(off) = Off::at(worker.folder())
    {
        return Err(Failure::new(
            Cause::Unfit,
            format!("is not started, because {}", off.error()),
        ));
    }
    backend.spec().check(worker, config)
}

/// Fails, for the first one's reason, if no model of the chain could take the run.
pub fn check_any(
    chain: &[ModelRef],
    worker: &WorkerConfig,
    config: &Config,
) -> Result<(), UserError> {
    let mut first_error = None;
    for model in chain {
        let Err(failure) = check(model.backend(), worker, config) else {
            return Ok(());
        };
        first_error.get_or_insert_with(|| explain(model.backend(), &failure));
    }
    Err(first_error.unwrap_or_else(|| UserError::new("the run names no model")))
}

/// Prepares the command for one turn, and the driver that speaks to it.
pub fn start(
    worker: &WorkerConfig,
    context: &TurnContext<'_>,
) -> Result<(Command, Box<dyn Driver>)> {
    let backend = context.source.backend();
    let mut command = detect::command(backend).map_err(|failure| explain(backend, &failure))?;
    command
        .current_dir(worker.folder())
        .env(environment::RUN, context.run.as_str());
    let driver = backend.spec().prepare(&mut command, worker, context)?;
    Ok((command, driver))
}

/// Words a failure for the caller, with its remedy.
pub fn explain(backend: Backend, Failure { cause, message }: &Failure) -> UserError {
    let account = backend.spec().account();
    let package = account.npm_package;
    let sign_in = account.sign_in_hint;
    let (state, hint) = match cause {
        Cause::Missing => (
            "is not on PATH",
            format!("install it with `npm install -g {package}`"),
        ),
        Cause::Broken => (
            "does not run",
            format!("install it again with `npm install -g {package}`"),
        ),
        Cause::SignedOut => ("is signed out", sign_in.into()),
        Cause::Turn(FailureKind::BadKey) => ("has a login or key that is refused", sign_in.into()),
        Cause::Turn(FailureKind::UsageLimit { .. }) => (
            "has reached its usage limit",
            "wait, or name another model".into(),
        ),
        Cause::Turn(FailureKind::Throttled) => (
            "is being throttled",
            "try again in a minute, or name another model".into(),
        ),
        Cause::Turn(FailureKind::Down) => (
            "cannot reach its model",
            "try again, or name another model".into(),
        ),
        Cause::Unfit => return UserError::new(format!("{backend} {message}")),
        Cause::SessionLost | Cause::Turn(FailureKind::Other) => return UserError::new(message),
    };
    let details = if message.is_empty() {
        String::new()
    } else {
        format!(" ({})", one_line(message, 400))
    };
    UserError::new(format!("`{backend}` {state}{details}")).hint(hint)
}
