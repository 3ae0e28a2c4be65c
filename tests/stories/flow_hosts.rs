//! The flow with Claude Code and with Codex as its host.

use serde_json::{Value, json};
use test_support::{Reply, Request};

use crate::flow_helpers::from_claude;
use crate::support::flow::*;
use crate::support::*;

const ALLOWED: &str = "--allowedTools=mcp__plugin_task-relay_relay,Skill";

/// A host that does what `next` says, and ends with the last reply.
fn host(request: &Request, start: &Value, call: fn(&str, Value) -> Reply) -> Reply {
    let Some(reply) = request.results().pop() else {
        return call("flow", start.clone());
    };
    let form = if reply.contains("You plan a change") {
        plan("STANDARD")
    } else if reply.contains(&format!("+{}", VERSIONS[1])) {
        approve()
    } else if reply.contains("You review a change") {
        revise()
    } else {
        return Reply::say(&reply);
    };
    call(
        "flow",
        json!({ "action": "continue", "input": form.to_string() }),
    )
}

fn as_claudes_host(world: &World, start: Value) {
    world.claude.script(move |request| {
        if request.tools().contains(&"Agent") {
            host(request, &start, claude::plugin)
        } else {
            every_stage(request)
        }
    });
}

fn codex_implements(request: &Request) -> Reply {
    let fixes = usize::from(stage_of(request) == "fix");
    if request.results().len() > fixes {
        Reply::say("Changed sum.sh.")
    } else {
        codex::write("sum.sh", VERSIONS[fixes])
    }
}

fn through_revise_and_approve(host: &str, implementer: &str) -> Vec<String> {
    vec![
        format!("plan {host} STANDARD"),
        format!("implement {implementer} done"),
        "verify relay passed".into(),
        format!("review {host} REVISE"),
        format!("fix 1 {implementer} done"),
        "verify relay passed".into(),
        format!("review {host} APPROVE"),
    ]
}

#[test]
fn claude_code_hosts_a_flow_of_models_with_one_call() {
    let world = World::for_flow("");
    as_claudes_host(&world, json!({ "goal": GOAL }));

    world.converse([ALLOWED]);

    assert_eq!(
        world.flow_stages(),
        through_revise_and_approve("fable", "sonnet")
    );
    let [report] = &last(&world.claude).results()[..] else {
        panic!("more than one call")
    };
    assert_has(report, "git merge relay/");
    assert_has(report, "estimated_cost");
}

#[test]
fn claude_code_plans_and_reviews_while_codex_implements() {
    let mut world = World::for_flow("backends: { codex: { effort: high, fix_effort: low } }");
    let codex = world.add_codex("");
    codex.script(codex_implements);
    as_claudes_host(&world, json!({ "goal": GOAL, "host": true }));

    let mut session = Session::start(&world, [ALLOWED]);
    session.say(&format!("/task-relay:relay {GOAL}"));
    session.finish();

    assert!(world.claude.requests()[0].mentions("with `host: true`"));
    assert_eq!(
        world.flow_stages(),
        through_revise_and_approve("claude (host)", "codex")
    );
    let efforts: Value = codex
        .requests()
        .iter()
        .map(|request| request.body["reasoning"]["effort"].clone())
        .collect();
    assert_eq!(efforts, json!(["high", "high", "low", "low"]));
    assert_eq!(world.flow_diff().matches("diff --git").count(), 1);
}

#[test]
fn what_a_killed_sandbox_leaves_behind_is_not_committed() {
    for target in ["--relay=codex", "--relay=sonnet"] {
        let mut world = World::for_flow("");
        let codex = world.add_codex("");
        codex.script(|_| codex::shell("sleep 300"));
        world.claude.script(|request| {
            if stage_of(request) == "implement" {
                bash("sleep 300 & wait")
            } else {
                every_stage(request)
            }
        });
        let mut command = world.spawn(["flow", target, GOAL]);
        wait_until("the command runs", || {
            assert!(
                command.try_wait().unwrap().is_none(),
                "{}",
                world.flow_status()
            );
            world
                .processes()
                .iter()
                .any(|(_, line)| line.starts_with("sleep 300"))
        });

        world.kill_all();
        command.wait().unwrap();
        world.relay(["flow", "abort"]).success();

        assert_eq!(world.flow_diff(), "", "{target}");
    }
}

