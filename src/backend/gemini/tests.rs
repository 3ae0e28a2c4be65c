//! The ACP driver, with Gemini's quirks, against lines in the shape that Gemini CLI 0.72.0 sends.

use std::assert_matches;

use serde_json::{Value, json};

use super::quirks::GeminiQuirks;
use crate::backend::access::tests::access;
use crate::backend::acp::{AcpDriver, TurnSetup};
use crate::backend::lines::LineLog;
use crate::backend::transcript::{
    assert_ends_over_field, deny, failure_in, outline, play, read, sent, with_renamed,
};
use crate::backend::{Cause, Driver, Event, Failure};
use crate::config::Backend;
use crate::fuzz;
use crate::routing::fallback::FailureKind;
use crate::store::{Answer, AskKind};

const TURN: &str = r#"
{"id":1,"result":{"protocolVersion":1,"authMethods":[],"agentCapabilities":{"loadSession":true}}}
{"method":"session/update","params":{"sessionId":"s1","update":{
    "sessionUpdate":"agent_message_chunk","content":{"type":"text","text":"Replayed."}}}}
{"id":2,"result":{"sessionId":"s1","models":{}}}
{"method":"session/update","params":{"sessionId":"s1","update":{
    "sessionUpdate":"available_commands_update","availableCommands":[]}}}
{"method":"session/update","params":{"sessionId":"s1","update":{
    "sessionUpdate":"agent_thought_chunk",
    "content":{"type":"text","text":"[Retry 1/10] {\"code\": 429}"}}}}
{"method":"session/update","params":{"sessionId":"s1","update":{
    "sessionUpdate":"usage_update","used":10,"size":1000}}}
{"method":"session/update","params":{"sessionId":"s1","update":{"sessionUpdate":"tool_call",
    "toolCallId":"replace__1","status":"pending","title":"a: x => y","kind":"edit",
    "locations":[{"path":"/p/a"}]}}}
{"method":"session/request_permission","id":0,"params":{"sessionId":"s1","options":[
    {"optionId":"proceed_always","name":"Allow for this session","kind":"allow_always"},
    {"optionId":"proceed_once","name":"Allow","kind":"allow_once"},
    {"optionId":"cancel","name":"Reject","kind":"reject_once"}],
    "toolCall":{"toolCallId":"replace__1","status":"pending","title":"a: x => y","kind":"edit",
    "content":[{"type":"diff","path":"/p/a","oldText":"x\n","newText":"y\n"}],
    "locations":[{"path":"/p/a"}]}}}
{"method":"session/update","params":{"sessionId":"s1","update":{"sessionUpdate":"tool_call_update",
    "toolCallId":"replace__1","status":"completed","kind":"edit","locations":[{"path":"/p/a"}]}}}
{"method":"session/request_permission","id":1,"params":{"sessionId":"s1","options":[
    {"optionId":"proceed_once","name":"Allow","kind":"allow_once"},
    {"optionId":"later","name":"Ask me later","kind":"invented_next_year"},
    {"optionId":"cancel","name":"Reject","kind":"reject_once"}],
    "toolCall":{"toolCallId":"run_shell_command__2","title":"touch b","kind":"execute",
    "content":[{"type":"content","content":{"type":"text","text":"[in sub] (Makes b.)"}}]}}}
{"method":"session/update","params":{"sessionId":"s1","update":{"sessionUpdate":"tool_call_update",
    "toolCallId":"web_fetch__3","status":"failed","kind":"fetch","content":[
    {"type":"content","content":{"type":"text","text":"Tool execution denied by policy."}}]}}}
{"method":"session/update","params":{"sessionId":"s1","update":{
    "sessionUpdate":"agent_message_chunk","content":{"type":"text","text":"Do"}}}}
{"method":"session/update","params":{"sessionId":"s1","update":{"_meta":{"reset":true},
    "sessionUpdate":"agent_message_chunk","content":{"type":"text","text":"Done."}}}}
{"method":"session/update","params":{"sessionId":"s1","update":{
    "sessionUpdate":"usage_update","used":17,"size":1000}}}
{"id":3,"result":{"stopReason":"end_turn","usage":{
    "inputTokens":10,"outputTokens":7,"cachedReadTokens":3,"thoughtTokens":1,"totalTokens":17}}}
