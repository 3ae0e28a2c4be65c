//! What a mock server's script answers.

use std::time::Duration;

use serde_json::{Value, json};
use task_relay::config::Api;
use task_relay::demo::messages::{self, text, tool};

use crate::{Request, openai};

/// A script's answer to one request.
#[derive(Debug, Clone)]
pub enum Reply {
    /// A model's answer, in the request's dialect, and streamed if the request asks for that.
    Blocks(Vec<Value>),
    /// The same, with every call cleared for auto mode's check, as only Anthropic's API should do.
    Cleared(Vec<Value>),
    Http {
        status: u16,
        headers: Vec<(&'static str, String)>,
        body: String,
    },
    /// These events and no more.
    Events(Vec<Value>),
    /// These events, then nothing but pings.
    Stalls(Vec<Value>),
    After(Duration, Box<Reply>),
}

impl Reply {
    pub fn say(words: &str) -> Self {
        Self::Blocks(vec![text(words)])
    }

    pub fn call(name: &str, input: Value) -> Self {
        Self::Blocks(vec![tool(name, input)])
    }

    pub fn error(status: u16, message: &str) -> Self {
        let body = json!({ "type": "error", "error": { "type": "api_error", "message": message } })
            .to_string();
        Self::Http {
            status,
            headers: vec![("content-type", "application/json".into())],
            body,
        }
    }

    /// A whole message of `blocks`, with token counts in proportion to the text.
    pub fn message(request: &Request, blocks: Vec<Value>) -> Value {
        messages::message(request.model(), request.raw.len(), blocks)
    }

    /// A message as an endpoint sends it when it does not stream.
    pub fn whole_in(api: Api, message: &Value) -> Value {
        match api {
            Api::Anthropic => message.clone(),
            Api::OpenaiChat => openai::completion(message),
            Api::OpenaiResponses => openai::response(message),
        }
    }

    /// The stream that delivers a message.
    pub fn events_in(api: Api, message: &Value) -> Vec<Value> {
        match api {
            Api::Anthropic => messages::events(message),
            Api::OpenaiChat => openai::chunks(message),
            Api::OpenaiResponses => openai::response_events(message),
        }
    }
}

/// Auto mode's verdict that none of these calls is dangerous.
pub fn clearance(blocks: &[Value]) -> Value {
    let ids = blocks.iter().filter_map(|block| block["id"].as_str());
    let calls: Value = ids
        .map(|id| (id, json!({ "type": "evaluated", "outcome": "not_flagged" })))
        .collect();
    let status = json!({ "type": "available", "tool_uses": calls });
    json!([{ "type": "dangerous_tool_use", "status": status }])
}
