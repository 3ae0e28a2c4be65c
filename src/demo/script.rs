//! What a stand-in's script is given, and what it answers.

use std::time::{Duration, Instant};

use axum::http::HeaderMap;
use serde_json::{Value, json};

use super::{gemini, openai};
use crate::config::Api;

#[derive(Debug)]
pub struct Request {
    pub at: Instant,
    pub path: String,
    pub headers: HeaderMap,
    /// Tells connections apart.
    pub client_port: u16,
    pub raw: String,
    pub body: Value,
}

impl Request {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub fn api(&self) -> Api {
        Api::of_path(&self.path).unwrap_or_default()
    }

    pub fn is_gemini(&self) -> bool {
        self.body.get("contents").is_some()
    }

    /// Its messages, or in the Responses dialect its input items.
    pub fn messages(&self) -> impl DoubleEndedIterator<Item = &Value> + Clone {
        ["messages", "input", "contents"]
            .into_iter()
            .filter_map(|field| self.body[field].as_array())
            .flatten()
    }

    pub fn model(&self) -> &str {
        self.body["model"].as_str().unwrap_or_default()
    }

    /// Whether `text` is in the body or a header.
    pub fn mentions(&self, text: &str) -> bool {
        let quoted = Value::from(text).to_string();
        self.raw.contains(&quoted[1..quoted.len() - 1])
            || self
                .headers
                .values()
                .any(|value| value.to_str().is_ok_and(|value| value.contains(text)))
    }

    pub fn is_from_subagent(&self) -> bool {
        self.headers.contains_key("x-claude-code-agent-id")
    }

    pub fn tools(&self) -> Vec<&str> {
        items(&self.body["tools"])
            .flat_map(|tool| items(&tool["functionDeclarations"]).chain([tool]))
            .filter_map(|tool| tool["name"].as_str().or(tool["function"]["name"].as_str()))
            .collect()
    }

    /// The text of each tool result so far, in the order of the calls.
    pub fn results(&self) -> Vec<String> {
        if self.is_gemini() {
            return gemini::results(&self.body);
        }
        if self.api() != Api::Anthropic {
            let result = |it: &Value| {
                it.get("output")
                    .or(it.get("content").filter(|_| it["role"] == "tool"))
                    .map(text_of)
            };
            return self.messages().filter_map(result).collect();
        }
        let blocks =
            || items(&self.body["messages"]).flat_map(|message| items(&message["content"]));
        let calls = blocks().filter(|block| block["type"] == "tool_use");
        let results =
            calls.filter_map(|call| blocks().find(|block| block["tool_use_id"] == call["id"]));
        results.map(|result| text_of(&result["content"])).collect()
    }

    /// The first message, which holds the task.
    pub fn task(&self) -> String {
        self.messages()
            .find(|message| message["role"] == "user")
            .map(|first| text_of(&first["content"]))
            .unwrap_or_default()
    }

    /// How many times the model has answered so far.
    pub fn turn(&self) -> usize {
        let own = [
            "assistant",
            "model",
            "function_call",
            "custom_tool_call",
            "reasoning",
        ];
        let is_own = |it: &Value| {
            own.iter()
                .any(|word| it["role"] == *word || it["type"] == *word)
        };
        let before = [false].into_iter().chain(self.messages().map(is_own));
        self.messages()
            .zip(before)
            .filter(|(message, follows_own)| is_own(message) && !follows_own)
            .count()
    }
}

pub(super) fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text_of(content: &Value) -> String {
    let texts = items(content).filter_map(|block| block["text"].as_str());
    content
        .as_str()
        .map_or_else(|| texts.collect::<Vec<_>>().join("\n"), str::to_owned)
}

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

pub fn text(text: &str) -> Value {
    json!({ "type": "text", "text": text })
}

pub fn tool(name: &str, input: Value) -> Value {
    json!({ "type": "tool_use", "id": format!("toolu_{}", uuid::Uuid::new_v4().simple()), "name": name, "input": input })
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
        let calls = blocks.iter().any(|block| block["type"] == "tool_use");
        let written = blocks
            .iter()
            .map(|block| block.to_string().len())
            .sum::<usize>();
        json!({
            "id": format!("msg_{}", uuid::Uuid::new_v4().simple()),
            "type": "message",
            "role": "assistant",
            "model": request.model(),
            "content": blocks,
            "stop_reason": if calls { "tool_use" } else { "end_turn" },
            "stop_sequence": null,
            "usage": { "input_tokens": request.raw.len() / 4, "output_tokens": written / 4 },
        })
    }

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
            Api::Anthropic => Self::events(message),
            Api::OpenaiChat => openai::chunks(message),
            Api::OpenaiResponses => openai::response_events(message),
        }
    }

    fn events(message: &Value) -> Vec<Value> {
        let mut opening = message.clone();
        (opening["content"], opening["stop_reason"]) = (json!([]), Value::Null);
        opening["usage"]["output_tokens"] = 1.into();
        let verdicts = opening
            .as_object_mut()
            .and_then(|fields| fields.remove("safeguard_results"));
        let mut events = vec![json!({ "type": "message_start", "message": opening })];
        for (index, block) in items(&message["content"]).enumerate() {
            let mut start = block.clone();
            let mut delta = |kind: &str, field: &str| json!({ "type": kind, field: std::mem::replace(&mut start[field], "".into()) });
            let deltas = match block["type"].as_str() {
                Some("text") => vec![delta("text_delta", "text")],
                Some("thinking") => vec![
                    delta("thinking_delta", "thinking"),
                    delta("signature_delta", "signature"),
                ],
                Some("tool_use") => {
                    start["input"] = json!({});
                    vec![
                        json!({ "type": "input_json_delta", "partial_json": block["input"].to_string() }),
                    ]
                }
                _ => Vec::new(),
            };
            events.push(
                json!({ "type": "content_block_start", "index": index, "content_block": start }),
            );
            events.extend(
                deltas.iter().map(
                    |it| json!({ "type": "content_block_delta", "index": index, "delta": it }),
                ),
            );
            events.push(json!({ "type": "content_block_stop", "index": index }));
        }
        let mut ending = json!({ "stop_reason": message["stop_reason"], "stop_sequence": null });
        if let Some(verdicts) = verdicts {
            ending["safeguard_results"] = verdicts;
        }
        events.push(json!({ "type": "message_delta", "delta": ending, "usage": message["usage"] }));
        events.push(json!({ "type": "message_stop" }));
        events
    }
}

/// Auto mode's verdict that none of these calls is dangerous.
pub(super) fn clearance(blocks: &[Value]) -> Value {
    let ids = blocks.iter().filter_map(|block| block["id"].as_str());
    let calls: Value = ids
        .map(|id| (id, json!({ "type": "evaluated", "outcome": "not_flagged" })))
        .collect();
    json!([{ "type": "dangerous_tool_use", "status": { "type": "available", "tool_uses": calls } }])
}
