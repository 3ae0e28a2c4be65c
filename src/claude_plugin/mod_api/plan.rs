//! Deciding what becomes of an Agent call.

use std::sync::Arc;

use anyhow::{Result, bail};
use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Serialize};

use super::describe;
use super::limits::{Guards, Limits, RequestOptions, Session, claude_model_of};
use crate::claude_code::agents::Definition;
use crate::config::{Config, Mode, Model, ModelRef, THEN_NATIVE};
use crate::gateway::{self, Gateway};
use crate::routing::{self, Call, Found, Route};
use crate::runs::AgentCall;
use crate::store::OneTimeTokens;
use crate::text::one_line;
use crate::types::SessionId;

/// An `agent.spawn` event, with what the mod knows besides.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Spawn {
    #[serde(flatten)]
    call: Call,
    #[serde(flatten)]
    session: Session,
    parent_model: String,
    /// The limits on the agent that makes the call.
    #[serde(default)]
    parent: Limits,
    /// Set when an agent is continued, which keeps its model.
    resume: Option<Resume>,
    /// Set once an agent's requests have gone past the mod.
    is_blind: bool,
    /// Set while the user has relaying turned off.
    is_off: bool,
    /// Set for an Agent call of the main conversation, the only kind that can become a process run.
    main_call: Option<MainCall>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Resume {
    agent_id: SessionId,
}

/// The parts of an Agent call that only a process run needs.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct MainCall {
    #[serde(default)]
    permission_mode: String,
    description: String,
    prompt: String,
    isolation: Option<String>,
    background: bool,
}

/// What the mod does with an Agent call.
#[derive(Debug, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Plan {
    /// The agent runs on Claude.
    Native {
        /// `None` if Claude Code is left to choose.
        #[serde(skip_serializing_if = "Option::is_none")]
        model: Option<String>,
        guards: Guards,
        /// Why the route could not be applied.
        #[serde(skip_serializing_if = "Option::is_none")]
        problem: Option<String>,
        /// For the user: how it runs differently from what the config says.
        #[serde(skip_serializing_if = "Option::is_none")]
        remark: Option<String>,
    },
    /// The agent's model requests go to the gateway.
    Relay {
        model: String,
        guards: Guards,
        requests: Box<RequestOptions>,
        /// For the log, once the agent has an id.
        reason: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        remark: Option<String>,
    },
    /// The call has been stored for a process run, and `message` says how to start that.
    Refuse { message: String },
}

/// An agent that was planned to be relayed, and has started.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Started {
    agent_id: SessionId,
    model: String,
    /// The plan's reason, or why the agent has another model after all.
    reason: String,
}

/// Where the route sends a call, as things stand in this session.
enum Destination {
    /// The route leaves the call on Claude, on this model if it names one.
    Claude(Option<String>),
    /// The user has turned relaying off for the session.
    SwitchedOff,
    Inline {
        model: String,
        requests: Box<RequestOptions>,
    },
    ProcessRun {
        message: String,
    },
}

/// What has been found out about a call. It holds even if a later step fails.
#[derive(Default)]
struct Findings {
    limits: Limits,
    /// The Claude model that the agent would have if it were not relayed.
    claude_model: Option<String>,
    /// Where the route sends the agent, and why.
    reason: String,
    /// What the user is told once in a session.
    route_notes: Vec<String>,
    /// What the user is told of this call.
    remark: Option<String>,
}

pub async fn plan(State(gateway): State<Arc<Gateway>>, Json(spawn): Json<Spawn>) -> Json<Plan> {
    let mut findings = Findings {
        claude_model: spawn.call.model.clone(),
        ..Findings::default()
    };
    let destination = follow_route(&gateway, &spawn, &mut findings).await;
    log_destination(&spawn, &findings, &destination);

    let remark = match &destination {
        _ if spawn.resume.is_some() => findings.remark,
        Ok(Destination::SwitchedOff) => Some("relaying is off".to_owned()),
        Ok(Destination::Claude(_) | Destination::Inline { .. }) if !spawn.is_off => {
            take_remarks(&spawn, findings.remark, &findings.route_notes)
        }
        Ok(_) | Err(_) => findings.remark,
    };
    let model_on_claude = || {
        spawn
            .would_leave_claude(&gateway)
            .then(|| findings.claude_model.unwrap_or(spawn.session.model.clone()))
    };
    let guards = Guards::from(findings.limits.within(spawn.parent.clone()));
    Json(match destination {
        Ok(Destination::ProcessRun { message }) => Plan::Refuse { message },
        Ok(Destination::Inline { model, requests }) => Plan::Relay {
            model,
            guards,
            requests,
            reason: findings.reason,
            remark,
        },
        Ok(Destination::Claude(Some(model))) => Plan::Native {
            model: Some(model),
            guards,
            problem: None,
            remark,
        },
        Ok(Destination::Claude(None) | Destination::SwitchedOff) | Err(_) => Plan::Native {
            model: model_on_claude(),
            guards,
            problem: destination.as_ref().err().map(describe),
            remark,
        },
    })
}

/// Logs the route again, under the id by which `relay logs` finds the lines of the agent's run.
pub async fn log_start(Json(started): Json<Started>) -> Json<()> {
    let Started {
        agent_id,
        model,
        reason,
    } = started;
    tracing::info!(session = %agent_id, "the agent has started on {model}: {reason}");
    Json(())
}

