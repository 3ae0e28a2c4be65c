//! A scripted endpoint on loopback that records what it is sent.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::Result;
use axum::body::Body;
use axum::extract::{ConnectInfo, State};
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{AppendHeaders, IntoResponse, Response};
use axum::{Json, Router};
use futures_util::stream::{self, StreamExt};
use serde_json::{Value, json};
use task_relay::config::Api;
use task_relay::demo::LoopbackServer;
use task_relay::demo::messages::{self, event_stream};

use crate::reply::clearance;
use crate::{Reply, Request, gemini};

type Script = Arc<dyn Fn(&Request) -> Reply + Send + Sync>;

/// A scripted endpoint, which answers each request in that request's dialect.
pub struct MockServer {
    pub url: String,
    shared: Arc<Shared>,
    _server: LoopbackServer,
}

struct Shared {
    script: Mutex<Script>,
    requests: Mutex<Vec<Arc<Request>>>,
    models: Mutex<Vec<Value>>,
    /// Each stalled answer holds a clone for as long as its caller listens.
    stalled: Arc<()>,
}

impl MockServer {
    /// A script may block: each request has a thread.
    pub fn start(script: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Result<Self> {
        let shared = Arc::new(Shared {
            script: Mutex::new(Arc::new(script)),
            requests: Mutex::default(),
            models: Mutex::default(),
            stalled: Arc::default(),
        });
        let routes = Router::new()
            .fallback(axum::routing::post(answer).get(list))
            .with_state(Arc::clone(&shared));
        let server = LoopbackServer::start(routes)?;
        Ok(Self {
            url: server.url.clone(),
            shared,
            _server: server,
        })
    }

    pub fn script(&self, script: impl Fn(&Request) -> Reply + Send + Sync + 'static) {
        *self.shared.script.lock().unwrap() = Arc::new(script);
    }

    /// Plays `replies` in order through each conversation, and stays on the last.
    pub fn play(&self, replies: impl IntoIterator<Item = Reply>) {
        let replies: Vec<_> = replies.into_iter().collect();
        self.script(move |request| replies[request.turn().min(replies.len() - 1)].clone());
    }

    /// Sets the entries of its list of models.
    pub fn lists(&self, models: impl IntoIterator<Item = Value>) {
        *self.shared.models.lock().unwrap() = models.into_iter().collect();
    }

    pub fn requests(&self) -> Vec<Arc<Request>> {
        self.shared.requests.lock().unwrap().clone()
    }

    /// Gives the requests so far and forgets them.
    pub fn take_requests(&self) -> Vec<Arc<Request>> {
        std::mem::take(&mut self.shared.requests.lock().unwrap())
    }

    /// How many [`Reply::Stalls`] answers still have a listener.
    pub fn stalled(&self) -> usize {
        Arc::strong_count(&self.shared.stalled) - 1
    }
}

async fn list(State(shared): State<Arc<Shared>>, headers: HeaderMap) -> (StatusCode, Json<Value>) {
    // Codex tries a WebSocket first, and takes this to mean that there is none.
    let status = if headers.contains_key("upgrade") {
        StatusCode::UPGRADE_REQUIRED
    } else {
        StatusCode::OK
    };
    (
        status,
        Json(json!({ "data": *shared.models.lock().unwrap() })),
    )
}

async fn answer(
    State(shared): State<Arc<Shared>>,
    ConnectInfo(client): ConnectInfo<SocketAddr>,
    uri: Uri,
    headers: HeaderMap,
    raw: String,
) -> Response {
    let request = Arc::new(Request {
        at: Instant::now(),
        path: uri.path().to_owned(),
        headers,
        client_port: client.port(),
        body: serde_json::from_str(&raw).unwrap_or_default(),
        raw,
    });
    if request.path.ends_with("/count_tokens") {
        return Json(messages::token_count(&request.body)).into_response();
    }
    shared.requests.lock().unwrap().push(Arc::clone(&request));
    let script = Arc::clone(&shared.script.lock().unwrap());
    let given = Arc::clone(&request);
    let mut reply = tokio::task::spawn_blocking(move || script(&given))
        .await
        .unwrap_or_else(|error| Reply::error(424, &format!("the script failed: {error}")));
    let message = loop {
        match reply {
            Reply::After(pause, later) => {
                tokio::time::sleep(pause).await;
                reply = *later;
            }
            Reply::Blocks(blocks) => break Reply::message(&request, blocks),
            Reply::Cleared(blocks) => {
                let verdicts = clearance(&blocks);
                let mut message = Reply::message(&request, blocks);
                message["safeguard_results"] = verdicts;
                break message;
            }
            Reply::Http {
                status,
                headers,
                body,
            } => {
                let status = StatusCode::from_u16(status).unwrap_or(StatusCode::IM_A_TEAPOT);
                return (status, AppendHeaders(headers), Body::from(body)).into_response();
            }
            Reply::Events(events) => return event_stream(stream::iter(events)),
            Reply::Stalls(events) => {
                let pings = stream::unfold(Arc::clone(&shared.stalled), async |listening| {
                    tokio::time::sleep(Duration::from_millis(100)).await;
                    Some((json!({ "type": "ping" }), listening))
                });
                return event_stream(stream::iter(events).chain(pings));
            }
        }
    };
    deliver(&message, &request)
}

/// Sends a message in the dialect and the form that the request asks for.
fn deliver(message: &Value, request: &Request) -> Response {
    if request.is_gemini() {
        return event_stream(stream::iter([gemini::response(message)]));
    }
    if request.body["stream"] != true {
        return Json(Reply::whole_in(request.api(), message)).into_response();
    }
    let mut events = Reply::events_in(request.api(), message);
    if request.api() == Api::OpenaiChat {
        events.push(json!("[DONE]"));
    }
    event_stream(stream::iter(events))
}
