//! The JSON lines that `claude -p` writes, as types.
//!
//! A field is required only if relay needs it. Measured on Claude Code 2.1.358.

use std::collections::HashMap;
use std::path::PathBuf;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::backend::lines::{Malformed, Parsed, or_none, parse};
use crate::backend::question::AskedQuestion;

/// Claude Code words its own errors as messages from this model.
const SYNTHETIC_MODEL: &str = "<synthetic>";
const QUESTION_TOOL: &str = "AskUserQuestion";
pub const HOOK_CALLBACK: &str = "control_request/hook_callback";

/// The kinds of line that relay has no use for.
const UNUSED: &[&str] = &[
    "auth_status",
    "keep_alive",
    "prompt_suggestion",
    "rate_limit_event",
    "system/compact_boundary",
    "system/hook_progress",
    "system/hook_response",
    "system/hook_started",
    "system/informational",
    "system/notification",
    "system/permission_denied",
    "system/session_state_changed",
    "system/status",
    "system/task_notification",
    "system/task_progress",
    "system/task_started",
    "system/task_updated",
    "system/thinking_tokens",
    "tool_progress",
    "tool_use_summary",
];

/// The fields that tell what kind of line this is. A line of an unknown kind may have anything
/// under their names.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Header {
    #[serde(rename = "type", deserialize_with = "or_none")]
    line_type: Option<String>,
    #[serde(deserialize_with = "or_none")]
    subtype: Option<String>,
    #[serde(deserialize_with = "or_none")]
    request: Option<RequestHeader>,
    request_id: Option<Value>,
    /// Set on the lines of one of the worker's own subagents.
    parent_tool_use_id: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct RequestHeader {
    subtype: Option<String>,
}

/// A line that relay acts on.
pub enum Message {
    Init(Init),
    Retry(Retry),
    /// A piece of the worker's text, as it is written.
    TextDelta(String),
    Assistant(AssistantMessage),
    ApiError(ApiError),
    /// The result of a tool call, with the file that the tool edited, if it did.
    ToolResult {
        edited_file: Option<String>,
        is_from_subagent: bool,
    },
    Request {
        id: String,
        request: Request,
    },
    /// `claude` no longer waits for the response to the request with this id.
    RequestCancelled(String),
    Response(ControlResponse),
    Result(Box<TurnResult>),
}

/// A control request, to which `claude` expects a response.
pub enum Request {
    Permission(ToolUse),
    /// `as_sent` holds the same questions, which the response has to repeat.
    Questions {
        questions: Vec<AskedQuestion>,
        as_sent: Value,
    },
    BeforeTool(BeforeTool),
    /// The output of a tool, before the model sees it.
    AfterTool(Value),
    Mcp(McpMessage),
}

/// The first line of a turn.
#[derive(Deserialize)]
pub struct Init {
    pub session_id: String,
    pub cwd: PathBuf,
    pub model: String,
}

/// The notice of a failed request that `claude` will send again.
#[derive(Deserialize)]
pub struct Retry {
    /// `None` if no response came.
    pub error_status: Option<u16>,
    pub error: Option<String>,
}

