//! OpenAI's Chat Completions dialect, as its many imitators speak it.

mod reply;
mod request;
mod think_tags;

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::reply::ChatDecoder;
pub use self::request::write;

/// The fields that servers put reasoning in. A thought's signature names the one that it goes back
/// in.
const REASONING_FIELDS: [&str; 2] = ["reasoning_content", "reasoning"];
/// The signature of reasoning that came between `<think>` tags in the text.
const IN_TAGS: &str = "tags";

/// The extra data that a server wants back with its tool calls. It travels as the signature of an
/// empty thought.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
struct Carried {
    /// OpenRouter's record of the reasoning.
    reasoning_details: Vec<Value>,
    /// Gemini's thought signatures, for each call in order.
    extra_content: Vec<Value>,
}
