//! Codex, Gemini and Claude on their own logins, as models like any other.

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use test_support::Reply;

use crate::support::*;

const EDITS: &str = "--permission-mode=acceptEdits";

#[test]
fn one_session_goes_through_all_three_clis_with_a_handoff_each_time() {
    let mut world = World::fresh();
    world.make_repository();
    let (codex, gemini) = (world.add_codex(""), world.add_gemini(Value::Null));
    let configs = || {
        [
            world.read("home/.codex/config.toml"),
            world.read("home/.gemini/settings.json"),
        ]
    };
    let before = configs();
    queue(
        &world.claude,
        [
            claude::write("a.txt", "by claude"),
            Reply::say("Wrote a.txt.\nShould b.txt be in French?"),
        ],
    );
    queue(
        &codex,
        [
            codex::write("b.txt", "by codex"),
            codex::shell("echo x > made.txt"),
            Reply::say("Wrote b.txt."),
        ],
    );
    queue(
        &gemini,
        [
            gemini::write("c.txt", "by gemini"),
            Reply::say("Wrote c.txt."),
        ],
    );

    let first = world
        .relay(["claude", "-p", "Write three greetings.", EDITS])
        .success();
    let session = first.noted("session");
    let second = world
        .relay(["codex", "-p", "Now the second.", "--resume", session])
        .success();
    let third = world
        .relay(["gemini", "-p", "Now the third.", "--resume", session])
        .success();

    assert_eq!(
        world.sh("cat a.txt b.txt c.txt"),
        "by claude\nby codex\nby gemini\n"
    );
    assert_eq!(
        [&second.stdout, &third.stdout],
        ["Wrote b.txt.\n", "Wrote c.txt.\n"]
    );
    assert_has(
        &second.stderr,
        "the session was on claude, so codex starts from a handoff",
    );
    for part in [
        "Write three greetings.",
        "Wrote a.txt.",
        "project/a.txt",
        "- Should b.txt be in French?",
        "Now the second.",
    ] {
        assert!(codex.requests()[0].mentions(part), "{part}");
    }
    for part in [
        "Write three greetings.",
        "Now the second.",
        "Wrote b.txt.",
        "project/made.txt",
        "Now the third.",
    ] {
        assert!(gemini.requests()[0].mentions(part), "{part}");
    }
    queue(&world.claude, [Reply::say("All three are there.")]);
    world
        .relay(["opus", "Check them.", "--resume", session])
        .success();
    assert!(
        last(&world.claude).mentions("Wrote c.txt.")
            && last(&world.claude).model().contains("opus")
    );

    let runs = world.runs();
    assert!(runs.iter().all(|run| run["session"] == session && run["usage"]["input_tokens"].as_u64() > Some(0)));
    assert_eq!(
        runs.iter()
            .map(|run| run["usage"]["requests"].clone())
            .collect::<Value>(),
        json!([2, 3, 2, 1])
    );
    assert_eq!(configs(), before);
    world.wait_until_quiet();
}

#[test]
fn each_cli_resumes_its_own_session_and_gets_a_handoff_once_that_is_gone() {
    let mut world = World::fresh();
    let (codex, gemini) = (world.add_codex(""), world.add_gemini(Value::Null));
    for (model, endpoint, saved) in [
        ("codex:gpt-5.5", &codex, ".codex/sessions"),
        ("gemini", &gemini, ".gemini/tmp"),
    ] {
        queue(
            endpoint,
            ["First answer.", "Second answer.", "Third answer."].map(Reply::say),
        );
        let first = world.relay([model, "/help is the task."]).success();
        assert!(last(endpoint).mentions("/help is the task."));

        let second = world
            .relay(["run", "Again.", "--resume", first.noted("session")])
            .success();
        assert_eq!(second.stdout, "Second answer.\n");
        assert!(
            last(endpoint).mentions("First answer.") && !last(endpoint).mentions("<handoff>"),
            "{model}"
        );
        assert_eq!(world.runs().last().unwrap()["usage"]["requests"], 1);

        world.sh(&format!("rm -r ~/{saved}"));
        let third = world
            .relay([model, "Once more.", "--resume", first.noted("session")])
            .success();
        assert_has(third.stderr, "has no saved session to resume");
        assert!(
            last(endpoint).mentions("<handoff>") && last(endpoint).mentions("Second answer."),
            "{model}"
        );
    }
}

