//! Reading a Chat Completions reply.

use std::collections::{BTreeMap, HashMap};
use std::mem;

use serde_json::Value;

use super::think_tags::{Split, ThinkTags};
use super::{Carried, IN_TAGS, REASONING_FIELDS};
use crate::wire::answer::{DecodeError, Decoder, Draft, PartialCall, Prose, Slot};
use crate::wire::{Object, ProviderError, items, keep_only, kind, take, take_items, text};

const THOUGHT: Slot = 0;
const TEXT: Slot = 1;
const CARRIED: Slot = 2;
/// Calls follow in groups of slots, one for each index, since several calls may share an index.
const SLOTS_PER_GROUP: Slot = 1 << 32;

/// The decoder of a reply in the Chat Completions dialect.
#[derive(Default)]
pub struct ChatDecoder {
    tags: ThinkTags,
    /// Whether the open thought has been given its signature.
    is_thought_signed: bool,
    /// The latest call in each group of slots.
    latest_in_group: HashMap<u64, Slot>,
    by_id: HashMap<String, Slot>,
    /// Each call's `extra_content`, which may be null.
    extras: BTreeMap<Slot, Value>,
    details: Vec<Value>,
}

/// A piece of a tool call, as one chunk has it.
struct Fragment<'a> {
    index: Option<u64>,
    id: &'a str,
    name: &'a str,
    arguments: &'a Value,
    extra_content: &'a Value,
}

impl Decoder for ChatDecoder {
    fn event(&mut self, mut chunk: Value, draft: &mut Draft) -> Result<(), DecodeError> {
        if chunk["choices"].is_array() || (chunk["usage"].is_object() && draft.is_begun) {
            draft.begin(&chunk);
            draft.reported.update_from_openai(&chunk["usage"]);
        }
        let Some(mut choice) = take_items(&mut chunk, "choices").into_iter().next() else {
            return Ok(());
        };
        if let Some(error) = ProviderError::in_event(&choice) {
            return Err(DecodeError::Refused(error));
        }
        // Moonshot gives the usage here.
        draft.reported.update_from_openai(&choice["usage"]);
        self.add_delta(take(&mut choice, "delta"), false, draft);
        self.add_message(take(&mut choice, "message"), draft);
        draft.stop(text(&choice["finish_reason"]));
        Ok(())
    }

    fn whole(&mut self, reply: Value, draft: &mut Draft) -> Result<(), DecodeError> {
        self.event(reply, draft)
    }

    fn end(&mut self, draft: &mut Draft) {
        let rest = self.tags.take_rest();
        self.write(&rest, draft);
        let has_extras = self.extras.values().any(|extra| !extra.is_null());
        if has_extras || (self.has_calls() && !self.details.is_empty()) {
            let carried = Carried {
                reasoning_details: mem::take(&mut self.details),
                extra_content: mem::take(&mut self.extras).into_values().collect(),
            };
            let signature = serde_json::to_string(&carried).unwrap_or_default();
            draft.sign(CARRIED, Prose::Thinking, &signature);
        }
    }
}

impl ChatDecoder {
    fn has_calls(&self) -> bool {
        !self.extras.is_empty()
    }

    /// Some servers repeat the whole message beside the last delta. Others have the calls, or
    /// everything, only there.
    fn add_message(&mut self, mut message: Value, draft: &mut Draft) {
        if !message.is_object() {
            return;
        }
        if !draft.is_empty() {
            if self.has_calls() {
                return;
            }
            keep_only(&mut message, &["tool_calls"]);
        }
        self.add_delta(message, true, draft);
    }

    fn add_delta(&mut self, mut delta: Value, is_whole_message: bool, draft: &mut Draft) {
        let has_text = |field: &&str| !text(&delta[field]).is_empty();
        if let Some(field) = REASONING_FIELDS.into_iter().find(has_text) {
            self.add_reasoning(field, text(&delta[field]), draft);
        }
        for detail in take_items(&mut delta, "reasoning_details") {
            self.add_detail(detail);
        }
        let parts = items(&delta["content"])
            .iter()
            .filter(|part| kind(part) == "text")
            .map(|part| &part["text"]);
        for more in [&delta["content"], &delta["refusal"]]
            .into_iter()
            .chain(parts)
        {
            let split = self.tags.split(text(more));
            self.write(&split, draft);
        }
        for (position, call) in (0..).zip(items(&delta["tool_calls"])) {
            let index = if is_whole_message {
                Some(position)
            } else {
                call["index"].as_u64()
            };
            self.add_fragment(&Fragment::of(index, call, &call["function"]), draft);
        }
        // The dialect's older form has one call, with no id.
        let function = &delta["function_call"];
        if function.is_object() && self.by_id.is_empty() {
            self.add_fragment(&Fragment::of(Some(0), &Value::Null, function), draft);
        }
    }

