//! A Messages answer as it is written to the caller, whole or as a stream's events.

use serde::Serialize;
use serde_json::Value;

use crate::wire::Object;

/// An answer as one JSON object.
#[derive(Debug, Serialize)]
#[serde(tag = "type", rename = "message")]
pub struct Message {
    pub id: String,
    pub role: &'static str,
    pub model: String,
    pub content: Vec<Block>,
    pub stop_reason: Option<&'static str>,
    pub stop_sequence: Option<String>,
    pub usage: Value,
}

/// One block of an answer's content.
#[derive(Debug, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Block {
    Text {
        text: String,
    },
    Thinking {
        thinking: String,
        signature: String,
    },
    RedactedThinking {
        data: String,
    },
    ToolUse {
        id: String,
        name: String,
        input: Object,
    },
}

/// A piece that a stream adds to its open block.
#[derive(Serialize)]
#[serde(tag = "type")]
pub enum Delta<'a> {
    #[serde(rename = "text_delta")]
    Text { text: &'a str },
    #[serde(rename = "thinking_delta")]
    Thinking { thinking: &'a str },
    #[serde(rename = "signature_delta")]
    Signature { signature: &'a str },
    #[serde(rename = "input_json_delta")]
    Input { partial_json: &'a str },
}

/// One event of a streamed answer.
#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Event<'a> {
    MessageStart {
        message: &'a Message,
    },
    ContentBlockStart {
        index: usize,
        content_block: &'a Block,
    },
    ContentBlockDelta {
        index: usize,
        delta: Delta<'a>,
    },
    ContentBlockStop {
        index: usize,
    },
    MessageDelta {
        delta: Value,
        usage: &'a Value,
    },
    MessageStop,
    Ping,
    Error {
        error: &'a Value,
    },
}

impl Event<'_> {
    /// Adds the event to a stream's bytes.
    pub fn write(&self, stream: &mut Vec<u8>) {
        let name = match self {
            Self::MessageStart { .. } => "message_start",
            Self::ContentBlockStart { .. } => "content_block_start",
            Self::ContentBlockDelta { .. } => "content_block_delta",
            Self::ContentBlockStop { .. } => "content_block_stop",
            Self::MessageDelta { .. } => "message_delta",
            Self::MessageStop => "message_stop",
            Self::Ping => "ping",
            Self::Error { .. } => "error",
        };
        for part in ["event: ", name, "\ndata: "] {
            stream.extend(part.as_bytes());
        }
        serde_json::to_writer(&mut *stream, self).expect("these types are all JSON");
        stream.extend(b"\n\n");
    }
}
