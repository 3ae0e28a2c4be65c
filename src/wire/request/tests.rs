use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const SHAPE: Shape<'_> = Shape {
    model_id: "id",
    maker: "me",
    needs: &[],
    max_output_tokens: None,
    thinking: None,
    cache_control: false,
    bare: false,
    tools: None,
};

fn sent_as(shape: Shape<'_>, fields: &Value) -> Result<Value, ApiError> {
    sent_in(Api::Anthropic, shape, fields)
}

fn sent_in(api: Api, shape: Shape<'_>, fields: &Value) -> Result<Value, ApiError> {
    let Value::Object(mut request) =
        json!({ "model": "relay/m", "max_tokens": 8000, "messages": [] })
    else {
        unreachable!()
    };
    request.extend(fields.as_object().unwrap().clone());
    plain(request, shape).map(|plain| plain.write(api, &Object::new()).0)
}

fn sent(fields: &Value) -> Value {
    sent_as(SHAPE, fields).unwrap()
}

fn text(text: &str) -> Value {
    json!({ "type": "text", "text": text })
}

#[test]
fn nothing_of_anthropics_own_is_sent() {
    let mark = json!({ "type": "ephemeral", "ttl": "1h" });
    let body = sent(&json!({
        "system": [
            text("x-anthropic-billing-header: cc=1"),
            { "type": "text", "text": "Be brief.", "cache_control": mark },
        ],
        "messages": [{ "role": "user", "content": "hi", "output_config": {} }],
        "tools": [{ "type": "advisor_20260301", "name": "advisor" }],
        "tool_choice": { "type": "auto" },
        "metadata": { "user_id": "device" },
        "safeguards": [], "context_management": {}, "output_config": {}, "invented_later": 1,
        "thinking": { "type": "adaptive" },
        "stream": true,
    }));
    let expected = json!({
        "model": "id", "max_tokens": 8000, "stream": true,
        "system": [text("Be brief.")], "messages": [{ "role": "user", "content": [text("hi")] }],
    });
    assert_eq!(body, expected);
}

#[test]
fn a_system_message_becomes_user_text_after_the_tool_results() {
    let call =
        json!({ "type": "tool_use", "id": "1", "name": "Read", "input": { "cache_control": 1 } });
    let result = json!({ "type": "tool_result", "tool_use_id": "1", "content": "ok" });
    let body = sent(&json!({ "messages": [
            { "role": "assistant", "content": [call] },
            { "role": "system", "content": "before" },
            { "role": "user", "content": [result] },
            { "role": "system", "content": [text("after")] },
        ] }));
    let expected = json!([
        { "role": "assistant", "content": [call] },
        { "role": "user", "content": [result, text("before"), text("after")] },
    ]);
    assert_eq!(body["messages"], expected);
}

#[test]
fn loaded_tools_become_plain_ones_at_the_end() {
    let deferred = |name: &str| json!({ "name": name, "defer_loading": true });
    let reference = json!({ "type": "tool_reference", "tool_name": "C" });
    let addition = json!({
        "type": "tool_addition", "tool": { "type": "tool_reference", "name": "A" },
    });
    let body = sent(&json!({
        "tools": [
            deferred("A"), { "name": "B" }, deferred("C"), deferred("DeferredToolPlaceholder"),
        ],
        "messages": [
            { "role": "user", "content": [{ "type": "tool_result", "content": [reference] }] },
            { "role": "system", "content": [addition] },
        ],
    }));
    assert_eq!(
        body["tools"],
        json!([{ "name": "B" }, { "name": "C" }, { "name": "A" }])
    );
    let result =
        json!({ "type": "tool_result", "content": [text("C is loaded and can be called now.")] });
    assert_eq!(
        body["messages"],
        json!([{ "role": "user", "content": [result] }])
    );
}

#[test]
fn the_mods_search_tools_give_way_to_claude_codes_own() {
    let tools = ["Glob", "mcp__task-relay__Glob", "mcp__task-relay__Grep"]
        .map(|name| json!({ "name": name }));
    assert_eq!(
        sent(&json!({ "tools": tools }))["tools"],
        json!([{ "name": "Glob" }, { "name": "Grep" }])
    );
}

