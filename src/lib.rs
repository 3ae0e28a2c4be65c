//! task-relay sends Claude Code's subagent work to the models that the user chooses.
//!
//! The library exists for the `relay` binary and its tests; it is not a stable API. A module imports only from
//! its own layer and those below: see `docs/architecture.md`.

// Front ends.
pub mod cli;
pub mod doctor;
pub mod hook;
pub mod inline;
pub mod install;
pub mod mcp;
pub mod testbed;
pub mod tui;

// Work.
pub mod dispatch;
pub mod flow;

// Runs.
pub mod ladder;
pub mod runs;

// Parts.
pub mod backend;
pub mod gateway;
pub mod policy;
pub mod routing;
pub mod search;
pub mod tasks;

// Base.
pub mod assets;
pub mod awake;
pub mod claude_code;
pub mod config;
pub mod environment;
pub mod error;
pub mod figures;
pub mod files;
#[cfg(test)]
mod fuzz;
pub mod git;
pub mod off;
pub mod process;
pub mod sandbox;
pub mod schema;
pub mod secrets;
pub mod shell;
pub mod store;
pub mod text;
pub mod wire;
