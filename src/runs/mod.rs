//! Runs: deciding what a process run may do, supervising it, and keeping the record of inline ones.

pub mod batch;
mod calls;
mod chain_runner;
mod chains;
mod fork;
mod handoff;
pub mod mcp_bridge;
pub mod off;
mod recorder;
mod request;
mod resolve;
mod spec;
mod store_writer;
pub mod supervisor;
pub mod supervisor_handle;
mod turn;

pub use self::calls::{AgentCall, CallToken};
pub use self::recorder::{Recorder, Turn, count_denials};
pub use self::request::{RunRequest, Spawned, Target};
pub use self::spec::RunSpec;
pub use crate::store::POLL_INTERVAL;
