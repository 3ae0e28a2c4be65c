//! A scripted endpoint on loopback that records what it is sent.

use std::convert::Infallible;
use std::future::IntoFuture;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::Result;
use axum::body::Body;
use axum::extract::{ConnectInfo, DefaultBodyLimit, State};
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{AppendHeaders, IntoResponse, Response};
use axum::serve::ListenerExt;
use axum::{Json, Router};
use futures_util::stream::{self, Stream, StreamExt};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use super::gemini;
use super::script::{Reply, Request, clearance};
use crate::config::Api;
use crate::wire;

type Script = Arc<dyn Fn(&Request) -> Reply + Send + Sync>;

pub struct MockServer {
    pub url: String,
    shared: Arc<Shared>,
    runtime: Option<Runtime>,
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
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        listener.set_nonblocking(true)?;
        let url = format!("http://{}", listener.local_addr()?);
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()?;
        let _inside = runtime.enter();
        let listener = tokio::net::TcpListener::from_std(listener)?
            .tap_io(|stream| drop(stream.set_nodelay(true)));
        let routes = Router::new()
            .fallback(axum::routing::post(answer).get(list))
            .layer(DefaultBodyLimit::disable())
            .with_state(Arc::clone(&shared));
        runtime.spawn(
            axum::serve(
                listener,
                routes.into_make_service_with_connect_info::<SocketAddr>(),
            )
            .into_future(),
        );
        Ok(Self {
            url,
            shared,
            runtime: Some(runtime),
        })
    }

    pub fn script(&self, script: impl Fn(&Request) -> Reply + Send + Sync + 'static) {
        *self.shared.script.lock().expect("no panic holds this lock") = Arc::new(script);
    }

    /// Plays `replies` in order through each conversation, and stays on the last.
    pub fn play(&self, replies: impl IntoIterator<Item = Reply>) {
        let replies: Vec<_> = replies.into_iter().collect();
        self.script(move |request| replies[request.turn().min(replies.len() - 1)].clone());
    }

    /// Sets the entries of its list of models.
    pub fn lists(&self, models: impl IntoIterator<Item = Value>) {
        *self.shared.models.lock().expect("no panic holds this lock") =
            models.into_iter().collect();
    }

    pub fn requests(&self) -> Vec<Arc<Request>> {
        self.shared
            .requests
            .lock()
            .expect("no panic holds this lock")
            .clone()
    }

    /// Gives the requests so far and forgets them.
    pub fn take_requests(&self) -> Vec<Arc<Request>> {
        std::mem::take(
            &mut self
                .shared
                .requests
                .lock()
                .expect("no panic holds this lock"),
        )
    }

    /// How many [`Reply::Stalls`] answers still have a listener.
    pub fn stalled(&self) -> usize {
        Arc::strong_count(&self.shared.stalled) - 1
    }
}

impl Drop for MockServer {
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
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
        Json(json!({ "data": *shared.models.lock().expect("no panic holds this lock") })),
    )
}

async fn answer(
    State(shared): State<Arc<Shared>>,
    ConnectInfo(client): ConnectInfo<SocketAddr>,
    uri: Uri,
    headers: HeaderMap,
    raw: String,
) -> Response {
    let (at, path) = (Instant::now(), uri.path().to_owned());
    let body = serde_json::from_str(&raw).unwrap_or_default();
    let request = Arc::new(Request {
        at,
        path,
        headers,
        client_port: client.port(),
        raw,
        body,
    });
    if request.path.ends_with("/count_tokens") {
        return Json(json!({ "input_tokens": wire::estimate_tokens(&request.body) }))
            .into_response();
    }
    shared
        .requests
        .lock()
        .expect("no panic holds this lock")
        .push(Arc::clone(&request));
    let (script, given) = (
        Arc::clone(&shared.script.lock().expect("no panic holds this lock")),
        Arc::clone(&request),
    );
    let reply = tokio::task::spawn_blocking(move || script(&given)).await;
    let mut reply =
        reply.unwrap_or_else(|error| Reply::error(424, &format!("the script failed: {error}")));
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
    if request.is_gemini() {
        event_stream(stream::iter([gemini::response(&message)]))
    } else if request.body["stream"] == true {
        let done = (request.api() == Api::OpenaiChat).then(|| json!("[DONE]"));
        event_stream(stream::iter(
            Reply::events_in(request.api(), &message)
                .into_iter()
                .chain(done),
        ))
    } else {
        Json(Reply::whole_in(request.api(), &message)).into_response()
    }
}

fn event_stream(events: impl Stream<Item = Value> + Send + 'static) -> Response {
    let frame = |event: Value| match event {
        Value::String(word) => format!("data: {word}\n\n"),
        _ if event["type"].is_null() => format!("data: {event}\n\n"),
        _ => format!(
            "event: {}\ndata: {event}\n\n",
            event["type"].as_str().unwrap_or_default()
        ),
    };
    let frames = events.map(move |event| Ok::<_, Infallible>(frame(event)));
    (
        [("content-type", "text/event-stream")],
        Body::from_stream(frames),
    )
        .into_response()
}
