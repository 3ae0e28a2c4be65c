//! One turn with `claude -p`, in its stream of JSON lines and its control protocol.

use std::collections::HashMap;
use std::mem;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::hooks::{self, Hooks};
use super::messages::{
    ApiError, AssistantMessage, BeforeTool, ControlResponse, HOOK_CALLBACK, Header, Init,
    McpHeader, McpMessage, Message, Request, Retry, TurnResult,
};
use crate::backend::lines::{LineLog, Malformed, Parsed};
use crate::backend::{Cause, Denial, Driver, Event, Failure, Turn};
use crate::error::UserError;
use crate::permissions::SERVER;
use crate::routing::fallback::FailureKind;
use crate::store::{Answer, AskKind, Question};
use crate::types::{Usage, action};

/// The id of the request that registers relay's hooks.
const INITIALIZE_ID: &str = "relay";

/// The driver for `claude -p`.
pub struct ClaudeDriver {
    /// Empty when a turn that a hook deferred is taken up again.
    task: String,
    /// The model that `claude` should report, if it works on one of relay's. The gateway then
    /// records the calls, the usage and the failures.
    alias: Option<String>,
    hooks: Hooks,
    /// What the caller is told once `claude` has started.
    note: Option<String>,
    last_message_id: Option<String>,
    /// Why the last request failed. The result leaves out some of this.
    last_cause: Option<Cause>,
    /// By the id of each MCP request that is under way, the id of the control request around it.
    mcp_requests: HashMap<String, String>,
    pub(super) log: LineLog,
}

/// A request that waits for an answer, as [`Event::Asks`] carries it.
#[derive(Serialize, Deserialize)]
struct OpenRequest {
    id: String,
    /// The questions as `claude` sent them, and the text of each. A permission request has none.
    questions: Value,
    texts: Vec<String>,
}

impl ClaudeDriver {
    pub fn new(
        task: &str,
        alias: Option<String>,
        hooks: Hooks,
        note: Option<String>,
        log: LineLog,
    ) -> Self {
        Self {
            task: task.into(),
            alias,
            hooks,
            note,
            last_message_id: None,
            last_cause: None,
            mcp_requests: HashMap::new(),
            log,
        }
    }

    fn is_on_own_login(&self) -> bool {
        self.alias.is_none()
    }

    fn on_message(&mut self, message: Message) -> Vec<Event> {
        match message {
            Message::Init(init) => {
                let mut events = Vec::from_iter(self.note.take().map(Event::Note));
                events.push(self.on_init(init));
                events
            }
            Message::Retry(retry) if self.is_on_own_login() => {
                vec![Event::Retrying(retry_failure(&retry))]
            }
            Message::Retry(_) => Vec::new(),
            Message::TextDelta(text) => vec![Event::MessageDelta(text)],
            Message::Assistant(message) => Vec::from_iter(self.on_assistant(message)),
            Message::ApiError(error) => {
                self.last_cause = Some(cause_of(&error));
                Vec::new()
            }
            Message::ToolResult {
                edited_file,
                is_from_subagent,
            } => {
                let mut events = Vec::from_iter(edited_file.map(Event::Changed));
                if !is_from_subagent {
                    events.push(Event::StepDone);
                }
                events
            }
            Message::Request { id, request } => self.on_request(id, request),
            Message::RequestCancelled(id) => vec![Event::Withdrew { id: id.into() }],
            Message::Response(response) => on_response(response),
            Message::Result(result) => self.on_result(*result),
        }
    }

    fn on_init(&mut self, init: Init) -> Event {
        // With `--worktree`, the folder is known only now.
        self.hooks.folder.clone_from(&init.cwd);
        if let Some(alias) = &self.alias
            && *alias != init.model
        {
            let model = init.model;
            let problem = format!("Claude Code's settings put {model} in the place of {alias}");
            let error = UserError::new(problem).hint(format!("add \"{alias}\" to availableModels"));
            return Failure::new(FailureKind::Other, error).into();
        }
        Event::Opened {
            id: init.session_id,
            cwd: Some(init.cwd),
        }
    }

    fn on_assistant(&mut self, message: AssistantMessage) -> Option<Event> {
        let mut text = message.text();
        if text.is_empty() {
            return None;
        }
        // Each block of a message comes in a line of its own.
        if message.id.is_some() && message.id == self.last_message_id {
            text.insert(0, '\n');
        }
        self.last_message_id.clone_from(&message.id);
        Some(Event::Message {
            message: message.id.unwrap_or_default(),
            text,
        })
    }

