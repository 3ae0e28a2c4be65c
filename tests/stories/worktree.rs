//! `--worktree`: it starts from HEAD, is reported, and is removed only if nothing would be lost.

use test_support::Reply;

use crate::support::*;

/// A repository whose HEAD is ahead of its origin.
fn repository() -> World {
    let world = World::new();
    world.write("project/.gitignore", "*.log\n");
    world.make_repository();
    world.sh("git clone -q --bare . ../origin.git && git remote add origin ../origin.git");
    world.sh("git fetch -q && git remote set-head origin main");
    world.sh("git switch -qc feature && echo unpushed > feature.txt");
    world.sh("git add . && git commit -qm feature");
    world
}

fn run_in_worktree(world: &World, command: &str) -> Ran {
    world.worker.play([bash(command), Reply::say("Done.")]);
    world
        .relay(["cheap", "Work.", "--worktree", "--allowedTools=Bash"])
        .success()
}

#[test]
fn an_untouched_worktree_starts_from_head_and_is_removed() {
    let world = repository();

    let run = run_in_worktree(&world, "cat feature.txt");

    assert_eq!(last(&world.worker).results(), ["unpushed"]);
    assert_has(run.noted("worktree"), "was unchanged, and is removed");
    assert_eq!(world.sh("git status --short"), "");
    assert_eq!(world.sh("git worktree list").lines().count(), 1);
    assert_eq!(world.sh("git branch").lines().count(), 2);

    world.worker.script(|request| {
        if request.turn() == 2 {
            bash("touch later.txt")
        } else {
            Reply::say("Done.")
        }
    });
    let later = world
        .relay(["run", "More.", "--session-id", run.noted("session")])
        .success();
    assert_has(later.noted("worktree"), "is kept");
    assert!(!world.path("project/later.txt").exists());
}

#[test]
fn a_worktree_that_holds_anything_is_kept() {
    let world = repository();
    for (command, reason) in [
        (
            "echo more >> README.md",
            "changed, untracked or ignored files",
        ),
        ("touch new.txt", "changed, untracked or ignored files"),
        ("touch build.log", "changed, untracked or ignored files"),
        ("git commit -q --allow-empty -m work", "new commits"),
    ] {
        let run = run_in_worktree(&world, command);

        let (path, why) = run.noted("worktree").split_once(" is kept: ").unwrap();
        assert_has(why, reason);
        // This fails if the worktree is gone, or still locked.
        world.sh(&format!("git worktree remove --force {path}"));
    }
}

#[test]
fn a_continued_session_goes_back_into_its_worktree() {
    let world = repository();
    let first = run_in_worktree(&world, "echo kept > work.txt");
    world.worker.script(|request| {
        if request.turn() == 2 {
            bash("cat work.txt")
        } else {
            Reply::say("Done.")
        }
    });

    let second = world
        .relay(["run", "Look again.", "--session-id", first.noted("session")])
        .success();

    assert_eq!(last(&world.worker).results()[1], "kept");
    assert_has(second.noted("worktree"), "is kept");
}

#[test]
fn outside_a_repository_the_cause_is_named() {
    let world = World::new();

    assert_has(
        world
            .relay(["cheap", "Work.", "--worktree"])
            .exits(1)
            .stderr,
        "a worktree needs a git repository with a commit",
    );
}
