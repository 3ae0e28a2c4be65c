//! The flow's own table of models and agents, for what the user has not chosen.

use crate::config::{Backend, Config, Model};

/// The chain that plans, and the one that reviews.
pub const PLAN_AND_REVIEW: &[&str] = &["fable", "opus", "sonnet"];
/// The chain that implements HIGH work.
pub const HIGH: &[&str] = &["opus", "sonnet"];
/// The chain that implements STANDARD work.
pub const STANDARD: &[&str] = &["sonnet", "opus", "haiku"];
/// The CLI and the model that `native` is taken to be.
pub const NATIVE_MODEL: (Backend, &str) = (Backend::Claude, "sonnet");

/// Each host, with the agent that implements for it as `other`.
const OTHER_AGENT: [(Backend, Backend); 2] = [
    (Backend::Claude, Backend::Codex),
    (Backend::Codex, Backend::Claude),
];

pub fn other_agent(host: Backend) -> Option<Backend> {
    let (_, other) = OTHER_AGENT.into_iter().find(|(own, _)| *own == host)?;
    Some(other)
}

/// The model that takes the place of a CLI's usual one. Claude's usual model could be one that
/// may not implement, so it is never left open.
pub fn instead_of_usual_model(backend: Backend) -> Option<&'static str> {
    (backend == Backend::Claude).then_some("opus")
}

/// relay's name for the `model:` of an agent file, which may be Claude's full id for a model.
pub fn model_in_agent_file(written: &str, config: &Config) -> String {
    if written.starts_with("claude-") && config.model_ref(written).is_err() {
        format!("{}:{written}", Backend::Claude)
    } else {
        Model::name_in(written).unwrap_or(written).into()
    }
}
