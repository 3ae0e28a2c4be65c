//! The gateway: takes Claude Code's Messages requests and has an endpoint answer them.

mod budget;
mod catalog;
mod cooldown;
mod course;
mod events;
mod exchange;
mod failure;
mod learned;
mod memory;
mod queue;
mod secrets;
mod server;
mod stream;
mod upstream;
mod window;

use std::sync::{Arc, Mutex, MutexGuard, OnceLock, Weak};

use axum::body::Bytes;

pub use self::budget::{Ledger, ProjectBudget};
pub use self::catalog::Catalog;
pub use self::cooldown::Cooldown;
pub use self::course::Terms;
pub use self::exchange::Exchange;
pub use self::failure::{WHEN_DOWN, WHEN_SPENT};
use self::learned::Learned;
use self::queue::Queues;
use self::secrets::SharedScreen;
pub use self::secrets::{Screen, check_folder};
pub use self::server::{AGENT_HEADER, Address, Server, TERMS_HEADER, behind_token, new_token};
pub use self::upstream::{Listed, Upstream};
use crate::config::{Config, Tools};
use crate::secrets::Secrets;
use crate::store::RunEvent;
use crate::wire::{ApiError, Usage};

/// The largest request, and the largest answer.
const MAX_BODY: usize = 64_000_000;

#[derive(Default)]
pub struct Gateway {
    catalog: Mutex<Catalog>,
    secrets: Arc<Secrets>,
    /// The config whose keys are among the secrets.
    keys_read_for: tokio::sync::Mutex<Weak<Config>>,
    /// For the callers of `relay gateway`, whose requests belong to no run.
    common_screen: OnceLock<SharedScreen>,
    upstream: Upstream,
    queues: Queues,
    ledger: Ledger,
    learned: Learned,
    activity: Arc<tokio::sync::Notify>,
    observer: Option<Box<dyn Fn(Observation) + Send + Sync>>,
}

/// What a request's headers say about the agent behind it.
#[derive(Debug, Default)]
pub struct Caller {
    pub agent: Option<String>,
    pub terms: Terms,
    pub tools: Option<Tools>,
    /// For the observer.
    pub details: Option<String>,
}

/// For whoever keeps the record.
#[derive(Debug)]
pub struct Observation {
    pub agent: Option<String>,
    pub seen: Seen,
}

#[derive(Debug)]
pub enum Seen {
    /// An inline run's first request, with its `x-relay-run` and its task, both masked.
    Start {
        model: String,
        details: String,
        task: String,
    },
    Used {
        model: String,
        usage: Usage,
    },
    Event(RunEvent),
}

fn locked<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().expect("no panic holds this lock")
}

impl Gateway {
    pub fn observed_by(observer: impl Fn(Observation) + Send + Sync + 'static) -> Self {
        Self { observer: Some(Box::new(observer)), ..Self::default() }
    }

    pub fn ledger(&self) -> &Ledger {
        &self.ledger
    }

    pub fn catalog(&self) -> MutexGuard<'_, Catalog> {
        locked(&self.catalog)
    }

    /// Takes up a Messages request.
    pub fn accept(self: &Arc<Self>, request: Bytes, caller: Caller) -> Result<Exchange, ApiError> {
        Exchange::new(Arc::clone(self), request, caller)
    }
}
