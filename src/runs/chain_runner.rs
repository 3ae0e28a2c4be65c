//! Taking a run along its chain. A leg is one CLI's share of it: `claude` for any row of models at endpoints, which the
//! gateway moves along, or a CLI on its own login.

use std::time::Duration;

use anyhow::{Context, Result};
use tokio::time::sleep;

use super::RunSpec;
use super::handoff::Handoff;
use super::mcp_bridge::{Connection, McpSocket};
use super::turn::{TurnLoop, WorkerHandle};
use crate::backend::{self, Cause, Failure, ModelSource, SessionStart, TurnContext};
use crate::claude_code::transcripts;
use crate::config::{Backend, CliModel, Config, ModelRef};
use crate::gateway::{Address, Cooldown, Gateway};
use crate::git;
use crate::os::process::Worker;
use crate::store::{Ending, RunEvent, Status};
use crate::text::one_line;
use crate::types::{SessionId, Usage};

/// How often a turn is resumed after one of the user's hooks has deferred a call, and the pause before each time.
const MAX_RESUMES: u32 = 3;
const RESUME_PAUSE: Duration = Duration::from_millis(500);

/// For a model that takes over in the middle of a session that it can resume.
const TAKEOVER: &str = "The model that began this task is unavailable, and you are taking over. Go on from where it \
                        stopped, without repeating what is done, and end with the whole answer to the task.";

pub struct ChainRunner<'a> {
    pub order: &'a RunSpec,
    pub config: &'a std::sync::Arc<Config>,
    pub gateway: &'a Gateway,
    pub address: &'a Address,
    pub conversation: TurnLoop<'a>,
    /// From here on, what has to be cleared up, however the work ends.
    pub worker: Option<Worker>,
    pub repository: Option<git::Before>,
    pub hatch: Option<McpSocket>,
}

