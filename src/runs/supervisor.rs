//! The process in charge of one process run, from its record to the last of its descendants.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::time::{sleep, timeout};

use super::chain_runner::ChainRunner;
use super::supervisor_handle::{self, SupervisorMessage};
use super::turn::{TurnLoop, TurnOutput};
use super::{POLL_INTERVAL, RunSpec, recorder};
use crate::asks::Triage;
use crate::backend::WorkerConfig;
use crate::config::{Backend, Config, Mode, ModelRef, Retention};
use crate::gateway::{self, Address, Gateway, Observation, Server};
use crate::os::{environment, process};

use crate::secrets::Findings;
use crate::store::{Ending, NewRun, Owner, Run, RunEvent, Status, Store};
use crate::tasks::Board;
use crate::types::{RunId, SessionId};
use crate::{asks, backend, git};

const SAVE_PAUSE: Duration = Duration::from_secs(1);
const SAVE_TIME_LIMIT: Duration = Duration::from_secs(24 * 60 * 60);

/// Carries out the order on stdin.
pub async fn supervise() -> Result<()> {
    // Out of the terminal's reach: Ctrl-C goes to the command, which cancels the run in good order.
    let _ = rustix::process::setsid();
    let signal = process::stop_signal()?;
    let mut order = supervisor_handle::read_order()?;
    let (sender, observations) = unbounded_channel();
    let gateway = Arc::new(Gateway::observed_by(move |observation| {
        drop(sender.send(observation))
    }));
    match Supervisor::start(&mut order, gateway).await {
        Ok(supervisor) => supervisor.carry_out(order, observations, signal).await,
        Err(error) => supervisor_handle::tell(&SupervisorMessage::Refused(format!("{error:#}"))),
    }
    Ok(())
}

/// Masks the task and the flags, which are about to be stored and sent.
async fn hide_secrets(
    order: &mut RunSpec,
    gateway: &Gateway,
    config: &Arc<Config>,
    token: &str,
) -> Result<()> {
    let stays_with_claude = order.worker.stays_with_claude(config);
    if !stays_with_claude {
        gateway.search(order.worker.folder()).await?;
    }
    let mut mask = gateway.mask(config, Some(token)).await;
    if stays_with_claude {
        mask = gateway.secrets().key_mask().into();
    }
    if order
        .worker
        .chain
        .iter()
        .any(|name| config.model(name).is_ok())
    {
        gateway::check_folder(&order.worker.cwd, &mask)?;
    }
    let mut findings = Findings::default();
    order.task = mask.hide(&order.task, &mut findings).into_owned();
    order.title = order.title.as_deref().map(|title| mask.redact(title));
    // Unlike the task, a flag may be a path, which has to stay one.
    let rewrite = |value: &str| mask.restored(&mask.redact(value));
    order.worker.permissions.rewrite_texts(&rewrite);
    order.worker.options.rewrite_texts(&rewrite);
    order
        .notes
        .extend(findings.notice(0, &order.worker.cwd, config));
    Ok(())
}

struct Supervisor {
    store: Store,
    run: RunId,
    config: Arc<Config>,
    chain: Vec<ModelRef>,
    gateway: Arc<Gateway>,
    address: Address,
    _server: Option<Server>,
    _owner: Owner,
}

impl Supervisor {
    /// Whatever can be found wrong beforehand is, so that it leaves no failed run behind.
    async fn start(order: &mut RunSpec, gateway: Arc<Gateway>) -> Result<Self> {
        let (config, store) = (gateway.catalog().current()?, Store::open()?);
        let chain = order
            .worker
            .chain
            .iter()
            .map(|name| config.choice(name))
            .collect::<Result<Vec<_>, _>>()?;
        backend::check_any(&chain, &order.worker, &config)?;
        // A worker has no keys, so its runs use the gateway of the run above.
        let borrowed = order
            .parent
            .as_ref()
            .and(environment::text(environment::GATEWAY));
        let (address, server) = match borrowed {
            Some(address) => (serde_json::from_str(&address)?, None),
            None => {
                if let Some(ModelRef::Model(first)) = chain.first() {
                    first.endpoint.ready().await?;
                }
                let server = Server::on_loopback(Arc::clone(&gateway)).await?;
                (server.address.clone(), Some(server))
            }
        };
        hide_secrets(order, &gateway, &config, &address.token).await?;

        order.task += &asks::late_answers(&store, &order.session)?;
        let owner = store.become_owner()?;
        let record = NewRun {
            mode: Mode::Process,
            model: &order.model,
            agent_type: order.worker.agent_type.as_deref(),
            title: order.title.as_deref().unwrap_or(&order.task),
            task: &order.task,
            project: &git::project_of(&order.worker.cwd),
            session: &order.session,
            parent: order.parent.as_ref(),
            caller_session: order.caller_session.as_ref(),
            launch: serde_json::to_value(&order.worker)?,
        };
        // A run that loses the race for its task is never recorded.
        let run =
            store.atomically(|| {
                let run = store.start_run(&owner, &record)?;
                if let Some((task, actor)) = &order.claim {
                    Board::open(&store, record.project, actor.clone(), Retention::default())?
                        .claim(*task, &run, record.session)?;
                }
                Ok(run)
            })?;
        let supervisor = Self {
            store,
            run,
            config,
            chain,
            gateway,
            address,
            _server: server,
            _owner: owner,
        };
        order.notes.drain(..).for_each(|text| supervisor.note(text));
        supervisor_handle::tell(&SupervisorMessage::Started {
            run: supervisor.run.clone(),
        });
        Ok(supervisor)
    }

