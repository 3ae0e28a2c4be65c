//! Work that goes on when a model fails.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use serde_json::{Value, json};
use task_relay::config::Api;
use test_support::{MockServer, Reply, Request, text, tool};

use crate::support::*;

const STEPS: usize = 10;

/// `world.worker` plays `first`, and the mock server that is returned plays `second`.
fn two_models(world: &World, apis: [Api; 2], chain: &str) -> MockServer {
    let second = MockServer::start(|_| Reply::say("From the second.")).unwrap();
    let [first_api, second_api] = apis.map(|api| json!(api));
    world.write(
        "home/.relay.yaml",
        format!(
            "endpoints:\n  \
             a: {{ base_url: '{}', api: {first_api}, api_key_env: WORKER_KEY, \
             stall_timeout: 1 }}\n  \
             b: {{ base_url: '{}', api: {second_api} }}\n\
             models: {{ first: {{ endpoint: a }}, second: {{ endpoint: b }} }}\n\
             preferences: {{ default: [{chain}], coding: [{chain}] }}\n",
            world.worker.url, second.url
        ),
    );
    world.settings(json!({ "permissions": { "allow": ["Bash"] } }));
    second
}

fn chained(world: &World) -> MockServer {
    two_models(world, [Api::Anthropic; 2], "first, second")
}

fn spent() -> Reply {
    Reply::error(
        429,
        "usage limit exceeded, resets at 2999-01-01T00:00:00Z (2056)",
    )
}

/// The step that the conversation calls for, whichever model is asked.
fn next_step(request: &Request, steps: usize) -> Vec<Value> {
    let step = request.results().len();
    let action = if step < steps {
        tool(
            "Bash",
            json!({ "command": format!("echo {step} >> steps.txt") }),
        )
    } else {
        text("All done.")
    };
    vec![
        thought(&format!("{} thinks.", request.model()), request.model()),
        text("Next."),
        action,
    ]
}

fn steps_taken(world: &World) -> Vec<usize> {
    world
        .read("project/steps.txt")
        .lines()
        .map(|line| line.parse().unwrap())
        .collect()
}

/// The ways to fail take turns. The last three come after a whole tool call has been sent.
fn failure(number: usize, request: &Request) -> Reply {
    let mut events = Reply::events_in(
        request.api(),
        &Reply::message(request, next_step(request, STEPS)),
    );
    events.truncate(events.len() - 2);
    match number % 5 {
        0 => spent(),
        1 => Reply::Http {
            status: 503,
            headers: vec![("retry-after", "0".into())],
            body: "Down.".into(),
        },
        2 => Reply::Stalls(events),
        3 => Reply::Events(events),
        _ => Reply::Events(
            [
                events,
                vec![json!({ "type": "error", "error": { "type": "billing_error" } })],
            ]
            .concat(),
        ),
    }
}

fn fail_at_each_step(run: fn(&World) -> String) {
    for failing in 0..=STEPS {
        let world = World::new();
        let second = two_models(
            &world,
            [Api::ALL[failing % 3], Api::ALL[failing / 3 % 3]],
            "first, second",
        );
        world.worker.script(move |request| {
            if request.results().len() < failing {
                Reply::Blocks(next_step(request, STEPS))
            } else {
                failure(failing, request)
            }
        });
        second.script(|request| Reply::Blocks(next_step(request, STEPS)));

        let report = run(&world);

        assert_has(&report, "All done.");
        assert_eq!(report.matches("; trying second").count(), 1, "{report}");
        assert_eq!(
            steps_taken(&world),
            (0..STEPS).collect::<Vec<_>>(),
            "failing at {failing}"
        );
        assert_eq!(second.requests()[0].results().len(), failing);
        assert!(
            !second
                .requests()
                .iter()
                .any(|request| request.mentions("first thinks."))
        );
        let [run] = &world.runs()[..] else {
            panic!("not one run")
        };
        assert_eq!(run["status"], "completed");
        assert_eq!(run["model"], "second");
        assert_eq!(run["usage"]["fallbacks"], 1);
    }
}

#[test]
fn an_inline_agent_finishes_whichever_step_its_first_model_fails_at() {
    fail_at_each_step(|world| world.delegation("general-purpose"));
}

#[test]
fn a_process_run_finishes_whichever_step_its_first_model_fails_at() {
    fail_at_each_step(|world| {
        let ran = world
            .relay(["run", "--for", "coding", "Take the steps."])
            .success();
        ran.stdout + &ran.stderr
    });
}

