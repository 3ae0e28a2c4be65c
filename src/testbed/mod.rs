//! The real CLIs against scripted models: shared by the demo, `relay doctor`, the tests and the benchmarks.

mod gemini;
mod openai;
mod pinned;
mod rehearsal;
mod scratch;
mod script;
mod stand_in;

pub use self::pinned::{Pinned, pinned_claude};
pub use self::rehearsal::Rehearsal;
pub use self::scratch::Scratch;
pub use self::script::{Reply, Request, text, tool};
pub use self::stand_in::StandIn;
