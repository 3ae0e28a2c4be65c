//! The time of one step of an agent: from a model's answer that calls Read to the next request.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use anyhow::{Result, ensure};
use serde_json::json;
use test_support::{Reply, Request};

use crate::inline::{converse, delegating_to, script};
use crate::{Machine, median, medians, time};

const ROUNDS: usize = 7;
const READS: usize = 80;
const LINE: &str = "let retry_limit = compute(the, usual, way); // one line of code\n";

/// When the mock server had a request, and when it had its answer ready.
#[derive(Clone, Copy)]
struct Exchange {
    asked_at: Instant,
    answered_at: Instant,
}

pub fn run() -> Result<()> {
    let no_plugin = Machine::new(false)?;
    let not_relayed = Machine::new(true)?;
    let config = std::fs::read_to_string(not_relayed.scratch.path("home/.relay.yaml"))?;
    not_relayed
        .scratch
        .write("home/.relay.yaml", config + "passthrough: [Explore]\n")?;
    let machines = [no_plugin, not_relayed, Machine::new(true)?];

    println!(
        "| result of each Read | no plugin, ms | not relayed, ms | ratio | relayed, ms | ratio |"
    );
    println!("|---|--:|--:|--:|--:|--:|");
    for kilobytes in [1, 30] {
        for machine in &machines {
            write_files(machine, kilobytes)?;
        }
        let [base, native, relayed] = medians(ROUNDS, |arm| median_step(&machines[arm]))?;
        println!(
            "| {kilobytes} KB | {base:.1} | {native:.1} | {:.2} | {relayed:.1} | {:.2} |",
            native / base,
            relayed / base
        );
    }
    Ok(())
}

/// Each Read has a file of its own, since Claude Code does not send an unchanged file twice.
fn write_files(machine: &Machine, kilobytes: usize) -> Result<()> {
    let text = LINE.repeat(kilobytes * 1000 / LINE.len());
    for number in 0..READS {
        let path = format!("project/{number}.txt");
        machine
            .scratch
            .write(path, format!("// {number}\n{text}"))?;
    }
    Ok(())
}

/// Runs one agent, and gives the median of its steps in milliseconds.
fn median_step(machine: &Machine) -> Result<f64> {
    let exchanges = Arc::new(Mutex::new(Vec::new()));
    let recorded = Arc::clone(&exchanges);
    script(machine, delegating_to(1), move |request| {
        let reply = read_next(request);
        recorded.lock().unwrap().push(Exchange {
            asked_at: request.at,
            answered_at: Instant::now(),
        });
        reply
    });
    time(&mut converse(machine))?;
    // The mock servers would otherwise keep 100 MB for each round.
    machine.claude.take_requests();
    machine.worker.take_requests();

    let exchanges = exchanges.lock().unwrap();
    ensure!(
        exchanges.len() == READS + 1,
        "the agent did not make one request for each step"
    );
    let steps = exchanges
        .array_windows()
        .map(|[last, next]| (next.asked_at - last.answered_at).as_secs_f64() * 1e3);
    Ok(median(steps.collect()))
}

fn read_next(request: &Request) -> Reply {
    let turn = request.turn();
    if turn >= READS {
        return Reply::say("Found.");
    }
    let call = test_support::tool("Read", json!({ "file_path": format!("{turn}.txt") }));
    let mut message = Reply::message(request, vec![call]);
    // The true count would have the conversation compacted.
    message["usage"] = json!({ "input_tokens": 900, "output_tokens": 100 });
    Reply::Events(Reply::events_in(request.api(), &message))
}
