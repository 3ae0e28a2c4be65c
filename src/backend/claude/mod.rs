//! `claude -p` as a worker, on one of relay's models or on its own login.

mod command;
mod protocol;
mod spec;

pub use self::command::host_mode;
pub use self::spec::ClaudeCode;
