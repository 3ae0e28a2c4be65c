//! Runs: one delegation each, from its request to its ending.
//!
//! A process run goes from a [`RunRequest`] to a [`RunSpec`], and through a
//! [`supervisor_handle::SupervisorHandle`] to a [`supervisor`]. An inline run happens inside Claude
//! Code, so a [`Recorder`] only keeps its record. Both end in `finish`.

mod agent_call;
pub mod batch;
mod call_token;

mod finish;
mod fork;
mod inline;
pub mod mcp_bridge;
pub mod off;
mod record;
mod request;
mod resolve;
mod spec;
pub mod supervisor;
pub mod supervisor_handle;

pub use self::agent_call::AgentCall;
pub use self::call_token::CallToken;
pub use self::finish::count_denials;
pub use self::inline::{Recorder, Turn};
pub use self::request::{RunRequest, Spawned, Target};
pub use self::spec::RunSpec;
pub use crate::store::POLL_INTERVAL;
