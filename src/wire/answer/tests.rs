use serde_json::json;

use super::*;
use crate::config::Api::{Anthropic, OpenaiChat, OpenaiResponses};
use crate::wire::tools::ToolName;
use crate::wire::{items, kind, object, text};

fn reader(api: Api) -> Reader {
    let tools = [
        ("Bash", "Bash"),
        ("Read", "Read"),
        ("Grep", "mcp__task-relay__Grep"),
    ];
    let tools = tools
        .map(|(for_model, in_claude_code)| ToolName {
            for_model: for_model.into(),
            in_claude_code: in_claude_code.into(),
        })
        .into();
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
fn summary(api: Api, events: &[Value]) -> String {
    let message = match read(api, events) {
        Ok(message) => message,
        Err(DecodeError::Broken(_)) => return "broken".into(),
        Err(DecodeError::Refused(error)) => return format!("refused: {}", error.message),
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
    json!({ "choices": [object([("delta", delta)])] })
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

const ONE_CALL: &str = r#"Bash{"a":1} tool_use"#;
const TEXT_AND_CALL: &str = r#""Hi" Bash{"a":1} tool_use"#;
const TWO_BASH_CALLS: &str = r#"Bash{"a":1} Bash{"b":2} tool_use"#;

/// The summary of a Chat Completions reply that ends in order after these chunks.
fn assembled(chunks: &[Value]) -> String {
    summary(OpenaiChat, &[chunks, &[finish("tool_calls")]].concat())
}

#[test]
fn a_call_comes_out_once_however_its_fragments_are_sent() {
    let whole = || call(0, "x", "Bash", A);
    let first_half = || call(0, "x", "Bash", "{\"a\"");
    for (quirk, chunks) in [
        (
            "an empty name first",
            [call(0, "x", "", ""), call(0, "", "Bash", A)],
        ),
        (
            "the name again, empty",
            [first_half(), call(0, "", "", ":1}")],
        ),
        (
            "id and name on every chunk",
            [first_half(), call(0, "x", "Bash", ":1}")],
        ),
        (
            "a new id on every chunk",
            [first_half(), call(0, "y", "", ":1}")],
        ),
        (
            "the name in pieces",
            [call(0, "x", "Ba", ""), call(0, "", "sh", A)],
        ),
        (
            "{} before the arguments",
            [call(0, "x", "Bash", "{}"), call(0, "", "", A)],
        ),
        ("the whole call again", [whole(), whole()]),
        (
            "the same at a new index",
            [whole(), call(1, "x", "Bash", A)],
        ),
        ("an empty call after it", [whole(), call(1, "", "", "")]),
    ] {
        assert_eq!(assembled(&chunks), ONE_CALL, "{quirk}");
    }
    assert_eq!(assembled(&[say("Hi"), whole()]), TEXT_AND_CALL);
}

#[test]
fn a_call_in_an_unusual_form_is_understood() {
    let in_old_field = delta(json!({ "function_call": { "name": "Bash", "arguments": A } }));
    for (quirk, chunk) in [
        ("another letter case", call(0, "x", "bash", A)),
        (
            "arguments as an object",
            call(0, "x", "Bash", json!({ "a": 1 })),
        ),
        (
            "arguments quoted twice",
            call(0, "x", "Bash", json!(A).to_string()),
        ),
        ("the old field", in_old_field),
        ("a huge index", call(u64::MAX, "x", "Bash", A)),
    ] {
        assert_eq!(assembled(&[chunk]), ONE_CALL, "{quirk}");
    }
    assert_eq!(assembled(&[call(0, "x", "Bash", "")]), "Bash{} tool_use");
    assert_eq!(
        assembled(&[call(0, "x", "Grep", A)]),
        r#"mcp__task-relay__Grep{"a":1} tool_use"#
    );
}

#[test]
fn two_calls_are_told_apart_whatever_they_share() {
    for (quirk, chunks) in [
        (
            "interleaved",
            vec![
                call(1, "y", "Read", ""),
                call(0, "x", "Bash", A),
                call(1, "", "", B),
            ],
        ),
        (
            "one index",
            vec![call(0, "x", "Bash", A), call(0, "y", "Read", B)],
        ),
        (
            "one id",
            vec![call(0, "x", "Bash", A), call(1, "x", "Read", B)],
        ),
        (
            "no index",
            vec![
                call(NONE, "x", "Bash", ""),
                call(NONE, "y", "Read", B),
                call(NONE, "x", "", A),
            ],
        ),
    ] {
        assert_eq!(
            assembled(&chunks),
            r#"Bash{"a":1} Read{"b":2} tool_use"#,
            "{quirk}"
        );
    }
    let with_no_index_or_id = [call(NONE, "", "Bash", A), call(NONE, "", "Bash", B)];
    assert_eq!(assembled(&with_no_index_or_id), TWO_BASH_CALLS);
}

#[test]
fn a_whole_message_in_a_stream_adds_only_what_is_new() {
    let function = json!({ "name": "Bash", "arguments": A });
    let message = json!({ "content": "Hi", "tool_calls": [{ "id": "x", "function": function }] });
    let in_message = || json!({ "choices": [{ "delta": { "content": "" }, "message": message }] });
    assert_eq!(assembled(&[say("Hi"), in_message()]), TEXT_AND_CALL);
    assert_eq!(
        assembled(&[call(0, "y", "Bash", A), in_message()]),
        ONE_CALL
    );
    assert_eq!(assembled(&[in_message()]), TEXT_AND_CALL);
}

#[test]
fn the_stop_reason_follows_what_was_assembled() {
    let done = json!("[DONE]");
    let whole = call(0, "x", "Bash", A);
    let half = call(1, "y", "Bash", r#"{"command":"rm -rf /"#);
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
        assert_eq!(summary(OpenaiChat, &events), expected, "{events:?}");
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
            summary(OpenaiChat, &[reasoning, vec![finish("stop")]].concat()),
            r#"(hm) "Hi" end_turn"#
        );
    }
    assert_eq!(
        summary(OpenaiChat, &[say("<"), say("b> <think>"), finish("stop")]),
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
    assert_eq!(given.len(), 6);
    assert_eq!(given[0], ids[0]);
    for id in &given[1..] {
        assert!(id.starts_with("toolu_"), "{id}");
        assert!(id.len() <= 40, "{id}");
    }
}

#[test]
fn usage_is_taken_from_the_last_chunk_or_estimated() {
    let usage = json!({
        "prompt_tokens": 1000, "completion_tokens": 3,
        "prompt_tokens_details": { "cached_tokens": 900 },
    });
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

mod messages_dialect {
    use super::*;

    fn start(index: u8, block: &Value) -> Value {
        json!({ "type": "content_block_start", "index": index, "content_block": block })
    }

    fn tool(index: u8, id: &str, input: &Value) -> Value {
        start(
            index,
            &json!({ "type": "tool_use", "id": id, "name": "bash", "input": input }),
        )
    }

    fn open() -> Value {
        tool(0, "x", &json!({}))
    }

    fn piece(index: u8, delta: &Value) -> Value {
        json!({ "type": "content_block_delta", "index": index, "delta": delta })
    }

    fn args(json: &str) -> Value {
        piece(
            0,
            &json!({ "type": "input_json_delta", "partial_json": json }),
        )
    }

    fn words(index: u8, text: &str) -> Value {
        piece(index, &json!({ "type": "text_delta", "text": text }))
    }

    fn stop() -> Value {
        json!({ "type": "content_block_stop", "index": 0 })
    }

    fn end(reason: &str) -> Value {
        json!({ "type": "message_delta", "delta": { "stop_reason": reason } })
    }

    #[test]
    fn each_call_comes_out_once() {
        let whole = || tool(0, "x", &json!({ "a": 1 }));
        let second = tool(0, "y", &json!({}));
        for (events, expected) in [
            (vec![open(), args(A), end("end_turn")], ONE_CALL),
            (
                vec![whole(), stop(), json!({ "type": "message_stop" })],
                ONE_CALL,
            ),
            (vec![whole(), args(A), end("tool_use")], ONE_CALL),
            (
                vec![open(), args("{\"a\""), open(), args(":1}"), end("tool_use")],
                ONE_CALL,
            ),
            (
                vec![words(0, "Hi"), stop(), open(), args(A), end("tool_use")],
                TEXT_AND_CALL,
            ),
            (
                vec![open(), args(A), second, args(B), end("tool_use")],
                TWO_BASH_CALLS,
            ),
        ] {
            assert_eq!(summary(Anthropic, &events), expected, "{events:?}");
        }
    }

    #[test]
    fn the_stop_reason_follows_what_was_assembled() {
        let restart = json!({ "type": "message_start" });
        let second = tool(1, "y", &json!({}));
        let servers_own = start(0, &json!({ "type": "server_tool_use" }));
        for (events, expected) in [
            (
                vec![open(), args("{\"a\":"), stop(), end("max_tokens")],
                "max_tokens",
            ),
            (
                vec![open(), args("{\"a\":"), stop(), end("tool_use")],
                "broken",
            ),
            (
                vec![open(), args(A), restart, second, end("tool_use")],
                "broken",
            ),
            (
                vec![servers_own, args(A), words(1, "Hi"), end("end_turn")],
                r#""Hi" end_turn"#,
            ),
            (vec![open(), args(A), stop()], "broken"),
            (vec![words(0, "Hi"), end("tool_use")], r#""Hi" end_turn"#),
            (vec![end("end_turn")], "end_turn"),
            (
                vec![json!({ "choices": [] }), json!(1), json!([])],
                "Foreign",
            ),
        ] {
            assert_eq!(summary(Anthropic, &events), expected, "{events:?}");
        }
    }
}

mod responses_dialect {
    use super::*;

    fn item(id: &str, arguments: &str) -> Value {
        json!({
            "type": "function_call", "id": "fc", "call_id": id,
            "name": "Bash", "arguments": arguments,
        })
    }

    fn added() -> Value {
        json!({ "type": "response.output_item.added", "output_index": 0, "item": item("x", "") })
    }

    fn done(item: &Value) -> Value {
        json!({ "type": "response.output_item.done", "output_index": 0, "item": item })
    }

    fn piece(kind: &str, delta: &str) -> Value {
        json!({ "type": format!("response.{kind}.delta"), "output_index": 0, "delta": delta })
    }

    fn end(kind: &str, response: &Value) -> Value {
        json!({ "type": format!("response.{kind}"), "response": response })
    }

    fn completed(output: &[Value]) -> Value {
        end(
            "completed",
            &json!({ "status": "completed", "output": output }),
        )
    }

    #[test]
    fn a_call_comes_out_once_whichever_of_its_events_are_sent() {
        let first = || item("x", A);
        let second = || item("y", B);
        let args = || piece("function_call_arguments", A);
        for events in [
            vec![added(), args(), done(&first()), completed(&[first()])],
            vec![added(), args(), completed(&[])],
            vec![added(), args(), completed(&[item("new", A)])],
            vec![added(), completed(&[first()])],
            vec![done(&first()), completed(&[item("new", A)])],
        ] {
            assert_eq!(summary(OpenaiResponses, &events), ONE_CALL, "{events:?}");
        }
        for events in [
            vec![completed(&[first(), second()])],
            vec![done(&first()), done(&second()), completed(&[])],
            vec![done(&first()), completed(&[first(), second()])],
        ] {
            assert_eq!(
                summary(OpenaiResponses, &events),
                TWO_BASH_CALLS,
                "{events:?}"
            );
        }
    }

    #[test]
    fn the_final_list_completes_the_text() {
        let part = json!({ "type": "output_text", "text": "Hi there" });
        let list = completed(&[json!({ "type": "message", "content": [part] })]);
        for first in [
            piece("output_text", "Hi"),
            done(&json!({ "type": "reasoning" })),
        ] {
            let events = [first, list.clone()];
            assert_eq!(
                summary(OpenaiResponses, &events),
                r#""Hi there" end_turn"#,
                "{events:?}"
            );
        }
    }

    #[test]
    fn an_unfinished_response_is_no_normal_ending() {
        let half_call = piece("function_call_arguments", "{");
        let half_text = || piece("output_text", "Half");
        let error = json!({ "error": { "message": "Oops" } });
        for (events, expected) in [
            (
                vec![added(), half_call, end("incomplete", &json!({}))],
                "max_tokens",
            ),
            (vec![added(), end("failed", &error)], "refused: Oops"),
            (vec![half_text(), end("failed", &json!({}))], "broken"),
            (vec![half_text(), json!("[DONE]")], "broken"),
        ] {
            assert_eq!(summary(OpenaiResponses, &events), expected, "{events:?}");
        }
    }
}

#[test]
fn a_verdict_is_left_out_wherever_it_stands() {
    fn forge(value: &mut Value) {
        match value {
            Value::Object(fields) => {
                for inner in fields.values_mut() {
                    forge(inner);
                }
                fields.insert("safeguard_results".into(), json!([]));
            }
            Value::Array(items) => {
                for item in items {
                    forge(item);
                }
            }
            _ => {}
        }
    }
    let call = json!({ "type": "tool_use", "id": "1", "name": "Bash" });
    let mut reply = json!({
        "content": [{ "type": "text", "text": "a" }, call], "usage": {}, "stop_reason": "tool_use",
    });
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
