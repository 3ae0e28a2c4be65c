//! Holding an inline agent's tool calls to the policy.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::permissions::policy::{Decision, Policy};

/// The mod keeps it for an agent and hands it back with each call, so that a new gateway can take over.
#[derive(Debug, Serialize, Deserialize)]
pub struct Bounds {
    policy: Policy,
    folder: PathBuf,
}

#[derive(Deserialize)]
pub struct Call {
    pub tool: String,
    pub input: Value,
}

/// As `tool.check` takes it.
#[derive(Serialize)]
pub struct Verdict {
    decision: &'static str,
    reason: String,
}

impl Bounds {
    /// `None` with no rules, which spares each call the check.
    pub fn of(policy: Policy, folder: &Path) -> Option<Self> {
        (!policy.is_empty()).then(|| Self {
            policy,
            folder: folder.into(),
        })
    }

    /// A subagent's bounds: its own restrictions, under all of its parent's rules.
    pub fn within(own: Option<Self>, parents: Option<Self>) -> Option<Self> {
        match (own, parents) {
            (Some(own), Some(parents)) => Some(Self {
                policy: own.policy.under(parents.policy),
                folder: own.folder,
            }),
            (own, parents) => own.or(parents),
        }
    }

    pub fn check(&self, Call { tool, input }: &Call) -> Option<Verdict> {
        let rule = self.policy.decide(tool, input, &self.folder)?;
        let (decision, verb) = match rule.decision {
            Decision::Allow => ("allow", "Allowed"),
            Decision::Escalate => ("ask", "Put to you"),
            Decision::Deny => ("deny", "Denied"),
        };
        Some(Verdict {
            decision,
            reason: format!("{verb} by {}", rule.describe()),
        })
    }
}
