//! `relay doctor`

use std::process::ExitCode;

use anyhow::Result;

use super::output;
use crate::claude_plugin::doctor::{self, Outcome};

const AUTO_MODE: &str = "\n\
    In auto mode, relayed agents ask more often. Auto mode's safety check runs only on \
    Anthropic's API, so an\n\
    action that needs it is put to you instead, or refused when nobody can be asked. Reading, \
    searching and\n\
    edits inside the project need no check. To be asked less, put either of these in Claude \
    Code's settings:\n  \
    \"permissions\": { \"allow\": [\"Bash(cargo test *)\"] }                  \
    commands that you trust, one by one\n  \
    \"sandbox\": { \"enabled\": true, \"autoAllowBashIfSandboxed\": true }    \
    any command, inside the sandbox\n\
    Auto mode sets aside broad rules such as \"Bash\" or \"Bash(python *)\".";

/// The arguments of `relay doctor`.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(args: &Args) -> Result<ExitCode> {
    let checks = doctor::examine(&std::env::current_dir()?).await;
    if args.json {
        output::json(&checks)?;
    } else {
        let rows = checks.iter().map(|check| {
            [
                check.name.clone(),
                check.outcome.to_string(),
                check.detail.clone(),
            ]
        });
        output::table(["CHECK", "RESULT", "DETAIL"], rows)?;
        output::say(AUTO_MODE)?;
    }
    let has_failed = checks.iter().any(|check| check.outcome == Outcome::Fail);
    Ok(if has_failed {
        ExitCode::FAILURE
    } else {
        ExitCode::SUCCESS
    })
}
