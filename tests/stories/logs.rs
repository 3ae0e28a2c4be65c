//! The log, and `relay logs`.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};
use test_support::{MockServer, Reply};

use crate::support::*;

const FOLDER: &str = "home/.local/state/task-relay/logs";

fn files(world: &World) -> Vec<PathBuf> {
    let entries = fs::read_dir(world.path(FOLDER)).unwrap();
    entries.map(|entry| entry.unwrap().path()).collect()
}

fn size(path: &Path) -> u64 {
    path.metadata().unwrap().len()
}

fn mode(path: &Path) -> u32 {
    path.metadata().unwrap().permissions().mode() & 0o777
}

/// Leaves a file as a process would have that last wrote `age` ago.
fn leave_file(world: &World, name: &str, bytes: u64, age: Duration) -> PathBuf {
    let path = world.path(FOLDER).join(name);
    fs::create_dir_all(world.path(FOLDER)).unwrap();
    let file = File::create(&path).unwrap();
    file.set_len(bytes).unwrap();
    file.set_modified(SystemTime::now() - age).unwrap();
    path
}

fn logs<'a>(world: &World, args: impl IntoIterator<Item = &'a str>) -> String {
    world
        .relay(["logs"].into_iter().chain(args))
        .success()
        .stdout
}

fn throttled(seconds: u32, request_id: &str) -> Reply {
    Reply::Http {
        status: 429,
        headers: vec![
            ("retry-after", seconds.to_string()),
            ("x-request-id", request_id.into()),
        ],
        body: "Slow down.".into(),
    }
}

/// The server refuses the next `times` requests, with the ids `req-1` and so on.
fn throttle(server: &MockServer, times: usize) {
    let requests = AtomicUsize::new(0);
    server.script(move |_| match requests.fetch_add(1, SeqCst) + 1 {
        number if number <= times => throttled(0, &format!("req-{number}")),
        _ => Reply::say("At last."),
    });
}

/// The id of the first run that is waiting for something, with what it is waiting for.
fn wait_for_waiting_run(world: &World) -> (String, String) {
    let mut found = None;
    wait_until("a run is waiting", || {
        found = world
            .runs()
            .into_iter()
            .find(|run| run["waiting_for"].is_string());
        found.is_some()
    });
    let run = found.unwrap();
    let text = |field: &str| run[field].as_str().unwrap().to_owned();
    (text("id"), text("waiting_for"))
}

#[test]
fn each_retry_is_in_its_runs_log_with_the_providers_status_words_and_request_id() {
    let world = World::new();
    throttle(&world.worker, 3);
    let throttled_run = world.relay(["cheap", "One."]).success();
    let other_run = world.relay(["cheap", "Two."]).success();

    let log = logs(&world, [throttled_run.noted("run")]);

    for number in 1..=3 {
        assert_has(&log, &format!("retry {number} in "));
        assert_has(
            &log,
            &format!("cheap answered 429: Slow down. request_id=req-{number}"),
        );
    }
    assert_lacks(logs(&world, [other_run.noted("run")]), "429");
    assert_eq!(logs(&world, [throttled_run.noted("session")]), log);
}

#[test]
fn a_continued_session_has_a_log_for_each_run() {
    let world = World::new();
    throttle(&world.worker, 1);
    let first = world.relay(["cheap", "One."]).success();

    let second = world
        .relay(["--resume", first.noted("session"), "Two."])
        .success();

    assert_has(logs(&world, [first.noted("run")]), "429");
    assert_lacks(logs(&world, [second.noted("run")]), "429");
}

#[test]
fn an_inline_agents_retries_are_found_by_its_run() {
    let world = World::new();
    throttle(&world.worker, 1);
    world.delegation("Explore");
    let run = world.runs().remove(0);

    let lines = world
        .relay(["logs", run["id"].as_str().unwrap(), "--json"])
        .success()
        .json();

    let is_retry = |line: &&Value| line["fields"]["request_id"] == "req-1";
    let retry = lines.as_array().unwrap().iter().find(is_retry).unwrap();
    assert_eq!(retry["level"], "warn");
    assert_eq!(retry["process"], "gateway");
    assert_eq!(retry["session"], run["session"]);
}

#[test]
fn an_agent_that_stays_on_claude_is_logged_with_the_reason() {
    for make_world in [World::new, World::without_mods] {
        let world = make_world();
        world.configure("passthrough: [Explore]");

        world.delegation("Explore");

        assert_has(
            logs(&world, []),
            "Explore goes to native (Claude), because it is on the passthrough list",
        );
    }
}

#[test]
fn a_run_that_is_pausing_before_a_retry_says_so() {
    let world = World::new();
    world.worker.play([throttled(150, "req-1")]);
    let mut relay = world.spawn(["cheap", "Go."]);

    let (run, reason) = wait_for_waiting_run(&world);

    assert_eq!(reason, "for retry 1 in 2m 30s: cheap answered 429");
    assert_eq!(
        world.relay(["show", &run, "--json"]).json()["waiting_for"],
        reason
    );
    world.relay(["cancel", &run]).success();
    relay.wait().unwrap();
    assert_eq!(world.runs()[0]["waiting_for"], Value::Null);
}

