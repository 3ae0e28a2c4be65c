//! Writing a Chat Completions request.

use serde_json::{Value, json};

use super::{Carried, IN_TAGS, REASONING_FIELDS};
use crate::config::{Need, Thinking};
use crate::wire::openai::{self, Content};
use crate::wire::{Shape, kind, object, set, take, take_items, take_text, text};

/// Google's word for a call that Gemini did not make.
const NO_SIGNATURE: &str = "skip_thought_signature_validator";
const NO_DOCUMENT: &str =
    "[A document was here. This model cannot be shown one; convert it to text to read it.]";

/// Writes a plain request in this dialect.
pub fn write(mut plain: Value, shape: Shape<'_>) -> Value {
    let mut body = openai::body(&mut plain, |function| {
        object([("type", "function".into()), ("function", function)])
    });
    let limit = if shape.needs.contains(&Need::MaxCompletionTokens) {
        "max_completion_tokens"
    } else {
        "max_tokens"
    };
    body[limit] = take(&mut plain, "max_tokens");
    set(&mut body, "stop", take(&mut plain, "stop_sequences"));
    if body["stream"] == true {
        body["stream_options"] = json!({ "include_usage": true });
    }
    // OpenAI's own API has no such field, so only a policy sends it.
    match shape.thinking {
        Some(Thinking::Enabled | Thinking::Adaptive) => {
            body["thinking"] = json!({ "type": "enabled" });
        }
        Some(Thinking::Disabled) => body["thinking"] = json!({ "type": "disabled" }),
        Some(Thinking::Omit) | None => {}
    }
    let system = Content::of(take_items(&mut plain, "system"));
    let mut messages = Vec::new();
    if !system.is_empty() {
        messages.push(message("system", system.text.into()));
    }
    for mut turn in take_items(&mut plain, "messages") {
        let blocks = take_items(&mut turn, "content");
        if turn["role"] == "assistant" {
            messages.push(assistant_message(blocks, shape));
        } else {
            add_user_turn(blocks, &mut messages);
        }
    }
    body["messages"] = messages.into();
    body
}

fn message(role: &str, content: Value) -> Value {
    object([("role", role.into()), ("content", content)])
}

/// A tool's message holds only text, so its images follow in the user's.
fn add_user_turn(blocks: Vec<Value>, messages: &mut Vec<Value>) {
    let mut content = Content::default();
    for mut block in blocks {
        if kind(&block) != "tool_result" {
            content.add(block);
            continue;
        }
        let mut result = Content::of_result(&mut block);
        if !result.images.is_empty() {
            result.add_text("[The image is in the next user message.]".into());
            content.images.append(&mut result.images);
        }
        let mut tool_message = message("tool", text_without_documents(result).into());
        tool_message["tool_call_id"] = take(&mut block, "tool_use_id");
        messages.push(tool_message);
    }
    if !content.is_empty() {
        messages.push(message("user", user_content(content)));
    }
}

fn user_content(mut content: Content) -> Value {
    let images = std::mem::take(&mut content.images);
    let text = text_without_documents(content);
    if images.is_empty() {
        return text.into();
    }
    let mut parts: Vec<_> = images.into_iter().map(image_part).collect();
    if !text.is_empty() {
        parts.push(object([("type", "text".into()), ("text", text.into())]));
    }
    parts.into()
}

fn image_part(url: String) -> Value {
    let image = object([("url", url.into())]);
    object([("type", "image_url".into()), ("image_url", image)])
}

/// Few servers of this dialect take a file.
fn text_without_documents(mut content: Content) -> String {
    if !content.documents.is_empty() {
        content.add_text(NO_DOCUMENT.into());
    }
    content.text
}

fn assistant_message(blocks: Vec<Value>, shape: Shape<'_>) -> Value {
    let mut reply = message("assistant", Value::Null);
    let mut content = Content::default();
    let mut calls = Vec::new();
    let mut carried = Carried::default();
    let mut in_tags = String::new();
    for mut block in blocks {
        match kind(&block) {
            "thinking" => {
                let thought = take_text(&mut block, "thinking");
                match block["signature"].as_str().unwrap_or(REASONING_FIELDS[0]) {
                    IN_TAGS => in_tags = format!("<think>{thought}</think>"),
                    field if REASONING_FIELDS.contains(&field) => {
                        reply[field] = (text(&reply[field]).to_owned() + &thought).into();
                    }
                    json => carried = serde_json::from_str(json).unwrap_or(carried),
                }
            }
            "tool_use" => calls.push(tool_call(block)),
            _ => content.add(block),
        }
    }
    sign_calls(&mut calls, carried.extra_content, shape);
    content.text.insert_str(0, &in_tags);
    if !content.text.is_empty() || calls.is_empty() {
        reply["content"] = content.text.into();
    }
    set(
        &mut reply,
        "reasoning_details",
        carried.reasoning_details.into(),
    );
    set(&mut reply, "tool_calls", calls.into());
    reply
}

fn tool_call(mut block: Value) -> Value {
    let function = object([
        ("name", take(&mut block, "name")),
        ("arguments", block["input"].to_string().into()),
    ]);
    object([
        ("id", take(&mut block, "id")),
        ("type", "function".into()),
        ("function", function),
    ])
}

/// Gives each call the `extra_content` that it came with, which has Gemini's signature.
fn sign_calls(calls: &mut [Value], extra_content: Vec<Value>, shape: Shape<'_>) {
    for (call, extra) in calls.iter_mut().zip(extra_content) {
        set(call, "extra_content", extra);
    }
    if shape.needs.contains(&Need::Signature)
        && let Some(first) = calls.first_mut()
        && first["extra_content"].is_null()
    {
        first["extra_content"] = json!({ "google": { "thought_signature": NO_SIGNATURE } });
    }
}
