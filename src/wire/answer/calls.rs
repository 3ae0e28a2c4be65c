//! Tool calls, from the fragments that a server sends to blocks that are safe to run.

use std::collections::HashSet;

use serde_json::Value;

use crate::secrets::Substitute;
use crate::wire::Object;

/// What a request says about the answer to it.
#[derive(Debug, Clone, Default)]
pub struct Expected {
    pub model_id: String,
    /// The model's fingerprint.
    pub maker: String,
    /// Each tool's name as the model was told it, and as Claude Code knows it.
    pub tools: Vec<(String, String)>,
    /// The ids of the conversation's calls.
    pub used_ids: HashSet<String>,
    /// What the request had in the place of real values.
    pub substitutes: Vec<Substitute>,
    /// An estimate.
    pub prompt_tokens: u64,
}

#[derive(Debug, Default)]
pub struct Call {
    pub id: String,
    pub name: String,
    pub arguments: String,
}

impl Call {
    /// Takes a piece of the arguments' text, or the whole of them as an object.
    pub fn add_arguments(&mut self, more: &Value) {
        match more {
            Value::String(piece) => self.arguments += piece,
            Value::Null => {}
            whole => self.arguments += &whole.to_string(),
        }
    }

    /// `None` unless the arguments are one whole object. Servers repeat it, put `{}` around it, or quote it twice.
    pub fn input(&self) -> Option<Object> {
        let mut input = Object::new();
        for value in serde_json::Deserializer::from_str(&self.arguments).into_iter() {
            let given = match value.ok()? {
                Value::String(quoted) => serde_json::from_str(&quoted).ok()?,
                Value::Null => Object::new(),
                value => serde_json::from_value(value).ok()?,
            };
            match (input.is_empty(), given.is_empty()) {
                (true, _) => input = given,
                (false, false) if given != input => return None,
                (false, _) => {}
            }
        }
        Some(input)
    }

    pub fn is_whole(&self) -> bool {
        !self.arguments.trim().is_empty() && self.input().is_some()
    }
}

impl Expected {
    /// Puts real values back into `text`, from `start` on. Gives the length that cannot be part of a stand-in to come.
    pub(super) fn restore(&self, text: &mut String, start: usize) -> usize {
        for Substitute { real, sent } in &self.substitutes {
            if text[start..].contains(sent) {
                text.replace_range(start.., &text[start..].replace(sent, real));
            }
        }
        let beginnings = self
            .substitutes
            .iter()
            .flat_map(|it| (1..it.sent.len()).map(|length| &it.sent[..length]));
        let unfinished = beginnings
            .filter(|beginning| text[start..].ends_with(beginning))
            .map(str::len)
            .max();
        text.len() - unfinished.unwrap_or(0)
    }

    /// As Claude Code is to get them.
    pub(super) fn id_and_name(&mut self, call: &Call) -> (String, String) {
        (
            self.id_for(call),
            self.tool_named(call.name.trim()).to_owned(),
        )
    }

    /// Claude Code mixes up two calls with one id, and each dialect limits its length and letters.
    fn id_for(&mut self, Call { id, .. }: &Call) -> String {
        let fits = (9..=40).contains(&id.len())
            && id
                .bytes()
                .all(|b| b.is_ascii_alphanumeric() || b"_-".contains(&b));
        if fits && self.used_ids.insert(id.clone()) {
            return id.clone();
        }
        format!("toolu_{}", uuid::Uuid::new_v4().simple())
    }

    /// An unknown name goes on as it is, so that Claude Code tells the model.
    fn tool_named<'a>(&'a self, name: &'a str) -> &'a str {
        let bare = name.trim_start_matches("functions.");
        let exact = self.tools.iter().find(|(told, _)| told == name);
        let close = || {
            self.tools
                .iter()
                .find(|(told, _)| told.eq_ignore_ascii_case(bare))
        };
        exact.or_else(close).map_or(name, |(_, real)| real)
    }
}
