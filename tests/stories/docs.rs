//! What the skill and the manual tell their readers to type really works.

use std::path::Path;

use serde_json::json;
use task_relay::cli::Cli;
use task_relay::config::{Config, Source};
use task_relay::testbed::Reply;

use crate::support::*;

/// The fenced blocks of one language.
fn blocks<'a>(markdown: &'a str, language: &str) -> Vec<&'a str> {
    let fenced = markdown.split("```").skip(1).step_by(2);
    fenced.filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n')).collect()
}

fn pages() -> Vec<(String, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let manual = root.join("docs").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let paths = manual
        .chain(["README.md", "skills/task-relay/SKILL.md", "plugin/other-clis/SKILL.md"].map(|path| root.join(path)));
    paths.map(|path| (path.display().to_string(), std::fs::read_to_string(&path).unwrap())).collect()
}

#[test]
fn a_claude_that_loads_the_skill_and_runs_its_commands_gets_the_workers_answers() {
    let world = World::new();
    world.claude.script(|request| {
        let Some(step) = request.turn().checked_sub(1) else {
            return Reply::call("Skill", json!({ "skill": "task-relay" }));
        };
        let messages = request.body["messages"].as_array().unwrap().iter().flat_map(|it| it["content"].as_array());
        let skill =
            messages.flatten().filter_map(|it| it["text"].as_str()).find(|it| it.contains("# Delegating")).unwrap();
        let Some(command) = blocks(skill, "sh").get(step).copied() else { return Reply::say("Done.") };
        let results = request.results().join("\n");
        let session = results.lines().find_map(|line| line.strip_prefix("[relay] session: ")).unwrap_or_default();
        let blanks = [("<model>", "cheap"), ("<preference>", "default"), ("<task>", "Do it."), ("<session>", session)];
        bash(&blanks.iter().fold(command.to_owned(), |command, (blank, value)| command.replace(blank, value)))
    });

    world.converse(["--allowedTools=Skill,Bash(relay *)"]);

    let results = last(&world.claude).results();
    assert_has(&results[1], "cheap-1");
    assert_eq!(results.len(), 6);
    results[2..].iter().for_each(|result| assert_has(result, "The worker's answer."));
}

#[test]
fn every_relay_command_in_the_docs_parses() {
    let mut checked = 0;
    for (page, text) in pages() {
        for line in blocks(&text, "sh").iter().flat_map(|block| block.lines()).filter(|line| line.starts_with("relay "))
        {
            let command = line.split(" <<").next().unwrap();
            Cli::check(&shlex::split(command).unwrap()).unwrap_or_else(|error| panic!("{page}: {line}: {error}"));
            checked += 1;
        }
    }
    assert!(checked > 20, "only {checked} commands were found");
}

#[test]
fn every_config_in_the_docs_loads_and_fits_the_schema() {
    let pages = pages();
    let examples: Vec<_> =
        pages.iter().flat_map(|(page, text)| blocks(text, "yaml").into_iter().map(move |it| (page, it))).collect();

    let schema = jsonschema::validator_for(&World::fresh().relay(["schema"]).success().json()).unwrap();
    assert!(!examples.is_empty());
    for (page, text) in examples {
        Config::parse(Source { path: page.into(), text: text.into() }).unwrap();
        schema.validate(&serde_yaml::from_str(text).unwrap()).unwrap_or_else(|error| panic!("{page}: {error}"));
    }
    for faulty in ["agent: {}", "routing: { researc: codex }", "endpoints: { e: { api: openai } }", "max_depth: 0"] {
        assert!(!schema.is_valid(&serde_yaml::from_str(faulty).unwrap()), "{faulty}");
    }
}
