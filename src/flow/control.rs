//! What a command or a tool can do to a flow. Input that is refused changes nothing.

use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use tokio::time::{sleep, timeout};

use super::forms::{Plan, Review, StructuredOutput, Verdict};
use super::lock::Lock;
use super::machine::Event;
use super::repository::Repository;
use super::stage_models::Executor;
use super::state::{Flow, Host, PauseReason, Stage};
use super::target::{Options, StageModelResolver};
use crate::caller::Caller;
use crate::config::{Config, ProjectConfig, ProjectNotes};
use crate::error::UserError;
use crate::runs::POLL_INTERVAL;
use crate::secrets;
use crate::store::Store;
use crate::text::variant_name;

const LONGEST_TEXT: usize = 200_000;
/// What `continue-live` adds, unless the horizon itself is shorter.
const EXTENSION: Duration = Duration::from_secs(30 * 60);
pub(super) const DECISIONS: [&str; 3] = ["continue-live", "interrupt-and-resume", "stop"];

pub struct Control<'a> {
    pub caller: &'a Caller,
    pub host: Option<Host>,
    pub config: &'a Config,
    pub cwd: &'a Path,
}

/// What `continue` is given.
#[derive(Debug, Default)]
pub struct Input {
    pub text: Option<String>,
    /// The verification command that the person has allowed.
    pub allowed: Option<String>,
}

