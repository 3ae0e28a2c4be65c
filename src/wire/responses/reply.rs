//! Reading a Responses reply. It says everything up to three times, and a server may leave out any
//! of them.

use std::mem;

use serde_json::Value;

use crate::wire::answer::{DecodeError, Decoder, Draft, PartialCall, Prose, Slot};
use crate::wire::{ProviderError, items, keep_only, kind, take, take_items, text};

/// The fields of a reasoning item that go back to the model.
const REASONING_FIELDS: [&str; 5] = ["type", "id", "summary", "content", "encrypted_content"];

/// The decoder of a reply in the Responses dialect.
#[derive(Default)]
pub struct ResponsesDecoder {
    /// The items in the order in which they first appeared. An item's position is its slot.
    items: Vec<Item>,
}

/// What is known so far of one item of the reply's output.
#[derive(Default)]
struct Item {
    /// `None` for a tool call.
    prose: Option<Prose>,
    index: Option<u64>,
    /// Its id, and for a call the `call_id` after that.
    ids: Vec<String>,
    /// The part of its text that has gone to the draft.
    written: String,
    is_done: bool,
    /// Whether it appeared before the final list.
    is_streamed: bool,
}

/// The ways in which an event names its item. An id that the event lacks is empty.
#[derive(Clone, Copy)]
struct ItemRef<'a> {
    index: Option<u64>,
    id: &'a str,
    call_id: &'a str,
}

