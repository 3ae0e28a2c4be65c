//! Claude Code's own start with the plugin, beside what any mod and any MCP server cost it.

use std::time::Instant;

use anyhow::{Context, Result};
use serde_json::json;

use crate::terminal::Terminal;
use crate::{Machine, medians, time};

const ROUNDS: usize = 31;

/// With a plugin whose mod does nothing.
fn with_empty_mod(has_server: bool) -> Result<Machine> {
    let machine = Machine::new(false)?;
    let write = |name: &str, text: String| {
        machine
            .scratch
            .write(format!("home/.claude/skills/empty/{name}"), text)
    };
    let mut manifest = json!({ "name": "empty", "version": "1.0.0" });
    if has_server {
        manifest["mcpServers"] =
            json!({ "a": { "command": machine.scratch.path("bin/relay"), "args": ["serve"] } });
    }
    write(".claude-plugin/plugin.json", manifest.to_string())?;
    write(
        "hooks/hooks.json",
        json!({ "modules": ["./mod.js"] }).to_string(),
    )?;
    write("hooks/mod.js", "export function register() {}".into())?;
    Ok(machine)
}

fn headless(machine: &Machine) -> Result<f64> {
    let scratch = &machine.scratch;
    let started = Instant::now();
    time(
        scratch
            .command(scratch.path("bin/claude"))
            .args(["-p", "Hello."]),
    )?;
    let request = machine
        .claude
        .take_requests()
        .pop()
        .context("Claude was not asked")?;
    Ok((request.at - started).as_secs_f64() * 1e3)
}

fn in_terminal(machine: &Machine) -> Result<f64> {
    // The permission mode is named under the prompt.
    Ok(Terminal::start(
        &machine.scratch,
        "claude",
        &["--permission-mode=plan"],
        "plan",
    )?
    .first_frame)
}

pub fn run() -> Result<()> {
    let mut machines = [
        Machine::new(false)?,
        with_empty_mod(false)?,
        with_empty_mod(true)?,
        Machine::new(true)?,
    ];
    for Machine { scratch, .. } in &mut machines {
        // Past the first run's questions, one of which is about an API key.
        let project = scratch.path("project").display().to_string();
        let projects = json!({ project: { "hasTrustDialogAccepted": true } });
        scratch.write(
            "home/.claude.json",
            json!({ "hasCompletedOnboarding": true, "projects": projects }).to_string(),
        )?;
        scratch.env.remove("ANTHROPIC_API_KEY");
        scratch.set("ANTHROPIC_AUTH_TOKEN", "made-up-parent-token");
    }
    println!(
        "| | no plugin | an empty mod | that and an MCP server | relay | ratio to the empty mod |"
    );
    println!("|---|--:|--:|--:|--:|--:|");
    let row = |what: &str, start: fn(&Machine) -> Result<f64>| {
        let [none, empty, served, relay] = medians(ROUNDS, |arm| start(&machines[arm]))?;
        println!(
            "| {what}, ms | {none:.0} | {empty:.0} | {served:.0} | {relay:.0} | {:.2} |",
            relay / empty
        );
        Ok(())
    };
    row("in a terminal, to the prompt", in_terminal)?;
    row("headless, to the first request", headless)
}
