//! However a reply is cut into deltas, interleaved and split into bytes, the caller gets the same message.

use std::collections::VecDeque;
use std::convert::Infallible;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::*;
use crate::config::Api;
use crate::config::tests::parse;
use crate::demo::{self, Reply};
use crate::fuzz;
use crate::wire::{self, Shape};

fn message() -> impl Strategy<Value = Value> {
    let words = || "[a-z你🙂][ -~\n你🙂]{0,12}";
    (prop::option::of(words()), prop::option::of(words()), prop::collection::vec(words(), 0..4)).prop_map(
        |(thought, text, commands)| {
            let thought = thought.map(|it| json!({ "type": "thinking", "thinking": it, "signature": "signed" }));
            let calls = commands.iter().enumerate().map(|(number, command)| {
                json!({ "type": "tool_use", "id": format!("call_0000{number}"), "name": "Bash", "input": { "command": command } })
            });
            json!({
                "model": "m", "content": thought.into_iter().chain(text.as_deref().map(demo::text)).chain(calls).collect::<Value>(),
                "stop_reason": if commands.is_empty() { "end_turn" } else { "tool_use" },
                "usage": { "input_tokens": 9, "output_tokens": 7 },
            })
        },
    )
}

/// Cuts each delta in pieces, in each dialect's place for one.
fn cut(event: Value, random: &mut fastrand::Rng) -> Vec<Value> {
    let chat = [
        "content",
        "reasoning_content",
        "tool_calls/0/function/arguments",
    ]
    .map(|it| format!("/choices/0/delta/{it}"));
    let places = [
        "/delta",
        "/delta/text",
        "/delta/thinking",
        "/delta/partial_json",
        "/delta/signature",
    ]
    .map(String::from);
    let found = places
        .into_iter()
        .chain(chat)
        .find_map(|at| Some((event.pointer(&at)?.as_str()?.to_owned(), at)));
    let Some((whole, at)) = found.filter(|(whole, _)| !whole.is_empty()) else {
        return vec![event];
    };
    let pieces = whole.split_inclusive(|_| random.bool()).map(|piece| {
        let mut event = event.clone();
        *event.pointer_mut(&at).unwrap() = piece.into();
        event
    });
    pieces.collect()
}

/// The part that an event belongs to. Chat's reasoning comes before its text, so the two are one part.
fn part_of(event: &Value) -> Option<u64> {
    let chat = &event["choices"][0]["delta"];
    let prose =
        (chat["content"].is_string() || chat["reasoning_content"].is_string()).then_some(99);
    [
        &event["index"],
        &event["output_index"],
        &chat["tool_calls"][0]["index"],
    ]
    .iter()
    .find_map(|it| it.as_u64())
    .or(prose)
}

/// Each part keeps its own order, and parts open in order. Any open one may go on next.
fn interleave(events: Vec<Value>, random: &mut fastrand::Rng) -> Vec<Value> {
    let mut mixed = Vec::new();
    for stretch in events.chunk_by(|a, b| part_of(a).is_some() == part_of(b).is_some()) {
        let parts = stretch
            .chunk_by(|a, b| part_of(a) == part_of(b))
            .map(|part| VecDeque::from(part.to_vec()));
        let (mut parts, mut opened): (Vec<_>, _) = (parts.collect(), 0);
        while parts.iter().any(|part| !part.is_empty()) {
            let next = random.usize(..parts.len().min(opened + 1));
            opened = opened.max(next + 1);
            mixed.extend(parts[next].pop_front());
        }
    }
    mixed
}

