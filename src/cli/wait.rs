//! `relay wait`

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;

use super::follow::Follower;
use super::run_args;
use crate::caller::Caller;
use crate::os::process;
use crate::store::Store;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A run, or a session for its latest run
    run: String,
    /// Stop waiting after this long, such as 90s or 5m; the run goes on
    #[arg(long, value_parser = run_args::duration, value_name = "TIME")]
    timeout: Option<Duration>,
    /// Leave out this many characters of the answer
    #[arg(long, default_value_t = 0, value_name = "COUNT")]
    skip: usize,
    /// Print the run as JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(args: &Args) -> Result<ExitCode> {
    let store = Store::open()?;
    let caller = Caller::detect(&store)?;
    let run = caller.run(&store, &args.run)?.id;
    Follower::new(&store, &caller, run, args.json)
        .skipping(args.skip)
        .follow(args.timeout, process::stop_signal()?)
        .await
}
