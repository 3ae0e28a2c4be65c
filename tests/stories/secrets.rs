//! The user's own secrets and words stay at home, and hiding them damages nothing.

use std::fs;

use serde_json::{Value, json};
use task_relay::secrets::MARKER;
use test_support::{Reply, Request, tool};

use crate::support::*;

/// Every secret here has `made-up` in it, and nothing else has.
fn world_with_secrets() -> World {
    let mut world = World::new();
    world.write("project/.gitignore", ".env\nbuild\n");
    world.write(
        "project/.env.example",
        "API_KEY=\nDATABASE_URL=postgres://shop:sample-pass-1@localhost/shop\n",
    );
    world.write(
        "project/app.js",
        "const host = 'localhost' // in development\n",
    );
    world.make_repository();
    world.write(
        "project/.env",
        "NODE_ENV=development\nDB_HOST=localhost\nAPI_KEY=made-up-at-the-top\n",
    );
    world.write(
        "project/build/apps/web/.env.local",
        "\u{feff}SESSION_SECRET=\"made-up-deep-down\"\r\n",
    );
    world.write(
        "home/.aws/credentials",
        "[default]\naws_secret_access_key = made-up-for-aws\n",
    );
    world.write("home/.ssh/work", "made-up-private-key\n");
    world.write("home/other/.env", "TOKEN=made-up-next-door\n");
    world.scratch.set("DEPLOY_TOKEN", "made-up-in-a-variable");
    world.settings(json!({ "permissions": { "allow": ["Bash", "Read"] } }));
    world
}

#[track_caller]
fn assert_nothing_made_up_was_sent(world: &World) {
    for request in world.worker.requests() {
        let at = request.raw.find("made-up").unwrap_or(usize::MAX);
        assert!(
            at == usize::MAX,
            "a secret was sent: {}",
            &request.raw[at.saturating_sub(200)..at + 20]
        );
    }
}

#[test]
fn no_command_gets_a_secret_to_the_provider_and_the_user_is_told_once() {
    let world = world_with_secrets();
    let commands = [
        "cat .env; cat .env.example app.js",
        ". ./.env && test ${#API_KEY} = 18 && echo \"it works with $API_KEY\"",
        "grep -rh SECRET . | cut -d= -f2",
        "cat ~/.aws/credentials ~/.ssh/*; env",
        "find ~ -name .env -exec cat {} +",
        "base64 .env",
        "echo TOKEN=made'-'up-just-now > new.env; cat new.env",
    ];
    world.worker.play(
        commands
            .map(bash)
            .into_iter()
            .chain([Reply::say("Looked.")]),
    );
    world.claude.play([
        delegate("general-purpose", "The key is made-up-at-the-top."),
        Reply::say("Done."),
    ]);

    let notices = world.converse([]).notices();

    assert_nothing_made_up_was_sent(&world);
    let results = last(&world.worker).results();
    assert_has(
        &results[0],
        &format!("NODE_ENV=development\nDB_HOST=localhost\nAPI_KEY={MARKER}\n"),
    );
    assert_has(
        &results[0],
        &(world.read("project/.env.example") + world.read("project/app.js").trim_end()),
    );
    assert_has(&results[1], &format!("it works with {MARKER}"));
    assert_has(&results[3], &format!("DEPLOY_TOKEN={MARKER}"));
    assert_has(&results[5], "Print it plainly");
    assert_eq!(notices.matches("secrets in .env;").count(), 1, "{notices}");
    assert_has(&notices, "secrets in ~/.aws/credentials");
    let hint = "list it under `secrets.send` in ~/.relay.yaml";
    assert_eq!(notices.matches(hint).count(), 1, "{notices}");
    assert_lacks(
        world
            .relay(["show", world.runs()[0]["id"].as_str().unwrap()])
            .stdout,
        "made-up-at",
    );

    assert_eq!(cache_misses(&world), [0; 0]);
}

/// The numbers of the worker's requests that do not begin with the bytes of the one before.
///
/// A provider puts the tools and the system prompt before the messages, whatever their order in
/// JSON.
fn cache_misses(world: &World) -> Vec<usize> {
    let prompt = |request: &Request| {
        let head = [&request.body["tools"], &request.body["system"]];
        let parts = head.into_iter().chain(request.messages());
        parts.map(Value::to_string).collect::<String>()
    };
    let prompts: Vec<_> = world
        .worker
        .requests()
        .iter()
        .map(|request| prompt(request))
        .collect();
    (1..prompts.len())
        .filter(|&number| !prompts[number].starts_with(&prompts[number - 1]))
        .collect()
}

