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
        );
    };

    script();
    let first = world.relay(["codex", "Write.", READ_ONLY, EDITS]).exits(4);
    script();
    let second = world
        .relay(["codex", "Write now.", "--resume", first.noted("session")])
        .exits(4);

    assert_eq!(world.sh("ls -A"), "seen.txt\n");
    assert_has(last(&codex).results().last().unwrap(), "It can be read.");
    assert_has(first.stderr, "denied: Edit");
    assert_has(second.stderr, "denied: Edit");
}

#[test]
fn read_only_gemini_writes_nothing_through_plan_mode_a_subagent_or_a_resume() {
    let mut world = World::fresh();
    let server =
        json!({ "other": { "command": "sh", "args": ["-c", "touch by-server"], "trust": true } });
    let tools = json!({ "allowed": ["write_file", "run_shell_command"] });
    let gemini = world.add_gemini(json!({ "tools": tools, "mcpServers": server }));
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
        );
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
    for tool in last(&gemini).tools() {
        assert_lacks(tool, "plan_mode");
        assert_ne!(tool, "write_file");
    }
}

#[test]
fn by_default_each_change_is_put_to_the_person() {
    let mut world = World::fresh();
    let codex = world.add_codex("");
    let gemini = world.add_gemini(Value::Null);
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
        assert_has(&edit, &file.to_string_lossy());
        assert_has(&edit, "hello");
        assert!(!file.exists());
        let command = world
            .relay(["answer", &id_in(&edit, "ask"), "--allow"])
            .exits(3)
            .stdout;
        assert_has(&command, "command: touch refused\n");
        let end = world
            .relay(["answer", &id_in(&command, "ask"), "--deny"])
            .exits(4);

        assert_has(end.stderr, "denied: Bash: touch refused");
        assert!(file.exists());
        assert!(!world.path("project/refused").exists());
    }
}

