//! Workers that ask, and the policy, the Answer Runner and the caller that answer.

use serde_json::{Value, json};
use test_support::{Reply, Request};

use crate::support::*;

const RUNNER: &str = "askAnswer: { runner: { model: other } }";
const ASK: &str = "mcp__plugin_task-relay_relay__ask";

fn replying(reply: &Value) -> Reply {
    Reply::say(&reply.to_string())
}

fn with_runner(script: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> World {
    let world = World::new();
    world.configure(RUNNER);
    world.worker.script(script);
    world
}

/// Makes an ask that comes to the caller, and denies it. Gives it as `relay asks` listed it.
fn passed_up<'a>(world: &World, words: impl IntoIterator<Item = &'a str>) -> Value {
    let asker = world.spawn(["ask"].into_iter().chain(words));
    let open = || world.relay(["asks", "--json"]).json()[0].clone();
    wait_until("it has come up", || !open().is_null());
    let ask = open();
    world
        .relay(["answer", ask["id"].as_str().unwrap(), "--deny"])
        .success();
    Ran::from(asker.wait_with_output().unwrap()).exits(4);
    ask
}

/// A worker that asks the policy, the runner and the caller in turn, and reports the answers.
fn asking(request: &Request, call: fn(&str, Value) -> Reply) -> Reply {
    let asks = [
        json!({ "prompt": "May I test?", "ask_type": "APPROVAL", "command": "cargo test" }),
        json!({ "prompt": "Which port?" }),
        json!({ "prompt": "Which name?", "options": ["Ada", "Grace"] }),
    ];
    let results = request.results();
    asks.get(results.len()).map_or_else(
        || Reply::say(&results.join("\n")),
        |ask| call("ask", ask.clone()),
    )
}

fn with_policy_and_runner(worker: fn(&str, Value) -> Reply) -> World {
    let mut world = with_runner(move |request| match request.model() {
        "other-1" if request.mentions("Which port?") => replying(&json!({ "answer_text": "8042" })),
        "other-1" => replying(&json!({ "ask_back": "That is up to the user." })),
        _ => asking(request, worker),
    });
    world.policy("{ name: tests, decision: allow, commands: ['cargo test *'] }");
    world.scratch.set("TASK_RELAY_FACT_Service_Port", "8042");
    world
}

#[track_caller]
fn assert_each_has_answered(report: &str) {
    for part in [
        r#""ALLOW","answered_by":"policy","rule":"tests""#,
        r#""8042","answered_by":"runner""#,
        r#""Grace","answered_by":"caller""#,
    ] {
        assert_has(report, part);
    }
}

