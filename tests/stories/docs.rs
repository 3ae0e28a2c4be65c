//! What the skills, the agents and the manual tell their readers to type really works.

use std::collections::HashMap;
use std::fmt::Write;
use std::path::Path;

use clap::CommandFactory;
use clap::error::ErrorKind;
use serde_json::json;
use task_relay::cli::Cli;
use task_relay::config::{Config, Source};
use test_support::Reply;

use crate::support::*;

const CHECKOUT: &str = env!("CARGO_MANIFEST_DIR");

/// The fenced blocks of one language.
fn blocks<'a>(markdown: &'a str, language: &str) -> Vec<&'a str> {
    let fenced = markdown.split("```").skip(1).step_by(2);
    fenced
        .filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n'))
        .collect()
}

/// What stands between backticks outside the fenced blocks, each on one line.
fn spans(markdown: &str) -> Vec<String> {
    let prose = markdown.split("```").step_by(2);
    prose
        .flat_map(|text| text.split('`').skip(1).step_by(2))
        .map(|span| span.replace('\n', " "))
        .collect()
}

/// The path and text of each page of the manual, each skill and each agent.
fn pages() -> Vec<(String, String)> {
    let places = [
        "README.md",
        "CHANGELOG.md",
        "docs",
        "skills",
        "agents",
        "plugin",
        "editors/vscode/README.md",
    ];
    let files = places
        .into_iter()
        .flat_map(|place| ignore::Walk::new(Path::new(CHECKOUT).join(place)));
    let paths = files
        .map(|file| file.unwrap().into_path())
        .filter(|path| path.extension() == Some("md".as_ref()));
    paths
        .map(|path| {
            (
                path.display().to_string(),
                std::fs::read_to_string(&path).unwrap(),
            )
        })
        .collect()
}

/// As `Cli::check`, but a sentence may name a command or a flag without its value, or with an
/// `[optional]` one.
fn check_mention(span: &str) -> anyhow::Result<()> {
    let mut words = shlex::split(span).ok_or_else(|| anyhow::anyhow!("a quote is not closed"))?;
    words.retain(|word| !word.starts_with('['));
    let Err(error) = Cli::check(&words) else {
        return Ok(());
    };
    match error.downcast_ref::<clap::Error>().map(clap::Error::kind) {
        Some(
            ErrorKind::DisplayHelp
            | ErrorKind::DisplayVersion
            | ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand
            | ErrorKind::MissingRequiredArgument,
        ) => Ok(()),
        _ => ["1", "claude"]
            .into_iter()
            .find_map(|value| Cli::check(&[&words[..], &[value.into()]].concat()).ok())
            .ok_or(error),
    }
}

/// docs/commands.md, as clap's definitions give it.
fn command_reference() -> String {
    let mut page = String::from(
        "# Commands\n\n<!-- Generated from the help texts in src/cli: see contributing.md. -->\n\n\
         `relay <model>` is under [`relay run`](#relay-run), and `relay` alone opens the \
         [shell](shell.md).\n",
    );
    let mut relay = Cli::command()
        .disable_help_flag(true)
        .disable_help_subcommand(true);
    relay.build();
    let mut first_with_help = HashMap::new();
    for command in visible(&relay) {
        let name = command.get_name();
        writeln!(
            page,
            "\n## relay {name}\n\n{}.",
            command.get_about().unwrap()
        )
        .unwrap();
        let inner = visible(command)
            .map(|inner| format!("\n\n# {}\n{}", inner.get_about().unwrap(), help_of(inner)));
        let help = help_of(command) + &inner.collect::<String>();
        let first = *first_with_help.entry(help.clone()).or_insert(name);
        if first != name {
            writeln!(page, "See [`relay {first}`](#relay-{first}).").unwrap();
        } else if help != format!("relay {name}") {
            writeln!(page, "\n```text\n{help}\n```").unwrap();
        }
    }
    page
}

fn visible(command: &clap::Command) -> impl Iterator<Item = &clap::Command> {
    command
        .get_subcommands()
        .filter(|command| !command.is_hide_set())
}

/// A command's usage and arguments, or the help that was written for it by hand.
fn help_of(command: &clap::Command) -> String {
    let template = "{usage}\n{positionals}\n{options}\n{after-help}";
    let help = command
        .clone()
        .help_template(template)
        .render_help()
        .to_string();
    let by_hand = help.starts_with("Usage:");
    let lines = help
        .lines()
        .map(str::trim_end)
        .filter(|line| by_hand || !line.is_empty());
    let lines = lines.map(|line| {
        if !by_hand && line.starts_with("       relay ") {
            line.trim_start()
        } else {
            line
        }
    });
    lines.collect::<Vec<_>>().join("\n")
}

