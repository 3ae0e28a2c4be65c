//! The Answer Runner's two tools. It can read the run's folder, less what the policy or Claude Code's rules keep from it.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use globset::Glob;
use serde_json::{Value, json};

use crate::asks::Triage;
use crate::backend;
use crate::claude_code::{rules, settings};
use crate::config::Config;
use crate::os::files;
use crate::permissions::{Decision, Permissions, ToolCall};

const LONGEST_READ: u64 = 40_000;
const LONGEST_SEARCH: Duration = Duration::from_secs(10);
const MAX_FOUND: usize = 100;
const LONGEST_SEARCHED: u64 = 1_000_000;

pub fn tools() -> [Value; 2] {
    let tool = |name, about, required: &[&str], properties| {
        let schema = json!({ "type": "object", "required": required, "properties": properties });
        json!({ "name": name, "description": about, "input_schema": schema })
    };
    let text = json!({ "type": "string" });
    [
        tool(
            "read_file",
            "Read a file of the project.",
            &["path"],
            json!({ "path": text }),
        ),
        tool(
            "find_files",
            "List the files that fit a glob and hold a text.",
            &[],
            json!({ "glob": text, "text": text }),
        ),
    ]
}

pub struct FileTools {
    permissions: Permissions,
    folder: PathBuf,
    is_unreadable: Box<dyn Fn(&Path) -> bool + Send + Sync>,
    private: Vec<PathBuf>,
}

impl FileTools {
    pub fn new(triage: &Triage, config: &Config) -> Self {
        let folder = files::resolve_symlinks(&triage.folder);
        let is_unreadable =
            rules::matcher(rules::on_reading(settings::restrictions(&folder), &folder));
        Self {
            permissions: triage.permissions.clone(),
            folder,
            is_unreadable,
            private: backend::private_files(config),
        }
    }

    pub fn use_tool(&self, tool: &str, input: &Value) -> Result<String> {
        if tool == "read_file" {
            return self.read(
                Path::new(input["path"].as_str().context("`path` is missing")?),
                LONGEST_READ,
            );
        }
        let glob = Glob::new(
            input["glob"]
                .as_str()
                .filter(|it| !it.is_empty())
                .unwrap_or("**"),
        )?
        .compile_matcher();
        let started = Instant::now();
        let wanted = input["text"].as_str().unwrap_or_default();
        let all = ignore::Walk::new(&self.folder)
            .take_while(|_| started.elapsed() < LONGEST_SEARCH)
            .flatten()
            .filter_map(|it| Some(it.path().strip_prefix(&self.folder).ok()?.to_owned()));
        let found = all.filter(|it| {
            glob.is_match(it)
                && self
                    .read(it, LONGEST_SEARCHED)
                    .is_ok_and(|text| text.contains(wanted))
        });
        let found: Vec<_> = found
            .take(MAX_FOUND)
            .map(|path| path.display().to_string())
            .collect();
        ensure!(
            started.elapsed() < LONGEST_SEARCH,
            "the search took too long; give a narrower glob"
        );
        ensure!(!found.is_empty(), "no file fits");
        Ok(found.join("\n"))
    }

    fn read(&self, path: &Path, most: u64) -> Result<String> {
        let (written, real) = (
            self.folder.join(path),
            files::resolve_symlinks(&self.folder.join(path)),
        );
        ensure!(
            real.starts_with(&self.folder) && real.is_file(),
            "there is no such file in the project"
        );
        let ruling =
            self.permissions
                .check(&ToolCall::read(&written), &self.folder, Decision::Allow);
        if ruling.decision != Decision::Allow
            || self.private.contains(&real)
            || (self.is_unreadable)(&real)
            || (self.is_unreadable)(&written)
        {
            bail!("the user's rules keep this file from you");
        }
        let mut bytes = Vec::new();
        let length = std::fs::File::open(real)?
            .take(most)
            .read_to_end(&mut bytes)?;
        Ok(String::from_utf8_lossy(&bytes).into_owned()
            + if length as u64 == most {
                "\n[the rest is left out]"
            } else {
                ""
            })
    }

    /// For an answer that lists files, whether each is there.
    pub fn has_all(&self, answer: &Value) -> Option<bool> {
        let paths: Vec<_> = answer
            .as_array()?
            .iter()
            .filter_map(|entry| entry["path"].as_str())
            .collect();
        (!paths.is_empty()).then(|| {
            paths
                .iter()
                .all(|path| self.read(Path::new(path), 0).is_ok())
        })
    }
}
