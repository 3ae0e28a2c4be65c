//! The gateway's HTTP side: where it listens, whom it admits, and its routes.

use std::fmt::{Debug, Display};
use std::future::IntoFuture;
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use axum::body::{Body, Bytes, HttpBody};
use axum::extract::{DefaultBodyLimit, Request, State};
use axum::http::header::AUTHORIZATION;
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::middleware::{self, Next};
use axum::response::{AppendHeaders, IntoResponse, Response};
use axum::routing::post;
use axum::serve::{Listener, ListenerExt};
use axum::{Json, Router};
use futures_util::StreamExt;
use futures_util::future::join;
use http_body_util::Limited;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use subtle::ConstantTimeEq;
use tempfile::TempDir;
use tokio::net::{TcpListener, UnixListener};
use tokio::task::AbortHandle;
use tracing::warn;

use super::{Caller, Gateway, MAX_BODY, events, memory};
use crate::config::ModelRef;
use crate::text::ascii_json;
use crate::wire::{self, ApiError};

/// Names the inline agent or the process run that a request belongs to.
pub const AGENT_HEADER: &str = "x-relay-agent";
/// The run's [`crate::routing::RouteOptions`], as JSON.
pub const OPTIONS_HEADER: &str = "x-relay-terms";
/// The only tools that the agent may call, as a JSON list.
const TOOLS_HEADER: &str = "x-relay-tools";
/// What the mod knows of an inline run, for its record.
const RUN_HEADER: &str = "x-relay-run";
/// On a response: lines for the caller, as a JSON list.
const NOTES_HEADER: &str = "x-relay-notes";
/// On a response: the run's chain has come to `native`, so the request is the caller's to send to
/// Claude. The value is `step`, or `summary` for a compaction.
const NATIVE_HEADER: &str = "x-relay-native";

/// The address of a running gateway, with the token that it wants.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Address {
    pub url: String,
    pub token: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub socket: Option<PathBuf>,
}

/// A gateway's HTTP server. It listens until it is dropped.
pub struct Server {
    pub address: Address,
    task: AbortHandle,
    _socket_folder: Option<TempDir>,
}

impl Server {
    /// Serves on a free loopback port.
    pub async fn on_loopback(gateway: Arc<Gateway>) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))
            .await
            .context("cannot listen on loopback")?;
        let address = Address {
            url: format!("http://{}", listener.local_addr()?),
            token: new_token(),
            socket: None,
        };
        // Events are small, and Nagle's algorithm would hold them back.
        let listener = listener.tap_io(|connection| drop(connection.set_nodelay(true)));
        Ok(Self {
            task: serve(listener, gateway, Router::new(), &address),
            address,
            _socket_folder: None,
        })
    }

    /// Serves `extra` too, on a private socket, which no proxy setting can come between.
    pub fn on_socket(gateway: Arc<Gateway>, extra: Router<Arc<Gateway>>) -> Result<Self> {
        let folder = crate::os::files::socket_folder()?;
        let socket = folder.path().join("gateway");
        let listener = UnixListener::bind(&socket)
            .with_context(|| format!("cannot listen on {}", socket.display()))?;
        let address = Address {
            url: "http://relay".into(),
            token: new_token(),
            socket: Some(socket),
        };
        Ok(Self {
            task: serve(listener, gateway, extra, &address),
            address,
            _socket_folder: Some(folder),
        })
    }

    /// Whether its socket has been deleted, as a cleaner of temporary files may do.
    pub fn has_lost_socket(&self) -> bool {
        self.address
            .socket
            .as_ref()
            .is_some_and(|socket| !socket.exists())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.task.abort();
    }
}

pub fn new_token() -> String {
    format!("relay-{}", uuid::Uuid::new_v4().simple())
}

fn serve(
    listener: impl Listener<Addr: Debug>,
    gateway: Arc<Gateway>,
    extra: Router<Arc<Gateway>>,
    address: &Address,
) -> AbortHandle {
    let memory = memory::manage(Arc::clone(&gateway.activity));
    let routes = extra
        .route("/v1/messages", post(messages))
        .route("/v1/messages/count_tokens", post(count_tokens))
        .fallback(async || ApiError::new(404, "the gateway serves POST /v1/messages"))
        .layer(DefaultBodyLimit::max(MAX_BODY));
    let routes = behind_token(routes, &address.token).with_state(gateway);
    tokio::spawn(join(axum::serve(listener, routes).into_future(), memory)).abort_handle()
}

pub fn behind_token<S: Clone + Send + Sync + 'static>(routes: Router<S>, token: &str) -> Router<S> {
    routes.layer(middleware::from_fn_with_state(
        Arc::<str>::from(token),
        admit,
    ))
}

