//! A scripted message in the dialect of Google's `generateContent`, which only the Gemini CLI
//! speaks.

use serde_json::{Value, json};
use task_relay::demo::messages::items;

pub fn response(message: &Value) -> Value {
    let part = |block: &Value| match block["type"].as_str() {
        Some("tool_use") => {
            json!({ "functionCall": { "name": block["name"], "args": block["input"] } })
        }
        _ => json!({ "text": block["text"] }),
    };
    let parts: Value = items(&message["content"]).map(part).collect();
    let content = json!({ "role": "model", "parts": parts });
    let usage = &message["usage"];
    json!({
        "candidates": [{ "index": 0, "content": content, "finishReason": "STOP" }],
        "usageMetadata": {
            "promptTokenCount": usage["input_tokens"],
            "candidatesTokenCount": usage["output_tokens"],
        },
    })
}

/// The text of each tool result in a request.
pub fn results(body: &Value) -> Vec<String> {
    items(&body["contents"])
        .flat_map(|content| items(&content["parts"]))
        .filter_map(|part| part.get("functionResponse"))
        .map(|result| match &result["response"]["output"] {
            Value::String(output) => output.clone(),
            _ => result["response"].to_string(),
        })
        .collect()
}