/// One block of a model's message.
#[derive(Deserialize)]
pub struct AssistantMessage {
    /// This comes from the API, and not every proxy gives one.
    pub id: Option<String>,
    model: Option<String>,
    content: Vec<Block>,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Block {
    Text {
        text: String,
    },
    ToolResult,
    #[serde(other)]
    Other,
}

/// The details of a request that failed for good.
#[derive(Deserialize)]
pub struct ApiError {
    #[serde(rename = "error")]
    pub class: Option<String>,
    #[serde(rename = "api_error")]
    pub code: Option<String>,
    #[serde(rename = "api_error_status")]
    pub status: Option<u16>,
    #[serde(rename = "api_error_params", default, deserialize_with = "or_none")]
    params: Option<ApiErrorParams>,
}

#[derive(Deserialize)]
struct ApiErrorParams {
    rate_limit_info: Option<RateLimitInfo>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RateLimitInfo {
    resets_at: Option<u64>,
}

/// A call for which `claude` asks permission.
#[derive(Deserialize)]
pub struct ToolUse {
    pub tool_name: String,
    pub input: Value,
}

/// A call that was denied during a turn.
#[derive(Deserialize)]
pub struct DeniedCall {
    pub tool_name: String,
    #[serde(default)]
    pub tool_input: Value,
}

/// A call that one of the user's hooks put off.
#[derive(Deserialize)]
pub struct DeferredCall {
    pub name: String,
    #[serde(default)]
    pub input: Value,
}

/// The input of a `PreToolUse` hook.
#[derive(Deserialize)]
pub struct BeforeTool {
    pub tool_name: String,
    pub tool_input: Value,
    pub cwd: PathBuf,
}

/// A message for an MCP server that is reached over the control protocol.
#[derive(Deserialize)]
pub struct McpMessage {
    pub server_name: String,
    pub message: Value,
}

/// The fields that tell an MCP request from a response and a notification.
#[derive(Default, Deserialize)]
pub struct McpHeader {
    pub id: Option<Value>,
    pub method: Option<String>,
}

/// The response to one of relay's control requests.
#[derive(Deserialize)]
pub struct ControlResponse {
    pub request_id: String,
    pub error: Option<String>,
}

/// The last line of a turn.
#[derive(Deserialize)]
pub struct TurnResult {
    subtype: String,
    is_error: bool,
    pub result: Option<String>,
    pub structured_output: Option<Value>,
    pub errors: Option<Vec<String>>,
    pub stop_reason: Option<String>,
    pub terminal_reason: Option<String>,
    pub deferred_tool_use: Option<DeferredCall>,
    pub permission_denials: Option<Vec<DeniedCall>>,
    #[serde(default, deserialize_with = "or_none")]
    pub num_turns: Option<u32>,
    #[serde(default, deserialize_with = "or_none")]
    pub model_usage_since_last_result: Option<HashMap<String, ModelUsage>>,
}

/// What a turn used of one model.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ModelUsage {
    pub input_tokens: u32,
    pub output_tokens: u32,
    pub cache_read_input_tokens: Option<u32>,
    pub cache_creation_input_tokens: Option<u32>,
    #[serde(rename = "costUSD")]
    pub cost_usd: Option<f64>,
}

impl Header {
    pub fn of(line: &Value) -> Self {
        Self::deserialize(line).unwrap_or_default()
    }
    /// The line's type, with the subtype that says what it holds: `system/init`.
    pub fn kind(&self) -> String {
        let line_type = self.line_type.as_deref().unwrap_or("JSON with no type");
        let subtype = match line_type {
            "system" => self.subtype.as_ref(),
            "control_request" => self
                .request
                .as_ref()
                .and_then(|request| request.subtype.as_ref()),
            _ => None,
        };
        match subtype {
            Some(subtype) => format!("{line_type}/{subtype}"),
            None => line_type.to_owned(),
        }
    }

