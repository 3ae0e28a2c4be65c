//! Claude Code's `settings.json` files.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::os::{environment, files};

/// The parts of one settings file that relay heeds.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Settings {
    env: HashMap<String, Value>,
    pub enabled_plugins: HashMap<String, Value>,
    pub permissions: Permissions,
    model: Option<String>,
    hooks: Value,
}

/// The permission rules in Claude Code's settings.
///
/// When they are written out, or collected from several files, only those that restrict are kept.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Permissions {
    #[serde(skip_serializing)]
    pub allow: Vec<String>,
    pub deny: Vec<String>,
    pub ask: Vec<String>,
}

impl FromIterator<Settings> for Permissions {
    fn from_iter<I: IntoIterator<Item = Settings>>(all: I) -> Self {
        let mut rules = Self::default();
        for settings in all {
            rules.deny.extend(settings.permissions.deny);
            rules.ask.extend(settings.permissions.ask);
        }
        rules
    }
}

impl Settings {
    pub fn user_path() -> Result<PathBuf> {
        Ok(super::folder()?.join("settings.json"))
    }

    pub fn read(path: &Path) -> Self {
        super::read_json(path)
    }

    /// Whether it has a hook that can stop a tool call.
    pub fn guards_tools(&self) -> bool {
        self.hooks["PreToolUse"]
            .as_array()
            .is_some_and(|hooks| !hooks.is_empty())
    }

    /// The variables as Claude Code exports them, which turns numbers and booleans into text.
    pub fn env(self) -> impl Iterator<Item = (String, String)> {
        self.env.into_iter().map(|(name, value)| match value {
            Value::String(text) => (name, text),
            other => (name, other.to_string()),
        })
    }
}

/// The model that a new session would have.
pub fn usual_model() -> String {
    let saved = || Settings::read(&Settings::user_path().ok()?).model;
    environment::text("ANTHROPIC_MODEL")
        .or_else(saved)
        .unwrap_or_else(|| "default".into())
}

/// The `.claude` folders that apply to `folder`, nearest first, without the user's own.
pub fn project_folders(folder: &Path) -> impl Iterator<Item = PathBuf> {
    // Most are not there, which one system call tells.
    let real = |path: PathBuf| path.exists().then(|| fs::canonicalize(path).ok())?;
    let users = [
        super::folder(),
        files::home().map(|home| home.join(".claude")),
    ]
    .map(|path| real(path.ok()?));
    folder
        .ancestors()
        .filter_map(move |parent| real(parent.join(".claude")))
        .filter(move |found| !users.iter().flatten().any(|own| own == found))
}

/// The settings of the project around `folder`.
pub fn of_project(folder: &Path) -> impl Iterator<Item = Settings> {
    project_folders(folder)
        .flat_map(|found| ["settings.json", "settings.local.json"].map(|name| found.join(name)))
        .map(|path| Settings::read(&path))
}

/// The deny and ask rules that hold in `folder`.
pub fn restrictions(folder: &Path) -> impl Iterator<Item = String> {
    all(folder).flat_map(|settings| [settings.permissions.deny, settings.permissions.ask].concat())
}

/// The organization's, the user's and the project's settings.
pub fn all(folder: &Path) -> impl Iterator<Item = Settings> {
    let managed = if cfg!(target_os = "macos") {
        "/Library/Application Support/ClaudeCode"
    } else {
        "/etc/claude-code"
    };
    let paths = [Path::new(managed).join("managed-settings.json")]
        .into_iter()
        .chain(Settings::user_path());
    paths
        .map(|path| Settings::read(&path))
        .chain(of_project(folder))
}
