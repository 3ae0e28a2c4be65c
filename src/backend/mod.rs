//! Backends: the agent CLIs that do a process run's work. Each describes a launch and reads the CLI's output.

mod access;
pub mod claude;
pub mod codex;
mod detect;
mod event;
pub(crate) mod flags;
mod format_1;
pub mod gemini;
mod json;
mod registry;
mod secrets;
mod worker_config;

use std::process::Command;

use anyhow::Result;

pub use self::detect::{detect, program, version, version_of};
pub use self::event::{Cause, Denial, Driver, Event, Failure, Turn};
pub use self::flags::{RunFlags, WorkerOptions, Worktree};
pub use self::registry::McpTransport;
pub use self::secrets::{private_files, variables, withhold_all};
pub use self::worker_config::{ModelSource, SessionStart, Thread, TurnContext, WorkerConfig};
use crate::config::off::Off;
use crate::config::{Backend, Config, ModelRef};
use crate::error::UserError;
use crate::os::environment;
pub use crate::permissions::SERVER;
use crate::permissions::{Access, Decision};

/// What is known without starting it: whether the CLI is there, and can keep the run's limits.
pub fn check(backend: Backend, launch: &WorkerConfig, config: &Config) -> Result<(), Failure> {
    program(backend)?;
    if !backend.capabilities().is_anthropics
        && let Some(off) = Off::at(launch.folder())
    {
        return Err(Cause::Unfit.because(format!("is not started, because {}", off.error())));
    }
    backend.spec().check(launch, config)
}

/// Fails, for the first one's reason, if no model of the chain could take the run.
pub fn check_any(
    chain: &[ModelRef],
    launch: &WorkerConfig,
    config: &Config,
) -> Result<(), UserError> {
    let mut first = None;
    for choice in chain {
        let Err(failure) = check(choice.backend(), launch, config) else {
            return Ok(());
        };
        first.get_or_insert_with(|| explain(choice.backend(), &failure));
    }
    Err(first.unwrap_or_else(|| UserError::new("the run names no model")))
}

/// The command for one turn, and what speaks to it.
pub fn start(
    launch: &WorkerConfig,
    context: &TurnContext<'_>,
) -> Result<(Command, Box<dyn Driver>)> {
    let backend = context.source.backend();
    let fail = |failure| explain(backend, &failure);
    let mut command = Command::new(program(backend).map_err(fail)?);
    command
        .current_dir(launch.folder())
        .env(environment::RUN, context.run.as_str());
    let driver = backend.spec().prepare(&mut command, launch, context)?;
    Ok((command, driver))
}

/// A failure in the words for the caller, with its remedy.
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
        Cause::BadLogin => ("has a login or key that is refused", sign_in.into()),
        Cause::UsageLimit(_) => (
            "has reached its usage limit",
            "wait, or name another model".into(),
        ),
        Cause::Throttled => (
            "is being throttled",
            "try again in a minute, or name another model".into(),
        ),
        Cause::Down => (
            "cannot reach its model",
            "try again, or name another model".into(),
        ),
        Cause::Unfit => return UserError::new(format!("{backend} {message}")),
        Cause::SessionLost | Cause::Other => return UserError::new(message),
    };
    let said = if message.is_empty() {
        String::new()
    } else {
        format!(" ({})", crate::text::one_line(message, 400))
    };
    UserError::new(format!("`{backend}` {state}{said}")).hint(hint)
}
