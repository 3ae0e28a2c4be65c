//! The tools that make asks and list them.

use anyhow::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::call::{Call, ProgressReporter};
use crate::asks::{self, AskInput, AskState, Created, Outcome};
use crate::caller::Caller;
use crate::store::{self, Ask, AskKind, Run, Store};
use crate::types::{AskId, RunId};

/// The input of a tool that takes no arguments.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(extend("properties" = {}))]
pub struct NoInput {}

/// An entry in the output of `list_asks`.
#[derive(Serialize)]
pub struct OpenAsk {
    ask_id: AskId,
    run_id: Option<RunId>,
    #[serde(flatten)]
    subject: AskKind,
}

/// What a call that waits for an answer has to act on.
enum Update {
    Settled,
    Progress(String),
}

impl Call<'_> {
    pub async fn ask(self, input: AskInput) -> Result<Outcome> {
        let Created { ask, triage } = self.server.with_store(|store| {
            let run = self.own_run(store)?;
            asks::create(store, run.as_ref(), &input, &self.config, &self.server.cwd)
        })?;
        let waiting = async {
            if let Some(triage) = triage {
                triage.answer_or_pass_on_with(&ask, &self.config).await?;
            }
            tokio::select! {
                answered = self.wait_for_answer(&ask) => answered,
                Err(error) = self.show_form(&ask.id) => Err(error),
            }
        };
        self.within(self.time_limit(None), waiting).await?;
        self.server
            .with_store(|store| Outcome::collect(store, &ask))
    }

    pub fn list_asks(&self) -> Result<Vec<OpenAsk>> {
        let project = self.client.caller.project(&self.server.cwd);
        let open = self
            .server
            .with_store(|store| store.open_asks(Some(&project)))?;
        let entries = open.into_iter().map(|ask| OpenAsk {
            ask_id: ask.id,
            run_id: ask.run,
            subject: ask.subject,
        });
        Ok(entries.collect())
    }

    /// The run of the worker or the inline agent that makes the call.
    fn own_run(&self, store: &Store) -> Result<Option<Run>> {
        if let Caller::Worker(run) = &self.client.caller {
            return Ok(Some((**run).clone()));
        }
        let Some(agent) = &self.client.agent else {
            return Ok(None);
        };
        let latest = store.find_latest_run(agent)?;
        Ok(latest.filter(|run| !run.status.has_ended()))
    }

    async fn wait_for_answer(&self, ask: &Ask) -> Result<()> {
        // The server's own connection cannot be held while other calls go on.
        let mut store = Store::open()?;
        let mut reporter = ProgressReporter::default();
        loop {
            let update = store::wait_until(&mut store, |store| {
                if AskState::of(&store.load_ask(&ask.id)?).is_settled() {
                    return Ok(Some(Update::Settled));
                }
                let message = reporter.due_message(self, || Ok(asks::while_waiting(ask)))?;
                Ok(message.map(Update::Progress))
            });
            match update.await? {
                Update::Settled => return Ok(()),
                Update::Progress(message) => reporter.send(self, message).await,
            }
        }
    }

    /// An inline agent's caller is waiting for it, so only the person can answer. A process run's
    /// worker has no screen on which to show a form.
    async fn show_form(&self, id: &AskId) -> Result<()> {
        if matches!(self.client.caller, Caller::Worker(_)) {
            return Ok(());
        }
        let ask = self.server.with_store(|store| store.load_ask(id))?;
        if !AskState::of(&ask).is_settled() {
            self.put_to_person(&ask, true).await?;
        }
        Ok(())
    }
}
