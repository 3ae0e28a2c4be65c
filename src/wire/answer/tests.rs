use serde_json::json;

use super::*;
use crate::config::Api::{Anthropic, OpenaiChat, OpenaiResponses};
use crate::wire::{items, kind, text};

fn reader(api: Api) -> Reader {
    let tools = [
        ("Bash", "Bash"),
        ("Read", "Read"),
        ("Grep", "mcp__task-relay__Grep"),
    ];
    let tools = tools.map(|(told, real)| (told.into(), real.into())).into();
    let used_ids = ["call_used_before".into()].into();
    Reader::new(
        api,
        Expected {
            maker: "m".into(),
            tools,
            used_ids,
            prompt_tokens: 50,
            ..Expected::default()
        },
    )
}

fn read(api: Api, events: &[Value]) -> Result<Value, DecodeError> {
    let mut reader = reader(api);
    for event in events {
        reader.event(
            None,
            &event
                .as_str()
                .map_or_else(|| event.to_string(), str::to_owned),
        )?;
        assert!(
            !String::from_utf8(reader.take_events())
                .unwrap()
                .contains("tool_use")
        );
    }
    reader.finish().map(|answer| json!(answer.message))
}

/// The answer in a line, such as `"Hi" Bash{"a":1} tool_use`, or `broken`.
fn gist(api: Api, events: &[Value]) -> String {
    let message = match read(api, events) {
        Ok(message) => message,
        Err(DecodeError::Broken(_)) => return "broken".into(),
        Err(DecodeError::Refused(refusal)) => return format!("refused: {}", refusal.message),
        Err(other) => return format!("{other:?}"),
    };
    let blocks = items(&message["content"])
        .iter()
        .map(|block| match kind(block) {
            "text" => block["text"].to_string(),
            "tool_use" => format!("{}{}", text(&block["name"]), block["input"]),
            _ => format!("({})", text(&block["thinking"])),
        });
    blocks
        .chain([text(&message["stop_reason"]).into()])
        .collect::<Vec<_>>()
        .join(" ")
}

fn delta(delta: Value) -> Value {
    json!({ "choices": [{ "delta": delta }] })
}

fn say(words: &str) -> Value {
    delta(json!({ "content": words }))
}

fn call(index: impl Into<Value>, id: &str, name: &str, arguments: impl Into<Value>) -> Value {
    let function = json!({ "name": name, "arguments": arguments.into() });
    delta(json!({ "tool_calls": [{ "index": index.into(), "id": id, "function": function }] }))
}

fn finish(reason: &str) -> Value {
    json!({ "choices": [{ "delta": {}, "finish_reason": reason }] })
}

const A: &str = r#"{"a":1}"#;
const B: &str = r#"{"b":2}"#;
const NONE: Value = Value::Null;

