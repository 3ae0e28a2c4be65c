//! Claude's ordinary Agent calls, in each of their forms, are served by the external model.

use std::sync::{Arc, Barrier};

use serde_json::{Value, json};
use test_support::{Reply, Request, text, tool};

use crate::support::*;

fn read_call(world: &World, file: &str) -> Value {
    tool("Read", json!({ "file_path": world.path(file) }))
}

fn no_subagent_ran_on_claude(world: &World) -> bool {
    !world
        .claude
        .requests()
        .iter()
        .any(|request| request.is_from_subagent())
}

#[test]
fn a_delegation_costs_claude_two_requests_and_the_endpoint_serves_the_rest() {
    let world = World::new();
    world.write("project/notes.txt", "The port is 8443.");
    world
        .claude
        .play([delegate("Explore", "Find the port."), Reply::say("Done.")]);
    world.worker.play([
        Reply::Blocks(vec![read_call(&world, "project/notes.txt")]),
        Reply::say("It is 8443."),
    ]);

    let session = world.converse(["--permission-mode=default"]);

    assert_eq!(world.claude.requests().len(), 2);
    assert_eq!(world.worker.requests().len(), 2);
    assert!(no_subagent_ran_on_claude(&world));
    assert_has(&last(&world.claude).results()[0], "It is 8443.");
    let request = last(&world.worker);
    assert_has(&request.results()[0], "The port is 8443.");
    assert_eq!(request.model(), "cheap-1");
    assert_eq!(
        request.header("authorization"),
        Some(&*format!("Bearer {KEY}"))
    );
    assert_eq!(session.notices(), "Explore runs on relay/cheap");
}

#[test]
fn a_runs_log_says_why_it_went_to_its_model() {
    let world = World::new();
    world.delegation("Explore");

    let runs = world.runs();
    let log = world
        .relay(["logs", runs[0]["id"].as_str().unwrap()])
        .success()
        .stdout;

    assert_has(&log, "Explore goes to cheap (cheap-1 at 127.0.0.1");
    assert_has(
        &log,
        "because `preferences.default` serves every other agent",
    );
}

#[test]
fn the_log_says_once_why_an_agent_stayed_on_claude() {
    for (config, reason) in [
        (
            "passthrough: [Explore]",
            "because it is on the passthrough list",
        ),
        (
            "agents: { Explore: { model: chaep } }",
            "no model named `chaep`",
        ),
    ] {
        let world = World::new();
        world.configure(config);
        world.open_delegation();

        let log = world.relay(["logs"]).success().stdout;

        let lines: Vec<_> = log
            .lines()
            .filter(|line| line.contains("caller="))
            .collect();
        assert_eq!(lines.len(), 1, "{log}");
        assert_has(lines[0], "Explore");
        assert_has(lines[0], "Claude");
        assert_has(lines[0], reason);
    }
}

#[test]
fn the_endpoint_gets_plain_requests_that_extend_one_another() {
    let world = World::new();
    let thought =
        json!({ "type": "thinking", "thinking": "Let me look.", "signature": "their-signature" });
    let unsigned = json!({ "type": "thinking", "thinking": "And again.", "signature": "" });
    world.worker.play([
        Reply::Blocks(vec![
            thought.clone(),
            tool(
                "ToolSearch",
                json!({ "query": "select:CronList", "max_results": 1 }),
            ),
        ]),
        Reply::Blocks(vec![unsigned.clone(), tool("CronList", json!({}))]),
        bash("echo hello"),
        Reply::say("Finished."),
    ]);

    assert_has(world.delegation("general-purpose"), "Finished.");

    let requests = world.worker.requests();
    let list = |request: &Request, field: &str| request.body[field].as_array().unwrap().clone();
    for [earlier, later] in requests.array_windows() {
        for field in ["system", "tools", "messages"] {
            assert!(
                list(later, field).starts_with(&list(earlier, field)),
                "{field}"
            );
        }
    }
    let request = &requests[3];
    let fields: Vec<_> = request.body.as_object().unwrap().keys().collect();
    assert_eq!(
        fields,
        [
            "model",
            "max_tokens",
            "stream",
            "tools",
            "system",
            "messages"
        ]
    );
    for own in [
        "\"role\":\"system\"",
        "defer_loading",
        "tool_reference",
        "cache_control",
        "billing-header",
        "Placeholder",
    ] {
        assert_lacks(&request.raw, own);
    }
    assert_eq!(request.header("anthropic-beta"), None);
    assert_has(request.task(), "Primary working directory");
    assert_eq!(request.tools().last(), Some(&"CronList"));
    assert_has(&request.results()[1], "No scheduled");
    assert_eq!(
        [1, 3].map(|at| &request.body["messages"][at]["content"][0]),
        [&thought, &unsigned]
    );
}

