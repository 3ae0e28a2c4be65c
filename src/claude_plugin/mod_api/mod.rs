//! The mod's other half: it asks over the gateway's socket, and every decision is made here.

mod check;
mod denial;
mod pane;
mod parts;
mod running;
mod turn;
mod view;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Result, anyhow};
use axum::extract::State;
use axum::routing::post;
use axum::{Extension, Json, Router, middleware};
use serde::{Deserialize, Serialize, Serializer};

use self::check::{Bounds, Verdict};
use self::parts::Parts;
use self::view::{Look, View, Viewer};
use crate::claude_code::agents::Definition;
use crate::claude_code::rules;
use crate::claude_code::settings::Permissions;
use crate::config::{Backend, CliModel, Config, Mode, Model, ModelRef, NATIVE, THEN_NATIVE, Tools};
use crate::gateway::{self, Gateway, RouteOptions};
use crate::os::process;
use crate::permissions::policy::Policy;
use crate::routing::{self, Call, Found};
use crate::runs::{AgentCall, Recorder};
use crate::search::Search;
use crate::secrets;
use crate::store::OneTimeTokens;
use crate::text::{ascii_json, one_line};
use crate::wire::ApiError;

/// What the gateway of one Claude Code session serves besides its models.
pub fn routes(recorder: Recorder) -> Router<Arc<Gateway>> {
    Router::new()
        .route("/mod/plan", post(plan))
        .route("/mod/check", post(check))
        .route("/mod/guard", post(guard))
        .route("/mod/limits", post(running::limits))
        .route("/mod/recall", post(running::recall))
        .route("/mod/take-over", post(turn::take_over))
        .route("/mod/not-run", post(turn::not_run))
        .route("/mod/end", post(turn::end))
        .route("/mod/view", post(view))
        .route("/mod/search/files", post(search_files))
        .route("/mod/search/report", post(search_report))
        .layer(middleware::from_fn(parts::join))
        .route("/mod/part", post(parts::keep))
        .layer(Extension(Parts::default()))
        .layer(Extension(recorder))
        .layer(Extension(Arc::new(Mutex::new(Viewer::new()))))
}

/// An `agent.spawn` event, with what the mod knows besides.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spawn {
    #[serde(flatten)]
    call: Call,
    cwd: PathBuf,
    parent_model: String,
    /// The main conversation's model.
    session_model: String,
    /// From the session's settings, which include those of `--settings`.
    #[serde(default)]
    permissions: Permissions,
    /// The limits on the agent that makes the call.
    #[serde(default)]
    parent: Limits,
    /// Set when an agent is continued, which keeps its model.
    resume: Option<serde::de::IgnoredAny>,
    /// Set once an agent's requests have gone past the mod.
    is_blind: bool,
    /// Set while the user has relaying turned off.
    is_off: bool,
    /// Set for an Agent call of the main conversation, the only kind that can become a process run.
    main_call: Option<MainCall>,
}

/// What an agent is held to, and hands on to its own subagents.
#[derive(Debug, Default, Deserialize)]
struct Limits {
    tools: Option<Tools>,
    bounds: Option<Bounds>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct MainCall {
    session: String,
    #[serde(default)]
    permission_mode: String,
    description: String,
    prompt: String,
    isolation: Option<String>,
    background: bool,
}

/// What the mod does with an agent. `hooks/gateway.ts` has the same type.
#[derive(Debug, Default, Serialize)]
struct Plan {
    /// The model to start it on, unless it is left alone.
    #[serde(skip_serializing_if = "Option::is_none")]
    model: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tools: Option<Tools>,
    #[serde(skip_serializing_if = "Option::is_none")]
    bounds: Option<Bounds>,
    /// For `x-relay-terms`.
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "as_header")]
    terms: Option<RouteOptions>,
    /// The Claude model to go on with, if its chain has `native`.
    #[serde(skip_serializing_if = "Option::is_none")]
    native: Option<String>,
    /// Set if the call is to be refused with these words, since it has been stored for a process run.
    #[serde(skip_serializing_if = "Option::is_none")]
    refusal: Option<String>,
    /// Why the route could not be applied.
    #[serde(skip_serializing_if = "Option::is_none")]
    problem: Option<String>,
    /// How it runs differently from what the config says.
    #[serde(skip_serializing_if = "Option::is_none")]
    remark: Option<String>,
    /// The Claude model that it would have if it were not relayed.
    #[serde(skip)]
    claude_model: Option<String>,
    /// The route's notes.
    #[serde(skip)]
    notes: Vec<String>,
}

