//! What relay adds, side by side with Claude Code alone.
//!
//! `cargo bench` runs every part, and `cargo bench -- <name>` runs one of [`PARTS`]. The models are
//! scripted, so this measures overhead and not a model's skill. Memory is read from `/proc`.

mod commands;
mod dashboard;
mod gateway;
mod inline;
mod mcp;
mod process;
mod savings;
mod secrets;
mod start;
mod step;
mod terminal;

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Result, ensure};
use test_support::{MockServer, Reply, Scratch, pinned_claude};

type Part = fn() -> Result<()>;

const PARTS: [(&str, Part); 12] = [
    ("savings", savings::run),
    ("start", start::run),
    ("inline", inline::run),
    ("step", step::run),
    ("process", process::run),
    ("hook", commands::hook),
    ("gateway", gateway::run),
    ("secrets", secrets::run),
    ("backends", process::backends),
    ("mcp", mcp::run),
    ("commands", commands::run),
    ("dashboard", dashboard::run),
];

fn main() -> Result<()> {
    let wanted: Vec<_> = std::env::args()
        .skip(1)
        .filter(|word| !word.starts_with('-'))
        .collect();
    if wanted == [secrets::IN_SCRATCH_HOME] {
        return secrets::time_requests();
    }
    for (name, run) in PARTS {
        if wanted.is_empty() || wanted.iter().any(|word| word == name) {
            println!("\n## {name}\n");
            run()?;
        }
    }
    Ok(())
}

/// A scratch home, with mock servers for Claude and for the model `cheap`.
struct Machine {
    scratch: Scratch,
    claude: MockServer,
    worker: MockServer,
}

impl Machine {
    fn new(has_plugin: bool) -> Result<Self> {
        let program = pinned_claude(env!("CARGO_TARGET_TMPDIR").as_ref())?;
        let mut scratch = Scratch::new(&[
            ("claude", &program),
            ("relay", Path::new(env!("CARGO_BIN_EXE_relay"))),
        ])?;
        let claude = MockServer::start(|_| Reply::say("Done."))?;
        let worker = MockServer::start(|_| Reply::say("Done."))?;
        scratch.play_claude_at(&claude.url);
        let config = format!(
            "endpoints: {{ far: {{ base_url: '{}', api_key: sk-made-up-key }} }}\n\
             models: {{ cheap: {{ endpoint: far }} }}\npreferences: {{ default: cheap }}\n",
            worker.url
        );
        scratch.write("home/.relay.yaml", config)?;
        if has_plugin {
            time(scratch.command("relay").args(["install", "claude"]))?;
        }
        Ok(Self {
            scratch,
            claude,
            worker,
        })
    }
}

/// The milliseconds that a command takes to succeed.
fn time(command: &mut Command) -> Result<f64> {
    let started = Instant::now();
    let status = command
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .status()?;
    ensure!(status.success(), "{command:?} failed");
    Ok(started.elapsed().as_secs_f64() * 1e3)
}

/// The median of each arm. The arms take turns, so that a change in the machine's load falls on
/// all of them. The first round only warms up.
fn medians<const N: usize>(
    rounds: usize,
    mut sample: impl FnMut(usize) -> Result<f64>,
) -> Result<[f64; N]> {
    let mut samples = [const { Vec::new() }; N];
    for round in 0..=rounds {
        for (arm, samples) in samples.iter_mut().enumerate() {
            let taken = sample(arm)?;
            if round > 0 {
                samples.push(taken);
            }
        }
    }
    Ok(samples.map(median))
}

fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

fn heading(without: &str, with: &str) {
    println!("| | {without} | {with} | difference | ratio |\n|---|--:|--:|--:|--:|");
}

fn row(what: &str, [without, with]: [f64; 2]) {
    let is_large = without.max(with) >= 1000.0;
    let are_whole = without.fract() + with.fract() == 0.0;
    let digits = usize::from(!is_large && !are_whole);
    println!(
        "| {what} | {without:.digits$} | {with:.digits$} | {:+.digits$} | {:.2} |",
        with - without,
        with / without
    );
}

/// A figure of a process's own memory, in MB.
fn own_memory(pid: u32, figure: &str) -> f64 {
    let rollup = std::fs::read_to_string(format!("/proc/{pid}/smaps_rollup")).unwrap_or_default();
    let own = rollup.lines().find_map(|line| {
        line.strip_prefix(figure)?
            .split_whitespace()
            .next()?
            .parse::<f64>()
            .ok()
    });
    own.unwrap_or_default() * 1.024e-3
}

fn resident(pid: u32) -> f64 {
    own_memory(pid, "Rss:")
}

/// The proportional set size of a process and its descendants, in MB.
fn memory(pid: u32) -> f64 {
    let parent = format!("\nPPid:\t{pid}\n");
    let pids = std::fs::read_dir("/proc")
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    let is_child = |other: &u32| {
        std::fs::read_to_string(format!("/proc/{other}/status"))
            .is_ok_and(|status| status.contains(&parent))
    };
    own_memory(pid, "Pss:") + pids.filter(is_child).map(memory).sum::<f64>()
}
