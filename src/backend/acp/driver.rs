//! One turn in the Agent Client Protocol.
//!
//! Each response leads to the next request: initialize, open a session, and send the prompt.

use std::mem;

use agent_client_protocol_schema::ProtocolVersion;
use agent_client_protocol_schema::v1::{
    self as schema, ContentBlock, ContentChunk, InitializeRequest, InitializeResponse,
    LoadSessionRequest, McpServer, McpServerStdio, NewSessionRequest, PromptRequest,
    RequestPermissionResponse, TextContent, ToolCall, ToolCallStatus, ToolCallUpdate, ToolKind,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Quirks;
use super::messages::{
    INITIALIZE, LOAD_SESSION, Message, NEW_SESSION, PROMPT, PromptResult, StopReason, Update,
    text_of,
};
use super::options::Options;
use crate::backend::access::{self, PermissionRequest};
use crate::backend::lines::{LineLog, Parsed};
use crate::backend::rpc::{self, Client, Incoming, Received, RequestId};
use crate::backend::{Cause, Driver, Event, Failure, Turn};
use crate::permissions::{Access, SERVER};
use crate::store::Answer;
use crate::types::{Usage, action};

/// Everything about a turn that is settled before the agent starts.
pub struct TurnSetup {
    pub access: Access,
    /// The agent's id of the session to resume, if there is one.
    pub resumed: Option<String>,
    /// The command that leads to the run's MCP server, if it has one.
    pub server: Option<Vec<String>>,
    pub prompt: String,
    /// What the caller is told once the session is open.
    pub notes: Vec<String>,
}

/// The driver for an agent that speaks ACP.
pub struct AcpDriver {
    setup: TurnSetup,
    quirks: Box<dyn Quirks>,
    pub(in crate::backend) rpc: Client,
    /// Until the prompt is sent, any update is history that is being replayed.
    has_sent_prompt: bool,
    /// How many of the model's responses have ended.
    responses: u64,
    /// Whether one has ended since the last piece of text.
    has_response_ended: bool,
}

/// A request that waits for an answer, as [`Event::Asks`] carries it.
#[derive(Serialize, Deserialize)]
struct OpenRequest {
    id: RequestId,
    options: Options,
}

impl AcpDriver {
    pub fn new(setup: TurnSetup, quirks: impl Quirks + 'static, log: LineLog) -> Self {
        Self {
            setup,
            quirks: Box::new(quirks),
            rpc: Client::new(log),
            has_sent_prompt: false,
            responses: 0,
            has_response_ended: false,
        }
    }

    fn on_message(&mut self, message: Message) -> Vec<Event> {
        match message {
            Message::Initialized(agent) => vec![self.open_session(&agent)],
            Message::SessionCreated(id) => self.send_prompt(id.to_string()),
            Message::SessionLoaded => match self.setup.resumed.take() {
                Some(id) => self.send_prompt(id),
                None => Vec::new(),
            },
            Message::PromptEnded(result) => self.on_prompt_ended(result),
            Message::Error(error) => vec![self.quirks.failure(error).into()],
            Message::Update(update) => self.on_update(*update),
            Message::Permission { id, call, options } => self.on_permission(id, &call, options),
        }
    }

    fn open_session(&mut self, agent: &InitializeResponse) -> Event {
        let version = agent.protocol_version;
        if version != ProtocolVersion::V1 {
            let problem = format!("speaks version {version} of ACP, and relay speaks version 1");
            return Failure::new(Cause::Unfit, problem).into();
        }
        let folder = &self.setup.access.folders[0];
        let mut servers = Vec::new();
        if let Some([program, args @ ..]) = self.setup.server.as_deref() {
            let server = McpServerStdio::new(SERVER, program).args(args.to_vec());
            servers.push(McpServer::Stdio(server));
        }
        let Some(id) = self.setup.resumed.clone() else {
            let params = NewSessionRequest::new(folder).mcp_servers(servers);
            return Event::Send(self.rpc.request(NEW_SESSION, params));
        };
        if !agent.agent_capabilities.load_session {
            let problem = format!("{} cannot load a session", self.rpc.log.backend());
            return Failure::new(Cause::SessionLost, problem).into();
        }
        let params = LoadSessionRequest::new(id, folder).mcp_servers(servers);
        Event::Send(self.rpc.request(LOAD_SESSION, params))
    }

    fn send_prompt(&mut self, id: String) -> Vec<Event> {
        let text = TextContent::new(mem::take(&mut self.setup.prompt));
        let params = PromptRequest::new(id.clone(), vec![ContentBlock::Text(text)]);
        self.has_sent_prompt = true;
        let mut events = vec![
            Event::Opened { id, cwd: None },
            Event::Send(self.rpc.request(PROMPT, params)),
        ];
        events.extend(self.setup.notes.drain(..).map(Event::Note));
        events
    }

    fn on_update(&mut self, update: Update) -> Vec<Event> {
        match update {
            Update::Text(chunk) => self.on_text(&chunk),
            Update::Thought(chunk) => {
                let thought = text_of(&chunk.content);
                let retry = thought.and_then(|text| self.quirks.retry_in_thought(text));
                Vec::from_iter(retry.map(Event::Retrying))
            }
            Update::CallStarted(call) => {
                let (tool, input) = self.quirks.describe(&call);
                vec![Event::StepDone, Event::Called(action(&tool, &input))]
            }
            Update::CallChanged(call) => self.on_call_changed(&call),
            Update::ContextUsage => {
                self.responses += 1;
                self.has_response_ended = true;
                Vec::new()
            }
        }
    }

    fn on_text(&mut self, chunk: &ContentChunk) -> Vec<Event> {
        let Some(text) = text_of(&chunk.content) else {
            return Vec::new();
        };
        let mut events = Vec::new();
        // A call of a tool that the agent lacks gives no update, so only the end of a response
        // tells of that step.
        if mem::take(&mut self.has_response_ended) || self.quirks.restarts_answer(chunk) {
            events.push(Event::StepDone);
        }
        events.push(Event::MessageDelta(text.into()));
        events.push(Event::Message {
            message: String::new(),
            text: text.into(),
        });
        events
    }

    fn on_call_changed(&self, call: &ToolCallUpdate) -> Vec<Event> {
        let fields = &call.fields;
        match fields.status {
            Some(ToolCallStatus::Completed) if fields.kind == Some(ToolKind::Edit) => {
                let locations = fields.locations.iter().flatten();
                locations
                    .map(|location| Event::Changed(location.path.display().to_string()))
                    .collect()
            }
            Some(ToolCallStatus::Failed)
                if let Some(denial) = self.quirks.denial(&self.setup.access, call) =>
            {
                vec![Event::StepDone, Event::Denied(denial)]
            }
            _ => Vec::new(),
        }
    }

    fn on_permission(&self, id: RequestId, call: &ToolCall, options: Options) -> Vec<Event> {
        let access = &self.setup.access;
        let by_kind = match self.quirks.decision(access, call) {
            Ok(decision) => decision,
            Err(error) => return self.rpc.fail(Some(&id), &error),
        };
        let (tool, input) = self.quirks.describe(call);
        let call = PermissionRequest {
            tool,
            input,
            by_kind,
        };
        access::decide(access, self, json!(OpenRequest { id, options }), call)
    }

    fn on_prompt_ended(&self, result: PromptResult) -> Vec<Event> {
        let backend = self.rpc.log.backend();
        let mut turn = Turn::default();
        match result.stop_reason {
            StopReason::EndTurn => {}
            StopReason::Cancelled => {
                turn.was_aborted = true;
                turn.cut_short = Some(format!("{backend} stopped early: cancelled"));
            }
            StopReason::Other(reason) => {
                turn.cut_short = Some(format!("{backend} stopped early: {reason}"));
            }
        }
        let usage = Usage {
            requests: self.responses,
            unpriced_requests: self.responses,
            ..result.usage.as_ref().map_or_default(tokens_of)
        };
        vec![Event::Used(usage), Event::Ended(turn)]
    }
}

impl Driver for AcpDriver {
    fn open(&mut self) -> Vec<Value> {
        let params = InitializeRequest::new(ProtocolVersion::V1);
        vec![self.rpc.request(INITIALIZE, params)]
    }

    fn read(&mut self, line: Value) -> Vec<Event> {
        let is_replaying = !self.has_sent_prompt;
        let parse = |incoming| match incoming {
            Incoming::Notification { .. } if is_replaying => Ok(Parsed::Unused),
            incoming => Message::parse(incoming),
        };
        match self.rpc.receive(&line, parse) {
            Received::Message(message) => self.on_message(message),
            Received::Handled(events) => events,
        }
    }

    fn read_text(&mut self, line: &str) -> Option<Event> {
        self.quirks.failure_in_text(line).map(Event::from)
    }

    fn answer(&self, request: &Value, answer: &Answer) -> Value {
        let request = OpenRequest::deserialize(request).expect("this driver made the request");
        let outcome = request.options.choose(answer);
        rpc::response(&request.id, RequestPermissionResponse::new(outcome))
    }
}

fn tokens_of(counts: &schema::Usage) -> Usage {
    // A count that is beyond belief is left out, so that no sum overflows.
    let count = |tokens: Option<u64>| {
        let believable = tokens.filter(|tokens| u32::try_from(*tokens).is_ok());
        believable.unwrap_or_default()
    };
    let cached = count(counts.cached_read_tokens);
    Usage {
        input_tokens: count(counts.input_tokens).saturating_sub(cached),
        output_tokens: count(counts.output_tokens) + count(counts.thought_tokens),
        cache_read_tokens: cached,
        ..Usage::default()
    }
}
