//! The command that starts `claude -p`. On one of relay's models, it can reach the gateway and nothing of the user's
//! account.
//!
//! Measured on Claude Code 2.1.358. Several of these variables are not in its `--help`.

use std::collections::BTreeMap;
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::protocol::Claude;
use crate::assets::PLUGIN;
use crate::backend::secrets::{self, PARENT_PREFIXES, scrub};
use crate::backend::{ModelSource, SERVER, SessionStart, TurnContext, WorkerConfig};
use crate::claude_code::settings::{self, Permissions};
use crate::claude_code::{self, plugins, rules, transcripts};
use crate::config::{Backend, Tools};
use crate::gateway::{AGENT_HEADER, OPTIONS_HEADER};
use crate::git;
use crate::os::{environment, sandbox};
use crate::permissions::{Flag, PermissionMode};
use crate::text::ascii_json;

/// For a worker whose requests go to the gateway.
const RELAYED: [(&str, &str); 9] = [
    ("CLAUDE_CODE_ATTRIBUTION_HEADER", "0"),
    ("CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS", "1"),
    (
        "CLAUDE_CODE_EXTRA_BODY",
        r#"{"metadata":{"user_id":"relay"}}"#,
    ),
    // The gateway says when to compact, since only it knows which model of a chain is in use.
    ("CLAUDE_CODE_MAX_CONTEXT_TOKENS", "10000000"),
    // The gateway retries, and marks its errors as final. This is only for an answer that breaks off part-way.
    ("CLAUDE_CODE_MAX_RETRIES", "2"),
    (
        "CLAUDE_CODE_MODEL_CAPABILITIES",
        "-mid_conv_system,-adaptive_thinking,-effort",
    ),
    ("CLAUDE_CODE_SUBAGENT_MODEL_FORCE", "1"),
    // The deadlines are the gateway's, and a request may also wait in its queue.
    ("API_TIMEOUT_MS", "86400000"),
    ("CLAUDE_BYTE_STREAM_IDLE_TIMEOUT_MS", "86400000"),
];

const ENV_FILE: &str = "CLAUDE_ENV_FILE";

const MODEL_VARIABLES: [&str; 5] = [
    "ANTHROPIC_DEFAULT_FABLE_MODEL",
    "ANTHROPIC_DEFAULT_HAIKU_MODEL",
    "ANTHROPIC_DEFAULT_OPUS_MODEL",
    "ANTHROPIC_DEFAULT_SONNET_MODEL",
    "CLAUDE_CODE_SUBAGENT_MODEL",
];

/// Whether the folder has Claude Code files that are left out because the user has never trusted it.
pub fn leaves_out_project(launch: &WorkerConfig) -> bool {
    let has_file = |name| {
        launch
            .cwd
            .ancestors()
            .any(|folder| folder.join(name).exists())
    };
    !loads_project(launch)
        && (settings::project_folders(&launch.cwd).next().is_some()
            || has_file(".mcp.json")
            || has_file("CLAUDE.md"))
}

fn loads_project(launch: &WorkerConfig) -> bool {
    let flags = &launch.permissions.claude_flags;
    flags.iter().any(|flag| flag.name == "--setting-sources") || claude_code::trusts(&launch.cwd)
}

