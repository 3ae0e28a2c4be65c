//! A model on loopback that answers by a script, and notes each request.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use anyhow::Result;
use axum::extract::State;
use axum::http::{HeaderMap, Uri};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router, routing};
use futures_util::stream;
use serde_json::Value;

use super::{LoopbackServer, messages};

/// What the demo needs to know of a request.
#[derive(Clone)]
pub struct Request {
    pub at: Instant,
    pub bytes: usize,
    pub is_from_subagent: bool,
    /// The text of each tool result so far. A script makes one call in each step.
    pub results: Vec<String>,
}

/// An endpoint in the Messages dialect, whose script answers each request with one block.
pub struct ScriptedModel {
    server: LoopbackServer,
    shared: Arc<Shared>,
}

struct Shared {
    script: Box<dyn Fn(&Request) -> Value + Send + Sync>,
    requests: Mutex<Vec<Request>>,
}

impl ScriptedModel {
    pub fn start(script: impl Fn(&Request) -> Value + Send + Sync + 'static) -> Result<Self> {
        let shared = Arc::new(Shared {
            script: Box::new(script),
            requests: Mutex::default(),
        });
        let routes = Router::new()
            .fallback(routing::post(answer).get(async || ()))
            .with_state(Arc::clone(&shared));
        Ok(Self {
            server: LoopbackServer::start(routes)?,
            shared,
        })
    }

    pub fn url(&self) -> &str {
        &self.server.url
    }

    pub fn requests(&self) -> Vec<Request> {
        self.shared.requests().clone()
    }
}

impl Shared {
    fn requests(&self) -> MutexGuard<'_, Vec<Request>> {
        self.requests.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

async fn answer(
    State(shared): State<Arc<Shared>>,
    uri: Uri,
    headers: HeaderMap,
    raw: String,
) -> Response {
    let body: Value = serde_json::from_str(&raw).unwrap_or_default();
    if uri.path().ends_with("/count_tokens") {
        return Json(messages::token_count(&body)).into_response();
    }
    let request = Request {
        at: Instant::now(),
        bytes: raw.len(),
        is_from_subagent: headers.contains_key(messages::AGENT_HEADER),
        results: messages::results(&body),
    };
    let block = (shared.script)(&request);
    shared.requests().push(request);
    let model = body["model"].as_str().unwrap_or_default();
    let message = messages::message(model, raw.len(), vec![block]);
    if body["stream"] == true {
        messages::event_stream(stream::iter(messages::events(&message)))
    } else {
        Json(message).into_response()
    }
}
