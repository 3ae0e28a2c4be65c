//! The process that takes a flow's steps until someone is needed.
//!
//! Each step can be taken again after a crash.

use std::time::{Duration, SystemTime};

use anyhow::Result;
use tracing::Instrument;

use super::check;
use super::closing::close;
use super::machine::Event;
use super::saved::FlowWriter;
use super::stage_models::{Candidate, Executor};
use super::stage_run::{self, News};
use super::state::{Flow, Stage};
use crate::caller::Caller;
use crate::config::Config;
use crate::os::deadline::Clock;
use crate::os::process;
use crate::runs::RunSpec;
use crate::runs::supervisor_handle::SupervisorHandle;
use crate::store::{Run, Store};

/// The hidden subcommand of `relay flow` that calls [`run`].
pub const SUBCOMMAND: &str = "drive-by-itself";

/// The longest that a suspension goes unsaved once the process runs again.
const SUSPENSION_INTERVAL: Duration = Duration::from_secs(1);

/// Takes the flow's steps. The stdin of this process is the flow's lock.
pub async fn run(store: &Store, id: &str) -> Result<()> {
    let span = tracing::info_span!("runner", flow = %id);
    let outcome = run_until_signal(store, id).instrument(span.clone()).await;
    if let Err(error) = &outcome {
        // Nobody reads the stderr of this process.
        tracing::warn!(parent: &span, "The flow's runner has failed: {error:#}");
    }
    outcome
}

async fn run_until_signal(store: &Store, id: &str) -> Result<()> {
    // Ctrl-C is to reach only the command, which pauses the flow in good order.
    if let Err(error) = rustix::process::setsid() {
        tracing::warn!("The flow's runner cannot leave the terminal's session: {error}");
    }
    let mut runner = Runner {
        store,
        flow: FlowWriter::new(Flow::load(store, id)?),
    };
    let signal = process::stop_signal()?;
    tokio::select! {
        outcome = runner.take_steps() => return outcome,
        _ = signal => tracing::info!("A signal has stopped the flow's runner."),
    }
    if runner.flow.stage == Stage::Verify {
        process::end_orphans().await;
    }
    Ok(())
}

struct Runner<'a> {
    store: &'a Store,

    flow: FlowWriter,
}

