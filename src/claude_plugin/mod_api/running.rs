//! Finding the limits of an agent that has started already: one that is resumed, a fork, or one
//! that the mod has forgotten.

use std::sync::Arc;

use anyhow::Result;
use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Serialize};

use super::limits::{Guards, Limits, RequestOptions, Session, claude_model_of};
use super::{Answer, describe, off_the_runtime};
use crate::config::{Mode, Tools};
use crate::error::UserError;
use crate::gateway::Gateway;
use crate::routing::{self, Call};
use crate::store::Store;
use crate::types::SessionId;

/// What the mod can find out about an agent that has started.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RunningAgent {
    agent_id: SessionId,
    #[serde(flatten)]
    call: Call,
    #[serde(flatten)]
    session: Session,
    /// Whether its requests go to relay.
    is_relayed: bool,
    #[serde(default)]
    parent: Limits,
}

/// The outcome of looking for a running agent's limits.
#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum FoundLimits {
    Found {
        guards: Guards,
        requests: Box<RequestOptions>,
    },
    /// `guards` has only the limits that were known before the problem.
    Failed { guards: Guards, problem: String },
}

/// The question which agent an id belongs to.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Recall {
    agent_id: SessionId,
}

/// What the store has of an agent that Claude Code does not list, such as a workflow's.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AgentIdentity {
    subagent_type: String,
    description: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    parent_agent_id: Option<SessionId>,
}

pub async fn limits(
    State(gateway): State<Arc<Gateway>>,
    Json(agent): Json<RunningAgent>,
) -> Json<FoundLimits> {
    let mut limits = Limits::default();
    let outcome = find_limits(&gateway, &agent, &mut limits);
    let guards = Guards::from(limits.within(agent.parent));
    let id = &agent.agent_id;
    match outcome {
        Ok(requests) => {
            tracing::info!(session = %id, "the agent's limits are read from the current config");
            let requests = Box::new(requests);
            Json(FoundLimits::Found { guards, requests })
        }
        Err(error) => {
            let problem = describe(&error);
            tracing::warn!(session = %id, "the agent's limits cannot be established: {problem}");
            Json(FoundLimits::Failed { guards, problem })
        }
    }
}

/// What has been put into `limits` holds even if a later step fails.
fn find_limits(
    gateway: &Gateway,
    agent: &RunningAgent,
    limits: &mut Limits,
) -> Result<RequestOptions> {
    let RunningAgent { call, session, .. } = agent;
    if call.subagent_type.is_empty() {
        let problem = "neither Claude Code nor relay's record says which type of agent it is";
        return Err(UserError::new(problem).hint("start a new agent").into());
    }
    let config = gateway.config().current()?;
    let found = routing::find(&config, call, &session.cwd)?;
    let claude_model = claude_model_of(call, &found, &config);
    let mut requests = RequestOptions::new(&found, claude_model.as_deref(), session);
    limits.tools = found.route.tools;
    if agent.is_relayed {
        // The route may say by now that this type is left alone, but this agent keeps its model.
        let entry = config.rules.agent(&call.subagent_type);
        let in_entry = entry.and_then(|entry| entry.tools.as_ref());
        limits.tools = Tools::within(limits.tools.as_ref(), in_entry);
        limits.load_policy(session, &mut requests)?;
    }
    Ok(requests)
}

/// Gives `None` for an agent that has never been relayed.
pub async fn recall(Json(question): Json<Recall>) -> Answer<Option<AgentIdentity>> {
    let identity = off_the_runtime(move || identity_in_store(&question.agent_id)).await?;
    Ok(Json(identity))
}

fn identity_in_store(agent: &SessionId) -> Result<Option<AgentIdentity>> {
    let store = Store::open()?;
    let latest = store.find_latest_run(agent)?;
    let Some(run) = latest.filter(|run| run.mode == Mode::Inline) else {
        return Ok(None);
    };
    let parent = match &run.parent {
        Some(id) => store.find_run(id)?,
        None => None,
    };
    Ok(Some(AgentIdentity {
        subagent_type: run.agent_type.unwrap_or_default(),
        description: run.title,
        parent_agent_id: parent.map(|parent| parent.session),
    }))
}
