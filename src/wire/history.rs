//! What a request's messages say about the work so far.

use serde_json::Value;

use super::{Object, estimate_tokens, items, kind, text};
use crate::types::action;

/// How Claude Code (2.1.358) begins the message that asks for a conversation's summary.
const COMPACTION: &str = "CRITICAL: Respond with TEXT ONLY";

/// A view of a request's messages.
#[derive(Clone, Copy)]
pub struct History<'a>(pub &'a [Value]);

fn blocks<'a>(message: &'a Value, wanted: &'static str) -> impl Iterator<Item = &'a Value> {
    items(&message["content"])
        .iter()
        .filter(move |block| kind(block) == wanted)
}

fn texts(message: Option<&Value>) -> impl Iterator<Item = &str> {
    message.into_iter().flat_map(|message| {
        message["content"]
            .as_str()
            .into_iter()
            .chain(blocks(message, "text").map(|block| text(&block["text"])))
    })
}

impl<'a> History<'a> {
    pub fn of(request: &'a Object) -> Self {
        Self(request.get("messages").map_or(&[], items))
    }

    /// The task that it began with: the first text that is not one of Claude Code's reminders.
    pub fn task(self) -> &'a str {
        texts(self.0.first())
            .find(|text| !text.starts_with("<system-reminder"))
            .unwrap_or_default()
    }

    pub fn answers(self) -> usize {
        self.0
            .iter()
            .filter(|message| message["role"] == "assistant")
            .count()
    }

    /// An estimate of the earlier reasoning, which many servers leave out of the prompt.
    pub fn thinking_tokens(self) -> u64 {
        self.0
            .iter()
            .flat_map(|message| blocks(message, "thinking"))
            .map(estimate_tokens)
            .sum()
    }

    pub fn asks_for_summary(self) -> bool {
        texts(self.0.iter().rfind(|message| message["role"] == "user"))
            .any(|text| text.starts_with(COMPACTION))
    }

    pub(super) fn call_ids(self) -> impl Iterator<Item = &'a str> {
        self.0
            .iter()
            .flat_map(|message| blocks(message, "tool_use"))
            .map(|call| text(&call["id"]))
    }

    /// The call that the last turn made and that failed, with how many turns in a row have done
    /// only that.
    pub fn repeated_failure(self) -> Option<(String, usize)> {
        let mut turns = self.0.rchunks_exact(2).map(|turn| {
            let all_failed =
                blocks(&turn[1], "tool_result").all(|result| result["is_error"] == true);
            blocks(&turn[0], "tool_use")
                .filter(|_| all_failed)
                .map(without_description)
                .collect::<Vec<_>>()
        });
        let last = turns.next()?;
        let (name, input) = last.first()?;
        let times = 1 + turns.take_while(|earlier| *earlier == last).count();
        let input = input
            .iter()
            .map(|(field, value)| (*field, (*value).clone()))
            .collect();
        Some((action(name, &input), times))
    }
}

/// A call's tool and input, without the `description` that a model rewords each time.
fn without_description(call: &Value) -> (&str, Vec<(&str, &Value)>) {
    let fields = call["input"]
        .as_object()
        .into_iter()
        .flatten()
        .map(|(field, value)| (field.as_str(), value));
    let mut fields: Vec<_> = fields
        .filter(|(field, _)| *field != "description")
        .collect();
    fields.sort_by_key(|(field, _)| *field);
    (text(&call["name"]), fields)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_same_failing_call_in_a_row_counts() {
        for (turns, times) in [
            (&[("a", true), ("a", true), ("a", true)][..], Some(3)),
            (
                &[("a", true), ("b", true), ("a", true), ("a", true)],
                Some(2),
            ),
            (&[("a", true), ("a", false), ("a", true)], Some(1)),
            (&[("a", true), ("a", true), ("a", false)], None),
            (&[], None),
        ] {
            let exchanges = turns
                .iter()
                .enumerate()
                .flat_map(|(number, (command, is_error))| {
                    let input =
                        json!({ "command": command, "description": format!("Try {number}") });
                    let call = json!({ "type": "tool_use", "name": "Bash", "input": input });
                    let result = json!({ "type": "tool_result", "is_error": is_error });
                    [json!({ "content": [call] }), json!({ "content": [result] })]
                });
            let messages: Vec<_> = [json!({ "content": [] })]
                .into_iter()
                .chain(exchanges)
                .collect();
            assert_eq!(
                History(&messages).repeated_failure(),
                times.map(|times| ("Bash: a".into(), times)),
                "{turns:?}"
            );
        }
    }
}
