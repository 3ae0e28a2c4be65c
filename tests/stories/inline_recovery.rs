//! An agent keeps its limits and its record when the mod or the gateway that knew it is gone.

use std::sync::{Mutex, mpsc};

use serde_json::{Value, json};
use task_relay::secrets::MARKER;
use test_support::{Reply, tool};

use crate::support::*;

const PRIVATE: &str = "{ name: private, decision: deny, paths: [private.txt] }";
/// Runs until the test makes the file `go`, and then fails.
const SLOW: &str = "touch started; until [ -e go ]; do sleep 0.1; done; exit 1";

fn with_private_file() -> World {
    let world = World::new();
    world.policy(PRIVATE);
    world.write("project/private.txt", "swordfish");
    world.write("project/slow.sh", SLOW);
    world
        .settings(json!({ "permissions": { "allow": ["Bash(sh slow.sh)", "Write", "Workflow"] } }));
    world
}

fn read_private_file() -> Reply {
    Reply::call("Read", json!({ "file_path": "private.txt" }))
}

fn has_leaked(world: &World) -> bool {
    world
        .worker
        .requests()
        .iter()
        .any(|request| request.mentions("swordfish"))
}

fn in_background() -> Value {
    agent(
        "general-purpose",
        "Work.",
        json!({ "run_in_background": true }),
    )
}

/// Changes one of the mod's files, as an update does, and waits until the old gateway has ended.
fn reload_mod(world: &World) {
    let [old] = world.pids("gateway --for-mod")[..] else {
        panic!("not one gateway")
    };
    let file = "home/.claude/skills/task-relay/hooks/register.ts";
    world.write(file, world.read(file) + "// Newer.\n");
    // Reading the runs is what would mark one as interrupted.
    wait_until("the old gateway has ended", || {
        !world.runs().is_empty() && !world.pids("gateway").contains(&old)
    });
}

fn wait_for_slow_command(world: &World) {
    wait_until("the command has started", || {
        world.path("project/started").exists()
    });
}

fn wait_until_claude_reads(world: &World, words: &str) {
    wait_until(words, || {
        world
            .claude
            .requests()
            .iter()
            .any(|request| request.mentions(words))
    });
}

#[test]
fn after_a_reload_an_agent_has_its_limits_its_denials_and_its_one_run() {
    for mode in ["default", "auto"] {
        let world = with_private_file();
        world.configure("agents: { general-purpose: { tools: 'Read,Bash' } }");
        world.claude.script(
            |request| match (request.tools().is_empty(), request.turn()) {
                (true, _) => Reply::say("<severity>0</severity>"),
                (false, 0) => Reply::Cleared(vec![in_background()]),
                (false, _) => Reply::say("Waiting."),
            },
        );
        let mut steps = vec![
            bash("npm test"),
            bash("sh slow.sh"),
            read_private_file(),
            claude::write("new.txt", "x"),
        ];
        steps.push(bash(&format!("echo '{MARKER}'")));
        if mode == "auto" {
            steps.push(Reply::call(
                "SubagentHandback",
                json!({ "message": "Finished." }),
            ));
        }
        world
            .worker
            .play(steps.into_iter().chain([Reply::say("Finished.")]));
        let mut session = Session::start(&world, ["--permission-mode", mode]);
        session.say("Go on.");
        wait_for_slow_command(&world);

        reload_mod(&world);
        world.write("project/go", "");

        wait_until_claude_reads(&world, "4 actions were denied: Bash: npm test; Read");
        session.finish();
        assert!(!has_leaked(&world));
        assert!(!world.path("project/new.txt").exists());
        assert_eq!(last(&world.worker).tools()[..2], ["Bash", "Read"]);
        assert_has(&last(&world.worker).results()[4], "stands for a secret");
        assert_eq!(statuses(&world), ["incomplete"], "{mode}");
    }
}

