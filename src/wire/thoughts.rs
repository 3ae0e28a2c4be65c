//! Reasoning must go back to the model that wrote it, and to no other.
//!
//! Claude Code keeps a thinking block's signature for us. So the signature names the block's maker, and holds
//! whatever else that maker wants to see again.

use serde_json::{Value, json};

use super::{kind, text};

/// Stands in for reasoning that is missing, for a model that refuses a turn without any.
pub fn filler() -> Value {
    json!({ "type": "thinking", "thinking": "I will take the next step." })
}

pub fn seal(maker: &str, contents: &str) -> String {
    format!("relay.{maker}.{contents}")
}

/// Gives a thinking block what its maker had in it. `false` if it is another's.
pub fn unseal(block: &mut Value, maker: &str) -> bool {
    let field = if kind(block) == "thinking" {
        "signature"
    } else {
        "data"
    };
    let contents = text(&block[field])
        .strip_prefix(&seal(maker, ""))
        .map(Value::from);
    contents.map(|contents| block[field] = contents).is_some()
}

pub fn is_thought(block: &Value) -> bool {
    matches!(kind(block), "thinking" | "redacted_thinking")
}
