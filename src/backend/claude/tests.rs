//! The driver against lines in the shape that Claude Code 2.1.358 sends.

use std::sync::Arc;

use serde_json::{Value, json};

use super::driver::ClaudeDriver;
use super::hooks::Hooks;
use crate::backend::event::tests::assert_never_grants;
use crate::backend::lines::LineLog;
use crate::backend::transcript::{
    assert_ends_over_field, deny, failure_in, outline, play, read, sent, with_renamed,
};
use crate::backend::{Driver, Event, Failure};
use crate::config::Backend;
use crate::permissions::Permissions;
use crate::routing::fallback::FailureKind;
use crate::store::Answer;

const TURN: &str = r#"
{"type":"control_response","response":{"subtype":"success","request_id":"relay","response":{}}}
{"type":"system","subtype":"init","cwd":"/p","session_id":"s1","tools":["Write"],"model":"haiku"}
{"type":"system","subtype":"status","status":"requesting"}
{"type":"system","subtype":"api_retry","attempt":1,"error_status":429,"error":"rate_limit"}
{"type":"assistant","parent_tool_use_id":null,"message":{"id":"m1","model":"haiku","content":[
    {"type":"tool_use","id":"t1","name":"Write","input":{}}]}}
{"type":"control_request","request_id":"r1","flush":true,"request":{"subtype":"hook_callback",
    "callback_id":"relay","input":{"cwd":"/p","hook_event_name":"PreToolUse","tool_name":"Write",
    "tool_input":{"file_path":"/p/a.txt","content":"x"}}}}
{"type":"control_request","request_id":"r2","request":{"subtype":"can_use_tool",
    "tool_name":"Write","input":{"file_path":"/p/a.txt","content":"x"},"tool_use_id":"t1"}}
{"type":"control_request","request_id":"r3","request":{"subtype":"hook_callback",
    "callback_id":"relay-output","input":{"cwd":"/p","hook_event_name":"PostToolUse",
    "tool_name":"Write","tool_input":{},"tool_response":{"type":"create"}}}}
{"type":"user","parent_tool_use_id":null,"message":{"role":"user","content":[
    {"tool_use_id":"t1","type":"tool_result","content":"File created."}]},
    "tool_use_result":{"type":"create","filePath":"/p/a.txt","structuredPatch":[]}}
{"type":"assistant","parent_tool_use_id":"t2","message":{"id":"m2","model":"haiku","content":[
    {"type":"text","text":"A subagent's words."}]}}
{"type":"control_cancel_request","request_id":"r4"}
{"type":"user","parent_tool_use_id":null,"message":{"role":"user","content":[
    {"type":"tool_result","content":"Exit code 1","is_error":true,"tool_use_id":"t2"}]},
    "tool_use_result":"Error: Exit code 1"}
{"type":"stream_event","parent_tool_use_id":null,"event":{"type":"content_block_delta","index":0,
    "delta":{"type":"text_delta","text":"Done."}}}
{"type":"stream_event","parent_tool_use_id":null,"event":{"type":"message_stop"}}
{"type":"assistant","parent_tool_use_id":null,"message":{"id":"m3","model":"haiku","content":[
    {"type":"text","text":"Done."}]}}
{"type":"assistant","parent_tool_use_id":null,"message":{"id":"m3","model":"haiku","content":[
    {"type":"text","text":"Bye."}]}}
{"type":"result","subtype":"success","is_error":false,"result":"Bye.","num_turns":3,
    "stop_reason":"end_turn","terminal_reason":"completed","api_error_status":null,
    "permission_denials":[{"tool_name":"Bash","tool_use_id":"t3","tool_input":{"command":"rm a"}}],
    "model_usage_since_last_result":{
        "haiku":{"inputTokens":36,"outputTokens":28,"cacheReadInputTokens":5,"costUSD":0.01},
        "opus":{"inputTokens":4,"outputTokens":2,"cacheReadInputTokens":0,"costUSD":0.02}}}
"#;

const QUESTION: &str = r#"
{"type":"control_request","request_id":"r1","request":{"subtype":"can_use_tool",
    "tool_name":"AskUserQuestion","input":{"questions":[{"question":"Which?","header":"DB",
    "options":[{"label":"A","description":"a"}],"multiSelect":false}]}}}
"#;

const USAGE_LIMIT: &str = r#"
{"type":"assistant","parent_tool_use_id":null,"error":"rate_limit","api_error_status":429,
    "api_error":"usage_limit_reached","api_error_params":{"rate_limit_info":{"resetsAt":1}},
    "message":{"id":"m1","model":"<synthetic>","content":[{"type":"text","text":"No more."}]}}
{"type":"result","subtype":"success","is_error":true,"result":"No more.","permission_denials":[],
    "terminal_reason":"api_error","num_turns":1,"model_usage_since_last_result":{}}
"#;

/// A driver for `claude` on its own login, which has sent its first lines.
fn driver() -> ClaudeDriver {
    let hooks = Hooks {
        permissions: Permissions::default(),
        folder: "/p".into(),
        secrets: Arc::default(),
        is_relayed: false,
    };
    let log = LineLog::new(Backend::Claude, None);
    let mut driver = ClaudeDriver::new("Go.", None, hooks, None, log);
    driver.open();
    driver
}

