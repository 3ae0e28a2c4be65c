//! What a caller can choose when it starts a flow.

use schemars::JsonSchema;
use serde::Deserialize;

/// The choices for one flow, which overrule the config.
// The doc comments of its fields are in the schema of the `flow` tool.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(description = "")]
pub struct Options {
    /// The calling session plans and reviews, and another agent implements
    pub host: bool,
    /// Who implements: other, auto, claude, codex or a model
    pub relay: Option<String>,
    /// That CLI's id for a model
    pub relay_model: Option<String>,
    /// The implementer's effort
    pub relay_effort: Option<String>,
    /// 1 to 3; 2 by default
    pub relay_max_fix_rounds: Option<u32>,
    /// A name for the new branch
    pub branch: Option<String>,
}
