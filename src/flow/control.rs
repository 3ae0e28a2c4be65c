//! What a command or a tool can do to a flow. Input that is refused changes nothing.

use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use strum::VariantNames;
use tokio::time::timeout;

use super::closing::close;
use super::host::Host;
use super::lock::{HeldLock, Lock};
use super::machine::{Event, Submission};
use super::options::Options;
use super::repository::Repository;
use super::saved::FlowWriter;
use super::stage_models::Resolver;
use super::state::{Flow, PauseReason, Stage};
use crate::caller::Caller;
use crate::config::{Config, ProjectConfig, ProjectNotes};
use crate::error::UserError;
use crate::secrets;
use crate::store::{self, Store};

const MAX_TEXT_BYTES: usize = 200_000;
const TIME_TO_STOP: Duration = Duration::from_secs(30);

/// The operations on flows, for one caller.
pub struct Control<'a> {
    /// It is borrowed mutably so that an operation can move between threads.
    pub store: &'a mut Store,
    pub config: &'a Config,
    pub caller: &'a Caller,
    /// The caller, if it can be a flow's host.
    pub host: Option<Host>,
    pub cwd: &'a Path,
}

/// The input of `continue`.
#[derive(Debug, Default)]
pub struct Input {
    pub text: Option<String>,
    /// A check that the person has allowed.
    pub allowed_check: Option<String>,
}

/// The outcome of `continue`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Resumed {
    /// The flow has taken the input, and goes on if it can.
    Accepted,
    AlreadyRunning,
}

/// The user's decision on a run that is nearing its time limit.
#[derive(Debug, Clone, Copy, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "kebab-case")]
pub(super) enum TimeLimitAnswer {
    ContinueLive,
    InterruptAndResume,
    Stop,
}

