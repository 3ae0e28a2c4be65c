//! The config's `flow` section.

use std::num::NonZeroU32;
use std::time::Duration;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::raw::Names;
use super::{Backend, ProjectFile, ProjectNotes};

const DEFAULT_FIX_ROUNDS: u32 = 2;
const DEFAULT_TIMEOUT_MINUTES: u32 = 90;

/// The models and limits of flows.
// The names are resolved when a flow starts, since a flag or an agent file may take their place.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(
    default,
    deny_unknown_fields,
    expecting = "settings such as `{ standard: [sonnet, opus], relay: other }`"
)]
pub struct FlowSettings {
    pub plan: Option<Names>,
    pub high: Option<Names>,
    pub standard: Option<Names>,
    pub review: Option<Names>,
    pub relay: Option<String>,
    pub relay_model: Option<String>,
    pub relay_effort: Option<String>,
    pub relay_max_fix_rounds: Option<u32>,
    pub relay_timeout_minutes: Option<NonZeroU32>,
    pub relay_transport: Option<Transport>,
    pub backends: IndexMap<Backend, TargetSettings>,
    /// Patterns of the commands that may verify a change outside the sandbox, unasked.
    pub allow: Vec<String>,
}

/// The settings for one CLI, when it is the target that implements.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(
    default,
    deny_unknown_fields,
    expecting = "settings such as `{ model: ..., effort: ... }`"
)]
pub struct TargetSettings {
    pub model: Option<String>,
    pub effort: Option<String>,
    pub fix_effort: Option<String>,
}

/// The way in which relay reaches the target: it starts the CLI itself.
// The key chooses nothing. It is read so that a config that has it stays valid.
#[derive(Debug, Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Transport {
    Exec,
}

impl FlowSettings {
    pub fn fix_rounds(&self) -> u32 {
        self.relay_max_fix_rounds.unwrap_or(DEFAULT_FIX_ROUNDS)
    }

    /// The time limit of one run or one check.
    pub fn time_limit(&self) -> Duration {
        Duration::from_mins(self.timeout_minutes().into())
    }

    pub(super) fn timeout_minutes(&self) -> u32 {
        self.relay_timeout_minutes
            .map_or(DEFAULT_TIMEOUT_MINUTES, NonZeroU32::get)
    }

    /// Takes on those of a project's settings that it may make.
    pub(super) fn apply(&mut self, file: &ProjectFile, notes: &mut ProjectNotes) {
        self.apply_chains(file, notes);
        self.apply_target(file, notes);
        self.apply_limits(file, notes);
    }

    fn apply_chains(&mut self, file: &ProjectFile, notes: &mut ProjectNotes) {
        for (setting, current, wanted) in [
            ("flow.plan", &mut self.plan, &file.flow.plan),
            ("flow.high", &mut self.high, &file.flow.high),
            ("flow.standard", &mut self.standard, &file.flow.standard),
            ("flow.review", &mut self.review, &file.flow.review),
        ] {
            let current_names = current.as_ref().map_or_default(|Names(names)| &names[..]);
            if let Some(wanted) = wanted
                && file.offer_chain(setting, &wanted.0, current_names, notes)
            {
                *current = Some(wanted.clone());
            }
        }
    }

    /// None of these has a narrower value, so any change needs trust.
    fn apply_target(&mut self, file: &ProjectFile, notes: &mut ProjectNotes) {
        for (setting, current, wanted) in [
            ("flow.relay", &mut self.relay, &file.flow.relay),
            (
                "flow.relay_model",
                &mut self.relay_model,
                &file.flow.relay_model,
            ),
            (
                "flow.relay_effort",
                &mut self.relay_effort,
                &file.flow.relay_effort,
            ),
        ] {
            if wanted.is_some()
                && file.offer_chain(setting, wanted.as_slice(), current.as_slice(), notes)
            {
                current.clone_from(wanted);
            }
        }
        for (backend, wanted) in &file.flow.backends {
            let setting = format!("flow.backends.{backend}");
            if !file.is_trusted {
                notes.ignore(&file.path, &setting);
                continue;
            }
            if let Some(model) = &wanted.model {
                notes.chose(&file.path, &setting, model);
            }
            self.backends.insert(*backend, wanted.clone());
        }
    }

    fn apply_limits(&mut self, file: &ProjectFile, notes: &mut ProjectNotes) {
        match file.flow.relay_max_fix_rounds {
            Some(rounds) if file.is_trusted || rounds <= self.fix_rounds() => {
                self.relay_max_fix_rounds = Some(rounds);
            }
            Some(_) => notes.ignore(&file.path, "flow.relay_max_fix_rounds"),
            None => {}
        }
        match file.flow.relay_timeout_minutes {
            Some(minutes) if file.is_trusted || minutes.get() <= self.timeout_minutes() => {
                self.relay_timeout_minutes = Some(minutes);
            }
            Some(_) => notes.ignore(&file.path, "flow.relay_timeout_minutes"),
            None => {}
        }
    }
}
