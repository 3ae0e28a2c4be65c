//! The record of runs, and the clean end of one that is stopped or killed.

use std::process::Child;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;
use test_support::{Reply, tool};

use crate::support::*;

/// A command that goes on until it is ended, with a descendant in a session of its own.
const ENDLESS: &str = "perl -MPOSIX -e 'fork or do { setsid; exec \"sleep\", 987 }; \
                       open F, \">started\"; exec \"sleep\", 986'";

/// Starts a run and waits until its worker is inside [`ENDLESS`].
fn busy_run<'a>(world: &World, flags: impl IntoIterator<Item = &'a str>) -> Child {
    world.sh("rm -f started");
    world.worker.script(|request| {
        if request.mentions("Continue.") {
            Reply::say("Finished.")
        } else {
            bash(ENDLESS)
        }
    });
    let run = world.spawn(
        ["cheap", "Keep busy.", "--allowedTools=Bash"]
            .into_iter()
            .chain(flags),
    );
    wait_until("the command has started", || {
        world.path("project/started").exists()
    });
    run
}

fn ended(run: Child) -> Ran {
    run.wait_with_output().unwrap().into()
}

#[test]
fn a_process_run_is_recorded_with_its_events_usage_and_result() {
    let world = World::new();
    world
        .worker
        .play([bash("ls"), Reply::say("Nothing there.")]);
    let run = world.relay(["cheap", "List the files."]).success();

    let record = world
        .relay(["show", run.noted("session"), "--json"])
        .success()
        .json();

    for (field, value) in [
        ("id", run.noted("run")),
        ("status", "completed"),
        ("mode", "process"),
        ("model", "cheap"),
        ("task", "List the files."),
        ("result", "Nothing there."),
    ] {
        assert_eq!(record[field], value);
    }
    let sent: usize = world
        .worker
        .requests()
        .iter()
        .map(|request| request.raw.len() / 4)
        .sum();
    assert_eq!(
        [
            &record["usage"]["requests"],
            &record["usage"]["input_tokens"]
        ],
        [2, sent]
    );
    assert_eq!(record["events"][0]["action"], "Bash: ls");
    assert_has(
        world.relay(["show", run.noted("run")]).stdout,
        "Bash: ls\n\nNothing there.",
    );
    assert_has(world.relay(["runs"]).stdout, "List the files.");
    assert_has(
        Ran::of(
            world
                .command("relay", ["runs"])
                .current_dir(world.path("home")),
        )
        .stdout,
        "No runs in this project",
    );
}

#[test]
fn inline_runs_are_recorded_with_their_parents() {
    let world = World::new();
    world.claude.play([
        Reply::Blocks(vec![agent(
            "general-purpose",
            "Lead.",
            json!({ "description": "带头" }),
        )]),
        Reply::say("Done."),
    ]);
    world.worker.script(
        |request| match (request.task().contains("Lead."), request.turn()) {
            (true, 0) => delegate("Explore", "Follow."),
            (true, _) => Reply::say("Led."),
            (false, _) => Reply::error(402, "No credit."),
        },
    );

    let session = world.converse([]);

    let [lead, follower] = &world.runs()[..] else {
        panic!("two runs")
    };
    let record = world
        .relay(["show", lead["id"].as_str().unwrap(), "--json"])
        .json();
    let fields = [
        "status",
        "mode",
        "agent_type",
        "title",
        "task",
        "result",
        "caller_session",
    ]
    .map(|field| &record[field]);
    assert_eq!(
        fields,
        [
            "completed",
            "inline",
            "general-purpose",
            "带头",
            "Lead.",
            "Led.",
            session.id()
        ]
    );
    assert_eq!(record["usage"]["requests"], 2);
    assert_eq!(
        (&follower["parent"], &follower["status"]),
        (&lead["id"], &json!("failed"))
    );
    assert_has(follower["problem"].to_string(), "No credit.");
}

