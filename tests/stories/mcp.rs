//! `relay mcp serve`: parallel agents, their tasks, and the protocol.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};
use test_support::Reply;

use crate::support::*;

fn agents(prompts: &[&str]) -> Value {
    prompts
        .iter()
        .map(|prompt| json!({ "prompt": prompt }))
        .collect()
}

fn column(reports: &Value, field: &str) -> Value {
    reports["runs"]
        .as_array()
        .unwrap()
        .iter()
        .map(|report| report[field].clone())
        .collect()
}

/// Keeps the worker's answers back until the flag is set.
fn hold(world: &World) -> Arc<AtomicBool> {
    let go = Arc::new(AtomicBool::new(false));
    let seen = Arc::clone(&go);
    world.worker.script(move |_| {
        wait_until("the test lets go", || seen.load(Ordering::Relaxed));
        Reply::say("Done.")
    });
    go
}

fn ready_task(mcp: &mut Mcp, title: &str, parent: &Value) -> Value {
    let task = json!({
        "title": title,
        "acceptance_criteria": ["It works"],
        "status": "ready",
        "parent_id": parent,
    });
    mcp.call("create_task", task)["task_id"].take()
}

#[test]
fn one_agents_failure_leaves_the_others_results() {
    let world = World::new();
    world.worker.script(|request| {
        if request.mentions("Fail.") {
            Reply::error(400, "No.")
        } else {
            Reply::say("Fine.")
        }
    });
    let mut batch = agents(&["Work.", "Fail.", "Work.", "Work."]);
    batch[2]["backend"] = "codex".into();
    batch[3]["task_type"] = "research".into();

    let reports = Mcp::start(&world).call("spawn_agents", json!({ "agents": batch }));

    assert_eq!(
        column(&reports, "status"),
        json!(["completed", "failed", "not_started", "completed"])
    );
    assert_eq!(
        column(&reports, "result"),
        json!(["Fine.", null, null, "Done."])
    );
    assert_has(
        reports["runs"][2]["problem"].to_string(),
        "npm install -g @openai/codex",
    );
    assert_eq!(
        reports["runs"][3]["notes"],
        json!(["codex is not installed; trying claude"])
    );
}

#[test]
fn agents_work_at_once_up_to_the_cap_and_outlast_a_server_that_did_not_wait() {
    let world = World::new();
    world.configure("max_parallel: 2");
    let go = hold(&world);
    let mut mcp = Mcp::start(&world);

    let first = mcp.call(
        "spawn_agents",
        json!({ "agents": agents(&["a", "b", "c"]), "wait_seconds": 0 }),
    );
    let second = mcp.call(
        "spawn_agents",
        json!({ "agents": agents(&["d"]), "wait_seconds": 0 }),
    );
    assert_eq!(
        column(&first, "status"),
        json!(["running", "running", "running"])
    );
    wait_until("two are working", || world.worker.requests().len() == 2);
    assert_eq!(world.pids("claude -p").len(), 2);
    mcp.input = None;
    assert!(mcp.child.wait().unwrap().success());

    let mut other = Mcp::start(&world);
    let ids = [column(&first, "run_id"), column(&second, "run_id")]
        .map(|ids| ids.as_array().unwrap().clone())
        .concat();
    let call = other.begin("wait_runs", json!({ "run_ids": ids }));
    assert_has(
        other.next()["params"]["message"].to_string(),
        "0 of 4 ended",
    );
    go.store(true, Ordering::Relaxed);
    assert_eq!(
        column(&other.outcome(call).unwrap(), "result"),
        json!(["Done.", "Done.", "Done.", "Done."])
    );
}

