//! The Agent Client Protocol, with relay as the client.
//!
//! The driver knows only the protocol. What an agent does in its own way is its [`Quirks`].

mod driver;
mod messages;
mod options;

use agent_client_protocol_schema::v1::{ContentChunk, ToolCall, ToolCallUpdate};
use serde_json::Value;

pub use self::driver::{AcpDriver, TurnSetup};
pub use self::messages::{REQUEST_PERMISSION, text_of};
use super::lines::Malformed;
use super::rpc::RpcError;
use super::{Denial, Failure};
use crate::permissions::{Access, Decision};

/// What the protocol leaves to each agent.
pub trait Quirks: Send {
    /// Gives a call's tool and input, as Claude Code would name them.
    fn describe(&self, call: &ToolCall) -> (String, Value);

    /// Gives the access's decision for the call's kind of action.
    fn decision(&self, access: &Access, call: &ToolCall) -> Result<Decision, Malformed>;

    /// Gives the denial, if a call failed because the agent itself refused it.
    fn denial(&self, access: &Access, failed: &ToolCallUpdate) -> Option<Denial>;

    /// Whether this piece of text begins the answer again.
    fn restarts_answer(&self, chunk: &ContentChunk) -> bool;

    /// Gives the failure, if this thought only says that a request to the model is being retried.
    fn retry_in_thought(&self, thought: &str) -> Option<Failure>;

    /// Gives the failure, if this line of plain text means that the turn cannot go on.
    fn failure_in_text(&self, line: &str) -> Option<Failure>;

    /// Classifies the error with which the agent answered a request.
    fn failure(&self, error: RpcError) -> Failure;
}
