//! `gemini --acp` as a worker. Unlike `gemini -p`, it asks for permissions, and takes an MCP server
//! for one session.
//!
//! Measured on Gemini CLI 0.72.0.

mod command;
mod hiding;
mod policy;
mod quirks;
mod spec;
#[cfg(test)]
mod tests;
mod trust;

use std::path::PathBuf;

use anyhow::Result;

pub use self::spec::GeminiCli;
use crate::os::{environment, files};

/// Gemini's folder: `~/.gemini` unless it has been moved.
pub fn folder() -> Result<PathBuf> {
    let home = match environment::path("GEMINI_CLI_HOME") {
        Some(home) => home,
        None => files::home()?,
    };
    Ok(home.join(".gemini"))
}
