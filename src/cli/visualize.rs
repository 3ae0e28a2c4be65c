//! `relay visualize`

use std::io::{self, IsTerminal};

use anyhow::Result;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::termios::tcgetwinsize;

use super::output;
use super::runs::Scope;
use crate::caller::Caller;
use crate::cli::tui::{self, CHECK_INTERVAL, Source, Watcher};
use crate::config::Config;
use crate::store::Store;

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

pub async fn run(
    Args {
        scope,
        once,
        json,
        watch,
    }: Args,
) -> Result<()> {
    let store = Store::open()?;
    let (caller, scope) = (Caller::detect(&store)?, scope.project(&store)?);
    let watcher = Watcher::new(Source {
        store,
        caller,
        scope,
        config: Config::load()?,
        cwd: std::env::current_dir()?,
    })?;
    let is_interactive = io::stdin().is_terminal()
        && io::stdout().is_terminal()
        && std::env::var_os("TERM").is_none_or(|name| name != "dumb");
    if watch {
        let (mut stdin, mut sink) = (tokio::io::stdin(), tokio::io::sink());
        tokio::select! {
            biased;
            outcome = print_changes(watcher) => outcome,
            _ = tokio::io::copy(&mut stdin, &mut sink) => Ok(()),
        }
    } else if json {
        output::json(&watcher.snapshot)
    } else if is_interactive && !once {
        tui::show(watcher).await
    } else {
        let width = tcgetwinsize(io::stdout())
            .ok()
            .map(|size| size.ws_col)
            .filter(|width| *width > 0);
        output::say(tui::plain(
            &watcher.snapshot,
            width.map_or(usize::MAX, usize::from),
        ))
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
            } else if watcher.refresh()? {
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
