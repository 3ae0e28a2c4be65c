//! `relay off` and `relay on`.

use serde_json::{Value, json};
use test_support::Reply;

use crate::support::flow::GOAL;
use crate::support::*;

const OFF: &str = "relaying is off for";
const LIST: &str = "home/.local/state/task-relay/off.json";

fn is_off(world: &World, folder: &str) -> bool {
    world
        .relay_in(folder, ["explain", "Explore", "--json"])
        .success()
        .json()["off"]
        == true
}

#[test]
fn agent_calls_stay_on_claude_with_one_notice_until_the_person_turns_it_on() {
    let world = World::new();
    world.write(
        "home/.claude/agents/own.md",
        "---\nname: own\ndescription: Looks.\nmodel: relay/other\n---\nLook.",
    );
    world.claude.script(
        |request| match (request.is_from_subagent(), request.turn()) {
            (false, 0) => delegate("Explore", "Look."),
            (false, 1) => delegate("own", "Look."),
            _ => Reply::say("Claude's words."),
        },
    );
    world.relay(["off"]).success();

    let notices = world.converse([]).notices();

    assert_eq!(notices.matches(OFF).count(), 1, "{notices}");
    assert_eq!(
        last(&world.claude)
            .results()
            .concat()
            .matches("Claude's words.")
            .count(),
        2
    );
    assert_has(world.relay(["explain", "Explore"]).success().stdout, OFF);
    assert_has(world.relay(["doctor"]).success().stdout, OFF);
    let mut session = Session::start(&world, []);
    session.turn("/relay-pane on");
    assert_has(session.notices(), "Nothing is relayed: relaying is off for");
    assert!(world.worker.requests().is_empty());

    world.relay(["on"]).success();
    assert_has(world.delegation("Explore"), "The worker's answer.");
}

#[test]
fn without_the_mod_a_call_stays_on_claude_and_a_stored_one_is_refused() {
    let world = World::without_mods();
    world.claude.script(
        |request| match (request.is_from_subagent(), request.turn()) {
            (false, 0 | 2) => delegate("Explore", "Look."),
            (false, 1) => bash(&format!(
                "relay off; relay run --call {}",
                id_in(&request.results()[0], "call")
            )),
            _ => Reply::say("Claude's words."),
        },
    );

    let session = world.converse(["--allowedTools=Bash(relay *)"]);

    let results = last(&world.claude).results();
    assert_has(&results[1], "nothing goes to cheap");
    assert_has(&results[2], "Claude's words.");
    assert_has(
        Value::from(session.events.clone()).to_string(),
        "Explore stays on Claude: relaying is off",
    );
    assert!(world.worker.requests().is_empty());
}

#[test]
fn commands_and_tools_reach_only_claudes_own_login() {
    let mut world = World::new();
    let codex = world.add_codex("");
    let gemini = world.add_gemini(Value::Null);
    world.make_repository();
    world.write("elsewhere/README.md", "");
    let earlier = world
        .relay(["cheap", "Go."])
        .success()
        .noted("session")
        .to_owned();
    let claudes = world.converse([]).id().to_owned();
    world.worker.take_requests();
    world.relay(["off"]).success();

    for (folder, args) in [
        ("project", &["cheap", "Go."][..]),
        ("project", &["run", "Go."]),
        ("project", &["codex", "Go."]),
        ("project", &["gemini", "Go."]),
        ("project", &["flow", GOAL, "--relay=cheap"]),
        ("elsewhere", &["run", "--resume", &earlier, "Go on."]),
        (
            "elsewhere",
            &["fork", "cheap", "Go on.", "--from", &claudes],
        ),
        ("elsewhere", &["cheap", "Go.", "--add-dir", "../project"]),
    ] {
        let said = world.relay_in(folder, args.iter().copied()).exits(1).stderr;
        assert!(said.contains(OFF), "{args:?}: {said}");
        assert!(said.contains("`relay on`"), "{args:?}: {said}");
    }
    let mut mcp = Mcp::start(&world);
    assert_has(
        mcp.refusal(
            "spawn_agents",
            json!({ "agents": [{ "prompt": "Go.", "backend": "codex" }] }),
        ),
        OFF,
    );
    assert_has(
        mcp.spawn(json!({ "prompt": "Go.", "task_type": "research" }))["notes"].to_string(),
        OFF,
    );
    assert_eq!(world.relay(["claude", "Go."]).success().stdout, "Done.\n");

    world.configure("askAnswer: { runner: { model: other } }");
    let mut asker = world.spawn(["ask", "Which port?"]);
    wait_until("the ask has come up", || {
        world.relay(["asks", "--json"]).stdout.contains(OFF)
    });
    asker.kill().unwrap();
    asker.wait().unwrap();
    assert!(
        [&world.worker, &codex, &gemini]
            .iter()
            .all(|endpoint| endpoint.requests().is_empty())
    );
}

#[test]
fn an_inline_agent_stops_at_its_next_request() {
    let world = World::new();
    world
        .worker
        .play([bash("relay off"), Reply::say("Still here.")]);
    world
        .claude
        .play([delegate("general-purpose", "Work."), Reply::say("Done.")]);

    world.converse(["--allowedTools=Bash(relay *)"]);

    assert_eq!(world.worker.requests().len(), 1);
    assert_has(&last(&world.claude).results()[0], OFF);
    assert_eq!(world.runs()[0]["status"], "incomplete");
}

