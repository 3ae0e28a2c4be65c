//! The pure decision of where a call goes, and within which limits.

use super::agent_file::{self, AgentFile};
use super::{Call, Route, Rule};
use crate::assets::PLUGIN;
use crate::claude_code::agents::Definition;
use crate::config::off::Off;
use crate::config::{
    Chain, Config, Mode, ModelRef, NATIVE, ProjectConfig, ProjectFile, ProjectNotes, Tools,
};

/// These agents set up or explain Claude Code itself.
const PASSTHROUGH: [&str; 2] = ["statusline-setup", "claude-code-guide"];

/// The facts that a route depends on, besides the user's config and the call.
#[derive(Debug, Default)]
pub struct Surroundings<'a> {
    pub project: Option<&'a ProjectConfig>,
    /// The agent's definition that Claude Code uses.
    pub definition: Option<&'a Definition>,
    /// The user's own definition, if an untrusted project's has taken its place.
    pub shadowed: Option<&'a Definition>,
    pub off: Option<&'a Off>,
}

/// A chain, with the rule that selected it.
struct Selection {
    chain: Chain,
    rule: Rule,
}

impl Selection {
    fn new(chain: Chain, rule: Rule) -> Self {
        Self { chain, rule }
    }

    fn native(rule: Rule) -> Self {
        Self::new(Chain::native(), rule)
    }

    fn is_relayed(&self) -> bool {
        self.chain.first_relayed().is_some()
    }
}

/// Decides where the call goes, and within which limits.
pub fn route(config: &Config, call: &Call, surroundings: &Surroundings<'_>) -> Route {
    let mut project_notes = ProjectNotes::default();
    let mut route = if let Some(rule) = exemption(config, call, surroundings.definition) {
        Route::untouched(rule)
    } else {
        let selection = select(config, call, surroundings, &mut project_notes);
        with_limits(selection, config, call, surroundings.project)
    };
    if let Some(off) = surroundings.off
        && route.chain.first_relayed().is_some()
        && !route.chain.entries().iter().all(ModelRef::is_claudes_own)
    {
        return Route {
            tools: route.tools,
            notes: vec![off.error().to_string()],
            ..Route::untouched(Rule::Off)
        };
    }
    route.notes = project_notes.lines();
    if let Some(file) = AgentFile::of(surroundings.definition, config)
        && !project_notes.is_ignoring(file.path())
    {
        route.notes.extend(file.remark(&route, config));
    }
    route
}

/// The rule by which relay leaves the call wholly alone, if there is one.
fn exemption(config: &Config, call: &Call, definition: Option<&Definition>) -> Option<Rule> {
    let agent_type = call.subagent_type.as_str();
    let is_built_in_passthrough = PASSTHROUGH
        .iter()
        .any(|name| name.eq_ignore_ascii_case(agent_type));
    if call.is_teammate {
        Some(Rule::Teammate)
    } else if call.is_remote || definition.is_some_and(Definition::is_remote) {
        Some(Rule::Remote)
    } else if is_built_in_passthrough || config.rules.passes_through(agent_type) {
        Some(Rule::Passthrough)
    } else {
        None
    }
}

/// The user's selection, as the projects change it. A project may select another chain only for a
/// call that is relayed.
fn select(
    config: &Config,
    call: &Call,
    surroundings: &Surroundings<'_>,
    notes: &mut ProjectNotes,
) -> Selection {
    let mut selection = users_selection(config, call, surroundings);
    let projects_definition = surroundings
        .definition
        .filter(|definition| definition.is_from_project);
    if selection.is_relayed()
        && selection.rule != Rule::AgentEntry
        && let Some(file) = AgentFile::of(projects_definition, config)
        && let Some(chain) = file.offer_model(&selection.chain, notes)
    {
        selection = Selection::new(chain, Rule::AgentFile);
    }
    for file in ProjectConfig::files_of(surroundings.project) {
        if selection.is_relayed()
            && let Some(replacement) =
                projects_selection(file, &call.subagent_type, &selection, notes)
        {
            selection = replacement;
        }
    }
    selection
}

