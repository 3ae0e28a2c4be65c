//! The PreToolUse hook: delegation when the mod does not have the call.

use std::io::Write;

use serde_json::{Value, json};
use test_support::{Reply, tool};

use crate::support::*;

const ALLOW_RELAY: &str = "--allowedTools=Bash(relay *)";

/// Claude makes `call`, then runs each `relay` command that the last result ends with, as it is
/// told to.
fn obedient_claude(world: &World, call: Value) {
    world.claude.script(move |request| {
        let result = request.results().pop().unwrap_or_default();
        let quoted = result
            .rsplit_once("run `relay ")
            .and_then(|(_, rest)| Some(format!("relay {}", rest.split_once('`')?.0)));
        let command = result
            .lines()
            .find(|line| line.contains("relay run --call"))
            .map(str::to_owned)
            .or(quoted);
        match (request.turn(), command) {
            _ if request.is_from_subagent() => Reply::say("Claude's words."),
            (0, _) => Reply::Cleared(vec![call.clone()]),
            (_, Some(command)) => {
                let mut input = json!({ "command": command });
                if result.contains("with run_in_background") {
                    input["run_in_background"] = true.into();
                }
                Reply::Cleared(vec![tool("Bash", input)])
            }
            (_, None) => Reply::say("Done."),
        }
    });
}

fn write_call() -> Reply {
    Reply::call(
        "Write",
        json!({ "file_path": "made.txt", "content": "made" }),
    )
}

#[test]
fn with_mods_off_a_delegation_costs_one_more_request_and_one_short_command() {
    let world = World::without_mods();
    world.configure("agents: { Explore: { model: other, tools: 'Read,Glob,Grep,Edit' } }");
    let task = format!("Find $(touch made) 'it'. {}", "Much detail. ".repeat(1000));
    obedient_claude(&world, agent("Explore", &task, Value::Null));

    world.converse([ALLOW_RELAY]);

    let results = last(&world.claude).results();
    assert!(results[0].len() < 220);
    assert!(results[0].ends_with(&format!(
        "\nrelay run --call {}",
        id_in(&results[0], "call")
    )));
    assert_has(&results[1], "The worker's answer.");
    assert_eq!(world.claude.requests().len(), 3);
    let request = last(&world.worker);
    assert!(request.mentions(&task));
    assert!(request.mentions("Your job is to find things"));
    // Explore cannot edit, whatever the config lists.
    assert_eq!(
        (request.model(), request.tools()),
        ("other-1", vec!["Glob", "Grep", "Read", "mcp__relay__ask"])
    );
    assert_eq!(
        ["agent_type", "title"].map(|field| world.runs()[0][field].clone()),
        ["Explore", "a task"]
    );
    assert_has(
        world
            .relay(["run", "--call", &id_in(&results[0], "call")])
            .exits(1)
            .stderr,
        "not a waiting Agent call",
    );
}

#[test]
fn with_the_mod_on_only_process_mode_becomes_a_process_run() {
    let world = World::new();
    world.configure("agents: { Plan: { model: other, mode: process } }");

    for agent_type in ["Plan", "Explore"] {
        obedient_claude(&world, agent(agent_type, "Think.", Value::Null));
        world.converse([ALLOW_RELAY]);
        assert!(last(&world.claude).mentions("The worker's answer."));
    }

    assert_eq!(
        world
            .runs()
            .iter()
            .map(|run| &run["mode"])
            .collect::<Vec<_>>(),
        ["process", "inline"]
    );
}

#[test]
fn when_the_mod_cannot_see_requests_calls_become_process_runs() {
    let world = World::new();
    // As under an organization's guard: the mod loads, but no request reaches it.
    let path = "home/.claude/skills/task-relay/hooks/register.ts";
    world.write(
        path,
        world
            .read(path)
            .replace("'x-claude-code-agent-id': /./", "'x-never-sent': /./"),
    );
    world.claude.script(|request| match request.turn() {
        _ if request.model().starts_with("relay/") => Reply::error(404, "no such model"),
        0 | 1 => delegate("Explore", "Look."),
        2 => bash(request.results()[1].lines().last().unwrap()),
        _ => Reply::say("Done."),
    });

    let session = world.converse([ALLOW_RELAY]);

    let results = last(&world.claude).results();
    assert_has(session.notices(), "mods cannot see requests here");
    assert_has(&results[0], "make the call again");
    assert_has(&results[2], "The worker's answer.");
}

