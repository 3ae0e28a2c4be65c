//! The ways to delegate. Each takes every fourth job, four at a time.

use std::thread;

use serde_json::{Value, json};
use test_support::{Reply, Request};

use super::mischief::Mischief;
use super::task;
use crate::support::*;

const AT_A_TIME: usize = 4;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Lane {
    Inline,
    /// A session whose gateway is never killed, so that its memory can be watched.
    SparedInline,
    Command,
    Mcp,
}

#[derive(Debug)]
pub struct Outcome {
    pub job: usize,
    /// `None` if the caller itself was killed.
    pub told: Option<Told>,
}

#[derive(Debug)]
pub struct Told {
    pub status: Option<String>,
    pub words: String,
}

#[derive(Default)]
pub struct Worked {
    pub outcomes: Vec<Outcome>,
    /// After each batch, in kB, for a process that serves them all.
    pub memory: Vec<u64>,
}

impl Lane {
    pub const ALL: [Self; 4] = [Self::Inline, Self::SparedInline, Self::Command, Self::Mcp];

    pub fn work(self, world: &World, mischief: &Mischief, count: usize) -> Worked {
        let jobs: Vec<_> = (self as usize..count).step_by(Self::ALL.len()).collect();
        let mut worked = Worked::default();
        let mut take = |batch: &[usize], told: Vec<Option<Told>>, watched: Option<u32>| {
            assert_eq!(batch.len(), told.len());
            worked.outcomes.extend(
                batch
                    .iter()
                    .zip(told)
                    .map(|(&job, told)| Outcome { job, told }),
            );
            worked.memory.extend(watched.map(resident));
        };
        match self {
            Self::Inline | Self::SparedInline => {
                let mut session = Session::start(world, ["--permission-mode=default"]);
                if self == Self::Inline {
                    mischief.allow_gateway_of(session.pid());
                }
                for batch in jobs.chunks(AT_A_TIME) {
                    let told = inline(&mut session, batch);
                    take(
                        batch,
                        told,
                        (self == Self::SparedInline)
                            .then(|| gateway_of(world, session.pid()))
                            .flatten(),
                    );
                }
                session.finish();
            }
            Self::Command => {
                for batch in jobs.chunks(AT_A_TIME) {
                    let commands: Vec<_> = batch
                        .iter()
                        .map(|job| world.spawn(["run", "--json", &task(*job)]))
                        .collect();
                    let outputs = commands
                        .into_iter()
                        .map(|it| thread::spawn(|| it.wait_with_output().unwrap()));
                    let outputs: Vec<_> = outputs.collect();
                    take(
                        batch,
                        outputs
                            .into_iter()
                            .map(|it| told_by(it.join().unwrap().into()))
                            .collect(),
                        None,
                    );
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
        worked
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

fn inline(session: &mut Session, batch: &[usize]) -> Vec<Option<Told>> {
    session.events.clear();
    session.turn(&format!(
        "Delegate:{}.",
        batch
            .iter()
            .map(|job| format!(" {job}"))
            .collect::<String>()
    ));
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
            Some(Told {
                status: None,
                words: result(call),
            })
        })
        .collect()
}

fn told_by(ran: Ran) -> Option<Told> {
    let status = serde_json::from_str(&ran.stdout)
        .ok()
        .and_then(|run: Value| Some(run["status"].as_str()?.to_owned()));
    assert_eq!(
        ran.code? == 0,
        status.as_deref() == Some("completed"),
        "{ran:#?}"
    );
    Some(Told {
        status,
        words: ran.stdout + &ran.stderr,
    })
}

fn spawn_agents(server: &mut Mcp, batch: &[usize]) -> Vec<Option<Told>> {
    server.notices.clear();
    let agents: Value = batch
        .iter()
        .map(|job| json!({ "prompt": task(*job) }))
        .collect();
    let reports = server.call("spawn_agents", json!({ "agents": agents }));
    let told = |report: &Value| {
        let status = report["run_id"]
            .as_str()
            .and(report["status"].as_str())
            .map(Into::into);
        Some(Told {
            status,
            words: report.to_string(),
        })
    };
    reports["runs"]
        .as_array()
        .unwrap()
        .iter()
        .map(told)
        .collect()
}

pub fn gateway_of(world: &World, session: u32) -> Option<u32> {
    let gateways = world
        .pids("gateway --for-mod")
        .into_iter()
        .map(|pid| pid.as_raw_pid().cast_unsigned());
    gateways
        .into_iter()
        .find(|pid| figure(*pid, "ppid=") == Some(session.into()))
}

fn resident(pid: u32) -> u64 {
    figure(pid, "rss=").unwrap()
}

fn figure(pid: u32, name: &str) -> Option<u64> {
    let listing =
        Ran::of(std::process::Command::new("ps").args(["-o", name, "-p", &pid.to_string()]));
    listing.stdout.trim().parse().ok()
}
