//! A streamed response to the caller.

use std::convert::Infallible;
use std::time::Duration;

use axum::body::Body;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use futures_util::stream;
use tokio::sync::mpsc;
use tokio::time::timeout;

use super::Exchange;
use crate::wire::{ApiError, Event};

/// Until the status is sent, a failure can still be one. Claude Code (2.1.358) waits 300 s for it.
const LONGEST_HOLD: Duration = Duration::from_secs(240);
const PING_INTERVAL: Duration = Duration::from_secs(15);

type Batch = Result<Vec<u8>, ApiError>;

/// Returns with the answer's first event. Dropping the response drops the request to the endpoint.
pub async fn respond(exchange: Exchange) -> Response {
    let (sender, mut batches) = mpsc::unbounded_channel::<Batch>();
    tokio::spawn(async move {
        let listener = |events| drop(sender.send(Ok(events)));
        tokio::select! {
            outcome = exchange.answer(Some(&listener)) => drop(sender.send(outcome.map(|answer| answer.events))),
            () = sender.closed() => {}
        }
    });
    let first = match timeout(LONGEST_HOLD, batches.recv()).await {
        Ok(Some(Err(error))) => return error.into_response(),
        Ok(Some(events)) => events,
        Ok(None) => {
            return ApiError::new(500, "the gateway failed; please report this").into_response();
        }
        Err(_) => Ok(bytes(Event::Ping)),
    };
    let chunks = stream::unfold((Some(first), batches), async |(first, mut batches)| {
        let next = match first {
            Some(first) => first,
            None => timeout(PING_INTERVAL, batches.recv())
                .await
                .unwrap_or_else(|_| Some(Ok(bytes(Event::Ping))))?,
        };
        // Lets the exchange work through what has arrived already, so that one write carries all of it. A bare
        // yield would end at once, since hyper polls a body more than once in a turn.
        let _ = tokio::spawn(tokio::task::yield_now()).await;
        let failed = |error: ApiError| {
            bytes(Event::Error {
                error: &error.to_json()["error"],
            })
        };
        let ready = [next]
            .into_iter()
            .chain(std::iter::from_fn(|| batches.try_recv().ok()));
        let chunk = ready
            .map(|batch| batch.unwrap_or_else(failed))
            .collect::<Vec<_>>()
            .concat();
        Some((Ok::<_, Infallible>(chunk), (None, batches)))
    });
    (
        [(CONTENT_TYPE, "text/event-stream")],
        Body::from_stream(chunks),
    )
        .into_response()
}

fn bytes(event: Event<'_>) -> Vec<u8> {
    let mut bytes = Vec::new();
    event.write(&mut bytes);
    bytes
}
