//! One turn in the JSON-RPC of `codex app-server`.
//!
//! Each response leads to the next request: read the user's config, sign in, open a thread, and
//! start the turn.

use std::collections::HashMap;
use std::mem;

use serde::Deserialize;
use serde_json::{Value, json};

use super::calls::{self, OpenRequest, ResponseForm};
use super::guard::ServersGuard;
use super::messages::{
    AccountState, CompletedTurn, ErrorInfo, Item, LOG_IN, Message, Notification, OpenedThread,
    Patch, READ_ACCOUNT, READ_CONFIG, RESUME_THREAD, Request, Response, START_TURN, TokenCounts,
    TurnError, TurnStatus,
};
use super::thread::{self, ThreadSetup};
use super::user_config::UserConfig;
use crate::assets::VERSION;
use crate::backend::lines::LineLog;
use crate::backend::rpc::{self, Client, Received, RequestId, RpcError};
use crate::backend::{Cause, Denial, Driver, Event, Failure, Turn, access};
use crate::permissions::Access;
use crate::routing::fallback::FailureKind;
use crate::store::{Answer, AskKind, Question};
use crate::types::Usage;

/// Words in Codex's log that tell of a refusal, each with the action that was refused.
const LOGGED_REFUSALS: [(&str, &str); 2] = [
    ("patch rejected", "Edit"),
    (
        "you cannot ask for escalated permissions",
        "Bash outside the sandbox",
    ),
];

/// Everything about a turn that is settled before Codex starts.
pub struct TurnSetup {
    pub thread: ThreadSetup,
    pub access: Access,
    /// The key to sign in with, if the user's environment has one.
    pub key: Option<String>,
    pub effort: Option<String>,
    pub prompt: String,
    /// What the caller is told once the thread is open.
    pub notes: Vec<String>,
    pub servers_guard: Option<ServersGuard>,
}

/// The driver for `codex app-server`.
pub struct CodexDriver {
    setup: TurnSetup,
    pub(super) rpc: Client,
    user_config: UserConfig,
    thread_id: Option<String>,
    has_turn_started: bool,
    /// The patches that are under way, by their item's id.
    patches: HashMap<String, Patch>,
}

impl CodexDriver {
    pub fn new(setup: TurnSetup, log: LineLog) -> Self {
        Self {
            setup,
            rpc: Client::new(log),
            user_config: UserConfig::default(),
            thread_id: None,
            has_turn_started: false,
            patches: HashMap::new(),
        }
    }

    /// Whether this is the worker's thread, and not one of its subagents'.
    fn is_own(&self, thread_id: &str) -> bool {
        self.thread_id.as_deref() == Some(thread_id)
    }

    fn on_message(&mut self, message: Message) -> Vec<Event> {
        match message {
            Message::Response(Response::Config(config)) => vec![self.sign_in(config)],
            Message::Response(Response::Account(state)) => vec![self.on_account(&state)],
            Message::Response(Response::LoggedIn) => vec![self.open_thread()],
            Message::Response(Response::Thread(opened)) => self.start_turn(opened),
            Message::Error { method, error } => {
                vec![request_failure(method.as_deref(), &error).into()]
            }
            Message::Notification(notification) => self.on_notification(notification),
            Message::Request { id, request } => self.on_request(id, request),
        }
    }

    fn sign_in(&mut self, config: UserConfig) -> Event {
        self.user_config = config;
        if let Some(name) = self.user_config.key_variable()
            && !self.setup.thread.set_variables.contains(name)
        {
            let problem = format!("its provider needs {name}, which is not set");
            return Failure::new(Cause::SignedOut, problem).into();
        }
        Event::Send(match self.setup.key.take() {
            Some(key) => {
                let params = json!({ "type": "apiKey", "apiKey": key });
                self.rpc.request(LOG_IN, params)
            }
            None => self.rpc.request(READ_ACCOUNT, json!({})),
        })
    }

    fn on_account(&mut self, state: &AccountState) -> Event {
        if state.account.is_none() && state.requires_openai_auth {
            return Failure::new(Cause::SignedOut, "").into();
        }
        self.open_thread()
    }

