//! Claude Code's entry in the registry.

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use serde::Deserialize;

use super::{command, settings};
use crate::backend::registry::{AccountInfo, BackendSpec, Capabilities, McpTransport, SignInCheck};
use crate::backend::{Driver, Failure, TurnContext, WorkerConfig};
use crate::claude_code::{identity, transcripts};
use crate::config::Config;
use crate::os::environment;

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
            // These would disable a key, let the worker write to its parent's session, and strip
            // the tools.
            session_prefixes: &[
                "CLAUDE_CODE_ENTRYPOINT",
                "CLAUDE_CODE_MESSAGING_",
                "CLAUDE_CODE_SIMPLE",
            ],
            sign_in_check: SignInCheck::Command {
                args: &["auth", "status"],
                is_signed_in,
            },
        }
    }

    /// The `claude` that relay was started from.
    fn program_off_path(&self) -> Option<PathBuf> {
        environment::path("CLAUDE_CODE_EXECPATH").filter(|path| path.is_file())
    }

    fn key_variables(&self) -> Vec<String> {
        identity::CREDENTIAL_VARIABLES.map(String::from).into()
    }

    /// A run's limits are written in Claude Code's terms, so it can keep them all.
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
        settings::leaves_out_project(worker).then(|| notice.into())
    }

    fn can_resume(&self, thread: &str) -> bool {
        transcripts::has_messages(thread)
    }

    fn login_files(&self) -> Vec<PathBuf> {
        identity::files().into_iter().collect()
    }
}

/// Reads the output of `claude auth status`.
fn is_signed_in(output: &str) -> bool {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Status {
        logged_in: bool,
    }

    match serde_json::from_str::<Status>(output) {
        Ok(status) => status.logged_in,
        Err(error) => {
            tracing::warn!("the output of `claude auth status` cannot be read: {error}");
            false
        }
    }
}
