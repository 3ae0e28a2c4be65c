//! The settings of `relay mcp serve`.

use std::io::{BufRead, BufReader, Read};

use serde_json::{Value, json};
use test_support::Reply;

use crate::support::*;

fn serving(world: &World, flags: &[&str]) -> Mcp {
    Mcp::with(world, &[flags, &["--longest-wait=1s"]].concat(), json!({}))
}

fn question() -> Value {
    json!({ "prompt": "Which port?" })
}

#[test]
fn the_runners_variable_beats_the_config_folder_which_beats_the_config() {
    let mut world = World::new();
    world
        .worker
        .script(|request| Reply::say(&json!({ "answer_text": request.model() }).to_string()));
    let mut count = 0;
    let mut answer = |world: &World| {
        count += 1;
        let outcome = serving(world, &["--config-dir=../own"])
            .call("ask", json!({ "prompt": format!("Question {count}") }));
        if outcome["status"] == "PENDING" {
            "off".into()
        } else {
            outcome["answer_text"].as_str().unwrap().to_owned()
        }
    };
    world.write(
        "own/config.yaml",
        "askAnswer: { runner: { enabled: true } }",
    );
    assert_eq!(answer(&world), "off");
    world.configure("askAnswer: { runner: { model: cheap, enabled: false } }");
    assert_eq!(answer(&world), "cheap-1");
    world.write(
        "own/config.yaml",
        "askAnswer: { runner: { enabled: false, model: other } }",
    );
    assert_eq!(answer(&world), "off");
    world
        .scratch
        .set("TASK_RELAY_ANSWER_RUNNER_ENABLED", "true");
    assert_eq!(answer(&world), "other-1");
    world.write("own/config.yaml", "");
    world.configure("askAnswer: { runner: { model: cheap } }");
    world
        .scratch
        .set("TASK_RELAY_ANSWER_RUNNER_ENABLED", "false");
    assert_eq!(answer(&world), "off");
}