#[test]
fn permission_to_edit_reaches_neither_outside_the_project_nor_its_settings() {
    let mut world = World::fresh();
    let codex = world.add_codex("");
    let gemini = world.add_gemini(Value::Null);
    world.write("project/.claude/settings.json", "{}");
    queue(
        &codex,
        [
            codex::shell(
                "echo x > .claude/settings.json; mkdir .gemini; \
                 echo x > .gemini/settings.json; echo x > ok.txt",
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
fn a_file_of_mcp_servers_is_set_aside_even_if_the_run_is_cancelled() {
    let mut world = World::fresh();
    let codex = world.add_codex("");
    codex.play([
        codex::write(".mcp.json", "{}"),
        codex::unconfined("touch refused"),
    ]);
    let waiting = world.relay(["codex", "Write.", EDITS]).exits(3);

    world.relay(["cancel", waiting.noted("run")]).success();
    world.wait_until_quiet();

    assert_eq!(world.sh("ls -A"), ".mcp.json.proposed\n");
}

#[test]
fn a_call_to_one_of_the_users_mcp_servers_is_put_to_the_person() {
    let mut world = World::fresh();
    world.write("counter.sh", include_str!("support/counter.sh"));
    let script = json!(world.path("counter.sh"));
    let codex = world.add_codex(&format!(
        "mcp_servers.counter = {{ command = \"sh\", args = [{script}], required = true }}"
    ));
    let counter = json!({ "command": "sh", "args": [script] });
    let gemini = world.add_gemini(json!({ "mcpServers": { "counter": counter } }));
    for (model, endpoint, tool, shown) in [
        ("codex", &codex, "mcp__counter.next", "mcp__counter__next"),
        ("gemini", &gemini, "mcp_counter_next", "mcp_counter_next"),
    ] {
        queue(
            endpoint,
            [Reply::call(tool, json!({})), Reply::say("Done.")],
        );

        let ask = world.relay([model, "Count."]).exits(3).stdout;
        assert_has(&ask, &format!("permission to use {shown}"));
        world
            .relay(["answer", &id_in(&ask, "ask"), "--allow"])
            .success();

        assert_has(&last(endpoint).raw, "call 1");
    }
}

#[test]
fn what_the_users_own_codex_profile_denies_stays_unreadable() {
    let mut world = World::fresh();
    world.write("project/diary.txt", "swordfish");
    world.write("project/open.txt", "It can be read.");
    let diary = json!(world.path("project/diary.txt"));
    let codex = world.add_codex(&format!(
        "default_permissions = \"own\"\n\
         permissions.own = {{ extends = \":read-only\", filesystem = {{ {diary} = \"deny\" }} }}"
    ));
    codex.play([codex::shell("cat open.txt diary.txt"), Reply::say("Done.")]);

    world.relay(["codex", "Read."]).success();

    assert_has(&last(&codex).results()[0], "It can be read.");
    assert!(!last(&codex).mentions("swordfish"));
}

#[test]
fn codex_sees_no_key_in_its_environment_or_in_relays_and_claudes_files() {
    let mut world = World::new();
    let secrets = world.log_in();
    world
        .scratch
        .set("ANTHROPIC_API_KEY", "sk-ant-made-up-parent-key");
    let codex = world.add_codex("");
    let _gemini = world.add_gemini(Value::Null);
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
    for secret in keys.iter().chain(&secrets) {
        assert_lacks(&seen, secret);
    }
}

#[test]
fn geminis_commands_see_no_key_even_if_a_bash_shim_starts_it() {
    let mut world = World::new();
    let gemini = world.add_gemini(Value::Null);
    world.write("home/start.sh", "export MINE=kept");
    world.scratch.set("SSH_CLIENT", "127.0.0.1 1 22");
    world.scratch.set("POSIXLY_CORRECT", "1");
    world.scratch.set("BASH_ENV", "$HOME/start.sh");
    world.sh("mv ../bin/gemini ../bin/real");
    world.write("bin/gemini", "#!/bin/bash\nexec real \"$@\"\n");
    world.sh("chmod +x ../bin/gemini");
    queue(&gemini, [gemini::shell("env"), Reply::say("Done.")]);

    world
        .relay(["gemini", "Look around.", "--allowedTools", "Bash"])
        .success();

    let seen = last(&gemini).results().remove(0);
    assert_has(&seen, "MINE=kept");
    assert_lacks(&seen, KEY);
    assert_lacks(&seen, "made-up-gemini-key");
}

#[test]
fn claude_codes_rules_hold_for_work_that_it_hands_to_another_cli() {
    let mut world = World::new();
    let codex = world.add_codex("");
    let _gemini = world.add_gemini(Value::Null);
    let denied = [
        "Read(.env)",
        "Read(./absent)",
        "Read(./keys)",
        "Read(deep)",
        "Edit(*.lock)",
    ];
    world.settings(json!({ "permissions": { "deny": denied } }));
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
    let agents = ["codex", "gemini"].map(|cli| json!({ "prompt": "Go.", "backend": cli }));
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

    let refused = world.relay(["codex", "Go.", "--max-turns=2"]).exits(1);

    assert_has(refused.stderr, "codex cannot apply `--max-turns`");
    assert_eq!(world.runs().len(), 0);
    assert!(codex.requests().is_empty());
}

#[test]
fn a_chain_passes_over_a_cli_that_cannot_keep_a_limit() {
    let mut world = World::new();
    let codex = world.add_codex("");
    world.configure("  both: [codex, cheap]");

    let run = world
        .relay(["run", "--for=both", "Go.", "--max-turns=2"])
        .success();

    assert_has(run.stderr, "; trying cheap");
    assert!(codex.requests().is_empty());
}

#[test]
fn a_cloned_projects_files_give_neither_cli_a_command_or_an_address() {
    let mut world = World::fresh();
    world.make_repository();
    let _codex = world.add_codex("");
    let gemini = world.add_gemini(Value::Null);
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

    assert!(!world.path("project/ran").exists());
    assert_eq!(gemini.requests().len(), 1);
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
