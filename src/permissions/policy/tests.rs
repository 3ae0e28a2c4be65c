use serde_json::json;

use super::*;
use crate::config::tests::source;

const POLICY: &str = "
rules:
  - { name: tests, decision: allow, commands: ['cargo test *'] }
  - { name: look, decision: allow, commands: ['cat src/*', 'git *'] }
  - { name: code, decision: allow, tools: Edit, paths: ['./src'] }
  - { name: push, decision: deny, commands: ['git push *'] }
  - { name: secrets, decision: deny, paths: [.env] }
  - { name: locks, decision: escalate, tools: [edit], paths: ['*.lock'] }
  - { name: web, decision: deny, tools: [WebFetch, mcp__mail] }
";

#[test]
fn the_strictest_rule_that_applies_decides() {
    let root = tempfile::tempdir().unwrap();
    let folder = root.path().join("project");
    std::fs::create_dir_all(folder.join("src")).unwrap();
    std::fs::write(folder.join(".env"), "").unwrap();
    std::os::unix::fs::symlink(root.path(), folder.join("src/out")).unwrap();
    std::os::unix::fs::symlink("../.env", folder.join("src/alias")).unwrap();
    std::os::unix::fs::symlink("../absent/.env", folder.join("src/dangling")).unwrap();
    let policy = Policy::parse(&source(POLICY), true).unwrap();
    let bash = |command: &str| ("Bash", json!({ "command": command }));
    let file = |tool, path: &str| (tool, json!({ "file_path": path }));
    for ((tool, input), expected) in [
        (bash("cargo test -p a && git status"), Some("tests")),
        (bash("cat src/a.rs"), Some("look")),
        (bash("cargo test; rm x"), None),
        (bash("cat src/../../x"), None),
        (bash("cat src/out/x"), None),
        (bash("cat src/o*/x"), None),
        (
            (
                "Bash",
                json!({ "command": "cargo test", "folder": "/elsewhere" }),
            ),
            None,
        ),
        (bash("git status && git push"), Some("push")),
        (bash("cargo test <sub/.env"), Some("secrets")),
        (bash("git >/dev/null push"), Some("push")),
        (
            bash(&format!(
                "cat {} .env",
                (0..5000)
                    .map(|n| format!("w{n}"))
                    .collect::<Vec<_>>()
                    .join(" ")
            )),
            Some("secrets"),
        ),
        (bash("cd src && cat alias"), Some("secrets")),
        (file("Write", "src/dangling"), Some("secrets")),
        (bash("cat src/alias"), Some("secrets")),
        (file("Write", "src/new/a.rs"), Some("code")),
        (file("Read", "src/a.rs"), None),
        (file("Edit", "src/../a.rs"), None),
        (file("Edit", "src/out/a.rs"), None),
        (file("Edit", "src/alias"), Some("secrets")),
        (file("Write", "src/Cargo.lock"), Some("locks")),
        (
            (
                "Edit",
                json!({ "file_path": "src/a, b", "paths": ["src/a", "b"] }),
            ),
            None,
        ),
        (("mcp__mail__send", json!({})), Some("web")),
        (("mcp__mailbox__send", json!({})), None),
    ] {
        assert_eq!(
            policy
                .rule_for(&ToolCall::new(tool, &input), &folder)
                .map(|rule| &*rule.name),
            expected,
            "{tool} {input}"
        );
    }
}

#[test]
fn a_projects_policy_allows_nothing() {
    let policy = Policy::parse(&source(POLICY), false).unwrap();
    assert!(
        policy
            .rules
            .iter()
            .all(|rule| rule.decision != Decision::Allow)
    );
    let denied = [
        "Bash(git push *)",
        "Read(.env)",
        "Edit(.env)",
        "WebFetch",
        "mcp__mail",
    ];
    let rules = policy.as_claude_rules(Decision::Deny);
    assert_eq!(
        rules.into_iter().map(String::from).collect::<Vec<_>>(),
        denied
    );
}

#[test]
fn a_file_as_people_save_it_reads_as_a_clean_one() {
    let folder = tempfile::tempdir().unwrap();
    let typed = POLICY
        .replace("git push", "git\u{a0}push")
        .replace("deny", "Deny")
        .replace('\n', "\r\n");
    std::fs::write(folder.path().join("policy.yml"), format!("\u{feff}{typed}")).unwrap();

    let saved = crate::config::Source::read(&folder.path().join("policy.yaml"))
        .unwrap()
        .unwrap();

    assert_eq!(
        Policy::parse(&saved, true).unwrap(),
        Policy::parse(&source(POLICY), true).unwrap()
    );
}

#[test]
fn a_fault_is_reported_with_its_place() {
    for (rule, fault) in [
        ("{ name: a, decision: permit, tools: Bash }", "`allow`"),
        (
            "{ name: a, decision: deny, command: [x] }",
            "did you mean `commands`?",
        ),
        ("{ name: a, decision: allow }", "is about nothing"),
        (
            "{ name: a, decision: allow, tools: Edit, paths: [] }",
            "is about nothing",
        ),
        (
            "{ name: a, decision: deny, tools: Bsah }",
            "did you mean `Bash`?",
        ),
        ("{ name: a, decision: deny, paths: ['[x'] }", "unclosed"),
        ("{ name: a, decision: deny, paths: [*.pem] }", "in quotes"),
        (
            "{ name: a, decision: deny, paths: [$HOME/.ssh] }",
            "begin it with `~/`",
        ),
        (
            "{ name: a, decision: deny, paths: [.env, '!.env.example'] }",
            "no exceptions",
        ),
        (
            "{ name: a, decision: deny, commands: ['Bash(git push *)'] }",
            "inside the brackets",
        ),
        (
            "{ name: a, decision: deny, commands: [“git push *”] }",
            "plain quotes",
        ),
        (
            "{ name: a, decision: deny, commands: ['curl *|sh'] }",
            "one command",
        ),
    ] {
        let text = format!("rules:\n  - {{ name: ok, decision: deny, tools: Bash }}\n  - {rule}");
        let error = Policy::parse(&source(&text), true).unwrap_err().to_string();
        assert!(error.contains(":3:"), "{error}");
        assert!(error.contains(fault), "{error}");
    }
}

#[test]
fn fuzzed_policies_of_a_project_allow_nothing() {
    crate::fuzz::texts(&[POLICY], |text| {
        match Policy::parse(&source(text), false) {
            Err(error) => assert!(error.to_string().starts_with("relay.yaml"), "{error}"),
            Ok(policy) => {
                for (tool, input) in [
                    ("Bash", json!({ "command": "cargo test" })),
                    ("Edit", json!({ "file_path": "src/a" })),
                ] {
                    assert!(
                        policy
                            .rule_for(&ToolCall::new(tool, &input), "/p".as_ref())
                            .is_none_or(|rule| rule.decision != Decision::Allow)
                    );
                }
            }
        }
    });
}
