//! One task in the real Claude Code, in one of the five ways.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use test_support::Scratch;

use super::task::Task;
use crate::{memory, time};

pub const ALONE: &str = "Do it yourself, with no subagent.";
const DELEGATE: &str =
    "Hand it to one general-purpose subagent in the foreground, and tell me what it reports.";
const ALLOWED: [&str; 4] = [
    "Edit(./**)",
    "Bash(node test.js)",
    "Bash(relay run --call *)",
    "Bash(worker *)",
];
const SAMPLING: Duration = Duration::from_millis(50);

/// One of the ways to do a task.
#[derive(Clone, Copy, PartialEq)]
pub enum Arm {
    Alone,
    Native,
    Retype,
    Hook,
    Inline,
}

impl Arm {
    pub const ALL: [Self; 5] = [
        Self::Alone,
        Self::Native,
        Self::Retype,
        Self::Hook,
        Self::Inline,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Alone => "Claude alone",
            Self::Native => "native subagent",
            Self::Retype => "deny and retype",
            Self::Hook => "relay's hook",
            Self::Inline => "relay inline",
        }
    }
}

/// A Claude Code session that has ended.
pub struct Session {
    /// Claude Code's own stream of events.
    pub events: Vec<Value>,
    pub seconds: f64,
    pub peak_memory: f64,
}

impl Session {
    pub fn result(&self) -> &Value {
        self.events
            .iter()
            .rfind(|event| event["type"] == "result")
            .unwrap_or(&Value::Null)
    }
}

/// Puts what the arms load beside the home folder, so that a live run changes no setting of the
/// user's.
pub fn prepare(scratch: &mut Scratch) -> Result<()> {
    for copy in ["with-mod", "without-mod"] {
        time(scratch.command("relay").args(["install", "claude"]))?;
        fs::rename(
            scratch.path("home/.claude/skills/task-relay"),
            scratch.path(copy),
        )?;
    }
    let path = scratch.path("without-mod/hooks/hooks.json");
    let mut hooks: serde_json::Map<_, _> = serde_json::from_slice(&fs::read(&path)?)?;
    hooks.remove("modules").context("the plugin has no mod")?;
    scratch.write(path, Value::from(hooks).to_string())?;
    for name in ["refuse", "worker"] {
        let script = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("bench/savings/{name}.sh"));
        symlink(script, scratch.path("bin").join(name))?;
    }
    // A process run takes its allow rules from the user's settings. Through Bash's environment it
    // gets these instead.
    scratch.write(
        "worker/settings.json",
        json!({ "permissions": { "allow": ALLOWED[..2] } }).to_string(),
    )?;
    scratch.write(
        "bash.env",
        format!(
            "export CLAUDE_CONFIG_DIR='{}'\n",
            scratch.path("worker").display()
        ),
    )?;
    scratch.set("CLAUDE_ENV_FILE", scratch.path("bash.env"));
    scratch.set("WORKER_HOME", scratch.path("home"));
    scratch.set("RELAY_HOME", scratch.path("state"));
    Ok(())
}

/// Points the deny-and-retype arm's worker at an endpoint.
pub fn retype_to(scratch: &mut Scratch, url: &str, key: &str, model: &str) {
    for (variable, value) in [
        ("WORKER_URL", url),
        ("WORKER_PASS", key),
        ("WORKER_MODEL", model),
    ] {
        scratch.set(variable, value);
    }
}

pub fn perform(scratch: &Scratch, task: &Task, arm: Arm, mode: &str) -> Result<Session> {
    let mut claude = scratch.command("claude");
    claude.args([
        "--setting-sources=local",
        "--no-session-persistence",
        "--permission-mode",
        mode,
    ]);
    claude.arg(format!("--allowedTools={}", ALLOWED.join(",")));
    claude.args(["--output-format=stream-json", "--verbose", "-p"]);
    claude.arg(format!(
        "{} {}",
        task.request,
        if arm == Arm::Alone { ALONE } else { DELEGATE }
    ));
    match arm {
        Arm::Alone | Arm::Native => &mut claude,
        Arm::Retype => {
            let refuse = json!({ "type": "command", "command": "refuse" });
            let hook = json!({ "matcher": "Agent", "hooks": [refuse] });
            claude
                .arg("--settings")
                .arg(json!({ "hooks": { "PreToolUse": [hook] } }).to_string())
        }
        Arm::Hook => claude.arg("--plugin-dir").arg(scratch.path("without-mod")),
        Arm::Inline => claude.arg("--plugin-dir").arg(scratch.path("with-mod")),
    };
    let log = scratch.path("events.jsonl");
    let started = Instant::now();
    let output = File::create(&log)?;
    let mut child = claude.stdout(output.try_clone()?).stderr(output).spawn()?;
    let pid = child.id();
    let (ended, end) = mpsc::channel();
    std::thread::spawn(move || ended.send(child.wait().map(|_| started.elapsed().as_secs_f64())));
    let mut peak_memory = 0.0;
    let seconds = loop {
        match end.recv_timeout(SAMPLING) {
            Err(RecvTimeoutError::Timeout) => peak_memory = memory(pid).max(peak_memory),
            outcome => break outcome??,
        }
    };
    let printed = fs::read_to_string(log)?;
    let events: Vec<_> = printed.lines().flat_map(serde_json::from_str).collect();
    ensure!(!events.is_empty(), "claude did not start: {printed}");
    Ok(Session {
        events,
        seconds,
        peak_memory,
    })
}
