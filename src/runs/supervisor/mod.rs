//! The process in charge of one process run, from its record to the last of its descendants.
//!
//! `start` records the run, `chain` takes it along its models, and `turn` follows one CLI's turn.

mod asks;
mod chain;
mod handoff;
mod output;
mod start;
mod turn;
mod waits;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::time::{sleep, timeout};
use tracing::{Instrument, info_span, warn};

use self::chain::{ChainRunner, Leftovers};
use super::finish::FinishedRun;
use super::supervisor_handle::{self, SupervisorMessage};
use super::{RunSpec, record};
use crate::config::{Config, ModelRef};
use crate::gateway::{Address, Gateway, GatewayEvent, Observation, Server};
use crate::git;
use crate::os::process;
use crate::store::{Ending, Owner, Run, RunEvent, Status, Store};
use crate::tasks::Board;
use crate::types::RunId;

/// The pause between tries to save an ending, and how long they go on.
const SAVE_PAUSE: Duration = Duration::from_secs(1);
const SAVE_TIME_LIMIT: Duration = Duration::from_hours(24);

/// Carries out the [`RunSpec`] on stdin.
pub async fn supervise() -> Result<()> {
    // This puts it out of the terminal's reach. Ctrl-C goes to the command, which cancels the run
    // in good order.
    let _ = rustix::process::setsid();
    let signal = process::stop_signal()?;
    let spec = supervisor_handle::read_spec()?;
    let (sender, observations) = unbounded_channel();
    let gateway = Gateway::observed_by(move |observation| drop(sender.send(observation)));
    match Supervisor::start(spec, Arc::new(gateway)).await {
        Ok(supervisor) => {
            let span = info_span!("supervisor", run = %supervisor.run);
            supervisor
                .carry_out(observations, signal)
                .instrument(span)
                .await;
        }
        Err(error) => {
            tracing::info!("a run was refused: {error:#}");
            supervisor_handle::tell(&SupervisorMessage::Refused(format!("{error:#}")));
        }
    }
    Ok(())
}

/// A run that has been recorded, with all that stays the same while it goes on.
struct Supervisor {
    run: RunId,
    spec: RunSpec,
    chain: Vec<ModelRef>,
    store: Store,
    config: Arc<Config>,
    gateway: Arc<Gateway>,
    /// Where the worker reaches a gateway: this one, or that of the run above.
    address: Address,
    _server: Option<Server>,
    _owner: Owner,
}

impl Supervisor {
    async fn carry_out(
        self,
        mut observations: UnboundedReceiver<Observation>,
        signal: impl Future<Output = &'static str>,
    ) {
        self.announce();
        let mut runner = ChainRunner::new(&self);
        let outcome = tokio::select! {
            ending = self.work(&mut runner) => {
                ending.map_err(|error| Ending::because(Status::Failed, format!("{error:#}")))
            }
            stop = self.stop_request(signal) => Err(stop),
            never = asks::triage_those_of_other_processes(&self) => match never {},
            never = self.record_all(&mut observations) => match never {},
        };
        let mut leftovers = runner.into_leftovers();
        let ending = outcome.unwrap_or_else(|cut_short| Ending {
            result: leftovers.output.text(),
            ..cut_short
        });

        self.gateway.runs().stop(&self.run);
        if let Some(process) = leftovers.process.take()
            && let Err(error) = process.stop().await
        {
            self.note(format!("the worker could not be stopped: {error:#}"));
        }
        while let Ok(observation) = observations.try_recv() {
            self.record(observation);
        }
        self.finish(ending, leftovers).await;
        self.store.tidy();
    }

    fn announce(&self) {
        tracing::info!(
            "the run starts on {}",
            self.spec.worker.chain.join(", then ")
        );
        for text in &self.spec.notes {
            self.note(text.clone());
        }
        supervisor_handle::tell(&SupervisorMessage::Started {
            run: self.run.clone(),
        });
    }

    async fn work(&self, runner: &mut ChainRunner<'_>) -> Result<Ending> {
        self.wait_for_room().await?;
        if let Some(earlier) = self.wait_for_earlier_turns().await? {
            runner.continue_after(&earlier)?;
        }
        runner.follow(&self.chain).await
    }

