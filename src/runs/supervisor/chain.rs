//! Taking a run along its chain, one attempt for each CLI that is started.
//!
//! A CLI on its own login is one attempt. So is `claude` on a row of models at endpoints, since the
//! gateway moves along those by itself.

use std::time::Duration;

use anyhow::{Context, Result};
use tokio::time::sleep;

use super::Supervisor;
use super::handoff::Handoff;
use super::output::WorkerOutput;
use super::turn::TurnLoop;
use crate::backend::{
    self, Cause, Failure, McpTransport, ModelSource, SessionStart, Thread, TurnContext,
    WorkerConfig,
};
use crate::config::{Backend, CliModel, ModelRef};
use crate::git;
use crate::os::process::Worker;
use crate::routing::fallback::Cooldown;
use crate::runs::mcp_bridge::{Connection, McpSocket};
use crate::runs::record::save_event;
use crate::store::{Ending, Run, RunEvent, Status};
use crate::text::one_line;
use crate::types::Usage;

/// How often a turn is resumed after one of the user's hooks has deferred a call.
const MAX_RESUMES: u32 = 3;
const RESUME_PAUSE: Duration = Duration::from_millis(500);

/// The prompt for a model that takes over in the middle of a session that it can resume.
const TAKEOVER: &str = "The model that began this task is unavailable, and you are taking over. Go \
                        on from where it stopped, without repeating what is done, and end with \
                        the whole answer to the task.";

/// A run on its way along its chain.
pub struct ChainRunner<'a> {
    supervisor: &'a Supervisor,
    state: Leftovers,
    /// Whether the task is in the session's latest thread already.
    has_task_begun: bool,
    mcp_socket: Option<McpSocket>,
}

/// What the supervisor has to save or clear up, however the work ends.
pub struct Leftovers {
    pub worker: WorkerConfig,
    pub output: WorkerOutput,
    /// The CLI that is running.
    pub process: Option<Worker>,
    /// The repository as it was before the run's worktree was made, if this run makes it.
    repository_before: Option<git::Before>,
}

/// How an attempt ended.
enum Attempt {
    /// The run is over.
    Ended(Ending),
    /// The model did not do the work, and another might.
    Failed(Failure),
}

/// How a turn begins.
struct Opening {
    start: SessionStart,
    prompt: String,
}

impl From<Result<Ending, Failure>> for Attempt {
    fn from(outcome: Result<Ending, Failure>) -> Self {
        outcome.map_or_else(Self::Failed, Self::Ended)
    }
}

impl Leftovers {
    /// Removes the run's worktree if nothing was done in it. Gives the note for the caller.
    pub fn remove_untouched_worktree(&self) -> Option<String> {
        let worktree = self.worker.worktree.as_ref()?;
        let reason_to_keep = match &self.repository_before {
            Some(before) => before.remove_if_untouched(worktree),
            None => Ok(Some("it holds earlier work")),
        };
        let path = worktree.display();
        Some(match reason_to_keep {
            Ok(None) => format!("worktree: {path} was unchanged, and is removed"),
            Ok(Some(reason)) => format!("worktree: {path} is kept: {reason}"),
            Err(error) => format!("worktree: {path} is kept: {error:#}"),
        })
    }
}

impl<'a> ChainRunner<'a> {
    pub fn new(supervisor: &'a Supervisor) -> Self {
        Self {
            supervisor,
            state: Leftovers {
                worker: supervisor.spec.worker.clone(),
                output: WorkerOutput::default(),
                process: None,
                repository_before: None,
            },
            has_task_begun: false,
            mcp_socket: None,
        }
    }

    pub fn into_leftovers(self) -> Leftovers {
        self.state
    }

    /// Takes the session up where a run that ended after this one was resolved has left it.
    pub fn continue_after(&mut self, earlier: &Run) -> Result<()> {
        self.move_to(WorkerConfig::of_run(&self.supervisor.store, earlier)?.thread)
    }

    fn move_to(&mut self, thread: Option<Thread>) -> Result<()> {
        self.state.worker.thread = thread;
        self.state
            .worker
            .save(&self.supervisor.store, &self.supervisor.run)
    }

    pub async fn follow(&mut self, mut chain: &[ModelRef]) -> Result<Ending> {
        if self.state.worker.worktree_to_make().is_some() {
            self.state.repository_before = Some(git::Before::note(&self.state.worker.cwd)?);
        }
        loop {
            let (model, fallbacks) = chain.split_first().context("the run names no model")?;
            let thread_before = self.state.worker.thread.clone();
            let steps_before = self.state.output.steps();
            let failure = match self.attempt(model, fallbacks).await? {
                Attempt::Ended(ending) => return Ok(ending),
                Attempt::Failed(failure) => failure,
            };
            let rest = self.fall_back(model, fallbacks, &failure)?;

            let has_worked = self.state.output.steps() > steps_before;
            let is_leaving_cli = match rest.first() {
                Some(next) => next.backend() != model.backend(),
                None => thread_before.is_some(),
            };
            let worker = &mut self.state.worker;
            worker.permissions.obeys_claude_settings |= has_worked && worker.keeps_claudes_rules();
            if worker.thread != thread_before && !has_worked && is_leaving_cli {
                // Nothing was done in the new thread, so the one before is still the whole session.
                self.move_to(thread_before)?;
            } else if !failure.cause.is_before_start() {
                self.has_task_begun = true;
            }

            if rest.is_empty() {
                let problem = backend::explain(model.backend(), &failure).to_string();
                return Ok(self
                    .state
                    .output
                    .cut_short(Status::Failed, one_line(&problem, 1000)));
            }
            chain = rest;
        }
    }

