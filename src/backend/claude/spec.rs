//! Claude Code's entry in the registry.

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use super::command;
use crate::backend::registry::{AccountInfo, BackendSpec, Capabilities, McpTransport};
use crate::backend::{Driver, Failure, TurnContext, WorkerConfig};
use crate::claude_code::{identity, transcripts};
use crate::config::Config;

/// `claude -p`, on its own login or on one of the user's models.
pub struct ClaudeCode;

impl BackendSpec for ClaudeCode {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            is_anthropics: true,
            applies_claude_settings: true,
            serves_endpoints: true,
            makes_worktree: true,
            can_fork: true,
            has_sandbox: true,
            saves_failed_prompt: true,
            needs_clean_exit: true,
            mcp: McpTransport::ControlProtocol,
        }
    }

    fn account(&self) -> AccountInfo {
        AccountInfo {
            npm_package: "@anthropic-ai/claude-code",
            sign_in_hint: "run `claude auth login`",
            variable_prefixes: &[
                "ANTHROPIC_",
                "AWS_BEARER_TOKEN_BEDROCK",
                "CLAUDE_CODE_OAUTH_",
                "CLAUDE_CODE_USE_",
            ],
        }
    }

    /// A run's limits are written in its terms.
    fn check(&self, _: &WorkerConfig, _: &Config) -> Result<(), Failure> {
        Ok(())
    }

    fn prepare(
        &self,
        command: &mut Command,
        worker: &WorkerConfig,
        context: &TurnContext<'_>,
    ) -> Result<Box<dyn Driver>> {
        Ok(Box::new(command::prepare(command, worker, context)?))
    }

    fn notice(&self, worker: &WorkerConfig) -> Option<String> {
        let notice = "this folder is not trusted, so its hooks, MCP servers, allow rules and \
                      CLAUDE.md are left out; to trust it, start `claude` there once";
        command::leaves_out_project(worker).then(|| notice.into())
    }

    fn can_resume(&self, thread: &str) -> bool {
        transcripts::has_messages(thread)
    }

    fn login_files(&self) -> Vec<PathBuf> {
        identity::files().into_iter().collect()
    }
}
