//! The process that takes a flow's steps until someone is needed. Each step can be taken again after a crash.

use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail};
use tokio::time::sleep;

use super::forms::{Plan, Review, StructuredOutput};
use super::left_out::{self, LeftOut};
use super::machine::Event;
use super::prompts::Role;
use super::stage_models::{Candidate, Executor};
use super::state::{Entry, Flow, PauseReason, Stage};
use super::verify::Leave;

use crate::caller::Caller;
use crate::config::{Backend, Config, Tools};
use crate::os::deadline::Clock;
use crate::os::process;
use crate::permissions::policy::Policy;
use crate::runs::supervisor_handle::SupervisorHandle;
use crate::runs::{POLL_INTERVAL, RunRequest, RunSpec, Target};
use crate::store::{Run, RunEvent, Status, Store};
use crate::text::{one_line, variant_name};
use crate::types::RunId;

/// The hidden subcommand of `relay flow` that runs [`drive`].
pub const DRIVE: &str = "drive-by-itself";

const ROOM_FOR_DIFF: usize = 120_000;
const RESUME: &str =
    "You were interrupted. Go on from where you stopped, and end with your whole answer.";

/// Its stdin is the flow's lock.
pub async fn drive(id: &str) -> Result<()> {
    // Out of the terminal's reach: Ctrl-C goes to the command, which pauses the flow in good order.
    let _ = rustix::process::setsid();
    let store = Store::open()?;
    let flow = store.flow(id)?.context("there is no such flow")?;
    let mut driver = FlowRunner { store, flow };
    let signal = process::stop_signal()?;
    tokio::select! {
        outcome = driver.go_on() => return outcome,
        _ = signal => {}
    }
    if driver.flow.stage == Stage::Verify {
        process::end_orphans().await;
    }
    Ok(())
}

struct FlowRunner {
    store: Store,
    flow: Flow,
}

impl FlowRunner {
    async fn go_on(&mut self) -> Result<()> {
        while self.flow.can_go_on() {
            if let Err(error) = self.step().await {
                self.flow.hold = Some(PauseReason::Problem(format!("{error:#}")));
            }
            self.flow.save(&self.store)?;
        }
        Ok(())
    }

    async fn step(&mut self) -> Result<()> {
        let flow = &mut self.flow;
        if flow.stage != Stage::Finish {
            flow.repository.make(flow.stage == Stage::Setup)?;
        }
        match (flow.stage, flow.doer(), flow.leg.run.clone()) {
            (Stage::Setup, ..) => Ok(flow.advance(Event::WorktreeMade)?),
            (Stage::Verify, ..) => self.verify().await,
            (Stage::Finish, ..) if flow.has_changed_since_verified()? => {
                Ok(flow.advance(Event::Changed)?)
            }
            (Stage::Finish, ..) => flow
                .close(&self.store)
                .and_then(|()| Ok(flow.advance(Event::Finished)?)),
            (_, Some(Executor::Host), _) => self.commit(self.flow.report.clone()),
            (_, Some(Executor::Models(chain)), None) => self.start(&chain).await,
            (_, Some(Executor::Models(chain)), Some(run)) => match self.watch(&run).await? {
                Some(run) => self.take_up(&run, &chain),
                None => Ok(()),
            },
            (_, None, _) => unreachable!("no other stage can go on"),
        }
    }

    async fn verify(&mut self) -> Result<()> {
        let (flow, config) = (&mut self.flow, Config::load()?);
        let leave = flow.leave_to_verify(&config, &Policy::load(&flow.repository.project)?);
        if leave == Leave::None {
            flow.hold = Some(PauseReason::Permission);
            return Ok(());
        }
        if flow.is_verifying {
            if let Some(name) = flow.repository.set_aside()? {
                flow.note(format!("what was uncommitted after the interrupted check is left out, and kept as {name}"));
            }
            flow.repository.tidy()?;
            flow.is_verifying = false;
            flow.save(&self.store)?;
        }
        // The person may have edited something while it waited.
        flow.repository
            .checkpoint("Save changes made before the check")?;
        if let Some(folder) = flow.repository.move_ignored_settings()? {
            flow.note(format!(
                "settings for an agent CLI that git ignores were moved to {}",
                folder.display()
            ));
        }
        let verification = flow.verify(leave == Leave::InSandbox, &config).await?;
        flow.note_what_the_branch_lacks(&verification);
        if leave == Leave::InSandbox && !verification.has_passed {
            flow.note("if the check fails only for its sandbox, the user can run it outside with `relay flow continue --allow`".into());
        }
        flow.enter("relay", &verification.outcome, None);
        Ok(flow.advance(Event::Verified(verification))?)
    }

