//! `relay mcp` and `relay serve`

use std::os::fd::RawFd;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::builder::PossibleValue;
use strum::VariantArray;

use super::{output, run_args};
use crate::config::server::{self, Profile, ServerFlags, Storage};
use crate::mcp::{self, STARTUP_FLAG, Startup, TemporaryStore};
use crate::os::process;
use crate::runs::mcp_bridge;

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Serve parallel agents, asks, the flow and the task board on stdin and stdout
    Serve(Args),
    #[command(hide = true)]
    Connect { socket: PathBuf },
}

#[derive(Debug, clap::Args)]
pub struct Args {
    /// `dev` logs each call to stderr, `staging` the failed ones; it goes in the context envelope
    /// too
    #[arg(long)]
    profile: Option<Profile>,
    /// The folder with policy.yaml, config.yaml, prompts and schemata [default:
    /// ~/.config/task-relay]
    #[arg(long, value_name = "FOLDER")]
    config_dir: Option<PathBuf>,
    /// With `memory`, nothing outlasts the server [default: sqlite]
    #[arg(long)]
    storage: Option<Storage>,
    /// The store's file, in place of the one that every relay shares
    #[arg(long, value_name = "FILE")]
    sqlite: Option<PathBuf>,
    /// The only one there is
    #[arg(long, value_parser = [server::STDIO])]
    transport: Option<String>,
    /// Also list and answer asks over HTTP, on loopback; the address and token go to stderr
    #[arg(long, value_name = "PORT", num_args = 0..=1, default_missing_value = "0")]
    http: Option<u16>,
    /// How long a call may wait for runs; keep it below the client's time-out [default: by client]
    #[arg(long, value_parser = run_args::duration, value_name = "TIME")]
    longest_wait: Option<Duration>,
    #[arg(long = STARTUP_FLAG, hide = true)]
    startup_fd: Option<RawFd>,
}

pub async fn run(command: Command) -> Result<()> {
    match command {
        Command::Serve(args) => serve(args).await,
        Command::Connect { socket } => mcp_bridge::connect(&socket).await,
    }
}

pub async fn serve(args: Args) -> Result<()> {
    let mut startup = match args.startup_fd {
        Some(descriptor) => Startup::receive(descriptor)?,
        None => Startup::apply(&ServerFlags {
            config_dir: args.config_dir,
            profile: args.profile,
            storage: args.storage,
            sqlite: args.sqlite,
            has_transport: args.transport.is_some(),
        })?,
    };
    let temporary_store = match startup.temporary_folder.take() {
        Some(folder) => Some(TemporaryStore::adopt(folder.into())?),
        None => None,
    };
    startup.check_environment()?;

    if let Some(port) = args.http {
        let address = mcp::http::serve(port, startup.http_token).await?;
        output::note(serde_json::to_string(&address)?);
    }
    let on_call = match startup.profile {
        Some(Profile::Dev) => print_each_call,
        Some(Profile::Staging) => print_failed_call,
        Some(Profile::Prod) | None => print_nothing,
    };
    let signal = process::stop_signal()?;
    tokio::select! {
        outcome = mcp::serve(args.longest_wait, on_call) => outcome?,
        _ = signal => {}
    }
    if let Some(store) = temporary_store {
        store.close().await?;
    }
    Ok(())
}

fn print_each_call(tool: &str, error: Option<&str>) {
    output::note(format!("[relay] {tool}: {}", error.unwrap_or("ok")));
}

fn print_failed_call(tool: &str, error: Option<&str>) {
    if error.is_some() {
        print_each_call(tool, error);
    }
}

fn print_nothing(_tool: &str, _error: Option<&str>) {}

impl clap::ValueEnum for Profile {
    fn value_variants<'a>() -> &'a [Self] {
        Self::VARIANTS
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(PossibleValue::new(<&str>::from(self)))
    }
}

impl clap::ValueEnum for Storage {
    fn value_variants<'a>() -> &'a [Self] {
        Self::VARIANTS
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(PossibleValue::new(<&str>::from(self)))
    }
}