    async fn carry_out(
        self,
        order: RunSpec,
        mut observations: UnboundedReceiver<Observation>,
        signal: impl Future<Output = &'static str>,
    ) {
        let conversation = TurnLoop {
            store: &self.store,
            run: &self.run,
            launch: order.worker.clone(),
            ask_timeout: self.config.ask_timeout,
            heard: TurnOutput::default(),
        };
        let Self {
            config,
            gateway,
            address,
            ..
        } = &self;
        let mut legs = ChainRunner {
            order: &order,
            config,
            gateway,
            address,
            conversation,
            worker: None,
            repository: None,
            hatch: None,
        };
        // A lost event is no reason to stop the work, and the ledger keeps a count that could not be saved.
        let record = |Observation { agent, seen }| {
            drop(recorder::note(
                &self.store,
                gateway.ledger(),
                agent.map(RunId::new).as_ref(),
                seen,
            ))
        };
        let outcome = tokio::select! {
            ending = self.work(&mut legs) => {
                ending.map_err(|error| Ending::because(Status::Failed, format!("{error:#}")))
            }
            () = self.take_asks_up() => unreachable!("it goes on for ever"),
            stop = self.stop_request(order.timeout, signal) => Err(stop),
            () = async { while let Some(seen) = observations.recv().await { record(seen) } } => {
                unreachable!("the gateway holds the sender")
            }
        };
        let ChainRunner {
            conversation,
            worker,
            repository,
            ..
        } = legs;
        let ending = outcome.unwrap_or_else(|cut_short| Ending {
            result: conversation.heard.text(),
            ..cut_short
        });

        self.gateway.catalog().stop(&self.run);
        if let Some(worker) = worker
            && let Err(error) = worker.stop().await
        {
            self.note(format!("the worker could not be stopped: {error:#}"));
        }
        std::iter::from_fn(|| observations.try_recv().ok()).for_each(record);
        let project = git::project_of(&order.worker.cwd);
        let is_beside = |run: &Run| run.id != self.run && Path::new(&run.project) == project;
        let may_have_guards = self
            .chain
            .iter()
            .any(|choice| choice.backend() == Backend::Codex);
        if may_have_guards
            && self
                .store
                .live_runs()
                .is_ok_and(|live| !live.iter().any(is_beside))
        {
            Backend::Codex.spec().clean_up(conversation.launch.folder());
        }
        let mut ending = recorder::explain(&self.store, &self.run, ending);
        // A CLI on its own login has no gateway to do either.
        let secrets = self.gateway.secrets();
        ending.result = secrets
            .key_mask()
            .redact(&secrets.current_mask().restored(&ending.result));
        conversation
            .heard
            .events()
            .iter()
            .for_each(|event| drop(self.store.add_event(&self.run, event)));
        if let Some(worktree) = &conversation.launch.worktree {
            let kept = repository.map_or(Ok(Some("it holds earlier work")), |it| {
                it.remove_if_untouched(worktree)
            });
            self.note(match kept {
                Ok(None) => format!(
                    "worktree: {} was unchanged, and is removed",
                    worktree.display()
                ),
                Ok(Some(reason)) => format!("worktree: {} is kept: {reason}", worktree.display()),
                Err(error) => format!("worktree: {} is kept: {error:#}", worktree.display()),
            });
        }
        self.save(ending).await;
        let _ = self.gateway.ledger().save(&self.store);
        if let Some((_, actor)) = &order.claim {
            // Opening it moves the task on. If that fails, whoever opens it next does.
            let _ = Board::open(&self.store, &project, actor.clone(), Retention::default());
        }
        drop(conversation);
        self.store.tidy();
    }

