use super::*;
use crate::config::tests::{parse, project};

const MODELS: &str = "
endpoints: { e: { base_url: 'http://localhost:1' } }
models:
  a: { endpoint: e }
  b: { endpoint: e }
  c: { endpoint: e }
  opus: { endpoint: e }
  octopus: { endpoint: e }
agents:
  Explore: { model: [a, native], tools: 'Read,Bash' }
  mine: { model: a }
  kept: { model: native }
passthrough: [mine]
";

fn with_default(chain: &str) -> Config {
    parse(&format!("{MODELS}preferences: {{ default: {chain} }}")).unwrap()
}

fn call(agent_type: &str) -> Call {
    Call {
        subagent_type: agent_type.into(),
        ..Call::default()
    }
}

fn definition(front_matter: &str) -> Definition {
    Definition::parse(&format!("---\n{front_matter}\n---")).unwrap()
}

fn with_file(config: &Config, call: &Call, definition: &Definition) -> Route {
    route(
        config,
        call,
        &Surroundings {
            definition: Some(definition),
            ..Surroundings::default()
        },
    )
}

fn in_projects(config: &Config, agent_type: &str, files: &[(&str, bool)]) -> Route {
    let project = project(config, files);
    route(
        config,
        &call(agent_type),
        &Surroundings {
            project: Some(&project),
            ..Surroundings::default()
        },
    )
}

#[track_caller]
fn assert_route(route: &Route, chain: &str, note: &str) {
    assert_eq!(route.chain.to_string(), chain, "{route:?}");
    assert!(
        route.notes.concat().contains(note),
        "{note}: {:?}",
        route.notes
    );
    assert_eq!(
        route.notes.len(),
        usize::from(!note.is_empty()),
        "{:?}",
        route.notes
    );
}

#[test]
fn the_first_matching_rule_wins() {
    let config = with_default("b");
    let asking = |agent_type, model: &str| Call {
        model: Some(model.into()),
        ..call(agent_type)
    };
    for (call, front_matter, chain, rule) in [
        (
            Call {
                is_teammate: true,
                ..call("Explore")
            },
            "",
            "native",
            Rule::Teammate,
        ),
        (
            Call {
                is_remote: true,
                ..call("Explore")
            },
            "",
            "native",
            Rule::Remote,
        ),
        (call("far"), "isolation: remote", "native", Rule::Remote),
        (call("statusline-setup"), "", "native", Rule::Passthrough),
        (call("MINE"), "", "native", Rule::Passthrough),
        (asking("explore", "opus"), "", "a, native", Rule::AgentEntry),
        (call("kept"), "", "native", Rule::AgentEntry),
        (
            Call {
                fork: true,
                ..call("fork")
            },
            "",
            "native",
            Rule::Fork,
        ),
        (
            call("task-relay:relay-planner"),
            "",
            "native",
            Rule::OwnAgent,
        ),
        (asking("Plan", "fable"), "", "native", Rule::NamesTopModel),
        (
            call("big"),
            "model: claude-opus-5-6",
            "native",
            Rule::NamesTopModel,
        ),
        (
            asking("big", "opus"),
            "model: c",
            "native",
            Rule::NamesTopModel,
        ),
        (asking("big", "haiku"), "model: c", "c", Rule::AgentFile),
        (asking("big", "haiku"), "model: opus", "b", Rule::Default),
        (call("Plan"), "model: sonnet", "b", Rule::Default),
    ] {
        let route = with_file(&config, &call, &definition(front_matter));
        assert_eq!(route.chain.to_string(), chain, "{call:?}");
        assert_eq!(route.rule, rule, "{call:?}");
    }
    assert_eq!(
        route(
            &parse(MODELS).unwrap(),
            &call("Plan"),
            &Surroundings::default()
        )
        .rule,
        Rule::NoDefault
    );
}

#[test]
fn a_route_is_explained_also_when_it_stays_on_claude() {
    let config = with_default("b");
    let explained = |agent_type| {
        route(&config, &call(agent_type), &Surroundings::default()).explain(agent_type)
    };

    assert_eq!(
        explained("mine"),
        "mine goes to native (Claude), because it is on the passthrough list"
    );
    assert_eq!(
        explained("Explore"),
        "Explore goes to a (a at localhost:1), because it has an entry under `agents`"
    );
}

#[test]
fn an_agent_files_model_is_used_or_else_the_user_is_told() {
    let relaying = with_default("b");
    let without_default = parse(MODELS).unwrap();
    for (config, agent_type, model, chain, note) in [
        (&relaying, "own", "c", "c", ""),
        (&relaying, "own", "Relay/C", "c", ""),
        (&relaying, "own", "octopus", "octopus", ""),
        (&relaying, "own", "relay/opus", "opus", ""),
        (&relaying, "own", "opus", "native", ""),
        (&relaying, "own", "native", "native", ""),
        (&relaying, "own", "codex", "codex", ""),
        (&relaying, "own", "inherit", "b", ""),
        (
            &relaying,
            "own",
            "sonnet",
            "b",
            "overridden, because `preferences.default`",
        ),
        (
            &relaying,
            "own",
            "relay/octopos",
            "b",
            "did you mean `octopus`?",
        ),
        (
            &relaying,
            "Explore",
            "c",
            "a, native",
            "overridden, because it has an entry",
        ),
        (
            &relaying,
            "mine",
            "c",
            "native",
            "overridden, because it is on the passthrough list",
        ),
        (&without_default, "own", "c", "c", ""),
        (&without_default, "own", "codex", "native", "overridden"),
        (&without_default, "own", "sonnet", "native", ""),
    ] {
        assert_route(
            &with_file(
                config,
                &call(agent_type),
                &definition(&format!("model: {model}")),
            ),
            chain,
            note,
        );
    }
}

