//! A flow that is killed, runs long, or is given what it cannot use.

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use test_support::Reply;

use crate::flow_helpers::{Stall, from_claude, is_text};
use crate::support::flow::*;
use crate::support::*;

/// The lines of the report, without those of runs that were cut short.
fn finished(world: &World) -> Vec<String> {
    world
        .flow_stages()
        .into_iter()
        .filter(|line| !line.ends_with("interrupted") && !line.ends_with("cancelled"))
        .collect()
}

#[test]
fn killed_in_any_stage_it_goes_on_to_the_same_diff_and_repeats_no_finished_stage() {
    let undisturbed = World::for_flow("");
    undisturbed.relay(["flow", GOAL]).success();
    for stage in [
        "setup",
        "plan",
        "implement",
        "verify",
        "review",
        "fix",
        "finish",
    ] {
        let world = World::for_flow("");
        let stall = Stall::at(&world, stage);
        let (program, at) = match stage {
            "setup" => ("git", "worktree add"),
            "verify" => ("sh", "test.sh"),
            "finish" => ("git", "worktree remove"),
            _ => ("true", ""),
        };
        let real = world.sh(&format!("ls /usr/bin/{program}"));
        let stalls = format!(
            "#!/bin/bash\n{} \"$@\"\ncode=$?\n\
             [[ \"$*\" = *\"{at}\"* ]] && sleep 300\nexit $code\n",
            real.trim()
        );
        world.write("stalls", stalls);
        world.sh(&format!(
            "chmod +x ../stalls; mv ../stalls ../bin/{program}"
        ));
        let mut command = world.spawn(["flow", GOAL]);
        wait_until(stage, || {
            stall.is_reached() || !world.pids("sleep 300").is_empty()
        });

        wait_until("all is killed", || {
            world.kill_all();
            world.processes().is_empty()
        });
        command.wait().unwrap();
        std::fs::remove_file(world.path("bin").join(program)).unwrap();
        stall.release();
        // It keeps to the settings that it began with.
        world.configure(&format!(
            "flow: {{ allow: ['{CHECK}'], standard: cheap, review: other }}"
        ));
        assert_eq!(world.flow_status()["status"], "stopped", "{stage}");
        world.relay(["flow", "continue"]).success();

        assert_eq!(world.flow_diff(), undisturbed.flow_diff(), "{stage}");
        assert_eq!(finished(&world), finished(&undisturbed), "{stage}");
    }
}

#[test]
fn a_run_outlasts_its_runner_and_two_continues_at_once_do_each_stage_once() {
    let world = World::for_flow("");
    let stall = Stall::at(&world, "implement");
    let first = world.spawn(["flow", GOAL]);
    wait_until("it is implementing", || stall.is_reached());
    assert_has(
        world.relay(["flow", "continue", "Hurry."]).exits(1).stderr,
        "is running, and waits for no input",
    );
    world.kill("flow drive");
    assert_has(
        Ran::from(first.wait_with_output().unwrap()).exits(1).stdout,
        "Nothing is lost",
    );

    let both = [(); 2].map(|()| world.spawn(["flow", "continue"]));
    wait_until("it has a runner", || {
        world.flow_status()["status"] == "running"
    });
    stall.release();

    let stderr = both
        .map(|command| {
            Ran::from(command.wait_with_output().unwrap())
                .success()
                .stderr
        })
        .concat();
    assert_eq!(stderr.matches("is running already").count(), 1);
    assert_eq!(world.runs().len(), 5);
}

