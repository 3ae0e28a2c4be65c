//! The log: what each relay process decided, and what went wrong in it.
//!
//! Code writes to it with `tracing`'s macros. A field `run` or `session`, on the event or on a span
//! around it, files the line under that run for `relay logs`.

mod folder;
mod layer;
mod line;
mod masks;
mod panics;
#[cfg(test)]
mod tests;
mod writer;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::layer::SubscriberExt;

use self::layer::LogLayer;
pub use self::line::Line;
pub use self::masks::hide_also;
use self::writer::Writer;
use crate::error::UserError;
use crate::os::{environment, files};
use crate::text::one_line;

/// The variable that says how much is logged.
const LEVEL_VARIABLE: &str = "RELAY_LOG";
pub const DEFAULT_LEVEL: LevelFilter = LevelFilter::INFO;

/// A relay process, as its log knows it.
#[derive(Debug, Clone)]
pub struct Process {
    /// The command that it runs, such as `gateway`.
    pub name: String,
    /// Whether it exists for one run. Then all its lines are that run's, on whichever thread.
    pub serves_one_run: bool,
}

/// The level that the user has asked for.
pub fn level() -> Result<LevelFilter, UserError> {
    let Some(given) = environment::text(LEVEL_VARIABLE) else {
        return Ok(DEFAULT_LEVEL);
    };
    match given.to_lowercase().as_str() {
        "off" => Ok(LevelFilter::OFF),
        "warn" => Ok(LevelFilter::WARN),
        "info" => Ok(LevelFilter::INFO),
        "debug" => Ok(LevelFilter::DEBUG),
        "trace" => Ok(LevelFilter::TRACE),
        _ => {
            let given = one_line(&given, 40);
            let problem = format!("{LEVEL_VARIABLE} is `{given}`, which is not a level");
            Err(UserError::new(problem).hint("set it to off, warn, info, debug or trace"))
        }
    }
}

/// Sends this process's events and panics to the log. No file is touched before the first line.
pub fn start(process: Process, level: LevelFilter) {
    if level == LevelFilter::OFF {
        return;
    }
    let Ok(folder) = folder() else {
        return;
    };
    let writer = Writer::new(folder, &process.name);
    let subscriber = tracing_subscriber::registry().with(LogLayer::new(process, level, writer));
    if tracing::subscriber::set_global_default(subscriber).is_ok() {
        panics::install_hook();
    }
}

/// The folder of the log's files, which need not exist. It ends with a store that is temporary.
pub fn folder() -> Result<PathBuf> {
    Ok(std::path::absolute(files::beside_store()?.join("logs"))?)
}

/// The lines of all processes that are `wanted`, oldest first.
pub fn read(wanted: impl Fn(&Line) -> bool) -> Result<Vec<Line>> {
    folder::read(&folder()?, wanted)
}

/// Deletes the files that have not been written to for `older_than`.
pub fn prune(older_than: Duration) {
    if let Ok(folder) = folder() {
        folder::prune(&folder, older_than);
    }
}
