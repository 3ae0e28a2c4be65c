//! An answer in the making. Its parts may arrive in any order; they leave one block at a time.
//!
//! Text and thinking leave as they come. Tool calls wait for the end, since Claude Code runs each as soon as it has
//! it: so a reply that fails has run nothing, and can be asked for again.

mod ending;

use std::collections::BTreeMap;
use std::mem::take;

use serde_json::Value;

use super::events::{Block, Delta, Event, Message};
use super::{Call, DecodeError, Expected};
use crate::types::Usage;
use crate::wire::thoughts;

const MAX_PARTS: usize = 2000;

/// A part's place in the answer.
pub type Slot = u64;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Prose {
    #[default]
    Text,
    Thinking,
    Redacted,
}

#[derive(Default)]
struct Passage {
    kind: Prose,
    words: String,
    /// What a thought's maker wants back with it.
    signature: String,
    /// How much of `words` has left.
    sent: usize,
    has_substance: bool,
    is_closed: bool,
}

enum Part {
    Passage(Passage),
    Call(Call),
}

#[derive(Default)]
pub struct Draft {
    expected: Expected,
    pending: BTreeMap<Slot, Part>,
    /// The part whose block has begun.
    live: Option<Slot>,
    blocks: Vec<Block>,
    parts: usize,
    id: Option<String>,
    pub(super) events: Vec<u8>,
    pub(super) progress: usize,
    pub(super) stop_reason: Option<String>,
    pub(super) billed: Option<f64>,
    pub stop_sequence: Option<String>,
    pub reported: Usage,
    /// Set once anything of the dialect has been seen.
    pub is_begun: bool,
    pub is_over: bool,
}

impl Draft {
    pub(super) fn new(expected: Expected) -> Self {
        Self {
            expected,
            ..Self::default()
        }
    }

    /// Takes what every dialect says in the same way about the whole reply.
    pub fn begin(&mut self, reply: &Value) {
        self.is_begun = true;
        if let Some(model) = reply["model"]
            .as_str()
            .filter(|model| !model.is_empty() && self.id.is_none())
        {
            model.clone_into(&mut self.expected.model_id);
        }
        self.billed = reply["usage"]["cost"]
            .as_f64()
            .filter(|dollars| *dollars >= 0.0)
            .or(self.billed);
    }

    pub fn is_empty(&self) -> bool {
        self.progress == 0
    }

    /// Whether the parts after this one are waiting for it.
    pub fn is_leading(&self, slot: Slot) -> bool {
        self.head() == Some(slot)
    }

    fn head(&self) -> Option<Slot> {
        self.live.or_else(|| self.pending.keys().next().copied())
    }

    pub fn open(&mut self, slot: Slot, kind: Prose) {
        self.part(slot, || {
            Part::Passage(Passage {
                kind,
                ..Passage::default()
            })
        });
    }

    fn part(&mut self, slot: Slot, new: impl FnOnce() -> Part) -> &mut Part {
        self.pending.entry(slot).or_insert_with(|| {
            self.parts += 1;
            new()
        })
    }

    /// Refuses an answer that has, or with `more` would have, far more parts than any model writes.
    pub fn check_size(&self, more: usize) -> Result<(), DecodeError> {
        if self.parts + more > MAX_PARTS {
            return Err(DecodeError::Broken(format!(
                "it has over {MAX_PARTS} parts"
            )));
        }
        Ok(())
    }

    pub fn write(&mut self, slot: Slot, kind: Prose, words: &str) {
        if let Some(passage) = self.grow(slot, kind, words) {
            passage.words += words;
            passage.has_substance |= !words.trim().is_empty();
        }
    }

    /// Adds to what goes back to the model with a thought.
    pub fn sign(&mut self, slot: Slot, kind: Prose, more: &str) {
        if let Some(passage) = self.grow(slot, kind, more) {
            passage.signature += more;
            passage.has_substance = true;
        }
    }

    fn grow(&mut self, slot: Slot, kind: Prose, more: &str) -> Option<&mut Passage> {
        if more.is_empty() {
            return None;
        }
        self.progress += more.len();
        self.open(slot, kind);
        match self.pending.get_mut(&slot)? {
            Part::Passage(passage) => Some(passage),
            Part::Call(_) => None,
        }
    }

    pub fn close(&mut self, slot: Slot) {
        if let Some(Part::Passage(passage)) = self.pending.get_mut(&slot) {
            passage.is_closed = true;
        }
    }

    pub fn call(&self, slot: Slot) -> Option<&Call> {
        match self.pending.get(&slot)? {
            Part::Call(call) => Some(call),
            Part::Passage(_) => None,
        }
    }

