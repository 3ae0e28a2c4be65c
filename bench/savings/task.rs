//! The ten tasks, each with its check.

use std::fs;

use anyhow::{Context, Result, ensure};
use include_dir::{Dir, include_dir};
use indexmap::IndexMap;
use regex_lite::Regex;
use serde::Deserialize;
use serde_json::{Value, json};
use test_support::{Scratch, tool};

const HOW_TO_FIX: &str = "\
    Read the code first and fix the cause with the smallest change. Keep the exported names and \
    their arguments, and leave test.js as it is. Then run `node test.js`. Report the cause, what \
    you changed and whether the test passes, in a few sentences.";
const HOW_TO_REVIEW: &str = "\
    Read both files in full and change nothing. Leave out matters of style. Report the most \
    serious fault in a few sentences: the file and function, what goes wrong, an example that \
    triggers it, and how you would fix it.";

/// A fault to fix or to find, with the files that hold it.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Task {
    /// What the user asks.
    pub request: String,
    /// What the scripted Claude tells a worker.
    brief: String,
    files: IndexMap<String, String>,
    fix: Option<Fix>,
    /// Patterns that a review's answer must all match.
    #[serde(default)]
    finds: Vec<String>,
    pub report: String,
}

#[derive(Deserialize)]
struct Fix {
    edit: Value,
    test: String,
}

impl Task {
    pub fn all() -> Result<Vec<Self>> {
        static FILES: Dir = include_dir!("$CARGO_MANIFEST_DIR/bench/savings/tasks");
        FILES
            .files()
            .map(|file| {
                serde_yaml::from_slice(file.contents())
                    .with_context(|| file.path().display().to_string())
            })
            .collect()
    }

    pub fn brief(&self) -> String {
        format!(
            "{}\n\n{}",
            self.brief,
            if self.fix.is_some() {
                HOW_TO_FIX
            } else {
                HOW_TO_REVIEW
            }
        )
    }

    /// The tool call that does this step of the work, whoever does it.
    pub fn step(&self, number: usize) -> Option<Value> {
        let reads = self
            .files
            .keys()
            .map(|file| tool("Read", json!({ "file_path": file })));
        let fixing = |fix: &Fix| {
            [
                tool("Edit", fix.edit.clone()),
                tool("Bash", json!({ "command": "node test.js" })),
            ]
        };
        reads.chain(self.fix.iter().flat_map(fixing)).nth(number)
    }

    /// Makes a fresh project, in which the check fails even for an answer that repeats all that was
    /// given.
    pub fn lay_out(&self, scratch: &Scratch) -> Result<()> {
        fs::remove_dir_all(scratch.path("project"))?;
        for (name, text) in &self.files {
            scratch.write(format!("project/{name}"), text)?;
        }
        let given = format!("{} {} {:?}", self.request, self.brief(), self.files);
        ensure!(
            !self.passes(scratch, &given)?,
            "the check passes before any work: {}",
            self.request
        );
        Ok(())
    }

    pub fn passes(&self, scratch: &Scratch, answer: &str) -> Result<bool> {
        let Some(fix) = &self.fix else {
            for pattern in &self.finds {
                if !Regex::new(&format!("(?i){pattern}"))?.is_match(answer) {
                    return Ok(false);
                }
            }
            return Ok(true);
        };
        // Written anew each time, since a live model may have changed it.
        scratch.write(
            "project/test.js",
            format!(
                "const assert = require('node:assert/strict');\n{}",
                fix.test
            ),
        )?;
        Ok(scratch
            .command("node")
            .arg("test.js")
            .output()
            .context("cannot run node")?
            .status
            .success())
    }
}