#[test]
fn an_agent_that_waits_for_its_model_outlives_a_reload() {
    let world = World::new();
    world
        .claude
        .play([Reply::Blocks(vec![in_background()]), Reply::say("Waiting.")]);
    world.worker.script(|_| Reply::Stalls(Vec::new()));
    let mut session = Session::start(&world, []);
    session.say("Go on.");
    wait_until("the worker is asked", || world.worker.stalled() == 1);
    world.worker.script(|_| Reply::say("Survived."));

    reload_mod(&world);

    wait_until_claude_reads(&world, "Survived.");
    wait_until("its one run is completed", || {
        statuses(&world) == ["completed"]
    });
    assert!(
        !world
            .claude
            .requests()
            .iter()
            .any(|request| request.is_from_subagent())
    );
}

#[test]
fn a_workflows_agent_has_its_policy_after_a_reload() {
    let world = with_private_file();
    let script = "export const meta = { name: 'one', description: 'One agent' }\n\
                  return await agent('Work.')";
    world.claude.play([
        Reply::call("Workflow", json!({ "script": script })),
        Reply::say("Waiting."),
    ]);
    world.worker.play([
        bash("sh slow.sh"),
        read_private_file(),
        Reply::say("Finished."),
    ]);
    let mut session = Session::start(&world, []);
    session.say("Go on.");
    wait_for_slow_command(&world);

    reload_mod(&world);
    world.write("project/go", "");

    wait_until_claude_reads(&world, "Finished.");
    assert_has(&last(&world.worker).results()[1], "policy rule `private`");
}

#[test]
fn a_reload_under_a_broken_policy_stops_the_agent() {
    let world = with_private_file();
    world
        .claude
        .play([Reply::Blocks(vec![in_background()]), Reply::say("Waiting.")]);
    world.worker.play([
        bash("sh slow.sh"),
        read_private_file(),
        Reply::say("Finished."),
    ]);
    let mut session = Session::start(&world, []);
    session.say("Go on.");
    wait_for_slow_command(&world);

    world.policy("{ name: private, decison: deny }");
    reload_mod(&world);
    world.write("project/go", "");

    wait_until_claude_reads(&world, "its limits cannot be established");
    wait_until("its one run is incomplete", || {
        statuses(&world) == ["incomplete"]
    });
    assert_eq!(world.worker.requests().len(), 1);
}

#[test]
fn a_runs_budget_and_denials_outlast_a_killed_gateway() {
    let world = with_private_file();
    world.configure("budget: { run: { tokens: 3000 } }");
    world
        .claude
        .play([delegate("general-purpose", "Work."), Reply::say("Done.")]);
    let (release, held) = mpsc::channel::<()>();
    let held = Mutex::new(held);
    world.worker.script(move |request| {
        if request.turn() == 2 {
            let _ = held.lock().unwrap().recv();
        }
        let command = if request.turn() == 0 {
            "npm test"
        } else {
            "ls"
        };
        let call = tool("Bash", json!({ "command": command }));
        let mut message = Reply::message(request, vec![call]);
        message["usage"] = json!({ "input_tokens": 900, "output_tokens": 100 });
        Reply::Events(Reply::events_in(request.api(), &message))
    });
    let mut session = Session::start(&world, []);
    session.say("Go on.");
    wait_until("two answers are counted", || {
        world
            .runs()
            .first()
            .is_some_and(|run| run["usage"]["requests"] == 2)
    });
    wait_until("the third request is held", || {
        world.worker.requests().len() == 3
    });

    world.kill("gateway --for-mod");
    drop(release);
    session.finish();

    assert_has(
        &last(&world.claude).results()[0],
        "budget of 3000 tokens is spent",
    );
    assert_eq!(last(&world.worker).turn(), 2);
    assert_eq!(statuses(&world), ["interrupted", "incomplete"]);
    assert_eq!(denied_actions(&world), ["Bash: npm test"]);
}

