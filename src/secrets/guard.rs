//! Refusing the tool calls that would lose a secret, because the model was never shown it.

use std::path::Path;
use std::sync::Arc;

use serde_json::Value;

use super::{MARKER, Mask, Secrets, ToolCall, read_text};

/// These only read, or only pass words on, so the marker does no harm in them.
const HARMLESS_TOOLS: [&str; 14] = [
    "Agent",
    "AskUserQuestion",
    "ExitPlanMode",
    "Glob",
    "Grep",
    "Read",
    "SendMessage",
    "StructuredOutput",
    "SubagentHandback",
    "TaskCreate",
    "TaskUpdate",
    "TodoWrite",
    "ToolSearch",
    "WebSearch",
];
/// The same holds for relay's own tools.
const OWN_TOOLS: [&str; 3] = [
    "mcp__relay__",
    "mcp__task-relay__",
    "mcp__plugin_task-relay_relay__",
];

/// Why a call by a worker in `folder` must not run, if it must not. `mask` gives the one that the
/// worker is behind.
pub fn objection(
    tool: &str,
    input: &Value,
    folder: &Path,
    secrets: &Secrets,
    mask: impl FnOnce() -> Arc<Mask>,
) -> Option<String> {
    if HARMLESS_TOOLS.contains(&tool) || OWN_TOOLS.iter().any(|prefix| tool.starts_with(prefix)) {
        return None;
    }
    let has_marker = input.to_string().contains(MARKER);
    if !has_marker && tool != "Write" {
        return None;
    }
    let file = input["file_path"].as_str().map(|path| folder.join(path));
    let saved = file.and_then(|file| read_text(&file)).unwrap_or_default();
    let loses_secret = || {
        secrets.learn_from_call(&ToolCall::of(tool, input, folder));
        let content = input["content"].as_str().unwrap_or_default();
        mask()
            .lost_in(&saved)
            .any(|secret| !content.contains(secret))
    };
    // A file may have the marker as text of its own, as relay's documents do.
    if has_marker && !saved.contains(MARKER) {
        Some(format!(
            "{MARKER} stands for a secret, which this would lose. Edit only the text around it."
        ))
    } else if tool == "Write" && loses_secret() {
        Some(format!(
            "This file holds a secret that you see as {MARKER}, and writing it anew would lose \
             that. Use Edit on the text around it. If the task is to remove the secret, delete its \
             line with a command such as sed."
        ))
    } else {
        None
    }
}