#[test]
fn parallel_agents_run_at_once_through_one_gateway() {
    let world = World::new();
    let calls = (0..4).map(|number| agent("Explore", &format!("Task {number}."), Value::Null));
    world
        .claude
        .play([Reply::Blocks(calls.collect()), Reply::say("Done.")]);
    let all_here = Arc::new(Barrier::new(4));
    world.worker.script(move |request| {
        all_here.wait();
        Reply::say(&format!(
            "Answer to {}",
            request
                .task()
                .lines()
                .find(|line| line.starts_with("Task"))
                .unwrap()
        ))
    });

    let mut session = Session::start(&world, []);
    session.turn("Go on.");

    for (number, result) in last(&world.claude).results().iter().enumerate() {
        assert_has(result, &format!("Answer to Task {number}."));
    }
    assert_eq!(world.worker.requests().len(), 4);
    assert_eq!(world.pids("gateway --for-mod").len(), 1);
}

#[test]
fn a_background_agent_reports_when_it_is_done() {
    let world = World::new();
    let call = agent(
        "general-purpose",
        "Work quietly.",
        json!({ "run_in_background": true }),
    );
    world
        .claude
        .play([Reply::Blocks(vec![call]), Reply::say("Waiting.")]);

    world.converse([]);

    assert!(last(&world.claude).mentions("The worker's answer."));
    assert!(no_subagent_ran_on_claude(&world));
}

#[test]
fn a_follow_up_continues_on_the_same_model_with_the_same_limits() {
    let world = World::new();
    world.configure("agents: { general-purpose: { model: cheap, tools: Read } }");
    let call = agent(
        "general-purpose",
        "First question.",
        json!({ "name": "helper" }),
    );
    let follow_up = json!({ "to": "helper", "message": "Second question.", "summary": "more" });
    world.claude.play([
        Reply::Blocks(vec![call]),
        Reply::say("Asked."),
        Reply::call(
            "ToolSearch",
            json!({ "query": "select:SendMessage", "max_results": 1 }),
        ),
        Reply::call("SendMessage", follow_up),
        Reply::say("Waiting."),
    ]);
    let thought =
        json!({ "type": "thinking", "thinking": "An early thought.", "signature": "theirs" });
    world.worker.play([
        Reply::Blocks(vec![thought, text("First answer.")]),
        bash("echo out"),
        Reply::say("Second answer."),
    ]);

    // In a later process, so that nothing is left in the mod's memory.
    let first = world.converse([]);
    world.converse(["--resume", first.id()]);

    let request = last(&world.worker);
    for part in ["An early thought.", "First answer.", "Second question."] {
        assert!(request.mentions(part), "{part}");
    }
    assert_has(
        &request.results()[0],
        "did not offer Bash for this call, so it was not run",
    );
    assert!(last(&world.claude).mentions("Second answer."));
    assert!(no_subagent_ran_on_claude(&world));
}

#[test]
fn a_nested_agent_is_routed_by_its_own_type() {
    let world = World::new();
    world.configure("agents: { Explore: { model: other } }\npassthrough: [Plan]");
    world.claude.script(
        |request| match (request.is_from_subagent(), request.turn()) {
            (true, _) => Reply::say("Claude's plan."),
            (false, 0) => delegate("general-purpose", "Lead."),
            (false, _) => Reply::say("Done."),
        },
    );
    world
        .worker
        .script(|request| match (request.model(), request.turn()) {
            ("cheap-1", 0) => Reply::Blocks(
                ["Explore", "Plan"]
                    .map(|kind| agent(kind, kind, Value::Null))
                    .into(),
            ),
            ("cheap-1", _) => Reply::say(&request.results().join("\n")),
            _ => Reply::say("The other model's finding."),
        });

    world.converse([]);

    let report = &last(&world.claude).results()[0];
    assert_has(report, "The other model's finding.");
    assert_has(report, "Claude's plan.");
    assert!(
        world
            .claude
            .requests()
            .iter()
            .all(|request| request.model().starts_with("claude-"))
    );
}