#[test]
fn the_run_keeps_a_custom_agents_instructions_and_limits() {
    let world = World::without_mods();
    world.write(
        "home/.claude/agents/a.md",
        "---\nname: librarian\ndescription: Reads\ntools: Read, mcp__counter__next\n---\nWhisper.",
    );
    world.write("counter.sh", include_str!("support/counter.sh"));
    world.remember(json!({
        "mcpServers": { "counter": { "command": "sh", "args": [world.path("counter.sh")] } },
    }));
    world.settings(json!({ "permissions": { "allow": ["mcp__counter"] } }));
    world.configure("agents: { librarian: { model: cheap, tools: 'Read, Bash' } }");
    obedient_claude(&world, agent("librarian", "Speak.", Value::Null));
    world.worker.play([
        Reply::call("mcp__counter__next", json!({})),
        Reply::say("Tried."),
    ]);

    world.converse([ALLOW_RELAY]);

    let request = last(&world.worker);
    assert!(request.mentions("Whisper."));
    assert!(!request.tools().contains(&"Bash"));
    assert_has(&request.results()[0], "may not use this tool");
}

#[test]
fn the_run_has_its_parents_permission_mode() {
    for (mode, may_edit) in [("default", false), ("acceptEdits", true), ("auto", true)] {
        let world = World::without_mods();
        world.configure("ask_timeout: 1");
        obedient_claude(&world, agent("general-purpose", "Write.", Value::Null));
        world.worker.play([write_call(), Reply::say("Tried.")]);

        world.converse([ALLOW_RELAY, "--permission-mode", mode]);

        world.wait_until_quiet();
        assert_eq!(
            (world.path("project/made.txt").exists(), world.runs().len()),
            (may_edit, 1),
            "{mode}"
        );
    }
}

#[test]
fn the_run_keeps_the_worktree_and_background_choices() {
    let world = World::without_mods();
    world.make_repository();
    obedient_claude(
        &world,
        agent(
            "general-purpose",
            "Write.",
            json!({ "isolation": "worktree", "run_in_background": true }),
        ),
    );
    world.worker.play([write_call(), Reply::say("Written.")]);

    let mut session = Session::start(&world, [ALLOW_RELAY, "--permission-mode=acceptEdits"]);
    session.turn("Go on.");
    session.wait_for("result");

    assert_has(&last(&world.claude).results()[1], "background");
    assert_eq!(
        world.sh("cat .claude/worktrees/*/made.txt; ls"),
        "madeREADME.md\n"
    );
}

#[test]
fn bashs_time_limit_and_output_cap_lose_nothing() {
    let mut world = World::without_mods();
    for (name, value) in [
        ("BASH_DEFAULT_TIMEOUT_MS", "4000"),
        // Without a background to move it to, Claude Code kills a command at its limit.
        ("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", "1"),
    ] {
        world.scratch.set(name, value);
    }
    let lines: Vec<_> = (0..5000).map(|number| format!("第 {number} 行.")).collect();
    world.worker.play([Reply::After(
        std::time::Duration::from_secs(5),
        Reply::say(&lines.join(" ")).into(),
    )]);
    obedient_claude(&world, agent("Explore", "Take long.", Value::Null));

    world.converse([ALLOW_RELAY]);

    let results = last(&world.claude).results();
    assert_has(&results[1], "still running");
    let pages = results
        .iter()
        .flat_map(|result| result.lines())
        .filter(|line| line.contains('行'));
    assert_eq!(
        pages.collect::<String>().replace(' ', ""),
        lines.concat().replace(' ', "")
    );
    assert_eq!(world.worker.requests().len(), 1);
}

#[test]
fn the_hook_is_no_way_around_a_rule_that_denies_the_agent() {
    let world = World::without_mods();
    world.settings(json!({ "permissions": { "deny": ["Agent(Explore)"] } }));
    obedient_claude(&world, agent("Explore", "Look.", Value::Null));

    world.converse([ALLOW_RELAY]);

    assert_has(
        &last(&world.claude).results()[0],
        "denied by permission rule",
    );
    assert!(world.worker.requests().is_empty());
}

#[test]
fn on_a_fault_of_its_own_the_call_goes_on_natively_with_a_notice() {
    let world = World::without_mods();
    obedient_claude(&world, agent("Explore", "Look.", Value::Null));
    world.write(
        "home/.local/state/task-relay/relay.db",
        "This was a database once. ".repeat(400),
    );

    world.converse([]);

    assert_has(&last(&world.claude).results()[0], "Claude's words.");
    assert!(last(&world.claude).mentions("[relay] not relayed: the store"));
}

#[test]
fn nothing_makes_the_hook_exit_with_the_code_that_blocks() {
    let world = World::new();
    for (args, input) in [
        (vec!["hook"], ""),
        (vec!["hook"], "{\"tool_name\": 1}"),
        (vec!["hook", "--from-a-later-plugin", "-h"], "["),
    ] {
        let mut hook = world.spawn(args);
        hook.stdin
            .take()
            .unwrap()
            .write_all(input.as_bytes())
            .unwrap();

        let output = Ran::from(hook.wait_with_output().unwrap()).success().json();

        assert_has(
            output["systemMessage"].to_string(),
            "not what Claude Code sends",
        );
        assert!(output["hookSpecificOutput"]["permissionDecision"].is_null());
    }
}
