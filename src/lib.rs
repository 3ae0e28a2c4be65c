//! task-relay sends Claude Code's subagent work to the models that the user chooses.
//!
//! The library exists for the `relay` binary, and is not a stable API. A module is public only if
//! the tests or the benchmarks use it. It imports only from its own layer and those below: see
//! `docs/architecture.md`.

// Front ends.
mod claude_plugin;
pub mod cli;
pub mod demo;
mod mcp;

// Work.
mod asks;
mod caller;
pub mod flow;
mod runs;

// Parts.
mod backend;
pub mod gateway;
mod permissions;
pub mod routing;
mod search;
pub mod tasks;

// Base.
pub mod assets;
mod claude_code;
pub mod config;
mod error;
#[cfg(test)]
mod fuzz;
mod git;
mod log;
pub mod os;
pub mod secrets;
pub mod store;
mod structured_output;
mod text;
pub mod types;
mod wire;
