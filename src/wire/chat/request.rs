//! Writing a Chat Completions request.

use serde_json::{Value, json};

use super::{Carried, IN_TAGS, REASONING_FIELDS};
use crate::config::{Need, Thinking};
use crate::wire::openai::{self, Content};
use crate::wire::{Shape, kind, object, set, take, take_items, take_text, text};

/// Google's word for a call that Gemini did not make.
const NO_SIGNATURE: &str = "skip_thought_signature_validator";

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
            body["thinking"] = json!({ "type": "enabled" })
        }
        Some(Thinking::Disabled) => body["thinking"] = json!({ "type": "disabled" }),
        Some(Thinking::Omit) | None => {}
    }
    let system = Content::of(take_items(&mut plain, "system"));
    let mut messages: Vec<_> = (!system.is_empty())
        .then(|| message("system", system.text.into()))
        .into_iter()
        .collect();
    for mut turn in take_items(&mut plain, "messages") {
        let blocks = take_items(&mut turn, "content");
        if turn["role"] == "assistant" {
            messages.push(assistant(blocks, shape))
        } else {
            user(blocks, &mut messages)
        }
    }
    body["messages"] = messages.into();
    body
}

fn message(role: &str, content: Value) -> Value {
    object([("role", role.into()), ("content", content)])
}

/// A tool's message holds only text, so its images follow in the user's.
fn user(blocks: Vec<Value>, messages: &mut Vec<Value>) {
    let mut said = Content::default();
    for mut block in blocks {
        if kind(&block) != "tool_result" {
            said.add(block);
            continue;
        }
        let mut result = Content::of_result(&mut block);
        if !result.images.is_empty() {
            result.say("[The image is in the next user message.]".into());
            said.images.append(&mut result.images);
        }
        let mut reply = message("tool", without_documents(result).into());
        reply["tool_call_id"] = take(&mut block, "tool_use_id");
        messages.push(reply);
    }
    if said.is_empty() {
        return;
    }
    let (images, words) = (std::mem::take(&mut said.images), without_documents(said));
    if images.is_empty() {
        return messages.push(message("user", words.into()));
    }
    let image = |url: String| {
        object([
            ("type", "image_url".into()),
            ("image_url", object([("url", url.into())])),
        ])
    };
    let words =
        (!words.is_empty()).then(|| object([("type", "text".into()), ("text", words.into())]));
    messages.push(message(
        "user",
        images.into_iter().map(image).chain(words).collect(),
    ));
}

/// Few servers of this dialect take a file.
fn without_documents(mut content: Content) -> String {
    if !content.documents.is_empty() {
        content.say(
            "[A document was here. This model cannot be shown one; convert it to text to read it.]"
                .into(),
        );
    }
    content.text
}

fn assistant(blocks: Vec<Value>, shape: Shape<'_>) -> Value {
    let (mut reply, mut said, mut calls) = (
        message("assistant", Value::Null),
        Content::default(),
        Vec::new(),
    );
    let (mut carried, mut in_tags) = (Carried::default(), String::new());
    for mut block in blocks {
        match kind(&block) {
            "thinking" => {
                let thought = take_text(&mut block, "thinking");
                match block["signature"].as_str().unwrap_or(REASONING_FIELDS[0]) {
                    IN_TAGS => in_tags = format!("<think>{thought}</think>"),
                    field if REASONING_FIELDS.contains(&field) => {
                        reply[field] = (text(&reply[field]).to_owned() + &thought).into()
                    }
                    json => carried = serde_json::from_str(json).unwrap_or(carried),
                }
            }
            "tool_use" => {
                let function = object([
                    ("name", take(&mut block, "name")),
                    ("arguments", block["input"].to_string().into()),
                ]);
                calls.push(object([
                    ("id", take(&mut block, "id")),
                    ("type", "function".into()),
                    ("function", function),
                ]));
            }
            _ => said.add(block),
        }
    }
    calls
        .iter_mut()
        .zip(carried.extra_content)
        .for_each(|(call, extra)| set(call, "extra_content", extra));
    if let Some(first) = calls
        .first_mut()
        .filter(|call| call["extra_content"].is_null())
        && shape.needs.contains(&Need::Signature)
    {
        first["extra_content"] = json!({ "google": { "thought_signature": NO_SIGNATURE } });
    }
    said.text.insert_str(0, &in_tags);
    if !said.text.is_empty() || calls.is_empty() {
        reply["content"] = said.text.into();
    }
    set(
        &mut reply,
        "reasoning_details",
        carried.reasoning_details.into(),
    );
    set(&mut reply, "tool_calls", calls.into());
    reply
}
