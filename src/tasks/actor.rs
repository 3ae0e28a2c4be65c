//! Who is acting on the board.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The person or model that acts on the board. relay works this out; nobody states their own.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Actor {
    Person,
    /// A model in a session of the person's own, by a name that lasts as long as that session.
    Lead(String),
    /// A process run's worker, by its session, which outlasts the run.
    Worker(String),
}

impl Actor {
    /// The session, if this is a worker.
    pub(super) fn session(&self) -> Option<&str> {
        match self {
            Self::Worker(session) => Some(session),
            Self::Person | Self::Lead(_) => None,
        }
    }

    /// The session in a name that the store keeps, if it is a worker's.
    pub(super) fn session_in(name: &str) -> Option<&str> {
        name.strip_prefix("worker ")
    }
}

/// The name that the store keeps. No lead can have a worker's, or the person's.
impl fmt::Display for Actor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Person => f.write_str("person"),
            Self::Lead(name) => write!(f, "lead {name}"),
            Self::Worker(session) => write!(f, "worker {session}"),
        }
    }
}
