//! The request that opens a Codex thread within a run's limits, whatever the user's config allows.

use std::collections::HashSet;

use serde_json::{Map, Value, json};

use super::messages::{OpenedThread, RESUME_THREAD, START_THREAD};
use super::profile::Profile;
use super::user_config::UserConfig;
use crate::backend::{Cause, Failure, SessionStart};
use crate::permissions::{Access, Decision, SERVER};

/// A profile of the user's with the same name would be merged into ours.
const PROFILE: &str = "task-relay-run";
/// These keep a shell from reading the user's start-up files, which may export keys. Bash reads
/// `.bashrc` even for a single command if it is the first shell and its input is a socket, as in
/// Codex's sandbox.
const NO_START_UP_FILES: [(&str, &str); 3] =
    [("SHLVL", "2"), ("BASH_ENV", ""), ("ZDOTDIR", "/dev/null")];
const SECONDS_IN_A_DAY: u32 = 24 * 60 * 60;

/// What is known of a thread before Codex has said what the user's config holds.
pub struct ThreadSetup {
    pub start: SessionStart,
    pub model: Option<String>,
    /// The command that leads to the run's MCP server, if it has one.
    pub server: Option<Vec<String>>,
    pub may_delegate: bool,
    pub profile: Profile,
    /// The variables that Codex's commands must not see.
    pub hidden_variables: Vec<String>,
    /// The names of the variables that have a value in relay's environment.
    pub set_variables: HashSet<String>,
}

impl ThreadSetup {
    /// Gives the request's method and parameters.
    pub fn request(&self, access: &Access, user_config: &UserConfig) -> (&'static str, Value) {
        let mut params = json!({
            "model": self.model,
            "approvalPolicy": approval_policy(access),
            // Otherwise a model may be set to do the approving.
            "approvalsReviewer": "user",
            "config": self.config(access, user_config),
        });
        // Given a `cwd`, a new thread would mark the folder as trusted in the user's config. It
        // takes the process's.
        let SessionStart::Resume(id) = &self.start else {
            return (START_THREAD, params);
        };
        params["threadId"] = json!(id);
        params["cwd"] = json!(access.folders[0]);
        params["excludeTurns"] = true.into();
        (RESUME_THREAD, params)
    }

    /// The settings that take the place of the user's.
    fn config(&self, access: &Access, user_config: &UserConfig) -> Value {
        let profile = self.profile.with_denials(user_config.denied_paths());
        let mut config = json!({
            "default_permissions": PROFILE,
            format!("permissions.{PROFILE}"): profile,
            "mcp_servers": self.servers(access, user_config),
            "shell_environment_policy.set": self.shell_variables(user_config),
            // Either would bring back the keys that the user's profile exports.
            "allow_login_shell": false,
            "features.shell_snapshot": false,
            "features.unbounded_connection_retries": false,
        });
        if !self.may_delegate {
            config["agents.enabled"] = false.into();
        }
        if !access.may_search {
            config["web_search"] = "disabled".into();
        }
        if access.others == Decision::Deny {
            config["features.apps"] = false.into();
            config["features.plugins"] = false.into();
        }
        config
    }

    fn shell_variables(&self, user_config: &UserConfig) -> Value {
        let hidden = self.hidden_variables.iter().map(String::as_str);
        let blanked = hidden
            .chain(user_config.key_variable())
            .filter(|name| self.set_variables.contains(*name))
            .map(|name| (name, ""));
        blanked.chain(NO_START_UP_FILES).collect()
    }

    fn servers(&self, access: &Access, user_config: &UserConfig) -> Map<String, Value> {
        let mut servers = Map::new();
        for name in user_config.server_names() {
            if access.others == Decision::Deny || name == SERVER {
                servers.insert(name.into(), json!({ "enabled": false }));
            }
        }
        if let Some([program, args @ ..]) = self.server.as_deref() {
            let server = json!({
                "command": program,
                "args": args,
                "enabled": true,
                "required": true,
                // The server holds the worker to its own tasks and runs.
                "default_tools_approval_mode": "approve",
                "tool_timeout_sec": SECONDS_IN_A_DAY,
            });
            servers.insert(SERVER.into(), server);
        }
        servers
    }
}

/// Under `on-request`, one of the user's rules could let a command out of the sandbox with nobody
/// asked.
fn approval_policy(access: &Access) -> &'static str {
    if access.is_settled() {
        "never"
    } else {
        "on-request"
    }
}

/// Fails if the thread lacks the limits that were asked for. An organization's requirements can
/// overrule them.
pub fn check_opened(access: &Access, opened: &OpenedThread) -> Result<(), Failure> {
    let is_confined = match opened.sandbox.as_ref().map(|sandbox| sandbox.kind.as_str()) {
        Some("readOnly") => true,
        Some("workspaceWrite") => access.may_write_in_sandbox,
        _ => false,
    };
    let profile = opened.active_permission_profile.as_ref();
    let has_profile = profile.is_some_and(|profile| profile.id == PROFILE);
    if is_confined && has_profile && opened.approvals_reviewer.as_deref() == Some("user") {
        return Ok(());
    }
    Err(Failure::new(
        Cause::Unfit,
        format!(
            "did not take the sandbox that this run needs, and has {}; update it, or use `claude`",
            json!(opened.sandbox)
        ),
    ))
}
