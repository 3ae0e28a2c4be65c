//! A conversation in the two roles and few block types that every Messages endpoint knows.

use std::borrow::Cow;
use std::collections::HashMap;

use serde_json::Value;

use super::copied::without_copies;
use super::{ApiError, Shape, keep_only, kind, object, take, text, thoughts, tools};
use crate::config::Need;

/// How the context that a bare agent goes without begins (Claude Code 2.1.358): the CLAUDE.md files, then the
/// git status and the account.
const OPTIONAL_CONTEXT: [&str; 2] = [
    "<system-reminder>\nCodebase and user instructions are shown below",
    "<system-reminder>\nAs you answer the user's questions, you can use the following context",
];

#[derive(Default)]
pub struct Conversation {
    turns: Vec<(&'static str, Vec<Value>)>,
    /// The deferred tools that it has loaded, in order.
    pub loaded_tools: Vec<String>,
    /// Tools that it defines in place.
    pub defined_tools: Vec<Value>,
    pub has_lost_attachment: bool,
}

impl Conversation {
    /// Each message is rewritten without regard to those after it, so a longer conversation extends a shorter one.
    pub fn rewrite(messages: Vec<Value>, shape: Shape<'_>) -> Result<Self, ApiError> {
        let mut conversation = Self::default();
        for mut message in messages {
            let role = match message["role"].as_str() {
                Some("assistant") => "assistant",
                Some("user" | "system") => "user",
                _ => {
                    return Err(ApiError::new(
                        400,
                        "each message needs a `role` of user, assistant or system",
                    ));
                }
            };
            let mut blocks = blocks_of(take(&mut message, "content"));
            if shape.bare && role == "user" {
                blocks.retain(|block| {
                    !OPTIONAL_CONTEXT
                        .iter()
                        .any(|start| starts_with(block, start))
                });
            }
            if role == "user" {
                drop_copies(&mut blocks);
            }
            conversation.rewrite_blocks(&mut blocks, shape);
            match conversation.turns.last_mut() {
                Some((last, earlier)) if *last == role => earlier.append(&mut blocks),
                _ if blocks.is_empty() => {}
                _ => conversation.turns.push((role, blocks)),
            }
        }
        Ok(conversation)
    }

    fn rewrite_blocks(&mut self, blocks: &mut Vec<Value>, shape: Shape<'_>) {
        blocks.retain_mut(|block| {
            match kind(block) {
                "tool_use" => {
                    keep_only(block, &["type", "id", "name", "input", "cache_control"]);
                    block["name"] = tools::told_name(text(&block["name"])).into();
                }
                "thinking" | "redacted_thinking" => return thoughts::unseal(block, shape.maker),
                "document" if kind(&block["source"]) == "text" => {}
                what @ ("image" | "document") if shape.needs.contains(&Need::TextOnly) => {
                    self.has_lost_attachment = true;
                    *block = text_block(format!(
                        "[This {what} is left out, since the model reads only text.]"
                    ));
                }
                "tool_result" => {
                    keep_only(
                        block,
                        &[
                            "type",
                            "tool_use_id",
                            "content",
                            "is_error",
                            "cache_control",
                        ],
                    );
                    if let Some(Value::Array(inner)) = block.get_mut("content") {
                        self.rewrite_blocks(inner, shape);
                    }
                }
                "tool_reference" => {
                    let name = block["tool_name"].as_str().unwrap_or_default().to_owned();
                    let is_offered = tools::is_offered(&name, shape);
                    let state = if is_offered {
                        "loaded and can be called now"
                    } else {
                        "not available to this agent"
                    };
                    *block = text_block(format!("{} is {state}.", tools::told_name(&name)));
                    self.loaded_tools.push(name);
                }
                // Claude Code says the same in a text block beside these two.
                "tool_addition" => {
                    self.loaded_tools
                        .extend(block["tool"]["name"].as_str().map(str::to_owned));
                    self.defined_tools
                        .extend(block.pointer_mut("/tool/definition").map(Value::take));
                    return false;
                }
                "tool_removal" => return false,
                _ => {}
            }
            drop_cache_mark(block, shape.cache_control);
            true
        });
    }

    pub fn into_messages(self, shape: Shape<'_>) -> Vec<Value> {
        let mut calls = HashMap::new();
        let messages = self.turns.into_iter().map(|(role, mut blocks)| {
            // A turn must open with its tool results. They come as they finished, but many chat templates drop the
            // ids and go by the order of the calls.
            blocks.sort_by_key(|block| {
                (
                    kind(block) != "tool_result",
                    calls.get(text(&block["tool_use_id"])).copied(),
                )
            });
            calls = blocks
                .iter()
                .filter_map(|block| block["id"].as_str().map(str::to_owned))
                .zip(0..)
                .collect();
            if role == "assistant"
                && shape.needs.contains(&Need::Reasoning)
                && !blocks.iter().any(thoughts::is_thought)
            {
                blocks.insert(0, thoughts::filler());
            }
            object([("role", role.into()), ("content", blocks.into())])
        });
        messages.collect()
    }
}

/// The system prompt without its billing line, which is Anthropic's and can change from request to request.
pub fn system_prompt(system: Value, cache_control: bool) -> Vec<Value> {
    let mut blocks = blocks_of(system);
    blocks.retain(|block| !starts_with(block, "x-anthropic-billing-header"));
    blocks
        .iter_mut()
        .for_each(|block| drop_cache_mark(block, cache_control));
    blocks
}

/// Takes out what was copied from the main conversation. Claude Code may also join it to a tool's result.
fn drop_copies(blocks: &mut Vec<Value>) {
    blocks.retain_mut(|block| {
        let is_text = kind(block) == "text";
        match block.get_mut(if is_text { "text" } else { "content" }) {
            Some(Value::Array(inner)) => drop_copies(inner),
            Some(Value::String(text)) => {
                if let Cow::Owned(kept) = without_copies(text) {
                    *text = kept;
                    return !is_text || !text.trim().is_empty();
                }
            }
            _ => {}
        }
        true
    });
}

/// Always blocks: Claude Code switches a message between text and blocks as it moves its cache mark.
fn blocks_of(content: Value) -> Vec<Value> {
    match content {
        Value::Array(blocks) => blocks,
        Value::String(text) if !text.is_empty() => vec![text_block(text)],
        _ => Vec::new(),
    }
}

fn text_block(text: String) -> Value {
    object([("type", "text".into()), ("text", text.into())])
}

fn starts_with(block: &Value, start: &str) -> bool {
    block["text"]
        .as_str()
        .is_some_and(|text| text.starts_with(start))
}

fn drop_cache_mark(block: &mut Value, cache_control: bool) {
    if let Some(fields) = block.as_object_mut().filter(|_| !cache_control) {
        fields.shift_remove("cache_control");
    }
}
