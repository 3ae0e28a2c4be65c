//! The tools that start runs, wait for them and steer them.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::TIME_TO_STOP;
use super::call::{Call, ProgressReporter};
use crate::asks;
use crate::caller::Caller;
use crate::error::UserError;
use crate::runs::batch::{Agent, Batch, Origin, Page, Report};
use crate::runs::supervisor_handle::SupervisorHandle;
use crate::store::{self, Answer, Ask, Run, Store};
use crate::tasks::Many;
use crate::types::{AskId, RunId};

const MAX_RUN_IDS: usize = 256;
const MAX_RUNS_IN_PROGRESS_REPORT: usize = 3;

// Models pay for the doc comments of these inputs' fields. Where an input takes a run's id, a
// session's id will do too.

/// The input of `wait_runs`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WaitInput {
    run_ids: Many<String>,
    /// 0 just looks
    wait_seconds: Option<u32>,
}

/// The input of `read_run`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReadInput {
    run_id: String,
    offset: Option<usize>,
}

/// The input of `cancel_runs`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CancelInput {
    run_ids: Many<String>,
}

/// The input of `answer_ask`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AnswerInput {
    #[schemars(with = "String")]
    ask_id: AskId,
    /// One for each question
    answers: Option<Many<String>>,
    /// Why you refuse
    deny: Option<String>,
}

/// The output of a tool that waits for runs.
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

/// What ends a wait for runs, besides its time limit.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Until {
    AllEnded,
    /// Also an ask that is left to the calling model.
    AllEndedOrAsk,
}

/// What a call that waits for runs has to act on.
enum Update {
    AllEnded,
    Ask(Box<Ask>),
    Progress(String),
}

