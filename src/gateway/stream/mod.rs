//! Reading a reply under deadlines that only real progress resets.

use std::time::Duration;

use axum::body::{Body, Bytes};
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use sse_stream::SseStream;

use super::failure::Failure;
use super::upstream::{Incoming, collect, root_cause};
use crate::config::Endpoint;
use crate::os::deadline::{self, Clock};
use crate::wire::{Answer, Reader};

/// How long a server may take to finish after it has given the stop reason and the usage.
const LINGER: Duration = Duration::from_secs(5);

/// Waits for `reply` and reads it, giving `pass_on` the events that are ready before its end.
pub async fn read(
    reply: impl Future<Output = Result<Incoming, Failure>>,
    endpoint: &Endpoint,
    streams: bool,
    reader: &mut Reader,
    pass_on: impl FnMut(Vec<u8>),
) -> Result<Answer, Failure> {
    let mut clock = Clock::start();
    let outcome = read_in_time(&mut clock, reply, endpoint, streams, reader, pass_on).await;
    match outcome {
        // A connection may not outlive a suspension. That is worth a retry, which a stall is not.
        Err(Failure::Silent | Failure::Stalled | Failure::Unreachable(_))
            if clock.was_suspended() =>
        {
            Err(Failure::Broken(
                "the connection was lost while relay was suspended".into(),
            ))
        }
        outcome => outcome,
    }
}

async fn read_in_time(
    clock: &mut Clock,
    reply: impl Future<Output = Result<Incoming, Failure>>,
    endpoint: &Endpoint,
    streams: bool,
    reader: &mut Reader,
    mut pass_on: impl FnMut(Vec<u8>),
) -> Result<Answer, Failure> {
    let failed = |fault| Failure::of_fault(fault, endpoint);
    let mut deadline = endpoint.first_byte_timeout;
    let Incoming { content_type, body } = clock
        .timeout_at(deadline, reply)
        .await
        .map_err(|_| Failure::Silent)??;
    // Some servers stream, or do not, whatever they were asked.
    if !content_type.contains("event-stream") && (content_type.contains("json") || !streams) {
        let body = clock
            .timeout_at(deadline, collect(body))
            .await
            .map_err(|_| Failure::Silent)??;
        return reader
            .whole(&body)
            .and_then(|()| reader.finish())
            .map_err(failed);
    }
    let mut events = SseStream::from_bytes_stream(tidy(body));
    let state = |reader: &Reader| {
        (
            reader.progress(),
            reader.has_stopped() && reader.prompt_tokens() > 0,
        )
    };
    while !reader.is_over() {
        let event = match clock.timeout_at(deadline, events.next()).await {
            Ok(Some(Ok(event))) => event,
            Ok(None) => break,
            _ if reader.has_stopped() => break,
            Ok(Some(Err(error))) => return Err(Failure::Broken(root_cause(&error))),
            Err(_) => {
                return Err(if reader.progress() == 0 {
                    Failure::Silent
                } else {
                    Failure::Stalled
                });
            }
        };
        let before = state(reader);
        reader
            .event(
                event.event.as_deref(),
                event.data.as_deref().unwrap_or_default(),
            )
            .map_err(failed)?;
        if let now @ (_, has_said_all) = state(reader)
            && now != before
        {
            deadline = clock.elapsed()
                + if has_said_all && !before.1 {
                    LINGER
                } else {
                    endpoint.stall_timeout
                };
        }
        pass_on(reader.take_events());
    }
    // Read to its end, the connection returns to the pool.
    tokio::spawn(deadline::timeout(LINGER, events.count()));
    reader.finish().map_err(failed)
}

/// Mends what a strict parser would drop: a last event with no blank line after it, and the `error:` field in which
/// older builds of llama.cpp report a failure.
fn tidy(body: Body) -> impl Stream<Item = Result<Bytes, axum::Error>> {
    let mut unfinished = Vec::new();
    body.into_data_stream()
        .chain(stream::iter([Ok(Bytes::from_static(b"\n\n"))]))
        .map_ok(move |chunk| {
            let mut lines = Vec::with_capacity(chunk.len());
            for part in chunk.split_inclusive(|byte| matches!(byte, b'\r' | b'\n')) {
                unfinished.extend_from_slice(part);
                if part.ends_with(b"\n") || part.ends_with(b"\r") {
                    match unfinished.strip_prefix(b"error:") {
                        Some(error) => lines.extend([b"event: error\ndata:", error].concat()),
                        None => lines.extend_from_slice(&unfinished),
                    }
                    unfinished.clear();
                }
            }
            lines.into()
        })
}

#[cfg(test)]
mod tests;
