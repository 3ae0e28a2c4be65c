//! Token counts as each dialect writes them.

use serde_json::{Value, json};

use super::kind;
use crate::types::Usage;

/// The first count that is given. Later events repeat or raise earlier counts, or leave them at 0.
fn count(usage: &Value, places: &[&str]) -> Option<u64> {
    places.iter().find_map(|place| {
        usage
            .pointer(place)?
            .as_u64()
            .filter(|count| (1..=u32::MAX.into()).contains(count))
    })
}

impl Usage {
    /// Takes up the counts in a Messages `usage` object.
    pub fn update(&mut self, usage: &Value) {
        for (known, place) in [
            (&mut self.input_tokens, "/input_tokens"),
            (&mut self.output_tokens, "/output_tokens"),
            (&mut self.cache_read_tokens, "/cache_read_input_tokens"),
            (&mut self.cache_write_tokens, "/cache_creation_input_tokens"),
        ] {
            *known = count(usage, &[place]).unwrap_or(*known);
        }
    }

    /// The same for either OpenAI dialect, whose input count includes the cached tokens.
    pub(super) fn update_from_openai(&mut self, usage: &Value) {
        if !usage.is_object() {
            return;
        }
        let detail = |name| {
            let chat = format!("/prompt_tokens_details/{name}");
            let responses = format!("/input_tokens_details/{name}");
            count(usage, &[&chat, &responses])
        };
        let input =
            count(usage, &["/prompt_tokens", "/input_tokens"]).unwrap_or(self.prompt_tokens());
        let read = detail("cached_tokens").or(count(
            usage,
            &["/prompt_cache_hit_tokens", "/cached_tokens"],
        ));
        self.cache_read_tokens = read.unwrap_or(self.cache_read_tokens).min(input);
        let uncached = input - self.cache_read_tokens;
        self.cache_write_tokens = detail("cache_write_tokens")
            .unwrap_or(self.cache_write_tokens)
            .min(uncached);
        self.input_tokens = uncached - self.cache_write_tokens;
        // Gemini counts its thinking only in the total.
        let rest = count(usage, &["/total_tokens"])
            .filter(|_| input > 0)
            .and_then(|total| total.checked_sub(input));
        let output = count(usage, &["/completion_tokens", "/output_tokens"]).max(rest);
        self.output_tokens = output.unwrap_or(self.output_tokens);
    }

    pub(super) fn to_json(self) -> Value {
        json!({
            "input_tokens": self.input_tokens,
            "output_tokens": self.output_tokens,
            "cache_read_input_tokens": self.cache_read_tokens,
            "cache_creation_input_tokens": self.cache_write_tokens,
        })
    }
}

/// A guess at the tokens in a request or a part of one.
pub fn estimate_tokens(value: &Value) -> u64 {
    /// About what a full-size picture or a short PDF costs; its length in base64 says little.
    const ATTACHMENT: u64 = 1600;
    match value {
        Value::String(text) => text.len().div_ceil(4) as u64,
        Value::Array(items) => items.iter().map(estimate_tokens).sum(),
        Value::Object(fields) => match kind(value) {
            "base64" | "url" => ATTACHMENT,
            "thinking" => estimate_tokens(&value["thinking"]),
            "redacted_thinking" => 0,
            _ => fields
                .values()
                .map(|value| 1 + estimate_tokens(value))
                .sum(),
        },
        Value::Null | Value::Bool(_) | Value::Number(_) => 1,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cached_tokens_count_once_in_each_providers_wording() {
        let cached = json!({ "cached_tokens": 900 });
        let written = json!({ "cache_write_tokens": 4 });
        for (reported, expected) in [
            (
                json!({ "prompt_tokens": 1000, "prompt_tokens_details": cached }),
                [100, 900, 0, 0],
            ),
            (
                json!({
                    "prompt_tokens": 1000, "prompt_cache_hit_tokens": 900, "completion_tokens": 7,
                }),
                [100, 900, 0, 7],
            ),
            (
                json!({ "input_tokens": 9, "input_tokens_details": written }),
                [5, 0, 4, 0],
            ),
            (
                json!({ "prompt_tokens": 10, "completion_tokens": 2, "total_tokens": 50 }),
                [10, 0, 0, 40],
            ),
            (
                json!({ "prompt_tokens": 10, "cached_tokens": 99, "completion_tokens": -1 }),
                [0, 10, 0, 0],
            ),
        ] {
            let mut usage = Usage::default();
            usage.update_from_openai(&reported);
            usage.update_from_openai(&Value::Null);
            let counts = [
                usage.input_tokens,
                usage.cache_read_tokens,
                usage.cache_write_tokens,
                usage.output_tokens,
            ];
            assert_eq!(counts, expected, "{reported}");
        }
    }
}
