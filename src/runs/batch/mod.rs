//! Starting several runs at once, of which only so many work at a time.

mod report;

use std::num::NonZeroU32;
use std::path::Path;

use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;

pub use self::report::{Page, Report};
use crate::caller::Caller;
use crate::config::{Backend, CliModel, Config, TaskType};
use crate::error::UserError;
use crate::permissions::PermissionMode;
use crate::runs::{RunRequest, RunSpec, Spawned, Target};
use crate::store::{Store, TaskId};
use crate::types::RunId;

const MAX_AGENTS: usize = 64;
const MAX_PROMPT_BYTES: usize = 1_000_000;

/// The input of `spawn_agents`, so every doc comment here costs models tokens.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Batch {
    pub agents: Vec<Agent>,
    /// Lowers the limit on nested delegation
    pub max_depth: Option<NonZeroU32>,
    /// 0 returns the run ids at once
    pub wait_seconds: Option<u32>,
}

// One entry of a batch. A doc comment would go into the schema.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Agent {
    /// The whole brief: it has not seen your conversation
    pub prompt: String,
    pub backend: Option<Backend>,
    /// One of the user's models, or the backend's id for one
    pub model: Option<String>,
    /// Picks the backend if none is named. Only orchestration may delegate
    pub task_type: Option<TaskType>,
    /// The task that it claims
    pub task_id: Option<TaskId>,
    /// Continues a session, on any backend
    pub session_id: Option<String>,
    pub read_only: Option<bool>,
}

impl Batch {
    pub fn check(&self) -> Result<(), UserError> {
        let count = self.agents.len();
        if !(1..=MAX_AGENTS).contains(&count) {
            return Err(UserError::new(format!("`agents` has {count} entries"))
                .hint(format!("give 1 to {MAX_AGENTS}")));
        }
        match self
            .agents
            .iter()
            .position(|agent| agent.prompt.len() > MAX_PROMPT_BYTES)
        {
            None => Ok(()),
            Some(at) => Err(UserError::new(format!(
                "`agents[{at}].prompt` is over the limit of 1 MB"
            ))
            .hint("put the bulk in a file, and give its path")),
        }
    }
}

/// What the runs of one batch have in common.
pub struct Origin<'a> {
    pub caller: &'a Caller,
    pub mode: Option<PermissionMode>,
    pub cwd: &'a Path,
    pub config: &'a Config,
    pub max_depth: Option<NonZeroU32>,
}

impl Agent {
    /// Resolves the agent. Its run waits until there is room for it among the runs `ahead`.
    pub fn into_order(
        self,
        origin: &Origin<'_>,
        store: &Store,
        ahead: &[RunId],
    ) -> Result<RunSpec> {
        // Some models fill each field that they do not use with an empty text.
        let given = |text: Option<String>| {
            text.map(|text| text.trim().to_owned())
                .filter(|text| !text.is_empty())
        };
        let name = model_name(self.backend, given(self.model), origin.config)?;
        let request = RunRequest {
            target: name.map_or(Target::Unnamed, Target::Model),
            task: self.prompt,
            session: given(self.session_id),
            task_id: self.task_id,
            max_depth: origin.max_depth.map(NonZeroU32::get),
            spawned: Some(Spawned {
                task_type: self.task_type,

                is_read_only: self.read_only.unwrap_or(false),
                callers_mode: origin.mode,
                ahead: ahead.to_vec(),
            }),
            ..RunRequest::default()
        };
        RunSpec::new(request, origin.caller, origin.config, store, origin.cwd)
    }
}

fn model_name(
    backend: Option<Backend>,
    model: Option<String>,
    config: &Config,
) -> Result<Option<String>, UserError> {
    let (Some(backend), Some(model)) = (backend, &model) else {
        return Ok(model.or(backend.map(|backend| backend.to_string())));
    };
    let is_configured = backend.capabilities().serves_endpoints
        && config.models.contains_key(&model.to_lowercase());
    match CliModel::named(model) {
        _ if is_configured => Ok(Some(model.clone())),
        Some(named) if named.backend != backend => {
            let message = format!(
                "`{model}` is a model of {}, not of {backend}",
                named.backend
            );
            Err(UserError::new(message).hint("leave out `backend`"))
        }
        Some(named) => Ok(Some(named.name)),
        None => Ok(Some(format!("{backend}:{model}"))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::tests::parse;

    #[test]
    fn a_backend_and_a_model_make_one_name() {
        let config = parse(
            "endpoints: { e: { base_url: 'http://localhost:1' } }\n\
             models: { cheap: { endpoint: e } }",
        );
        let config = config.unwrap();
        let name =
            |backend, model: Option<&str>| model_name(backend, model.map(Into::into), &config);
        for (backend, model, expected) in [
            (None, None, None),
            (None, Some("cheap"), Some("cheap")),
            (Some(Backend::Codex), None, Some("codex")),
            (Some(Backend::Codex), Some("gpt-5.5"), Some("codex:gpt-5.5")),
            (Some(Backend::Claude), Some("Opus"), Some("opus")),
            (Some(Backend::Claude), Some("cheap"), Some("cheap")),
        ] {
            assert_eq!(name(backend, model).unwrap().as_deref(), expected);
        }
        assert!(name(Some(Backend::Gemini), Some("opus")).is_err());
    }
}
