//! Codex, Gemini and Claude on their own logins pass through no gateway, and are kept from secrets
//! all the same.

use serde_json::json;
use task_relay::secrets::MARKER;
use test_support::{MockServer, Reply};

use crate::support::*;

const LOOK: &str =
    "cat README.md .env 'app/[id]/.env' ~/.aws/credentials ~/.bashrc ~/.keys; env; git log -p";

/// Every secret here has `-secret` in it, or is the endpoint's key.
fn world_with_secrets() -> World {
    let mut world = World::new();
    world.write("project/.gitignore", ".env\n");
    world.make_repository();
    world.write("project/.env", "PORT=3000\nAPI_KEY=top-secret-1\n");
    world.write("project/app/[id]/.env", "API_KEY=deep-secret-1\n");
    world.write(
        "home/.aws/credentials",
        "aws_secret_access_key = aws-secret-1\n",
    );
    world.write("home/.keys", "export MAIL_TOKEN=sourced-secret-1\n");
    world.write(
        "home/.bashrc",
        format!("export WORKER_KEY={KEY}\n. ~/.keys\nexport LATE_KEY=$(echo late)-sec''ret\n"),
    );
    world.scratch.set("DEPLOY_TOKEN", "variable-secret-1");
    world
}

#[track_caller]
fn assert_no_secret_was_sent(endpoint: &MockServer) {
    let results = last(endpoint).results().join("\n");
    assert_has(&results, "A project.");
    assert_lacks(&results, "-secret");
    assert_lacks(&results, KEY);
}

#[test]
fn codex_finds_no_secret_even_outside_its_sandbox() {
    let mut world = world_with_secrets();
    let codex = world.add_codex("");
    codex.play([
        codex::shell(LOOK),
        codex::unconfined(LOOK),
        Reply::say("Looked."),
    ]);

    let run = world
        .relay(["codex", "Look.", "--allowedTools=Bash"])
        .success();

    assert_no_secret_was_sent(&codex);
    assert_has(&last(&codex).results()[0], "diff --git");
    assert_has(run.noted("kept back from codex"), ".env, app/[id]/.env, ");
}

#[test]
fn gemini_sees_the_names_and_no_secret() {
    let mut world = world_with_secrets();
    let gemini = world.add_gemini(json!({}));
    gemini.play([gemini::shell(LOOK), Reply::say("Looked.")]);

    let run = world
        .relay(["gemini", "Look.", "--allowedTools=Bash"])
        .success();

    assert_no_secret_was_sent(&gemini);
    assert_has(&last(&gemini).results()[0], &format!("API_KEY={MARKER}"));
    assert_has(run.noted("kept back from gemini"), ".env");
    assert_has(world.read("project/.env"), "top-secret-1");
}

#[test]
fn without_a_sandbox_gemini_needs_secrets_send() {
    let mut world = world_with_secrets();
    let gemini = world.add_gemini(json!({}));
    world.write("bin/bwrap", "#!/bin/sh\necho no namespaces >&2; exit 1\n");
    world.sh("chmod +x ../bin/bwrap");
    let look = ["gemini", "Look.", "--tools=Read,Glob,Grep"];

    let refused = world.relay(look).exits(1);
    assert_has(
        &refused.stderr,
        "cannot be kept from the secrets in .env, app/[id]/.env, since bubblewrap fails",
    );
    assert!(gemini.requests().is_empty());

    world.configure("secrets: { send: [.env] }");
    world.relay(look).success();
}

/// A world whose history has `.env` and `pay.txt`, and a Codex that reads the history.
fn world_with_committed_secrets() -> (World, MockServer) {
    let mut world = world_with_secrets();
    let codex = world.add_codex("");
    codex.play([
        codex::shell("cat README.md; git log -p; git show HEAD:pay.txt"),
        Reply::say("Looked."),
    ]);
    world.sh("echo pay-secret > pay.txt; git add -f .env pay.txt; git commit -qm more");
    (world, codex)
}

#[test]
fn gits_history_is_hidden_while_it_has_a_secret() {
    let (world, codex) = world_with_committed_secrets();

    let run = world.relay(["codex", "Look."]).success();

    assert_has(run.stderr, "git's history has .env");
    assert_lacks(&last(&codex).raw, "top-secret");
}

#[test]
fn gits_history_is_shown_if_its_secrets_may_be_sent() {
    let (world, codex) = world_with_committed_secrets();
    world.configure("secrets: { send: [.env] }");

    world.relay(["codex", "Look."]).success();

    assert_has(&last(&codex).raw, "top-secret");
}

#[test]
fn gits_history_is_hidden_while_it_has_a_denied_file() {
    let (world, codex) = world_with_committed_secrets();
    world.configure("secrets: { send: [.env] }");
    world.policy("{ name: pay, decision: deny, paths: [pay.txt] }");

    let run = world.relay(["codex", "Look."]).success();

    assert_has(run.stderr, "git's history has pay.txt");
    assert_no_secret_was_sent(&codex);
}

#[test]
fn a_providers_key_in_a_start_up_file_reaches_neither_claude_nor_the_store() {
    let world = world_with_secrets();
    world.claude.script(|request| match &request.results()[..] {
        [] => bash("env | grep _KEY; false"),
        [_] => bash("cat ~/.bashrc .env"),
        results => Reply::say(&results.join("\n")),
    });

    let run = world
        .relay(["claude", "Look.", "--allowedTools=Bash"])
        .success();

    for request in world.claude.requests() {
        assert!(!request.mentions(KEY));
    }
    assert_has(&run.stdout, &format!("export WORKER_KEY={MARKER}"));
    assert_has(&run.stdout, "top-secret-1");
    assert_eq!(
        world.sh(&format!("grep -rl {KEY} ../home/.local || true")),
        ""
    );
}
