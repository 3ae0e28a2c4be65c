//! What `relay off` means for process runs.

use std::time::Duration;

use anyhow::Result;
use tokio::time::timeout;

use crate::backend::WorkerConfig;
use crate::config::off::Off;
use crate::config::{CliModel, Config};
use crate::error::UserError;
use crate::store::{Run, Store};

const TIME_TO_STOP: Duration = Duration::from_secs(20);

/// Cuts a chain to Claude's own models, and gives a note if any other was in it. Fails if none is
/// left.
pub fn keep_on_claude(
    chain: &mut Vec<String>,
    off: &Off,
    config: &Config,
) -> Result<Option<String>, UserError> {
    let is_claudes = |name: &str| {
        config
            .model_ref(name)
            .is_ok_and(|model| model.is_claudes_own())
    };
    let others: Vec<_> = chain.extract_if(.., |name| !is_claudes(name)).collect();
    let others = others.join(" or ");
    if chain.is_empty() {
        return Err(off.refusal(&others));
    }
    Ok((!others.is_empty()).then(|| format!("nothing goes to {others}, because {off}")))
}

/// Waits for the supervisors that have a CLI to stop, so that nothing is sent after `relay off` has
/// returned.
pub async fn wait_until_stopped(store: &Store) -> Result<()> {
    for run in store.live_runs()? {
        if reason_to_stop(store, &run).is_none() {
            continue;
        }
        timeout(TIME_TO_STOP, store.wait_for_end(&run.id))
            .await
            .map_err(|_| {
                UserError::new(format!("{} is still going on {}", run.id, run.model))
                    .hint(format!("run `relay cancel {}`", run.id))
            })??;
    }
    Ok(())
}

/// Why a live run has to be stopped, if it has to. The gateway refuses an endpoint's next request,
/// but it never sees those of another provider's CLI.
pub(super) fn reason_to_stop(store: &Store, run: &Run) -> Option<Off> {
    if CliModel::named(&run.model)?
        .backend
        .capabilities()
        .is_anthropics
    {
        return None;
    }
    Off::at(WorkerConfig::of_run(store, run).ok()?.folder())
}
