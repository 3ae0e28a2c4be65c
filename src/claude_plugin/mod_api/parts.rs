//! Joining a question that the mod sent in parts.
//!
//! Claude Code (2.1.358) limits a mod's request to 4 MiB.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use axum::Extension;
use axum::body::{Body, Bytes};
use axum::extract::Request;
use axum::http::HeaderMap;
use axum::middleware::Next;
use axum::response::Response;

/// Names the question that a part belongs to. On the question itself, it stands in for the body.
const HEADER: &str = "x-relay-parts";

/// The text so far of each question that is being sent.
#[derive(Clone, Default)]
pub struct Parts(Arc<Mutex<HashMap<String, Vec<u8>>>>);

impl Parts {
    fn by_question(&self) -> MutexGuard<'_, HashMap<String, Vec<u8>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn question_in(headers: &HeaderMap) -> Option<String> {
    Some(headers.get(HEADER)?.to_str().ok()?.to_owned())
}

pub async fn keep(Extension(parts): Extension<Parts>, headers: HeaderMap, part: Bytes) {
    if let Some(question) = question_in(&headers) {
        parts
            .by_question()
            .entry(question)
            .or_default()
            .extend_from_slice(&part);
    }
}

pub async fn join(
    Extension(parts): Extension<Parts>,
    mut request: Request,
    next: Next,
) -> Response {
    if let Some(question) = question_in(request.headers()) {
        let body = parts.by_question().remove(&question).unwrap_or_default();
        *request.body_mut() = Body::from(body);
    }
    next.run(request).await
}
