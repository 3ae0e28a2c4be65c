//! `codex app-server` as a worker. Unlike `codex exec`, it asks for permissions and gives its
//! failures a type.
//!
//! Measured on Codex 0.177.4.

mod calls;
mod command;
mod driver;
mod guard;
mod messages;
mod profile;
mod request;
mod spec;
#[cfg(test)]
mod tests;
mod thread;
mod user_config;

use std::fs;
use std::path::PathBuf;

use anyhow::Result;
use regex_lite::Regex;

pub use self::request::request;
pub use self::spec::CodexCli;
use crate::os::{environment, files};

/// Codex's folder: `~/.codex` unless it has been moved.
pub fn folder() -> Result<PathBuf> {
    match environment::path("CODEX_HOME") {
        Some(folder) => Ok(folder),
        None => Ok(files::home()?.join(".codex")),
    }
}

/// The variables that Codex's own config takes keys from. They are Codex's to use, though not its
/// commands'.
pub fn key_variables() -> Vec<String> {
    let config = folder()
        .ok()
        .and_then(|folder| fs::read_to_string(folder.join("config.toml")).ok())
        .unwrap_or_default();
    let setting =
        Regex::new(r#"(?:env_key|_env_var)\s*=\s*["'](\w+)["']"#).expect("the pattern is valid");
    setting
        .captures_iter(&config)
        .map(|found| found[1].to_owned())
        .collect()
}
