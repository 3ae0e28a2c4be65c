//! Scripted endpoints and pinned CLIs for the tests and the benchmarks.

mod gemini;
mod mock_server;
mod openai;
mod other_clis;
mod reply;
mod request;

pub use task_relay::config::Api;
pub use task_relay::demo::messages::{text, tool};
pub use task_relay::demo::{LoopbackServer, Scratch, pinned_claude};

pub use self::mock_server::MockServer;
pub use self::other_clis::{OtherClis, Pinned};
pub use self::reply::Reply;
pub use self::request::Request;