    fn open_thread(&mut self) -> Event {
        let TurnSetup { thread, access, .. } = &self.setup;
        let (method, params) = thread.request(access, &self.user_config);
        Event::Send(self.rpc.request(method, params))
    }

    fn start_turn(&mut self, opened: OpenedThread) -> Vec<Event> {
        if let Err(failure) = thread::check_opened(&self.setup.access, &opened) {
            return vec![failure.into()];
        }
        let id = opened.thread.id;
        let params = json!({
            "threadId": id,
            "input": [{ "type": "text", "text": mem::take(&mut self.setup.prompt) }],
            "effort": self.setup.effort,
        });
        self.thread_id = Some(id.clone());
        let mut events = vec![
            Event::Opened { id, cwd: None },
            Event::Send(self.rpc.request(START_TURN, params)),
        ];
        events.extend(self.setup.notes.drain(..).map(Event::Note));
        events
    }

    fn on_notification(&mut self, notification: Notification) -> Vec<Event> {
        match notification {
            Notification::TurnStarted => {
                self.has_turn_started = true;
                Vec::new()
            }
            Notification::ItemStarted(item) => {
                let called = calls::summary(&item).map(Event::Called);
                if let Item::Patch(patch) = item {
                    self.patches.insert(patch.id.clone(), patch);
                }
                Vec::from_iter(called)
            }
            Notification::ItemCompleted { thread_id, item } => {
                self.on_item_completed(item, self.is_own(&thread_id))
            }
            Notification::TextDelta(text) if self.is_own(&text.thread_id) => {
                vec![Event::MessageDelta(text.delta)]
            }
            // On resuming, Codex repeats the last count of the turn before.
            Notification::TokensUsed(counts) if self.has_turn_started => {
                vec![Event::Used(usage_of(&counts))]
            }
            Notification::Error(notice) if notice.will_retry && self.is_own(&notice.thread_id) => {
                vec![Event::Retrying(model_failure(notice.error))]
            }
            Notification::RequestResolved(id) => vec![Event::Withdrew { id: json!(id) }],
            Notification::TurnCompleted(end) if self.is_own(&end.thread_id) => {
                self.on_turn_completed(end.turn)
            }
            Notification::TextDelta(_)
            | Notification::TokensUsed(_)
            | Notification::Error(_)
            | Notification::TurnCompleted(_) => Vec::new(),
        }
    }

    fn on_item_completed(&mut self, item: Item, is_own: bool) -> Vec<Event> {
        let mut events = Vec::new();
        match item {
            Item::Message(message) if is_own => {
                // Each message stands alone, and the last is the answer.
                return vec![
                    Event::MessageDelta("\n".into()),
                    Event::StepDone,
                    Event::Message {
                        message: message.id,
                        text: message.text,
                    },
                ];
            }
            Item::Patch(patch) => {
                self.patches.remove(&patch.id);
                if patch.status == "completed" {
                    let paths = patch.paths().into_iter();
                    events.extend(paths.map(|path| Event::Changed(path.into())));
                }
            }
            Item::Message(_) | Item::Command { .. } | Item::McpTool(_) | Item::WebSearch { .. } => {
            }
        }
        if is_own {
            events.push(Event::StepDone);
        }
        events
    }

    fn on_turn_completed(&mut self, completed: CompletedTurn) -> Vec<Event> {
        let mut turn = Turn::default();
        match completed.status {
            TurnStatus::Completed => {}
            TurnStatus::Interrupted => turn.was_aborted = true,
            TurnStatus::Failed => {
                turn.failure = Some(match completed.error {
                    Some(error) => model_failure(error),
                    None => Failure::new(FailureKind::Other, "codex failed, and gave no reason"),
                });
            }
            TurnStatus::Other(status) => {
                turn.cut_short = Some(format!("codex stopped early: {status}"));
            }
        }
        let guard = self.setup.servers_guard.take();
        let mut events = Vec::from_iter(guard.and_then(ServersGuard::finish).map(Event::Denied));
        events.push(Event::Ended(turn));
        events
    }

