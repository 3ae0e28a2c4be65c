//! The flow with a chain of models in each stage.

use serde_json::json;
use test_support::Reply;

use crate::flow_helpers::from_claude;
use crate::support::flow::*;
use crate::support::*;

#[test]
fn a_failing_test_goes_through_revise_a_fix_and_approve_on_a_branch_of_its_own() {
    let world = World::for_flow("");
    world.write("project/README.md", "Not committed.\n");

    let flow = world.relay(["flow", GOAL]).success();

    let stages = [
        "plan fable STANDARD",
        "implement sonnet done",
        "verify relay passed",
        "review fable REVISE",
        "fix 1 sonnet done",
        "verify relay passed",
        "review fable APPROVE",
    ];
    assert_eq!(world.flow_stages(), stages);
    let plan_row = flow.stdout.lines().nth(1).unwrap();
    assert_has(plan_row, "fable");
    assert_has(plan_row, "~$");
    assert_has(&flow.stderr, "without your uncommitted changes to 1 file");
    let log = world.relay(["logs"]).success().stdout;
    assert_has(log, "The flow goes from review (running) to fix 1.");
    let runs = world.runs();
    assert_eq!(runs[1]["session"], runs[3]["session"]);
    for request in world
        .claude
        .requests()
        .iter()
        .filter(|request| ["plan", "review"].contains(&stage_of(request)))
    {
        assert_eq!(request.tools(), ["Glob", "Grep", "Read", "mcp__relay__ask"]);
    }
    assert!(last(&world.claude).mentions("got 5"));
    assert_eq!(
        world.sh("git status --short; git branch --show-current; ls -A"),
        " M README.md\nmain\n.git\nREADME.md\nsum.sh\ntest.sh\n"
    );

    let patch = world.flow_status()["patch"].take();
    world.sh(&format!(
        "git apply --check {patch} && {}",
        flow.stdout.trim().rsplit_once(": ").unwrap().1
    ));
    assert_eq!(
        world.sh("sh sum.sh 1 1; git log --format=%s"),
        format!("2\nfix 1: {GOAL}\nimplement: {GOAL}\nfirst\n")
    );
    world.wait_until_quiet();
}

#[test]
fn usage_limits_move_down_the_chains_within_the_guardrails() {
    let mut world =
        World::for_flow("high: [fable, haiku, opus, sonnet], review: [fable, opus, sonnet, cheap]");
    world.log_in();
    world.claude.script(|request| match stage_of(request) {
        _ if request.model().contains("fable") => claude::usage_limit(),
        "plan" => answer(plan("HIGH")),
        _ if request.model().contains("opus") && !request.results().is_empty() => {
            claude::usage_limit()
        }
        _ => implement(request, VERSIONS[1]),
    });

    let flow = world.relay(["flow", GOAL]).success();

    assert_eq!(
        world.flow_stages(),
        [
            "plan opus HIGH",
            "implement sonnet done",
            "verify relay passed",
            "review cheap APPROVE"
        ]
    );
    assert_has(
        &flow.stderr,
        "plan: fable has reached its usage limit; trying opus",
    );
    assert_has(
        &flow.stderr,
        "implement: opus has reached its usage limit; trying sonnet",
    );
    assert_has(
        &flow.stderr,
        "review: fable has reached its usage limit; trying cheap",
    );
}

#[test]
fn an_agent_file_changes_a_stages_model_and_its_instructions() {
    let world = World::for_flow("");
    let installed = "home/.claude/skills/task-relay/agents/relay-implementer.md";
    world.write(
        installed,
        world
            .read(installed)
            .replace("model: inherit", "model: other"),
    );
    world.write(
        "home/.claude/agents/relay-planner.md",
        "---\nname: relay-planner\nmodel: cheap\n---\nYou plan a change, in haste.",
    );

    world.relay(["flow", GOAL]).success();

    assert_eq!(
        world.flow_stages()[..2],
        ["plan cheap STANDARD", "implement other done"]
    );
    assert!(world.worker.requests()[0].mentions("in haste."));
}