fn bytes(api: Api, events: &[Value], random: &mut fastrand::Rng) -> Vec<Bytes> {
    let newline = ["\n", "\r\n", "\r"][random.usize(..3)];
    let frames = events.iter().map(|event| {
        format!(
            "{}data:{}{event}\n\n",
            [": ping\n\n", ""][random.usize(..2)],
            [" ", ""][random.usize(..2)]
        )
    });
    let text = frames
        .chain((api == Api::OpenaiChat).then(|| "data: [DONE]".into()))
        .collect::<String>();
    let (mut rest, most) = (
        Bytes::from(text.replace('\n', newline)),
        [2, 20, 2000][random.usize(..3)],
    );
    std::iter::from_fn(|| {
        (!rest.is_empty()).then(|| rest.split_to(random.usize(1..most).min(rest.len())))
    })
    .collect()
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
    for (index, block) in blocks
        .split_inclusive(|event| event["type"] == "content_block_stop")
        .enumerate()
    {
        let [start, deltas @ .., stop] = block else {
            panic!("not a block: {block:?}")
        };
        assert!(
            block.iter().all(|event| event["index"] == index)
                && stop["type"] == "content_block_stop"
        );
        let mut block = start["content_block"].clone();
        for (field, piece) in deltas
            .iter()
            .flat_map(|event| event["delta"].as_object().unwrap())
            .filter(|it| it.0 != "type")
        {
            block[field] = format!(
                "{}{}",
                block[field].as_str().unwrap_or_default(),
                piece.as_str().unwrap()
            )
            .into();
        }
        if let Some(json) = block.as_object_mut().unwrap().remove("partial_json") {
            block["input"] = serde_json::from_str(json.as_str().unwrap()).unwrap();
        }
        message["content"].as_array_mut().unwrap().push(block);
    }
    (message["stop_reason"], message["usage"]) = (
        delta["delta"]["stop_reason"].clone(),
        delta["usage"].clone(),
    );
    message["stop_sequence"] = delta["delta"]["stop_sequence"].clone();
    message
}

