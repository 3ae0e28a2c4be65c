//! A headless Claude Code session, with the test in the user's seat.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};

use serde_json::{Value, json};

use super::{TIME_LIMIT, World};

/// Makes Claude Code put its permission prompts to the test; without it, it refuses what needs one.
pub const PROMPTS: &str = "--permission-prompt-tool=stdio";

/// A running `claude -p`, with the events that it has printed so far.
pub struct Session {
    child: Child,
    input: Option<ChildStdin>,
    output: Receiver<Value>,
    pub events: Vec<Value>,
}

impl Session {
    pub fn start<'a>(world: &World, flags: impl IntoIterator<Item = &'a str>) -> Self {
        let headless = [
            "-p",
            "--input-format=stream-json",
            "--output-format=stream-json",
            "--verbose",
        ];
        let mut command = world.command("claude", headless.into_iter().chain(flags));
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let (events, output) = mpsc::channel();
        let lines = BufReader::new(child.stdout.take().unwrap())
            .lines()
            .map_while(Result::ok);
        std::thread::spawn(move || {
            for event in lines.flat_map(|line| serde_json::from_str(&line)) {
                if events.send(event).is_err() {
                    break;
                }
            }
        });
        Self {
            input: child.stdin.take(),
            child,
            output,
            events: Vec::new(),
        }
    }

    fn send(&mut self, message: &Value) {
        writeln!(self.input.as_mut().unwrap(), "{message}").unwrap();
    }

    pub fn say(&mut self, words: &str) {
        self.send(&json!({ "type": "user", "message": { "role": "user", "content": words } }));
    }

    /// Says something and waits for the turn to end.
    pub fn turn(&mut self, words: &str) {
        self.say(words);
        self.wait_for("result");
    }

    #[track_caller]
    pub fn wait_for(&mut self, kind: &str) -> Value {
        loop {
            let Ok(event) = self.output.recv_timeout(TIME_LIMIT) else {
                panic!("no `{kind}` in {}", self.log())
            };
            self.events.push(event.clone());
            if event["type"] == kind {
                return event;
            }
        }
    }

    /// Waits for a permission prompt, answers it, and gives what it asked.
    #[track_caller]
    pub fn answer_prompt(&mut self, behavior: &str) -> Value {
        let prompt = self.wait_for("control_request");
        let decision = json!({ "behavior": behavior, "message": "The user said no." });
        let response = json!({
            "subtype": "success", "request_id": prompt["request_id"], "response": decision,
        });
        self.send(&json!({ "type": "control_response", "response": response }));
        prompt["request"].clone()
    }

    pub fn interrupt(&mut self) {
        let request = json!({ "subtype": "interrupt" });
        self.send(&json!({ "type": "control_request", "request_id": "stop", "request": request }));
    }

    /// Closes its input and waits for it to exit.
    pub fn finish(&mut self) {
        self.input = None;
        loop {
            match self.output.recv_timeout(TIME_LIMIT) {
                Ok(event) => self.events.push(event),
                Err(RecvTimeoutError::Disconnected) => break,
                Err(RecvTimeoutError::Timeout) => panic!("the session did not end: {}", self.log()),
            }
        }
        self.child.wait().unwrap();
    }

    /// The lines that mods showed the user.
    pub fn notices(&self) -> String {
        let lines = self
            .events
            .iter()
            .filter(|event| event["subtype"] == "ui_log");
        lines
            .filter_map(|event| event["text"].as_str())
            .collect::<Vec<_>>()
            .join("\n")
    }

    #[track_caller]
    pub fn wait_for_notice(&mut self, part: &str) {
        while !self.notices().contains(part) {
            self.wait_for("system");
        }
    }

    fn log(&self) -> String {
        let lines = self
            .events
            .iter()
            .map(|event| format!("\n{:.700}", event.to_string()));
        lines.collect::<Vec<_>>().concat()
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn id(&self) -> &str {
        self.events
            .iter()
            .find_map(|event| event["session_id"].as_str())
            .unwrap()
    }
}

/// The status of every run, oldest first.
pub fn statuses(world: &World) -> Vec<String> {
    world
        .runs()
        .iter()
        .map(|run| run["status"].as_str().unwrap().to_owned())
        .collect()
}

/// The actions that the latest run's record has as denied.
pub fn denied_actions(world: &World) -> Vec<String> {
    let run = world.runs().pop().expect("there is a run");
    let record = world
        .relay(["show", run["id"].as_str().unwrap(), "--json"])
        .json();
    let denials = record["events"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|event| event["type"] == "denied");
    denials
        .map(|event| event["action"].as_str().unwrap().to_owned())
        .collect()
}

impl Drop for Session {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