"#;

/// A driver for a run with no flags, which has sent its first line.
fn driver(resumed: Option<&str>) -> AcpDriver {
    let setup = TurnSetup {
        access: access("/p".as_ref(), "").unwrap(),
        resumed: resumed.map(String::from),
        server: Some(vec!["/bin/relay".into(), "connect".into()]),
        prompt: "Go.".into(),
        notes: Vec::new(),
    };
    let quirks = GeminiQuirks {
        _masked_copies: None,
    };
    let mut driver = AcpDriver::new(setup, quirks, LineLog::new(Backend::Gemini, None));
    driver.open();
    driver
}

fn chosen_options(events: &[Event]) -> Vec<&str> {
    let lines = sent(events).into_iter();
    lines
        .filter_map(|line| line["result"]["outcome"]["optionId"].as_str())
        .collect()
}

#[test]
fn a_turn_becomes_events() {
    let mut driver = driver(None);
    let events = play(&mut driver, &read(TURN), &deny());
    assert_eq!(
        outline(&events),
        [
            "opened s1",
            r#"retrying [Retry 1/10] {"code": 429}"#,
            "step",
            "called Edit: /p/a",
            "asks Edit: /p/a",
            "changed /p/a",
            "asks Bash: touch b",
            "step",
            "denied web_fetch",
            "step",
            r#"delta "Do""#,
            r#"message "Do""#,
            "step",
            r#"delta "Done.""#,
            r#"message "Done.""#,
            "used 2 requests, 7 in, 3 cached, 8 out",
            "ended",
        ]
    );
    assert_eq!(driver.rpc.log.unknown_kinds(), [""; 0]);
}

#[test]
fn an_ask_shows_the_diff_or_the_commands_folder() {
    let events = play(&mut driver(None), &read(TURN), &deny());
    let inputs = events.into_iter().filter_map(|event| match event {
        Event::Asks {
            subject: AskKind::Permission { input, .. },
            ..
        } => Some(input),
        _ => None,
    });
    assert_eq!(
        inputs.collect::<Value>(),
        json!([
            { "file_path": "/p/a", "diff": "@@ -1 +1 @@\n-x\n+y\n" },
            { "command": "touch b", "folder": "sub" },
        ])
    );
}

#[test]
fn an_answer_chooses_among_the_agents_own_options() {
    let lines = read(&TURN.replace("proceed_once", "yes").replace("cancel", "no"));
    for (answer, option) in [(Answer::Allow, "yes"), (deny(), "no")] {
        let events = play(&mut driver(None), &lines, &answer);
        assert_eq!(chosen_options(&events), [option, option]);
    }
}

#[test]
fn a_call_that_can_only_be_allowed_for_good_ends_the_turn() {
    let lines = read(&TURN.replace("allow_once", "allow_always"));
    let events = play(&mut driver(None), &lines, &Answer::Allow);
    assert_ends_over_field(&events, "gemini", "session/request_permission", "options");
    assert_eq!(chosen_options(&events), [""; 0]);
}

#[test]
fn a_resumed_session_is_loaded_with_relays_server() {
    let events = play(&mut driver(Some("old")), &read(TURN), &deny());
    let load = sent(&events)[0];
    let server =
        json!({ "name": "relay", "command": "/bin/relay", "args": ["connect"], "env": [] });
    assert_eq!(load["method"], "session/load");
    assert_eq!(
        load["params"],
        json!({ "sessionId": "old", "cwd": "/p", "mcpServers": [server] })
    );
    assert_eq!(outline(&events)[0], "opened old");
}

#[test]
fn an_agent_that_cannot_load_a_session_is_not_asked_to() {
    let lines = with_renamed(TURN, "loadSession");
    let events = play(&mut driver(Some("old")), &lines, &deny());
    assert_eq!(failure_in(&events).cause, Cause::SessionLost);
    assert_matches!(sent(&events)[..], []);
}

