//! A streamed response to the caller.

use std::convert::Infallible;
use std::time::Duration;

use axum::body::Body;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use futures_util::stream;
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio::time::timeout;

use super::Exchange;
use crate::wire::{ApiError, Event};

/// Until the status is sent, a failure can still be one. Claude Code (2.1.358) waits 300 s for it.
const LONGEST_HOLD: Duration = Duration::from_secs(240);
const PING_INTERVAL: Duration = Duration::from_secs(15);

/// Some of an answer's events, or the error that ends it.
type Batch = Result<Vec<u8>, ApiError>;

/// Returns with the answer's first event. Dropping the response drops the request to the endpoint.
pub async fn respond(exchange: Exchange) -> Response {
    let (sender, mut batches) = mpsc::unbounded_channel();
    tokio::spawn(answer(exchange, sender));
    let first = match timeout(LONGEST_HOLD, batches.recv()).await {
        Ok(Some(Err(error))) => return error.into_response(),
        Ok(Some(events)) => events,
        Ok(None) => {
            return ApiError::new(500, "the gateway failed; please report this").into_response();
        }
        Err(_) => Ok(bytes(&Event::Ping)),
    };
    let chunks = stream::unfold((Some(first), batches), async |(first, mut batches)| {
        let next = match first {
            Some(first) => first,
            None => next_or_ping(&mut batches).await?,
        };
        let chunk = with_all_that_is_ready(next, &mut batches).await;
        Some((Ok::<_, Infallible>(chunk), (None, batches)))
    });
    (
        [(CONTENT_TYPE, "text/event-stream")],
        Body::from_stream(chunks),
    )
        .into_response()
}

/// Sends the answer in batches, until it ends or the caller has gone.
async fn answer(exchange: Exchange, sender: UnboundedSender<Batch>) {
    let send = |batch| drop(sender.send(batch));
    let listener = |events| send(Ok(events));
    tokio::select! {
        outcome = exchange.answer(Some(&listener)) => send(outcome.map(|answer| answer.events)),
        () = sender.closed() => {}
    }
}

async fn next_or_ping(batches: &mut UnboundedReceiver<Batch>) -> Option<Batch> {
    match timeout(PING_INTERVAL, batches.recv()).await {
        Ok(batch) => batch,
        Err(_) => Some(Ok(bytes(&Event::Ping))),
    }
}

/// Joins `first` and the batches that are ready after it, so that one write carries all of them.
async fn with_all_that_is_ready(first: Batch, batches: &mut UnboundedReceiver<Batch>) -> Vec<u8> {
    // This lets the exchange work through what has arrived already. A bare yield would end at once,
    // since hyper polls a body more than once in a turn.
    let _ = tokio::spawn(tokio::task::yield_now()).await;
    let mut chunk = batch_bytes(first);
    while let Ok(batch) = batches.try_recv() {
        chunk.extend(batch_bytes(batch));
    }
    chunk
}

fn batch_bytes(batch: Batch) -> Vec<u8> {
    batch.unwrap_or_else(|error| {
        bytes(&Event::Error {
            error: &error.to_json()["error"],
        })
    })
}

fn bytes(event: &Event<'_>) -> Vec<u8> {
    let mut bytes = Vec::new();
    event.write(&mut bytes);
    bytes
}
