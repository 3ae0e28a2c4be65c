//! The user's config, checked and with every name resolved.

mod cli_model;
pub mod edit;
mod endpoint;
mod error_rules;
mod flow;
mod key;
mod model;
mod money;
pub mod off;
mod passthrough;
mod preset;
mod project;
mod project_limits;
mod project_notes;
mod raw;
mod routes;
mod secrets;
pub mod server;
mod source;
mod tasks;
#[cfg(test)]
pub(crate) mod tests;
mod tools;

use std::num::NonZeroU32;
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::Result;
use indexmap::IndexMap;
use schemars::generate::SchemaSettings;

pub use self::cli_model::{Backend, BackendSettings, CliModel};
pub use self::endpoint::{Api, Auth, Endpoint};
pub use self::error_rules::{ErrorKind, ErrorRule, Need};
pub use self::flow::FlowSettings;
pub use self::key::Key;
pub use self::model::{Model, THEN_NATIVE, Thinking};
pub use self::money::{Budget, Dollars, Limit, Price};
pub use self::preset::Preset;
pub use self::project::{ProjectConfig, ProjectFile};
pub use self::project_notes::ProjectNotes;
pub use self::raw::Names;
use self::raw::{EndpointEntry, File, ModelEntry, entries};
pub use self::routes::{AgentRule, Chain, Mode, ModelRef, Rules};
pub use self::secrets::SentSecrets;
use self::server::RunnerSettings;
pub use self::server::ServerConfig;
pub use self::source::Source;
pub use self::tasks::{Retention, TaskType};
pub use self::tools::{ASK, Tools};
use crate::error::{UserError, suggest};
use crate::os::{environment, files};

/// The name in a chain for Claude Code's own subagent.
pub const NATIVE: &str = "native";
const MAX_REPEATS: u32 = 5;
const ASK_TIMEOUT: Duration = Duration::from_secs(600);

/// The user's config: their config file, and through [`Self::server`] the config folder and the
/// `TASK_RELAY_*` variables.
///
/// Names are matched without regard to letter case, so the maps' keys are in lower case.
#[derive(Debug)]
pub struct Config {
    source: Arc<Source>,
    pub endpoints: IndexMap<String, Arc<Endpoint>>,
    pub models: IndexMap<String, Arc<Model>>,
    backends: IndexMap<Backend, BackendSettings>,
    pub rules: Rules,
    pub budget: Budget,
    /// How often in a row a worker may make one failing call.
    pub max_repeats: u32,
    max_depth: Option<NonZeroU32>,
    max_parallel: Option<NonZeroU32>,
    /// How long an ask waits before it counts as denied.
    pub ask_timeout: Duration,
    /// Whether a process run with no permission mode of its own edits without asking.
    pub workers_may_edit: bool,
    retention: Option<Retention>,
    flow: FlowSettings,
    runner: RunnerSettings,
    pub sent_secrets: SentSecrets,
    server: OnceLock<ServerConfig>,
}

impl Config {
    /// The user's config; an empty one if there is no file.
    pub fn load() -> Result<Self> {
        Ok(Self::parse(Self::read()?)?)
    }

    /// The text of the user's config; empty if there is no file.
    pub fn read() -> Result<Source> {
        let path = files::config()?;
        Ok(Source::read(&path)?.unwrap_or(Source {
            path,
            text: String::new(),
        }))
    }

