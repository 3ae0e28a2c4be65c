//! `relay logs`

use std::ops::Range;
use std::time::{Duration, SystemTime};

use anyhow::Result;

use super::output;
use crate::caller::Caller;
use crate::error::UserError;
use crate::log::{self, Line};
use crate::os::environment;
use crate::store::{Run, Store, Time};

const USUAL_LIMIT: usize = 100;
/// An agent is routed before its run is recorded, and the search for secrets comes between.
const BEFORE_START: Duration = Duration::from_mins(1);
const AFTER_END: Duration = Duration::from_secs(1);

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A run, or a session for its latest run [default: the lines of all processes]
    run: Option<String>,
    /// How many of the latest lines to print [default: all of a run's, else 100]
    #[arg(long, short = 'n')]
    limit: Option<usize>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> Result<()> {
    let (lines, usual_limit) = match &args.run {
        Some(name) => (lines_of_run(name)?, usize::MAX),
        None => (all_lines()?, USUAL_LIMIT),
    };
    let left_out = lines
        .len()
        .saturating_sub(args.limit.unwrap_or(usual_limit));
    let latest = &lines[left_out..];
    if args.json {
        return output::json(&latest);
    }
    if lines.is_empty() {
        let of_run = args
            .run
            .as_ref()
            .map_or_default(|name| format!(" of {name}"));
        return output::say(format!(
            "The log in {} has no lines{of_run}. RELAY_LOG=debug records more.",
            log::folder()?.display()
        ));
    }
    for line in latest {
        output::say(line)?;
    }
    Ok(())
}

fn all_lines() -> Result<Vec<Line>> {
    let is_worker = match Store::open() {
        Ok(store) => matches!(Caller::detect(&store)?, Caller::Worker(_)),
        // The log is needed most when the store is broken.
        Err(_) => environment::text(environment::RUN).is_some(),
    };
    if is_worker {
        let problem = UserError::new("a worker cannot read the log of every project");
        return Err(problem.hint("name one of the runs in `relay runs`").into());
    }
    log::read(|_| true)
}

fn lines_of_run(name: &str) -> Result<Vec<Line>> {
    let store = Store::open()?;
    let run = Caller::detect(&store)?.run(&store, name)?;
    let period = period_of(&run, &store.session_runs(&run.session)?);
    log::read(|line| match &line.run {
        Some(id) => *id == run.id,
        None => line.session.as_ref() == Some(&run.session) && period.contains(&line.at),
    })
}

/// The time in which a line that names only the session is about this run of it.
fn period_of(run: &Run, session_runs: &[Run]) -> Range<SystemTime> {
    let mut start = run.started_at.0 - BEFORE_START;
    let mut end = run.ended_at.unwrap_or_else(Time::now).0 + AFTER_END;
    for other in session_runs {
        if other.started_at < run.started_at {
            start = start.max(other.ended_at.unwrap_or(other.started_at).0);
        } else if other.started_at > run.started_at {
            end = end.min(other.started_at.0);
        }
    }
    start..end
}
