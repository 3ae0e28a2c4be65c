//! `relay <model>` beside the same CLI by itself, pointed at the same endpoint.

use std::fs::File;

use anyhow::Result;
use serde_json::Value;
use test_support::{OtherClis, Pinned};

use crate::{Machine, heading, medians, row, time};

pub fn run() -> Result<()> {
    // The plain arm has no plugin to load.
    let mut plain = Machine::new(false)?;
    let relayed = Machine::new(true)?;
    plain.scratch.play_claude_at(&plain.worker.url);
    heading("claude -p", "relay cheap");
    for (what, task, rounds) in [
        ("a short task, ms", "Say hello.".to_owned(), 41),
        ("a task of 1 MB, ms", "Some words. ".repeat(85_000), 15),
    ] {
        plain.scratch.write("task.txt", task)?;
        let sample = |arm| {
            let (mut command, args) = match arm {
                0 => (plain.scratch.command("claude"), ["-p", "--model=cheap"]),
                _ => (relayed.scratch.command("relay"), ["cheap", "-"]),
            };
            time(
                command
                    .args(args)
                    .stdin(File::open(plain.scratch.path("task.txt"))?),
            )
        };
        row(what, medians(rounds, sample)?);
    }
    Ok(())
}

pub fn backends() -> Result<()> {
    let Machine {
        scratch, worker, ..
    } = &mut Machine::new(false)?;
    scratch.play_codex_at(&worker.url, "")?;
    scratch.play_gemini_at(&worker.url, Value::Null)?;
    for cli in [Pinned::CODEX, Pinned::GEMINI] {
        scratch.add_program(&cli, env!("CARGO_TARGET_TMPDIR").as_ref())?;
    }
    heading("by itself", "through relay");
    for (cli, flags) in [
        ("claude", ["--verbose", "-p"]),
        ("codex", ["exec", "--skip-git-repo-check"]),
        ("gemini", ["--skip-trust", "-p"]),
    ] {
        let sample = |arm| match arm {
            0 => time(scratch.command(cli).args(flags).arg("Say hello.")),
            _ => time(scratch.command("relay").args([cli, "Say hello."])),
        };
        row(
            &format!("a short task on `{cli}`, ms"),
            medians(11, sample)?,
        );
    }
    Ok(())
}
