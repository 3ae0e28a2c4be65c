//! Who is making a call. It is told by the process tree and by the client's own fields, never by a model's arguments.

use std::time::Duration;

use anyhow::Result;
use serde_json::Value;

use super::Context;
use crate::caller::Caller;
use crate::runs::CallToken;
use crate::store::Store;
use crate::types::SessionId;

pub struct Client {
    pub caller: Caller,
    /// Its permission mode, in Claude Code's terms, if that is known.
    pub mode: Option<String>,
    /// The subagent of a Claude Code session that makes the call.
    pub agent: Option<String>,
    /// The id of its model, if it says.
    pub model: Option<String>,
    /// A little less than the time after which it gives up on a call, and so cancels its runs.
    pub time_limit: Duration,
}

impl Client {
    pub fn of(context: &Context, store: &Store) -> Result<Self> {
        let name = context
            .peer
            .peer_info()
            .map(|info| info.client_info.name.clone())
            .unwrap_or_default();
        let meta = serde_json::to_value(&context.meta)?;
        let found = Caller::detect(store)?;
        let mut agent = None;
        let (caller, mode, seconds) = match &*name {
            "claude-code" => {
                let ticket = meta["claudecode/toolUseId"]
                    .as_str()
                    .and_then(CallToken::take);
                let inherited = if let Caller::Claude { session } = &found {
                    session.clone()
                } else {
                    None
                };
                agent = ticket.as_ref().and_then(|it| it.agent.clone());
                let (session, mode) = ticket.map_or((inherited, None), |it| {
                    (
                        Some(SessionId::new(it.session)),
                        it.mode.map(|mode| mode.to_string()),
                    )
                });
                (
                    Caller::Claude { session },
                    mode,
                    claudes_limit().map_or(3600, |limit| limit * 9 / 10),
                )
            }
            "codex-mcp-client" => {
                let name = format!("codex {}", meta["threadId"].as_str().unwrap_or_default());
                (
                    Caller::Other { name },
                    codex_mode(&meta).map(Into::into),
                    280,
                )
            }
            "gemini-cli-mcp-client" => (
                Caller::Other {
                    name: "gemini".into(),
                },
                None,
                570,
            ),
            // The official SDKs allow a minute.
            _ => (
                Caller::Other {
                    name: format!("client {}", std::process::id()),
                },
                None,
                50,
            ),
        };
        let (caller, mode) = if let Caller::Worker(_) = found {
            (found, None)
        } else {
            (caller, mode)
        };
        let model = meta["x-codex-turn-metadata"]["model"]
            .as_str()
            .map(Into::into);
        Ok(Self {
            caller,
            mode,
            agent,
            model,
            time_limit: Duration::from_secs(seconds),
        })
    }
}

/// In seconds, if the user has set one.
fn claudes_limit() -> Option<u64> {
    Some(
        crate::os::environment::text("MCP_TOOL_TIMEOUT")?
            .parse::<u64>()
            .ok()?
            / 1000,
    )
}

fn codex_mode(meta: &Value) -> Option<&'static str> {
    match meta["x-codex-turn-metadata"]["sandbox_mode"].as_str()? {
        "workspace-write" | "danger-full-access" => Some("acceptEdits"),
        _ => Some("default"),
    }
}
