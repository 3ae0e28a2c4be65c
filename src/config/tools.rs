//! A limit on an agent's tools. It restricts, and approves nothing.

use serde::{Deserialize, Serialize};

use super::raw::Names;
use crate::claude_code::rules;
use crate::error::nearest;

/// The tools whose letter case is mended and whose typos are caught. Other names are taken as they
/// are, since Claude Code adds tools with every release.
const WELL_KNOWN: [&str; 12] = [
    "Agent",
    "Bash",
    "Edit",
    "Glob",
    "Grep",
    "NotebookEdit",
    "Read",
    "SendMessage",
    "Skill",
    "WebFetch",
    "WebSearch",
    "Write",
];

/// The plugin's `ask` tool, as Claude Code names it.
pub const ASK: &str = "mcp__plugin_task-relay_relay__ask";

/// An agent needs these to load the tools that it may use, to ask, and to report.
const ESSENTIAL: [&str; 5] = [
    ASK,
    "ToolSearch",
    "SubagentHandback",
    "StructuredOutput",
    "EndConversation",
];

/// The only tools that an agent may call: their names, and whole MCP servers as `mcp__<server>`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tools(Vec<String>);

impl Tools {
    /// Reads a list of tools; `None` for `*`, which sets no limit. An error is the problem and its
    /// fix.
    pub fn parse(names: &Names) -> Result<Option<Self>, (String, String)> {
        let words: Vec<&str> = names
            .0
            .iter()
            .flat_map(|name| name.split_whitespace())
            .collect();
        if words.is_empty() {
            return Err((
                "this is empty".into(),
                "list the tools, or remove it to allow them all".into(),
            ));
        }
        if words.contains(&"*") {
            return Ok(None);
        }
        words
            .into_iter()
            .map(canonical)
            .collect::<Result<_, _>>()
            .map(|names| Some(Self(names)))
    }

    /// The tools that change nothing.
    pub fn for_reading() -> Self {
        Self(["Read", "Glob", "Grep"].map(Into::into).into()).with_essentials()
    }

    /// The tools that it takes to change code.
    pub fn for_editing() -> Self {
        let mut names = Vec::from(["Bash", "Edit", "Write"].map(String::from));
        names.extend(Self::for_reading().0);
        Self(names)
    }

    pub fn names(&self) -> &[String] {
        &self.0
    }

    #[must_use]
    pub fn with_essentials(mut self) -> Self {
        let missing: Vec<_> = ESSENTIAL
            .into_iter()
            .filter(|tool| !self.allows(tool))
            .map(str::to_owned)
            .collect();
        self.0.extend(missing);
        self
    }

    /// The names that the user wrote.
    pub fn chosen(&self) -> impl Iterator<Item = &str> {
        self.0
            .iter()
            .map(String::as_str)
            .filter(|name| !ESSENTIAL.contains(name))
    }

    pub fn allows(&self, tool: &str) -> bool {
        self.0.iter().any(|name| rules::covers(name, tool))
    }

    /// The tools that both limits allow.
    pub fn within(limit: Option<&Self>, other: Option<&Self>) -> Option<Self> {
        let (Some(one), Some(other)) = (limit, other) else {
            return limit.or(other).cloned();
        };
        let mut names: Vec<String> = Vec::new();
        for name in one.0.iter().chain(&other.0) {
            if one.allows(name) && other.allows(name) && !names.contains(name) {
                names.push(name.clone());
            }
        }
        Some(Self(names))
    }
}

/// A tool's name as Claude Code spells it. An error is the problem and its fix.
fn canonical(word: &str) -> Result<String, (String, String)> {
    let word = word.strip_suffix("__*").unwrap_or(word);
    if !word
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
    {
        let fix = "list whole tools; narrow one with a permission rule in Claude Code's settings";
        return Err((format!("`{word}` is not a tool's name"), fix.into()));
    }
    if word.eq_ignore_ascii_case("Task") {
        return Ok("Agent".into());
    }
    match nearest(word, WELL_KNOWN) {
        Some(known) if known.eq_ignore_ascii_case(word) => Ok(known.into()),
        Some(known)
            if strsim::damerau_levenshtein(&word.to_lowercase(), &known.to_lowercase()) == 1 =>
        {
            Err((
                format!("no tool named `{word}`"),
                format!("did you mean `{known}`?"),
            ))
        }
        _ => Ok(word.into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tools(text: &str) -> Tools {
        Tools::parse(&Names(vec![text.into()])).unwrap().unwrap()
    }

    #[test]
    fn a_server_stands_for_its_tools_and_no_others() {
        let limit = tools("read mcp__git__*");
        assert!(limit.allows("Read"));
        assert!(limit.allows("mcp__git__log"));
        assert!(!limit.allows("ReadMcpResource"));
        assert!(!limit.allows("mcp__github__push"));
    }

    #[test]
    fn two_limits_leave_what_both_allow() {
        let both = Tools::within(
            Some(&tools("Read Bash mcp__git")),
            Some(&tools("Edit Read mcp__git__log")),
        );
        assert_eq!(both, Some(tools("Read mcp__git__log")));
    }
}
