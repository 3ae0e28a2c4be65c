//! Inline delegation beside native subagents.

use std::process::Stdio;
use std::sync::{Arc, Barrier, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde_json::json;
use test_support::{Reply, Request, tool};

use crate::{Machine, heading, medians, memory, row, time};

const ROUNDS: usize = 21;
const READS: usize = 5;
/// A real model takes seconds to answer. This is enough for Claude Code to finish starting up.
const THINKING: Duration = Duration::from_millis(300);

fn calls(count: usize) -> Reply {
    let input = json!({
        "description": "Find the limit",
        "prompt": "Find where the retry limit is set, and each place that reads it. ".repeat(22),
        "subagent_type": "Explore",
        "run_in_background": false,
    });
    Reply::Blocks((0..count).map(|_| tool("Agent", input.clone())).collect())
}

/// Claude plays `main`; the subagent plays `subagent`, on whichever stand-in it reaches.
fn script(
    machine: &Machine,
    main: impl Fn(&Request) -> Reply + Send + Sync + 'static,
    subagent: impl Fn(&Request) -> Reply + Clone + Send + Sync + 'static,
) {
    machine.worker.script(subagent.clone());
    machine.claude.script(move |request| {
        if request.is_from_subagent() {
            subagent(request)
        } else {
            main(request)
        }
    });
}

fn converse(machine: &Machine) -> std::process::Command {
    let mut claude = machine.scratch.command("claude");
    claude.args([
        "--permission-mode=default",
        "-p",
        "What is the retry limit?",
    ]);
    claude
}

/// From Claude's Agent calls in its turn number `turn` to the last of their first requests.
pub fn start_up(machine: &Machine, agents: usize, turn: usize) -> Result<f64> {
    let (called, arrived) = (Arc::new(Mutex::new(None)), Arc::new(Mutex::new(None)));
    let (calling, arriving, all_here) = (
        Arc::clone(&called),
        Arc::clone(&arrived),
        Arc::new(Barrier::new(agents)),
    );
    let main = move |request: &Request| {
        if request.turn() > turn {
            return Reply::say("Done.");
        }
        std::thread::sleep(THINKING);
        *calling.lock().unwrap() = Some(Instant::now());
        calls(agents)
    };
    script(machine, main, move |request| {
        *arriving.lock().unwrap() = Some(request.at);
        all_here.wait();
        Reply::say("Found.")
    });
    time(&mut converse(machine))?;
    let [called, arrived] = [called, arrived].map(|moment| *moment.lock().unwrap());
    Ok(
        (arrived.context("no subagent ran")? - called.context("Claude was not asked")?)
            .as_secs_f64()
            * 1e3,
    )
}

/// The memory of the whole session while 8 agents wait for their answers.
fn memory_with_eight(machine: &Machine) -> Result<f64> {
    let gate = Arc::new(Barrier::new(9));
    let waiting = Arc::clone(&gate);
    let main = |request: &Request| {
        if request.turn() == 0 {
            calls(8)
        } else {
            Reply::say("Done.")
        }
    };
    script(machine, main, move |_| {
        waiting.wait();
        waiting.wait();
        Reply::say("Found.")
    });
    let mut claude = converse(machine)
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()?;
    gate.wait();
    let megabytes = memory(claude.id());
    gate.wait();
    claude.wait()?;
    Ok(megabytes)
}

/// What Claude is sent for one delegation with five reads.
fn cost(machine: &Machine) -> Result<Vec<Arc<Request>>> {
    (0..READS).try_for_each(|n| {
        machine
            .scratch
            .write(format!("project/{n}.txt"), "retry_limit = 5\n".repeat(50))
    })?;
    let main = |request: &Request| {
        if request.turn() == 0 {
            calls(1)
        } else {
            Reply::say("Done.")
        }
    };
    script(machine, main, |request| match request.turn() {
        turn @ ..READS => Reply::call("Read", json!({ "file_path": format!("{turn}.txt") })),
        _ => Reply::say("Found."),
    });
    let before = machine.claude.requests().len();
    time(&mut converse(machine))?;
    Ok(machine.claude.requests().split_off(before))
}

pub fn run() -> Result<()> {
    let machines = [Machine::new(false)?, Machine::new(true)?];
    let costs = [cost(&machines[0])?, cost(&machines[1])?];
    let each =
        |measure: fn(&[Arc<Request>]) -> usize| [0, 1].map(|arm| measure(&costs[arm]) as f64);
    heading("native", "relay");
    row("requests to Claude for one delegation", each(<[_]>::len));
    row(
        "sent to Claude for it, KB",
        each(|requests| requests.iter().map(|it| it.raw.len()).sum::<usize>() / 1000),
    );
    row(
        "a request of the main conversation, bytes",
        each(|requests| requests[0].raw.len()),
    );
    for (what, agents, turn) in [
        (
            "Agent call to the worker's first request, first of a session, ms",
            1,
            0,
        ),
        ("the same for a later call, ms", 1, 1),
        (
            "the same for the last of 8 at once, first of a session, ms",
            8,
            0,
        ),
    ] {
        row(
            what,
            medians(ROUNDS, |arm| start_up(&machines[arm], agents, turn))?,
        );
    }
    row(
        "memory with 8 agents, MB",
        medians(5, |arm| memory_with_eight(&machines[arm]))?,
    );
    Ok(())
}
