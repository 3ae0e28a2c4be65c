//! Reading a CLI's JSON leniently, and writing JSON-RPC to it.

use serde_json::{Value, json};

pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

/// One that is beyond belief is 0, so that no sum overflows.
pub fn count(value: &Value) -> u64 {
    value
        .as_u64()
        .filter(|count| *count <= u32::MAX.into())
        .unwrap_or_default()
}

pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// A turn makes each call once, so its method serves as its id.
pub fn call(method: &str, params: Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": method, "method": method, "params": params })
}

pub fn reply(request: &Value, result: Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": request["id"], "result": result })
}

/// For a request that relay does not know, which the CLI would otherwise wait on for ever.
pub fn refuse(request: &Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": request["id"], "error": { "code": -32601, "message": "relay cannot answer this" } })
}
