//! The messages that `codex app-server` sends, as types.
//!
//! A field is required only if relay needs it. `codex app-server generate-json-schema` prints them
//! all.

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::user_config::UserConfig;
use crate::backend::lines::{Malformed, Parsed, or_none, parse};
use crate::backend::question::AskedQuestion;
use crate::backend::rpc::{Incoming, RequestId, RpcError};

pub const READ_CONFIG: &str = "config/read";
pub const READ_ACCOUNT: &str = "account/read";
pub const LOG_IN: &str = "account/login/start";
pub const START_THREAD: &str = "thread/start";
pub const RESUME_THREAD: &str = "thread/resume";
pub const START_TURN: &str = "turn/start";

/// The notifications that may come in a turn, and that relay has no use for.
const UNUSED_NOTIFICATIONS: &[&str] = &[
    "account/login/completed",
    "account/rateLimits/updated",
    "account/updated",
    "app/list/updated",
    "configWarning",
    "deprecationNotice",
    "hook/completed",
    "hook/started",
    "item/commandExecution/outputDelta",
    "item/commandExecution/terminalInteraction",
    "item/fileChange/outputDelta",
    "item/fileChange/patchUpdated",
    "item/mcpToolCall/progress",
    "item/plan/delta",
    "item/reasoning/summaryPartAdded",
    "item/reasoning/summaryTextDelta",
    "item/reasoning/textDelta",
    "mcpServer/startupStatus/updated",
    "model/list/changed",
    "remoteControl/status/changed",
    "skills/changed",
    "thread/closed",
    "thread/compacted",
    "thread/goal/cleared",
    "thread/goal/updated",
    "thread/name/updated",
    "thread/readState/changed",
    "thread/settings/updated",
    "thread/started",
    "thread/status/changed",
    "turn/diff/updated",
    "turn/plan/updated",
    "warning",
];

/// The types of item that relay has no use for.
const UNUSED_ITEMS: &[&str] = &[
    "collabAgentToolCall",
    "contextCompaction",
    "dynamicToolCall",
    "enteredReviewMode",
    "exitedReviewMode",
    "functionCallOutput",
    "hookPrompt",
    "imageGeneration",
    "imageView",
    "plan",
    "reasoning",
    "sleep",
    "subAgentActivity",
    "userMessage",
];

/// A message that relay acts on.
pub enum Message {
    Response(Response),
    Error {
        method: Option<String>,
        error: RpcError,
    },
    Notification(Notification),
    Request {
        id: RequestId,
        request: Request,
    },
}

/// The result of one of relay's requests.
pub enum Response {
    Config(UserConfig),
    Account(AccountState),
    LoggedIn,
    Thread(OpenedThread),
}

/// News of a turn. Codex's own subagents report too, each under its thread's id.
pub enum Notification {
    TurnStarted,
    ItemStarted(Item),
    ItemCompleted {
        thread_id: String,
        item: Item,
    },
    TextDelta(TextDelta),
    TokensUsed(TokenCounts),
    Error(ErrorNotice),
    /// Codex no longer waits for the response to this request.
    RequestResolved(RequestId),
    TurnCompleted(TurnCompleted),
}

/// A request from Codex, to which it expects a response.
pub enum Request {
    Command(CommandApproval),
    /// The request does not say what is in the patch, but the item with this id did.
    Patch {
        item_id: String,
    },
    /// More rights for the sandbox, in free form.
    Sandbox {
        permissions: Value,
    },
    McpTool(McpToolCall),
    Questions(Vec<UserInputQuestion>),
}

/// Whether Codex has a login, and whether its provider needs one.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AccountState {
    pub account: Option<IgnoredAny>,
    pub requires_openai_auth: bool,
}

/// A thread, with the limits that Codex gave it. A limit that is missing was not given.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct OpenedThread {
    pub thread: Identified,
    pub sandbox: Option<Sandbox>,
    pub active_permission_profile: Option<Identified>,
    pub approvals_reviewer: Option<String>,
}

/// An object of which relay needs only the id.
#[derive(Deserialize)]
pub struct Identified {
    pub id: String,
}

/// The sandbox of a thread.
#[derive(Serialize, Deserialize)]
pub struct Sandbox {
    #[serde(rename = "type")]
    pub kind: String,
    #[serde(flatten)]
    details: Map<String, Value>,
}

/// One step of a turn.
pub enum Item {
    Message(AgentMessage),
    Command { command: String },
    Patch(Patch),
    McpTool(McpToolCall),
    WebSearch { query: String },
}

/// A whole message of the model's.
#[derive(Deserialize)]
pub struct AgentMessage {
    pub id: String,
    pub text: String,
}

/// Changes to one or more files.
#[derive(Deserialize)]
pub struct Patch {
    pub id: String,
    pub changes: Vec<FileChange>,
    pub status: String,
}