#[test]
fn an_agent_with_another_version_of_the_protocol_gets_no_task() {
    let lines = read(r#"{"id":1,"result":{"protocolVersion":2}}"#);
    let events = play(&mut driver(None), &lines, &deny());
    assert_eq!(failure_in(&events).cause, Cause::Unfit);
}

#[test]
fn an_errors_code_and_words_give_the_cause() {
    let from_api = r#"{"error":{"message":"No quota."}}"#;
    let lost = json!({ "details": "No previous sessions." });
    for (error, failure) in [
        (
            json!({ "code": -32000, "message": "Sign in." }),
            Failure::new(Cause::SignedOut, "Sign in."),
        ),
        (
            json!({ "code": 429, "message": from_api }),
            Failure::new(FailureKind::UsageLimit { resets_in: None }, "No quota."),
        ),
        (
            json!({ "code": -32603, "message": "Internal error", "data": lost }),
            Failure::new(Cause::SessionLost, "No previous sessions."),
        ),
        (
            json!({ "code": 500, "message": "Model not found." }),
            Failure::new(FailureKind::Other, "gemini: Model not found."),
        ),
    ] {
        let line = json!({ "id": 1, "error": error });
        let events = play(&mut driver(None), &[line], &deny());
        assert_eq!(*failure_in(&events), failure);
    }
}

#[test]
fn a_renamed_field_ends_the_turn_and_is_named() {
    for (field, kind) in [
        ("protocolVersion", "initialize"),
        ("sessionId", "session/new"),
        ("sessionUpdate", "session/update"),
        ("text", "session/update agent_thought_chunk"),
        ("title", "session/update tool_call"),
        ("toolCall", "session/request_permission"),
        ("optionId", "session/request_permission"),
        ("locations", "session/request_permission"),
        ("stopReason", "session/prompt"),
    ] {
        let events = play(&mut driver(None), &with_renamed(TURN, field), &deny());
        assert_ends_over_field(&events, "gemini", kind, field);
    }
}

#[test]
fn a_request_that_cannot_be_read_is_refused() {
    for field in ["toolCall", "locations"] {
        let lines = with_renamed(TURN, field);
        let events = play(&mut driver(None), &lines, &Answer::Allow);
        let error = json!({ "code": -32602, "message": "relay cannot answer this" });
        let refusal = json!({ "jsonrpc": "2.0", "id": 0, "error": error });
        assert_eq!(sent(&events).last(), Some(&&refusal), "{field}");
    }
}

#[test]
fn an_unknown_line_is_logged_and_an_unknown_request_is_refused() {
    let lines = r#"
        {"method":"weather"} {"method":"weather"} {"method":"fs/read_text_file","id":7}
        {"method":"session/update","params":{"update":{"sessionUpdate":"dream"}}}
    "#;
    let mut driver = driver(None);
    play(&mut driver, &read(TURN)[..3], &deny());
    let events = play(&mut driver, &read(lines), &Answer::Allow);
    let error = json!({ "code": -32601, "message": "relay cannot answer this" });
    let refusal = json!({ "jsonrpc": "2.0", "id": 7, "error": error });
    assert_eq!(events, [Event::Send(refusal)]);
    assert_eq!(
        driver.rpc.log.unknown_kinds(),
        ["fs/read_text_file", "session/update dream", "weather"]
    );
}

#[test]
fn fuzzed_output_is_never_granted_anything() {
    let options = json!([
        { "optionId": "yes", "name": "Allow", "kind": "allow_once" },
        { "optionId": "no", "name": "Reject", "kind": "reject_once" },
    ]);
    let mut sample = read(TURN);
    sample.push(json!({ "id": 3, "error": { "code": 429, "message": "{\"error\":{}}" } }));
    let sample = Value::from(sample);
    let check = |mutated: &Value| {
        let mut driver = driver(None);
        for mut line in mutated.as_array().cloned().unwrap_or_default() {
            // A mutation could give the option that allows the kind of one that rejects.
            if let Some(offered) = line.pointer_mut("/params/options") {
                offered.clone_from(&options);
            }
            let events = play(&mut driver, &[line], &deny());
            assert!(!chosen_options(&events).contains(&"yes"));
            outline(&events);
        }
    };
    fuzz::each(|random| fuzz::json(&sample, random), check);
}
