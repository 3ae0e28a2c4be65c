//! The agent session from which a flow is run.

use serde::{Deserialize, Serialize};

use super::stage_models::Identity;
use crate::caller::Caller;
use crate::claude_code::transcripts;
use crate::config::Backend;

/// The session of an agent CLI that runs a flow, and that may do some of its stages.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Host {
    pub backend: Backend,
    /// The id of its model, if that is known.
    pub model: Option<String>,
}

impl Host {
    /// The host that a caller is, if any. `model` is the id that its CLI has reported.
    pub fn of(caller: &Caller, model: Option<String>) -> Option<Self> {
        match caller {
            Caller::Claude { session } => Some(Self {
                backend: Backend::Claude,
                model: session.as_deref().and_then(transcripts::model),
            }),
            Caller::Other { backend, .. } => Some(Self {
                backend: (*backend)?,
                model,
            }),
            Caller::Person | Caller::Worker(_) => None,
        }
    }

    pub fn identity(&self) -> Identity {
        Identity::new(Some(self.backend), self.model.as_deref())
    }
}
