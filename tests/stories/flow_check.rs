//! What a flow's check sees: the branch, the installed packages and the flow's own folder.

use rusqlite::Connection;
use serde_json::json;
use test_support::Reply;

use crate::flow_helpers::from_claude;
use crate::support::flow::*;
use crate::support::*;

const PACKAGE: &str = "pkg/billing app";

/// A world in which `sh test.sh` runs `test`. `setup` is run in the project before that is
/// committed.
fn world_with(test: &str, setup: &str) -> World {
    let world = World::for_flow("relay_max_fix_rounds: 1");
    world.write("project/test.sh", test);
    world.sh(&format!("{setup}\ngit add --all; git commit -qm second"));
    world
}

/// The implementer runs one command, and another for the fix. The reviewer approves whatever it is
/// shown.
fn implementer_runs(world: &World, first: &'static str, fix: &'static str) {
    world.claude.script(
        move |request| match (stage_of(request), request.results().len()) {
            ("review", _) => answer(approve()),
            ("implement", 0) => bash(first),
            ("fix", 1) => bash(fix),
            ("implement" | "fix", _) => Reply::say("Done."),
            _ => every_stage(request),
        },
    );
}

fn checks(world: &World) -> Vec<String> {
    world
        .flow_stages()
        .iter()
        .filter_map(|line| Some(line.strip_prefix("verify relay ")?.to_owned()))
        .collect()
}

fn was_told(world: &World, stage: &str, text: &str) -> bool {
    world
        .claude
        .requests()
        .iter()
        .any(|request| stage_of(request) == stage && request.mentions(text))
}

fn worktree(flow: &Ran) -> String {
    format!(".relay/worktrees/{}", flow.noted("flow"))
}

/// Makes the saved flow what 0.1.0 would have saved, which had none of these fields.
fn save_as_in_0_1(world: &World, change: &str) {
    let store = Connection::open(world.path("home/.local/state/task-relay/relay.db")).unwrap();
    let newer =
        "'$.repository.folder', '$.verification.is_of_clean_checkout', '$.verification.left_out'";
    store
        .execute(
            &format!("UPDATE flows SET state = json_set(json_remove(state, {newer}), {change})"),
            [],
        )
        .unwrap();
}

#[test]
fn an_ignored_source_file_fails_the_check_by_name_until_it_is_on_the_branch() {
    let world = world_with(". ./src/lib/util.sh", "printf 'lib/\\n.env\\n' >.gitignore");
    let first =
        "mkdir -p src/lib; echo true >src/lib/util.sh; echo A=made-up >.env; echo 5 >sum.sh";
    implementer_runs(&world, first, "echo '!src/lib/' >>.gitignore");

    let flow = world.relay(["flow", GOAL]).success();

    assert_eq!(checks(&world), ["exited with 2", "passed"]);
    assert!(was_told(
        &world,
        "fix",
        "empty folders: src/lib/util.sh, .env\n"
    ));
    assert_has(&flow.stderr, "not on the branch: src/lib/util.sh, .env\n");
    assert_has(
        &flow.stderr,
        "see that none of it is secret: src/lib/util.sh\n",
    );
    assert_has(
        &flow.stderr,
        "files that are not on the branch (.env), so it is kept",
    );
    assert_eq!(
        world.read(&format!("project/{}/.env", worktree(&flow))),
        "A=made-up\n"
    );
    assert_eq!(world.sh("git worktree list").lines().count(), 2);
    world.sh(&format!(
        "git merge {} && sh test.sh && test ! -e .env",
        world.flow_status()["branch"]
    ));
}

#[test]
fn nothing_that_only_the_worktree_has_reaches_the_check() {
    let test = "for name in by-exclude by-user empty vendor/own.sh app/.git; do
                    test -e $name && echo \"saw $name\"
                done
                test -x sum.sh && echo 'saw a mode'
                grep -q unnoticed README.md && echo 'saw an edit'
                exit 1";
    let setup = "echo vendor >.gitignore; echo by-exclude >>.git/info/exclude
                 git config core.fileMode false
                 mkdir -p ~/.config/git; echo by-user >~/.config/git/ignore";
    let world = world_with(test, setup);
    let first = "mkdir empty vendor; touch by-exclude by-user vendor/own.sh; \
                 git init -q app; touch app/a; chmod +x sum.sh";
    implementer_runs(&world, first, "true");
    let flow = world.relay(["flow", GOAL]).exits(3);
    let edit =
        "git update-index --assume-unchanged README.md; echo unnoticed >README.md; touch new";
    world.sh(&format!("cd {}; {edit}", worktree(&flow)));

    let again = world.relay(["flow", "continue"]).exits(3);

    assert_eq!(checks(&world).len(), 3);
    assert!(was_told(&world, "review", "exited with 1"));
    assert!(!was_told(&world, "review", "\nsaw "));
    assert_has(
        again.stderr,
        "not on the branch: by-exclude, by-user, empty/, vendor/own.sh, README.md\n",
    );
}

