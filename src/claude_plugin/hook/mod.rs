//! The PreToolUse hook. It never blocks a call by failing: on any fault of its own, the call goes on with a notice.

mod agent;
mod bash;

use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::{Value, json};

pub use self::bash::{Reader, Reading};
use crate::config::ASK;
use crate::runs::CallToken;
use crate::text::one_line;

#[derive(Debug, Deserialize)]
struct Input {
    session_id: String,
    cwd: PathBuf,
    #[serde(default)]
    permission_mode: String,
    /// Set inside a subagent.
    agent_id: Option<String>,
    #[serde(default)]
    tool_use_id: String,
    tool_name: String,
    tool_input: Value,
}

enum Verdict {
    None,
    /// Only for asking, which grants nothing, and needs no prompt of its own. A deny rule still holds.
    Allow,
    Ask {
        reason: String,
        updated: Value,
    },
    Deny(String),
    /// The call goes on, and the user is told this.
    Remark(String),
}

/// The hook's output for its input, if it has anything to say.
pub async fn respond(input: &[u8], read: Reader) -> Option<Value> {
    let mut fields = match decide(input, read).await {
        Ok(Verdict::None) => return None,
        Ok(Verdict::Ask { reason, updated }) => {
            json!({ "permissionDecision": "ask", "permissionDecisionReason": reason, "updatedInput": updated })
        }
        Ok(Verdict::Remark(text)) => {
            return Some(json!({ "systemMessage": format!("[relay] {}", one_line(&text, 1000)) }));
        }
        Ok(Verdict::Allow) => json!({ "permissionDecision": "allow" }),
        Ok(Verdict::Deny(reason)) => {
            json!({ "permissionDecision": "deny", "permissionDecisionReason": reason })
        }
        Err(error) => return Some(notice(&error)),
    };
    fields["hookEventName"] = "PreToolUse".into();
    Some(json!({ "hookSpecificOutput": fields }))
}

/// Tells both the user and Claude, and decides nothing.
pub fn notice(error: &anyhow::Error) -> Value {
    let text = format!(
        "[relay] not relayed: {}",
        one_line(&format!("{error:#}"), 600)
    );
    json!({ "systemMessage": text, "hookSpecificOutput": { "hookEventName": "PreToolUse", "additionalContext": text } })
}

async fn decide(input: &[u8], read: Reader) -> Result<Verdict> {
    let input: Input =
        serde_json::from_slice(input).context("the hook's input is not what Claude Code sends")?;
    match input.tool_name.as_str() {
        "Agent" | "Task" => agent::respond(&input).await,
        "Bash" => bash::respond(&input, read),
        name if name.starts_with("mcp__") => {
            CallToken::leave(
                &input.tool_use_id,
                input.session_id,
                &input.permission_mode,
                input.agent_id,
            )?;
            Ok(if name == ASK {
                Verdict::Allow
            } else {
                Verdict::None
            })
        }
        _ => Ok(Verdict::None),
    }
}
