//! Reading a reply in the Messages dialect.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::answer::{DecodeError, Decoder, Draft, Prose, Slot};
use super::{kind, take_items, text};

#[derive(Default)]
pub struct Reply {
    /// By the server's index, which some give to every block, and some leave out.
    open: HashMap<Option<u64>, (Slot, Option<Prose>)>,
    /// The blocks of kinds that are not passed on, such as a tool that the provider runs itself.
    skipped: HashSet<Option<u64>>,
    blocks: Slot,
}

impl Decoder for Reply {
    fn event(&mut self, event: Value, draft: &mut Draft) -> Result<(), DecodeError> {
        let (index, delta) = (event["index"].as_u64(), &event["delta"]);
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
            "content_block_start" => self.start(index, &event["content_block"], draft),
            "content_block_delta" if self.skipped.contains(&index) => {}
            "content_block_delta" => match kind(delta) {
                "text_delta" => self.write(index, Prose::Text, &delta["text"], draft),
                "thinking_delta" => self.write(index, Prose::Thinking, &delta["thinking"], draft),
                "signature_delta" => self.sign(index, Prose::Thinking, &delta["signature"], draft),
                "input_json_delta" if text(&delta["partial_json"]).is_empty() => {}
                "input_json_delta" => {
                    let slot = self.slot(index, None, draft);
                    draft.edit_call(slot, |call| call.add_arguments(&delta["partial_json"]));
                }
                _ => {}
            },
            "content_block_stop" => self
                .open
                .get(&index)
                .into_iter()
                .for_each(|(slot, _)| draft.close(*slot)),
            "message_delta" => end(&event, delta, draft),
            "message_stop" => draft.is_over = true,
            _ => {}
        }
        Ok(())
    }

    fn whole(&mut self, mut reply: Value, draft: &mut Draft) -> Result<(), DecodeError> {
        if !reply["content"].is_array() && !reply["stop_reason"].is_string() {
            return Err(DecodeError::Foreign);
        }
        draft.write(0, Prose::Text, text(&reply["content"]));
        take_items(&mut reply, "content")
            .iter()
            .for_each(|block| self.start(None, block, draft));
        end(&reply, &reply, draft);
        Ok(())
    }
}

impl Reply {
    fn start(&mut self, index: Option<u64>, block: &Value, draft: &mut Draft) {
        draft.is_begun = true;
        self.skipped.remove(&index);
        let is_repeat =
            |(slot, _): &(Slot, _)| draft.call(*slot).is_some_and(|call| block["id"] == call.id);
        if !self.open.get(&index).is_some_and(is_repeat) {
            self.open
                .remove(&index)
                .inspect(|(slot, _)| draft.close(*slot));
        }
        match kind(block) {
            "text" => self.write(index, Prose::Text, &block["text"], draft),
            "thinking" => {
                self.write(index, Prose::Thinking, &block["thinking"], draft);
                self.sign(index, Prose::Thinking, &block["signature"], draft);
            }
            "redacted_thinking" => self.sign(index, Prose::Redacted, &block["data"], draft),
            "tool_use" => {
                let slot = self.slot(index, None, draft);
                draft.edit_call(slot, |call| {
                    (call.id, call.name) = (text(&block["id"]).into(), text(&block["name"]).into());
                    // A stream's call opens with `{}`, which is not yet its input.
                    if block["input"]
                        .as_object()
                        .is_none_or(|input| !input.is_empty())
                    {
                        call.add_arguments(&block["input"]);
                    }
                });
            }
            _ => drop(self.skipped.insert(index)),
        }
    }

    fn write(&mut self, index: Option<u64>, prose: Prose, words: &Value, draft: &mut Draft) {
        let slot = self.slot(index, Some(prose), draft);
        draft.write(slot, prose, text(words));
    }

    fn sign(&mut self, index: Option<u64>, prose: Prose, more: &Value, draft: &mut Draft) {
        let slot = self.slot(index, Some(prose), draft);
        draft.sign(slot, prose, text(more));
    }

    /// The part at `index`; a new one if none of this kind was opened there.
    fn slot(&mut self, index: Option<u64>, prose: Option<Prose>, draft: &mut Draft) -> Slot {
        if let Some((slot, _)) = self.open.get(&index).filter(|(_, opened)| *opened == prose) {
            return *slot;
        }
        self.blocks += 1;
        self.open
            .insert(index, (self.blocks, prose))
            .inspect(|(earlier, _)| draft.close(*earlier));
        // Keeps the part's place while it is empty, so that a later one does not leave first.
        prose.inspect(|prose| draft.open(self.blocks, *prose));
        self.blocks
    }
}

fn end(reply: &Value, ending: &Value, draft: &mut Draft) {
    draft.begin(reply);
    draft.reported.update(&reply["usage"]);
    draft.stop(&ending["stop_reason"]);
    draft.stop_sequence = ending["stop_sequence"]
        .as_str()
        .filter(|it| !it.is_empty())
        .map(str::to_owned);
}
