//! The policy that takes from Gemini the tools that a run may not have.
//!
//! It only denies: a rule that allowed or asked would overrule the user's own denials.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use indexmap::IndexSet;
use serde_json::json;

use crate::backend::access::cannot_hide;
use crate::backend::{Access, Cause, Decision, Failure};
use crate::config::Backend;
use crate::os::files;
use crate::permissions::ToolCall;
use crate::permissions::policy::Rule;

/// Leaving plan mode switches approvals off, and a subagent acts without asking or being seen.
const ALWAYS_DENIED: [&str; 3] = ["enter_plan_mode", "exit_plan_mode", "invoke_agent"];

/// With a policy here, Gemini ignores the one on its command line.
const SYSTEM_POLICIES: &str = if cfg!(target_os = "macos") {
    "/Library/Application Support/GeminiCli/policies"
} else {
    "/etc/gemini-cli/policies"
};

pub fn check(access: &Access) -> Result<(), Failure> {
    let has_system_policy = Path::new(SYSTEM_POLICIES)
        .read_dir()
        .is_ok_and(|mut entries| entries.next().is_some());
    if has_system_policy && denied(access).len() > ALWAYS_DENIED.len() {
        let why = format!(
            "cannot be kept to this run's tools while {SYSTEM_POLICIES} has a policy; use another model"
        );
        return Err(Cause::Unfit.because(why));
    }
    // It reads nothing outside its folders without asking.
    let is_within_reach = |glob: &&String| {
        let fixed = Path::new(glob.split(['*', '?', '[', '{']).next().unwrap_or_default());
        access.folders.iter().any(|folder| {
            fixed.starts_with(folder)
                || folder
                    .to_string_lossy()
                    .starts_with(&*fixed.to_string_lossy())
        })
    };
    access
        .unreadable
        .iter()
        .rfind(is_within_reach)
        .map_or(Ok(()), |glob| Err(cannot_hide(Backend::Gemini, glob)))
}

fn denied(access: &Access) -> Vec<&'static str> {
    let by_limit: [(bool, &[&str]); 5] = [
        (
            access.edits == Decision::Deny,
            &["write_file", "replace", "save_memory"],
        ),
        (access.commands == Decision::Deny, &["run_shell_command"]),
        (access.fetching == Decision::Deny, &["web_fetch"]),
        (!access.may_search, &["google_web_search"]),
        (access.others == Decision::Deny, &["discovered_tool_*"]),
    ];
    let withheld = by_limit
        .into_iter()
        .filter(|(is_withheld, _)| *is_withheld)
        .flat_map(|(_, tools)| tools);
    ALWAYS_DENIED.iter().chain(withheld).copied().collect()
}

/// It runs the commands that only read without asking, so it has to deny these by itself.
fn denied_starts(access: &Access) -> impl Iterator<Item = &str> {
    let starts = access
        .denied_commands
        .iter()
        .filter_map(|it| it.split('*').next());
    starts
        .map(|it| it.trim_end_matches([' ', ':']))
        .filter(|it| !it.is_empty())
}

/// The rules by which it may have denied a command. It says neither which, nor what the command was.
pub fn suspects(access: &Access) -> IndexSet<String> {
    let own = |start| {
        access
            .check(&ToolCall::command(start), Decision::Allow)
            .policy_rule()
    };
    denied_starts(access)
        .map(|start| {
            own(start).map_or_else(|| format!("the rule against `{start}`"), Rule::describe)
        })
        .collect()
}

/// Gemini passes over one that it cannot read.
pub fn file(access: &Access) -> Result<PathBuf> {
    let rule = |about: String| format!("[[rule]]\n{about}\ndecision = \"deny\"\npriority = 999\n");
    let commands = denied_starts(access).map(|it| {
        format!(
            "toolName = \"run_shell_command\"\ncommandPrefix = {}",
            json!(it)
        )
    });
    let policy: String = [format!("toolName = {}", json!(denied(access)))]
        .into_iter()
        .chain(commands)
        .map(rule)
        .collect();
    let path = files::write_cached(&policy, "toml")?;
    ensure!(
        !path.to_string_lossy().contains(','),
        "gemini cannot read a path with a comma; set RELAY_HOME to another"
    );
    Ok(path)
}
