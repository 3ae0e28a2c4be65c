//! The config folder, with the settings for asks and for the server. A variable comes before its files, and they come
//! before the defaults. The server's flags set the variables, so that its runs have them too.

use std::path::PathBuf;

use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IntoDeserializer};

use super::{Names, Source};
use crate::error::UserError;
use crate::os::{environment, files};

pub const CONFIG_DIR: &str = "TASK_RELAY_CONFIG_DIR";
pub const PROFILE: &str = "TASK_RELAY_PROFILE";
pub const STORAGE: &str = "TASK_RELAY_STORAGE";
pub const TRANSPORT: &str = "TASK_RELAY_TRANSPORT";
const RUNNER_ENABLED: &str = "TASK_RELAY_ANSWER_RUNNER_ENABLED";

#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, serde::Serialize, clap::ValueEnum,
)]
#[serde(rename_all = "lowercase")]
pub enum Profile {
    #[default]
    Dev,
    Staging,
    Prod,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Storage {
    Memory,
    #[default]
    Sqlite,
}

#[derive(Debug, Clone, Copy, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Transport {
    Stdio,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(
    default,
    deny_unknown_fields,
    expecting = "settings such as `{ runner: { model: ... } }`"
)]
pub struct AskAnswer {
    pub runner: RunnerSettings,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(
    default,
    deny_unknown_fields,
    expecting = "settings such as `{ model: ..., enabled: true }`"
)]
pub struct RunnerSettings {
    pub enabled: Option<bool>,
    pub model: Option<Names>,
}

/// `config.yaml` in the folder.
#[derive(Debug, Default, Deserialize)]
#[serde(
    default,
    deny_unknown_fields,
    rename_all = "camelCase",
    expecting = "sections such as `askAnswer:`"
)]
struct FolderConfig {
    ask_answer: AskAnswer,
    profile: Option<Profile>,
    storage: Option<Storage>,
    sqlite: Option<PathBuf>,
}

#[derive(Debug)]
pub struct ServerConfig {
    pub prompts: PathBuf,
    pub schemata: PathBuf,
    pub policy: PathBuf,
    /// `None` unless someone has chosen one.
    pub profile: Option<Profile>,
    pub storage: Storage,
    pub sqlite: Option<PathBuf>,
    runner: RunnerSettings,
}

impl ServerConfig {
    pub fn load() -> Result<Self> {
        let usual = || {
            Ok::<_, anyhow::Error>(
                environment::path("XDG_CONFIG_HOME")
                    .map_or_else(|| files::home().map(|it| it.join(".config")), Ok)?
                    .join("task-relay"),
            )
        };
        let folder = existing(CONFIG_DIR)?.map_or_else(usual, Ok)?;
        let file: FolderConfig = Source::read(&folder.join("config.yaml"))?
            .map(|it| it.parse())
            .transpose()?
            .unwrap_or_default();
        word::<Transport>(TRANSPORT)?;
        let enabled = match environment::text(RUNNER_ENABLED)
            .map(|it| it.to_lowercase())
            .as_deref()
        {
            None => file.ask_answer.runner.enabled,
            Some("0" | "false" | "no" | "off") => Some(false),
            Some(_) if environment::is_on(RUNNER_ENABLED) => Some(true),
            Some(_) => {
                return Err(
                    UserError::new(format!("{RUNNER_ENABLED} is neither true nor false"))
                        .hint("set it to one")
                        .into(),
                );
            }
        };
        Ok(Self {
            prompts: existing("TASK_RELAY_PROMPTS_DIR")?.unwrap_or_else(|| folder.join("prompts")),
            schemata: existing("TASK_RELAY_SCHEMATA_DIR")?
                .unwrap_or_else(|| folder.join("schemata")),
            policy: existing("TASK_RELAY_POLICY_FILE")?
                .unwrap_or_else(|| folder.join("policy.yaml")),
            profile: word(PROFILE)?.or(file.profile),
            storage: word(STORAGE)?
                .or(environment::path(environment::SQLITE).map(|_| Storage::Sqlite))
                .or(file.storage)
                .unwrap_or_default(),
            sqlite: environment::path(environment::SQLITE)
                .or(file.sqlite.map(|path| folder.join(path))),
            runner: RunnerSettings {
                enabled,
                model: file.ask_answer.runner.model,
            },
        })
    }

    /// The Answer Runner's chain; empty while it is off. `users` are the settings in the user's own config.
    pub fn runner(&self, users: &RunnerSettings) -> Vec<String> {
        let chain = self.runner.model.as_ref().or(users.model.as_ref());
        chain
            .filter(|_| self.runner.enabled.or(users.enabled) != Some(false))
            .map(|it| it.0.clone())
            .unwrap_or_default()
    }
}

/// A mistyped path must not pass for having no policy.
fn existing(variable: &str) -> Result<Option<PathBuf>> {
    let Some(path) = environment::path(variable) else {
        return Ok(None);
    };
    let missing = UserError::new(format!("{} is not there", path.display()));
    Ok(Some(path.canonicalize().map_err(|_| {
        missing.hint(format!("check {variable}, or the flag that sets it"))
    })?))
}

fn word<T: DeserializeOwned>(variable: &str) -> Result<Option<T>, UserError> {
    let read = |word: String| T::deserialize(word.to_lowercase().into_deserializer());
    environment::text(variable)
        .map(read)
        .transpose()
        .map_err(|error: serde::de::value::Error| UserError::new(format!("{variable}: {error}")))
}
