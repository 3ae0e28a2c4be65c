//! The hook and the short commands, beside `node -e ''`: the least that a tool written for Node.js
//! can take.

use std::fs::File;
use std::path::Path;

use anyhow::Result;
use serde_json::{Value, json};
use task_relay::config::Mode;
use task_relay::store::{Ending, NewRun, Owner, RunEvent, Status, Store};
use task_relay::types::{RunId, SessionId, Usage};

use crate::{Machine, heading, medians, row, time};

const ROUNDS: usize = 101;
const STORED_RUNS: usize = 100_000;

fn node(Machine { scratch, .. }: &Machine) -> Result<f64> {
    time(scratch.command(scratch.path("bin/node")).args(["-e", ""]))
}

pub fn hook() -> Result<()> {
    let machine = Machine::new(true)?;
    let scratch = &machine.scratch;
    // Whole paths: a search of PATH makes Rust fork, and that would be timed too.
    let relay = scratch.path("bin/relay");
    let launcher = scratch.path("home/.claude/skills/task-relay/plugin/bin/relay");
    let event = |tool: &str, input: Value| {
        let cwd = scratch.path("project");
        json!({ "session_id": "s", "cwd": cwd, "tool_name": tool, "tool_input": input })
    };
    let agent = |bytes: usize| {
        let prompt = "word ".repeat(bytes / 5);
        let input = json!({ "description": "d", "subagent_type": "Explore", "prompt": prompt });
        event("Agent", input)
    };
    let bash = event("Bash", json!({ "command": "relay cheap 'Do it.'" }));
    heading("node -e ''", "relay hook");
    for (what, program, event, mod_session) in [
        ("a call that the mod has, ms", &relay, agent(1400), "s"),
        ("storing a call of 1.4 KB, ms", &relay, agent(1400), ""),
        ("storing a call of 100 KB, ms", &relay, agent(100_000), ""),
        ("a `relay` command in Bash, ms", &relay, bash, ""),
        (
            "storing 1.4 KB through the plugin's launcher, ms",
            &launcher,
            agent(1400),
            "",
        ),
    ] {
        scratch.write("event.json", event.to_string())?;
        let hook = || {
            let event = File::open(scratch.path("event.json"))?;
            time(
                scratch
                    .command(program)
                    .arg("hook")
                    .env("RELAY_MOD_SESSION", mod_session)
                    .stdin(event),
            )
        };
        row(
            what,
            medians(ROUNDS, |arm| if arm == 0 { node(&machine) } else { hook() })?,
        );
    }
    Ok(())
}

pub fn open_store(machine: &Machine) -> Result<Store> {
    Store::open_in(&machine.scratch.path("home/.local/state/task-relay"))
}

pub fn start_run(store: &Store, owner: &Owner, project: &Path, task: &str) -> Result<RunId> {
    let run = NewRun {
        mode: Mode::Process,
        model: "cheap",
        agent_type: None,
        title: task,
        task,
        project,
        session: &SessionId::new(task),
        parent: None,
        caller_session: None,
        worker_config: Value::Null,
    };
    store.start_run(owner, &run)
}

/// Gives the id of the last.
pub fn store_runs(machine: &Machine, store: &Store) -> Result<RunId> {
    let owner = store.become_owner()?;
    let own = machine.scratch.path("project");
    let mut id = RunId::new("");
    for number in 0..STORED_RUNS {
        let project = if number % 100 == 0 {
            &own
        } else {
            Path::new("/elsewhere")
        };
        id = start_run(store, &owner, project, &format!("Task {number}."))?;
        store.add_usage(
            Some(&id),
            &format!("model-{}", number % 20),
            Usage {
                requests: 1,
                ..Usage::default()
            },
        )?;
        store.end_run(
            &id,
            &Ending {
                status: Status::Completed,
                result: "Done.".into(),
                problem: None,
            },
        )?;
    }
    Ok(id)
}

/// A config, agent files, a policy and a run, each `scale` times the usual size. Gives the run's
/// id.
fn furnish(machine: &Machine, store: &Store, scale: usize) -> Result<RunId> {
    let scratch = &machine.scratch;
    let each =
        |count: usize, line: fn(usize) -> String| (0..count * scale).map(line).collect::<String>();
    let config = format!(
        "endpoints: {{ far: {{ base_url: '{}', api_key: sk-made-up-key }} }}\n\
         preferences: {{ default: m0 }}\nmodels:\n{}agents:\n{}",
        machine.worker.url,
        each(5, |n| format!(
            "  m{n}: {{ endpoint: far, context_window: 200000 }}\n"
        )),
        each(5, |n| format!(
            "  a{n}: {{ model: m{n}, tools: 'Read,Grep' }}\n"
        )),
    );
    scratch.write("home/.relay.yaml", config)?;
    for n in 0..10 * scale {
        let words = "Read the code, and say what is wrong with it. ".repeat(10);
        let agent = format!(
            "---\nname: a{n}\ndescription: {words}\n---\n{}",
            words.repeat(10)
        );
        scratch.write(format!("home/.claude/agents/a{n}.md"), agent)?;
    }
    let rules = each(3, |n| {
        format!(
            "- {{ name: a{n}, decision: allow, commands: ['git log *'] }}\n\
             - {{ name: c{n}, decision: deny, commands: ['git push{n} *'] }}\n\
             - {{ name: p{n}, decision: deny, paths: [secret{n}] }}\n"
        )
    });
    scratch.write(
        "home/.config/task-relay/policy.yaml",
        format!("rules:\n{rules}"),
    )?;
    let id = start_run(
        store,
        &store.become_owner()?,
        &scratch.path("project"),
        "Look.",
    )?;
    for n in 0..50 * scale {
        let action = format!("Read: {n}.rs");
        store.add_event(&id, &RunEvent::Called { action })?;
    }
    let result = each(200, |n| {
        format!("Line {n} of the report says what was found there.\n")
    });
    store.end_run(
        &id,
        &Ending {
            status: Status::Completed,
            result,
            problem: None,
        },
    )?;
    Ok(id)
}

pub fn run() -> Result<()> {
    let machines = [Machine::new(true)?, Machine::new(true)?];
    let stores = [open_store(&machines[0])?, open_store(&machines[1])?];
    store_runs(&machines[1], &stores[1])?;
    let ids = [
        furnish(&machines[0], &stores[0], 1)?,
        furnish(&machines[1], &stores[1], 10)?,
    ];
    let lines = [3, 30].map(|count| "git log --oneline -3 src; ".repeat(count));
    println!("| ms | node -e '' | usual | large | large, ratio to node |\n|---|--:|--:|--:|--:|");
    for command in [
        "models",
        "explain Explore",
        "runs",
        "show <run>",
        "wait <run>",
        "cancel <run>",
        "usage",
        "asks",
        "ask Run? --command <line>",
        "task create Tidy",
        "task list",
        "flow list",
        "visualize --once",
        "init",
        "update claude",
        "schema",
        "completions zsh",
    ] {
        let [node, usual, large] = medians(ROUNDS, |arm| {
            let Some(at) = arm.checked_sub(1) else {
                return node(&machines[0]);
            };
            let filled = command.split(' ').map(|word| match word {
                "<run>" => ids[at].as_str(),
                "<line>" => &lines[at],
                _ => word,
            });
            let scratch = &machines[at].scratch;
            time(scratch.command(scratch.path("bin/relay")).args(filled))
        })?;
        println!(
            "| `relay {command}` | {node:.1} | {usual:.1} | {large:.1} | {:.2} |",
            large / node
        );
    }
    Ok(())
}
