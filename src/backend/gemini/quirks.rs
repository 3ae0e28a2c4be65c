//! What Gemini does in its own way within the Agent Client Protocol.

use agent_client_protocol_schema::v1::{
    ContentChunk, Meta, ToolCall, ToolCallContent, ToolCallId, ToolCallUpdate, ToolKind,
};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use similar::TextDiff;
use tempfile::TempDir;

use super::policy;
use crate::backend::acp::{Quirks, REQUEST_PERMISSION, text_of};
use crate::backend::lines::Malformed;
use crate::backend::rpc::RpcError;
use crate::backend::{Cause, Denial, Failure};
use crate::permissions::{Access, Decision, SERVER};
use crate::routing::fallback::FailureKind;

const SHELL_TOOL: &str = "run_shell_command";
/// ACP's code for an agent that needs a login.
const AUTH_REQUIRED: i64 = -32000;

/// Gemini's side of an ACP driver.
pub struct GeminiQuirks {
    /// The copies that stand in for files with secrets. They last as long as the driver.
    pub _masked_copies: Option<TempDir>,
}

/// Gemini's part of a tool call's `_meta`.
#[derive(Deserialize)]
struct CallMeta {
    mcp: McpMeta,
}

#[derive(Deserialize)]
struct McpMeta {
    server_name: String,
}

impl Quirks for GeminiQuirks {
    fn describe(&self, call: &ToolCall) -> (String, Value) {
        let name = tool_name(&call.tool_call_id);
        // What is ruled on as a command or an edit has to be shown to the policy as one.
        let kind = match name {
            SHELL_TOOL => ToolKind::Execute,
            "write_file" | "replace" => ToolKind::Edit,
            _ => call.kind,
        };
        match kind {
            ToolKind::Execute => {
                let input = json!({ "command": call.title, "folder": command_folder(call) });
                ("Bash".into(), input)
            }
            ToolKind::Edit => {
                let path = call.locations.first().map(|location| &location.path);
                let input = json!({ "file_path": path, "diff": diff_of(call) });
                ("Edit".into(), input)
            }
            ToolKind::Fetch => ("WebFetch".into(), json!({ "description": call.title })),
            _ => (name.into(), json!({ "description": call.title })),
        }
    }

    fn decision(&self, access: &Access, call: &ToolCall) -> Result<Decision, Malformed> {
        if let Some(CallMeta { mcp }) = meta_field(call.meta.as_ref(), "gemini-cli") {
            // relay's server holds the worker to its own tasks and runs.
            return Ok(if mcp.server_name == SERVER {
                Decision::Allow
            } else {
                access.others
            });
        }
        Ok(match tool_name(&call.tool_call_id) {
            "write_file" | "replace" => {
                let locations = call.locations.iter();
                let decisions = locations.map(|location| access.to_edit(&location.path));
                let missing = || Malformed::missing(REQUEST_PERMISSION, "locations");
                decisions.max().ok_or_else(missing)?
            }
            SHELL_TOOL => access.commands,
            "web_fetch" | "google_web_search" => access.fetching,
            "enter_plan_mode" | "exit_plan_mode" => Decision::Deny,
            _ => access.others,
        })
    }

    fn denial(&self, access: &Access, failed: &ToolCallUpdate) -> Option<Denial> {
        let mut texts = failed.fields.content.iter().flatten().filter_map(text_in);
        if !texts.any(|text| text.contains("denied by policy")) {
            return None;
        }
        let name = tool_name(&failed.tool_call_id);
        let rules = Vec::from_iter(policy::rules_against_commands(access));
        Some(if name == SHELL_TOOL && !rules.is_empty() {
            Denial {
                action: "a command".into(),
                rule: Some(rules.join(", or ")),
            }
        } else {
            Denial::of(name.into())
        })
    }

    /// Gemini marks the first text after a stream that broke off.
    fn restarts_answer(&self, chunk: &ContentChunk) -> bool {
        meta_field(chunk.meta.as_ref(), "reset") == Some(true)
    }

    /// Such a thought reads `[Retry 1/10] {"error":{"code":429, ...`.
    fn retry_in_thought(&self, thought: &str) -> Option<Failure> {
        if !thought.starts_with("[Retry ") {
            return None;
        }
        let status = thought
            .split_once("\"code\":")
            .and_then(|(_, rest)| rest.trim_start().get(..3)?.parse().ok());
        let cause = status.map_or(FailureKind::Down, FailureKind::of_status);
        Some(Failure::new(cause, thought))
    }

    /// With an account login that has lapsed, Gemini would wait for a code.
    fn failure_in_text(&self, line: &str) -> Option<Failure> {
        line.contains("Please visit the following URL to authorize")
            .then(|| Failure::new(Cause::SignedOut, ""))
    }

    /// The code of an error from the model's API is its HTTP status.
    fn failure(&self, error: RpcError) -> Failure {
        let code = error.code;
        let message = innermost_message(error);
        let is_session_lost = message.contains("Invalid session identifier")
            || message.contains("No previous sessions");
        if code == AUTH_REQUIRED {
            return Failure::new(Cause::SignedOut, message);
        }
        if is_session_lost {
            return Failure::new(Cause::SessionLost, message);
        }
        let cause = match code {
            400 if message.contains("API key") => FailureKind::BadKey,
            429 if message.contains("quota") => FailureKind::UsageLimit { resets_in: None },
            // An unknown model comes as 500 too.
            500 if message.contains("not found") => FailureKind::Other,
            _ => code
                .try_into()
                .map_or(FailureKind::Other, FailureKind::of_status),
        };
        if cause == FailureKind::Other {
            Failure::new(cause, format!("gemini: {message}"))
        } else {
            Failure::new(cause, message)
        }
    }
}

/// The tool's name is given only as the start of the call's id.
fn tool_name(id: &ToolCallId) -> &str {
    id.0.split_once("__").map_or(&id.0, |(name, _)| name)
}

fn meta_field<T: DeserializeOwned>(meta: Option<&Meta>, name: &str) -> Option<T> {
    T::deserialize(meta?.get(name)?).ok()
}

fn text_in(content: &ToolCallContent) -> Option<&str> {
    match content {
        ToolCallContent::Content(block) => text_of(&block.content),
        _ => None,
    }
}

/// A command's folder is written as `[in sub] (what it is for)`, unless it is the session's own.
fn command_folder(call: &ToolCall) -> Option<&str> {
    let rest = text_in(call.content.first()?)?.strip_prefix("[in ")?;
    Some(match rest.split_once("] (") {
        Some((folder, _)) => folder,
        None => rest.trim_end_matches(']'),
    })
}

fn diff_of(call: &ToolCall) -> Option<String> {
    let ToolCallContent::Diff(diff) = call.content.first()? else {
        return None;
    };
    let old_text = diff.old_text.as_deref().unwrap_or_default();
    let lines = TextDiff::from_lines(old_text, diff.new_text.as_str());
    Some(lines.unified_diff().to_string())
}

/// The reason may be in the error's details, and the API's own error may come as JSON within it.
fn innermost_message(error: RpcError) -> String {
    #[derive(Deserialize)]
    struct Data {
        details: String,
    }
    #[derive(Deserialize)]
    struct ApiResponse {
        error: ApiError,
    }
    #[derive(Deserialize)]
    struct ApiError {
        message: String,
    }

    let message = Data::deserialize(error.data).map_or(error.message, |data| data.details);
    match serde_json::from_str::<ApiResponse>(&message) {
        Ok(response) => response.error.message,
        Err(_) => message,
    }
}