#[test]
fn codex_hosts_both_arrangements_from_inside_its_sandbox() {
    for (start, planner, implementer) in [
        (
            json!({ "goal": GOAL, "host": true }),
            "codex (host)",
            "claude:opus",
        ),
        (json!({ "goal": GOAL }), "fable", "sonnet"),
    ] {
        let mut world = World::for_flow("");
        let codex = world.add_codex("");
        world.relay(["install", "codex"]).success();
        codex.script(move |request| host(request, &start, codex::relay));

        let allowed = "mcp_servers.relay.tools.flow.approval_mode=\"approve\"";
        let stdout = Ran::of(&mut world.command("codex", ["exec", "-c", allowed, "Relay it."]))
            .success()
            .stdout;

        assert_has(stdout, "git merge relay/");
        assert_eq!(
            world.flow_stages(),
            through_revise_and_approve(planner, implementer)
        );
        assert!(last(&codex).mentions("model-relay"));
        assert!(world.path("home/.codex/skills/relay/SKILL.md").exists());
    }
}

#[test]
fn a_target_that_cannot_work_stops_the_flow_unless_it_was_chosen_automatically() {
    let mut world = World::for_flow("");
    for (words, says) in [
        (["--relay=claude", GOAL], "claude is the host here"),
        (["--relay=codex", GOAL], "npm install -g @openai/codex"),
        (
            ["--host", "Have Codex implement the sum"],
            "npm install -g @openai/codex",
        ),
        (["--relay-max-fix-rounds=9", GOAL], "give 1 to 3"),
    ] {
        assert_has(from_claude(&world, words).exits(1).stderr, says);
    }
    assert_has(
        world.relay(["flow", "--relay=fable", GOAL]).exits(1).stderr,
        "Fable never implements",
    );
    assert_eq!(world.sh("git branch --format='%(refname:short)'"), "main\n");

    assert_has(
        from_claude(&world, ["--host", GOAL]).exits(3).stderr,
        "this is done natively, since `codex` is not on PATH",
    );
    assert_has(
        from_claude(&world, ["continue", &plan("HIGH").to_string()])
            .exits(3)
            .stdout,
        "You carry out a plan",
    );

    let _codex = world.add_codex("");
    world.scratch.env.remove("OPENAI_API_KEY");
    assert_has(
        from_claude(&world, ["--host", GOAL]).exits(1).stderr,
        "`codex` is signed out",
    );
}

#[test]
fn after_the_last_round_the_host_takes_over_and_another_model_reviews_it() {
    let world = World::for_flow("review: [other]");
    world.worker.script(|request| {
        if stage_of(request) == "review" {
            every_stage(request)
        } else {
            implement(request, "echo 6")
        }
    });
    let hand_in = |input: &str| from_claude(&world, ["continue", input]);
    from_claude(&world, ["--relay=cheap", "--relay-max-fix-rounds=1", GOAL]).exits(3);

    assert_has(
        hand_in(r#"{"complexity":"EASY"}"#).exits(1).stderr,
        "`complexity`: unknown variant `EASY`",
    );
    assert_has(hand_in(&plan("HIGH").to_string()).exits(3).stdout, "got 6");
    assert_has(
        hand_in(&approve().to_string()).exits(1).stderr,
        "the verification failed, so this cannot be approved",
    );
    hand_in(&revise().to_string()).exits(3);
    let takeover = hand_in(&revise().to_string()).exits(3).stdout;

    assert_has(&takeover, "Fix what the review found");
    let worktree = format!("project/.relay/worktrees/{}", id_in(&takeover, "flow"));
    world.write(&format!("{worktree}/sum.sh"), format!("{}\n", VERSIONS[1]));
    hand_in("I mended it.").success();
    assert_eq!(
        world.flow_stages()[7..],
        [
            "fix 2 claude (host) done",
            "verify relay passed",
            "review other APPROVE"
        ]
    );
}
