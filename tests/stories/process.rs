//! `relay <model> "<task>"`: its answer, its session, and an honest account of how it went.

use std::io::Write;

use serde_json::json;
use test_support::{Reply, Request, text};

use crate::support::*;

fn write_call(file: &str) -> Reply {
    Reply::call("Write", json!({ "file_path": file, "content": "written" }))
}

fn last_words(request: &Request) -> String {
    request.body["messages"].as_array().unwrap().last().unwrap()["content"].to_string()
}

#[test]
fn the_answer_goes_to_stdout_and_the_session_to_stderr() {
    let world = World::new();
    world.write("project/notes.txt", "The port is 8443.");
    world.worker.play([
        Reply::call("Read", json!({ "file_path": "notes.txt" })),
        Reply::say("It is 8443."),
    ]);

    let run = world.relay(["cheap", "Find the port."]).success();

    assert_eq!(run.stdout, "It is 8443.\n");
    assert_eq!(
        run.stderr,
        format!(
            "[relay] run: {}\n[relay] session: {}\n",
            run.noted("run"),
            run.noted("session")
        )
    );
    assert_has(&last(&world.worker).results()[0], "The port is 8443.");
    assert_eq!(
        (last(&world.worker).model(), world.claude.requests().len()),
        ("cheap-1", 0)
    );
    world.wait_until_quiet();
}

#[test]
fn a_presets_name_works_with_no_config() {
    let mut world = World::fresh();
    assert_has(
        world.relay(["minimax", "Hello."]).exits(1).stderr,
        "export MINIMAX_API_KEY=",
    );
    world.scratch.set("MINIMAX_API_KEY", KEY);
    world
        .scratch
        .set("RELAY_MINIMAX_BASE_URL", &world.worker.url);

    assert_eq!(
        world.relay(["minimax", "Hello."]).success().stdout,
        "The worker's answer.\n"
    );

    let request = last(&world.worker);
    assert_eq!(
        (request.model(), request.header("authorization")),
        ("MiniMax-M2.7", Some(&*format!("Bearer {KEY}")))
    );
    assert!(!world.path("home/.relay.yaml").exists());
}

#[test]
fn a_preference_picks_the_model() {
    let world = World::new();
    world.configure("  coding: [other, cheap]");

    world
        .relay(["run", "--for", "coding", "Write it."])
        .success();
    world.relay(["run", "Read it."]).success();

    assert_eq!(
        world
            .worker
            .requests()
            .iter()
            .map(|request| request.model())
            .collect::<Vec<_>>(),
        ["other-1", "cheap-1"]
    );
    assert_has(
        world
            .relay(["run", "--for", "codng", "Hm."])
            .exits(1)
            .stderr,
        "did you mean `coding`?",
    );
}

#[test]
fn a_task_arrives_byte_for_byte_and_nothing_in_it_runs() {
    let world = World::new();
    world.write("project/private.txt", "Not for the endpoint.");
    let sent = || {
        last(&world.worker).body["messages"][0]["content"]
            .as_array()
            .unwrap()
            .clone()
    };

    for task in [
        "- fix 'it' \"now\"\n$(touch made) `touch made` 用中文\n",
        "--version",
        "/cost",
        "@private.txt @/etc/hosts",
    ] {
        world.relay(["cheap", task]).success();
        assert!(sent().contains(&text(task)), "{task:?}");
        assert!(!last(&world.worker).mentions("Not for the endpoint."));
        assert!(!last(&world.worker).mentions("localhost\n"));
    }
    assert!(!world.path("project/made").exists());

    let large = "Some 文字 and \"quotes\".\n".repeat(200_000);
    let mut run = world.spawn(["cheap", "-"]);
    run.stdin
        .take()
        .unwrap()
        .write_all(large.as_bytes())
        .unwrap();
    Ran::from(run.wait_with_output().unwrap()).success();
    assert!(large.len() > 5_000_000);
    assert!(sent().contains(&text(&large)));
}

#[test]
fn what_is_piped_in_follows_the_task() {
    let world = World::new();

    world.sh("echo 'A diff.' | relay cheap 'Review this.'");

    assert_has(last(&world.worker).task(), "Review this.\n\nA diff.\n");
}

