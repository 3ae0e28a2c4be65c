//! The flow: plan, implement, verify, review and fix, as a saved state machine.
//!
//! `state` says what a flow is, and `machine` holds every change to one. Both are pure. Two
//! modules do the input and output, and tell the machine what happened:
//!
//! - [`control`] is what a command or a tool can do to a flow;
//! - [`runner`] is the background process that takes its steps until someone is needed.
//!
//! `stage_models` decides who does each stage, `check` runs the plan's check, and `repository`
//! keeps the branch.

mod attempt;
mod check;
mod closing;
pub mod control;
mod forms;
mod host;
mod lock;
mod machine;
mod options;
mod prompts;
mod report;
mod repository;
pub mod runner;
mod saved;
mod snapshot;
mod stage_models;
mod stage_run;
mod state;

pub use self::host::Host;
pub use self::options::Options;
pub use self::report::Report;
pub use self::snapshot::Snapshot;
pub use self::state::{Flow, Progress, Stage, StageResult};
