//! `relay gateway`

use std::io;

use anyhow::Result;

use super::output;
use crate::gateway::Server;
use crate::runs::Recorder;
use crate::{inline, process};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Serve the mod, on a private socket
    #[arg(long, hide = true)]
    for_mod: bool,
}

pub async fn run(args: &Args) -> Result<()> {
    let stop = process::stop_signal()?;
    let (recorder, gateway) = Recorder::start();
    // The first agent then need not wait for it. If it fails, that agent's own search says so.
    drop(gateway.search(&std::env::current_dir()?));
    let server = if args.for_mod {
        inline::serve(gateway, recorder.clone())?
    } else {
        gateway.catalog().current()?;
        Server::on_loopback(gateway).await?
    };
    output::json(&server.address)?;
    // However its owner ends, the pipe closes.
    let owner_gone = tokio::task::spawn_blocking(|| io::copy(&mut io::stdin(), &mut io::sink()));
    tokio::select! {
        _ = owner_gone => {}
        _ = stop => {}
    }
    recorder.flush().await
}
