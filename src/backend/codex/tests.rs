//! The driver against lines in the shape that Codex 0.177.4 sends.

use std::collections::HashSet;
use std::fs;

use serde_json::{Value, json};

use super::driver::{CodexDriver, TurnSetup};
use super::guard::ServersGuard;
use super::profile::Profile;
use super::thread::ThreadSetup;
use crate::backend::access::tests::access;
use crate::backend::event::tests::assert_never_grants;
use crate::backend::lines::LineLog;
use crate::backend::transcript::{
    assert_ends_over_field, deny, failure_in, outline, play, read, sent, with_renamed,
};
use crate::backend::{Cause, Driver, Event, Failure, SessionStart};
use crate::config::Backend;
use crate::routing::fallback::FailureKind;
use crate::store::Answer;
use crate::types::RunId;

const OPENING: &str = r#"
{"id":1,"result":{"userAgent":"task-relay/0.177.4"}}
{"id":2,"result":{"origins":{},"config":{"model_provider":null,"model_providers":{},
    "mcp_servers":{"relay":{}},"default_permissions":"a","permissions":{
    "a":{"extends":"a","filesystem":{"/x":"deny","/y":{"z":"none"}}}}}}}
{"id":3,"result":{"account":null,"requiresOpenaiAuth":false}}
{"id":4,"result":{"thread":{"id":"t1"},"sandbox":{"type":"readOnly","networkAccess":false},
    "approvalsReviewer":"user","activePermissionProfile":{"id":"task-relay-run"}}}
{"method":"thread/started","params":{"thread":{"id":"t1"}}}
{"id":5,"result":{"turn":{"id":"u1","items":[],"status":"inProgress","error":null}}}
{"method":"thread/tokenUsage/updated","params":{"threadId":"t1","tokenUsage":{
    "last":{"inputTokens":999,"cachedInputTokens":0,"outputTokens":999}}}}
{"method":"turn/started","params":{"threadId":"t1","turn":{"id":"u1"}}}
"#;

const WORK: &str = r#"
{"method":"item/started","params":{"threadId":"t1","item":{"type":"userMessage","id":"i0"}}}
{"method":"error","params":{"threadId":"t1","willRetry":true,"error":{"message":"Reconnecting",
    "codexErrorInfo":{"responseStreamDisconnected":{"httpStatusCode":null}},
    "additionalDetails":"stream closed"}}}
{"method":"item/started","params":{"threadId":"t1","item":{"type":"fileChange","id":"i1",
    "status":"inProgress",
    "changes":[{"path":"/p/a","kind":{"type":"update","move_path":"/p/b"},"diff":"+x"}]}}}
{"method":"item/fileChange/requestApproval","id":0,"params":{"threadId":"t1","itemId":"i1"}}
{"method":"serverRequest/resolved","params":{"threadId":"t1","requestId":0}}
{"method":"item/completed","params":{"threadId":"t1","item":{"type":"fileChange","id":"i1",
    "status":"completed",
    "changes":[{"path":"/p/a","kind":{"type":"update","move_path":"/p/b"},"diff":"+x"}]}}}
{"method":"item/commandExecution/requestApproval","id":1,"params":{"threadId":"t1",
    "command":"/bin/bash -c 'touch c'","cwd":"/p","reason":"I need to."}}
{"method":"item/started","params":{"threadId":"t1","item":{"type":"commandExecution","id":"i2",
    "command":"/bin/bash -c 'touch c'","cwd":"/p","status":"inProgress"}}}
{"method":"mcpServer/elicitation/request","id":2,"params":{"serverName":"db","mode":"form",
    "_meta":{"codex_approval_kind":"mcp_tool_call","tool_name":"drop","tool_params":{}}}}
{"method":"item/permissions/requestApproval","id":3,"params":{"permissions":{"network":{}}}}
{"method":"item/completed","params":{"threadId":"sub","item":{"type":"agentMessage","id":"i3",
    "text":"A subagent's words."}}}
{"method":"turn/completed","params":{"threadId":"sub","turn":{"status":"completed"}}}
{"method":"item/agentMessage/delta","params":{"threadId":"t1","delta":"Done."}}
{"method":"item/completed","params":{"threadId":"t1","item":{"type":"agentMessage","id":"i4",
    "text":"Done."}}}
{"method":"thread/tokenUsage/updated","params":{"threadId":"t1","tokenUsage":{"last":{
    "inputTokens":10,"cachedInputTokens":3,"cacheWriteInputTokens":1,"outputTokens":7}}}}
{"method":"turn/completed","params":{"threadId":"t1","turn":{"status":"completed","error":null}}}
"#;