impl ChainRunner<'_> {
    pub async fn follow(&mut self, mut chain: &[ModelRef]) -> Result<Ending> {
        let launch = &self.conversation.launch;
        if launch.options.worktree.is_some() && launch.folder() == launch.cwd {
            self.repository = Some(git::Before::note(&launch.cwd)?);
        }
        // Whether the task is in the session's latest thread.
        let mut is_begun = false;
        loop {
            let (choice, rest) = chain.split_first().context("the run names no model")?;
            let (before, steps) = (
                self.conversation.launch.thread.clone(),
                self.conversation.heard.steps,
            );
            let failure = match self.leg(choice, rest, is_begun).await? {
                Ok(ending) => return Ok(ending),
                Err(failure) => failure,
            };
            let next = self.move_on(choice, rest, &failure)?;
            let is_leaving = next.map_or(before.is_some(), |next| {
                next[0].backend() != choice.backend()
            });
            let TurnLoop { launch, heard, .. } = &mut self.conversation;
            launch.permissions.obeys_claude_settings |=
                heard.steps > steps && launch.keeps_claudes_rules();
            if launch.thread != before && heard.steps == steps && is_leaving {
                // Nothing was done there, so the thread before is still the whole session.
                self.conversation.move_to(before)?;
            } else if !failure.cause.is_before_start() {
                is_begun = true;
            }
            let Some(next) = next else {
                let problem = backend::explain(choice.backend(), &failure).to_string();
                return Ok(self
                    .conversation
                    .heard
                    .ended(Status::Failed, one_line(&problem, 1000)));
            };
            chain = next;
        }
    }

    /// The rest of the chain from the model that takes over, if one does.
    fn move_on<'c>(
        &self,
        from: &ModelRef,
        rest: &'c [ModelRef],
        failure: &Failure,
    ) -> Result<Option<&'c [ModelRef]>> {
        let TurnLoop { store, run, .. } = self.conversation;
        if let (ModelRef::Model(_), false) = (from, failure.cause.is_before_start()) {
            // The gateway has moved along the chain, and said so, up to a model that it cannot call.
            let reached = self
                .gateway
                .catalog()
                .release_at(run)
                .filter(|it| !matches!(it, ModelRef::Model(_)));
            return Ok(reached
                .and_then(|it| rest.iter().position(|next| next.name() == it.name()))
                .map(|at| &rest[at..]));
        }
        let Some((cause, pause)) = failure.cause.for_moving_on() else {
            return Ok(None);
        };
        pause.inspect(|pause| Cooldown::begin(from, *pause, cause.clone()));
        let Some(to) = rest.first() else {
            return Ok(None);
        };
        let cause = if failure.cause == Cause::Unfit {
            failure.message.clone()
        } else {
            cause
        };
        self.fall_back(from, to, cause)?;
        store.add_usage(
            Some(run),
            from.name(),
            Usage {
                fallbacks: 1,
                ..Usage::default()
            },
        )?;
        Ok(Some(rest))
    }

    fn fall_back(&self, from: &ModelRef, to: &ModelRef, cause: String) -> Result<()> {
        let TurnLoop { store, run, .. } = self.conversation;
        store.set_model(run, to.name())?;
        store.add_event(
            run,
            &RunEvent::FellBack {
                from: from.name().into(),
                to: to.name().into(),
                cause,
            },
        )
    }

    async fn leg(
        &mut self,
        choice: &ModelRef,
        rest: &[ModelRef],
        is_begun: bool,
    ) -> Result<Result<Ending, Failure>> {
        if let Err(failure) =
            backend::check(choice.backend(), &self.conversation.launch, self.config)
        {
            return Ok(Err(failure));
        }
        let (login, terms);
        let source = match choice {
            ModelRef::Model(model) => {
                let fallbacks = rest.iter().map(|it| it.name().to_owned()).collect();
                terms = self.order.route_options(fallbacks);
                self.gateway.catalog().assign(
                    self.config,
                    &model.name,
                    Some(self.conversation.run),
                    &terms,
                )?;
                ModelSource::Relayed(model, &terms)
            }
            ModelRef::Cli(login) => ModelSource::Own(login),
            ModelRef::Native => {
                login = CliModel::for_native();
                ModelSource::Own(&login)
            }
        };
        // With nowhere better to go, it is asked anyway: its limit may have been raised.
        if let (ModelSource::Own(_), Some(cooldown)) = (source, Cooldown::of(choice))
            && rest.iter().any(|next| Cooldown::of(next).is_none())
        {
            return Ok(Err(Cause::Unfit.because(cooldown.cause)));
        }
        self.prepare(source.backend())?;
        let (mut opening, mut task) = self.opening(source.backend(), is_begun, true).await?;
        let mut resumes = 0;
        loop {
            let outcome = self
                .turn(choice, source, !rest.is_empty(), &opening, &task)
                .await?;
            match (outcome, &self.conversation.launch.thread) {
                (Outcome::Deferred(action, _), Some(thread)) if resumes < MAX_RESUMES => {
                    (opening, task, resumes) = (
                        SessionStart::Resume(thread.id.clone()),
                        String::new(),
                        resumes + 1,
                    );
                    self.note(format!("a hook deferred {action}; resuming"))?;
                    sleep(RESUME_PAUSE).await;
                }
                (Outcome::Over(Err(failure)), _)
                    if failure.cause == Cause::SessionLost && opening != SessionStart::New =>
                {
                    (opening, task) = self.opening(source.backend(), is_begun, false).await?;
                }
                (Outcome::Deferred(_, ending) | Outcome::Over(ending), _) => return Ok(ending),
            }
        }
    }

    fn prepare(&mut self, backend: Backend) -> Result<()> {
        let launch = &mut self.conversation.launch;
        // `claude` makes its own, with the user's hooks and settings for that.
        if let Some(name) = launch
            .options
            .worktree_name()
            .filter(|_| backend != Backend::Claude)
            && launch.folder() == launch.cwd
        {
            launch.worktree = Some(git::add_worktree(&launch.cwd, name)?);
        }
        if self.hatch.is_none() && backend != Backend::Claude {
            self.hatch = Some(McpSocket::open(launch.folder())?);
        }
        Ok(())
    }

    /// The one continuation: resume on the same CLI, else hand off.
    async fn opening(
        &self,
        backend: Backend,
        is_begun: bool,
        may_resume: bool,
    ) -> Result<(SessionStart, String)> {
        let (
            RunSpec {
                task,
                session,
                fork_of,
                handoff_from,
                ..
            },
            TurnLoop {
                store, run, launch, ..
            },
        ) = (self.order, &self.conversation);
        let is_here = launch
            .thread
            .as_ref()
            .filter(|thread| thread.backend == backend);
        let is_saved =
            |id| may_resume && (backend != Backend::Claude || transcripts::has_messages(id));
        if let Some(thread) = is_here.filter(|thread| is_saved(&thread.id)) {
            let words = match (is_begun, backend) {
                (false, _) => task.clone(),
                // Gemini (0.72.0) does not save a prompt whose turn failed.
                (true, Backend::Gemini) => format!("{TAKEOVER}\n\nThe task:\n{task}"),
                (true, Backend::Claude | Backend::Codex) => TAKEOVER.into(),
            };
            return Ok((SessionStart::Resume(thread.id.clone()), words));
        }
        let sessions = [handoff_from, std::slice::from_ref(session)].concat();
        let Some(handoff) = Handoff::gather(store, &sessions, run, launch.folder())? else {
            return Ok((
                fork_of
                    .as_ref()
                    .map(SessionId::to_string)
                    .map_or(SessionStart::New, SessionStart::Fork),
                task.clone(),
            ));
        };
        let (brief, left_out) = handoff.brief(task);
        let why = match &launch.thread {
            Some(thread) if thread.backend != backend => {
                format!("the session was on {}", thread.backend)
            }
            None if !handoff_from.is_empty() => "this is a new session".into(),
            _ => format!("{backend} has no saved session to resume"),
        };
        let less = if left_out.is_empty() {
            String::new()
        } else {
            format!(", less {}", left_out.join(", "))
        };
        self.note(format!("{why}, so {backend} starts from a handoff{less}"))?;
        let mask = self.gateway.mask(self.config, None).await;
        let is_for_anthropic = self.order.worker.stays_with_claude(self.config);
        Ok((
            SessionStart::New,
            if is_for_anthropic {
                self.gateway.secrets().key_mask().redact(&brief)
            } else {
                mask.redact(&brief)
            },
        ))
    }

    async fn turn(
        &mut self,
        choice: &ModelRef,
        source: ModelSource<'_>,
        has_fallback: bool,
        opening: &SessionStart,
        task: &str,
    ) -> Result<Outcome> {
        let (backend, conversation) = (source.backend(), &mut self.conversation);
        let context = TurnContext {
            run: conversation.run,
            session: &self.order.session,
            opening,
            task,
            is_watched: self.order.is_watched,
            source,
            config: self.config,
            gateway: Some(self.address),
            secrets: self.gateway.secrets(),
            server: self.hatch.as_ref().map(|hatch| &*hatch.command),
        };
        let (command, driver) = backend::start(&conversation.launch, &context)?;
        let worker = match Worker::start(command) {
            Ok(worker) => self.worker.insert(worker),
            Err(error) => {
                return Ok(Outcome::Over(Err(
                    Cause::Broken.because(format!("{error:#}"))
                )));
            }
        };
        let server = (backend == Backend::Claude)
            .then(|| Connection::open(conversation.launch.folder()))
            .transpose()?;
        let turn = conversation
            .follow(WorkerHandle {
                model: choice.name(),
                backend,
                has_fallback,
                is_watched: self.order.is_watched,
                worker,
                driver,
                server,
            })
            .await?;
        // The others have saved their sessions by now, and are slow to notice that their input has ended.
        if turn
            .as_ref()
            .is_none_or(|turn| backend == Backend::Claude && !turn.was_aborted)
        {
            worker.finish().await;
        }
        let exit = self
            .worker
            .take()
            .expect("it was put there above")
            .stop()
            .await?;
        Ok(match turn {
            Some(turn) => match turn.deferred.clone() {
                Some(action) => Outcome::Deferred(action, conversation.heard.ending(backend, turn)),
                None => Outcome::Over(conversation.heard.ending(backend, turn)),
            },
            None => Outcome::Over(match conversation.heard.without_result(backend, &exit) {
                Err(failure) => Err(backend::version(backend).await.err().unwrap_or(failure)),
                killed => killed,
            }),
        })
    }

    fn note(&self, text: String) -> Result<()> {
        self.conversation
            .store
            .add_event(self.conversation.run, &RunEvent::Note { text })
    }
}

enum Outcome {
    Over(Result<Ending, Failure>),
    /// A hook put this call off. With how the run ends if it is not resumed.
    Deferred(String, Result<Ending, Failure>),
}
