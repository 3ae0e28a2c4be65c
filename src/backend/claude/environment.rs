//! The environment of `claude -p`. On one of relay's models, it can reach the gateway and nothing
//! of the user's account.
//!
//! Measured on Claude Code 2.1.358. Several of these variables are not in its `--help`.

use std::collections::BTreeMap;
use std::process::Command;

use anyhow::Result;

use crate::backend::secrets;
use crate::config::{Backend, Model};
use crate::gateway::{AGENT_HEADER, Address, OPTIONS_HEADER};
use crate::os::environment;
use crate::routing::RouteOptions;
use crate::text::ascii_json;
use crate::types::RunId;

/// The variables of a worker whose requests go to the gateway.
const RELAYED: [(&str, &str); 9] = [
    ("CLAUDE_CODE_ATTRIBUTION_HEADER", "0"),
    ("CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS", "1"),
    (
        "CLAUDE_CODE_EXTRA_BODY",
        r#"{"metadata":{"user_id":"relay"}}"#,
    ),
    // The gateway says when to compact, since only it knows which model of a chain is in use.
    ("CLAUDE_CODE_MAX_CONTEXT_TOKENS", "10000000"),
    // The gateway retries, and marks its errors as final. This is only for an answer that breaks
    // off part-way.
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

/// Names a script that `claude` runs before each shell command.
const ENV_FILE: &str = "CLAUDE_ENV_FILE";

const MODEL_VARIABLES: [&str; 5] = [
    "ANTHROPIC_DEFAULT_FABLE_MODEL",
    "ANTHROPIC_DEFAULT_HAIKU_MODEL",
    "ANTHROPIC_DEFAULT_OPUS_MODEL",
    "ANTHROPIC_DEFAULT_SONNET_MODEL",
    "CLAUDE_CODE_SUBAGENT_MODEL",
];

/// Makes `claude` send its requests to `url` with `token`, and ignore the login, `apiKeyHelper`,
/// and any address or key in the environment or the settings.
pub fn host_mode(claude: &mut Command, url: &str, token: &str) {
    secrets::remove_login(claude, Backend::Claude);
    secrets::remove_parent_session(claude);
    claude.envs(no_proxy_for_loopback()).envs([
        ("CLAUDE_CODE_PROVIDER_MANAGED_BY_HOST", "1"),
        ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
        ("ANTHROPIC_BASE_URL", url),
        ("ANTHROPIC_API_KEY", token),
    ]);
}

/// Sends each of the worker's requests, and its subagents', to `model` through the gateway.
pub fn route_to_gateway(
    claude: &mut Command,
    gateway: &Address,
    run: &RunId,
    model: &Model,
    options: &RouteOptions,
) {
    host_mode(claude, &gateway.url, &gateway.token);
    let options = ascii_json(options);
    let headers = format!("{AGENT_HEADER}: {run}\n{OPTIONS_HEADER}: {options}");
    claude
        .envs(MODEL_VARIABLES.map(|name| (name, model.alias())))
        .env("ANTHROPIC_CUSTOM_HEADERS", headers);
}

/// Keeps `keys` from the worker's commands. They read the user's shell start-up files, which may
/// export the keys again, and then this script.
pub fn unset_in_commands(claude: &mut Command, keys: &[String]) -> Result<()> {
    let users_script = environment::text(ENV_FILE);
    let script = secrets::script_that_unsets(keys, users_script.as_deref(), "")?;
    claude.env(ENV_FILE, script);
    Ok(())
}

/// The variables that set how the worker behaves. None of them is secret.
pub fn tuning(is_relayed: bool, levels_left: u32) -> BTreeMap<&'static str, String> {
    let mut tuning = BTreeMap::from(no_proxy_for_loopback());
    if is_relayed {
        tuning.extend(RELAYED.map(|(name, value)| (name, value.to_owned())));
    }
    tuning.insert("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", "1".into());
    tuning.insert(
        "CLAUDE_CODE_MAX_SUBAGENT_SPAWN_DEPTH",
        levels_left.max(1).to_string(),
    );
    tuning
}

/// The worker's own commands may need the user's proxy, but it must not come between `claude` and
/// loopback.
fn no_proxy_for_loopback() -> [(&'static str, String); 2] {
    let users_hosts = environment::text("no_proxy").or_else(|| environment::text("NO_PROXY"));
    let hosts = match users_hosts {
        None => "127.0.0.1".into(),
        Some(hosts) if hosts == "*" => hosts,
        Some(hosts) => format!("{hosts},127.0.0.1"),
    };
    [("NO_PROXY", hosts.clone()), ("no_proxy", hosts)]
}
