//! The small values that every layer passes around.

mod action;
pub mod figures;
mod ids;
mod usage;

pub use self::action::{SEARCH_PREFIX, action};
pub use self::ids::{AskId, RunId, SessionId};
pub use self::usage::Usage;
