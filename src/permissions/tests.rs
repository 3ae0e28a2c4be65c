use std::path::Path;

use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::test_runner::{RngSeed, TestRunner};
use serde_json::json;

use super::Decision::{Allow, Ask, Deny};
use super::*;
use crate::claude_code::rules;
use crate::config::tests::source;

const FOLDER: &str = "/project";

const POLICY_RULES: [&str; 6] = [
    "{ name: tests, decision: allow, commands: ['cargo test *'] }",
    "{ name: code, decision: allow, tools: Edit, paths: ['./src'] }",
    "{ name: push, decision: deny, commands: ['git push *'] }",
    "{ name: env, decision: deny, paths: [.env] }",
    "{ name: locks, decision: escalate, tools: [Edit], paths: ['*.lock'] }",
    "{ name: web, decision: escalate, tools: [WebFetch] }",
];

fn policy(rules: &[&str]) -> Policy {
    Policy::parse(&source(&format!("rules: [{}]", rules.join(", "))), true).unwrap()
}

fn edit(path: &str) -> ToolCall {
    ToolCall::new("Edit", &json!({ "file_path": path }))
}

#[test]
fn the_strictest_holds_but_an_allow_rule_answers_an_ask_that_no_rule_demands() {
    let permissions = Permissions::from(policy(&POLICY_RULES));
    let by_rule = |decision| Ruling {
        decision,
        source: Source::ClaudeRule,
    };
    for (call, baseline, decision, rule) in [
        (ToolCall::command("ls"), Ask.into(), Ask, None),
        (
            ToolCall::command("cargo test"),
            Ask.into(),
            Allow,
            Some("tests"),
        ),
        (ToolCall::command("cargo test"), by_rule(Ask), Ask, None),
        (ToolCall::command("cargo test"), Deny.into(), Deny, None),
        (
            ToolCall::command("git push"),
            by_rule(Allow),
            Deny,
            Some("push"),
        ),
        (edit("Cargo.lock"), by_rule(Allow), Ask, Some("locks")),
        (edit("Cargo.lock"), Deny.into(), Deny, None),
    ] {
        let ruling = permissions.check(&call, FOLDER.as_ref(), baseline);
        assert_eq!(ruling.decision, decision, "{call} on {baseline:?}");
        assert_eq!(
            ruling.policy_rule().map(|rule| rule.name.as_str()),
            rule,
            "{call}"
        );
    }
}

#[test]
fn no_rule_lifts_the_tool_limit_which_spares_relays_own_server() {
    let permissions = Permissions {
        tools: Some(Tools::for_reading()),
        ..policy(&POLICY_RULES).into()
    };
    let check = |call| permissions.check(&call, FOLDER.as_ref(), Allow);
    assert_eq!(
        check(ToolCall::command("cargo test")).source,
        Source::ToolLimit
    );
    assert_eq!(
        check(ToolCall::new("mcp__mail__send", &json!({}))).decision,
        Deny
    );
    assert_eq!(
        check(ToolCall::new("mcp__relay__ask", &json!({}))).decision,
        Allow
    );
}

#[test]
fn a_continued_session_keeps_what_was_denied() {
    let with = |mode, denied| Permissions {
        mode,
        denied: rules::parse(denied),
        ..Permissions::default()
    };
    let session = with(Some(PermissionMode::Plan), "WebFetch");
    let kept = session.clone().continued_with(with(None, "Bash"));
    assert_eq!(kept, with(Some(PermissionMode::Plan), "WebFetch Bash"));
    let changed = session.continued_with(with(Some(PermissionMode::Default), ""));
    assert_eq!(changed, with(Some(PermissionMode::Default), "WebFetch"));
}

