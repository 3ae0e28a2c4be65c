//! `relay runs`

use std::path::PathBuf;

use anyhow::Result;

use super::output;
use crate::caller::Caller;
use crate::git;
use crate::store::{Store, Time};
use crate::types::figures;

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    scope: Scope,
    /// How many to list
    #[arg(long, short = 'n', default_value_t = 20)]
    limit: u32,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

// Which projects a listing is about. A doc comment would become the help of its commands.
#[derive(Debug, clap::Args)]
pub struct Scope {
    /// Every project's, not just this one's
    #[arg(long)]
    all: bool,
}

impl Scope {
    /// The project to list; `None` for all. A worker sees only its own.
    pub fn project(&self, store: &Store) -> Result<Option<PathBuf>> {
        Ok(match Caller::detect(store)? {
            Caller::Worker(run) => Some(run.project.into()),
            _ if self.all => None,
            _ => Some(git::project_of(&std::env::current_dir()?)),
        })
    }
}

pub fn run(args: &Args) -> Result<()> {
    let store = Store::open()?;
    let runs = store.runs(args.scope.project(&store)?.as_deref(), args.limit)?;
    if args.json {
        return output::json(&runs);
    }
    if runs.is_empty() {
        return output::say(if args.scope.all {
            "No runs yet."
        } else {
            "No runs in this project; `--all` lists every project's."
        });
    }
    let rows = runs.into_iter().map(|run| {
        let age = figures::duration(Time::now().since(run.started_at)) + " ago";
        let time = figures::duration(run.duration());
        let tokens = figures::count(run.usage.tokens());
        [
            run.id.to_string(),
            run.status.to_string(),
            run.model,
            run.agent_type.unwrap_or("-".into()),
            age,
            time,
            tokens,
            run.title,
        ]
    });
    output::table(
        [
            "RUN", "STATUS", "MODEL", "AGENT", "STARTED", "TIME", "TOKENS", "TASK",
        ],
        rows,
    )
}