#[test]
fn a_usage_limit_moves_a_chain_from_cli_to_cli_with_what_was_done() {
    let mut world = World::new();
    world.log_in();
    let (codex, gemini) = (world.add_codex(""), world.add_gemini(Value::Null));
    world.configure("  all: [codex, gemini, fable, cheap]");
    queue(
        &codex,
        [codex::write("half.txt", "half"), codex::usage_limit()],
    );
    queue(&gemini, [gemini::daily_quota()]);
    queue(&world.claude, [claude::usage_limit()]);

    let run = world
        .relay(["run", "--for=all", "Write both halves.", EDITS])
        .success();

    assert_eq!(run.stdout, "The worker's answer.\n");
    for (from, to) in [("codex", "gemini"), ("gemini", "fable"), ("fable", "cheap")] {
        assert_has(
            &run.stderr,
            &format!("{from} has reached its usage limit; trying {to}"),
        );
    }
    assert!(
        ["Write both halves.", "project/half.txt", "<handoff>"]
            .iter()
            .all(|it| last(&world.worker).mentions(it))
    );

    let asked = || [&codex, &gemini, &world.claude].map(|endpoint| endpoint.requests().len());
    let before = asked();
    assert_has(
        world.relay(["run", "--for=all", "Next."]).success().stderr,
        "codex has reached its usage limit; trying",
    );
    assert_eq!(asked(), before);
    assert_has(
        world.relay(["codex", "Anyway."]).exits(1).stderr,
        "`codex` has reached its usage limit",
    );
}

#[test]
fn a_cli_that_would_retry_for_minutes_is_left_within_seconds() {
    let mut world = World::new();
    let (codex, gemini) = (world.add_codex(""), world.add_gemini(Value::Null));
    world.configure("  all: [cheap, gemini, haiku, codex]");
    queue(&world.worker, [Reply::error(402, "Insufficient Balance")]);
    queue(
        &gemini,
        [gemini::refusal(429, "Resource exhausted", json!([]))],
    );
    queue(&world.claude, [Reply::error(529, "Overloaded")]);

    let started = Instant::now();
    let run = world.relay(["run", "--for=all", "Do it."]).success();

    // Left to themselves, the two would take over 200 s and 180 s.
    assert!(started.elapsed() < Duration::from_secs(120));
    for line in [
        "cheap has spent its quota; trying gemini",
        "gemini is being throttled; trying haiku",
        "haiku is down; trying codex",
    ] {
        assert_has(&run.stderr, line);
    }
    assert!(last(&codex).mentions("Do it.") && !last(&codex).mentions("<handoff>"));
}

#[test]
fn a_refused_key_ends_the_run_with_the_remedy_and_no_fallback() {
    let mut world = World::new();
    let (codex, gemini) = (world.add_codex(""), world.add_gemini(Value::Null));
    world
        .configure("  claude: [claude, cheap]\n  codex: [codex, cheap]\n  gemini: [gemini, cheap]");
    queue(&world.claude, [Reply::error(401, "invalid x-api-key")]);
    queue(&codex, [Reply::error(401, "Incorrect API key")]);
    queue(
        &gemini,
        [gemini::refusal(400, "API key not valid.", json!([]))],
    );

    for (cli, remedy) in [
        ("claude", "claude auth login"),
        ("codex", "codex login"),
        ("gemini", "GEMINI_API_KEY"),
    ] {
        let run = world.relay(["run", "--for", cli, "Do it."]).exits(1);
        assert_has(run.noted("failed"), "has a login or key that is refused");
        assert_has(run.noted("failed"), remedy);
    }
    assert!(world.worker.requests().is_empty());
}

#[test]
fn missing_broken_signed_out_and_ready_are_told_apart() {
    let mut world = World::fresh();
    let states = |world: &World| {
        let checks = world.relay(["doctor", "--json"]).json();
        let of_backends = checks
            .as_array()
            .unwrap()
            .iter()
            .filter(|it| it["name"].as_str().unwrap().starts_with("backend"));
        of_backends
            .map(|check| check["detail"].as_str().unwrap().to_owned())
            .collect::<Vec<_>>()
    };
    world.write(
        "bin/gemini",
        "#!/bin/sh\necho 'Cannot find module' >&2; exit 1\n",
    );
    world.sh("chmod +x ../bin/gemini");
    let [claude, codex, gemini] = &states(&world)[..] else {
        panic!()
    };
    assert_eq!(claude, "2.1.358 is ready");
    assert_eq!(
        codex,
        "`codex` is not on PATH; install it with `npm install -g @openai/codex`"
    );
    assert_has(
        gemini,
        "`gemini` does not run (Cannot find module); install it again",
    );
    assert_has(world.relay(["codex", "Do it."]).exits(1).stderr, codex);
    assert!(world.runs().is_empty());
    assert_has(world.relay(["gemini", "Do it."]).exits(1).stderr, gemini);

    world.sh("rm ../bin/gemini");
    let (endpoint, _gemini) = (world.add_codex(""), world.add_gemini(Value::Null));
    assert_eq!(states(&world)[1..], ["0.177.4 is ready", "0.72.0 is ready"]);
    assert!(endpoint.requests().is_empty());

    // With no backend named, the first that can work does.
    world.scratch.env.remove("ANTHROPIC_API_KEY");
    let run = world.relay(["run", "Do it."]).success();
    assert_eq!(run.stdout, "Codex's answer.\n");
    assert_has(run.stderr, "claude is signed out; trying codex");

    world.scratch.env.remove("GEMINI_API_KEY");
    world.write(
        "home/.codex/config.toml",
        world
            .read("home/.codex/config.toml")
            .replace("model_provider = ", "# "),
    );
    states(&world)
        .iter()
        .for_each(|state| assert_has(state, "is signed out"));

    world.scratch.set("CODEX_API_KEY", "sk-made-up-other-key");
    world.relay(["codex", "Do it."]).success();
    assert_eq!(
        last(&endpoint).header("authorization"),
        Some("Bearer sk-made-up-other-key")
    );
    assert!(!world.path("home/.codex/auth.json").exists());
}

