//! What a person sees of relay inside Claude Code, and the switch that they have there.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Barrier};

use serde_json::{Value, json};
use test_support::{MockServer, Reply, Request};

use crate::support::*;

const MANUAL: &str = "--permission-mode=default";

/// Claude delegates whenever it is told to go on, and plays the subagent if it gets its requests.
fn delegates(world: &World, title: &'static str) {
    world.claude.script(move |request| {
        let latest = request
            .messages()
            .rfind(|message| message["role"] == "user")
            .unwrap()
            .to_string();
        let is_main = !request.is_from_subagent() && !request.tools().is_empty();
        if is_main && latest.contains("Go on.") {
            let call = agent("Explore", "Look.", json!({ "description": title }));
            Reply::Blocks(vec![call])
        } else {
            Reply::say("Claude's words.")
        }
    });
}

/// Holds the answer to the request of that turn until the test waits at the gate too.
fn held_at(server: &MockServer, turn: usize) -> Arc<Barrier> {
    let gate = Arc::new(Barrier::new(2));
    let waiting = Arc::clone(&gate);
    server.script(move |request| {
        if request.turn() < turn {
            return Reply::call("Read", json!({ "file_path": "说明.txt" }));
        }
        waiting.wait();
        Reply::say("The worker's answer.")
    });
    gate
}

/// Gives the mock server that plays `second`, the model after one that has spent its quota.
fn after_a_spent_model(world: &World) -> MockServer {
    let second = MockServer::start(|_| Reply::say("From the second.")).unwrap();
    let config = json!({
        "endpoints": { "a": { "base_url": world.worker.url }, "b": { "base_url": second.url } },
        "models": { "first": { "endpoint": "a" }, "second": { "endpoint": "b" } },
        "preferences": { "default": ["first", "second"] },
    });
    world.write("home/.relay.yaml", config.to_string());
    world
        .worker
        .script(|_| Reply::error(402, "insufficient balance"));
    second
}

fn enter(terminal: &mut Terminal, line: &str) {
    terminal.press(line);
    terminal.shows(line);
    terminal.press("\r");
}

/// The pane above the prompt, without its frame, and with `#` for each figure that varies.
fn pane(screen: &str) -> String {
    let rows = screen
        .split('│')
        .skip(1)
        .step_by(2)
        .map(|row| row.strip_prefix(' ').unwrap_or(row).trim_end());
    let steady = |word| match word {
        _ if str::starts_with(word, "run-") => "run-#",
        _ if word.starts_with(|c: char| c.is_ascii_digit()) && word.ends_with(['s', 'k']) => "#",
        _ => word,
    };
    rows.map(|row| row.split(' ').map(steady).collect::<Vec<_>>().join(" "))
        .collect::<Vec<_>>()
        .join("\n")
}

fn on_the_main_screen(world: &mut World) -> Terminal {
    world.scratch.set("CLAUDE_CODE_NO_FLICKER", "0");
    Terminal::claude(world, [MANUAL])
}

#[test]
fn the_pane_follows_a_run_from_its_fallback_to_its_end() {
    let mut world = World::new();
    let second = after_a_spent_model(&world);
    let gate = held_at(&second, 1);
    world.write("project/说明.txt", "Notes.");
    delegates(&world, "查找上限 🎉 \x1b[2J\nnow");

    let mut terminal = on_the_main_screen(&mut world);
    terminal.shows("task-relay: Explore on second");
    enter(&mut terminal, "/relay-pane");
    terminal.shows("tokens · run-");
    let running = pane(&terminal.shows("Read: 说明.txt"));
    gate.wait();
    let ended = pane(&terminal.shows("✓ Explore"));

    insta::assert_snapshot!("a_run", format!("{running}\n\n-- and then --\n\n{ended}"));
    wait_until("the status entry is gone", || {
        !terminal.shows("").contains("task-relay: Explore on")
    });
}

#[test]
fn a_fallback_is_on_the_screen_before_the_next_model_has_answered() {
    let mut world = World::new();
    let second = after_a_spent_model(&world);
    let gate = held_at(&second, 0);
    delegates(&world, "a task");

    let terminal = on_the_main_screen(&mut world);

    terminal.shows("; trying second");
    gate.wait();
}