impl Control<'_> {
    /// Starts a flow, and gives its id. `time_limit` takes the place of the config's.
    pub async fn start(
        &mut self,
        goal: &str,
        options: &Options,
        time_limit: Option<Duration>,
    ) -> Result<String> {
        self.refuse_worker()?;
        let goal = self
            .clean_text(goal)?
            .ok_or_else(|| UserError::new("the goal is empty").hint("say what is to be done"))?;
        let flow = FlowWriter::new(self.new_flow(goal, options, time_limit).await?);

        let lock = self.seize_lock(&flow.id).await?;
        flow.save(self.store)?;
        lock.hand_to_runner(&flow.id)?;
        Ok(flow.id.clone())
    }

    async fn new_flow(
        &mut self,
        goal: String,
        options: &Options,
        time_limit: Option<Duration>,
    ) -> Result<Flow> {
        let mut project_notes = ProjectNotes::default();
        let project = ProjectConfig::find(self.cwd, self.config)?;
        let settings = self.config.flow_in(project.as_ref(), &mut project_notes);
        let max_fix_rounds = options
            .relay_max_fix_rounds
            .unwrap_or(settings.fix_rounds());
        if !(1..=3).contains(&max_fix_rounds) {
            let problem = format!("a flow cannot have {max_fix_rounds} fix rounds");
            return Err(UserError::new(problem).hint("give 1 to 3").into());
        }
        let id = Store::new_flow_id();
        let repository = Repository::choose(self.cwd, &id, &goal, options.branch.as_deref())?;
        let resolver = Resolver {
            goal: &goal,
            options,
            settings: &settings,
            config: self.config,
            host: self.host.as_ref(),
            cwd: self.cwd,
        };
        let (models, notes_on_models) = resolver.resolve(&mut project_notes).await?;

        let mut notes = repository.notes_at_start();
        notes.extend(project_notes.lines());
        notes.extend(notes_on_models);
        Ok(Flow {
            id,
            goal,
            host: self.host.clone(),
            models,
            max_fix_rounds,
            time_limit: time_limit.unwrap_or(settings.time_limit()),
            repository,
            notes,
            ..Flow::default()
        })
    }

    /// Gives a flow its input, and lets it go on.
    pub async fn resume(&mut self, id: &str, input: Input) -> Result<Resumed> {
        self.refuse_worker()?;
        let text = self.clean_text(&input.text.unwrap_or_default())?;
        let lock = Lock::of(self.store, id);
        let Some(lock) = lock.take().await? else {
            if text.is_none() && input.allowed_check.is_none() {
                return Ok(Resumed::AlreadyRunning);
            }
            let busy = UserError::new(format!("{id} is running, and waits for no input"));
            return Err(busy.hint("continue it with none, to follow it").into());
        };
        let mut flow = FlowWriter::new(Flow::load(self.store, id)?);

        if flow.pause == Some(PauseReason::TimeLimit) {
            match self.time_limit_answer(&flow, text.as_deref())? {
                None => return Ok(Resumed::Accepted),
                Some(TimeLimitAnswer::ContinueLive) => {
                    let now = SystemTime::now();
                    flow.apply(Event::TimeExtended { now })?;
                }
                Some(TimeLimitAnswer::InterruptAndResume) => self.cancel_run(&flow).await?,
                Some(TimeLimitAnswer::Stop) => {
                    self.stop(flow, "it was stopped at its time limit").await?;
                    return Ok(Resumed::Accepted);
                }
            }
        } else if let Some(text) = text {
            flow.apply(Event::Received(Submission {
                text,
                host: self.host.clone(),
                is_from_person: self.caller.is_person(),
            }))?;
        } else if let Some(command) = input.allowed_check {
            flow.apply(Event::CheckAllowed(command))?;
        } else if flow.stage == Stage::Findings {
            flow.repository.commit_edits_by_hand()?;
            if !flow.has_checked(&flow.repository.head()?) {
                flow.apply(Event::BranchChanged)?;
            }
        }

        let is_run_live = has_live_run(self.store, &flow)?;
        flow.apply(Event::Continued { is_run_live })?;
        flow.save(self.store)?;
        if flow.can_go_on() {
            lock.hand_to_runner(id)?;
        }
        Ok(Resumed::Accepted)
    }

    /// Lets a flow run the check that the person has just been shown.
    pub async fn allow_check(&mut self, flow: &Flow) -> Result<()> {
        let input = Input {
            text: None,
            allowed_check: Some(flow.check_command().into()),
        };
        self.resume(&flow.id, input).await?;
        Ok(())
    }

    /// `None` if the user has yet to decide. A run that has ended needs no decision.
    fn time_limit_answer(
        &self,
        flow: &Flow,
        text: Option<&str>,
    ) -> Result<Option<TimeLimitAnswer>> {
        let Some(text) = text else {
            let has_ended = !has_live_run(self.store, flow)?;
            return Ok(has_ended.then_some(TimeLimitAnswer::ContinueLive));
        };
        let answer = text.parse().map_err(|_| {
            let answers = TimeLimitAnswer::VARIANTS.join(", ");
            UserError::new("that is no decision").hint(format!("give one of {answers}"))
        })?;
        Ok(Some(answer))
    }

    /// Stops the work where it is, so that `continue` can go on with it.
    pub async fn pause(&mut self, id: &str) -> Result<()> {
        let _lock = self.seize_lock(id).await?;
        let flow = FlowWriter::new(Flow::load(self.store, id)?);
        if flow.can_go_on() {
            self.stop(flow, "it was interrupted").await?;
        }
        Ok(())
    }

    /// Ends a flow, and keeps what was done on its branch.
    pub async fn abort(&mut self, id: &str) -> Result<()> {
        self.refuse_worker()?;
        let _lock = self.seize_lock(id).await?;
        let mut flow = FlowWriter::new(Flow::load(self.store, id)?);
        if flow.stage.has_ended() {
            return Ok(());
        }
        self.cancel_run(&flow).await?;
        if let Err(error) = commit_and_close(&mut flow, self.store) {
            flow.note(format!(
                "not all of its work is on the branch, so its worktree is left as it is: {error:#}"
            ))?;
        }
        flow.apply(Event::Aborted)?;
        flow.save(self.store)
    }

    async fn seize_lock(&mut self, id: &str) -> Result<HeldLock> {
        let lock = Lock::of(self.store, id);
        lock.seize().await
    }

    /// Ends the stage's run, commits its work, and saves the flow as stopped.
    async fn stop(&mut self, mut flow: FlowWriter, reason: &str) -> Result<()> {
        self.cancel_run(&flow).await?;
        if flow.stage == Stage::Implement && flow.run().is_some() {
            let subject = flow.commit_subject(Some("stopped"));
            flow.repository.checkpoint(&subject)?;
        }
        if flow.may_have_check_leftovers {
            flow.repository.tidy()?;
            flow.apply(Event::CheckLeftoversRemoved)?;
        }
        flow.apply(Event::Stopped(reason.into()))?;
        flow.save(self.store)
    }

    /// Cancels the stage's run, if it has one, and waits for that to end.
    async fn cancel_run(&mut self, flow: &Flow) -> Result<()> {
        let Some(run) = flow.run() else {
            return Ok(());
        };
        self.store.ask_to_cancel(&run.id)?;
        let ended = store::wait_until(&mut *self.store, |store| {
            Ok((!has_live_run(store, flow)?).then_some(()))
        });
        timeout(TIME_TO_STOP, ended)
            .await
            .map_err(|_| UserError::new(format!("{} does not stop", run.id)).hint("try again"))?
    }

    fn refuse_worker(&self) -> Result<(), UserError> {
        if let Caller::Worker(_) = self.caller {
            return Err(UserError::new("a worker cannot run a flow").hint("do the task yourself"));
        }
        Ok(())
    }

    /// The text as it is stored: trimmed and masked. `None` if it is blank.
    fn clean_text(&self, text: &str) -> Result<Option<String>, UserError> {
        if text.len() > MAX_TEXT_BYTES {
            return Err(UserError::new("the text is over the limit of 200 KB")
                .hint("commit the bulk as a file, and name it"));
        }
        let text = text.trim();
        Ok((!text.is_empty()).then(|| secrets::mask_for_keys(self.config).redact(text)))
    }
}

/// What the person allows by letting a flow run `command` as its check, in the words that they are
/// shown.
pub fn allowing(flow: &Flow, command: &str) -> String {
    format!(
        "let {} run this on its branch, outside any sandbox:\n  {command}",
        flow.id
    )
}

fn has_live_run(store: &Store, flow: &Flow) -> Result<bool> {
    let Some(run) = flow.run() else {
        return Ok(false);
    };
    let run = store.find_run(&run.id)?;
    Ok(run.is_some_and(|run| !run.status.has_ended()))
}

fn commit_and_close(flow: &mut FlowWriter, store: &Store) -> Result<()> {
    if flow.repository.exists() && !flow.may_have_check_leftovers {
        let subject = flow.commit_subject(Some("aborted"));
        flow.repository.checkpoint(&subject)?;
    }
    close(flow, store)
}
