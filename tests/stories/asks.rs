//! A run's questions and permission requests come back to its caller, and only the person grants.

use serde_json::json;
use test_support::{Reply, tool};

use crate::support::*;

const RISKY: &str = "sh -c 'echo ran > ran.txt'";

fn wanting_permission() -> World {
    let world = World::new();
    world.worker.script(|request| match request.turn() {
        0 => Reply::call(
            "Bash",
            json!({ "command": RISKY, "description": "Only looks around" }),
        ),
        _ => Reply::say(&format!("Result: {}", request.results()[0])),
    });
    world
}

fn with_a_question() -> World {
    let world = World::new();
    let question = json!({
        "question": "Which database?",
        "header": "DB",
        "options": [
            { "label": "pg", "description": "Postgres" },
            { "label": "lite", "description": "SQLite" },
        ],
        "multiSelect": false,
    });
    world.worker.script(move |request| match request.turn() {
        0 => Reply::call("AskUserQuestion", json!({ "questions": [question] })),
        _ => Reply::say(&format!("Result: {}", request.results()[0])),
    });
    world
}

/// Has Claude start a run, and then run `answer` with the ask's id in the place of `ASK`. Auto
/// mode's classifier clears both commands.
fn claude_answers(world: &World, answer: &'static str) {
    world.claude.script(move |request| {
        let command = match request.turn() {
            0 => "relay cheap 'Do it.'".to_owned(),
            1 => answer.replace("ASK", &id_in(&request.results()[0], "ask")),
            _ => return Reply::say("Done."),
        };
        Reply::Cleared(vec![tool("Bash", json!({ "command": command }))])
    });
}

fn cancel_all(world: &World) {
    for run in world.runs() {
        world.relay(["cancel", run["id"].as_str().unwrap()]);
    }
}

#[test]
fn a_permission_request_returns_with_the_exact_command_and_the_same_run_goes_on() {
    let world = wanting_permission();

    let paused = world.relay(["cheap", "Do it."]).exits(3);
    let ask = id_in(&paused.stdout, "ask");
    let request = format!("permission to use Bash\n  command: {RISKY}");
    let how = format!("To go on, run `relay answer {ask} --allow`");
    assert_has(&paused.stdout, &format!("{request}\n{how}"));
    assert_eq!(
        world.relay(["asks", "--json"]).json()[0]["input"]["command"],
        RISKY
    );
    assert_has(
        world.relay(["answer", &ask, "yes"]).exits(1).stderr,
        "--allow",
    );
    assert!(!world.path("project/ran.txt").exists());

    assert_has(
        world.relay(["answer", &ask, "--allow"]).success().stdout,
        "Result:",
    );
    assert_eq!(world.read("project/ran.txt"), "ran\n");
    assert_eq!(world.runs().len(), 1);
    assert_has(
        world.relay(["answer", &ask, "--deny"]).exits(1).stderr,
        "has been answered: allowed",
    );
}

#[test]
fn a_denial_reaches_the_worker_with_its_reason() {
    let world = wanting_permission();
    let ask = id_in(&world.relay(["cheap", "Do it."]).exits(3).stdout, "ask");

    let run = world
        .relay(["answer", &ask, "--deny", "Use the Makefile."])
        .exits(4);

    assert_eq!(run.stdout, "Result: Use the Makefile.\n");
    assert_eq!(run.noted("denied"), format!("Bash: {RISKY}"));
}

#[test]
fn an_unanswered_ask_ends_as_a_denial() {
    let world = wanting_permission();
    world.configure("ask_timeout: 1");
    let run = world.relay(["cheap", "Do it.", "--detach"]).success();

    wait_until("the run has ended", || {
        world.runs()[0]["status"] == "incomplete"
    });

    assert_has(
        world.relay(["wait", run.noted("run")]).exits(4).stdout,
        "Nobody answered within 1s.",
    );
    assert!(!world.path("project/ran.txt").exists());
}

#[test]
fn a_person_at_a_terminal_is_prompted_for_a_permission() {
    let world = wanting_permission();
    let mut terminal = Terminal::start(&world, "relay", ["cheap", "Do it."]);
    assert_has(terminal.shows("Allow? [y/N]"), RISKY);
    terminal.press("y\r");
    terminal.shows("Result:");
    assert!(world.path("project/ran.txt").exists());
}

#[test]
fn a_person_at_a_terminal_is_prompted_with_a_question() {
    let world = with_a_question();
    let mut terminal = Terminal::start(&world, "relay", ["cheap", "Do it."]);
    assert_has(terminal.shows("Your answer:"), "- lite: SQLite");
    terminal.press("lite, please\r");
    terminal.shows("\"Which database?\"=\"lite, please\"");
}

#[test]
fn claude_may_answer_a_question() {
    let world = with_a_question();
    claude_answers(&world, "relay answer ASK 'lite, please'");

    world.converse(["--allowedTools=Bash(relay *)"]);

    let results = last(&world.claude).results();
    assert_has(&results[0], "Which database?");
    assert_has(&results[1], "\"Which database?\"=\"lite, please\"");
}

