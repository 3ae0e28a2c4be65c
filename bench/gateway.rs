//! Streamed requests through `relay gateway`, beside a direct connection, and beside LiteLLM if
//! that is on PATH.

use std::io::{BufRead, BufReader};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Stdio};
use std::sync::Barrier;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use axum::body::Bytes;
use reqwest::blocking::Client;
use serde_json::{Value, json};
use task_relay::config::Api;
use task_relay::gateway::Address;
use test_support::{Reply, text};

use crate::{Machine, medians, resident};

/// A size of request, and how many times it is timed.
struct Size {
    label: &'static str,
    bytes: usize,
    rounds: usize,
}

const SIZES: [Size; 3] = [
    Size {
        label: "50 KB",
        bytes: 50_000,
        rounds: 201,
    },
    Size {
        label: "1 MB",
        bytes: 1_000_000,
        rounds: 51,
    },
    Size {
        label: "10 MB",
        bytes: 10_000_000,
        rounds: 9,
    },
];
const STREAMS: usize = 64;
const LAST_WORDS: &str = "The end.";
const KEY: &str = "sk-made-up-key";

/// The way that a request takes to the mock server.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Arm {
    Direct,
    Relay,
    LiteLlm,
}

const ARMS: [Arm; 3] = [Arm::Direct, Arm::Relay, Arm::LiteLlm];

/// A call to Read and its result, with this crate's own code for the file.
fn file_read(number: usize) -> [Value; 2] {
    let id = format!("toolu_{number:08}");
    let input = json!({ "file_path": "a.rs" });
    let call = json!({ "type": "tool_use", "id": id, "name": "Read", "input": input });
    let code = include_str!("inline.rs");
    let result = json!({ "type": "tool_result", "tool_use_id": id, "content": code });
    [
        json!({ "role": "assistant", "content": [call] }),
        json!({ "role": "user", "content": [result] }),
    ]
}

/// A conversation of file reads that has about this many bytes.
fn request(model: &str, bytes: usize) -> Bytes {
    let reads = bytes.div_ceil(json!(file_read(0)).to_string().len());
    let mut messages = vec![json!({ "role": "user", "content": "Go." })];
    messages.extend((0..reads).flat_map(file_read));
    let schema = json!({ "type": "object" });
    let tool = json!({ "name": "Read", "description": "Reads a file.", "input_schema": schema });
    let request = json!({
        "model": model, "max_tokens": 100, "stream": true, "tools": [tool], "messages": messages,
    });
    request.to_string().into()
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
    json!(api).as_str().unwrap_or_default().to_owned()
}

fn start_relay(machine: &Machine) -> Result<Server> {
    let mut config = json!({});
    for api in Api::ALL {
        config["endpoints"][name(api)] =
            json!({ "base_url": machine.worker.url, "api": api, "api_key": KEY });
        config["models"][name(api)] = json!({ "endpoint": api });
    }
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

fn litellm_model(api: Api, base_url: &str) -> Value {
    let (provider, version) = match api {
        Api::Anthropic => ("anthropic", ""),
        Api::OpenaiChat => ("hosted_vllm", "/v1"),
        Api::OpenaiResponses => ("openai", "/v1"),
    };
    let settings = json!({
        "model": format!("{provider}/stand-in"),
        "api_base": format!("{base_url}{version}"),
        "api_key": KEY,
    });
    json!({ "model_name": api, "litellm_params": settings })
}

fn start_litellm(machine: &Machine) -> Result<Option<Server>> {
    let Ok(program) = which::which("litellm") else {
        return Ok(None);
    };
    let models = Api::ALL.map(|api| litellm_model(api, &machine.worker.url));
    let config = json!({ "model_list": models });
    machine
        .scratch
        .write("project/litellm.yaml", config.to_string())?;
    let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
    let token = format!("sk-{}", uuid::Uuid::new_v4());
    let child = machine
        .scratch
        .command(program)
        .args(["--config=litellm.yaml", "--host=127.0.0.1"])
        .arg(format!("--port={}", address.port()))
        .env("LITELLM_LOCAL_MODEL_COST_MAP", "True")
        .env("LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS", "True")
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
        thread::sleep(Duration::from_millis(100));
    }
    Ok(Some(server))
}

/// The servers that are compared, with the client that calls them.
struct Bench {
    relay: Server,
    litellm: Option<Server>,
    client: Client,
    machine: Machine,
}

/// One request, for each arm.
struct Sample {
    body: Bytes,
    direct_url: String,
    /// The body as relay sent it on, so that the mock server has the same work in the direct arm.
    direct_body: Bytes,
}

impl Bench {
    fn start() -> Result<Self> {
        let machine = Machine::new(false)?;
        Ok(Self {
            relay: start_relay(&machine)?,
            litellm: start_litellm(&machine)?,
            client: Client::builder().no_proxy().timeout(None).build()?,
            machine,
        })
    }

