//! A conversation in the two roles and few block types that every Messages endpoint knows.

use std::borrow::Cow;
use std::collections::HashMap;

use serde_json::Value;

use super::copied::without_copies;
use super::{ApiError, Shape, keep_only, kind, object, take, text, thoughts, tools};
use crate::config::Need;

/// How the context that a bare agent goes without begins (Claude Code 2.1.358): the CLAUDE.md
/// files, then the git status and the account.
const OPTIONAL_CONTEXT: [&str; 2] = [
    "<system-reminder>\nCodebase and user instructions are shown below",
    "<system-reminder>\nAs you answer the user's questions, you can use the following context",
];
const CALL_FIELDS: [&str; 5] = ["type", "id", "name", "input", "cache_control"];
const RESULT_FIELDS: [&str; 5] = [
    "type",
    "tool_use_id",
    "content",
    "is_error",
    "cache_control",
];

/// A request's messages, rewritten so that the user's and the assistant's turns alternate.
#[derive(Default)]
pub struct Conversation {
    turns: Vec<Turn>,
    /// The deferred tools that it has loaded, in order.
    pub loaded_tools: Vec<String>,
    /// The tools that it defines in place.
    pub defined_tools: Vec<Value>,
    pub has_lost_attachment: bool,
}

struct Turn {
    role: &'static str,
    blocks: Vec<Value>,
}

impl Conversation {
    /// Each message is rewritten without regard to those after it, so a longer conversation extends
    /// a shorter one.
    pub fn rewrite(messages: Vec<Value>, shape: Shape<'_>) -> Result<Self, ApiError> {
        let mut conversation = Self::default();
        for mut message in messages {
            let role = role_of(&message)?;
            let mut blocks = blocks_of(take(&mut message, "content"));
            if role == "user" {
                if shape.bare {
                    blocks.retain(|block| !is_optional_context(block));
                }
                drop_copies(&mut blocks);
            }
            conversation.rewrite_blocks(&mut blocks, shape);
            match conversation.turns.last_mut() {
                Some(last) if last.role == role => last.blocks.append(&mut blocks),
                _ if blocks.is_empty() => {}
                _ => conversation.turns.push(Turn { role, blocks }),
            }
        }
        Ok(conversation)
    }

    fn rewrite_blocks(&mut self, blocks: &mut Vec<Value>, shape: Shape<'_>) {
        blocks.retain_mut(|block| self.rewrite_block(block, shape));
    }

    /// Rewrites a block in place. Gives `false` if it is to be left out.
    fn rewrite_block(&mut self, block: &mut Value, shape: Shape<'_>) -> bool {
        match kind(block) {
            "tool_use" => {
                keep_only(block, &CALL_FIELDS);
                block["name"] = tools::name_for_model(text(&block["name"])).into();
            }
            "thinking" | "redacted_thinking" => return thoughts::unseal(block, shape.maker),
            "document" if kind(&block["source"]) == "text" => {}
            attachment @ ("image" | "document") if shape.needs.contains(&Need::TextOnly) => {
                self.has_lost_attachment = true;
                *block = text_block(format!(
                    "[This {attachment} is left out, since the model reads only text.]"
                ));
            }
            "tool_result" => {
                keep_only(block, &RESULT_FIELDS);
                if let Some(Value::Array(inner)) = block.get_mut("content") {
                    self.rewrite_blocks(inner, shape);
                }
            }
            "tool_reference" => {
                let name = text(&block["tool_name"]).to_owned();
                let state = if tools::is_offered(&name, shape) {
                    "loaded and can be called now"
                } else {
                    "not available to this agent"
                };
                *block = text_block(format!("{} is {state}.", tools::name_for_model(&name)));
                self.loaded_tools.push(name);
            }
            // Claude Code says the same in a text block beside these two.
            "tool_addition" => {
                if let Some(name) = block["tool"]["name"].as_str() {
                    self.loaded_tools.push(name.to_owned());
                }
                if let Some(definition) = block.pointer_mut("/tool/definition") {
                    self.defined_tools.push(definition.take());
                }
                return false;
            }
            "tool_removal" => return false,
            _ => {}
        }
        if !shape.cache_control {
            drop_cache_mark(block);
        }
        true
    }

    pub fn into_messages(self, shape: Shape<'_>) -> Vec<Value> {
        let mut messages = Vec::with_capacity(self.turns.len());
        let mut call_positions: HashMap<String, usize> = HashMap::new();
        for Turn { role, mut blocks } in self.turns {
            // A turn must open with its tool results. They come as they finished, but many chat
            // templates drop the ids and go by the order of the calls.
            blocks.sort_by_key(|block| {
                let position = call_positions.get(text(&block["tool_use_id"])).copied();
                (kind(block) != "tool_result", position)
            });
            call_positions = blocks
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
            messages.push(object([("role", role.into()), ("content", blocks.into())]));
        }
        messages
    }
}

fn role_of(message: &Value) -> Result<&'static str, ApiError> {
    match text(&message["role"]) {
        "assistant" => Ok("assistant"),
        "user" | "system" => Ok("user"),
        _ => Err(ApiError::new(
            400,
            "each message needs a `role` of user, assistant or system",
        )),
    }
}

fn is_optional_context(block: &Value) -> bool {
    OPTIONAL_CONTEXT
        .iter()
        .any(|start| starts_with(block, start))
}

/// The system prompt without its billing line, which is Anthropic's and can change from request to
/// request.
pub fn system_prompt(system: Value, cache_control: bool) -> Vec<Value> {
    let mut blocks = blocks_of(system);
    blocks.retain(|block| !starts_with(block, "x-anthropic-billing-header"));
    if !cache_control {
        for block in &mut blocks {
            drop_cache_mark(block);
        }
    }
    blocks
}

/// Takes out what was copied from the main conversation. Claude Code may also join that to a tool's
/// result.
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

/// A message's content as blocks. Claude Code switches a message between text and blocks as it
/// moves its cache mark.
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

fn drop_cache_mark(block: &mut Value) {
    if let Some(fields) = block.as_object_mut() {
        fields.shift_remove("cache_control");
    }
}
