//! What answers used, in tokens and in money.

use std::iter::Sum;
use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

use crate::config::Price;

/// The tokens and the cost of one answer, or of many.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    pub requests: u64,
    /// Without those read from or written to the cache.
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub cache_read_tokens: u64,
    pub cache_write_tokens: u64,
    /// Those whose tokens relay estimated, since the endpoint did not count them.
    pub estimated_requests: u64,
    /// In dollars, as the endpoint billed it.
    pub reported_cost: f64,
    /// In dollars, by the model's `price`.
    pub estimated_cost: f64,
    /// Those whose cost is unknown.
    pub unpriced_requests: u64,
    pub fallbacks: u64,
}

impl Usage {
    /// Completes one answer's record with its cost: as `billed`, else by `price`, else unknown.
    #[must_use]
    pub fn priced(mut self, billed: Option<f64>, price: Option<&Price>) -> Self {
        match (billed, price) {
            (Some(dollars), _) => self.reported_cost = dollars,
            (None, Some(price)) => {
                let parts = [
                    (self.input_tokens, price.input),
                    (self.output_tokens, price.output),
                    (
                        self.cache_read_tokens,
                        price.cache_read.unwrap_or(price.input),
                    ),
                    (
                        self.cache_write_tokens,
                        price.cache_write.unwrap_or(price.input),
                    ),
                ];
                self.estimated_cost = parts
                    .iter()
                    .map(|(tokens, each)| *tokens as f64 * each.0)
                    .sum::<f64>()
                    / 1e6;
            }
            (None, None) => self.unpriced_requests = self.requests,
        }
        self
    }

    pub fn prompt_tokens(&self) -> u64 {
        self.input_tokens + self.cache_read_tokens + self.cache_write_tokens
    }

    pub fn tokens(&self) -> u64 {
        self.prompt_tokens() + self.output_tokens
    }

    /// The cost of the requests for which it is known.
    pub fn known_cost(&self) -> f64 {
        self.reported_cost + self.estimated_cost
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, more: Self) {
        self.requests += more.requests;
        self.input_tokens += more.input_tokens;
        self.output_tokens += more.output_tokens;
        self.cache_read_tokens += more.cache_read_tokens;
        self.cache_write_tokens += more.cache_write_tokens;
        self.estimated_requests += more.estimated_requests;
        self.reported_cost += more.reported_cost;
        self.estimated_cost += more.estimated_cost;
        self.unpriced_requests += more.unpriced_requests;
        self.fallbacks += more.fallbacks;
    }
}

impl Sum for Usage {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        let mut total = Self::default();
        for usage in all {
            total += usage;
        }
        total
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Dollars;

    #[test]
    fn a_cost_is_reported_estimated_or_unknown() {
        let used = Usage {
            requests: 1,
            input_tokens: 500_000,
            cache_read_tokens: 1_000_000,
            ..Usage::default()
        };
        let price = Price {
            input: Dollars(2.0),
            output: Dollars(9.0),
            cache_read: Some(Dollars(0.5)),
            cache_write: None,
        };
        assert_eq!(
            used.priced(None, Some(&price)),
            Usage {
                estimated_cost: 1.5,
                ..used
            }
        );
        assert_eq!(
            used.priced(Some(0.25), Some(&price)),
            Usage {
                reported_cost: 0.25,
                ..used
            }
        );
        assert_eq!(
            used.priced(None, None),
            Usage {
                unpriced_requests: 1,
                ..used
            }
        );
    }
}
