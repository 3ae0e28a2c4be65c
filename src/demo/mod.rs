//! The real Claude Code against scripted models, for `relay demo` and `relay doctor`.
//!
//! The crate `test-support` builds the tests' fuller mock server from the public parts.

pub mod messages;
mod npm;
mod scenario;
mod scratch;
mod scripted_model;
mod server;
#[cfg(test)]
mod unit_tests;

pub use self::npm::{NpmProgram, pinned_claude};
pub(crate) use self::scenario::DemoScenario;
pub use self::scratch::Scratch;
pub(crate) use self::scripted_model::Request;
pub use self::server::LoopbackServer;
#[cfg(test)]
pub(crate) use self::unit_tests::Reply;
