//! `relay cancel`

use std::time::Duration;

use anyhow::Result;
use tokio::time::timeout;

use super::output;
use crate::caller::Caller;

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
    let run = Caller::detect(&store)?.own_run(&store, &args.run)?;
    let had_ended = run.status.has_ended();
    store.ask_to_cancel(&run.id)?;
    let run = match timeout(TIME_LIMIT, store.wait_for_end(&run.id)).await {
        Ok(ended) => ended?,
        Err(_) => store.run(&run.id)?,
    };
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