pub fn prepare(
    command: &mut Command,
    launch: &WorkerConfig,
    context: &TurnContext<'_>,
) -> Result<Claude> {
    let gateway = context.gateway.context("claude needs the gateway")?;
    let keys = secrets::withheld(Backend::Claude, context.config);
    let tuning = tuning(
        matches!(context.source, ModelSource::Relayed(..)),
        launch.levels_left(),
    );

    let mut own_settings = own_settings(launch, &keys, &tuning)?;

    command.args(["-p", "--verbose", "--permission-prompt-tool=stdio"]);
    command
        .args(["--input-format=stream-json", "--output-format=stream-json"])
        .args(opening(context));
    // Said outright, or the `defaultMode` in the settings would decide.
    let (mode, note) = if launch.permissions.is_confined {
        confine(launch, &mut own_settings)
    } else {
        (launch.permissions.effective_mode(), None)
    };
    command.arg(format!("--permission-mode={mode}"));
    if !loads_project(launch) {
        // `claude -p` would run the hooks and MCP servers of a folder that nobody has trusted.
        command.arg("--setting-sources=user");
        let restrictions: Permissions = settings::of_project(&launch.cwd).collect();
        merge(&mut own_settings, json!({ "permissions": restrictions }));
    }
    merge(
        &mut own_settings,
        json!({ "permissions": { "deny": unreadable(launch) } }),
    );
    command.args(context.is_watched.then_some("--include-partial-messages"));
    if launch.permissions.is_confined || launch.permissions.is_without_mcp_servers {
        command.arg("--strict-mcp-config");
    }
    if launch.permissions.is_confined {
        command.arg("--no-chrome");
    }
    if launch.levels_left() == 0 {
        command.arg("--disallowedTools=Agent,Workflow");
    }
    // Over its control protocol. A server that it had to start would cost each run 10 ms more.
    let server = json!({ "type": "sdk", "name": SERVER, "alwaysLoad": true });
    command.arg(format!(
        "--mcp-config={}",
        json!({ "mcpServers": { SERVER: server } })
    ));
    // The server holds the worker to its own tasks and runs.
    merge(
        &mut own_settings,
        json!({ "permissions": { "allow": [format!("mcp__{SERVER}")] } }),
    );
    command
        .arg(format!("--settings={own_settings}"))
        .args(flags(launch).iter().flat_map(Flag::arguments));

    keys.iter()
        .fold(&mut *command, |command, name| command.env_remove(name));
    if let ModelSource::Relayed(model, terms) = context.source {
        host_mode(command, &gateway.url, &gateway.token);
        let headers = format!(
            "{AGENT_HEADER}: {}\n{OPTIONS_HEADER}: {}",
            context.run,
            ascii_json(terms)
        );
        command
            .envs(MODEL_VARIABLES.map(|name| (name, model.alias())))
            .env("ANTHROPIC_CUSTOM_HEADERS", headers);
        command.arg(format!("--model={}", model.alias()));
    } else {
        scrub(command, &PARENT_PREFIXES);
        // Without `--model`, a resumed session would keep relay's.
        let model = context
            .model_id()
            .or_else(|| (*context.opening != SessionStart::New).then(settings::usual_model));
        let effort = context
            .config
            .backend(Backend::Claude)
            .effort
            .filter(|_| launch.options.effort.is_none());
        command
            .args(model.map(|it| format!("--model={it}")))
            .args(effort.map(|it| format!("--effort={it}")));
    }
    command.envs(&tuning);
    // Its commands read the user's shell start-up files, which may export the keys again, and then this one.
    command.env(
        ENV_FILE,
        secrets::script_that_unsets(&keys, environment::text(ENV_FILE).as_deref(), "")?,
    );
    if launch.levels_left() > 0 {
        command.env(environment::GATEWAY, serde_json::to_string(gateway)?);
    }
    Ok(Claude::new(launch, context, note))
}

