//! Keeping a conversation within its model's context window.

use crate::wire::{ApiError, History};

/// Room for a summary of the conversation, which is asked for with all of it.
const MAX_RESERVE: u64 = 32_000;
const LEAST_OUTPUT: u64 = 256;
/// No server's context is smaller, so a smaller count says nothing of a cut, or of the tokenizer.
const LEAST_CONTEXT: u64 = 2040;

/// An estimator of a run's prompts, which corrects itself by what the endpoint counted last.
pub struct TokenEstimator {
    ratio: f64,
    has_just_compacted: bool,
    has_warned: bool,
}

impl Default for TokenEstimator {
    fn default() -> Self {
        Self {
            ratio: 1.0,
            has_just_compacted: false,
            has_warned: false,
        }
    }
}

/// How much of a prompt an endpoint read, going by its count of the tokens.
#[derive(Debug, PartialEq, Eq)]
pub enum Read {
    Whole,
    /// This is given once in a run: some servers leave cached tokens out of their count.
    PerhapsCut,
    Cut,
}

/// An estimate of a prompt's size.
#[derive(Debug, Clone, Copy, Default)]
pub struct Size {
    pub tokens: u64,
    /// The part of them that is earlier reasoning.
    pub thinking: u64,
}

impl TokenEstimator {
    /// Gives the tokens left for the answer, or the error that makes Claude Code compact.
    pub fn fit(
        &mut self,
        window: u64,
        estimate: u64,
        history: History<'_>,
        can_compact: bool,
    ) -> Result<u64, ApiError> {
        // Claude Code gives up on a second overflow in a row.
        let was_compacted =
            std::mem::replace(&mut self.has_just_compacted, history.asks_for_summary());
        let keeps_reserve = can_compact && !was_compacted && is_worth_compacting(history);
        self.measure(window, estimate, keeps_reserve)
    }

    /// The tokens left in a window that the endpoint is left to enforce, if the prompt fits.
    pub fn tokens_left(&self, window: u64, estimate: u64, history: History<'_>) -> Option<u64> {
        self.measure(window, estimate, is_worth_compacting(history))
            .ok()
    }

    fn measure(&self, window: u64, estimate: u64, keeps_reserve: bool) -> Result<u64, ApiError> {
        #[expect(
            clippy::cast_possible_truncation,
            clippy::cast_sign_loss,
            reason = "the ratio is positive and at most 2"
        )]
        let tokens = (estimate as f64 * self.ratio) as u64;
        let reserve = if keeps_reserve {
            MAX_RESERVE.min(window / 6)
        } else {
            LEAST_OUTPUT
        };
        let limit = window.saturating_sub(reserve);
        if tokens > limit {
            return Err(ApiError::too_long(tokens, limit));
        }
        // Several servers refuse a request whose prompt and `max_tokens` together exceed the
        // window.
        Ok(window
            .saturating_sub(tokens + tokens / 4)
            .max((window - tokens) / 2)
            .max(LEAST_OUTPUT))
    }

    /// Takes the endpoint's count of a prompt. A cut leaves the count at the server's context,
    /// which is a power of two unless the user has set it.
    pub fn compare(&mut self, counted: u64, size: Size, cuts_prompts: bool) -> Read {
        if counted < LEAST_CONTEXT {
            return Read::Whole;
        }
        let is_round = (counted - 4..=counted + 4).any(u64::is_power_of_two);
        let shortfall = (size.tokens - size.thinking) as f64 / counted as f64;
        let (likely, sure) = match (cuts_prompts, is_round) {
            (true, true) => (1.25, 1.25),
            (true, false) => (1.5, 2.0),
            (false, true) => (1.25, 2.0),
            (false, false) => (2.0, f64::INFINITY),
        };
        if shortfall > sure {
            return Read::Cut;
        }
        self.ratio = (counted as f64 / size.tokens as f64).clamp(0.75, 2.0);
        if shortfall > likely && !self.has_warned {
            self.has_warned = true;
            Read::PerhapsCut
        } else {
            Read::Whole
        }
    }
}

fn is_worth_compacting(history: History<'_>) -> bool {
    history.answers() > 1 && !history.asks_for_summary()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn conversation(answers: usize, last: &str) -> Vec<Value> {
        let last = json!({ "role": "user", "content": [{ "type": "text", "text": last }] });
        vec![json!({ "role": "assistant" }); answers]
            .into_iter()
            .chain([last])
            .collect()
    }

    #[test]
    fn a_conversation_is_compacted_while_its_summary_still_fits() {
        let mut estimator = TokenEstimator::default();
        let mut fit = |estimate, answers, last| {
            estimator.fit(
                60_000,
                estimate,
                History(&conversation(answers, last)),
                true,
            )
        };
        assert_eq!(fit(40_000, 5, "Go on."), Ok(10_000));
        assert_eq!(fit(55_000, 1, "Go on."), Ok(2500));
        assert_eq!(
            fit(55_000, 5, "Go on."),
            Err(ApiError::too_long(55_000, 50_000))
        );
        assert_eq!(
            fit(56_000, 5, "CRITICAL: Respond with TEXT ONLY."),
            Ok(2000)
        );
        assert_eq!(fit(52_000, 2, "Go on."), Ok(4000));
        assert!(fit(61_000, 0, "Go on.").is_err());
    }

    #[test]
    fn the_endpoints_count_corrects_the_estimate() {
        let mut estimator = TokenEstimator::default();
        assert_eq!(
            estimator.compare(
                30_000,
                Size {
                    tokens: 20_000,
                    thinking: 0
                },
                false
            ),
            Read::Whole
        );
        assert_eq!(
            estimator.fit(60_000, 41_000, History(&[]), false),
            Err(ApiError::too_long(61_500, 59_744))
        );
    }

    #[test]
    fn a_cut_prompt_is_told_from_a_loose_count() {
        let at_any_server = |counted, tokens| {
            TokenEstimator::default().compare(
                counted,
                Size {
                    tokens,
                    thinking: 0,
                },
                false,
            )
        };
        assert_eq!(at_any_server(4095, 22_714), Read::Cut);
        assert_eq!(at_any_server(32_768, 45_000), Read::PerhapsCut);
        assert_eq!(at_any_server(9999, 22_714), Read::PerhapsCut);
    }

    #[test]
    fn a_server_that_is_known_to_cut_prompts_is_suspected_sooner() {
        let read = |counted, tokens, thinking| {
            TokenEstimator::default().compare(counted, Size { tokens, thinking }, true)
        };
        assert_eq!(read(32_768, 45_000, 0), Read::Cut);
        assert_eq!(read(32_768, 34_000, 0), Read::Whole);
        assert_eq!(read(9999, 22_714, 0), Read::Cut);
        assert_eq!(read(9999, 22_714, 12_000), Read::Whole);
        assert_eq!(read(31_000, 55_000, 0), Read::PerhapsCut);
        assert_eq!(read(1000, 22_714, 0), Read::Whole);
    }
}
