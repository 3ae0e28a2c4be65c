//! A throwaway home, in which nothing of the real user's can be read, hooked or spent.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::Result;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::Pinned;

/// Holds `home`, `project`, `tmp` and `bin`.
pub struct Scratch {
    root: PathBuf,
    /// The whole environment of the commands that run here.
    pub env: BTreeMap<String, OsString>,
    _cleanup: TempDir,
}

impl Scratch {
    /// `programs` are put on its PATH, each under the given name.
    pub fn new(programs: &[(&str, &Path)]) -> Result<Self> {
        let cleanup = tempfile::Builder::new().prefix("relay-").tempdir()?;
        let root = cleanup.path().canonicalize()?;
        for folder in ["home", "project", "tmp", "bin"] {
            fs::create_dir(root.join(folder))?;
        }
        for (name, program) in programs {
            symlink(program, root.join("bin").join(name))?;
        }
        // An npm install of Claude Code may start through Node.js.
        if let Ok(node) = which::which("node") {
            symlink(node, root.join("bin/node"))?;
        }
        let mut scratch = Self {
            env: BTreeMap::new(),
            root,
            _cleanup: cleanup,
        };
        scratch.set("HOME", scratch.path("home"));
        scratch.set("TMPDIR", scratch.path("tmp"));
        scratch.set(
            "PATH",
            format!("{}:/usr/bin:/bin", scratch.path("bin").display()),
        );
        scratch.set("LANG", "C.UTF-8");
        scratch.set("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1");
        scratch.set("DISABLE_AUTOUPDATER", "1");
        Ok(scratch)
    }

    pub fn path(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.root.join(relative)
    }

    pub fn set(&mut self, variable: &str, value: impl Into<OsString>) {
        self.env.insert(variable.to_owned(), value.into());
    }

    /// Makes Claude Code take `url` for Anthropic's API, with a made-up key.
    pub fn play_claude_at(&mut self, url: &str) {
        self.set("ANTHROPIC_BASE_URL", url);
        self.set("ANTHROPIC_API_KEY", "sk-ant-made-up-parent-key");
    }

    /// Puts a CLI on its PATH, from `cache`.
    pub fn add_program(&self, pinned: &Pinned, cache: &Path) -> Result<()> {
        Ok(symlink(
            pinned.program(cache)?,
            self.path("bin").join(pinned.name),
        )?)
    }

    /// Makes Codex take `url` for its provider and for all else that it calls. `more` is TOML for
    /// its config.
    pub fn play_codex_at(&mut self, url: &str, more: &str) -> Result<()> {
        self.set("OPENAI_API_KEY", "sk-made-up-codex-key");
        let config = format!(
            r#"model = "gpt-5.5"
model_provider = "scripted"
model_providers.scripted = {{ name = "scripted", base_url = "{url}/v1", env_key = "OPENAI_API_KEY" }}
openai_base_url = "{url}/v1"
chatgpt_base_url = "{url}/backend-api"
check_for_update_on_startup = false
analytics.enabled = false
otel.metrics_exporter = "none"
features = {{ plugins = false, apps = false }}
{more}"#
        );
        self.write("home/.codex/config.toml", config)
    }

    /// The same for Gemini. `more` is added to its settings.
    pub fn play_gemini_at(&mut self, url: &str, more: Value) -> Result<()> {
        self.set("GEMINI_API_KEY", "made-up-gemini-key");
        self.set("GOOGLE_GEMINI_BASE_URL", url);
        self.set("METADATA_SERVER_DETECTION", "none");
        let mut settings = json!({
            "security": { "auth": { "selectedType": "gemini-api-key" } },
            "model": { "name": "gemini-3.8-flash" },
            "privacy": { "usageStatisticsEnabled": false },
            "general": { "enableAutoUpdate": false, "enableAutoUpdateNotification": false },
        });
        more.as_object()
            .into_iter()
            .flatten()
            .for_each(|(name, value)| settings[name] = value.clone());
        self.write("home/.gemini/settings.json", settings.to_string())
    }

    pub fn write(&self, relative: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> Result<()> {
        let path = self.path(relative);
        path.parent().map(fs::create_dir_all).transpose()?;
        Ok(fs::write(path, contents)?)
    }

    /// A command that runs in `project`.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .env_clear()
            .envs(&self.env)
            .current_dir(self.path("project"))
            .stdin(Stdio::null());
        command
    }
}