/// The run's permissions and options as flags, but for its mode and its settings.
fn flags(launch: &WorkerConfig) -> Vec<Flag> {
    let WorkerConfig {
        permissions,
        options,
        ..
    } = launch;
    let mut flags = Vec::new();
    let tools = permissions
        .built_in_tools
        .as_deref()
        .or(permissions.tools.as_ref().map(Tools::names));
    if let Some(names) = tools {
        flags.push(Flag::new("--tools", [names.join(",")]));
    }
    for rule in &permissions.allowed {
        flags.push(Flag::new("--allowedTools", [rule]));
    }
    for rule in &permissions.denied {
        flags.push(Flag::new("--disallowedTools", [rule]));
    }
    for folder in &permissions.extra_folders {
        flags.push(Flag::new("--add-dir", [folder]));
    }
    if let Some(name) = options
        .worktree_name()
        .filter(|_| launch.folder() == launch.cwd)
    {
        flags.push(Flag::new("--worktree", [name]));
    }
    if let Some(effort) = &options.effort {
        flags.push(Flag::new("--effort", [effort]));
    }
    if let Some(agent_type) = &launch.agent_type {
        flags.push(Flag::new("--agent", [agent_type]));
    }
    let instructions = launch.instructions();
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

/// Each call is checked against the policy, but only a rule of Claude Code's own keeps a search or the sandbox out of a
/// file. And in a worktree, its own rules would miss the user's checkout.
fn unreadable(launch: &WorkerConfig) -> Vec<String> {
    let project = git::project_of(&launch.cwd);
    let policy = &launch.permissions.policy;
    let mut globs = policy.unreadable(launch.folder());
    if git::checkout_of(launch.folder()).is_some_and(|checkout| checkout != project) {
        let denied = settings::all(&project).flat_map(|it| it.permissions.deny);
        globs.extend(rules::on_reading(denied, &project));
        globs.extend(policy.unreadable(&project));
    }
    globs.iter().map(|glob| format!("Read(/{glob})")).collect()
}

/// Gives the permission mode, and what the caller should know if there is no sandbox.
fn confine(launch: &WorkerConfig, settings: &mut Value) -> (PermissionMode, Option<String>) {
    let committing =
        ["commit", "push", "switch", "stash"].map(|verb| format!("Bash(git {verb} *)"));
    merge(
        settings,
        json!({ "permissions": { "allow": ["Edit(./**)"], "deny": committing } }),
    );
    if let Some(obstacle) = sandbox::obstacle_for_claude() {
        merge(settings, json!({ "sandbox": { "enabled": false } }));
        return (
            PermissionMode::Default,
            Some(format!(
                "claude's sandbox cannot start ({obstacle}), so its shell commands become asks"
            )),
        );
    }
    let sandbox = json!({
        "enabled": true, "failIfUnavailable": true, "allowUnsandboxedCommands": false,
        "filesystem": { "denyWrite": [git::project_of(&launch.cwd).join(".git")] },
    });
    merge(
        settings,
        json!({ "sandbox": sandbox, "permissions": { "allow": ["Bash"] } }),
    );
    (PermissionMode::DontAsk, None)
}

fn opening(context: &TurnContext<'_>) -> Vec<String> {
    // Where it can, the session has one id, which `claude --resume` takes too.
    let new_id = || match transcripts::find(context.session) {
        None => format!("--session-id={}", context.session),
        Some(_) => format!("--session-id={}", uuid::Uuid::new_v4()),
    };
    match context.opening {
        SessionStart::New => vec![new_id()],
        SessionStart::Resume(id) => vec![format!("--resume={id}")],
        // The parent's recorded prompt describes Claude, and would shut out `--append-system-prompt`.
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

/// The caller's `--settings` with relay's over them: `claude` heeds only one such flag.
fn own_settings(
    launch: &WorkerConfig,
    keys: &[String],
    tuning: &BTreeMap<&str, String>,
) -> Result<Value> {
    let mut settings = launch.given_settings()?;
    // The `env` of the user's and the project's settings would undo the environment; this one wins over them.
    let env: Value = keys
        .iter()
        .map(|name| (name.as_str(), ""))
        .chain(tuning.iter().map(|(name, it)| (*name, &**it)))
        .collect();
    // A worker needs nothing of this plugin, and starts sooner without its mod.
    let copies = plugins::from_marketplace(PLUGIN)?
        .into_iter()
        .chain([plugins::in_skills_folder(PLUGIN)?]);
    let off: Value = copies.map(|plugin| (plugin.id, false)).collect();
    let own = json!({
        "env": env,
        "enabledPlugins": off,
        "worktree": { "baseRef": "head" },
        // Auto mode's classifier would be the endpoint, approving its own actions.
        "permissions": { "disableAutoMode": "disable" },
        "useAutoModeDuringPlan": false,
    });
    merge(&mut settings, own);
    Ok(settings)
}

/// Makes `claude` send its requests to `url` with `token`, and ignore the login, `apiKeyHelper`, and any address or
/// key in the environment or the settings.
pub fn host_mode(claude: &mut Command, url: &str, token: &str) {
    scrub(claude, secrets::account_prefixes(Backend::Claude));
    scrub(claude, &PARENT_PREFIXES);
    claude.envs(no_proxy_for_loopback()).envs([
        ("CLAUDE_CODE_PROVIDER_MANAGED_BY_HOST", "1"),
        ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
        ("ANTHROPIC_BASE_URL", url),
        ("ANTHROPIC_API_KEY", token),
    ]);
}

fn tuning(is_relayed: bool, levels_left: u32) -> BTreeMap<&'static str, String> {
    let fixed = RELAYED
        .into_iter()
        .filter(|_| is_relayed)
        .chain([("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", "1")]);
    let mut tuning: BTreeMap<_, _> = fixed
        .map(|(name, value)| (name, value.to_owned()))
        .collect();
    tuning.insert(
        "CLAUDE_CODE_MAX_SUBAGENT_SPAWN_DEPTH",
        levels_left.max(1).to_string(),
    );
    tuning.extend(no_proxy_for_loopback());
    tuning
}

/// The worker's own commands may need the user's proxy, but it must not come between `claude` and loopback.
fn no_proxy_for_loopback() -> [(&'static str, String); 2] {
    let direct = environment::text("no_proxy").or_else(|| environment::text("NO_PROXY"));
    let direct = direct.map_or("127.0.0.1".into(), |hosts| {
        if hosts == "*" {
            hosts
        } else {
            format!("{hosts},127.0.0.1")
        }
    });
    [("NO_PROXY", direct.clone()), ("no_proxy", direct)]
}

/// Objects are merged and lists joined, as Claude Code does with its settings.
fn merge(settings: &mut Value, over: Value) {
    match (settings, over) {
        (Value::Object(fields), Value::Object(over)) => {
            over.into_iter()
                .for_each(|(name, value)| merge(fields.entry(name).or_insert(Value::Null), value));
        }
        (Value::Array(items), Value::Array(more)) => items.extend(more),
        (settings, over) => *settings = over,
    }
}