#[test]
fn other_flags_pass_to_claude() {
    let world = World::new();
    let tools = || last(&world.worker).tools().join(",");

    world
        .relay([
            "cheap",
            "Go.",
            "--tools",
            "Read,Grep",
            "--append-system-prompt",
            "用中文回复",
        ])
        .success();
    assert_eq!(tools(), "Grep,Read,mcp__relay__ask");
    assert!(last(&world.worker).mentions("用中文回复"));

    world
        .relay(["cheap", "-p", "Go.", "--bare", "--disallowedTools", "Edit"])
        .success();
    assert_eq!(tools(), "Bash,Read,mcp__relay__ask");

    world
        .worker
        .play([bash("touch made.txt"), Reply::say("Made.")]);
    world
        .relay([
            "cheap",
            "Go.",
            "--allowedTools",
            "Bash(touch *)",
            "--settings",
            r#"{"env":{"A":"b"}}"#,
        ])
        .success();
    assert!(world.path("project/made.txt").exists());
}

#[test]
fn a_session_continues_from_any_folder_with_its_model_tools_and_mode() {
    let world = World::new();
    world.worker.play([
        Reply::say("First answer."),
        write_call("made.txt"),
        Reply::say("Second answer."),
    ]);
    let first = world
        .relay([
            "other",
            "First task.",
            "--tools",
            "Write",
            "--permission-mode",
            "acceptEdits",
        ])
        .success();

    let mut second = world.command(
        "relay",
        [
            "run",
            "Second task.",
            "--session-id",
            first.noted("session"),
        ],
    );
    let second = Ran::of(second.current_dir(world.path("home"))).success();

    assert_eq!(
        (second.stdout.as_str(), second.noted("session")),
        ("Second answer.\n", first.noted("session"))
    );
    let request = last(&world.worker);
    assert!(request.mentions("First task."));
    assert!(request.mentions("First answer."));
    assert_eq!(
        (request.model(), request.tools()),
        ("other-1", vec!["Write", "mcp__relay__ask"])
    );
    assert_eq!(world.read("project/made.txt"), "written");
}

#[test]
fn two_continuations_at_once_lose_no_turn() {
    let world = World::new();
    let first = world.relay(["cheap", "Start."]).success();
    let session = first.noted("session");

    let both = ["Turn one.", "Turn two."]
        .map(|task| world.spawn(["cheap", task, "--session-id", session]));
    for run in both {
        Ran::from(run.wait_with_output().unwrap()).success();
    }
    world
        .relay(["cheap", "-p", "Sum up.", "--resume", session])
        .success();

    let request = last(&world.worker);
    assert!(request.mentions("Turn one."));
    assert!(request.mentions("Turn two."));
    assert_eq!(request.turn(), 3);
}

#[test]
fn a_denied_action_is_reported_beside_the_answer() {
    let world = World::new();
    world
        .worker
        .play([write_call("made.txt"), Reply::say("All done!")]);

    let run = world
        .relay(["cheap", "Write it.", "--permission-mode", "dontAsk"])
        .exits(4);

    assert_eq!(
        (run.stdout.as_str(), run.noted("incomplete")),
        ("All done!\n", "an action was denied")
    );
    assert!(run.noted("denied").starts_with("Write: "));
    assert!(!world.path("project/made.txt").exists());
}

#[test]
fn an_empty_answer_is_not_a_success() {
    let world = World::new();
    world.worker.play([Reply::Blocks(Vec::new())]);

    let run = world.relay(["cheap", "Say something."]).exits(4);

    assert_eq!(
        (run.stdout.as_str(), run.noted("incomplete")),
        ("", "the model gave an empty answer")
    );
}

#[test]
fn an_answer_that_broke_off_comes_back_whole_or_is_said_to_be_half() {
    let world = World::new();
    let cut = |request: &Request| {
        Reply::Events(
            Reply::events_in(
                request.api(),
                &Reply::message(request, vec![text("One half, ")]),
            )[..4]
                .into(),
        )
    };
    world.worker.script(move |request| {
        if request.turn() == 0 {
            cut(request)
        } else {
            Reply::say("and the other.")
        }
    });
    let run = world.relay(["cheap", "Tell me."]).success();
    assert_eq!(run.stdout, "One half, and the other.\n");
    assert_has(&run.stderr, "the answer broke off and was continued");

    world.worker.script(move |request| {
        if request.turn() == 0 {
            cut(request)
        } else {
            Reply::error(402, "No credit.")
        }
    });
    let run = world.relay(["cheap", "Tell me."]).exits(1);
    assert_eq!(run.stdout, "One half, \n");
    assert_has(run.noted("failed"), "No credit.");
}

