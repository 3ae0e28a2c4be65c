//! Where an Agent call goes: one pure function behind the mod, the hook and `relay explain`.

mod agent_file;
mod decide;
pub mod fallback;
mod options;
mod rule;
mod task_type;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

use serde::Deserialize;

use self::decide::{Surroundings, route};
pub use self::options::{ProjectBudget, RouteOptions};
pub use self::rule::Rule;
pub use self::task_type::Chains;
use crate::claude_code::agents::Definition;
use crate::config::off::Off;
use crate::config::{Chain, Config, Mode, Model, ModelRef, ProjectConfig, Tools};
use crate::error::UserError;
use crate::os::environment;

/// Whether Claude Code's requests are in the Messages format. On Bedrock and Vertex they are not.
pub fn can_be_inline() -> bool {
    !["CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX"]
        .into_iter()
        .any(environment::is_on)
}

/// An Agent call, as far as its route depends on it.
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

/// The decision on one Agent call: its models, its limits, and the reason.
#[derive(Debug, Clone)]
pub struct Route {
    pub chain: Chain,
    pub rule: Rule,
    pub tools: Option<Tools>,
    pub bare: bool,
    pub mode: Mode,
    /// The lines for the user, which say who chose and what was ignored or overridden.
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
        let destination = match &self.chain.entries()[0] {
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
        self.chain.first_model()?.endpoint.api_key().await.err()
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
    /// The options that the gateway needs for an inline run on this route.
    pub fn options(&self) -> RouteOptions {
        let Route { bare, chain, .. } = &self.route;
        let inline = chain.entries()[1..]
            .iter()
            .filter(|model| !matches!(model, ModelRef::Cli(_)));
        let fallbacks = inline.map(|model| model.name().to_owned()).collect();
        RouteOptions {
            bare: *bare,
            fallbacks,
            project_budget: self.project_budget.clone(),
            folder: Some(self.folder.clone()),
            ..RouteOptions::default()
        }
    }
}

/// Routes a call that is made in `cwd`, after reading the files that bear on it.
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

/// Whether `model` is one of relay's. Claude Code must not be left to run an agent on such a model:
/// the agent would fail, or be relayed with no route.
///
/// `config` is `None` while it cannot be read.
pub fn is_relays_model(model: &str, config: Option<&Config>) -> bool {
    Model::name_in(model).is_some()
        || config.is_some_and(|config| agent_file::model_named(model, config).is_some())
}
