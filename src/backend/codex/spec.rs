//! Codex's entry in the registry.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use super::{command, guard, profile};
use crate::backend::registry::{AccountInfo, BackendSpec, Capabilities, McpTransport, SignInCheck};
use crate::backend::{Driver, Failure, TurnContext, WorkerConfig, access, explain};
use crate::config::{Backend, Config};

/// The Codex CLI, as `codex app-server`.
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
            session_prefixes: &["CODEX_SANDBOX", "CODEX_THREAD_ID"],
            // `codex login status` overlooks keys and other providers.
            sign_in_check: SignInCheck::OpenSession,
        }
    }

    fn key_variables(&self) -> Vec<String> {
        super::key_variables()
    }

    fn check(&self, worker: &WorkerConfig, config: &Config) -> Result<(), Failure> {
        profile::check(&access::of(Backend::Codex, worker, config)?)
    }

    fn prepare(
        &self,
        command: &mut Command,
        worker: &WorkerConfig,
        context: &TurnContext<'_>,
    ) -> Result<Box<dyn Driver>> {
        let access = access::of(Backend::Codex, worker, context.config)
            .map_err(|failure| explain(Backend::Codex, &failure))?;
        Ok(Box::new(command::prepare(
            command, access, worker, context,
        )?))
    }

    fn clean_up(&self, folder: &Path) {
        guard::remove_settings_folders(folder);
    }

    fn login_files(&self) -> Vec<PathBuf> {
        super::folder()
            .into_iter()
            .map(|folder| folder.join("auth.json"))
            .collect()
    }
}