#[test]
fn a_spent_model_is_passed_over_by_every_process_until_it_answers_again() {
    let world = World::new();
    let _second = chained(&world);
    world.worker.play([spent()]);

    let ran = world.relay(["run", "One."]).success();
    assert_eq!(ran.stdout, "From the second.\n");
    assert_has(&ran.stderr, "[relay] first has spent its quota until ");
    let events = world.relay(["show", ran.noted("run"), "--json"]).json()["events"].take();
    assert!(
        events
            .as_array()
            .unwrap()
            .iter()
            .filter(|event| event["type"] == "fell_back")
            .any(|event| event["to"] == "second"),
        "{events}"
    );

    let [report, notices] = world.open_delegation();
    assert_has(report, "[relay] first has spent its quota");
    assert_has(notices, "Explore: first has spent its quota");
    assert_eq!(world.worker.requests().len(), 1);
    assert_has(world.relay(["models"]).stdout, "first has spent its quota");

    world.worker.play([Reply::say("Topped up.")]);
    world.relay(["first", "Two."]).success();
    assert_eq!(
        world.relay(["run", "Three."]).success().stdout,
        "Topped up.\n"
    );
}

#[test]
fn a_cooldown_ends_at_the_reset() {
    let world = World::fresh();
    let _second = chained(&world);
    let gateway = Gateway::start_as_configured(&world);
    world.worker.play([Reply::Http {
        status: 402,
        headers: vec![("retry-after", "1".into())],
        body: "Pay.".into(),
    }]);
    let response = gateway.ask("coding", true);
    assert_has(
        response.headers()["x-relay-notes"].to_str().unwrap(),
        "trying second",
    );

    world.worker.play([Reply::say("Back again.")]);
    wait_until("the first model is used", || {
        gateway
            .ask("coding", true)
            .text()
            .unwrap()
            .contains("Back again.")
    });

    let requests = world.worker.requests();
    assert!(requests[1].at - requests[0].at >= Duration::from_secs(1));
}

#[test]
fn a_model_named_alone_or_a_bad_key_never_falls_back() {
    let world = World::new();
    let second = chained(&world);

    world.worker.play([Reply::error(401, "Invalid key.")]);
    assert_has(
        world.relay(["run", "Go."]).exits(1).stderr,
        "check the key in the variable WORKER_KEY",
    );
    world.worker.play([spent()]);
    assert_has(
        world.relay(["first", "Go."]).exits(1).stderr,
        "first has spent its quota until",
    );

    assert_eq!(world.worker.requests().len(), 2);
    assert_eq!(second.requests().len(), 0);
}

#[test]
fn throttling_is_waited_out_on_the_same_model() {
    let world = World::fresh();
    let second = chained(&world);
    let gateway = Gateway::start_as_configured(&world);
    let inside = AtomicUsize::new(0);
    let busy = json!({ "error": { "code": "1305", "message": "该模型当前访问量过大" } });
    world.worker.script(move |request| {
        let is_let_in = inside.fetch_add(1, SeqCst) < 3;
        std::thread::sleep(Duration::from_millis(if is_let_in { 100 } else { 0 }));
        inside.fetch_sub(1, SeqCst);
        assert_eq!(
            request.header("authorization"),
            Some(&*format!("Bearer {KEY}"))
        );
        if is_let_in {
            Reply::say("From the first.")
        } else {
            json_reply(429, busy.clone())
        }
    });

    std::thread::scope(|scope| {
        for _ in 0..10 {
            scope.spawn(|| {
                assert_has(
                    gateway.ask("coding", true).text().unwrap(),
                    "From the first.",
                );
            });
        }
    });

    assert!(second.requests().is_empty());
}

#[test]
fn a_model_whose_window_cannot_hold_the_conversation_is_passed_over() {
    let world = World::new();
    let _second = two_models(&world, [Api::Anthropic; 2], "first, tiny, second");
    let config = world.read("home/.relay.yaml").replace(
        "models: {",
        "models: { tiny: { endpoint: b, context_window: 2000 },",
    );
    world.write("home/.relay.yaml", config);
    world.worker.play([spent()]);

    let ran = world.relay(["run", "Go."]).success();

    assert_has(
        ran.stderr,
        "tiny has too small a window for the conversation; trying second",
    );
}

