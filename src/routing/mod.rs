//! Where an Agent call goes: one pure function behind the mod, the hook and `relay explain`.

mod agent_file;
pub mod fallback;
mod options;
#[cfg(test)]
mod tests;

use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use self::agent_file::AgentFile;
pub use self::options::{ProjectBudget, RouteOptions};
use crate::assets::PLUGIN;
use crate::claude_code::agents::Definition;
use crate::config::off::Off;
use crate::config::{
    Chain, Config, Mode, Model, ModelRef, NATIVE, ProjectConfig, ProjectFile, ProjectNotes, Tools,
};
use crate::error::UserError;

use crate::os::environment;

/// These agents set up or explain Claude Code itself.
const PASSTHROUGH: [&str; 2] = ["statusline-setup", "claude-code-guide"];

/// Whether Claude Code's requests are in the Messages format, which on Bedrock and Vertex they are not.
pub fn can_be_inline() -> bool {
    !["CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX"]
        .into_iter()
        .any(environment::is_on)
}

/// What is known of an agent that is about to start.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Call {
    pub subagent_type: String,
    /// The Claude model that the call asks for.
    pub model: Option<String>,
    pub is_teammate: bool,
    pub is_remote: bool,
    pub fork: bool,
}

#[derive(Debug, Clone)]
pub struct Route {
    pub chain: Chain,
    pub rule: Rule,
    pub tools: Option<Tools>,
    pub bare: bool,
    pub mode: Mode,
    /// What the user is to be told of it: who chose, and what was ignored or overridden.
    pub notes: Vec<String>,
}

impl Route {
    fn untouched(rule: Rule) -> Self {
        Self {
            chain: Chain::native(),
            rule,
            tools: None,
            bare: false,
            mode: Mode::Inline,
            notes: Vec::new(),
        }
    }

    /// Says where the agent goes and why, for `relay explain` and for the log. An example is
    /// "Explore goes to native (Claude), because there is no config".
    pub fn explain(&self, agent_type: &str) -> String {
        let destination = match &self.chain.choices()[0] {
            ModelRef::Model(model) => {
                format!("{} ({} at {})", model.name, model.id, model.endpoint.host())
            }
            ModelRef::Cli(cli) => format!("{} (on the login of the {} CLI)", cli.name, cli.backend),
            ModelRef::Native => "native (Claude)".into(),
        };
        format!("{agent_type} goes to {destination}, because {}", self.rule)
    }

    /// What keeps the route from being applied here and now, if anything does.
    pub async fn obstacle(&self, call: &Call) -> Option<UserError> {
        self.chain.first_relayed()?;
        if call.fork {
            return Some(
                UserError::new("Claude Code lets no plugin change a fork's model")
                    .hint("use `relay fork`"),
            );
        }
        self.chain.first_model()?.endpoint.ready().await.err()
    }
}

/// Why a call goes where it goes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Rule {
    NoConfig,
    Teammate,
    Remote,
    Passthrough,
    AgentEntry,
    Fork,
    OwnAgent,
    NamesTopModel,
    AgentFile,
    Default,
    NoDefault,
    ProjectPassthrough,
    ProjectAgentEntry,
    ProjectDefault,
    Off,
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NoConfig => "there is no config",
            Self::Teammate => "teammates stay on Claude",
            Self::Remote => "remote agents stay on Claude",
            Self::Passthrough => "it is on the passthrough list",
            Self::AgentEntry => "it has an entry under `agents`",
            Self::Fork => "a fork keeps its parent's model",
            Self::OwnAgent => "task-relay's own agents stay on Claude",
            Self::NamesTopModel => "the call or the agent's definition names opus or fable",
            Self::AgentFile => "the agent's file names that model",
            Self::Off => "relaying is off here",
            Self::Default => "`preferences.default` serves every other agent",
            Self::NoDefault => {
                "no entry under `agents` gives it a model, and there is no `preferences.default`"
            }
            Self::ProjectPassthrough => "it is on the project's passthrough list",
            Self::ProjectAgentEntry => "it has an entry under the project's `agents`",
            Self::ProjectDefault => "the project's `preferences.default` serves every other agent",
        })
    }
}

/// A route, with the agent definition that went into it.
#[derive(Debug)]
pub struct Found {
    pub route: Route,
    pub definition: Option<Definition>,
    project_budget: Option<ProjectBudget>,
    folder: PathBuf,
}

