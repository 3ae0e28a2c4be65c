//! What the stories share.

mod clis;
pub mod flow;
mod gateway;
mod marketplace;
mod mcp;
mod session;
mod terminal;
mod world;

use std::process::{Command, Output};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use test_support::{Reply, tool};

pub use self::clis::{CODEX_KEY, claude, codex, gemini, queue};
pub use self::gateway::Gateway;
pub use self::marketplace::Marketplace;
pub use self::mcp::Mcp;
pub use self::session::{PROMPTS, Session, denied_actions, statuses};
pub use self::terminal::Terminal;
pub use self::world::{KEY, World, last};

/// Only a broken test waits this long.
pub const TIME_LIMIT: Duration = Duration::from_mins(1);

/// A command that has ended.
#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            code: output.status.code(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }
}

impl Ran {
    pub fn of(command: &mut Command) -> Self {
        command.output().unwrap().into()
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{self:#?}");
        self
    }

    #[track_caller]
    pub fn success(self) -> Self {
        self.exits(0)
    }

    /// What follows `[relay] <label>: ` on stderr.
    #[track_caller]
    pub fn noted(&self, label: &str) -> &str {
        let prefix = format!("[relay] {label}: ");
        self.stderr
            .lines()
            .find_map(|line| line.strip_prefix(&prefix))
            .unwrap_or_else(|| panic!("no {label}: {self:#?}"))
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }
}

#[track_caller]
pub fn assert_has(text: impl AsRef<str>, part: &str) {
    assert!(
        text.as_ref().contains(part),
        "expected {part:?} in:\n{}",
        text.as_ref()
    );
}

#[track_caller]
pub fn assert_lacks(text: impl AsRef<str>, part: &str) {
    assert!(
        !text.as_ref().contains(part),
        "did not expect {part:?} in:\n{}",
        text.as_ref()
    );
}

#[track_caller]
pub fn wait_until(what: &str, mut is_so: impl FnMut() -> bool) {
    let started = Instant::now();
    while !is_so() {
        assert!(started.elapsed() < TIME_LIMIT, "still waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// An Agent call in the foreground, unless `extra` says otherwise.
pub fn agent(agent_type: &str, task: &str, extra: Value) -> Value {
    let mut input = json!({
        "description": "a task",
        "prompt": task,
        "subagent_type": agent_type,
        "run_in_background": false,
    });
    if let Value::Object(extra) = extra {
        input.as_object_mut().unwrap().extend(extra);
    }
    tool("Agent", input)
}

pub fn delegate(agent_type: &str, task: &str) -> Reply {
    Reply::Blocks(vec![agent(agent_type, task, Value::Null)])
}

/// The first id of a kind, such as `ask`, in a text.
#[track_caller]
pub fn id_in(text: &str, kind: &str) -> String {
    let mut words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '-');
    let found = words.find(|word| {
        word.strip_prefix(kind)
            .is_some_and(|rest| rest.starts_with('-'))
    });
    found
        .unwrap_or_else(|| panic!("no {kind} in {text}"))
        .to_owned()
}

pub fn thought(words: &str, signature: &str) -> Value {
    json!({ "type": "thinking", "thinking": words, "signature": signature })
}

pub fn json_reply(status: u16, body: impl Into<Value>) -> Reply {
    Reply::Http {
        status,
        headers: vec![("content-type", "application/json".into())],
        body: body.into().to_string(),
    }
}

pub fn bash(command: &str) -> Reply {
    Reply::call("Bash", json!({ "command": command }))
}