    /// Gives the milliseconds until the whole answer has been read.
    fn ask(&self, url: &str, token: &str, body: &Bytes) -> Result<f64> {
        let started = Instant::now();
        let request = self
            .client
            .post(url)
            .bearer_auth(token)
            .header("content-type", "application/json");
        let answer = request.body(body.clone()).send()?.text()?;
        ensure!(answer.contains(LAST_WORDS), "{url}: {answer:.500}");
        Ok(started.elapsed().as_secs_f64() * 1e3)
    }

    fn ask_through(&self, server: &Server, body: &Bytes) -> Result<f64> {
        self.ask(&format!("{}/v1/messages", server.url), &server.token, body)
    }

    fn send(&self, sample: &Sample, arm: Arm) -> Result<f64> {
        match (arm, &self.litellm) {
            (Arm::Direct, _) => self.ask(&sample.direct_url, "", &sample.direct_body),
            (Arm::Relay, _) => self.ask_through(&self.relay, &sample.body),
            (Arm::LiteLlm, Some(litellm)) => self.ask_through(litellm, &sample.body),
            (Arm::LiteLlm, None) => Ok(0.0),
        }
    }

    fn prepare(&self, api: Api, bytes: usize) -> Result<Sample> {
        let worker = &self.machine.worker;
        worker.script(|_| answer());
        let body = request(&name(api), bytes);
        self.ask_through(&self.relay, &body)?;
        let sent = worker.take_requests().pop().context("nothing was sent")?;
        Ok(Sample {
            body,
            direct_url: format!("{}{}", worker.url, sent.path),
            direct_body: sent.raw.clone().into(),
        })
    }

    fn time_one_at_a_time(&self, api: Api, size: &Size) -> Result<[f64; 3]> {
        let sample = self.prepare(api, size.bytes)?;
        medians(size.rounds, |index| {
            let arm = ARMS[index];
            let time = self.send(&sample, arm);
            let requests = self.machine.worker.take_requests();
            let is_in_dialect = requests.iter().all(|request| request.api() == api);
            ensure!(is_in_dialect, "{arm:?} did not speak {}", name(api));
            // On two cores, what one arm does after its answer would be timed as the next arm's.
            let pause = if arm == Arm::LiteLlm {
                20 + size.bytes as u64 / 20_000
            } else {
                2
            };
            thread::sleep(Duration::from_millis(pause));
            time
        })
    }

    fn time_many_at_once(&self, api: Api) -> Result<[f64; 3]> {
        let sample = self.prepare(api, SIZES[0].bytes)?;
        // No answer comes until all are waiting for one.
        let all_open = Barrier::new(STREAMS);
        self.machine.worker.script(move |_| {
            all_open.wait();
            answer()
        });
        medians(5, |index| {
            let started = Instant::now();
            let send = || self.send(&sample, ARMS[index]);
            thread::scope(|scope| {
                let streams: Vec<_> = (0..STREAMS).map(|_| scope.spawn(send)).collect();
                for stream in streams {
                    stream.join().expect("no stream panics")?;
                }
                anyhow::Ok(())
            })?;
            Ok(started.elapsed().as_secs_f64() * 1e3)
        })
    }

    fn print_row(&self, api: Api, label: &str, [direct, relay, litellm]: [f64; 3]) {
        let relay_adds = relay - direct;
        let litellm_adds = if self.litellm.is_some() {
            format!("{:.0}", litellm - direct)
        } else {
            "-".into()
        };
        let api = name(api);
        println!("| {api} | {label} | {direct:.1} | {relay_adds:.1} | {litellm_adds} |");
    }

    /// Lets the servers fall idle, and says how much memory they hold.
    fn measure_memory(&self, when: &str) -> String {
        thread::sleep(Duration::from_secs(2));
        let relay = resident(self.relay.child.id());
        let litellm = self
            .litellm
            .as_ref()
            .map_or_default(|server| format!(", LiteLLM {:.0} MB", resident(server.child.id())));
        format!("Resident {when}: relay {relay:.1} MB{litellm}.")
    }
}

pub fn run() -> Result<()> {
    let bench = Bench::start()?;
    let mut notes = vec![bench.measure_memory("before any request")];
    println!("| dialect | request | direct, ms | relay adds | LiteLLM adds |");
    println!("|---|---|--:|--:|--:|");
    for size in &SIZES {
        for api in Api::ALL {
            bench.print_row(api, size.label, bench.time_one_at_a_time(api, size)?);
        }
        notes.push(bench.measure_memory(&format!("when idle after requests of {}", size.label)));
    }
    for api in Api::ALL {
        let label = format!("{STREAMS} of {} at once", SIZES[0].label);
        bench.print_row(api, &label, bench.time_many_at_once(api)?);
    }
    println!("\n{}", notes.join("\n"));
    Ok(())
}