#[test]
fn a_swapped_model_stops_the_run() {
    let world = World::new();
    world.settings(json!({ "availableModels": ["opus"] }));

    let run = world.relay(["cheap", "Hello."]).exits(1);

    assert_has(
        run.noted("failed"),
        "add \"relay/cheap\" to availableModels",
    );
    assert!(world.claude.requests().is_empty());
}

#[test]
fn retrying_is_left_to_the_gateway() {
    let world = World::new();
    for (status, requests) in [(401, 1), (503, 4)] {
        let before = world.worker.requests().len();
        world.worker.play([Reply::Http {
            status,
            headers: vec![("retry-after", "0".into())],
            body: "No.".into(),
        }]);

        assert_has(
            world.relay(["cheap", "Hello."]).exits(1).noted("failed"),
            "endpoint `far`",
        );
        assert_eq!(world.worker.requests().len() - before, requests);
    }
}

#[test]
fn a_deferred_call_is_resumed_a_bounded_number_of_times() {
    let world = World::new();
    let decide = |decision| {
        json!({
            "hookSpecificOutput": { "hookEventName": "PreToolUse", "permissionDecision": decision },
        })
    };
    let hook = format!(
        "if rm ~/once 2>/dev/null; then echo '{}'; else echo '{}'; touch ~/$AGAIN; fi",
        decide("allow"),
        decide("defer")
    );
    let hooks = json!({
        "PreToolUse": [{ "matcher": "Bash", "hooks": [{ "type": "command", "command": hook }] }],
    });
    world
        .worker
        .play([bash("touch made.txt"), Reply::say("Made.")]);

    world.settings(json!({ "hooks": hooks, "env": { "AGAIN": "never" } }));
    assert_has(
        world
            .relay(["cheap", "Make it."])
            .exits(4)
            .noted("incomplete"),
        "kept deferring Bash: touch made.txt",
    );
    assert!(!world.path("project/made.txt").exists());

    world.settings(json!({ "hooks": hooks, "env": { "AGAIN": "once" } }));
    assert_eq!(
        world.relay(["cheap", "Make it."]).success().stdout,
        "Made.\n"
    );
    assert!(world.path("project/made.txt").exists());
    assert_has(last_words(&last(&world.worker)), "tool_result");
}

#[test]
fn bad_input_gets_its_cause_and_starts_nothing() {
    let world = World::new();
    for (args, code, said) in [
        (vec!["cheap", "  "], 1, "the task is empty"),
        (vec!["cheap", "-"], 1, "the task is empty"),
        (
            vec!["chaep", "Hello."],
            1,
            "no model named `chaep`; did you mean `cheap`?",
        ),
        (vec!["modles"], 1, "did you mean `relay models`?"),
        (vec!["cheap", "fix", "the", "bug"], 2, "one pair of quotes"),
        (
            vec!["cheap", "Hello.", "--session-id", "abc-123"],
            1,
            "no run or session `abc-123`; run `relay runs --all`",
        ),
        (vec!["wait", "run-0"], 1, "no run or session `run-0`"),
    ] {
        assert_has(world.relay(args).exits(code).stderr, said);
    }
    world.sh("rm ../bin/claude");
    assert_has(
        world.relay(["cheap", "Hello."]).exits(1).stderr,
        "`claude` is not on PATH; install it with",
    );
    assert_eq!(world.runs().len(), 0);
    assert!(world.worker.requests().is_empty());
}

#[test]
fn a_flag_that_claude_refuses_is_reported_in_its_words() {
    let world = World::new();

    assert_has(
        world
            .relay(["cheap", "Hello.", "--no-such-flag"])
            .exits(1)
            .noted("failed"),
        "unknown option '--no-such-flag'",
    );
}