/// The change to one file of a [`Patch`].
#[derive(Deserialize)]
pub struct FileChange {
    pub path: String,
    pub kind: ChangeKind,
    pub diff: String,
}

/// Whether a file is added, updated or deleted, and where it is moved.
#[derive(Deserialize)]
pub struct ChangeKind {
    #[serde(rename = "type")]
    pub name: String,
    pub move_path: Option<String>,
}

/// A call of a tool on an MCP server.
#[derive(Deserialize)]
pub struct McpToolCall {
    pub server: String,
    pub tool: String,
    #[serde(default)]
    pub arguments: Value,
}

/// A piece of a message, as it is written.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TextDelta {
    pub thread_id: String,
    pub delta: String,
}

/// The tokens of one request to the model. The input includes what was cached.
#[derive(Deserialize)]
pub struct TokenCounts {
    #[serde(rename = "inputTokens")]
    pub input: u32,
    #[serde(rename = "outputTokens")]
    pub output: u32,
    #[serde(rename = "cachedInputTokens", default)]
    pub cache_read: u32,
    #[serde(rename = "cacheWriteInputTokens", default)]
    pub cache_write: u32,
}

/// The notice of a failed request to the model.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ErrorNotice {
    pub thread_id: String,
    pub will_retry: bool,
    pub error: TurnError,
}

/// The reason that a request to the model failed.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TurnError {
    pub message: String,
    pub additional_details: Option<String>,
    pub codex_error_info: Option<ErrorInfo>,
}

/// The class of a [`TurnError`].
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ErrorInfo {
    UsageLimitExceeded,
    RateLimitExceeded,
    InternalServerError,
    ServerOverloaded,
    Unauthorized,
    #[serde(
        alias = "responseStreamConnectionFailed",
        alias = "responseStreamDisconnected",
        alias = "responseTooManyFailedAttempts",
        rename_all = "camelCase"
    )]
    HttpConnectionFailed {
        /// `None` if no response came.
        http_status_code: Option<u16>,
    },
    #[serde(untagged)]
    Other(IgnoredAny),
}

/// The last notification of a turn.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TurnCompleted {
    pub thread_id: String,
    pub turn: CompletedTurn,
}

/// How a turn ended.
#[derive(Deserialize)]
pub struct CompletedTurn {
    pub status: TurnStatus,
    pub error: Option<TurnError>,
}

/// The status of a turn that has ended.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum TurnStatus {
    Completed,
    Interrupted,
    Failed,
    #[serde(untagged)]
    Other(String),
}

/// A request to run a command outside the sandbox, or to reach a host from within it.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CommandApproval {
    /// Only a request for a host may be without one.
    pub command: Option<String>,
    pub cwd: Option<String>,
    pub network_approval_context: Option<Value>,
}

/// A question for the user, with the id under which Codex expects its answer.
#[derive(Deserialize)]
pub struct UserInputQuestion {
    pub id: String,
    #[serde(flatten)]
    pub asked: AskedQuestion,
}

impl Message {
    pub fn parse(incoming: Incoming) -> Result<Parsed<Self>, Malformed> {
        Ok(match incoming {
            Incoming::Response { method, result } => {
                response(&method, &result)?.map(Self::Response)
            }
            Incoming::Error { method, error } => Parsed::Known(Self::Error { method, error }),
            Incoming::Notification { method, params } => {
                notification(&method, &params)?.map(Self::Notification)
            }
            Incoming::Request { id, method, params } => {
                request(&method, &params)?.map(|request| Self::Request { id, request })
            }
        })
    }
}

impl Patch {
    /// Each file that the patch touches, under its old name and its new one.
    pub fn paths(&self) -> Vec<&str> {
        let mut paths = Vec::new();
        for change in &self.changes {
            paths.push(change.path.as_str());
            paths.extend(change.kind.move_path.as_deref());
        }
        paths
    }
}

impl McpToolCall {
    /// The tool, by Claude Code's name for it.
    pub fn name(&self) -> String {
        format!("mcp__{}__{}", self.server, self.tool)
    }
}

fn response(method: &str, result: &Value) -> Result<Parsed<Response>, Malformed> {
    #[derive(Deserialize)]
    struct ConfigResult {
        config: UserConfig,
    }

    Ok(Parsed::Known(match method {
        READ_CONFIG => Response::Config(parse::<ConfigResult>(method, result)?.config),
        READ_ACCOUNT => Response::Account(parse(method, result)?),
        LOG_IN => Response::LoggedIn,
        START_THREAD | RESUME_THREAD => Response::Thread(parse(method, result)?),
        _ => return Ok(Parsed::Unused),
    }))
}

