//! The tools that start runs, wait for them and steer them.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use rmcp::model::ProgressNotificationParam;
use rmcp::service::ElicitationError;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::time::sleep;

use super::client::Client;
use super::{Context, Server};
use crate::config::Config;
use crate::dispatch::{Batch, Origin, Page, Report};
use crate::error::UserError;
use crate::runs::link::Link;
use crate::runs::{Caller, POLL, asks};
use crate::store::{Answer, Ask, Run, Store, Subject, Time};
use crate::tasks::Many;
use crate::text::printable;

/// The least and the most time between two reports of progress.
const PROGRESS: [Duration; 2] = [Duration::from_millis(500), Duration::from_secs(10)];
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
    ask_id: String,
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
    NotStarted { status: &'static str, problem: String },
}

/// The form in which the person is asked for a permission.
#[derive(Deserialize, JsonSchema)]
struct Consent {
    /// Let the worker do this
    allow: bool,
}
rmcp::elicit_safe!(Consent);

pub struct Call<'a> {
    pub server: &'a Server,
    pub client: Client,
    pub config: Config,
    pub context: &'a Context,
}

impl Call<'_> {
    pub async fn spawn(self, batch: Batch) -> Result<Reports> {
        batch.check()?;
        let (Client { caller, mode, .. }, config) = (&self.client, &self.config);
        let origin =
            Origin { caller, mode: mode.as_deref(), cwd: &self.server.cwd, config, max_depth: batch.max_depth };
        let (mut outcomes, mut links) = (Vec::new(), Vec::new());
        let mut ahead = self.server.started.lock().await;
        let live = self.server.with_store(Store::live_runs)?;
        ahead.retain(|id| live.iter().any(|run| run.id == *id));
        for agent in batch.agents {
            let order = self.server.with_store(|store| agent.into_order(&origin, store, &ahead));
            let started = async { Link::start(&order?).await }.await;
            outcomes.push(started.map(|(run, link)| {
                links.push(link);
                ahead.push(run.clone());
                run
            }));
        }
        drop(ahead);
        let ids: Vec<_> = outcomes.iter().flatten().cloned().collect();
        if ids.is_empty() {
            let problems = outcomes.iter().filter_map(|it| it.as_ref().err()).enumerate();
            let problems: Vec<_> = problems.map(|(at, error)| format!("agents[{at}]: {error:#}")).collect();
            return Err(anyhow!("no agent was started\n{}", problems.join("\n")));
        }
        // If the call is cancelled, the links are dropped, and that cancels the runs.
        self.watch(&ids, self.patience(batch.wait_seconds), true).await?;
        for link in &mut links {
            link.let_go().await;
        }
        self.report(outcomes)
    }

    pub async fn wait(self, Wait { run_ids, wait_seconds }: Wait) -> Result<Reports> {
        let ids = self.resolve(run_ids, Caller::run)?;
        self.watch(&ids, self.patience(wait_seconds), true).await?;
        self.report(ids.into_iter().map(Ok).collect())
    }

    pub async fn read(self, Read { run_id, offset }: Read) -> Result<Page> {
        self.server.with_store(|store| Page::of(store, &self.client.caller.run(store, &run_id)?, offset.unwrap_or(0)))
    }

    pub async fn cancel(self, Cancel { run_ids }: Cancel) -> Result<Reports> {
        let ids = self.resolve(run_ids, Caller::own_run)?;
        self.server.with_store(|store| ids.iter().try_for_each(|id| store.ask_to_cancel(id)))?;
        self.watch(&ids, TIME_TO_STOP, false).await?;
        self.report(ids.into_iter().map(Ok).collect())
    }

    pub async fn answer(self, Reply { ask_id, answers, deny }: Reply) -> Result<Reports> {
        let answer = match (answers.filter(|it| !it.0.is_empty()), deny.filter(|it| !it.is_empty())) {
            (Some(Many(replies)), None) => Answer::Replies { replies },
            (None, Some(reason)) => Answer::Deny { reason },
            _ => return Err(UserError::new("that is no answer").hint("give either `answers` or `deny`").into()),
        };
        let run = self.server.with_store(|store| asks::answer(store, &self.client.caller, &ask_id, &answer))?;
        self.wait(Wait { run_ids: Many(vec![run]), wait_seconds: None }).await
    }

    /// The runs that these run or session ids stand for, if the caller may `reach` all of them.
    fn resolve(&self, Many(ids): Many<String>, reach: fn(&Caller, &Store, &str) -> Result<Run>) -> Result<Vec<String>> {
        if !(1..=256).contains(&ids.len()) {
            return Err(UserError::new(format!("`run_ids` has {} entries", ids.len())).hint("give 1 to 256").into());
        }
        self.server.with_store(|store| ids.iter().map(|id| Ok(reach(&self.client.caller, store, id)?.id)).collect())
    }

    fn patience(&self, seconds: Option<u32>) -> Duration {
        let asked = seconds.map(|seconds| Duration::from_secs(seconds.into()));
        asked.unwrap_or(Duration::MAX).min(self.server.longest_wait.unwrap_or(self.client.patience))
    }

    fn report(&self, outcomes: Vec<Result<String>>) -> Result<Reports> {
        let among = outcomes.len();
        let entry = |store: &Store, outcome: Result<String>| match outcome {
            Ok(id) => Report::of(store, &self.client.caller, store.run(&id)?, among).map(Entry::Run),
            Err(error) => Ok(Entry::NotStarted { status: "not_started", problem: format!("{error:#}") }),
        };
        let runs = self.server.with_store(|store| outcomes.into_iter().map(|it| entry(store, it)).collect())?;
        Ok(Reports { runs })
    }

    /// Returns when all have ended, after `patience`, or for an ask that is left to the caller. Fails if the call is
    /// cancelled first.
    async fn watch(&self, ids: &[String], patience: Duration, heeds_asks: bool) -> Result<()> {
        let watching = async {
            let (mut progress, mut put_to_person) = (Progress::new(), HashSet::new());
            loop {
                let (going, ask) = self.server.with_store(|store| self.look(store, ids))?;
                match ask.filter(|_| heeds_asks) {
                    _ if going.is_empty() => return Ok(()),
                    Some(ask) if put_to_person.insert(ask.id.clone()) => self.put_to_person(&ask).await?,
                    Some(_) => return Ok(()),
                    None => progress.tell(self, ids.len(), &going).await?,
                }
                sleep(POLL / 4).await;
            }
        };
        tokio::select! {
            biased;
            () = self.context.ct.cancelled() => Err(anyhow!("the call was cancelled")),
            outcome = watching => outcome,
            () = sleep(patience) => Ok(()),
            () = self.server.client_gone.cancelled(), if !patience.is_zero() => Err(anyhow!("the client has gone")),
        }
    }

    /// The runs that are still going, and the first ask among them.
    fn look(&self, store: &Store, ids: &[String]) -> Result<(Vec<Run>, Option<Ask>)> {
        let mut going = store.live_runs()?;
        going.retain(|run| ids.contains(&run.id));
        let ask =
            going.iter().find_map(|run| asks::pending(store, &self.client.caller, run).transpose()).transpose()?;
        Ok((going, ask))
    }

    /// The client shows the form to the person, and not to its model. One that cannot leaves the ask open.
    async fn put_to_person(&self, ask: &Ask) -> Result<()> {
        let Subject::Permission { .. } = ask.subject else { return Ok(()) };
        let (question, left) = (format!("{} asks for {}", ask.run, ask.subject), ask.expires_at.since(Time::now()));
        let answer = match self.context.peer.elicit_with_timeout(printable(&question), Some(left)).await {
            Ok(Some(Consent { allow: true })) => Answer::Allow,
            Ok(Some(_)) | Err(ElicitationError::UserDeclined) => Answer::Deny { reason: "The user said no.".into() },
            Ok(None) | Err(_) => return Ok(()),
        };
        self.server.with_store(|store| store.answer(&ask.id, &answer)).map(drop)
    }
}

struct Progress {
    count: u32,
    last: (Option<Instant>, String),
}

impl Progress {
    fn new() -> Self {
        Self { count: 0, last: (None, String::new()) }
    }

    async fn tell(&mut self, call: &Call<'_>, all: usize, going: &[Run]) -> Result<()> {
        let since = self.last.0.map_or(Duration::MAX, |told| told.elapsed());
        let Some(token) = call.context.meta.get_progress_token().filter(|_| since >= PROGRESS[0]) else {
            return Ok(());
        };
        let doing =
            |run: &Run| call.server.with_store(|store| Ok(format!("{}: {}", run.model, store.activity(&run.id)?)));
        let doing = going.iter().take(3).map(doing).collect::<Result<Vec<_>>>()?;
        let message = format!("{} of {all} ended; {}", all - going.len(), doing.join("; "));
        if message != self.last.1 || since >= PROGRESS[1] {
            (self.count, self.last) = (self.count + 1, (Some(Instant::now()), message.clone()));
            // A client that has gone is noticed by the end of its input.
            let _ = call
                .context
                .peer
                .notify_progress(ProgressNotificationParam::new(token, self.count.into()).with_message(message))
                .await;
        }
        Ok(())
    }
}
