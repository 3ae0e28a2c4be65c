//! The Rust half of the mod. The mod asks over the gateway's socket, and the decisions are made
//! here. `hooks/protocol.ts` has the same types.
//!
//! An agent's life goes through these modules in turn:
//!
//! 1. [`plan`] decides where an Agent call goes, and within which [`limits`];
//! 2. its model requests go to the gateway's `/v1/messages`, and the first of them starts its run;
//! 3. [`check`] rules on its tool calls, and [`search`] runs its Glob and Grep;
//! 4. [`turn`] records what was denied, and ends the run.
//!
//! The mod keeps each agent's limits and sends them with each question, so that a new gateway can
//! take over. If the mod has lost them too, [`running`] finds them again.

mod check;
mod denial;
mod limits;
mod pane;
mod parts;
mod plan;
mod running;
mod search;
mod turn;
mod view;

use std::sync::{Arc, Mutex};

use anyhow::Result;
use axum::routing::post;
use axum::{Extension, Json, Router, middleware};

use self::parts::Parts;
use self::view::Viewer;
use crate::gateway::Gateway;
use crate::runs::Recorder;
use crate::text::one_line;
use crate::types::SessionId;
use crate::wire::ApiError;

/// The answer to one of the mod's questions.
type Answer<T> = Result<Json<T>, ApiError>;

/// What the gateway of one Claude Code session serves besides its models.
pub fn routes(recorder: Recorder) -> Router<Arc<Gateway>> {
    Router::new()
        .route("/mod/plan", post(plan::plan))
        .route("/mod/started", post(plan::log_start))
        .route("/mod/limits", post(running::limits))
        .route("/mod/recall", post(running::recall))
        .route("/mod/check", post(check::check))
        .route("/mod/before-run", post(check::before_run))
        .route("/mod/withheld", post(check::log_withheld))
        .route("/mod/search/files", post(search::files))
        .route("/mod/search/report", post(search::report))
        .route("/mod/take-over", post(turn::take_over))
        .route("/mod/not-run", post(turn::not_run))
        .route("/mod/end", post(turn::end))
        .route("/mod/view", post(view::view))
        .layer(middleware::from_fn(parts::join))
        .route("/mod/part", post(parts::keep))
        .layer(Extension(Parts::default()))
        .layer(Extension(recorder))
        .layer(Extension(Arc::new(Mutex::new(Viewer::new()))))
}

/// Does work on another thread, so that a long search or a busy store holds up no agent's stream.
async fn off_the_runtime<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T, ApiError> {
    let outcome = tokio::task::spawn_blocking(work)
        .await
        .map_err(internal_error)?;
    outcome.map_err(|error| ApiError::new(400, format!("{error:#}")))
}

fn internal_error(error: impl Into<anyhow::Error>) -> ApiError {
    ApiError::new(500, format!("{:#}", error.into()))
}

/// An error with its causes, as a line for the user.
fn describe(error: &anyhow::Error) -> String {
    one_line(&format!("{error:#}"), 600)
}

/// The span that files the log's lines under an agent, and so under its runs.
fn span_for(agent: Option<&SessionId>) -> tracing::Span {
    tracing::info_span!("agent", session = agent.map(tracing::field::display))
}
