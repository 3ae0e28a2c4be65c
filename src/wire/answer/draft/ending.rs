//! How an answer ends: which of its calls may run, and what its stop reason is.

use std::collections::HashSet;
use std::mem::take;

use serde_json::json;

use super::{Draft, Part, Prose};
use crate::text::one_line;
use crate::wire::Object;
use crate::wire::answer::events::{Block, Delta, Event};
use crate::wire::answer::{Answer, DecodeError, PartialCall};

impl Draft {
    /// Sends all that is left, with the tool calls, and gives the whole answer.
    pub fn finish(&mut self) -> Result<Answer, DecodeError> {
        let reported = self.reported_stop_reason()?;
        self.keep_runnable_calls(reported == "max_tokens")?;
        for part in self.pending.values_mut() {
            if let Part::Passage(passage) = part {
                passage.is_closed = true;
            }
        }
        self.flush();
        while let Some((_, Part::Call(call))) = self.pending.pop_first() {
            self.send_call(call);
            self.flush();
        }
        let stop_reason = self.final_stop_reason(reported)?;
        self.start_message();
        let delta = json!({ "stop_reason": stop_reason, "stop_sequence": self.stop_sequence });
        let message = self.take_message(Some(stop_reason), self.usage());
        let usage = &message.usage;
        Event::MessageDelta { delta, usage }.write(&mut self.events);
        Event::MessageStop.write(&mut self.events);
        Ok(Answer {
            message,
            events: take(&mut self.events),
        })
    }

    fn send_call(&mut self, mut call: PartialCall) {
        self.expected.restore(&mut call.arguments, 0);
        let id = self.expected.assign_id(&call.id);
        let name = self.expected.tool_named(call.name.trim()).to_owned();
        let input = call.input().unwrap_or_default();
        self.start_block(&Block::ToolUse {
            id: id.clone(),
            name: name.clone(),
            input: Object::new(),
        });
        self.add_delta(Delta::Input {
            partial_json: &serde_json::to_string(&input).unwrap_or_default(),
        });
        self.end_block(Block::ToolUse { id, name, input });
    }

    /// The server's stop reason, in the Messages API's words. An ending that the server did not
    /// give is never made up.
    fn reported_stop_reason(&self) -> Result<&'static str, DecodeError> {
        if !self.is_begun {
            return Err(DecodeError::Foreign);
        }
        let Some(reason) = self.stop_reason.as_deref() else {
            if self.is_over && self.looks_complete() {
                return Ok("end_turn");
            }
            return Err(DecodeError::Broken("it ended before the answer did".into()));
        };
        match reason {
            "end_turn" | "stop" | "stop_sequence" | "eos" | "eos_token" | "complete"
            | "completed" => Ok("end_turn"),
            "tool_use" | "tool_calls" | "tool_call" | "function_call" => Ok("tool_use"),
            "max_tokens" | "length" | "max_output_tokens" | "model_length" => Ok("max_tokens"),
            "refusal" | "content_filter" | "safety" | "sensitive" => Ok("refusal"),
            "model_context_window_exceeded" => Err(DecodeError::Overflow),
            other => {
                let other = one_line(other, 60);
                Err(DecodeError::Broken(format!("it stopped with `{other}`")))
            }
        }
    }

    /// The stop reason that goes with the blocks which were sent.
    fn final_stop_reason(&self, reported: &'static str) -> Result<&'static str, DecodeError> {
        let has_calls = self
            .blocks
            .iter()
            .any(|block| matches!(block, Block::ToolUse { .. }));
        match reported {
            "max_tokens" | "refusal" => Ok(reported),
            _ if has_calls => Ok("tool_use"),
            "tool_use" if !self.has_sent_text() => Err(DecodeError::Broken(
                "it announced a tool call and made none".into(),
            )),
            _ if self.stop_sequence.is_some() => Ok("stop_sequence"),
            _ => Ok("end_turn"),
        }
    }

    fn has_sent_text(&self) -> bool {
        self.blocks
            .iter()
            .any(|block| matches!(block, Block::Text { .. }))
    }

    /// Whether there is text or a call, and nothing that is plainly unfinished.
    fn looks_complete(&self) -> bool {
        let mut has_content = self.has_sent_text();
        for part in self.pending.values() {
            has_content |= match part {
                Part::Call(call) if !call.is_whole() => return false,
                Part::Call(_) => true,
                Part::Passage(passage) => passage.kind == Prose::Text && passage.has_substance,
            };
        }
        has_content
    }

    /// Drops empty and repeated calls, and fails if another cannot be run. A call that the output
    /// limit cut off is dropped too, and the stop reason says so.
    fn keep_runnable_calls(&mut self, is_cut_off: bool) -> Result<(), DecodeError> {
        let mut seen = HashSet::new();
        let mut problem = None;
        self.pending.retain(|_, part| {
            let Part::Call(call) = part else { return true };
            let name = call.name.trim();
            let is_empty = name.is_empty() && call.id.is_empty() && call.arguments.is_empty();
            if is_empty || (is_cut_off && !call.is_whole()) {
                return false;
            }
            let input = call.input();
            if name.is_empty() {
                problem = Some("a tool call has no name".to_owned());
            } else if input.is_none() {
                let name = one_line(name, 60);
                problem = Some(format!(
                    "the arguments of its call to {name} are not a JSON object"
                ));
            }
            call.id.is_empty() || seen.insert((call.id.clone(), name.to_owned(), input))
        });
        match problem {
            Some(problem) => Err(DecodeError::Broken(problem)),
            None => Ok(()),
        }
    }
}
