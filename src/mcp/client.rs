//! Who is making a call. The process tree and the client's own fields tell, never a model's
//! arguments.

use std::time::Duration;

use anyhow::Result;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::Context;
use crate::caller::Caller;
use crate::os::environment;
use crate::permissions::PermissionMode;
use crate::runs::CallToken;
use crate::store::Store;
use crate::types::SessionId;

/// The client behind one call.
pub struct Client {
    pub caller: Caller,
    /// Its permission mode, if that is known.
    pub permission_mode: Option<PermissionMode>,
    /// The subagent of a Claude Code session that makes the call.
    pub agent: Option<SessionId>,
    /// The id of its model, if it says.
    pub model: Option<String>,
    /// A little less than the time after which it gives up on a call, and so cancels its runs.
    pub time_limit: Duration,
}

/// What relay knows of one client program.
struct ClientSpec {
    /// The name that it gives when it connects.
    name: &'static str,
    time_limit: Duration,
    /// Fills in who makes the call.
    identify: fn(&mut Client, &CallMeta),
}

const CLIENTS: [ClientSpec; 3] = [
    ClientSpec {
        name: "claude-code",
        time_limit: Duration::from_hours(1),
        identify: identify_claude,
    },
    ClientSpec {
        name: "codex-mcp-client",
        time_limit: Duration::from_secs(280),
        identify: identify_codex,
    },
    ClientSpec {
        name: "gemini-cli-mcp-client",
        time_limit: Duration::from_secs(570),
        identify: identify_gemini,
    },
];

const ANY_OTHER_CLIENT: ClientSpec = ClientSpec {
    name: "",
    // The official SDKs allow a minute.
    time_limit: Duration::from_secs(50),
    identify: identify_other,
};

/// The fields of a call's `_meta` that relay reads.
#[derive(Default, Deserialize)]
#[serde(default)]
struct CallMeta {
    #[serde(rename = "claudecode/toolUseId", deserialize_with = "or_default")]
    claude_tool_use_id: Option<String>,
    #[serde(rename = "threadId", deserialize_with = "or_default")]
    codex_thread_id: Option<String>,
    #[serde(rename = "x-codex-turn-metadata", deserialize_with = "or_default")]
    codex_turn: CodexTurn,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct CodexTurn {
    #[serde(deserialize_with = "or_default")]
    model: Option<String>,
    #[serde(deserialize_with = "or_default")]
    sandbox_mode: Option<String>,
}

/// Leaves out a field of the wrong shape, so that it does not take the others along.
fn or_default<'de, D, T>(field: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: DeserializeOwned + Default,
{
    let value = Value::deserialize(field)?;
    Ok(T::deserialize(value).unwrap_or_else(|error| {
        tracing::warn!("a field of a call's `_meta` is ignored: {error}");
        T::default()
    }))
}

impl Client {
    /// Works out who makes a call. It uses up the token that the hook has left for that call.
    pub fn identify(context: &Context, store: &Store) -> Result<Self> {
        let info = context.peer.peer_info();
        let name = info.as_ref().map(|info| info.client_info.name.as_str());
        let spec = CLIENTS
            .iter()
            .find(|spec| Some(spec.name) == name)
            .unwrap_or(&ANY_OTHER_CLIENT);
        let meta = CallMeta::deserialize(serde_json::to_value(&context.meta)?)?;
        let mut client = Self {
            caller: Caller::detect(store)?,
            permission_mode: None,
            agent: None,
            model: meta.codex_turn.model.clone(),
            time_limit: spec.time_limit,
        };
        let worker = match &client.caller {
            Caller::Worker(run) => Some(run.clone()),
            _ => None,
        };
        (spec.identify)(&mut client, &meta);
        // A worker is held to its run's permissions, whatever its CLI says.
        if let Some(run) = worker {
            client.caller = Caller::Worker(run);
            client.permission_mode = None;
        }
        Ok(client)
    }

    /// Whether the client is in plan mode, and so may change nothing.
    pub fn is_planning(&self) -> bool {
        self.permission_mode == Some(PermissionMode::Plan)
    }
}

/// Claude Code tells the server only the call's id. The hook has left the rest under that id.
fn identify_claude(client: &mut Client, meta: &CallMeta) {
    if let Some(token) = meta.claude_tool_use_id.as_deref().and_then(CallToken::take) {
        client.caller = Caller::Claude {
            session: Some(SessionId::new(token.session)),
        };
        client.permission_mode = token.mode;
        client.agent = token.agent.map(SessionId::new);
    } else if !matches!(client.caller, Caller::Claude { .. }) {
        client.caller = Caller::Claude { session: None };
    }
    let users_timeout = environment::text("MCP_TOOL_TIMEOUT");
    if let Some(Ok(milliseconds)) = users_timeout.map(|text| text.parse::<u64>()) {
        client.time_limit = Duration::from_secs(milliseconds / 1000 * 9 / 10);
    }
}

fn identify_codex(client: &mut Client, meta: &CallMeta) {
    let thread = meta.codex_thread_id.as_deref().unwrap_or_default();
    client.caller = Caller::codex(thread);
    client.permission_mode = match meta.codex_turn.sandbox_mode.as_deref() {
        Some("workspace-write" | "danger-full-access") => Some(PermissionMode::AcceptEdits),
        Some(_) => Some(PermissionMode::Default),
        None => None,
    };
}

fn identify_gemini(client: &mut Client, _: &CallMeta) {
    client.caller = Caller::gemini();
}

fn identify_other(client: &mut Client, _: &CallMeta) {
    client.caller = Caller::Other {
        name: format!("client {}", std::process::id()),
        backend: None,
    };
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_field_of_the_wrong_shape_does_not_hide_the_sandbox() {
        let meta = json!({
            "threadId": 7,
            "x-codex-turn-metadata": { "model": {}, "sandbox_mode": "read-only" },
        });

        let meta = CallMeta::deserialize(meta).unwrap();

        assert_eq!(meta.codex_turn.sandbox_mode.as_deref(), Some("read-only"));
    }
}