/// A driver for a run with no flags, which has sent its first lines.
fn driver() -> CodexDriver {
    driver_with(None)
}

fn driver_with(servers_guard: Option<ServersGuard>) -> CodexDriver {
    let setup = TurnSetup {
        thread: ThreadSetup {
            start: SessionStart::New,
            model: None,
            server: None,
            may_delegate: false,
            profile: Profile::default(),
            hidden_variables: Vec::new(),
            set_variables: HashSet::new(),
        },
        access: access("/p".as_ref(), "").unwrap(),
        key: None,
        effort: None,
        prompt: "Go.".into(),
        notes: Vec::new(),
        servers_guard,
    };
    let mut driver = CodexDriver::new(setup, LineLog::new(Backend::Codex, None));
    driver.open();
    driver
}

/// Plays `lines` to a driver whose turn has started.
fn play_in_turn(lines: &[Value], answer: &Answer) -> Vec<Event> {
    let mut driver = driver();
    play(&mut driver, &read(OPENING), answer);
    play(&mut driver, lines, answer)
}

fn results(events: &[Event]) -> Value {
    let lines = sent(events).into_iter();
    lines.map(|line| line["result"].clone()).collect()
}

#[test]
fn each_response_leads_to_the_next_request() {
    let events = play(&mut driver(), &read(OPENING), &deny());
    let sent = sent(&events);
    let methods: Vec<_> = sent.iter().map(|line| &line["method"]).collect();
    assert_eq!(methods, ["account/read", "thread/start", "turn/start"]);
    assert_eq!(
        sent[1]["params"]["config"]["permissions.task-relay-run"],
        json!({ "extends": ":read-only", "filesystem": { "/x": "deny", "/y": { "z": "none" } } })
    );
    assert_eq!(sent[2]["params"]["threadId"], "t1");
}

#[test]
fn a_turn_becomes_events() {
    let mut driver = driver();
    let events = play(&mut driver, &read(&[OPENING, WORK].concat()), &deny());
    assert_eq!(
        outline(&events),
        [
            "opened t1",
            "retrying stream closed",
            "called Edit: /p/a, /p/b",
            "asks Edit: /p/a, /p/b",
            "withdrew 0",
            "changed /p/a",
            "changed /p/b",
            "step",
            "asks Bash: touch c",
            "called Bash: touch c",
            "asks mcp__db__drop",
            "asks Sandbox",
            r#"delta "Done.""#,
            r#"delta "\n""#,
            "step",
            r#"message "Done.""#,
            "used 1 requests, 6 in, 3 cached, 7 out",
            "ended",
        ]
    );
    assert_eq!(driver.rpc.log.unknown_kinds(), [""; 0]);
}

#[test]
fn each_request_is_answered_in_its_own_form() {
    for (answer, word, granted) in [
        (Answer::Allow, "accept", json!({ "network": {} })),
        (deny(), "decline", json!({})),
    ] {
        assert_eq!(
            results(&play_in_turn(&read(WORK), &answer)),
            json!([
                { "decision": word },
                { "decision": word },
                { "action": word, "content": {} },
                { "permissions": granted, "scope": "turn" },
            ])
        );
    }
}

#[test]
fn a_reply_goes_back_under_its_questions_id() {
    let request = r#"{"method":"item/tool/requestUserInput","id":0,"params":{"questions":[
        {"id":"db","header":"DB","question":"Which?","options":null}]}}"#;
    let replies = vec!["B".into()];
    let events = play_in_turn(&read(request), &Answer::Replies { replies });
    assert_eq!(
        results(&events),
        json!([{ "answers": { "db": { "answers": ["B"] } } }])
    );
}

#[test]
fn a_patch_that_was_never_shown_is_declined() {
    let request = r#"{"method":"item/fileChange/requestApproval","id":0,"params":{"itemId":"i"}}"#;
    let events = play_in_turn(&read(request), &Answer::Allow);
    assert_eq!(results(&events), json!([{ "decision": "decline" }]));
}

