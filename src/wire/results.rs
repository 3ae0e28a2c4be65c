//! The results of a request's tool calls, each with the call that it answers.

use serde_json::Value;

use super::{Object, items, kind, text};

/// One text that a tool has returned.
pub struct ToolResult<'a> {
    pub id: &'a str,
    pub tool: &'a str,
    pub input: &'a Value,
    pub is_error: bool,
    pub text: &'a mut String,
}

/// Calls `visit` with each text in each result, oldest first.
pub fn each_result(request: &mut Object, mut visit: impl FnMut(ToolResult<'_>)) {
    let Some(Value::Array(messages)) = request.get_mut("messages") else {
        return;
    };
    let mut calls = foldhash::HashMap::default();
    for message in messages {
        if message["role"] == "assistant" {
            let message = &*message;
            let blocks = items(&message["content"])
                .iter()
                .filter(|block| kind(block) == "tool_use");
            calls.extend(blocks.map(|call| (text(&call["id"]), call)));
            continue;
        }
        let Some(Value::Array(blocks)) = message.get_mut("content") else {
            continue;
        };
        for block in blocks
            .iter_mut()
            .filter(|block| kind(block) == "tool_result")
        {
            let call = calls
                .get(text(&block["tool_use_id"]))
                .copied()
                .unwrap_or(&Value::Null);
            let is_error = block["is_error"] == true;
            for returned in texts_in(block) {
                visit(ToolResult {
                    id: text(&call["id"]),
                    tool: text(&call["name"]),
                    input: &call["input"],
                    is_error,
                    text: returned,
                });
            }
        }
    }
}

fn texts_in(result: &mut Value) -> Vec<&mut String> {
    match result.get_mut("content") {
        Some(Value::String(whole)) => vec![whole],
        Some(Value::Array(parts)) => parts
            .iter_mut()
            .filter_map(|part| match part.get_mut("text") {
                Some(Value::String(text)) => Some(text),
                _ => None,
            })
            .collect(),
        _ => Vec::new(),
    }
}
