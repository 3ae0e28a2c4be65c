//! The environment variables that relay acts on.

use std::env;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

/// Set by Claude Code for the commands that it runs.
pub const INSIDE_CLAUDE_CODE: &str = "CLAUDECODE";
/// Set by the mod: the session whose Agent calls it has.
pub const MOD_SESSION: &str = "RELAY_MOD_SESSION";
/// Set for a worker: the id of its run.
pub const RUN: &str = "RELAY_RUN";
/// Set for a worker that may delegate: the gateway that its own runs use, since it has no keys.
pub const GATEWAY: &str = "RELAY_GATEWAY";
/// Set for the MCP server that a supervisor starts for its worker.
pub const FOR_WORKER: &str = "RELAY_FOR_WORKER";
/// Sets the token of the server's HTTP API, with which asks can be answered.
pub const HTTP_TOKEN: &str = "TASK_RELAY_HTTP_TOKEN";
/// Names another file for the store.
pub const SQLITE: &str = "TASK_RELAY_SQLITE_URL";
/// Set by the hook for a command that it has put to the person.
pub const APPROVAL: &str = "RELAY_APPROVAL";

/// A variable's value without surrounding space; a blank one counts as unset.
pub(crate) fn text(name: &str) -> Option<String> {
    env::var(name)
        .ok()
        .map(|value| value.trim().to_owned())
        .filter(|value| !value.is_empty())
}

/// Whether a variable is set to a word for yes.
pub(crate) fn is_on(name: &str) -> bool {
    text(name)
        .is_some_and(|value| ["1", "true", "yes", "on"].contains(&value.to_lowercase().as_str()))
}

pub(crate) fn path(name: &str) -> Option<PathBuf> {
    env::var_os(name)
        .filter(|value| !value.is_empty())
        .map(PathBuf::from)
}

/// Whether Claude Code can run a command in the background.
pub(crate) fn has_background_tasks() -> bool {
    !is_on("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS")
}

/// How long a Bash command can count on not being killed.
///
/// At its time-out, Claude Code (2.1.358) moves a command to the background for ten more minutes.
/// Where there is no background, it kills it.
pub(crate) fn bash_time_limit() -> Duration {
    if has_background_tasks() {
        return Duration::from_mins(10);
    }
    number("BASH_DEFAULT_TIMEOUT_MS").map_or(Duration::from_mins(2), Duration::from_millis)
}

/// The most output that Claude Code shows a model from one command.
pub(crate) fn bash_output_limit() -> usize {
    number("BASH_MAX_OUTPUT_LENGTH").unwrap_or(30_000)
}

fn number<T: FromStr>(name: &str) -> Option<T> {
    text(name)?.parse().ok()
}
