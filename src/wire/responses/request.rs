//! Writing a Responses request.

use serde_json::{Value, json};

use crate::config::Thinking;
use crate::wire::openai::{self, Content};
use crate::wire::{Shape, kind, object, take, take_items, take_text, text};

/// The API refuses a lower limit.
const LEAST_OUTPUT_TOKENS: u64 = 16;

/// Writes a plain request in this dialect.
pub fn write(mut plain: Value, shape: Shape<'_>) -> Value {
    let mut body = openai::body(&mut plain, |mut function| {
        function["type"] = "function".into();
        // Strict is the default here, and would make every optional parameter required.
        if function.get("parameters").is_some() {
            function["strict"] = false.into();
        }
        function
    });
    body["max_output_tokens"] = plain["max_tokens"]
        .as_u64()
        .max(Some(LEAST_OUTPUT_TOKENS))
        .into();
    body["store"] = false.into();
    if shape.thinking != Some(Thinking::Omit) {
        body["include"] = json!(["reasoning.encrypted_content"]);
    }
    match shape.thinking {
        Some(Thinking::Enabled | Thinking::Adaptive) => {
            body["reasoning"] = json!({ "effort": "medium" });
        }
        Some(Thinking::Disabled) => body["reasoning"] = json!({ "effort": "none" }),
        Some(Thinking::Omit) | None => {}
    }
    let system = Content::of(take_items(&mut plain, "system"));
    if !system.is_empty() {
        body["instructions"] = system.text.into();
    }
    let mut input = Vec::new();
    for mut turn in take_items(&mut plain, "messages") {
        let blocks = take_items(&mut turn, "content");
        if turn["role"] == "assistant" {
            add_assistant_turn(blocks, &mut input);
        } else {
            add_user_turn(blocks, &mut input);
        }
    }
    body["input"] = input.into();
    body
}

fn message(role: &str, content: Value) -> Value {
    object([
        ("type", "message".into()),
        ("role", role.into()),
        ("content", content),
    ])
}

/// Content as a list of parts, or as plain text if that is all it has, which more servers accept.
fn parts(content: Content) -> Value {
    if content.images.is_empty() && content.documents.is_empty() {
        return content.text.into();
    }
    let mut parts = Vec::new();
    if !content.text.is_empty() {
        parts.push(object([
            ("type", "input_text".into()),
            ("text", content.text.into()),
        ]));
    }
    parts.extend(content.images.into_iter().map(image_part));
    parts.extend(content.documents.into_iter().map(file_part));
    parts.into()
}

fn image_part(url: String) -> Value {
    object([
        ("type", "input_image".into()),
        ("image_url", url.into()),
        ("detail", "auto".into()),
    ])
}

fn file_part(url: String) -> Value {
    if url.starts_with("data:") {
        object([
            ("type", "input_file".into()),
            ("filename", "document.pdf".into()),
            ("file_data", url.into()),
        ])
    } else {
        object([("type", "input_file".into()), ("file_url", url.into())])
    }
}

fn add_user_turn(blocks: Vec<Value>, input: &mut Vec<Value>) {
    let mut content = Content::default();
    for mut block in blocks {
        if kind(&block) == "tool_result" {
            input.push(object([
                ("type", "function_call_output".into()),
                ("call_id", take(&mut block, "tool_use_id")),
                ("output", parts(Content::of_result(&mut block))),
            ]));
        } else {
            content.add(block);
        }
    }
    if !content.is_empty() {
        input.push(message("user", parts(content)));
    }
}

fn add_assistant_turn(blocks: Vec<Value>, input: &mut Vec<Value>) {
    let mut items: Vec<_> = blocks.into_iter().filter_map(assistant_item).collect();
    // The API refuses reasoning that nothing follows, as when the output limit cut a turn off.
    while items.last().is_some_and(|last| kind(last) == "reasoning") {
        items.pop();
    }
    input.append(&mut items);
}

fn assistant_item(mut block: Value) -> Option<Value> {
    match kind(&block) {
        "thinking" if block["signature"].is_null() => {
            let part = json!({ "type": "reasoning_text", "text": block["thinking"] });
            Some(json!({ "type": "reasoning", "summary": [], "content": [part] }))
        }
        "thinking" => serde_json::from_str(text(&block["signature"])).ok(),
        "text" => Some(message("assistant", take_text(&mut block, "text").into())),
        "tool_use" => Some(object([
            ("type", "function_call".into()),
            ("call_id", take(&mut block, "id")),
            ("name", take(&mut block, "name")),
            ("arguments", block["input"].to_string().into()),
        ])),
        _ => None,
    }
}
