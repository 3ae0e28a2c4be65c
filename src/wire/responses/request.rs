//! Writing a Responses request.

use serde_json::{Value, json};

use crate::config::Thinking;
use crate::wire::openai::{self, Content};
use crate::wire::{Shape, kind, object, set, take, take_items, take_text, text};

/// The API refuses fewer.
const LEAST_OUTPUT_TOKENS: u64 = 16;

pub fn write(mut plain: Value, shape: Shape<'_>) -> Value {
    let mut body = openai::body(&mut plain, |mut function| {
        function["type"] = "function".into();
        // Strict is the default here, and would make every optional parameter required.
        let is_definition = function.get("parameters").is_some();
        set(
            &mut function,
            "strict",
            is_definition.then_some(false).into(),
        );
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
            body["reasoning"] = json!({ "effort": "medium" })
        }
        Some(Thinking::Disabled) => body["reasoning"] = json!({ "effort": "none" }),
        Some(Thinking::Omit) | None => {}
    }
    let system = Content::of(take_items(&mut plain, "system"));
    set(
        &mut body,
        "instructions",
        (!system.is_empty()).then_some(system.text).into(),
    );
    let mut input = Vec::new();
    for mut turn in take_items(&mut plain, "messages") {
        let blocks = take_items(&mut turn, "content");
        if turn["role"] == "assistant" {
            assistant(blocks, &mut input)
        } else {
            user(blocks, &mut input)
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

/// Plain text where that is all there is, which more servers accept.
fn parts(
    Content {
        text,
        images,
        documents,
    }: Content,
) -> Value {
    if images.is_empty() && documents.is_empty() {
        return text.into();
    }
    let words =
        (!text.is_empty()).then(|| object([("type", "input_text".into()), ("text", text.into())]));
    let image = |url: String| {
        object([
            ("type", "input_image".into()),
            ("image_url", url.into()),
            ("detail", "auto".into()),
        ])
    };
    let file = |url: String| match url.starts_with("data:") {
        true => object([
            ("type", "input_file".into()),
            ("filename", "document.pdf".into()),
            ("file_data", url.into()),
        ]),
        false => object([("type", "input_file".into()), ("file_url", url.into())]),
    };
    words
        .into_iter()
        .chain(images.into_iter().map(image))
        .chain(documents.into_iter().map(file))
        .collect()
}

fn user(blocks: Vec<Value>, input: &mut Vec<Value>) {
    let mut said = Content::default();
    for mut block in blocks {
        if kind(&block) == "tool_result" {
            let (id, output) = (
                take(&mut block, "tool_use_id"),
                parts(Content::of_result(&mut block)),
            );
            input.push(object([
                ("type", "function_call_output".into()),
                ("call_id", id),
                ("output", output),
            ]));
        } else {
            said.add(block);
        }
    }
    input.extend((!said.is_empty()).then(|| message("user", parts(said))));
}

fn assistant(blocks: Vec<Value>, input: &mut Vec<Value>) {
    let before = input.len();
    for mut block in blocks {
        input.extend(match kind(&block) {
            "thinking" if block["signature"].is_null() => Some(json!({
                "type": "reasoning", "summary": [], "content": [{ "type": "reasoning_text", "text": block["thinking"] }],
            })),
            "thinking" => serde_json::from_str(text(&block["signature"])).ok(),
            "text" => Some(message("assistant", take_text(&mut block, "text").into())),
            "tool_use" => Some(object([
                ("type", "function_call".into()),
                ("call_id", take(&mut block, "id")),
                ("name", take(&mut block, "name")),
                ("arguments", block["input"].to_string().into()),
            ])),
            _ => None,
        });
    }
    // The API refuses reasoning that nothing follows, as when the output limit cut a turn off.
    while input.len() > before && input.pop_if(|last| kind(last) == "reasoning").is_some() {}
}
