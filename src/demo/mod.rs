//! The real CLIs against scripted models: shared by the demo, `relay doctor`, the tests and the
//! benchmarks.

mod gemini;
mod mock_server;
mod openai;
mod pinned;
mod scenario;
mod scratch;
mod script;

pub use self::mock_server::MockServer;
pub use self::pinned::{Pinned, pinned_claude};
pub use self::scenario::DemoScenario;
pub use self::scratch::Scratch;
pub use self::script::{Reply, Request, text, tool};