impl Found {
    /// For an inline run.
    pub fn terms(&self) -> RouteOptions {
        let Route { bare, chain, .. } = &self.route;
        let inline = chain.choices()[1..]
            .iter()
            .filter(|choice| !matches!(choice, ModelRef::Cli(_)));
        let fallbacks = inline.map(|choice| choice.name().to_owned()).collect();
        RouteOptions {
            bare: *bare,
            fallbacks,
            project_budget: self.project_budget.clone(),
            folder: Some(self.folder.clone()),
            ..RouteOptions::default()
        }
    }
}

/// What a route depends on, besides the user's config and the call.
#[derive(Debug, Default)]
pub struct Surroundings<'a> {
    pub project: Option<&'a ProjectConfig>,
    /// The one that Claude Code uses.
    pub definition: Option<&'a Definition>,
    /// The user's own, if an untrusted project's has taken its place.
    pub shadowed: Option<&'a Definition>,
    pub off: Option<&'a Off>,
}

/// Reads what [`route`] needs for a call made in `cwd`.
pub fn find(config: &Config, call: &Call, cwd: &Path) -> Result<Found, UserError> {
    let has_config = !config.source().text.is_empty();
    let project = if has_config {
        ProjectConfig::find(cwd, config)?
    } else {
        None
    };
    let definition = Definition::find(&call.subagent_type, cwd);
    let is_untrusted = definition
        .as_ref()
        .is_some_and(|definition| definition.is_untrusted);
    let shadowed = if is_untrusted {
        Definition::find_users(&call.subagent_type)
    } else {
        None
    };
    let off = Off::at(cwd);
    let surroundings = Surroundings {
        project: project.as_ref(),
        definition: definition.as_ref(),
        shadowed: shadowed.as_ref(),
        off: off.as_ref(),
    };
    let route = if has_config {
        route(config, call, &surroundings)
    } else {
        Route::untouched(Rule::NoConfig)
    };
    Ok(Found {
        route,
        definition,
        project_budget: ProjectBudget::of(project.as_ref()),
        folder: cwd.to_owned(),
    })
}

/// Whether Claude Code must not be left to run an agent on `model`: it would fail, or be relayed with no route.
///
/// `config` is `None` while it cannot be read.
pub fn is_relays_model(model: &str, config: Option<&Config>) -> bool {
    Model::name_in(model).is_some()
        || config.is_some_and(|config| agent_file::choice(model, config).is_some())
}

/// Where the call goes, and within which limits.
pub fn route(config: &Config, call: &Call, surroundings: &Surroundings<'_>) -> Route {
    let mut project_notes = ProjectNotes::default();
    let mut route = match exemption(config, call, surroundings.definition) {
        Some(rule) => Route::untouched(rule),
        None => {
            let (chain, rule) = choose(config, call, surroundings, &mut project_notes);
            with_limits(chain, rule, config, call, surroundings.project)
        }
    };
    if let Some(off) = surroundings.off
        && route.chain.first_relayed().is_some()
        && !route.chain.choices().iter().all(ModelRef::is_claudes_own)
    {
        let notes = vec![off.error().to_string()];
        return Route {
            tools: route.tools,
            notes,
            ..Route::untouched(Rule::Off)
        };
    }
    route.notes = project_notes.lines();
    if let Some(file) = AgentFile::of(surroundings.definition, config)
        .filter(|file| !project_notes.is_ignoring(file.path()))
    {
        route.notes.extend(file.remark(&route, config));
    }
    route
}

/// The rule by which relay leaves the call wholly alone, if there is one.
fn exemption(config: &Config, call: &Call, definition: Option<&Definition>) -> Option<Rule> {
    let agent_type = call.subagent_type.as_str();
    if call.is_teammate {
        Some(Rule::Teammate)
    } else if call.is_remote || definition.is_some_and(Definition::is_remote) {
        Some(Rule::Remote)
    } else if config.rules.passes_through(agent_type)
        || PASSTHROUGH
            .iter()
            .any(|name| name.eq_ignore_ascii_case(agent_type))
    {
        Some(Rule::Passthrough)
    } else {
        None
    }
}

/// The user's choice, as the projects change it. A project may choose differently only for a call that is relayed.
fn choose(
    config: &Config,
    call: &Call,
    surroundings: &Surroundings<'_>,
    notes: &mut ProjectNotes,
) -> (Chain, Rule) {
    let (mut chain, mut rule) = users_choice(config, call, surroundings);
    let projects_file = AgentFile::of(
        surroundings.definition.filter(|it| it.is_from_project),
        config,
    );
    if let Some(file) =
        projects_file.filter(|_| chain.first_relayed().is_some() && rule != Rule::AgentEntry)
        && let Some(chosen) = file.offer_model(&chain, notes)
    {
        (chain, rule) = (chosen, Rule::AgentFile);
    }
    for file in ProjectConfig::files_of(surroundings.project) {
        if chain.first_relayed().is_some()
            && let Some(chosen) = projects_choice(file, &call.subagent_type, &chain, rule, notes)
        {
            (chain, rule) = chosen;
        }
    }
    (chain, rule)
}

