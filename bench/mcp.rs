//! The MCP server: its start, its memory, and the task board's tools on a large board.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use task_relay::store::{Ending, Status};

use crate::commands::{open_store, start_run};
use crate::{Machine, heading, medians, resident, row, time};

const TASKS: u64 = 10_000;
const SESSION: &str = "ended";
const ROUNDS: usize = 51;

struct Client {
    server: Child,
    replies: BufReader<ChildStdout>,
}

impl Client {
    /// Returns once it has the list of tools.
    fn start(machine: &Machine) -> Result<Self> {
        let mut command = machine.scratch.command(machine.scratch.path("bin/relay"));
        let mut server = command
            .args(["mcp", "serve"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let mut client = Self {
            replies: BufReader::new(server.stdout.take().context("it was piped")?),
            server,
        };
        let info = json!({ "name": "bench", "version": "1" });
        client.ask(
            "initialize",
            json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": info }),
        )?;
        client.ask("tools/list", json!({}))?;
        Ok(client)
    }

    /// The milliseconds until the reply.
    fn ask(&mut self, method: &str, params: Value) -> Result<f64> {
        let request = json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params })
            .to_string()
            + "\n";
        let (mut reply, started) = (String::new(), Instant::now());
        self.server
            .stdin
            .as_ref()
            .context("it was piped")?
            .write_all(request.as_bytes())?;
        self.replies.read_line(&mut reply)?;
        ensure!(
            reply.contains("\"result\"") && !reply.contains("\"isError\":true"),
            "{request} gave {reply}"
        );
        Ok(started.elapsed().as_secs_f64() * 1e3)
    }

    fn call(&mut self, tool: &str, arguments: Value) -> Result<f64> {
        self.ask(
            "tools/call",
            json!({ "name": tool, "arguments": arguments }),
        )
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        let _ = self.server.wait();
    }
}

pub fn run() -> Result<()> {
    let machine = Machine::new(false)?;
    let mut client = Client::start(&machine)?;
    // A hundred parents with a hundred children each, and one chain of dependencies through all the
    // children.
    for id in 1..=TASKS {
        let (parent, before) = ((id > 100).then(|| id % 100 + 1), (id > 101).then(|| id - 1));
        let task = json!({ "title": format!("Task {id}"), "acceptance_criteria": ["It works"], "parent_id": parent, "depends_on": before });
        client.call("create_task", task)?;
    }
    let node = || machine.scratch.command(machine.scratch.path("bin/node"));
    heading("node -e ''", "relay mcp serve");
    let start = |arm| {
        let started = Instant::now();
        if arm == 0 {
            time(node().args(["-e", ""]))
        } else {
            Client::start(&machine).map(|_open| started.elapsed().as_secs_f64() * 1e3)
        }
    };
    row(
        "from its start to the list of tools, ms",
        medians(ROUNDS, start)?,
    );
    let nodes = String::from_utf8(
        node()
            .args(["-p", "process.memoryUsage().rss / 1e6"])
            .output()?
            .stdout,
    )?;
    row(
        "resident then, MB",
        [
            nodes.trim().parse()?,
            resident(Client::start(&machine)?.server.id()),
        ],
    );

    let store = open_store(&machine)?;
    let run = start_run(
        &store,
        &store.become_owner()?,
        &machine.scratch.path("project"),
        SESSION,
    )?;
    store.end_run(
        &run,
        &Ending {
            status: Status::Completed,
            result: "Some words. ".repeat(85_000),
            problem: None,
        },
    )?;
    type Arguments = fn(u64) -> Value;
    let calls: [(&str, &str, Arguments); 14] = [
        (
            "create_task",
            "",
            |n| json!({ "title": format!("New {n}"), "acceptance_criteria": ["It works"] }),
        ),
        (
            "create_task",
            ", under a parent and after the chain",
            |_| json!({ "title": "Last", "parent_id": 1, "depends_on": [TASKS] }),
        ),
        (
            "update_task",
            ", with a dependency on the chain",
            |n| json!({ "task_id": TASKS + 1 + n, "depends_on": [TASKS] }),
        ),
        (
            "update_task",
            ", with a comment",
            |n| json!({ "task_id": 500 + n, "comment": "Seen." }),
        ),
        (
            "transition_task",
            "",
            |n| json!({ "task_id": 500 + n, "status": "ready" }),
        ),
        ("archive_task", "", |n| json!({ "task_id": TASKS + 1 + n })),
        (
            "get_task",
            ", with 100 children",
            |n| json!({ "task_id": 1 + n }),
        ),
        ("list_tasks", "", |_| json!({})),
        (
            "assign_agent",
            "",
            |n| json!({ "task_id": 700 + n, "agent_id": SESSION }),
        ),
        (
            "wait_runs",
            ", on a run that has ended",
            |_| json!({ "run_ids": [SESSION] }),
        ),
        (
            "read_run",
            ", in a result of 1 MB",
            |n| json!({ "run_id": SESSION, "offset": n * 10_000 }),
        ),
        (
            "cancel_runs",
            ", on a run that has ended",
            |_| json!({ "run_ids": [SESSION] }),
        ),
        ("list_asks", "", |_| json!({})),
        (
            "spawn_agents",
            ", until one has started",
            |_| json!({ "agents": [{ "prompt": "Go." }], "wait_seconds": 0 }),
        ),
    ];
    println!("\n| With {TASKS} tasks | ms |\n|---|--:|");
    for (tool, how, arguments) in calls {
        let mut numbers = 0..;
        let [median] = medians(ROUNDS, |_| {
            let took = client.call(tool, arguments(numbers.next().unwrap_or_default()));
            while !store.live_runs()?.is_empty() {
                std::thread::sleep(Duration::from_millis(20));
            }
            took
        })?;
        println!("| `{tool}`{how} | {median:.1} |");
    }
    let [delivery] = medians(ROUNDS, |_| {
        std::thread::scope(|threads| {
            let asker = threads.spawn(|| {
                client
                    .call("ask", json!({ "prompt": "Which?" }))
                    .map(|_| Instant::now())
            });
            let ask = std::iter::repeat_with(|| store.open_asks(None))
                .find_map(|open| open.ok()?.pop())
                .context("no end")?;
            std::thread::sleep(Duration::from_micros(fastrand::u64(20_000..30_000)));
            let started = Instant::now();
            time(
                machine
                    .scratch
                    .command(machine.scratch.path("bin/relay"))
                    .args(["answer", &ask.id, "That."]),
            )?;
            Ok(asker
                .join()
                .expect("it does not panic")?
                .duration_since(started)
                .as_secs_f64()
                * 1e3)
        })
    })?;
    println!(
        "| from the start of `relay answer` to the reply of a waiting `ask` | {delivery:.1} |"
    );
    println!(
        "| resident after all these, MB | {:.1} |",
        resident(client.server.id())
    );
    Ok(())
}