#[test]
fn a_run_stops_when_it_is_cancelled_when_its_call_is_and_when_its_waiting_client_goes() {
    let world = World::new();
    world.worker.script(|_| Reply::Stalls(Vec::new()));
    let mut mcp = Mcp::with(&world, &["--longest-wait=1h"], json!({}));
    let started = |count| wait_until("it has started", || world.worker.requests().len() == count);
    let cancelled = |at: usize| {
        wait_until("it is cancelled", || {
            world.runs()[at]["status"] == "cancelled"
        });
    };

    let reports = mcp.call(
        "spawn_agents",
        json!({ "agents": agents(&["a"]), "wait_seconds": 0 }),
    );
    started(1);
    let stopped = mcp.call(
        "cancel_runs",
        json!({ "run_ids": column(&reports, "run_id") }),
    );
    assert_eq!(column(&stopped, "status"), json!(["cancelled"]));

    let call = mcp.begin("spawn_agents", json!({ "agents": agents(&["b"]) }));
    started(2);
    let params = json!({ "requestId": call });
    mcp.send(json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": params }));
    cancelled(1);

    mcp.begin("spawn_agents", json!({ "agents": agents(&["c"]) }));
    started(3);
    mcp.input = None;
    cancelled(2);
    world.wait_until_quiet();
}

#[test]
fn a_long_result_comes_shortened_and_can_be_read_whole() {
    let world = World::new();
    let long = format!("Start. {} End.", "语言 text ".repeat(6000));
    world.worker.play([Reply::say(&long)]);
    let mut mcp = Mcp::start(&world);

    let report = mcp.spawn(json!({ "prompt": "Talk." }));

    let short = report["result"].as_str().unwrap();
    assert!(short.len() < 8100);
    assert!(short.starts_with("Start."));
    assert!(short.ends_with("End."));
    assert_has(report["next"].to_string(), "read_run");
    let mut whole = String::new();
    let mut offset = json!(0);
    while !offset.is_null() {
        let page = mcp.call(
            "read_run",
            json!({ "run_id": report["run_id"], "offset": offset }),
        );
        whole += page["result"].as_str().unwrap();
        offset = page["next_offset"].clone();
    }
    assert_eq!(whole, long);
}

#[test]
fn a_client_answers_questions_but_a_permission_takes_the_persons_form() {
    let world = World::new();
    let option = |label| json!({ "label": label, "description": "d" });
    let question = json!({
        "question": "Which?",
        "header": "h",
        "multiSelect": false,
        "options": [option("A"), option("B")],
    });
    let ask = Reply::call("AskUserQuestion", json!({ "questions": [question] }));
    world
        .worker
        .play([ask, claude::write("a.txt", "a"), Reply::say("Done.")]);
    let mut mcp = Mcp::with(&world, &[], json!({ "elicitation": {} }));

    let report = mcp.spawn(json!({ "prompt": "Ask." }));
    let ask_id = id_in(report["next"].as_str().unwrap(), "ask");
    let call = mcp.begin("answer_ask", json!({ "ask_id": ask_id, "answers": ["B"] }));
    let form = std::iter::repeat_with(|| mcp.next())
        .find(|message| message["method"] == "elicitation/create")
        .unwrap();
    assert_has(
        form["params"]["message"].to_string(),
        "permission to use Write",
    );
    let permission = world.relay(["asks", "--json"]).json()[0]["id"].take();
    assert_has(
        mcp.refusal(
            "answer_ask",
            json!({ "ask_id": permission, "answers": ["yes"] }),
        ),
        "does not fit",
    );
    let ticked = json!({ "action": "accept", "content": { "allow": true } });
    mcp.send(json!({ "jsonrpc": "2.0", "id": form["id"], "result": ticked }));

    assert_eq!(
        column(&mcp.outcome(call).unwrap(), "status"),
        json!(["completed"])
    );
    assert_has(&last(&world.worker).results()[0], "\"B\"");
    assert!(world.path("project/a.txt").exists());
}

#[test]
fn a_read_only_agent_stays_so_when_it_is_continued() {
    let world = World::new();
    world.configure("workers_may_edit: true");
    let mut mcp = Mcp::start(&world);
    let first = mcp.spawn(json!({ "prompt": "Look.", "read_only": true }));

    queue(
        &world.worker,
        [claude::write("a.txt", "a"), Reply::say("I could not.")],
    );
    let second = mcp
        .spawn(json!({ "prompt": "Write.", "session_id": first["session_id"], "model": "other" }));

    assert_eq!(second["session_id"], first["session_id"]);
    assert_eq!(second["result"], "I could not.");
    assert!(!world.path("project/a.txt").exists());
}

#[test]
fn a_linked_run_moves_only_its_task_and_writes_only_in_its_subtree() {
    let world = World::new();
    let mut mcp = Mcp::start(&world);
    let root = ready_task(&mut mcp, "Root", &Value::Null);
    let [own, other] = ["Own", "Other"].map(|title| ready_task(&mut mcp, title, &root));
    let steps = [
        (
            "update_task",
            json!({ "task_id": other, "comment": "Mine now." }),
        ),
        (
            "update_task",
            json!({ "task_id": own, "comment": "Halfway." }),
        ),
        ("get_task", json!({ "task_id": other })),
        (
            "transition_task",
            json!({ "task_id": own, "status": "review" }),
        ),
        (
            "transition_task",
            json!({ "task_id": own, "status": "done" }),
        ),
    ];
    world.worker.play(
        steps
            .map(|(tool, input)| claude::relay(tool, input))
            .into_iter()
            .chain([Reply::say("Did it.")]),
    );

    let report = mcp.spawn(json!({ "prompt": "Do your task.", "task_id": own }));

    assert!(last(&world.worker).mentions("Acceptance criteria:\n- It works"));
    let succeeded = last(&world.worker)
        .results()
        .iter()
        .map(|result| result.starts_with('{'))
        .collect::<Vec<_>>();
    assert_eq!(succeeded, [false, true, true, true, false]);
    world.worker.play([Reply::error(400, "Out of order.")]);
    mcp.spawn(json!({ "prompt": "Do yours.", "task_id": other }));
    let tasks = mcp.call("list_tasks", json!({}))["tasks"].take();
    assert_eq!(
        [0, 1, 2].map(|at| tasks[at]["status"].clone()),
        ["ready", "review", "blocked"]
    );
    assert_eq!(tasks[1]["agent_id"], report["session_id"]);
    assert_has(tasks[2].to_string(), "Out of order.");
    assert_eq!(
        mcp.call(
            "transition_task",
            json!({ "task_id": own, "status": "done" })
        )["status"],
        "done"
    );
}

#[test]
fn of_several_servers_racing_for_a_task_one_claims_it_and_its_death_blocks_it() {
    let world = World::new();
    world.worker.script(|_| Reply::Stalls(Vec::new()));
    let mut servers = [(); 4].map(|()| Mcp::start(&world));
    let task = ready_task(&mut servers[0], "Prize", &Value::Null);

    let batch = json!({ "agents": [{ "prompt": "Mine.", "task_id": task }], "wait_seconds": 0 });
    let calls = servers
        .each_mut()
        .map(|server| server.begin("spawn_agents", batch.clone()));
    let outcomes = servers
        .iter_mut()
        .zip(calls)
        .map(|(server, call)| server.outcome(call));

    let refusals: Vec<_> = outcomes.filter_map(Result::err).collect();
    assert_eq!(refusals.len(), 3);
    assert_eq!(world.runs().len(), 1);
    for refusal in refusals {
        assert_has(refusal, "task-1 is held by run-");
    }
    world.kill("relay supervise");
    wait_until("it is blocked", || {
        servers[1].call("get_task", json!({ "task_id": task }))["status"] == "blocked"
    });
}

#[test]
fn a_task_can_be_given_to_a_run_on_the_command_line() {
    let world = World::new();
    world
        .relay(["task", "create", "Tidy the imports"])
        .success();
    assert_has(
        world.relay(["cheap", "--task=1"]).exits(1).stderr,
        "acceptance",
    );
    world
        .relay(["task", "update", "1", "-c", "No warning is left"])
        .success();

    world.relay(["cheap", "--task=1"]).success();

    assert!(last(&world.worker).mentions("Tidy the imports"));
    assert_eq!(
        world.relay(["task", "show", "1", "--json"]).json()["status"],
        "review"
    );
}

#[test]
fn a_bad_call_says_how_to_mend_it_and_changes_nothing() {
    let world = World::new();
    let mut mcp = Mcp::start(&world);
    let task = ready_task(&mut mcp, "Kept", &Value::Null);
    let before = mcp.call("get_task", json!({ "task_id": task }));
    for (tool, arguments, says) in [
        ("spawn_agents", json!({}), "missing field `agents`"),
        ("spawn_agents", json!({ "agents": [] }), "give 1 to 64"),
        (
            "spawn_agents",
            json!({ "agents": [{ "prompt": "a" }, { "promt": "b" }] }),
            "`agents[1].promt`",
        ),
        (
            "spawn_agents",
            json!({ "agents": [{ "prompt": "a", "backend": "gpt" }] }),
            "`claude`, `codex`, `gemini`",
        ),
        (
            "spawn_agents",
            json!({ "agents": [{ "prompt": "a", "model": "chep" }] }),
            "did you mean `cheap`?",
        ),
        (
            "spawn_agents",
            json!({ "agents": [{ "prompt": "a", "session_id": "x" }] }),
            "no run or session `x`",
        ),
        (
            "spawn_agents",
            json!({ "agents": [{ "prompt": "a", "task_id": "task-9" }] }),
            "has no task-9",
        ),
        (
            "spawn_agents",
            json!({ "agents": agents(&["a", &"b".repeat(1_000_001)]) }),
            "over the limit of 1 MB",
        ),
        (
            "wait_runs",
            json!({ "run_ids": ["run-0"] }),
            "no run or session `run-0`",
        ),
        (
            "transition_task",
            json!({ "task_id": task, "status": "done" }),
            "in_progress",
        ),
        (
            "update_task",
            json!({ "task_id": task, "title": "t".repeat(501), "comment": "c" }),
            "500",
        ),
        (
            "create_task",
            json!({ "title": "t", "agent_id": "me" }),
            "unknown field `agent_id`",
        ),
    ] {
        assert_has(mcp.refusal(tool, arguments), says);
    }
    assert_eq!(mcp.call("get_task", json!({ "task_id": task })), before);
    assert_eq!(world.runs(), [] as [Value; 0]);
}

#[test]
fn a_malformed_message_gets_its_json_rpc_error_and_the_server_goes_on() {
    let world = World::new();
    let mut mcp = Mcp::start(&world);
    for (line, id, code, says) in [
        ("{not json", Value::Null, -32700, "not JSON"),
        (&"[".repeat(100_000), Value::Null, -32700, "recursion limit"),
        (&"x".repeat(16_000_100), Value::Null, -32600, "16 MB"),
        ("[]", Value::Null, -32600, "no batches"),
        (r#"{"id":7,"method":"ping"}"#, json!(7), -32600, "`jsonrpc`"),
        (
            r#"{"jsonrpc":"2.0","id":{},"method":"ping"}"#,
            Value::Null,
            -32600,
            "`id`",
        ),
        (r#"{"jsonrpc":"2.0","id":8}"#, json!(8), -32600, "`method`"),
        (
            r#"{"jsonrpc":"2.0","id":9,"method":"nope"}"#,
            json!(9),
            -32601,
            "nope",
        ),
        (
            r#"{"jsonrpc":"2.0","id":0,"method":"server/discover"}"#,
            json!(0),
            -32601,
            "`initialize`",
        ),
        (
            r#"{"jsonrpc":"2.0","id":10,"method":"tools/call","params":{"name":1}}"#,
            json!(10),
            -32602,
            "`name`",
        ),
        (
            r#"{"jsonrpc":"2.0","id":11,"method":"tools/call","params":{"name":"get_tasks"}}"#,
            json!(11),
            -32602,
            "`get_task`",
        ),
    ] {
        mcp.send(line);
        let reply = mcp.next();
        assert_eq!(reply["id"], id, "{line:.80}: {reply}");
        assert_eq!(reply["error"]["code"], code, "{line:.80}: {reply}");
        assert_has(reply["error"]["message"].to_string(), says);
    }

    let tools = mcp.ask("tools/list", json!({}))["result"].to_string();
    assert!(tools.len() < 9000, "{tools}");
    for word in ["$ref", "anyOf", "null"] {
        assert_lacks(&tools, word);
    }
}

#[test]
fn a_server_goes_on_starting_agents_after_relay_is_upgraded_under_it() {
    let world = World::new();
    let upgrade = format!(
        "cp '{}' ../bin/new && mv ../bin/new ../bin/relay",
        env!("CARGO_BIN_EXE_relay")
    );
    world.sh(&upgrade);
    let mut mcp = Mcp::start(&world);

    world.sh(&upgrade);

    assert_eq!(
        mcp.spawn(json!({ "prompt": "a" }))["result"],
        "The worker's answer."
    );
}