    /// The id under which `claude` waits for a response, if the line is a request.
    pub fn awaited_id(&self) -> Option<&Value> {
        let is_request = self.line_type.as_deref() == Some("control_request");
        self.request_id.as_ref().filter(|_| is_request)
    }
}

impl Message {
    pub fn parse(header: &Header, line: &Value) -> Result<Parsed<Self>, Malformed> {
        #[derive(Deserialize)]
        struct Cancellation {
            request_id: String,
        }
        #[derive(Deserialize)]
        struct ResponseLine {
            response: ControlResponse,
        }

        let kind = &header.kind();
        let is_from_subagent = header.parent_tool_use_id.is_some();
        let message = match kind.as_str() {
            "system" | "control_request" => return Err(Malformed::missing(kind, "subtype")),
            "system/init" => Some(Self::Init(parse(kind, line)?)),
            "system/api_retry" => Some(Self::Retry(parse(kind, line)?)),
            "stream_event" | "assistant" if is_from_subagent => None,
            "stream_event" => text_delta(kind, line)?,
            "assistant" => Some(assistant(kind, line)?),
            "user" => tool_result(kind, line, is_from_subagent)?,
            "control_request/can_use_tool" => Some(permission_request(kind, line)?),
            HOOK_CALLBACK => Some(hook_callback(kind, line)?),
            "control_request/mcp_message" => {
                let line: RequestLine<McpMessage> = parse(kind, line)?;
                Some(Self::Request {
                    id: line.request_id,
                    request: Request::Mcp(line.request),
                })
            }
            "control_cancel_request" => {
                let line: Cancellation = parse(kind, line)?;
                Some(Self::RequestCancelled(line.request_id))
            }
            "control_response" => {
                let line: ResponseLine = parse(kind, line)?;
                Some(Self::Response(line.response))
            }
            "result" => Some(turn_result(kind, line)?),
            other if UNUSED.contains(&other) => None,
            other => return Ok(Parsed::Unknown(other.to_owned())),
        };
        Ok(message.map_or(Parsed::Unused, Parsed::Known))
    }
}

impl AssistantMessage {
    pub fn text(&self) -> String {
        let texts = self.content.iter().filter_map(|block| match block {
            Block::Text { text } => Some(text.as_str()),
            Block::ToolResult | Block::Other => None,
        });
        texts.collect()
    }
}

impl ApiError {
    /// The Unix time at which the usage limit is reset, if the error gives one.
    pub fn resets_at(&self) -> Option<u64> {
        self.params.as_ref()?.rate_limit_info.as_ref()?.resets_at
    }
}

impl McpHeader {
    /// A message that is no JSON-RPC counts as a notification.
    pub fn of(message: &Value) -> Self {
        Self::deserialize(message).unwrap_or_default()
    }
}

impl TurnResult {
    /// An API failure comes with `subtype: "success"`.
    pub fn has_failed(&self) -> bool {
        self.is_error || self.subtype != "success"
    }
}

#[derive(Deserialize)]
struct RequestLine<T> {
    request_id: String,
    request: T,
}

fn text_delta(kind: &str, line: &Value) -> Result<Option<Message>, Malformed> {
    #[derive(Deserialize)]
    struct Line {
        event: StreamEvent,
    }
    #[derive(Deserialize)]
    struct StreamEvent {
        delta: Option<Delta>,
    }
    #[derive(Deserialize)]
    struct Delta {
        text: Option<String>,
    }

    let line: Line = parse(kind, line)?;
    let text = line.event.delta.and_then(|delta| delta.text);
    Ok(text.map(Message::TextDelta))
}

fn assistant(kind: &str, line: &Value) -> Result<Message, Malformed> {
    #[derive(Deserialize)]
    struct Line {
        message: AssistantMessage,
    }

    let Line { message } = parse(kind, line)?;
    if message.model.as_deref() == Some(SYNTHETIC_MODEL) {
        Ok(Message::ApiError(parse(kind, line)?))
    } else {
        Ok(Message::Assistant(message))
    }
}

/// `None` for a user's message that holds no tool's result.
fn tool_result(
    kind: &str,
    line: &Value,
    is_from_subagent: bool,
) -> Result<Option<Message>, Malformed> {
    #[derive(Deserialize)]
    struct Line {
        message: UserMessage,
        /// Each tool has its own shape for this.
        #[serde(default)]
        tool_use_result: Value,
    }
    #[derive(Deserialize)]
    struct UserMessage {
        content: Content,
    }
    #[derive(Deserialize)]
    #[serde(untagged)]
    enum Content {
        Blocks(Vec<Block>),
        Text(IgnoredAny),
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct FileEdit {
        file_path: String,
        structured_patch: Option<IgnoredAny>,
    }

    let line: Line = parse(kind, line)?;
    let Content::Blocks(blocks) = line.message.content else {
        return Ok(None);
    };
    let is_result = |block: &Block| matches!(block, Block::ToolResult);
    if !blocks.iter().any(is_result) {
        return Ok(None);
    }
    let edit = FileEdit::deserialize(&line.tool_use_result)
        .ok()
        .filter(|edit| edit.structured_patch.is_some());
    Ok(Some(Message::ToolResult {
        edited_file: edit.map(|edit| edit.file_path),
        is_from_subagent,
    }))
}

fn permission_request(kind: &str, line: &Value) -> Result<Message, Malformed> {
    #[derive(Deserialize)]
    struct Input<Q> {
        questions: Q,
    }

    let line: RequestLine<ToolUse> = parse(kind, line)?;
    let call = line.request;
    let request = if call.tool_name == QUESTION_TOOL {
        Request::Questions {
            questions: parse::<Input<_>>(kind, &call.input)?.questions,
            as_sent: parse::<Input<_>>(kind, &call.input)?.questions,
        }
    } else {
        Request::Permission(call)
    };
    Ok(Message::Request {
        id: line.request_id,
        request,
    })
}

fn hook_callback(kind: &str, line: &Value) -> Result<Message, Malformed> {
    #[derive(Deserialize)]
    struct Callback {
        input: Value,
    }
    #[derive(Deserialize)]
    struct HookEvent {
        hook_event_name: String,
    }
    #[derive(Deserialize)]
    struct AfterTool {
        tool_response: Value,
    }

    let line: RequestLine<Callback> = parse(kind, line)?;
    let input = &line.request.input;
    let event: HookEvent = parse(kind, input)?;
    // relay registers only two hooks, so whatever else this one is called, the call is checked.
    let request = if event.hook_event_name == "PostToolUse" {
        Request::AfterTool(parse::<AfterTool>(kind, input)?.tool_response)
    } else {
        Request::BeforeTool(parse(kind, input)?)
    };
    Ok(Message::Request {
        id: line.request_id,
        request,
    })
}

fn turn_result(kind: &str, line: &Value) -> Result<Message, Malformed> {
    let result: TurnResult = parse(kind, line)?;
    if !result.has_failed() {
        if result.result.is_none() && result.structured_output.is_none() {
            return Err(Malformed::missing(kind, "result"));
        }
        // Without these, a turn in which everything was denied would count as completed.
        if result.permission_denials.is_none() {
            return Err(Malformed::missing(kind, "permission_denials"));
        }
    }
    Ok(Message::Result(Box::new(result)))
}
