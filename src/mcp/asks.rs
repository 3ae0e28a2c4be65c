//! The tools that make asks and list them.

use anyhow::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::time::sleep;

use super::call::{Call, ProgressReporter};
use crate::asks;
use crate::asks::{AskInput, GLANCE, Outcome};
use crate::caller::Caller;
use crate::store::{Ask, AskKind};
use crate::types::{AskId, RunId, SessionId};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(extend("properties" = {}))]
pub struct Nothing {}

#[derive(Serialize)]
pub struct Open {
    ask_id: AskId,
    run_id: Option<RunId>,
    #[serde(flatten)]
    subject: AskKind,
}

impl Call<'_> {
    pub async fn ask(self, query: AskInput) -> Result<Outcome> {
        let (ask, triage) = self.server.with_store(|store| {
            let run = match (&self.client.caller, &self.client.agent) {
                (Caller::Worker(run), _) => Some((**run).clone()),
                (_, Some(agent)) => store
                    .find_latest_run(&SessionId::new(agent))?
                    .filter(|run| !run.status.has_ended()),
                _ => None,
            };
            asks::pose(store, run.as_ref(), query, &self.config, &self.server.cwd)
        })?;
        let waiting = async {
            if let Some(triage) = triage {
                triage.answer_or_pass_on(&ask).await?;
            }
            tokio::select! {
                answered = self.until_answered(&ask) => answered,
                Err(error) = self.show_form(&ask) => Err(error),
            }
        };
        self.within(self.time_limit(None), waiting).await?;
        self.server
            .with_store(|store| Outcome::collect(store, &ask))
    }

    pub async fn list_asks(self, _: Nothing) -> Result<Vec<Open>> {
        let asks = self.server.with_store(|store| {
            store.open_asks(Some(&self.client.caller.project(&self.server.cwd)))
        })?;
        Ok(asks
            .into_iter()
            .map(
                |Ask {
                     id, run, subject, ..
                 }| Open {
                    ask_id: id,
                    run_id: run,
                    subject,
                },
            )
            .collect())
    }

    async fn until_answered(&self, ask: &Ask) -> Result<()> {
        let mut teller = ProgressReporter::default();
        while self
            .server
            .with_store(|store| store.ask(&ask.id))?
            .answer
            .is_none()
        {
            teller
                .tell(self, || {
                    Ok(format!("waiting; to answer, {}", asks::how_to_answer(ask)))
                })
                .await?;
            sleep(GLANCE).await;
        }
        Ok(())
    }

    /// An inline agent's caller is waiting for it, so only the person can answer. A process run's has no screen.
    async fn show_form(&self, ask: &Ask) -> Result<()> {
        let ask = self.server.with_store(|store| store.ask(&ask.id))?;
        if ask.answer.is_none() && !matches!(self.client.caller, Caller::Worker(_)) {
            self.put_to_person(&ask, true).await?;
        }
        Ok(())
    }
}
