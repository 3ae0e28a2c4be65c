//! Codex's entry in the registry.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::backend::registry::{AccountInfo, BackendSpec, Capabilities, McpTransport};
use crate::backend::{Driver, Failure, TurnContext, WorkerConfig, access, explain};
use crate::config::{Backend, Config};

/// `codex app-server`.
pub struct CodexCli;

impl BackendSpec for CodexCli {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            is_anthropics: false,
            applies_claude_settings: false,
            serves_endpoints: false,
            makes_worktree: false,
            can_fork: false,
            has_sandbox: true,
            saves_failed_prompt: true,
            needs_clean_exit: false,
            mcp: McpTransport::Socket,
        }
    }

    fn account(&self) -> AccountInfo {
        AccountInfo {
            npm_package: "@openai/codex",
            sign_in_hint: "run `codex login`, or set CODEX_API_KEY",
            variable_prefixes: &["CODEX_API_KEY", "CODEX_ACCESS_TOKEN"],
        }
    }

    fn check(&self, worker: &WorkerConfig, config: &Config) -> Result<(), Failure> {
        super::check(&access::of(Backend::Codex, worker, config)?)
    }

    fn prepare(
        &self,
        command: &mut Command,
        worker: &WorkerConfig,
        context: &TurnContext<'_>,
    ) -> Result<Box<dyn Driver>> {
        let access = access::of(Backend::Codex, worker, context.config)
            .map_err(|failure| explain(Backend::Codex, &failure))?;
        Ok(Box::new(super::prepare(command, access, worker, context)?))
    }

    fn clean_up(&self, folder: &Path) {
        super::sweep(folder);
    }

    fn login_files(&self) -> Vec<PathBuf> {
        super::folder()
            .into_iter()
            .map(|folder| folder.join("auth.json"))
            .collect()
    }
}