    fn add_reasoning(&mut self, origin: &str, more: &str, draft: &mut Draft) {
        draft.write(THOUGHT, Prose::Thinking, more);
        if !self.is_thought_signed && !more.trim().is_empty() {
            self.is_thought_signed = true;
            draft.sign(THOUGHT, Prose::Thinking, origin);
        }
    }

    fn write(&mut self, split: &Split, draft: &mut Draft) {
        self.add_reasoning(IN_TAGS, &split.reasoning, draft);
        // The thought holds the text back until it is closed. One that resumes after that waits
        // for the end.
        if !split.text.trim().is_empty() && draft.is_leading(THOUGHT) {
            draft.close(THOUGHT);
            draft.flush();
            self.is_thought_signed = false;
        }
        draft.write(TEXT, Prose::Text, &split.text);
    }

    /// OpenRouter streams one detail's text in many pieces, with its signature in the last.
    fn add_detail(&mut self, detail: Value) {
        let continued = self.details.last_mut().filter(|last| {
            last["type"] == detail["type"]
                && last["index"] == detail["index"]
                && kind(last) != "reasoning.encrypted"
        });
        match (continued, detail) {
            (Some(Value::Object(last)), Value::Object(more)) => extend_detail(last, more),
            (_, detail) => self.details.push(detail),
        }
    }

    fn add_fragment(&mut self, fragment: &Fragment<'_>, draft: &mut Draft) {
        let slot = self.slot_for(fragment, draft);
        let latest = self.latest_in_group.entry(fragment.group()).or_default();
        *latest = slot.max(*latest);
        draft.edit_call(slot, |call| {
            if call.id.is_empty() && !fragment.id.is_empty() {
                fragment.id.clone_into(&mut call.id);
                self.by_id.insert(fragment.id.to_owned(), slot);
            }
            // A name comes whole, again and again, or in pieces.
            if fragment.name.starts_with(&call.name) {
                fragment.name.clone_into(&mut call.name);
            } else {
                call.name += fragment.name;
            }
            call.add_arguments(fragment.arguments);
        });
        let extra = self.extras.entry(slot).or_default();
        if !fragment.extra_content.is_null() {
            fragment.extra_content.clone_into(extra);
        }
    }

    /// The slot of the call that a fragment continues or begins.
    fn slot_for(&self, fragment: &Fragment<'_>, draft: &Draft) -> Slot {
        let group = fragment.group();
        if let Some(&slot) = self.by_id.get(fragment.id)
            && slot / SLOTS_PER_GROUP == group
            && fragment.name.is_empty()
        {
            return slot;
        }
        let Some(&latest) = self.latest_in_group.get(&group) else {
            return group * SLOTS_PER_GROUP;
        };
        match draft.call(latest) {
            Some(call) if fragment.starts_call_after(call) => latest + 1,
            _ => latest,
        }
    }
}

fn extend_detail(detail: &mut Object, more: Object) {
    for (field, value) in more {
        match (detail.get_mut(&field), field.as_str()) {
            (Some(Value::String(so_far)), "text" | "summary") => *so_far += text(&value),
            _ if value.is_null() || value == "" => {}
            _ => {
                detail.insert(field, value);
            }
        }
    }
}

impl<'a> Fragment<'a> {
    fn of(index: Option<u64>, call: &'a Value, function: &'a Value) -> Self {
        Self {
            index,
            id: text(&call["id"]),
            name: text(&function["name"]),
            arguments: &function["arguments"],
            extra_content: &call["extra_content"],
        }
    }

    /// The group of slots for its index. Group 0 is for prose, and 1 for calls with no index.
    fn group(&self) -> u64 {
        self.index
            .map_or(1, |index| index.min(SLOTS_PER_GROUP - 3) + 2)
    }

    /// Whether it begins a new call, though it has the same index as `call`. Gemini and Ollama give
    /// all their calls one index, or none.
    fn starts_call_after(&self, call: &PartialCall) -> bool {
        if self.name.is_empty() || call.name.is_empty() {
            return false;
        }
        let mut alone = PartialCall::default();
        alone.add_arguments(self.arguments);
        let could_open = matches!(
            alone.arguments.trim_start().chars().next(),
            None | Some('{')
        );
        let follows_whole_call =
            || could_open && call.arguments.trim_end().ends_with('}') && call.is_whole();
        let has_same_id = self.id.is_empty() || self.id == call.id;
        let has_same_name = self.name == call.name;
        match (has_same_id, has_same_name) {
            (false, false) => true,
            (false, true) | (true, false) => follows_whole_call(),
            (true, true) => {
                alone.is_whole()
                    && follows_whole_call()
                    && call.arguments.trim() != "{}"
                    && alone.input() != call.input()
            }
        }
    }
}