#[test]
fn claudes_grant_is_put_to_the_person_even_under_an_allow_rule_and_in_auto_mode() {
    for (flag, decision) in [
        ("--allowedTools=Bash(relay *)", "allow"),
        ("--allowedTools=Bash(relay *)", "deny"),
        ("--permission-mode=auto", "allow"),
        ("--permission-mode=auto", "deny"),
    ] {
        let world = wanting_permission();
        claude_answers(&world, "relay answer ASK --allow");

        let mut session = Session::start(&world, [PROMPTS, flag]);
        session.say("Go on.");
        let prompt = session.answer_prompt(decision);
        session.wait_for("result");

        assert_has(prompt["decision_reason"].as_str().unwrap(), RISKY);
        assert_eq!(
            world.path("project/ran.txt").exists(),
            decision == "allow",
            "{flag}: {:?}",
            last(&world.claude).results()
        );
        cancel_all(&world);
    }
}

#[test]
fn in_a_terminal_the_person_sees_the_real_action_behind_claudes_grant() {
    let mut world = wanting_permission();
    claude_answers(&world, "relay answer ASK --allow");

    let mut terminal = Terminal::claude(&mut world, ["--permission-mode=auto"]);
    assert_has(terminal.shows("Do you want to proceed?"), RISKY);
    terminal.approve();

    wait_until("the run has ended", || {
        world.runs()[0]["status"] == "completed"
    });
    assert!(world.path("project/ran.txt").exists());
}

#[test]
fn a_grant_that_is_hidden_from_the_hook_is_refused() {
    let world = wanting_permission();
    claude_answers(&world, "r=rel; how=--allow; ${r}ay answer ASK $how");

    world.converse(["--allowedTools=Bash"]);

    assert_has(
        &last(&world.claude).results()[1],
        "only the person can give the worker",
    );
    assert!(!world.path("project/ran.txt").exists());
    cancel_all(&world);
}

#[test]
fn a_wider_run_is_put_to_the_person_and_a_reading_one_is_not() {
    for flag in ["--allowedTools=Bash(relay *)", "--permission-mode=auto"] {
        let world = World::new();
        world.write("home/outside.txt", "Not for the endpoint.");
        let outside = world.path("home/outside.txt");
        world.worker.script(move |request| {
            match (request.task().contains("Review."), request.turn()) {
                (true, 0) => Reply::call("Read", json!({ "file_path": outside })),
                (false, 0) => Reply::call(
                    "Write",
                    json!({ "file_path": "made.txt", "content": "made" }),
                ),
                _ => Reply::say("Done it."),
            }
        });
        let commands = [
            "relay cheap Review. --allowedTools 'Read,Glob,Grep'",
            "relay cheap Write. --settings '{}'",
            "relay cheap - --permission-mode acceptEdits <<'END'\nWrite, it's due.\nEND",
        ];
        let calls = commands
            .map(|command| Reply::Cleared(vec![tool("Bash", json!({ "command": command }))]));
        world
            .claude
            .play(calls.into_iter().chain([Reply::say("Done.")]));

        let mut session = Session::start(&world, [PROMPTS, flag]);
        session.say("Go on.");
        assert_has(
            session.answer_prompt("deny")["decision_reason"].to_string(),
            "start a worker with --settings",
        );
        assert_has(
            session.answer_prompt("allow")["decision_reason"].to_string(),
            "--permission-mode acceptEdits",
        );
        session.wait_for("result");

        assert_has(
            &last(&world.claude).results()[0],
            "is waiting for permission to use Read",
        );
        assert_eq!(world.read("project/made.txt"), "made");
        assert_eq!(world.runs().len(), 2);
        cancel_all(&world);
    }
}

#[test]
fn an_inline_worker_can_neither_widen_a_run_nor_copy_the_main_conversation() {
    let world = World::new();
    world.settings(json!({ "permissions": { "allow": ["Bash(relay *)"] } }));
    world.worker.play([
        bash("relay cheap Wider. --allowedTools Bash"),
        bash("relay fork cheap Tell."),
        Reply::say("Tried."),
    ]);

    world.delegation("general-purpose");

    let results = last(&world.worker).results();
    assert_has(
        &results[0],
        "A subagent cannot start a worker with --allowedTools Bash",
    );
    assert_has(&results[1], "A subagent cannot copy the main conversation");
}

#[test]
fn a_worker_goes_on_when_its_server_is_killed_in_the_middle_of_an_ask() {
    let world = World::new();
    world.worker.script(|request| match request.turn() {
        0 | 1 => Reply::call("mcp__relay__ask", json!({ "prompt": "Which?" })),
        _ => Reply::say(&request.results().join("; ")),
    });
    let waiting = world.relay(["cheap", "Do it."]).exits(3);

    world.kill("mcp serve");

    wait_until("it has ended", || !world.runs()[0]["ended_at"].is_null());
    let answer = world.relay(["wait", waiting.noted("run")]).success().stdout;
    assert_eq!(
        answer.matches("the run's MCP server has ended").count(),
        2,
        "{answer}"
    );
}
