//! `gemini --acp` as a worker. Unlike `gemini -p`, it asks for permissions, and takes an MCP server for one session.
//!
//! Measured on Gemini CLI 0.72.0.

mod hiding;
mod policy;
mod protocol;
mod spec;

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use self::protocol::Gemini;
pub use self::spec::GeminiCli;
use super::secrets::{self, PARENT_PREFIXES};
use super::{Access, Decision, Failure, SERVER, TurnContext, WorkerConfig};
use crate::claude_code;
use crate::config::{Backend, Config};
use crate::os::{environment, files};
use crate::secrets::Hidden;

/// Gemini's folder: `~/.gemini` unless it has been moved.
pub fn folder() -> Result<PathBuf> {
    Ok(environment::path("GEMINI_CLI_HOME")
        .map_or_else(files::home, Ok)?
        .join(".gemini"))
}

/// Fails if it could not be kept to the run's limits, or from the user's secrets.
pub(super) fn check(access: &Access, config: &Config) -> Result<(), Failure> {
    policy::check(access)?;
    hiding::check(access, config)
}

pub(super) fn prepare(
    command: &mut Command,
    access: Access,
    launch: &WorkerConfig,
    context: &TurnContext<'_>,
) -> Result<Gemini> {
    // No mode is a boundary, so it stays in the one that asks, and relay answers.
    command
        .args(["--acp", "--approval-mode=default", "--admin-policy"])
        .arg(policy::file(&access)?);
    command.args(context.model_id().map(|id| format!("--model={id}")));
    command.args(
        access.folders[1..]
            .iter()
            .map(|folder| format!("--include-directories={}", folder.display())),
    );
    if access.others == Decision::Deny {
        command.arg(format!("--allowed-mcp-server-names={SERVER}"));
    }
    let withheld = secrets::withheld(Backend::Gemini, context.config);
    withheld.iter().fold(&mut *command, Command::env_remove);
    let own_keys = secrets::account_prefixes(Backend::Gemini)
        .iter()
        .map(|name| (*name).to_owned());
    let keys: Vec<_> = withheld.into_iter().chain(own_keys).collect();
    let mut hidden = Hidden::around(&access.folders, context.config)?;
    hidden.variables.retain(|name| !keys.contains(name));
    secrets::scrub(command, &PARENT_PREFIXES);
    // A second process would outlive a signal, and with no login it would open a browser.
    command
        .env("GEMINI_CLI_NO_RELAUNCH", "true")
        .env("NO_BROWSER", "true")
        .env_remove(environment::GATEWAY);
    hide_from_shell(
        command,
        &[keys, Vec::from_iter(hidden.variables.clone())].concat(),
    )?;
    let settings = fs::read_to_string(folder()?.join("settings.json")).unwrap_or_default();
    if environment::text("GEMINI_API_KEY").is_some() && !settings.contains("\"selectedType\"") {
        // A new session takes the key by itself, but a resumed one does not.
        command.env("GEMINI_CLI_AUTH_OVERRIDE", "gemini-api-key");
    }
    let mut notes: Vec<_> = access.note.iter().cloned().collect();
    if is_trusted(launch.folder())? {
        command.env("GEMINI_CLI_TRUST_WORKSPACE", "true");
    } else {
        let note = "this folder is not trusted, so gemini leaves out its settings, GEMINI.md and every MCP server, \
                    relay's too; to trust it, start `gemini` there once";
        notes.push(note.into());
    }
    if launch.options.effort.is_some() {
        notes.push("gemini has no setting for effort, so `--effort` is left out".into());
    }
    let history = hidden.in_history(&access.unreadable);
    let emptied = Vec::from_iter(history.as_ref().map(|history| history.objects.clone()));
    let copies = hiding::confine(command, &hidden, &emptied, context.config)?;
    notes.extend(hidden.notices(history.as_ref(), Backend::Gemini, context.config));
    Ok(Gemini::new(
        access,
        context,
        launch.prompt(context.task),
        notes,
        copies,
    ))
}

/// Gemini hands its variables on to its commands. Each is run by a Bash, which first reads the file in `BASH_ENV`.
fn hide_from_shell(gemini: &mut Command, variables: &[String]) -> Result<()> {
    /// Bash expands the value, so the path is not written into it.
    const OURS: &str = "$RELAY_BASH_ENV";
    let inherited = environment::text("BASH_ENV").and_then(|it| {
        if it == OURS {
            environment::text(&OURS[1..])
        } else {
            Some(it)
        }
    });
    // Gemini sets this variable for its commands. Without the check, a shim that starts Gemini would lose the key.
    let file = secrets::script_that_unsets(
        variables,
        inherited.as_deref(),
        "[ -z \"${GEMINI_CLI:-}\" ] || ",
    )?;
    gemini
        .env_remove("GEMINI_CLI")
        .env(&OURS[1..], file)
        .env("BASH_ENV", OURS);
    // Bash passes over the file in POSIX mode, and as the first shell of an SSH session.
    gemini.env_remove("POSIXLY_CORRECT").env("SHLVL", "2");
    Ok(())
}

/// Trust lets a project's files add hooks and servers, and name the address that the key is sent to.
fn is_trusted(project: &Path) -> Result<bool> {
    let saved = environment::path("GEMINI_CLI_TRUSTED_FOLDERS_PATH")
        .unwrap_or(folder()?.join("trustedFolders.json"));
    let rules: HashMap<PathBuf, String> =
        serde_json::from_slice(&fs::read(saved).unwrap_or_default()).unwrap_or_default();
    let reach = |(path, rule): (&PathBuf, &String)| {
        let top = if rule == "TRUST_PARENT" {
            path.parent()?
        } else {
            path
        };
        project
            .starts_with(top)
            .then_some((path.as_os_str().len(), rule != "DO_NOT_TRUST"))
    };
    let said = environment::text("GEMINI_CLI_TRUST_WORKSPACE").map(|word| word == "true");
    let home = files::home()?;
    let has_no_settings = || {
        let mut above = project.ancestors().filter(|folder| *folder != home);
        !above.any(|folder| {
            [".gemini/settings.json", ".gemini/.env", ".env"]
                .iter()
                .any(|name| folder.join(name).exists())
        })
    };
    let by_rule = rules
        .iter()
        .filter_map(reach)
        .max()
        .map(|(_, is_trusted)| is_trusted);
    Ok(said
        .or(by_rule)
        .unwrap_or_else(|| has_no_settings() || claude_code::trusts(project)))
}
