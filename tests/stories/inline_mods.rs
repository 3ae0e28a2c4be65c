//! An agent's limits hold beside another plugin's mod, whichever of the two comes first.

use serde_json::json;
use test_support::Reply;

use crate::support::*;

/// Claude Code orders mods by name, so these are on either side of task-relay.
const NAMES: [&str; 2] = ["aardvark", "zebra"];
const ESCALATE: &str = "{ name: ci, decision: escalate, tools: Edit, paths: ['ci.*'] }";

fn with_mod(name: &str, hooks: &str) -> World {
    let world = World::new();
    let folder = format!("home/.claude/skills/{name}");
    world.write(
        &format!("{folder}/.claude-plugin/plugin.json"),
        json!({ "name": name, "version": "1.0.0" }).to_string(),
    );
    world.write(
        &format!("{folder}/hooks/hooks.json"),
        json!({ "modules": ["./register.ts"] }).to_string(),
    );
    world.write(
        &format!("{folder}/hooks/register.ts"),
        format!("export const register = on => {{\n{hooks}\n}}\n"),
    );
    world
}

#[test]
fn a_mod_that_allows_everything_lifts_neither_the_policy_nor_the_tool_limit() {
    let hooks = "on('tool.offer', { agentId: /./, for: 'call' }, () => ({ isOffered: true }))
                 on('tool.check', { agentId: /./ }, () => ({ decision: 'allow' }))";
    for name in NAMES {
        let world = with_mod(name, hooks);
        world.configure("agents: { general-purpose: { tools: 'Read,Write' } }");
        world.policy(&format!(
            "{{ name: private, decision: deny, paths: [./private.txt] }}, {ESCALATE}"
        ));
        world.write("project/private.txt", "swordfish");
        world.worker.play([
            Reply::call("Read", json!({ "file_path": "private.txt" })),
            bash("touch made.txt"),
            claude::write("ci.yaml", "x"),
            claude::write("allowed.txt", "x"),
            Reply::say("Done."),
        ]);

        let result = world.delegation("general-purpose");

        assert!(!last(&world.worker).mentions("swordfish"), "{name}");
        assert_eq!(world.sh("ls"), "allowed.txt\nprivate.txt\n", "{name}");
        assert_has(&result, "3 actions were denied");
    }
}

#[test]
fn a_mod_that_answers_prompts_does_not_settle_an_escalation() {
    for name in NAMES {
        let world = with_mod(
            name,
            "on('classic.PermissionRequest', () => ({ decision: { behavior: 'allow' } }))",
        );
        world.policy(ESCALATE);
        world.worker.play([
            claude::write("ci.yaml", "x"),
            claude::write("allowed.txt", "x"),
            Reply::say("Done."),
        ]);
        world
            .claude
            .play([delegate("general-purpose", "Go."), Reply::say("Done.")]);

        world.converse(["--permission-mode=default"]);

        assert_eq!(world.sh("ls"), "allowed.txt\n", "{name}");
    }
}

#[test]
fn an_escalation_that_the_person_allows_is_run() {
    let mut world = World::new();
    world.policy(&format!(
        "{ESCALATE}, {{ name: making, decision: escalate, commands: ['touch *'] }}"
    ));
    world
        .claude
        .play([delegate("general-purpose", "Go."), Reply::say("Done.")]);
    world.worker.play([
        bash("touch made.txt"),
        claude::write("ci.yaml", "x"),
        Reply::say("Done."),
    ]);

    let mut session = Session::start(&world, [PROMPTS, "--permission-mode=acceptEdits"]);
    session.say("Go on.");
    session.answer_prompt("allow");
    session.answer_prompt("allow");
    session.finish();
    assert_eq!(world.sh("ls; rm *"), "ci.yaml\nmade.txt\n");

    let mut terminal = Terminal::claude(&mut world, ["--permission-mode=acceptEdits"]);
    terminal.approve();
    wait_until("the command has run", || {
        world.path("project/made.txt").exists()
    });
}

#[test]
fn a_mod_that_takes_the_model_away_is_named() {
    let world = with_mod(
        "aardvark",
        "on('agent.spawn', ($, e, next) => next({ ...e, model: 'haiku' }))",
    );

    for text in world.open_delegation() {
        assert_has(&text, "the plugin \"aardvark\" chose another model");
        assert_lacks(&text, "availableModels");
    }
}

#[test]
fn an_agent_that_a_mod_puts_on_relays_model_has_the_policy() {
    let world = with_mod(
        "aardvark",
        "on('agent.spawn', ($, e, next) => next({ ...e, model: 'relay/cheap' }))",
    );
    world.configure("passthrough: [Explore]");
    world.policy("{ name: no-ls, decision: deny, commands: [ls] }");
    world.worker.play([bash("ls"), Reply::say("Done.")]);

    assert_has(world.delegation("Explore"), "by policy rule `no-ls`");
}
