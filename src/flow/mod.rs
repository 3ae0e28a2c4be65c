//! The flow: plan, implement, verify, review and fix, as a state machine that is saved before each step.
//!
//! `machine` holds the transitions and `cast` the rules on who may do which stage; both are pure. A `driver` process
//! does the steps until someone is needed, and `control` is what a command or a tool can do to a flow.

mod clean_checkout;
pub mod control;
mod forms;
mod left_out;
mod lock;
mod machine;
mod prompts;
mod report;
mod repository;
pub mod runner;
mod stage_models;
mod state;
mod target;
mod verify;

pub use self::report::{Progress, Report};
pub use self::state::{Flow, Host, Stage};
pub use self::target::Options;
