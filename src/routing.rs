//! Where an Agent call goes: one pure function behind the mod, the hook and `relay explain`.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::assets::PLUGIN;
use crate::claude_code::agents::Definition;
use crate::config::{Chain, Choice, Config, Mode, ProjectConfig, Rules, Tools};
use crate::environment;
use crate::error::UserError;
use crate::gateway::{ProjectBudget, Terms};

/// These agents set up or explain Claude Code itself.
const PASSTHROUGH: [&str; 2] = ["statusline-setup", "claude-code-guide"];

/// Whether Claude Code's requests are in the Messages format, which on Bedrock and Vertex they are not.
pub fn can_be_inline() -> bool {
    !["CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX"].into_iter().any(environment::is_on)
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
}

impl Route {
    /// What keeps the route from being applied here and now, if anything does.
    pub async fn obstacle(&self, call: &Call) -> Option<UserError> {
        self.chain.first_relayed()?;
        if call.fork {
            return Some(UserError::new("Claude Code lets no plugin change a fork's model").hint("use `relay fork`"));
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
    Default,
    NoDefault,
    ProjectPassthrough,
    ProjectAgentEntry,
    ProjectDefault,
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
            Self::Default => "`preferences.default` serves every other agent",
            Self::NoDefault => "no entry under `agents` gives it a model, and there is no `preferences.default`",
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
    pub fn terms(&self) -> Terms {
        let Route { bare, chain, .. } = &self.route;
        let inline = chain.choices()[1..].iter().filter(|choice| !matches!(choice, Choice::Login(_)));
        let fallbacks = inline.map(|choice| choice.name().to_owned()).collect();
        Terms { bare: *bare, fallbacks, project_budget: self.project_budget.clone(), folder: Some(self.folder.clone()) }
    }
}

/// Reads what [`route`] needs for a call made in `cwd`.
pub fn find(config: &Config, call: &Call, cwd: &Path) -> Result<Found, UserError> {
    let user = (!config.source().text.is_empty()).then_some(&config.rules);
    let project = if user.is_some() { ProjectConfig::find(cwd, config)? } else { None };
    let definition = Definition::find(&call.subagent_type, cwd);
    let route = route(user, project.as_ref().map(|project| &project.rules), call, definition.as_ref());
    Ok(Found { route, definition, project_budget: ProjectBudget::of(project.as_ref(), cwd), folder: cwd.to_owned() })
}

/// The first rule that matches. `user` is `None` when there is no config.
pub fn route(user: Option<&Rules>, project: Option<&Rules>, call: &Call, definition: Option<&Definition>) -> Route {
    let untouched = |rule| Route { chain: Chain::native(), rule, tools: None, bare: false, mode: Mode::Inline };
    let agent_type = call.subagent_type.as_str();
    let Some(user) = user else { return untouched(Rule::NoConfig) };
    if call.is_teammate {
        return untouched(Rule::Teammate);
    }
    if call.is_remote || definition.is_some_and(Definition::is_remote) {
        return untouched(Rule::Remote);
    }
    if user.passes_through(agent_type) || PASSTHROUGH.iter().any(|name| name.eq_ignore_ascii_case(agent_type)) {
        return untouched(Rule::Passthrough);
    }

    let entry = user.agent(agent_type);
    let project_entry = project.and_then(|project| project.agent(agent_type));
    let (mut chain, mut rule) = users_choice(user, call, definition);
    // A project may choose differently only for a call that the user relays.
    if let Some(project) = project.filter(|_| chain.is_some_and(|chain| chain.first_relayed().is_some())) {
        if project.passes_through(agent_type) {
            (chain, rule) = (None, Rule::ProjectPassthrough);
        } else if let Some(chosen) = project_entry.and_then(|entry| entry.chain.as_ref()) {
            (chain, rule) = (Some(chosen), Rule::ProjectAgentEntry);
        } else if let Some(chosen) = project.default_chain().filter(|_| rule == Rule::Default) {
            (chain, rule) = (Some(chosen), Rule::ProjectDefault);
        }
    }
    let [tools, project_tools] = [entry, project_entry].map(|entry| entry?.tools.as_ref());
    Route {
        chain: chain.cloned().unwrap_or_else(Chain::native),
        rule,
        tools: Tools::within(tools, project_tools),
        bare: entry.into_iter().chain(project_entry).any(|entry| entry.bare),
        // Another CLI cannot be an agent inside Claude Code.
        mode: match chain.is_some_and(|chain| chain.logins().next().is_some()) {
            true => Mode::Process,
            false => entry.map(|entry| entry.mode).unwrap_or_default(),
        },
    }
}

fn users_choice<'a>(user: &'a Rules, call: &Call, definition: Option<&Definition>) -> (Option<&'a Chain>, Rule) {
    let named_model = call.model.as_deref().or_else(|| definition?.model()).unwrap_or_default().to_lowercase();
    if let Some(chain) = user.agent(&call.subagent_type).and_then(|entry| entry.chain.as_ref()) {
        (Some(chain), Rule::AgentEntry)
    } else if call.fork {
        (None, Rule::Fork)
    } else if call.subagent_type.split_once(':').is_some_and(|(plugin, _)| plugin == PLUGIN) {
        (None, Rule::OwnAgent)
    } else if named_model == "best" || ["opus", "fable"].iter().any(|top| named_model.contains(top)) {
        (None, Rule::NamesTopModel)
    } else {
        user.default_chain().map_or((None, Rule::NoDefault), |chain| (Some(chain), Rule::Default))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::tests::{parse, source};

    const MODELS: &str = "
endpoints: { e: { base_url: 'http://localhost:1' } }
models: { a: { endpoint: e }, b: { endpoint: e }, c: { endpoint: e } }
agents: { Explore: { model: [a, native], tools: 'Read,Bash' }, mine: { model: a }, kept: { model: native } }
passthrough: [mine]
";

    fn with_default() -> Config {
        parse(&format!("{MODELS}preferences: {{ default: b }}")).unwrap()
    }

    fn call(agent_type: &str) -> Call {
        Call { subagent_type: agent_type.into(), ..Call::default() }
    }

    #[test]
    fn the_first_matching_rule_wins() {
        let config = with_default();
        let asking = |agent_type, model: &str| Call { model: Some(model.into()), ..call(agent_type) };
        for (call, front_matter, chain, rule) in [
            (Call { is_teammate: true, ..call("Explore") }, "", "native", Rule::Teammate),
            (Call { is_remote: true, ..call("Explore") }, "", "native", Rule::Remote),
            (call("far"), "isolation: remote", "native", Rule::Remote),
            (call("statusline-setup"), "", "native", Rule::Passthrough),
            (call("MINE"), "", "native", Rule::Passthrough),
            (asking("explore", "opus"), "", "a, native", Rule::AgentEntry),
            (call("kept"), "", "native", Rule::AgentEntry),
            (Call { fork: true, ..call("fork") }, "", "native", Rule::Fork),
            (call("task-relay:relay-planner"), "", "native", Rule::OwnAgent),
            (asking("Plan", "fable"), "", "native", Rule::NamesTopModel),
            (call("big"), "model: claude-opus-5-6", "native", Rule::NamesTopModel),
            (asking("big", "haiku"), "model: opus", "b", Rule::Default),
            (call("Plan"), "model: sonnet", "b", Rule::Default),
        ] {
            let definition = Definition::parse(&format!("---\n{front_matter}\n---"));
            let route = route(Some(&config.rules), None, &call, definition.as_ref());
            assert_eq!((route.chain.to_string().as_str(), route.rule), (chain, rule), "{call:?}");
        }
        assert_eq!(route(None, None, &call("Explore"), None).rule, Rule::NoConfig);
        assert_eq!(route(Some(&parse(MODELS).unwrap().rules), None, &call("Plan"), None).rule, Rule::NoDefault);
    }

    #[test]
    fn a_project_chooses_and_tightens_but_never_turns_relaying_on() {
        let text = "
agents: { Explore: { tools: 'Read,Edit' }, Plan: { model: a }, kept: { model: c } }
preferences: { default: c }
passthrough: [secret]";
        let through = |user: &Config, agent_type| {
            let project = ProjectConfig::parse(&source(text), user).unwrap();
            route(Some(&user.rules), Some(&project.rules), &call(agent_type), None)
        };
        let (relaying, choosy) = (with_default(), parse(MODELS).unwrap());
        for (user, agent_type, chain) in [
            (&relaying, "Explore", "a, native"),
            (&relaying, "Plan", "a"),
            (&relaying, "other", "c"),
            (&relaying, "secret", "native"),
            (&relaying, "kept", "native"),
            (&choosy, "Plan", "native"),
            (&choosy, "other", "native"),
        ] {
            assert_eq!(through(user, agent_type).chain.to_string(), chain, "{agent_type}");
        }
        assert_eq!(through(&relaying, "Explore").tools.unwrap().names(), ["Read"]);
    }
}
