//! A file that a rule protects does not reach the provider through a search, a wildcard or git.

use serde_json::json;
use test_support::Reply;

use crate::support::*;

/// Each protected line has `private` in it, and nothing else has.
fn world_with_private_files() -> World {
    let world = World::new();
    world.write("project/.gitignore", "plans.txt\n");
    world.write("project/hr/pay.yaml", "Budget: private-before\n");
    world.write(
        "project/hr-guide.md",
        "Budget: public\nshared by both files\n",
    );
    world.make_repository();
    world.write(
        "project/hr/pay.yaml",
        "Budget: private-pay\nshared by both files\n",
    );
    world.write("project/plans.txt", "Budget: private-plans\nprivate\n");
    world.sh("git commit -qam second");
    world
}

/// These print a protected file, and what is not protected with it.
const SEARCHES: [&str; 10] = [
    "command grep -rn -C1 Budget .",
    "command grep -r --color=always Budget \"$PWD\"",
    "grep -rh Budget . | cut -d: -f2 | sort | uniq -c",
    "cd .git/.. && git grep -n Budget HEAD~1",
    "git log -p",
    "git log -p | grep Budget",
    "cat plan* hr-*",
    "find . -type f -not -path './.git/*' -exec cat {} +",
    "for file in *.txt *.md; do cat $file; done",
    "grep -r Budget . > found.log; cat found.log",
];

/// These print a protected file alone.
const READS: [&str; 4] = [
    "git show HEAD~1:hr/pay.yaml",
    "tr a-z A-Z < plan*",
    "base64 h?/*",
    "sed -n 1p \"$(echo plans).txt\"",
];

#[track_caller]
fn assert_only_public_lines_were_sent(world: &World) {
    let results = last(&world.worker).results();
    assert_eq!(results.len(), SEARCHES.len() + READS.len() + 1);
    for (command, result) in SEARCHES.iter().chain(&READS).zip(&results) {
        assert!(
            !result.to_lowercase().contains("private"),
            "`{command}` gave {result}"
        );
        assert!(
            result.contains("public") == SEARCHES.contains(command),
            "`{command}` gave {result}"
        );
    }
    assert_lacks(&results[SEARCHES.len() + 2], "QnVkZ2V0");
    assert_eq!(
        results.last().unwrap(),
        "Budget: public\nshared by both files"
    );
}

fn play_all(world: &World) {
    let commands = SEARCHES.into_iter().chain(READS).chain(["cat hr-guide.md"]);
    world
        .worker
        .play(commands.map(bash).chain([Reply::say("Looked.")]));
}

#[test]
fn the_policy_holds_for_an_inline_agents_searches() {
    let world = world_with_private_files();
    world.policy("{ name: private, decision: deny, paths: [plans.txt, ./hr/*] }");
    world.settings(json!({ "permissions": { "allow": ["Bash"] } }));
    play_all(&world);

    let report = world.delegation("general-purpose");

    assert_only_public_lines_were_sent(&world);
    assert_has(report, "plans.txt, which your rules protect");
}

#[test]
fn the_rules_on_a_sessions_command_line_hold_for_its_agents_searches() {
    let world = world_with_private_files();
    play_all(&world);
    world
        .claude
        .play([delegate("general-purpose", "Look."), Reply::say("Done.")]);
    let settings =
        json!({ "permissions": { "allow": ["Bash"], "deny": ["Read(./hr/*)"] } }).to_string();

    let mut session = Session::start(
        &world,
        [
            "--settings",
            &settings,
            "--disallowedTools",
            "Read(plans.txt)",
        ],
    );
    session.turn("Go on.");
    session.finish();

    assert_only_public_lines_were_sent(&world);
}

#[test]
fn claude_codes_rules_hold_for_a_process_runs_searches() {
    let world = world_with_private_files();
    world.settings(json!({ "permissions": { "allow": ["Bash"], "deny": ["Read(./hr/*)"] } }));
    play_all(&world);

    world.relay(["cheap", "Look.", "--disallowedTools=Read(plans.txt)"]);

    assert_only_public_lines_were_sent(&world);
}

#[test]
fn output_that_was_saved_to_a_file_is_filtered_when_it_is_read() {
    let world = world_with_private_files();
    let deny = ["Read(plans.txt)", "Read(./hr)"];
    world.settings(json!({ "permissions": { "allow": ["Bash", "Read"], "deny": deny } }));
    let saved = world.path("project/saved.log");
    world.worker.play([
        bash("grep -rh Budget . > ../saved; mv ../saved saved.log"),
        Reply::call("Read", json!({ "file_path": saved })),
        Reply::say("Looked."),
    ]);

    world.delegation("general-purpose");

    assert_has(&last(&world.worker).results()[1], "Budget: public");
    assert!(!last(&world.worker).mentions("private-"));
}

#[test]
fn a_file_that_a_rule_asks_about_arrives_only_once_the_person_has_agreed() {
    let world = world_with_private_files();
    world.settings(json!({ "permissions": { "allow": ["Bash"], "ask": ["Read(plans.txt)"] } }));
    world.policy("{ name: pay, decision: escalate, paths: [./hr] }");
    world
        .claude
        .play([delegate("general-purpose", "Look."), Reply::say("Done.")]);
    world.worker.play([
        bash("command grep -r Budget ."),
        bash("cat plans.txt"),
        Reply::call(
            "Read",
            json!({ "file_path": world.path("project/plans.txt") }),
        ),
        bash("cat hr/pay.yaml"),
        Reply::say("Looked."),
    ]);

    let mut session = Session::start(&world, [PROMPTS, "--permission-mode=manual"]);
    session.say("Go on.");
    assert_eq!(session.answer_prompt("allow")["tool_name"], "Read");
    assert_eq!(session.answer_prompt("allow")["tool_name"], "Bash");
    session.finish();

    let results = last(&world.worker).results();
    assert_lacks(results[..2].concat(), "private");
    assert_has(&results[1], "To ask for it, use the Read tool.");
    assert_has(&results[2], "private-plans");
    assert_has(&results[3], "private-pay");
}
