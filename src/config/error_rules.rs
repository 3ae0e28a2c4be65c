//! Rules that say what an endpoint's error means. Providers disagree on statuses, and even on the
//! word "quota".

use std::sync::LazyLock;

use schemars::JsonSchema;
use serde::Deserialize;

use super::raw::Names;
use crate::assets;

/// A rule that says what an endpoint's error means. Every test that is given must hold, and any
/// item of a list will do.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(
    deny_unknown_fields,
    expecting = "a rule such as `{ means: spent, code: [1008] }`"
)]
pub struct ErrorRule {
    pub means: ErrorKind,
    status: Option<Names>,
    code: Option<Names>,
    text: Option<Phrases>,
    /// Whether the error has a `Retry-After` header.
    retry_after: Option<bool>,
}

/// The phrases to look for in an error's body. They may hold commas.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "`text` takes a phrase or a list of them")]
enum Phrases {
    One(String),
    Many(Vec<String>),
}

/// The meaning of an endpoint's error.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ErrorKind {
    /// The quota or the balance is gone, until a reset or a payment.
    Spent,
    Throttled,
    Down,
    /// The prompt does not fit the context window.
    Overflow,
    BadKey,
    Rejected,
    NeedsReasoning,
    NeedsSignature,
    NeedsMaxCompletionTokens,
    NeedsTextOnly,
}

/// A change that some models need in every request, and that others would refuse.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Need {
    /// Reasoning in each earlier turn, even one that another model wrote.
    Reasoning,
    /// Gemini's thought signature on each earlier turn's first call.
    Signature,
    /// OpenAI's newer name for `max_tokens`.
    MaxCompletionTokens,
    TextOnly,
}

impl ErrorKind {
    pub fn need(self) -> Option<Need> {
        match self {
            Self::NeedsReasoning => Some(Need::Reasoning),
            Self::NeedsSignature => Some(Need::Signature),
            Self::NeedsMaxCompletionTokens => Some(Need::MaxCompletionTokens),
            Self::NeedsTextOnly => Some(Need::TextOnly),
            Self::Spent
            | Self::Throttled
            | Self::Down
            | Self::Overflow
            | Self::BadKey
            | Self::Rejected => None,
        }
    }
}

impl ErrorRule {
    /// The rules that hold at any endpoint.
    pub fn common() -> &'static [Self] {
        static RULES: LazyLock<Vec<ErrorRule>> = LazyLock::new(|| {
            serde_yaml::from_str(assets::ERROR_RULES).expect("a test loads these rules")
        });
        &RULES
    }

    /// Whether an error passes every test of the rule. `body` is in lower case.
    pub fn matches(
        &self,
        status: u16,
        codes: &[String],
        body: &str,
        has_retry_after: bool,
    ) -> bool {
        let is_among = |names: &Names, given: &str| {
            names.0.iter().any(|name| name.eq_ignore_ascii_case(given))
        };
        let status_fits = self
            .status
            .as_ref()
            .is_none_or(|statuses| is_among(statuses, &status.to_string()));
        let code_fits = self
            .code
            .as_ref()
            .is_none_or(|known| codes.iter().any(|code| is_among(known, code)));
        let header_fits = self
            .retry_after
            .is_none_or(|wanted| wanted == has_retry_after);
        status_fits
            && code_fits
            && header_fits
            && self
                .text
                .as_ref()
                .is_none_or(|phrases| phrases.any_in(body))
    }
}

impl Phrases {
    fn any_in(&self, body: &str) -> bool {
        let is_in_body = |phrase: &String| body.contains(&phrase.to_lowercase());
        match self {
            Self::One(phrase) => is_in_body(phrase),
            Self::Many(phrases) => phrases.iter().any(is_in_body),
        }
    }
}
