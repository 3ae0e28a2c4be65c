//! `relay visualize`

use std::io::{self, IsTerminal};

use anyhow::Result;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::output;
use super::runs::Scope;
use crate::caller::Caller;
use crate::cli::tui::{self, CHECK_INTERVAL, Source, Watcher};
use crate::config::Config;
use crate::store::Store;

/// The arguments of `relay visualize`.
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    scope: Scope,
    /// Print it once as text, as when piped
    #[arg(long, conflicts_with = "watch")]
    once: bool,
    /// Print it as a line of JSON
    #[arg(long)]
    json: bool,
    /// Print another line at each change, until stdin or stdout closes
    #[arg(long, requires = "json")]
    watch: bool,
}

pub async fn run(args: Args) -> Result<()> {
    let store = Store::open()?;
    let watcher = Watcher::new(Source {
        caller: Caller::detect(&store)?,
        scope: args.scope.project(&store)?,
        config: Config::load()?,
        cwd: std::env::current_dir()?,
        store,
    })?;
    let is_interactive = io::stdin().is_terminal()
        && io::stdout().is_terminal()
        && std::env::var_os("TERM").is_none_or(|name| name != "dumb");
    if args.watch {
        let mut stdin = tokio::io::stdin();
        let mut sink = tokio::io::sink();
        tokio::select! {
            biased;
            outcome = print_changes(watcher) => outcome,
            _ = tokio::io::copy(&mut stdin, &mut sink) => Ok(()),
        }
    } else if args.json {
        output::json(&watcher.snapshot)
    } else if is_interactive && !args.once {
        tui::show(watcher).await
    } else {
        let width = output::terminal_width().unwrap_or(usize::MAX);
        output::say(tui::plain(&watcher.snapshot, width))
    }
}

async fn print_changes(mut watcher: Watcher) -> Result<()> {
    let mut printed = Vec::new();
    loop {
        let line = serde_json::to_vec(&watcher.snapshot)?;
        if line != printed {
            output::json(&watcher.snapshot)?;
            printed = line;
        }
        loop {
            tokio::time::sleep(CHECK_INTERVAL).await;
            if is_stdout_closed() {
                return Ok(());
            }
            if watcher.refresh()? {
                break;
            }
        }
    }
}

/// A write would tell too, but there may be none for days.
fn is_stdout_closed() -> bool {
    let stdout = io::stdout();
    let mut watched = [PollFd::new(&stdout, PollFlags::OUT)];
    poll(&mut watched, Some(&Timespec::default())).is_ok()
        && watched[0]
            .revents()
            .intersects(PollFlags::ERR | PollFlags::HUP)
}