fn as_header<S: Serializer>(
    terms: &Option<RouteOptions>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&ascii_json(terms))
}

async fn plan(State(gateway): State<Arc<Gateway>>, Json(spawn): Json<Spawn>) -> Json<Plan> {
    let mut plan = Plan {
        claude_model: spawn.call.model.clone(),
        ..Plan::default()
    };
    if let Err(error) = plan.follow_route(&gateway, &spawn).await {
        plan.problem = Some(one_line(&format!("{error:#}"), 600));
    }
    plan.add_remarks(&spawn);
    // Left alone, the child of a relayed agent would inherit the external model, passthrough list or not.
    // So would an agent whose file names one.
    let would_leave_claude =
        || Model::name_in(&spawn.parent_model).is_some() || spawn.names_relays_model(&gateway);
    if plan.model.is_none() && !spawn.call.fork && would_leave_claude() {
        plan.model = Some(plan.claude_model.take().unwrap_or(spawn.session_model));
    }
    plan.keep_within(spawn.parent);
    Json(plan)
}

impl Plan {
    /// Takes what holds for the agent's requests, whichever model it is on.
    fn take_terms(&mut self, found: &Found, config: &Config, session_model: &str) {
        let in_file = found.definition.as_ref().and_then(Definition::model);
        let in_file = in_file.filter(|model| !routing::is_relays_model(model, Some(config)));
        self.claude_model = self.claude_model.take().or(in_file.map(Into::into));
        let terms = found.terms();
        self.tools.clone_from(&found.route.tools);
        if terms.fallbacks.iter().any(|name| name == NATIVE) {
            let own = self
                .claude_model
                .clone()
                .filter(|model| model != "inherit" && Model::name_in(model).is_none());
            self.native = Some(own.unwrap_or_else(|| session_model.to_owned()));
        }
        self.terms = Some(terms);
    }

    /// Takes the rules that hold for a relayed agent in `cwd`.
    fn take_policy(&mut self, cwd: &Path, in_settings: &Permissions) -> Result<()> {
        let policy = Policy::load(cwd)?;
        if let Some(terms) = &mut self.terms {
            let mut of_session = in_settings.clone();
            // A mod is not told of `--disallowedTools`.
            of_session
                .deny
                .extend(rules::denied_by_arguments(process::parent_arguments()));
            terms.read_rules = policy.read_rules(cwd, of_session);
        }
        self.bounds = Bounds::of(policy, cwd);
        Ok(())
    }

    /// Adds the limits of its parent, which could otherwise get round them through a subagent on Claude.
    fn keep_within(&mut self, parent: Limits) {
        self.tools =
            Tools::within(self.tools.as_ref(), parent.tools.as_ref()).map(Tools::with_essentials);
        self.bounds = Bounds::within(self.bounds.take(), parent.bounds);
    }

    async fn follow_route(&mut self, gateway: &Gateway, spawn: &Spawn) -> Result<()> {
        // A resumed agent on Claude goes on even under a broken config, so it must keep its tool limit.
        let config = if spawn.resume.is_some() {
            gateway.catalog().usable()?
        } else {
            gateway.catalog().current()?
        };
        let found = routing::find(&config, &spawn.call, &spawn.cwd)?;
        let route = &found.route;
        self.notes.clone_from(&route.notes);
        self.take_terms(&found, &config, &spawn.session_model);
        let Some(first) = route.chain.first_relayed() else {
            return Ok(());
        };
        if spawn.is_off {
            self.remark = spawn.resume.is_none().then(|| "relaying is off".into());
            return Ok(());
        }
        self.take_policy(&spawn.cwd, &spawn.permissions)?;
        if let Some(obstacle) = route.obstacle(&spawn.call).await {
            return Err(obstacle.into());
        }
        if let [
            ModelRef::Cli(CliModel {
                backend: Backend::Claude,
                id,
                ..
            }),
        ] = route.chain.choices()
        {
            // Claude Code's own subagent is on that login already.
            self.model.clone_from(id);
            return Ok(());
        }
        let can_be_inline =
            !spawn.is_blind && routing::can_be_inline() && matches!(first, ModelRef::Model(_));
        if route.mode == Mode::Process || !can_be_inline {
            let stored = spawn
                .as_agent_call()
                .map(|call| call.store(&config, &found, first));
            match stored.unwrap_or_else(|| {
                Err(anyhow!(
                    "only the main conversation's calls can be process runs"
                ))
            }) {
                Ok(refusal) => {
                    self.refusal = Some(refusal);
                    return Ok(());
                }
                Err(problem) if can_be_inline => {
                    self.remark = Some(format!("inline, since {problem:#}"))
                }
                Err(problem) if matches!(first, ModelRef::Cli(_)) => return Err(problem),
                Err(problem) => {
                    return Err(problem.context("the mod cannot redirect requests in this session"));
                }
            }
        }
        gateway.search(&spawn.cwd).await?;
        gateway::check_folder(&spawn.cwd, &*gateway.mask(&config, None).await)?;
        let suffix = if self.native.is_some() {
            THEN_NATIVE
        } else {
            ""
        };
        self.model = route
            .chain
            .first_model()
            .map(|model| model.alias() + suffix);
        Ok(())
    }

