//! Claude Code's permission modes.

use serde::{Deserialize, Serialize};
use strum::VariantNames;

use crate::error::UserError;

/// What a run may do without asking. Each mode allows all that the ones before it do.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::VariantNames,
)]
#[serde(rename_all = "camelCase")]
#[strum(serialize_all = "camelCase")]
pub enum PermissionMode {
    /// The run changes nothing.
    Plan,
    /// The run does what a rule allows, and anything else is denied.
    DontAsk,
    /// The run asks for what no rule allows.
    #[strum(to_string = "default", serialize = "manual")]
    Default,
    /// The run edits its folders without asking.
    AcceptEdits,
    /// A classifier at Anthropic judges each action. A process run cannot have it.
    Auto,
    /// The run never asks.
    BypassPermissions,
}

impl PermissionMode {
    /// Reads the value of `--permission-mode`.
    pub fn named(name: &str) -> Result<Self, UserError> {
        name.parse().map_err(|_| {
            UserError::new(format!("there is no permission mode `{name}`"))
                .hint(format!("use one of {}", Self::VARIANTS.join(", ")))
        })
    }

    /// The mode of a worker that a Claude Code session in the mode of this name starts. A mode
    /// that relay does not know grants nothing.
    pub fn inherited_from(session_mode: &str) -> Self {
        match session_mode.parse() {
            Ok(Self::Auto) => Self::AcceptEdits,
            Ok(mode) => mode,
            Err(_) => Self::Default,
        }
    }

    /// Whether it allows what the default mode would ask for.
    pub fn grants(self) -> bool {
        self > Self::Default
    }

    /// Whether it denies what the default mode would ask for.
    pub fn restricts(self) -> bool {
        self < Self::Default
    }
}