fn response(id: &str, response: &Value) -> Value {
    let response = json!({ "subtype": "success", "request_id": id, "response": response });
    json!({ "type": "control_response", "response": response })
}

fn interrupt() -> Value {
    let request = json!({ "subtype": "interrupt" });
    json!({ "type": "control_request", "request_id": "relay-interrupt", "request": request })
}

#[test]
fn a_turn_becomes_events() {
    let mut driver = driver();
    let events = play(&mut driver, &read(TURN), &Answer::Allow);
    assert_eq!(
        outline(&events),
        [
            "opened s1",
            "retrying rate limit",
            "called Write: /p/a.txt",
            "asks Write: /p/a.txt",
            "changed /p/a.txt",
            "step",
            r#"withdrew "r4""#,
            "step",
            r#"delta "Done.""#,
            r#"message "Done.""#,
            r#"message "\nBye.""#,
            "denied Bash: rm a",
            "used 3 requests, 40 in, 5 cached, 30 out",
            "ended",
        ]
    );
    assert_eq!(
        sent(&events),
        [
            &response("r1", &json!({})),
            &response("r2", &json!({ "behavior": "allow" })),
            &response("r3", &json!({})),
        ]
    );
    assert_eq!(driver.log.unknown_kinds(), [""; 0]);
}

#[test]
fn a_question_goes_back_whole_with_its_reply() {
    let lines = read(QUESTION);
    let replies = vec!["B".into()];
    let events = play(&mut driver(), &lines, &Answer::Replies { replies });
    let questions = &lines[0]["request"]["input"]["questions"];
    let input = json!({ "questions": questions, "answers": { "Which?": "B" } });
    let decision = json!({ "behavior": "allow", "updatedInput": input });
    assert_eq!(sent(&events), [&response("r1", &decision)]);
}

#[test]
fn a_failure_has_the_cause_of_the_last_error() {
    let events = play(&mut driver(), &read(USAGE_LIMIT), &deny());
    let expected = Failure::new(FailureKind::UsageLimit { resets_in: None }, "No more.");
    assert_eq!(*failure_in(&events), expected);
}

#[test]
fn a_renamed_field_interrupts_the_turn_and_is_named() {
    for (field, kind) in [
        ("session_id", "system/init"),
        ("cwd", "system/init"),
        ("content", "assistant"),
        ("hook_event_name", "control_request/hook_callback"),
        ("tool_input", "control_request/hook_callback"),
        ("tool_response", "control_request/hook_callback"),
        ("is_error", "result"),
        ("result", "result"),
        ("permission_denials", "result"),
    ] {
        let events = play(&mut driver(), &with_renamed(TURN, field), &deny());
        assert_ends_over_field(&events, "claude", kind, field);
        assert_eq!(sent(&events).last(), Some(&&interrupt()), "{field}");
    }
}

#[test]
fn a_call_that_cannot_be_checked_is_blocked() {
    let events = play(&mut driver(), &with_renamed(TURN, "tool_name"), &deny());
    let reply = &sent(&events)[0]["response"];
    assert_eq!(reply["request_id"], "r1");
    assert_eq!(reply["response"]["decision"], "block");
}

#[test]
fn a_request_for_permission_that_cannot_be_read_is_refused() {
    let lines = with_renamed(QUESTION, "input");
    let events = play(&mut driver(), &lines, &Answer::Allow);
    assert_eq!(sent(&events)[0]["response"]["subtype"], "error");
    assert_ends_over_field(&events, "claude", "control_request/can_use_tool", "input");
}

#[test]
fn counts_that_cannot_be_read_do_not_fail_the_turn() {
    let events = play(&mut driver(), &with_renamed(TURN, "inputTokens"), &deny());
    let outline = outline(&events);
    assert_eq!(outline[outline.len() - 2..], ["denied Bash: rm a", "ended"]);
}

#[test]
fn the_turn_ends_if_relays_hooks_are_refused() {
    let refusal = r#"{"type":"control_response",
        "response":{"subtype":"error","request_id":"relay","error":"No hooks."}}"#;
    let events = play(&mut driver(), &read(refusal), &deny());
    assert_eq!(sent(&events), [&interrupt()]);
    assert!(failure_in(&events).message.ends_with("No hooks."));
}

#[test]
fn an_unknown_line_is_logged_and_an_unknown_request_is_refused() {
    let lines = r#"
        {"type":"weather"} {"type":"weather","request":"sun"} {"type":"system","subtype":"tide"}
        {"type":"control_request","request_id":"r1","request":{"subtype":"sing"}}
    "#;
    let mut driver = driver();
    let events = play(&mut driver, &read(lines), &Answer::Allow);
    let error = "relay cannot answer this";
    let response = json!({ "subtype": "error", "request_id": "r1", "error": error });
    let refusal = json!({ "type": "control_response", "response": response });
    assert_eq!(events, [Event::Send(refusal)]);
    assert_eq!(
        driver.log.unknown_kinds(),
        ["control_request/sing", "system/tide", "weather"]
    );
}

#[test]
fn fuzzed_output_is_never_granted_anything() {
    let lines = [QUESTION, TURN, USAGE_LIMIT].map(read).concat();
    assert_never_grants(driver, &lines.into(), "\"allow\"");
}