#[test]
fn an_inline_run_can_be_cancelled_and_one_whose_gateway_dies_is_interrupted() {
    let world = World::new();
    world
        .claude
        .play([delegate("Explore", "Look."), Reply::say("Done.")]);
    world.worker.script(|_| Reply::Stalls(Vec::new()));
    let statuses = || {
        world
            .runs()
            .iter()
            .map(|run| run["status"].as_str().unwrap().to_owned())
            .collect::<Vec<_>>()
    };
    let mut session = Session::start(&world, []);
    session.say("Go on.");
    wait_until("it is running", || statuses() == ["running"]);

    world.kill("gateway --for-mod");
    wait_until("a new gateway has taken over", || {
        statuses() == ["interrupted", "running"]
    });
    assert_has(
        world
            .relay(["cancel", world.runs()[1]["id"].as_str().unwrap()])
            .success()
            .stdout,
        "cancelled",
    );

    session.wait_for("result");
    assert_has(
        &last(&world.claude).results()[0],
        "stopped with `relay cancel`",
    );
    wait_until("the request is dropped", || world.worker.stalled() == 0);
}

#[test]
fn a_detached_run_goes_on_and_can_be_waited_for() {
    let world = World::new();
    world.worker.play([
        bash("until [ -e go ]; do sleep 0.1; done"),
        Reply::say("At last."),
    ]);

    let started = world
        .relay(["cheap", "Wait.", "--detach", "--allowedTools=Bash"])
        .success();
    let run = started.stdout.trim();
    assert_has(
        world
            .relay(["wait", run, "--timeout", "100ms"])
            .exits(5)
            .stderr,
        &format!("relay wait {run}"),
    );
    world.write("project/go", "");

    assert_eq!(world.relay(["wait", run]).success().stdout, "At last.\n");
    assert_has(
        world.relay(["cancel", run]).success().stdout,
        "had already ended: completed",
    );
}

#[test]
fn every_way_of_stopping_a_run_leaves_no_process_and_a_session_to_resume() {
    type Stop = fn(&World, Pid);
    let stops: [(Stop, Option<i32>, &str); 7] = [
        (
            |world, _| {
                world.relay([
                    "cancel",
                    world.runs().pop().unwrap()["id"].as_str().unwrap(),
                ]);
            },
            Some(130),
            "cancelled",
        ),
        (
            |_, command| kill_process(command, Signal::INT).unwrap(),
            Some(130),
            "cancelled",
        ),
        (
            |_, command| kill_process(command, Signal::TERM).unwrap(),
            Some(130),
            "cancelled",
        ),
        (
            |_, command| kill_process(command, Signal::KILL).unwrap(),
            None,
            "cancelled",
        ),
        (
            |world, _| world.kill("relay supervise"),
            Some(6),
            "interrupted",
        ),
        (
            |world, _| world.kill("--input-format"),
            Some(6),
            "interrupted",
        ),
        (
            |world, _| world.signal("--input-format", Signal::INT),
            Some(6),
            "interrupted",
        ),
    ];
    let world = World::new();
    for (number, (stop, code, status)) in stops.into_iter().enumerate() {
        let run = busy_run(&world, []);
        let requests = world.worker.requests().len();

        stop(&world, Pid::from_child(&run));

        let run = ended(run);
        world.wait_until_quiet();
        let record = world.runs().pop().unwrap();
        assert_eq!(
            (run.code, &record["status"]),
            (code, &json!(status)),
            "stop {number}: {run:#?}"
        );
        assert_eq!(
            (world.worker.requests().len(), &record["usage"]["requests"]),
            (requests, &json!(1)),
            "stop {number}"
        );
        assert_eq!(
            world
                .relay(["run", "--session-id", run.noted("session"), "Continue."])
                .success()
                .stdout,
            "Finished.\n"
        );
        assert!(last(&world.worker).mentions("Keep busy."));
    }
}

#[test]
fn a_time_out_ends_the_run_and_its_request() {
    let world = World::new();
    world.worker.script(|_| Reply::Stalls(Vec::new()));

    let run = world
        .relay(["cheap", "Take for ever.", "--timeout", "3s"])
        .exits(124);

    assert_has(run.noted("timed_out"), "it took over 3s");
    wait_until("the request is dropped", || world.worker.stalled() == 0);
    world.wait_until_quiet();
}

