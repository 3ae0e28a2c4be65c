//! Reading an endpoint's reply into one well-formed Messages answer, however sloppy the server.
//!
//! The answer is built anew from known fields. That also keeps out `safeguard_results`, which
//! Claude Code would believe as auto mode's verdict on the answer's own tool calls.

mod calls;
mod draft;
mod events;
#[cfg(test)]
mod tests;

use serde_json::Value;

pub(super) use self::calls::{Expected, PartialCall};
pub(super) use self::draft::{Draft, Prose, Slot};
pub use self::events::Event;
use self::events::{Block, Message};
use super::{ProviderError, anthropic, chat, responses};
use crate::config::{Api, Price};
use crate::types::{Usage, action};

/// The reason that a reply is no answer.
#[derive(Debug, Clone, PartialEq)]
pub enum DecodeError {
    Refused(ProviderError),
    /// Nothing in it was in the endpoint's dialect.
    Foreign,
    /// It ended too soon, or cannot be made sense of.
    Broken(String),
    /// The context window filled up while the model wrote.
    Overflow,
}

/// A reader of one dialect, which writes what it reads into a [`Draft`].
pub(super) trait Decoder: Send {
    fn event(&mut self, event: Value, draft: &mut Draft) -> Result<(), DecodeError>;

    /// Takes a reply that was not streamed.
    fn whole(&mut self, reply: Value, draft: &mut Draft) -> Result<(), DecodeError>;

    /// Adds whatever was held back.
    fn end(&mut self, _draft: &mut Draft) {}
}

/// The reader of one reply, in any dialect.
pub struct Reader {
    api: Api,
    decoder: Box<dyn Decoder>,
    draft: Draft,
}

/// A whole, well-formed Messages answer.
pub struct Answer {
    pub message: Message,
    /// The stream's last events, with every tool call.
    pub events: Vec<u8>,
}

impl Answer {
    /// What it says, and each text that it gives a tool.
    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.message.content.iter().flat_map(|block| match block {
            Block::Text { text } => vec![text.as_str()],
            Block::ToolUse { input, .. } => input.values().filter_map(Value::as_str).collect(),
            Block::Thinking { .. } | Block::RedactedThinking { .. } => Vec::new(),
        })
    }

    /// Its tool calls, in a few words each.
    pub fn actions(&self) -> impl Iterator<Item = String> {
        self.message.content.iter().filter_map(|block| match block {
            Block::ToolUse { name, input, .. } => Some(action(name, &input.clone().into())),
            Block::Text { .. } | Block::Thinking { .. } | Block::RedactedThinking { .. } => None,
        })
    }
}

impl Reader {
    pub(super) fn new(api: Api, expected: Expected) -> Self {
        let decoder: Box<dyn Decoder> = match api {
            Api::Anthropic => Box::<anthropic::MessagesDecoder>::default(),
            Api::OpenaiChat => Box::<chat::ChatDecoder>::default(),
            Api::OpenaiResponses => Box::<responses::ResponsesDecoder>::default(),
        };
        Self {
            api,
            decoder,
            draft: Draft::new(expected),
        }
    }

    /// Takes one server-sent event.
    pub fn event(&mut self, name: Option<&str>, data: &str) -> Result<(), DecodeError> {
        if let Ok(event) = serde_json::from_str(data) {
            return self.json_event(name, event);
        }
        match data.trim() {
            "[DONE]" => self.draft.is_over |= self.api == Api::OpenaiChat,
            "" | "ping" | "keep-alive" => {}
            _ if name == Some("ping") => {}
            text if name == Some("error") => {
                let error = ProviderError::from_body(500, text.as_bytes());
                return Err(DecodeError::Refused(error));
            }
            // Events with no blank line between them arrive as one.
            lines if lines.contains('\n') => {
                for line in lines.lines() {
                    self.event(None, line)?;
                }
            }
            _ => return Err(DecodeError::Broken("an event is not JSON".into())),
        }
        Ok(())
    }

    fn json_event(&mut self, name: Option<&str>, mut event: Value) -> Result<(), DecodeError> {
        // An event has few fields, so a pass over them is quicker than a lookup.
        if let Some(name) = name
            && let Some(fields) = event.as_object_mut()
            && !fields.keys().any(|field| field == "type")
        {
            fields.insert("type".into(), name.into());
        }
        check_for_error(&event)?;
        self.decoder.event(event, &mut self.draft)?;
        self.draft.check_size(0)?;
        self.draft.flush();
        Ok(())
    }

    /// Takes a reply that was not streamed.
    pub fn whole(&mut self, body: &[u8]) -> Result<(), DecodeError> {
        let reply = serde_json::from_slice(body).map_err(|_| DecodeError::Foreign)?;
        check_for_error(&reply)?;
        self.draft.is_over = true;
        self.decoder.whole(reply, &mut self.draft)
    }

    /// Gives the events that can be passed on by now. Tool calls are not among them: they wait for
    /// [`Self::finish`].
    pub fn take_events(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.draft.events)
    }

    /// A count that grows with the answer, and not with pings or empty deltas.
    pub fn progress(&self) -> usize {
        self.draft.progress
    }

    /// Whether the model has said why it stops. Its usage may still follow.
    pub fn has_stopped(&self) -> bool {
        self.draft.stop_reason.is_some()
    }

    /// Whether the server has said that nothing follows.
    pub fn is_over(&self) -> bool {
        self.draft.is_over
    }

    /// What the reply has used so far; `None` if the model never began it.
    pub fn usage(&self, price: Option<&Price>) -> Option<Usage> {
        let has_begun = self.progress() > 0 || self.prompt_tokens() > 0 || self.has_stopped();
        has_begun.then(|| self.draft.usage().priced(self.draft.billed, price))
    }

    /// The size of the prompt as the endpoint counted it; 0 if it has not said.
    pub fn prompt_tokens(&self) -> u64 {
        self.draft.reported.prompt_tokens()
    }

    pub fn finish(&mut self) -> Result<Answer, DecodeError> {
        self.decoder.end(&mut self.draft);
        self.draft.finish()
    }
}

/// Fails if a reply or an event is an error. Gemini wraps its errors in a list.
fn check_for_error(reply: &Value) -> Result<(), DecodeError> {
    match ProviderError::in_event(reply.get(0).unwrap_or(reply)) {
        Some(error) => Err(DecodeError::Refused(error)),
        None => Ok(()),
    }
}
