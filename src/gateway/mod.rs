//! The gateway: takes Claude Code's Messages requests and has an endpoint answer them.

mod budget;
mod catalog;

mod events;
mod exchange;
mod failure;
mod memory;
mod queue;
mod quirks;
mod run_state;
mod secrets;
mod server;
mod stream;
mod upstream;
mod window;

use std::sync::{Arc, Mutex, MutexGuard, OnceLock, Weak};

use axum::body::Bytes;

pub use self::budget::BudgetChecker;
pub use self::catalog::Catalog;

pub use self::exchange::Exchange;

use self::queue::Queues;
use self::quirks::KnownQuirks;

use self::secrets::SharedScreen;
pub use self::secrets::{Screen, check_folder};
pub use self::server::{AGENT_HEADER, Address, OPTIONS_HEADER, Server, behind_token, new_token};
pub use self::upstream::{Listed, Upstream};
use crate::config::{Config, Tools};
pub use crate::routing::fallback::{Cooldown, WHEN_DOWN, WHEN_SPENT};
pub use crate::routing::{ProjectBudget, RouteOptions};
use crate::secrets::Secrets;
use crate::store::RunEvent;
use crate::types::Usage;
use crate::wire::ApiError;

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
    ledger: BudgetChecker,
    learned: KnownQuirks,
    activity: Arc<tokio::sync::Notify>,
    observer: Option<Box<dyn Fn(Observation) + Send + Sync>>,
}

/// What a request's headers say about the agent behind it.
#[derive(Debug, Default)]
pub struct Caller {
    pub agent: Option<String>,
    pub terms: RouteOptions,
    pub tools: Option<Tools>,
    /// For the observer.
    pub details: Option<String>,
}

/// For whoever keeps the record.
#[derive(Debug)]
pub struct Observation {
    pub agent: Option<String>,
    pub seen: GatewayEvent,
}

#[derive(Debug)]
pub enum GatewayEvent {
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
    /// What the request is waiting for, as in [`crate::store::Run::waiting_for`]. `None` when it goes on.
    Waiting(Option<String>),
}

fn locked<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().expect("no panic holds this lock")
}

impl Gateway {
    pub fn observed_by(observer: impl Fn(Observation) + Send + Sync + 'static) -> Self {
        Self {
            observer: Some(Box::new(observer)),
            ..Self::default()
        }
    }

    pub fn ledger(&self) -> &BudgetChecker {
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
