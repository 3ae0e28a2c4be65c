//! Translating between Codex's tool calls and relay's asks, which are in Claude Code's terms.

use std::fmt::Write;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::messages::{CommandApproval, Item, McpToolCall, Patch};
use crate::backend::access::PermissionRequest;
use crate::backend::rpc::RequestId;
use crate::permissions::{Access, Decision};
use crate::store::Answer;
use crate::types::action;

const SHELLS: [&str; 3] = ["sh", "bash", "zsh"];
/// A shell in any other folder could be the model's own program.
const SHELL_FOLDERS: [&str; 5] = [
    "/bin",
    "/usr/bin",
    "/usr/local/bin",
    "/opt/homebrew/bin",
    "/run/current-system/sw/bin",
];

/// A request that waits for an answer, as [`crate::backend::Event::Asks`] carries it.
#[derive(Serialize, Deserialize)]
pub struct OpenRequest {
    pub id: RequestId,
    pub form: ResponseForm,
}

/// The form of the result that a request expects.
#[derive(Serialize, Deserialize)]
pub enum ResponseForm {
    Decision,
    /// The rights that are granted, out of these.
    Permissions(Value),
    Elicitation,
    /// An answer for each of the questions with these ids.
    Answers(Vec<String>),
}

impl ResponseForm {
    /// Words an answer as the request's result.
    pub fn fill(self, answer: &Answer) -> Value {
        let is_allowed = *answer == Answer::Allow;
        let decision = if is_allowed { "accept" } else { "decline" };
        match self {
            Self::Decision => json!({ "decision": decision }),
            Self::Elicitation => json!({ "action": decision, "content": {} }),
            Self::Permissions(requested) => {
                let granted = if is_allowed { requested } else { json!({}) };
                json!({ "permissions": granted, "scope": "turn" })
            }
            Self::Answers(ids) => {
                let mut answers = Map::new();
                if let Answer::Replies { replies } = answer {
                    for (id, reply) in ids.into_iter().zip(replies) {
                        answers.insert(id, json!({ "answers": [reply] }));
                    }
                }
                json!({ "answers": answers })
            }
        }
    }
}

/// Describes an item in a few words, if it is a tool call.
pub fn summary(item: &Item) -> Option<String> {
    Some(match item {
        Item::Message(_) => return None,
        Item::Command { command } => action("Bash", &json!({ "command": without_shell(command) })),
        Item::Patch(patch) => action("Edit", &json!({ "file_path": patch.paths().join(", ") })),
        Item::McpTool(call) => action(&call.name(), &call.arguments),
        Item::WebSearch { query } => action("WebSearch", &json!({ "query": query })),
    })
}

pub fn command(access: &Access, approval: &CommandApproval) -> PermissionRequest {
    PermissionRequest {
        tool: "Bash".into(),
        input: json!({
            "command": approval.command.as_deref().map(without_shell),
            "folder": approval.cwd,
            "network": approval.network_approval_context,
            "sandbox": "off",
        }),
        by_kind: access.commands,
    }
}

/// A patch that Codex has not shown is denied.
pub fn patch(access: &Access, patch: Option<&Patch>) -> PermissionRequest {
    let paths = patch.map_or_default(Patch::paths);
    let mut diff = String::new();
    for change in patch.iter().flat_map(|patch| &patch.changes) {
        let kind = &change.kind.name;
        _ = write!(diff, "{kind} {}\n{}", change.path, change.diff);
    }
    let decisions = paths.iter().map(|path| access.to_edit(Path::new(path)));
    PermissionRequest {
        tool: "Edit".into(),
        by_kind: decisions.max().unwrap_or(Decision::Deny),
        input: json!({
            "file_path": paths.join(", "),
            "diff": diff,
            "paths": (paths.len() > 1).then_some(&paths),
        }),
    }
}

pub fn sandbox(access: &Access, permissions: Value) -> PermissionRequest {
    PermissionRequest {
        tool: "Sandbox".into(),
        input: permissions,
        by_kind: access.commands.max(access.edits),
    }
}

pub fn mcp_tool(access: &Access, call: McpToolCall) -> PermissionRequest {
    PermissionRequest {
        tool: call.name(),
        input: call.arguments,
        by_kind: access.others,
    }
}

/// A command without the `/bin/bash -c` that Codex puts around it.
fn without_shell(command: &str) -> String {
    let is_system_shell = |path: &str| {
        path.rsplit_once('/')
            .is_some_and(|(folder, name)| SHELL_FOLDERS.contains(&folder) && SHELLS.contains(&name))
    };
    match shlex::split(command).as_deref() {
        Some([shell, flag, script])
            if is_system_shell(shell) && (flag == "-c" || flag == "-lc") =>
        {
            script.clone()
        }
        _ => command.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_shell_of_the_systems_is_left_out_of_a_command() {
        for (shell, is_left_out) in [
            ("/bin/zsh", true),
            ("/usr/bin/bash", true),
            ("/bin/../tmp/sh", false),
            ("./sh", false),
            ("/bin/ssh", false),
        ] {
            let command = without_shell(&format!("{shell} -c 'ls -a'"));
            assert_eq!(command == "ls -a", is_left_out, "{shell}");
        }
    }
}
