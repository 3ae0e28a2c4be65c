//! How an answer ends: which of its calls may run, and what its stop reason is.

use std::collections::HashSet;
use std::mem::take;

use serde_json::json;

use super::{Draft, Part, Prose};
use crate::text::one_line;
use crate::wire::Object;
use crate::wire::answer::events::{Block, Delta, Event};
use crate::wire::answer::{Answer, DecodeError};

impl Draft {
    pub fn finish(&mut self) -> Result<Answer, DecodeError> {
        let said = self.said_stop_reason()?;
        self.settle_calls(said == "max_tokens")?;
        self.pending.values_mut().for_each(|part| {
            if let Part::Passage(passage) = part {
                passage.is_closed = true;
            }
        });
        self.flush();
        while let Some((_, Part::Call(mut call))) = self.pending.pop_first() {
            self.expected.restore(&mut call.arguments, 0);
            let ((id, name), input) = (
                self.expected.id_and_name(&call),
                call.input().unwrap_or_default(),
            );
            self.start_block(&Block::ToolUse {
                id: id.clone(),
                name: name.clone(),
                input: Object::new(),
            });
            self.add_delta(Delta::Input {
                partial_json: &serde_json::to_string(&input).unwrap_or_default(),
            });
            self.end_block(Block::ToolUse { id, name, input });
            self.flush();
        }
        let has_calls = self
            .blocks
            .iter()
            .any(|block| matches!(block, Block::ToolUse { .. }));
        let stop_reason = match said {
            "max_tokens" | "refusal" => said,
            _ if has_calls => "tool_use",
            "tool_use"
                if !self
                    .blocks
                    .iter()
                    .any(|block| matches!(block, Block::Text { .. })) =>
            {
                return Err(DecodeError::Broken(
                    "it announced a tool call and made none".into(),
                ));
            }
            _ if self.stop_sequence.is_some() => "stop_sequence",
            _ => "end_turn",
        };
        self.start_message();
        let delta = json!({ "stop_reason": stop_reason, "stop_sequence": self.stop_sequence });
        let message = self.message(Some(stop_reason), self.usage());
        Event::MessageDelta {
            delta,
            usage: &message.usage,
        }
        .write(&mut self.events);
        Event::MessageStop.write(&mut self.events);
        Ok(Answer {
            message,
            events: take(&mut self.events),
        })
    }

    /// What the server said, in the Messages API's words. An ending that it did not give is never made up.
    fn said_stop_reason(&self) -> Result<&'static str, DecodeError> {
        Ok(match self.stop_reason.as_deref() {
            _ if !self.is_begun => return Err(DecodeError::Foreign),
            None if self.is_over && self.stands_alone() => "end_turn",
            None => return Err(DecodeError::Broken("it ended before the answer did".into())),
            Some(
                "end_turn" | "stop" | "stop_sequence" | "eos" | "eos_token" | "complete"
                | "completed",
            ) => "end_turn",
            Some("tool_use" | "tool_calls" | "tool_call" | "function_call") => "tool_use",
            Some("max_tokens" | "length" | "max_output_tokens" | "model_length") => "max_tokens",
            Some("refusal" | "content_filter" | "safety" | "sensitive") => "refusal",
            Some("model_context_window_exceeded") => return Err(DecodeError::Overflow),
            Some(other) => {
                return Err(DecodeError::Broken(format!(
                    "it stopped with `{}`",
                    one_line(other, 60)
                )));
            }
        })
    }

    /// Whether there is text or a call, and nothing that is plainly unfinished.
    fn stands_alone(&self) -> bool {
        let is_whole = |part: &Part| match part {
            Part::Passage(passage) => {
                (passage.kind == Prose::Text && passage.has_substance).then_some(true)
            }
            Part::Call(call) => Some(call.is_whole()),
        };
        let sent = self
            .blocks
            .iter()
            .filter(|block| matches!(block, Block::Text { .. }))
            .map(|_| true);
        sent.chain(self.pending.values().filter_map(is_whole))
            .min()
            .unwrap_or(false)
    }

    /// Leaves only calls that can be run. One that the output limit cut off is dropped, and the stop reason says so.
    fn settle_calls(&mut self, is_cut_off: bool) -> Result<(), DecodeError> {
        let (mut seen, mut fault) = (HashSet::new(), None);
        self.pending.retain(|_, part| {
            let Part::Call(call) = part else { return true };
            let (name, input) = (call.name.trim(), call.input());
            if is_cut_off && !call.is_whole()
                || name.is_empty() && call.id.is_empty() && call.arguments.is_empty()
            {
                return false;
            }
            if name.is_empty() {
                fault = Some("a tool call has no name".to_owned());
            } else if input.is_none() {
                fault = Some(format!(
                    "the arguments of its call to {} are not a JSON object",
                    one_line(name, 60)
                ));
            }
            call.id.is_empty() || seen.insert((call.id.clone(), name.to_owned(), input))
        });
        fault.map_or(Ok(()), |fault| Err(DecodeError::Broken(fault)))
    }
}
