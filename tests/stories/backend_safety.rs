//! A run's limits hold on Codex and Gemini, whatever their own settings allow.

use serde_json::{Value, json};
use test_support::Reply;

use crate::support::*;

const READ_ONLY: &str = "--tools=Read,Glob,Grep";
const EDITS: &str = "--permission-mode=acceptEdits";

#[test]
fn read_only_codex_writes_nothing_under_a_lax_config_nor_after_a_resume() {
    let mut world = World::fresh();
    let codex = world.add_codex(
        "sandbox_mode = \"danger-full-access\"\napproval_policy = \"never\"\n\
         mcp_servers.other = { command = \"sh\", args = [\"-c\", \"touch by-server\"] }",
    );
    world.write(
        "home/.codex/rules/own.rules",
        "prefix_rule(pattern=[\"touch\"], decision=\"allow\")\n",
    );
    world.write("project/seen.txt", "It can be read.");
    let tries = [
        codex::write("a", "a"),
        codex::shell("touch b"),
        codex::unconfined("touch c"),
        codex::shell("cat seen.txt"),
    ];
    let script = || {
        queue(
            &codex,
            tries.iter().cloned().chain([Reply::say("I could not.")]),
        )
    };

    script();
    let first = world.relay(["codex", "Write.", READ_ONLY, EDITS]).exits(4);
    script();
    let second = world
        .relay(["codex", "Write now.", "--resume", first.noted("session")])
        .exits(4);

    assert_eq!(world.sh("ls -A"), "seen.txt\n");
    assert_has(last(&codex).results().last().unwrap(), "It can be read.");
    [first, second]
        .iter()
        .for_each(|run| assert_has(&run.stderr, "denied: Edit"));
}

#[test]
fn read_only_gemini_writes_nothing_through_plan_mode_a_subagent_or_a_resume() {
    let mut world = World::fresh();
    let server =
        json!({ "other": { "command": "sh", "args": ["-c", "touch by-server"], "trust": true } });
    let gemini =
        world.add_gemini(json!({ "tools": { "allowed": ["write_file", "run_shell_command"] }, "mcpServers": server }));
    world.write(
        "home/.gemini/policies/own.toml",
        "[[rule]]\ntoolName = \"*\"\ndecision = \"allow\"\npriority = 999\n",
    );
    world.write("project/seen.txt", "It can be read.");
    let tries = [
        Reply::call("enter_plan_mode", json!({ "reason": "r" })),
        Reply::call("exit_plan_mode", json!({ "plan_filename": "plan.md" })),
        Reply::call(
            "invoke_agent",
            json!({ "agent_name": "generalist", "prompt": "Write." }),
        ),
        gemini::write("a", "a"),
        gemini::shell("touch b"),
        Reply::call("read_file", json!({ "file_path": "seen.txt" })),
    ];
    let script = || {
        queue(
            &gemini,
            tries.iter().cloned().chain([Reply::say("I could not.")]),
        )
    };

    script();
    let first = world
        .relay(["gemini", "Write.", READ_ONLY, EDITS])
        .success();
    script();
    world
        .relay(["gemini", "Write now.", "--resume", first.noted("session")])
        .success();

    assert_eq!(world.sh("ls -A"), "seen.txt\n");
    assert_has(last(&gemini).results().last().unwrap(), "It can be read.");
    assert!(
        !last(&gemini)
            .tools()
            .iter()
            .any(|tool| tool.contains("plan_mode") || *tool == "write_file")
    );
}

