//! `relay asks`

use anyhow::Result;

use super::output;
use super::runs::Scope;
use crate::asks;
use crate::store::Store;

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    scope: Scope,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> Result<()> {
    let store = Store::open()?;
    let open = store.open_asks(args.scope.project(&store)?.as_deref())?;
    if args.json {
        return output::json(&open);
    }
    if open.is_empty() {
        return output::say("No run is waiting.");
    }
    let entries: Vec<_> = open.iter().map(asks::describe).collect();
    output::say(entries.join("\n\n"))
}
