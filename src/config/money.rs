//! What tokens cost, and how much may be spent.

use std::num::NonZeroU64;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// An amount of money, 0 or more.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "f64")]
pub struct Dollars(pub f64);

impl TryFrom<f64> for Dollars {
    type Error = &'static str;

    fn try_from(amount: f64) -> Result<Self, Self::Error> {
        if amount.is_finite() && amount >= 0.0 {
            Ok(Self(amount))
        } else {
            Err("an amount of money is 0 or more")
        }
    }
}

/// A model's price per million tokens. A cache price that is left out is the input price.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(
    deny_unknown_fields,
    expecting = "dollars per million tokens, such as `{ input: 0.3, output: 1.2 }`"
)]
pub struct Price {
    pub input: Dollars,
    pub output: Dollars,
    pub cache_read: Option<Dollars>,
    pub cache_write: Option<Dollars>,
}

/// How much may be used in one run, and in one day.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(
    deny_unknown_fields,
    expecting = "limits such as `{ run: { tokens: 5000000 }, day: { cost: 10 } }`"
)]
pub struct Budget {
    pub run: Option<Limit>,
    pub day: Option<Limit>,
}

/// A limit in tokens, in dollars, or in both.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(
    deny_unknown_fields,
    expecting = "`{ tokens: 5000000 }`, or `{ cost: 10 }` in dollars"
)]
pub struct Limit {
    pub tokens: Option<NonZeroU64>,
    pub cost: Option<Dollars>,
}
