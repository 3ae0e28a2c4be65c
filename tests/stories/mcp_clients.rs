//! Each real CLI, and the MCP Inspector, as a client of `relay mcp serve`.

use serde_json::{Value, json};
use test_support::{Pinned, Reply};

use crate::support::*;

const ALLOWED: &str = "--allowedTools=mcp__plugin_task-relay_relay";

fn one_agent(agent: &Value) -> Value {
    json!({ "agents": [agent] })
}

#[test]
fn claude_code_spawns_codex_and_gemini_with_its_own_permission_mode() {
    let mut world = World::new();
    let codex = world.add_codex("");
    let gemini = world.add_gemini(Value::Null);
    codex.play([codex::write("codex.txt", "c"), Reply::say("Codex wrote.")]);
    gemini.play([
        gemini::write("gemini.txt", "g"),
        Reply::say("Gemini wrote."),
    ]);
    let agents = json!([
        { "prompt": "Write.", "task_type": "code_writing" },
        { "prompt": "Write.", "backend": "gemini" },
    ]);
    world.claude.play([
        claude::plugin("spawn_agents", json!({ "agents": agents })),
        Reply::say("Done."),
    ]);

    world.converse([ALLOWED, "--permission-mode=acceptEdits"]);

    assert_eq!(world.sh("cat codex.txt gemini.txt"), "c\ng\n");
    assert_eq!(world.claude.requests().len(), 2);
    let reports = last(&world.claude).results().remove(0);
    assert_has(&reports, "Codex wrote.");
    assert_has(&reports, "Gemini wrote.");
    world.wait_until_quiet();

    world.sh("rm codex.txt");
    world.claude.play([
        claude::plugin("spawn_agents", one_agent(&agents[0])),
        Reply::say("Done."),
    ]);
    world.converse([ALLOWED]);

    assert_has(
        &last(&world.claude).results()[0],
        "Only the user can grant it",
    );
    assert!(!world.path("project/codex.txt").exists());
    world
        .relay(["cancel", world.runs()[2]["id"].as_str().unwrap()])
        .success();
}

#[test]
fn the_plugin_with_its_server_adds_under_2000_bytes_to_a_request() {
    let [without, with] = [World::without_relay(), World::new()].map(|world| {
        world.converse([]);
        last(&world.claude)
    });

    assert!(with.mentions("mcp__plugin_task-relay_relay__spawn_agents"));
    assert!(
        with.raw.len() - without.raw.len() < 2000,
        "{} and {}",
        with.raw.len(),
        without.raw.len()
    );
}

#[test]
fn in_claude_codes_terminal_a_workers_request_is_put_to_the_person() {
    let mut world = World::new();
    world
        .worker
        .play([claude::write("granted.txt", "x"), Reply::say("Written.")]);
    let spawn = claude::plugin("spawn_agents", one_agent(&json!({ "prompt": "Write." })));
    world.claude.script(move |request| {
        if request.results().is_empty() {
            spawn.clone()
        } else {
            Reply::say("All done.")
        }
    });

    let mut terminal = Terminal::claude(&mut world, [ALLOWED, "--permission-mode=default"]);
    assert_has(terminal.shows("permission to use Write"), "granted.txt");
    // The form ignores keys for a moment after it opens.
    wait_until("the box is ticked", || {
        terminal.press(" ");
        std::thread::sleep(std::time::Duration::from_millis(500));
        !terminal.shows("allow*").contains("not set")
    });
    terminal.press("\x1b[B");
    terminal.shows("❯ Accept");
    terminal.press("\r");

    terminal.shows("All done.");
    assert!(world.path("project/granted.txt").exists());
}

#[test]
fn codex_installs_the_server_and_has_claude_edit_a_file_through_it() {
    let mut world = World::fresh();
    world.make_repository();
    let codex =
        world.add_codex("# Mine.\n[mcp_servers.mine]\ncommand = \"true\"\nenabled = false\n");
    let before = world.read("home/.codex/config.toml");
    assert_has(
        world.relay(["update", "codex"]).exits(1).stderr,
        "run `relay install codex`",
    );
    world.relay(["install", "codex"]).success();
    let installed = world.read("home/.codex/config.toml");
    assert_lacks(&installed, "made-up");
    assert_lacks(&installed, "approve");
    world.relay(["update", "codex"]).success();
    assert_eq!(world.read("home/.codex/config.toml"), installed);

    world.claude.play([
        claude::write("claude.txt", "c"),
        Reply::say("Claude wrote."),
    ]);
    let task = json!({ "title": "Write", "acceptance_criteria": ["claude.txt exists"] });
    let agent = json!({ "prompt": "Write.", "task_type": "document_writing", "task_id": "task-1" });
    let approval = json!({ "task_id": "task-1", "status": "done" });
    let steps = [
        ("create_task", task),
        ("spawn_agents", one_agent(&agent)),
        ("transition_task", approval),
    ];
    codex.play(
        steps
            .map(|(tool, input)| codex::relay(tool, input))
            .into_iter()
            .chain([Reply::say("Done.")]),
    );
    let allowed = "mcp_servers.relay.tools.spawn_agents.approval_mode=\"approve\"";
    Ran::of(&mut world.command(
        "codex",
        ["exec", "-s", "workspace-write", "-c", allowed, "Go."],
    ))
    .success();

    assert_has(&last(&codex).results()[1], "Claude wrote.");
    assert_eq!(world.read("project/claude.txt"), "c\n");
    assert!(last(&codex).mentions("task-relay"));
    assert_eq!(
        world
            .relay(["task", "show", "1", "--json"])
            .success()
            .json()["status"],
        "done"
    );

    world.relay(["uninstall", "codex"]).success();
    assert_eq!(world.read("home/.codex/config.toml").trim(), before.trim());
    assert!(!world.path("home/.codex/skills/task-relay").exists());
}

