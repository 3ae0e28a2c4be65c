//! When something is wrong, Claude Code goes on, and both Claude and the user are told.

use std::sync::{Mutex, mpsc};

use serde_json::json;
use test_support::Reply;

use crate::support::*;

/// Gives the result and the notices of a delegation that has to stay native.
fn native_delegation(world: &World) -> [String; 2] {
    let [result, notices] = world.open_delegation();
    assert_has(&result, "Claude's words.");
    assert!(world.worker.requests().is_empty());
    [result, notices]
}

#[test]
fn under_a_broken_config_subagents_stay_native_and_the_place_is_named() {
    let world = World::new();
    world.configure("agents:\n  Explore: { model: chaep }");

    for text in native_delegation(&world) {
        assert_has(
            text,
            ".relay.yaml:9:21: agents.Explore.model: no model named `chaep`; \
             did you mean `cheap`?",
        );
    }
}

#[test]
fn with_an_empty_key_subagents_stay_native() {
    let mut world = World::new();
    world.scratch.set("WORKER_KEY", "");

    for text in native_delegation(&world) {
        assert_has(
            text,
            "endpoints.far.api_key_env: the variable WORKER_KEY is empty or not set",
        );
    }
}

#[test]
fn a_model_that_the_settings_forbid_is_not_replaced_in_silence() {
    let world = World::new();
    world.settings(json!({ "availableModels": ["opus"] }));
    for text in native_delegation(&world) {
        assert_has(text, "add \"relay/cheap\" to availableModels");
    }

    world.settings(json!({ "availableModels": ["opus", "relay/cheap"] }));
    assert_has(world.delegation("Explore"), "The worker's answer.");
}

#[test]
fn a_missing_stale_or_crashing_relay_blocks_nothing() {
    let world = World::new();
    world.sh("rm ../bin/relay ~/.claude/skills/task-relay/plugin/bin/installed-by");
    let crash = format!(
        "[ $1 = --version ] && echo relay {} || exit 1",
        env!("CARGO_PKG_VERSION")
    );
    for (script, remedy) in [
        (None, "the relay binary is gone"),
        (
            Some("echo relay 0.0.1"),
            "is relay 0.0.1; run `relay update claude`",
        ),
        (Some(crash.as_str()), "run `relay doctor`"),
    ] {
        if let Some(script) = script {
            world.write("bin/relay", format!("#!/bin/sh\n{script}\n"));
            world.sh("chmod +x ../bin/relay");
        }
        for text in native_delegation(&world) {
            assert_has(text, remedy);
        }
    }
}

#[test]
fn a_wrong_key_ends_the_agent_after_one_request_and_leaves_the_login_alone() {
    let mut world = World::new();
    world.log_in();
    let login = world.read("home/.claude/.credentials.json");
    world
        .worker
        .script(|_| Reply::error(401, &format!("invalid key {KEY}")));

    let result = world.delegation("Explore");

    assert_has(&result, "endpoint `far`");
    assert_has(&result, "check the key in the variable WORKER_KEY");
    assert_lacks(&result, KEY);
    assert_lacks(&result, "/login");
    assert_eq!(world.worker.requests().len(), 1);
    assert_eq!(world.read("home/.claude/.credentials.json"), login);
}

#[test]
fn an_unreachable_endpoint_ends_the_agent_and_is_named() {
    let world = World::new();
    world.write(
        "home/.relay.yaml",
        world
            .config("", "")
            .replace(&world.worker.url, "http://127.0.0.1:9"),
    );

    // Claude Code's own retries would outlast the test's time limit.
    assert_has(
        world.delegation("Explore"),
        "endpoint `far` (127.0.0.1:9) cannot be reached",
    );
}

#[test]
fn an_endpoint_that_keeps_stalling_ends_the_agent() {
    let world = World::new();
    world.write(
        "home/.relay.yaml",
        world.config("first_byte_timeout: 1, stall_timeout: 1", ""),
    );
    world.worker.script(|request| {
        Reply::Stalls(
            Reply::events_in(
                request.api(),
                &Reply::message(request, vec![test_support::text("Half")]),
            )[..3]
                .into(),
        )
    });

    assert_has(world.delegation("Explore"), "endpoint `far`");
    assert!(
        world.worker.requests().len() <= 4,
        "{} requests",
        world.worker.requests().len()
    );
}

#[test]
fn a_prompt_that_is_too_long_is_compacted_on_the_external_model() {
    let world = World::new();
    world.worker.script(|request| match request.turn() {
        _ if request.mentions("A summary so far.") => Reply::say("Went on."),
        _ if request.mentions("<summary>") => Reply::say("<summary>A summary so far.</summary>"),
        0..3 => bash("ls"),
        _ => Reply::error(400, "prompt is too long: 210000 tokens > 200000 maximum"),
    });

    assert_has(world.delegation("general-purpose"), "Went on.");
    assert_eq!(world.claude.requests().len(), 2);
}