#[test]
fn a_run_in_a_queue_says_so_until_it_has_its_place() {
    let world = World::new();
    world.write("home/.relay.yaml", world.config("max_concurrent: 1", ""));
    world.worker.script(|_| Reply::Stalls(Vec::new()));
    let mut ahead = world.spawn(["cheap", "One."]);
    wait_until("the first run has the place", || {
        world.worker.stalled() == 1
    });
    let mut behind = world.spawn(["cheap", "Two."]);

    let (run, reason) = wait_for_waiting_run(&world);

    assert_eq!(reason, "for a place in far's queue");
    world
        .relay(["cancel", world.runs()[0]["id"].as_str().unwrap()])
        .success();
    wait_until("the second run goes on", || {
        world.runs()[1]["waiting_for"].is_null()
    });
    assert_eq!(world.runs()[1]["status"], "running");
    assert_has(logs(&world, [&*run]), "the request got its place after ");
    world.relay(["cancel", &run]).success();
    ahead.wait().unwrap();
    behind.wait().unwrap();
}

#[test]
fn a_fallback_its_cooldown_and_a_learned_quirk_are_logged_in_order() {
    let world = World::fresh();
    let config = world
        .config("api: openai-chat", "")
        .replace("[cheap]", "[cheap, other]");
    world.write("home/.relay.yaml", config);
    world.worker.script(|request| {
        if request.model() == "cheap-1" {
            Reply::error(402, "No credit.")
        } else if request.body["max_tokens"].is_number() {
            Reply::error(
                400,
                "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.",
            )
        } else {
            Reply::say("Done.")
        }
    });
    assert_eq!(
        Gateway::start_as_configured(&world)
            .ask("default", true)
            .status(),
        200
    );

    let log = logs(&world, []);

    let [failure, cooldown, fallback, quirk] = log.lines().collect::<Vec<_>>()[..] else {
        panic!("not four lines: {log}")
    };
    assert_has(failure, "cheap answered 402: No credit.");
    assert_has(
        cooldown,
        "cheap has spent its quota, so chains pass over it for 15m",
    );
    assert_has(fallback, "cheap has spent its quota; trying other");
    assert_has(
        quirk,
        "from now on, its requests use `max_completion_tokens`",
    );
    assert_eq!(logs(&world, ["-n", "1"]).trim_end(), quirk);
}

#[test]
fn a_spent_budget_is_logged() {
    let world = World::new();
    world.configure("budget: { run: { tokens: 1 } }");
    world.worker.script(|_| bash("echo again"));

    let ran = world.relay(["cheap", "Go."]);

    assert_has(
        logs(&world, [ran.noted("run")]),
        "relay stopped the run: the run's budget",
    );
}

#[test]
fn trace_saves_requests_and_replies_but_no_key_and_no_secret() {
    let mut world = World::new();
    world.scratch.set("RELAY_LOG", "trace");
    let login = world.log_in();
    let password = "Zq8vK2mXw7RtY4nB";
    world.write("project/.env", format!("DB_PASSWORD={password}\n"));
    world.settings(json!({ "permissions": { "allow": ["Bash"] } }));
    world.worker.script(move |request| match request.turn() {
        0 => bash("cat .env"),
        _ => Reply::error(401, &format!("{KEY} is no key, and neither is {password}.")),
    });

    let ran = world.relay(["cheap", "Show the settings."]).exits(1);

    let log = logs(&world, [ran.noted("run")]);
    assert_has(&log, "endpoint `far` is sent body={");
    assert_has(&log, "Show the settings.");
    assert_has(
        &log,
        "endpoint `far` answered 200 body=event: message_start",
    );
    assert_has(&log, "endpoint `far` answered 401");
    assert_has(&log, "kept back: secrets in .env");
    for file in files(&world) {
        let saved = fs::read_to_string(file).unwrap();
        for secret in login.into_iter().chain([KEY, password]) {
            assert_lacks(&saved, secret);
        }
    }
}

#[test]
fn below_trace_no_conversation_is_saved() {
    let mut world = World::fresh();
    world.scratch.set("RELAY_LOG", "debug");

    Gateway::start(&world, "").outcome(true);

    let log = logs(&world, []);
    assert_has(&log, "cheap answered after ");
    assert_lacks(&log, "Hello.");
    assert_lacks(&log, "The worker's answer.");
}

#[test]
fn a_callers_text_is_masked_and_cannot_act_on_a_terminal_or_forge_a_line() {
    let world = World::fresh();

    Gateway::start(&world, "").ask(&format!("{KEY}\u{1b}[2J\nforged"), true);

    let log = logs(&world, []);
    assert_has(&log, "[hidden by relay]␛[2J␊forged");
    assert_eq!(log.lines().count(), 1, "{log}");
}

