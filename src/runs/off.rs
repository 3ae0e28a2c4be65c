//! What `relay off` means for process runs.

use std::time::Duration;

use anyhow::Result;
use tokio::time::{sleep, timeout};

use super::POLL_INTERVAL;
use crate::backend::WorkerConfig;
use crate::config::off::Off;
use crate::config::{Backend, CliModel, Config};
use crate::error::UserError;
use crate::store::{Ending, Run, Status, Store};
use crate::types::RunId;

const TIME_TO_STOP: Duration = Duration::from_secs(20);

/// Cuts a chain to Claude's own models, and gives a note if any other was in it. Fails if none is left.
pub fn keep_on_claude(
    chain: &mut Vec<String>,
    off: &Off,
    config: &Config,
) -> Result<Option<String>, UserError> {
    let is_other = |name: &mut String| {
        !config
            .choice(name)
            .is_ok_and(|choice| choice.is_claudes_own())
    };
    let left_out = chain
        .extract_if(.., is_other)
        .collect::<Vec<_>>()
        .join(" or ");
    if chain.is_empty() {
        return Err(off.refusal(&left_out));
    }
    Ok((!left_out.is_empty()).then(|| format!("nothing goes to {left_out}, because {off}")))
}

/// Resolves once the run has to be stopped from outside.
pub(super) async fn turned_off(store: &Store, id: &RunId) -> Ending {
    loop {
        if let Some(off) = store
            .run(id)
            .ok()
            .and_then(|run| reason_to_stop(store, &run))
        {
            return Ending::because(Status::Cancelled, off.error().to_string());
        }
        sleep(POLL_INTERVAL).await;
    }
}

/// Waits for the supervisors that have a CLI to stop, so that nothing is sent after `relay off` has returned.
pub async fn wait_until_stopped(store: &Store) -> Result<()> {
    for run in store
        .live_runs()?
        .iter()
        .filter(|run| reason_to_stop(store, run).is_some())
    {
        let ended = async {
            while store.live_runs()?.iter().any(|live| live.id == run.id) {
                sleep(POLL_INTERVAL / 4).await;
            }
            anyhow::Ok(())
        };
        let is_stuck = UserError::new(format!("{} is still going on {}", run.id, run.model))
            .hint(format!("run `relay cancel {}`", run.id));
        timeout(TIME_TO_STOP, ended).await.map_err(|_| is_stuck)??;
    }
    Ok(())
}

/// The gateway refuses an endpoint's next request, but it never sees those of Codex and Gemini.
fn reason_to_stop(store: &Store, run: &Run) -> Option<Off> {
    CliModel::named(&run.model).filter(|login| login.backend != Backend::Claude)?;
    Off::at(WorkerConfig::of_run(store, run).ok()?.folder())
}
