//! Codex, Gemini and Claude on their own logins, as models like any other.

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use test_support::{Reply, Request};

use crate::support::*;

const EDITS: &str = "--permission-mode=acceptEdits";

#[track_caller]
fn assert_mentions(request: &Request, parts: &[&str]) {
    for part in parts {
        assert!(request.mentions(part), "the request lacks {part}");
    }
}

/// What `relay doctor` says of claude, codex and gemini.
fn backend_states(world: &World) -> [String; 3] {
    let checks = world.relay(["doctor", "--json"]).json();
    let states: Vec<_> = checks
        .as_array()
        .unwrap()
        .iter()
        .filter(|check| check["name"].as_str().unwrap().starts_with("backend"))
        .map(|check| check["detail"].as_str().unwrap().to_owned())
        .collect();
    states.try_into().unwrap()
}

fn install_script(world: &World, name: &str, script: &str) {
    world.write(&format!("bin/{name}"), format!("#!/bin/sh\n{script}\n"));
    world.sh(&format!("chmod +x ../bin/{name}"));
}

/// Takes Codex off its own provider, so that it needs a login.
fn sign_codex_out(world: &World) {
    let config = world.read("home/.codex/config.toml");
    world.write(
        "home/.codex/config.toml",
        config.replace("model_provider = ", "# "),
    );
}

