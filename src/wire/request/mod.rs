//! Claude Code's request as a plain Messages request, which a third party accepts.

use serde_json::{Value, json};

use super::answer::Expected;
use super::messages::{self, Conversation};
use super::tools::ToolName;
use super::{
    ApiError, History, Object, Reader, chat, estimate_tokens, items, kind, responses, set, text,
    tools,
};
use crate::config::{Api, Need, Thinking, Tools};
use crate::secrets::{Findings, Mask, Substitute};

/// Whatever is not named in this file stays behind: `metadata` with the device and account ids,
/// `safeguards` with the user's paths and rules, and each field that a later Claude Code adds.
const PASSED_ON: [&str; 6] = [
    "stream",
    "thinking",
    "temperature",
    "top_p",
    "top_k",
    "stop_sequences",
];

/// The API wants a thinking budget of at least this, and below `max_tokens`.
const LEAST_THINKING_BUDGET: u64 = 1024;

/// The settings of the model and of the agent that a request is made to fit.
#[derive(Debug, Clone, Copy, Default)]
pub struct Shape<'a> {
    pub model_id: &'a str,
    /// The model's fingerprint.
    pub maker: &'a str,
    pub needs: &'a [Need],
    pub max_output_tokens: Option<u64>,
    pub thinking: Option<Thinking>,
    pub cache_control: bool,
    pub bare: bool,
    pub tools: Option<&'a Tools>,
}

/// A plain Messages request, ready to be written in any dialect.
pub struct Plain<'a> {
    body: Value,
    shape: Shape<'a>,
    tools: Vec<ToolName>,
    substitutes: Vec<Substitute>,
    /// An estimate of the prompt.
    pub tokens: u64,
    /// Whether an image or a document was left out for a model that reads only text.
    pub has_lost_attachment: bool,
}

/// Parses a request. serde_json would take twice as long over a conversation's long strings.
pub fn parse(request: &[u8]) -> Result<Object, ApiError> {
    sonic_rs::from_slice(request)
        .map_err(|error| ApiError::new(400, format!("the request is not a JSON object: {error}")))
}

/// Rebuilds Claude Code's request from the fields that every Messages endpoint knows.
pub fn plain(mut request: Object, shape: Shape<'_>) -> Result<Plain<'_>, ApiError> {
    let mut take = |field: &str| request.swap_remove(field).unwrap_or_default();
    let Value::Array(messages) = take("messages") else {
        return Err(ApiError::new(
            400,
            "the request needs `messages`, as a list",
        ));
    };
    let Some(asked_tokens) = take("max_tokens").as_u64() else {
        return Err(ApiError::new(
            400,
            "the request needs `max_tokens`, as a whole number",
        ));
    };
    let mut conversation = Conversation::rewrite(messages, shape)?;
    let mut declared = match take("tools") {
        Value::Array(tools) => tools,
        _ => Vec::new(),
    };
    for tool in conversation.defined_tools.drain(..) {
        declared.retain(|earlier| earlier["name"] != tool["name"]);
        declared.push(tool);
    }
    let offered = tools::offer(declared, &conversation.loaded_tools, shape)?;

    let max_tokens = asked_tokens.min(shape.max_output_tokens.unwrap_or(u64::MAX));
    let mut body = json!({ "model": shape.model_id, "max_tokens": max_tokens });
    for field in PASSED_ON {
        set(&mut body, field, take(field));
    }
    if !offered.tools.is_empty() {
        let mut choice = take("tool_choice");
        if let Some(name) = choice.get_mut("name") {
            *name = tools::name_for_model(text(name)).into();
        }
        set(&mut body, "tool_choice", choice);
        set(&mut body, "tools", offered.tools.into());
    }
    let system = messages::system_prompt(take("system"), shape.cache_control);
    set(&mut body, "system", system.into());
    let has_lost_attachment = conversation.has_lost_attachment;
    body["messages"] = conversation.into_messages(shape).into();
    Ok(Plain {
        tokens: estimate_tokens(&body),
        body,
        shape,
        tools: offered.names,
        substitutes: Vec::new(),
        has_lost_attachment,
    })
}

impl Plain<'_> {
    pub fn hide(&mut self, mask: &Mask, findings: &mut Findings) {
        mask.hide_in(&mut self.body, findings);
        self.substitutes = mask.substitutes().to_vec();
    }

    pub fn limit_output(&mut self, max_tokens: u64) {
        self.body["max_tokens"] = self.body["max_tokens"]
            .as_u64()
            .min(Some(max_tokens))
            .into();
    }

    pub fn history(&self) -> History<'_> {
        History(items(&self.body["messages"]))
    }

    /// The request in a dialect, with `fields` set over it, and the reader for its reply.
    pub fn write(self, api: Api, fields: &Object) -> (Value, Reader) {
        let shape = self.shape;
        let expected = Expected {
            model_id: shape.model_id.to_owned(),
            maker: shape.maker.to_owned(),
            used_ids: self.history().call_ids().map(str::to_owned).collect(),
            tools: self.tools,
            substitutes: self.substitutes,
            prompt_tokens: self.tokens,
        };
        let mut body = match api {
            Api::Anthropic => with_thinking_policy(self.body, shape.thinking),
            Api::OpenaiChat => chat::write(self.body, shape),
            Api::OpenaiResponses => responses::write(self.body, shape),
        };
        overlay(&mut body, fields);
        (body, Reader::new(api, expected))
    }
}

/// Sets `fields` over a body. Objects are merged, and a null removes its field.
fn overlay(body: &mut Value, fields: &Object) {
    let Some(body) = body.as_object_mut() else {
        return;
    };
    for (name, value) in fields {
        match (body.get_mut(name), value) {
            (_, Value::Null) => {
                body.shift_remove(name);
            }
            (Some(inner @ Value::Object(_)), Value::Object(more)) => overlay(inner, more),
            _ => {
                body.insert(name.clone(), value.clone());
            }
        }
    }
}

fn with_thinking_policy(mut body: Value, policy: Option<Thinking>) -> Value {
    let max_tokens = body["max_tokens"].as_u64().unwrap_or_default();
    if let Some(thinking) = thinking(&body["thinking"], policy, max_tokens) {
        body["thinking"] = thinking;
    } else if let Some(fields) = body.as_object_mut() {
        fields.shift_remove("thinking");
    }
    body
}

/// The `thinking` field to send. With no policy, only `enabled` goes on: `adaptive` is Anthropic's,
/// and some models refuse `disabled`.
fn thinking(asked: &Value, policy: Option<Thinking>, max_tokens: u64) -> Option<Value> {
    let as_asked = (kind(asked) == "enabled").then_some(Thinking::Enabled);
    match policy.or(as_asked)? {
        Thinking::Enabled if max_tokens > LEAST_THINKING_BUDGET => {
            let budget = asked["budget_tokens"].as_u64().unwrap_or(max_tokens / 2);
            let budget = budget.clamp(LEAST_THINKING_BUDGET, max_tokens - 1);
            Some(json!({ "type": "enabled", "budget_tokens": budget }))
        }
        Thinking::Adaptive => Some(json!({ "type": "adaptive" })),
        Thinking::Disabled => Some(json!({ "type": "disabled" })),
        Thinking::Enabled | Thinking::Omit => None,
    }
}

#[cfg(test)]
mod tests;
