//! `relay mcp`

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;

use super::words;
use crate::mcp;
use crate::runs::hatch;

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Serve parallel agents and the task board on stdin and stdout
    Serve {
        /// How long a call may wait for runs; keep it below the client's time-out [default: by client]
        #[arg(long, value_parser = words::duration, value_name = "TIME")]
        longest_wait: Option<Duration>,
    },
    #[command(hide = true)]
    Connect { socket: PathBuf },
}

pub async fn run(command: Command) -> Result<()> {
    match command {
        Command::Serve { longest_wait } => mcp::serve(longest_wait).await,
        Command::Connect { socket } => hatch::connect(&socket).await,
    }
}