async fn admit(State(token): State<Arc<str>>, request: Request, next: Next) -> Response {
    if carries(request.headers(), &token) {
        return next.run(request).await;
    }
    ApiError::new(
        401,
        "send the token that relay printed, in `x-api-key` or as a bearer token",
    )
    .into_response()
}

fn carries(headers: &HeaderMap, token: &str) -> bool {
    let header = |name| headers.get(name).map(HeaderValue::as_bytes);
    let bearer = header(AUTHORIZATION.as_str()).and_then(|value| value.strip_prefix(b"Bearer "));
    [bearer, header("x-api-key")]
        .into_iter()
        .flatten()
        .any(|given| given.ct_eq(token.as_bytes()).into())
}

async fn messages(
    State(gateway): State<Arc<Gateway>>,
    headers: HeaderMap,
    body: Body,
) -> Result<Response, ApiError> {
    let caller = caller_in(&headers).map_err(logged)?;
    let span = caller.span();
    let accepted = read(body)
        .await
        .and_then(|request| gateway.accept(request, caller));
    let exchange = accepted.map_err(|error| span.in_scope(|| logged(error)))?;
    let run_state = Arc::clone(&exchange.run_state);
    let request_kind = if exchange.is_summary {
        "summary"
    } else {
        "step"
    };
    let response = if exchange.streams {
        events::respond(exchange).await
    } else {
        let outcome = exchange.answer(None).await;
        outcome.map(|answer| Json(answer.message)).into_response()
    };

    let mut added = Vec::new();
    let notes = run_state.take_notes();
    if !notes.is_empty() {
        added.push((NOTES_HEADER, ascii_json(&notes)));
    }
    if !response.status().is_success()
        && matches!(run_state.current(), ModelRef::Native)
        && !run_state.stop.is_cancelled()
    {
        added.push((NATIVE_HEADER, request_kind.to_owned()));
    }
    Ok((AppendHeaders(added), response).into_response())
}

fn logged(error: ApiError) -> ApiError {
    warn!("the gateway refused a request: {}", error.message);
    error
}

/// Reads relay's own headers. One that cannot be read must not pass for no limit: even the agent's
/// id is a limit, since a run's budget is counted by it.
fn caller_in(headers: &HeaderMap) -> Result<Caller, ApiError> {
    Ok(Caller {
        agent: text_in(headers, AGENT_HEADER)?.map(str::to_owned),
        options: json_in(headers, OPTIONS_HEADER)?.unwrap_or_default(),
        tools: json_in(headers, TOOLS_HEADER)?,
        details: text_in(headers, RUN_HEADER)?.map(str::to_owned),
    })
}

fn text_in<'a>(headers: &'a HeaderMap, name: &str) -> Result<Option<&'a str>, ApiError> {
    let mut values = headers.get_all(name).into_iter();
    let Some(value) = values.next() else {
        return Ok(None);
    };
    if values.next().is_some() {
        return Err(unreadable(name, "it is given twice"));
    }
    match str::from_utf8(value.as_bytes()) {
        Ok(text) => Ok(Some(text)),
        Err(error) => Err(unreadable(name, error)),
    }
}

fn json_in<T: DeserializeOwned>(headers: &HeaderMap, name: &str) -> Result<Option<T>, ApiError> {
    let parsed = text_in(headers, name)?.map(serde_json::from_str);
    parsed.transpose().map_err(|error| unreadable(name, error))
}

fn unreadable(header: &str, cause: impl Display) -> ApiError {
    let message = format!(
        "the limits in the header `{header}` cannot be read ({cause}); \
         if relay has been updated, start the agent or the run again"
    );
    // With 400, Claude Code would send the request three more times.
    ApiError::new(424, message)
}

/// Few endpoints can count, and none in the OpenAI dialects, so this is always an estimate.
async fn count_tokens(body: Body) -> Result<Json<Value>, ApiError> {
    let request = wire::parse(&read(body).await?)?;
    let tokens = wire::estimate_tokens(&request.into());
    Ok(Json(json!({ "input_tokens": tokens })))
}

async fn read(body: Body) -> Result<Bytes, ApiError> {
    let too_large = || {
        ApiError::new(
            413,
            "the request is over the limit of 64 MB; compact the conversation",
        )
    };
    let declared = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
    if declared > MAX_BODY {
        return Err(too_large());
    }
    // Not `to_bytes`, which keeps every chunk until it has copied them all.
    let mut bytes = Vec::with_capacity(declared);
    let mut chunks = Body::new(Limited::new(body, MAX_BODY)).into_data_stream();
    while let Some(chunk) = chunks.next().await {
        bytes.extend_from_slice(&chunk.map_err(|_| too_large())?);
    }
    Ok(bytes.into())
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.status).unwrap_or(StatusCode::BAD_GATEWAY);
        // The gateway has done the retrying. Claude Code's own would take three minutes more.
        (status, [("x-should-retry", "false")], Json(self.to_json())).into_response()
    }
}
