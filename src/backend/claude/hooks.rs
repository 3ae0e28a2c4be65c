//! relay as `claude`'s hook, before and after each tool call.

use std::path::PathBuf;
use std::sync::Arc;

use serde_json::{Value, json};

use super::messages::BeforeTool;
use crate::backend::Denial;
use crate::permissions::{Decision, Permissions, Ruling, Source, ToolCall};
use crate::secrets::{self, Findings, Secrets};
use crate::types::action;

/// What a worker's tool calls are checked against.
pub struct Hooks {
    pub permissions: Permissions,
    pub folder: PathBuf,
    pub secrets: Arc<Secrets>,
    /// Whether the worker's requests pass through the gateway, which masks them.
    pub is_relayed: bool,
}

/// The outcome of the check before a tool call.
pub struct Checked {
    /// The hook's output.
    pub output: Value,
    /// Set if a rule of the policy denied the call.
    pub denial: Option<Denial>,
}

impl Hooks {
    /// The `hooks` of the `initialize` request.
    pub fn registration(&self) -> Value {
        let mut hooks = json!({ "PreToolUse": [{ "hookCallbackIds": ["relay"] }] });
        if !self.is_relayed {
            hooks["PostToolUse"] = json!([{ "hookCallbackIds": ["relay-output"] }]);
        }
        hooks
    }

    /// Checks a call. With no objection, it goes on to `claude`'s own permission check.
    pub fn before_tool(&self, hook: &BeforeTool) -> Checked {
        let mut call = ToolCall::new(&hook.tool_name, &hook.tool_input);
        if call.command.is_some() {
            // An earlier command may have changed its folder.
            call.folder = Some(hook.cwd.clone());
        }
        // `claude` makes its own check afterwards, so the baseline here objects to nothing.
        let ruling = self.permissions.check(&call, &self.folder, Decision::Allow);
        let output = match self.objection(hook, &ruling) {
            Some((decision, reason)) => json!({ "hookSpecificOutput": {
                "hookEventName": "PreToolUse",
                "permissionDecision": decision,
                "permissionDecisionReason": reason,
            } }),
            None => json!({}),
        };
        let denial = match ruling.policy_rule() {
            Some(rule) if ruling.decision == Decision::Deny => Some(Denial {
                action: action(&hook.tool_name, &hook.tool_input),
                rule: Some(rule.describe()),
            }),
            _ => None,
        };
        Checked { output, denial }
    }

    /// The decision and its reason, unless the call may go on.
    fn objection(&self, hook: &BeforeTool, ruling: &Ruling<'_>) -> Option<(Decision, String)> {
        if ruling.source == Source::ToolLimit {
            // `--tools` alone would leave the MCP tools.
            return Some((Decision::Deny, "This agent may not use this tool.".into()));
        }
        let mask = || {
            if self.is_relayed {
                self.secrets.current_mask()
            } else {
                self.secrets.key_mask().into()
            }
        };
        let tool = &hook.tool_name;
        let loss = secrets::objection(tool, &hook.tool_input, &self.folder, &self.secrets, mask);
        if let Some(loss) = loss {
            return Some((Decision::Deny, loss));
        }
        match ruling.decision {
            Decision::Allow => None,
            Decision::Ask => Some((Decision::Ask, ruling.source.to_string())),
            Decision::Deny => Some((Decision::Deny, format!("Denied by {}", ruling.source))),
        }
    }

    /// The hook's output, which takes the keys out of a tool's. On `claude`'s own login no gateway
    /// masks what it reads, and a file may hold another provider's key.
    pub fn after_tool(&self, mut tool_output: Value) -> Value {
        let mut findings = Findings::default();
        let mask = self.secrets.key_mask();
        mask.hide_in(&mut tool_output, &mut findings);
        if findings.kept_back.is_empty() {
            return json!({});
        }
        json!({ "hookSpecificOutput": {
            "hookEventName": "PostToolUse",
            "updatedToolOutput": tool_output,
        } })
    }
}

/// The output of a hook whose input could not be read. It suits either hook.
pub fn block() -> Value {
    json!({ "continue": false, "decision": "block", "reason": "relay cannot check this call." })
}
