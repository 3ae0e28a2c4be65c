//! An agent CLI on its own login, as a model: `codex`, `opus`, `gemini:gemini-3.8-flash`.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Claude's models, which need no `claude:` before them.
const CLAUDE_MODELS: [&str; 4] = ["fable", "opus", "sonnet", "haiku"];

/// An agent CLI that can do a process run's work.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema, clap::ValueEnum,
)]
#[serde(rename_all = "lowercase")]
pub enum Backend {
    Claude,
    Codex,
    Gemini,
}

impl Backend {
    /// Every backend, in the order in which they are tried when none is named.
    pub const ALL: [Self; 3] = [Self::Claude, Self::Codex, Self::Gemini];

    /// The backend's name, which is also that of its program.
    pub fn name(self) -> &'static str {
        match self {
            Self::Claude => "claude",
            Self::Codex => "codex",
            Self::Gemini => "gemini",
        }
    }
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// An entry under `backends`.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(
    default,
    deny_unknown_fields,
    expecting = "settings such as `{ model: ..., effort: ... }`"
)]
pub struct BackendSettings {
    pub model: Option<String>,
    pub effort: Option<String>,
    /// Lets the CLI take work from Claude Code although it cannot keep all of that session's
    /// permission rules.
    pub ignore_claude_rules: bool,
}

/// An agent CLI on its own login, with the model that it is to use.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct CliModel {
    pub name: String,
    pub backend: Backend,
    /// What the CLI calls the model; `None` for its usual one.
    pub id: Option<String>,
}

impl CliModel {
    /// Reads a name such as `codex`, `opus` or `gemini:<id>`. `None` if it names no CLI.
    pub fn named(name: &str) -> Option<Self> {
        let (first, id) = match name.split_once(':') {
            Some((first, id)) => (first, Some(id)),
            None => (name, None),
        };
        let first = first.to_lowercase();
        if id.is_none() && CLAUDE_MODELS.contains(&first.as_str()) {
            return Some(Self {
                name: first.clone(),
                backend: Backend::Claude,
                id: Some(first),
            });
        }
        let backend = Backend::ALL
            .into_iter()
            .find(|backend| backend.name() == first)?;
        let Some(id) = id else {
            return Some(backend.into());
        };
        let is_word = id.starts_with(|c: char| c.is_ascii_alphanumeric())
            && id.chars().all(|c| c.is_ascii_graphic());
        is_word.then(|| Self {
            name: format!("{backend}:{id}"),
            backend,
            id: Some(id.to_owned()),
        })
    }

    /// The model that `native` stands for in a process run.
    pub fn for_native() -> Self {
        Self {
            name: super::NATIVE.into(),
            backend: Backend::Claude,
            id: Some("sonnet".into()),
        }
    }

    /// The names that are one word: the backends, and Claude's models.
    pub fn names<'a>() -> impl Iterator<Item = &'a str> {
        Backend::ALL
            .map(Backend::name)
            .into_iter()
            .chain(CLAUDE_MODELS)
    }
}

impl From<Backend> for CliModel {
    fn from(backend: Backend) -> Self {
        Self {
            name: backend.name().to_owned(),
            backend,
            id: None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_gives_the_cli_and_its_model() {
        for (name, expected) in [
            ("Codex", Some((Backend::Codex, None))),
            ("opus", Some((Backend::Claude, Some("opus")))),
            ("claude:opus[1m]", Some((Backend::Claude, Some("opus[1m]")))),
            (
                "codex:gpt-oss:20b",
                Some((Backend::Codex, Some("gpt-oss:20b"))),
            ),
            ("codex:", None),
            ("codex:--yolo", None),
            ("opus:x", None),
            ("gemini-3.8-flash", None),
        ] {
            let model = CliModel::named(name);
            assert_eq!(
                model
                    .as_ref()
                    .map(|model| (model.backend, model.id.as_deref())),
                expected,
                "{name}"
            );
        }
    }
}
