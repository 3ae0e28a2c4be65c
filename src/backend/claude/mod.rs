//! `claude -p` as a worker, on one of relay's models or on its own login.

mod command;
mod driver;
mod environment;
mod hooks;
mod messages;
mod settings;
mod spec;
#[cfg(test)]
mod tests;

pub use self::environment::host_mode;
pub use self::spec::ClaudeCode;