    pub fn parse(source: Source) -> Result<Self, UserError> {
        let source = Arc::new(source);
        let mut file: File = source.parse()?;
        let mut endpoints = IndexMap::new();
        for (name, entry) in entries(file.endpoints.take()) {
            let endpoint = Endpoint::resolve(&name, &entry, &source)?;
            insert_once(
                &mut endpoints,
                ["endpoints", &name],
                Arc::new(endpoint),
                &source,
            )?;
        }
        let mut models = IndexMap::new();
        for (name, entry) in entries(file.models.take()) {
            let model = Model::resolve(&name, entry, &endpoints, &source)?;
            insert_once(&mut models, ["models", &name], Arc::new(model), &source)?;
        }
        let rules = Rules::resolve(&mut file, &models, &source)?;
        let sent_secrets = SentSecrets::resolve(file.secrets.unwrap_or_default(), &source)?;
        Ok(Self {
            source,
            sent_secrets,
            endpoints,
            models,
            backends: entries(file.backends).collect(),
            rules,
            budget: file.budget.unwrap_or_default(),
            max_repeats: file.max_repeats.map_or(MAX_REPEATS, NonZeroU32::get),
            max_depth: file.max_depth,
            max_parallel: file.max_parallel,
            ask_timeout: seconds(file.ask_timeout, ASK_TIMEOUT),
            workers_may_edit: file.workers_may_edit.unwrap_or(false),
            flow: file.flow.unwrap_or_default(),
            runner: file.ask_answer.unwrap_or_default().runner,
            retention: file.task_retention_days,
            server: OnceLock::new(),
        })
    }

    /// Of the user's config and of a project's, for editors. Draft 7 is the one that they all read.
    pub fn json_schema() -> schemars::Schema {
        let mut schema = SchemaSettings::draft07()
            .into_generator()
            .into_root_schema_for::<File>();
        schema.insert("title".into(), "task-relay config".into());
        schema
    }

    pub fn source(&self) -> &Source {
        &self.source
    }

    pub fn path(&self) -> &Path {
        &self.source.path
    }

    /// The settings of the config folder and of the `TASK_RELAY_*` variables.
    ///
    /// They are read on first use. So they cost the hook nothing, and a mistake in them stops only
    /// what needs them.
    pub fn server(&self) -> Result<&ServerConfig> {
        if let Some(server) = self.server.get() {
            return Ok(server);
        }
        let loaded = ServerConfig::load()?;
        Ok(self.server.get_or_init(|| loaded))
    }

    /// The names of the Answer Runner's models; none while it is off. Each setting of the config
    /// folder or of a variable comes before that of the config file.
    pub fn answer_runner_chain(&self) -> Result<&[String]> {
        let overrides = &self.server()?.runner;
        let is_enabled = overrides.enabled.or(self.runner.enabled).unwrap_or(true);
        match overrides.model.as_ref().or(self.runner.model.as_ref()) {
            Some(Names(chain)) if is_enabled => Ok(chain),
            _ => Ok(&[]),
        }
    }

    pub fn backend(&self, backend: Backend) -> BackendSettings {
        self.backends.get(&backend).cloned().unwrap_or_default()
    }

    /// A model at an endpoint, by name: a configured one, else a preset or one of its models.
    pub fn model(&self, name: &str) -> Result<Arc<Model>, UserError> {
        if let Some(model) = self.models.get(&name.to_lowercase()) {
            return Ok(Arc::clone(model));
        }
        if let Some(preset) = Preset::find(name) {
            return match (self.model_of(preset), preset.model_names().next()) {
                (Some(model), _) => Ok(Arc::clone(model)),
                (None, Some(first)) => self.unconfigured(preset, first),
                (None, None) => Err(UserError::new(format!(
                    "relay does not know which models your {} has",
                    preset.title
                ))
                .hint(format!("run `relay init {}`", preset.name))),
            };
        }
        if let Some(preset) = Preset::all()
            .iter()
            .find(|preset| preset.model(name).is_some())
        {
            return self.unconfigured(preset, name);
        }
        let presets = Preset::all()
            .iter()
            .flat_map(|preset| preset.model_names().chain([preset.name]));
        let known = presets
            .chain(CliModel::names())
            .chain(self.models.values().map(|model| model.name.as_str()));
        let hint = suggest(name, known, "run `relay models` to see the configured ones");
        Err(UserError::new(format!("no model named `{name}`")).hint(hint))
    }