    fn on_request(&mut self, id: String, request: Request) -> Vec<Event> {
        match request {
            Request::Permission(call) => vec![Event::Asks {
                request: json!(OpenRequest {
                    id,
                    questions: Value::Null,
                    texts: Vec::new(),
                }),
                subject: AskKind::Permission {
                    tool: call.tool_name,
                    input: call.input,
                },
            }],
            Request::Questions { questions, as_sent } => vec![Event::Asks {
                subject: AskKind::Question {
                    questions: questions.iter().map(Question::from).collect(),
                },
                request: json!(OpenRequest {
                    id,
                    questions: as_sent,
                    texts: questions.into_iter().map(|asked| asked.question).collect(),
                }),
            }],
            Request::BeforeTool(hook) => self.before_tool(&id, &hook),
            Request::AfterTool(output) => {
                vec![Event::Send(response(id, &self.hooks.after_tool(output)))]
            }
            Request::Mcp(mcp) => self.on_mcp_message(id, mcp),
        }
    }

    fn before_tool(&self, id: &str, hook: &BeforeTool) -> Vec<Event> {
        let checked = self.hooks.before_tool(hook);
        let mut events = vec![Event::Send(response(id, &checked.output))];
        if self.is_on_own_login() {
            events.push(Event::Called(action(&hook.tool_name, &hook.tool_input)));
        }
        events.extend(checked.denial.map(Event::Denied));
        events
    }

    fn on_mcp_message(&mut self, id: String, mcp: McpMessage) -> Vec<Event> {
        if mcp.server_name != SERVER {
            return vec![Event::Send(refusal(id))];
        }
        let header = McpHeader::of(&mcp.message);
        let mut events = vec![Event::ToServer(mcp.message)];
        if let (Some(mcp_id), Some(_)) = (header.id, header.method) {
            self.mcp_requests.insert(mcp_id.to_string(), id);
        } else {
            // `claude` waits for a reply even to a notification.
            let receipt = json!({ "mcp_response": { "jsonrpc": "2.0", "id": 0, "result": {} } });
            events.push(Event::Send(response(id, &receipt)));
        }
        events
    }

    fn on_result(&self, result: TurnResult) -> Vec<Event> {
        let mut events = Vec::new();
        for call in result.permission_denials.iter().flatten() {
            let denial = Denial::of(action(&call.tool_name, &call.tool_input));
            events.push(Event::Denied(denial));
        }
        if self.is_on_own_login() {
            events.extend(usage_of(&result).map(Event::Used));
        }

        let has_failed = result.has_failed();
        let answer = match result.structured_output {
            Some(output) => Some(output.to_string()),
            None => result.result,
        };
        let failure = has_failed.then(|| {
            let mut reasons = result.errors.unwrap_or_default();
            reasons.extend(answer.clone());
            let cause = self.last_cause.filter(|_| self.is_on_own_login());
            Failure::new(
                cause.unwrap_or(Cause::Turn(FailureKind::Other)),
                reasons.join(" "),
            )
        });
        let is_deferred = result.stop_reason.as_deref() == Some("tool_deferred");
        let deferred = result.deferred_tool_use.filter(|_| is_deferred);
        events.push(Event::Ended(Turn {
            result: Some(answer.unwrap_or_default()),
            failure,
            was_aborted: result
                .terminal_reason
                .is_some_and(|reason| reason.starts_with("aborted")),
            deferred: deferred.map(|call| action(&call.name, &call.input)),
            ..Turn::default()
        }));
        events
    }

    /// Ends the turn over a malformed line, and refuses the line first if it is a request.
    fn on_malformed(&self, header: &Header, error: &Malformed) -> Vec<Event> {
        let mut events = Vec::new();
        if let Some(id) = header.awaited_id() {
            // A hook that only fails does not stop the call.
            events.push(Event::Send(if header.kind() == HOOK_CALLBACK {
                response(id, &hooks::block())
            } else {
                refusal(id)
            }));
        }
        events.extend(abort(self.log.malformed(error)));
        events
    }
}

impl Driver for ClaudeDriver {
    fn open(&mut self) -> Vec<Value> {
        let initialize = json!({ "subtype": "initialize", "hooks": self.hooks.registration() });
        let mut lines = vec![request(INITIALIZE_ID, &initialize)];
        if !self.task.is_empty() {
            // Without `client_composed`, a leading `/cost` would run as a command, and `@/path`
            // would inline that file.
            let message = json!({ "role": "user", "content": mem::take(&mut self.task) });
            lines.push(json!({ "type": "user", "message": message, "client_composed": true }));
        }
        lines
    }

    fn read(&mut self, line: Value) -> Vec<Event> {
        let header = Header::of(&line);
        match Message::parse(&header, &line) {
            Ok(Parsed::Known(message)) => self.on_message(message),
            Ok(Parsed::Unused) => Vec::new(),
            Ok(Parsed::Unknown(kind)) => {
                self.log.unknown(&kind, &line);
                Vec::from_iter(header.awaited_id().map(refusal).map(Event::Send))
            }
            Err(error) => self.on_malformed(&header, &error),
        }
    }

