//! Playing a CLI's lines to a driver, for the drivers' tests.

use serde_json::Value;

use super::{Cause, Driver, Event, Failure, Turn};
use crate::os::process::Output;
use crate::routing::fallback::FailureKind;
use crate::store::Answer;

/// Reads a transcript: JSON values, one after another.
pub fn read(transcript: &str) -> Vec<Value> {
    let values = serde_json::Deserializer::from_str(transcript).into_iter();
    values.map(Result::unwrap).collect()
}

/// Reads a transcript in which each field called `field` has got another name.
pub fn with_renamed(transcript: &str, field: &str) -> Vec<Value> {
    let key = format!("\"{field}\":");
    assert!(transcript.contains(&key), "there is no field {field}");
    read(&transcript.replace(&key, "\"renamed\":"))
}

/// Plays `lines` until the turn ends, and gives each ask the `answer`, as an [`Event::Send`].
pub fn play(driver: &mut impl Driver, lines: &[Value], answer: &Answer) -> Vec<Event> {
    let mut events = Vec::new();
    for line in lines {
        for event in driver.on_output(Output::Line(line.to_string())) {
            let reply = match &event {
                Event::Asks { request, .. } => Some(driver.answer(request, answer)),
                _ => None,
            };
            events.push(event);
            events.extend(reply.map(Event::Send));
        }
        if matches!(events.last(), Some(Event::Ended(_))) {
            break;
        }
    }
    events
}

pub fn deny() -> Answer {
    Answer::Deny {
        reason: "No.".into(),
    }
}

/// The lines that the driver sent.
pub fn sent(events: &[Event]) -> Vec<&Value> {
    let lines = events.iter().filter_map(|event| match event {
        Event::Send(line) => Some(line),
        _ => None,
    });
    lines.collect()
}

/// Each event in a few words, but for the lines that the driver sent.
pub fn outline(events: &[Event]) -> Vec<String> {
    let describe = |event: &Event| {
        Some(match event {
            Event::Send(_) => return None,
            Event::Opened { id, .. } => format!("opened {id}"),
            Event::Message { text, .. } => format!("message {text:?}"),
            Event::MessageDelta(text) => format!("delta {text:?}"),
            Event::StepDone => "step".into(),
            Event::Called(action) => format!("called {action}"),
            Event::Changed(path) => format!("changed {path}"),
            Event::Denied(denial) => format!("denied {denial}"),
            Event::Asks { subject, .. } => format!("asks {}", subject.summary()),
            Event::Withdrew { id } => format!("withdrew {id}"),
            Event::Retrying(failure) => format!("retrying {}", failure.message),
            Event::Used(usage) => format!(
                "used {} requests, {} in, {} cached, {} out",
                usage.requests, usage.input_tokens, usage.cache_read_tokens, usage.output_tokens
            ),
            Event::Ended(turn) if turn.failure.is_none() => "ended".into(),
            other => format!("{other:?}"),
        })
    };
    events.iter().filter_map(describe).collect()
}

/// The failure with which `events` end.
#[track_caller]
pub fn failure_in(events: &[Event]) -> &Failure {
    match events.last() {
        Some(Event::Ended(Turn {
            failure: Some(failure),
            ..
        })) => failure,
        other => panic!("the last event is no failure: {other:?}"),
    }
}

/// Checks that `events` end with a failure that names the CLI, the line's kind and the field.
#[track_caller]
pub fn assert_ends_over_field(events: &[Event], cli: &str, kind: &str, field: &str) {
    let Failure { cause, message } = failure_in(events);
    assert_eq!(*cause, Cause::Turn(FailureKind::Other), "{message}");
    let start = format!("{cli} sent `{kind}`");
    assert!(message.starts_with(&start), "{field}: {message}");
    assert!(message.contains(&format!("`{field}`")), "{message}");
}
