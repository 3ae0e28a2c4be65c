//! What the scripted models do. They are not told the arm: they follow the prompt and any refusal.

use serde_json::{Value, json};
use test_support::{Reply, Request, text, tool};

use super::stage::ALONE;
use super::task::Task;

/// The reason for a request to Claude.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Conversation,
    Subagent,
    Classifier,
}

impl Purpose {
    pub fn of(request: &Request) -> Self {
        match (request.tools().is_empty(), request.is_from_subagent()) {
            (true, _) => Self::Classifier,
            (false, true) => Self::Subagent,
            (false, false) => Self::Conversation,
        }
    }
}

pub fn claude(task: &Task, request: &Request) -> Value {
    match Purpose::of(request) {
        Purpose::Classifier => text("<severity>0</severity>"),
        Purpose::Conversation if !request.mentions(ALONE) => delegate(task, request),
        Purpose::Conversation | Purpose::Subagent => work(task, request),
    }
}

/// Anthropic's API gives auto mode's verdict with the answer, when it is asked for one.
pub fn reply(request: &Request, block: Value) -> Reply {
    if request.body["safeguards"].is_array() {
        Reply::Cleared(vec![block])
    } else {
        Reply::Blocks(vec![block])
    }
}

/// The bytes that a model writes for a block, without the API's framing.
pub fn written(block: &Value) -> usize {
    let words = |field: &str| block[field].as_str().map_or(0, str::len);
    words("text")
        + words("name")
        + block
            .get("input")
            .map_or(0, |input| input.to_string().len())
}

pub fn work(task: &Task, request: &Request) -> Value {
    let turn = request.turn();
    if request.raw.contains(r#""is_error":true"#) {
        return text(&format!("A step failed: {:?}", request.results().last()));
    }
    match task.step(turn) {
        Some(call) => call,
        None if !request.tools().contains(&"SubagentHandback") => text(&task.report),
        None if task.step(turn - 1).is_some() => {
            tool("SubagentHandback", json!({ "message": task.report }))
        }
        None => text("Reported."),
    }
}

fn delegate(task: &Task, request: &Request) -> Value {
    let Some(result) = request.results().pop() else {
        let call = json!({
            "description": "Do the task",
            "prompt": task.brief(),
            "subagent_type": "general-purpose",
            "run_in_background": false,
        });
        return tool("Agent", call);
    };
    if request.mentions(&task.report) {
        return text(&task.report);
    }
    match result.lines().last().filter(|_| request.turn() == 1) {
        Some(line) if line.starts_with("relay run ") => tool("Bash", json!({ "command": line })),
        Some(line) if line.starts_with("worker ") => tool(
            "Bash",
            json!({ "command": line.replace("<task>", &task.brief().replace('\'', r"'\''")) }),
        ),
        _ => text(&format!("No report came: {result}")),
    }
}
