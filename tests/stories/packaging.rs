//! Both ways of installing, from outside the checkout. Two of these build relay in release mode.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use task_relay::assets::VERSION;
use test_support::Reply;

use crate::support::*;

const CHECKOUT: &str = env!("CARGO_MANIFEST_DIR");
const LAUNCHER: &str = "~/.claude/plugins/cache/task-relay/task-relay/*/plugin/bin/relay";

/// Shared between tests and between runs, so that the dependencies are built once.
fn build_folder() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("packaging")
}

/// Gives the world this toolchain, and the crates that it has downloaded.
fn with_cargo(world: &mut World) {
    let cargo = Path::new(env!("CARGO"));
    for tool in ["cargo", "rustc"] {
        std::os::unix::fs::symlink(cargo.with_file_name(tool), world.path("bin").join(tool))
            .unwrap();
    }
    let cargo_home = std::env::var_os("CARGO_HOME")
        .map_or(std::env::home_dir().unwrap().join(".cargo"), PathBuf::from);
    // Not its `bin`, which may hold a relay.
    let own_home = build_folder().join("cargo-home");
    std::fs::create_dir_all(&own_home).unwrap();
    for shared in ["registry", "config.toml"] {
        let _ = std::os::unix::fs::symlink(cargo_home.join(shared), own_home.join(shared));
    }
    world.scratch.set("CARGO_HOME", own_home);
    world.scratch.set("CARGO_TARGET_DIR", build_folder());
    // Optimizing would take five minutes, and shows nothing about packaging.
    for (setting, value) in [("OPT_LEVEL", "0"), ("LTO", "off"), ("CODEGEN_UNITS", "256")] {
        world
            .scratch
            .set(&format!("CARGO_PROFILE_RELEASE_{setting}"), value);
    }
    world.scratch.set("CARGO_NET_OFFLINE", "true");
    Ran::of(
        Command::new(cargo)
            .args(["fetch", "--locked"])
            .current_dir(CHECKOUT),
    )
    .success();
}

/// A machine with the plugin from a git marketplace, a config, and no relay.
fn from_marketplace() -> World {
    let world = World::without_relay();
    let marketplace = Marketplace::serve(&world);
    world.sh(&format!(
        "claude plugin marketplace add {} && claude plugin install task-relay@task-relay",
        marketplace.url
    ));
    world.configure("");
    world
}

#[test]
fn the_plugin_passes_strict_validation() {
    let world = World::without_relay();

    Ran::of(&mut world.command("claude", ["plugin", "validate", "--strict", CHECKOUT])).success();
}

#[test]
fn the_plugin_the_extension_and_the_changelog_have_the_crates_version() {
    let read = |path: &str| std::fs::read_to_string(Path::new(CHECKOUT).join(path)).unwrap();
    let json = |path: &str| serde_json::from_str::<serde_json::Value>(&read(path)).unwrap();

    for manifest in [
        ".claude-plugin/plugin.json",
        "editors/vscode/package.json",
        "editors/vscode/package-lock.json",
    ] {
        assert_eq!(json(manifest)["version"], VERSION, "{manifest}");
    }
    // The marketplace needs none, since the plugin has its own.
    let marketplace = json(".claude-plugin/marketplace.json");
    for place in ["/version", "/metadata/version", "/plugins/0/version"] {
        assert!(
            marketplace
                .pointer(place)
                .is_none_or(|version| version == VERSION),
            "marketplace.json: {place}"
        );
    }
    let changelog = read("CHANGELOG.md");
    let latest = changelog
        .lines()
        .find_map(|line| line.strip_prefix("## ")?.split(' ').next());
    assert_eq!(latest, Some(VERSION), "CHANGELOG.md");
}

#[test]
fn the_packaged_crate_installs_with_cargo_and_relays() {
    let mut world = World::without_relay();
    with_cargo(&mut world);
    let package = format!(
        "cargo package -q --locked --allow-dirty --no-verify \
         --manifest-path '{CHECKOUT}/Cargo.toml'"
    );
    world.sh(&format!(
        "{package}
         cd ../tmp
         tar xzf \"$CARGO_TARGET_DIR/package/task-relay-{VERSION}.crate\""
    ));

    world.sh(&format!(
        "cargo install -q --locked --path ../tmp/task-relay-{VERSION} --root ..
         rm -r ../tmp/task-relay-*"
    ));
    world.relay(["install", "claude"]).success();
    world.configure("");

    assert_has(world.delegation("Explore"), "The worker's answer.");
}

#[test]
fn a_marketplace_install_builds_its_own_binary_and_stays_native_until_then() {
    let mut world = from_marketplace();
    with_cargo(&mut world);

    let [result, notices] = world.open_delegation();
    assert_has(result, "Claude's words.");
    assert_has(notices, "is being built in the background");
    // The build outlives the session that started it.
    let build = world
        .path("home/.local/state/task-relay/builds")
        .join(VERSION);
    while build.join("lock").is_symlink() {
        std::thread::sleep(Duration::from_millis(500));
    }
    assert!(
        build.join("bin/relay").exists(),
        "{:?}",
        std::fs::read_to_string(build.join("failed.log"))
    );

    assert_eq!(world.open_delegation()[1], "Explore runs on relay/cheap");
    assert!(
        !world
            .path("home/.claude/mcp-needs-auth-cache.json")
            .exists()
    );
    // With no relay on the shell's PATH, Claude's Bash still has one.
    world
        .claude
        .play([bash("relay models"), Reply::say("Done.")]);
    world.converse(["--allowedTools=Bash(relay *)"]);
    assert_has(&last(&world.claude).results()[0], "cheap-1");
}

#[test]
fn the_launcher_builds_once_under_a_lock_and_reports_a_failure() {
    let world = from_marketplace();
    let launch = || {
        Ran::of(&mut world.command("sh", ["-c", &format!("{LAUNCHER} --version")]))
            .exits(127)
            .stderr
    };
    // The system's own folders may hold a cargo.
    let no_cargo = world.sh(&format!("PATH=/nowhere {LAUNCHER} --version 2>&1 || true"));
    assert_has(
        no_cargo,
        "no cargo to build it; install Rust from https://rustup.rs",
    );

    world.write(
        "bin/cargo",
        "#!/bin/sh\necho built >> ~/builds\nuntil [ -e ~/go ]; do sleep 0.1; done\n\
         echo no linker\nexit 1\n",
    );
    world.sh("chmod +x ../bin/cargo");
    std::thread::scope(|scope| {
        for _ in 0..6 {
            scope.spawn(|| assert_has(launch(), "is being built"));
        }
    });
    wait_until("cargo has started", || world.path("home/builds").exists());
    world.write("home/go", "");
    world.wait_until_quiet();

    assert_eq!(world.read("home/builds"), "built\n");
    assert_has(launch(), "failed.log, and delete that file to try again");
}

#[test]
fn relay_recognises_a_marketplace_install_which_uses_its_binary() {
    let world = from_marketplace();
    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_relay"), world.path("bin/relay")).unwrap();

    for (verb, advice) in [
        ("install", "update"),
        ("update", "update"),
        ("uninstall", "uninstall"),
    ] {
        assert_has(
            world.relay([verb, "claude"]).success().stdout,
            &format!("`claude plugin {advice} task-relay@task-relay`"),
        );
    }

    assert!(!world.path("home/.claude/skills/task-relay").exists());
    assert_has(world.delegation("Explore"), "The worker's answer.");
    assert_has(
        world.relay(["doctor"]).success().stdout,
        "task-relay@task-relay",
    );
}
