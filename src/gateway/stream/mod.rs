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
    let failed = |error| Failure::of_decode_error(error, endpoint);
    let mut deadline = endpoint.first_byte_timeout;
    let Ok(reply) = clock.timeout_at(deadline, reply).await else {
        return Err(Failure::Silent);
    };
    let Incoming { content_type, body } = reply?;
    // Some servers stream, or do not, whatever they were asked.
    if !content_type.contains("event-stream") && (content_type.contains("json") || !streams) {
        let Ok(body) = clock.timeout_at(deadline, collect(body)).await else {
            return Err(Failure::Silent);
        };
        reader.whole(&body?).map_err(failed)?;
        return reader.finish().map_err(failed);
    }
    let mut events = SseStream::from_bytes_stream(tidy(body));
    while !reader.is_over() {
        let event = match clock.timeout_at(deadline, events.next()).await {
            Ok(Some(Ok(event))) => event,
            Ok(None) => break,
            _ if reader.has_stopped() => break,
            Ok(Some(Err(error))) => return Err(Failure::Broken(root_cause(&error))),
            Err(_) if reader.progress() == 0 => return Err(Failure::Silent),
            Err(_) => return Err(Failure::Stalled),
        };
        let progress_before = reader.progress();
        let was_complete = is_complete(reader);
        let data = event.data.as_deref().unwrap_or_default();
        reader.event(event.event.as_deref(), data).map_err(failed)?;
        if is_complete(reader) && !was_complete {
            deadline = clock.elapsed() + LINGER;
        } else if reader.progress() != progress_before || is_complete(reader) != was_complete {
            deadline = clock.elapsed() + endpoint.stall_timeout;
        }
        pass_on(reader.take_events());
    }
    // A connection returns to the pool only once it has been read to its end.
    tokio::spawn(deadline::timeout(LINGER, events.count()));
    reader.finish().map_err(failed)
}

/// Whether the server has given both the stop reason and the usage.
fn is_complete(reader: &Reader) -> bool {
    reader.has_stopped() && reader.prompt_tokens() > 0
}

/// Mends what a strict parser would drop: a last event with no blank line after it, and the
/// `error:` field in which older builds of llama.cpp report a failure.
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