#[test]
fn a_web_search_is_refused_rather_than_imagined() {
    let error = sent_as(
        SHAPE,
        &json!({ "tools": [{ "type": "web_search_20250305", "name": "web_search" }] }),
    );
    assert!(error.unwrap_err().message.contains("WebFetch"));
}

#[test]
fn thinking_follows_the_models_policy_within_its_output_limit() {
    let enabled = |budget: u32| json!({ "type": "enabled", "budget_tokens": budget });
    for (asked, policy, limit, expected) in [
        (json!({ "type": "disabled" }), None, None, Value::Null),
        (enabled(7999), None, Some(4000), enabled(3999)),
        (enabled(7999), None, Some(500), Value::Null),
        (enabled(7999), Some(Thinking::Omit), None, Value::Null),
        (
            json!({ "type": "adaptive" }),
            Some(Thinking::Enabled),
            None,
            enabled(4000),
        ),
        (
            Value::Null,
            Some(Thinking::Adaptive),
            None,
            json!({ "type": "adaptive" }),
        ),
    ] {
        let shape = Shape {
            thinking: policy,
            max_output_tokens: limit,
            ..SHAPE
        };
        assert_eq!(
            sent_as(shape, &json!({ "thinking": asked })).unwrap()["thinking"],
            expected,
            "{asked}"
        );
    }
}

fn thought(words: &str, signature: &str) -> Value {
    json!({ "type": "thinking", "thinking": words, "signature": signature })
}

fn image() -> Value {
    let source = json!({ "type": "base64", "media_type": "image/png", "data": "AAAA" });
    json!({ "type": "image", "source": source })
}

/// A turn with `thoughts` and two calls, of which one fails and one gives a picture.
fn tool_turn(thoughts: &[Value]) -> Value {
    let call = |id: &str| {
        let input = json!({ "file_path": id });
        json!({ "type": "tool_use", "id": id, "name": "Read", "input": input })
    };
    let blocks = [thoughts, &[text("Looking."), call("a"), call("b")]].concat();
    let failure = json!({
        "type": "tool_result", "tool_use_id": "a", "content": "No such file.", "is_error": true,
    });
    let schema = json!({ "$schema": "x", "type": "object" });
    json!({
        "system": [text("One."), text("Two.")], "stream": true, "temperature": 1, "top_k": 5,
        "tools": [{ "name": "Read", "description": "Reads.", "input_schema": schema }],
        "tool_choice": { "type": "tool", "name": "Read" },
        "messages": [
            { "role": "user", "content": "Go." },
            { "role": "assistant", "content": blocks },
            { "role": "user", "content": [
                failure,
                { "type": "tool_result", "tool_use_id": "b", "content": [image()] },
                text("A reminder."),
            ] },
        ],
    })
}

