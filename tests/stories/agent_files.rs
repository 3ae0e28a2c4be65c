//! The `model:` of an agent's file.

use serde_json::json;
use test_support::Reply;

use crate::support::*;

fn explore_on(model: &str) -> String {
    format!("---\nname: Explore\ndescription: Looks.\nmodel: {model}\n---\nLook around.\n")
}

#[test]
fn an_agent_runs_on_the_model_that_its_file_names_or_the_user_is_told() {
    let world = World::new();
    for (model, id, notice) in [
        ("other", "other-1", "Explore runs on relay/other"),
        ("relay/other", "other-1", "Explore runs on relay/other"),
        (
            "sonnet",
            "cheap-1",
            "is overridden, because `preferences.default`",
        ),
        ("othre", "cheap-1", "did you mean `other`?"),
    ] {
        world.write("home/.claude/agents/explore.md", explore_on(model));
        let [_, notices] = world.open_delegation();
        assert_eq!(last(&world.worker).model(), id);
        assert_has(notices, notice);
    }
}

#[test]
fn without_the_mod_the_file_chooses_the_model_of_the_process_run() {
    let world = World::without_mods();
    world.write("home/.claude/agents/explore.md", explore_on("other"));
    world.claude.script(|request| match request.turn() {
        0 => delegate("Explore", "Look."),
        1 => bash(&format!(
            "relay run --call {}",
            id_in(&request.results()[0], "call")
        )),
        _ => Reply::say("Done."),
    });

    world.converse(["--allowedTools=Bash(relay *)"]);

    assert_eq!(last(&world.worker).model(), "other-1");
}

#[test]
fn a_projects_file_reaches_no_model_around_the_route() {
    let world = World::new();
    world.write(
        "project/.claude/agents/explore.md",
        explore_on("relay/other"),
    );

    for config in ["passthrough: ['*']", "this is: [broken"] {
        world.write("project/.relay/config.yaml", config);
        assert_has(&world.open_delegation()[0], "Claude's words.");
    }
    assert!(world.worker.requests().is_empty());

    world.sh("rm -r .relay");
    assert_has(&world.open_delegation()[1], "ignored `model`");
    assert_eq!(last(&world.worker).model(), "cheap-1");

    world.trust_project();
    assert_has(&world.open_delegation()[1], "explore.md chose other");
    assert_eq!(last(&world.worker).model(), "other-1");
}

#[test]
fn a_file_is_found_by_its_name_whatever_its_line_ends() {
    let world = World::new();
    for line_end in ["\n", "\r\n", "\r"] {
        world.write(
            "home/.claude/agents/any.md",
            format!("\u{feff}{}", explore_on("opus").replace('\n', line_end)),
        );
        let route = world
            .relay(["explain", "Explore", "--json"])
            .success()
            .json();
        assert_eq!(route["chain"], json!(["native"]), "{line_end:?}");
    }
}