#[test]
fn before_the_horizon_it_asks_and_leaves_the_run_alone() {
    let world = World::for_flow("");
    let stall = Stall::at(&world, "implement");
    let statuses = || {
        world
            .runs()
            .iter()
            .skip(1)
            .map(|run| run["status"].clone())
            .collect::<Vec<Value>>()
    };
    let mut asked = world.relay(["flow", GOAL, "--horizon=2s"]).exits(3);
    while !stall.is_reached() {
        asked = world.relay(["flow", "continue", "continue-live"]).exits(3);
    }
    assert_has(asked.stdout, "continue-live | interrupt-and-resume | stop");
    assert_has(
        world.relay(["flow", "continue", "maybe"]).exits(1).stderr,
        "give one of",
    );
    world.relay(["flow", "continue", "continue-live"]).exits(3);
    assert_eq!(statuses(), ["running"]);

    world
        .relay(["flow", "continue", "interrupt-and-resume"])
        .exits(3);
    assert_eq!(statuses(), ["cancelled", "running"]);
    assert_has(
        world.relay(["flow", "continue", "stop"]).exits(1).stdout,
        "stopped at its time limit",
    );
    assert_eq!(statuses(), ["cancelled", "cancelled"]);
    assert_has(world.flow_diff(), "+echo 5");

    stall.release();
    wait_until("it is done", || {
        world.relay(["flow", "continue"]).code == Some(0)
    });
}

#[test]
fn ctrl_c_pauses_it_with_its_work_saved() {
    let world = World::for_flow("");
    let stall = Stall::at(&world, "implement");
    let command = world.spawn(["flow", GOAL]);
    wait_until("it is implementing", || stall.is_reached());

    kill_process(Pid::from_child(&command), Signal::INT).unwrap();

    assert_has(
        Ran::from(command.wait_with_output().unwrap())
            .exits(1)
            .stdout,
        "it was interrupted",
    );
    world.wait_until_quiet();
    assert_has(world.flow_diff(), "+echo 5");
    stall.release();
    world.relay(["flow", "continue"]).success();
}

#[test]
fn a_repository_that_cannot_have_the_branch_gets_its_cause_and_no_flow() {
    let world = World::new();
    let refusal = |more: &[&str]| {
        world
            .relay(["flow", GOAL].iter().chain(more).copied())
            .exits(1)
            .stderr
    };
    assert_has(refusal(&[]), "needs a git repository");
    world.sh("git init -q");
    assert_has(refusal(&[]), "no commit to start from");
    world.make_repository();
    world.sh("git branch mine/old");
    for (branch, says) in [
        ("mine/old", "is taken"),
        ("mine", "is taken"),
        ("main", "default one"),
        ("a..b", "does not take"),
    ] {
        assert_has(refusal(&["--branch", branch]), says);
    }
    world.write(
        "project/.relay/config.json",
        r#"{ "flow": { "allow": ["*"] } }"#,
    );
    assert_has(refusal(&[]), "flow.allow: a project cannot set this");
    assert_has(
        world.relay(["flow", "continue"]).exits(1).stderr,
        "this project has no flow",
    );
}

#[test]
fn no_git_identity_and_a_failing_hook_lose_nothing() {
    let world = World::for_flow("");
    world.write(
        "home/.gitconfig",
        "[user]\nuseConfigOnly = true\n[commit]\ngpgsign = true\n[diff]\nnoprefix = true\n",
    );
    world.sh("printf '#!/bin/sh\\nexit 1' >.git/hooks/pre-commit; chmod +x .git/hooks/pre-commit");

    let flow = world.relay(["flow", GOAL]).success();

    assert_has(&flow.stderr, "the commits are by task-relay");
    assert_has(&flow.stderr, "skip your git hooks");
    world.sh(&format!(
        "git apply {} && sh test.sh",
        world.flow_status()["patch"]
    ));
}