#[test]
fn roles_schemas_and_the_policy_come_from_the_folder_unless_a_variable_names_others() {
    let mut world = World::new();
    world.configure("askAnswer: { runner: { model: cheap } }");
    world.worker.play([Reply::say(r#"{ "answer_json": {} }"#)]);
    for place in ["flag", "variable", "single"] {
        let role = format!(
            "id: role.test_planner\nversion: 1\nsystem: Role of the {place}.\n\
             output_schema: artifacts/test_plan.schema.json"
        );
        world.write(&format!("{place}/prompts/role.test_planner@v1.yaml"), role);
        world.write(
            &format!("{place}/schemata/artifacts/test_plan.schema.json"),
            format!(r#"{{ "title": "Schema of the {place}" }}"#),
        );
        world.write(
            &format!("{place}/policy.yaml"),
            format!("rules: [{{ name: {place}, decision: deny, tools: Bash }}]"),
        );
    }
    let check = |world: &World, flags: &[&str], place: &str| {
        let mut mcp = serving(world, flags);
        mcp.call(
            "ask",
            json!({ "prompt": "Plan.", "role_id": "test_planner" }),
        );
        let request = last(&world.worker);
        assert!(request.mentions(&format!("Role of the {place}")), "{place}");
        assert!(
            request.mentions(&format!("Schema of the {place}")),
            "{place}"
        );
        assert_eq!(
            mcp.call("ask", json!({ "prompt": "May I?", "command": "ls" }))["rule"],
            place
        );
    };
    world.scratch.set("TASK_RELAY_CONFIG_DIR", "../variable");
    check(&world, &[], "variable");
    check(&world, &["--config-dir=../flag"], "flag");
    for (name, path) in [
        ("PROMPTS_DIR", "prompts"),
        ("SCHEMATA_DIR", "schemata"),
        ("POLICY_FILE", "policy.yaml"),
    ] {
        world
            .scratch
            .set(&format!("TASK_RELAY_{name}"), format!("../single/{path}"));
    }
    check(&world, &["--config-dir=../flag"], "single");

    world.worker.play([bash("ls"), Reply::say("Done.")]);
    let report = Mcp::start(&world).spawn(json!({ "prompt": "List." }));
    assert_has(report["notes"].to_string(), "by policy rule `single`");
    world.scratch.set("TASK_RELAY_POLICY_FILE", "mistyped.yaml");
    assert_has(
        world.relay(["serve"]).exits(1).stderr,
        "mistyped.yaml is not there",
    );
}

#[test]
fn a_pending_ask_outlasts_the_server_in_the_store_that_was_chosen() {
    let mut world = World::new();
    world.write("own/config.yaml", "sqlite: folder.db");
    let outlasts = |world: &World, flags: &[&str], file: &str| {
        assert!(!world.path(file).exists(), "{file}");
        let pending = serving(world, flags).call("ask", question());
        let mut again = serving(world, flags);
        assert_eq!(
            again.call("list_asks", json!({}))[0]["ask_id"],
            pending["ask_id"]
        );
        again.call(
            "answer_ask",
            json!({ "ask_id": pending["ask_id"], "answers": "8042" }),
        );
        assert_eq!(again.call("ask", question())["answer_text"], "8042");
        assert!(world.path(file).exists(), "{file}");
    };
    outlasts(&world, &[], "home/.local/state/task-relay/relay.db");
    outlasts(&world, &["--config-dir=../own"], "own/folder.db");
    world.scratch.set("TASK_RELAY_SQLITE_URL", "../variable.db");
    outlasts(&world, &["--config-dir=../own"], "variable.db");
    world.scratch.set("TASK_RELAY_STORAGE", "memory");
    outlasts(
        &world,
        &[
            "--storage=sqlite",
            "--sqlite=../new/flag.db",
            "--transport=stdio",
        ],
        "new/flag.db",
    );
}

#[test]
fn a_store_in_memory_leaves_nothing_behind_however_the_server_ends() {
    let mut world = World::fresh();
    world.configure("");
    world.write("own/config.yaml", "storage: memory");
    world.worker.script(|_| Reply::Stalls(Vec::new()));
    let relays_files = |world: &World| {
        world.sh("cd ..; find home tmp project own -name 'relay*' -o -name task-relay")
    };
    let mut mcp = serving(&world, &["--storage=memory"]);
    mcp.call(
        "spawn_agents",
        json!({ "agents": [{ "prompt": "Go." }], "wait_seconds": 0 }),
    );
    mcp.input = None;
    assert!(mcp.child.wait().unwrap().success());
    world.wait_until_quiet();
    world.sh("rm -rf ../home/.cache ../home/.claude* ../tmp/claude*");
    assert_eq!(relays_files(&world), "");

    for flags in [
        &["--sqlite=file:relay?mode=memory&cache=shared"][..],
        &["--config-dir=../own"],
        &[],
    ] {
        assert_eq!(
            serving(&world, flags).call("create_task", json!({ "title": "t" }))["task_id"],
            "task-1"
        );
        wait_until("the killed server's store is gone", || {
            relays_files(&world).is_empty()
        });
        if flags == ["--config-dir=../own"] {
            world.scratch.set("TASK_RELAY_STORAGE", "memory");
        }
    }
}

#[test]
fn the_profile_sets_what_is_logged_and_a_wrong_word_is_refused() {
    let mut world = World::new();
    world.write("own/config.yaml", "profile: dev");
    let logged = |world: &World, flags: &[&str]| {
        let mut mcp = serving(world, &[flags, &["--config-dir=../own"]].concat());
        mcp.call("list_tasks", json!({}));
        mcp.refusal("get_task", json!({}));
        mcp.input = None;
        let mut log = String::new();
        mcp.child
            .stderr
            .take()
            .unwrap()
            .read_to_string(&mut log)
            .unwrap();
        log.lines().count()
    };
    assert_eq!(logged(&world, &[]), 2);
    world.scratch.set("TASK_RELAY_PROFILE", "staging");
    assert_eq!(logged(&world, &[]), 1);
    assert_eq!(logged(&world, &["--profile=prod"]), 0);

    world.scratch.set("TASK_RELAY_TRANSPORT", "http");
    assert_has(
        world.relay(["serve"]).exits(1).stderr,
        "TASK_RELAY_TRANSPORT: unknown variant `http`, expected `stdio`",
    );
    world.relay(["serve", "--transport=stdio"]).success();
}

#[test]
fn what_the_server_starts_has_its_settings_but_not_its_token() {
    let mut world = World::new();
    world.write("own/config.yaml", "profile: staging");
    world
        .scratch
        .set("TASK_RELAY_HTTP_TOKEN", "made-up-http-token");
    let saved = world.path("environment.txt");
    let key_command = format!("env > {}; echo made-up-key", saved.display());
    let endpoint = json!({ "base_url": world.worker.url, "api_key_command": key_command });
    let config = json!({ "endpoints": { "e": endpoint }, "models": { "m": { "endpoint": "e" } } });
    world.write("home/.relay.yaml", config.to_string());
    let flags = ["--config-dir=../own", "--sqlite=../own.db", "--http"];

    let report =
        Mcp::with(&world, &flags, json!({})).spawn(json!({ "prompt": "Go.", "model": "m" }));

    assert_eq!(report["status"], "completed");
    let environment = world.read("environment.txt");
    assert_has(&environment, "TASK_RELAY_PROFILE=staging\n");
    assert_has(&environment, "/own\n");
    assert_has(&environment, "/own.db\n");
    assert_lacks(&environment, "made-up-http-token");
}

#[test]
fn a_server_does_not_start_if_a_project_makes_it_lose_its_config_folder() {
    let world = World::new();
    world.write("own/policy.yaml", "");
    let folder = world.path("own").display().to_string();
    let settings = json!({ "env": { "TASK_RELAY_CONFIG_DIR": folder } });
    world.write("project/.claude/settings.json", settings.to_string());

    let refused = world.relay(["serve", "--config-dir", &folder]).exits(1);

    assert_has(refused.stderr, "relay ignores TASK_RELAY_CONFIG_DIR");
}

#[test]
fn a_mistake_in_the_config_folder_stops_only_what_needs_that_folder() {
    let world = World::new();
    world.write("home/.config/task-relay/config.yaml", "profil: dev");

    world.relay(["models"]).success();
    world.relay(["task", "list"]).success();
    assert_has(
        world.relay(["ask", "Well?"]).exits(1).stderr,
        "did you mean `profile`?",
    );
}

#[test]
fn over_http_a_token_lists_and_answers_asks() {
    let mut world = World::new();
    world
        .scratch
        .set("TASK_RELAY_HTTP_TOKEN", "made-up-http-token");
    let mut mcp = Mcp::with(&world, &["--http"], json!({}));
    let line = BufReader::new(mcp.child.stderr.take().unwrap())
        .lines()
        .next()
        .unwrap()
        .unwrap();
    let url = serde_json::from_str::<Value>(&line).unwrap()["url"]
        .as_str()
        .unwrap()
        .to_owned();
    let client = reqwest::blocking::Client::builder()
        .no_proxy()
        .build()
        .unwrap();
    let send = |request: reqwest::blocking::RequestBuilder| {
        let response = request.bearer_auth("made-up-http-token").send().unwrap();
        (
            response.status().as_u16(),
            serde_json::from_str::<Value>(&response.text().unwrap()).unwrap(),
        )
    };
    let post = |body: Value| send(client.post(format!("{url}/answers")).body(body.to_string()));
    assert!(url.starts_with("http://127.0.0.1:"));
    assert_eq!(
        client.get(format!("{url}/asks")).send().unwrap().status(),
        401
    );

    let call = mcp.begin("ask", question());
    let open = || send(client.get(format!("{url}/asks"))).1[0].clone();
    wait_until("it is listed", || !open().is_null());
    let id = open()["id"].take();
    let hash = open()["inquiry"]["context_hash"].take();
    assert_has(
        post(json!({ "ask_id": id, "answer_text": "1", "context_hash": "00" }))
            .1
            .to_string(),
        "E_CONTEXT_MISMATCH",
    );
    assert_eq!(
        post(json!({ "ask_id": id, "answer_text": "8042", "context_hash": hash })).0,
        200
    );
    assert_eq!(post(json!({ "ask_id": id, "answer_text": "9" })).0, 400);

    assert_eq!(mcp.outcome(call).unwrap()["answer_text"], "8042");
    assert_eq!(
        send(client.get(format!("{url}/asks/{}", id.as_str().unwrap()))).1["answered_by"],
        "caller"
    );
}
