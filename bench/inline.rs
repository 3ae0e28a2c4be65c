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

fn agent_calls(count: usize) -> Reply {
    let input = json!({
        "description": "Find the limit",
        "prompt": "Find where the retry limit is set, and each place that reads it. ".repeat(22),
        "subagent_type": "Explore",
        "run_in_background": false,
    });
    Reply::Blocks((0..count).map(|_| tool("Agent", input.clone())).collect())
}

/// A main conversation that starts these agents at once, and then ends.
pub fn delegating_to(agents: usize) -> impl Fn(&Request) -> Reply + Send + Sync {
    move |request| match request.turn() {
        0 => agent_calls(agents),
        _ => Reply::say("Done."),
    }
}

/// Scripts the main conversation, and the subagent on whichever mock server it reaches.
pub fn script(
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

pub fn converse(machine: &Machine) -> std::process::Command {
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
    let called_at = Arc::new(Mutex::new(None));
    let arrived_at = Arc::new(Mutex::new(None));
    let main = {
        let called_at = Arc::clone(&called_at);
        move |request: &Request| {
            if request.turn() > turn {
                return Reply::say("Done.");
            }
            std::thread::sleep(THINKING);
            *called_at.lock().unwrap() = Some(Instant::now());
            agent_calls(agents)
        }
    };
    let subagent = {
        let arrived_at = Arc::clone(&arrived_at);
        let all_here = Arc::new(Barrier::new(agents));
        move |request: &Request| {
            *arrived_at.lock().unwrap() = Some(request.at);
            all_here.wait();
            Reply::say("Found.")
        }
    };
    script(machine, main, subagent);
    time(&mut converse(machine))?;
    let called_at = called_at.lock().unwrap().context("Claude was not asked")?;
    let arrived_at = arrived_at.lock().unwrap().context("no subagent ran")?;
    Ok((arrived_at - called_at).as_secs_f64() * 1e3)
}

/// The memory of the whole session while 8 agents wait for their answers.
fn memory_with_eight(machine: &Machine) -> Result<f64> {
    let gate = Arc::new(Barrier::new(9));
    let agents_gate = Arc::clone(&gate);
    script(machine, delegating_to(8), move |_| {
        // The memory is read between the two.
        agents_gate.wait();
        agents_gate.wait();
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
fn requests_to_claude(machine: &Machine) -> Result<Vec<Arc<Request>>> {
    for number in 0..READS {
        let path = format!("project/{number}.txt");
        let text = "retry_limit = 5\n".repeat(50);
        machine.scratch.write(path, text)?;
    }
    script(machine, delegating_to(1), |request| match request.turn() {
        turn @ ..READS => Reply::call("Read", json!({ "file_path": format!("{turn}.txt") })),
        _ => Reply::say("Found."),
    });
    let before = machine.claude.requests().len();
    time(&mut converse(machine))?;
    Ok(machine.claude.requests().split_off(before))
}

fn kilobytes(requests: &[Arc<Request>]) -> usize {
    let bytes: usize = requests.iter().map(|request| request.raw.len()).sum();
    bytes / 1000
}

pub fn run() -> Result<()> {
    let machines = [Machine::new(false)?, Machine::new(true)?];
    let native = requests_to_claude(&machines[0])?;
    let relayed = requests_to_claude(&machines[1])?;
    let both =
        |measure: fn(&[Arc<Request>]) -> usize| [measure(&native) as f64, measure(&relayed) as f64];
    heading("native", "relay");
    row("requests to Claude for one delegation", both(<[_]>::len));
    row("sent to Claude for it, KB", both(kilobytes));
    row(
        "a request of the main conversation, bytes",
        both(|requests| requests[0].raw.len()),
    );

    let start_ups = |agents, turn| medians(ROUNDS, |arm| start_up(&machines[arm], agents, turn));
    row(
        "Agent call to the worker's first request, first of a session, ms",
        start_ups(1, 0)?,
    );
    row("the same for a later call, ms", start_ups(1, 1)?);
    row(
        "the same for the last of 8 at once, first of a session, ms",
        start_ups(8, 0)?,
    );
    row(
        "memory with 8 agents, MB",
        medians(5, |arm| memory_with_eight(&machines[arm]))?,
    );
    Ok(())
}
