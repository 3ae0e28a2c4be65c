//! The `flow` section.

use std::num::NonZeroU32;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::Backend;
use super::written::Names;

/// Its names are resolved when a flow starts, since a flag or an agent file may take their place.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "settings such as `{ standard: [sonnet, opus], relay: other }`")]
pub struct FlowSettings {
    pub plan: Option<Names>,
    pub high: Option<Names>,
    pub standard: Option<Names>,
    pub review: Option<Names>,
    pub relay: Option<String>,
    pub relay_model: Option<String>,
    pub relay_effort: Option<String>,
    pub relay_max_fix_rounds: Option<u32>,
    pub relay_timeout_minutes: Option<NonZeroU32>,
    pub relay_transport: Option<Transport>,
    pub backends: IndexMap<Backend, TargetSettings>,
    /// Patterns of the commands that may verify a change outside the sandbox, unasked.
    pub allow: Vec<String>,
}

/// For one CLI, when it is the target.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "settings such as `{ model: ..., effort: ... }`")]
pub struct TargetSettings {
    pub model: Option<String>,
    pub effort: Option<String>,
    pub fix_effort: Option<String>,
}

/// There is no other since `codex mcp-server` was removed.
#[derive(Debug, Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Transport {
    Exec,
}

impl FlowSettings {
    /// A project's settings over the user's.
    pub(super) fn over(self, users: Self) -> Self {
        Self {
            plan: self.plan.or(users.plan),
            high: self.high.or(users.high),
            standard: self.standard.or(users.standard),
            review: self.review.or(users.review),
            relay: self.relay.or(users.relay),
            relay_model: self.relay_model.or(users.relay_model),
            relay_effort: self.relay_effort.or(users.relay_effort),
            relay_max_fix_rounds: self.relay_max_fix_rounds.or(users.relay_max_fix_rounds),
            relay_timeout_minutes: self.relay_timeout_minutes.or(users.relay_timeout_minutes),
            relay_transport: None,
            backends: users.backends.into_iter().chain(self.backends).collect(),
            allow: users.allow,
        }
    }
}