    fn on_request(&self, id: RequestId, request: Request) -> Vec<Event> {
        let access = &self.setup.access;
        let (call, form) = match request {
            Request::Command(approval) => {
                (calls::command(access, &approval), ResponseForm::Decision)
            }
            Request::Patch { item_id } => {
                let patch = self.patches.get(&item_id);
                (calls::patch(access, patch), ResponseForm::Decision)
            }
            Request::Sandbox { permissions } => (
                calls::sandbox(access, permissions.clone()),
                ResponseForm::Permissions(permissions),
            ),
            Request::McpTool(call) => (calls::mcp_tool(access, call), ResponseForm::Elicitation),
            Request::Questions(asked) => {
                let questions = asked.iter().map(|one| Question::from(&one.asked)).collect();
                let form = ResponseForm::Answers(asked.into_iter().map(|one| one.id).collect());
                return vec![Event::Asks {
                    request: json!(OpenRequest { id, form }),
                    subject: AskKind::Question { questions },
                }];
            }
        };
        access::decide(access, self, json!(OpenRequest { id, form }), call)
    }
}

impl Driver for CodexDriver {
    fn open(&mut self) -> Vec<Value> {
        let mut lines = Vec::from(handshake(&mut self.rpc));
        let params = json!({ "cwd": self.setup.access.folders[0] });
        lines.push(self.rpc.request(READ_CONFIG, params));
        lines
    }

    fn read(&mut self, line: Value) -> Vec<Event> {
        match self.rpc.receive(&line, Message::parse) {
            Received::Message(message) => self.on_message(message),
            Received::Handled(events) => events,
        }
    }

    /// Where Codex may not ask, what it refuses shows only in its log.
    fn read_text(&mut self, line: &str) -> Option<Event> {
        if !self.setup.access.is_settled() {
            return None;
        }
        let mut refusals = LOGGED_REFUSALS.into_iter();
        let (_, action) = refusals.find(|(words, _)| line.contains(words))?;
        Some(Event::Denied(Denial::of(action.into())))
    }

    fn answer(&self, request: &Value, answer: &Answer) -> Value {
        let request = OpenRequest::deserialize(request).expect("this driver made the request");
        rpc::response(&request.id, request.form.fill(answer))
    }
}

/// The lines with which every connection to Codex begins.
pub fn handshake(rpc: &mut Client) -> [Value; 2] {
    let client = json!({ "name": "task-relay", "version": VERSION });
    [
        rpc.request("initialize", json!({ "clientInfo": client })),
        rpc::notification("initialized"),
    ]
}

fn usage_of(counts: &TokenCounts) -> Usage {
    let cache_read_tokens = u64::from(counts.cache_read);
    let cache_write_tokens = u64::from(counts.cache_write);
    let cached = cache_read_tokens + cache_write_tokens;
    Usage {
        requests: 1,
        unpriced_requests: 1,
        input_tokens: u64::from(counts.input).saturating_sub(cached),
        output_tokens: counts.output.into(),
        cache_read_tokens,
        cache_write_tokens,
        ..Usage::default()
    }
}

/// The failure of one of relay's requests to Codex.
fn request_failure(method: Option<&str>, error: &RpcError) -> Failure {
    let cause = if method == Some(RESUME_THREAD) && error.message.contains("no rollout found") {
        Cause::SessionLost
    } else {
        Cause::Turn(FailureKind::Other)
    };
    Failure::new(cause, format!("codex: {}", error.message))
}

/// The failure of one of Codex's requests to its model.
fn model_failure(error: TurnError) -> Failure {
    let cause = match error.codex_error_info {
        Some(ErrorInfo::UsageLimitExceeded) => FailureKind::UsageLimit { resets_in: None },
        Some(ErrorInfo::RateLimitExceeded) => FailureKind::Throttled,
        Some(ErrorInfo::InternalServerError | ErrorInfo::ServerOverloaded) => FailureKind::Down,
        Some(ErrorInfo::Unauthorized) => FailureKind::BadKey,
        Some(ErrorInfo::HttpConnectionFailed { http_status_code }) => {
            http_status_code.map_or(FailureKind::Down, FailureKind::of_status)
        }
        Some(ErrorInfo::Other(_)) | None => FailureKind::Other,
    };
    Failure::new(cause, error.additional_details.unwrap_or(error.message))
}
