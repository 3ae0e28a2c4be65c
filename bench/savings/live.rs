//! `--live`: the user's own login and endpoint, metered by what Claude Code itself reports.

use std::collections::HashSet;
use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use test_support::Scratch;

use super::stage::{self, Session};
use super::task::Task;
use super::{Models, Outcome, report};
use crate::Machine;

const COLUMNS: [(&str, &str); 5] = [
    ("input tokens", "inputTokens"),
    ("cache writes", "cacheCreationInputTokens"),
    ("cache reads", "cacheReadInputTokens"),
    ("output tokens", "outputTokens"),
    ("cost, $", "costUSD"),
];

/// The user's own models.
pub struct Live {
    /// Lets the deny-and-retype arm reach an endpoint of any dialect. It ends when its input
    /// closes.
    _gateway: Child,
    scratch: Scratch,
}

/// The use that one session made of Claude, as Claude Code reports it.
pub struct Usage {
    answers: usize,
    /// One entry for each of Claude's models.
    models: Vec<Value>,
}

impl Live {
    pub fn new() -> Result<Self> {
        let Machine { mut scratch, .. } = Machine::new(false)?;
        stage::prepare(&mut scratch)?;
        scratch
            .env
            .retain(|name, _| !name.starts_with("ANTHROPIC_"));
        let kept = ["TMPDIR", "RELAY_HOME", "CLAUDE_ENV_FILE", "WORKER_HOME"];
        scratch.env.extend(
            std::env::vars()
                .filter(|(name, _)| !kept.contains(&&**name))
                .map(|(name, value)| (name, value.into())),
        );
        scratch.set(
            "PATH",
            format!(
                "{}:{}",
                scratch.path("bin").display(),
                std::env::var("PATH")?
            ),
        );

        let explained = scratch
            .command("relay")
            .args(["explain", "general-purpose", "--json"])
            .output()?;
        let route: Value = serde_json::from_slice(&explained.stdout).unwrap_or_default();
        let model = route["chain"][0]
            .as_str()
            .filter(|model| *model != "native" && route["problem"].is_null());
        let model = model.context(
            "general-purpose agents are not relayed: see `relay explain general-purpose`",
        )?;
        let mut gateway = scratch
            .command("relay")
            .arg("gateway")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let line = gateway
            .stdout
            .as_mut()
            .and_then(|out| BufReader::new(out).lines().next());
        let address: Value = serde_json::from_str(&line.context("the gateway did not start")??)?;
        let [url, token] =
            ["url", "token"].map(|field| address[field].as_str().unwrap_or_default());
        stage::retype_to(&mut scratch, url, token, model);
        eprintln!("Running 100 sessions on your Claude login, 60 of them with {model}.");
        Ok(Self {
            _gateway: gateway,
            scratch,
        })
    }
}

impl Models for Live {
    type Cost = Usage;

    fn scratch(&self) -> &Scratch {
        &self.scratch
    }

    fn meter(
        &self,
        _: &Task,
        session: impl FnOnce() -> Result<Session>,
    ) -> Result<(Session, Usage)> {
        let session = session()?;
        let by_model = session.result()["modelUsage"]
            .as_object()
            .into_iter()
            .flatten();
        let is_claude = |model: &str| model.contains("claude") && !model.starts_with("relay/");
        let models: Vec<_> = by_model
            .filter(|(model, _)| is_claude(model))
            .map(|(_, usage)| usage.clone())
            .collect();
        ensure!(
            !models.is_empty(),
            "Claude did not answer; are you signed in? {}",
            session.result()["result"]
        );
        let messages = session.events.iter().map(|event| &event["message"]);
        let answers = messages
            .filter(|message| message["model"].as_str().is_some_and(is_claude))
            .map(|message| message["id"].as_str());
        let answers = answers.collect::<HashSet<_>>().len();
        Ok((session, Usage { answers, models }))
    }

    fn report(&self, arms: &[Vec<Outcome<Usage>>; 5]) -> Result<()> {
        let columns: Vec<_> = ["answers shown"]
            .into_iter()
            .chain(COLUMNS.map(|(title, _)| title))
            .collect();
        report::table(arms, &columns, |runs| {
            let answers: usize = runs.iter().map(|run| run.cost.answers).sum();
            let sums = COLUMNS.map(|(_, field)| {
                let sum: f64 = runs
                    .iter()
                    .flat_map(|run| &run.cost.models)
                    .filter_map(|usage| usage[field].as_f64())
                    .sum();
                ((sum * 100.0).round() / 100.0).to_string()
            });
            format!("{answers} | {}", sums.join(" | "))
        });
        Ok(())
    }
}