fn notification(method: &str, params: &Value) -> Result<Parsed<Notification>, Malformed> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct ItemParams {
        thread_id: String,
        item: Value,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct UsageParams {
        #[serde(default, deserialize_with = "or_none")]
        token_usage: Option<TokenUsage>,
    }
    #[derive(Deserialize)]
    struct TokenUsage {
        last: TokenCounts,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct ResolvedParams {
        request_id: RequestId,
    }

    Ok(Parsed::Known(match method {
        "turn/started" => Notification::TurnStarted,
        "item/started" => {
            let params: ItemParams = parse(method, params)?;
            return Ok(item(method, &params.item)?.map(Notification::ItemStarted));
        }
        "item/completed" => {
            let params: ItemParams = parse(method, params)?;
            let thread_id = params.thread_id;
            let item = item(method, &params.item)?;
            return Ok(item.map(|item| Notification::ItemCompleted { thread_id, item }));
        }
        "item/agentMessage/delta" => Notification::TextDelta(parse(method, params)?),
        "thread/tokenUsage/updated" => match parse::<UsageParams>(method, params)?.token_usage {
            Some(usage) => Notification::TokensUsed(usage.last),
            None => return Ok(Parsed::Unused),
        },
        "error" => Notification::Error(parse(method, params)?),
        "serverRequest/resolved" => {
            Notification::RequestResolved(parse::<ResolvedParams>(method, params)?.request_id)
        }
        "turn/completed" => Notification::TurnCompleted(parse(method, params)?),
        _ if UNUSED_NOTIFICATIONS.contains(&method) => return Ok(Parsed::Unused),
        _ => return Ok(Parsed::Unknown(method.to_owned())),
    }))
}

fn item(method: &str, item: &Value) -> Result<Parsed<Item>, Malformed> {
    #[derive(Deserialize)]
    struct Header {
        #[serde(rename = "type")]
        item_type: String,
    }
    #[derive(Deserialize)]
    struct Command {
        command: String,
    }
    #[derive(Deserialize)]
    struct WebSearch {
        query: String,
    }

    let Header { item_type } = parse(method, item)?;
    let kind = format!("{method} {item_type}");
    Ok(Parsed::Known(match item_type.as_str() {
        "agentMessage" => Item::Message(parse(&kind, item)?),
        "commandExecution" => Item::Command {
            command: parse::<Command>(&kind, item)?.command,
        },
        "fileChange" => Item::Patch(parse(&kind, item)?),
        "mcpToolCall" => Item::McpTool(parse(&kind, item)?),
        "webSearch" => Item::WebSearch {
            query: parse::<WebSearch>(&kind, item)?.query,
        },
        other if UNUSED_ITEMS.contains(&other) => return Ok(Parsed::Unused),
        _ => return Ok(Parsed::Unknown(kind)),
    }))
}

fn request(method: &str, params: &Value) -> Result<Parsed<Request>, Malformed> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct PatchParams {
        item_id: String,
    }
    #[derive(Deserialize)]
    struct SandboxParams {
        permissions: Value,
    }
    #[derive(Deserialize)]
    struct QuestionParams {
        questions: Vec<UserInputQuestion>,
    }

    Ok(Parsed::Known(match method {
        "item/commandExecution/requestApproval" => {
            let approval: CommandApproval = parse(method, params)?;
            if approval.command.is_none() && approval.network_approval_context.is_none() {
                return Err(Malformed::missing(method, "command"));
            }
            Request::Command(approval)
        }
        "item/fileChange/requestApproval" => Request::Patch {
            item_id: parse::<PatchParams>(method, params)?.item_id,
        },
        "item/permissions/requestApproval" => Request::Sandbox {
            permissions: parse::<SandboxParams>(method, params)?.permissions,
        },
        "mcpServer/elicitation/request" => return elicitation(method, params),
        "item/tool/requestUserInput" => {
            Request::Questions(parse::<QuestionParams>(method, params)?.questions)
        }
        _ => return Ok(Parsed::Unknown(method.to_owned())),
    }))
}

/// Codex asks for permission to call an MCP tool as if the server had asked a question. relay
/// answers no server's own questions.
fn elicitation(method: &str, params: &Value) -> Result<Parsed<Request>, Malformed> {
    #[derive(Deserialize)]
    struct Params {
        #[serde(rename = "serverName")]
        server_name: String,
        #[serde(rename = "_meta", default, deserialize_with = "or_none")]
        meta: Option<Meta>,
    }
    #[derive(Deserialize)]
    struct Meta {
        codex_approval_kind: Option<String>,
        tool_name: Option<String>,
        #[serde(default)]
        tool_params: Value,
    }

    let params: Params = parse(method, params)?;
    let is_approval = |meta: &Meta| meta.codex_approval_kind.as_deref() == Some("mcp_tool_call");
    let Some(meta) = params.meta.filter(is_approval) else {
        return Ok(Parsed::Unused);
    };
    let Some(tool) = meta.tool_name else {
        return Err(Malformed::missing(method, "tool_name"));
    };
    Ok(Parsed::Known(Request::McpTool(McpToolCall {
        server: params.server_name,
        tool,
        arguments: meta.tool_params,
    })))
}
