//! The MCP server: its start, its memory, and the task board's tools on a large board.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use task_relay::store::{Ending, Status, Store};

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
            &json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": info }),
        )?;
        client.ask("tools/list", &json!({}))?;
        Ok(client)
    }

    /// The milliseconds until the reply.
    fn ask(&mut self, method: &str, params: &Value) -> Result<f64> {
        let request = json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params })
            .to_string()
            + "\n";
        let mut reply = String::new();
        let started = Instant::now();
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

    fn call(&mut self, tool: &str, arguments: &Value) -> Result<f64> {
        self.ask(
            "tools/call",
            &json!({ "name": tool, "arguments": arguments }),
        )
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        let _ = self.server.wait();
    }
}

/// Makes a call's arguments from the number of the round.
type Arguments = fn(u64) -> Value;

/// Each tool, with the words for its row and its arguments.
const CALLS: [(&str, &str, Arguments); 14] = [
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

pub fn run() -> Result<()> {
    let machine = Machine::new(false)?;
    let mut client = Client::start(&machine)?;
    fill_board(&mut client)?;
    time_start(&machine)?;

    let store = open_store(&machine)?;
    let run = start_run(
        &store,
        &store.become_owner()?,
        &machine.scratch.path("project"),
        SESSION,
    )?;
    let ending = Ending {
        status: Status::Completed,
        result: "Some words. ".repeat(85_000),
        problem: None,
    };
    store.end_run(&run, &ending)?;
    println!("\n| With {TASKS} tasks | ms |\n|---|--:|");
    for (tool, how, arguments) in CALLS {
        let mut rounds = 0..;
        let [median] = medians(ROUNDS, |_| {
            let took = client.call(tool, &arguments(rounds.next().unwrap_or_default()));
            while !store.live_runs()?.is_empty() {
                std::thread::sleep(Duration::from_millis(20));
            }
            took
        })?;
        println!("| `{tool}`{how} | {median:.1} |");
    }
    let [delivery] = medians(ROUNDS, |_| time_answer(&machine, &store, &mut client))?;
    println!(
        "| from the start of `relay answer` to the reply of a waiting `ask` | {delivery:.1} |"
    );
    println!(
        "| resident after all these, MB | {:.1} |",
        resident(client.server.id())
    );
    Ok(())
}

/// A hundred parents with a hundred children each, and one chain of dependencies through all the
/// children.
fn fill_board(client: &mut Client) -> Result<()> {
    for id in 1..=TASKS {
        let task = json!({
            "title": format!("Task {id}"),
            "acceptance_criteria": ["It works"],
            "parent_id": (id > 100).then(|| id % 100 + 1),
            "depends_on": (id > 101).then(|| id - 1),
        });
        client.call("create_task", &task)?;
    }
    Ok(())
}

fn time_start(machine: &Machine) -> Result<()> {
    let node = || machine.scratch.command(machine.scratch.path("bin/node"));
    heading("node -e ''", "relay mcp serve");
    let start = |arm| {
        if arm == 0 {
            return time(node().args(["-e", ""]));
        }
        let started = Instant::now();
        let _open = Client::start(machine)?;
        Ok(started.elapsed().as_secs_f64() * 1e3)
    };
    row(
        "from its start to the list of tools, ms",
        medians(ROUNDS, start)?,
    );
    let printed = node()
        .args(["-p", "process.memoryUsage().rss / 1e6"])
        .output()?;
    let of_node = String::from_utf8(printed.stdout)?.trim().parse()?;
    let of_relay = resident(Client::start(machine)?.server.id());
    row("resident then, MB", [of_node, of_relay]);
    Ok(())
}

/// The milliseconds from the start of `relay answer` to the reply of a waiting `ask`.
fn time_answer(machine: &Machine, store: &Store, client: &mut Client) -> Result<f64> {
    std::thread::scope(|threads| {
        let asker = threads.spawn(|| {
            client.call("ask", &json!({ "prompt": "Which?" }))?;
            anyhow::Ok(Instant::now())
        });
        let ask = loop {
            if let Some(ask) = store.open_asks(None)?.pop() {
                break ask;
            }
        };
        std::thread::sleep(Duration::from_micros(fastrand::u64(20_000..30_000)));
        let mut relay = machine.scratch.command(machine.scratch.path("bin/relay"));
        let started = Instant::now();
        time(relay.args(["answer", &ask.id, "That."]))?;
        let replied = asker.join().expect("it does not panic")?;
        Ok((replied - started).as_secs_f64() * 1e3)
    })
}
