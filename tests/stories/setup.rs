//! `relay init`, `models`, `explain`, `doctor` and `demo`.

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};
use test_support::{Reply, tool};

use crate::support::*;

/// What `relay doctor` says of one check.
#[track_caller]
fn verdict(world: &World, check: &str) -> String {
    let checks = world.relay(["doctor", "--json"]).json();
    let mut lines = Vec::new();
    for found in checks.as_array().unwrap() {
        if found["name"] == check {
            let outcome = found["outcome"].as_str().unwrap();
            lines.push(format!("{outcome}: {}", found["detail"].as_str().unwrap()));
        }
    }
    lines.join("\n")
}

#[test]
fn init_fills_the_template_privately_and_says_what_goes_where() {
    let mut world = World::fresh();
    world.scratch.set("DEEPSEEK_API_KEY", KEY);
    world.sh("mkdir ~/dotfiles
              relay install claude
              mv ~/.relay.yaml ~/dotfiles/relay
              ln -s dotfiles/relay ~/.relay.yaml");
    // `init` asks a provider for its models, and a test must reach none.
    world.scratch.set("HTTPS_PROXY", &world.worker.url);
    assert_has(
        world.relay(["init"]).success().stdout,
        "DEEPSEEK_API_KEY (set)",
    );

    let first = world.relay(["init", "minimax"]).success().stdout;
    let second = world.relay(["init", "deepseek"]).success().stdout;

    assert_has(&first, "now go to MiniMax-M2.7 at api.minimax.io.");
    assert_has(&first, "export MINIMAX_API_KEY=");
    assert_has(&second, "`preferences.default` is unchanged");
    let config = world.read("home/dotfiles/relay");
    assert_has(&config, "api_key_env: DEEPSEEK_API_KEY");
    assert_lacks(&config, KEY);
    assert_eq!(
        world
            .path("home/.relay.yaml")
            .metadata()
            .unwrap()
            .permissions()
            .mode()
            & 0o777,
        0o600
    );
    let listing = world.relay(["models", "--json"]).success().json();
    assert_eq!(
        [&listing["models"][0]["id"], &listing["models"][1]["id"]],
        ["MiniMax-M2.7", "deepseek-flash"]
    );
    assert_has(
        world.relay(["models"]).stdout,
        "minimax-m27     minimax   MiniMax-M2.7    204800",
    );
    assert_has(
        world.relay(["init", "minmax"]).exits(1).stderr,
        "did you mean `minimax`?",
    );
}

#[test]
fn init_leaves_a_broken_config_as_it_is() {
    let world = World::fresh();
    world.write("home/.relay.yaml", "endpoint: {}\n");

    assert_has(
        world.relay(["init", "minimax"]).exits(1).stderr,
        ".relay.yaml:1:1: unknown setting `endpoint`",
    );
    assert_eq!(world.read("home/.relay.yaml"), "endpoint: {}\n");
}

#[test]
fn explain_names_the_destination_and_the_rule() {
    let world = World::new();
    world.configure("agents: { Explore: { model: [other, native], tools: [Read, Grep] } }");
    world.write(
        "project/.claude/agents/judge.md",
        "---\nname: judge\nmodel: opus\n---\n",
    );
    world.write(
        "project/.relay/config.json",
        r#"{ "passthrough": ["Plan"] }"#,
    );

    let printed = world.relay(["explain", "explore"]).success().stdout;

    assert!(printed.starts_with("explore goes to other (other-1 at 127.0.0.1:"));
    assert!(printed.ends_with(
        "because it has an entry under `agents`.\n  chain: other, native\n  tools: Read, Grep\n"
    ));
    for (agent_type, chain, rule) in [
        ("claude", "cheap", "default"),
        ("judge", "native", "names_top_model"),
        ("Plan", "native", "project_passthrough"),
    ] {
        let route = world
            .relay(["explain", agent_type, "--json"])
            .success()
            .json();
        assert_eq!([&route["chain"][0], &route["rule"]], [chain, rule]);
    }
}

#[test]
fn doctor_passes_a_working_setup_with_one_tiny_request_and_none_to_claude() {
    let mut world = World::new();
    world.log_in();

    let report = world.relay(["doctor"]).success().stdout;

    for part in [
        "a scripted subagent was relayed",
        "cheap-1 answered",
        "the variable WORKER_KEY",
        "autoAllowBashIfSandboxed",
    ] {
        assert_has(&report, part);
    }
    let [request] = &world.worker.requests()[..] else {
        panic!("one request")
    };
    assert!(request.raw.len() < 200);
    assert!(world.claude.requests().is_empty());
    assert_eq!(world.runs().len(), 0);
}

#[test]
fn doctor_names_the_remedy_for_each_failure() {
    let mut world = World::new();
    world.worker.play([Reply::error(401, "Who are you?")]);
    assert_has(
        verdict(&world, "endpoint far"),
        "check the key in the variable WORKER_KEY",
    );
    world.scratch.env.remove("WORKER_KEY");
    assert_has(verdict(&world, "endpoint far"), "export WORKER_KEY=");
    world.configure("agents: { Explorer: { model: cheap } }");
    assert_has(
        verdict(&world, "config"),
        "warn: `agents` names `Explorer`, which is not an agent type here; did you mean `Explore`?",
    );

    for (settings, check, remedy) in [
        (
            json!({ "availableModels": ["opus"] }),
            "mod",
            "add \"relay/cheap\" to availableModels",
        ),
        (
            json!({ "disableAllHooks": true }),
            "mod",
            "check `disableAllHooks`",
        ),
        (
            json!({ "enabledPlugins": { "task-relay@skills-dir": false } }),
            "plugin",
            "claude plugin enable",
        ),
    ] {
        world.settings(settings);
        assert_has(verdict(&world, check), remedy);
    }
    assert_has(
        verdict(&World::without_mods(), "mod"),
        "fail: it does not load, so the hook relays calls instead",
    );

    let world = World::fresh();
    assert_has(verdict(&world, "plugin"), "run `relay install claude`");
    assert_has(verdict(&world, "config"), "run `relay init`");
    world.sh("rm ../bin/claude");
    world.write("bin/claude", "#!/bin/sh\necho 2.1.9");
    world.sh("chmod +x ../bin/claude");
    assert_has(
        world.relay(["doctor"]).exits(1).stdout,
        "run `claude update`",
    );
}

#[test]
fn the_allow_rule_that_doctor_advises_spares_auto_modes_prompt() {
    let world = World::new();
    world.write("bin/cargo", "#!/bin/sh\necho tests passed\n");
    world.sh("chmod +x ../bin/cargo");
    world.claude.script(
        |request| match (request.tools().is_empty(), request.turn()) {
            (true, _) => Reply::say("<severity>0</severity>"),
            (false, 0) => Reply::Cleared(vec![agent("general-purpose", "Test it.", Value::Null)]),
            (false, _) => Reply::say("Done."),
        },
    );
    let edit = tool(
        "Write",
        json!({ "file_path": "made.txt", "content": "made" }),
    );
    world.worker.play([
        Reply::Blocks(vec![edit]),
        bash("cargo test --quiet"),
        Reply::say("Tested."),
    ]);

    for (rule, printed) in [
        ("Bash", "was not run"),
        ("Bash(cargo test *)", "tests passed"),
    ] {
        world.settings(json!({ "permissions": { "allow": [rule] } }));
        world.converse(["--permission-mode=auto"]);
        assert_has(&last(&world.worker).results()[1], printed);
    }
    assert_eq!(world.read("project/made.txt"), "made");
}

#[test]
fn the_demo_shows_who_served_each_request_and_touches_nothing_of_the_users() {
    let world = World::fresh();

    let shown = world.relay(["demo"]).success().stdout;

    let (without, with) = shown.split_once("With relay").unwrap();
    let count = |part: &str| {
        ["Claude (stand-in)", "cheap-model (stand-in)"].map(|server| part.matches(server).count())
    };
    assert_eq!([count(without), count(with)], [[7, 0], [2, 5]]);
    assert_eq!(world.sh("find ~ \"$TMPDIR\" -type f"), "");
    assert!(world.claude.requests().is_empty());
}
