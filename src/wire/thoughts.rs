//! Reasoning must go back to the model that wrote it, and to no other.
//!
//! Claude Code keeps a thinking block's signature for us. So the signature names the block's
//! maker, and holds whatever else that maker wants to see again.

use serde_json::{Value, json};

use super::{kind, text};

/// Stands in for reasoning that is missing, for a model that refuses a turn without any.
pub fn filler() -> Value {
    json!({ "type": "thinking", "thinking": "I will take the next step." })
}

/// The signature that Claude Code is given for a thought of `maker`'s.
pub fn seal(maker: &str, contents: &str) -> String {
    format!("relay.{maker}.{contents}")
}

/// Restores the signature that `maker` gave a thinking block. Gives `false` if the block is another
/// model's.
pub fn unseal(block: &mut Value, maker: &str) -> bool {
    let field = if kind(block) == "thinking" {
        "signature"
    } else {
        "data"
    };
    let Some(contents) = text(&block[field]).strip_prefix(&seal(maker, "")) else {
        return false;
    };
    block[field] = contents.into();
    true
}

pub fn is_thought(block: &Value) -> bool {
    matches!(kind(block), "thinking" | "redacted_thinking")
}