    /// On a full disk, this process is all that holds the result of a detached run.
    async fn save(&self, ending: Ending) {
        let Err(error) = self.store.end_run(&self.run, &ending) else {
            return supervisor_handle::tell(&SupervisorMessage::Changed);
        };
        supervisor_handle::tell(&SupervisorMessage::Unsaved {
            ending: ending.clone(),
            error: format!("{error:#}"),
        });
        let Ok(signal) = process::stop_signal() else {
            return;
        };
        let saved = async {
            while self.store.end_run(&self.run, &ending).is_err() {
                sleep(SAVE_PAUSE).await;
            }
        };
        tokio::select! {
            _ = timeout(SAVE_TIME_LIMIT, saved) => {}
            _ = signal => {}
        }
    }

    async fn work(&self, legs: &mut ChainRunner<'_>) -> Result<Ending> {
        self.wait_for_room(legs.order).await?;
        if let Some(earlier) = self.wait_for_earlier_turns(&legs.order.session).await? {
            legs.conversation
                .move_to(WorkerConfig::of_run(&self.store, &self.store.run(&earlier)?)?.thread)?;
        }
        legs.follow(&self.chain).await
    }

    /// The worker makes them through its CLI, its `ask` tool or its shell, and only this process has the keys for them.
    async fn take_asks_up(&self) {
        let mut taken = HashSet::new();
        loop {
            let new = self
                .store
                .unanswered_asks(&self.run)
                .unwrap_or_default()
                .into_iter();
            for ask in new.filter(|ask| taken.insert(ask.id.clone())) {
                let Ok(launch) = self
                    .store
                    .run(&self.run)
                    .and_then(|run| WorkerConfig::of_run(&self.store, &run))
                else {
                    continue;
                };
                // If this fails, the ask comes to the caller after a minute.
                tokio::spawn(async move {
                    let _ = Triage {
                        folder: launch.folder().to_owned(),
                        permissions: launch.permissions.policy.into(),
                    }
                    .answer_or_pass_on(&ask)
                    .await;
                    supervisor_handle::tell(&SupervisorMessage::Changed);
                });
            }
            sleep(POLL_INTERVAL / 4).await;
        }
    }

    async fn wait_for_room(
        &self,
        RunSpec {
            ahead,
            max_parallel,
            ..
        }: &RunSpec,
    ) -> Result<()> {
        let going = || {
            Ok::<_, anyhow::Error>(
                self.store
                    .live_runs()?
                    .iter()
                    .filter(|it| ahead.contains(&it.id))
                    .count(),
            )
        };
        while ahead.len() >= *max_parallel && going()? >= *max_parallel {
            sleep(POLL_INTERVAL).await;
        }
        Ok(())
    }

    /// Of two processes that resume one session at once, one's turn is lost. Gives the last run that it waited for.
    async fn wait_for_earlier_turns(&self, session: &SessionId) -> Result<Option<RunId>> {
        let mut waited_for = None;
        while let Some(first) = self
            .store
            .live_runs()?
            .into_iter()
            .find(|run| run.session == *session)
            && first.id != self.run
        {
            if waited_for.replace(first.id.clone()).as_ref() != Some(&first.id) {
                self.note(format!(
                    "waiting for {}, which is using the session",
                    first.id
                ));
            }
            sleep(POLL_INTERVAL).await;
        }
        Ok(waited_for)
    }

    async fn stop_request(
        &self,
        timeout: Option<Duration>,
        signal: impl Future<Output = &'static str>,
    ) -> Ending {
        let cancel_asked = async {
            while !self
                .store
                .run(&self.run)
                .is_ok_and(|run| run.is_cancel_asked)
            {
                sleep(POLL_INTERVAL).await;
            }
        };
        let limit = timeout.unwrap_or(Duration::MAX);
        tokio::select! {
            () = cancel_asked => Ending::because(Status::Cancelled, "`relay cancel` stopped it"),
            ending = super::off::turned_off(&self.store, &self.run) => ending,
            () = supervisor_handle::abandoned() => Ending::because(Status::Cancelled, "the command that started it was stopped"),
            name = signal => Ending::because(Status::Cancelled, format!("its supervisor got {name}")),
            () = crate::os::deadline::sleep(limit) => Ending::because(Status::TimedOut, format!("it took over {}", humantime::format_duration(limit))),
        }
    }

    /// A note that cannot be saved is no reason to stop the work.
    fn note(&self, text: String) {
        let _ = self.store.add_event(&self.run, &RunEvent::Note { text });
    }
}
