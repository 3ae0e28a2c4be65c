//! Reading a Responses reply. It says everything up to three times, and a server may leave out any of them.

use serde_json::Value;

use crate::wire::answer::{Call, DecodeError, Decoder, Draft, Prose, Slot};
use crate::wire::{ProviderError, items, keep_only, kind, take, take_items, text};

#[derive(Default)]
pub struct Reply {
    /// In the order in which they were first heard of, which is their slot.
    items: Vec<Item>,
}

#[derive(Default)]
struct Item {
    /// `None` for a tool call.
    prose: Option<Prose>,
    index: Option<u64>,
    /// Its id, and for a call the `call_id`.
    ids: Vec<String>,
    /// What has gone to the draft of its text.
    written: String,
    is_done: bool,
    /// Whether it was heard of before the final list.
    is_streamed: bool,
}

impl Decoder for Reply {
    fn event(&mut self, mut event: Value, draft: &mut Draft) -> Result<(), DecodeError> {
        let (item, response) = (take(&mut event, "item"), take(&mut event, "response"));
        let Some(kind) = kind(&event).strip_prefix("response.") else {
            return Ok(());
        };
        let (index, id, delta) = (
            event["output_index"].as_u64(),
            [text(&event["item_id"]), ""],
            text(&event["delta"]),
        );
        draft.begin(&response);
        match kind {
            "output_item.added" => self.item(index, item, false, draft),
            "output_item.done" => self.item(index, item, true, draft),
            "output_text.delta" | "refusal.delta" => {
                self.write(index, id, Prose::Text, delta, draft)
            }
            "reasoning_summary_text.delta" | "reasoning_text.delta" | "reasoning.delta" => {
                self.write(index, id, Prose::Thinking, delta, draft);
            }
            "function_call_arguments.delta" => {
                let slot = self.find(index, id, None, draft);
                draft.edit_call(slot as Slot, |call| call.arguments += delta);
            }
            "function_call_arguments.done" if !text(&event["arguments"]).is_empty() => {
                let slot = self.find(index, id, None, draft);
                draft.edit_call(slot as Slot, |call| {
                    call.arguments = text(&event["arguments"]).into()
                });
            }
            "completed" | "done" | "incomplete" | "failed" | "cancelled" => {
                return self.conclude(response, kind, draft);
            }
            _ => {}
        }
        Ok(())
    }

    fn whole(&mut self, response: Value, draft: &mut Draft) -> Result<(), DecodeError> {
        if !response["output"].is_array() {
            return Err(DecodeError::Foreign);
        }
        draft.begin(&response);
        self.conclude(response, "completed", draft)
    }
}

impl Reply {
    fn conclude(
        &mut self,
        mut response: Value,
        status: &str,
        draft: &mut Draft,
    ) -> Result<(), DecodeError> {
        draft.reported.update_from_openai(&response["usage"]);
        if let Some(refusal) = ProviderError::in_event(&response) {
            return Err(DecodeError::Refused(refusal));
        }
        // The list may leave out items, or give them new ids. So it only stands in for those that were not finished.
        self.items
            .iter_mut()
            .for_each(|item| item.is_streamed = true);
        draft.check_size(items(&response["output"]).len())?;
        let all_done = self.items.iter().all(|item| item.is_done);
        let has_text = self
            .items
            .iter()
            .any(|item| item.prose == Some(Prose::Text));
        let has_any = !self.items.is_empty();
        for (index, item) in take_items(&mut response, "output").into_iter().enumerate() {
            let is_known = match kind(&item) {
                "function_call" => self.has_call(&item, draft),
                "message" => all_done && has_text,
                _ => all_done && has_any,
            };
            if !is_known {
                self.item((!all_done).then_some(index as u64), item, true, draft);
            }
        }
        draft.stop(&match response["status"]
            .as_str()
            .filter(|_| matches!(status, "completed" | "done"))
            .unwrap_or(status)
        {
            "incomplete" => response["incomplete_details"]["reason"]
                .as_str()
                .unwrap_or("max_output_tokens")
                .into(),
            "done" => "completed".into(),
            status => status.into(),
        });
        draft.is_over = true;
        Ok(())
    }

