//! An Agent call in a session without the mod. It is stored, and refused with the command that runs
//! it.

use anyhow::Result;
use serde::Deserialize;

use super::{HookEvent, Response};
use crate::claude_code::settings::{self, Permissions};
use crate::config::Config;
use crate::os::environment;
use crate::routing::{self, Call};
use crate::runs::AgentCall;
use crate::store::OneTimeTokens;

#[derive(Default, Deserialize)]
#[serde(default)]
struct AgentInput<'a> {
    description: &'a str,
    prompt: &'a str,
    subagent_type: Option<&'a str>,
    model: Option<String>,
    name: Option<&'a str>,
    team_name: Option<&'a str>,
    isolation: Option<&'a str>,
    run_in_background: Option<bool>,
}

pub async fn respond(input: &HookEvent) -> Result<Response> {
    let has_mod = environment::text(environment::MOD_SESSION)
        .is_some_and(|session| session == input.session_id);
    if has_mod || environment::text(environment::RUN).is_some() {
        return Ok(Response::Nothing);
    }
    let agent = AgentInput::deserialize(&input.tool_input)?;
    let agent_type = agent.subagent_type.unwrap_or("general-purpose");
    let has_teams =
        agent.team_name.is_some() || environment::is_on("CLAUDE_CODE_EXPERIMENTAL_AGENT_TEAMS");
    let call = Call {
        subagent_type: agent_type.to_owned(),
        model: agent.model,
        is_teammate: agent.name.is_some() && has_teams && input.agent_id.is_none(),
        is_remote: agent.isolation == Some("remote"),
        fork: agent_type == "fork",
    };
    let config = Config::load()?;
    let found = routing::find(&config, &call, &input.cwd)?;
    let caller = &input.session_id;
    tracing::info!(caller, "{}", found.route.explain(agent_type));
    let Some(model) = found.route.chain.first_relayed() else {
        let news = OneTimeTokens::say_once(&input.session_id, &found.route.notes).join("; ");
        return Ok(if news.is_empty() {
            Response::Nothing
        } else {
            Response::Remark(format!("{agent_type} stays on Claude: {news}"))
        });
    };
    if has_permission_rule(agent_type, input) {
        tracing::info!(
            caller,
            "{agent_type} stays on Claude, since a permission rule is about it"
        );
        return Ok(Response::Nothing);
    }
    if let Some(obstacle) = found.route.obstacle(&call).await {
        return Err(obstacle.into());
    }
    let call = AgentCall {
        session: &input.session_id,
        cwd: &input.cwd,
        permission_mode: &input.permission_mode,
        agent_type,
        description: agent.description,
        prompt: agent.prompt,
        isolation: agent.isolation,
        // As with the Agent tool.
        in_background: agent.run_in_background.unwrap_or(true),
    };
    call.store(&config, &found, model).map(Response::deny)
}

/// The hook runs before Claude Code applies its rules, and must not be a way around one.
fn has_permission_rule(agent_type: &str, input: &HookEvent) -> bool {
    let Permissions { deny, ask, .. } = settings::all(&input.cwd).collect();
    let mut rules = deny
        .iter()
        .chain(&ask)
        .filter_map(|rule| rule.strip_prefix("Agent").or(rule.strip_prefix("Task")));
    rules.any(|rest| match rest.strip_circumfix('(', ')') {
        Some(named) => named.eq_ignore_ascii_case(agent_type) || named.contains(['*', ':']),
        None => rest.is_empty(),
    })
}