    /// Any name that work can be sent to.
    pub fn choice(&self, name: &str) -> Result<ModelRef, UserError> {
        ModelRef::among(name, &self.models)
            .map_or_else(|| self.model(name).map(ModelRef::Model), Ok)
    }

    /// The first endpoint that belongs to a preset's provider.
    pub fn endpoint_of(&self, preset: &Preset) -> Option<&Arc<Endpoint>> {
        self.endpoints
            .values()
            .find(|endpoint| endpoint.preset.is_some_and(|own| own.name == preset.name))
    }

    /// The first model at that endpoint.
    pub fn model_of(&self, preset: &Preset) -> Option<&Arc<Model>> {
        let endpoint = self.endpoint_of(preset)?;
        self.models
            .values()
            .find(|model| Arc::ptr_eq(&model.endpoint, endpoint))
    }

    fn unconfigured(&self, preset: &'static Preset, name: &str) -> Result<Arc<Model>, UserError> {
        let endpoint = match (self.endpoint_of(preset), &preset.api_key_env) {
            (Some(endpoint), _) => Arc::clone(endpoint),
            (None, Some(variable)) if environment::text(variable).is_none() => {
                let message = format!(
                    "`{name}` needs a key from {}, and {variable} is not set",
                    preset.title
                );
                return Err(
                    UserError::new(message).hint(format!("run `export {variable}=<your key>`"))
                );
            }
            (None, variable) => {
                let entry = EndpointEntry {
                    preset: Some(preset.name.to_owned()),
                    base_url: preset.url_in_environment(),
                    api_key_env: variable.clone(),
                    ..EndpointEntry::default()
                };
                let source = Arc::new(Source {
                    path: "the environment".into(),
                    text: String::new(),
                });
                Arc::new(Endpoint::resolve(preset.name, &entry, &source)?)
            }
        };
        let entry = ModelEntry {
            endpoint: Some(preset.name.to_owned()),
            ..ModelEntry::default()
        };
        Model::resolve(
            name,
            entry,
            &IndexMap::from([(preset.name.to_owned(), endpoint)]),
            &self.source,
        )
        .map(Arc::new)
    }

    /// The variables that may hold a key, whether or not the config uses them.
    pub fn key_variables(&self) -> impl Iterator<Item = &str> {
        let configured = self
            .endpoints
            .values()
            .filter_map(|endpoint| endpoint.key.as_ref()?.variable());
        let of_presets = Preset::all()
            .iter()
            .filter_map(|preset| preset.api_key_env.as_deref());
        configured
            .chain(of_presets)
            .chain([environment::HTTP_TOKEN])
    }

    /// The keys that can be had without running a command.
    pub fn keys_at_hand(&self) -> impl Iterator<Item = String> {
        let literals = self
            .endpoints
            .values()
            .filter_map(|endpoint| endpoint.key.as_ref()?.literal());
        let headers = self
            .endpoints
            .values()
            .flat_map(|endpoint| endpoint.headers.values());
        // The last word leaves out a scheme such as `Bearer`.
        let in_headers = headers
            .filter(|value| value.is_sensitive())
            .filter_map(|it| it.to_str().ok()?.rsplit(' ').next());
        literals
            .chain(in_headers)
            .map(str::to_owned)
            .chain(self.key_variables().filter_map(environment::text))
    }
}

fn seconds(written: Option<NonZeroU32>, default: Duration) -> Duration {
    written.map_or(default, |count| Duration::from_secs(count.get().into()))
}

fn insert_once<T>(
    map: &mut IndexMap<String, T>,
    keys: [&str; 2],
    value: T,
    source: &Source,
) -> Result<(), UserError> {
    match map.insert(keys[1].trim().to_lowercase(), value) {
        None => Ok(()),
        Some(_) => Err(source
            .error_at(&keys, "this name is given twice, in different letter case")
            .hint("keep one")),
    }
}
