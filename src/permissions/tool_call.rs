//! A tool call, as far as permission depends on it.

use std::fmt;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::text::one_line;
use crate::types::SEARCH_PREFIX;

const SHELL_TOOL: &str = "Bash";
/// The fields in which Claude Code's tools take a path.
const PATH_FIELDS: [&str; 3] = ["file_path", "notebook_path", "path"];

/// A call of a tool, with the command or the paths that it is about.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ToolCall {
    /// The tool, by Claude Code's name for it.
    pub tool: String,
    /// The command line, for the shell tool.
    pub command: Option<String>,
    /// The files or folders that the call names, as written.
    pub paths: Vec<String>,
    /// Where the call acts, if that may not be the run's own folder.
    pub folder: Option<PathBuf>,
}

impl ToolCall {
    /// Reads a tool's input, as Claude Code has it or as an ask stores it. An ask may add `paths`,
    /// for a patch of several files, and `folder`.
    pub fn new(tool: &str, input: &Value) -> Self {
        let tool = tool.trim_prefix(SEARCH_PREFIX);
        let text = |value: &Value| value.as_str().map(str::to_owned);
        let paths = match input["paths"].as_array() {
            Some(paths) => paths.iter().filter_map(text).collect(),
            None => PATH_FIELDS
                .iter()
                .filter_map(|field| text(&input[field]))
                .collect(),
        };
        Self {
            tool: tool.to_owned(),
            command: text(&input["command"]).filter(|_| tool == SHELL_TOOL),
            paths,
            folder: input["folder"].as_str().map(PathBuf::from),
        }
    }

    /// A shell command in the run's own folder.
    pub fn command(line: &str) -> Self {
        Self {
            tool: SHELL_TOOL.into(),
            command: Some(line.into()),
            ..Self::default()
        }
    }

    /// The reading of one file.
    pub fn read(path: &Path) -> Self {
        Self {
            tool: "Read".into(),
            paths: vec![path.to_string_lossy().into_owned()],
            ..Self::default()
        }
    }
}

impl fmt::Display for ToolCall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&one_line(&self.tool, 80))?;
        match self.command.as_ref().or(self.paths.first()) {
            Some(subject) => write!(f, ": {}", one_line(subject, 120)),
            None => Ok(()),
        }
    }
}
