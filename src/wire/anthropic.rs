//! Reading a reply in the Messages dialect.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::answer::{DecodeError, Decoder, Draft, Prose, Slot};
use super::{Object, items, kind, text};

/// The decoder of a reply in the Messages dialect.
#[derive(Default)]
pub struct MessagesDecoder {
    open: HashMap<Index, OpenBlock>,
    /// The blocks of kinds that are not passed on, such as a tool that the provider runs itself.
    skipped: HashSet<Index>,
    last_slot: Slot,
}

/// The server's number for a block. Some servers give all blocks the same one, and some give none.
type Index = Option<u64>;

#[derive(Clone, Copy)]
struct OpenBlock {
    slot: Slot,
    /// `None` for a tool call.
    prose: Option<Prose>,
}

impl Decoder for MessagesDecoder {
    fn event(&mut self, event: Value, draft: &mut Draft) -> Result<(), DecodeError> {
        let index = event["index"].as_u64();
        match kind(&event) {
            "message_start" if !draft.is_empty() => {
                return Err(DecodeError::Broken("it began again".into()));
            }
            "message_start" => {
                draft.begin(&event["message"]);
                draft.reported.update(&event["message"]["usage"]);
                // Its output count is a placeholder.
                draft.reported.output_tokens = 0;
            }
            "content_block_start" => self.start_block(index, &event["content_block"], draft),
            "content_block_delta" if !self.skipped.contains(&index) => {
                self.add_delta(index, &event["delta"], draft);
            }
            "content_block_stop" => {
                if let Some(block) = self.open.get(&index) {
                    draft.close(block.slot);
                }
            }
            "message_delta" => end(&event, &event["delta"], draft),
            "message_stop" => draft.is_over = true,
            _ => {}
        }
        Ok(())
    }

    fn whole(&mut self, reply: Value, draft: &mut Draft) -> Result<(), DecodeError> {
        if !reply["content"].is_array() && !reply["stop_reason"].is_string() {
            return Err(DecodeError::Foreign);
        }
        draft.write(0, Prose::Text, text(&reply["content"]));
        for block in items(&reply["content"]) {
            self.start_block(None, block, draft);
        }
        end(&reply, &reply, draft);
        Ok(())
    }
}

impl MessagesDecoder {
    fn start_block(&mut self, index: Index, block: &Value, draft: &mut Draft) {
        draft.is_begun = true;
        self.skipped.remove(&index);
        if let Some(&OpenBlock { slot, .. }) = self.open.get(&index) {
            let is_repeat = draft.call(slot).is_some_and(|call| block["id"] == call.id);
            if !is_repeat {
                self.open.remove(&index);
                draft.close(slot);
            }
        }
        match kind(block) {
            "text" => self.write(index, Prose::Text, &block["text"], draft),
            "thinking" => {
                self.write(index, Prose::Thinking, &block["thinking"], draft);
                self.sign(index, Prose::Thinking, &block["signature"], draft);
            }
            "redacted_thinking" => self.sign(index, Prose::Redacted, &block["data"], draft),
            "tool_use" => {
                let slot = self.find_or_open(index, None, draft);
                draft.edit_call(slot, |call| {
                    call.id = text(&block["id"]).into();
                    call.name = text(&block["name"]).into();
                    // A stream's call opens with `{}`, which is not yet its input.
                    if !block["input"].as_object().is_some_and(Object::is_empty) {
                        call.add_arguments(&block["input"]);
                    }
                });
            }
            _ => {
                self.skipped.insert(index);
            }
        }
    }

    fn add_delta(&mut self, index: Index, delta: &Value, draft: &mut Draft) {
        match kind(delta) {
            "text_delta" => self.write(index, Prose::Text, &delta["text"], draft),
            "thinking_delta" => self.write(index, Prose::Thinking, &delta["thinking"], draft),
            "signature_delta" => self.sign(index, Prose::Thinking, &delta["signature"], draft),
            "input_json_delta" if !text(&delta["partial_json"]).is_empty() => {
                let slot = self.find_or_open(index, None, draft);
                draft.edit_call(slot, |call| call.add_arguments(&delta["partial_json"]));
            }
            _ => {}
        }
    }

    fn write(&mut self, index: Index, prose: Prose, more: &Value, draft: &mut Draft) {
        let slot = self.find_or_open(index, Some(prose), draft);
        draft.write(slot, prose, text(more));
    }

    fn sign(&mut self, index: Index, prose: Prose, more: &Value, draft: &mut Draft) {
        let slot = self.find_or_open(index, Some(prose), draft);
        draft.sign(slot, prose, text(more));
    }

    /// Gives the slot of the block at `index`. Opens a new one if none of this kind is open there.
    fn find_or_open(&mut self, index: Index, prose: Option<Prose>, draft: &mut Draft) -> Slot {
        if let Some(block) = self.open.get(&index)
            && block.prose == prose
        {
            return block.slot;
        }
        self.last_slot += 1;
        let slot = self.last_slot;
        if let Some(earlier) = self.open.insert(index, OpenBlock { slot, prose }) {
            draft.close(earlier.slot);
        }
        // This keeps the part's place while it is empty, so that a later one does not leave first.
        if let Some(prose) = prose {
            draft.open(slot, prose);
        }
        slot
    }
}

fn end(reply: &Value, ending: &Value, draft: &mut Draft) {
    draft.begin(reply);
    draft.reported.update(&reply["usage"]);
    draft.stop(text(&ending["stop_reason"]));
    draft.stop_sequence = ending["stop_sequence"]
        .as_str()
        .filter(|sequence| !sequence.is_empty())
        .map(str::to_owned);
}