fn some_of(items: &[&'static str]) -> impl Strategy<Value = Vec<&'static str>> + use<> {
    subsequence(items.to_vec(), 0..=items.len().min(3))
}

fn owned(items: &[&str]) -> Vec<String> {
    items.iter().map(ToString::to_string).collect()
}

prop_compose! {
    /// A confined run is left out: it is the flow's, and starts no runs.
    fn any_permissions(with_paths: bool)(
        mode in proptest::option::of(select(
            ["plan", "dontAsk", "default", "acceptEdits", "bypassPermissions"].as_slice(),
        )),
        (may_edit, is_without_mcp_servers) in any::<(bool, bool)>(),
        tools in select(vec![None, None, Some(Tools::for_reading()), Some(Tools::for_editing())]),
        built_in in proptest::option::of(some_of(&["Read", "Bash", "Edit", "Write", "default"])),
        allowed in some_of(&["Bash", "Edit", "Write", "WebFetch", "Bash(ls *)", "Read(./**)"]),
        denied in some_of(&["Bash", "Edit", "Write", "Bash(rm *)"]),
        denied_paths in some_of(&["Edit(*.md)", "Read(./keys)"]),
        extra_folders in some_of(&["/library", "/other"]),
        settings in proptest::option::of(select(["{}", "more.json"].as_slice())),
        claude_flags in some_of(&["--bare", "--invented"]),
        policy_rules in some_of(&POLICY_RULES),
    ) -> Permissions {
        let is_wanted = |rule: &&str| with_paths || !rule.contains("paths");
        let policy_rules: Vec<_> = policy_rules.into_iter().filter(is_wanted).collect();
        let denied = if with_paths { [denied, denied_paths].concat() } else { denied };
        Permissions {
            mode: mode.map(|name| name.parse().unwrap()),
            may_edit,
            is_confined: false,
            obeys_claude_settings: false,
            tools,
            built_in_tools: built_in.as_deref().map(owned),
            allowed: Some(rules::parse(&allowed.join(","))),
            denied: rules::parse(&denied.join(",")),
            extra_folders: owned(&extra_folders),
            is_without_mcp_servers,
            settings: settings.map(str::to_owned),
            claude_flags: claude_flags.iter().map(|name| Flag::new(name, [""; 0])).collect(),
            policy: policy(&policy_rules),
        }
    }
}

fn access(permissions: &Permissions) -> Access {
    let folder = Path::new(FOLDER);
    Access::of(
        permissions,
        &Workplace {
            cwd: folder,
            folder,
            agent: AgentLimits::default(),
        },
    )
}

/// What becomes of each of a range of calls, on `claude` and on another CLI.
fn decisions(permissions: &Permissions) -> Vec<(String, Decision)> {
    let access = access(permissions);
    let commands = ["ls", "cargo test", "git push", "rm x", "cat .env"]
        .map(|line| (ToolCall::command(line), access.commands));
    let edits = [
        "src/a.rs",
        "a.md",
        "Cargo.lock",
        ".env",
        "keys/id",
        ".git/config",
        "/library/a",
    ]
    .map(|path| (edit(path), access.to_edit(path.as_ref())));
    let others = [
        ("WebFetch", access.fetching),
        ("mcp__mail__send", access.others),
    ]
    .map(|(tool, by_kind)| (ToolCall::new(tool, &json!({})), by_kind));
    let mut decisions = Vec::new();
    for (call, by_kind) in commands.into_iter().chain(edits).chain(others) {
        decisions.push((
            format!("{call} on another CLI"),
            access.check(&call, by_kind).decision,
        ));
        for baseline in [Allow, Ask, Deny] {
            let ruling = permissions.check(&call, FOLDER.as_ref(), baseline);
            decisions.push((
                format!("{call} where claude would {baseline}"),
                ruling.decision,
            ));
        }
    }
    decisions
}

fn assert_within(asked_for: Permissions, caller: &Permissions) {
    let run = asked_for.within(caller);

    for ((call, own), (_, callers)) in decisions(&run).into_iter().zip(decisions(caller)) {
        assert!(
            own >= callers,
            "{call}: {own}, but {callers} for the caller"
        );
    }
    let own = access(&run);
    let callers = access(caller);
    assert!(own.may_read <= callers.may_read);
    assert!(own.may_search <= callers.may_search);
    assert!(own.may_write_in_sandbox <= callers.may_write_in_sandbox);

    // `claude` applies these by itself.
    assert!(run.effective_mode() <= caller.effective_mode());
    assert!(
        run.allowed()
            .iter()
            .all(|rule| caller.allowed().contains(rule))
    );
    assert!(caller.denied.iter().all(|rule| run.denied.contains(rule)));
    assert_eq!(run.extra_folders, caller.extra_folders);
    assert_eq!(run.settings, caller.settings);
    assert_eq!(run.claude_flags, caller.claude_flags);
}

#[test]
fn no_run_has_more_permission_than_its_caller() {
    // Matching a path is slow in a debug build, so fewer cases have rules about paths.
    for (with_paths, cases) in [(false, 500), (true, 16)] {
        let mut runner = TestRunner::new(ProptestConfig {
            cases,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        });
        let pairs = (any_permissions(with_paths), any_permissions(with_paths));
        let outcome = runner.run(&pairs, |(asked_for, caller)| {
            assert_within(asked_for, &caller);
            Ok(())
        });
        outcome.unwrap();
    }
}
