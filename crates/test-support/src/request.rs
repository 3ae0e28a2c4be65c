//! What a mock server's script is given.

use std::time::Instant;

use axum::http::HeaderMap;
use serde_json::Value;
use task_relay::config::Api;
use task_relay::demo::messages::{self, items, text_of};

use crate::gemini;

/// A request that a mock server has received, in any dialect.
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
        self.headers.contains_key(messages::AGENT_HEADER)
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
        if self.api() == Api::Anthropic {
            return messages::results(&self.body);
        }
        let result = |message: &Value| {
            let in_chat = message.get("content").filter(|_| message["role"] == "tool");
            message.get("output").or(in_chat).map(text_of)
        };
        self.messages().filter_map(result).collect()
    }

    /// The first message, which holds the task.
    pub fn task(&self) -> String {
        self.messages()
            .find(|message| message["role"] == "user")
            .map_or_default(|first| text_of(&first["content"]))
    }

    /// How many times the model has answered so far.
    pub fn turn(&self) -> usize {
        const FROM_MODEL: [&str; 5] = [
            "assistant",
            "model",
            "function_call",
            "custom_tool_call",
            "reasoning",
        ];
        let is_from_model = |message: &Value| {
            FROM_MODEL
                .iter()
                .any(|word| message["role"] == *word || message["type"] == *word)
        };
        // In the Responses dialect, one answer is several items in a row.
        let mut authors: Vec<_> = self.messages().map(is_from_model).collect();
        authors.dedup();
        authors.into_iter().filter(|is_model| *is_model).count()
    }
}
