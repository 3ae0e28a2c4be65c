//! What an ask was made with, and where its answer came from.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, clap::ValueEnum,
)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[value(rename_all = "SCREAMING_SNAKE_CASE")]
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
    pub context_envelope: Value,
    pub context_hash: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AnsweredBy {
    Policy,
    Runner,
    /// Or the person.
    Caller,
    /// Its time ran out.
    Nobody,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Origin {
    pub answered_by: AnsweredBy,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rule: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub answer_json: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attestation: Option<Attestation>,
}

/// What the Answer Runner really used. It is not signed.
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