    async fn start(&mut self, chain: &[Candidate]) -> Result<()> {
        let (role, flow, store) = (Role::of(self.flow.stage), &mut self.flow, &self.store);
        match role {
            _ if !chain.is_empty() => {}
            Role::Reviewer => bail!(
                "every model that could review has written some of the code, or may have; the user can review it, and give the \
                 verdict from a terminal, as in `relay flow continue '{{\"verdict\":\"APPROVE\"}}'`"
            ),
            _ => bail!(
                "no model of the chain may do this work: Fable never implements, nor Haiku HIGH work"
            ),
        }
        let (earlier, task) = match (flow.leg.again.clone(), role) {
            (Some((run, words)), _) => (Some(run), words),
            (None, Role::Implementer)
                if flow.implementer.is_some() && !flow.findings.is_empty() =>
            {
                let said = flow
                    .guidance
                    .last()
                    .filter(|_| flow.fix_round > flow.max_fix_rounds);
                (
                    flow.implementer.clone(),
                    format!("{}\n\n{}", flow.what_to_fix(), said.map_or("", |it| it)),
                )
            }
            (None, Role::Implementer) => (flow.implementer.clone(), flow.brief(0)?),
            (None, Role::Planner) => (flow.planner.clone(), flow.brief(0)?),
            (None, Role::Reviewer) => (None, flow.brief(ROOM_FOR_DIFF)?),
        };
        // Runs are pruned, and a flow may wait for longer than that.
        let (earlier, task) = match earlier.map(|run| store.find_run(&run)).transpose()? {
            Some(None) => (None, flow.brief(ROOM_FOR_DIFF)?),
            found => (found.flatten(), task),
        };
        // A session stays with the model that it has come to, unless that has failed it.
        let is_on = |it: &Candidate| {
            earlier
                .as_ref()
                .is_some_and(|run| run.model == it.name && run.status != Status::Failed)
        };
        let names = chain[chain.iter().position(is_on).unwrap_or(0)..]
            .iter()
            .map(|it| it.name.clone())
            .collect();
        let mut request = RunRequest {
            target: Target::Chain(names),
            task,
            session: earlier.map(|run| run.id.to_string()),
            ..RunRequest::default()
        };
        let effort = flow
            .cast
            .fix_effort
            .as_ref()
            .filter(|_| flow.fix_round > 0)
            .or(flow.cast.effort.as_ref());
        if let (Role::Implementer, Some(effort)) = (role, effort) {
            request.flags.options.effort = Some(effort.clone());
        }
        // What a flow's runs may do is fixed here, and no model has a say in it.
        let permissions = &mut request.flags.permissions;
        permissions.obeys_claude_settings = flow
            .host
            .as_ref()
            .is_some_and(|host| host.backend == Backend::Claude);
        permissions.is_confined = role == Role::Implementer;
        permissions.tools = Some(if role == Role::Implementer {
            Tools::for_editing()
        } else {
            Tools::for_reading()
        });
        request.title = Some(format!("{}: {}", flow.stage_name(), flow.goal));
        request.max_depth = Some(1);
        let order = RunSpec::new(
            request,
            &Caller::Person,
            &Config::load()?,
            store,
            &flow.repository.worktree,
        )?;

        let (run, mut link) = SupervisorHandle::start(&order).await?;
        let notice = (flow.horizon / 4).min(Duration::from_secs(15 * 60));
        (flow.leg.run, flow.leg.check_in) =
            (Some(run), Some(SystemTime::now() + flow.horizon - notice));
        // Until the link is let go, a crash cancels the run. So none goes on that the flow does not know of.
        flow.save(store)?;
        link.let_go().await;
        Ok(())
    }

    /// `None` if it is time to check in, and the run goes on.
    async fn watch(&mut self, id: &RunId) -> Result<Option<Run>> {
        let (flow, store) = (&mut self.flow, &self.store);
        let mut clock = Clock::start();
        loop {
            let Some(run) = store.find_run(id)? else {
                flow.leg.run = None;
                return Ok(None);
            };
            for stamped in store
                .events(id, flow.leg.last_event)?
                .into_iter()
                .filter(|it| it.event.is_for_caller())
            {
                flow.leg.last_event = stamped.number;
                flow.note(match stamped.event {
                    RunEvent::Note { text } => text,
                    event => format!("{}: {event}", flow.stage_name()),
                });
                flow.save(store)?;
            }
            if run.status.has_ended() {
                return Ok(Some(run));
            } else if flow
                .leg
                .check_in
                .is_some_and(|time| time <= SystemTime::now())
            {
                flow.hold = Some(PauseReason::Horizon);
                return Ok(None);
            }
            clock.measure(sleep(POLL_INTERVAL / 4)).await;
            if clock.was_suspended() {
                flow.leg.check_in = flow.leg.check_in.map(|time| time + clock.suspended());
                flow.save(store)?;
                clock = Clock::start();
            }
        }
    }

