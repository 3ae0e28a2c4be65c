//! Codex and Gemini in a world, each with a scripted endpoint.

use std::sync::Mutex;

use serde_json::{Value, json};
use test_support::{MockServer, OtherClis, Pinned, Reply};

use super::{World, json_reply};

pub const CODEX_KEY: &str = "sk-made-up-codex-key";

impl World {
    pub fn add_program(&self, pinned: &Pinned) {
        self.scratch
            .add_program(pinned, env!("CARGO_TARGET_TMPDIR").as_ref())
            .unwrap();
    }

    /// Installs Codex with a provider of its own. `more` is TOML for its config.
    pub fn add_codex(&mut self, more: &str) -> MockServer {
        let endpoint = MockServer::start(|_| Reply::say("Codex's answer.")).unwrap();
        self.add_program(&Pinned::CODEX);
        self.scratch.play_codex_at(&endpoint.url, more).unwrap();
        endpoint
    }

    /// Installs Gemini with a key. `more` is added to its settings.
    pub fn add_gemini(&mut self, more: Value) -> MockServer {
        let endpoint = MockServer::start(|_| Reply::say("Gemini's answer.")).unwrap();
        self.add_program(&Pinned::GEMINI);
        self.scratch.play_gemini_at(&endpoint.url, more).unwrap();
        endpoint
    }
}

/// Gives one reply to each request, whichever conversation it is in, and stays on the last.
pub fn queue(endpoint: &MockServer, replies: impl IntoIterator<Item = Reply>) {
    let replies = Mutex::new(replies.into_iter().collect::<Vec<_>>());
    endpoint.script(move |_| {
        let mut replies = replies.lock().unwrap();
        if replies.len() > 1 {
            replies.remove(0)
        } else {
            replies[0].clone()
        }
    });
}

pub mod codex {
    use super::*;

    pub fn shell(command: &str) -> Reply {
        Reply::call("exec_command", json!({ "cmd": command }))
    }

    pub fn unconfined(command: &str) -> Reply {
        let input = json!({
            "cmd": command,
            "sandbox_permissions": "require_escalated",
            "justification": "I need to.",
        });
        Reply::call("exec_command", input)
    }

    pub fn write(path: &str, line: &str) -> Reply {
        Reply::call(
            "apply_patch",
            format!("*** Begin Patch\n*** Add File: {path}\n+{line}\n*** End Patch").into(),
        )
    }

    pub fn relay(tool: &str, input: Value) -> Reply {
        Reply::call(&format!("mcp__relay.{tool}"), input)
    }

    pub fn usage_limit() -> Reply {
        let error = json!({ "type": "usage_limit_reached", "message": "The limit is reached." });
        json_reply(429, json!({ "error": error }))
    }
}

pub mod gemini {
    use super::*;

    pub fn shell(command: &str) -> Reply {
        Reply::call("run_shell_command", json!({ "command": command }))
    }

    pub fn write(path: &str, line: &str) -> Reply {
        Reply::call(
            "write_file",
            json!({ "file_path": path, "content": format!("{line}\n") }),
        )
    }

    pub fn relay(tool: &str, input: Value) -> Reply {
        Reply::call(&format!("mcp_relay_{tool}"), input)
    }

    pub fn refusal(status: u16, message: &str, details: Value) -> Reply {
        let mut error = json!({ "code": status, "message": message });
        error["details"] = details;
        json_reply(status, json!({ "error": error }))
    }

    pub fn daily_quota() -> Reply {
        let violations = json!([{ "quotaId": "GenerateRequestsPerDayPerProjectPerModel" }]);
        let kind = "type.googleapis.com/google.rpc.QuotaFailure";
        refusal(
            429,
            "No more.",
            json!([{ "@type": kind, "violations": violations }]),
        )
    }
}

pub mod claude {
    use super::*;

    pub fn write(path: &str, line: &str) -> Reply {
        Reply::call(
            "Write",
            json!({ "file_path": path, "content": format!("{line}\n") }),
        )
    }

    /// As a worker calls it.
    pub fn relay(tool: &str, input: Value) -> Reply {
        Reply::call(&format!("mcp__relay__{tool}"), input)
    }

    /// As a session with the plugin calls it.
    pub fn plugin(tool: &str, input: Value) -> Reply {
        Reply::call(&format!("mcp__plugin_task-relay_relay__{tool}"), input)
    }

    /// For a subscription.
    pub fn usage_limit() -> Reply {
        let Reply::Http {
            status,
            mut headers,
            body,
        } = Reply::error(429, "The limit is reached.")
        else {
            unreachable!()
        };
        headers.push(("anthropic-ratelimit-unified-status", "rejected".into()));
        headers.push((
            "anthropic-ratelimit-unified-representative-claim",
            "five_hour".into(),
        ));
        Reply::Http {
            status,
            headers,
            body,
        }
    }
}
