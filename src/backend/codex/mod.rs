//! `codex app-server` as a worker. Unlike `codex exec`, it asks for permissions and gives its failures a type.
//!
//! Measured on Codex 0.177.4.

mod protocol;
mod settings;
mod spec;
mod thread;

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use regex_lite::Regex;
use serde_json::Value;

use self::protocol::Codex;
pub use self::settings::sweep;
pub use self::spec::CodexCli;
use self::thread::Setup;
pub(super) use self::thread::check_limits as check;
use super::json::call;
use super::secrets::{self, PARENT_PREFIXES};
use super::{Access, TurnContext, WorkerConfig};
use crate::config::Backend;
use crate::os::process::{Output, Worker};
use crate::os::{environment, files};
use crate::secrets::Hidden;
use crate::text::one_line;

const KEY: &str = "CODEX_API_KEY";

/// Codex's folder: `~/.codex` unless it has been moved.
pub fn folder() -> Result<PathBuf> {
    environment::path("CODEX_HOME").map_or_else(|| Ok(files::home()?.join(".codex")), Ok)
}

/// The variables that Codex's own config takes keys from. They are Codex's to use, though not its commands'.
pub fn key_variables() -> Vec<String> {
    let config = folder()
        .ok()
        .and_then(|it| std::fs::read_to_string(it.join("config.toml")).ok())
        .unwrap_or_default();
    let setting =
        Regex::new(r#"(?:env_key|_env_var)\s*=\s*["'](\w+)["']"#).expect("the pattern is valid");
    setting
        .captures_iter(&config)
        .map(|found| found[1].to_owned())
        .collect()
}

/// One request to a server of its own, for what is no part of a turn.
pub async fn request(method: &str, params: Value) -> Result<Value> {
    let mut command = Command::new(Backend::Codex.name());
    command.arg("app-server");
    let mut server = Worker::start(command)?;
    protocol::greeting()
        .into_iter()
        .chain([call(method, params)])
        .for_each(|line| server.send(&line));
    let mut reply = Value::Null;
    while reply["id"] != method
        && let Some(Output::Line(line) | Output::Stderr(line)) = server.output().await
    {
        reply = serde_json::from_str(&line).unwrap_or_default();
    }
    let exit = server.stop_only_it().await?;
    let said = reply["error"]["message"]
        .as_str()
        .map_or_else(|| exit.last_stderr.join(" "), Into::into);
    let result = reply.get_mut("result").map(Value::take);
    result.with_context(|| format!("codex failed at {method}: {}", one_line(&said, 400)))
}

pub(super) fn prepare(
    command: &mut Command,
    access: Access,
    launch: &WorkerConfig,
    context: &TurnContext<'_>,
) -> Result<Codex> {
    let key = environment::text(KEY);
    if key.is_some() {
        // The server ignores the variable. It takes the key in a request, and would save it but for this.
        command.args(["-c", "cli_auth_credentials_store=\"ephemeral\""]);
    }
    command
        .arg("app-server")
        .env_remove(KEY)
        .env_remove(environment::GATEWAY);
    secrets::scrub(command, &PARENT_PREFIXES);

    let own = key_variables();
    let withheld = secrets::withheld(Backend::Codex, context.config);
    let (mut hidden, removed): (Vec<_>, _) =
        withheld.into_iter().partition(|name| own.contains(name));
    removed.iter().fold(command, Command::env_remove);
    hidden.push("CODEX_ACCESS_TOKEN".into());

    let mut users_secrets = Hidden::around(&access.folders, context.config)?;
    users_secrets
        .variables
        .retain(|name| name != KEY && !hidden.contains(name) && !removed.contains(name));
    hidden.extend(users_secrets.variables.iter().cloned());
    let history = users_secrets.in_history(&access.unreadable);
    let mut notes = Vec::from_iter(access.note.clone());
    notes.extend(users_secrets.notices(history.as_ref(), Backend::Codex, context.config));
    let mut private_files = secrets::private_files(context.config);
    private_files.extend(
        users_secrets
            .files
            .into_iter()
            .chain(history.map(|history| history.objects)),
    );
    // It has to exist, or the sandbox would try to make it.
    private_files.push(files::write_cached("", "denied")?.canonicalize()?);

    let setup = Setup {
        opening: context.opening.clone(),
        model: context.model_id(),
        server: context.server.map(<[_]>::to_vec),
        may_delegate: launch.levels_left() > 0,
        could_add_servers: access.may_write_in_sandbox && settings::guard(launch.folder()),
        hidden,
        private_files,
        notes,
    };
    let effort = launch
        .options
        .effort
        .clone()
        .or(context.config.backend(Backend::Codex).effort);
    Ok(Codex::new(
        setup,
        access,
        key,
        effort,
        launch.prompt(context.task),
    ))
}
