//! `claude -p` as a worker, on one of relay's models or on its own login.

mod command;
mod protocol;

pub(super) use self::command::prepare;
pub use self::command::{host_mode, leaves_out_project};