    pub fn edit_call(&mut self, slot: Slot, edit: impl FnOnce(&mut Call)) {
        if let Part::Call(call) = self.part(slot, || Part::Call(Call::default())) {
            let size = |call: &Call| call.name.len() + call.arguments.len();
            let before = size(call);
            edit(call);
            self.progress += size(call).saturating_sub(before);
        }
    }

    /// Takes the dialect's word for why the model stopped, if it is one.
    pub fn stop(&mut self, reason: &Value) {
        if let Some(reason) = reason
            .as_str()
            .filter(|reason| !matches!(*reason, "" | "null"))
        {
            self.stop_reason = Some(reason.to_lowercase());
        }
    }

    /// As reported, with estimates for what was not.
    pub(super) fn usage(&self) -> Usage {
        let mut usage = Usage {
            requests: 1,
            ..self.reported
        };
        if usage.prompt_tokens() == 0 {
            (usage.input_tokens, usage.estimated_requests) = (self.expected.prompt_tokens, 1);
        }
        if usage.output_tokens == 0 && self.progress > 0 {
            (usage.output_tokens, usage.estimated_requests) = (self.progress.div_ceil(4) as u64, 1);
        }
        usage
    }

    /// Sends the passages at the front, up to the first that is still open.
    pub fn flush(&mut self) {
        while let Some(slot) = self.head()
            && let Some(Part::Passage(_)) = self.pending.get(&slot)
            && let Some(Part::Passage(mut passage)) = self.pending.remove(&slot)
        {
            // Anthropic's API refuses a blank block, and the conversation may move there.
            if passage.has_substance {
                self.send(slot, &mut passage);
            }
            if !passage.is_closed {
                self.pending.insert(slot, Part::Passage(passage));
                break;
            }
        }
    }

    fn send(&mut self, slot: Slot, passage: &mut Passage) {
        let is_new = self.live.replace(slot).is_none();
        // A thought goes back to its maker as it came.
        let settled = (passage.kind == Prose::Text)
            .then(|| self.expected.restore(&mut passage.words, passage.sent));
        let ready = settled
            .filter(|_| !passage.is_closed)
            .unwrap_or(passage.words.len());
        let unsent = &passage.words[passage.sent..ready];
        let signature = || thoughts::seal(&self.expected.maker, &passage.signature);
        let (empty, delta, signature) = match passage.kind {
            Prose::Text => (
                Block::Text {
                    text: String::new(),
                },
                Delta::Text { text: unsent },
                None,
            ),
            Prose::Thinking => {
                let empty = Block::Thinking {
                    thinking: String::new(),
                    signature: String::new(),
                };
                (
                    empty,
                    Delta::Thinking { thinking: unsent },
                    passage.is_closed.then(signature),
                )
            }
            Prose::Redacted if passage.is_closed => {
                let block = Block::RedactedThinking { data: signature() };
                self.start_block(&block);
                return self.end_block(block);
            }
            Prose::Redacted => return,
        };
        if is_new {
            self.start_block(&empty);
        }
        if !unsent.is_empty() {
            self.add_delta(delta);
        }
        passage.sent = ready;
        if let Some(signature) = signature {
            self.add_delta(Delta::Signature {
                signature: &signature,
            });
            self.end_block(Block::Thinking {
                thinking: take(&mut passage.words),
                signature,
            });
        } else if passage.is_closed {
            self.end_block(Block::Text {
                text: take(&mut passage.words),
            });
        }
    }

    fn message(&mut self, stop_reason: Option<&'static str>, usage: Usage) -> Message {
        Message {
            // Not the server's: Claude Code joins messages that share an id, and some servers have only one.
            id: self
                .id
                .get_or_insert_with(|| format!("msg_{}", uuid::Uuid::new_v4().simple()))
                .clone(),
            role: "assistant",
            model: self.expected.model_id.clone(),
            content: take(&mut self.blocks),
            stop_reason,
            stop_sequence: self.stop_sequence.clone(),
            usage: usage.to_json(),
        }
    }

    fn start_message(&mut self) {
        if self.id.is_none() {
            Event::MessageStart {
                message: &self.message(None, Usage::default()),
            }
            .write(&mut self.events);
        }
    }

    fn start_block(&mut self, content_block: &Block) {
        self.start_message();
        Event::ContentBlockStart {
            index: self.blocks.len(),
            content_block,
        }
        .write(&mut self.events);
    }

    fn add_delta(&mut self, delta: Delta<'_>) {
        Event::ContentBlockDelta {
            index: self.blocks.len(),
            delta,
        }
        .write(&mut self.events);
    }

    fn end_block(&mut self, whole: Block) {
        Event::ContentBlockStop {
            index: self.blocks.len(),
        }
        .write(&mut self.events);
        self.blocks.push(whole);
        self.live = None;
    }
}