#[test]
fn a_killed_gateway_comes_back_for_the_running_agent_and_the_next() {
    let world = World::new();
    world.claude.script(|request| {
        if request.turn() % 2 == 0 {
            delegate("Explore", "Look.")
        } else {
            Reply::say("Done.")
        }
    });
    let (release, held) = mpsc::channel::<()>();
    let held = Mutex::new(held);
    world.worker.script(move |request| {
        let _ = held.lock().unwrap().recv();
        if request.turn() == 0 {
            bash("ls")
        } else {
            Reply::say("Survived.")
        }
    });

    let mut session = Session::start(&world, []);
    session.say("Go on.");
    wait_until("the worker is asked", || {
        !world.worker.requests().is_empty()
    });
    world.kill("gateway --for-mod");
    drop(release);
    session.wait_for("result");
    world.kill("gateway --for-mod");
    session.turn("Again.");

    let results = last(&world.claude).results();
    assert_eq!(results.len(), 2);
    for result in results {
        assert_has(result, "Survived.");
    }
}

#[test]
fn interrupting_claude_drops_the_request_to_the_endpoint_and_cancels_the_run() {
    let world = World::new();
    world
        .claude
        .play([delegate("Explore", "Look."), Reply::say("Done.")]);
    world.worker.script(|_| Reply::Stalls(Vec::new()));

    let mut session = Session::start(&world, []);
    session.say("Go on.");
    wait_until("the worker is asked", || world.worker.stalled() == 1);
    let gateways = world.pids("gateway --for-mod");
    session.interrupt();

    wait_until("the request is dropped", || world.worker.stalled() == 0);
    assert_eq!(world.worker.requests().len(), 1);
    wait_until("the run is cancelled", || statuses(&world) == ["cancelled"]);
    assert_eq!(world.pids("gateway --for-mod"), gateways);
}

#[test]
fn a_gateway_whose_socket_is_cleaned_away_listens_anew_and_keeps_its_run() {
    let world = World::new();
    world
        .claude
        .play([delegate("Explore", "Look."), Reply::say("Done.")]);
    let temporary = world.path("tmp");
    world.worker.script(move |request| {
        for entry in temporary.read_dir().unwrap().flatten() {
            if entry.file_name().to_string_lossy().starts_with("relay-") {
                std::fs::remove_dir_all(entry.path()).unwrap();
            }
        }
        if request.turn() == 0 {
            bash("ls")
        } else {
            Reply::say("Survived.")
        }
    });

    let mut session = Session::start(&world, []);
    session.turn("Go on.");

    assert_has(&last(&world.claude).results()[0], "Survived.");
    wait_until("its one run is completed", || {
        statuses(&world) == ["completed"]
    });
    assert_eq!(world.pids("gateway --for-mod").len(), 1);
}

#[test]
#[expect(clippy::manual_assert_eq, reason = "a failure would print megabytes")]
fn a_call_and_a_result_may_be_larger_than_a_mods_request() {
    let world = World::new();
    world.policy("{ name: no-locks, decision: deny, paths: ['*.lock'] }");
    // Its odd length makes a part end inside a character.
    let large = format!("x{}", "🦀".repeat(1_100_000)) + &" word\n".repeat(400_000);
    world.claude.play([
        delegate("general-purpose", "Write it."),
        Reply::say("Done."),
    ]);
    let write = claude::write("large.txt", &large);
    let answer = Reply::say(large.trim());
    let file = world.path("project/large.txt");
    world.worker.script(move |request| {
        let reply = if file.exists() { &answer } else { &write };
        let Reply::Blocks(blocks) = reply else {
            unreachable!("both are blocks")
        };
        let mut message = Reply::message(request, blocks.clone());
        // The true count would have the conversation compacted.
        message["usage"] = json!({ "input_tokens": 900, "output_tokens": 100 });
        Reply::Events(Reply::events_in(request.api(), &message))
    });

    let mut session = Session::start(&world, ["--permission-mode=acceptEdits"]);
    session.turn("Go on.");

    assert!(world.read("project/large.txt") == format!("{large}\n"));
    wait_until("the run is completed", || statuses(&world) == ["completed"]);
    let record = world
        .relay(["show", world.runs()[0]["id"].as_str().unwrap(), "--json"])
        .json();
    assert!(record["result"] == large.trim());
}

#[test]
fn a_task_that_is_larger_than_a_mods_request_is_routed() {
    let world = World::new();
    world.claude.play([
        delegate("Explore", &"word ".repeat(900_000)),
        Reply::say("Done."),
    ]);

    assert_has(world.converse([]).notices(), "Explore runs on relay/cheap");
}