impl Decoder for ResponsesDecoder {
    fn event(&mut self, mut event: Value, draft: &mut Draft) -> Result<(), DecodeError> {
        let item = take(&mut event, "item");
        let response = take(&mut event, "response");
        let Some(kind) = kind(&event).strip_prefix("response.") else {
            return Ok(());
        };
        let index = event["output_index"].as_u64();
        let target = ItemRef {
            index,
            id: text(&event["item_id"]),
            call_id: "",
        };
        let delta = text(&event["delta"]);
        draft.begin(&response);
        match kind {
            "output_item.added" => self.update_item(index, item, false, draft),
            "output_item.done" => self.update_item(index, item, true, draft),
            "output_text.delta" | "refusal.delta" => self.write(target, Prose::Text, delta, draft),
            "reasoning_summary_text.delta" | "reasoning_text.delta" | "reasoning.delta" => {
                self.write(target, Prose::Thinking, delta, draft);
            }
            "function_call_arguments.delta" => {
                let position = self.find_or_add(target, None, draft);
                draft.edit_call(position as Slot, |call| call.arguments += delta);
            }
            "function_call_arguments.done" if !text(&event["arguments"]).is_empty() => {
                let position = self.find_or_add(target, None, draft);
                draft.edit_call(position as Slot, |call| {
                    call.arguments = text(&event["arguments"]).into();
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

impl ResponsesDecoder {
    /// Takes the final response, which came in an event of the kind `ending`.
    fn conclude(
        &mut self,
        mut response: Value,
        ending: &str,
        draft: &mut Draft,
    ) -> Result<(), DecodeError> {
        draft.reported.update_from_openai(&response["usage"]);
        if let Some(error) = ProviderError::in_event(&response) {
            return Err(DecodeError::Refused(error));
        }
        let output = take_items(&mut response, "output");
        draft.check_size(output.len())?;
        self.add_final_list(output, draft);
        draft.stop(stop_reason(&response, ending));
        draft.is_over = true;
        Ok(())
    }

    /// The list may leave out items, or give them new ids. So it only stands in for those that were
    /// not finished.
    fn add_final_list(&mut self, output: Vec<Value>, draft: &mut Draft) {
        for item in &mut self.items {
            item.is_streamed = true;
        }
        let all_done = self.items.iter().all(|item| item.is_done);
        let has_text = self
            .items
            .iter()
            .any(|item| item.prose == Some(Prose::Text));
        let has_any = !self.items.is_empty();
        for (index, item) in (0..).zip(output) {
            let is_known = match kind(&item) {
                "function_call" => self.has_streamed_call(&item, draft),
                "message" => all_done && has_text,
                _ => all_done && has_any,
            };
            if !is_known {
                self.update_item((!all_done).then_some(index), item, true, draft);
            }
        }
    }

    fn has_streamed_call(&self, listed: &Value, draft: &Draft) -> bool {
        let mut listed_call = PartialCall::default();
        listed_call.add_arguments(&listed["arguments"]);
        (0..)
            .zip(&self.items)
            .filter(|(_, item)| item.is_streamed)
            .filter_map(|(slot, _)| draft.call(slot))
            .any(|call| listed["name"] == call.name && call.input() == listed_call.input())
    }

    /// The position of the item with one of the target's ids, else of the one at its index, else of
    /// the last that is open.
    fn find(&self, target: ItemRef<'_>, prose: Option<Prose>) -> Option<usize> {
        // Two calls are told apart by `call_id`, whatever else they share.
        let could_be = |item: &Item| {
            item.prose == prose
                && (target.call_id.is_empty() || !item.has_call_id() || item.has_id(target.call_id))
        };
        let last_where = |is_match: &dyn Fn(&Item) -> bool| {
            self.items
                .iter()
                .rposition(|item| could_be(item) && is_match(item))
        };
        let shares_id = |item: &Item| item.has_id(target.id) || item.has_id(target.call_id);
        let shares_id_and_index =
            |item: &Item| shares_id(item) && (target.index.is_none() || item.index == target.index);
        let is_in_place = |item: &Item| match (item.index, target.index) {
            (Some(index), Some(wanted)) => index == wanted,
            _ => !item.is_done,
        };
        last_where(&shares_id_and_index)
            .or_else(|| last_where(&shares_id))
            .or_else(|| last_where(&is_in_place))
    }

    /// Gives the position of the target's item, which is added if it is new.
    fn find_or_add(
        &mut self,
        target: ItemRef<'_>,
        prose: Option<Prose>,
        draft: &mut Draft,
    ) -> usize {
        let position = self.find(target, prose).unwrap_or(self.items.len());
        if position == self.items.len() {
            self.items.push(Item {
                prose,
                index: target.index,
                ..Item::default()
            });
            if let Some(prose) = prose {
                draft.open(position as Slot, prose);
            }
        }
        let item = &mut self.items[position];
        if !target.call_id.is_empty() {
            item.ids = vec![target.id.to_owned(), target.call_id.to_owned()];
        } else if item.ids.is_empty() && !target.id.is_empty() {
            item.ids = vec![target.id.to_owned()];
        }
        position
    }

    fn write(&mut self, target: ItemRef<'_>, prose: Prose, more: &str, draft: &mut Draft) {
        let position = self.find_or_add(target, Some(prose), draft);
        self.items[position].written += more;
        draft.write(position as Slot, prose, more);
    }

    /// Takes an item as an event or the final list has it.
    fn update_item(&mut self, index: Option<u64>, item: Value, is_done: bool, draft: &mut Draft) {
        let prose = match kind(&item) {
            "message" => Some(Prose::Text),
            "reasoning" => Some(Prose::Thinking),
            "function_call" => None,
            _ => return,
        };
        let target = ItemRef {
            index,
            id: text(&item["id"]),
            call_id: text(&item["call_id"]),
        };
        let position = self.find_or_add(target, prose, draft);
        let slot = position as Slot;
        let known = &mut self.items[position];
        let was_done = mem::replace(&mut known.is_done, is_done);
        match prose {
            None => draft.edit_call(slot, |call| update_call(call, &item)),
            Some(prose) if is_done && !was_done => {
                let whole = whole_text(&item);
                draft.write(
                    slot,
                    prose,
                    whole.strip_prefix(&known.written).unwrap_or_default(),
                );
                if prose == Prose::Thinking
                    && let Some(signature) = signature_of(item)
                {
                    draft.sign(slot, prose, &signature);
                }
                draft.close(slot);
            }
            Some(_) => {}
        }
    }
}

impl Item {
    fn has_id(&self, id: &str) -> bool {
        self.ids.iter().any(|known| known == id)
    }

    fn has_call_id(&self) -> bool {
        self.ids.len() > 1
    }
}

fn update_call(call: &mut PartialCall, item: &Value) {
    for (kept, field) in [(&mut call.id, "call_id"), (&mut call.name, "name")] {
        let given = text(&item[field]);
        if !given.is_empty() {
            given.clone_into(kept);
        }
    }
    let arguments = &item["arguments"];
    let is_placeholder = arguments.is_null() || matches!(arguments.as_str(), Some("" | "{}"));
    if !is_placeholder {
        call.arguments.clear();
        call.add_arguments(arguments);
    }
}

fn whole_text(item: &Value) -> String {
    items(&item["summary"])
        .iter()
        .chain(items(&item["content"]))
        .flat_map(|part| [text(&part["text"]), text(&part["refusal"])])
        .collect()
}

/// A reasoning item as its thought's signature. With nothing stored, the server would look in vain
/// for an item that holds only its id, so such a one has no signature.
fn signature_of(mut item: Value) -> Option<String> {
    if !item["encrypted_content"].is_string() && items(&item["content"]).is_empty() {
        return None;
    }
    keep_only(&mut item, &REASONING_FIELDS);
    Some(item.to_string())
}

fn stop_reason<'a>(response: &'a Value, ending: &'a str) -> &'a str {
    let status = match response["status"].as_str() {
        Some(status) if matches!(ending, "completed" | "done") => status,
        _ => ending,
    };
    match status {
        "incomplete" => response["incomplete_details"]["reason"]
            .as_str()
            .unwrap_or("max_output_tokens"),
        "done" => "completed",
        status => status,
    }
}
