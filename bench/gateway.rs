//! Streamed requests through `relay gateway`, beside a direct connection, and beside LiteLLM if that is on PATH.

use std::io::{BufRead, BufReader};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Stdio};
use std::sync::{Arc, Barrier};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use axum::body::Bytes;
use reqwest::blocking::Client;
use serde_json::{Value, json};
use task_relay::config::Api;
use task_relay::gateway::Address;
use test_support::{Reply, text};

use crate::{Machine, medians, resident};

const SIZES: [(&str, usize, usize); 3] = [
    ("50 KB", 50_000, 201),
    ("1 MB", 1_000_000, 51),
    ("10 MB", 10_000_000, 9),
];
const STREAMS: usize = 64;
const LAST_WORDS: &str = "The end.";

/// A conversation of file reads, with this crate's own code for the files.
fn request(model: &str, bytes: usize) -> Bytes {
    let exchange = |number: usize| {
        let (id, code) = (format!("toolu_{number:08}"), include_str!("inline.rs"));
        let call = json!({ "type": "tool_use", "id": id, "name": "Read", "input": { "file_path": "a.rs" } });
        let result = json!({ "type": "tool_result", "tool_use_id": id, "content": code });
        [
            json!({ "role": "assistant", "content": [call] }),
            json!({ "role": "user", "content": [result] }),
        ]
    };
    let exchanges = (0..bytes.div_ceil(json!(exchange(0)).to_string().len())).flat_map(exchange);
    let messages: Value = [json!({ "role": "user", "content": "Go." })]
        .into_iter()
        .chain(exchanges)
        .collect();
    let tools = [
        json!({ "name": "Read", "description": "Reads a file.", "input_schema": { "type": "object" } }),
    ];
    json!({ "model": model, "max_tokens": 100, "stream": true, "tools": tools, "messages": messages })
        .to_string()
        .into()
}

fn answer() -> Reply {
    Reply::Blocks(
        [
            vec![text("Some words of an answer. "); 49],
            vec![text(LAST_WORDS)],
        ]
        .concat(),
    )
}

