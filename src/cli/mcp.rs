//! `relay mcp` and `relay serve`

use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::{Child, Stdio};
use std::time::Duration;

use anyhow::Result;
use tempfile::TempDir;

use super::{output, run_args};
use crate::config::server::{self, Profile, ServerConfig, Storage, Transport};
use crate::mcp;
use crate::os::{environment, files, process};
use crate::runs::mcp_bridge;
use crate::store::Store;
use crate::text::variant_name;

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Serve parallel agents, asks, the flow and the task board on stdin and stdout
    Serve(Args),
    #[command(hide = true)]
    Connect { socket: PathBuf },
}

#[derive(Debug, clap::Args)]
pub struct Args {
    /// `dev` logs each call to stderr, `staging` the failed ones; it goes in the context envelope too
    #[arg(long)]
    profile: Option<Profile>,
    /// The folder with policy.yaml, config.yaml, prompts and schemata [default: ~/.config/task-relay]
    #[arg(long, value_name = "FOLDER")]
    config_dir: Option<PathBuf>,
    /// With `memory`, nothing outlasts the server [default: sqlite]
    #[arg(long)]
    storage: Option<Storage>,
    /// The store's file, in place of the one that every relay shares
    #[arg(long, value_name = "FILE")]
    sqlite: Option<PathBuf>,
    /// The only one there is
    #[arg(long)]
    transport: Option<Transport>,
    /// Also list and answer asks over HTTP, on loopback; the address and token go to stderr
    #[arg(long, value_name = "PORT", num_args = 0..=1, default_missing_value = "0")]
    http: Option<u16>,
    /// How long a call may wait for runs; keep it below the client's time-out [default: by client]
    #[arg(long, value_parser = run_args::duration, value_name = "TIME")]
    longest_wait: Option<Duration>,
}

pub async fn run(command: Command) -> Result<()> {
    match command {
        Command::Serve(args) => serve(args).await,
        Command::Connect { socket } => mcp_bridge::connect(&socket).await,
    }
}

pub async fn serve(args: Args) -> Result<()> {
    if let Some(folder) = &args.config_dir {
        set(
            server::CONFIG_DIR,
            Some(std::path::absolute(folder)?.as_ref()),
        );
    }
    args.profile
        .inspect(|it| set(server::PROFILE, Some(variant_name(it).as_ref())));
    args.transport.inspect(|_| set(server::TRANSPORT, None));
    let storage = args
        .storage
        .or(args.sqlite.as_ref().map(|_| Storage::Sqlite));
    storage.inspect(|_| set(server::STORAGE, None));
    let settings = ServerConfig::load()?;
    settings
        .profile
        .inspect(|it| set(server::PROFILE, Some(variant_name(it).as_ref())));
    let chosen = args
        .sqlite
        .or(settings.sqlite)
        .map(|it| files::sqlite_file(&it));
    let is_fleeting =
        storage.unwrap_or(settings.storage) == Storage::Memory || chosen == Some(None);
    let fleeting = is_fleeting.then(FleetingStore::new).transpose()?;
    if let Some(file) = fleeting
        .as_ref()
        .map(|it| it.folder.path().join("relay.db"))
        .or(chosen.flatten())
    {
        set(
            environment::SQLITE,
            Some(std::path::absolute(file)?.as_ref()),
        );
    }
    // The servers of its workers use the same store.
    set(server::STORAGE, Some("sqlite".as_ref()));
    let token = environment::text(environment::HTTP_TOKEN);
    set(environment::HTTP_TOKEN, None);

    if let Some(port) = args.http {
        output::note(serde_json::to_string(
            &mcp::http::serve(port, token).await?,
        )?);
    }
    let log: fn(&str, Option<&str>) = match settings.profile {
        Some(Profile::Dev) => {
            |tool, error| output::note(format!("[relay] {tool}: {}", error.unwrap_or("ok")))
        }
        Some(Profile::Staging) => |tool, error| {
            error
                .into_iter()
                .for_each(|it| output::note(format!("[relay] {tool}: {it}")))
        },
        Some(Profile::Prod) | None => |_, _| {},
    };
    let signal = process::stop_signal()?;
    tokio::select! {
        outcome = mcp::serve(args.longest_wait, log) => outcome?,
        _ = signal => {}
    }
    match fleeting {
        Some(store) => store.close().await,
        None => Ok(()),
    }
}

/// The variables are how the server's runs get its settings.
fn set(variable: &str, value: Option<&OsStr>) {
    // SAFETY: no other thread has been started.
    #[expect(unsafe_code)]
    unsafe {
        value.map_or_else(
            || std::env::remove_var(variable),
            |value| std::env::set_var(variable, value),
        );
    }
}

/// Each run has a process of its own, so even this store has to be a file.
struct FleetingStore {
    folder: TempDir,
    /// Removes the folder if the server is killed, which closes its input.
    _sweeper: Child,
}

impl FleetingStore {
    fn new() -> Result<Self> {
        let (folder, mut sweeper) = (files::socket_folder()?, std::process::Command::new("sh"));
        sweeper
            .args(["-c", "trap '' INT TERM HUP; read -r _; rm -rf \"$0\""])
            .arg(folder.path());
        Ok(Self {
            _sweeper: sweeper
                .stdin(Stdio::piped())
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()?,
            folder,
        })
    }

    /// Nobody could collect a run that went on.
    async fn close(self) -> Result<()> {
        let store = Store::open()?;
        store
            .live_runs()?
            .iter()
            .try_for_each(|run| store.ask_to_cancel(&run.id))?;
        for _ in 0..600 {
            if store.live_runs()?.is_empty() {
                break;
            }
            tokio::time::sleep(Duration::from_millis(25)).await;
        }
        Ok(())
    }
}
