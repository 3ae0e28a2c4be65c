//! The policy that takes from Gemini the tools that a run may not have.
//!
//! It only denies: a rule that allowed or asked would overrule the user's own denials.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use indexmap::IndexSet;
use serde_json::json;

use crate::backend::access::cannot_hide;
use crate::backend::{Cause, Failure};
use crate::config::Backend;
use crate::os::files;
use crate::permissions::policy::Rule;
use crate::permissions::{Access, Decision, ToolCall};

/// Leaving plan mode switches approvals off, and a subagent acts without asking or being seen.
const ALWAYS_DENIED: [&str; 3] = ["enter_plan_mode", "exit_plan_mode", "invoke_agent"];

/// With a policy here, Gemini ignores the one on its command line.
const SYSTEM_POLICIES: &str = if cfg!(target_os = "macos") {
    "/Library/Application Support/GeminiCli/policies"
} else {
    "/etc/gemini-cli/policies"
};

/// Fails if no policy could keep Gemini to the run's limits.
pub fn check(access: &Access) -> Result<(), Failure> {
    let has_system_policy = Path::new(SYSTEM_POLICIES)
        .read_dir()
        .is_ok_and(|mut entries| entries.next().is_some());
    if has_system_policy && !withheld_tools(access).is_empty() {
        return Err(Failure::new(
            Cause::Unfit,
            format!(
                "cannot be kept to this run's tools while {SYSTEM_POLICIES} has a policy; use \
             another model"
            ),
        ));
    }
    // Gemini reads nothing outside its folders without asking.
    let is_within_reach = |glob: &&String| {
        let fixed_start = glob.split(['*', '?', '[', '{']).next().unwrap_or_default();
        access.folders.iter().any(|folder| {
            Path::new(fixed_start).starts_with(folder)
                || folder.to_string_lossy().starts_with(fixed_start)
        })
    };
    match access.unreadable.iter().rfind(is_within_reach) {
        Some(glob) => Err(cannot_hide(Backend::Gemini, glob)),
        None => Ok(()),
    }
}

/// Saves the policy, and gives its path.
pub fn write(access: &Access) -> Result<PathBuf> {
    let tools = [ALWAYS_DENIED.to_vec(), withheld_tools(access)].concat();
    let mut policy = deny_rule(&format!("toolName = {}", json!(tools)));
    for prefix in denied_prefixes(access) {
        let prefix = json!(prefix);
        policy += &deny_rule(&format!(
            "toolName = \"run_shell_command\"\ncommandPrefix = {prefix}"
        ));
    }
    let path = files::write_cached(&policy, "toml")?;
    // Gemini passes over a policy that it cannot read.
    ensure!(
        !path.to_string_lossy().contains(','),
        "gemini cannot read a path with a comma; set RELAY_HOME to another"
    );
    Ok(path)
}

/// The rules by which Gemini may have denied a command. It says neither which rule that was, nor
/// which command.
pub fn rules_against_commands(access: &Access) -> IndexSet<String> {
    let describe = |prefix| {
        let ruling = access.check(&ToolCall::command(prefix), Decision::Allow);
        let rule = ruling.policy_rule();
        rule.map_or_else(|| format!("the rule against `{prefix}`"), Rule::describe)
    };
    denied_prefixes(access).map(describe).collect()
}

fn deny_rule(conditions: &str) -> String {
    format!("[[rule]]\n{conditions}\ndecision = \"deny\"\npriority = 999\n")
}

/// The tools that this run's limits take away.
fn withheld_tools(access: &Access) -> Vec<&'static str> {
    let mut tools = Vec::new();
    if access.edits == Decision::Deny {
        tools.extend(["write_file", "replace", "save_memory"]);
    }
    if access.commands == Decision::Deny {
        tools.push("run_shell_command");
    }
    if access.fetching == Decision::Deny {
        tools.push("web_fetch");
    }
    if !access.may_search {
        tools.push("google_web_search");
    }
    if access.others == Decision::Deny {
        tools.push("discovered_tool_*");
    }
    tools
}

/// The beginnings of the denied commands. Gemini runs a command that only reads without asking, so
/// it has to deny these by itself.
fn denied_prefixes(access: &Access) -> impl Iterator<Item = &str> {
    let patterns = access.denied_commands.iter();
    patterns
        .filter_map(|pattern| pattern.split('*').next())
        .map(|prefix| prefix.trim_end_matches([' ', ':']))
        .filter(|prefix| !prefix.is_empty())
}
