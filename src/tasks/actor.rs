//! Who is acting on the board.

/// relay works this out; nobody states their own.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Actor {
    Person,
    /// A model in a session of the person's own, by a name that lasts as long as that session.
    Lead(String),
    /// A process run's worker, by its session, which outlasts the run.
    Worker(String),
}