#[test]
fn the_user_can_commit_an_ignored_file_and_ignored_settings_are_kept_outside_the_worktree() {
    let world = world_with(
        "test -e ignored",
        "printf 'ignored\\n.codex\\n' >.gitignore",
    );
    implementer_runs(
        &world,
        "mkdir .codex; echo planted >.codex/config.toml; touch first ignored",
        "true",
    );
    let flow = world.relay(["flow", GOAL]).exits(3);
    assert_has(&flow.stderr, "run `git add --force <file>` in ");
    assert_has(&flow.stderr, &format!("{}.settings\n", worktree(&flow)));

    world.sh(&format!(
        "cd {}; test ! -e .codex; git add --force ignored",
        worktree(&flow)
    ));
    world.relay(["flow", "continue"]).success();

    assert_eq!(
        world.read(&format!(
            "project/{}.settings/.codex/config.toml",
            worktree(&flow)
        )),
        "planted\n"
    );
}

#[test]
fn a_check_leaves_the_next_one_its_build_cache_and_nothing_else() {
    let test = "find dist target -type f | sort | sed 's/^/found /'\n\
                mkdir -p dist target/debug/deps\n\
                touch dist/old.js target/CACHEDIR.TAG target/debug/old target/debug/deps/a\n\
                chmod a-w dist; test -e fixed";
    let world = world_with(test, "printf 'dist\\ntarget\\n' >.gitignore");
    implementer_runs(&world, "touch first", "touch fixed");

    world.relay(["flow", GOAL]).success();

    assert!(last(&world.claude).mentions("found target/CACHEDIR.TAG\nfound target/debug/deps/a\n"));
    assert!(!last(&world.claude).mentions("found dist"));
    assert_eq!(world.sh("git worktree list").lines().count(), 1);
    assert!(!world.path("project/.relay").exists());
}

#[test]
fn packages_and_a_submodule_that_were_installed_in_the_worktree_serve_the_check() {
    let setup = "echo node_modules >.gitignore; mkdir node_modules; echo false >node_modules/new\n\
                 git init -q ../shared\n\
                 (cd ../shared; echo true >part; git add .; git commit -qm part)\n\
                 git -c protocol.file.allow=always submodule -q add \"$PWD/../shared\"";
    let mut world = world_with("sh node_modules/new && sh shared/part", setup);
    implementer_runs(
        &world,
        "mkdir node_modules; touch first node_modules/.package-lock.json node_modules/new",
        "true",
    );
    let flow = world.relay(["flow", GOAL]).exits(3);
    world.sh(&format!(
        "cd {}; git -c protocol.file.allow=always submodule -q update",
        worktree(&flow)
    ));

    world
        .relay(["flow", "continue", "--check", "sh test.sh && false"])
        .exits(3);
    world.sh("for name in sh git env; do ln -s $(command -v $name) ../bin/; done");
    world.scratch.set("PATH", world.path("bin"));
    world
        .relay(["flow", "continue", "--check", CHECK])
        .success();

    let without_bubblewrap =
        "passed, where installed packages may be missing, or lead to code that is not the branch's";
    assert_eq!(
        checks(&world),
        [
            "exited with 2",
            "exited with 2",
            "exited with 1",
            without_bubblewrap
        ]
    );
}

#[test]
fn a_check_that_names_the_worktree_still_judges_the_branch() {
    let world = world_with("test -e ignored", "echo ignored >.gitignore");
    implementer_runs(&world, "touch first ignored", "true");
    let flow = world.relay(["flow", GOAL]).exits(3);
    let check = format!(
        "cd {} && {CHECK}",
        world.path("project").join(worktree(&flow)).display()
    );

    world
        .relay(["flow", "continue", "--check", &check])
        .exits(3);

    assert_eq!(checks(&world), ["exited with 1"; 3]);
}