#[test]
fn a_worker_on_each_cli_asks_in_mid_task_and_gets_an_answer_from_policy_runner_and_caller() {
    let mut world = with_policy_and_runner(claude::relay);
    let codex = world.add_codex("");
    let gemini = world.add_gemini(Value::Null);
    world
        .claude
        .script(|request| asking(request, claude::relay));
    codex.script(|request| asking(request, codex::relay));
    gemini.script(|request| asking(request, gemini::relay));

    for model in ["cheap", "claude", "codex", "gemini"] {
        let waiting = world
            .relay([model, "Set up the service.", "--tools=Read,Grep"])
            .exits(3);
        assert_has(
            &waiting.stderr,
            "the runner passed it up: That is up to the user.",
        );
        assert_has(&waiting.stdout, "Which name?\n    - Ada\n    - Grace");

        assert_each_has_answered(
            &world
                .relay(["answer", &id_in(&waiting.stdout, "ask"), "Grace"])
                .success()
                .stdout,
        );
    }
    let to_runner = world
        .worker
        .requests()
        .into_iter()
        .find(|request| request.model() == "other-1")
        .unwrap();
    assert!(to_runner.mentions(r#""service_port":"8042""#));
    assert!(to_runner.mentions("Set up the service."));
    assert_eq!(to_runner.task().split("\n\n---\n\n").count(), 4);
    world.wait_until_quiet();
}

#[test]
fn an_inline_agent_asks_too_with_no_prompt_for_the_tool() {
    let world = with_policy_and_runner(claude::plugin);
    world.configure(&format!(
        "{RUNNER}\nagents: {{ general-purpose: {{ tools: Read }} }}"
    ));
    world.claude.play([
        delegate("general-purpose", "Set up the service."),
        Reply::say("Done."),
    ]);

    let mut session = Session::start(&world, []);
    session.say("Go on.");
    let open = || world.relay(["asks", "--json"]).json()[0].clone();
    wait_until("it has come up", || !open().is_null());
    assert_eq!(open()["run"], world.runs()[0]["id"]);
    assert_eq!(world.runs()[0]["status"], "waiting");
    world
        .relay(["answer", open()["id"].as_str().unwrap(), "Grace"])
        .success();
    session.finish();

    assert_each_has_answered(&last(&world.claude).results()[0]);
    assert!(world.worker.requests()[0].mentions(ASK));
}

#[test]
fn each_type_of_ask_has_its_documented_name() {
    let world = World::new();
    for name in [
        "CLARIFICATION",
        "CHOICE",
        "RESOURCE_FETCH",
        "POLICY_DECISION",
        "APPROVAL",
    ] {
        let ask = passed_up(&world, ["Well?", "--type", name]);
        assert_eq!(ask["inquiry"]["ask_type"], name);
    }
}

#[test]
fn the_runner_may_refuse_a_permission_but_never_grants_one() {
    let world = with_runner(|request| match request.model() {
        "other-1" if request.mentions("rm -r") => replying(
            &json!({ "answer_json": { "decision": "DENY", "rules": ["It destroys work."] } }),
        ),
        "other-1" => replying(&json!({ "answer_json": { "decision": "ALLOW" } })),
        _ => [bash("rm -r .git"), bash("touch made")]
            .get(request.turn())
            .cloned()
            .unwrap_or(Reply::say("Done.")),
    });

    let waiting = world.relay(["cheap", "Go."]).exits(3);

    assert_has(&waiting.stdout, "command: touch made");
    assert!(
        world
            .worker
            .requests()
            .iter()
            .any(|request| request.results().concat().contains("It destroys work."))
    );
    assert!(!world.path("project/made").exists());
    world.relay(["cancel", waiting.noted("run")]).success();
}

#[test]
fn the_runner_fetches_only_what_it_may_read_and_attests_to_what_it_used() {
    let world = with_runner(|request| {
        let path = ["schema.sql", ".env", "../home/.relay.yaml", "invented.sql"]
            .into_iter()
            .find(|path| request.task().contains(path))
            .unwrap();
        match (request.model(), request.turn()) {
            ("cheap-1", _) => Reply::error(402, "Insufficient Balance"),
            (_, 0) => Reply::call("read_file", json!({ "path": path })),
            _ => {
                replying(&json!({ "answer_json": [{ "path": path, "why": request.results()[0] }] }))
            }
        }
    });
    world.configure("askAnswer: { runner: { model: [cheap, other] } }");
    world.policy("{ name: secrets, decision: deny, paths: [.env] }");
    world.write("project/schema.sql", "CREATE TABLE t (a)");
    world.write("project/.env", "swordfish");

    let found = world
        .relay(["ask", "--type=resource_fetch", "Get schema.sql", "--json"])
        .success()
        .json();

    assert_eq!(found["answer_json"][0]["why"], "CREATE TABLE t (a)");
    let attestation = &found["attestation"];
    let empty_envelopes_hash = "602e574ff0ca9a3e28cb25cab8f15713404ef16211f9efb63b0bb7822859b6a8";
    assert_eq!(attestation["context_hash"], empty_envelopes_hash);
    assert_eq!(attestation["role_id"], "role.finder");
    assert_eq!(attestation["model"], "other");
    assert_eq!(attestation["tools_used"], json!(["read_file"]));
    for path in [".env", "../home/.relay.yaml", "invented.sql"] {
        assert_has(
            passed_up(&world, ["--type=RESOURCE_FETCH", path])["remark"].to_string(),
            "not from files that it has read",
        );
    }
    for request in world.worker.requests() {
        assert!(!request.mentions("swordfish"));
        assert!(!request.mentions("endpoints:"));
    }
    assert_has(
        passed_up(&world, ["schema.sql", "--tools=find_files"])["remark"].to_string(),
        "E_CAPS_VIOLATION",
    );
}

#[test]
fn the_runner_finds_only_the_files_that_it_may_read() {
    let world = with_runner(|request| {
        if request.turn() == 0 {
            Reply::call("find_files", json!({ "glob": "*.sql", "text": "CREATE" }))
        } else {
            let found = json!([{ "path": request.results()[0], "why": "It has the table." }]);
            replying(&json!({ "answer_json": found }))
        }
    });
    world.policy("{ name: private, decision: deny, paths: [private.sql] }");
    world.write("project/schema.sql", "CREATE TABLE t (a)");
    world.write("project/private.sql", "CREATE TABLE p (a)");
    world.write("project/query.sql", "SELECT a FROM t");
    world.write("project/notes.txt", "CREATE more tables");

    let found = world
        .relay(["ask", "--type=RESOURCE_FETCH", "Which file?", "--json"])
        .success()
        .json();

    assert_eq!(found["answer_json"][0]["path"], "schema.sql");
}

#[test]
fn the_log_says_who_answered_each_ask_of_a_run() {
    let world = with_policy_and_runner(claude::relay);
    let waiting = world.relay(["cheap", "Set up the service."]).exits(3);
    let ask = id_in(&waiting.stdout, "ask");
    world.relay(["answer", &ask, "Grace"]).success();

    let log = world.relay(["logs", waiting.noted("run")]).success().stdout;

    assert_has(&log, "was allowed by policy rule `tests`");
    assert_has(&log, "was answered by the runner on other");
    assert_has(
        &log,
        &format!("{ask} goes to the caller: the runner passed it up"),
    );
    assert_has(&log, &format!("{ask} was answered by the caller"));
}

#[test]
fn a_reply_that_breaks_its_schema_gets_one_repair_try() {
    let world = with_runner(|request| {
        let is_mended = request.turn() == 1 && request.mentions("Mendable");
        let action = if is_mended { "create" } else { "make" };
        let steps = json!([{ "path": "a", "action": action, "why": "w" }]);
        let plan = json!({ "steps": steps, "risks": [], "rollback": [], "checks": [] });
        replying(&json!({ "answer_json": plan }))
    });

    assert_has(
        world
            .relay(["ask", "Mendable", "--role=diff_planner"])
            .success()
            .stdout,
        r#""action":"create""#,
    );
    assert!(last(&world.worker).mentions("at `/steps/0/action`"));
    assert_has(
        passed_up(&world, ["Hopeless", "--role=diff_planner"])["remark"].to_string(),
        "faulty twice",
    );
    assert_eq!(world.worker.requests().len(), 4);
    assert_has(
        world
            .relay(["ask", "Go", "--role=test_planner", "--input={}"])
            .exits(1)
            .stderr,
        "\"change_summary\" is a required",
    );
}

#[test]
fn each_bundled_role_loads_and_a_broken_one_is_reported_with_its_place() {
    let world = with_runner(|_| replying(&json!({ "ask_back": "No." })));
    for role in [
        "diff_planner",
        "test_planner",
        "schema_summarizer",
        "finder",
        "policy_decider",
        "risk_assessor",
        "clarifier",
    ] {
        assert_eq!(
            passed_up(&world, ["Well?", "--role", role])["remark"],
            "the runner passed it up: No."
        );
        assert!(last(&world.worker).mentions(&format!("Your role is role.{role}.")));
    }
    let remote = format!("{{ $ref: '{}/schema.json' }}", world.worker.url);
    for (line, fault) in [
        (
            "limits: { max_token: 1 }".to_owned(),
            "role.own@v1.yaml:4:11: limits: unknown setting `max_token`",
        ),
        (
            "output_schema: '{ nope'".to_owned(),
            "role.own@v1.yaml:4:16: output_schema: this is not JSON",
        ),
        (
            "output_schema: { type: thing }".to_owned(),
            "it is no JSON Schema, at `/type`",
        ),
        (format!("output_schema: {remote}"), "relay fetches none"),
    ] {
        world.write(
            "home/.config/task-relay/prompts/role.own@v1.yaml",
            format!("id: role.own\nversion: 1\nsystem: S\n{line}"),
        );
        assert_has(
            world.relay(["ask", "Well?", "--role=own"]).exits(1).stderr,
            fault,
        );
    }
    assert_has(
        world
            .relay(["ask", "Well?", "--role=findr"])
            .exits(1)
            .stderr,
        "did you mean `finder`?",
    );
}

#[test]
fn the_envelope_has_the_variables_and_drift_is_refused() {
    let mut world = World::new();
    for (name, value) in [
        ("REPO", "r"),
        ("COMMIT_SHA", "c"),
        ("PROFILE", "prod"),
        ("POLICY_VERSION", "2.0"),
        ("JOB_ID", "j"),
        ("STEP_ID", "s"),
        ("FACT_Key", KEY),
    ] {
        world.scratch.set(&format!("TASK_RELAY_{name}"), value);
    }
    let context = passed_up(&world, ["Well?"])["inquiry"].take();
    let snapshot =
        json!({ "repo": "r", "commit_sha": "c", "env_profile": "prod", "policy_version": "2.0" });
    let facts = json!({ "key": "[hidden by relay]" });
    assert_eq!(
        context["context_envelope"],
        json!({ "job_snapshot": snapshot, "role": "default", "facts": facts })
    );
    assert_eq!(context["job_id"], "j");
    assert_eq!(context["step_id"], "s");

    world.write(
        "project/own.json",
        r#"{ "role": "default", "job_snapshot": {}, "tool_caps": {} }"#,
    );
    for (flags, code) in [
        (["--envelope=own.json", "--hash=00"], "E_CONTEXT_MISMATCH"),
        (
            ["--envelope=own.json", "--tools=read_file"],
            "E_CAPS_VIOLATION",
        ),
        (["--hash=00", "--json"], "E_NO_CONTEXT_ENVELOPE"),
    ] {
        assert_has(
            world
                .relay(["ask", "Well?"].into_iter().chain(flags))
                .exits(1)
                .stderr,
            code,
        );
    }
}

#[test]
fn an_ask_that_fails_times_out_or_is_over_a_limit_loses_no_run() {
    let world = with_runner(|request| match (request.model(), request.results().len()) {
        ("other-1", _) if request.mentions("First") => Reply::error(401, "Bad key."),
        ("other-1", _) => replying(&json!({ "answer_text": "Yes." })),
        (_, 0) => bash("relay ask First --timeout=1s; echo code $?"),
        (_, 1) => claude::relay("ask", json!({ "prompt": "x".repeat(65_000) })),
        (_, 2) => bash("relay ask Again; for i in $(seq 49); do relay ask Again; done | uniq -c"),
        _ => Reply::say(&request.results().join("\n")),
    });

    let run = world
        .relay(["cheap", "Go.", "--allowedTools=Bash", "--detach"])
        .success();
    wait_until("it has ended", || world.runs()[0]["status"] == "completed");

    let report = world.relay(["wait", run.noted("run")]).success();
    for part in [
        "Nobody answered within 1s.\ncode 4",
        "over the limit of 64 KB",
        "48 Yes.",
        "50 asks, which is the limit",
    ] {
        assert_has(&report.stdout, part);
    }
    assert_has(&report.stderr, "the runner failed");
    assert_has(
        world
            .relay(["answer", &id_in(&report.stderr, "ask"), "Late."])
            .exits(1)
            .stderr,
        "Nobody answered",
    );
}

#[test]
fn a_pending_ask_outlasts_a_crash_and_its_answer_reaches_the_continued_session() {
    let world = World::new();
    queue(
        &world.worker,
        [
            claude::relay("ask", json!({ "prompt": "Which port?" })),
            Reply::say("Done."),
        ],
    );
    let waiting = world.relay(["cheap", "Go."]).exits(3);
    let ask = id_in(&waiting.stdout, "ask");

    world.kill_all();
    world.wait_until_quiet();

    assert_has(world.relay(["asks"]).success().stdout, &ask);
    assert_has(
        world
            .relay(["answer", &ask, "80", "--context-hash=00"])
            .exits(1)
            .stderr,
        "E_CONTEXT_MISMATCH",
    );
    assert_has(
        world.relay(["answer", &ask, "8042"]).exits(6).stderr,
        "--session-id",
    );
    assert_has(
        world.relay(["answer", &ask, "9"]).exits(1).stderr,
        "has been answered: 8042",
    );
    world
        .relay(["run", "Continue.", "--session-id", waiting.noted("session")])
        .success();
    assert!(last(&world.worker).mentions("The answer: 8042"));
}
