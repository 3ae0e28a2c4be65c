//! Many delegations, 16 at a time, while endpoints fail and processes are killed. `SOAK=1000` sets
//! how many.

mod lanes;
mod mischief;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::thread;

use serde_json::Value;
use task_relay::store::Store;

use self::lanes::{Lane, Outcome};
use self::mischief::Mischief;
use crate::support::*;

/// What a process that serves the whole soak may gain from its second quarter to its last, in kB.
const MAX_GROWTH: u64 = 2000;
/// With fewer, as in a short soak, it would still be warming up.
const LEAST_SAMPLES: usize = 16;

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
    let mischief = Arc::new(Mischief::default());
    let endpoint = Arc::clone(&mischief);
    world.worker.script(move |request| endpoint.reply(request));
    world.claude.script(lanes::delegating);

    let lanes = thread::scope(|threads| {
        let (world, mischief) = (&world, &*mischief);
        let lanes = Lane::ALL.map(|lane| threads.spawn(move || lane.work(world, mischief, count)));
        mischief.kill_until(world, || lanes.iter().all(|lane| lane.is_finished()));
        lanes.map(|lane| lane.join().unwrap())
    });
    world.wait_until_quiet();

    let mut records = records(&world);
    let mut tally = BTreeMap::<_, usize>::new();
    for outcome in lanes.iter().flat_map(|lane| &lane.outcomes) {
        let runs = records.remove(&outcome.job).unwrap_or_default();
        check(outcome, &runs, &mischief);
        *tally
            .entry(
                runs.last()
                    .map_or("not started".into(), |run| run["status"].to_string()),
            )
            .or_default() += 1;
    }
    println!("{tally:?}\n{mischief}");
    assert!(tally["\"completed\""] > count / 2 && records.is_empty());
    assert!(mischief.owners_killed() > 0 && !mischief.has_seen_key());

    for (lane, worked) in Lane::ALL
        .iter()
        .zip(&lanes)
        .filter(|(_, worked)| worked.memory.len() >= LEAST_SAMPLES)
    {
        let quarters: Vec<_> = worked
            .memory
            .chunks(worked.memory.len().div_ceil(4))
            .flat_map(|it| it.iter().min())
            .collect();
        println!("{lane:?}: the least kB in each quarter is {quarters:?}");
        assert!(**quarters.last().unwrap() < quarters[1] + MAX_GROWTH);
    }
    // Only a process that is killed leaves its socket's folder and its lock.
    let left = world.sh("find ../tmp -name 'relay-*'; ls ~/.local/state/task-relay/locks");
    assert!(
        left.lines().count() <= 2 * mischief.owners_killed(),
        "{left}"
    );
    std::fs::remove_file(world.path("home/.relay.yaml")).unwrap();
    ["home", "project", "tmp"]
        .iter()
        .for_each(|folder| assert_no_key_under(&world.path(folder)));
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
fn check(outcome: &Outcome, runs: &[Value], mischief: &Mischief) {
    let (job, story) = (outcome.job, format!("{outcome:#?}\n{runs:#?}"));
    assert_lacks(&story, KEY);
    let is_done = |text: &str| text.contains(&answer(job));
    for run in runs {
        let is_true = match run["status"].as_str().unwrap() {
            "completed" => {
                run["result"].as_str().is_some_and(is_done) && mischief.has_answered(job)
            }
            "failed" => mischief.has_failed(job) || mischief.has_hit(run),
            "interrupted" | "cancelled" => mischief.has_hit(run),
            _ => false,
        };
        assert!(
            is_true && (run["status"] == "completed") == run["problem"].is_null(),
            "{story}"
        );
    }
    let completed = runs
        .iter()
        .filter(|run| run["status"] == "completed")
        .count();
    match &outcome.told {
        Some(told) if told.status.is_some() && !runs.is_empty() => {
            assert!(
                runs.len() == 1 && runs[0]["status"].as_str() == told.status.as_deref(),
                "{story}"
            );
            assert!(completed == 0 || is_done(&told.words), "{story}");
        }
        Some(told) => assert_eq!(completed, usize::from(is_done(&told.words)), "{story}"),
        None => assert!(completed <= 1, "{story}"),
    }
}

fn assert_no_key_under(path: &Path) {
    match path.read_dir() {
        Ok(entries) => entries.for_each(|entry| assert_no_key_under(&entry.unwrap().path())),
        Err(_) => assert!(
            !String::from_utf8_lossy(&std::fs::read(path).unwrap_or_default()).contains(KEY),
            "{path:?}"
        ),
    }
}
