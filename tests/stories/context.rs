//! Conversations that outgrow a model's context window.

use serde_json::json;
use test_support::{Reply, Request, text};

use crate::support::*;

const SUMMARY_REQUEST: &str = "Respond with TEXT ONLY";
const SUMMARY: &str = "I have read some of it.";

/// Reads 20 KB at each turn until it has been compacted.
fn reader(request: &Request) -> Reply {
    if request.mentions(SUMMARY_REQUEST) {
        Reply::say(&format!("<summary>{SUMMARY}</summary>"))
    } else if request.mentions(SUMMARY) {
        Reply::say("Finished after compacting.")
    } else {
        bash(&format!(
            "echo turn {}; head -c 20000 big.txt",
            request.turn()
        ))
    }
}

/// The tokens of the prompt and of the longest answer together.
fn tokens_needed(request: &Request) -> u64 {
    request.raw.len() as u64 / 4 + request.body["max_tokens"].as_u64().unwrap()
}

fn world() -> World {
    let world = World::new();
    world.write("project/big.txt", "Some words on a line.\n".repeat(1000));
    world.settings(json!({ "permissions": { "allow": ["Bash"] } }));
    world
}

#[test]
fn an_overflow_in_a_providers_own_words_is_compacted() {
    for (status, words) in [
        (400, "context window exceeds limit (2013)"),
        (500, "Context size has been exceeded."),
    ] {
        let world = world();
        world.write("home/.relay.yaml", world.config("api: openai-chat", ""));
        world.worker.script(move |request| {
            if request.turn() > 3 {
                Reply::error(status, words)
            } else {
                reader(request)
            }
        });

        assert_has(
            world.delegation("general-purpose"),
            "Finished after compacting.",
        );
        assert_eq!(
            world.relay(["cheap", "Read it."]).success().stdout,
            "Finished after compacting.\n"
        );
    }
}

#[test]
fn an_overflow_in_mid_answer_is_compacted() {
    let finish = json!({
        "choices": [{ "delta": {}, "finish_reason": "model_context_window_exceeded" }],
    });
    for ending in [
        json!({ "error": { "code": 500, "message": "Context size has been exceeded." } }),
        finish,
    ] {
        let world = world();
        world.write("home/.relay.yaml", world.config("api: openai-chat", ""));
        let opening = |field: &str| json!({ "choices": [{ "delta": { field: "So" } }] });
        let overflows = Reply::Events(vec![
            opening("reasoning_content"),
            opening("content"),
            ending,
        ]);
        world.worker.script(move |request| {
            if request.turn() > 3 && !request.mentions(SUMMARY_REQUEST) {
                overflows.clone()
            } else {
                reader(request)
            }
        });

        assert_has(
            world.delegation("general-purpose"),
            "Finished after compacting.",
        );
    }
}

#[test]
fn an_overflow_is_foreseen_from_the_context_window() {
    const WINDOW: u64 = 50_000;
    let world = world();
    let config = world
        .config("", "")
        .replace("id: cheap-1", &format!("context_window: {WINDOW}"));
    world.write("home/.relay.yaml", config);
    world.worker.script(reader);

    assert_has(
        world.delegation("general-purpose"),
        "Finished after compacting.",
    );
    assert_eq!(
        world.relay(["cheap", "Read it."]).success().stdout,
        "Finished after compacting.\n"
    );

    let requests = world.worker.requests();
    for request in &requests {
        let tokens = tokens_needed(request);
        assert!(tokens <= WINDOW, "{tokens}");
    }
    let summaries: Vec<_> = requests
        .iter()
        .filter(|request| request.mentions(SUMMARY_REQUEST))
        .collect();
    assert_eq!(summaries.len(), 2);
    assert!(
        summaries.iter().all(|request| request.mentions("turn 0")),
        "the oldest turns were dropped unread"
    );
}

#[test]
fn a_window_that_counts_max_tokens_is_learned_from_its_error() {
    let world = world();
    world.write("home/.relay.yaml", world.config("api: openai-chat", ""));
    world.worker.script(|request| match tokens_needed(request) {
        ..=40_960 => reader(request),
        asked => Reply::error(
            400,
            &format!("This model's maximum context length is 40960 tokens. You requested {asked}."),
        ),
    });

    assert_has(
        world.delegation("general-purpose"),
        "Finished after compacting.",
    );
    assert!(
        world
            .worker
            .requests()
            .iter()
            .filter(|request| request.mentions(SUMMARY_REQUEST))
            .any(|request| request.mentions("turn 0"))
    );
}

#[test]
fn a_server_that_cuts_the_prompt_is_named_and_its_answer_is_not_acted_on() {
    let world = world();
    world.write("home/.relay.yaml", world.config("preset: ollama", ""));
    world.worker.script(|request| {
        let Reply::Blocks(call) = bash("touch ran.txt") else {
            unreachable!()
        };
        let mut message = Reply::message(request, [vec![text("Hello!")], call].concat());
        message["usage"]["input_tokens"] = 4095.into();
        if request.body["stream"] == true {
            Reply::Events(Reply::events_in(request.api(), &message))
        } else {
            json_reply(200, Reply::whole_in(request.api(), &message))
        }
    });

    for report in [
        world.delegation("general-purpose"),
        world.relay(["cheap", "Go."]).exits(1).stderr,
    ] {
        assert_has(&report, "cut the prompt: it read 4095 tokens");
        assert_has(&report, "OLLAMA_CONTEXT_LENGTH");
    }
    assert!(!world.path("project/ran.txt").exists());
}
