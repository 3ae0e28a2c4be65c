//! The command that starts `gemini --acp` for a turn.

use std::fs;
use std::process::Command;

use anyhow::Result;

use super::quirks::GeminiQuirks;
use super::trust::{self, TRUST_VARIABLE};
use super::{hiding, policy};
use crate::backend::acp::{AcpDriver, TurnSetup};
use crate::backend::lines::LineLog;
use crate::backend::{SessionStart, TurnContext, WorkerConfig, secrets};
use crate::config::{Backend, Config};
use crate::os::environment;
use crate::permissions::{Access, Decision, SERVER};
use crate::secrets::Hidden;

/// Holds the path of relay's script for `BASH_ENV`. Bash expands that variable's value, so the
/// path is not written into it.
const SCRIPT_VARIABLE: &str = "RELAY_BASH_ENV";
const UNTRUSTED: &str = "this folder is not trusted, so gemini leaves out its settings, GEMINI.md \
                         and every MCP server, relay's too; to trust it, start `gemini` there once";

/// Completes the command for one turn, and gives its driver.
pub fn prepare(
    command: &mut Command,
    access: Access,
    worker: &WorkerConfig,
    context: &TurnContext<'_>,
) -> Result<AcpDriver> {
    let config = context.config;
    add_arguments(command, &access, context)?;
    let hidden = keep_back_variables(command, &access, config)?;
    set_up_login(command)?;

    let mut notes = Vec::from_iter(access.note.clone());
    if trust::is_trusted(worker.folder())? {
        command.env(TRUST_VARIABLE, "true");
    } else {
        notes.push(UNTRUSTED.into());
    }
    if worker.options.effort.is_some() {
        notes.push("gemini has no setting for effort, so `--effort` is left out".into());
    }
    let history = hidden.in_history(&access.unreadable);
    notes.extend(hidden.notices(history.as_ref(), Backend::Gemini, config));
    let emptied = Vec::from_iter(history.map(|history| history.objects));
    // This comes last, since it puts another command around the finished one.
    let quirks = GeminiQuirks {
        _masked_copies: hiding::confine(command, &hidden, &emptied, config)?,
    };

    let setup = TurnSetup {
        access,
        resumed: match context.opening {
            SessionStart::Resume(id) => Some(id.clone()),
            SessionStart::New | SessionStart::Fork(_) => None,
        },
        server: context.server.map(<[_]>::to_vec),
        // Words in front keep a task that begins with `/` or `$` from running as a command.
        prompt: format!("Task:\n{}", worker.prompt(context.task)),
        notes,
    };
    let log = LineLog::new(Backend::Gemini, Some(context.run));
    Ok(AcpDriver::new(setup, quirks, log))
}

fn add_arguments(gemini: &mut Command, access: &Access, context: &TurnContext<'_>) -> Result<()> {
    // No mode is a boundary, so Gemini stays in the one that asks, and relay answers.
    gemini
        .args(["--acp", "--approval-mode=default", "--admin-policy"])
        .arg(policy::write(access)?);
    if let Some(id) = context.model_id() {
        gemini.arg(format!("--model={id}"));
    }
    for folder in &access.folders[1..] {
        gemini.arg(format!("--include-directories={}", folder.display()));
    }
    if access.others == Decision::Deny {
        gemini.arg(format!("--allowed-mcp-server-names={SERVER}"));
    }
    Ok(())
}

/// Keeps other keys from Gemini, and every secret variable from its commands. Gives the user's
/// secrets, whose files are still to be hidden.
fn keep_back_variables(gemini: &mut Command, access: &Access, config: &Config) -> Result<Hidden> {
    let mut names = secrets::withheld(Backend::Gemini, config);
    secrets::remove(gemini, &names);
    secrets::remove_parent_session(gemini);
    gemini.env_remove(environment::GATEWAY);

    let own_keys = secrets::login_prefixes(Backend::Gemini);
    names.extend(own_keys.iter().map(ToString::to_string));
    let mut hidden = Hidden::around(&access.folders, config)?;
    hidden.variables.retain(|name| !names.contains(name));
    names.extend(hidden.variables.iter().cloned());
    hide_from_shell(gemini, &names)?;
    Ok(hidden)
}

/// Gemini hands its variables on to its commands. Each is run by a Bash, which first reads the
/// file in `BASH_ENV`.
fn hide_from_shell(gemini: &mut Command, variables: &[String]) -> Result<()> {
    let reference = format!("${SCRIPT_VARIABLE}");
    let inherited_script = match environment::text("BASH_ENV") {
        Some(value) if value == reference => environment::text(SCRIPT_VARIABLE),
        other => other,
    };
    // Gemini sets this variable for its commands. Without the check, a shim that starts Gemini
    // would lose the key.
    let only_in_commands = "[ -z \"${GEMINI_CLI:-}\" ] || ";
    let script =
        secrets::script_that_unsets(variables, inherited_script.as_deref(), only_in_commands)?;
    gemini
        .env_remove("GEMINI_CLI")
        .env(SCRIPT_VARIABLE, script)
        .env("BASH_ENV", reference);
    // Bash passes over the file in POSIX mode, and as the first shell of an SSH session.
    gemini.env_remove("POSIXLY_CORRECT").env("SHLVL", "2");
    Ok(())
}

fn set_up_login(gemini: &mut Command) -> Result<()> {
    // With no login, Gemini would open a browser.
    gemini.env("NO_BROWSER", "true");
    let settings = fs::read_to_string(super::folder()?.join("settings.json")).unwrap_or_default();
    if environment::text("GEMINI_API_KEY").is_some() && !settings.contains("\"selectedType\"") {
        // A new session takes the key by itself, but a resumed one does not.
        gemini.env("GEMINI_CLI_AUTH_OVERRIDE", "gemini-api-key");
    }
    Ok(())
}