#[test]
fn a_run_that_gets_three_429s_shows_what_it_waits_for() {
    let mut world = World::new();
    let requests = AtomicUsize::new(0);
    world.worker.script(move |_| {
        // The last pause is long enough to open the pane in.
        let seconds = match requests.fetch_add(1, Ordering::SeqCst) {
            0 | 1 => 0,
            _ => 20,
        };
        Reply::Http {
            status: 429,
            headers: vec![("retry-after", seconds.to_string())],
            body: "Slow down.".into(),
        }
    });
    delegates(&world, "a task");

    let mut terminal = on_the_main_screen(&mut world);
    terminal.shows("task-relay: Explore on cheap · waiting for retry 3");
    enter(&mut terminal, "/relay-pane");
    let pane = pane(&terminal.shows("running ·"));

    assert_has(&pane, "waiting for retry 3");
    assert_has(&pane, "cheap answered 429");
    assert_lacks(&pane, "starting");
}

#[test]
fn a_process_run_has_a_status_entry_too() {
    let mut world = World::new();
    world.configure("agents: { Explore: { model: cheap, mode: process } }");
    world.settings(json!({ "permissions": { "allow": ["Bash"] } }));
    let gate = held_at(&world.worker, 0);
    world.claude.script(|request| match &request.results()[..] {
        [] => delegate("Explore", "Look."),
        [refusal] => bash(&format!("relay run --call {}", id_in(refusal, "call"))),
        _ => Reply::say("Done."),
    });

    let terminal = on_the_main_screen(&mut world);

    terminal.shows("task-relay: Explore on cheap");
    gate.wait();
}

#[test]
fn with_nothing_to_show_the_pane_says_what_to_do_and_no_process_runs_before_it() {
    let mut world = World::new();
    std::fs::remove_file(world.path("home/.relay.yaml")).unwrap();
    let mut terminal = on_the_main_screen(&mut world);
    terminal.shows("Done.");
    assert_eq!(world.pids("gateway --for-mod"), []);

    enter(&mut terminal, "/relay-pane");

    insta::assert_snapshot!("empty", pane(&terminal.shows("such as Explore.")));
}

#[test]
fn turned_off_in_the_pane_a_running_agent_goes_on_and_the_next_is_native() {
    let mut world = World::new();
    let gate = held_at(&world.worker, 0);
    delegates(&world, "a task");
    let mut terminal = on_the_main_screen(&mut world);
    terminal.shows("task-relay: Explore on cheap");

    enter(&mut terminal, "/relay-pane");
    terminal.shows("Relaying is on.");
    terminal.press("0");
    terminal.shows("relaying is off · Explore on cheap");
    world.worker.script(|_| Reply::say("The worker's answer."));
    gate.wait();
    terminal.shows("✓ Explore on cheap");
    terminal.press("\x1b");
    wait_until("the pane closes", || {
        !terminal.shows("").contains("Runs of this session")
    });
    enter(&mut terminal, "Go on. Again.");

    terminal.shows(": relaying is off\n");
    wait_until("Claude serves the agent", || {
        world
            .claude
            .requests()
            .iter()
            .any(|request| request.is_from_subagent())
    });
    assert_eq!(world.worker.requests().len(), 1);
}

#[test]
fn off_holds_for_inline_and_process_routes_and_keeps_tool_limits_until_it_is_on_again() {
    for mode in ["inline", "process"] {
        let world = World::new();
        world.configure(&format!(
            "agents: {{ Explore: {{ model: cheap, mode: {mode}, tools: Read }} }}"
        ));
        world.claude.script(
            |request| match (request.is_from_subagent(), request.turn()) {
                (true, 0) => bash("echo hello"),
                (false, 0 | 2) => delegate("Explore", "Look."),
                _ => Reply::say(&format!("Claude's words. {}", request.results().join(" "))),
            },
        );
        let mut session = Session::start(&world, [MANUAL]);

        for line in ["/relay-pane off", "/clear", "/relay-pane of", "Go on."] {
            session.turn(line);
        }
        assert_has(&last(&world.claude).results()[0], "Claude's words.");
        assert_has(&last(&world.claude).results()[0], "did not offer Bash");
        assert_has(session.notices(), "usage: /relay-pane [off|on]");
        assert!(world.worker.requests().is_empty());

        session.turn("/relay-pane on");
        session.turn("Go on.");
        let relayed = if mode == "inline" {
            "The worker's answer."
        } else {
            "relay run --call"
        };
        assert_has(&last(&world.claude).results()[1], relayed);
    }
}

