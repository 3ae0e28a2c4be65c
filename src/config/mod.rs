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
const DEFAULT_MAX_REPEATS: u32 = 5;
const DEFAULT_ASK_TIMEOUT: Duration = Duration::from_mins(10);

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
    /// Loads the user's config; an empty one if there is no file.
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

    /// Checks a config file's text, and resolves its names.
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
            max_repeats: file
                .max_repeats
                .map_or(DEFAULT_MAX_REPEATS, NonZeroU32::get),
            max_depth: file.max_depth,
            max_parallel: file.max_parallel,
            ask_timeout: seconds(file.ask_timeout, DEFAULT_ASK_TIMEOUT),
            workers_may_edit: file.workers_may_edit.unwrap_or(false),
            flow: file.flow.unwrap_or_default(),
            runner: file.ask_answer.unwrap_or_default().runner,
            retention: file.task_retention_days,
            server: OnceLock::new(),
        })
    }

    /// The schema of the user's config and of a project's, for editors. They all read draft 7.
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
            return self.default_model(preset);
        }
        let mut presets = Preset::all().iter();
        match presets.find(|preset| preset.model(name).is_some()) {
            Some(preset) => self.preset_model(preset, name),
            None => Err(self.unknown_model(name)),
        }
    }

    fn unknown_model(&self, name: &str) -> UserError {
        let presets = Preset::all()
            .iter()
            .flat_map(|preset| preset.model_names().chain([preset.name]));
        let known = presets
            .chain(CliModel::names())
            .chain(self.models.values().map(|model| model.name.as_str()));
        let hint = suggest(name, known, "run `relay models` to see the configured ones");
        UserError::new(format!("no model named `{name}`")).hint(hint)
    }

    /// What a name stands for, if work can be sent to it: a model, a CLI or `native`.
    pub fn model_ref(&self, name: &str) -> Result<ModelRef, UserError> {
        ModelRef::among(name, &self.models)
            .map_or_else(|| self.model(name).map(ModelRef::Model), Ok)
    }

    /// The first endpoint that belongs to a preset's provider.
    pub fn endpoint_of(&self, preset: &Preset) -> Option<&Arc<Endpoint>> {
        self.endpoints
            .values()
            .find(|endpoint| endpoint.preset.is_some_and(|own| own.name == preset.name))
    }

    /// The first model at the preset's endpoint.
    pub fn model_of(&self, preset: &Preset) -> Option<&Arc<Model>> {
        let endpoint = self.endpoint_of(preset)?;
        self.models
            .values()
            .find(|model| Arc::ptr_eq(&model.endpoint, endpoint))
    }

    /// The model that a preset's own name stands for.
    fn default_model(&self, preset: &Preset) -> Result<Arc<Model>, UserError> {
        if let Some(configured) = self.model_of(preset) {
            return Ok(Arc::clone(configured));
        }
        let Some(first) = preset.model_names().next() else {
            let problem = format!("relay does not know which models your {} has", preset.title);
            return Err(UserError::new(problem).hint(format!("run `relay init {}`", preset.name)));
        };
        self.preset_model(preset, first)
    }

    /// One of a preset's models that the config does not name.
    fn preset_model(&self, preset: &Preset, name: &str) -> Result<Arc<Model>, UserError> {
        let endpoint = match self.endpoint_of(preset) {
            Some(configured) => Arc::clone(configured),
            None => Arc::new(endpoint_from_environment(preset, name)?),
        };
        let entry = ModelEntry {
            endpoint: Some(preset.name.to_owned()),
            ..ModelEntry::default()
        };
        let endpoints = IndexMap::from([(preset.name.to_owned(), endpoint)]);
        Model::resolve(name, entry, &endpoints, &self.source).map(Arc::new)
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
    pub fn available_keys(&self) -> impl Iterator<Item = String> {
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
            .filter_map(|value| value.to_str().ok()?.rsplit(' ').next());
        literals
            .chain(in_headers)
            .map(str::to_owned)
            .chain(self.key_variables().filter_map(environment::text))
    }
}

/// The endpoint for `model` of a preset that the config does not name.
fn endpoint_from_environment(preset: &Preset, model: &str) -> Result<Endpoint, UserError> {
    if let Some(variable) = &preset.api_key_env
        && environment::text(variable).is_none()
    {
        let provider = &preset.title;
        let problem = format!("`{model}` needs a key from {provider}, and {variable} is not set");
        return Err(UserError::new(problem).hint(format!("run `export {variable}=<your key>`")));
    }
    let entry = EndpointEntry {
        preset: Some(preset.name.to_owned()),
        base_url: preset.url_in_environment(),
        api_key_env: preset.api_key_env.clone(),
        ..EndpointEntry::default()
    };
    let source = Arc::new(Source {
        path: "the environment".into(),
        text: String::new(),
    });
    Endpoint::resolve(preset.name, &entry, &source)
}

fn seconds(written: Option<NonZeroU32>, default: Duration) -> Duration {
    written.map_or(default, |count| Duration::from_secs(count.get().into()))
}

/// Adds an entry of a section under its name in lower case, which no other entry may have.
fn insert_once<T>(
    map: &mut IndexMap<String, T>,
    [section, name]: [&str; 2],
    value: T,
    source: &Source,
) -> Result<(), UserError> {
    if map.insert(name.trim().to_lowercase(), value).is_some() {
        let problem = "this name is given twice, in different letter case";
        return Err(source.error_at(&[section, name], problem).hint("keep one"));
    }
    Ok(())
}
