//! However a reply is cut into deltas, interleaved and split into bytes, the caller gets the same
//! message.

use std::collections::{HashSet, VecDeque};
use std::convert::Infallible;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::*;
use crate::config::Api;
use crate::config::tests::parse;
use crate::demo::Reply;
use crate::fuzz;
use crate::wire::{self, Object, Shape};

const STREAM: &str = "text/event-stream";
const JSON: &str = "application/json";

/// A Messages answer with a call to Bash for each command.
fn message(thought: Option<&str>, text: Option<&str>, commands: &[String]) -> Value {
    let mut content = Vec::new();
    if let Some(thought) = thought {
        content.push(json!({ "type": "thinking", "thinking": thought, "signature": "signed" }));
    }
    if let Some(text) = text {
        content.push(json!({ "type": "text", "text": text }));
    }
    for (number, command) in commands.iter().enumerate() {
        let id = format!("call_0000{number}");
        let input = json!({ "command": command });
        content.push(json!({ "type": "tool_use", "id": id, "name": "Bash", "input": input }));
    }
    json!({
        "model": "m",
        "content": content,
        "stop_reason": if commands.is_empty() { "end_turn" } else { "tool_use" },
        "usage": { "input_tokens": 9, "output_tokens": 7 },
    })
}

fn any_message() -> impl Strategy<Value = Value> {
    let words = "[a-z你🙂][ -~\n你🙂]{0,12}";
    let parts = (
        prop::option::of(words),
        prop::option::of(words),
        prop::collection::vec(words, 0..4),
    );
    parts.prop_map(|(thought, text, commands)| {
        message(thought.as_deref(), text.as_deref(), &commands)
    })
}

/// Cuts an event's delta in pieces, wherever its dialect has one.
fn cut(event: Value, random: &mut fastrand::Rng) -> Vec<Value> {
    let places = [
        "/delta",
        "/delta/text",
        "/delta/thinking",
        "/delta/partial_json",
        "/delta/signature",
        "/choices/0/delta/content",
        "/choices/0/delta/reasoning_content",
        "/choices/0/delta/tool_calls/0/function/arguments",
    ];
    let found = places
        .into_iter()
        .find_map(|place| Some((event.pointer(place)?.as_str()?.to_owned(), place)));
    let Some((whole, place)) = found.filter(|(whole, _)| !whole.is_empty()) else {
        return vec![event];
    };
    let pieces = whole.split_inclusive(|_| random.bool()).map(|piece| {
        let mut event = event.clone();
        *event.pointer_mut(place).unwrap() = piece.into();
        event
    });
    pieces.collect()
}

/// The part that an event belongs to. Chat's reasoning comes before its text, so the two are one
/// part.
fn part_of(event: &Value) -> Option<u64> {
    let chat = &event["choices"][0]["delta"];
    let is_prose = chat["content"].is_string() || chat["reasoning_content"].is_string();
    [
        &event["index"],
        &event["output_index"],
        &chat["tool_calls"][0]["index"],
    ]
    .into_iter()
    .find_map(Value::as_u64)
    .or(is_prose.then_some(99))
}

/// Each part keeps its own order, and parts open in order. Any open one may go on next.
fn interleave(events: &[Value], random: &mut fastrand::Rng) -> Vec<Value> {
    let mut mixed = Vec::new();
    for stretch in events.chunk_by(|a, b| part_of(a).is_some() == part_of(b).is_some()) {
        let mut parts: Vec<_> = stretch
            .chunk_by(|a, b| part_of(a) == part_of(b))
            .map(|part| VecDeque::from(part.to_vec()))
            .collect();
        let mut opened = 0;
        while parts.iter().any(|part| !part.is_empty()) {
            let next = random.usize(..parts.len().min(opened + 1));
            opened = opened.max(next + 1);
            mixed.extend(parts[next].pop_front());
        }
    }
    mixed
}

/// Writes events as a stream, in one of the styles that servers have, and splits it anywhere.
fn chunks(api: Api, events: &[Value], random: &mut fastrand::Rng) -> Vec<Bytes> {
    let newline = random.choice(["\n", "\r\n", "\r"]).unwrap();
    let mut text = String::new();
    for event in events {
        let comment = random.choice([": ping\n\n", ""]).unwrap();
        let space = random.choice([" ", ""]).unwrap();
        text.extend([comment, "data:", space, &event.to_string(), "\n\n"]);
    }
    if api == Api::OpenaiChat {
        text += "data: [DONE]";
    }
    let mut rest = Bytes::from(text.replace('\n', newline));
    let size_limit = random.choice([2, 20, 2000]).unwrap();
    let mut chunks = Vec::new();
    while !rest.is_empty() {
        chunks.push(rest.split_to(random.usize(1..size_limit).min(rest.len())));
    }
    chunks
}

