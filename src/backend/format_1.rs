//! Reading a worker's config as store format 1 saved it, with its permissions as `claude`'s flags.

use std::path::PathBuf;

use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;

use super::{RunFlags, Thread, WorkerConfig};
use crate::config::Tools;
use crate::permissions::policy::Policy;
use crate::permissions::{Flag, PermissionMode, Permissions};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Saved {
    cwd: PathBuf,
    flags: Vec<Flag>,
    agent_type: Option<String>,
    tools: Option<Tools>,
    bare: bool,
    chain: Vec<String>,
    worktree: Option<PathBuf>,
    depth: u32,
    max_depth: u32,
    is_for_claude: bool,
    may_edit: bool,
    is_confined: bool,
    needs_server: bool,
    policy: Policy,
    thread: Option<Thread>,
}

pub fn read(json: Value) -> Result<WorkerConfig> {
    let mut saved: Saved = serde_json::from_value(json)?;
    // A mistyped mode was saved as it was typed, and granted nothing.
    for flag in &mut saved.flags {
        let is_known = |name: &String| PermissionMode::named(name).is_ok();
        if flag.name == "--permission-mode" && !flag.values.iter().all(is_known) {
            flag.values = vec![PermissionMode::Default.to_string()];
        }
    }
    let flags = RunFlags::parse(saved.flags)?;
    Ok(WorkerConfig {
        cwd: saved.cwd,
        permissions: Permissions {
            may_edit: saved.may_edit,
            is_confined: saved.is_confined,
            obeys_claude_settings: saved.is_for_claude,
            tools: saved.tools,
            policy: saved.policy,
            ..flags.permissions
        },
        options: flags.options,
        agent_type: saved.agent_type,
        bare: saved.bare,
        chain: saved.chain,
        worktree: saved.worktree,
        depth: saved.depth,
        max_depth: saved.max_depth,
        needs_server: saved.needs_server,
        thread: saved.thread,
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::backend::flags::tests::parse;
    use crate::permissions::{Decision, ToolCall};

    #[test]
    fn saved_flags_become_the_same_permissions_as_typed_ones() {
        let flag = |name, values: &[&str]| json!({ "name": name, "values": values });
        let saved = json!({ "flags": [
            flag("--permission-mode", &["auto"]),
            flag("--permission-mode", &["acceptEdits"]),
            flag("--tools", &["Bash,Read", "Edit"]),
            flag("--allowedTools", &["Bash(git log *) Read(./**)"]),
            flag("--disallowedTools", &["Bash(rm *)"]),
            flag("--disallowedTools", &["WebFetch"]),
            flag("--add-dir", &["../lib"]),
            flag("--worktree", &["fix"]),
            flag("--max-turns", &["9"]),
            flag("--bare", &[]),
        ] });
        let typed = parse(
            "--permission-mode=acceptEdits --tools=Bash,Read,Edit --add-dir=../lib --bare \
             '--allowedTools=Bash(git log *),Read(./**)' '--disallowedTools=Bash(rm *),WebFetch' \
             --worktree=fix --max-turns=9",
        );
        let worker = read(saved).unwrap();
        assert_eq!(worker.permissions, typed.permissions);
        assert_eq!(worker.options, typed.options);
    }

    #[test]
    fn a_saved_policy_and_tool_limit_still_rule() {
        let rule = json!({
            "name": "push", "decision": "escalate", "reason": null,
            "tools": [], "commands": ["git push *"], "paths": [],
        });
        let saved = json!({
            "tools": ["Bash"], "is_for_claude": true, "is_confined": true,
            "policy": { "rules": [rule], "version": null },
        });
        let permissions = read(saved).unwrap().permissions;
        let decide = |call| {
            permissions
                .check(&call, "/p".as_ref(), Decision::Allow)
                .decision
        };
        assert_eq!(decide(ToolCall::command("git push")), Decision::Ask);
        assert_eq!(decide(ToolCall::read("a".as_ref())), Decision::Deny);
        assert!(permissions.obeys_claude_settings);
        assert!(permissions.is_confined);
    }
}
