//! The limits of an agent that is on its model already: one that is resumed, a fork, or one that the mod has forgotten.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Serialize};

use super::{Limits, Plan, off_the_runtime};
use crate::claude_code::settings::Permissions;
use crate::config::{Mode, Tools};
use crate::error::UserError;
use crate::gateway::Gateway;
use crate::routing::{self, Call};
use crate::store::Store;
use crate::text::one_line;
use crate::types::SessionId;
use crate::wire::ApiError;

/// What the mod can find out about an agent that has started.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Running {
    #[serde(flatten)]
    call: Call,
    /// Whether its requests go to relay.
    is_relayed: bool,
    cwd: PathBuf,
    session_model: String,
    #[serde(default)]
    permissions: Permissions,
    parent: Limits,
}

/// What the store has of an agent that Claude Code does not list, such as a workflow's.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Recalled {
    subagent_type: String,
    description: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    parent_agent_id: Option<SessionId>,
}

/// A `problem` in the answer means that the limits could not be established.
pub async fn limits(State(gateway): State<Arc<Gateway>>, Json(agent): Json<Running>) -> Json<Plan> {
    let mut plan = Plan {
        claude_model: agent.call.model.clone(),
        ..Plan::default()
    };
    if let Err(error) = find_limits(&mut plan, &gateway, &agent) {
        plan.problem = Some(one_line(&format!("{error:#}"), 600));
    }
    plan.keep_within(agent.parent);
    Json(plan)
}

fn find_limits(plan: &mut Plan, gateway: &Gateway, agent: &Running) -> Result<()> {
    let agent_type = &agent.call.subagent_type;
    if agent_type.is_empty() {
        let unknown =
            UserError::new("neither Claude Code nor relay's record says which type of agent it is");
        return Err(unknown.hint("start a new agent").into());
    }
    let config = gateway.catalog().current()?;
    let found = routing::find(&config, &agent.call, &agent.cwd)?;
    plan.take_terms(&found, &config, &agent.session_model);
    if agent.is_relayed {
        // The route may say by now that this type is left alone, but this agent stays on its model.
        let written = config
            .rules
            .agent(agent_type)
            .and_then(|entry| entry.tools.as_ref());
        plan.tools = Tools::within(plan.tools.as_ref(), written);
        plan.take_policy(&agent.cwd, &agent.permissions)?;
    }
    Ok(())
}

/// Takes an agent's id. `None` for one that has never been relayed.
pub async fn recall(Json(agent): Json<SessionId>) -> Result<Json<Option<Recalled>>, ApiError> {
    off_the_runtime(move || {
        let store = Store::open()?;
        let Some(run) = store
            .find_latest_run(&agent)?
            .filter(|run| run.mode == Mode::Inline)
        else {
            return Ok(None);
        };
        let parent = run
            .parent
            .map(|id| store.find_run(&id))
            .transpose()?
            .flatten();
        Ok(Some(Recalled {
            subagent_type: run.agent_type.unwrap_or_default(),
            description: run.title,
            parent_agent_id: parent.map(|parent| parent.session),
        }))
    })
    .await
}
