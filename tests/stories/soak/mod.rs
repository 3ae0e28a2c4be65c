//! Many delegations, 16 at a time, while endpoints fail and processes are killed. `SOAK=1000` sets
//! how many.

mod faults;
mod lanes;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::thread::{self, ScopedJoinHandle};

use serde_json::Value;
use task_relay::store::Store;

use self::faults::Faults;
use self::lanes::{Lane, Outcome};
use crate::support::*;

/// What a process that serves the whole soak may gain from its second quarter to its last, in kB.
const MAX_GROWTH: u64 = 2000;
/// With fewer, as in a short soak, it would still be warming up.
const MIN_SAMPLES: usize = 16;

fn task(job: usize) -> String {
    format!("Do job {job}.")
}

fn answer(job: usize) -> String {
    format!("Job {job} is done.")
}

fn job_in(text: &str) -> usize {
    text.split_once("Do job ")
        .and_then(|(_, rest)| rest.split('.').next()?.parse().ok())
        .expect(text)
}

#[test]
fn every_run_ends_in_a_true_status_and_leaves_nothing_behind() {
    let count = std::env::var("SOAK").map_or(64, |count| count.parse().unwrap());
    let mut world = World::new();
    world.scratch.env.remove("WORKER_KEY");
    let url = &world.worker.url;
    world.write(
        "home/.relay.yaml",
        format!(
            "endpoints:
  one: {{ base_url: '{url}', api_key: {KEY}, stall_timeout: 5 }}
  two: {{ base_url: '{url}/v1', api_key: {KEY}, stall_timeout: 5, api: openai-chat }}
models: {{ first: {{ endpoint: one }}, second: {{ endpoint: two }} }}
preferences: {{ default: [first, second] }}"
        ),
    );
    let faults = Arc::new(Faults::default());
    let endpoint = Arc::clone(&faults);
    world.worker.script(move |request| endpoint.reply(request));
    world.claude.script(lanes::delegating);

    let lanes = thread::scope(|threads| {
        let world = &world;
        let faults = &*faults;
        let lanes = Lane::ALL.map(|lane| threads.spawn(move || lane.work(world, faults, count)));
        faults.kill_until(world, || lanes.iter().all(ScopedJoinHandle::is_finished));
        lanes.map(|lane| lane.join().unwrap())
    });
    world.wait_until_quiet();

    let mut records = records(&world);
    let mut tally = BTreeMap::<_, usize>::new();
    for outcome in lanes.iter().flat_map(|lane| &lane.outcomes) {
        let runs = records.remove(&outcome.job).unwrap_or_default();
        check(outcome, &runs, &faults);
        let status = runs
            .last()
            .map_or("not started", |run| run["status"].as_str().unwrap());
        *tally.entry(status.to_owned()).or_default() += 1;
    }
    println!("{tally:?}\n{faults}");
    assert!(tally["completed"] > count / 2);
    assert!(records.is_empty(), "{records:#?}");
    assert!(faults.owners_killed() > 0);
    assert!(!faults.has_seen_key());

    for (lane, result) in Lane::ALL
        .iter()
        .zip(&lanes)
        .filter(|(_, result)| result.memory.len() >= MIN_SAMPLES)
    {
        let quarters: Vec<_> = result
            .memory
            .chunks(result.memory.len().div_ceil(4))
            .filter_map(|quarter| quarter.iter().min())
            .collect();
        println!("{lane:?}: the least kB in each quarter is {quarters:?}");
        assert!(**quarters.last().unwrap() < quarters[1] + MAX_GROWTH);
    }
    // Only a process that is killed leaves its socket's folder and its lock.
    let left = world.sh("find ../tmp -name 'relay-*'; ls ~/.local/state/task-relay/locks");
    assert!(left.lines().count() <= 2 * faults.owners_killed(), "{left}");
    std::fs::remove_file(world.path("home/.relay.yaml")).unwrap();
    for folder in ["home", "project", "tmp"] {
        assert_no_key_under(&world.path(folder));
    }
}

/// By job, oldest first.
fn records(world: &World) -> BTreeMap<usize, Vec<Value>> {
    let mut records = BTreeMap::<_, Vec<_>>::new();
    let store = Store::open_in(&world.path("home/.local/state/task-relay")).unwrap();
    for run in store.runs(None, u32::MAX).unwrap().iter().rev() {
        let mut shown = world.relay(["show", &run.id, "--json"]).success().json();
        shown["owner"] = run.owner_pid().into();
        records.entry(job_in(&run.title)).or_default().push(shown);
    }
    records
}

/// An inline agent has a further run for each gateway that took it over.
fn check(outcome: &Outcome, runs: &[Value], faults: &Faults) {
    let job = outcome.job;
    let story = format!("{outcome:#?}\n{runs:#?}");
    assert_lacks(&story, KEY);
    let is_done = |text: &str| text.contains(&answer(job));
    for run in runs {
        let is_true = match run["status"].as_str().unwrap() {
            "completed" => run["result"].as_str().is_some_and(is_done) && faults.has_answered(job),
            "failed" => faults.has_failed(job) || faults.has_hit(run),
            "interrupted" | "cancelled" => faults.has_hit(run),
            _ => false,
        };
        assert!(is_true, "{story}");
        assert_eq!(
            run["status"] == "completed",
            run["problem"].is_null(),
            "{story}"
        );
    }
    let completed = runs
        .iter()
        .filter(|run| run["status"] == "completed")
        .count();
    match &outcome.reported {
        Some(reported) if reported.status.is_some() && !runs.is_empty() => {
            assert_eq!(runs.len(), 1, "{story}");
            assert_eq!(
                runs[0]["status"].as_str(),
                reported.status.as_deref(),
                "{story}"
            );
            assert!(completed == 0 || is_done(&reported.text), "{story}");
        }
        Some(reported) => assert_eq!(completed, usize::from(is_done(&reported.text)), "{story}"),
        None => assert!(completed <= 1, "{story}"),
    }
}

fn assert_no_key_under(path: &Path) {
    if let Ok(entries) = path.read_dir() {
        for entry in entries {
            assert_no_key_under(&entry.unwrap().path());
        }
    } else {
        let text = String::from_utf8_lossy_owned(std::fs::read(path).unwrap_or_default());
        assert!(!text.contains(KEY), "{}", path.display());
    }
}