#[test]
fn a_finished_run_leaves_nothing_behind_that_its_worker_started() {
    let world = World::new();
    world.worker.play([
        bash("perl -MPOSIX -e 'fork and exit; setsid; exec \"sleep\", 985' >/dev/null 2>&1"),
        Reply::say("Left it."),
    ]);

    world
        .relay(["cheap", "Start a server.", "--allowedTools=Bash"])
        .success();

    assert_eq!(world.pids("sleep 985").len(), 0);
}

#[test]
fn kill_9_at_any_moment_loses_nothing_that_was_recorded() {
    let world = World::new();
    let finished = world.relay(["cheap", "An earlier task."]).success();
    world.worker.script(|request| match request.turn() {
        _ if request.mentions("Continue.") => Reply::say("Finished."),
        _ => Reply::Blocks(vec![tool("Bash", json!({ "command": "ls" }))]),
    });

    for delay in [0, 30, 120, 250, 400, 700] {
        let started = world
            .relay(["cheap", "The first task.", "--detach"])
            .success();
        // The moment is the subject here, so this one waits for a duration.
        std::thread::sleep(Duration::from_millis(delay));
        let before = world.relay(["show", started.noted("run"), "--json"]).json();
        world.kill_all();
        world.wait_until_quiet();

        let after = world
            .relay(["show", started.noted("run"), "--json"])
            .success()
            .json();
        assert_eq!(
            [&after["status"], &after["session"]],
            ["interrupted", started.noted("session")]
        );
        assert!(
            after["events"]
                .as_array()
                .unwrap()
                .starts_with(before["events"].as_array().unwrap())
        );
        world
            .relay(["run", "--session-id", started.noted("session"), "Continue."])
            .success();
        assert!(
            last(&world.worker).mentions("The first task."),
            "killed after {delay} ms"
        );
    }
    assert_eq!(
        world
            .relay(["wait", finished.noted("run")])
            .success()
            .stdout,
        "The worker's answer.\n"
    );
}

#[test]
fn sixteen_runs_at_once_share_one_new_store() {
    let world = World::new();
    world.worker.script(|request| match request.turn() {
        0 => bash("ls"),
        _ => Reply::say(
            request
                .task()
                .lines()
                .find(|line| line.starts_with("Task "))
                .unwrap(),
        ),
    });
    let tasks: Vec<_> = (0..16).map(|number| format!("Task {number}.")).collect();

    let runs: Vec<_> = tasks
        .iter()
        .map(|task| world.spawn(["cheap", task]))
        .collect();

    for (task, run) in tasks.iter().zip(runs) {
        assert_eq!(ended(run).success().stdout.trim(), task);
    }
    let records = world.runs();
    assert_eq!(records.len(), 16);
    assert!(
        records
            .iter()
            .all(|run| run["status"] == "completed" && run["usage"]["requests"] == 2)
    );
}

#[test]
fn a_damaged_store_is_named_and_left_alone_and_does_not_stop_inline_runs() {
    let world = World::new();
    let path = "home/.local/state/task-relay/relay.db";
    let damaged = "This was a database once. ".repeat(400);
    world.write(path, &damaged);

    for args in [vec!["runs"], vec!["cheap", "Hello."]] {
        assert_has(world.relay(args).exits(1).stderr, "relay.db is damaged");
    }
    world
        .claude
        .play([delegate("Explore", "Look."), Reply::say("Done.")]);
    let mut session = Session::start(&world, []);
    session.turn("Go on.");
    session.wait_for_notice("this run was not recorded: the store");

    assert_has(&last(&world.claude).results()[0], "The worker's answer.");
    assert_eq!(world.read(path), damaged);
}

#[test]
fn on_a_terminal_a_live_line_shows_the_tool_time_and_tokens() {
    let world = World::new();
    world.worker.play([bash("sleep 60"), Reply::say("Slept.")]);

    let mut terminal = Terminal::start(&world, "relay", ["cheap", "Sleep.", "--allowedTools=Bash"]);
    assert_has(terminal.shows("k tokens · Bash: sleep 60"), "cheap · ");
    terminal.press("\x03");

    assert_lacks(terminal.shows("[relay] cancelled"), "tokens");
    world.wait_until_quiet();
}