fn users_selection(config: &Config, call: &Call, surroundings: &Surroundings<'_>) -> Selection {
    let agent_type = call.subagent_type.as_str();
    let is_own_agent = agent_type
        .split_once(':')
        .is_some_and(|(plugin, _)| plugin == PLUGIN);
    if let Some(entry) = config.rules.agent(agent_type)
        && let Some(chain) = &entry.chain
    {
        Selection::new(chain.clone(), Rule::AgentEntry)
    } else if call.fork {
        Selection::native(Rule::Fork)
    } else if is_own_agent {
        Selection::native(Rule::OwnAgent)
    } else if names_top_model(config, call, surroundings) {
        Selection::native(Rule::NamesTopModel)
    } else if let Some(model) = model_in_users_file(config, surroundings) {
        Selection::new(model.into(), Rule::AgentFile)
    } else if let Some(chain) = config.rules.default_chain() {
        Selection::new(chain.clone(), Rule::Default)
    } else {
        Selection::native(Rule::NoDefault)
    }
}

fn names_top_model(config: &Config, call: &Call, surroundings: &Surroundings<'_>) -> bool {
    if let Some(model) = &call.model {
        return agent_file::is_top_model(model);
    }
    [surroundings.definition, surroundings.shadowed]
        .into_iter()
        .filter_map(|definition| AgentFile::of(definition, config))
        .any(|file| file.names_top_model())
}

fn model_in_users_file(config: &Config, surroundings: &Surroundings<'_>) -> Option<ModelRef> {
    let definition = surroundings
        .definition
        .filter(|definition| !definition.is_from_project)
        .or(surroundings.shadowed);
    let model = AgentFile::of(definition, config)?.model?;
    // A plugin's file may say `codex` with no thought of relay, so that alone does not turn
    // relaying on.
    let relays_by_default = config
        .rules
        .default_chain()
        .and_then(Chain::first_relayed)
        .is_some();
    (relays_by_default || !matches!(model, ModelRef::Cli(_))).then_some(model)
}

/// What one project's config puts in the place of `current`, if anything.
fn projects_selection(
    file: &ProjectFile,
    agent_type: &str,
    current: &Selection,
    notes: &mut ProjectNotes,
) -> Option<Selection> {
    if file.rules.passes_through(agent_type) {
        notes.chose(&file.path, "passthrough", NATIVE);
        return Some(Selection::native(Rule::ProjectPassthrough));
    }
    let (setting, wanted) = wanted_by_project(file, agent_type, current.rule)?;
    // Claude has the conversation already, so leaving the call there needs no trust.
    if !wanted.is_relayed() {
        notes.chose(&file.path, &setting, NATIVE);
        return Some(Selection::native(wanted.rule));
    }
    file.offer_chain(
        &setting,
        &wanted.chain.names(),
        &current.chain.names(),
        notes,
    )
    .then_some(wanted)
}

/// The project's setting that applies to the agent type, and what that setting selects.
fn wanted_by_project(
    file: &ProjectFile,
    agent_type: &str,
    current: Rule,
) -> Option<(String, Selection)> {
    if let Some(entry) = file.rules.agent(agent_type)
        && let Some(chain) = &entry.chain
    {
        let selection = Selection::new(chain.clone(), Rule::ProjectAgentEntry);
        return Some((format!("agents.{}.model", entry.name), selection));
    }
    if !matches!(current, Rule::Default | Rule::ProjectDefault) {
        return None;
    }
    let selection = Selection::new(file.rules.default_chain()?.clone(), Rule::ProjectDefault);
    Some(("preferences.default".to_owned(), selection))
}

/// Every entry for the agent type limits it, trusted or not.
fn with_limits(
    Selection { chain, rule }: Selection,
    config: &Config,
    call: &Call,
    project: Option<&ProjectConfig>,
) -> Route {
    let users_entry = config.rules.agent(&call.subagent_type);
    let projects_entries = ProjectConfig::files_of(project)
        .iter()
        .filter_map(|file| file.rules.agent(&call.subagent_type));
    // Another CLI cannot be an agent inside Claude Code.
    let has_cli = chain.cli_models().next().is_some();
    let mode = if has_cli {
        Mode::Process
    } else {
        users_entry.map_or_default(|entry| entry.mode)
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