    async fn record_all(&self, observations: &mut UnboundedReceiver<Observation>) -> ! {
        while let Some(observation) = observations.recv().await {
            self.record(observation);
        }
        unreachable!("the gateway holds the sender")
    }

    /// Saves what the gateway saw, of this run or of one under it. A lost event is no reason to
    /// stop the work.
    fn record(&self, observation: Observation) {
        let run = observation.agent.map(RunId::new);
        let outcome = match (observation.event, &run) {
            (GatewayEvent::Used { model, usage }, _) => {
                // The budget checker keeps a count that cannot be saved.
                self.gateway.budgets().add(run.as_ref(), model, usage);
                self.gateway.budgets().save(&self.store)
            }
            (GatewayEvent::Event(event), Some(run)) => record::save_event(&self.store, run, &event),
            (GatewayEvent::Waiting(reason), Some(run)) => {
                record::save_waiting(&self.store, run, reason.as_deref());
                Ok(())
            }
            (GatewayEvent::Start { .. }, _) | (_, None) => Ok(()),
        };
        if let Err(error) = outcome {
            warn!("what the gateway saw cannot be saved: {error:#}");
        }
    }

    /// Clears up after the worker, which has stopped, and saves the ending.
    async fn finish(&self, mut ending: Ending, leftovers: Leftovers) {
        self.clean_up_after_backends(leftovers.worker.folder());
        // A CLI on its own login has no gateway to do either of these.
        let secrets = self.gateway.secrets();
        let restored = secrets.current_mask().restored(&ending.result);
        ending.result = secrets.key_mask().redact(&restored);

        let mut events = leftovers.output.last_events();
        if let Some(text) = leftovers.remove_untouched_worktree() {
            events.push(RunEvent::Note { text });
        }
        let finished = FinishedRun {
            id: self.run.clone(),
            reported: ending,
            denied: leftovers.output.denied(),
            unsaved_events: events,
        };
        self.save(&finished).await;
        if let Err(error) = self.gateway.budgets().save(&self.store) {
            warn!("the run's last usage cannot be saved: {error:#}");
        }
        self.move_claimed_task_on();
    }

    /// Another run in the project may still need what was put in the folder for its CLI.
    fn clean_up_after_backends(&self, folder: &Path) {
        let project = git::project_of(&self.spec.worker.cwd);
        let is_beside = |run: &Run| run.id != self.run && Path::new(&run.project) == project;
        if self
            .store
            .live_runs()
            .is_ok_and(|live| !live.iter().any(is_beside))
        {
            for model in &self.chain {
                model.backend().spec().clean_up(folder);
            }
        }
    }

    /// On a full disk, this process is all that holds the result of a detached run.
    async fn save(&self, finished: &FinishedRun) {
        let Err(error) = finished.save(&self.store) else {
            return supervisor_handle::tell(&SupervisorMessage::Changed);
        };
        warn!("the run's ending cannot be saved yet: {error:#}");
        supervisor_handle::tell(&SupervisorMessage::Unsaved {
            ending: finished.ending(&self.store),
            error: format!("{error:#}"),
        });
        let Ok(signal) = process::stop_signal() else {
            return;
        };
        let saved = async {
            while finished.save(&self.store).is_err() {
                sleep(SAVE_PAUSE).await;
            }
        };
        tokio::select! {
            _ = timeout(SAVE_TIME_LIMIT, saved) => {}
            _ = signal => {}
        }
    }

    /// If this fails, whoever opens the board next moves the task on.
    fn move_claimed_task_on(&self) {
        let Some((task, _)) = &self.spec.claim else {
            return;
        };
        let project = git::project_of(&self.spec.worker.cwd);
        if let Err(error) = Board::settle_project(&self.store, &project) {
            warn!("{task} cannot be moved on yet: {error:#}");
        }
    }

    /// Tells the caller something. A note that cannot be saved is no reason to stop the work.
    fn note(&self, text: String) {
        tracing::info!("{text}");
        if let Err(error) = self.store.add_event(&self.run, &RunEvent::Note { text }) {
            warn!("a note cannot be saved: {error:#}");
        }
    }
}
