//! A bare MCP client.

use std::fmt::Display;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::mpsc::{self, Receiver};

use serde_json::{Value, json};

use super::{TIME_LIMIT, World};

/// A client of a running `relay mcp serve`.
pub struct Mcp {
    pub child: Child,
    pub input: Option<ChildStdin>,
    output: Receiver<String>,
    /// What the server has sent besides replies.
    pub notices: Vec<Value>,
    last_id: u64,
}

impl Mcp {
    pub fn start(world: &World) -> Self {
        Self::with(world, &[], json!({}))
    }

    pub fn with(world: &World, flags: &[&str], capabilities: Value) -> Self {
        let mut command = world.command("relay", ["mcp", "serve"]);
        command.args(flags);
        Self::of(command, capabilities)
    }

    /// `command` starts the server.
    pub fn of(mut command: Command, capabilities: Value) -> Self {
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let (lines, output) = mpsc::channel();
        let stdout = BufReader::new(child.stdout.take().unwrap());
        std::thread::spawn(move || {
            for line in stdout.lines().map_while(Result::ok) {
                if lines.send(line).is_err() {
                    break;
                }
            }
        });
        let mut client = Self {
            input: child.stdin.take(),
            child,
            output,
            notices: Vec::new(),
            last_id: 0,
        };
        let info = json!({ "name": "test", "version": "1" });
        let mut params = json!({ "protocolVersion": "2025-06-18" });
        params["capabilities"] = capabilities;
        params["clientInfo"] = info;
        client.ask("initialize", params);
        client.send(json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }));
        client
    }

    pub fn send(&mut self, line: impl Display) {
        self.input
            .as_mut()
            .unwrap()
            .write_all(format!("{line}\n").as_bytes())
            .unwrap();
    }

    /// Every line must be JSON-RPC.
    #[track_caller]
    pub fn next(&mut self) -> Value {
        let message: Value =
            serde_json::from_str(&self.output.recv_timeout(TIME_LIMIT).unwrap()).unwrap();
        assert_eq!(message["jsonrpc"], "2.0");
        message
    }

    pub fn request(&mut self, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        let mut request = json!({ "jsonrpc": "2.0", "id": self.last_id, "method": method });
        request["params"] = params;
        self.send(request);
        self.last_id
    }

    #[track_caller]
    pub fn reply(&mut self, id: u64) -> Value {
        loop {
            match self.next() {
                reply if reply["id"] == id && reply["method"].is_null() => return reply,
                notice => self.notices.push(notice),
            }
        }
    }

    pub fn ask(&mut self, method: &str, params: Value) -> Value {
        let id = self.request(method, params);
        self.reply(id)
    }

    pub fn begin(&mut self, tool: &str, arguments: Value) -> u64 {
        let mut params = json!({ "name": tool, "_meta": { "progressToken": "p" } });
        params["arguments"] = arguments;
        self.request("tools/call", params)
    }

    #[track_caller]
    pub fn outcome(&mut self, id: u64) -> Result<Value, String> {
        let result = &self.reply(id)["result"];
        let text = result["content"][0]["text"].as_str().unwrap();
        if result["isError"] == true {
            Err(text.into())
        } else {
            Ok(serde_json::from_str(text).unwrap())
        }
    }

    #[track_caller]
    pub fn call(&mut self, tool: &str, arguments: Value) -> Value {
        let id = self.begin(tool, arguments);
        self.outcome(id).unwrap()
    }

    #[track_caller]
    pub fn refusal(&mut self, tool: &str, arguments: Value) -> String {
        let id = self.begin(tool, arguments);
        self.outcome(id).unwrap_err()
    }

    /// Spawns one agent, and gives its report.
    #[track_caller]
    pub fn spawn(&mut self, agent: Value) -> Value {
        self.call(
            "spawn_agents",
            json!({ "agents": Value::Array(vec![agent]) }),
        )["runs"][0]
            .take()
    }
}

impl Drop for Mcp {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
