//! `relay gateway`

use std::io;
use std::os::unix::process::parent_id;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::time::sleep;

use super::output;
use crate::claude_plugin::mod_api;
use crate::gateway::{Gateway, Server};
use crate::os::{files, process};
use crate::runs::{POLL_INTERVAL, Recorder};

/// How long a gateway that has been told to end waits for the next one to take its runs over.
const LONGEST_HANDOVER: Duration = Duration::from_secs(3);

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
    if args.for_mod {
        serve_mod(&gateway, &recorder, stop).await?;
    } else {
        serve_loopback(gateway, stop).await?;
    }
    recorder.flush().await
}

async fn serve_loopback(gateway: Arc<Gateway>, stop: impl Future) -> Result<()> {
    gateway.config().current()?;
    let server = Server::on_loopback(gateway).await?;
    output::json(&server.address)?;
    // However its owner ends, the pipe closes.
    let owner_gone = tokio::task::spawn_blocking(|| io::copy(&mut io::stdin(), &mut io::sink()));
    tokio::select! {
        _ = owner_gone => {}
        _ = stop => {}
    }
    Ok(())
}

/// The mod writes a line when it cannot reach the socket, and is given an address that works.
async fn serve_mod(gateway: &Arc<Gateway>, recorder: &Recorder, stop: impl Future) -> Result<()> {
    let claude_code = parent_id();
    let routes = mod_api::routes(recorder.clone());
    let listen = || {
        // A cleaner may have taken TMPDIR itself. If it cannot be made, listening says so.
        let _ = files::create_private_folder(&std::env::temp_dir());
        Server::on_socket(Arc::clone(gateway), routes.clone())
    };
    let mut server = listen()?;
    let mut lines = BufReader::new(tokio::io::stdin()).lines();
    let mut stop = std::pin::pin!(stop);
    loop {
        output::json(&server.address)?;
        let line = tokio::select! {
            line = lines.next_line() => line?,
            _ = &mut stop => None,
        };
        if line.is_none() {
            break;
        }
        if server.has_lost_socket() {
            tracing::info!("the gateway's socket has been deleted, so it listens on a new one");
            server = listen()?;
        }
    }
    // When the mod is reloaded its agents go on. Their runs would read as interrupted if this
    // process ended before the next gateway has them.
    let deadline = Instant::now() + LONGEST_HANDOVER;
    while parent_id() == claude_code
        && Instant::now() < deadline
        && recorder.has_live_runs().await?
    {
        sleep(POLL_INTERVAL).await;
    }
    Ok(())
}
