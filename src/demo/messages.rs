//! Anthropic's Messages dialect, as a scripted model reads and writes it.

use std::convert::Infallible;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use futures_util::stream::{Stream, StreamExt};
use serde_json::{Value, json};

use crate::wire;

/// Claude Code sends this header with each of a subagent's requests.
pub const AGENT_HEADER: &str = "x-claude-code-agent-id";

/// The items of a JSON list. Any other value has none.
pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// The text of a message's or a result's content, which is a string or a list of blocks.
pub fn text_of(content: &Value) -> String {
    if let Some(text) = content.as_str() {
        return text.to_owned();
    }
    let texts: Vec<_> = items(content)
        .filter_map(|block| block["text"].as_str())
        .collect();
    texts.join("\n")
}

/// The text of each tool result in a request, in the order of the calls.
pub fn results(request: &Value) -> Vec<String> {
    let blocks = || items(&request["messages"]).flat_map(|message| items(&message["content"]));
    blocks()
        .filter(|block| block["type"] == "tool_use")
        .filter_map(|call| blocks().find(|block| block["tool_use_id"] == call["id"]))
        .map(|result| text_of(&result["content"]))
        .collect()
}

/// The answer to a request at `/count_tokens`.
pub fn token_count(request: &Value) -> Value {
    json!({ "input_tokens": wire::estimate_tokens(request) })
}

/// A block of text.
pub fn text(text: &str) -> Value {
    json!({ "type": "text", "text": text })
}

/// A block that calls a tool.
pub fn tool(name: &str, input: Value) -> Value {
    let id = format!("toolu_{}", uuid::Uuid::new_v4().simple());
    let mut call = json!({ "type": "tool_use", "id": id, "name": name });
    call["input"] = input;
    call
}

/// A whole message of `blocks`, with token counts in proportion to the text.
pub fn message(model: &str, request_bytes: usize, blocks: Vec<Value>) -> Value {
    let has_calls = blocks.iter().any(|block| block["type"] == "tool_use");
    let answer_bytes: usize = blocks.iter().map(|block| block.to_string().len()).sum();
    json!({
        "id": format!("msg_{}", uuid::Uuid::new_v4().simple()),
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": Value::Array(blocks),
        "stop_reason": if has_calls { "tool_use" } else { "end_turn" },
        "stop_sequence": null,
        "usage": { "input_tokens": request_bytes / 4, "output_tokens": answer_bytes / 4 },
    })
}

/// The stream that delivers a message.
pub fn events(message: &Value) -> Vec<Value> {
    let mut opening = message.clone();
    opening["content"] = json!([]);
    opening["stop_reason"] = Value::Null;
    opening["usage"]["output_tokens"] = 1.into();
    let mut ending = json!({ "stop_reason": message["stop_reason"], "stop_sequence": null });
    if let Some(fields) = opening.as_object_mut()
        && let Some(verdicts) = fields.remove("safeguard_results")
    {
        ending["safeguard_results"] = verdicts;
    }

    let mut events = vec![json!({ "type": "message_start", "message": opening })];
    for (index, block) in items(&message["content"]).enumerate() {
        let (start, deltas) = split_block(block);
        events.push(json!({
            "type": "content_block_start", "index": index, "content_block": start,
        }));
        for delta in deltas {
            events.push(json!({ "type": "content_block_delta", "index": index, "delta": delta }));
        }
        events.push(json!({ "type": "content_block_stop", "index": index }));
    }
    events.push(json!({ "type": "message_delta", "delta": ending, "usage": message["usage"] }));
    events.push(json!({ "type": "message_stop" }));
    events
}

/// A block as it starts, and the deltas that fill it.
fn split_block(block: &Value) -> (Value, Vec<Value>) {
    let mut start = block.clone();
    let mut take_delta = |field: &str| {
        let content = std::mem::replace(&mut start[field], "".into());
        json!({ "type": format!("{field}_delta"), field: content })
    };
    let deltas = match block["type"].as_str() {
        Some("text") => vec![take_delta("text")],
        Some("thinking") => vec![take_delta("thinking"), take_delta("signature")],
        Some("tool_use") => {
            start["input"] = json!({});
            vec![json!({ "type": "input_json_delta", "partial_json": block["input"].to_string() })]
        }
        _ => Vec::new(),
    };
    (start, deltas)
}

/// A response of server-sent events. A string among them is sent bare, as OpenAI's `[DONE]` is.
pub fn event_stream(events: impl Stream<Item = Value> + Send + 'static) -> Response {
    let frames = events.map(|event| {
        Ok::<_, Infallible>(match &event {
            Value::String(word) => format!("data: {word}\n\n"),
            _ if let Some(kind) = event["type"].as_str() => {
                format!("event: {kind}\ndata: {event}\n\n")
            }
            _ => format!("data: {event}\n\n"),
        })
    });
    (
        [("content-type", "text/event-stream")],
        Body::from_stream(frames),
    )
        .into_response()
}