struct Server {
    child: Child,
    url: String,
    token: String,
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

fn name(api: Api) -> String {
    task_relay::text::variant_name(&api)
}

fn relay(machine: &Machine) -> Result<Server> {
    let endpoint = |api| {
        (
            name(api),
            json!({ "base_url": machine.worker.url, "api": api, "api_key": "sk-made-up-key" }),
        )
    };
    let models = Api::ALL.map(|api| (name(api), json!({ "endpoint": api })));
    let config = json!({ "endpoints": Value::from_iter(Api::ALL.map(endpoint)), "models": Value::from_iter(models) });
    machine
        .scratch
        .write("home/.relay.yaml", config.to_string())?;
    let mut child = machine
        .scratch
        .command("relay")
        .arg("gateway")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()?;
    let line = BufReader::new(child.stdout.take().context("no stdout")?)
        .lines()
        .next()
        .context("no address")??;
    let Address { url, token, .. } = serde_json::from_str(&line)?;
    Ok(Server { child, url, token })
}

fn litellm(machine: &Machine) -> Result<Option<Server>> {
    let Ok(program) = which::which("litellm") else {
        return Ok(None);
    };
    let models = Api::ALL.map(|api| {
        let (provider, version) = match api {
            Api::Anthropic => ("anthropic", ""),
            Api::OpenaiChat => ("hosted_vllm", "/v1"),
            Api::OpenaiResponses => ("openai", "/v1"),
        };
        let url = format!("{}{version}", machine.worker.url);
        let settings = json!({ "model": format!("{provider}/stand-in"), "api_base": url, "api_key": "sk-made-up-key" });
        json!({ "model_name": api, "litellm_params": settings })
    });
    machine.scratch.write(
        "project/litellm.yaml",
        json!({ "model_list": models }).to_string(),
    )?;
    let (address, token) = (
        TcpListener::bind("127.0.0.1:0")?.local_addr()?,
        format!("sk-{}", uuid::Uuid::new_v4()),
    );
    let mut command = machine.scratch.command(program);
    command.args([
        "--config=litellm.yaml",
        "--host=127.0.0.1",
        &format!("--port={}", address.port()),
    ]);
    command.envs([
        ("LITELLM_LOCAL_MODEL_COST_MAP", "True"),
        ("LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS", "True"),
    ]);
    let child = command
        .env("LITELLM_MASTER_KEY", &token)
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()?;
    let mut server = Server {
        child,
        url: format!("http://{address}"),
        token,
    };
    while TcpStream::connect(address).is_err() {
        ensure!(server.child.try_wait()?.is_none(), "litellm did not start");
        std::thread::sleep(Duration::from_millis(100));
    }
    Ok(Some(server))
}

/// The milliseconds until the whole answer has been read.
fn ask(client: &Client, url: &str, token: &str, body: &Bytes) -> Result<f64> {
    let started = Instant::now();
    let request = client
        .post(url)
        .bearer_auth(token)
        .header("content-type", "application/json");
    let answer = request.body(body.clone()).send()?.text()?;
    ensure!(answer.contains(LAST_WORDS), "{url}: {answer:.500}");
    Ok(started.elapsed().as_secs_f64() * 1e3)
}

pub fn run() -> Result<()> {
    let machine = Machine::new(false)?;
    let (relay, peer) = (relay(&machine)?, litellm(&machine)?);
    let client = Client::builder().no_proxy().timeout(None).build()?;
    let through = |server: &Server, body: &Bytes| {
        ask(
            &client,
            &format!("{}/v1/messages", server.url),
            &server.token,
            body,
        )
    };
    let memory = |when: &str| {
        std::thread::sleep(Duration::from_secs(2));
        let peer = peer
            .as_ref()
            .map(|it| format!(", LiteLLM {:.0} MB", resident(it.child.id())))
            .unwrap_or_default();
        format!(
            "Resident {when}: relay {:.1} MB{peer}.",
            resident(relay.child.id())
        )
    };
    let mut notes = vec![memory("before any request")];
    println!(
        "| dialect | request | direct, ms | relay adds | LiteLLM adds |\n|---|---|--:|--:|--:|"
    );
    let line = |api, what: &str, [direct, own, others]: [f64; 3]| {
        let (own, others) = (own - direct, others - direct);
        let peer = if peer.is_some() {
            format!("{others:.0}")
        } else {
            "-".into()
        };
        println!(
            "| {} | {what} | {direct:.1} | {own:.1} | {peer} |",
            name(api)
        );
    };
    // The direct arm sends what relay made of the request, so that the stand-in has the same work.
    let arms = |api: Api, bytes| {
        machine.worker.script(|_| answer());
        let body = request(&name(api), bytes);
        through(&relay, &body)?;
        let sent = machine
            .worker
            .take_requests()
            .pop()
            .context("nothing was sent")?;
        let (url, translated) = (
            format!("{}{}", machine.worker.url, sent.path),
            Bytes::from(sent.raw.clone()),
        );
        let (client, relay, peer, through) = (&client, &relay, &peer, &through);
        anyhow::Ok(move |arm| match arm {
            0 => ask(client, &url, "", &translated),
            1 => through(relay, &body),
            _ => peer.as_ref().map_or(Ok(0.0), |peer| through(peer, &body)),
        })
    };
    for (what, bytes, rounds) in SIZES {
        for api in Api::ALL {
            let send = arms(api, bytes)?;
            let sample = |arm| {
                let time = send(arm);
                let is_in_dialect = machine
                    .worker
                    .take_requests()
                    .iter()
                    .all(|request| request.api() == api);
                ensure!(is_in_dialect, "arm {arm} did not speak {}", name(api));
                // On two cores, what one arm does after its answer would be timed as the next arm's.
                std::thread::sleep(Duration::from_millis(if arm == 2 {
                    20 + bytes as u64 / 20_000
                } else {
                    2
                }));
                time
            };
            line(api, what, medians(rounds, sample)?);
        }
        notes.push(memory(&format!("when idle after requests of {what}")));
    }
    for api in Api::ALL {
        let (send, all_open) = (arms(api, SIZES[0].1)?, Arc::new(Barrier::new(STREAMS)));
        // No answer comes until all are waiting for one.
        machine
            .worker
            .script(move |_| (all_open.wait(), answer()).1);
        let sample = |arm| {
            let (started, send) = (Instant::now(), &send);
            std::thread::scope(|scope| {
                let streams: Vec<_> = (0..STREAMS)
                    .map(|_| scope.spawn(move || send(arm)))
                    .collect();
                streams
                    .into_iter()
                    .try_for_each(|stream| stream.join().expect("no stream panics").map(drop))
            })?;
            Ok(started.elapsed().as_secs_f64() * 1e3)
        };
        line(
            api,
            &format!("{STREAMS} of 50 KB at once"),
            medians(5, sample)?,
        );
    }
    println!("\n{}", notes.join("\n"));
    Ok(())
}
