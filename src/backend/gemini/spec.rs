//! Gemini's entry in the registry.

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use super::{command, hiding, policy};
use crate::backend::registry::{AccountInfo, BackendSpec, Capabilities, McpTransport, SignInCheck};
use crate::backend::{Driver, Failure, TurnContext, WorkerConfig, access, explain};
use crate::config::{Backend, Config};

/// The Gemini CLI, as `gemini --acp`.
pub struct GeminiCli;

impl BackendSpec for GeminiCli {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            is_anthropics: false,
            applies_claude_settings: false,
            serves_endpoints: false,
            makes_worktree: false,
            can_fork: false,
            has_sandbox: false,
            // Seen in 0.72.0.
            saves_failed_prompt: false,
            needs_clean_exit: false,
            mcp: McpTransport::Socket,
        }
    }

    fn account(&self) -> AccountInfo {
        AccountInfo {
            npm_package: "@google/gemini-cli",
            sign_in_hint: "start `gemini` once and sign in, or set GEMINI_API_KEY",
            variable_prefixes: &["GEMINI_API_KEY", "GOOGLE_API_KEY"],
            session_prefixes: &[],
            // Gemini has no command that tells.
            sign_in_check: SignInCheck::OpenSession,
        }
    }

    /// Gemini would start a second process, which is slower and outlives a signal.
    fn fixed_variables(&self) -> &'static [(&'static str, &'static str)] {
        &[("GEMINI_CLI_NO_RELAUNCH", "true")]
    }

    fn check(&self, worker: &WorkerConfig, config: &Config) -> Result<(), Failure> {
        let access = access::of(Backend::Gemini, worker, config)?;
        policy::check(&access)?;
        hiding::check(&access, config)
    }

    fn prepare(
        &self,
        command: &mut Command,
        worker: &WorkerConfig,
        context: &TurnContext<'_>,
    ) -> Result<Box<dyn Driver>> {
        let access = access::of(Backend::Gemini, worker, context.config)
            .map_err(|failure| explain(Backend::Gemini, &failure))?;
        Ok(Box::new(command::prepare(
            command, access, worker, context,
        )?))
    }

    fn login_files(&self) -> Vec<PathBuf> {
        super::folder()
            .into_iter()
            .flat_map(|folder| ["oauth_creds.json", ".env"].map(|name| folder.join(name)))
            .collect()
    }
}
