//! The settings of the config folder and of the `TASK_RELAY_*` variables, for asks and the server.
//!
//! A flag of the server comes before its variable, which comes before the folder's `config.yaml`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{env, fmt};

use anyhow::Result;
use schemars::JsonSchema;
use serde::de::{DeserializeOwned, IntoDeserializer};
use serde::{Deserialize, Serialize};

use super::{Names, Source};
use crate::error::UserError;
use crate::os::{environment, files};

pub const CONFIG_DIR: &str = "TASK_RELAY_CONFIG_DIR";
pub const PROFILE: &str = "TASK_RELAY_PROFILE";
pub const STORAGE: &str = "TASK_RELAY_STORAGE";
pub const TRANSPORT: &str = "TASK_RELAY_TRANSPORT";
const PROMPTS_DIR: &str = "TASK_RELAY_PROMPTS_DIR";
const SCHEMATA_DIR: &str = "TASK_RELAY_SCHEMATA_DIR";
const POLICY_FILE: &str = "TASK_RELAY_POLICY_FILE";
const RUNNER_ENABLED: &str = "TASK_RELAY_ANSWER_RUNNER_ENABLED";
const FACT_PREFIX: &str = "TASK_RELAY_FACT_";

/// The only transport that the server has.
pub const STDIO: &str = "stdio";

/// The kind of environment that the server runs in. It decides which calls go to stderr.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::IntoStaticStr,
    strum::VariantArray,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Profile {
    Dev,
    Staging,
    Prod,
}

/// Whether the server's store ends with the server, or is a file that lasts.
#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    Deserialize,
    strum::IntoStaticStr,
    strum::VariantArray,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Storage {
    Memory,
    #[default]
    Sqlite,
}

/// Who answers asks before they come to the caller.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(
    default,
    deny_unknown_fields,
    expecting = "settings such as `{ runner: { model: ... } }`"
)]
pub struct AskAnswer {
    pub runner: RunnerSettings,
}

/// The settings of the Answer Runner.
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

/// The folder's `config.yaml`, as it is written.
#[derive(Debug, Default, Deserialize)]
#[serde(
    default,
    deny_unknown_fields,
    rename_all = "camelCase",
    expecting = "sections such as `askAnswer:`"
)]
struct FolderFile {
    ask_answer: AskAnswer,
    profile: Option<Profile>,
    storage: Option<Storage>,
    sqlite: Option<PathBuf>,
}

/// The flags of `relay mcp serve` that each take a variable's place.
#[derive(Debug, Default)]
pub struct ServerFlags {
    pub config_dir: Option<PathBuf>,
    pub profile: Option<Profile>,
    pub storage: Option<Storage>,
    pub sqlite: Option<PathBuf>,
    pub has_transport: bool,
}

/// The part of the config that comes from the config folder and the `TASK_RELAY_*` variables.
#[derive(Debug)]
pub struct ServerConfig {
    pub prompts: PathBuf,
    pub schemata: PathBuf,
    pub policy: PathBuf,
    /// `None` unless someone has chosen one.
    pub profile: Option<Profile>,
    pub storage: Storage,
    /// What the folder's file asks for, even if a flag or a variable overrules it.
    pub storage_in_file: Option<Storage>,
    /// A path or a `file:` URL.
    pub sqlite: Option<PathBuf>,
    pub job: JobVariables,
    pub(super) runner: RunnerSettings,
}

/// What the variables say of the job that this process is part of, for an ask's context.
pub struct JobVariables {
    pub job_id: Option<String>,
    pub step_id: Option<String>,
    pub repo: Option<String>,
    pub commit_sha: Option<String>,
    pub policy_version: Option<String>,
    /// Each `TASK_RELAY_FACT_<name>`, by its name in lower case.
    pub facts: BTreeMap<String, String>,
}

impl ServerConfig {
    /// Reads these settings alone, for code that must work while the user's config has a mistake.
    /// Other code asks [`super::Config::server`].
    pub fn load() -> Result<Self> {
        Self::load_with(&ServerFlags::default())
    }