#[test]
fn a_claude_that_loads_the_skill_and_runs_its_commands_gets_the_workers_answers() {
    let world = World::new();
    world.claude.script(|request| {
        let Some(step) = request.turn().checked_sub(1) else {
            return Reply::call("Skill", json!({ "skill": "task-relay" }));
        };
        let messages = request
            .messages()
            .filter_map(|message| message["content"].as_array());
        let skill = messages
            .flatten()
            .filter_map(|block| block["text"].as_str())
            .find(|text| text.contains("# Delegating"))
            .unwrap();
        let Some(command) = blocks(skill, "sh").get(step).copied() else {
            return Reply::say("Done.");
        };
        let results = request.results().join("\n");
        let session = results
            .lines()
            .find_map(|line| line.strip_prefix("[relay] session: "))
            .unwrap_or_default();
        let blanks = [
            ("<model>", "cheap"),
            ("<preference>", "default"),
            ("<task>", "Do it."),
            ("<session>", session),
        ];
        let mut command = command.to_owned();
        for (blank, value) in blanks {
            command = command.replace(blank, value);
        }
        bash(&command)
    });

    world.converse(["--allowedTools=Skill,Bash(relay *)"]);

    let results = last(&world.claude).results();
    assert_has(&results[1], "cheap-1");
    assert_eq!(results.len(), 6);
    for result in &results[2..] {
        assert_has(result, "The worker's answer.");
    }
}

#[test]
fn every_relay_command_in_the_docs_parses() {
    let mut checked = 0;
    for (page, text) in pages() {
        let lines = blocks(&text, "sh").into_iter().flat_map(str::lines);
        for line in lines
            .flat_map(|line| line.split(" | "))
            .filter(|line| line.starts_with("relay "))
        {
            let command = line.split(" <<").next().unwrap();
            Cli::check(&shlex::split(command).unwrap())
                .unwrap_or_else(|error| panic!("{page}: {line}: {error}"));
            checked += 1;
        }
    }
    assert!(checked > 20, "only {checked} commands were found");
}

#[test]
fn every_relay_command_that_a_sentence_names_parses() {
    let mut checked = Vec::new();
    for (page, text) in pages() {
        for span in spans(&text)
            .iter()
            .filter(|span| span.starts_with("relay "))
        {
            // In a table, a pipe is escaped.
            let command = span.split(" \\| ").next().unwrap();
            check_mention(command).unwrap_or_else(|error| panic!("{page}: {span}: {error}"));
            checked.push(page.clone());
        }
    }
    for folder in ["docs", "skills", "agents"] {
        assert!(
            checked
                .iter()
                .any(|page| page.starts_with(&format!("{CHECKOUT}/{folder}/"))),
            "none in {folder}"
        );
    }
    for faulty in [
        "relay flow --relay-modle",
        "relay task finish",
        "relay install vim",
    ] {
        assert!(check_mention(faulty).is_err(), "{faulty}");
    }
}

#[test]
fn the_command_reference_is_what_the_definitions_give() {
    let path = Path::new(CHECKOUT).join("docs/commands.md");
    let generated = command_reference();
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(&path, &generated).unwrap();
    }

    let saved = std::fs::read_to_string(path).unwrap();

    assert!(
        saved == generated,
        "docs/commands.md is out of date; run \
         `UPDATE_DOCS=1 cargo test --test stories docs::the_command_reference`\n{}",
        similar::TextDiff::from_lines(&saved, &generated).unified_diff()
    );
}

#[test]
fn every_config_in_the_docs_loads_and_fits_the_schema() {
    let pages = pages();
    let examples: Vec<_> = pages
        .iter()
        .flat_map(|(page, text)| {
            blocks(text, "yaml")
                .into_iter()
                .map(move |block| (page, block))
        })
        .collect();

    let schema =
        jsonschema::validator_for(&World::fresh().relay(["schema"]).success().json()).unwrap();
    assert_ne!(examples, []);
    for (page, text) in examples {
        Config::parse(Source {
            path: page.into(),
            text: text.into(),
        })
        .unwrap();
        schema
            .validate(&serde_yaml::from_str(text).unwrap())
            .unwrap_or_else(|error| panic!("{page}: {error}"));
    }
    for faulty in [
        "agent: {}",
        "routing: { researc: codex }",
        "endpoints: { e: { api: openai } }",
        "max_depth: 0",
    ] {
        assert!(
            !schema.is_valid(&serde_yaml::from_str(faulty).unwrap()),
            "{faulty}"
        );
    }
}