#[test]
fn a_tool_turn_in_the_chat_dialect() {
    let carried =
        r#"relay.me.{"reasoning_details":[{"data":"d"}],"extra_content":[{"google":1},null]}"#;
    let thoughts = [
        thought("hm", "relay.me.reasoning_content"),
        thought("", carried),
    ];
    let function =
        |id: &str| json!({ "name": "Read", "arguments": format!(r#"{{"file_path":"{id}"}}"#) });
    let parameters = json!({ "type": "object", "properties": {} });
    let expected = json!({
        "model": "id", "max_tokens": 8000, "stream": true,
        "stream_options": { "include_usage": true },
        "tools": [{
            "type": "function",
            "function": { "name": "Read", "description": "Reads.", "parameters": parameters },
        }],
        "tool_choice": { "type": "function", "function": { "name": "Read" } },
        "messages": [
            { "role": "system", "content": "One.\n\nTwo." },
            { "role": "user", "content": "Go." },
            {
                "role": "assistant", "content": "Looking.",
                "reasoning_content": "hm", "reasoning_details": [{ "data": "d" }],
                "tool_calls": [
                    {
                        "id": "a", "type": "function", "function": function("a"),
                        "extra_content": { "google": 1 },
                    },
                    { "id": "b", "type": "function", "function": function("b") },
                ],
            },
            { "role": "tool", "tool_call_id": "a", "content": "Error: No such file." },
            {
                "role": "tool", "tool_call_id": "b",
                "content": "[The image is in the next user message.]",
            },
            { "role": "user", "content": [
                { "type": "image_url", "image_url": { "url": "data:image/png;base64,AAAA" } },
                text("A reminder."),
            ] },
        ],
    });
    assert_eq!(
        sent_in(Api::OpenaiChat, SHAPE, &tool_turn(&thoughts)).unwrap(),
        expected
    );
}

#[test]
fn a_tool_turn_in_the_responses_dialect() {
    let reasoning =
        json!({ "type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "e" });
    let call = |id: &str| {
        let arguments = format!(r#"{{"file_path":"{id}"}}"#);
        json!({ "type": "function_call", "call_id": id, "name": "Read", "arguments": arguments })
    };
    let parameters = json!({ "type": "object", "properties": {} });
    let image = json!({
        "type": "input_image", "image_url": "data:image/png;base64,AAAA", "detail": "auto",
    });
    let expected = json!({
        "model": "id", "max_output_tokens": 8000, "stream": true, "instructions": "One.\n\nTwo.",
        "store": false, "include": ["reasoning.encrypted_content"],
        "tools": [{
            "type": "function", "name": "Read", "description": "Reads.",
            "parameters": parameters, "strict": false,
        }],
        "tool_choice": { "type": "function", "name": "Read" },
        "input": [
            { "type": "message", "role": "user", "content": "Go." },
            reasoning,
            { "type": "message", "role": "assistant", "content": "Looking." },
            call("a"), call("b"),
            { "type": "function_call_output", "call_id": "a", "output": "Error: No such file." },
            { "type": "function_call_output", "call_id": "b", "output": [image] },
            { "type": "message", "role": "user", "content": "A reminder." },
        ],
    });
    let thoughts = [thought("hm", &format!("relay.me.{reasoning}"))];
    assert_eq!(
        sent_in(Api::OpenaiResponses, SHAPE, &tool_turn(&thoughts)).unwrap(),
        expected
    );
}

#[test]
fn reasoning_goes_back_only_to_its_maker() {
    let redacted = |data: &str| json!({ "type": "redacted_thinking", "data": data });
    let thoughts = [
        thought("mine", "relay.me.s"),
        redacted("relay.me.d"),
        thought("another's", "relay.you.s"),
        redacted("relay.you.d"),
        thought("Claude's", "EqQB"),
    ];
    let body = sent(&tool_turn(&thoughts));
    assert_eq!(
        items(&body["messages"][1]["content"])[..3],
        [thought("mine", "s"), redacted("d"), text("Looking.")]
    );
}

#[test]
fn each_need_is_met() {
    let needs = [
        Need::Reasoning,
        Need::Signature,
        Need::MaxCompletionTokens,
        Need::TextOnly,
    ];
    let foreign = [thought("another's", "relay.you.s")];
    let bodies = Api::ALL.map(|api| {
        sent_in(
            api,
            Shape {
                needs: &needs,
                ..SHAPE
            },
            &tool_turn(&foreign),
        )
        .unwrap()
    });
    for body in bodies.each_ref().map(Value::to_string) {
        assert!(body.contains("I will take the next step."), "{body}");
        assert!(body.contains("reads only text"), "{body}");
        assert!(!body.contains("AAAA"), "{body}");
        assert!(!body.contains("another's"), "{body}");
    }
    assert_eq!(bodies[1]["max_completion_tokens"], 8000);
    assert_eq!(bodies[1].get("max_tokens"), None);
    assert!(
        bodies[1]["messages"][2]["tool_calls"][0]["extra_content"]["google"]["thought_signature"]
            .is_string()
    );
}

#[test]
fn a_long_tool_name_is_shortened_and_restored() {
    let long = format!("mcp__{}__create_issue", "server".repeat(12));
    let request =
        json!({ "max_tokens": 9, "messages": [], "tools": [{ "name": long }] }).to_string();
    let (body, mut reader) = plain(parse(request.as_bytes()).unwrap(), SHAPE)
        .unwrap()
        .write(Api::Anthropic, &Object::new());
    let short = body["tools"][0]["name"].as_str().unwrap();
    assert!(short.len() <= 64, "{short}");
    assert!(short.ends_with("__create_issue"), "{short}");
    reader
        .whole(
            json!({ "content": [{ "type": "tool_use", "name": short }], "stop_reason": "tool_use" })
                .to_string()
                .as_bytes(),
        )
        .unwrap();
    assert_eq!(
        json!(reader.finish().unwrap().message)["content"][0]["name"],
        long
    );
}

#[test]
fn a_users_fields_are_merged_in_and_null_removes_one() {
    let mut body = json!({ "a": { "b": 1, "c": 2 }, "d": 3, "e": [4] });
    overlay(
        &mut body,
        json!({ "a": { "b": null, "x": 5 }, "d": null, "e": [6] })
            .as_object()
            .unwrap(),
    );
    assert_eq!(body, json!({ "a": { "c": 2, "x": 5 }, "e": [6] }));
}

fn request_with_every_kind_of_block() -> Value {
    let found = json!({ "type": "tool_reference", "tool_name": "mcp__a__b" });
    let result = json!({
        "type": "tool_result", "tool_use_id": "1", "is_error": true, "content": [found, image()],
    });
    let schema = json!({ "type": "object", "properties": { "a": {} } });
    json!({
        "max_tokens": 8000, "stream": true, "system": [text("Be brief.")],
        "metadata": { "user_id": "device" },
        "thinking": { "type": "enabled", "budget_tokens": 2000 },
        "tool_choice": { "type": "tool", "name": "Read" },
        "tools": [
            { "name": "Read", "description": "Reads.", "input_schema": schema },
            { "name": "mcp__a__b", "defer_loading": true, "input_schema": { "type": "object" } },
        ],
        "messages": [
            { "role": "user", "content": [text("Go."), image()] },
            { "role": "assistant", "content": [
                { "type": "thinking", "thinking": "Hm.", "signature": "signed" },
                { "type": "tool_use", "id": "1", "name": "Read", "input": { "a": 1 } },
            ] },
            { "role": "system", "content": "Mind." },
            { "role": "user", "content": [result] },
        ],
    })
}

#[test]
fn fuzzed_requests_are_refused_or_sent_without_what_is_anthropics() {
    let request = request_with_every_kind_of_block();
    let make = |random: &mut fastrand::Rng| {
        crate::fuzz::json(&request, random)
            .as_object()
            .cloned()
            .unwrap_or_default()
    };
    let bare = Shape {
        bare: true,
        cache_control: true,
        ..SHAPE
    };
    crate::fuzz::each(make, |request| {
        let history = History::of(request);
        history.task();
        history.repeated_failure();
        history.asks_for_summary();
        for api in Api::ALL {
            for shape in [SHAPE, bare] {
                match plain(request.clone(), shape) {
                    Ok(plain) => {
                        let (body, _) = plain.write(api, &Object::new());
                        assert_eq!(body["model"], "id");
                        assert_eq!(body.get("metadata"), None);
                    }
                    Err(error) => assert!((400..500).contains(&error.status)),
                }
            }
        }
    });
}

fn message(role: &str, words: &str, marked: bool) -> Value {
    let blocks =
        json!([{ "type": "text", "text": words, "cache_control": { "type": "ephemeral" } }]);
    json!({ "role": role, "content": if marked { blocks } else { words.into() } })
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn each_request_extends_the_one_before(
        turns in prop::collection::vec(("\\PC{1,8}", 0..3_usize), 1..6),
    ) {
        let mut history = Vec::new();
        let mut before = Vec::new();
        for (words, reminders) in &turns {
            let roles: Vec<_> = ["user"].into_iter().chain(vec!["system"; *reminders]).collect();
            let newest = roles.iter().map(|role| message(role, words, true));
            let messages: Vec<_> = history.iter().cloned().chain(newest).collect();
            let body = sent(&json!({ "messages": messages }));
            let now = body["messages"].as_array().unwrap().clone();
            prop_assert!(now.starts_with(&before));
            prop_assert!(now.len() > before.len());
            before = now;
            for role in roles.iter().chain(&["assistant"]) {
                history.push(message(role, words, false));
            }
        }
    }
}
