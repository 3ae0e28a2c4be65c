//! The reasons for a route, in the words that the user is given.

use std::fmt;

use serde::Serialize;

/// The rule that decided where a call goes. It is displayed as the words after "because".
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Rule {
    NoConfig,
    Teammate,
    Remote,
    Passthrough,
    AgentEntry,
    Fork,
    OwnAgent,
    NamesTopModel,
    AgentFile,
    Default,
    NoDefault,
    ProjectPassthrough,
    ProjectAgentEntry,
    ProjectDefault,
    Off,
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NoConfig => "there is no config",
            Self::Teammate => "teammates stay on Claude",
            Self::Remote => "remote agents stay on Claude",
            Self::Passthrough => "it is on the passthrough list",
            Self::AgentEntry => "it has an entry under `agents`",
            Self::Fork => "a fork keeps its parent's model",
            Self::OwnAgent => "task-relay's own agents stay on Claude",
            Self::NamesTopModel => "the call or the agent's definition names opus or fable",
            Self::AgentFile => "the agent's file names that model",
            Self::Off => "relaying is off here",
            Self::Default => "`preferences.default` serves every other agent",
            Self::NoDefault => {
                "no entry under `agents` gives it a model, and there is no `preferences.default`"
            }
            Self::ProjectPassthrough => "it is on the project's passthrough list",
            Self::ProjectAgentEntry => "it has an entry under the project's `agents`",
            Self::ProjectDefault => "the project's `preferences.default` serves every other agent",
        })
    }
}
