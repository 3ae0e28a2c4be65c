//! The `flow` tool.
//!
//! The doc comments of the arguments are in the tool's schema. Those of their types are kept out
//! with an empty `description`, since every request would pay for them.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use tokio::time::timeout;

use super::call::{Call, ProgressReporter};
use crate::error::UserError;
use crate::flow::control::{self, Control, Input};
use crate::flow::{Flow, Host, Options, Progress, Report, Snapshot};
use crate::store::Store;

/// How often the reporter of progress gets its turn while nothing changes.
const PROGRESS_INTERVAL: Duration = Duration::from_millis(250);

/// The arguments of the `flow` tool.
#[derive(Deserialize, JsonSchema)]
#[schemars(description = "")]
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
    // serde cannot deny unknown fields beside a flattened one.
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

impl Arguments {
    /// A model may give an empty string for an argument that it has no use for.
    fn goal(&self) -> Option<&str> {
        self.goal.as_deref().filter(|goal| !goal.is_empty())
    }

    fn flow_id(&self) -> Option<&str> {
        self.flow_id.as_deref().filter(|id| !id.is_empty())
    }

    fn action(&self) -> Action {
        match self.action {
            Some(action) => action,
            None if self.goal().is_some() && self.flow_id().is_none() => Action::Start,
            None => Action::Continue,
        }
    }

    /// A model may give a plan or a verdict as JSON, and not as a string that holds it.
    fn input(&self) -> Input {
        let text = self.input.as_ref().map(|input| match input {
            Value::String(text) => text.clone(),
            json => json.to_string(),
        });
        Input {
            text,
            allowed_check: None,
        }
    }
}

impl Call<'_> {
    pub async fn flow(self, arguments: Arguments) -> Result<Report> {
        if let Some(name) = arguments.unknown.keys().next() {
            let unknown = UserError::new(format!("unknown field `{name}`"));
            return Err(unknown.hint("correct that, and call again").into());
        }
        let caller = &self.client.caller;
        // The server's own connection is shared by all calls, so it cannot be held during a wait.
        let mut store = Store::open()?;
        let mut control = Control {
            store: &mut store,
            config: &self.config,
            caller,
            host: Host::of(caller, self.client.model.clone()),
            cwd: &self.server.cwd,
        };
        let action = arguments.action();
        if action == Action::Start {
            let id = self.start_flow(&mut control, &arguments).await?;
            return self.follow_and_report(&mut control, &id, 0).await;
        }
        let project = caller.project(control.cwd);
        let Flow { id, notes, .. } = Flow::find(control.store, arguments.flow_id(), &project)?;
        if action == Action::Status {
            return report_on(control.store, &id);
        }
        if action == Action::Abort {
            control.abort(&id).await?;
        } else {
            control.resume(&id, arguments.input()).await?;
        }
        self.follow_and_report(&mut control, &id, notes.len()).await
    }

    async fn start_flow(&self, control: &mut Control<'_>, arguments: &Arguments) -> Result<String> {
        if self.client.is_planning() {
            let refusal = UserError::new("a flow changes files, and you are in plan mode");
            return Err(refusal.hint("leave it first").into());
        }
        let goal = arguments.goal().unwrap_or_default();
        control.start(goal, &arguments.options, None).await
    }

    /// `notes_seen` is the number of notes that the flow had before this call.
    async fn follow_and_report(
        &self,
        control: &mut Control<'_>,
        id: &str,
        notes_seen: usize,
    ) -> Result<Report> {
        let following = self.follow_flow(control, id);
        if let Err(error) = self.within(self.time_limit(None), following).await {
            tracing::info!(flow = %id, "The call no longer follows its flow: {error:#}");
            // A client that merely goes leaves the flow running.
            if self.context.ct.is_cancelled() && !self.server.client_gone.is_cancelled() {
                control.pause(id).await?;
            }
        }
        let mut report = report_on(control.store, id)?;
        // Until the flow ends or stops, the host is told only what is new.
        if matches!(report.status, Progress::Running | Progress::Waiting) {
            report.stages.clear();
            report.notes.drain(..notes_seen.min(report.notes.len()));
        }
        Ok(report)
    }

    /// Returns when the flow is no longer running, or needs what the person has not given.
    async fn follow_flow(&self, control: &mut Control<'_>, id: &str) -> Result<()> {
        let mut reporter = ProgressReporter::default();
        let mut asks_shown = HashSet::new();
        loop {
            let snapshot = Snapshot::read(control.store, id)?;
            let flow = &snapshot.flow;
            if let Some(ask) = &snapshot.ask {
                if !asks_shown.insert(ask.id.clone()) {
                    return Ok(());
                }
                self.put_to_person(ask, false).await?;
            } else if snapshot.progress == Progress::Running {
                reporter.tell(self, || Ok(flow.stage_name())).await?;
                let changed = timeout(PROGRESS_INTERVAL, snapshot.changed(control.store)).await;
                changed.unwrap_or(Ok(()))?;
            } else if snapshot.waits_for_approval() && self.ask_to_allow_check(flow).await {
                control.allow_check(flow).await?;
            } else {
                return Ok(());
            }
        }
    }

    async fn ask_to_allow_check(&self, flow: &Flow) -> bool {
        let action = control::allowing(flow, flow.check_command());
        self.consent(&format!("This would {action}"), None).await == Some(true)
    }
}

fn report_on(store: &Store, id: &str) -> Result<Report> {
    let how_to_continue = |input: Option<&str>| {
        let with_input = input.map_or_default(|input| format!(", and as input {input}"));
        format!("call `flow` with action \"continue\", flow_id \"{id}\"{with_input}.")
    };
    let (flow, progress) = Flow::look(store, id)?;
    Report::of(flow, progress, store, &how_to_continue)
}