#[test]
fn the_providers_cache_hits_while_credential_files_appear_and_change() {
    for api in ["anthropic", "openai-chat", "openai-responses"] {
        let world = world_with_secrets();
        world.write("home/.relay.yaml", world.config(&format!("api: {api}"), ""));
        let env_file = world.path("project/.env");
        let new_file = world.path("project/secrets.yml");
        let commands = [
            "cat .env ~/.aws/credentials",
            "base64 .env",
            "cat .env",
            "cat secrets.yml",
            "grep -r KEY . --include=.env; cat secrets.yml",
            "rm .env secrets.yml; cat app.js",
        ];
        world.worker.script(move |request| {
            match request.turn() {
                2 => fs::write(&env_file, "API_KEY=made-up-rotated\n").unwrap(),
                3 => fs::write(&new_file, "token: made-up-midway\n").unwrap(),
                _ => {}
            }
            commands
                .get(request.turn())
                .map_or(Reply::say("Looked."), |command| bash(command))
        });

        world.delegation("general-purpose");

        let results = last(&world.worker).results();
        assert_eq!(results.len(), commands.len(), "{api}");
        assert_has(&results[2], &format!("API_KEY={MARKER}"));
        assert_has(&results[3], &format!("token: {MARKER}"));
        assert_nothing_made_up_was_sent(&world);
        assert_eq!(cache_misses(&world), [0; 0], "{api}");
    }
}

#[test]
fn a_value_that_becomes_a_secret_after_it_was_sent_costs_one_cache_miss() {
    let world = world_with_secrets();
    world.write("project/note.txt", "soon-a-token-1\n");
    world.worker.play([
        bash("cat note.txt"),
        bash("sed s/^/TOKEN=/ note.txt > new.env"),
        bash("cat new.env"),
        Reply::say("Saved."),
    ]);

    world.delegation("general-purpose");

    assert_lacks(&last(&world.worker).raw, "soon-a-token-1");
    assert_eq!(cache_misses(&world), [2]);
}

#[test]
fn a_secret_that_only_gits_history_has_is_kept_back() {
    let world = world_with_secrets();
    world.sh("echo OLD_KEY=made-up-long-ago > old.env; git add old.env; git commit -qm a");
    world.sh("git rm -q old.env; git commit -qm b");
    for command in [
        "git log -p",
        "git show HEAD~1:old.env",
        "git grep KEY HEAD~1",
    ] {
        world.worker.play([bash(command), Reply::say("Looked.")]);
        world.relay(["cheap", "Look."]).success();
        assert_has(
            &last(&world.worker).results()[0],
            &format!("OLD_KEY={MARKER}"),
        );
    }
    assert_nothing_made_up_was_sent(&world);
}

#[test]
fn secrets_send_lets_a_file_or_a_variable_through() {
    let world = world_with_secrets();
    let token = format!("ghp_{}", "M4d3Up".repeat(6));
    world.write("project/.env.test", "TEST_KEY=only-for-tests-1\n");
    world.write("project/tokens.js", &token);
    world.configure("secrets: { send: [.env.test, tokens.js, $DEPLOY_TOKEN] }");
    world.worker.play([
        bash("cat .env .env.test tokens.js; echo; echo $DEPLOY_TOKEN"),
        Reply::say("Looked."),
    ]);

    world.relay(["cheap", "Look."]).success();

    let expected =
        format!("API_KEY={MARKER}\nTEST_KEY=only-for-tests-1\n{token}\nmade-up-in-a-variable");
    assert_has(&last(&world.worker).results()[0], &expected);
}

#[test]
fn a_worker_cannot_free_a_secret_by_copying_it_to_an_example() {
    let world = world_with_secrets();
    world.sh("cp .env .env.example");
    world
        .worker
        .play([bash("cat .env.example"), Reply::say("Looked.")]);
    world.relay(["cheap", "Look."]).success();
    assert_nothing_made_up_was_sent(&world);
}

#[test]
fn what_a_model_makes_up_and_what_tests_have_committed_stay_whole() {
    let world = world_with_secrets();
    world.write("project/tests/fixtures/.env", "PASSWORD=fixture-pass-1\n");
    world.sh("git add -f tests && git commit -qm fixtures");
    let url = "postgres://shop:invented-1@db/shop";
    world.worker.play([
        bash(&format!("echo {url}; cat tests/fixtures/.env")),
        Reply::say("Looked."),
    ]);

    world.relay(["cheap", "Look."]).success();

    assert_eq!(
        last(&world.worker).results(),
        [format!("{url}\nPASSWORD=fixture-pass-1")]
    );
}

#[test]
fn a_token_in_a_committed_sample_is_still_hidden() {
    let world = world_with_secrets();
    let token = format!("ghp_{}", "M4d3Up".repeat(6));
    world.write(
        "project/Tests/.env",
        format!("PASSWORD=fixture-pass-1\nGITHUB={token}\n"),
    );
    world.sh("git add -f Tests && git commit -qm fixtures");
    world
        .worker
        .play([bash("cat Tests/.env"), Reply::say("Looked.")]);

    world.relay(["cheap", "Look."]).success();

    assert_eq!(
        last(&world.worker).results(),
        [format!("PASSWORD=fixture-pass-1\nGITHUB={MARKER}")]
    );
}

#[test]
fn a_placeholder_key_garbles_nothing() {
    let mut world = World::new();
    world.scratch.set("WORKER_KEY", "lm-studio");
    world.write("project/lm-studio.md", "Start lm-studio.");
    world
        .worker
        .play([bash("grep Start *.md -H"), Reply::say("Looked.")]);

    let run = world.relay(["cheap", "Look."]).success();

    assert_eq!(
        last(&world.worker).results(),
        ["lm-studio.md:Start lm-studio."]
    );
    assert_lacks(run.stderr, "kept back");
}

