//! A scripted message in the two OpenAI dialects, written from their references and with none of
//! the gateway's code.

use serde_json::{Value, json};
use task_relay::demo::messages::items;

fn of_type<'a>(message: &'a Value, kind: &'a str) -> impl Iterator<Item = &'a Value> {
    items(&message["content"]).filter(move |block| block["type"] == kind)
}

fn joined(message: &Value, kind: &str) -> Value {
    let parts: Vec<_> = of_type(message, kind)
        .filter_map(|block| block[kind].as_str())
        .collect();
    (!parts.is_empty()).then(|| parts.concat()).into()
}

/// A whole answer in the Chat Completions dialect.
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
    let answer = json!({
        "role": "assistant",
        "content": joined(message, "text"),
        "reasoning_content": joined(message, "thinking"),
        "tool_calls": calls,
    });
    let usage = &message["usage"];
    json!({
        "id": "chatcmpl-1", "object": "chat.completion", "created": 1, "model": message["model"],
        "choices": [{ "index": 0, "message": answer, "finish_reason": finish_reason }],
        "usage": {
            "prompt_tokens": usage["input_tokens"],
            "completion_tokens": usage["output_tokens"],
        },
    })
}

/// The stream's chunks, up to its `[DONE]`.
pub fn chunks(message: &Value) -> Vec<Value> {
    let whole = completion(message);
    let choice = &whole["choices"][0];
    let mut deltas = vec![json!({ "role": "assistant", "content": "" })];
    for block in of_type(message, "thinking") {
        deltas.push(json!({ "reasoning_content": block["thinking"] }));
    }
    for block in of_type(message, "text") {
        deltas.push(json!({ "content": block["text"] }));
    }
    for (index, call) in items(&choice["message"]["tool_calls"]).enumerate() {
        let opening = json!({
            "index": index, "id": call["id"], "type": "function",
            "function": { "name": call["function"]["name"], "arguments": "" },
        });
        let arguments = json!({ "arguments": call["function"]["arguments"] });
        deltas.push(json!({ "tool_calls": [opening] }));
        deltas.push(json!({ "tool_calls": [{ "index": index, "function": arguments }] }));
    }

    let chunk = |choices: Value, usage: &Value| {
        json!({
            "id": whole["id"], "object": "chat.completion.chunk", "created": 1,
            "model": whole["model"], "choices": choices, "usage": usage,
        })
    };
    let mut chunks = Vec::new();
    for delta in deltas {
        let choices = json!([{ "index": 0, "delta": delta, "finish_reason": null }]);
        chunks.push(chunk(choices, &Value::Null));
    }
    let ending = json!([{ "index": 0, "delta": {}, "finish_reason": choice["finish_reason"] }]);
    chunks.push(chunk(ending, &Value::Null));
    chunks.push(chunk(json!([]), &whole["usage"]));
    chunks
}

/// A whole answer in the Responses dialect.
pub fn response(message: &Value) -> Value {
    let output: Value = items(&message["content"])
        .enumerate()
        .map(|(index, block)| output_item(index, block))
        .collect();
    let mut usage = message["usage"].clone();
    let count = |field: &str| usage[field].as_u64().unwrap_or_default();
    usage["total_tokens"] = (count("input_tokens") + count("output_tokens")).into();
    json!({
        "id": "resp_1", "object": "response", "created_at": 1, "status": "completed", "error": null,
        "model": message["model"], "output": output, "usage": usage,
    })
}

fn output_item(index: usize, block: &Value) -> Value {
    match block["type"].as_str() {
        Some("thinking") => json!({
            "type": "reasoning", "id": format!("rs_{index}"),
            "encrypted_content": block["signature"],
            "summary": [{ "type": "summary_text", "text": block["thinking"] }],
        }),
        // A tool that takes plain text, as Codex's `apply_patch` does.
        Some("tool_use") if block["input"].is_string() => json!({
            "type": "custom_tool_call", "call_id": block["id"], "name": block["name"],
            "input": block["input"],
        }),
        Some("tool_use") => {
            let name = block["name"].as_str().unwrap_or_default();
            let (namespace, name) = match name.split_once('.') {
                Some((namespace, name)) => (Some(namespace), name),
                None => (None, name),
            };
            json!({
                "type": "function_call", "id": format!("fc_{index}"), "status": "completed",
                "call_id": block["id"], "name": name, "namespace": namespace,
                "arguments": block["input"].to_string(),
            })
        }
        _ => json!({
            "type": "message", "id": format!("msg_{index}"), "status": "completed",
            "role": "assistant",
            "content": [{ "type": "output_text", "text": block["text"], "annotations": [] }],
        }),
    }
}

/// The stream that delivers a message in the Responses dialect.
pub fn response_events(message: &Value) -> Vec<Value> {
    let whole = response(message);
    let mut opening = whole.clone();
    opening["status"] = "in_progress".into();
    opening["output"] = json!([]);
    opening["usage"] = Value::Null;
    let mut events = vec![json!({ "type": "response.created", "response": opening })];
    for (index, item) in items(&whole["output"]).enumerate() {
        let (kind, field) = match item["type"].as_str() {
            Some("reasoning") => ("reasoning_summary_text", "summary"),
            Some("function_call") => ("function_call_arguments", "arguments"),
            Some("custom_tool_call") => ("custom_tool_call_input", "input"),
            _ => ("output_text", "content"),
        };
        let mut added = item.clone();
        let delta = if item[field].is_array() {
            added[field] = json!([]);
            &item[field][0]["text"]
        } else {
            added[field] = json!("");
            &item[field]
        };
        events.extend([
            json!({ "type": "response.output_item.added", "output_index": index, "item": added }),
            json!({
                "type": format!("response.{kind}.delta"), "output_index": index,
                "item_id": item["id"], "delta": delta,
            }),
            json!({ "type": "response.output_item.done", "output_index": index, "item": item }),
        ]);
    }
    events.push(json!({ "type": "response.completed", "response": whole }));
    events
}