    fn forward_mcp(&mut self, message: Value) -> Option<Value> {
        let header = McpHeader::of(&message);
        if header.method.is_some() {
            let mcp =
                json!({ "subtype": "mcp_message", "server_name": SERVER, "message": message });
            return Some(request(&uuid::Uuid::new_v4().to_string(), &mcp));
        }
        let id = self.mcp_requests.remove(&header.id?.to_string())?;
        Some(response(id, &json!({ "mcp_response": message })))
    }

    fn answer(&self, request: &Value, answer: &Answer) -> Value {
        let request = OpenRequest::deserialize(request).expect("this driver made the request");
        let decision = match answer {
            Answer::Allow => json!({ "behavior": "allow" }),
            Answer::Deny { reason } => json!({ "behavior": "deny", "message": reason }),
            Answer::Replies { replies } => {
                let replies = replies.iter().map(|reply| json!(reply));
                let answers: Map<_, _> = request.texts.into_iter().zip(replies).collect();
                let input = json!({ "questions": request.questions, "answers": answers });
                json!({ "behavior": "allow", "updatedInput": input })
            }
        };
        response(request.id, &decision)
    }
}

/// Without relay's hooks, no call would be checked against the policy.
fn on_response(response: ControlResponse) -> Vec<Event> {
    match response.error {
        Some(error) if response.request_id == INITIALIZE_ID => {
            let problem = format!("claude did not take relay's check of its tool calls: {error}");
            abort(Failure::new(FailureKind::Other, problem)).into()
        }
        _ => Vec::new(),
    }
}

/// Ends the turn. `claude` is given time to save its session, and must not work on in that time.
fn abort(failure: Failure) -> [Event; 2] {
    let interrupt = request("relay-interrupt", &json!({ "subtype": "interrupt" }));
    [Event::Send(interrupt), failure.into()]
}

fn retry_failure(retry: &Retry) -> Failure {
    let cause = match retry.error_status {
        Some(status) => FailureKind::of_status(status),
        None => FailureKind::Down,
    };
    let error = retry.error.as_deref().unwrap_or("unknown");
    Failure::new(cause, error.replace('_', " "))
}

fn cause_of(error: &ApiError) -> Cause {
    match (error.code.as_deref(), error.class.as_deref(), error.status) {
        (Some("no_credential"), ..) => Cause::SignedOut,
        (Some("usage_limit_reached"), ..) | (_, Some("billing_error"), _) => {
            Cause::Turn(FailureKind::UsageLimit {
                resets_in: error.resets_at().and_then(time_until),
            })
        }
        (_, Some("authentication_failed"), _) => Cause::Turn(FailureKind::BadKey),
        (_, Some("server_error" | "overloaded"), _) => Cause::Turn(FailureKind::Down),
        (.., Some(status)) => FailureKind::of_status(status).into(),
        (.., None) => Cause::Turn(FailureKind::Other),
    }
}

/// `None` if that Unix time is past.
fn time_until(seconds: u64) -> Option<Duration> {
    Duration::from_secs(seconds).checked_sub(SystemTime::UNIX_EPOCH.elapsed().ok()?)
}

/// The usage of a turn, with its subagents. The cost is at Anthropic's prices, whatever the plan.
fn usage_of(result: &TurnResult) -> Option<Usage> {
    let models = result.model_usage_since_last_result.as_ref()?;
    if models.is_empty() {
        return None;
    }
    let by_model = models.values().map(|used| Usage {
        input_tokens: used.input_tokens.into(),
        output_tokens: used.output_tokens.into(),
        cache_read_tokens: used.cache_read_input_tokens.map_or(0, u64::from),
        cache_write_tokens: used.cache_creation_input_tokens.map_or(0, u64::from),
        estimated_cost: used.cost_usd.unwrap_or_default(),
        ..Usage::default()
    });
    Some(Usage {
        requests: result.num_turns.map_or(0, u64::from),
        ..by_model.sum()
    })
}

fn request(id: &str, request: &Value) -> Value {
    json!({ "type": "control_request", "request_id": id, "request": request })
}

fn response(id: impl Serialize, response: &Value) -> Value {
    let response = json!({ "subtype": "success", "request_id": id, "response": response });
    json!({ "type": "control_response", "response": response })
}

/// The response to a request that relay cannot answer, on which `claude` would wait for ever.
fn refusal(id: impl Serialize) -> Value {
    let error = "relay cannot answer this";
    let response = json!({ "subtype": "error", "request_id": id, "error": error });
    json!({ "type": "control_response", "response": response })
}
