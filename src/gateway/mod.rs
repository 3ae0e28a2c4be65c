//! The gateway: takes Claude Code's Messages requests and has an endpoint answer them.

mod active_runs;
mod budget;

mod config_cache;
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

use self::active_runs::ActiveRuns;
pub use self::budget::BudgetChecker;
use self::config_cache::ConfigCache;
pub use self::exchange::Exchange;
use self::queue::Queues;
use self::quirks::KnownQuirks;
use self::secrets::SharedScreen;
pub use self::secrets::{Screen, check_folder};
pub use self::server::{AGENT_HEADER, Address, OPTIONS_HEADER, Server, behind_token, new_token};
pub use self::upstream::{Listed, Upstream};
use crate::config::{Config, Tools};

use crate::routing::RouteOptions;
use crate::secrets::Secrets;
use crate::store::RunEvent;
use crate::types::Usage;
use crate::wire::ApiError;

/// The most bytes in a request, and in an answer.
const MAX_BODY: usize = 64_000_000;

/// The state that all requests through one gateway share.
#[derive(Default)]
pub struct Gateway {
    config: ConfigCache,
    runs: ActiveRuns,
    secrets: Arc<Secrets>,
    /// The config whose keys are among the secrets.
    keys_read_for: tokio::sync::Mutex<Weak<Config>>,
    /// The screen for the callers of `relay gateway`, whose requests belong to no run.
    common_screen: OnceLock<SharedScreen>,
    upstream: Upstream,
    queues: Queues,
    budgets: BudgetChecker,
    quirks: KnownQuirks,
    /// Notified as each request ends.
    activity: Arc<tokio::sync::Notify>,
    observer: Option<Box<dyn Fn(Observation) + Send + Sync>>,
}

/// The agent behind a request, as the request's headers describe it.
#[derive(Debug, Default)]
pub struct Caller {
    /// The id of an inline agent, a process run or an ask. Requests with one id are one run.
    pub agent: Option<String>,
    pub options: RouteOptions,
    /// The only tools that the agent may call.
    pub tools: Option<Tools>,
    /// What the mod knows of an inline run, which is passed on to the observer.
    pub details: Option<String>,
}

/// An event with the agent that it is about, for the observer that keeps the record.
#[derive(Debug)]
pub struct Observation {
    pub agent: Option<String>,
    pub event: GatewayEvent,
}

/// Something that happened to a request, and belongs in its run's record.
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
    /// What the request is waiting for, as in [`crate::store::Run::waiting_for`]. It is `None`
    /// when the request goes on.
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

    pub fn config(&self) -> &ConfigCache {
        &self.config
    }

    pub fn runs(&self) -> &ActiveRuns {
        &self.runs
    }

    pub fn budgets(&self) -> &BudgetChecker {
        &self.budgets
    }

    /// Takes up a Messages request.
    pub fn accept(self: &Arc<Self>, request: Bytes, caller: Caller) -> Result<Exchange, ApiError> {
        Exchange::new(Arc::clone(self), request, caller)
    }
}