    /// As [`Self::load`]. A variable whose flag is given is not read, and so may be wrong.
    pub fn load_with(flags: &ServerFlags) -> Result<Self> {
        let folder = config_folder(flags)?;
        let file: FolderFile = match Source::read(&folder.join("config.yaml"))? {
            Some(source) => source.parse()?,
            None => FolderFile::default(),
        };
        if !flags.has_transport {
            check_transport()?;
        }
        let runner = RunnerSettings {
            enabled: switch_in(RUNNER_ENABLED)?.or(file.ask_answer.runner.enabled),
            model: file.ask_answer.runner.model,
        };
        let profile = match flags.profile {
            Some(profile) => Some(profile),
            None => word_in(PROFILE)?.or(file.profile),
        };
        let sqlite_in_file = file.sqlite.map(|path| folder.join(path));
        Ok(Self {
            prompts: path_in(PROMPTS_DIR)?.unwrap_or_else(|| folder.join("prompts")),
            schemata: path_in(SCHEMATA_DIR)?.unwrap_or_else(|| folder.join("schemata")),
            policy: path_in(POLICY_FILE)?.unwrap_or_else(|| folder.join("policy.yaml")),
            profile,
            storage: chosen_storage(flags)?.or(file.storage).unwrap_or_default(),
            storage_in_file: file.storage,
            sqlite: chosen_sqlite(flags).or(sqlite_in_file),
            job: JobVariables::read(),
            runner,
        })
    }
}

impl JobVariables {
    fn read() -> Self {
        let mut facts = BTreeMap::new();
        for (name, value) in env::vars_os() {
            if let Some(fact) = name
                .to_str()
                .and_then(|name| name.strip_prefix(FACT_PREFIX))
                && let Ok(value) = value.into_string()
            {
                facts.insert(fact.to_lowercase(), value);
            }
        }
        Self {
            job_id: environment::text("TASK_RELAY_JOB_ID"),
            step_id: environment::text("TASK_RELAY_STEP_ID"),
            repo: environment::text("TASK_RELAY_REPO"),
            commit_sha: environment::text("TASK_RELAY_COMMIT_SHA"),
            policy_version: environment::text("TASK_RELAY_POLICY_VERSION"),
            facts,
        }
    }
}

/// Leaves out the values, since a fact may hold a key.
impl fmt::Debug for JobVariables {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("JobVariables").finish_non_exhaustive()
    }
}

fn config_folder(flags: &ServerFlags) -> Result<PathBuf> {
    if let Some(folder) = &flags.config_dir {
        return Ok(existing(&std::path::absolute(folder)?, CONFIG_DIR)?);
    }
    if let Some(folder) = path_in(CONFIG_DIR)? {
        return Ok(folder);
    }
    let configs = match environment::path("XDG_CONFIG_HOME") {
        Some(folder) => folder,
        None => files::home()?.join(".config"),
    };
    Ok(configs.join("task-relay"))
}

/// The storage that a flag or a variable chooses. To name a file for the store is to choose SQLite.
fn chosen_storage(flags: &ServerFlags) -> Result<Option<Storage>, UserError> {
    Ok(match flags.storage {
        Some(storage) => Some(storage),
        None if flags.sqlite.is_some() => Some(Storage::Sqlite),
        None => word_in(STORAGE)?.or(chosen_sqlite(flags).map(|_| Storage::Sqlite)),
    })
}

fn chosen_sqlite(flags: &ServerFlags) -> Option<PathBuf> {
    let in_variable = || environment::path(environment::SQLITE);
    flags.sqlite.clone().or_else(in_variable)
}

fn check_transport() -> Result<(), UserError> {
    match environment::text(TRANSPORT).map(|word| word.to_lowercase()) {
        Some(word) if word != STDIO => Err(UserError::new(format!(
            "{TRANSPORT}: unknown variant `{word}`, expected `{STDIO}`"
        ))),
        _ => Ok(()),
    }
}

/// The file or folder that a variable names.
fn path_in(variable: &str) -> Result<Option<PathBuf>, UserError> {
    environment::path(variable)
        .map(|path| existing(&path, variable))
        .transpose()
}

/// A mistyped path must not pass for having no policy.
fn existing(path: &Path, variable: &str) -> Result<PathBuf, UserError> {
    path.canonicalize().map_err(|_| {
        UserError::new(format!("{} is not there", path.display()))
            .hint(format!("check {variable}, or the flag that sets it"))
    })
}

/// The variant of an enum that a variable names.
fn word_in<T: DeserializeOwned>(variable: &str) -> Result<Option<T>, UserError> {
    let Some(word) = environment::text(variable) else {
        return Ok(None);
    };
    T::deserialize(word.to_lowercase().into_deserializer())
        .map(Some)
        .map_err(|error: serde::de::value::Error| UserError::new(format!("{variable}: {error}")))
}

/// Whether a variable turns something on or off.
fn switch_in(variable: &str) -> Result<Option<bool>, UserError> {
    let Some(word) = environment::text(variable) else {
        return Ok(None);
    };
    match word.to_lowercase().as_str() {
        "0" | "false" | "no" | "off" => Ok(Some(false)),
        _ if environment::is_on(variable) => Ok(Some(true)),
        _ => {
            let error = UserError::new(format!("{variable} is neither true nor false"));
            Err(error.hint("set it to one"))
        }
    }
}