#[test]
fn a_worktree_agent_works_and_searches_in_its_own_copy() {
    let world = World::new();
    world.make_repository();
    world.configure("agents: { general-purpose: { model: cheap, tools: 'Write, Grep' } }");
    let call = agent(
        "general-purpose",
        "Add a file.",
        json!({ "isolation": "worktree" }),
    );
    world
        .claude
        .play([Reply::Blocks(vec![call]), Reply::say("Done.")]);
    world.worker.play([
        Reply::call(
            "Write",
            json!({ "file_path": "new.txt", "content": "a needle" }),
        ),
        Reply::call("Grep", json!({ "pattern": "needle" })),
        Reply::say("Added."),
    ]);

    world.converse(["--permission-mode=acceptEdits"]);

    let found = &last(&world.worker).results()[1];
    assert_has(found, "/.claude/worktrees/");
    assert_eq!(std::fs::read_to_string(found).unwrap(), "a needle");
    assert!(!world.path("project/new.txt").exists());
}

#[test]
fn a_nested_agent_can_be_the_first_to_need_the_search_tools() {
    let world = World::new();
    world.configure("agents: { Explore: { model: other, tools: Glob } }");
    world
        .worker
        .script(|request| match (request.model(), request.turn()) {
            ("cheap-1", 0) => delegate("Explore", "Look."),
            _ => Reply::say(&format!("I have {:?}.", request.tools())),
        });

    world.delegation("general-purpose");

    assert_has(&last(&world.worker).results()[0], r#"I have ["Glob"]."#);
}

#[test]
fn a_workflows_agents_are_relayed_within_their_limits() {
    let world = World::new();
    world.configure("agents: { Explore: { model: other, tools: Glob } }");
    let script = "export const meta = { name: 'pair', description: 'Two agents' }\n\
                  return [await agent('One.'), await agent('Two.', { agentType: 'Explore' })]";
    world.claude.play([
        Reply::call("Workflow", json!({ "script": script })),
        Reply::say("Waiting."),
    ]);
    world
        .worker
        .script(|request| Reply::say(&format!("From {}.", request.model())));

    world.converse(["--allowedTools=Workflow"]);

    for answer in ["From cheap-1.", "From other-1."] {
        assert!(last(&world.claude).mentions(answer), "{answer}");
    }
    assert_eq!(last(&world.worker).tools(), ["Glob"]);
    assert!(no_subagent_ran_on_claude(&world));
}

#[test]
fn a_teammate_stays_on_claude_and_its_own_subagent_is_relayed() {
    let mut world = World::new();
    world
        .scratch
        .set("CLAUDE_CODE_EXPERIMENTAL_AGENT_TEAMS", "1");
    world.claude.script(|request| {
        match (request.task().contains("Be a teammate."), request.turn()) {
            (true, 0) => delegate("Explore", "Look for the teammate."),
            (false, 0) => Reply::call(
                "Agent",
                json!({ "description": "a teammate", "prompt": "Be a teammate.", "name": "ally" }),
            ),
            _ => Reply::say("Done."),
        }
    });

    let _terminal = Terminal::claude(
        &mut world,
        ["--permission-mode=default", "--teammate-mode=in-process"],
    );

    let has_the_answer = |request: &Arc<Request>| {
        request.is_from_subagent() && request.mentions("The worker's answer.")
    };
    wait_until("the teammate reads the answer", || {
        world.claude.requests().iter().any(has_the_answer)
    });
    let teammate = world
        .claude
        .requests()
        .into_iter()
        .find(has_the_answer)
        .unwrap();
    assert_has(teammate.task(), "<teammate-message");
    assert!(
        world
            .worker
            .requests()
            .iter()
            .all(|request| request.task().contains("Look for the teammate."))
    );
}

#[test]
fn a_custom_agent_keeps_its_instructions_and_one_that_names_opus_stays_on_claude() {
    let world = World::new();
    let file = |name, setting| {
        format!("---\nname: {name}\ndescription: An agent\n{setting}\n---\nSpeak like a {name}.")
    };
    world.write(
        "project/.claude/agents/team/a.md",
        file("librarian", "tools: Read"),
    );
    world.write("home/.claude/agents/b.md", file("judge", "model: opus"));
    world.claude.script(
        |request| match (request.is_from_subagent(), request.turn()) {
            (false, 0) => Reply::Blocks(
                ["librarian", "judge"]
                    .map(|kind| agent(kind, "Speak.", Value::Null))
                    .into(),
            ),
            _ => Reply::say("Claude's words."),
        },
    );

    world.converse([]);

    let [request] = &world.worker.requests()[..] else {
        panic!("one agent is relayed")
    };
    assert!(request.mentions("Speak like a librarian."));
    assert_eq!(request.tools(), ["Read"]);
    assert_has(&last(&world.claude).results()[1], "Claude's words.");
}

#[test]
fn a_permission_prompt_reaches_the_user_who_decides() {
    let world = World::new();
    world.claude.play([
        delegate("general-purpose", "Make files."),
        Reply::say("Done."),
    ]);
    world.worker.play([
        bash("touch yes.txt"),
        bash("touch no.txt"),
        Reply::say("Tried both."),
    ]);

    let mut session = Session::start(&world, [PROMPTS, "--permission-mode=default"]);
    session.say("Go on.");
    assert_eq!(
        session.answer_prompt("allow")["input"]["command"],
        "touch yes.txt"
    );
    assert_eq!(
        session.answer_prompt("deny")["input"]["command"],
        "touch no.txt"
    );
    session.wait_for("result");

    assert!(world.path("project/yes.txt").exists());
    assert!(!world.path("project/no.txt").exists());
}

#[test]
fn a_stateful_mcp_server_sees_the_subagent_on_the_parents_connection() {
    let world = World::new();
    world.write("counter.sh", include_str!("support/counter.sh"));
    let counter = json!({ "command": "sh", "args": [world.path("counter.sh")] });
    let servers = json!({ "mcpServers": { "counter": counter } });
    let load = || {
        Reply::call(
            "ToolSearch",
            json!({ "query": "select:mcp__counter__next", "max_results": 1 }),
        )
    };
    let count = || Reply::call("mcp__counter__next", json!({}));
    world.claude.play([
        load(),
        count(),
        delegate("general-purpose", "Count."),
        count(),
        Reply::say("Done."),
    ]);
    world.worker.play([load(), count(), Reply::say("Counted.")]);

    world.converse([
        "--allowedTools=mcp__counter",
        &format!("--mcp-config={servers}"),
    ]);

    let parent = last(&world.claude).results();
    let worker = last(&world.worker).results();
    assert_eq!(
        [&parent[1], &worker[1], &parent[3]],
        ["call 1", "call 2", "call 3"]
    );
}

#[test]
fn an_agent_limited_to_reading_can_search_and_nothing_else() {
    let world = World::new();
    world.configure("agents: { explore: { model: cheap, tools: 'Read,Glob,Grep' } }");
    world.settings(json!({ "permissions": { "allow": ["Bash"], "deny": ["Read(**/.env)"] } }));
    world.write("project/src/main.rs", "fn needle() {}\n");
    world.write("project/.env", "needle=private\n");
    world.write("home/outside.txt", "needle outside\n");
    world.worker.play([
        Reply::Blocks(vec![
            tool("Glob", json!({ "pattern": "*.rs" })),
            tool(
                "Grep",
                json!({ "pattern": "needle", "output_mode": "content" }),
            ),
            tool(
                "Grep",
                json!({ "pattern": "needle", "path": world.path("home") }),
            ),
            tool("Grep", json!({ "pattern": "(" })),
            tool("Bash", json!({ "command": "touch made.txt" })),
        ]),
        Reply::say("Searched."),
    ]);

    assert_has(world.delegation("Explore"), "Searched.");

    let request = last(&world.worker);
    let main_rs = world.path("project/src/main.rs").display().to_string();
    assert_eq!(request.tools(), ["Read", "Glob", "Grep"]);
    let results = request.results();
    assert_eq!(
        results[..2],
        [main_rs.clone(), format!("{main_rs}:1:fn needle() {{}}")]
    );
    assert_has(&results[2], "haven't granted");
    assert_has(&results[3], "unclosed group");
    assert_has(
        &results[4],
        "did not offer Bash for this call, so it was not run",
    );
    assert!(!world.path("project/made.txt").exists());
    assert!(!world.claude.requests()[0].mentions("mcp__task-relay"));
}

#[test]
fn a_bare_agent_has_a_lean_context_and_still_meets_the_users_guard() {
    let world = World::new();
    world.make_repository();
    world.write("project/CLAUDE.md", "A long house style.");
    let hook = json!({ "type": "command", "command": "echo Guarded. >&2; exit 2" });
    let guard = json!([{ "matcher": "Bash", "hooks": [hook] }]);
    world.settings(json!({ "hooks": { "PreToolUse": guard } }));
    world.worker.play([bash("ls"), Reply::say("Stopped.")]);
    let has_context =
        || ["A long house style.", "gitStatus"].map(|part| last(&world.worker).mentions(part));

    world.delegation("general-purpose");
    assert_eq!(has_context(), [true, true]);

    world.configure("agents: { general-purpose: { model: cheap, bare: true } }");
    world.delegation("general-purpose");
    assert_eq!(has_context(), [false, false]);
    assert_has(&last(&world.worker).results()[0], "Guarded.");
}

#[test]
fn a_config_edit_applies_to_the_next_agent_and_spares_the_running_one() {
    let world = World::new();
    world.claude.play([
        delegate("Explore", "One."),
        delegate("Explore", "Two."),
        Reply::say("Done."),
    ]);
    let path = world.path("home/.relay.yaml");
    let edited = world.config("", "").replace("cheap", "newer");
    world.worker.script(move |request| {
        std::fs::write(&path, &edited).unwrap();
        if request.turn() == 0 {
            bash("ls")
        } else {
            Reply::Blocks(vec![text("Looked.")])
        }
    });

    world.converse([]);

    let models: Vec<_> = world
        .worker
        .requests()
        .iter()
        .map(|request| request.model().to_owned())
        .collect();
    assert_eq!(models, ["cheap-1", "cheap-1", "newer-1", "newer-1"]);
}

#[test]
fn claude_finishes_the_work_of_a_model_that_was_added_in_mid_session() {
    for (is_added_later, model_on_claude) in [(false, "haiku"), (true, "opus")] {
        let world = World::new();
        let config = world.config("", "").replace("[cheap]", "[cheap, native]");
        let config = config.replace("cheap", "newer");
        if !is_added_later {
            world.write("home/.relay.yaml", &config);
        }
        world.worker.play([
            Reply::Blocks(vec![
                thought("A foreign thought.", "theirs"),
                tool("Bash", json!({ "command": "ls" })),
            ]),
            Reply::error(402, "insufficient balance"),
        ]);
        world.claude.script(
            |request| match (request.is_from_subagent(), request.turn()) {
                (true, _) if request.mentions("A foreign thought.") => Reply::error(
                    400,
                    "messages.1.content.0: Invalid `signature` in `thinking` block",
                ),
                (true, _) => Reply::say(&format!("Finished on {}.", request.model())),
                (false, 1) => {
                    Reply::Blocks(vec![agent("Explore", "Look.", json!({ "model": "haiku" }))])
                }
                (false, _) => Reply::say("Done."),
            },
        );
        let mut session = Session::start(&world, ["--model=opus"]);
        session.turn("Hello.");

        world.write("home/.relay.yaml", &config);
        session.turn("Go on.");

        let report = &last(&world.claude).results()[0];
        assert_has(report, &format!("Finished on claude-{model_on_claude}"));
    }
}

#[test]
fn a_base_url_with_a_path_and_a_proxy_setting_do_not_get_in_the_way() {
    let mut world = World::new();
    let proxy = test_support::MockServer::start(|_| Reply::error(502, "the proxy")).unwrap();
    world.scratch.set(
        "ANTHROPIC_BASE_URL",
        format!("{}/corporate", world.claude.url),
    );
    world.scratch.set("HTTP_PROXY", &proxy.url);
    world
        .scratch
        .set("NO_PROXY", world.claude.url.trim_start_matches("http://"));

    assert_has(world.delegation("Explore"), "The worker's answer.");
    assert!(proxy.requests().is_empty());
}
