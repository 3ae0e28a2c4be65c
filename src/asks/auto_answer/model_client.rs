//! The Answer Runner's requests to its chain of models, through a gateway of its own.

use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Result, anyhow};
use serde::Deserialize;
use serde_json::{Value, json};

use super::assignment::Assignment;
use crate::asks::triage::SharedStore;
use crate::gateway::{self, Gateway, GatewayEvent};
use crate::routing::RouteOptions;
use crate::store::{Ask, RunEvent};
use crate::types::RunId;

/// A client for the requests about one ask. What they use counts as the run's.
pub struct ModelClient<'a> {
    /// Never empty.
    chain: &'a [String],
    folder: &'a Path,
    gateway: Arc<Gateway>,
    recorder: Arc<UsageRecorder>,
}

/// One message of the model's.
pub struct Response {
    /// All its blocks as they came, to be sent back in the next request.
    pub content: Vec<Value>,
    pub text: String,
    pub tool_uses: Vec<ToolUse>,
}

/// A tool call in a message.
#[derive(Deserialize)]
pub struct ToolUse {
    pub id: String,
    pub name: String,
    pub input: Value,
}

#[derive(Deserialize)]
struct Message {
    content: Vec<Value>,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Block {
    Text {
        text: String,
    },
    ToolUse(ToolUse),
    #[serde(other)]
    Other,
}

impl<'a> ModelClient<'a> {
    pub fn new(ask: &Ask, chain: &'a [String], folder: &'a Path, store: SharedStore) -> Self {
        let recorder = Arc::new(UsageRecorder {
            store,
            run: ask.run.clone(),
            last_model: Mutex::default(),
        });
        let observer = Arc::clone(&recorder);
        let gateway = Gateway::observed_by(move |observation| observer.record(observation.event));
        Self {
            chain,
            folder,
            gateway: Arc::new(gateway),
            recorder,
        }
    }

    pub async fn send(&self, assignment: &Assignment<'_>, messages: &[Value]) -> Result<Response> {
        let mut request = json!({
            "model": self.chain[0],
            "max_tokens": assignment.role.max_tokens,
            "messages": messages,
        });
        if !assignment.tools.is_empty() {
            let definitions = assignment.tools.iter().map(|tool| tool.definition());
            request["tools"] = definitions.collect();
        }
        let caller = gateway::Caller {
            agent: Some(assignment.ask.id.to_string()),
            options: RouteOptions {
                fallbacks: self.chain[1..].to_vec(),
                folder: Some(self.folder.to_owned()),
                ..RouteOptions::default()
            },
            ..gateway::Caller::default()
        };
        let exchange = self
            .gateway
            .accept(request.to_string().into(), caller)
            .map_err(|error| anyhow!(error.message))?;
        let answer = exchange
            .answer(None)
            .await
            .map_err(|error| anyhow!(error.message))?;
        Response::parse(serde_json::to_value(answer.message)?)
    }

    /// The name of the model that has answered last.
    pub fn last_model(&self) -> String {
        let last_model = self.recorder.last_model.lock();
        last_model.unwrap_or_else(PoisonError::into_inner).clone()
    }
}

impl Response {
    fn parse(message: Value) -> Result<Self> {
        let Message { content } = serde_json::from_value(message)?;
        let mut text = String::new();
        let mut tool_uses = Vec::new();
        for block in &content {
            match Block::deserialize(block)? {
                Block::Text { text: part } => text += &part,
                Block::ToolUse(tool_use) => tool_uses.push(tool_use),
                Block::Other => {}
            }
        }
        Ok(Self {
            content,
            text,
            tool_uses,
        })
    }
}

/// The observer that saves the gateway's usage and fallbacks.
struct UsageRecorder {
    store: SharedStore,
    run: Option<RunId>,
    last_model: Mutex<String>,
}

impl UsageRecorder {
    /// A lost count is no reason to leave the worker waiting, so a failure is only logged.
    fn record(&self, event: GatewayEvent) {
        if let Err(error) = self.save(event) {
            let run = self.run.as_ref().map(tracing::field::display);
            tracing::warn!(run, "what the runner did could not be saved: {error:#}");
        }
    }

    fn save(&self, event: GatewayEvent) -> Result<()> {
        match event {
            GatewayEvent::Used { model, usage } => {
                self.last_model
                    .lock()
                    .unwrap_or_else(PoisonError::into_inner)
                    .clone_from(&model);
                self.store
                    .lock()
                    .add_usage(self.run.as_ref(), &model, usage)
            }
            GatewayEvent::Event(event @ RunEvent::FellBack { .. }) if let Some(run) = &self.run => {
                let text = format!("the runner: {event}");
                self.store.lock().add_event(run, &RunEvent::Note { text })
            }
            _ => Ok(()),
        }
    }
}