#[test]
fn a_flow_that_is_started_in_a_package_tells_each_stage_and_checks_there_after_a_resume_too() {
    for rule in ["allow: ['sh test.sh']", "allow: []"] {
        let world = world_with(
            "false",
            &format!("mkdir -p '{PACKAGE}'; echo 'test -e ../../fixed' >'{PACKAGE}/test.sh'"),
        );
        world.configure(&format!("flow: {{ relay_max_fix_rounds: 1, {rule} }}"));
        implementer_runs(&world, "touch first", "true");

        let flow = Ran::of(
            world
                .command("relay", ["flow", GOAL])
                .current_dir(world.path("project").join(PACKAGE)),
        )
        .exits(3);
        world.write(&format!("project/{}/fixed", worktree(&flow)), "");
        let resumed = world.relay(["flow", "continue"]).success();

        assert_has(
            flow.stderr,
            "it reads the goal as meant for pkg/billing app, and runs its check there",
        );
        assert_has(resumed.stdout, "folder  pkg/billing app\n");
        for stage in ["plan", "implement", "review"] {
            assert!(
                was_told(&world, stage, "The check runs in `pkg/billing app`"),
                "{stage}"
            );
        }
    }
}

#[test]
fn an_mcp_clients_folder_counts_though_it_is_new_and_an_ignored_one_does_not() {
    let world = world_with("false", "echo build >.gitignore; mkdir -p pkg/new/build");
    implementer_runs(
        &world,
        "mkdir -p pkg/new; echo true >pkg/new/test.sh",
        "true",
    );
    let mut server = world.command("relay", ["mcp", "serve"]);
    server.current_dir(world.path("project/pkg/new/build"));

    let report = Mcp::of(server, json!({})).call("flow", json!({ "goal": GOAL }));

    assert_eq!(report["status"], "done");
    assert_eq!(report["folder"], "pkg/new");
    assert_eq!(checks(&world), ["passed (run in pkg/new)"]);
}

#[test]
fn a_flow_of_0_1_is_checked_again_at_the_root_before_it_is_approved() {
    let world = world_with(
        "test -e ignored",
        "echo ignored >.gitignore; mkdir pkg; echo true >pkg/test.sh",
    );
    implementer_runs(&world, "touch first ignored", "true");
    let flow = world.relay(["flow", GOAL]).exits(3);
    let resume = || {
        Ran::of(
            world
                .command("relay", ["flow", "continue"])
                .current_dir(world.path("project/pkg")),
        )
    };

    save_as_in_0_1(
        &world,
        "'$.stage', 'finish', '$.verification.has_passed', json('true')",
    );
    assert_has(resume().exits(3).stdout, "`sh test.sh` exited with 1");

    save_as_in_0_1(
        &world,
        "'$.stage', 'verify', '$.is_verifying', json('true')",
    );
    world.write(&format!("project/{}/left.log", worktree(&flow)), "");
    assert_has(
        resume().exits(3).stderr,
        "what was uncommitted after the interrupted check is left out",
    );
    assert_lacks(world.flow_diff(), "left.log");
}

#[test]
fn a_rule_against_the_check_beats_every_allow_rule_and_the_sandbox() {
    const UNCONFINED: Option<&str> = Some("passed");
    const SANDBOXED: Option<&str> = Some("passed in a sandbox with no network");
    const ASKED: Option<&str> = None;
    // The policy's decision, and the list in Claude Code's settings that has the check.
    for (policy, claude_list, expected) in [
        (None, None, SANDBOXED),
        (Some("allow"), None, UNCONFINED),
        (None, Some("allow"), UNCONFINED),
        (Some("escalate"), None, ASKED),
        (Some("deny"), Some("allow"), ASKED),
        (None, Some("deny"), ASKED),
        (Some("allow"), Some("ask"), ASKED),
    ] {
        let world = World::for_flow("");
        world.configure("flow: { review: other }");
        if let Some(decision) = policy {
            world.policy(&format!(
                "{{ name: a, decision: {decision}, commands: ['{CHECK}'] }}"
            ));
        }
        if let Some(list) = claude_list {
            world.settings(json!({ "permissions": { list: [format!("Bash({CHECK})")] } }));
        }
        let flow = from_claude(&world, ["--relay=none", GOAL]).exits(3);
        from_claude(&world, ["continue", &plan("HIGH").to_string()]).exits(3);
        world.write(&format!("project/{}/sum.sh", worktree(&flow)), VERSIONS[1]);

        let next = from_claude(&world, ["continue", "Done."]).stdout;

        let case = format!("{policy:?} {claude_list:?}: {next}");
        assert_eq!(checks(&world), expected.as_slice(), "{case}");
        let is_asked = next.contains("Only the user can allow it");
        assert_eq!(is_asked, expected == ASKED, "{case}");
    }
}