impl Call<'_> {
    pub async fn spawn(self, batch: Batch) -> Result<Reports> {
        batch.check()?;
        let origin = Origin {
            caller: &self.client.caller,
            mode: self.client.permission_mode,
            cwd: &self.server.cwd,
            config: &self.config,
            max_depth: batch.max_depth,
        };
        let (outcomes, mut supervisors) = self.start_all(batch.agents, &origin).await?;
        let ids: Vec<_> = outcomes.iter().flatten().cloned().collect();
        if ids.is_empty() {
            return Err(none_started(&outcomes));
        }
        // If the call is cancelled, the supervisors' handles are dropped, which cancels the runs.
        let time_limit = self.time_limit(batch.wait_seconds);
        self.watch(&ids, time_limit, Until::AllEndedOrAsk).await?;
        for supervisor in &mut supervisors {
            supervisor.let_go().await;
        }
        self.report(outcomes)
    }

    pub async fn wait(self, input: WaitInput) -> Result<Reports> {
        let ids = self.resolve(&input.run_ids.0, Caller::run)?;
        let time_limit = self.time_limit(input.wait_seconds);
        self.watch(&ids, time_limit, Until::AllEndedOrAsk).await?;
        self.report(ids.into_iter().map(Ok).collect())
    }

    pub fn read(&self, input: &ReadInput) -> Result<Page> {
        self.server.with_store(|store| {
            let run = self.client.caller.run(store, &input.run_id)?;
            Page::of(store, &run, input.offset.unwrap_or(0))
        })
    }

    pub async fn cancel(self, input: CancelInput) -> Result<Reports> {
        let ids = self.resolve(&input.run_ids.0, Caller::own_run)?;
        for id in &ids {
            self.server.with_store(|store| store.ask_to_cancel(id))?;
        }
        self.watch(&ids, TIME_TO_STOP, Until::AllEnded).await?;
        self.report(ids.into_iter().map(Ok).collect())
    }

    pub async fn answer(self, input: AnswerInput) -> Result<Reports> {
        // Some models fill each field that they do not use with an empty value.
        let replies = input.answers.filter(|replies| !replies.0.is_empty());
        let reason = input.deny.filter(|reason| !reason.is_empty());
        let answer = match (replies, reason) {
            (Some(Many(replies)), None) => Answer::Replies { replies },
            (None, Some(reason)) => Answer::Deny { reason },
            _ => bail!(UserError::new("that is no answer").hint("give either `answers` or `deny`")),
        };
        let caller = &self.client.caller;
        let awaited = self
            .server
            .with_store(|store| asks::answer(store, caller, &input.ask_id, &answer))?;
        let Some(run) = awaited else {
            return Ok(Reports { runs: Vec::new() });
        };
        let wait = WaitInput {
            run_ids: Many(vec![run.to_string()]),
            wait_seconds: None,
        };
        self.wait(wait).await
    }

    /// Starts each agent behind the server's earlier runs. Gives each one's run or why it has none,
    /// and the supervisors of those that have started.
    async fn start_all(
        &self,
        agents: Vec<Agent>,
        origin: &Origin<'_>,
    ) -> Result<(Vec<Result<RunId>>, Vec<SupervisorHandle>)> {
        let mut ahead = self.server.started.lock().await;
        let live = self.server.with_store(Store::live_runs)?;
        ahead.retain(|id| live.iter().any(|run| run.id == *id));
        let mut outcomes = Vec::new();
        let mut supervisors = Vec::new();
        for agent in agents {
            match self.start(agent, origin, &ahead).await {
                Ok((run, supervisor)) => {
                    ahead.push(run.clone());
                    supervisors.push(supervisor);
                    outcomes.push(Ok(run));
                }
                Err(error) => {
                    tracing::info!("an agent of `spawn_agents` was not started: {error:#}");
                    outcomes.push(Err(error));
                }
            }
        }
        Ok((outcomes, supervisors))
    }

    async fn start(
        &self,
        agent: Agent,
        origin: &Origin<'_>,
        ahead: &[RunId],
    ) -> Result<(RunId, SupervisorHandle)> {
        let spec = self
            .server
            .with_store(|store| agent.into_order(origin, store, ahead))?;
        SupervisorHandle::start(&spec).await
    }

    /// The runs that these run or session ids stand for, if the caller may `reach` all of them.
    fn resolve(
        &self,
        ids: &[String],
        reach: fn(&Caller, &Store, &str) -> Result<Run>,
    ) -> Result<Vec<RunId>> {
        if !(1..=MAX_RUN_IDS).contains(&ids.len()) {
            let error = UserError::new(format!("`run_ids` has {} entries", ids.len()));
            bail!(error.hint(format!("give 1 to {MAX_RUN_IDS}")));
        }
        self.server.with_store(|store| {
            ids.iter()
                .map(|id| Ok(reach(&self.client.caller, store, id)?.id))
                .collect()
        })
    }

    fn report(&self, outcomes: Vec<Result<RunId>>) -> Result<Reports> {
        let count = outcomes.len();
        let caller = &self.client.caller;
        self.server.with_store(|store| {
            let mut runs = Vec::new();
            for outcome in outcomes {
                runs.push(match outcome {
                    Ok(id) => Entry::Run(Report::of(store, caller, store.run(&id)?, count)?),
                    Err(error) => Entry::NotStarted {
                        status: "not_started",
                        problem: format!("{error:#}"),
                    },
                });
            }
            Ok(Reports { runs })
        })
    }

    /// Waits for the runs, for `time_limit` at most. It fails if the call is cancelled first.
    async fn watch(&self, ids: &[RunId], time_limit: Duration, until: Until) -> Result<()> {
        self.within(time_limit, self.follow_runs(ids, until)).await
    }

    async fn follow_runs(&self, ids: &[RunId], until: Until) -> Result<()> {
        // The server's own connection cannot be held while other calls go on.
        let mut store = Store::open()?;
        let mut reporter = ProgressReporter::default();
        let mut offered_to_person = HashSet::new();
        loop {
            let look = |store: &Store| self.next_update(store, ids, until, &reporter);
            match store::wait_until(&mut store, look).await? {
                Update::AllEnded => return Ok(()),
                // The person has not answered it, so it is left to the calling model.
                Update::Ask(ask) if offered_to_person.contains(&ask.id) => return Ok(()),
                Update::Ask(ask) => {
                    self.put_to_person(&ask, false).await?;
                    offered_to_person.insert(ask.id);
                }
                Update::Progress(message) => reporter.send(self, message).await,
            }
        }
    }

    fn next_update(
        &self,
        store: &Store,
        ids: &[RunId],
        until: Until,
        reporter: &ProgressReporter,
    ) -> Result<Option<Update>> {
        let mut going = store.live_runs()?;
        going.retain(|run| ids.contains(&run.id));
        if going.is_empty() {
            return Ok(Some(Update::AllEnded));
        }
        if until == Until::AllEndedOrAsk {
            for run in &going {
                if let Some(ask) = asks::pending(store, &self.client.caller, run)? {
                    return Ok(Some(Update::Ask(Box::new(ask))));
                }
            }
        }
        let message = reporter.due_message(self, || describe_progress(store, ids.len(), &going))?;
        Ok(message.map(Update::Progress))
    }
}

fn describe_progress(store: &Store, total: usize, going: &[Run]) -> Result<String> {
    let mut activities = Vec::new();
    for run in going.iter().take(MAX_RUNS_IN_PROGRESS_REPORT) {
        activities.push(format!("{}: {}", run.model, store.activity(&run.id)?));
    }
    let ended = total - going.len();
    Ok(format!(
        "{ended} of {total} ended; {}",
        activities.join("; ")
    ))
}

fn none_started(outcomes: &[Result<RunId>]) -> anyhow::Error {
    let mut lines = vec!["no agent was started".to_owned()];
    for (index, outcome) in outcomes.iter().enumerate() {
        if let Err(error) = outcome {
            lines.push(format!("agents[{index}]: {error:#}"));
        }
    }
    anyhow!(lines.join("\n"))
}
