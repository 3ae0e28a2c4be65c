//! A scripted message in the two OpenAI dialects, written from their references and with none of
//! the gateway's code.

use serde_json::{Value, json};

use super::script::items;

fn of_type<'a>(message: &'a Value, kind: &'a str) -> impl Iterator<Item = &'a Value> {
    items(&message["content"]).filter(move |block| block["type"] == kind)
}

fn joined(message: &Value, kind: &str) -> Value {
    let parts: Vec<_> = of_type(message, kind)
        .filter_map(|block| block[kind].as_str())
        .collect();
    (!parts.is_empty()).then(|| parts.concat()).into()
}

pub fn completion(message: &Value) -> Value {
    let calls: Vec<_> = of_type(message, "tool_use")
        .map(|call| {
            let function = json!({ "name": call["name"], "arguments": call["input"].to_string() });
            json!({ "id": call["id"], "type": "function", "function": function })
        })
        .collect();
    let finish_reason = if calls.is_empty() {
        "stop"
    } else {
        "tool_calls"
    };
    let said = json!({
        "role": "assistant", "content": joined(message, "text"), "reasoning_content": joined(message, "thinking"),
        "tool_calls": calls,
    });
    let usage = &message["usage"];
    json!({
        "id": "chatcmpl-1", "object": "chat.completion", "created": 1, "model": message["model"],
        "choices": [{ "index": 0, "message": said, "finish_reason": finish_reason }],
        "usage": { "prompt_tokens": usage["input_tokens"], "completion_tokens": usage["output_tokens"] },
    })
}

/// The stream's chunks, up to its `[DONE]`.
pub fn chunks(message: &Value) -> Vec<Value> {
    let whole = completion(message);
    let chunk = |choices: Value, usage: &Value| {
        json!({
            "id": whole["id"], "object": "chat.completion.chunk", "created": 1, "model": whole["model"],
            "choices": choices, "usage": usage,
        })
    };
    let mut deltas = vec![json!({ "role": "assistant", "content": "" })];
    deltas.extend(
        of_type(message, "thinking").map(|block| json!({ "reasoning_content": block["thinking"] })),
    );
    deltas.extend(of_type(message, "text").map(|block| json!({ "content": block["text"] })));
    for (index, call) in items(&whole["choices"][0]["message"]["tool_calls"]).enumerate() {
        let opening = json!({ "name": call["function"]["name"], "arguments": "" });
        deltas.push(
            json!({ "tool_calls": [{ "index": index, "id": call["id"], "type": "function", "function": opening }] }),
        );
        deltas.push(
            json!({ "tool_calls": [{ "index": index, "function": { "arguments": call["function"]["arguments"] } }] }),
        );
    }
    let choices = deltas
        .into_iter()
        .map(|delta| json!([{ "index": 0, "delta": delta, "finish_reason": null }]));
    let last =
        json!([{ "index": 0, "delta": {}, "finish_reason": whole["choices"][0]["finish_reason"] }]);
    choices
        .chain([last])
        .map(|it| chunk(it, &Value::Null))
        .chain([chunk(json!([]), &whole["usage"])])
        .collect()
}

pub fn response(message: &Value) -> Value {
    let item = |(index, block): (usize, &Value)| match block["type"].as_str() {
        Some("thinking") => json!({
            "type": "reasoning", "id": format!("rs_{index}"), "encrypted_content": block["signature"],
            "summary": [{ "type": "summary_text", "text": block["thinking"] }],
        }),
        // A tool that takes plain text, as Codex's `apply_patch` does.
        Some("tool_use") if block["input"].is_string() => json!({
            "type": "custom_tool_call", "call_id": block["id"], "name": block["name"], "input": block["input"],
        }),
        Some("tool_use") => {
            let name = block["name"].as_str().unwrap_or_default();
            let (namespace, name) = name
                .split_once('.')
                .map_or((None, name), |(space, name)| (Some(space), name));
            json!({
                "type": "function_call", "id": format!("fc_{index}"), "status": "completed", "call_id": block["id"],
                "name": name, "namespace": namespace, "arguments": block["input"].to_string(),
            })
        }
        _ => json!({
            "type": "message", "id": format!("msg_{index}"), "status": "completed", "role": "assistant",
            "content": [{ "type": "output_text", "text": block["text"], "annotations": [] }],
        }),
    };
    let mut usage = message["usage"].clone();
    usage["total_tokens"] = ["input_tokens", "output_tokens"]
        .iter()
        .filter_map(|it| usage[it].as_u64())
        .sum::<u64>()
        .into();
    json!({
        "id": "resp_1", "object": "response", "created_at": 1, "status": "completed", "error": null,
        "model": message["model"], "output": items(&message["content"]).enumerate().map(item).collect::<Value>(),
        "usage": usage,
    })
}

pub fn response_events(message: &Value) -> Vec<Value> {
    let whole = response(message);
    let mut opening = whole.clone();
    (opening["status"], opening["output"], opening["usage"]) =
        ("in_progress".into(), json!([]), Value::Null);
    let mut events = vec![json!({ "type": "response.created", "response": opening })];
    for (index, item) in items(&whole["output"]).enumerate() {
        let (kind, field, empty, delta) = match item["type"].as_str() {
            Some("reasoning") => (
                "reasoning_summary_text",
                "summary",
                json!([]),
                &item["summary"][0]["text"],
            ),
            Some("function_call") => (
                "function_call_arguments",
                "arguments",
                json!(""),
                &item["arguments"],
            ),
            Some("custom_tool_call") => {
                ("custom_tool_call_input", "input", json!(""), &item["input"])
            }
            _ => (
                "output_text",
                "content",
                json!([]),
                &item["content"][0]["text"],
            ),
        };
        let mut added = item.clone();
        added[field] = empty;
        events.extend([
            json!({ "type": "response.output_item.added", "output_index": index, "item": added }),
            json!({ "type": format!("response.{kind}.delta"), "output_index": index, "item_id": item["id"], "delta": delta }),
            json!({ "type": "response.output_item.done", "output_index": index, "item": item }),
        ]);
    }
    events.push(json!({ "type": "response.completed", "response": whole }));
    events
}
