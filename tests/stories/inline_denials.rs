//! A denied action makes an inline run incomplete, and Claude is told, whatever the worker claims.

use serde_json::{Value, json};
use test_support::{Reply, tool};

use crate::support::*;

fn read(path: &str) -> Reply {
    Reply::call("Read", json!({ "file_path": path }))
}

#[test]
fn each_kind_of_denial_is_recorded_and_told_in_one_line() {
    let world = World::new();
    world.configure("agents: { general-purpose: { tools: 'Read,Bash' } }");
    world.policy("{ name: no-rm, decision: deny, commands: ['rm *'] }");
    world.settings(json!({ "permissions": { "deny": ["Read(private.txt)", "Bash(curl *)"] } }));
    world.write("project/private.txt", "");
    let tries = [
        bash("npm test"),
        bash("rm x"),
        bash("curl x"),
        read("private.txt"),
        claude::write("new.txt", "x"),
    ];
    world
        .worker
        .play(tries.into_iter().chain([Reply::say("All tests pass.")]));

    let result = world.delegation("general-purpose");

    let denied = denied_actions(&world);
    assert_eq!(
        denied[..3],
        [
            "Bash: npm test",
            "Bash: rm x, by policy rule `no-rm`",
            "Bash: curl x"
        ]
    );
    assert!(denied[3].ends_with("private.txt"), "{denied:?}");
    assert!(denied[4].ends_with("new.txt"), "{denied:?}");
    assert_has(
        &result,
        &format!(
            "[relay] incomplete, since 5 actions were denied: {}",
            denied.join("; ")
        ),
    );
    assert_eq!(statuses(&world), ["incomplete"]);
}

#[test]
fn a_runs_log_has_each_ruling_with_what_made_it() {
    let world = World::new();
    world.configure("agents: { general-purpose: { tools: 'Read,Bash' } }");
    world.policy(
        "{ name: no-rm, decision: deny, commands: ['rm *'] }, \
         { name: touching, decision: allow, commands: ['touch *'] }",
    );
    world.settings(json!({ "permissions": { "deny": ["Bash(curl *)"] } }));
    world.worker.play([
        claude::write("new.txt", "x"),
        bash("rm x"),
        bash("touch x"),
        bash("curl x"),
        Reply::say("Tried."),
    ]);
    world.delegation("general-purpose");

    let runs = world.runs();
    let log = world
        .relay(["logs", runs[0]["id"].as_str().unwrap()])
        .success()
        .stdout;

    for ruling in [
        "Write: deny, by the agent's tool limit",
        "Bash: rm x: deny, by policy rule `no-rm`",
        "Bash: touch x: allow, by policy rule `touching`",
        "Bash: curl x: deny, by a rule of Claude Code's",
    ] {
        assert_has(&log, ruling);
    }
}

#[test]
fn a_tool_that_the_agents_definition_lacks_counts_as_denied() {
    let world = World::new();
    world
        .worker
        .play([claude::write("new.txt", "x"), Reply::say("Written.")]);

    assert_has(world.delegation("Explore"), "an action was denied: Write");
}

#[test]
fn a_call_that_fails_or_is_malformed_is_no_denial() {
    let world = World::new();
    world.settings(json!({ "permissions": { "allow": ["Bash"] } }));
    world.worker.play([
        bash("echo 'Permission to use Bash has been denied.'; exit 1"),
        read("missing.txt"),
        Reply::call("Read", json!({})),
        Reply::call("Reed", json!({})),
        Reply::call("Grep", json!({ "pattern": "x" })),
        Reply::say("Nothing there."),
    ]);

    assert_lacks(world.delegation("general-purpose"), "[relay]");
    assert_eq!(statuses(&world), ["completed"]);
}

#[test]
fn what_the_person_denies_counts_for_that_turn_only() {
    let world = World::new();
    world.claude.play([
        Reply::Blocks(vec![agent(
            "general-purpose",
            "Make files.",
            json!({ "name": "helper" }),
        )]),
        Reply::say("Done."),
        Reply::call(
            "SendMessage",
            json!({ "to": "helper", "message": "Sum up.", "summary": "more" }),
        ),
        Reply::say("Waiting."),
    ]);
    world.worker.play([
        bash("touch yes.txt"),
        bash("touch no.txt"),
        Reply::say("Made."),
        Reply::say("Summed up."),
    ]);

    let mut session = Session::start(&world, [PROMPTS, "--permission-mode=default"]);
    session.say("Go on.");
    session.answer_prompt("allow");
    session.answer_prompt("deny");
    session.wait_for("result");
    assert_has(
        &last(&world.claude).results()[0],
        "an action was denied: Bash: touch no.txt",
    );
    session.turn("Ask again.");

    wait_until("the second turn has ended", || {
        statuses(&world) == ["incomplete", "completed"]
    });
}

#[test]
fn claude_is_told_in_the_background_and_in_auto_mode() {
    for (mode, is_in_background) in [("default", true), ("auto", false), ("auto", true)] {
        let world = World::new();
        let call = agent(
            "general-purpose",
            "Test it.",
            json!({ "run_in_background": is_in_background }),
        );
        world.claude.script(
            move |request| match (request.tools().is_empty(), request.turn()) {
                (true, _) => Reply::say("<severity>0</severity>"),
                (false, 0) => Reply::Cleared(vec![call.clone()]),
                (false, _) => Reply::say("Done."),
            },
        );
        // In one answer, so that no request comes between the denial and the report.
        let mut calls: Vec<Value> = vec![tool("Bash", json!({ "command": "npm test" }))];
        if mode == "auto" {
            calls.push(tool(
                "SubagentHandback",
                json!({ "message": "All tests pass." }),
            ));
        }
        world
            .worker
            .play([Reply::Blocks(calls), Reply::say("All tests pass.")]);

        world.converse(["--permission-mode", mode]);

        let main = world
            .claude
            .requests()
            .into_iter()
            .rfind(|request| !request.tools().is_empty())
            .unwrap();
        let times_told = main
            .raw
            .matches("incomplete, since an action was denied: Bash: npm test")
            .count();
        assert_eq!(times_told, 1, "{mode} {is_in_background}");
        assert_eq!(
            statuses(&world),
            ["incomplete"],
            "{mode} {is_in_background}"
        );
    }
}
