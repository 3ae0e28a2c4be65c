//! The tools that start runs, wait for them and steer them.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::{Result, anyhow};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::time::sleep;

use super::call::{Call, ProgressReporter};
use super::client::Client;
use crate::asks;
use crate::caller::Caller;
use crate::error::UserError;
use crate::runs::POLL_INTERVAL;
use crate::runs::batch::{Batch, Origin, Page, Report};
use crate::runs::supervisor_handle::SupervisorHandle;
use crate::store::{Answer, Ask, Run, Store};
use crate::tasks::Many;
use crate::types::{AskId, RunId};

/// Enough for a worker to be asked to end, and then killed.
const TIME_TO_STOP: Duration = Duration::from_secs(15);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Wait {
    run_ids: Many<String>,
    /// 0 just looks
    wait_seconds: Option<u32>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Read {
    run_id: String,
    offset: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Cancel {
    run_ids: Many<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Reply {
    #[schemars(with = "String")]
    ask_id: AskId,
    /// One for each question
    answers: Option<Many<String>>,
    /// Why you refuse
    deny: Option<String>,
}

#[derive(Serialize)]
pub struct Reports {
    runs: Vec<Entry>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Entry {
    Run(Report),
    NotStarted {
        status: &'static str,
        problem: String,
    },
}

impl Call<'_> {
    pub async fn spawn(self, batch: Batch) -> Result<Reports> {
        batch.check()?;
        let (Client { caller, mode, .. }, config) = (&self.client, &self.config);
        let origin = Origin {
            caller,
            mode: mode
                .as_deref()
                .map(crate::permissions::PermissionMode::inherited_from),
            cwd: &self.server.cwd,
            config,
            max_depth: batch.max_depth,
        };
        let (mut outcomes, mut links) = (Vec::new(), Vec::new());
        let mut ahead = self.server.started.lock().await;
        let live = self.server.with_store(Store::live_runs)?;
        ahead.retain(|id| live.iter().any(|run| run.id == *id));
        for agent in batch.agents {
            let order = self
                .server
                .with_store(|store| agent.into_order(&origin, store, &ahead));
            let started = async { SupervisorHandle::start(&order?).await }.await;
            outcomes.push(started.map(|(run, link)| {
                links.push(link);
                ahead.push(run.clone());
                run
            }));
        }
        drop(ahead);
        let ids: Vec<_> = outcomes.iter().flatten().cloned().collect();
        if ids.is_empty() {
            let problems = outcomes
                .iter()
                .filter_map(|it| it.as_ref().err())
                .enumerate();
            let problems: Vec<_> = problems
                .map(|(at, error)| format!("agents[{at}]: {error:#}"))
                .collect();
            return Err(anyhow!("no agent was started\n{}", problems.join("\n")));
        }
        // If the call is cancelled, the links are dropped, and that cancels the runs.
        self.watch(&ids, self.time_limit(batch.wait_seconds), true)
            .await?;
        for link in &mut links {
            link.let_go().await;
        }
        self.report(outcomes)
    }

    pub async fn wait(
        self,
        Wait {
            run_ids,
            wait_seconds,
        }: Wait,
    ) -> Result<Reports> {
        let ids = self.resolve(run_ids, Caller::run)?;
        self.watch(&ids, self.time_limit(wait_seconds), true)
            .await?;
        self.report(ids.into_iter().map(Ok).collect())
    }

    pub async fn read(self, Read { run_id, offset }: Read) -> Result<Page> {
        self.server.with_store(|store| {
            Page::of(
                store,
                &self.client.caller.run(store, &run_id)?,
                offset.unwrap_or(0),
            )
        })
    }

    pub async fn cancel(self, Cancel { run_ids }: Cancel) -> Result<Reports> {
        let ids = self.resolve(run_ids, Caller::own_run)?;
        self.server
            .with_store(|store| ids.iter().try_for_each(|id| store.ask_to_cancel(id)))?;
        self.watch(&ids, TIME_TO_STOP, false).await?;
        self.report(ids.into_iter().map(Ok).collect())
    }

    pub async fn answer(
        self,
        Reply {
            ask_id,
            answers,
            deny,
        }: Reply,
    ) -> Result<Reports> {
        let answer = match (
            answers.filter(|it| !it.0.is_empty()),
            deny.filter(|it| !it.is_empty()),
        ) {
            (Some(Many(replies)), None) => Answer::Replies { replies },
            (None, Some(reason)) => Answer::Deny { reason },
            _ => {
                return Err(UserError::new("that is no answer")
                    .hint("give either `answers` or `deny`")
                    .into());
            }
        };
        let run = self
            .server
            .with_store(|store| asks::answer(store, &self.client.caller, &ask_id, &answer))?;
        let Some(run) = run else {
            return Ok(Reports { runs: Vec::new() });
        };
        self.wait(Wait {
            run_ids: Many(vec![run.to_string()]),
            wait_seconds: None,
        })
        .await
    }

    /// The runs that these run or session ids stand for, if the caller may `reach` all of them.
    fn resolve(
        &self,
        Many(ids): Many<String>,
        reach: fn(&Caller, &Store, &str) -> Result<Run>,
    ) -> Result<Vec<RunId>> {
        if !(1..=256).contains(&ids.len()) {
            return Err(
                UserError::new(format!("`run_ids` has {} entries", ids.len()))
                    .hint("give 1 to 256")
                    .into(),
            );
        }
        self.server.with_store(|store| {
            ids.iter()
                .map(|id| Ok(reach(&self.client.caller, store, id)?.id))
                .collect()
        })
    }

    fn report(&self, outcomes: Vec<Result<RunId>>) -> Result<Reports> {
        let among = outcomes.len();
        let entry = |store: &Store, outcome: Result<RunId>| match outcome {
            Ok(id) => {
                Report::of(store, &self.client.caller, store.run(&id)?, among).map(Entry::Run)
            }
            Err(error) => Ok(Entry::NotStarted {
                status: "not_started",
                problem: format!("{error:#}"),
            }),
        };
        let runs = self
            .server
            .with_store(|store| outcomes.into_iter().map(|it| entry(store, it)).collect())?;
        Ok(Reports { runs })
    }

    /// Returns when all have ended, after `patience`, or for an ask that is left to the caller. Fails if the call is
    /// cancelled first.
    async fn watch(&self, ids: &[RunId], time_limit: Duration, heeds_asks: bool) -> Result<()> {
        let watching = async {
            let (mut teller, mut put_to_person) = (ProgressReporter::default(), HashSet::new());
            loop {
                let (going, ask) = self.server.with_store(|store| self.look(store, ids))?;
                match ask.filter(|_| heeds_asks) {
                    _ if going.is_empty() => return Ok(()),
                    Some(ask) if put_to_person.insert(ask.id.clone()) => {
                        self.put_to_person(&ask, false).await?
                    }
                    Some(_) => return Ok(()),
                    None => {
                        teller
                            .tell(self, || self.progress(ids.len(), &going))
                            .await?
                    }
                }
                sleep(POLL_INTERVAL / 4).await;
            }
        };
        self.within(time_limit, watching).await
    }

    /// The runs that are still going, and the first ask among them.
    fn look(&self, store: &Store, ids: &[RunId]) -> Result<(Vec<Run>, Option<Ask>)> {
        let mut going = store.live_runs()?;
        going.retain(|run| ids.contains(&run.id));
        let ask = going
            .iter()
            .find_map(|run| asks::pending(store, &self.client.caller, run).transpose())
            .transpose()?;
        Ok((going, ask))
    }

    fn progress(&self, all: usize, going: &[Run]) -> Result<String> {
        let doing = |run: &Run| {
            self.server
                .with_store(|store| Ok(format!("{}: {}", run.model, store.activity(&run.id)?)))
        };
        let doing = going
            .iter()
            .take(3)
            .map(doing)
            .collect::<Result<Vec<_>>>()?;
        Ok(format!(
            "{} of {all} ended; {}",
            all - going.len(),
            doing.join("; ")
        ))
    }
}
