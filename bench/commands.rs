//! The hook and the short commands, beside `node -e ''`: the least that a tool written for Node.js can take.

use std::fs::File;
use std::path::Path;

use anyhow::Result;
use serde_json::{Value, json};
use task_relay::config::Mode;
use task_relay::store::{Ending, NewRun, Owner, Status, Store};
use task_relay::wire::Usage;

use crate::{Machine, heading, medians, row, time};

const ROUNDS: usize = 101;
const STORED_RUNS: usize = 100_000;

fn beside_node(machine: &Machine, what: &str, sample: impl Fn() -> Result<f64>) -> Result<()> {
    let node = || time(machine.scratch.command(machine.scratch.path("bin/node")).args(["-e", ""]));
    row(what, medians(ROUNDS, |arm| if arm == 0 { node() } else { sample() })?);
    Ok(())
}

pub fn hook() -> Result<()> {
    let machine = Machine::new(true)?;
    let scratch = &machine.scratch;
    // Whole paths: a search of PATH makes Rust fork, and that would be timed too.
    let relay = scratch.path("bin/relay");
    let launcher = scratch.path("home/.claude/skills/task-relay/plugin/bin/relay");
    let agent =
        |size: usize| json!({ "description": "d", "subagent_type": "Explore", "prompt": "word ".repeat(size / 5) });
    heading("node -e ''", "relay hook");
    for (what, program, tool, input, mod_session) in [
        ("a call that the mod has, ms", &relay, "Agent", agent(1400), "s"),
        ("storing a call of 1.4 KB, ms", &relay, "Agent", agent(1400), ""),
        ("storing a call of 100 KB, ms", &relay, "Agent", agent(100_000), ""),
        ("a `relay` command in Bash, ms", &relay, "Bash", json!({ "command": "relay cheap 'Do it.'" }), ""),
        ("storing 1.4 KB through the plugin's launcher, ms", &launcher, "Agent", agent(1400), ""),
    ] {
        let event =
            json!({ "session_id": "s", "cwd": scratch.path("project"), "tool_name": tool, "tool_input": input });
        scratch.write("event.json", event.to_string())?;
        beside_node(&machine, what, || {
            let event = File::open(scratch.path("event.json"))?;
            time(scratch.command(program).arg("hook").env("RELAY_MOD_SESSION", mod_session).stdin(event))
        })?;
    }
    Ok(())
}

pub fn open_store(machine: &Machine) -> Result<Store> {
    Store::open_in(&machine.scratch.path("home/.local/state/task-relay"))
}

pub fn start_run(store: &Store, owner: &Owner, project: &Path, task: &str) -> Result<String> {
    let run = NewRun {
        mode: Mode::Process,
        model: "cheap",
        agent_type: None,
        title: task,
        task,
        project,
        session: task,
        parent: None,
        caller_session: None,
        launch: Value::Null,
    };
    store.start_run(owner, &run)
}

/// Gives the id of the last.
pub fn store_runs(machine: &Machine, store: &Store) -> Result<String> {
    let (owner, own, mut id) = (store.become_owner()?, machine.scratch.path("project"), String::new());
    for number in 0..STORED_RUNS {
        let project = if number % 100 == 0 { &own } else { Path::new("/elsewhere") };
        id = start_run(store, &owner, project, &format!("Task {number}."))?;
        store.add_usage(Some(&id), &format!("model-{}", number % 20), Usage { requests: 1, ..Usage::default() })?;
        store.end_run(&id, &Ending { status: Status::Completed, result: "Done.".into(), problem: None })?;
    }
    Ok(id)
}

pub fn run() -> Result<()> {
    let machine = Machine::new(true)?;
    let store = open_store(&machine)?;
    let id = store_runs(&machine, &store)?;
    heading("node -e ''", "relay");
    for args in
        [&["models"][..], &["explain", "Explore"], &["runs"], &["show", &id], &["wait", &id], &["asks"], &["usage"]]
    {
        beside_node(&machine, &format!("`relay {}`, ms", args[0]), || {
            time(machine.scratch.command(machine.scratch.path("bin/relay")).args(args))
        })?;
    }
    Ok(())
}
