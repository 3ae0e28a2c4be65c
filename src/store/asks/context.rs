//! What an ask was made with, and where its answer came from.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The type that an asker gives its ask. It picks the Answer Runner's role.
#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::Display,
    strum::IntoStaticStr,
    strum::VariantArray,
)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
// Every worker would pay for a description in the `ask` tool's schema.
#[schemars(description = "")]
pub enum AskType {
    #[default]
    Clarification,
    Choice,
    ResourceFetch,
    PolicyDecision,
    Approval,
}

/// What an ask has besides its subject, if it was made with the `ask` tool or `relay ask`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct AskContext {
    pub ask_type: AskType,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub role_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output_schema: Option<Value>,
    /// Any JSON object, since a program may bring its own.
    pub context_envelope: Value,
    pub context_hash: String,
}

/// Who answered an ask.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AnsweredBy {
    /// A rule of the policy.
    Policy,
    /// The Answer Runner.
    Runner,
    /// The run's caller, or the person.
    Caller,
    /// The ask's time ran out, or its session went on without it.
    Nobody,
}

/// Where an answer came from.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Origin {
    pub answered_by: AnsweredBy,
    /// The name of the policy's rule.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rule: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub answer_json: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attestation: Option<Attestation>,
}

/// A record of what the Answer Runner really used for an answer. It is not signed.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Attestation {
    pub context_hash: String,
    pub role_id: String,
    pub role_version: u32,
    pub model: String,
    pub prompt_fingerprint: String,
    pub tools_used: Vec<String>,
    pub policy_version: String,
}

impl From<AnsweredBy> for Origin {
    fn from(answered_by: AnsweredBy) -> Self {
        Self {
            answered_by,
            rule: None,
            answer_json: None,
            attestation: None,
        }
    }
}

/// Words that follow "by".
impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.answered_by {
            AnsweredBy::Policy if let Some(rule) = &self.rule => write!(f, "policy rule `{rule}`"),
            AnsweredBy::Policy => f.write_str("the policy"),
            AnsweredBy::Runner if let Some(attestation) = &self.attestation => {
                write!(f, "the runner on {}", attestation.model)
            }
            AnsweredBy::Runner => f.write_str("the runner"),
            AnsweredBy::Caller => f.write_str("the caller"),
            AnsweredBy::Nobody => f.write_str("default"),
        }
    }
}
