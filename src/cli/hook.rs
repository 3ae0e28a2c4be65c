//! `relay hook`

use std::io::{self, Read};
use std::path::Path;

use anyhow::Result;
use clap::Parser;

use super::{Cli, Command, output};
use crate::asks;
use crate::claude_plugin::hook::{self, Reading};
use crate::runs::Target;
use crate::store::Store;

pub async fn run() -> Result<()> {
    let mut input = Vec::new();
    let response = match io::stdin().read_to_end(&mut input) {
        Ok(_) => hook::respond(&input, read).await,
        Err(error) => Some(hook::notice(&error.into())),
    };
    match response {
        Some(response) => output::json(&response),
        None => Ok(()),
    }
}

/// Reads another `relay` command's arguments just as that command will.
fn read(args: &[String], cwd: &Path) -> Result<Reading> {
    let command = Cli::try_parse_from(super::spelled_out(
        ["relay"].into_iter().chain(args.iter().map(String::as_str)),
    ))?
    .command;
    if let Some(args) = command.run_args() {
        let request = args?.request;
        let needs_person = request.needs_person(cwd)?;
        return Ok(Reading {
            needs_person,
            forks: matches!(request.target, Target::Fork { .. }),
        });
    }
    Ok(match command {
        Command::Answer(answer) if answer.allow => Reading {
            needs_person: Some(asks::granting(&Store::open()?.load_ask(&answer.ask)?)),
            forks: false,
        },
        Command::Flow(flow) => Reading {
            needs_person: flow.needs_person(cwd)?,
            forks: false,
        },
        Command::On => Reading {
            needs_person: Some(super::off::turning_on(cwd)),
            forks: false,
        },
        _ => Reading::default(),
    })
}
