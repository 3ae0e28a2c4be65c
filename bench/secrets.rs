//! What it costs to keep secrets back: for each request, and at an agent's start.

use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use task_relay::config::Config;
use task_relay::gateway::{Gateway, Screen};
use task_relay::routing::RouteOptions;
use task_relay::secrets::MARKER;

use crate::inline::start_up;
use crate::{Machine, heading, medians, row};

/// The part that `run` starts in a scratch home, since it reads the home folder and the
/// environment.
pub const IN_SCRATCH_HOME: &str = "secrets-in-scratch-home";
const REQUEST_BYTES: usize = 1_000_000;
const SECRETS: usize = 100;
const FILES: usize = 100_000;
const FILES_PER_FOLDER: usize = 10;

pub fn run() -> Result<()> {
    let machines = [Machine::new(true)?, Machine::new(true)?];
    let variables =
        (0..SECRETS).map(|n| format!("SERVICE_{n}_TOKEN={}\n", uuid::Uuid::new_v4().simple()));
    let variables: String = variables.collect();
    for machine in &machines {
        machine.scratch.write("project/.env", &variables)?;
    }
    let mut requests = machines[0].scratch.command(std::env::current_exe()?);
    ensure!(
        requests.arg(IN_SCRATCH_HOME).status()?.success(),
        "the requests could not be timed"
    );

    for n in 0..FILES {
        let folder = n / FILES_PER_FOLDER;
        machines[1].scratch.write(
            format!("project/{}/{}/{folder}/{n}.rs", folder / 500, folder / 20),
            "",
        )?;
    }
    println!();
    heading("1 file", "100,000 files");
    row(
        "Agent call to the worker's first request, ms",
        medians(21, |arm| start_up(&machines[arm], 1, 0))?,
    );
    Ok(())
}

/// Times all that the gateway does about secrets in a request, and nothing else.
pub fn time_requests() -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let config = Arc::new(Config::load()?);
    let request = conversation()?;
    let mut samples = [Vec::new(), Vec::new()];
    for _ in 0..51 {
        let gateway = Gateway::default();
        let screen = Screen::for_run(&RouteOptions::default());
        let milliseconds = |mut request: Value| {
            let started = Instant::now();
            let fields = request.as_object_mut().expect("a request is an object");
            runtime.block_on(Screen::study(&screen, &gateway, fields))?;
            let mask = runtime.block_on(gateway.mask(&config, None));
            let mut screen = screen.lock().expect("no panic holds this lock");
            screen.replace_results(fields);
            mask.hide_in(&mut request, &mut screen.findings);
            anyhow::Ok((started.elapsed().as_secs_f64() * 1e3, request))
        };
        // The search for credential files belongs to the agent's start.
        milliseconds(json!({ "messages": [] }))?;
        for samples in &mut samples {
            let (taken, sent) = milliseconds(request.clone())?;
            ensure!(
                sent.to_string().matches(MARKER).count() >= SECRETS,
                "the secrets were not hidden"
            );
            samples.push(taken);
        }
    }
    println!("| A request of 1 MB | ms |\n|---|--:|");
    for (what, mut samples) in ["all of it new", "all of it seen before"]
        .into_iter()
        .zip(samples)
    {
        samples.sort_by(f64::total_cmp);
        println!("| {what} | {:.2} |", samples[samples.len() / 2]);
    }
    Ok(())
}

/// A worker has read `.env`, and then this crate's source files.
fn conversation() -> Result<Value> {
    let sources = ignore::Walk::new(Path::new(env!("CARGO_MANIFEST_DIR")).join("src")).flatten();
    let sources = sources
        .map(ignore::DirEntry::into_path)
        .filter(|path| path.is_file());
    let mut messages = vec![json!({ "role": "user", "content": "Go." })];
    let mut bytes = 0;
    for path in [".env".into()].into_iter().chain(sources) {
        let id = format!("toolu_{:08}", messages.len());
        let call =
            json!({ "type": "tool_use", "id": id, "name": "Read", "input": { "file_path": path } });
        let content = std::fs::read_to_string(&path)?;
        let result = json!({ "type": "tool_result", "tool_use_id": id, "content": content });
        bytes += call.to_string().len() + result.to_string().len();
        messages.push(json!({ "role": "assistant", "content": [call] }));
        messages.push(json!({ "role": "user", "content": [result] }));
        if bytes >= REQUEST_BYTES {
            break;
        }
    }
    Ok(json!({ "messages": messages }))
}
