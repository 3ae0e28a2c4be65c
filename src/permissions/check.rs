//! Ruling on one tool call.

use std::fmt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::policy::Rule;
use super::{Permissions, ToolCall};

/// The name under which a worker is given relay's MCP server.
pub const SERVER: &str = "relay";

/// What becomes of a tool call. Of two decisions, the greater is the stricter.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Decision {
    Allow,
    /// A policy that was saved in store format 1 has the other name.
    #[serde(alias = "escalate")]
    Ask,
    Deny,
}

/// A decision, with what made it.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Ruling<'a> {
    pub decision: Decision,
    pub source: Source<'a>,
}

/// What made a decision.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Source<'a> {
    /// No rule: the run's mode, or what the CLI does by itself.
    Default,
    /// A rule in Claude Code's settings or flags.
    ClaudeRule,
    /// The limit on the run's tools.
    ToolLimit,
    /// A rule of the user's policy.
    Policy(&'a Rule),
}

impl Permissions {
    /// Rules on a call by a worker in `folder`. `baseline` is what the CLI would do without relay.
    ///
    /// The strictest of the tool limit, the policy and the baseline holds. The one exception is
    /// that an allow rule of the policy answers an ask that no rule demands.
    pub fn check<'a>(
        &'a self,
        call: &ToolCall,
        folder: &Path,
        baseline: impl Into<Ruling<'a>>,
    ) -> Ruling<'a> {
        let ruling = self.rule_on(call, folder, baseline.into());
        let Ruling { decision, source } = ruling;
        if source == Source::Default && decision == Decision::Allow {
            tracing::debug!("ruling on {call}: {decision}, by {source}");
        } else {
            tracing::info!("ruling on {call}: {decision}, by {source}");
        }
        ruling
    }

    fn rule_on<'a>(&'a self, call: &ToolCall, folder: &Path, baseline: Ruling<'a>) -> Ruling<'a> {
        if !self.is_within_tool_limit(&call.tool) {
            return Ruling {
                decision: Decision::Deny,
                source: Source::ToolLimit,
            };
        }
        let Some(rule) = self.policy.rule_for(call, folder) else {
            return baseline;
        };
        let is_stricter = rule.decision >= baseline.decision;
        let answers_ask = baseline == Ruling::from(Decision::Ask);
        if is_stricter || answers_ask {
            Ruling {
                decision: rule.decision,
                source: Source::Policy(rule),
            }
        } else {
            baseline
        }
    }

    /// relay's own server is never withheld: it holds a worker to its own tasks and runs.
    fn is_within_tool_limit(&self, tool: &str) -> bool {
        self.tools
            .as_ref()
            .is_none_or(|tools| tools.allows(tool) || tool.starts_with(&format!("mcp__{SERVER}__")))
    }
}

impl<'a> Ruling<'a> {
    /// The rule of the policy that made the decision, if one did.
    pub fn policy_rule(&self) -> Option<&'a Rule> {
        match self.source {
            Source::Policy(rule) => Some(rule),
            Source::Default | Source::ClaudeRule | Source::ToolLimit => None,
        }
    }
}

impl From<Decision> for Ruling<'_> {
    fn from(decision: Decision) -> Self {
        Self {
            decision,
            source: Source::Default,
        }
    }
}

impl fmt::Display for Source<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Default => f.write_str("default"),
            Self::ClaudeRule => f.write_str("a rule of Claude Code's"),
            Self::ToolLimit => f.write_str("the agent's tool limit"),
            Self::Policy(rule) => f.write_str(&rule.describe()),
        }
    }
}