/// Reads events as strictly as the Messages API's reference lays them out.
fn replay(events: &[Value]) -> Value {
    let [start, blocks @ .., delta, stop] = events else {
        panic!("too few events: {events:?}")
    };
    assert_eq!(
        [&start["type"], &delta["type"], &stop["type"]],
        ["message_start", "message_delta", "message_stop"]
    );
    let mut message = start["message"].clone();
    let blocks = blocks.split_inclusive(|event| event["type"] == "content_block_stop");
    for (index, events) in blocks.enumerate() {
        message["content"]
            .as_array_mut()
            .unwrap()
            .push(replay_block(index, events));
    }
    message["stop_reason"] = delta["delta"]["stop_reason"].clone();
    message["stop_sequence"] = delta["delta"]["stop_sequence"].clone();
    message["usage"] = delta["usage"].clone();
    message
}

fn replay_block(index: usize, events: &[Value]) -> Value {
    let [start, deltas @ .., stop] = events else {
        panic!("not a block: {events:?}")
    };
    assert!(events.iter().all(|event| event["index"] == index));
    assert_eq!(stop["type"], "content_block_stop");
    let mut block = start["content_block"].clone();
    let fields = deltas
        .iter()
        .flat_map(|event| event["delta"].as_object().unwrap());
    for (field, piece) in fields.filter(|(field, _)| *field != "type") {
        let so_far = block[field].as_str().unwrap_or_default();
        block[field] = [so_far, piece.as_str().unwrap()].concat().into();
    }
    if let Some(json) = block.as_object_mut().unwrap().remove("partial_json") {
        block["input"] = serde_json::from_str(json.as_str().unwrap()).unwrap();
    }
    block
}

fn parse_frame(frame: &str) -> Value {
    let (name, data) = frame
        .strip_prefix("event: ")
        .unwrap()
        .split_once("\ndata: ")
        .unwrap();
    let event: Value = serde_json::from_str(data).unwrap();
    assert_eq!(event["type"], name);
    event
}

