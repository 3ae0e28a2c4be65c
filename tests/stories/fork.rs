//! `relay fork`: a worker on a copy of the calling session.

use serde_json::json;
use test_support::{Reply, text};

use crate::support::*;

/// Claude thinks, then forks in Bash. Gives what the command printed, and the session's id.
fn fork(world: &World) -> (String, String) {
    let thought = json!({
        "type": "thinking",
        "thinking": "A thought of Claude's.",
        "signature": "claudes-signature",
    });
    world.claude.play([
        Reply::Blocks(vec![thought, text("The bug is in parse().")]),
        bash("relay fork cheap 'Continue this analysis.'"),
        Reply::say("Done."),
    ]);
    let mut session = Session::start(world, ["--allowedTools=Bash(relay *)"]);
    session.turn("Where is the bug? I am made-up-user@example.test.");
    session.turn("Hand it over.");
    session.finish();
    (
        last(&world.claude).results().remove(0),
        session.id().to_owned(),
    )
}

fn with_window(world: &World, tokens: usize) {
    world.write(
        "home/.relay.yaml",
        world.config("", "").replace(
            "id: cheap-1",
            &format!("context_window: {tokens}, max_output_tokens: 2000"),
        ),
    );
}

#[test]
fn a_fork_has_the_conversation_but_no_signature_or_account() {
    let mut world = World::new();
    let identity = world.log_in();
    with_window(&world, 200_000);

    let (printed, _) = fork(&world);

    assert_has(&printed, "The worker's answer.");
    assert_lacks(&printed, "window");
    let request = last(&world.worker);
    assert!(request.mentions("The bug is in parse()."));
    assert!(request.mentions("Continue this analysis."));
    assert!(last(&world.claude).mentions("claudes-signature"));
    assert!(
        !identity
            .iter()
            .chain([&"claudes-signature"])
            .any(|secret| request.mentions(secret))
    );
}

#[test]
fn a_fork_leaves_the_transcript_untouched() {
    let world = World::new();
    let session = world.converse([]);
    let transcript = || world.sh(&format!("cat ~/.claude/projects/*/{}.jsonl", session.id()));
    let before = transcript();
    assert_has(
        world.relay(["fork", "cheap", "Go on."]).exits(1).stderr,
        "--from <id>",
    );

    let run = world
        .relay(["fork", "cheap", "Go further.", "--from", session.id()])
        .success();

    assert!(last(&world.worker).mentions("Go on."));
    assert_ne!(run.noted("session"), session.id());
    assert_eq!(transcript(), before);
}

#[test]
fn a_crowded_window_is_a_warning_and_an_overfull_one_an_error() {
    let world = World::new();
    let session = world.converse([]);
    let tokens = last(&world.claude).raw.len() / 4;
    let fork = || {
        world.relay([
            "fork",
            "cheap",
            "Go further.",
            "--from",
            session.id(),
            "--tools",
            "Read",
        ])
    };

    with_window(&world, tokens / 2);
    assert_has(fork().exits(1).stderr, "run /compact first");
    assert!(world.worker.requests().is_empty());

    with_window(&world, tokens * 10 / 7);
    assert_has(fork().stderr, "70% of cheap's window");
}
