//! The other programs that relay is tested against, and their settings in a scratch home.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::{Value, json};
use task_relay::demo::{NpmProgram, Scratch};

/// The release of a program that the tests use.
pub struct Pinned(NpmProgram);

impl Pinned {
    pub const CODEX: Self = Self::new("codex", "@openai/codex", "0.177.4");
    pub const GEMINI: Self = Self::new("gemini", "@google/gemini-cli", "0.72.0");
    pub const INSPECTOR: Self =
        Self::new("mcp-inspector", "@modelcontextprotocol/inspector", "2.19.0");

    const fn new(name: &'static str, package: &'static str, version: &'static str) -> Self {
        Self(NpmProgram {
            name,
            package,
            version,
        })
    }

    /// Its path, after it has been fetched into `cache` unless it is there.
    pub fn program(&self, cache: &Path) -> Result<PathBuf> {
        self.0.program(cache)
    }
}

/// Sets up programs other than Claude Code in a [`Scratch`].
pub trait OtherClis {
    /// Puts a CLI on the PATH, from `cache`.
    fn add_program(&self, pinned: &Pinned, cache: &Path) -> Result<()>;

    /// Makes Codex take `url` for its provider and for all else that it calls. `more` is TOML for
    /// its config.
    fn play_codex_at(&mut self, url: &str, more: &str) -> Result<()>;

    /// The same for Gemini. `more` is added to its settings.
    fn play_gemini_at(&mut self, url: &str, more: Value) -> Result<()>;
}

impl OtherClis for Scratch {
    fn add_program(&self, pinned: &Pinned, cache: &Path) -> Result<()> {
        Ok(symlink(
            pinned.program(cache)?,
            self.path("bin").join(pinned.0.name),
        )?)
    }

    fn play_codex_at(&mut self, url: &str, more: &str) -> Result<()> {
        self.set("OPENAI_API_KEY", "sk-made-up-codex-key");
        let config = format!(
            r#"model = "gpt-5.5"
model_provider = "scripted"
model_providers.scripted.name = "scripted"
model_providers.scripted.base_url = "{url}/v1"
model_providers.scripted.env_key = "OPENAI_API_KEY"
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

    fn play_gemini_at(&mut self, url: &str, more: Value) -> Result<()> {
        self.set("GEMINI_API_KEY", "made-up-gemini-key");
        self.set("GOOGLE_GEMINI_BASE_URL", url);
        self.set("METADATA_SERVER_DETECTION", "none");
        let mut settings = json!({
            "security": { "auth": { "selectedType": "gemini-api-key" } },
            "model": { "name": "gemini-3.8-flash" },
            "privacy": { "usageStatisticsEnabled": false },
            "general": { "enableAutoUpdate": false, "enableAutoUpdateNotification": false },
        });
        if let Value::Object(more) = more {
            for (name, value) in more {
                settings[name] = value;
            }
        }
        self.write("home/.gemini/settings.json", settings.to_string())
    }
}
