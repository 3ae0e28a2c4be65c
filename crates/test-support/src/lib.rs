//! Scripted endpoints and pinned CLIs for the tests and the benchmarks.

pub use task_relay::demo::*;
