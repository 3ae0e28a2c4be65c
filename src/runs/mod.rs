//! Runs: deciding what a process run may do, supervising it, and keeping the record of inline ones.

pub mod asks;
mod caller;
mod calls;
mod chains;
mod conversation;
mod fork;
mod handoff;
pub mod hatch;
mod legs;
pub mod link;
pub mod off;
mod order;
mod recorder;
mod request;
mod scribe;
pub mod supervisor;

use std::time::Duration;

pub use self::caller::{APPROVAL_TICKET, Audience, Caller};
pub use self::calls::{AgentCall, SpawnTicket};
pub use self::order::Order;
pub use self::recorder::{Recorder, Turn, count_denials};
pub use self::request::{Request, Spawned, Target};

/// How often the store is read for what another process may have written.
pub const POLL: Duration = Duration::from_millis(100);
