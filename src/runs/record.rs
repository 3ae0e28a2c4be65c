//! Saving what a gateway saw of a run.

use anyhow::Result;

use crate::store::{RunEvent, Store};
use crate::types::RunId;

/// Saves an event. After a fallback, the run is listed under the model that took over.
pub fn save_event(store: &Store, run: &RunId, event: &RunEvent) -> Result<()> {
    if let RunEvent::FellBack { to, .. } = event {
        store.set_model(run, to)?;
    }
    store.add_event(run, event)
}

/// Says what holds a run up, or that nothing does. Failing to say so is no reason to stop the work.
pub fn save_waiting(store: &Store, run: &RunId, reason: Option<&str>) {
    if let Err(error) = store.set_waiting_for(run, reason) {
        tracing::warn!(%run, "what the run is waiting for cannot be saved: {error:#}");
    }
}