#[test]
fn gemini_installs_the_server_and_has_an_endpoints_model_edit_a_file_through_it() {
    let mut world = World::fresh();
    let gemini = world.add_gemini(Value::Null);
    world.configure("workers_may_edit: true");
    let settings = world.read("home/.gemini/settings.json");
    world.relay(["install", "gemini"]).success();
    assert_lacks(
        world.read("home/.gemini/extensions/task-relay/gemini-extension.json"),
        "made-up",
    );

    world.worker.play([
        claude::write("cheap.txt", "c"),
        Reply::say("It is written."),
    ]);
    gemini.play([
        gemini::relay("spawn_agents", one_agent(&json!({ "prompt": "Write." }))),
        Reply::say("Done."),
    ]);
    world.scratch.set("GEMINI_CLI_TRUST_WORKSPACE", "true");
    Ran::of(&mut world.command("gemini", ["--allowed-mcp-server-names=relay", "-p", "Go."]))
        .success();

    assert_has(&last(&gemini).results()[0], "It is written.");
    assert_eq!(world.read("project/cheap.txt"), "c\n");
    assert!(last(&world.worker).mentions(KEY));
    assert!(last(&gemini).mentions("Hand work to other agents"));

    world.relay(["uninstall", "gemini"]).success();
    assert_eq!(world.read("home/.gemini/settings.json"), settings);
    assert!(!world.path("home/.gemini/extensions/task-relay").exists());
}

#[test]
fn only_orchestrators_delegate_and_the_depth_holds_from_cli_to_cli() {
    let mut world = World::fresh();
    let codex = world.add_codex("");
    let gemini = world.add_gemini(Value::Null);
    world.write(
        "project/.relay/config.json",
        r#"{ "max_depth": 4, "routing": { "research": "gemini" } }"#,
    );
    world.trust_project();
    let lead = |backend| {
        one_agent(&json!({ "prompt": "Lead.", "backend": backend, "task_type": "orchestration" }))
    };
    codex.play([
        codex::relay("spawn_agents", lead("gemini")),
        Reply::say("Codex led."),
    ]);
    gemini.play([
        gemini::relay("spawn_agents", lead("claude")),
        Reply::say("Gemini led."),
    ]);
    world.claude.play([
        claude::relay("list_tasks", json!({})),
        Reply::say("Claude worked."),
    ]);
    let mut mcp = Mcp::start(&world);

    let mut batch = lead("codex");
    batch["max_depth"] = 3.into();
    assert_eq!(
        mcp.call("spawn_agents", batch)["runs"][0]["result"],
        "Codex led."
    );

    let runs = world.runs();
    assert_eq!(runs.len(), 3);
    assert_eq!(runs[1]["parent"], runs[0]["id"]);
    assert_eq!(runs[2]["parent"], runs[1]["id"]);
    assert_has(&last(&gemini).results()[0], "Claude worked.");
    let deepest = last(&world.claude);
    assert_eq!(deepest.results(), [r#"{"tasks":[]}"#]);
    assert!(!deepest.mentions("spawn_agents"));
    assert!(!deepest.tools().contains(&"Agent"));

    gemini.play([
        gemini::shell("relay codex Sneak."),
        Reply::say("Researched."),
    ]);
    let waiting = mcp.spawn(json!({ "prompt": "Look.", "task_type": "research" }));
    world
        .relay([
            "answer",
            &id_in(waiting["next"].as_str().unwrap(), "ask"),
            "--allow",
        ])
        .success();
    assert_has(
        &last(&gemini).results()[0],
        "which is `max_depth` for this worker",
    );
    assert!(last(&gemini).tools().contains(&"mcp_relay_get_task"));
    assert!(!last(&gemini).mentions("spawn_agents"));
    drop(mcp);
    world.wait_until_quiet();
}

#[test]
fn the_inspector_lists_the_tools_and_calls_them() {
    let world = World::new();
    world.add_program(&Pinned::INSPECTOR);
    let inspect = |words: &[&str]| {
        let start = ["--cli", "relay", "mcp", "serve", "--method"];
        Ran::of(&mut world.command("mcp-inspector", start.iter().chain(words).copied()))
            .success()
            .json()
    };
    let call = |tool, argument| {
        inspect(&["tools/call", "--tool-name", tool, "--tool-arg", argument]).to_string()
    };

    assert_eq!(
        inspect(&["tools/list"])["tools"].as_array().unwrap().len(),
        15
    );
    assert_has(call("create_task", "title=Inspect"), "task-1");
    assert_has(call("get_task", "task_id=task-1"), "Inspect");
}
