//! `relay install`, `update` and `uninstall`.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::support::*;

const PLUGIN: &str = "home/.claude/skills/task-relay";

fn everything(world: &World) -> String {
    world.sh("cd ~ && find . -type f | sort | xargs cksum")
}

#[test]
fn installing_is_repeatable_touches_no_setting_and_is_undone_whole() {
    let world = World::fresh();
    world.write("home/.claude/settings.json", "{ \"model\" :  \"opus\" }");
    world.write("home/.claude/skills/mine/SKILL.md", "My own skill.");
    let before = everything(&world);

    assert_has(
        world.relay(["install", "claude"]).success().stdout,
        "relays nothing yet",
    );
    let installed = everything(&world);
    assert!(before.lines().all(|line| installed.contains(line)));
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
    assert_has(
        world.relay(["explain", "Explore"]).success().stdout,
        "goes to native",
    );
    for verb in ["install", "update"] {
        assert_has(
            world.relay([verb, "claude"]).success().stdout,
            "is up to date",
        );
        assert_eq!(everything(&world), installed);
    }

    for _ in 0..2 {
        world.relay(["uninstall", "claude"]).success();
        assert_eq!(everything(&world), before);
    }
    assert_has(
        world.relay(["update", "claude"]).exits(1).stderr,
        "run `relay install claude`",
    );
}

#[test]
fn a_config_saved_as_yml_is_not_hidden_by_the_template() {
    let world = World::fresh();
    world.write("home/.relay.yml", world.config("", ""));

    world.relay(["install", "claude"]).success();
    assert_has(
        world.relay(["explain", "Explore"]).success().stdout,
        "goes to cheap",
    );

    world.write("home/.relay.yaml", "");
    assert_has(
        world.relay(["models"]).exits(1).stderr,
        ".relay.yml exists too; keep one of them",
    );
}

#[test]
fn the_launcher_asks_the_binary_for_its_version_only_once_it_is_replaced() {
    let world = World::without_relay();
    world.sh(&format!(
        "cp '{}' ../bin/relay && relay install claude",
        env!("CARGO_BIN_EXE_relay")
    ));
    let launch = || {
        Ran::of(
            &mut world.command(
                world
                    .path(PLUGIN)
                    .join("plugin/bin/relay")
                    .to_str()
                    .unwrap(),
                ["runs"],
            ),
        )
    };
    world.write("bin/new", "#!/bin/sh\necho relay 0.0.1\n");

    world.sh("cd ../bin && chmod +x new && touch -r relay new && mv new relay");
    assert_eq!(launch().success().stdout, "relay 0.0.1\n");

    world.sh("touch -t 202001010000 ../bin/relay");
    assert_has(
        launch().exits(127).stderr,
        "is relay 0.0.1; run `relay update claude`",
    );
}

#[test]
fn an_update_says_what_changed_and_both_it_and_uninstall_keep_the_users_edits() {
    let world = World::new();
    let skill = format!("{PLUGIN}/skills/task-relay/SKILL.md");
    let config = world.read("home/.relay.yaml");
    world.write(&skill, "My own way of delegating.");
    world.sh("rm ~/.claude/skills/task-relay/hooks/register.ts");

    let printed = world.relay(["update", "claude"]).success().stdout;
    assert_has(&printed, "added    hooks/register.ts");
    assert_has(
        &printed,
        "kept     skills/task-relay/SKILL.md, which is yours",
    );

    world.relay(["uninstall", "claude"]).success();
    assert_eq!(world.read(&skill), "My own way of delegating.");
    assert_eq!(world.read("home/.relay.yaml"), config);
    assert_has(&world.open_delegation()[0], "Claude's words.");
}

#[test]
fn installs_at_the_same_moment_leave_one_whole_plugin() {
    let world = World::fresh();

    let all: Vec<_> = (0..8).map(|_| world.spawn(["install", "claude"])).collect();

    for install in all {
        Ran::from(install.wait_with_output().unwrap()).success();
    }
    assert_eq!(world.sh("ls -A ~/.claude/skills"), "task-relay\n");
    world.sh("claude plugin validate --strict ~/.claude/skills/task-relay");
}

#[test]
fn claude_config_dir_is_honoured_and_relay_need_not_be_on_claudes_path() {
    let mut world = World::fresh();
    world
        .scratch
        .set("CLAUDE_CONFIG_DIR", world.path("elsewhere and spaced"));
    world.relay(["install", "claude"]).success();
    world.configure("");
    world.sh("rm ../bin/relay");

    assert_has(world.delegation("Explore"), "The worker's answer.");
    assert!(!world.path(PLUGIN).exists());
}

#[test]
fn a_plugin_that_relay_did_not_put_there_is_left_alone() {
    let world = World::fresh();
    world.write(
        &format!("{PLUGIN}/.claude-plugin/plugin.json"),
        json!({ "name": "task-relay" }).to_string(),
    );
    let before = everything(&world);

    assert_has(
        world.relay(["install", "claude"]).exits(1).stderr,
        "did not put there",
    );
    world.relay(["uninstall", "claude"]).success();

    assert_eq!(everything(&world), before);
}