    fn has_call(&self, item: &Value, draft: &Draft) -> bool {
        let mut listed = Call::default();
        listed.add_arguments(&item["arguments"]);
        let mut streamed = (0..self.items.len())
            .filter(|slot| self.items[*slot].is_streamed)
            .filter_map(|slot| draft.call(slot as Slot));
        streamed.any(|call| item["name"] == call.name && call.input() == listed.input())
    }

    /// The item with one of these ids, else the one at `index`, else the last that is open; else a new one.
    fn find(
        &mut self,
        index: Option<u64>,
        ids: [&str; 2],
        prose: Option<Prose>,
        draft: &mut Draft,
    ) -> usize {
        let [_, call_id] = ids;
        let has = |item: &Item, id: &str| item.ids.iter().any(|known| known == id);
        // Two calls are told apart by `call_id`, whatever else they share.
        let could_be = |item: &Item| {
            item.prose == prose && (call_id.is_empty() || item.ids.len() < 2 || has(item, call_id))
        };
        let at = |is_it: &dyn Fn(&Item) -> bool| {
            self.items
                .iter()
                .rposition(|item| could_be(item) && is_it(item))
        };
        let found = at(&|item| {
            ids.iter().any(|id| has(item, id)) && (index.is_none() || item.index == index)
        })
        .or_else(|| at(&|item| ids.iter().any(|id| has(item, id))))
        .or_else(|| {
            at(&|item| {
                if index.is_some() && item.index.is_some() {
                    item.index == index
                } else {
                    !item.is_done
                }
            })
        });
        let slot = found.unwrap_or_else(|| {
            prose.inspect(|prose| draft.open(self.items.len() as Slot, *prose));
            self.items.push(Item {
                prose,
                index,
                ..Item::default()
            });
            self.items.len() - 1
        });
        let item = &mut self.items[slot];
        if !call_id.is_empty() || item.ids.is_empty() && !ids[0].is_empty() {
            item.ids = ids
                .into_iter()
                .take(1 + usize::from(!call_id.is_empty()))
                .map(str::to_owned)
                .collect();
        }
        slot
    }

    fn write(
        &mut self,
        index: Option<u64>,
        ids: [&str; 2],
        prose: Prose,
        words: &str,
        draft: &mut Draft,
    ) {
        let slot = self.find(index, ids, Some(prose), draft);
        self.items[slot].written += words;
        draft.write(slot as Slot, prose, words);
    }

    fn item(&mut self, index: Option<u64>, mut item: Value, is_done: bool, draft: &mut Draft) {
        let prose = match kind(&item) {
            "message" => Some(Prose::Text),
            "reasoning" => Some(Prose::Thinking),
            "function_call" => None,
            _ => return,
        };
        let slot = self.find(
            index,
            [text(&item["id"]), text(&item["call_id"])],
            prose,
            draft,
        );
        let (known, slot) = (&mut self.items[slot], slot as Slot);
        let was_done = std::mem::replace(&mut known.is_done, is_done);
        let Some(prose) = prose else {
            return draft.edit_call(slot, |call| {
                for (kept, field) in [(&mut call.id, "call_id"), (&mut call.name, "name")] {
                    item[field]
                        .as_str()
                        .filter(|it| !it.is_empty())
                        .inspect(|given| *kept = (*given).to_owned());
                }
                if !matches!(item["arguments"].as_str(), Some("" | "{}"))
                    && !item["arguments"].is_null()
                {
                    call.arguments.clear();
                    call.add_arguments(&item["arguments"]);
                }
            });
        };
        if !is_done || was_done {
            return;
        }
        let parts = items(&item["summary"])
            .iter()
            .chain(items(&item["content"]));
        let whole: String = parts
            .flat_map(|part| [text(&part["text"]), text(&part["refusal"])])
            .collect();
        draft.write(
            slot,
            prose,
            whole.strip_prefix(&known.written).unwrap_or_default(),
        );
        // With nothing stored, an item that holds only its id would be looked for in vain.
        if prose == Prose::Thinking
            && (item["encrypted_content"].is_string() || !items(&item["content"]).is_empty())
        {
            keep_only(
                &mut item,
                &["type", "id", "summary", "content", "encrypted_content"],
            );
            draft.sign(slot, prose, &item.to_string());
        }
        draft.close(slot);
    }
}
