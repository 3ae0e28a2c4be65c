//! What the hook knows of a call to relay's MCP server, and Claude Code does not tell the server.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::permissions::PermissionMode;
use crate::store::OneTimeTokens;
use crate::text;

const KIND: &str = "spawn";

/// Who is making one call of an MCP tool. The hook leaves it, and the server takes it.
#[derive(Debug, Serialize, Deserialize)]
pub struct CallToken {
    /// The id of the tool call.
    call: String,
    pub session: String,
    /// Set for a subagent's call.
    pub agent: Option<String>,
    /// `None` for the default mode, which the user's config may widen.
    pub mode: Option<PermissionMode>,
}

impl CallToken {
    /// `mode` is the session's permission mode, by Claude Code's name for it.
    pub fn leave(call: &str, session: String, mode: &str, agent: Option<String>) -> Result<()> {
        let mode = match PermissionMode::inherited_from(mode) {
            mode if mode.restricts() => Some(mode),
            // A subagent may have fewer tools than its session's mode would let it use.
            _ if agent.is_some() => Some(PermissionMode::Default),
            PermissionMode::Default => None,
            mode => Some(mode),
        };
        let token = Self {
            call: call.to_owned(),
            session,
            agent,
            mode,
        };
        OneTimeTokens::open()?.add_as(id_for(call), &token)?;
        Ok(())
    }

    pub fn take(call: &str) -> Option<Self> {
        let tokens = OneTimeTokens::open().ok()?;
        tokens.take(KIND, &id_for(call), |token: &Self| token.call == call)
    }
}

fn id_for(call: &str) -> String {
    format!("{KIND}-{}", text::digest(call))
}
