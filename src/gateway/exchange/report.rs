//! Telling what happens to a request: to its caller, to the run's record and to the log.

use std::mem::DropGuard;

use tracing::{Span, info, info_span, warn};

use super::Exchange;
use crate::gateway::{Caller, GatewayEvent, Observation};
use crate::store::RunEvent;
use crate::wire::ApiError;

impl Caller {
    /// The span that files the log's lines about a request under its run.
    pub(in crate::gateway) fn span(&self) -> Span {
        match self.agent.as_deref() {
            // Only the mod sends details, and an inline agent's id is its run's session.
            Some(session) if self.details.is_some() => info_span!("request", session),
            Some(run) if run.starts_with("run-") => info_span!("request", run),
            agent => info_span!("request", agent),
        }
    }
}

impl Exchange {
    /// Tells the caller, the record and the log.
    pub(super) fn notify(&self, event: RunEvent) {
        info!("{event}");
        self.run_state.state().notes.push(event.to_string());
        self.record(event);
    }

    /// Records an error that no endpoint had a part in.
    pub(super) fn refuse(&self, error: ApiError) -> ApiError {
        warn!("the request was not sent: {}", error.message);
        self.record(RunEvent::RequestFailed {
            message: error.message.clone(),
        });
        error
    }

    /// Shows the run as waiting until `work` has ended or is dropped.
    pub(super) async fn wait<T>(&self, reason: String, work: impl Future<Output = T>) -> T {
        self.observe(GatewayEvent::Waiting(Some(reason)));
        let _waiting = DropGuard::new((), |()| self.observe(GatewayEvent::Waiting(None)));
        work.await
    }

    pub(super) fn record(&self, event: RunEvent) {
        self.observe(GatewayEvent::Event(event));
    }

    pub(super) fn observe(&self, event: GatewayEvent) {
        if let Some(observer) = &self.gateway.observer {
            observer(Observation {
                agent: self.caller.agent.clone(),
                event,
            });
        }
    }
}
