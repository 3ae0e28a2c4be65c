//! Claude Code's request as a plain Messages request, which a third party accepts.

use serde_json::{Value, json};

use super::answer::Expected;
use super::messages::{self, Conversation};
use super::{
    ApiError, History, Object, Reader, chat, estimate_tokens, items, kind, responses, set, text,
    tools,
};
use crate::config::{Api, Need, Thinking, Tools};
use crate::secrets::{Findings, Mask, Substitute};

/// Whatever is not named in this file stays behind: `metadata` with the device and account ids, `safeguards`
/// with the user's paths and rules, and each field that a later Claude Code adds.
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

/// What a request is made to fit.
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

pub struct Plain<'a> {
    body: Value,
    shape: Shape<'a>,
    tools: Vec<(String, String)>,
    substitutes: Vec<Substitute>,
    /// An estimate of the prompt.
    pub tokens: u64,
    /// Whether an image or a document was left out for a model that reads only text.
    pub has_lost_attachment: bool,
}

/// Not with serde_json, which takes twice as long over a conversation's long strings.
pub fn parse(request: &[u8]) -> Result<Object, ApiError> {
    sonic_rs::from_slice(request)
        .map_err(|error| ApiError::new(400, format!("the request is not a JSON object: {error}")))
}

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
    let mut declared = if let Value::Array(tools) = take("tools") {
        tools
    } else {
        Vec::new()
    };
    for tool in conversation.defined_tools.drain(..) {
        declared.retain(|earlier| earlier["name"] != tool["name"]);
        declared.push(tool);
    }
    let offered = tools::offer(declared, &conversation.loaded_tools, shape)?;

    let max_tokens = asked_tokens.min(shape.max_output_tokens.unwrap_or(u64::MAX));
    let mut body = json!({ "model": shape.model_id, "max_tokens": max_tokens });
    PASSED_ON
        .into_iter()
        .for_each(|field| set(&mut body, field, take(field)));
    if !offered.tools.is_empty() {
        let mut choice = take("tool_choice");
        if let Some(name) = choice.get_mut("name") {
            *name = tools::told_name(text(name)).into();
        }
        set(&mut body, "tool_choice", choice);
        set(&mut body, "tools", offered.tools.into());
    }
    set(
        &mut body,
        "system",
        messages::system_prompt(take("system"), shape.cache_control).into(),
    );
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

    pub fn limit_output(&mut self, most: u64) {
        self.body["max_tokens"] = self.body["max_tokens"].as_u64().min(Some(most)).into();
    }

    pub fn history(&self) -> History<'_> {
        History(items(&self.body["messages"]))
    }

    /// The request in a dialect, with `fields` set over it, and the reader for its reply.
    pub fn write(self, api: Api, fields: &Object) -> (Value, Reader) {
        let used_ids = self.history().call_ids().map(str::to_owned).collect();
        let Self {
            mut body,
            shape,
            tools,
            substitutes,
            tokens,
            ..
        } = self;
        let (model_id, maker) = (shape.model_id.to_owned(), shape.maker.to_owned());
        let mut body = match api {
            Api::Anthropic => {
                let max_tokens = body["max_tokens"].as_u64().unwrap_or_default();
                match (
                    thinking(&body["thinking"], shape.thinking, max_tokens),
                    body.as_object_mut(),
                ) {
                    (Value::Null, Some(fields)) => drop(fields.shift_remove("thinking")),
                    (thinking, _) => body["thinking"] = thinking,
                }
                body
            }
            Api::OpenaiChat => chat::write(body, shape),
            Api::OpenaiResponses => responses::write(body, shape),
        };
        overlay(&mut body, fields);
        (
            body,
            Reader::new(
                api,
                Expected {
                    model_id,
                    maker,
                    tools,
                    used_ids,
                    substitutes,
                    prompt_tokens: tokens,
                },
            ),
        )
    }
}

/// Objects are merged, and a null removes its field.
fn overlay(body: &mut Value, fields: &Object) {
    let Some(body) = body.as_object_mut() else {
        return;
    };
    for (name, value) in fields {
        match (body.get_mut(name), value) {
            (_, Value::Null) => drop(body.shift_remove(name)),
            (Some(inner @ Value::Object(_)), Value::Object(more)) => overlay(inner, more),
            _ => drop(body.insert(name.clone(), value.clone())),
        }
    }
}

/// With no policy, only `enabled` goes on: `adaptive` is Anthropic's, and some models refuse `disabled`.
fn thinking(asked: &Value, policy: Option<Thinking>, max_tokens: u64) -> Value {
    match policy.or((kind(asked) == "enabled").then_some(Thinking::Enabled)) {
        Some(Thinking::Enabled) if max_tokens > LEAST_THINKING_BUDGET => {
            let budget = asked["budget_tokens"].as_u64().unwrap_or(max_tokens / 2);
            json!({ "type": "enabled", "budget_tokens": budget.clamp(LEAST_THINKING_BUDGET, max_tokens - 1) })
        }
        Some(Thinking::Adaptive) => json!({ "type": "adaptive" }),
        Some(Thinking::Disabled) => json!({ "type": "disabled" }),
        Some(Thinking::Enabled | Thinking::Omit) | None => Value::Null,
    }
}

#[cfg(test)]
mod tests;