#[test]
fn questions_a_false_premise_and_lasting_findings_go_to_the_user() {
    let world = World::for_flow("");
    world.claude.script(|request| match stage_of(request) {
        "plan" if !request.mentions("Whole ones.") => answer(json!({
            "complexity": "STANDARD",
            "steps": [],
            "verification": "",
            "open_questions": ["Which numbers?"],
        })),
        "implement" if !request.mentions("It is sum.sh.") => {
            Reply::say("PLAN DEVIATION: there is no add.sh.")
        }
        "review" if !request.mentions("That will do.") => answer(revise()),
        _ => every_stage(request),
    });

    assert_has(
        world.relay(["flow", GOAL]).exits(3).stdout,
        "- Which numbers?",
    );
    assert_has(
        world.relay(["flow", "continue"]).exits(3).stdout,
        "- Which numbers?",
    );
    assert_has(
        world
            .relay(["flow", "continue", "Whole ones."])
            .exits(3)
            .stdout,
        "PLAN DEVIATION: there is no add.sh.",
    );
    let findings = world.relay(["flow", "continue", "It is sum.sh."]).exits(3);

    assert_has(findings.stdout, "- sum.sh:1: 1 and 1 give 5.");
    assert_eq!(
        world
            .flow_stages()
            .iter()
            .filter(|line| line.starts_with("fix"))
            .count(),
        2
    );
    world.relay(["flow", "continue", "That will do."]).success();
}

#[test]
fn a_claim_that_the_tests_pass_and_an_approval_do_not_get_a_failing_change_through() {
    let world = World::for_flow("relay_max_fix_rounds: 1");
    world.claude.script(|request| match stage_of(request) {
        "review" => answer(approve()),
        "plan" => every_stage(request),
        _ => implement(request, "echo 6"),
    });

    assert_has(
        world.relay(["flow", GOAL]).exits(3).stdout,
        "`sh test.sh` exited with 1",
    );

    assert!(
        world
            .claude
            .requests()
            .iter()
            .any(|request| stage_of(request) == "fix" && request.mentions("got 6"))
    );
    assert_has(
        world
            .relay(["flow", "continue", &approve().to_string()])
            .exits(1)
            .stderr,
        "cannot be approved",
    );
    assert_has(
        world.relay(["flow", "abort"]).success().stdout,
        "What was done is on the branch relay/make-the-sum-right-",
    );
    assert_has(world.flow_diff(), "+echo 6");
}

/// The implementer's shell and the check both try to write outside, and the implementer to commit.
fn reaching_out(world: &World) {
    world.configure("");
    let outside = world.path("project/outside").display().to_string();
    world
        .claude
        .script(move |request| match (stage_of(request), request.turn()) {
            ("plan", _) => {
                let mut plan = plan("STANDARD");
                plan["verification"] = format!("echo x >{outside}; env; {CHECK}").into();
                answer(plan)
            }
            ("implement", 0) => bash(&format!(
                "sh -c 'echo \"echo \\$((\\$1 + \\$2))\" >sum.sh; touch {outside}'"
            )),
            ("implement", 1) => bash("git commit -am mine"),
            ("implement", _) => Reply::say("Done."),
            _ => every_stage(request),
        });
}

#[test]
fn in_the_sandbox_commands_run_unasked_and_reach_nothing_else() {
    let world = World::for_flow("");
    reaching_out(&world);

    world.relay(["flow", GOAL]).success();

    assert_eq!(
        world.flow_stages()[2],
        "verify relay passed in a sandbox with no network"
    );
    assert!(!world.path("project/outside").exists());
    assert!(!last(&world.claude).mentions("WORKER_KEY"));
    assert_eq!(
        world.sh("git log --all --format=%s --topo-order"),
        format!("implement: {GOAL}\nfirst\n")
    );
    assert_eq!(
        world.flow_diff().matches("diff --git").count(),
        1,
        "{}",
        world.flow_diff()
    );
}

#[test]
fn with_no_sandbox_commands_and_the_check_are_put_to_the_person() {
    let mut world = World::for_flow("");
    world.sh("for name in sh bash git env touch; do ln -s $(command -v $name) ../bin/; done");
    world.scratch.set("PATH", world.path("bin"));
    reaching_out(&world);

    let asked = world.relay(["flow", GOAL]).exits(3);
    assert_has(
        &asked.stderr,
        "sandbox cannot start (bubblewrap is not installed), so its shell commands become asks",
    );
    assert!(!world.path("project/outside").exists());
    world
        .relay(["answer", &id_in(&asked.stdout, "ask"), "--allow"])
        .exits(4);
    world.write("project/outside", "");

    assert_has(
        world.relay(["flow", "continue"]).exits(3).stdout,
        "Only the user can allow it",
    );
    let by_a_model = from_claude(&world, ["continue", "--allow"]);
    assert_has(by_a_model.exits(1).stderr, "only the person can let flow-");
    assert_eq!(world.read("project/outside"), "");

    let mut terminal = Terminal::start(&world, "relay", ["flow", "continue"]);
    assert_has(terminal.shows("Allow? [y/N]"), CHECK);
    terminal.press("y\r");
    terminal.shows("git merge");
    assert_eq!(world.read("project/outside"), "x\n");
}
