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

pub async fn run(
    Args {
        ask,
        text,
        allow,
        deny,
        context_hash,
        detach,
        json,
    }: Args,
) -> Result<ExitCode> {
    let answer = match (allow, deny) {
        (true, _) => Answer::Allow,
        (_, true) => Answer::Deny {
            reason: if text.is_empty() {
                "The caller said no.".into()
            } else {
                text.join(" ")
            },
        },
        _ => Answer::Replies { replies: text },
    };
    let store = Store::open()?;
    let caller = Caller::detect(&store)?;
    context_hash
        .iter()
        .try_for_each(|hash| asks::check_context(&store.ask(&ask)?, hash))?;
    let Some(run) = asks::answer(&store, &caller, &ask, &answer)? else {
        return Ok(ExitCode::SUCCESS);
    };
    let mut follower = Follower::new(&store, &caller, run, json);
    if detach {
        follower.detach().await
    } else {
        follower.follow(None, process::stop_signal()?).await
    }
}
