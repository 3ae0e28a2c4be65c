//! Tool calls, from the fragments that a server sends to blocks that are safe to run.

use std::collections::HashSet;

use serde_json::Value;

use crate::secrets::Substitute;
use crate::wire::Object;
use crate::wire::tools::ToolName;

/// The facts about a request that are needed to read its reply.
#[derive(Debug, Clone, Default)]
pub struct Expected {
    pub model_id: String,
    /// The model's fingerprint.
    pub maker: String,
    pub tools: Vec<ToolName>,
    /// The ids of the conversation's calls.
    pub used_ids: HashSet<String>,
    /// What the request had in the place of real values.
    pub substitutes: Vec<Substitute>,
    /// An estimate of the prompt, for an endpoint that reports no usage.
    pub prompt_tokens: u64,
}

/// A tool call, as far as it has arrived.
#[derive(Debug, Default)]
pub struct PartialCall {
    pub id: String,
    pub name: String,
    pub arguments: String,
}

impl PartialCall {
    /// Takes a piece of the arguments' text, or the whole of them as an object.
    pub fn add_arguments(&mut self, more: &Value) {
        match more {
            Value::String(piece) => self.arguments += piece,
            Value::Null => {}
            whole => self.arguments += &whole.to_string(),
        }
    }

    /// The arguments, if they are one whole object. Servers repeat that object, put `{}` around it,
    /// or quote it twice.
    pub fn input(&self) -> Option<Object> {
        let mut input = Object::new();
        for value in serde_json::Deserializer::from_str(&self.arguments).into_iter() {
            let given = match value.ok()? {
                Value::String(quoted) => serde_json::from_str(&quoted).ok()?,
                Value::Null => Object::new(),
                value => serde_json::from_value(value).ok()?,
            };
            if input.is_empty() {
                input = given;
            } else if !given.is_empty() && given != input {
                return None;
            }
        }
        Some(input)
    }

    pub fn is_whole(&self) -> bool {
        !self.arguments.trim().is_empty() && self.input().is_some()
    }
}

impl Expected {
    /// Puts real values back into `text`, from `start` on. Gives the length of the text that is
    /// settled: what follows may be the beginning of a substitute.
    pub(super) fn restore(&self, text: &mut String, start: usize) -> usize {
        for Substitute { real, sent } in &self.substitutes {
            if text[start..].contains(sent) {
                text.replace_range(start.., &text[start..].replace(sent, real));
            }
        }
        let unfinished = self
            .substitutes
            .iter()
            .flat_map(|Substitute { sent, .. }| (1..sent.len()).map(|length| &sent[..length]))
            .filter(|beginning| text[start..].ends_with(beginning))
            .map(str::len)
            .max();
        text.len() - unfinished.unwrap_or(0)
    }

    /// Gives a call its id, which is the server's if that will do. Claude Code mixes up two calls
    /// with one id, and each dialect limits an id's length and letters.
    pub(super) fn assign_id(&mut self, given: &str) -> String {
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
        let fits = (9..=40).contains(&given.len()) && given.bytes().all(is_allowed);
        if fits && self.used_ids.insert(given.to_owned()) {
            return given.to_owned();
        }
        format!("toolu_{}", uuid::Uuid::new_v4().simple())
    }

    /// Claude Code's name for the tool that the model has named. An unknown name goes on as it is,
    /// so that Claude Code tells the model.
    pub(super) fn tool_named<'a>(&'a self, name: &'a str) -> &'a str {
        let bare = name.trim_start_matches("functions.");
        let exact = self.tools.iter().find(|tool| tool.for_model == name);
        let close = || {
            self.tools
                .iter()
                .find(|tool| tool.for_model.eq_ignore_ascii_case(bare))
        };
        exact
            .or_else(close)
            .map_or(name, |tool| &tool.in_claude_code)
    }
}
