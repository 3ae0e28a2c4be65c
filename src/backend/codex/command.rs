//! The command that starts `codex app-server` for a turn.

use std::collections::HashSet;
use std::env;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use super::driver::{CodexDriver, TurnSetup};
use super::guard::{self, ServersGuard};
use super::profile::Profile;
use super::thread::ThreadSetup;
use crate::backend::lines::LineLog;
use crate::backend::{TurnContext, WorkerConfig, secrets};
use crate::config::{Backend, Config};
use crate::os::{environment, files};
use crate::permissions::Access;
use crate::secrets::Hidden;

const KEY: &str = "CODEX_API_KEY";

/// What is kept from the commands that Codex runs.
struct KeptBack {
    variables: Vec<String>,
    files: Vec<PathBuf>,
    /// What the caller is told about it.
    notices: Vec<String>,
}

/// Completes the command for one turn, and gives its driver.
pub fn prepare(
    command: &mut Command,
    access: Access,
    worker: &WorkerConfig,
    context: &TurnContext<'_>,
) -> Result<CodexDriver> {
    let key = environment::text(KEY);
    if key.is_some() {
        // The server ignores the variable. It takes the key in a request, and would save it but
        // for this.
        command.args(["-c", "cli_auth_credentials_store=\"ephemeral\""]);
    }
    command
        .arg("app-server")
        .env_remove(KEY)
        .env_remove(environment::GATEWAY);
    secrets::remove_parent_session(command);
    let kept_back = keep_back_secrets(command, &access, context.config)?;

    let mut servers_guard = None;
    if access.may_write_in_sandbox {
        // This comes before the profile, which protects the folders that exist.
        guard::make_settings_folders(worker.folder(), context.run);
        servers_guard = ServersGuard::new(worker.folder(), context.run);
    }
    let thread = ThreadSetup {
        start: context.opening.clone(),
        model: context.model_id(),
        server: context.server.map(<[_]>::to_vec),
        may_delegate: worker.levels_left() > 0,
        profile: Profile::new(&access, &kept_back.files),
        hidden_variables: kept_back.variables,
        set_variables: set_variables(),
    };
    let mut notes = Vec::from_iter(access.note.clone());
    notes.extend(kept_back.notices);
    let default_effort = context.config.backend(Backend::Codex).effort;
    let setup = TurnSetup {
        thread,
        access,
        key,
        effort: worker.options.effort.clone().or(default_effort),
        prompt: worker.prompt(context.task),
        notes,
        servers_guard,
    };
    let log = LineLog::new(Backend::Codex, Some(context.run));
    Ok(CodexDriver::new(setup, log))
}

/// Removes from Codex's environment the keys that it has no use for, and gives what its sandbox
/// has to hide besides.
fn keep_back_secrets(codex: &mut Command, access: &Access, config: &Config) -> Result<KeptBack> {
    let own_keys = super::key_variables();
    let (mut variables, removed): (Vec<_>, Vec<_>) = secrets::withheld(Backend::Codex, config)
        .into_iter()
        .partition(|name| own_keys.contains(name));
    secrets::remove(codex, &removed);
    variables.push("CODEX_ACCESS_TOKEN".into());

    let mut hidden = Hidden::around(&access.folders, config)?;
    hidden
        .variables
        .retain(|name| name != KEY && !variables.contains(name) && !removed.contains(name));
    variables.extend(hidden.variables.iter().cloned());
    let history = hidden.in_history(&access.unreadable);
    let notices = Vec::from_iter(hidden.notices(history.as_ref(), Backend::Codex, config));

    let mut files = secrets::private_files(config);
    files.extend(hidden.files);
    files.extend(history.map(|history| history.objects));
    // With this file the list is never empty. It has to exist, or the sandbox would try to make it.
    files.push(files::write_cached("", "denied")?.canonicalize()?);
    Ok(KeptBack {
        variables,
        files,
        notices,
    })
}

fn set_variables() -> HashSet<String> {
    env::vars_os()
        .filter_map(|(name, _)| name.into_string().ok())
        .filter(|name| environment::text(name).is_some())
        .collect()
}
