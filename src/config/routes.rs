//! The sections that say which model does which work.

use std::fmt;
use std::sync::Arc;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::passthrough::Passthrough;
use super::raw::{File, Names, entries};
use super::{Backend, CliModel, Model, NATIVE, Source, TaskType, Tools, insert_once};
use crate::error::{UserError, suggest};

/// Names are matched without regard to letter case, so the maps' keys are in lower case.
#[derive(Debug, Default)]
pub struct Rules {
    pub agents: IndexMap<String, AgentRule>,
    pub preferences: IndexMap<String, Chain>,
    pub routing: IndexMap<TaskType, Chain>,
    passthrough: Passthrough,
}

#[derive(Debug)]
pub struct AgentRule {
    /// The agent type as written.
    pub name: String,
    /// `None` leaves the choice of model to the other rules.
    pub chain: Option<Chain>,
    pub tools: Option<Tools>,
    pub bare: bool,
    pub mode: Mode,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Mode {
    #[default]
    Inline,
    Process,
}

/// Models in order of preference; never empty.
#[derive(Debug, Clone)]
pub struct Chain(Vec<ModelRef>);

#[derive(Debug, Clone)]
pub enum ModelRef {
    /// Claude Code's own subagent.
    Native,
    Model(Arc<Model>),
    Cli(CliModel),
}

impl ModelRef {
    /// One of `models`, which may take a built-in name, else a built-in one.
    pub fn among(name: &str, models: &IndexMap<String, Arc<Model>>) -> Option<Self> {
        match models.get(&name.to_lowercase()) {
            Some(model) => Some(Self::Model(Arc::clone(model))),
            None if name.eq_ignore_ascii_case(NATIVE) => Some(Self::Native),
            None => CliModel::named(name).map(Self::Cli),
        }
    }

    /// The CLI that works on it in a process run.
    pub fn backend(&self) -> Backend {
        if let Self::Cli(login) = self {
            login.backend
        } else {
            Backend::Claude
        }
    }

    /// Whether it is Claude on the user's own login, and so no other provider.
    pub fn is_claudes_own(&self) -> bool {
        matches!(
            self,
            Self::Native
                | Self::Cli(CliModel {
                    backend: Backend::Claude,
                    ..
                })
        )
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Native => NATIVE,
            Self::Model(model) => &model.name,
            Self::Cli(login) => &login.name,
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

    /// The same, if it is at an endpoint.
    pub fn first_model(&self) -> Option<&Arc<Model>> {
        if let ModelRef::Model(model) = self.0.first()? {
            Some(model)
        } else {
            None
        }
    }

    pub fn choices(&self) -> &[ModelRef] {
        &self.0
    }

    pub fn logins(&self) -> impl Iterator<Item = &CliModel> {
        self.0.iter().filter_map(|choice| {
            if let ModelRef::Cli(login) = choice {
                Some(login)
            } else {
                None
            }
        })
    }

    pub fn names(&self) -> Vec<String> {
        self.0
            .iter()
            .map(|choice| choice.name().to_owned())
            .collect()
    }

    /// Those that the gateway can call.
    pub fn models(&self) -> impl Iterator<Item = Arc<Model>> {
        self.0.iter().filter_map(|choice| {
            if let ModelRef::Model(model) = choice {
                Some(Arc::clone(model))
            } else {
                None
            }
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
        let choose = |name: &String| {
            ModelRef::among(name, models).ok_or_else(|| {
                let known = models
                    .values()
                    .map(|model| model.name.as_str())
                    .chain([NATIVE])
                    .chain(CliModel::names());
                let hint = suggest(name, known, "add it under `models` in your own config");
                source
                    .error_at(keys, format!("no model named `{name}`"))
                    .hint(hint)
            })
        };
        names
            .0
            .iter()
            .map(choose)
            .collect::<Result<_, _>>()
            .map(Self)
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
            let chain = |names| Chain::resolve(names, &["agents", &name, "model"], models, source);
            let tools = entry.tools.as_ref().map_or(Ok(None), Tools::parse);
            let rule = AgentRule {
                name: name.clone(),
                chain: entry.model.as_ref().map(chain).transpose()?,
                tools: tools.map_err(|(problem, fix)| {
                    source
                        .error_at(&["agents", &name, "tools"], problem)
                        .hint(fix)
                })?,
                bare: entry.bare.unwrap_or(false),
                mode: entry.mode.unwrap_or_default(),
            };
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
fn refuse_wildcard(keys: [&str; 2], source: &Source) -> Result<(), UserError> {
    if keys[1].contains(['*', '?']) {
        let hint =
            "write one entry for each name; `preferences.default` serves every agent that has none";
        return Err(source
            .error_at(&keys, "a name here cannot have a wildcard")
            .hint(hint));
    }
    Ok(())
}
