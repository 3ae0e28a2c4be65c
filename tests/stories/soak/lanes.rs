//! The ways to delegate. Each takes every fourth job, four at a time.

use std::thread;

use serde_json::{Value, json};
use test_support::{Reply, Request};

use super::faults::Faults;
use super::task;
use crate::support::*;

const AT_A_TIME: usize = 4;

/// A way to delegate.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Lane {
    Inline,
    /// A session whose gateway is never killed, so that its memory can be watched.
    SparedInline,
    Command,
    Mcp,
}

/// A job, with what its caller learned of it.
#[derive(Debug)]
pub struct Outcome {
    pub job: usize,
    /// `None` if the caller itself was killed.
    pub reported: Option<Report>,
}

/// The answer that a caller got.
#[derive(Debug)]
pub struct Report {
    pub status: Option<String>,
    pub text: String,
}

/// The outcomes of one lane's jobs.
#[derive(Default)]
pub struct LaneResult {
    pub outcomes: Vec<Outcome>,
    /// After each batch, in kB, for a process that serves them all.
    pub memory: Vec<u64>,
}

impl Lane {
    pub const ALL: [Self; 4] = [Self::Inline, Self::SparedInline, Self::Command, Self::Mcp];

    pub fn work(self, world: &World, faults: &Faults, count: usize) -> LaneResult {
        let jobs: Vec<_> = (self as usize..count).step_by(Self::ALL.len()).collect();
        let mut result = LaneResult::default();
        let mut take = |batch: &[usize], reported: Vec<Option<Report>>, watched: Option<u32>| {
            assert_eq!(batch.len(), reported.len());
            result.outcomes.extend(
                batch
                    .iter()
                    .zip(reported)
                    .map(|(&job, reported)| Outcome { job, reported }),
            );
            result.memory.extend(watched.map(resident));
        };
        match self {
            Self::Inline | Self::SparedInline => {
                let mut session = Session::start(world, ["--permission-mode=default"]);
                if self == Self::Inline {
                    faults.allow_gateway_of(session.pid());
                }
                for batch in jobs.chunks(AT_A_TIME) {
                    let reported = inline(&mut session, batch);
                    let watched = if self == Self::SparedInline {
                        gateway_of(world, session.pid())
                    } else {
                        None
                    };
                    take(batch, reported, watched);
                }
                session.finish();
            }
            Self::Command => {
                for batch in jobs.chunks(AT_A_TIME) {
                    take(batch, commands(world, batch), None);
                }
            }
            Self::Mcp => {
                let mut server = Mcp::start(world);
                for batch in jobs.chunks(AT_A_TIME) {
                    take(
                        batch,
                        spawn_agents(&mut server, batch),
                        Some(server.child.id()),
                    );
                }
            }
        }
        result
    }
}

/// Claude makes an Agent call for each job in the user's last message.
pub fn delegating(request: &Request) -> Reply {
    let last = request
        .messages()
        .rfind(|message| message["role"] == "user")
        .unwrap()
        .to_string();
    let Some((_, jobs)) = last.split_once("Delegate:") else {
        return Reply::say("Done.");
    };
    let jobs = jobs.split('.').next().unwrap().split_whitespace();
    let tasks = jobs.map(|job| task(job.parse().unwrap()));
    Reply::Blocks(
        tasks
            .map(|task| agent("general-purpose", &task, json!({ "description": task })))
            .collect(),
    )
}

fn commands(world: &World, batch: &[usize]) -> Vec<Option<Report>> {
    let start = |job: &usize| {
        let command = world.spawn(["run", "--json", &task(*job)]);
        thread::spawn(|| command.wait_with_output().unwrap())
    };
    let readers: Vec<_> = batch.iter().map(start).collect();
    readers
        .into_iter()
        .map(|reader| report_of(reader.join().unwrap().into()))
        .collect()
}

fn inline(session: &mut Session, batch: &[usize]) -> Vec<Option<Report>> {
    session.events.clear();
    let jobs: Vec<_> = batch.iter().map(usize::to_string).collect();
    session.turn(&format!("Delegate: {}.", jobs.join(" ")));
    assert_lacks(session.notices(), KEY);
    let own = session
        .events
        .iter()
        .filter(|event| event["parent_tool_use_id"].is_null());
    let blocks: Vec<_> = own
        .filter_map(|event| event["message"]["content"].as_array())
        .flatten()
        .collect();
    let result = |call: &&Value| {
        blocks
            .iter()
            .find(|block| block["tool_use_id"] == call["id"])
            .unwrap()
            .to_string()
    };
    let calls = blocks.iter().filter(|block| block["type"] == "tool_use");
    calls
        .map(|call| {
            Some(Report {
                status: None,
                text: result(call),
            })
        })
        .collect()
}

fn report_of(ran: Ran) -> Option<Report> {
    let status = serde_json::from_str(&ran.stdout)
        .ok()
        .and_then(|run: Value| Some(run["status"].as_str()?.to_owned()));
    assert_eq!(
        ran.code? == 0,
        status.as_deref() == Some("completed"),
        "{ran:#?}"
    );
    Some(Report {
        status,
        text: ran.stdout + &ran.stderr,
    })
}

fn spawn_agents(server: &mut Mcp, batch: &[usize]) -> Vec<Option<Report>> {
    server.notices.clear();
    let agents: Value = batch
        .iter()
        .map(|job| json!({ "prompt": task(*job) }))
        .collect();
    let reports = server.call("spawn_agents", json!({ "agents": agents }));
    let reported = |report: &Value| {
        let status = report["run_id"]
            .as_str()
            .and(report["status"].as_str())
            .map(Into::into);
        Some(Report {
            status,
            text: report.to_string(),
        })
    };
    reports["runs"]
        .as_array()
        .unwrap()
        .iter()
        .map(reported)
        .collect()
}

pub fn gateway_of(world: &World, session: u32) -> Option<u32> {
    world
        .pids("gateway --for-mod")
        .into_iter()
        .map(|pid| pid.as_raw_pid().cast_unsigned())
        .find(|pid| ps_field(*pid, "ppid=") == Some(session.into()))
}

fn resident(pid: u32) -> u64 {
    ps_field(pid, "rss=").unwrap()
}

fn ps_field(pid: u32, name: &str) -> Option<u64> {
    let listing =
        Ran::of(std::process::Command::new("ps").args(["-o", name, "-p", &pid.to_string()]));
    listing.stdout.trim().parse().ok()
}