#[test]
fn one_session_goes_through_all_three_clis_with_a_handoff_each_time() {
    let mut world = World::fresh();
    world.make_repository();
    let codex = world.add_codex("");
    let gemini = world.add_gemini(Value::Null);
    let configs = || {
        [
            world.read("home/.codex/config.toml"),
            world.read("home/.gemini/settings.json"),
        ]
    };
    let configs_before = configs();
    queue(
        &world.claude,
        [
            claude::write("a.txt", "by claude"),
            Reply::say("Wrote a.txt.\nShould b.txt be in French?"),
            Reply::say("All three are there."),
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
    let resume = |model, task| {
        world
            .relay([model, "-p", task, "--resume", session])
            .success()
    };
    let second = resume("codex", "Now the second.");
    let third = resume("gemini", "Now the third.");
    resume("opus", "Check them.");

    assert_eq!(
        world.sh("cat a.txt b.txt c.txt"),
        "by claude\nby codex\nby gemini\n"
    );
    assert_eq!(second.stdout, "Wrote b.txt.\n");
    assert_eq!(third.stdout, "Wrote c.txt.\n");
    assert_has(
        &second.stderr,
        "the session was on claude, so codex starts from a handoff",
    );
    assert_mentions(
        &codex.requests()[0],
        &[
            "Write three greetings.",
            "Wrote a.txt.",
            "project/a.txt",
            "- Should b.txt be in French?",
            "Now the second.",
        ],
    );
    assert_mentions(
        &gemini.requests()[0],
        &[
            "Write three greetings.",
            "Now the second.",
            "Wrote b.txt.",
            "project/made.txt",
            "Now the third.",
        ],
    );
    assert_mentions(&last(&world.claude), &["Wrote c.txt."]);
    assert_has(last(&world.claude).model(), "opus");

    let mut requests = Vec::new();
    for run in world.runs() {
        assert_eq!(run["session"], session);
        assert!(run["usage"]["input_tokens"].as_u64() > Some(0));
        requests.push(run["usage"]["requests"].clone());
    }
    assert_eq!(requests, [2, 3, 2, 1]);
    assert_eq!(configs(), configs_before);
    world.wait_until_quiet();
}

#[test]
fn relay_knows_every_line_of_an_ordinary_turn() {
    let mut world = World::fresh();
    let codex = world.add_codex("");
    let gemini = world.add_gemini(Value::Null);
    let done = || Reply::say("Done.");
    queue(&world.claude, [claude::write("a", "a"), bash("ls"), done()]);
    queue(&codex, [codex::write("b", "b"), codex::shell("ls"), done()]);
    queue(
        &gemini,
        [gemini::write("c", "c"), gemini::shell("ls"), done()],
    );

    for model in ["claude", "codex", "gemini"] {
        world
            .relay([model, "Work.", EDITS, "--allowedTools=Bash"])
            .success();
    }

    let log = world.relay(["logs", "-n", "500"]).success().stdout;
    assert_lacks(&log, "which relay does not know");
    assert_lacks(&log, "cannot be read");
}

#[test]
fn a_cli_that_renames_a_field_fails_the_run_and_the_field_is_named() {
    let world = World::fresh();
    let script = r#"
        read -r initialize
        echo '{"id":1,"result":{"protocolVersion":1}}'
        read -r new_session
        echo '{"id":0,"method":"session/greet"}'
        echo '{"id":2,"result":{"session_id":"s1"}}'
        exec cat >/dev/null
    "#;
    install_script(&world, "gemini", script);

    let run = world.relay(["gemini", "Do it."]).exits(1);

    assert_has(
        run.noted("failed"),
        "gemini sent `session/new` in a form that relay cannot read (missing field `sessionId`)",
    );
    let id = &world.runs()[0]["id"];
    assert_has(
        world.relay(["logs", id.as_str().unwrap()]).success().stdout,
        "gemini sent `session/greet`, which relay does not know",
    );
}

#[test]
fn each_cli_resumes_its_own_session() {
    let mut world = World::fresh();
    let codex = world.add_codex("");
    let gemini = world.add_gemini(Value::Null);
    for (model, endpoint) in [("codex:gpt-5.5", &codex), ("gemini", &gemini)] {
        queue(
            endpoint,
            ["First answer.", "Second answer."].map(Reply::say),
        );
        let first = world.relay([model, "/help is the task."]).success();
        assert_mentions(&last(endpoint), &["/help is the task."]);

        let second = world
            .relay(["run", "Again.", "--resume", first.noted("session")])
            .success();

        assert_eq!(second.stdout, "Second answer.\n");
        assert_mentions(&last(endpoint), &["First answer."]);
        assert!(!last(endpoint).mentions("<handoff>"), "{model}");
        assert_eq!(world.runs().last().unwrap()["usage"]["requests"], 1);
    }
}

#[test]
fn a_cli_that_has_lost_its_session_gets_a_handoff() {
    let mut world = World::fresh();
    let codex = world.add_codex("");
    let gemini = world.add_gemini(Value::Null);
    for (model, endpoint, saved) in [
        ("codex:gpt-5.5", &codex, ".codex/sessions"),
        ("gemini", &gemini, ".gemini/tmp"),
    ] {
        queue(
            endpoint,
            ["First answer.", "Second answer."].map(Reply::say),
        );
        let first = world.relay([model, "Do it."]).success();
        world.sh(&format!("rm -r ~/{saved}"));

        let second = world
            .relay([model, "Again.", "--resume", first.noted("session")])
            .success();

        assert_has(second.stderr, "has no saved session to resume");
        assert_mentions(&last(endpoint), &["<handoff>", "First answer."]);
    }
}

#[test]
fn a_usage_limit_moves_a_chain_from_cli_to_cli_with_what_was_done() {
    let mut world = World::new();
    world.log_in();
    let codex = world.add_codex("");
    let gemini = world.add_gemini(Value::Null);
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
    assert_mentions(
        &last(&world.worker),
        &["Write both halves.", "project/half.txt", "<handoff>"],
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
    let codex = world.add_codex("");
    let gemini = world.add_gemini(Value::Null);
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
    assert!(started.elapsed() < Duration::from_mins(2));
    for line in [
        "cheap has spent its quota; trying gemini",
        "gemini is being throttled; trying haiku",
        "haiku is down; trying codex",
    ] {
        assert_has(&run.stderr, line);
    }
    assert_mentions(&last(&codex), &["Do it."]);
    assert!(!last(&codex).mentions("<handoff>"));
}

#[test]
fn a_refused_key_ends_the_run_with_the_remedy_and_no_fallback() {
    let mut world = World::new();
    let codex = world.add_codex("");
    let gemini = world.add_gemini(Value::Null);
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
fn a_missing_cli_is_reported_and_starts_no_run() {
    let world = World::fresh();
    let expected = "`codex` is not on PATH; install it with `npm install -g @openai/codex`";

    let [_, codex, _] = backend_states(&world);

    assert_eq!(codex, expected);
    assert_has(world.relay(["codex", "Do it."]).exits(1).stderr, expected);
    assert_eq!(world.runs().len(), 0);
}

#[test]
fn a_broken_cli_is_reported_with_its_own_words() {
    let world = World::fresh();
    install_script(&world, "gemini", "echo 'Cannot find module' >&2; exit 1");

    let [.., gemini] = backend_states(&world);

    assert_has(
        &gemini,
        "`gemini` does not run (Cannot find module); install it again",
    );
    assert_has(world.relay(["gemini", "Do it."]).exits(1).stderr, &gemini);
}

#[test]
fn a_cli_is_found_ready_without_a_request_to_its_model() {
    let mut world = World::fresh();
    let codex = world.add_codex("");
    let _gemini = world.add_gemini(Value::Null);

    assert_eq!(
        backend_states(&world),
        ["2.1.358 is ready", "0.177.4 is ready", "0.72.0 is ready"]
    );
    assert!(codex.requests().is_empty());
}

#[test]
fn a_cli_without_a_login_is_reported_as_signed_out() {
    let mut world = World::fresh();
    let _codex = world.add_codex("");
    let _gemini = world.add_gemini(Value::Null);
    world.scratch.env.remove("ANTHROPIC_API_KEY");
    world.scratch.env.remove("GEMINI_API_KEY");
    sign_codex_out(&world);

    for state in backend_states(&world) {
        assert_has(state, "is signed out");
    }
}

#[test]
fn with_no_model_named_the_first_cli_that_can_work_does() {
    let mut world = World::fresh();
    let _codex = world.add_codex("");
    let _gemini = world.add_gemini(Value::Null);
    world.scratch.env.remove("ANTHROPIC_API_KEY");

    let run = world.relay(["run", "Do it."]).success();

    assert_eq!(run.stdout, "Codex's answer.\n");
    assert_has(run.stderr, "claude is signed out; trying codex");
}

#[test]
fn codex_signs_in_with_the_key_in_its_variable_and_does_not_save_it() {
    let mut world = World::fresh();
    let codex = world.add_codex("");
    sign_codex_out(&world);
    world.scratch.set("CODEX_API_KEY", "sk-made-up-other-key");

    world.relay(["codex", "Do it."]).success();

    assert_eq!(
        last(&codex).header("authorization"),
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
        assert_mentions(&last(&codex), &["Audit sternly.\n\n", "Audit the code."]);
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
    assert_eq!(world.runs().len(), 0);
}

#[test]
fn cancelling_ends_each_cli_with_its_commands_and_the_session_goes_on() {
    let mut world = World::fresh();
    let codex = world.add_codex("");
    let gemini = world.add_gemini(Value::Null);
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
fn a_worktree_that_codex_has_not_changed_is_removed() {
    let mut world = World::fresh();
    world.make_repository();
    let _codex = world.add_codex("");

    let run = world.relay(["codex", "Look.", "--worktree"]).success();

    assert_has(run.noted("worktree"), "is removed");
}

#[test]
fn codex_writes_in_its_worktree_which_is_then_kept() {
    let mut world = World::fresh();
    world.make_repository();
    let codex = world.add_codex("");
    codex.play([codex::write("new.txt", "new"), Reply::say("Done.")]);

    let run = world
        .relay(["codex", "Write.", "--worktree=side", EDITS])
        .success();

    assert_has(run.noted("worktree"), "is kept");
    assert_eq!(
        world.read("project/.claude/worktrees/side/new.txt"),
        "new\n"
    );
    assert!(!world.path("project/new.txt").exists());
}
