//! One scripted delegation, for the demo and for `relay doctor`.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::messages::{text, tool};
use super::scripted_model::{Request, ScriptedModel};
use crate::os::files;
use crate::text::one_line;

const TIME_LIMIT: Duration = Duration::from_mins(1);

/// A delegation with scripted models: Claude hands a search to an Explore agent, which reads
/// `files` in turn and reports.
pub struct DemoScenario {
    /// Plays Claude, and the subagent too if that is not relayed.
    pub claude: ScriptedModel,
    /// Plays the external model.
    pub worker: ScriptedModel,
}

impl DemoScenario {
    pub const REPORT: &str =
        "The retry limit is 5. It is set in config.txt and used in client.txt.";

    pub fn start(files: Vec<String>) -> Result<Self> {
        let explore = move |request: &Request| match files.get(request.results.len()) {
            Some(file) => tool("Read", json!({ "file_path": file })),
            None => text(Self::REPORT),
        };
        let worker = ScriptedModel::start(explore.clone())?;
        let claude = ScriptedModel::start(move |request| {
            if request.is_from_subagent {
                explore(request)
            } else if request.results.is_empty() {
                let input = json!({
                    "description": "Find the retry limit",
                    "prompt": "Find where the retry limit is set and where it is used.",
                    "subagent_type": "Explore",
                    "run_in_background": false,
                });
                tool("Agent", input)
            } else {
                text("It is 5.")
            }
        })?;
        Ok(Self { claude, worker })
    }

    /// Writes a config that sends every subagent to the worker, under the name `model`.
    pub fn write_config(&self, path: &Path, model: &str) -> Result<()> {
        let config = json!({
            "endpoints": { "stand-in": { "base_url": self.worker.url() } },
            "models": { model: { "endpoint": "stand-in" } },
            "preferences": { "default": model },
        });
        files::write_private(path, &config.to_string())
    }

    /// Runs `claude`, which the caller has pointed at [`Self::claude`]. Gives the Agent call's
    /// result.
    pub async fn perform(&self, claude: Command) -> Result<String> {
        let mut claude = tokio::process::Command::from(claude);
        claude.args([
            "--permission-mode=default",
            "--no-session-persistence",
            "-p",
            "What is the retry limit?",
        ]);
        let output = tokio::time::timeout(TIME_LIMIT, claude.kill_on_drop(true).output()).await;
        let output = output
            .context("claude did not finish within a minute")?
            .context("cannot start claude")?;
        let printed = [output.stderr, output.stdout].concat();
        ensure!(
            output.status.success(),
            "claude failed: {}",
            one_line(&String::from_utf8_lossy(&printed), 400)
        );
        self.claude
            .requests()
            .into_iter()
            .rev()
            .filter(|request| !request.is_from_subagent)
            .find_map(|request| request.results.into_iter().next())
            .context("claude made no Agent call")
    }
}