#[test]
fn a_model_that_needs_reasoning_and_refuses_anothers_takes_over() {
    for api in [Api::Anthropic, Api::OpenaiChat] {
        let world = World::new();
        let second = two_models(&world, [Api::Anthropic, api], "first, second");
        world.worker.script(|request| {
            if request.turn() < 2 {
                Reply::Blocks(next_step(request, 4))
            } else {
                spent()
            }
        });
        second.script(|request| {
            let mut turns = request
                .messages()
                .filter(|message| message["role"] == "assistant");
            if request.raw.contains(r#""signature":"first""#)
                || (request.mentions("relay.") && request.mentions(".first"))
            {
                Reply::error(400, "Invalid signature in thinking block")
            } else if turns.any(|turn| {
                turn["reasoning_content"].is_null() && turn["content"][0]["type"] != "thinking"
            }) {
                Reply::error(
                    400,
                    "The `reasoning_content` in the thinking mode must be passed back to the API.",
                )
            } else {
                Reply::Blocks(next_step(request, 4))
            }
        });

        assert_has(world.delegation("general-purpose"), "All done.");
        assert_eq!(steps_taken(&world), [0, 1, 2, 3]);
        assert!(last(&second).mentions("second thinks."));
        assert!(!last(&second).mentions("first thinks."));
    }
}

#[test]
fn native_has_claude_finish_an_inline_agents_work_on_the_users_login() {
    for failing in [0, 2, 3] {
        let mut world = World::new();
        let [access_token, ..] = world.log_in();
        let _unused = two_models(&world, [Api::OpenaiChat; 2], "first, native");
        world.worker.script(move |request| {
            if request.results().len() < failing {
                Reply::Blocks(next_step(request, 4))
            } else {
                failure(failing, request)
            }
        });
        world.claude.script(
            |request| match (request.is_from_subagent(), request.turn()) {
                (true, _) => Reply::Blocks(next_step(request, 4)),
                (false, 0) => delegate("general-purpose", "Take the steps."),
                (false, _) => Reply::say("Done."),
            },
        );

        world.converse([]);

        let report = last(&world.claude).results().remove(0);
        assert_has(&report, "All done.");
        assert_has(&report, "; trying native");
        assert_eq!(steps_taken(&world), [0, 1, 2, 3]);
        let on_claude: Vec<_> = world
            .claude
            .requests()
            .into_iter()
            .filter(|request| request.is_from_subagent())
            .collect();
        assert_eq!(on_claude.len(), 5 - failing);
        for request in on_claude {
            assert!(request.model().starts_with("claude-"));
            assert!(request.mentions(access_token));
            assert!(!request.mentions("first thinks."));
            assert!(!request.mentions("x-relay"));
        }
        assert!(
            !world
                .worker
                .requests()
                .iter()
                .any(|request| request.mentions(access_token))
        );
        assert_eq!(world.runs()[0]["status"], "completed");
        assert_eq!(world.runs()[0]["model"], "native");
    }
}

#[test]
fn an_agent_that_claude_took_over_can_be_compacted() {
    let world = World::new();
    let _unused = two_models(&world, [Api::Anthropic; 2], "first, native");
    world.worker.play([spent()]);
    world.claude.script(
        |request| match (request.is_from_subagent(), request.turn()) {
            (true, _) if request.mentions("Respond with TEXT ONLY") => {
                Reply::say("<summary>Half done.</summary>")
            }
            (true, _) if request.mentions("Half done.") => Reply::say("All done."),
            (true, 3) => Reply::error(400, "prompt is too long: 210000 tokens > 200000 maximum"),
            (true, _) => Reply::Blocks(next_step(request, 4)),
            (false, 0) => delegate("general-purpose", "Take the steps."),
            (false, _) => Reply::say("Done."),
        },
    );

    world.converse([]);

    assert_has(&last(&world.claude).results()[0], "All done.");
    assert!(
        world
            .claude
            .requests()
            .iter()
            .all(|request| request.model().starts_with("claude-"))
    );
}

#[test]
fn native_continues_a_process_run_on_claude_with_the_users_login() {
    let mut world = World::new();
    let [access_token, ..] = world.log_in();
    let _unused = two_models(&world, [Api::Anthropic; 2], "first, native");
    world.worker.script(|request| {
        if request.turn() < 2 {
            Reply::Blocks(next_step(request, 4))
        } else {
            spent()
        }
    });
    world
        .claude
        .script(|request| Reply::Blocks(next_step(request, 4)));

    let ran = world
        .relay(["run", "Take the steps.", "--tools=Bash"])
        .success();

    assert_has(&ran.stdout, "All done.");
    assert_has(&ran.stderr, "; trying native");
    assert_eq!(steps_taken(&world), [0, 1, 2, 3]);
    let request = last(&world.claude);
    assert!(request.model().starts_with("claude-"));
    assert!(request.mentions(access_token));
    assert!(!request.tools().contains(&"Write"));
    assert!(!request.mentions("first thinks."));
    assert!(
        !world
            .worker
            .requests()
            .iter()
            .any(|request| request.mentions(access_token))
    );

    // The first model is cooling down by now, so Claude has this one from its start.
    world.claude.script(|request| Reply::say(&request.task()));
    assert_has(
        world.relay(["run", "A second task."]).success().stdout,
        "A second task.",
    );
    assert_eq!(world.worker.requests().len(), 3);
}

#[test]
fn a_call_that_the_hook_stored_keeps_its_chain() {
    let world = World::without_mods();
    let _second = chained(&world);
    world.worker.play([spent()]);
    world.claude.script(|request| match request.turn() {
        0 => delegate("Explore", "Look."),
        1 => bash(&format!(
            "relay run --call {}",
            id_in(&request.results()[0], "call")
        )),
        _ => Reply::say("Done."),
    });

    world.converse([]);

    let result = last(&world.claude).results().remove(1);
    assert_has(&result, "From the second.");
    assert_has(&result, "; trying second");
}
