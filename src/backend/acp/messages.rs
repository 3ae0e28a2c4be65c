//! The messages that an ACP agent sends, as types. Most of them are the protocol's own.

use agent_client_protocol_schema::v1::{
    ContentBlock, ContentChunk, InitializeResponse, NewSessionResponse, PermissionOption,
    SessionId, ToolCall, ToolCallUpdate, Usage,
};
use serde::Deserialize;
use serde_json::Value;

use super::options::Options;
use crate::backend::lines::{Malformed, Parsed, or_none, parse};
use crate::backend::rpc::{Incoming, RequestId, RpcError};

pub const INITIALIZE: &str = "initialize";
pub const NEW_SESSION: &str = "session/new";
pub const LOAD_SESSION: &str = "session/load";
pub const PROMPT: &str = "session/prompt";
pub const REQUEST_PERMISSION: &str = "session/request_permission";
const UPDATE: &str = "session/update";

/// The kinds of update that relay has no use for.
const UNUSED_UPDATES: &[&str] = &[
    "available_commands_update",
    "compaction_summary_chunk",
    "compaction_update",
    "config_option_update",
    "current_mode_update",
    "notice",
    "plan",
    "plan_removed",
    "plan_update",
    "session_info_update",
    "user_message_chunk",
];

/// A message that relay acts on.
pub enum Message {
    Initialized(Box<InitializeResponse>),
    SessionCreated(SessionId),
    SessionLoaded,
    PromptEnded(PromptResult),
    Error(RpcError),
    Update(Box<Update>),
    Permission {
        id: RequestId,
        call: Box<ToolCall>,
        options: Options,
    },
}

/// News of a turn.
pub enum Update {
    Text(ContentChunk),
    Thought(ContentChunk),
    CallStarted(ToolCall),
    CallChanged(ToolCallUpdate),
    /// The size of the context, which is reported after each of the model's responses.
    ContextUsage,
}

/// How a turn ended. The schema's `PromptResponse` has no `usage`, and takes no new reason.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PromptResult {
    pub stop_reason: StopReason,
    #[serde(default, deserialize_with = "or_none")]
    pub usage: Option<Usage>,
}

/// The reason that a turn ended.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StopReason {
    EndTurn,
    Cancelled,
    #[serde(untagged)]
    Other(String),
}

impl Message {
    pub fn parse(incoming: Incoming) -> Result<Parsed<Self>, Malformed> {
        match incoming {
            Incoming::Response { method, result } => response(&method, &result),
            Incoming::Error { error, .. } => Ok(Parsed::Known(Self::Error(error))),
            Incoming::Notification { method, params } if method == UPDATE => {
                Ok(update(&params)?.map(|update| Self::Update(Box::new(update))))
            }
            Incoming::Request { id, method, params } if method == REQUEST_PERMISSION => {
                permission_request(id, &params).map(Parsed::Known)
            }
            Incoming::Notification { method, .. } | Incoming::Request { method, .. } => {
                Ok(Parsed::Unknown(method))
            }
        }
    }
}

/// The block's text, unless it is an image or the like.
pub fn text_of(block: &ContentBlock) -> Option<&str> {
    match block {
        ContentBlock::Text(content) => Some(&content.text),
        _ => None,
    }
}

fn response(method: &str, result: &Value) -> Result<Parsed<Message>, Malformed> {
    Ok(Parsed::Known(match method {
        INITIALIZE => Message::Initialized(parse(method, result)?),
        NEW_SESSION => {
            Message::SessionCreated(parse::<NewSessionResponse>(method, result)?.session_id)
        }
        LOAD_SESSION => Message::SessionLoaded,
        PROMPT => Message::PromptEnded(parse(method, result)?),
        _ => return Ok(Parsed::Unused),
    }))
}

fn update(params: &Value) -> Result<Parsed<Update>, Malformed> {
    #[derive(Deserialize)]
    struct Params {
        update: Value,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Header {
        session_update: String,
    }

    let Params { update } = parse(UPDATE, params)?;
    let Header { session_update } = parse(UPDATE, &update)?;
    let kind = format!("{UPDATE} {session_update}");
    Ok(Parsed::Known(match session_update.as_str() {
        "agent_message_chunk" => Update::Text(parse(&kind, &update)?),
        "agent_thought_chunk" => Update::Thought(parse(&kind, &update)?),
        "tool_call" => Update::CallStarted(parse(&kind, &update)?),
        "tool_call_update" => Update::CallChanged(parse(&kind, &update)?),
        "usage_update" => Update::ContextUsage,
        other if UNUSED_UPDATES.contains(&other) => return Ok(Parsed::Unused),
        _ => return Ok(Parsed::Unknown(kind)),
    }))
}

fn permission_request(id: RequestId, params: &Value) -> Result<Message, Malformed> {
    /// The protocol lets an agent send only a call's id here, but a person has to see what they
    /// grant. An option of a new kind does no harm, since it is never chosen.
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Params {
        tool_call: Box<ToolCall>,
        options: Vec<Value>,
    }

    let params: Params = parse(REQUEST_PERMISSION, params)?;
    let mut offered = Vec::new();
    let mut unreadable = None;
    for option in &params.options {
        match parse::<PermissionOption>(REQUEST_PERMISSION, option) {
            Ok(option) => offered.push(option),
            Err(error) => unreadable = Some(error),
        }
    }
    let Some(options) = Options::among(&offered) else {
        let problem = "`options` has none of the kind `allow_once`".to_owned();
        return Err(unreadable.unwrap_or_else(|| Malformed::new(REQUEST_PERMISSION, problem)));
    };
    Ok(Message::Permission {
        id,
        call: params.tool_call,
        options,
    })
}
