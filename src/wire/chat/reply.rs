//! Reading a Chat Completions reply.

use std::collections::{BTreeMap, HashMap};

use serde_json::Value;

use super::think_tags::ThinkTags;
use super::{Carried, IN_TAGS, REASONING_FIELDS};
use crate::wire::answer::{Call, DecodeError, Decoder, Draft, Prose, Slot};
use crate::wire::{ProviderError, items, keep_only, kind, take, take_items, text};

const THOUGHT: Slot = 0;
const TEXT: Slot = 1;
const CARRIED: Slot = 2;
/// Calls follow by their index, with room between for those that share one.
const PER_INDEX: Slot = 1 << 32;

#[derive(Default)]
pub struct Reply {
    tags: ThinkTags,
    /// Whether the open thought has been given its signature.
    is_thinking: bool,
    /// The latest call at each index.
    by_index: HashMap<u64, Slot>,
    by_id: HashMap<String, Slot>,
    /// Each call's `extra_content`.
    extras: BTreeMap<Slot, Value>,
    details: Vec<Value>,
}

impl Decoder for Reply {
    fn event(&mut self, mut chunk: Value, draft: &mut Draft) -> Result<(), DecodeError> {
        if chunk["choices"].is_array() || chunk["usage"].is_object() && draft.is_begun {
            draft.begin(&chunk);
            draft.reported.update_from_openai(&chunk["usage"]);
        }
        let Some(mut choice) = take_items(&mut chunk, "choices").into_iter().next() else {
            return Ok(());
        };
        if let Some(refusal) = ProviderError::in_event(&choice) {
            return Err(DecodeError::Refused(refusal));
        }
        // Moonshot's is here.
        draft.reported.update_from_openai(&choice["usage"]);
        self.delta(take(&mut choice, "delta"), false, draft);
        // Some servers repeat the whole message beside the last delta. Others have the calls, or everything, only there.
        let mut message = take(&mut choice, "message");
        if !draft.is_empty() {
            keep_only(
                &mut message,
                if self.extras.is_empty() {
                    &["tool_calls"]
                } else {
                    &[]
                },
            );
        }
        if message.is_object() {
            self.delta(message, true, draft);
        }
        draft.stop(&choice["finish_reason"]);
        Ok(())
    }

    fn whole(&mut self, reply: Value, draft: &mut Draft) -> Result<(), DecodeError> {
        self.event(reply, draft)
    }

    fn end(&mut self, draft: &mut Draft) {
        let rest = self.tags.rest();
        self.write(rest, draft);
        let has_extras = self.extras.values().any(|extra| !extra.is_null());
        if has_extras || !self.details.is_empty() && !self.extras.is_empty() {
            let extra_content = std::mem::take(&mut self.extras).into_values().collect();
            let carried = Carried {
                reasoning_details: std::mem::take(&mut self.details),
                extra_content,
            };
            draft.sign(
                CARRIED,
                Prose::Thinking,
                &serde_json::to_string(&carried).unwrap_or_default(),
            );
        }
    }
}

impl Reply {
    fn delta(&mut self, mut delta: Value, is_whole: bool, draft: &mut Draft) {
        if let Some(field) = REASONING_FIELDS
            .into_iter()
            .find(|field| !text(&delta[field]).is_empty())
        {
            self.think(field, text(&delta[field]), draft);
        }
        take_items(&mut delta, "reasoning_details")
            .into_iter()
            .for_each(|detail| self.add_detail(detail));
        let parts = items(&delta["content"])
            .iter()
            .filter(|part| kind(part) == "text")
            .map(|part| &part["text"]);
        for words in [&delta["content"], &delta["refusal"]]
            .into_iter()
            .chain(parts)
        {
            let split = self.tags.split(text(words));
            self.write(split, draft);
        }
        for (position, mut fragment) in take_items(&mut delta, "tool_calls").into_iter().enumerate()
        {
            let index = if is_whole {
                Some(position as u64)
            } else {
                fragment["index"].as_u64()
            };
            let extra = take(&mut fragment, "extra_content");
            self.add_fragment(
                index,
                text(&fragment["id"]),
                &fragment["function"],
                extra,
                draft,
            );
        }
        if delta["function_call"].is_object() && self.by_id.is_empty() {
            self.add_fragment(Some(0), "", &delta["function_call"], Value::Null, draft);
        }
    }