fn users_choice(config: &Config, call: &Call, surroundings: &Surroundings<'_>) -> (Chain, Rule) {
    let mut files = [surroundings.definition, surroundings.shadowed]
        .into_iter()
        .filter_map(|it| AgentFile::of(it, config));
    let names_top_model = match &call.model {
        Some(model) => agent_file::is_top_model(model),
        None => files.any(|file| file.names_top_model()),
    };
    let users_definition = surroundings
        .definition
        .filter(|it| !it.is_from_project)
        .or(surroundings.shadowed);
    let default = config.rules.default_chain();
    // A plugin's file may say `codex` with no thought of relay, so that alone does not turn relaying on.
    let in_users_file = AgentFile::of(users_definition, config)
        .and_then(|file| file.choice)
        .filter(|choice| {
            default.and_then(Chain::first_relayed).is_some() || !matches!(choice, ModelRef::Cli(_))
        });

    if let Some(chain) = config
        .rules
        .agent(&call.subagent_type)
        .and_then(|entry| entry.chain.as_ref())
    {
        (chain.clone(), Rule::AgentEntry)
    } else if call.fork {
        (Chain::native(), Rule::Fork)
    } else if call
        .subagent_type
        .split_once(':')
        .is_some_and(|(plugin, _)| plugin == PLUGIN)
    {
        (Chain::native(), Rule::OwnAgent)
    } else if names_top_model {
        (Chain::native(), Rule::NamesTopModel)
    } else if let Some(choice) = in_users_file {
        (choice.into(), Rule::AgentFile)
    } else if let Some(chain) = default {
        (chain.clone(), Rule::Default)
    } else {
        (Chain::native(), Rule::NoDefault)
    }
}

/// What one project's config puts in the place of `current`, which `rule` chose.
fn projects_choice(
    file: &ProjectFile,
    agent_type: &str,
    current: &Chain,
    rule: Rule,
    notes: &mut ProjectNotes,
) -> Option<(Chain, Rule)> {
    if file.rules.passes_through(agent_type) {
        notes.chose(&file.path, "passthrough", NATIVE);
        return Some((Chain::native(), Rule::ProjectPassthrough));
    }
    let entry = file.rules.agent(agent_type);
    let (setting, wanted, rule) =
        match entry.and_then(|entry| Some((&entry.name, entry.chain.as_ref()?))) {
            Some((name, chain)) => (
                format!("agents.{name}.model"),
                chain,
                Rule::ProjectAgentEntry,
            ),
            None if matches!(rule, Rule::Default | Rule::ProjectDefault) => (
                "preferences.default".to_owned(),
                file.rules.default_chain()?,
                Rule::ProjectDefault,
            ),
            None => return None,
        };
    // Claude has the conversation already, so leaving the call there needs no trust.
    if wanted.first_relayed().is_none() {
        notes.chose(&file.path, &setting, NATIVE);
        return Some((Chain::native(), rule));
    }
    file.offer_chain(&setting, &wanted.names(), &current.names(), notes)
        .then(|| (wanted.clone(), rule))
}

/// Every entry for the agent type limits it, trusted or not.
fn with_limits(
    chain: Chain,
    rule: Rule,
    config: &Config,
    call: &Call,
    project: Option<&ProjectConfig>,
) -> Route {
    let users_entry = config.rules.agent(&call.subagent_type);
    let projects_entries = ProjectConfig::files_of(project)
        .iter()
        .filter_map(|file| file.rules.agent(&call.subagent_type));
    // Another CLI cannot be an agent inside Claude Code.
    let has_login = chain.logins().next().is_some();
    let mode = if has_login {
        Mode::Process
    } else {
        users_entry.map(|entry| entry.mode).unwrap_or_default()
    };
    let mut route = Route {
        chain,
        mode,
        ..Route::untouched(rule)
    };
    for entry in users_entry.into_iter().chain(projects_entries) {
        route.tools = Tools::within(route.tools.as_ref(), entry.tools.as_ref());
        route.bare |= entry.bare;
    }
    route
}