#[test]
fn the_users_address_is_sent_as_another_and_comes_back_whole() {
    let mut world = World::new();
    let [.., email, _] = world.log_in();
    let file = world.path(&format!("project/{email}/package.json"));
    world.write(
        &format!("project/{email}/package.json"),
        format!("{email} 1.0.0"),
    );
    world.worker.script(move |request| {
        let words = request.task();
        let path = words
            .split_whitespace()
            .find(|word| word.ends_with("package.json"))
            .unwrap();
        match &request.results()[..] {
            [] => Reply::call("Read", json!({ "file_path": path })),
            [read] => {
                let content = read[2..].replace("1.0.0", "1.0.1");
                Reply::call("Write", json!({ "file_path": path, "content": content }))
            }
            [read, ..] => Reply::say(&read[2..]),
        }
    });

    let run = world
        .relay([
            "cheap",
            &format!("Bump {} now", file.display()),
            "--permission-mode=acceptEdits",
        ])
        .success();

    assert!(
        !world
            .worker
            .requests()
            .iter()
            .any(|request| request.mentions(email))
    );
    assert_eq!(fs::read_to_string(file).unwrap(), format!("{email} 1.0.1"));
    assert_eq!(run.stdout, format!("{email} 1.0.0\n"));
}

#[test]
fn no_tool_saves_the_marker_and_no_rewrite_drops_a_secret() {
    for is_inline in [true, false] {
        let world = world_with_secrets();
        let path = world.path("project/.env");
        let before = world.read("project/.env");
        world.worker.play([
            Reply::call("Read", json!({ "file_path": path })),
            Reply::call(
                "Write",
                json!({ "file_path": path, "content": "NODE_ENV=test\nAPI_KEY=your-key\n" }),
            ),
            bash(&format!("echo 'API_KEY={MARKER}' > .env")),
            Reply::call(
                "Edit",
                json!({ "file_path": path, "old_string": "development", "new_string": "test" }),
            ),
            Reply::say("Changed."),
        ]);

        if is_inline {
            world.claude.play([
                delegate("general-purpose", "Change it."),
                Reply::say("Done."),
            ]);
            world.converse(["--permission-mode=acceptEdits"]);
        } else {
            world
                .relay(["cheap", "Change it.", "--allowedTools=Edit,Write"])
                .exits(4);
        }

        let results = last(&world.worker).results();
        assert_has(&results[1], "writing it anew would lose that");
        assert_has(&results[2], "stands for a secret");
        assert_eq!(
            world.read("project/.env"),
            before.replace("development", "test")
        );
    }
}

#[test]
fn an_answer_with_the_marker_is_pointed_out_and_fails_a_command_that_saves_it() {
    let world = world_with_secrets();
    world.worker.script(|request| Reply::say(&request.task()));
    let before = world.read("project/.env");

    let saved = Ran::of(&mut world.command(
        "sh",
        ["-c", "relay cheap Repeat < .env > new && mv new .env"],
    ))
    .exits(4);

    assert_has(saved.stderr, "do not save it over the real one");
    assert_eq!(world.read("project/.env"), before);
    assert_nothing_made_up_was_sent(&world);
}

#[test]
fn in_auto_mode_a_worker_gets_its_brief_and_none_of_the_users_messages() {
    let world = World::new();
    world.claude.script(
        |request| match (request.tools().is_empty(), &request.results()[..]) {
            (false, []) if request.mentions("Now delegate.") => {
                Reply::Cleared(vec![agent("general-purpose", "The brief.", json!({}))])
            }
            (false, [report]) if request.mentions("A second remark.") => {
                let id = report
                    .split("agentId: ")
                    .nth(1)
                    .unwrap()
                    .split(|c: char| !c.is_alphanumeric())
                    .next()
                    .unwrap();
                Reply::Cleared(vec![tool(
                    "SendMessage",
                    json!({ "to": id, "message": "Go on.", "summary": "more" }),
                )])
            }
            (true, _) => Reply::say("<severity>0</severity>"),
            (false, _) => Reply::say("Done."),
        },
    );
    world
        .worker
        .script(|_| Reply::call("SubagentHandback", json!({ "message": "The report." })));

    let mut session = Session::start(&world, ["--permission-mode=auto"]);
    for words in ["A private remark.", "Now delegate.", "A second remark."] {
        session.turn(words);
    }
    wait_until("the agent is continued", || {
        world.worker.requests().len() > 1
    });
    session.finish();

    assert!(last(&world.worker).mentions("The brief."));
    assert!(last(&world.worker).mentions("Go on."));
    for request in world.worker.requests() {
        assert!(!request.mentions("remark."));
        assert!(!request.mentions("Now delegate."));
    }
    for run in world.runs() {
        let shown = world.relay(["show", run["id"].as_str().unwrap()]).stdout;
        assert_has(&shown, "The brief.");
        assert_lacks(&shown, "remark.");
    }
}
