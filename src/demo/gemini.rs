//! A scripted message in the dialect of Google's `generateContent`, which only the Gemini CLI
//! speaks.

use serde_json::{Value, json};

use super::script::items;

pub fn response(message: &Value) -> Value {
    let part = |block: &Value| match block["type"].as_str() {
        Some("tool_use") => {
            json!({ "functionCall": { "name": block["name"], "args": block["input"] } })
        }
        _ => json!({ "text": block["text"] }),
    };
    let content = json!({ "role": "model", "parts": items(&message["content"]).map(part).collect::<Value>() });
    let usage = &message["usage"];
    json!({
        "candidates": [{ "index": 0, "content": content, "finishReason": "STOP" }],
        "usageMetadata": { "promptTokenCount": usage["input_tokens"], "candidatesTokenCount": usage["output_tokens"] },
    })
}

pub fn results(body: &Value) -> Vec<String> {
    let parts = items(&body["contents"]).flat_map(|content| items(&content["parts"]));
    let responses = parts
        .filter_map(|part| part.get("functionResponse"))
        .map(|it| &it["response"]);
    responses
        .map(|it| {
            it["output"]
                .as_str()
                .map_or_else(|| it.to_string(), Into::into)
        })
        .collect()
}