    /// Records a fallback. Gives the chain from the model that takes over, which is empty if none
    /// does.
    fn fall_back<'c>(
        &self,
        from: &ModelRef,
        fallbacks: &'c [ModelRef],
        failure: &Failure,
    ) -> Result<&'c [ModelRef]> {
        let Supervisor { store, run, .. } = self.supervisor;
        if matches!(from, ModelRef::Model(_)) && !failure.cause.is_before_start() {
            return Ok(self.where_the_gateway_stopped(fallbacks));
        }
        let Some(cause) = failure.reason_to_fall_back() else {
            return Ok(&[]);
        };
        if let Some(length) = failure.cause.cooldown() {
            Cooldown::begin(from, length, cause.clone());
        }
        if let Some(to) = fallbacks.first() {
            let event = RunEvent::FellBack {
                from: from.name().into(),
                to: to.name().into(),
                cause,
            };
            tracing::info!("{event}");
            save_event(store, run, &event)?;
            let usage = Usage {
                fallbacks: 1,
                ..Usage::default()
            };
            store.add_usage(Some(run), from.name(), usage)?;
        }
        Ok(fallbacks)
    }

    /// The gateway moves along a chain, and says so, up to a CLI, which it cannot call.
    fn where_the_gateway_stopped<'c>(&self, fallbacks: &'c [ModelRef]) -> &'c [ModelRef] {
        let Supervisor { gateway, run, .. } = self.supervisor;
        let reached = match gateway.runs().release_at(run) {
            None | Some(ModelRef::Model(_)) => return &[],
            Some(cli) => cli,
        };
        let place = fallbacks
            .iter()
            .position(|model| model.name() == reached.name());
        place.map_or(&[], |place| &fallbacks[place..])
    }

    async fn attempt(&mut self, model: &ModelRef, fallbacks: &[ModelRef]) -> Result<Attempt> {
        let Supervisor {
            config,
            gateway,
            run,
            spec,
            ..
        } = self.supervisor;
        if let Err(failure) = backend::check(model.backend(), &self.state.worker, config) {
            return Ok(Attempt::Failed(failure));
        }
        let route_options;
        let native = CliModel::for_native();
        let source = match model {
            ModelRef::Model(model) => {
                let names = fallbacks.iter().map(|model| model.name().to_owned());
                route_options = spec.route_options(names.collect());
                gateway
                    .runs()
                    .assign(config, &model.name, Some(run), &route_options)?;
                ModelSource::Relayed(model, &route_options)
            }
            ModelRef::Cli(model) => ModelSource::Own(model),
            ModelRef::Native => ModelSource::Own(&native),
        };
        // The gateway passes over an endpoint's model by itself.
        if let ModelSource::Own(_) = source
            && let Some(cooldown) = Cooldown::to_skip(model, fallbacks)
        {
            return Ok(Attempt::Failed(Failure::new(Cause::Unfit, cooldown.cause)));
        }
        self.prepare_for(model.backend())?;
        self.take_turns(model, source, !fallbacks.is_empty()).await
    }

    /// Makes the worktree and the MCP socket, for a CLI that needs them made.
    fn prepare_for(&mut self, backend: Backend) -> Result<()> {
        let capabilities = backend.capabilities();
        let worker = &mut self.state.worker;
        if !capabilities.makes_worktree
            && let Some(name) = worker.worktree_to_make()
        {
            worker.worktree = Some(git::add_worktree(&worker.cwd, name)?);
        }
        if capabilities.mcp == McpTransport::Socket && self.mcp_socket.is_none() {
            self.mcp_socket = Some(McpSocket::open(worker.folder())?);
        }
        Ok(())
    }

    /// An attempt is one turn, unless a hook defers a call or the CLI has lost its session.
    async fn take_turns(
        &mut self,
        model: &ModelRef,
        source: ModelSource<'_>,
        has_fallback: bool,
    ) -> Result<Attempt> {
        let backend = model.backend();
        let mut opening = match self.resumed(backend) {
            Some(opening) => opening,
            None => self.new_thread(backend).await?,
        };
        let mut resumes = 0;
        loop {
            let (attempt, deferred) = self.turn(model, source, has_fallback, &opening).await?;
            if let (Some(action), Some(thread)) = (&deferred, &self.state.worker.thread)
                && resumes < MAX_RESUMES
            {
                resumes += 1;
                opening = Opening {
                    start: SessionStart::Resume(thread.id.clone()),
                    prompt: String::new(),
                };
                self.supervisor
                    .note(format!("a hook deferred {action}; resuming"));
                sleep(RESUME_PAUSE).await;
            } else if let Attempt::Failed(failure) = &attempt
                && failure.cause == Cause::SessionLost
                && opening.start != SessionStart::New
            {
                opening = self.new_thread(backend).await?;
            } else {
                return Ok(attempt);
            }
        }
    }

    /// The opening that resumes the session's thread, if this CLI has it.
    fn resumed(&self, backend: Backend) -> Option<Opening> {
        let thread = self.state.worker.thread.as_ref()?;
        if thread.backend != backend || !backend.spec().can_resume(&thread.id) {
            return None;
        }
        let task = &self.supervisor.spec.task;
        let prompt = if !self.has_task_begun {
            task.clone()
        } else if backend.capabilities().saves_failed_prompt {
            TAKEOVER.into()
        } else {
            format!("{TAKEOVER}\n\nThe task:\n{task}")
        };
        Some(Opening {
            start: SessionStart::Resume(thread.id.clone()),
            prompt,
        })
    }

    /// The opening of a new thread. If the session has a past, a handoff tells of it.
    async fn new_thread(&self, backend: Backend) -> Result<Opening> {
        let Supervisor {
            spec,
            store,
            run,
            gateway,
            config,
            ..
        } = self.supervisor;
        let worker = &self.state.worker;
        let mut sessions = spec.handoff_from.clone();
        sessions.push(spec.session.clone());
        let Some(handoff) = Handoff::gather(store, &sessions, run, worker.folder())? else {
            return Ok(Opening {
                start: match &spec.fork_of {
                    Some(session) => SessionStart::Fork(session.to_string()),
                    None => SessionStart::New,
                },
                prompt: spec.task.clone(),
            });
        };
        let brief = handoff.brief(&spec.task);
        let why = match &worker.thread {
            Some(thread) if thread.backend != backend => {
                format!("the session was on {}", thread.backend)
            }
            None if !spec.handoff_from.is_empty() => "this is a new session".into(),
            _ => format!("{backend} has no saved session to resume"),
        };
        let mut note = format!("{why}, so {backend} starts from a handoff");
        if !brief.left_out.is_empty() {
            note = format!("{note}, less {}", brief.left_out.join(", "));
        }
        self.supervisor.note(note);

        let mut mask = gateway.mask(config, None).await;
        if worker.stays_with_claude(config) {
            mask = gateway.secrets().key_mask().into();
        }
        Ok(Opening {
            start: SessionStart::New,
            prompt: mask.redact(&brief.text),
        })
    }

    /// Starts the CLI, follows its turn and stops it. Gives how the attempt ends if this is its
    /// last turn, and the call that a hook deferred, if one did.
    async fn turn(
        &mut self,
        model: &ModelRef,
        source: ModelSource<'_>,
        has_fallback: bool,
        opening: &Opening,
    ) -> Result<(Attempt, Option<String>)> {
        let supervisor = self.supervisor;
        let backend = model.backend();
        let capabilities = backend.capabilities();
        let state = &mut self.state;
        let context = TurnContext {
            run: &supervisor.run,
            session: &supervisor.spec.session,
            opening: &opening.start,
            task: &opening.prompt,
            is_watched: supervisor.spec.is_watched,
            source,
            config: &supervisor.config,
            gateway: Some(&supervisor.address),
            secrets: supervisor.gateway.secrets(),
            server: self
                .mcp_socket
                .as_ref()
                .map(|socket| socket.command.as_slice()),
        };
        let (command, driver) = backend::start(&state.worker, &context)?;
        tracing::debug!("starting {backend} for {}", model.name());
        let process = match Worker::start(command) {
            Ok(process) => state.process.insert(process),
            Err(error) => {
                let failure = Failure::new(Cause::Broken, format!("{error:#}"));
                return Ok((Attempt::Failed(failure), None));
            }
        };
        let server = match capabilities.mcp {
            McpTransport::ControlProtocol => Some(Connection::open(state.worker.folder())?),
            McpTransport::Socket => None,
        };
        let turn_loop = TurnLoop {
            supervisor,
            model,
            has_fallback,
            worker: &mut state.worker,
            output: &mut state.output,
            process,
            driver,
            server,
            is_retrying: false,
        };
        let turn = turn_loop.follow().await?;
        if turn
            .as_ref()
            .is_none_or(|turn| capabilities.needs_clean_exit && !turn.was_aborted)
        {
            process.finish().await;
        }
        let exit = state
            .process
            .take()
            .expect("it was put there above")
            .stop()
            .await?;

        if let Some(turn) = turn {
            let deferred = turn.deferred.clone();
            return Ok((state.output.ending(backend, turn).into(), deferred));
        }
        let attempt = match state.output.ending_by_exit(backend, &exit) {
            Ok(ending) => Attempt::Ended(ending),
            // If the CLI cannot even give its version, that is the better explanation.
            Err(failure) => {
                Attempt::Failed(backend::version(backend).await.err().unwrap_or(failure))
            }
        };
        Ok((attempt, None))
    }
}