#[test]
fn a_projects_agent_file_needs_trust_to_choose_and_never_turns_relaying_on() {
    let relaying = with_default("[b, c]");
    let without_default = parse(MODELS).unwrap();
    let projects = |model: &str, is_untrusted| {
        let mut definition = definition(&format!("model: {model}"));
        definition.is_from_project = true;
        definition.is_untrusted = is_untrusted;
        definition
    };
    for (config, model, is_untrusted, chain, note) in [
        (&relaying, "c", false, "c", "chose c"),
        (&relaying, "c", true, "b, c", "ignored `model`"),
        (&relaying, "relay/codex", true, "b, c", "ignored `model`"),
        (&relaying, "b", true, "b", "chose b"),
        (&relaying, "opus", true, "native", ""),
        (&without_default, "c", false, "native", "overridden"),
    ] {
        assert_route(
            &with_file(config, &call("own"), &projects(model, is_untrusted)),
            chain,
            note,
        );
    }

    let untrusted = projects("inherit", true);
    for (users_model, chain) in [("a", "a"), ("opus", "native")] {
        let users = definition(&format!("model: {users_model}"));
        let surroundings = Surroundings {
            definition: Some(&untrusted),
            shadowed: Some(&users),
            ..Surroundings::default()
        };
        assert_route(&route(&relaying, &call("own"), &surroundings), chain, "");
    }
}

#[test]
fn a_trusted_project_chooses_and_tightens_but_never_turns_relaying_on() {
    let text = "
agents: { Explore: { tools: 'Read,Edit' }, Plan: { model: a }, kept: { model: c } }
preferences: { default: c }
passthrough: [secret]";
    let relaying = with_default("b");
    let without_default = parse(MODELS).unwrap();
    for (config, agent_type, chain, note) in [
        (&relaying, "Explore", "a, native", ""),
        (&relaying, "Plan", "a", "`agents.Plan.model` in"),
        (&relaying, "other", "c", "chose c"),
        (&relaying, "secret", "native", "`passthrough` in"),
        (&relaying, "kept", "native", ""),
        (&without_default, "Plan", "native", ""),
        (&without_default, "other", "native", ""),
    ] {
        assert_route(
            &in_projects(config, agent_type, &[(text, true)]),
            chain,
            note,
        );
    }
    assert_eq!(
        in_projects(&relaying, "Explore", &[(text, true)])
            .tools
            .unwrap()
            .names(),
        ["Read"]
    );
}

#[test]
fn an_untrusted_project_can_only_shorten_a_chain_or_keep_the_call_on_claude() {
    let config = with_default("[a, b]");
    for (text, chain, note) in [
        (
            "preferences: { default: codex }",
            "a, b",
            "ignored `preferences.default`",
        ),
        ("preferences: { default: b }", "a, b", "to trust it"),
        ("preferences: { default: [a, b, c] }", "a, b", "ignored"),
        (
            "agents: { Plan: { model: fable } }",
            "a, b",
            "ignored `agents.Plan.model`",
        ),
        ("preferences: { default: a }", "a", "chose a"),
        ("preferences: { default: [a, b] }", "a, b", ""),
        (
            "preferences: { default: [native, codex] }",
            "native",
            "chose native",
        ),
        ("passthrough: ['*']", "native", "chose native"),
    ] {
        assert_route(&in_projects(&config, "Plan", &[(text, false)]), chain, note);
    }
}

#[test]
fn an_inner_project_lifts_no_limit_of_an_outer_one() {
    let config = with_default("a");
    let outer =
        "passthrough: [Plan]\nagents: { other: { tools: Read } }\npreferences: { default: b }";
    let inner = "agents: { Plan: { model: c }, other: { tools: '*' } }";
    let files = [(outer, true), (inner, true)];
    assert_route(
        &in_projects(&config, "Plan", &files),
        "native",
        "`passthrough`",
    );
    let other = in_projects(&config, "other", &files);
    assert_route(&other, "b", "chose b");
    assert_eq!(other.tools.unwrap().names(), ["Read"]);
}

#[test]
fn while_relaying_is_off_no_chain_with_another_provider_is_used() {
    let off = Off::TurnedOff("/work".into());
    let surroundings = Surroundings {
        off: Some(&off),
        ..Surroundings::default()
    };
    for (default, chain, note) in [
        ("a", "native", "relaying is off for /work"),
        ("[sonnet, codex]", "native", "`relay on`"),
        ("sonnet", "sonnet", ""),
        ("native", "native", ""),
    ] {
        assert_route(
            &route(&with_default(default), &call("Plan"), &surroundings),
            chain,
            note,
        );
    }
    let limited = route(&with_default("a"), &call("Explore"), &surroundings);
    assert_eq!(limited.tools.unwrap().names(), ["Read", "Bash"]);
}
