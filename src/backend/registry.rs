//! What relay knows of each backend, so that no other code has to name one.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use super::{Driver, Failure, TurnContext, WorkerConfig, claude, codex, gemini};
use crate::config::{Backend, Config};

impl Backend {
    /// The registry: each backend's entry.
    pub fn spec(self) -> &'static dyn BackendSpec {
        match self {
            Self::Claude => &claude::ClaudeCode,
            Self::Codex => &codex::CodexCli,
            Self::Gemini => &gemini::GeminiCli,
        }
    }

    pub fn capabilities(self) -> Capabilities {
        self.spec().capabilities()
    }
}

/// How one agent CLI is found, started and cleared up after. Its protocol is its [`Driver`].
pub trait BackendSpec: Sync {
    fn capabilities(&self) -> Capabilities;

    fn account(&self) -> AccountInfo;

    /// Fails if the CLI cannot keep the run's limits. It starts nothing.
    fn check(&self, worker: &WorkerConfig, config: &Config) -> Result<(), Failure>;

    /// Completes the command for one turn, and gives what speaks to it.
    fn prepare(
        &self,
        command: &mut Command,
        worker: &WorkerConfig,
        context: &TurnContext<'_>,
    ) -> Result<Box<dyn Driver>>;

    /// Where the program is if it is not on PATH.
    fn program_off_path(&self) -> Option<PathBuf> {
        None
    }

    /// The variables that the CLI needs for any command, even `--version`.
    fn fixed_variables(&self) -> &'static [(&'static str, &'static str)] {
        &[]
    }

    /// The names of more variables from which the CLI may take a key, besides those of
    /// [`AccountInfo::variable_prefixes`].
    fn key_variables(&self) -> Vec<String> {
        Vec::new()
    }

    /// What the caller should know before a run starts on the CLI.
    fn notice(&self, _worker: &WorkerConfig) -> Option<String> {
        None
    }

    /// Whether the CLI still has this session, as far as can be told without starting it.
    fn can_resume(&self, _thread: &str) -> bool {
        true
    }

    /// Removes what was put in a run's folder for the CLI. No other run is at work there.
    fn clean_up(&self, _folder: &Path) {}

    /// The files that may hold its login.
    fn login_files(&self) -> Vec<PathBuf>;
}

/// What a CLI can do by itself, and how it behaves.
#[derive(Debug, Clone, Copy)]
pub struct Capabilities {
    /// Its own login is at Anthropic, so work that it does on that goes to no other provider.
    pub is_anthropics: bool,
    /// It applies the rules and hooks in Claude Code's settings.
    pub applies_claude_settings: bool,
    /// It can work on one of the user's models, through the gateway.
    pub serves_endpoints: bool,
    /// It makes its own worktree, with the user's hooks and settings for that.
    pub makes_worktree: bool,
    /// It can begin as a copy of a Claude Code session.
    pub can_fork: bool,
    /// It runs commands in a sandbox of its own, which keeps writes to the run's folders.
    pub has_sandbox: bool,
    /// Its session keeps a prompt whose turn failed.
    pub saves_failed_prompt: bool,
    /// It saves its session only on its way out, which it takes as soon as its input ends. A CLI
    /// that does not is stopped when its turn is over.
    pub needs_clean_exit: bool,
    pub mcp: McpTransport,
}

/// How a worker reaches relay's MCP server.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum McpTransport {
    /// Its own protocol carries the messages, and the supervisor passes them on.
    ControlProtocol,
    /// It starts a command that connects to the supervisor's socket.
    Socket,
}

/// How a CLI is installed and signed in.
#[derive(Debug, Clone, Copy)]
pub struct AccountInfo {
    pub npm_package: &'static str,
    /// What the user is told to do when it is signed out.
    pub sign_in_hint: &'static str,
    /// What the variables of its login begin with.
    pub variable_prefixes: &'static [&'static str],
    /// What the variables begin with that describe one of its sessions to the commands that it
    /// runs. No worker may inherit them.
    pub session_prefixes: &'static [&'static str],
    pub sign_in_check: SignInCheck,
}

/// How to tell, without calling a model, whether a CLI is signed in.
#[derive(Debug, Clone, Copy)]
pub enum SignInCheck {
    /// Run it with `args`, and read its output.
    Command {
        args: &'static [&'static str],
        is_signed_in: fn(&str) -> bool,
    },
    /// Begin a turn, and stop when the session is open.
    OpenSession,
}