fn reader(api: Api) -> Reader {
    let request = wire::parse(br#"{"max_tokens":9,"messages":[]}"#).unwrap();
    let plain = wire::plain(request, Shape::default()).unwrap();
    let (_, reader) = plain.write(api, &Object::new());
    reader
}

fn reply(content_type: &str, body: Body) -> impl Future<Output = Result<Incoming, Failure>> {
    let content_type = content_type.into();
    std::future::ready(Ok(Incoming { content_type, body }))
}

/// The message, checked against its own events, and without its random id.
fn answer(api: Api, content_type: &str, chunks: Vec<Bytes>) -> Result<Value, Failure> {
    let config = parse("endpoints: { e: { base_url: 'http://localhost:1' } }").unwrap();
    let mut reader = reader(api);
    let body = Body::from_stream(stream::iter(chunks).map(Ok::<_, Infallible>));
    let mut events = Vec::new();
    let pass_on = |more| events.extend(more);
    let reading = read(
        reply(content_type, body),
        &config.endpoints[0],
        true,
        &mut reader,
        pass_on,
    );
    let outcome = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .build()
        .unwrap()
        .block_on(reading);
    assert!(
        !String::from_utf8_lossy(&events).contains(r#""type":"tool_use""#),
        "a call left before the end"
    );
    let answer = outcome?;
    let mut message = json!(answer.message);
    let stream = String::from_utf8([events, answer.events].concat()).unwrap();
    let events: Vec<_> = stream.split_terminator("\n\n").map(parse_frame).collect();
    assert_eq!(replay(&events), message);
    message["id"].take();
    Ok(message)
}

#[test]
fn an_error_in_a_field_of_its_own_is_not_overlooked() {
    let frames = [
        r#"data: {"choices":[{"delta":{"content":"Half"}}]}"#,
        r#"error: {"message":"Context size has been exceeded."}"#,
        "data: [DONE]",
    ];
    let bytes = frames
        .join("\n\n")
        .bytes()
        .map(|byte| vec![byte].into())
        .collect();
    assert_eq!(
        answer(Api::OpenaiChat, STREAM, bytes),
        Err(Failure::Overflow {
            sizes: None,
            window: None
        })
    );
}

#[tokio::test]
async fn a_suspension_in_mid_answer_is_no_stall() {
    let config =
        parse("endpoints: { e: { base_url: 'http://localhost:1', stall_timeout: 1 } }").unwrap();
    let mut reader = reader(Api::OpenaiChat);
    let event = |choice: Value| {
        Ok::<_, Infallible>(format!("data: {}\n\n", json!({ "choices": [choice] })))
    };
    let first = event(json!({ "delta": { "content": "Half" } }));
    let rest = async move {
        // This blocks the only thread, as a suspension does.
        std::thread::sleep(Duration::from_millis(1500));
        tokio::time::sleep(Duration::from_millis(20)).await;
        event(json!({ "delta": { "content": " and half." }, "finish_reason": "stop" }))
    };
    let body = Body::from_stream(stream::iter([first]).chain(stream::once(rest)));

    let answer = read(
        reply(STREAM, body),
        &config.endpoints[0],
        true,
        &mut reader,
        drop,
    )
    .await
    .unwrap();

    assert_eq!(
        json!(answer.message)["content"][0]["text"],
        "Half and half."
    );
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 128,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_delivery_gives_the_message_that_was_meant(meant in any_message(), seed: u64) {
        let random = &mut fastrand::Rng::with_seed(seed);
        for api in Api::ALL {
            let body = Reply::whole_in(api, &meant).to_string();
            let whole = answer(api, JSON, vec![body.into()]).unwrap();
            let events = Reply::events_in(api, &meant).into_iter();
            let pieces: Vec<_> = events.flat_map(|event| cut(event, random)).collect();
            let mixed = interleave(&pieces, random);
            let streamed = answer(api, STREAM, chunks(api, &mixed, random));
            prop_assert_eq!(streamed.as_ref(), Ok(&whole), "{:?}", api);

            let mut content = whole["content"].clone();
            if let Some(signature) = content.pointer_mut("/0/signature") {
                *signature = "signed".into();
            }
            prop_assert_eq!(&content, &meant["content"], "{:?}", api);
            prop_assert_eq!(&whole["stop_reason"], &meant["stop_reason"], "{:?}", api);
        }
    }

    #[test]
    fn a_reply_cut_at_any_byte_is_whole_or_a_failure(meant in any_message(), seed: u64) {
        let random = &mut fastrand::Rng::with_seed(seed);
        for api in Api::ALL {
            let all = Bytes::from(chunks(api, &Reply::events_in(api, &meant), random).concat());
            let whole = answer(api, STREAM, vec![all.clone()]).unwrap();
            if let Ok(cut) = answer(api, STREAM, vec![all.slice(..random.usize(..all.len()))]) {
                prop_assert_eq!(&cut["content"], &whole["content"]);
                prop_assert_eq!(&cut["stop_reason"], &whole["stop_reason"]);
            }
        }
    }
}

/// A damaged reply, with its content type.
fn fuzzed_reply(api: Api, meant: &Value, random: &mut fastrand::Rng) -> (&'static str, String) {
    let form = random.u8(..4);
    if form == 0 {
        return (
            JSON,
            fuzz::json(&Reply::whole_in(api, meant), random).to_string(),
        );
    }
    let events = fuzz::json(&Reply::events_in(api, meant).into(), random);
    let events = events.as_array().map_or_default(Vec::as_slice);
    let text = String::from_utf8(chunks(api, events, random).concat()).unwrap();
    if form == 1 {
        (STREAM, fuzz::text(&[&text], random))
    } else {
        (STREAM, text)
    }
}

fn assert_calls_are_sound(message: &Value) {
    let blocks = message["content"].as_array().unwrap();
    let mut ids = HashSet::new();
    for call in blocks.iter().filter(|block| block["type"] == "tool_use") {
        assert!(call["input"].is_object());
        assert!(call["name"].is_string());
        assert!(ids.insert(&call["id"]), "two calls have one id");
    }
    if message["stop_reason"] == "tool_use" {
        assert!(!ids.is_empty());
    }
}

/// `answer` checks that what comes out is a well-formed stream.
#[test]
fn fuzzed_replies_give_a_sound_message_or_a_failure() {
    let meant = message(Some("Hm."), Some("So."), &["ls".into(), "pwd".into()]);
    for api in Api::ALL {
        let make = |random: &mut fastrand::Rng| fuzzed_reply(api, &meant, random);
        fuzz::each(make, |(content_type, body)| {
            if let Ok(message) = answer(api, content_type, vec![body.clone().into()]) {
                assert_calls_are_sound(&message);
            }
        });
    }
}
