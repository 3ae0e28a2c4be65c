//! `relay cancel`

use std::time::{Duration, Instant};

use anyhow::Result;

use super::output;
use crate::caller::Caller;
use crate::runs::POLL_INTERVAL;
use crate::store::Store;

/// Enough for a process run's worker to be asked, and then killed.
const TIME_LIMIT: Duration = Duration::from_secs(15);

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A run, or a session for its latest run
    run: String,
    /// Print the run as JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(args: &Args) -> Result<()> {
    let store = Store::open()?;
    let mut run = Caller::detect(&store)?.own_run(&store, &args.run)?;
    let (had_ended, started) = (run.status.has_ended(), Instant::now());
    store.ask_to_cancel(&run.id)?;
    while !run.status.has_ended() && started.elapsed() < TIME_LIMIT {
        tokio::time::sleep(POLL_INTERVAL / 4).await;
        run = store.run(&run.id)?;
    }
    match run.status {
        _ if args.json => output::json(&run),
        status if had_ended => output::say(format!("{} had already ended: {status}.", run.id)),
        status if status.has_ended() => output::say(format!("{} has ended: {status}.", run.id)),
        _ => output::say(format!(
            "{} gets no more answers from its model, and ends when its current tool does.",
            run.id
        )),
    }
}
