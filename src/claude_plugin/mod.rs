//! relay as a plugin of Claude Code.

pub mod doctor;
pub mod hook;
pub mod install;
pub mod mod_api;
