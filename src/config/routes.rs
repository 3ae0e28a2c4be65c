//! The sections that say which model does which work.

use std::fmt;
use std::sync::Arc;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::passthrough::Passthrough;
use super::raw::{AgentEntry, File, Names, entries};
use super::{Backend, CliModel, Model, NATIVE, Source, TaskType, Tools, insert_once};
use crate::error::{UserError, suggest};

/// The rules of one config file for which model does which work.
///
/// Names are matched without regard to letter case, so the maps' keys are in lower case.
#[derive(Debug, Default)]
pub struct Rules {
    pub agents: IndexMap<String, AgentRule>,
    pub preferences: IndexMap<String, Chain>,
    pub routing: IndexMap<TaskType, Chain>,
    passthrough: Passthrough,
}

/// The settings of one agent type, with its models resolved.
#[derive(Debug)]
pub struct AgentRule {
    /// The agent type as written.
    pub name: String,
    /// The agent's models; `None` leaves them to the other rules.
    pub chain: Option<Chain>,
    pub tools: Option<Tools>,
    pub bare: bool,
    pub mode: Mode,
}

/// Whether an agent runs within Claude Code, or as a process of its own.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Mode {
    #[default]
    Inline,
    Process,
}

/// A list of models in order of preference. It is never empty.
#[derive(Debug, Clone)]
pub struct Chain(Vec<ModelRef>);

/// An entry in a chain: something that work can be sent to.
#[derive(Debug, Clone)]
pub enum ModelRef {
    /// Claude Code's own subagent.
    Native,
    /// A model at an endpoint.
    Model(Arc<Model>),
    /// An agent CLI on its own login.
    Cli(CliModel),
}

impl ModelRef {
    /// What a name stands for: one of `models`, else `native` or a CLI.
    pub fn among(name: &str, models: &IndexMap<String, Arc<Model>>) -> Option<Self> {
        match models.get(&name.to_lowercase()) {
            Some(model) => Some(Self::Model(Arc::clone(model))),
            None if name.eq_ignore_ascii_case(NATIVE) => Some(Self::Native),
            None => CliModel::named(name).map(Self::Cli),
        }
    }

    /// The CLI that works on it in a process run.
    pub fn backend(&self) -> Backend {
        match self {
            Self::Cli(cli) => cli.backend,
            Self::Native | Self::Model(_) => Backend::Claude,
        }
    }

    /// Whether it is Claude on the user's own login, and so no other provider.
    pub fn is_claudes_own(&self) -> bool {
        match self {
            Self::Native => true,
            Self::Model(_) => false,
            Self::Cli(cli) => cli.backend == Backend::Claude,
        }
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Native => NATIVE,
            Self::Model(model) => &model.name,
            Self::Cli(cli) => &cli.name,
        }
    }
}

impl Chain {
    pub fn native() -> Self {
        Self(vec![ModelRef::Native])
    }

    /// What serves a call; `None` if Claude Code's own subagent does.
    pub fn first_relayed(&self) -> Option<&ModelRef> {
        self.0
            .first()
            .filter(|first| !matches!(first, ModelRef::Native))
    }

    /// The first entry, if it is a model at an endpoint.
    pub fn first_model(&self) -> Option<&Arc<Model>> {
        if let ModelRef::Model(model) = self.0.first()? {
            Some(model)
        } else {
            None
        }
    }

    /// All the entries, in order.
    pub fn entries(&self) -> &[ModelRef] {
        &self.0
    }

    /// The entries that are agent CLIs.
    pub fn cli_models(&self) -> impl Iterator<Item = &CliModel> {
        self.0.iter().filter_map(|entry| match entry {
            ModelRef::Cli(cli) => Some(cli),
            ModelRef::Native | ModelRef::Model(_) => None,
        })
    }

    pub fn names(&self) -> Vec<String> {
        self.0.iter().map(|entry| entry.name().to_owned()).collect()
    }

    /// The entries at endpoints, which are those that the gateway can call.
    pub fn models(&self) -> impl Iterator<Item = Arc<Model>> {
        self.0.iter().filter_map(|entry| match entry {
            ModelRef::Model(model) => Some(Arc::clone(model)),
            ModelRef::Native | ModelRef::Cli(_) => None,
        })
    }