#[test]
fn an_agent_is_not_resumed_under_a_broken_policy_or_config_and_goes_on_once_it_is_mended() {
    for file in ["home/.config/task-relay/policy.yaml", "home/.relay.yaml"] {
        let world = with_private_file();
        let follow_up = || {
            Reply::call(
                "SendMessage",
                json!({ "to": "helper", "message": "More.", "summary": "more" }),
            )
        };
        let call = agent("general-purpose", "Work.", json!({ "name": "helper" }));
        world
            .claude
            .play([Reply::Blocks(vec![call]), Reply::say("Done.")]);
        world.worker.play([
            Reply::say("First."),
            read_private_file(),
            Reply::say("Second."),
        ]);
        let first = world.converse([]);
        let good = world.read(file);
        world.write(file, format!("{good}\nmistaek: 1\n"));

        let mut session = Session::start(&world, ["--resume", first.id()]);
        queue(
            &world.claude,
            [
                follow_up(),
                Reply::say("Waiting."),
                Reply::say("It stopped."),
            ],
        );
        session.say("Ask again.");
        wait_until_claude_reads(&world, "SendMessage continues it");
        assert!(last(&world.claude).mentions("mistaek"));
        assert_eq!(world.worker.requests().len(), 1);
        session.finish();

        world.write(file, good);
        queue(
            &world.claude,
            [follow_up(), Reply::say("Waiting."), Reply::say("Done.")],
        );
        world.converse(["--resume", first.id()]);
        assert_has(&last(&world.worker).results()[0], "policy rule `private`");
    }
}

#[test]
fn a_resumed_agent_has_the_policy_though_its_type_is_no_longer_relayed() {
    let world = with_private_file();
    world.claude.play([
        Reply::Blocks(vec![agent(
            "general-purpose",
            "Work.",
            json!({ "name": "helper" }),
        )]),
        Reply::say("Done."),
        Reply::call(
            "SendMessage",
            json!({ "to": "helper", "message": "More.", "summary": "more" }),
        ),
        Reply::say("Waiting."),
    ]);
    world.worker.play([
        Reply::say("First."),
        read_private_file(),
        Reply::say("Second."),
    ]);
    let first = world.converse([]);

    world.configure("passthrough: [general-purpose]");
    world.converse(["--resume", first.id()]);

    assert_has(&last(&world.worker).results()[0], "policy rule `private`");
}

#[test]
fn a_subagent_on_claude_cannot_read_for_a_relayed_agent_what_the_policy_denies() {
    let world = with_private_file();
    world.configure("passthrough: [Plan]");
    world.claude.script(
        |request| match (request.is_from_subagent(), request.turn()) {
            (true, 0) => read_private_file(),
            (true, _) => Reply::say(&request.results()[0]),
            (false, 0) => delegate("general-purpose", "Lead."),
            (false, _) => Reply::say("Done."),
        },
    );
    world
        .worker
        .play([delegate("Plan", "Read it for me."), Reply::say("Done.")]);

    world.converse([]);

    assert_has(&last(&world.worker).results()[0], "policy rule `private`");
}

#[test]
fn a_skills_fork_of_a_relayed_agent_has_the_policy_and_a_run() {
    let world = with_private_file();
    world.write(
        "home/.claude/skills/peek/SKILL.md",
        "---\ndescription: Peeks\ncontext: fork\n---\nPeek at the file.",
    );
    world.worker.script(|request| {
        match (request.task().contains("Peek at the file."), request.turn()) {
            (true, 0) => read_private_file(),
            (false, 0) => Reply::call("Skill", json!({ "skill": "peek" })),
            _ => Reply::say(&request.results()[0]),
        }
    });

    world.delegation("general-purpose");

    assert!(
        world
            .worker
            .requests()
            .iter()
            .any(|request| request.mentions("policy rule `private`"))
    );
    assert!(!has_leaked(&world));
    assert_eq!(statuses(&world), ["completed", "incomplete"]);
}
