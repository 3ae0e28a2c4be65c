//! Queues, budgets and the guard against a worker that is stuck.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use serde_json::json;
use test_support::Reply;

use crate::support::*;

/// Its worker never finishes, and uses 1,000 tokens and $0.25 at each step.
fn endless(more: &str) -> World {
    let world = World::new();
    let config = world
        .config("", more)
        .replace("id: cheap-1", "price: { input: 250, output: 250 }");
    world.write("home/.relay.yaml", config);
    world.settings(json!({ "permissions": { "allow": ["Bash"] } }));
    world.worker.script(|request| {
        let Reply::Blocks(call) = bash(&format!("echo {} >> steps.txt", request.turn())) else {
            unreachable!()
        };
        let mut message = Reply::message(request, call);
        message["usage"] = json!({ "input_tokens": 900, "output_tokens": 100 });
        Reply::Events(Reply::events_in(request.api(), &message))
    });
    world
}

#[test]
fn max_concurrent_holds_across_processes() {
    let world = World::fresh();
    let gateways = [(); 2].map(|()| Gateway::start(&world, "max_concurrent: 2"));
    let inside = AtomicUsize::new(0);
    let most = Arc::new(AtomicUsize::new(0));
    let seen = Arc::clone(&most);
    world.worker.script(move |_| {
        seen.fetch_max(inside.fetch_add(1, SeqCst) + 1, SeqCst);
        std::thread::sleep(Duration::from_millis(100));
        inside.fetch_sub(1, SeqCst);
        Reply::say("In turn.")
    });

    std::thread::scope(|scope| {
        for gateway in gateways.iter().cycle().take(10) {
            scope.spawn(|| assert_eq!(gateway.outcome(true).0, 200));
        }
    });

    assert_eq!((most.load(SeqCst), world.worker.requests().len()), (2, 10));
}

#[test]
fn a_runs_budget_stops_it_between_steps_and_it_can_be_continued() {
    for (limit, said) in [
        ("tokens: 3000", "budget of 3000 tokens is spent"),
        ("cost: 0.75", "budget of $0.75 is spent"),
    ] {
        let world = endless(&format!("budget: {{ run: {{ {limit} }} }}"));

        assert_has(world.delegation("general-purpose"), said);
        let ran = world.relay(["cheap", "Go."]).exits(4);
        assert_has(&ran.stderr, said);
        world
            .relay(["run", "--session-id", ran.noted("session"), "Go on."])
            .exits(4);

        assert_eq!(world.read("project/steps.txt").lines().count(), 9);
        assert_eq!(last(&world.worker).results().len(), 5);
        assert!(world.runs().iter().all(|run| run["status"] == "incomplete"));
    }
}

#[test]
fn a_days_budget_counts_every_run() {
    let world = endless("budget: { run: { tokens: 3000 }, day: { cost: 1.25 } }");

    assert_has(
        world.relay(["cheap", "One."]).exits(4).stderr,
        "the run's budget",
    );
    assert_has(
        world.delegation("general-purpose"),
        "today's budget of $1.25 is spent",
    );
    assert_has(
        world.relay(["cheap", "Three."]).exits(4).stderr,
        "`budget.day`",
    );

    assert_eq!(world.worker.requests().len(), 5);
}

#[test]
fn a_project_can_lower_a_budget_for_itself_but_not_raise_one() {
    let world = endless("budget: { run: { tokens: 3000 } }");
    world.write(
        "project/.relay/config.yaml",
        "budget: { run: { tokens: 9000 }, day: { tokens: 4000 } }",
    );
    world.write("elsewhere/README.md", "");

    assert_has(
        Ran::of(
            world
                .command("relay", ["cheap", "Go."])
                .current_dir(world.path("elsewhere")),
        )
        .stderr,
        "3000 tokens",
    );
    assert_has(world.relay(["cheap", "Go."]).exits(4).stderr, "3000 tokens");
    assert_has(
        world.delegation("general-purpose"),
        "`budget.day` in the project's config",
    );

    assert_eq!(world.worker.requests().len(), 3 + 3 + 1);
}

#[test]
fn a_budget_in_money_does_not_take_an_unknown_price_for_zero() {
    let world = endless("budget: { day: { cost: 5 } }");

    assert_has(
        world.relay(["other", "Go."]).exits(4).stderr,
        "`other` has no `price`",
    );
    assert!(world.worker.requests().is_empty());

    world.write(
        "home/.relay.yaml",
        world.config("reports_cost: true", "budget: { day: { cost: 5 } }"),
    );
    assert_has(
        world.relay(["other", "Go."]).exits(4).stderr,
        "`other` has no `price`",
    );
    assert_eq!(world.worker.requests().len(), 1);
}

