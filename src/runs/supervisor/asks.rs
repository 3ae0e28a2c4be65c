//! A run's asks: taking each to the triage, and its answer back to the worker.

use std::collections::HashSet;

use anyhow::Result;
use futures_util::future::LocalBoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use serde_json::Value;
use tokio::task::JoinHandle;
use tracing::{Instrument, warn};

use super::Supervisor;
use crate::asks::{self, Triage};
use crate::backend::WorkerConfig;
use crate::git;
use crate::runs::supervisor_handle::{self, SupervisorMessage};
use crate::store::{Answer, Ask, AskKind, NewAsk, Store};
use crate::types::AskId;

/// The asks that a worker has made through its CLI, and that it is waiting on.
pub struct OpenAsks<'a> {
    supervisor: &'a Supervisor,
    /// Each ask, with the CLI's request that its answer goes to.
    requests: Vec<(AskId, Value)>,
    answers: FuturesUnordered<LocalBoxFuture<'a, Result<Ask>>>,
}

impl<'a> OpenAsks<'a> {
    pub fn new(supervisor: &'a Supervisor) -> Self {
        Self {
            supervisor,
            requests: Vec::new(),
            answers: FuturesUnordered::new(),
        }
    }

    /// Records an ask, and starts its triage.
    pub fn add(&mut self, request: Value, subject: &AskKind, worker: &WorkerConfig) -> Result<()> {
        let store = &self.supervisor.store;
        let ask = store.add_ask(&NewAsk {
            run: Some(&self.supervisor.run),
            project: &git::project_of(&worker.cwd),
            subject,
            context: None,
            time_limit: self.supervisor.config.ask_timeout,
        })?;
        let id = ask.id.clone();
        self.requests.push((id.clone(), request));
        let triage = start_triage(ask, worker);
        self.answers.push(answer(store, id, triage).boxed_local());
        Ok(())
    }

    /// The next ask to be answered, with its request. It waits for ever while none is open, and is
    /// safe to cancel.
    pub async fn next_answered(&mut self) -> Result<(Ask, Value)> {
        while let Some(ask) = self.answers.next().await {
            let ask = ask?;
            // One that is no longer here was withdrawn.
            if let Some(place) = self.requests.iter().position(|(id, _)| *id == ask.id) {
                return Ok((ask, self.requests.remove(place).1));
            }
        }
        std::future::pending().await
    }

    /// Closes the asks whose requests the worker no longer waits for.
    pub fn withdraw(&mut self, is_withdrawn: impl Fn(&Value) -> bool) -> Result<()> {
        let answer = Answer::Deny {
            reason: "the worker withdrew it".into(),
        };
        for (id, _) in self
            .requests
            .extract_if(.., |(_, request)| is_withdrawn(request))
        {
            self.supervisor.store.answer(&id, &answer)?;
        }
        Ok(())
    }
}

/// Gives the ask once it has an answer. The store is watched only for an answer from another
/// process, or for the end of the ask's time: the triage says by itself when it is done.
async fn answer(store: &Store, id: AskId, triage: JoinHandle<()>) -> Result<Ask> {
    let answered = |store: &Store| {
        Ok(Some(asks::expire_if_due(store, &id)?).filter(|ask| ask.answer.is_some()))
    };
    tokio::select! {
        ask = store.wait_until(answered) => ask,
        _ = triage => store.wait_until(answered).await,
    }
}

/// Triages the asks that the worker makes with its `ask` tool or with `relay ask`. Other processes
/// record those, but only this one has the keys to answer them.
pub async fn triage_those_of_other_processes(supervisor: &Supervisor) -> ! {
    let Supervisor { store, run, .. } = supervisor;
    let mut seen = HashSet::new();
    loop {
        let change = store.next_change();
        for ask in store.unanswered_asks(run).unwrap_or_default() {
            if ask.context.is_none() || !seen.insert(ask.id.clone()) {
                continue;
            }
            match store
                .run(run)
                .and_then(|run| WorkerConfig::of_run(store, &run))
            {
                Ok(worker) => drop(start_triage(ask, &worker)),
                Err(error) => warn!("{} cannot be triaged: {error:#}", ask.id),
            }
        }
        change.await;
    }
}

/// If the triage fails, the ask comes to the caller after a minute.
fn start_triage(ask: Ask, worker: &WorkerConfig) -> JoinHandle<()> {
    let triage = Triage {
        folder: worker.folder().to_owned(),
        permissions: worker.permissions.policy.clone().into(),
    };
    let work = async move {
        if let Err(error) = triage.answer_or_pass_on(&ask).await {
            warn!("the triage of {} failed: {error:#}", ask.id);
        }
        supervisor_handle::tell(&SupervisorMessage::Changed);
    };
    tokio::spawn(work.in_current_span())
}
