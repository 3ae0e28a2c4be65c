//! `relay answer`

use std::process::ExitCode;

use anyhow::Result;

use super::follow::Follower;
use crate::asks;
use crate::caller::Caller;
use crate::os::process;
use crate::store::{Answer, Store};
use crate::types::AskId;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The ask, from `relay asks`
    pub ask: AskId,
    /// One answer for each question, or the reason for a denial
    #[arg(required_unless_present_any = ["allow", "deny"], conflicts_with = "allow")]
    text: Vec<String>,
    /// Grant the permission. Only the person can
    #[arg(long, conflicts_with = "deny")]
    pub allow: bool,
    /// Refuse; the run goes on without it
    #[arg(long)]
    deny: bool,
    /// Refuse to answer unless the ask's context has this hash
    #[arg(long, value_name = "HASH")]
    context_hash: Option<String>,
    /// Return at once, instead of waiting for the run
    #[arg(long)]
    detach: bool,
    /// Print the run as JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let store = Store::open()?;
    let caller = Caller::detect(&store)?;
    if let Some(hash) = &args.context_hash {
        asks::check_context(&store.load_ask(&args.ask)?, hash)?;
    }
    let Some(run) = asks::answer(&store, &caller, &args.ask, &args.answer())? else {
        return Ok(ExitCode::SUCCESS);
    };
    let mut follower = Follower::new(&store, &caller, run, args.json);
    if args.detach {
        follower.detach().await
    } else {
        follower.follow(None, process::stop_signal()?).await
    }
}

impl Args {
    fn answer(&self) -> Answer {
        if self.allow {
            Answer::Allow
        } else if self.deny {
            let has_reason = !self.text.is_empty();
            asks::denial(has_reason.then(|| self.text.join(" ")))
        } else {
            Answer::Replies {
                replies: self.text.clone(),
            }
        }
    }
}