    fn think(&mut self, origin: &str, words: &str, draft: &mut Draft) {
        draft.write(THOUGHT, Prose::Thinking, words);
        if !words.trim().is_empty() && !std::mem::replace(&mut self.is_thinking, true) {
            draft.sign(THOUGHT, Prose::Thinking, origin);
        }
    }

    fn write(&mut self, (thought, words): (String, String), draft: &mut Draft) {
        self.think(IN_TAGS, &thought, draft);
        // The thought holds the text back until it is closed. One that resumes after that waits for the end.
        if !words.trim().is_empty() && draft.is_leading(THOUGHT) {
            draft.close(THOUGHT);
            draft.flush();
            self.is_thinking = false;
        }
        draft.write(TEXT, Prose::Text, &words);
    }

    /// OpenRouter streams one detail's text in many pieces, with its signature in the last.
    fn add_detail(&mut self, detail: Value) {
        let continues = |last: &&mut Value| {
            last["type"] == detail["type"]
                && last["index"] == detail["index"]
                && kind(last) != "reasoning.encrypted"
        };
        match (self.details.last_mut().filter(continues), detail) {
            (Some(Value::Object(last)), Value::Object(more)) => {
                for (field, value) in more {
                    match (last.get_mut(&field), &*field) {
                        (Some(Value::String(so_far)), "text" | "summary") => {
                            *so_far += text(&value)
                        }
                        _ if value.is_null() || value == "" => {}
                        _ => drop(last.insert(field, value)),
                    }
                }
            }
            (_, detail) => self.details.push(detail),
        }
    }

    fn add_fragment(
        &mut self,
        index: Option<u64>,
        id: &str,
        function: &Value,
        extra: Value,
        draft: &mut Draft,
    ) {
        let (name, arguments) = (text(&function["name"]), &function["arguments"]);
        let place = index.map_or(0, |index| index.min(PER_INDEX - 3) + 1);
        let latest = self.by_index.get(&place).copied();
        let same_id = self
            .by_id
            .get(id)
            .copied()
            .filter(|slot| slot / PER_INDEX == place + 1 && name.is_empty());
        let slot = match (same_id, latest) {
            (Some(slot), _) => slot,
            (None, None) => (place + 1) * PER_INDEX,
            (None, Some(slot)) => {
                slot + u64::from(
                    draft
                        .call(slot)
                        .is_some_and(|call| starts_another(call, id, name, arguments)),
                )
            }
        };
        self.by_index.insert(place, slot.max(latest.unwrap_or(0)));
        draft.edit_call(slot, |call| {
            if call.id.is_empty() && !id.is_empty() {
                call.id = id.to_owned();
                self.by_id.insert(id.to_owned(), slot);
            }
            // A name comes whole, again and again, or in pieces.
            if name.starts_with(&call.name) {
                name.clone_into(&mut call.name)
            } else {
                call.name += name
            }
            call.add_arguments(arguments);
        });
        let kept = self.extras.entry(slot).or_default();
        if !extra.is_null() {
            *kept = extra;
        }
    }
}

/// Whether a fragment at the same index as `call` is a new call: Gemini and Ollama give all theirs one index, or none.
fn starts_another(call: &Call, id: &str, name: &str, arguments: &Value) -> bool {
    if name.is_empty() || call.name.is_empty() {
        return false;
    }
    let mut fragment = Call::default();
    fragment.add_arguments(arguments);
    let could_open = matches!(
        fragment.arguments.trim_start().chars().next(),
        None | Some('{')
    );
    let is_closed = || could_open && call.arguments.trim_end().ends_with('}') && call.is_whole();
    match (id.is_empty() || id == call.id, name == call.name) {
        (false, false) => true,
        (false, true) | (true, false) => is_closed(),
        (true, true) => {
            fragment.is_whole()
                && is_closed()
                && call.arguments.trim() != "{}"
                && fragment.input() != call.input()
        }
    }
}