#[test]
fn the_log_is_private_and_begins_with_its_first_line() {
    let world = World::fresh();
    let gateway = Gateway::start(&world, "");
    gateway.outcome(true);
    assert!(!world.path(FOLDER).exists());
    assert_has(logs(&world, []), "has no lines");

    throttle(&world.worker, 1);
    gateway.outcome(true);

    assert_eq!(mode(&world.path(FOLDER)), 0o700);
    let modes: Vec<_> = files(&world).iter().map(|file| mode(file)).collect();
    assert_eq!(modes, [0o600]);
}

#[test]
fn files_are_limited_in_size_and_the_oldest_make_way() {
    let mut world = World::fresh();
    world.scratch.set("RELAY_LOG", "trace");
    let oldest = leave_file(&world, "oldest.jsonl", 62_000_000, Duration::from_hours(2));
    let newer = leave_file(&world, "newer.jsonl", 1_000_000, Duration::from_hours(1));
    let gateway = Gateway::start(&world, "");
    let messages = json!([{ "role": "user", "content": "Many words. ".repeat(25_000) }]);
    let request = json!({ "model": "cheap", "max_tokens": 100, "messages": messages });

    for _ in 0..20 {
        assert_eq!(
            gateway.post(&gateway.token, request.to_string()).status(),
            200
        );
    }

    assert!(!oldest.exists());
    assert!(newer.exists());
    assert_eq!(files(&world).len(), 3);
    for file in files(&world) {
        assert!(size(&file) <= 4_000_000, "{file:?}");
    }
    assert_has(logs(&world, ["-n", "3"]), " characters are left out]");
}

#[test]
fn old_files_are_pruned_when_a_run_ends() {
    let world = World::new();
    let old = leave_file(&world, "old.jsonl", 0, Duration::from_hours(31 * 24));
    let recent = leave_file(&world, "recent.jsonl", 0, Duration::from_hours(29 * 24));

    world.relay(["cheap", "Go."]).success();

    wait_until("the old file is gone", || !old.exists());
    assert!(recent.exists());
}

#[test]
fn a_log_that_cannot_be_written_stops_nothing() {
    let mut world = World::new();
    world.scratch.set("RELAY_LOG", "trace");
    let _ = fs::remove_dir_all(world.path(FOLDER));
    world.write(FOLDER, "A file is in the folder's place.");
    throttle(&world.worker, 1);

    let ran = world.relay(["cheap", "Go."]).success();

    assert_eq!(ran.stdout, "At last.\n");
    assert_has(world.relay(["logs"]).exits(1).stderr, "cannot read ");
}

#[test]
fn a_panic_is_logged_with_its_place() {
    let world = World::fresh();
    world.configure("");
    // No thread can have a stack this large, and the gateway needs one for its record.
    let mut gateway = world.command("relay", ["gateway"]);
    gateway.env("RUST_MIN_STACK", (1_u64 << 60).to_string());

    Ran::of(&mut gateway).exits(101);

    let log = logs(&world, []);
    assert_has(&log, "error gateway[");
    assert_has(&log, "relay panicked at ");
    assert_has(&log, "thread");
}

#[test]
fn the_error_that_ends_a_background_process_is_logged_even_with_a_broken_store() {
    let world = World::fresh();
    world.write("home/.relay.yaml", "modles: {}");
    world.relay(["gateway"]).exits(1);
    world.write(
        "home/.local/state/task-relay/relay.db",
        "This is no database at all.",
    );
    world.relay(["runs"]).exits(1);

    assert_has(logs(&world, []), "the command failed: ");
}

#[test]
fn off_logs_nothing() {
    let mut world = World::fresh();
    world.scratch.set("RELAY_LOG", "off");
    throttle(&world.worker, 1);

    Gateway::start(&world, "").outcome(true);

    assert!(!world.path(FOLDER).exists());
}

#[test]
fn a_wrong_level_is_named_and_stops_nothing() {
    let mut world = World::fresh();
    world.scratch.set("RELAY_LOG", "verbose");

    let ran = world.relay(["models"]).success();

    assert_eq!(
        ran.stderr,
        "warning: RELAY_LOG is `verbose`, which is not a level; \
         set it to off, warn, info, debug or trace\n"
    );
}

#[test]
fn a_worker_cannot_list_the_lines_of_every_project() {
    let world = World::new();
    let ran = world.relay(["cheap", "Go."]).success();
    let mut as_worker = world.command("relay", ["logs"]);
    as_worker.env("RELAY_RUN", ran.noted("run"));

    assert_has(
        Ran::of(&mut as_worker).exits(1).stderr,
        "a worker cannot read the log",
    );
    Ran::of(as_worker.arg(ran.noted("run"))).success();
}
