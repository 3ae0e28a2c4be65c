//! `codex app-server` as a worker. Unlike `codex exec`, it asks for permissions and gives its failures a type.
//!
//! Measured on Codex 0.177.4.

mod protocol;
mod thread;

use std::path::PathBuf;
use std::process::Command;

use self::protocol::Codex;
use self::thread::Setup;
use super::secrets::{self, PARENT_PREFIXES};
use super::{Access, Launch, Wiring};
use crate::config::Backend;
use crate::{environment, files};

const KEY: &str = "CODEX_API_KEY";

/// Codex's folder: `~/.codex` unless it has been moved.
pub fn folder() -> anyhow::Result<PathBuf> {
    environment::path("CODEX_HOME").map_or_else(|| Ok(files::home()?.join(".codex")), Ok)
}

pub(super) fn prepare(command: &mut Command, access: Access, launch: &Launch, wiring: &Wiring<'_>) -> Codex {
    let key = environment::text(KEY);
    if key.is_some() {
        // The server ignores the variable. It takes the key in a request, and would save it but for this.
        command.args(["-c", "cli_auth_credentials_store=\"ephemeral\""]);
    }
    command.arg("app-server").env_remove(KEY).env_remove(environment::GATEWAY);
    secrets::scrub(command, &PARENT_PREFIXES);

    // A key that Codex's own config names is Codex's to use, though not its commands'.
    let own = folder().ok().and_then(|it| std::fs::read_to_string(it.join("config.toml")).ok()).unwrap_or_default();
    let is_named = |name: &String| ['"', '\''].iter().any(|quote| own.contains(&format!("{quote}{name}{quote}")));
    let (mut hidden, removed): (Vec<_>, _) =
        secrets::withheld(Backend::Codex, wiring.config).into_iter().partition(is_named);
    removed.iter().fold(command, Command::env_remove);
    hidden.push("CODEX_ACCESS_TOKEN".into());

    let setup = Setup {
        opening: wiring.opening.clone(),
        model: wiring.model_id(),
        server: wiring.server.map(<[_]>::to_vec),
        may_delegate: launch.levels_left() > 0,
        hidden,
        private_files: secrets::files(wiring.config),
    };
    let effort = launch.flags.value("--effort").map(Into::into).or(wiring.config.backend(Backend::Codex).effort);
    Codex::new(setup, access, key, effort, launch.prompt(wiring.task))
}