fn log_destination(spawn: &Spawn, findings: &Findings, destination: &Result<Destination>) {
    let agent_type = &spawn.call.subagent_type;
    if let Some(Resume { agent_id }) = &spawn.resume {
        tracing::info!(session = %agent_id, "{agent_type} is continued, so it keeps its model");
        return;
    }
    let reason = &findings.reason;
    let line = match destination {
        Ok(Destination::Claude(_) | Destination::Inline { .. }) => reason.clone(),
        Ok(Destination::ProcessRun { .. }) => {
            format!("{reason}; the call is stored for a process run")
        }
        Ok(Destination::SwitchedOff) => {
            format!("{agent_type} stays on Claude, because relaying is off in this session")
        }
        Err(error) => format!("{agent_type} stays on Claude: {}", describe(error)),
    };
    let remark = findings.remark.as_deref();
    tracing::info!(caller = %spawn.session.id, remark, "{line}");
}

/// An error means that the route cannot be applied, and so the agent runs on Claude.
async fn follow_route(
    gateway: &Gateway,
    spawn: &Spawn,
    findings: &mut Findings,
) -> Result<Destination> {
    let Spawn { call, session, .. } = spawn;
    // A resumed agent on Claude goes on even under a broken config, and must keep its tool limit.
    let config = if spawn.resume.is_some() {
        gateway.config().usable()?
    } else {
        gateway.config().current()?
    };
    let found = routing::find(&config, call, &session.cwd)?;
    let route = &found.route;
    findings.limits.tools.clone_from(&route.tools);
    findings.claude_model = claude_model_of(call, &found, &config);
    findings.reason = route.explain(&call.subagent_type);
    findings.route_notes.clone_from(&route.notes);

    let Some(first) = route.chain.first_relayed() else {
        return Ok(Destination::Claude(None));
    };
    if spawn.is_off {
        return Ok(Destination::SwitchedOff);
    }
    let mut requests = RequestOptions::new(&found, findings.claude_model.as_deref(), session);
    findings.limits.load_policy(session, &mut requests)?;
    if let Some(obstacle) = route.obstacle(call).await {
        return Err(obstacle.into());
    }
    if let [only @ ModelRef::Cli(cli)] = route.chain.entries()
        && only.is_claudes_own()
    {
        // Claude Code's own subagent is on that login already.
        return Ok(Destination::Claude(cli.id.clone()));
    }

    let is_endpoint = matches!(first, ModelRef::Model(_));
    let can_be_inline = is_endpoint && !spawn.is_blind && routing::can_be_inline();
    if route.mode == Mode::Process || !can_be_inline {
        match spawn.store_for_process_run(&config, &found, first) {
            Ok(message) => return Ok(Destination::ProcessRun { message }),
            Err(problem) if can_be_inline => {
                findings.remark = Some(format!("inline, since {problem:#}"));
            }
            Err(problem) if is_endpoint => {
                return Err(problem.context("the mod cannot redirect requests in this session"));
            }
            Err(problem) => return Err(problem),
        }
    }
    gateway.search(&session.cwd).await?;
    gateway::check_folder(&session.cwd, &*gateway.mask(&config, None).await)?;
    Ok(inline_destination(route, requests))
}

fn inline_destination(route: &Route, requests: RequestOptions) -> Destination {
    let Some(first) = route.chain.first_model() else {
        return Destination::Claude(None);
    };
    let mut model = first.alias();
    if requests.native_model.is_some() {
        // The mod's `turn.step` hook is for the agents whose model is named so.
        model.push_str(THEN_NATIVE);
    }
    Destination::Inline {
        model,
        requests: Box::new(requests),
    }
}

/// Joins the remark with those of the route's notes that the session has not been told yet.
fn take_remarks(spawn: &Spawn, remark: Option<String>, route_notes: &[String]) -> Option<String> {
    let mut remarks = Vec::from_iter(remark);
    remarks.extend(OneTimeTokens::say_once(&spawn.session.id, route_notes));
    (!remarks.is_empty()).then(|| one_line(&remarks.join("; "), 1000))
}

impl Spawn {
    /// Whether Claude Code, left alone, would put the agent on one of relay's models. The child of
    /// a relayed agent inherits that model, passthrough list or not, and a file may name one.
    fn would_leave_claude(&self, gateway: &Gateway) -> bool {
        if self.call.fork {
            return false;
        }
        if Model::name_in(&self.parent_model).is_some() {
            return true;
        }
        let definition = Definition::find(&self.call.subagent_type, &self.session.cwd);
        let Some(model) = definition.as_ref().and_then(Definition::model) else {
            return false;
        };
        let config = gateway.config().usable().ok();
        routing::is_relays_model(model, config.as_deref())
    }

    /// Gives the words to refuse the call with, which name the command that runs it.
    fn store_for_process_run(
        &self,
        config: &Config,
        found: &Found,
        model: &ModelRef,
    ) -> Result<String> {
        let Some(call) = &self.main_call else {
            bail!("only the main conversation's calls can be process runs");
        };
        let call = AgentCall {
            session: &self.session.id,
            cwd: &self.session.cwd,
            permission_mode: &call.permission_mode,
            agent_type: &self.call.subagent_type,
            description: &call.description,
            prompt: &call.prompt,
            isolation: call.isolation.as_deref(),
            in_background: call.background,
        };
        call.store(config, found, model)
    }
}