impl Control<'_> {
    /// Gives its id. `horizon` takes the place of the config's.
    pub async fn start(
        &self,
        goal: &str,
        options: &Options,
        horizon: Option<Duration>,
    ) -> Result<String> {
        self.check_caller()?;
        let goal = self
            .admit(goal)?
            .ok_or_else(|| UserError::new("the goal is empty").hint("say what is to be done"))?;
        let mut project_notes = ProjectNotes::default();
        let settings = self.config.flow_in(
            ProjectConfig::find(self.cwd, self.config)?.as_ref(),
            &mut project_notes,
        );
        let max_fix_rounds = options
            .relay_max_fix_rounds
            .unwrap_or(settings.fix_rounds());
        if !(1..=3).contains(&max_fix_rounds) {
            return Err(
                UserError::new(format!("a flow cannot have {max_fix_rounds} fix rounds"))
                    .hint("give 1 to 3")
                    .into(),
            );
        }
        let id = Store::new_flow_id();
        let repository = Repository::choose(self.cwd, &id, &goal, options.branch.as_deref())?;
        let mut notes = repository.notes_at_start();
        let Self { config, cwd, .. } = self;
        let casting = StageModelResolver {
            goal: &goal,
            options,
            settings: &settings,
            config,
            host: self.host.as_ref(),
            cwd,
        };
        let (cast, mut on_cast) = casting.resolve(&mut project_notes).await?;
        notes.extend(project_notes.lines());
        notes.append(&mut on_cast);
        let minutes = settings.timeout_minutes();
        let horizon = horizon.unwrap_or(Duration::from_secs(60 * u64::from(minutes)));
        let flow = Flow {
            id,
            goal,
            host: self.host.clone(),
            cast,
            max_fix_rounds,
            horizon,
            repository,
            notes,
            ..Flow::default()
        };

        let lock = Lock::of(&Store::open()?, &flow.id);
        let held = lock.seize().await?;
        flow.save(&Store::open()?)?;
        held.hand_to_driver(&flow.id)?;
        Ok(flow.id)
    }

    /// Says whether it was going on already.
    pub async fn resume(&self, id: &str, input: Input) -> Result<bool> {
        self.check_caller()?;
        let text = self.admit(&input.text.unwrap_or_default())?;
        let lock = Lock::of(&Store::open()?, id);
        let Some(held) = lock.take().await? else {
            let busy = UserError::new(format!("{id} is running, and waits for no input"))
                .hint("continue it with none, to follow it");
            return if text.is_some() || input.allowed.is_some() {
                Err(busy.into())
            } else {
                Ok(true)
            };
        };
        let mut flow = Flow::load(&Store::open()?, Some(id), self.cwd)?;
        let is_live = |flow: &Flow| -> Result<bool> {
            let run = flow
                .leg
                .run
                .as_ref()
                .map(|run| Store::open()?.find_run(run))
                .transpose()?
                .flatten();
            Ok(run.is_some_and(|run| !run.status.has_ended()))
        };
        match (flow.hold.take(), text.as_deref()) {
            (Some(PauseReason::Horizon), None) if is_live(&flow)? => return Ok(false),
            (Some(PauseReason::Horizon), None | Some("continue-live")) => {
                flow.leg.check_in = Some(SystemTime::now() + EXTENSION.min(flow.horizon));
            }
            (Some(PauseReason::Horizon), Some("interrupt-and-resume")) => stop_run(&flow).await?,
            (Some(PauseReason::Horizon), Some("stop")) => {
                return rest(flow, "it was stopped at its time limit")
                    .await
                    .map(|()| false);
            }
            (Some(PauseReason::Horizon), Some(_)) => {
                return Err(UserError::new("that is no decision")
                    .hint(format!("give one of {}", DECISIONS.join(", ")))
                    .into());
            }
            (_, None) if input.allowed.is_some() => {
                flow.advance(Event::Changed)?;
                flow.plan
                    .iter_mut()
                    .for_each(|plan| plan.verification = input.allowed.clone().unwrap_or_default());
                flow.allowed.extend(input.allowed);
            }
            (_, None) if flow.stage == Stage::Findings && flow.has_changed_since_verified()? => {
                flow.advance(Event::Changed)?
            }
            (_, None) if flow.stage == Stage::Deviation => {
                flow.advance(Event::Guided(String::new()))?
            }
            (_, None) => {}
            (_, Some(text)) => self.take_text(&mut flow, text)?,
        }
        flow.leg.is_excused = flow.leg.run.is_some() && !is_live(&flow)?;
        flow.save(&Store::open()?)?;
        if flow.can_go_on() {
            held.hand_to_driver(id)?;
        }
        Ok(false)
    }

    fn take_text(&self, flow: &mut Flow, text: &str) -> Result<()> {
        let is_hosts = flow.doer() == Some(Executor::Host);
        let by = self
            .host
            .as_ref()
            .map_or("you".into(), |host| format!("{} (host)", host.backend));
        let is_persons_verdict =
            self.caller.is_person() && flow.leg.run.is_none() && text.starts_with('{');
        let event = match flow.stage {
            Stage::Plan if is_hosts => {
                let plan = Plan::read(text)
                    .map_err(|fault| fault.hint("mend it, and hand it in again"))?;
                flow.enter(&by, &variant_name(&plan.complexity), None);
                Event::Planned(plan)
            }
            Stage::Review | Stage::Findings if is_hosts || is_persons_verdict => {
                let review = Review::read(text)
                    .map_err(|fault| fault.hint("mend it, and hand it in again"))?;
                if review.verdict == Verdict::Approve
                    && flow.verification.as_ref().is_some_and(|it| !it.has_passed)
                {
                    let refusal =
                        UserError::new("the verification failed, so this cannot be approved");
                    return Err(refusal
                        .hint("say REVISE, with the cause as a finding")
                        .into());
                }
                flow.enter(&by, &variant_name(&review.verdict), None);
                Event::Reviewed(review)
            }
            Stage::Review | Stage::Findings if Review::read(text).is_ok() => {
                let hint = format!(
                    "ask them to run `relay flow continue {} '<the verdict>'` in their own terminal",
                    flow.id
                );
                return Err(UserError::new("this verdict is the user's to give")
                    .hint(hint)
                    .into());
            }
            Stage::Implement if is_hosts => {
                flow.enter(&by, "done", None);
                flow.writers.extend(
                    self.host
                        .as_ref()
                        .or(flow.host.as_ref())
                        .map(Host::identity),
                );
                (flow.host, flow.report, flow.is_handed_in) =
                    (self.host.clone().or(flow.host.take()), text.into(), true);
                return Ok(());
            }
            Stage::Plan | Stage::Implement | Stage::Review if flow.leg.run.is_none() => {
                flow.guidance.push(format!("The user: {text}"));
                flow.leg
                    .again
                    .iter_mut()
                    .for_each(|(_, words)| *words = format!("{words}\n\nThe user adds: {text}"));
                return Ok(());
            }
            _ => Event::Guided(text.into()),
        };
        Ok(flow
            .advance(event)
            .map_err(|error| error.hint("continue it with no input"))?)
    }

    /// Stops the work where it is, so that `continue` can go on with it.
    pub async fn pause(&self, id: &str) -> Result<()> {
        let lock = Lock::of(&Store::open()?, id);
        let _held = lock.seize().await?;
        let flow = Flow::load(&Store::open()?, Some(id), self.cwd)?;
        if flow.can_go_on() {
            rest(flow, "it was interrupted").await
        } else {
            Ok(())
        }
    }

    /// Ends it, and keeps what was done on its branch.
    pub async fn abort(&self, id: &str) -> Result<()> {
        self.check_caller()?;
        let lock = Lock::of(&Store::open()?, id);
        let _held = lock.seize().await?;
        let mut flow = Flow::load(&Store::open()?, Some(id), self.cwd)?;
        if flow.stage.has_ended() {
            return Ok(());
        }
        stop_run(&flow).await?;
        let (store, has_work) = (
            Store::open()?,
            flow.repository.exists() && !flow.is_verifying,
        );
        let saved = if has_work {
            flow.repository.checkpoint(&flow.subject(" (aborted)"))
        } else {
            Ok(())
        };
        if let Err(error) = saved.and_then(|()| flow.close(&store)) {
            flow.note(format!(
                "not all of its work is on the branch, so its worktree is left as it is: {error:#}"
            ));
        }
        flow.advance(Event::Aborted)?;
        flow.save(&store)
    }

    fn check_caller(&self) -> Result<(), UserError> {
        match self.caller {
            Caller::Worker(_) => {
                Err(UserError::new("a worker cannot run a flow").hint("do the task yourself"))
            }
            _ => Ok(()),
        }
    }

    /// Trimmed and masked, since it is stored; `None` if it is blank.
    fn admit(&self, text: &str) -> Result<Option<String>, UserError> {
        if text.len() > LONGEST_TEXT {
            return Err(UserError::new("the text is over the limit of 200 KB")
                .hint("commit the bulk as a file, and name it"));
        }
        Ok(Some(text.trim())
            .filter(|it| !it.is_empty())
            .map(|it| secrets::mask_for_keys(self.config).redact(it)))
    }
}

