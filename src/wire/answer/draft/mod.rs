//! An answer in the making. Its parts may arrive in any order; they leave one block at a time.
//!
//! Text and thinking leave as they come. Tool calls wait for the end, since Claude Code runs each
//! as soon as it has it. So a reply that fails has run nothing, and can be asked for again.

mod ending;

use std::collections::BTreeMap;
use std::mem::take;

use serde_json::Value;

use super::events::{Block, Delta, Event, Message};
use super::{DecodeError, Expected, PartialCall};
use crate::types::Usage;
use crate::wire::{text, thoughts};

const MAX_PARTS: usize = 2000;

/// A part's place in the answer.
pub type Slot = u64;

/// The kind of a part that is not a tool call.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Prose {
    #[default]
    Text,
    Thinking,
    Redacted,
}

/// A text or a thought, as far as it has arrived.
#[derive(Default)]
struct Passage {
    kind: Prose,
    text: String,
    /// What a thought's maker wants back with it.
    signature: String,
    /// How many bytes of `text` have been sent.
    sent: usize,
    /// Whether it has a signature, or text that is not blank.
    has_substance: bool,
    is_closed: bool,
}

enum Part {
    Passage(Passage),
    Call(PartialCall),
}

/// An answer that is being assembled from a reply.
#[derive(Default)]
pub struct Draft {
    expected: Expected,
    pending: BTreeMap<Slot, Part>,
    /// The part whose block has begun.
    live: Option<Slot>,
    blocks: Vec<Block>,
    part_count: usize,
    id: Option<String>,
    pub(super) events: Vec<u8>,
    pub(super) progress: usize,
    pub(super) stop_reason: Option<String>,
    /// The cost in dollars, if the endpoint gave it.
    pub(super) billed: Option<f64>,
    pub stop_sequence: Option<String>,
    /// The usage that the endpoint gave.
    pub reported: Usage,
    /// Set once anything of the dialect has been seen.
    pub is_begun: bool,
    /// Set once the server has said that nothing follows.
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
        let model = text(&reply["model"]);
        if self.id.is_none() && !model.is_empty() {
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
        self.find_or_add(slot, || {
            Part::Passage(Passage {
                kind,
                ..Passage::default()
            })
        });
    }

    fn find_or_add(&mut self, slot: Slot, new: impl FnOnce() -> Part) -> &mut Part {
        self.pending.entry(slot).or_insert_with(|| {
            self.part_count += 1;
            new()
        })
    }

    /// Refuses an answer that, with `more` parts, has far more than any model writes.
    pub fn check_size(&self, more: usize) -> Result<(), DecodeError> {
        if self.part_count + more > MAX_PARTS {
            return Err(DecodeError::Broken(format!(
                "it has over {MAX_PARTS} parts"
            )));
        }
        Ok(())
    }

    pub fn write(&mut self, slot: Slot, kind: Prose, more: &str) {
        if let Some(passage) = self.grow(slot, kind, more) {
            passage.text += more;
            passage.has_substance |= !more.trim().is_empty();
        }
    }

    /// Adds to what goes back to the model with a thought.
    pub fn sign(&mut self, slot: Slot, kind: Prose, more: &str) {
        if let Some(passage) = self.grow(slot, kind, more) {
            passage.signature += more;
            passage.has_substance = true;
        }
    }

    /// Counts `more` as progress, and gives the passage that it is to be added to.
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

    pub fn call(&self, slot: Slot) -> Option<&PartialCall> {
        match self.pending.get(&slot)? {
            Part::Call(call) => Some(call),
            Part::Passage(_) => None,
        }
    }

    pub fn edit_call(&mut self, slot: Slot, edit: impl FnOnce(&mut PartialCall)) {
        if let Part::Call(call) = self.find_or_add(slot, || Part::Call(PartialCall::default())) {
            let size = |call: &PartialCall| call.name.len() + call.arguments.len();
            let before = size(call);
            edit(call);
            self.progress += size(call).saturating_sub(before);
        }
    }

    /// Takes the dialect's word for why the model stopped, if it is one.
    pub fn stop(&mut self, reason: &str) {
        if !matches!(reason, "" | "null") {
            self.stop_reason = Some(reason.to_lowercase());
        }
    }

    /// The usage as it was reported, with estimates for what was not.
    pub(super) fn usage(&self) -> Usage {
        let mut usage = Usage {
            requests: 1,
            ..self.reported
        };
        if usage.prompt_tokens() == 0 {
            usage.input_tokens = self.expected.prompt_tokens;
            usage.estimated_requests = 1;
        }
        if usage.output_tokens == 0 && self.progress > 0 {
            usage.output_tokens = self.progress.div_ceil(4) as u64;
            usage.estimated_requests = 1;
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

    /// Sends what is ready of a passage, and ends its block if the passage is closed.
    fn send(&mut self, slot: Slot, passage: &mut Passage) {
        let is_new = self.live.replace(slot).is_none();
        match passage.kind {
            Prose::Text => self.send_text(passage, is_new),
            Prose::Thinking => self.send_thinking(passage, is_new),
            Prose::Redacted if passage.is_closed => {
                let data = thoughts::seal(&self.expected.maker, &passage.signature);
                let block = Block::RedactedThinking { data };
                self.start_block(&block);
                self.end_block(block);
            }
            Prose::Redacted => {}
        }
    }

    fn send_text(&mut self, passage: &mut Passage, is_new: bool) {
        if is_new {
            self.start_block(&Block::Text {
                text: String::new(),
            });
        }
        let settled = self.expected.restore(&mut passage.text, passage.sent);
        let ready = if passage.is_closed {
            passage.text.len()
        } else {
            settled
        };
        let text = &passage.text[passage.sent..ready];
        if !text.is_empty() {
            self.add_delta(Delta::Text { text });
        }
        passage.sent = ready;
        if passage.is_closed {
            let text = take(&mut passage.text);
            self.end_block(Block::Text { text });
        }
    }

    /// A thought goes back to its maker as it came, so no real value is put back into it.
    fn send_thinking(&mut self, passage: &mut Passage, is_new: bool) {
        if is_new {
            self.start_block(&Block::Thinking {
                thinking: String::new(),
                signature: String::new(),
            });
        }
        let thinking = &passage.text[passage.sent..];
        if !thinking.is_empty() {
            self.add_delta(Delta::Thinking { thinking });
        }
        passage.sent = passage.text.len();
        if passage.is_closed {
            let signature = thoughts::seal(&self.expected.maker, &passage.signature);
            self.add_delta(Delta::Signature {
                signature: &signature,
            });
            let thinking = take(&mut passage.text);
            self.end_block(Block::Thinking {
                thinking,
                signature,
            });
        }
    }

    /// Makes a message of the blocks that have ended.
    fn take_message(&mut self, stop_reason: Option<&'static str>, usage: Usage) -> Message {
        // The id is not the server's: Claude Code joins messages that share an id, and some servers
        // have only one.
        let id = self
            .id
            .get_or_insert_with(|| format!("msg_{}", uuid::Uuid::new_v4().simple()));
        Message {
            id: id.clone(),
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
            let message = &self.take_message(None, Usage::default());
            Event::MessageStart { message }.write(&mut self.events);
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
