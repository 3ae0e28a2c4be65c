//! The `flow` tool.

use std::collections::HashSet;

use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use tokio::time::sleep;

use super::call::{Call, ProgressReporter};
use crate::error::UserError;
use crate::flow::control::{self, Control, Input};
use crate::flow::{Flow, Host, Options, Progress, Report};
use crate::runs::POLL_INTERVAL;

#[derive(Deserialize, JsonSchema)]
pub struct Arguments {
    /// Starts a flow
    goal: Option<String>,
    #[serde(flatten)]
    options: Options,
    action: Option<Action>,
    /// Default: this project's latest
    flow_id: Option<String>,
    /// For continue: what `next` asks for
    #[schemars(with = "Option<String>")]
    input: Option<Value>,
    #[serde(flatten)]
    #[schemars(skip)]
    unknown: serde_json::Map<String, Value>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Action {
    Start,
    Continue,
    Status,
    Abort,
}

impl Call<'_> {
    pub async fn flow(
        self,
        Arguments {
            goal,
            options,
            action,
            flow_id,
            input,
            unknown,
        }: Arguments,
    ) -> Result<Report> {
        if let Some(name) = unknown.keys().next() {
            return Err(UserError::new(format!("unknown field `{name}`"))
                .hint("correct that, and call again")
                .into());
        }
        let (caller, cwd) = (&self.client.caller, &self.server.cwd);
        let control = Control {
            caller,
            host: Host::of(caller, self.client.model.clone()),
            config: &self.config,
            cwd,
        };
        let (goal, flow_id) = (
            goal.filter(|it| !it.is_empty()),
            flow_id.filter(|it| !it.is_empty()),
        );
        let action = action.unwrap_or(if goal.is_some() && flow_id.is_none() {
            Action::Start
        } else {
            Action::Continue
        });
        let (id, told) = if action == Action::Start {
            if self.client.mode.as_deref() == Some("plan") {
                return Err(
                    UserError::new("a flow changes files, and you are in plan mode")
                        .hint("leave it first")
                        .into(),
                );
            }
            (
                control
                    .start(&goal.unwrap_or_default(), &options, None)
                    .await?,
                0,
            )
        } else {
            let flow = self
                .server
                .with_store(|store| Flow::load(store, flow_id.as_deref(), &caller.project(cwd)))?;
            (flow.id, flow.notes.len())
        };
        match action {
            Action::Continue => {
                let text = input.map(|it| it.as_str().map_or_else(|| it.to_string(), Into::into));
                control
                    .resume(
                        &id,
                        Input {
                            text,
                            allowed: None,
                        },
                    )
                    .await?;
            }
            Action::Abort => control.abort(&id).await?,
            Action::Start | Action::Status => {}
        }
        if action != Action::Status
            && self
                .within(self.time_limit(None), self.follow(&control, &id))
                .await
                .is_err()
        {
            // A client that merely goes leaves the flow running.
            if self.context.ct.is_cancelled() && !self.server.client_gone.is_cancelled() {
                control.pause(&id).await?;
            }
        }
        let go_on = |input: Option<&str>| {
            format!(
                "call `flow` with action \"continue\", flow_id \"{id}\"{}.",
                input
                    .map(|it| format!(", and as input {it}"))
                    .unwrap_or_default()
            )
        };
        let mut report = self.server.with_store(|store| {
            let (flow, progress) = Flow::look(store, &id)?;
            Report::of(flow, progress, store, &go_on)
        })?;
        if action != Action::Status
            && matches!(report.status, Progress::Running | Progress::Waiting)
        {
            report.stages.clear();
            report.notes.drain(..told.min(report.notes.len()));
        }
        Ok(report)
    }

    async fn follow(&self, control: &Control<'_>, id: &str) -> Result<()> {
        let (mut teller, mut put_to_person) = (ProgressReporter::default(), HashSet::new());
        loop {
            let (flow, progress) = self.server.with_store(|store| Flow::look(store, id))?;
            let question = || format!("This would {}", control::allowing(&flow, flow.command()));
            match (
                self.server.with_store(|store| flow.ask(store))?,
                progress,
                flow.needs_permission(),
            ) {
                (Some(ask), ..) if put_to_person.insert(ask.id.clone()) => {
                    self.put_to_person(&ask, false).await?
                }
                (None, Progress::Running, _) => teller.tell(self, || Ok(flow.stage_name())).await?,
                (None, Progress::Waiting, true)
                    if self.consent(&question(), None).await == Some(true) =>
                {
                    control
                        .resume(
                            id,
                            Input {
                                text: None,
                                allowed: Some(flow.command().into()),
                            },
                        )
                        .await?;
                }
                _ => return Ok(()),
            }
            sleep(POLL_INTERVAL / 2).await;
        }
    }
}