#[test]
fn an_agent_call_reaches_codex_with_its_definition_with_the_mod_and_without() {
    for mut world in [World::new(), World::without_mods()] {
        let codex = world.add_codex("");
        world.configure(
            "agents: { auditor: { model: codex } }\nbackends: { codex: { effort: low } }",
        );
        world.write(
            "home/.claude/agents/auditor.md",
            "---\nname: auditor\ndescription: d\ntools: Read, Grep\n---\nAudit sternly.",
        );
        queue(
            &codex,
            [codex::write("no.txt", "no"), Reply::say("Codex's audit.")],
        );
        world
            .claude
            .script(|request| match request.results().as_slice() {
                [] => delegate("auditor", "Audit the code."),
                [refusal] => bash(refusal.lines().last().unwrap()),
                _ => Reply::say("Done."),
            });

        world.converse(["--allowedTools=Bash(relay *)", EDITS]);

        assert_has(&last(&world.claude).results()[1], "Codex's audit.");
        assert!(
            last(&codex).mentions("Audit sternly.\n\n") && last(&codex).mentions("Audit the code.")
        );
        assert_eq!(last(&codex).body["reasoning"]["effort"], "low");
        assert!(!world.path("project/no.txt").exists());
    }
}

#[test]
fn an_agent_that_is_sent_to_one_of_claudes_models_stays_inside_claude_code() {
    let world = World::new();
    world.configure("agents: { general-purpose: { model: haiku } }");
    world.claude.script(
        |request| match (request.is_from_subagent(), request.turn()) {
            (false, 0) => delegate("general-purpose", "Look."),
            _ => Reply::say(request.model()),
        },
    );

    world.converse([]);

    assert_has(&last(&world.claude).results()[0], "haiku");
    assert!(world.runs().is_empty());
}

#[test]
fn cancelling_ends_each_cli_with_its_commands_and_the_session_goes_on() {
    let mut world = World::fresh();
    let (codex, gemini) = (world.add_codex(""), world.add_gemini(Value::Null));
    for (model, endpoint, sleep) in [
        ("codex", &codex, codex::shell("sleep 300")),
        ("gemini", &gemini, gemini::shell("sleep 300")),
    ] {
        queue(endpoint, [sleep, Reply::say("Awake.")]);
        let run = world
            .relay([model, "Take a nap.", "--allowedTools=Bash", "--detach"])
            .success()
            .stdout;
        wait_until("the command runs", || !world.pids("sleep 300").is_empty());

        assert_has(
            world.relay(["cancel", run.trim()]).success().stdout,
            "cancelled",
        );
        world.wait_until_quiet();

        assert_eq!(
            world
                .relay(["run", "Continue.", "--resume", run.trim()])
                .success()
                .stdout,
            "Awake.\n"
        );
        assert!(last(endpoint).mentions("Take a nap."), "{model}");
    }
}

#[test]
fn codex_gets_a_worktree_which_is_kept_only_if_it_is_changed() {
    let mut world = World::fresh();
    world.make_repository();
    let codex = world.add_codex("");
    assert_has(
        world
            .relay(["codex", "Look.", "--worktree"])
            .success()
            .noted("worktree"),
        "is removed",
    );

    queue(
        &codex,
        [codex::write("new.txt", "new"), Reply::say("Done.")],
    );
    assert_has(
        world
            .relay(["codex", "Write.", "--worktree=side", EDITS])
            .success()
            .noted("worktree"),
        "is kept",
    );

    assert_eq!(
        world.read("project/.claude/worktrees/side/new.txt"),
        "new\n"
    );
    assert!(!world.path("project/new.txt").exists());
}
