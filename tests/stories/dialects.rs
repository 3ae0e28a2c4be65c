//! Agents of the real Claude Code on endpoints of each dialect.

use std::process::Command;

use serde_json::{Value, json};
use task_relay::config::Api;
use test_support::{Reply, Request, text, tool};

use crate::support::*;

/// One red pixel.
const PNG: &[u8] = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\x01\0\0\0\x01\x08\x02\0\0\0\
    \x90wS\xde\0\0\0\x0cIDATx\x9cc\xf8\xcf\xc0\0\0\x03\x01\x01\0\xc9\xfe\x92\xef\
    \0\0\0\0IEND\xaeB`\x82";

fn world_in(api: Api) -> World {
    let world = World::new();
    world.write(
        "home/.relay.yaml",
        world.config(&format!("api: {}", json!(api)), ""),
    );
    world.settings(json!({ "permissions": { "allow": ["Bash", "Write"] } }));
    world
}

fn read(path: &str) -> Value {
    tool("Read", json!({ "file_path": path }))
}

/// Like DeepSeek and OpenAI, it refuses a turn whose reasoning does not come back.
fn reasoning_worker(request: &Request) -> Reply {
    let turn = request.turn();
    let proof = if request.api() == Api::OpenaiChat {
        "Thought"
    } else {
        "signed"
    };
    if !(0..turn).all(|earlier| request.mentions(&format!("{proof} {earlier}"))) {
        return Reply::error(400, "The reasoning was not sent back.");
    }
    let blocks = match turn {
        0 => vec![text("I will look."), read("a.txt"), read("missing.txt")],
        1 => vec![tool(
            "Bash",
            json!({ "command": "printf '你好 \"x\"' | tee made.txt" }),
        )],
        _ => vec![text(&format!("Results: {}", request.results().join(" | ")))],
    };
    Reply::Blocks(
        [
            vec![thought(
                &format!("Thought {turn}"),
                &format!("signed {turn}"),
            )],
            blocks,
        ]
        .concat(),
    )
}

#[test]
fn an_agent_finishes_a_task_of_several_tools_in_each_dialect() {
    for api in Api::ALL {
        let world = world_in(api);
        world.write("project/a.txt", "alpha");
        world.worker.script(reasoning_worker);

        let reports = [
            world.delegation("general-purpose"),
            world.relay(["cheap", "Do it."]).success().stdout,
        ];

        for report in reports {
            for part in ["alpha", "does not exist", "你好 \"x\""] {
                assert_has(&report, part);
            }
        }
        let requests = world.worker.requests();
        assert_eq!(requests.len(), 6);
        assert!(
            requests
                .iter()
                .all(|request| request.path == format!("/v1{}", api.path()))
        );
        assert!(
            requests[2]
                .messages()
                .zip(requests[1].messages())
                .all(|(later, earlier)| later == earlier)
        );
        assert_eq!(
            requests[2].results()[1].starts_with("Error: "),
            api != Api::Anthropic
        );
    }
}

#[test]
fn an_image_is_sent_as_one_or_named_as_left_out() {
    for api in Api::ALL {
        let world = world_in(api);
        world.write("project/dot.png", PNG);
        world
            .worker
            .play([Reply::Blocks(vec![read("dot.png")]), Reply::say("Seen.")]);

        world.delegation("Explore");
        let request = last(&world.worker);
        assert!(request.mentions("iVBORw0KGgo"), "{api:?}");
        assert_lacks(&request.results()[0], "iVBOR");

        let config = world
            .read("home/.relay.yaml")
            .replace("id: cheap-1", "id: cheap-1, capabilities: [text, code]");
        world.write("home/.relay.yaml", config);
        world.delegation("Explore");
        assert_has(
            &last(&world.worker).results()[0],
            "the model reads only text",
        );
        assert!(!last(&world.worker).mentions("iVBOR"));
    }
}

#[test]
fn what_a_model_refuses_a_request_for_is_mended_once_and_remembered() {
    let world = world_in(Api::OpenaiChat);
    world.write("project/dot.png", PNG);
    world.worker.script(|request| match request.turn() {
        _ if request.body.get("max_tokens").is_some() => Reply::error(
            400,
            "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.",
        ),
        _ if request.mentions("image_url") => {
            Reply::error(400, "messages[3]: unknown variant `image_url`")
        }
        0 | 1 => Reply::Blocks(vec![read("dot.png")]),
        _ => Reply::say("I cannot see it."),
    });

    let report = world.delegation("Explore");
    assert_has(&report, "I cannot see it.");
    assert_eq!(
        report.matches("[relay] cheap reads only text").count(),
        1,
        "{report}"
    );
    assert_eq!(world.worker.requests().len(), 3 + 2);
}

#[test]
fn arguments_that_the_output_limit_cut_off_are_not_run() {
    let world = world_in(Api::OpenaiChat);
    let function = json!({ "name": "Bash", "arguments": r#"{"command":"touch ran.txt"# });
    let delta = json!({ "tool_calls": [{ "index": 0, "id": "call_1", "function": function }] });
    let cut = Reply::Events(vec![
        json!({ "choices": [{ "delta": delta, "finish_reason": "length" }] }),
    ]);
    world.worker.script(move |request| {
        if request.mentions("token limit") {
            Reply::say("In smaller steps, then.")
        } else {
            cut.clone()
        }
    });

    assert_has(
        world.delegation("general-purpose"),
        "In smaller steps, then.",
    );
    assert!(!world.path("project/ran.txt").exists());
}

#[test]
fn an_empty_reply_with_a_clean_finish_is_not_retried() {
    let world = World::fresh();
    world.worker.play([Reply::Blocks(Vec::new())]);
    for api in Api::ALL {
        let gateway = Gateway::start(&world, &format!("api: {}", json!(api)));
        for stream in [true, false] {
            let (status, body) = gateway.outcome(stream);
            assert_eq!(status, 200, "{body}");
            assert_has(body, r#""stop_reason":"end_turn""#);
        }
    }
    assert_eq!(world.worker.requests().len(), 6);
}

#[test]
fn a_server_that_streams_or_not_as_it_likes_is_understood() {
    let world = World::fresh();
    world.worker.script(|request| {
        let message = Reply::message(request, vec![text("Either way.")]);
        if request.body["stream"] == true {
            json_reply(200, Reply::whole_in(request.api(), &message))
        } else {
            Reply::Events(Reply::events_in(request.api(), &message))
        }
    });
    for api in Api::ALL {
        let gateway = Gateway::start(&world, &format!("api: {}", json!(api)));
        for stream in [true, false] {
            let (_, body) = gateway.outcome(stream);
            assert_has(&body, "Either way.");
            assert_eq!(body.contains("message_stop"), stream, "{body}");
        }
    }
}

#[test]
fn anthropics_sdk_reads_the_gateways_answers() {
    let world = World::fresh();
    let install = [
        "install",
        "--ignore-scripts",
        "--no-audit",
        "--no-fund",
        "--prefix=.",
        "@anthropic-ai/sdk@1.25.0",
    ];
    Ran::of(
        Command::new("npm")
            .args(install)
            .current_dir(world.path("project")),
    )
    .success();
    world.write("project/sdk.mjs", include_str!("support/sdk.mjs"));
    world.worker.script(|request| match request.turn() {
        _ if request.mentions("Break off.") => {
            let mut events =
                Reply::events_in(request.api(), &Reply::message(request, vec![text("Half")]));
            events.truncate(events.len() - 2);
            Reply::Events(events)
        }
        0 => Reply::Blocks(vec![
            thought("Thought 0", "signed 0"),
            text("你好"),
            read("a.txt"),
            read("b.txt"),
        ]),
        _ => Reply::say(&request.results().join(" and ")),
    });
    for api in Api::ALL {
        let gateway = Gateway::start(&world, &format!("api: {}", json!(api)));

        let read = Ran::of(&mut world.command("node", ["sdk.mjs", &gateway.url, &gateway.token]))
            .success()
            .json();

        let first = &read[0];
        assert_eq!(first["content"][0]["thinking"], "Thought 0");
        assert_eq!(first["content"][1]["text"], "你好");
        assert_eq!(first["stop_reason"], "tool_use");
        assert!(first["usage"]["input_tokens"].as_u64() > Some(0));
        assert!(first["usage"]["output_tokens"].as_u64() > Some(0));
        assert_eq!(read[1]["content"][0]["text"], "a.txt and b.txt");
        assert_has(read[2].as_str().unwrap(), "broke off its answer");
    }
}

#[test]
fn tokens_are_counted_without_asking_the_endpoint() {
    let world = World::fresh();
    let gateway = Gateway::start(&world, "api: openai-chat");
    let messages = json!([{ "role": "user", "content": "word ".repeat(800) }]);
    let request = json!({ "model": "cheap", "messages": messages });

    let counted: Value = serde_json::from_str(
        &gateway
            .post_to("/count_tokens", request.to_string())
            .text()
            .unwrap(),
    )
    .unwrap();

    assert!(
        (800..1200).contains(&counted["input_tokens"].as_u64().unwrap()),
        "{counted}"
    );
    assert!(world.worker.requests().is_empty());
}