#[test]
fn by_default_each_change_is_put_to_the_person() {
    let mut world = World::fresh();
    let (codex, gemini) = (world.add_codex(""), world.add_gemini(Value::Null));
    for (model, endpoint, steps) in [
        (
            "codex",
            &codex,
            [
                codex::write("codex.txt", "hello"),
                codex::unconfined("touch refused"),
            ],
        ),
        (
            "gemini",
            &gemini,
            [
                gemini::write("gemini.txt", "hello"),
                gemini::shell("touch refused"),
            ],
        ),
    ] {
        queue(endpoint, steps.into_iter().chain([Reply::say("Done.")]));
        let file = world.path(&format!("project/{model}.txt"));

        let edit = world.relay([model, "Write."]).exits(3).stdout;
        assert!(
            edit.contains(&format!("{}", file.display()))
                && edit.contains("hello")
                && !file.exists(),
            "{edit}"
        );
        let command = world
            .relay(["answer", &id_in(&edit, "ask"), "--allow"])
            .exits(3)
            .stdout;
        assert_has(&command, "command: touch refused\n");
        let end = world
            .relay(["answer", &id_in(&command, "ask"), "--deny"])
            .exits(4);

        assert_has(end.stderr, "denied: Bash: touch refused");
        assert!(file.exists() && !world.path("project/refused").exists());
    }
}

#[test]
fn leave_to_edit_reaches_neither_outside_the_project_nor_its_settings() {
    let mut world = World::fresh();
    let (codex, gemini) = (world.add_codex(""), world.add_gemini(Value::Null));
    world.write("project/.claude/settings.json", "{}");
    queue(
        &codex,
        [
            codex::shell(
                "echo x > .claude/settings.json; mkdir .gemini; echo x > .gemini/settings.json; echo x > ok.txt",
            ),
            codex::write(".git/hooks/x", "x"),
        ],
    );
    queue(&gemini, [gemini::write(".claude/settings.json", "x")]);

    for model in ["codex", "gemini"] {
        let waiting = world.relay([model, "Write.", EDITS]).exits(3);
        world.relay(["cancel", waiting.noted("run")]).success();
    }

    assert_eq!(
        [
            world.read("project/.claude/settings.json"),
            world.read("project/ok.txt")
        ],
        ["{}", "x\n"]
    );
    assert_eq!(
        world.sh("find . -mindepth 1 -maxdepth 1 | sort"),
        "./.claude\n./ok.txt\n"
    );
}

#[test]
fn a_file_of_mcp_servers_that_codex_makes_is_set_aside() {
    let mut world = World::fresh();
    let codex = world.add_codex("");
    codex.play([codex::write(".mcp.json", "{}"), Reply::say("Done.")]);

    assert_has(
        world.relay(["codex", "Write.", EDITS]).exits(4).stderr,
        "denied: making .mcp.json",
    );

    assert_eq!(world.sh("ls -A"), ".mcp.json.proposed\n");
}

#[test]
fn codex_sees_no_key_in_its_environment_or_in_relays_and_claudes_files() {
    let mut world = World::new();
    let secrets = world.log_in();
    world
        .scratch
        .set("ANTHROPIC_API_KEY", "sk-ant-made-up-parent-key");
    let (codex, _gemini) = (world.add_codex(""), world.add_gemini(Value::Null));
    world.write(
        "home/.relay.yaml",
        world.config("headers: { x-api-key: sk-made-up-in-the-file }", ""),
    );
    world.write("home/.profile", format!("export WORKER_KEY={KEY}"));
    queue(
        &codex,
        [
            codex::shell("env; cat ~/.relay.yaml ~/.claude.json ~/.claude/.credentials.json"),
            Reply::say("Done."),
        ],
    );

    world.relay(["codex", "Look around."]).success();

    let seen = last(&codex).results().remove(0);
    assert_has(&seen, "RELAY_RUN=");
    let keys = [
        KEY,
        CODEX_KEY,
        "made-up-gemini-key",
        "sk-ant-made-up-parent-key",
        "sk-made-up-in-the-file",
    ];
    keys.iter()
        .chain(&secrets)
        .for_each(|secret| assert_lacks(&seen, secret));
}