#[test]
fn a_process_run_stops_at_its_next_request() {
    let world = World::new();
    world
        .worker
        .play([bash("relay off"), Reply::say("Still here.")]);

    let run = world
        .relay(["cheap", "Work.", "--allowedTools=Bash(relay *)"])
        .exits(4);

    assert_has(run.stderr, OFF);
    assert_eq!(world.worker.requests().len(), 1);
}

#[test]
fn codex_has_stopped_by_the_time_that_relay_off_returns() {
    let mut world = World::new();
    let endpoint = world.add_codex("");
    endpoint.script(|_| codex::shell("ls"));
    let run = world.spawn(["codex", "Work."]);
    wait_until("the work is under way", || endpoint.requests().len() >= 2);

    world.relay(["off"]).success();

    endpoint.take_requests();
    assert_eq!(world.runs()[0]["status"], "cancelled");
    assert_has(
        Ran::from(run.wait_with_output().unwrap()).exits(130).stderr,
        OFF,
    );
    assert!(endpoint.requests().is_empty());
}

#[test]
fn a_run_on_claude_does_not_fall_back_to_another_provider_afterwards() {
    let mut world = World::new();
    let codex = world.add_codex("");
    world.configure("  spare: [sonnet, codex, cheap]");
    world
        .claude
        .play([bash("relay off"), claude::usage_limit()]);

    let run = world.relay([
        "run",
        "--for",
        "spare",
        "Work.",
        "--allowedTools=Bash(relay *)",
    ]);

    assert_ne!(run.code, Some(0));
    assert_has(run.stderr, OFF);
    assert!(codex.requests().is_empty());
    assert!(world.worker.requests().is_empty());
}

#[test]
fn it_holds_for_the_whole_repository_by_any_path_and_for_a_plain_folder() {
    let world = World::new();
    world.make_repository_with_submodule();
    world.sh(
        "mkdir -p src ../plain/deep ../project-2; ln -s project/src ../link; mv ../tree ../moved",
    );
    let in_submodule = ["project/lib", "lib-tree"];
    let in_project = ["project", "project/src", "link", "moved"];

    world.relay_in("lib-tree", ["off"]).success();
    assert!(in_submodule.iter().all(|folder| is_off(&world, folder)));
    assert!(!is_off(&world, "project"));
    world.relay_in("project/lib", ["on"]).success();

    world.relay_in("link", ["off"]).success();
    world.relay_in("plain", ["off"]).success();
    for folder in in_project
        .iter()
        .chain(&in_submodule)
        .chain(&["plain/deep"])
    {
        assert!(is_off(&world, folder), "{folder}");
    }
    assert!(!is_off(&world, "project-2"));
    assert!(!is_off(&world, "origin"));
    assert_eq!(world.sh("git status --porcelain --ignored"), "");

    assert_has(
        world.relay_in("project/lib", ["on"]).exits(1).stderr,
        "it stays off here",
    );
    world.relay_in("moved", ["on"]).success();
    assert!(!is_off(&world, "project/lib"));
    assert!(is_off(&world, "plain"));
}

#[test]
fn a_worker_that_starts_above_the_repository_cannot_read_it() {
    let world = World::new();
    world.write("project/private/plans.txt", "The plans.\n");
    world.relay_in("project/private", ["off"]).success();
    world.worker.play([
        Reply::call("Read", json!({ "file_path": "private/plans.txt" })),
        Reply::say("Done."),
    ]);

    world.relay(["cheap", "Read it."]);

    let request = last(&world.worker);
    assert_eq!(request.results().len(), 1);
    assert!(!request.mentions("The plans."));
}

#[test]
fn a_list_that_cannot_be_read_means_off() {
    let world = World::new();
    world.relay(["on"]).success();
    for damage in [
        ": >LIST",
        "echo '[\"/a' >LIST",
        "rm LIST; ln -s gone LIST",
        "rm LIST; mkdir LIST",
    ] {
        world.sh(&damage.replace("LIST", &format!("../{LIST}")));
        assert_has(
            world.relay(["cheap", "Go."]).exits(1).stderr,
            "off.json cannot be read",
        );
        world.relay(["on"]).exits(1);
    }
    assert_has(&world.open_delegation()[1], "relaying is off everywhere");
    world.relay(["claude", "Go."]).success();
    assert!(world.worker.requests().is_empty());

    world.sh(&format!("rmdir ../{LIST}"));
    world.relay(["cheap", "Go."]).success();
}

#[test]
fn a_model_turns_it_on_only_with_the_persons_leave() {
    let world = World::new();
    world.relay(["off"]).success();
    for variable in ["CLAUDECODE", "CODEX_THREAD_ID", "GEMINI_CLI"] {
        assert_has(
            Ran::of(world.command("relay", ["on"]).env(variable, "1"))
                .exits(1)
                .stderr,
            "only the person can",
        );
    }
    world.claude.play([bash("relay on"), Reply::say("Done.")]);
    world.relay(["claude", "Go.", "--allowedTools=Bash(relay *)"]);
    assert_has(&last(&world.claude).results()[0], "a worker cannot");

    for decision in ["deny", "allow"] {
        let mut session = Session::start(&world, [PROMPTS, "--allowedTools=Bash(relay *)"]);
        session.say("Go on.");
        assert_has(
            session.answer_prompt(decision)["decision_reason"].to_string(),
            "turn relaying on for",
        );
        session.wait_for("result");
        assert_eq!(is_off(&world, "project"), decision == "deny");
    }
}