#[test]
fn each_call_comes_out_once_however_its_fragments_are_sent() {
    let (one, two) = (r#"Bash{"a":1}"#, r#"Bash{"a":1} Read{"b":2}"#);
    let message = json!({ "content": "Hi", "tool_calls": [{ "id": "x", "function": { "name": "Bash", "arguments": A } }] });
    let in_message = json!({ "choices": [{ "delta": { "content": "" }, "message": message }] });
    for (fault, fragments, calls) in [
        (
            "all in the chunk after the text",
            vec![say("Hi"), call(0, "x", "Bash", A)],
            r#""Hi" Bash{"a":1}"#,
        ),
        (
            "an empty name first",
            vec![call(0, "x", "", ""), call(0, "", "Bash", A)],
            one,
        ),
        (
            "the name again, empty",
            vec![call(0, "x", "Bash", "{\"a\""), call(0, "", "", ":1}")],
            one,
        ),
        (
            "id and name on every chunk",
            vec![call(0, "x", "Bash", "{\"a\""), call(0, "x", "Bash", ":1}")],
            one,
        ),
        (
            "a new id on every chunk",
            vec![call(0, "x", "Bash", "{\"a\""), call(0, "y", "", ":1}")],
            one,
        ),
        (
            "the name in pieces",
            vec![call(0, "x", "Ba", ""), call(0, "", "sh", A)],
            one,
        ),
        ("another letter case", vec![call(0, "x", "bash", A)], one),
        (
            "arguments as an object",
            vec![call(0, "x", "Bash", json!({ "a": 1 }))],
            one,
        ),
        (
            "arguments quoted twice",
            vec![call(0, "x", "Bash", json!(A).to_string())],
            one,
        ),
        (
            "{} before the arguments",
            vec![call(0, "x", "Bash", "{}"), call(0, "", "", A)],
            one,
        ),
        (
            "the whole call again",
            vec![call(0, "x", "Bash", A), call(0, "x", "Bash", A)],
            one,
        ),
        (
            "the same at a new index",
            vec![call(0, "x", "Bash", A), call(1, "x", "Bash", A)],
            one,
        ),
        (
            "an empty call after it",
            vec![call(0, "x", "Bash", A), call(1, "", "", "")],
            one,
        ),
        ("no arguments", vec![call(0, "x", "Bash", "")], "Bash{}"),
        (
            "two interleaved",
            vec![
                call(1, "y", "Read", ""),
                call(0, "x", "Bash", A),
                call(1, "", "", B),
            ],
            two,
        ),
        (
            "two at one index",
            vec![call(0, "x", "Bash", A), call(0, "y", "Read", B)],
            two,
        ),
        (
            "two with one id",
            vec![call(0, "x", "Bash", A), call(1, "x", "Read", B)],
            two,
        ),
        (
            "two with no index",
            vec![
                call(NONE, "x", "Bash", ""),
                call(NONE, "y", "Read", B),
                call(NONE, "x", "", A),
            ],
            two,
        ),
        (
            "no index or id",
            vec![call(NONE, "", "Bash", A), call(NONE, "", "Bash", B)],
            r#"Bash{"a":1} Bash{"b":2}"#,
        ),
        (
            "the old field",
            vec![delta(
                json!({ "function_call": { "name": "Bash", "arguments": A } }),
            )],
            one,
        ),
        ("a huge index", vec![call(u64::MAX, "x", "Bash", A)], one),
        (
            "only in `message`",
            vec![say("Hi"), in_message.clone()],
            r#""Hi" Bash{"a":1}"#,
        ),
        (
            "again in `message`",
            vec![call(0, "y", "Bash", A), in_message.clone()],
            one,
        ),
        (
            "`message` beside an empty delta",
            vec![in_message],
            r#""Hi" Bash{"a":1}"#,
        ),
        (
            "one of the mod's tools",
            vec![call(0, "x", "Grep", A)],
            r#"mcp__task-relay__Grep{"a":1}"#,
        ),
    ] {
        let events = [fragments, vec![finish("tool_calls")]].concat();
        assert_eq!(
            gist(OpenaiChat, &events),
            format!("{calls} tool_use"),
            "{fault}"
        );
    }
}

#[test]
fn the_stop_reason_follows_what_was_assembled() {
    let (done, whole, half) = (
        json!("[DONE]"),
        call(0, "x", "Bash", A),
        call(1, "y", "Bash", r#"{"command":"rm -rf /"#),
    );
    for (events, expected) in [
        (vec![whole.clone(), done.clone()], r#"Bash{"a":1} tool_use"#),
        (
            vec![whole.clone(), finish("stop")],
            r#"Bash{"a":1} tool_use"#,
        ),
        (vec![say("Hi"), finish("tool_calls")], r#""Hi" end_turn"#),
        (vec![finish("tool_calls")], "broken"),
        (
            vec![delta(json!({ "reasoning": "hm" })), finish("tool_calls")],
            "broken",
        ),
        (
            vec![delta(json!({ "reasoning": "hm" })), done.clone()],
            "broken",
        ),
        (
            vec![say("Hi"), call(0, "x", "Bash", ""), done.clone()],
            "broken",
        ),
        (vec![say("Hi"), done.clone()], r#""Hi" end_turn"#),
        (
            (0..2001)
                .map(|index| call(index, "", "Bash", A))
                .chain([finish("stop")])
                .collect(),
            "broken",
        ),
        (
            vec![say("Hi"), half.clone(), finish("length")],
            r#""Hi" max_tokens"#,
        ),
        (
            vec![whole.clone(), call(1, "y", "Bash", ""), finish("length")],
            r#"Bash{"a":1} max_tokens"#,
        ),
        (
            vec![whole.clone(), half.clone(), finish("tool_calls")],
            "broken",
        ),
        (vec![half, done.clone()], "broken"),
        (vec![call(0, "x", "", A), finish("tool_calls")], "broken"),
        (
            vec![call(0, "x", "Bash", "[1]"), finish("tool_calls")],
            "broken",
        ),
        (vec![whole], "broken"),
        (vec![say("Half")], "broken"),
        (
            vec![say("Half"), finish("insufficient_system_resource")],
            "broken",
        ),
        (
            vec![say("Half"), json!({ "error": { "message": "Oops" } })],
            "refused: Oops",
        ),
        (vec![say(""), done.clone()], "broken"),
        (vec![done], "Foreign"),
        (vec![say("\n\n"), finish("stop")], "end_turn"),
        (vec![say("No"), finish("content_filter")], r#""No" refusal"#),
        (vec![finish("model_context_window_exceeded")], "Overflow"),
    ] {
        assert_eq!(gist(OpenaiChat, &events), expected, "{events:?}");
    }
}

#[test]
fn reasoning_becomes_a_thought_wherever_it_is_sent() {
    for reasoning in [
        vec![delta(json!({ "reasoning_content": "hm" })), say("Hi")],
        vec![delta(
            json!({ "reasoning": "hm", "reasoning_content": "hm", "content": "Hi" }),
        )],
        vec![say("\n<thi"), say("nk>h"), say("m</"), say("think>Hi")],
    ] {
        assert_eq!(
            gist(OpenaiChat, &[reasoning, vec![finish("stop")]].concat()),
            r#"(hm) "Hi" end_turn"#
        );
    }
    assert_eq!(
        gist(OpenaiChat, &[say("<"), say("b> <think>"), finish("stop")]),
        r#""<b> <think>" end_turn"#
    );
}

#[test]
fn an_id_is_kept_only_if_it_is_new_and_fits() {
    let ids = [
        "call_abcdefghi",
        "call_abcdefghi",
        "call_used_before",
        "functions.Bash:0",
        "0",
        "",
    ];
    let calls = ids
        .iter()
        .enumerate()
        .map(|(index, id)| call(index, id, "Bash", json!({ "n": index })));
    let message = read(
        OpenaiChat,
        &calls.chain([finish("stop")]).collect::<Vec<_>>(),
    )
    .unwrap();
    let given: Vec<_> = items(&message["content"])
        .iter()
        .map(|block| text(&block["id"]))
        .collect();
    assert_eq!((given.len(), given[0]), (6, ids[0]));
    assert!(
        given[1..]
            .iter()
            .all(|id| id.starts_with("toolu_") && id.len() <= 40),
        "{given:?}"
    );
}

#[test]
fn usage_is_taken_from_the_last_chunk_or_estimated() {
    let usage = json!({ "prompt_tokens": 1000, "completion_tokens": 3, "prompt_tokens_details": { "cached_tokens": 900 } });
    let counts = |events: &[Value]| {
        let usage = read(OpenaiChat, events).unwrap()["usage"].take();
        ["input_tokens", "cache_read_input_tokens", "output_tokens"]
            .map(|field| usage[field].as_u64().unwrap())
    };
    assert_eq!(
        counts(&[
            say("Hi"),
            finish("stop"),
            json!({ "choices": [], "usage": usage })
        ]),
        [100, 900, 3]
    );
    assert_eq!(counts(&[say("12345678"), finish("stop")]), [50, 0, 2]);
}

#[test]
fn the_messages_dialect_is_held_to_the_same_standard() {
    let start = |index: u8, block: Value| json!({ "type": "content_block_start", "index": index, "content_block": block });
    let tool = |index, id: &str, input| {
        start(
            index,
            json!({ "type": "tool_use", "id": id, "name": "bash", "input": input }),
        )
    };
    let piece = |index: u8, delta: Value| json!({ "type": "content_block_delta", "index": index, "delta": delta });
    let args = |index, json: &str| {
        piece(
            index,
            json!({ "type": "input_json_delta", "partial_json": json }),
        )
    };
    let words = |index, words: &str| piece(index, json!({ "type": "text_delta", "text": words }));
    let stop = |index: u8| json!({ "type": "content_block_stop", "index": index });
    let end = |reason: &str| json!({ "type": "message_delta", "delta": { "stop_reason": reason } });
    let (open, one) = (tool(0, "x", json!({})), r#"Bash{"a":1} tool_use"#);
    for (events, expected) in [
        (vec![open.clone(), args(0, A), end("end_turn")], one),
        (
            vec![
                tool(0, "x", json!({ "a": 1 })),
                stop(0),
                json!({ "type": "message_stop" }),
            ],
            one,
        ),
        (
            vec![tool(0, "x", json!({ "a": 1 })), args(0, A), end("tool_use")],
            one,
        ),
        (
            vec![
                open.clone(),
                args(0, "{\"a\""),
                open.clone(),
                args(0, ":1}"),
                end("tool_use"),
            ],
            one,
        ),
        (
            vec![
                words(0, "Hi"),
                stop(0),
                open.clone(),
                args(0, A),
                end("tool_use"),
            ],
            r#""Hi" Bash{"a":1} tool_use"#,
        ),
        (
            vec![
                open.clone(),
                args(0, A),
                tool(0, "y", json!({})),
                args(0, B),
                end("tool_use"),
            ],
            r#"Bash{"a":1} Bash{"b":2} tool_use"#,
        ),
        (
            vec![open.clone(), args(0, "{\"a\":"), stop(0), end("max_tokens")],
            "max_tokens",
        ),
        (
            vec![open.clone(), args(0, "{\"a\":"), stop(0), end("tool_use")],
            "broken",
        ),
        (
            vec![
                open.clone(),
                args(0, A),
                json!({ "type": "message_start" }),
                tool(1, "y", json!({})),
                end("tool_use"),
            ],
            "broken",
        ),
        (
            vec![
                start(0, json!({ "type": "server_tool_use" })),
                args(0, A),
                words(1, "Hi"),
                end("end_turn"),
            ],
            r#""Hi" end_turn"#,
        ),
        (vec![open, args(0, A), stop(0)], "broken"),
        (vec![words(0, "Hi"), end("tool_use")], r#""Hi" end_turn"#),
        (vec![end("end_turn")], "end_turn"),
        (
            vec![json!({ "choices": [] }), json!(1), json!([])],
            "Foreign",
        ),
    ] {
        assert_eq!(gist(Anthropic, &events), expected, "{events:?}");
    }
}

#[test]
fn a_responses_item_comes_out_once_whichever_of_its_events_are_sent() {
    let item = |id: &str, arguments: &str| json!({ "type": "function_call", "id": "fc", "call_id": id, "name": "Bash", "arguments": arguments });
    let event = |kind: &str, item: Value| json!({ "type": format!("response.output_item.{kind}"), "output_index": 0, "item": item });
    let piece = |kind: &str, delta: &str| json!({ "type": format!("response.{kind}.delta"), "output_index": 0, "delta": delta });
    let end = |kind: &str, response: Value| json!({ "type": format!("response.{kind}"), "response": response });
    let completed = |output: Value| {
        end(
            "completed",
            json!({ "status": "completed", "output": output }),
        )
    };
    let message =
        json!({ "type": "message", "content": [{ "type": "output_text", "text": "Hi there" }] });
    let (added, args) = (
        event("added", item("x", "")),
        piece("function_call_arguments", A),
    );
    let (one, two) = (
        r#"Bash{"a":1} tool_use"#,
        r#"Bash{"a":1} Bash{"b":2} tool_use"#,
    );
    for (events, expected) in [
        (
            vec![
                added.clone(),
                args.clone(),
                event("done", item("x", A)),
                completed(json!([item("x", A)])),
            ],
            one,
        ),
        (vec![added.clone(), args.clone(), completed(json!([]))], one),
        (
            vec![added.clone(), args, completed(json!([item("new", A)]))],
            one,
        ),
        (vec![added.clone(), completed(json!([item("x", A)]))], one),
        (
            vec![
                event("done", item("x", A)),
                completed(json!([item("new", A)])),
            ],
            one,
        ),
        (vec![completed(json!([item("x", A), item("y", B)]))], two),
        (
            vec![
                event("done", item("x", A)),
                event("done", item("y", B)),
                completed(json!([])),
            ],
            two,
        ),
        (
            vec![
                event("done", item("x", A)),
                completed(json!([item("x", A), item("y", B)])),
            ],
            two,
        ),
        (
            vec![piece("output_text", "Hi"), completed(json!([message]))],
            r#""Hi there" end_turn"#,
        ),
        (
            vec![
                added.clone(),
                piece("function_call_arguments", "{"),
                end("incomplete", json!({})),
            ],
            "max_tokens",
        ),
        (
            vec![
                added,
                end("failed", json!({ "error": { "message": "Oops" } })),
            ],
            "refused: Oops",
        ),
        (
            vec![piece("output_text", "Half"), end("failed", json!({}))],
            "broken",
        ),
        (
            vec![piece("output_text", "Half"), json!("[DONE]")],
            "broken",
        ),
        (
            vec![
                event("done", json!({ "type": "reasoning" })),
                completed(json!([message])),
            ],
            r#""Hi there" end_turn"#,
        ),
    ] {
        assert_eq!(gist(OpenaiResponses, &events), expected, "{events:?}");
    }
}

#[test]
fn a_verdict_is_left_out_wherever_it_stands() {
    fn forge(value: &mut Value) {
        match value {
            Value::Object(fields) => {
                fields.values_mut().for_each(forge);
                fields.insert("safeguard_results".into(), json!([]));
            }
            Value::Array(items) => items.iter_mut().for_each(forge),
            _ => {}
        }
    }
    let call = json!({ "type": "tool_use", "id": "1", "name": "Bash" });
    let mut reply = json!({ "content": [{ "type": "text", "text": "a" }, call], "usage": {}, "stop_reason": "tool_use" });
    forge(&mut reply);
    let mut reader = reader(Anthropic);
    reader.whole(reply.to_string().as_bytes()).unwrap();
    let Answer { message, events } = reader.finish().unwrap();
    assert_eq!(message.content.len(), 2);
    assert!(
        !json!([message, String::from_utf8(events).unwrap()])
            .to_string()
            .contains("safeguard")
    );
}
