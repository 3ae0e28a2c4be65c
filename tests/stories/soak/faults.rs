//! What goes wrong during the soak, and the note of it by which each status is judged.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt;
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use fastrand::Rng;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use test_support::{Reply, Request, text};

use super::lanes::gateway_of;
use super::{answer, job_in};
use crate::support::*;

/// The failures and kills of a soak, and the record of them.
#[derive(Default)]
pub struct Faults(Mutex<Notes>);

#[derive(Default)]
struct Notes {
    /// By job.
    requests: HashMap<usize, u64>,
    failed: HashSet<usize>,
    answered: HashSet<usize>,
    /// A line for each kill: its kind, the process id, the command and its environment.
    killed: Vec<String>,
    gateway_parent: Option<u32>,
    has_seen_key: bool,
    counts: BTreeMap<&'static str, usize>,
}

impl Faults {
    fn notes(&self) -> MutexGuard<'_, Notes> {
        self.0.lock().unwrap()
    }

    /// A job is one command and an answer. About one request in six fails, by a seed of the job's
    /// own.
    pub fn reply(&self, request: &Request) -> Reply {
        let job = job_in(&request.task());
        let mut notes = self.notes();
        notes.has_seen_key |= request.raw.contains(KEY);
        let number = *notes
            .requests
            .entry(job)
            .and_modify(|number| *number += 1)
            .or_default();
        let events = Reply::events_in(
            request.api(),
            &Reply::message(request, vec![text("So far, ")]),
        );
        let first_text = events
            .iter()
            .position(|event| event.to_string().contains("So far"))
            .unwrap();
        let begun = events[..=first_text].to_vec();
        let (fault, reply) = match Rng::with_seed(job as u64 * 1000 + number).u8(..48) {
            0 | 1 => ("500", Reply::error(500, &format!("no good, {KEY}"))),
            2 => ("429", Reply::error(429, "slow down")),
            3 => ("401", Reply::error(401, &format!("invalid key {KEY}"))),
            4 | 5 => ("break", Reply::Events(begun)),
            6 => ("stall", Reply::Stalls(begun)),
            7 => ("not JSON", Reply::Events(vec![json!("<html>")])),
            _ if request.results().is_empty() => return bash("echo working"),
            _ => {
                notes.answered.insert(job);
                return Reply::say(&answer(job));
            }
        };
        notes.failed.insert(job);
        *notes.counts.entry(fault).or_default() += 1;
        reply
    }

    pub fn allow_gateway_of(&self, session: u32) {
        self.notes().gateway_parent = Some(session);
    }

    pub fn kill_until(&self, world: &World, is_over: impl Fn() -> bool) {
        let mut random = Rng::with_seed(1);
        for kind in ["gateway", "worker", "supervisor", "command"]
            .into_iter()
            .cycle()
            .take_while(|_| !is_over())
        {
            // By the work done, so that a slow machine has no more kills than a fast one.
            let due = self.requests() + random.u64(5..30);
            wait_until("more work is done", || self.requests() >= due || is_over());
            std::thread::sleep(Duration::from_millis(random.u64(..200)));
            // A long soak would otherwise keep every request in memory.
            world.claude.take_requests();
            world.worker.take_requests();
            let parent = self.notes().gateway_parent;
            let gateway = parent
                .filter(|_| kind == "gateway")
                .and_then(|session| gateway_of(world, session));
            let is_meant = |pid: Pid, line: &str| match kind {
                "gateway" => Some(pid.as_raw_pid().cast_unsigned()) == gateway,
                "worker" => line.contains("--permission-prompt-tool=stdio"),
                "supervisor" => line.contains("relay supervise"),
                _ => line.contains("relay run --json"),
            };
            let mut victims = world.processes();
            victims.retain(|(pid, line)| is_meant(*pid, line));
            let Some((pid, line)) = random.choice(victims) else {
                continue;
            };
            let mut notes = self.notes();
            if kill_process(pid, Signal::KILL).is_ok() {
                notes
                    .killed
                    .push(format!("{kind} {} {line}", pid.as_raw_pid()));
                *notes.counts.entry(kind).or_default() += 1;
            }
        }
    }

    fn requests(&self) -> u64 {
        self.notes().requests.values().map(|last| last + 1).sum()
    }

    /// Whether the key was in a request's body.
    pub fn has_seen_key(&self) -> bool {
        self.notes().has_seen_key
    }

    pub fn owners_killed(&self) -> usize {
        self.notes()
            .killed
            .iter()
            .filter(|line| line.starts_with("gateway") || line.starts_with("supervisor"))
            .count()
    }

    pub fn has_answered(&self, job: usize) -> bool {
        self.notes().answered.contains(&job)
    }

    pub fn has_failed(&self, job: usize) -> bool {
        self.notes().failed.contains(&job)
    }

    /// Whether the run's owner, its worker or the command that started it was killed.
    pub fn has_hit(&self, run: &Value) -> bool {
        let [id, task] = ["id", "title"].map(|field| run[field].as_str().unwrap());
        self.notes().killed.iter().any(|line| {
            line.split(' ').nth(1) == Some(&run["owner"].to_string())
                || line.contains(&format!("RELAY_RUN={id}"))
                || line.contains(task)
        })
    }
}

impl fmt::Display for Faults {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "faults and kills: {:?}", self.notes().counts)
    }
}
