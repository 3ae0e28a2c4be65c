//! The Answer Runner's two tools. They read the run's folder, less what the policy or Claude
//! Code's rules keep back.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use globset::Glob;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::asks::Triage;
use crate::backend;
use crate::claude_code::{rules, settings};
use crate::config::Config;
use crate::os::files;
use crate::permissions::{Decision, Permissions, ToolCall};

const MAX_READ_BYTES: u64 = 40_000;
/// How much of each file is searched for a text.
const MAX_SEARCHED_BYTES: u64 = 1_000_000;
const MAX_FILES_FOUND: usize = 100;
const SEARCH_TIME_LIMIT: Duration = Duration::from_secs(10);

/// A tool that the Answer Runner can have.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, strum::Display, strum::VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum FileTool {
    ReadFile,
    FindFiles,
}

impl FileTool {
    /// The tool as a Messages request declares it.
    pub fn definition(self) -> Value {
        let text = json!({ "type": "string" });
        let (description, required, properties) = match self {
            Self::ReadFile => (
                "Read a file of the project.",
                json!(["path"]),
                json!({ "path": text }),
            ),
            Self::FindFiles => (
                "List the files that fit a glob and hold a text.",
                json!([]),
                json!({ "glob": text, "text": text }),
            ),
        };
        json!({
            "name": self.to_string(),
            "description": description,
            "input_schema": { "type": "object", "required": required, "properties": properties },
        })
    }
}

/// The input of either tool.
#[derive(Deserialize)]
struct Input {
    path: Option<String>,
    glob: Option<String>,
    text: Option<String>,
}

/// The files of one folder that the Answer Runner may see.
pub struct FileTools {
    permissions: Permissions,
    folder: PathBuf,
    is_denied_by_claude: Box<dyn Fn(&Path) -> bool + Send + Sync>,
    /// The files that hold relay's keys and the CLIs' credentials.
    private_files: Vec<PathBuf>,
}

impl FileTools {
    pub fn new(triage: &Triage, config: &Config) -> Self {
        let folder = files::resolve_symlinks(&triage.folder);
        let read_rules = rules::on_reading(settings::restrictions(&folder), &folder);
        Self {
            permissions: triage.permissions.clone(),
            is_denied_by_claude: rules::matcher(read_rules),
            private_files: backend::private_files(config),
            folder,
        }
    }

    /// Runs a call of the model's. It blocks. An error is for the model to read.
    pub fn call(&self, tool: FileTool, input: &Value) -> Result<String> {
        let input = Input::deserialize(input)?;
        match tool {
            FileTool::ReadFile => {
                let path = input.path.context("`path` is missing")?;
                self.read(Path::new(&path), MAX_READ_BYTES)
            }
            FileTool::FindFiles => {
                let glob = input.glob.as_deref().filter(|glob| !glob.is_empty());
                self.find(glob.unwrap_or("**"), &input.text.unwrap_or_default())
            }
        }
    }

    pub fn can_read(&self, path: &str) -> bool {
        self.open(Path::new(path)).is_ok()
    }

    fn find(&self, glob: &str, wanted: &str) -> Result<String> {
        let glob = Glob::new(glob)?.compile_matcher();
        let started = Instant::now();
        let mut found = Vec::new();
        for entry in ignore::Walk::new(&self.folder).flatten() {
            let path = entry.path().strip_prefix(&self.folder)?;
            if glob.is_match(path) && self.contains(path, wanted) {
                found.push(path.display().to_string());
            }
            ensure!(
                started.elapsed() < SEARCH_TIME_LIMIT,
                "the search took too long; give a narrower glob"
            );
            if found.len() == MAX_FILES_FOUND {
                break;
            }
        }
        ensure!(!found.is_empty(), "no file fits");
        Ok(found.join("\n"))
    }

    /// A file that may not be read contains nothing, so that a search gives none of it away.
    fn contains(&self, path: &Path, wanted: &str) -> bool {
        self.read(path, MAX_SEARCHED_BYTES)
            .is_ok_and(|text| text.contains(wanted))
    }

    fn read(&self, path: &Path, max_bytes: u64) -> Result<String> {
        let mut bytes = Vec::new();
        let length = self.open(path)?.take(max_bytes).read_to_end(&mut bytes)?;
        let mut text = String::from_utf8_lossy_owned(bytes);
        if length as u64 == max_bytes {
            text += "\n[the rest is left out]";
        }
        Ok(text)
    }

    fn open(&self, path: &Path) -> Result<File> {
        let written = self.folder.join(path);
        let resolved = files::resolve_symlinks(&written);
        ensure!(
            resolved.starts_with(&self.folder) && resolved.is_file(),
            "there is no such file in the project"
        );
        ensure!(
            self.is_allowed(&written, &resolved),
            "the user's rules keep this file from you"
        );
        Ok(File::open(resolved)?)
    }

    fn is_allowed(&self, written: &Path, resolved: &Path) -> bool {
        let call = ToolCall::read(written);
        let ruling = self.permissions.check(&call, &self.folder, Decision::Allow);
        ruling.decision == Decision::Allow
            && !self.private_files.iter().any(|file| file == resolved)
            && !(self.is_denied_by_claude)(resolved)
            && !(self.is_denied_by_claude)(written)
    }
}