#[test]
fn the_class_of_an_error_gives_the_cause() {
    let http = |status: Value| json!({ "httpConnectionFailed": { "httpStatusCode": status } });
    for (info, cause) in [
        (
            json!("usageLimitExceeded"),
            Cause::Turn(FailureKind::UsageLimit { resets_in: None }),
        ),
        (json!("serverOverloaded"), Cause::Turn(FailureKind::Down)),
        (http(401.into()), Cause::Turn(FailureKind::BadKey)),
        (http(Value::Null), Cause::Turn(FailureKind::Down)),
        (json!("inventedNextYear"), Cause::Turn(FailureKind::Other)),
        (
            json!({ "inventedNextYear": {} }),
            Cause::Turn(FailureKind::Other),
        ),
        (Value::Null, Cause::Turn(FailureKind::Other)),
    ] {
        let error = json!({ "message": "No.", "codexErrorInfo": info });
        let params = json!({ "threadId": "t1", "turn": { "status": "failed", "error": error } });
        let line = json!({ "method": "turn/completed", "params": params });
        let events = play_in_turn(&[line], &deny());
        assert_eq!(*failure_in(&events), Failure::new(cause, "No."), "{info}");
    }
}

#[test]
fn a_renamed_field_ends_the_turn_and_is_named() {
    for (field, kind) in [
        ("config", "config/read"),
        ("requiresOpenaiAuth", "account/read"),
        ("thread", "thread/start"),
        ("threadId", "item/started"),
        ("path", "item/started fileChange"),
        ("itemId", "item/fileChange/requestApproval"),
        ("command", "item/commandExecution/requestApproval"),
        ("tool_name", "mcpServer/elicitation/request"),
        ("text", "item/completed agentMessage"),
        ("turn", "turn/completed"),
    ] {
        let lines = with_renamed(&[OPENING, WORK].concat(), field);
        let events = play(&mut driver(), &lines, &deny());
        assert_ends_over_field(&events, "codex", kind, field);
    }
}

#[test]
fn a_request_that_cannot_be_read_is_refused() {
    let events = play_in_turn(&with_renamed(WORK, "itemId"), &Answer::Allow);
    let error = json!({ "code": -32602, "message": "relay cannot answer this" });
    let refusal = json!({ "jsonrpc": "2.0", "id": 0, "error": error });
    assert_eq!(sent(&events), [&refusal]);
}

#[test]
fn a_thread_that_does_not_show_its_limits_gets_no_task() {
    for field in ["sandbox", "approvalsReviewer", "activePermissionProfile"] {
        let events = play(&mut driver(), &with_renamed(OPENING, field), &deny());
        assert_eq!(failure_in(&events).cause, Cause::Unfit, "{field}");
    }
}

#[test]
fn an_unknown_line_is_logged_and_an_unknown_request_is_refused() {
    let lines = r#"
        {"method":"weather"} {"method":"weather"} {"method":"sing","id":"a"}
        {"method":"item/started","params":{"threadId":"t1","item":{"type":"dream"}}}
    "#;
    let mut driver = driver();
    let events = play(&mut driver, &read(lines), &Answer::Allow);
    let error = json!({ "code": -32601, "message": "relay cannot answer this" });
    let refusal = json!({ "jsonrpc": "2.0", "id": "a", "error": error });
    assert_eq!(events, [Event::Send(refusal)]);
    assert_eq!(
        driver.rpc.log.unknown_kinds(),
        ["item/started dream", "sing", "weather"]
    );
}

#[test]
fn a_new_file_of_servers_is_set_aside_even_if_the_turn_never_ends() {
    let folder = tempfile::tempdir().unwrap();
    let driver = driver_with(ServersGuard::new(folder.path(), &RunId::new("run-1")));
    fs::write(folder.path().join(".mcp.json"), "{}").unwrap();

    drop(driver);

    assert!(!folder.path().join(".mcp.json").exists());
    assert!(folder.path().join(".mcp.json.proposed").exists());
}

#[test]
fn fuzzed_output_is_never_granted_anything() {
    let lines = [OPENING, WORK].map(read).concat();
    assert_never_grants(driver, &lines.into(), "\"accept\"");
}
