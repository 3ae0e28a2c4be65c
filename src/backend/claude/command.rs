//! The command that starts `claude -p`.
//!
//! Measured on Claude Code 2.1.358.

use std::process::Command;
use std::sync::Arc;

use anyhow::{Context, Result};
use serde_json::json;

use super::driver::ClaudeDriver;
use super::environment::{route_to_gateway, tuning, unset_in_commands};
use super::hooks::Hooks;
use super::settings::{WorkerSettings, loads_project};
use crate::backend::lines::LineLog;
use crate::backend::{ModelSource, SessionStart, TurnContext, WorkerConfig, secrets};
use crate::claude_code::{settings, transcripts};
use crate::config::{Backend, Tools};
use crate::os::environment;
use crate::permissions::{Flag, SERVER};

const PROTOCOL_FLAGS: [&str; 5] = [
    "-p",
    "--verbose",
    "--permission-prompt-tool=stdio",
    "--input-format=stream-json",
    "--output-format=stream-json",
];

/// Completes the command for one turn, and gives its driver.
pub fn prepare(
    command: &mut Command,
    worker: &WorkerConfig,
    context: &TurnContext<'_>,
) -> Result<ClaudeDriver> {
    let gateway = context.gateway.context("claude needs the gateway")?;
    let alias = match context.source {
        ModelSource::Relayed(model, _) => Some(model.alias()),
        ModelSource::Own(_) => None,
    };
    let keys = secrets::withheld(Backend::Claude, context.config);
    let tuning = tuning(alias.is_some(), worker.levels_left());
    let settings = WorkerSettings::new(worker, &keys, &tuning)?;

    command.args(PROTOCOL_FLAGS).args(session_flags(context));
    // Without this flag, the `defaultMode` in the settings would decide.
    command.arg(format!("--permission-mode={}", settings.mode));
    command.args(limiting_flags(worker));
    if context.is_watched {
        command.arg("--include-partial-messages");
    }
    // This is served over the control protocol. A server that `claude` had to start would cost
    // each run 10 ms more.
    let server = json!({ "type": "sdk", "name": SERVER, "alwaysLoad": true });
    let servers = json!({ "mcpServers": { SERVER: server } });
    command
        .arg(format!("--mcp-config={servers}"))
        .arg(format!("--settings={}", settings.json))
        .args(callers_flags(worker).iter().flat_map(Flag::arguments));

    secrets::remove(command, &keys);
    if let ModelSource::Relayed(model, options) = context.source {
        route_to_gateway(command, gateway, context.run, model, options);
        command.arg(format!("--model={}", model.alias()));
    } else {
        secrets::remove_parent_session(command);
        command.args(own_model_flags(worker, context));
    }
    command.envs(&tuning);
    unset_in_commands(command, &keys)?;
    if worker.levels_left() > 0 {
        command.env(environment::GATEWAY, serde_json::to_string(gateway)?);
    }

    let hooks = Hooks {
        permissions: worker.permissions.clone(),
        folder: worker.folder().to_owned(),
        secrets: Arc::clone(context.secrets),
        is_relayed: alias.is_some(),
    };
    let log = LineLog::new(Backend::Claude, Some(context.run));
    Ok(ClaudeDriver::new(
        context.task,
        alias,
        hooks,
        settings.note,
        log,
    ))
}

/// The flags that keep the worker from what the run may not have.
fn limiting_flags(worker: &WorkerConfig) -> Vec<&'static str> {
    let permissions = &worker.permissions;
    let mut flags = Vec::new();
    if !loads_project(worker) {
        // `claude -p` would run the hooks and MCP servers of a folder that nobody has trusted.
        flags.push("--setting-sources=user");
    }
    if permissions.is_confined || permissions.is_without_mcp_servers {
        flags.push("--strict-mcp-config");
    }
    if permissions.is_confined {
        flags.push("--no-chrome");
    }
    if worker.levels_left() == 0 {
        flags.push("--disallowedTools=Agent,Workflow");
    }
    flags
}

/// The model and the effort of a worker on `claude`'s own login.
fn own_model_flags(worker: &WorkerConfig, context: &TurnContext<'_>) -> Vec<String> {
    let mut flags = Vec::new();
    if let Some(model) = context.model_id() {
        flags.push(format!("--model={model}"));
    } else if *context.opening != SessionStart::New {
        // Without `--model`, a resumed session would keep relay's.
        flags.push(format!("--model={}", settings::usual_model()));
    }
    if worker.options.effort.is_none()
        && let Some(effort) = context.config.backend(Backend::Claude).effort
    {
        flags.push(format!("--effort={effort}"));
    }
    flags
}

/// The run's permissions and options as flags, but for its mode and its settings.
fn callers_flags(worker: &WorkerConfig) -> Vec<Flag> {
    let WorkerConfig {
        permissions,
        options,
        ..
    } = worker;
    let mut flags = Vec::new();
    let tools = permissions
        .built_in_tools
        .as_deref()
        .or(permissions.tools.as_ref().map(Tools::names));
    if let Some(names) = tools {
        flags.push(Flag::new("--tools", [names.join(",")]));
    }
    for rule in permissions.allowed() {
        flags.push(Flag::new("--allowedTools", [rule]));
    }
    for rule in &permissions.denied {
        flags.push(Flag::new("--disallowedTools", [rule]));
    }
    for folder in &permissions.extra_folders {
        flags.push(Flag::new("--add-dir", [folder]));
    }
    if let Some(name) = worker.worktree_to_make() {
        flags.push(Flag::new("--worktree", [name]));
    }
    if let Some(effort) = &options.effort {
        flags.push(Flag::new("--effort", [effort]));
    }
    if let Some(agent_type) = &worker.agent_type {
        flags.push(Flag::new("--agent", [agent_type]));
    }
    let instructions = worker.instructions();
    if !instructions.is_empty() {
        flags.push(Flag::new(
            "--append-system-prompt",
            [instructions.join("\n")],
        ));
    }
    flags.extend_from_slice(&options.claude_flags);
    flags.extend_from_slice(&permissions.claude_flags);
    flags
}

/// The flags that begin, resume or fork the session.
fn session_flags(context: &TurnContext<'_>) -> Vec<String> {
    // Where it can, the session has one id, which `claude --resume` takes too.
    let new_id = || match transcripts::find(context.session) {
        None => format!("--session-id={}", context.session),
        Some(_) => format!("--session-id={}", uuid::Uuid::new_v4()),
    };
    match context.opening {
        SessionStart::New => vec![new_id()],
        SessionStart::Resume(id) => vec![format!("--resume={id}")],
        // The parent's recorded prompt describes Claude, and would shut out
        // `--append-system-prompt`.
        SessionStart::Fork(parent) => {
            vec![
                format!("--resume={parent}"),
                new_id(),
                "--fork-session".into(),
                "--system-prompt-snapshot=off".into(),
            ]
        }
    }
}
