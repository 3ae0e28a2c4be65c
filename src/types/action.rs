//! A tool call in a few words, such as `Bash: cargo test`.

use serde_json::Value;

use crate::text::one_line;

/// Claude Code's native builds lack Glob and Grep, so the mod supplies them, and a mod's tools must
/// carry this prefix. Models know them by their plain names.
pub const SEARCH_PREFIX: &str = "mcp__task-relay__";

/// Describes a call of `tool` in a few words.
pub fn action(tool: &str, input: &Value) -> String {
    let tool = one_line(tool.trim_start_matches(SEARCH_PREFIX), 80);
    let fields = [
        "command",
        "file_path",
        "notebook_path",
        "pattern",
        "url",
        "query",
        "skill",
        "description",
    ];
    match fields.iter().find_map(|field| input[field].as_str()) {
        Some(subject) => format!("{tool}: {}", one_line(subject, 120)),
        None => tool,
    }
}