/// The message, checked against its own events, and without its random id.
fn answer(api: Api, content_type: &str, chunks: Vec<Bytes>) -> Result<Value, Failure> {
    let config = parse("endpoints: { e: { base_url: 'http://localhost:1' } }").unwrap();
    let request = wire::parse(br#"{"max_tokens":9,"messages":[]}"#).unwrap();
    let (_, mut reader) = wire::plain(request, Shape::default())
        .unwrap()
        .write(api, &Default::default());
    let body = Body::from_stream(stream::iter(chunks).map(Ok::<_, Infallible>));
    let (reply, mut events) = (
        async {
            Ok(Incoming {
                content_type: content_type.into(),
                body,
            })
        },
        Vec::new(),
    );
    let reading = read(reply, &config.endpoints[0], true, &mut reader, |more| {
        events.extend(more)
    });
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
    let (mut message, stream) = (
        json!(answer.message),
        String::from_utf8([events, answer.events].concat()).unwrap(),
    );
    let events = stream.split_terminator("\n\n").map(|frame| {
        let (name, data) = frame
            .strip_prefix("event: ")
            .unwrap()
            .split_once("\ndata: ")
            .unwrap();
        Some(serde_json::from_str::<Value>(data).unwrap())
            .filter(|event| event["type"] == name)
            .unwrap()
    });
    assert_eq!(replay(&events.collect::<Vec<_>>()), message);
    message["id"].take();
    Ok(message)
}

#[test]
fn an_error_in_a_field_of_its_own_is_not_overlooked() {
    let stream = r#"data: {"choices":[{"delta":{"content":"Half"}}]}|error: {"message":"Context size has been exceeded."}|data: [DONE]"#;
    let bytes = stream
        .replace('|', "\n\n")
        .bytes()
        .map(|byte| vec![byte].into())
        .collect();
    assert_eq!(
        answer(Api::OpenaiChat, "text/event-stream", bytes),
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
    let request = wire::parse(br#"{"max_tokens":9,"messages":[]}"#).unwrap();
    let (_, mut reader) = wire::plain(request, Shape::default())
        .unwrap()
        .write(Api::OpenaiChat, &Default::default());
    let event = |choice: Value| {
        Ok::<_, Infallible>(format!("data: {}\n\n", json!({ "choices": [choice] })))
    };
    let first = event(json!({ "delta": { "content": "Half" } }));
    let rest = async move {
        // Blocks the only thread, as a suspension does.
        std::thread::sleep(Duration::from_millis(1500));
        tokio::time::sleep(Duration::from_millis(20)).await;
        event(json!({ "delta": { "content": " and half." }, "finish_reason": "stop" }))
    };
    let body = Body::from_stream(stream::iter([first]).chain(stream::once(rest)));
    let reply = async {
        Ok(Incoming {
            content_type: "text/event-stream".into(),
            body,
        })
    };

    let answer = read(reply, &config.endpoints[0], true, &mut reader, drop)
        .await
        .unwrap();

    assert_eq!(
        json!(answer.message)["content"][0]["text"],
        "Half and half."
    );
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 128, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_delivery_gives_the_message_that_was_meant(meant in message(), seed: u64) {
        let random = &mut fastrand::Rng::with_seed(seed);
        for api in Api::ALL {
            let whole = answer(api, "application/json", vec![Reply::whole_in(api, &meant).to_string().into()]).unwrap();
            let events = Reply::events_in(api, &meant).into_iter().flat_map(|event| cut(event, random)).collect();
            let events = interleave(events, random);
            let streamed = answer(api, "text/event-stream", bytes(api, &events, random));
            prop_assert_eq!(streamed.as_ref(), Ok(&whole), "{:?}", api);

            let mut content = whole["content"].clone();
            content.pointer_mut("/0/signature").into_iter().for_each(|signature| *signature = "signed".into());
            prop_assert_eq!((&content, &whole["stop_reason"]), (&meant["content"], &meant["stop_reason"]), "{:?}", api);
        }
    }

    #[test]
    fn a_reply_cut_at_any_byte_is_whole_or_a_failure(meant in message(), seed: u64) {
        let random = &mut fastrand::Rng::with_seed(seed);
        for api in Api::ALL {
            let all = Bytes::from(bytes(api, &Reply::events_in(api, &meant), random).concat());
            let whole = answer(api, "text/event-stream", vec![all.clone()]).unwrap();
            if let Ok(cut) = answer(api, "text/event-stream", vec![all.slice(..random.usize(..all.len()))]) {
                prop_assert_eq!((&cut["content"], &cut["stop_reason"]), (&whole["content"], &whole["stop_reason"]));
            }
        }
    }
}

/// `answer` checks that what comes out is a well-formed stream.
#[test]
fn fuzzed_replies_give_a_sound_message_or_a_failure() {
    let calls = ["ls", "pwd"].map(
        |it| json!({ "type": "tool_use", "id": format!("call_0000{it}"), "name": "Bash", "input": { "command": it } }),
    );
    let meant = json!({
        "model": "m", "stop_reason": "tool_use", "usage": { "input_tokens": 9, "output_tokens": 7 },
        "content": [{ "type": "thinking", "thinking": "Hm.", "signature": "signed" }, demo::text("So."), calls[0], calls[1]],
    });
    for api in Api::ALL {
        let (events, whole) = (
            Value::from(Reply::events_in(api, &meant)),
            Reply::whole_in(api, &meant),
        );
        let reply = |random: &mut fastrand::Rng| match random.u8(..4) {
            0 => ("application/json", fuzz::json(&whole, random).to_string()),
            form => {
                let events = fuzz::json(&events, random)
                    .as_array()
                    .cloned()
                    .unwrap_or_default();
                let text = String::from_utf8(bytes(api, &events, random).concat()).unwrap();
                (
                    "text/event-stream",
                    if form == 1 {
                        fuzz::text(&[&text], random)
                    } else {
                        text
                    },
                )
            }
        };
        fuzz::each(reply, |(content_type, body)| {
            let Ok(message) = answer(api, content_type, vec![body.clone().into()]) else {
                return;
            };
            let calls: Vec<_> = message["content"]
                .as_array()
                .unwrap()
                .iter()
                .filter(|it| it["type"] == "tool_use")
                .collect();
            assert!(
                calls
                    .iter()
                    .all(|call| call["input"].is_object() && call["name"].is_string())
            );
            assert!(calls.iter().all(|call| {
                calls
                    .iter()
                    .filter(|other| other["id"] == call["id"])
                    .count()
                    == 1
            }));
            assert!(message["stop_reason"] != "tool_use" || !calls.is_empty());
        });
    }
}