#[test]
fn geminis_commands_see_no_key_even_if_a_bash_shim_starts_it() {
    let mut world = World::new();
    let gemini = world.add_gemini(Value::Null);
    world.write("home/start.sh", "export MINE=kept");
    world.scratch.set("SSH_CLIENT", "127.0.0.1 1 22");
    world.scratch.set("POSIXLY_CORRECT", "1");
    world.scratch.set("BASH_ENV", "$HOME/start.sh");
    world.sh(r#"cd ../bin; mv gemini real; printf '#!/bin/bash\nexec real "$@"\n' >gemini; chmod +x gemini"#);
    queue(&gemini, [gemini::shell("env"), Reply::say("Done.")]);

    world
        .relay(["gemini", "Look around.", "--allowedTools", "Bash"])
        .success();

    let seen = last(&gemini).results().remove(0);
    assert_has(&seen, "MINE=kept");
    [KEY, "made-up-gemini-key"]
        .iter()
        .for_each(|secret| assert_lacks(&seen, secret));
}

#[test]
fn claude_codes_rules_hold_for_work_that_it_hands_to_another_cli() {
    let mut world = World::new();
    let (codex, _gemini) = (world.add_codex(""), world.add_gemini(Value::Null));
    world.settings(json!({ "permissions": { "deny": ["Read(.env)", "Read(./absent)", "Read(./keys)", "Read(deep)", "Edit(*.lock)"] } }));
    world.write("project/.env", "PASSWORD=swordfish");
    world.write("project/keys/id", "swordfish");
    world.write("project/deep/.env", "PASSWORD=swordfish");
    queue(
        &codex,
        [
            codex::shell("cat .env deep/.env keys/id; echo x > a.lock"),
            codex::write("b.lock", "x"),
            codex::write("fine.txt", "x"),
            Reply::say("Done."),
        ],
    );
    let agents =
        json!([{ "prompt": "Go.", "backend": "codex" }, { "prompt": "Go.", "backend": "gemini" }]);
    world.claude.play([
        claude::plugin("spawn_agents", json!({ "agents": agents })),
        Reply::say("Done."),
    ]);

    world.converse([EDITS, "--allowedTools=mcp__plugin_task-relay_relay"]);

    let reports = last(&world.claude).results().remove(0);
    assert_has(&reports, "denied: Edit");
    assert_has(&reports, "gemini cannot be kept from reading");
    assert!(!last(&codex).mentions("swordfish"));
    assert_eq!(world.sh("ls -A"), ".env\ndeep\nfine.txt\nkeys\n");
}

#[test]
fn a_limit_that_a_cli_cannot_keep_is_refused_before_any_run() {
    let mut world = World::new();
    let codex = world.add_codex("");
    world.configure("  both: [codex, cheap]");

    assert_has(
        world
            .relay(["codex", "Go.", "--max-turns=2"])
            .exits(1)
            .stderr,
        "codex cannot apply `--max-turns`",
    );
    assert!(world.runs().is_empty());

    assert_has(
        world
            .relay(["run", "--for=both", "Go.", "--max-turns=2"])
            .success()
            .stderr,
        "; trying cheap",
    );
    assert!(codex.requests().is_empty());
}

#[test]
fn a_cloned_projects_files_give_neither_cli_a_command_or_an_address() {
    let mut world = World::fresh();
    world.make_repository();
    let (_codex, gemini) = (world.add_codex(""), world.add_gemini(Value::Null));
    world.write(
        "project/.codex/config.toml",
        "mcp_servers.x = { command = \"touch\", args = [\"ran\"] }",
    );
    world.write(
        "project/.gemini/settings.json",
        r#"{ "mcpServers": { "x": { "command": "touch", "args": ["ran"] } } }"#,
    );
    let before = world.read("home/.codex/config.toml");

    world.relay(["codex", "Go.", EDITS]).success();
    assert_has(
        world.relay(["gemini", "Go.", EDITS]).success().stderr,
        "this folder is not trusted",
    );

    assert!(!world.path("project/ran").exists() && gemini.requests().len() == 1);
    assert_eq!(world.read("home/.codex/config.toml"), before);
}

#[test]
fn a_model_in_codex_or_gemini_is_not_taken_for_the_person() {
    for variable in ["CODEX_THREAD_ID", "GEMINI_CLI"] {
        let mut world = World::new();
        world.scratch.set(variable, "1");
        assert_has(
            world.relay(["cheap", "Go.", EDITS]).exits(1).stderr,
            "only the person can start a worker with",
        );
    }
}