impl Runner<'_> {
    async fn take_steps(&mut self) -> Result<()> {
        while self.flow.can_go_on() {
            if let Err(error) = self.step().await {
                self.flow.apply(Event::Stopped(format!("{error:#}")))?;
            }
            self.flow.save(self.store)?;
        }
        Ok(())
    }

    async fn step(&mut self) -> Result<()> {
        let stage = self.flow.stage;
        if stage != Stage::Finish {
            self.flow.repository.make(stage == Stage::Setup)?;
        }
        let event = match (stage, self.flow.executor()) {
            (Stage::Setup, _) => Event::WorktreeMade,
            (Stage::Verify, _) => self.verify().await?,
            (Stage::Finish, _) => self.finish()?,
            (_, Some(Executor::Host)) => self.commit_hosts_work()?,
            (_, Some(Executor::Models(chain))) if self.flow.run().is_some() => {
                self.watch_run(&chain).await?
            }
            (_, Some(Executor::Models(chain))) => return self.start_run(&chain).await,
            (_, None) => unreachable!("no other stage can go on"),
        };
        Ok(self.flow.apply(event)?)
    }

    async fn start_run(&mut self, chain: &[Candidate]) -> Result<()> {
        let request = stage_run::request(&self.flow, chain, self.store)?;
        let worktree = &self.flow.repository.worktree;
        let config = Config::load()?;
        // The request's permissions are fixed, so no model has a say in them.
        let spec = RunSpec::new(request, &Caller::Person, &config, self.store, worktree)?;
        let (run, mut supervisor) = SupervisorHandle::start(&spec).await?;
        let now = SystemTime::now();
        self.flow.apply(Event::RunStarted { run, now })?;
        // Until the supervisor is let go, a crash cancels the run. So no run goes on that the
        // saved flow does not know of.
        self.flow.save(self.store)?;
        supervisor.let_go().await;
        Ok(())
    }

    /// Passes on what the stage's run reports, until it has ended or is near its time limit.
    async fn watch_run(&mut self, chain: &[Candidate]) -> Result<Event> {
        let mut clock = Clock::start();
        loop {
            let waiting = self
                .store
                .wait_until(|store| stage_run::news(&self.flow, store));
            let deadline = clock.elapsed() + SUSPENSION_INTERVAL;
            let news = clock.timeout_at(deadline, waiting).await;
            if clock.was_suspended() {
                // The time limit may now be further off, so the news is read again.
                self.flow.apply(Event::Suspended(clock.suspended()))?;
                self.flow.save(self.store)?;
                clock = Clock::start();
                continue;
            }
            let Ok(news) = news else { continue };
            match news? {
                News::Report { number, note } => {
                    self.flow.apply(Event::RunReported { number, note })?;
                    self.flow.save(self.store)?;
                }
                News::Ended(run) => return self.collect_run(&run, chain),
                News::Lost => return Ok(Event::RunLost),
                News::TimeLimitNear => return Ok(Event::TimeLimitNear),
            }
        }
    }

    /// Reads how a run has ended. An implementer's work is committed, finished or not.
    fn collect_run(&self, run: &Run, chain: &[Candidate]) -> Result<Event> {
        let mut ended = stage_run::read_ending(run, chain, self.store)?;
        if self.flow.stage == Stage::Implement {
            let cut_short = ended.answer.is_err().then(|| run.status.to_string());
            let repository = &self.flow.repository;
            repository.checkpoint(&self.flow.commit_subject(cut_short.as_deref()))?;
            ended.is_diff_empty = repository.is_diff_empty();
        }
        Ok(Event::RunEnded(ended))
    }

    fn commit_hosts_work(&self) -> Result<Event> {
        let repository = &self.flow.repository;
        repository.checkpoint(&self.flow.commit_subject(None))?;
        let is_diff_empty = repository.is_diff_empty();
        Ok(Event::HostsWorkCommitted { is_diff_empty })
    }

    async fn verify(&mut self) -> Result<Event> {
        // It is read anew, so that a rule that the user has just removed no longer allows the
        // check.
        let config = Config::load()?;
        let Some(permissions) = check::permissions_for(&self.flow, &config)? else {
            return Ok(Event::CheckNeedsApproval);
        };
        self.prepare_worktree_for_check()?;
        let verification = check::verify(&self.flow, &permissions, &config).await?;
        for note in check::notes_on(&verification, &self.flow, &permissions) {
            self.flow.note(note)?;
        }
        Ok(Event::Checked(verification))
    }

    fn prepare_worktree_for_check(&mut self) -> Result<()> {
        let flow = &mut self.flow;
        if flow.may_have_check_leftovers {
            if let Some(name) = flow.repository.set_aside()? {
                flow.note(format!(
                    "what was uncommitted after the interrupted check is left out, and kept as \
                     {name}"
                ))?;
            }
            flow.repository.tidy()?;
            flow.apply(Event::CheckLeftoversRemoved)?;
            flow.save(self.store)?;
        }
        // The person may have edited something while the flow waited.
        flow.repository
            .checkpoint("Save changes made before the check")?;
        if let Some(folder) = flow.repository.move_ignored_settings()? {
            flow.note(format!(
                "settings for an agent CLI that git ignores were moved to {}",
                folder.display()
            ))?;
        }
        Ok(())
    }

    fn finish(&mut self) -> Result<Event> {
        let repository = &self.flow.repository;
        repository.commit_edits_by_hand()?;
        if !self.flow.has_checked(&repository.head()?) {
            return Ok(Event::BranchChanged);
        }
        close(&mut self.flow, self.store)?;
        Ok(Event::Finished)
    }
}
