//! `relay usage`

use serde_json::{Value, json};
use test_support::{Reply, text};

use crate::support::*;

/// `cheap` has a price, `other` has none, `billed` reports its cost, and `mute` does not even
/// count.
fn used() -> World {
    let world = World::new();
    let models = "models:
  billed: { endpoint: far }
  mute: { endpoint: far }
  broke: { endpoint: far }
";
    let config = world
        .config(
            "api: openai-chat",
            "agents: { Explore: { model: [broke, cheap] } }",
        )
        .replace("models:\n", models);
    world.write(
        "home/.relay.yaml",
        config.replace(
            "id: cheap-1",
            "price: { input: 1000, output: 2000, cache_read: 100 }",
        ),
    );
    world.worker.script(|request| {
        let mut chunks =
            Reply::events_in(request.api(), &Reply::message(request, vec![text("Fine.")]));
        let usage = &mut chunks.last_mut().unwrap()["usage"];
        *usage = json!({
            "prompt_tokens": 1000,
            "completion_tokens": 50,
            "prompt_tokens_details": { "cached_tokens": 900 },
        });
        match request.model() {
            "broke" => return Reply::error(402, "No credit."),
            "billed" => usage["cost"] = 0.5.into(),
            "mute" => *usage = Value::Null,
            _ => {}
        }
        Reply::Events(chunks)
    });
    world.delegation("Explore");
    world.relay(["cheap", "Go."]).success();
    world.relay(["other", "Go."]).success();
    let gateway = Gateway::start_as_configured(&world);
    for model in ["billed", "mute"] {
        assert_has(gateway.ask(model, true).text().unwrap(), "Fine.");
    }
    world
}

#[test]
fn usage_is_totalled_four_ways_and_says_what_is_reported_estimated_or_unknown() {
    let world = used();

    let report = world.relay(["usage", "--json"]).success().json();

    let entry = |group: &str, name: Value| {
        report[group]
            .as_array()
            .unwrap()
            .iter()
            .find(|entry| entry["name"] == name)
            .unwrap()
            .clone()
    };
    let model = |name: &str| entry("by_model", name.into());
    let cheap = model("cheap");
    assert_eq!(
        [
            "requests",
            "input_tokens",
            "cache_read_tokens",
            "output_tokens"
        ]
        .map(|field| &cheap[field]),
        [2, 200, 1800, 100]
    );
    assert_eq!(
        [
            &cheap["cost"],
            &cheap["estimated_cost"],
            &model("billed")["reported_cost"]
        ],
        [0.58, 0.58, 0.5]
    );
    assert!(model("other")["cost"].is_null());
    assert!(report["total"]["cost"].is_null());
    assert_eq!(
        [
            &model("mute")["estimated_requests"],
            &model("broke")["fallbacks"]
        ],
        [1, 1]
    );
    assert_eq!(entry("by_agent", "Explore".into())["requests"], 1);
    assert_eq!(
        entry("by_project", json!(world.path("project")))["requests"],
        3
    );
    assert_eq!(
        entry("by_day", world.sh("date +%F").trim().into())["requests"],
        5
    );
    assert_eq!(
        world.relay(["usage", "--json", "--project"]).json()["tokens_kept_off_claude"],
        3 * 1050
    );

    let plain = world.relay(["usage"]).success().stdout;
    for part in [
        "Kept off Claude",
        "90%",
        "~$0.58",
        "$0.50",
        "~$1.08+?",
        "relay estimated",
        "unknown cost of 2 requests",
    ] {
        assert_has(&plain, part);
    }
    assert_lacks(&plain, "█");
    Terminal::start(&world, "relay", ["usage", "--by", "model"]).shows("████████");
}

#[test]
fn work_on_claudes_own_login_is_listed_but_is_not_kept_off_claude() {
    let world = World::new();
    world.relay(["sonnet", "Hello."]).success();

    let report = world.relay(["usage", "--json"]).success().json();

    assert_eq!(
        [
            &report["tokens_kept_off_claude"],
            &report["by_model"][0]["requests"]
        ],
        [0, 1]
    );
}

#[test]
fn with_nothing_relayed_it_says_so() {
    assert_has(
        World::fresh().relay(["usage"]).success().stdout,
        "Nothing was relayed",
    );
}