    fn resolve(
        names: &Names,
        keys: &[&str],
        models: &IndexMap<String, Arc<Model>>,
        source: &Source,
    ) -> Result<Self, UserError> {
        if names.0.is_empty() {
            return Err(source
                .error_at(keys, "this names no model")
                .hint("name one of your `models`, or `native`"));
        }
        let mut entries = Vec::new();
        for name in &names.0 {
            let Some(entry) = ModelRef::among(name, models) else {
                let known = models
                    .values()
                    .map(|model| model.name.as_str())
                    .chain([NATIVE])
                    .chain(CliModel::names());
                let hint = suggest(name, known, "add it under `models` in your own config");
                let error = source.error_at(keys, format!("no model named `{name}`"));
                return Err(error.hint(hint));
            };
            entries.push(entry);
        }
        Ok(Self(entries))
    }
}

impl From<ModelRef> for Chain {
    fn from(only: ModelRef) -> Self {
        Self(vec![only])
    }
}

impl fmt::Display for Chain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.names().join(", "))
    }
}

impl AgentRule {
    fn resolve(
        name: &str,
        entry: &AgentEntry,
        models: &IndexMap<String, Arc<Model>>,
        source: &Source,
    ) -> Result<Self, UserError> {
        let chain = match &entry.model {
            Some(names) => Some(Chain::resolve(
                names,
                &["agents", name, "model"],
                models,
                source,
            )?),
            None => None,
        };
        let tools = match &entry.tools {
            Some(names) => Tools::parse(names).map_err(|(problem, fix)| {
                source
                    .error_at(&["agents", name, "tools"], problem)
                    .hint(fix)
            })?,
            None => None,
        };
        Ok(Self {
            name: name.to_owned(),
            chain,
            tools,
            bare: entry.bare.unwrap_or(false),
            mode: entry.mode.unwrap_or_default(),
        })
    }
}

impl Rules {
    pub(super) fn resolve(
        file: &mut File,
        models: &IndexMap<String, Arc<Model>>,
        source: &Source,
    ) -> Result<Self, UserError> {
        let passthrough =
            Passthrough::resolve(&file.passthrough.take().unwrap_or_default(), source)?;
        let mut rules = Self {
            passthrough,
            ..Self::default()
        };
        for (name, entry) in entries(file.agents.take()) {
            refuse_wildcard(["agents", &name], source)?;
            let rule = AgentRule::resolve(&name, &entry, models, source)?;
            insert_once(&mut rules.agents, ["agents", &name], rule, source)?;
        }
        for (name, names) in entries(file.preferences.take()) {
            refuse_wildcard(["preferences", &name], source)?;
            let chain = Chain::resolve(&names, &["preferences", &name], models, source)?;
            insert_once(
                &mut rules.preferences,
                ["preferences", &name],
                chain,
                source,
            )?;
        }
        for (task_type, names) in entries(file.routing.take()) {
            let chain =
                Chain::resolve(&names, &["routing", &task_type.to_string()], models, source)?;
            rules.routing.insert(task_type, chain);
        }
        Ok(rules)
    }

    pub fn agent(&self, agent_type: &str) -> Option<&AgentRule> {
        self.agents.get(&agent_type.to_lowercase())
    }

    pub fn chains(&self) -> impl Iterator<Item = &Chain> {
        let of_agents = self.agents.values().filter_map(|rule| rule.chain.as_ref());
        of_agents
            .chain(self.preferences.values())
            .chain(self.routing.values())
    }

    pub fn default_chain(&self) -> Option<&Chain> {
        self.preferences.get("default")
    }

    pub fn passes_through(&self, agent_type: &str) -> bool {
        self.passthrough.has(agent_type)
    }
}

/// An entry with such a name would apply to nothing.
fn refuse_wildcard([section, name]: [&str; 2], source: &Source) -> Result<(), UserError> {
    if name.contains(['*', '?']) {
        let hint =
            "write one entry for each name; `preferences.default` serves every agent that has none";
        return Err(source
            .error_at(&[section, name], "a name here cannot have a wildcard")
            .hint(hint));
    }
    Ok(())
}