    /// A session is told each of the route's notes once. A process run has them among its own.
    fn add_remarks(&mut self, spawn: &Spawn) {
        if self.refusal.is_some()
            || self.problem.is_some()
            || spawn.resume.is_some()
            || spawn.is_off
        {
            return;
        }
        // Only the main conversation's calls name their session, but each session has a gateway of its own.
        let session = spawn
            .main_call
            .as_ref()
            .map_or_else(|| std::process::id().to_string(), |it| it.session.clone());
        let remarks: Vec<_> = self
            .remark
            .take()
            .into_iter()
            .chain(OneTimeTokens::say_once(&session, &self.notes))
            .collect();
        self.remark = (!remarks.is_empty()).then(|| one_line(&remarks.join("; "), 1000));
    }
}

impl Spawn {
    fn names_relays_model(&self, gateway: &Gateway) -> bool {
        let definition = Definition::find(&self.call.subagent_type, &self.cwd);
        let model = definition.as_ref().and_then(Definition::model);
        model.is_some_and(|model| {
            routing::is_relays_model(model, gateway.catalog().usable().ok().as_deref())
        })
    }

    fn as_agent_call(&self) -> Option<AgentCall<'_>> {
        let call = self.main_call.as_ref()?;
        Some(AgentCall {
            session: &call.session,
            cwd: &self.cwd,
            permission_mode: &call.permission_mode,
            agent_type: &self.call.subagent_type,
            description: &call.description,
            prompt: &call.prompt,
            isolation: call.isolation.as_deref(),
            in_background: call.background,
        })
    }
}

async fn check(
    Json((bounds, calls)): Json<(Bounds, Vec<check::Call>)>,
) -> Json<Vec<Option<Verdict>>> {
    Json(calls.iter().map(|call| bounds.check(call)).collect())
}

/// Gives the reason why a relayed agent's call would lose a secret, if it would.
async fn guard(
    State(gateway): State<Arc<Gateway>>,
    Json((call, cwd)): Json<(check::Call, PathBuf)>,
) -> Result<Json<Option<String>>, ApiError> {
    let config = gateway
        .catalog()
        .usable()
        .map_err(|error| ApiError::new(500, format!("{error:#}")))?;
    off_the_runtime(move || {
        let known = gateway.secrets();
        Ok(secrets::objection(
            &call.tool,
            &call.input,
            &cwd,
            known,
            || known.mask(&config.sent_secrets),
        ))
    })
    .await
}

async fn view(
    State(gateway): State<Arc<Gateway>>,
    Extension(viewer): Extension<Arc<Mutex<Viewer>>>,
    Json(look): Json<Look>,
) -> Result<Json<View>, ApiError> {
    off_the_runtime(move || {
        Ok(viewer
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .view(&gateway, &look))
    })
    .await
}

async fn search_files(Json(search): Json<Search>) -> Result<Json<Vec<PathBuf>>, ApiError> {
    off_the_runtime(move || search.files()).await
}

async fn search_report(
    Json((search, files)): Json<(Search, Vec<PathBuf>)>,
) -> Result<Json<String>, ApiError> {
    off_the_runtime(move || search.report(&files)).await
}

/// A long search or a busy store must not hold up other agents' streams.
async fn off_the_runtime<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<Json<T>, ApiError> {
    let outcome = tokio::task::spawn_blocking(work)
        .await
        .map_err(|error| ApiError::new(500, error))?;
    outcome
        .map(Json)
        .map_err(|error| ApiError::new(400, format!("{error:#}")))
}
