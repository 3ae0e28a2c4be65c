//! The PreToolUse hook. It never blocks a call by failing: on any fault of its own, the call goes
//! on with a notice.

mod agent;
mod bash;

use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub use self::bash::{Reader, Reading};
use crate::config::ASK;
use crate::permissions::Decision;
use crate::runs::CallToken;
use crate::text::one_line;

/// What Claude Code sends the hook.
#[derive(Debug, Deserialize)]
struct HookEvent {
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

/// What the hook has to say of a call.
enum Response {
    Nothing,
    /// The call goes on, and the user is told this.
    Remark(String),
    Decide(Decided),
}

/// A decision, as Claude Code reads it.
#[derive(Serialize)]
#[serde(tag = "hookEventName", rename = "PreToolUse", rename_all = "camelCase")]
struct Decided {
    permission_decision: Decision,
    #[serde(skip_serializing_if = "Option::is_none")]
    permission_decision_reason: Option<String>,
    /// The input that the call has if the person allows it.
    #[serde(skip_serializing_if = "Option::is_none")]
    updated_input: Option<Value>,
}

impl Response {
    fn decide(decision: Decision, reason: Option<String>, updated_input: Option<Value>) -> Self {
        Self::Decide(Decided {
            permission_decision: decision,
            permission_decision_reason: reason,
            updated_input,
        })
    }

    fn deny(reason: String) -> Self {
        Self::decide(Decision::Deny, Some(reason), None)
    }
}

/// The hook's output for its input, if it has anything to say.
pub async fn respond(input: &[u8], read: Reader) -> Option<Value> {
    match decide(input, read).await {
        Ok(Response::Nothing) => None,
        Ok(Response::Remark(text)) => {
            Some(json!({ "systemMessage": format!("[relay] {}", one_line(&text, 1000)) }))
        }
        Ok(Response::Decide(decided)) => Some(json!({ "hookSpecificOutput": decided })),
        Err(error) => Some(notice(&error)),
    }
}

/// Tells both the user and Claude of a fault, and decides nothing.
pub fn notice(error: &anyhow::Error) -> Value {
    tracing::warn!("a call is left to Claude Code: {error:#}");
    let text = format!(
        "[relay] not relayed: {}",
        one_line(&format!("{error:#}"), 600)
    );
    json!({
        "systemMessage": text,
        "hookSpecificOutput": { "hookEventName": "PreToolUse", "additionalContext": text },
    })
}

async fn decide(input: &[u8], read: Reader) -> Result<Response> {
    let input: HookEvent =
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
            // Asking grants nothing, and needs no prompt of its own. A deny rule still holds.
            Ok(if name == ASK {
                Response::decide(Decision::Allow, None, None)
            } else {
                Response::Nothing
            })
        }
        _ => Ok(Response::Nothing),
    }
}