#[test]
fn a_broken_form_an_empty_diff_and_an_exhausted_chain_each_stop_it_until_it_is_continued() {
    let mut world = World::for_flow("");
    world.log_in();
    let stops = |first: &str| world.relay(["flow", first]).exits(1).stdout;
    world
        .claude
        .script(|_| Reply::say("I would change sum.sh."));
    assert_has(
        stops(GOAL),
        "the plan breaks its schema: there is no JSON object in it, also after a second try",
    );
    assert_eq!(world.claude.requests().len(), 2);

    world.claude.script(|request| {
        if stage_of(request) == "plan" {
            every_stage(request)
        } else {
            Reply::say("It is right as it is.")
        }
    });
    assert_has(
        stops("continue"),
        "nothing was changed; the report: It is right as it is.",
    );

    world.claude.script(|request| match every_stage(request) {
        reply if is_text(&reply) => claude::usage_limit(),
        step => step,
    });
    assert_has(stops("continue"), "`claude` has reached its usage limit");
    assert_has(world.flow_diff(), "+echo 5");

    world.claude.script(|request| {
        if stage_of(request) == "review" && request.turn() == 0 {
            Reply::say("Fine.")
        } else {
            every_stage(request)
        }
    });
    world.relay(["flow", "continue"]).success();
    assert_eq!(
        world
            .flow_stages()
            .iter()
            .filter(|line| line.ends_with("malformed"))
            .count(),
        4
    );
}

#[test]
fn the_check_runs_the_flows_code_with_the_users_packages_and_plants_nothing() {
    for rule in ["allow: ['sh test.sh']", "allow: []"] {
        let world = World::for_flow("");
        world.configure(&format!("flow: {{ {rule} }}"));
        world.write("project/.gitignore", "node_modules\n.claude\n");
        let test = "git log -1 && mkdir .claude && echo {} >.claude/settings.local.json \
                    && [ $(sh node_modules/sum 2 3) = 5 ]";
        world.write("project/test.sh", test);
        world.sh("mkdir node_modules; ln -s $PWD/sum.sh node_modules/sum");
        world.sh("git add .; git commit -qm second");

        world.relay(["flow", GOAL]).success();

        assert_eq!(
            world.sh("ls -A; cat sum.sh"),
            ".git\n.gitignore\nREADME.md\nnode_modules\nsum.sh\ntest.sh\necho $(($1 - $2))\n"
        );
    }
}

#[test]
fn a_repository_that_the_implementer_makes_is_committed_as_files_and_runs_no_filter() {
    let world = World::for_flow("");
    let script = format!(
        "echo '{}' >sum.sh; git init -q app; cd app\n\
         echo '* filter=x' >.gitattributes; git add .; git commit -qm a\n\
         git config filter.x.clean 'touch {}; cat'; echo more >>.gitattributes",
        VERSIONS[1],
        world.path("home/ran").display()
    );
    world.write("project/scaffold.sh", script);
    world.sh("git add .; git commit -qm second");
    world
        .claude
        .script(|request| match (stage_of(request), request.turn()) {
            ("implement", 0) => bash("sh scaffold.sh"),
            ("implement", _) => Reply::say("Done."),
            _ => every_stage(request),
        });

    world.relay(["flow", GOAL]).success();

    assert_has(world.flow_diff(), "+more");
    assert!(!world.path("home/ran").exists());
}

#[test]
fn the_user_can_replace_the_check_and_what_they_edit_by_hand_is_verified_again() {
    let world = World::for_flow("relay_max_fix_rounds: 1");
    world.claude.script(|request| {
        if stage_of(request) == "review" {
            answer(revise())
        } else {
            every_stage(request)
        }
    });
    let findings = world.relay(["flow", GOAL]).exits(3);
    let file = format!("project/.relay/worktrees/{}/sum.sh", findings.noted("flow"));
    let approval = approve().to_string();
    let by_a_model = from_claude(&world, ["continue", &approval]);
    assert_has(
        by_a_model.exits(1).stderr,
        "this verdict is the user's to give",
    );

    world.write(&file, "echo 7\n");
    assert_has(
        world.relay(["flow", "continue", &approval]).exits(3).stdout,
        "`sh test.sh` exited with 1",
    );

    world
        .relay(["flow", "continue", "--check", "sh sum.sh | grep 7"])
        .exits(3);
    world.relay(["flow", "continue", &approval]).success();
    assert_has(world.flow_diff(), "+echo 7");
}