/// What allowing a flow to verify with `command` comes to, in the words that the person is shown.
pub fn allowing(flow: &Flow, command: &str) -> String {
    format!(
        "let {} run this on its branch, outside any sandbox:\n  {command}",
        flow.id
    )
}

async fn rest(mut flow: Flow, why: &str) -> Result<()> {
    stop_run(&flow).await?;
    if flow.stage == Stage::Implement && flow.leg.run.is_some() {
        flow.repository.checkpoint(&flow.subject(" (stopped)"))?;
    }
    if std::mem::take(&mut flow.is_verifying) {
        flow.repository.tidy()?;
    }
    flow.hold = Some(PauseReason::Problem(why.into()));
    flow.save(&Store::open()?)
}

async fn stop_run(flow: &Flow) -> Result<()> {
    let Some(run) = &flow.leg.run else {
        return Ok(());
    };
    let store = Store::open()?;
    store.ask_to_cancel(run)?;
    let ended = async move {
        while store
            .find_run(run)?
            .is_some_and(|run| !run.status.has_ended())
        {
            sleep(POLL_INTERVAL / 4).await;
        }
        Ok(())
    };
    timeout(Duration::from_secs(30), ended)
        .await
        .map_err(|_| UserError::new(format!("{run} does not stop")).hint("try again"))?
}