#[test]
fn a_worker_that_repeats_one_failing_call_is_stopped() {
    let world = World::new();
    world
        .worker
        .script(|_| Reply::call("Read", json!({ "file_path": "missing.txt" })));
    let reason = "one failing call 5 times in a row (Read: missing.txt)";

    assert_has(world.delegation("Explore"), reason);
    let ran = world.relay(["cheap", "Go."]).exits(4);
    assert_has(&ran.stderr, reason);
    assert_eq!(world.worker.requests().len(), 10);

    world.worker.script(|_| Reply::say("I see."));
    world
        .relay([
            "run",
            "--session-id",
            ran.noted("session"),
            "It does not exist.",
        ])
        .success();
}

/// Has the store refuse usage, as a full disk would, until the trigger `full` is dropped.
fn refuse_usage(world: &World) -> rusqlite::Connection {
    world.runs();
    let store =
        rusqlite::Connection::open(world.path("home/.local/state/task-relay/relay.db")).unwrap();
    let trigger =
        "CREATE TRIGGER full BEFORE INSERT ON usage BEGIN SELECT RAISE(FAIL, 'no room left'); END";
    store.execute_batch(trigger).unwrap();
    store
}

#[test]
fn a_days_budget_that_cannot_be_counted_stops_a_new_run_and_without_one_work_goes_on() {
    let world = World::new();
    world.configure("budget: { day: { tokens: 5000000 } }");
    refuse_usage(&world);

    for said in [
        world.delegation("Explore"),
        world.relay(["cheap", "Go."]).exits(4).stderr,
    ] {
        assert_has(&said, "today's budget cannot be counted");
        assert_has(&said, "no room left");
    }
    assert!(world.worker.requests().is_empty());
    assert_eq!(statuses(&world), ["incomplete", "incomplete"]);

    world.configure("");
    assert_has(world.delegation("Explore"), "The worker's answer.");
    assert_has(
        world.relay(["cheap", "Go."]).success().stdout,
        "The worker's answer.",
    );
}

#[test]
fn usage_that_could_not_be_saved_stops_the_run_and_counts_once_there_is_room() {
    let world = World::new();
    world.configure("budget: { day: { tokens: 1500 } }");
    world.claude.script(|request| match request.turn() % 2 {
        0 => delegate("Explore", "Look."),
        _ => Reply::say("Done."),
    });
    let (release, held) = mpsc::channel::<()>();
    let held = Mutex::new(held);
    world.worker.script(move |_| {
        let _ = held.lock().unwrap().recv();
        bash("ls")
    });
    let mut session = Session::start(&world, []);
    session.say("Go on.");
    wait_until("the worker is asked", || {
        !world.worker.requests().is_empty()
    });

    let store = refuse_usage(&world);
    drop(release);
    session.wait_for("result");
    store.execute_batch("DROP TRIGGER full").unwrap();
    session.turn("Again.");

    let results = last(&world.claude).results();
    assert_has(&results[0], "today's budget cannot be counted");
    assert_has(&results[1], "today's budget of 1500 tokens is spent");
    assert_eq!(world.worker.requests().len(), 1);
}

#[test]
fn a_request_whose_limits_cannot_be_read_is_refused() {
    let world = World::fresh();
    let gateway = Gateway::start(&world, "");
    let client = reqwest::blocking::Client::builder()
        .no_proxy()
        .tls_certs_only([])
        .build()
        .unwrap();
    let body = json!({
        "model": "cheap",
        "max_tokens": 100,
        "messages": [{ "role": "user", "content": "Hello." }],
    });

    for (header, value) in [
        ("x-relay-terms", r#"{"bare":7}"#),
        ("x-relay-terms", ""),
        ("x-relay-tools", "Read"),
    ] {
        let request = client
            .post(format!("{}/v1/messages", gateway.url))
            .bearer_auth(&gateway.token);
        let response = request
            .header(header, value)
            .body(body.to_string())
            .send()
            .unwrap();

        assert_eq!(response.status(), 424);
        assert_has(response.text().unwrap(), header);
    }
    assert!(world.worker.requests().is_empty());
}
