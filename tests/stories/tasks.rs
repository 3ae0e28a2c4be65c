//! The task board, from the command line.

use serde_json::{Value, json};
use test_support::Reply;

use crate::support::*;

fn words(line: &str) -> Vec<String> {
    shlex::split(&format!("task {line}")).unwrap()
}

fn task(world: &World, line: &str) -> Ran {
    world.relay(words(line).iter().map(String::as_str))
}

fn show(world: &World, id: u32) -> Value {
    task(world, &format!("show {id} --json")).success().json()
}

/// Starts all the commands before it waits for any.
fn race(world: &World, line: &str) -> Vec<Ran> {
    let racers: Vec<_> = (0..8)
        .map(|_| world.spawn(words(line).iter().map(String::as_str)))
        .collect();
    racers
        .into_iter()
        .map(|racer| racer.wait_with_output().unwrap().into())
        .collect()
}

#[test]
fn a_plan_is_written_down_worked_through_and_put_away() {
    let world = World::fresh();
    assert_has(
        task(&world, "").success().stdout,
        "add one with `relay task create",
    );
    let first = task(&world, "create 'Add search'").success();
    assert_eq!(first.stdout, "task-1\n");
    assert_has(first.noted("warning"), "no acceptance_criteria");
    task(&world, "create Announce -c Posted --depends-on 1").success();
    task(
        &world,
        "create Index --parent task-1 -c 'Builds in 1 s' -c 'Has tests' --status ready",
    )
    .success();
    task(&world, "move 2 blocked -m 'No account yet'").success();

    assert_eq!(
        task(&world, "").success().stdout,
        "TASK      STATUS   AGENT  TITLE\n\
         task-1    draft    -      Add search\n  \
           task-3  ready    -      Index\n\
         task-2    blocked  -      Announce (No account yet)\n"
    );
    assert_has(
        task(&world, "list -n 2").stderr,
        "1 more; `relay task list --after task-2`",
    );
    assert_has(
        task(&world, "update 3 --depends-on 2").exits(1).stderr,
        "task-3 -> task-2 -> task-1 -> its child task-3",
    );
    assert_has(
        task(&world, "move 3 done").exits(1).stderr,
        "cannot go from ready to done; it can go to draft,",
    );
    assert_has(
        task(&world, "move 2 in_progress").exits(1).stderr,
        "it waits for task-1",
    );

    task(&world, "update 2 --depends-on").success();
    task(&world, "archive 2").success();
    for id in [3, 1] {
        for status in ["in_progress", "review", "done"] {
            task(&world, &format!("move {id} {status}")).success();
        }
    }

    assert_has(task(&world, "list").stdout, "Every task has ended");
    assert_eq!(
        task(&world, "list --status archived --json").json(),
        json!({ "tasks": [{ "task_id": "task-2", "title": "Announce", "status": "archived" }] })
    );
    let shown = task(&world, "show 3").stdout;
    assert_has(
        &shown,
        "Acceptance criteria\n  - Builds in 1 s\n  - Has tests\n",
    );
    assert_has(&shown, "person moved it to done");
}

#[test]
fn a_tasks_text_cannot_act_on_the_terminal() {
    let world = World::fresh();
    let text = "'Two\nlines\x1b[2J'";
    task(&world, &format!("create {text} -d {text} -c {text}")).success();

    for line in [
        &format!("move 1 blocked -m {text}"),
        &format!("comment 1 {text}"),
        "list",
        "show 1",
        "show 1 --json",
    ] {
        let printed = task(&world, line).success().stdout;
        assert_lacks(&printed, "\x1b");
        assert_lacks(&printed, "\nlines");
    }
}

#[test]
fn racing_processes_get_ids_of_their_own_and_only_one_takes_a_task() {
    let world = World::fresh();

    let mut ids: Vec<_> = race(&world, "create Race -c Won")
        .into_iter()
        .map(|ran| ran.success().stdout)
        .collect();
    let (won, lost): (Vec<_>, Vec<_>) = race(&world, "move 1 in_progress")
        .into_iter()
        .partition(|ran| ran.code == Some(0));

    ids.sort();
    assert_eq!(
        ids,
        (1..=8).map(|id| format!("task-{id}\n")).collect::<Vec<_>>()
    );
    assert_eq!(won.len(), 1);
    for ran in lost {
        assert_has(ran.stderr, "task-1 is already in_progress");
    }
}

#[test]
fn each_project_has_its_own_board_and_its_own_retention() {
    let world = World::fresh();
    world.make_repository();
    world.sh("git worktree add -q ../tree && mkdir ../other");
    let archive_two = "relay task create A; relay task create B --depends-on 1; \
                       relay task archive 1; relay task create C; relay task archive 3";
    world.sh(&format!(
        "cd ../tree; {archive_two}; cd ../other; {archive_two}"
    ));

    world.write(
        "project/.relay/config.json",
        r#"{ "task_retention_days": { "archived": 0 } }"#,
    );
    assert_has(
        task(&world, "show 3").success().stderr,
        "ignored `task_retention_days`",
    );
    world.trust_project();

    assert_has(
        task(&world, "show 3").exits(1).stderr,
        "this project has no task-3",
    );
    assert_eq!(show(&world, 1)["dependants"], json!(["task-2"]));
    assert_eq!(task(&world, "create D").stdout, "task-4\n");
    assert_has(world.sh("cd ../other; relay task show 3"), "archived");
    assert_lacks(world.sh("cd ../other; relay task list --all"), "task-4");
}

#[test]
fn a_worker_is_known_whatever_it_says_and_keeps_to_its_own_task() {
    let world = World::new();
    task(&world, "create Given -c Works").success();
    task(&world, "create Other -c Works").success();
    let first = world
        .relay(["cheap", "Stand by.", "--allowedTools=Bash"])
        .success();
    task(&world, &format!("assign 1 {}", first.noted("run"))).success();
    let moves = "unset RELAY_RUN CLAUDECODE; \
                 for move in '2 ready' '1 in_progress' '1 review' '1 done'; \
                 do relay task move $move; done";
    world
        .worker
        .script(|request| match request.results().len() {
            0 => bash(moves),
            _ => Reply::say("Tried."),
        });

    world
        .relay(["run", "--session-id", first.noted("session"), "Go on."])
        .success();

    let seen = last(&world.worker).results().remove(0);
    assert_has(&seen, "task-2 is not under a task that is assigned to you");
    assert_has(&seen, "nobody approves their own work");
    assert_eq!(
        show(&world, 1)["comments"][2]["by"],
        format!("worker {}", first.noted("session"))
    );
    task(&world, "move 1 done").success();
}