    fn take_up(&mut self, run: &Run, chain: &[Candidate]) -> Result<()> {
        let (role, flow) = (Role::of(self.flow.stage), &mut self.flow);
        let events: Vec<_> = self
            .store
            .events(&run.id, 0)?
            .into_iter()
            .map(|stamped| stamped.event)
            .collect();
        let answer = self.store.texts(&run.id)?.result.unwrap_or_default();
        let was_stopped = events
            .iter()
            .any(|event| matches!(event, RunEvent::Stopped { .. }));
        let has_answered =
            run.status == Status::Completed || run.status == Status::Incomplete && !was_stopped;
        if role == Role::Implementer {
            let state = if has_answered {
                String::new()
            } else {
                format!(" ({})", run.status)
            };
            flow.repository.checkpoint(&flow.subject(&state))?;
            let wrote = who_acted(&run.model, &events);
            flow.writers.extend(
                chain
                    .iter()
                    .filter(|it| wrote.contains(&&*it.name))
                    .map(|it| it.identity.clone()),
            );
            flow.implementer = Some(run.id.clone());
        }
        let is_excused = std::mem::take(&mut flow.leg.is_excused);
        flow.leg.run = None;
        if !has_answered {
            flow.enter(&run.model, &run.status.to_string(), Some(run));
            flow.leg.again = Some((run.id.clone(), RESUME.into()));
            if is_excused
                || run.status == Status::Interrupted
                    && !std::mem::replace(&mut flow.leg.has_been_resumed, true)
            {
                return Ok(());
            }
            bail!(
                "{} on {} {}: {}",
                run.id,
                run.model,
                run.status,
                run.problem.as_deref().unwrap_or_default()
            );
        }
        let read = match role {
            Role::Planner => Plan::read(&answer)
                .map(|plan| (variant_name(&plan.complexity), Event::Planned(plan))),
            Role::Reviewer => Review::read(&answer)
                .map(|review| (variant_name(&review.verdict), Event::Reviewed(review))),
            Role::Implementer => {
                flow.enter(&run.model, "done", Some(run));
                return self.commit(answer);
            }
        };
        flow.enter(
            &run.model,
            read.as_ref().map_or("malformed", |(outcome, _)| outcome),
            Some(run),
        );
        flow.planner = (role == Role::Planner)
            .then(|| run.id.clone())
            .or(flow.planner.take());
        match read {
            Ok((_, event)) => Ok(flow.advance(event)?),
            Err(fault) => {
                flow.leg.again = Some((
                    run.id.clone(),
                    format!("Sorry, {fault}. Answer again with only the JSON object."),
                ));
                if std::mem::replace(&mut flow.leg.has_been_repaired, true) {
                    bail!(
                        "{fault}, also after a second try; `relay show {}` has what {} wrote",
                        run.id,
                        run.model
                    );
                }
                Ok(())
            }
        }
    }

    fn commit(&mut self, report: String) -> Result<()> {
        let flow = &mut self.flow;
        flow.repository.checkpoint(&flow.subject(""))?;
        Ok(flow.advance(Event::Implemented {
            report,
            is_diff_empty: flow.repository.is_diff_empty(),
        })?)
    }
}

impl Flow {
    pub(super) fn enter(&mut self, model: &str, outcome: &str, run: Option<&Run>) {
        let (stage, usage, run) = (
            self.stage_name(),
            run.map(|run| run.usage),
            run.map(|run| run.id.clone()),
        );
        self.entries.push(Entry {
            stage,
            model: model.into(),
            outcome: outcome.into(),
            run,
            usage,
        });
    }

    pub(super) fn subject(&self, state: &str) -> String {
        format!("{}{state}: {}", self.stage_name(), one_line(&self.goal, 72))
    }

    /// Commits what has been edited by hand, too.
    pub(super) fn has_changed_since_verified(&self) -> Result<bool> {
        if self.repository.exists() {
            self.repository.checkpoint("Save changes made by hand")?;
        }
        let head = self.repository.head()?;
        Ok(self
            .verification
            .as_ref()
            .is_none_or(|it| it.commit != head || !it.is_of_clean_checkout))
    }

    /// Leaves the branch and a patch.
    pub(super) fn close(&mut self, store: &Store) -> Result<()> {
        self.repository.write_patch(&self.patch(store))?;
        if !self.repository.put_away()? {
            let place = shlex::try_quote(&self.repository.worktree.to_string_lossy())?.into_owned();
            let names = LeftOut::find(&self.repository).map_or_default(|left_out| left_out.names);
            let which = if names.is_empty() {
                String::new()
            } else {
                format!(" ({})", left_out::list(&names, ""))
            };
            self.note(format!(
                "its worktree has files that are not on the branch{which}, so it is kept; to remove it, run \
                 `git worktree remove --force {place}`"
            ));
        }
        Ok(())
    }

    pub(super) fn patch(&self, store: &Store) -> std::path::PathBuf {
        store.flow_folder(&self.id).join("changes.patch")
    }
}

/// The models of a run that called a tool. One that failed before that has written nothing.
fn who_acted<'a>(last: &'a str, events: &'a [RunEvent]) -> Vec<&'a str> {
    let (mut current, mut acted) = (last, vec![last]);
    for event in events.iter().rev() {
        match event {
            RunEvent::FellBack { from, .. } => current = from,
            RunEvent::Called { .. } if !acted.contains(&current) => acted.push(current),
            _ => {}
        }
    }
    acted
}
