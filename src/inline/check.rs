//! Holding an inline agent's tool calls to the policy.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::policy::{Decision, Policy};

/// The mod keeps it for an agent and hands it back with each call, so that a new gateway can take over.
#[derive(Debug, Serialize, Deserialize)]
pub struct Bounds {
    policy: Policy,
    folder: PathBuf,
}

#[derive(Deserialize)]
pub struct Call {
    tool: String,
    input: Value,
}

/// As `tool.check` takes it.
#[derive(Serialize)]
pub struct Verdict {
    decision: &'static str,
    reason: String,
}

impl Bounds {
    /// `None` with no rules, which spares each call the check.
    pub fn at(folder: &Path) -> Result<Option<Self>> {
        Ok(Some(Policy::load(folder)?).filter(|it| !it.is_empty()).map(|policy| Self { policy, folder: folder.into() }))
    }

    pub fn check(&self, Call { tool, input }: &Call) -> Option<Verdict> {
        let rule = self.policy.decide(tool, input, &self.folder)?;
        let (decision, verb) = match rule.decision {
            Decision::Allow => ("allow", "Allowed"),
            Decision::Escalate => ("ask", "Put to you"),
            Decision::Deny => ("deny", "Denied"),
        };
        Some(Verdict { decision, reason: format!("{verb} by {}", rule.describe()) })
    }
}