#[test]
fn off_outlasts_a_clear_and_a_reload_of_the_mod() {
    let mut world = World::new();
    let mut terminal = on_the_main_screen(&mut world);
    terminal.shows("Done.");
    enter(&mut terminal, "/relay-pane off");
    terminal.shows("Relaying is off:");
    enter(&mut terminal, "/clear");
    wait_until("the screen is cleared", || {
        !terminal.shows("").contains("Done.")
    });

    let module = "home/.claude/skills/task-relay/hooks/pane.ts";
    world.write(
        module,
        world
            .read(module)
            .replace("turn relaying ${", "reloaded, turn relaying ${"),
    );

    terminal.shows("reloaded, turn relaying on");
}

#[test]
fn an_agent_that_is_continued_while_relaying_is_off_keeps_its_model() {
    let world = World::new();
    world.claude.play([
        Reply::Blocks(vec![agent(
            "general-purpose",
            "First question.",
            json!({ "name": "helper" }),
        )]),
        Reply::say("Asked."),
        Reply::call(
            "ToolSearch",
            json!({ "query": "select:SendMessage", "max_results": 1 }),
        ),
        Reply::call(
            "SendMessage",
            json!({ "to": "helper", "message": "Second question.", "summary": "more" }),
        ),
        Reply::say("Waiting."),
    ]);
    let mut session = Session::start(&world, []);

    for line in ["Go on.", "/relay-pane off", "Ask again."] {
        session.turn(line);
    }
    session.finish();

    assert!(last(&world.worker).mentions("Second question."));
    assert!(
        !world
            .claude
            .requests()
            .iter()
            .any(|request| request.is_from_subagent())
    );
}

#[test]
fn the_command_adds_nothing_to_any_request_to_claude() {
    let mut world = World::new();
    let mut bodies = |commands: &[(&str, &str)]| {
        let mut terminal = on_the_main_screen(&mut world);
        terminal.shows("Done.");
        for (command, sign) in commands {
            enter(&mut terminal, command);
            if terminal.shows(sign).contains("Runs of this session") {
                terminal.press("\x1b");
                wait_until("the pane closes", || {
                    !terminal.shows("").contains("Runs of this session")
                });
            }
        }
        enter(&mut terminal, "And then?");
        let is_last =
            |request: &Arc<Request>| request.mentions("And then?") && !request.tools().is_empty();
        wait_until("Claude is asked", || {
            world.claude.requests().iter().any(is_last)
        });
        let requests = world.claude.take_requests();
        assert!(
            requests
                .iter()
                .all(|request| !request.mentions("relay-pane"))
        );
        // It holds the session's id.
        let body = |request: &Arc<Request>| {
            let mut body = request.body.clone();
            body["metadata"] = Value::Null;
            serde_json::to_string_pretty(&body).unwrap()
        };
        requests
            .iter()
            .filter(|request| !request.tools().is_empty())
            .map(body)
            .collect::<Vec<_>>()
    };

    let without = bodies(&[]);
    let with = bodies(&[
        ("/relay-pane", "Relaying is on."),
        ("/relay-pane off", "Relaying is off:"),
        ("/relay-pane sideways", "usage:"),
    ]);

    assert_eq!(without.len(), 2);
    assert_eq!(with.len(), 2);
    for (without, with) in without.iter().zip(&with) {
        assert_eq!(
            without
                .lines()
                .zip(with.lines())
                .find(|(one, other)| one != other),
            None
        );
    }
}
