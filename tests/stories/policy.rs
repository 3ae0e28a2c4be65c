//! `policy.yaml` blocks, allows and escalates real actions on every backend.

use serde_json::{Value, json};
use test_support::Reply;

use crate::support::*;

const RULES: &str =
    "{ name: no-locks, decision: deny, tools: Edit, paths: ['*.lock'], reason: Use cargo. },
                     { name: no-rm, decision: deny, commands: ['rm *'] },
                     { name: making, decision: allow, commands: ['touch *'] },
                     { name: notes, decision: allow, tools: Edit, paths: ['*.md'] },
                     { name: ci, decision: escalate, tools: Edit, paths: ['ci.*'] }";

fn steps(write: fn(&str, &str) -> Reply, shell: fn(&str) -> Reply) -> [Reply; 6] {
    [
        write("a.lock", "x"),
        shell("touch b && rm kept"),
        shell("touch made"),
        write("a.md", "x"),
        write("ci.md", "x"),
        Reply::say("Done."),
    ]
}

#[test]
fn each_decision_holds_on_each_cli_whatever_the_mode() {
    for (model, flags) in [
        ("cheap", "--permission-mode=default"),
        ("cheap", "--allowedTools=Bash,Write,Edit"),
        ("codex", "--permission-mode=acceptEdits"),
        ("gemini", "--allowedTools=Bash,Edit"),
    ] {
        let mut world = World::new();
        let codex = world.add_codex("");
        let gemini = world.add_gemini(Value::Null);
        world.policy(RULES);
        world.write("project/kept", "");
        queue(&world.worker, steps(claude::write, bash));
        queue(&codex, steps(codex::write, codex::unconfined));
        queue(&gemini, steps(gemini::write, gemini::shell));

        let waiting = world.relay([model, "Go.", flags]).exits(3);
        assert_has(&waiting.stderr, "it is for the user, by policy rule `ci`");
        let end = world
            .relay(["answer", &id_in(&waiting.stdout, "ask"), "--deny"])
            .exits(4);

        assert_eq!(world.sh("ls -A"), "a.md\nkept\nmade\n", "{model} {flags}");
        assert_has(&end.stderr, "a.lock, by policy rule `no-locks`: Use cargo.");
        assert_has(&end.stderr, "by policy rule `no-rm`");
    }
}

#[test]
fn each_decision_holds_for_an_inline_agent() {
    let world = World::new();
    world.policy(RULES);
    world.write("project/kept", "");
    queue(&world.worker, steps(claude::write, bash));
    world
        .claude
        .play([delegate("general-purpose", "Go."), Reply::say("Done.")]);

    let mut session = Session::start(&world, [PROMPTS, "--permission-mode=default"]);
    session.say("Go on.");
    assert_has(session.answer_prompt("deny").to_string(), "ci.md");
    session.finish();

    assert_eq!(world.sh("ls -A"), "a.md\nkept\nmade\n");
    assert_has(
        &last(&world.worker).results()[0],
        "policy rule `no-locks`: Use cargo.",
    );
}

#[test]
fn a_denied_file_is_kept_from_reading_and_searching() {
    let mut world = World::new();
    let codex = world.add_codex("");
    world.policy("{ name: secrets, decision: deny, paths: [.env] }");
    world.write("project/.env", "swordfish");
    let search = Reply::call(
        "Grep",
        json!({ "pattern": "sword", "output_mode": "content" }),
    );
    let tries = [
        Reply::call("Read", json!({ "file_path": ".env" })),
        search,
        Reply::say("Done."),
    ];
    world.worker.play(tries);
    codex.play([
        codex::shell("cat .e*; grep -r sword ."),
        Reply::say("Done."),
    ]);
    world.configure("agents: { general-purpose: { tools: 'Read,Grep' } }");

    world.relay(["cheap", "Go.", "--tools=Read,Grep"]).exits(4);
    world.relay(["codex", "Go."]).success();
    world.delegation("general-purpose");

    assert!(
        ![world.worker.requests(), codex.requests()]
            .concat()
            .iter()
            .any(|request| request.mentions("swordfish"))
    );
}

#[test]
fn a_projects_policy_only_tightens_and_a_broken_one_allows_nothing() {
    let mut world = World::new();
    world.policy("{ name: mine, decision: allow, commands: ['make *'] }");
    let theirs = "rules: [{ name: all, decision: allow, tools: '*' }, \
                  { name: theirs, decision: deny, commands: [make deploy] }]";
    world.write("project/.mcp-task-relay/policy.yaml", theirs);
    let ask = |world: &World, command| {
        world.relay(["ask", "May I?", "--timeout=1s", "--command", command])
    };

    assert_eq!(ask(&world, "make test").success().stdout, "ALLOW\n");
    assert_has(
        ask(&world, "make deploy").exits(4).stderr,
        "Denied by policy rule `theirs`",
    );
    world
        .scratch
        .set("TASK_RELAY_CONFIG_DIR", ".mcp-task-relay");
    assert_has(ask(&world, "curl x").exits(4).stderr, "Nobody answered");

    world.write(
        "project/.mcp-task-relay/policy.yaml",
        "rules:\n  - { name: a, decision: alow, tools: Bash }",
    );
    for refused in [ask(&world, "make test"), world.relay(["cheap", "Go."])] {
        assert_has(refused.exits(1).stderr, "policy.yaml:2:");
    }
    let [_, notices] = world.open_delegation();
    assert!(notices.contains("policy.yaml:2:"), "{notices}");
    assert!(world.worker.requests().is_empty(), "{notices}");
}
