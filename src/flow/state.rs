//! All that is known of a flow. Its settings are resolved once, when it starts.

use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::forms::{Finding, Plan};
use super::repository::Repository;
use super::stage_models::{Identity, StageModels};
use super::verify::Verification;
use crate::caller::Caller;
use crate::claude_code::transcripts;
use crate::config::Backend;
use crate::error::UserError;
use crate::store::Store;
use crate::types::{RunId, Usage};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    #[default]
    Setup,
    Plan,
    /// The plan has questions for the user.
    Questions,
    /// The first round, or a fix.
    Implement,
    /// The implementer found that the plan rests on a false premise.
    Deviation,
    Verify,
    Review,
    /// The rounds are used up, and the user decides.
    Findings,
    Finish,
    Done,
    Aborted,
}

/// Why a stage cannot go on by itself.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PauseReason {
    Problem(String),
    /// To run the verification command.
    Permission,
    /// Its run is nearing the time limit, and goes on meanwhile.
    Horizon,
}

/// The session that started the flow, if a model did.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Host {
    pub backend: Backend,
    /// The id of its model, where that can be told.
    pub model: Option<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Flow {
    pub id: String,
    pub goal: String,
    pub stage: Stage,
    pub hold: Option<PauseReason>,
    pub host: Option<Host>,
    pub cast: StageModels,
    pub max_fix_rounds: u32,
    pub horizon: Duration,
    pub repository: Repository,

    pub plan: Option<Plan>,
    /// What the user has said since the goal, each with what it answers.
    pub guidance: Vec<String>,
    pub fix_round: u32,
    /// The rounds that the host has done itself, after the implementer's.
    pub host_rounds: u32,
    /// The implementer's latest.
    pub report: String,
    /// From a host that has implemented, until its changes are committed.
    pub is_handed_in: bool,
    pub writers: Vec<Identity>,
    /// The commands that the person has allowed.
    pub allowed: Vec<String>,
    /// Set by 0.1.0 while its check ran in the worktree, which may then hold what that check left.
    pub is_verifying: bool,
    pub verification: Option<Verification>,
    pub findings: Vec<Finding>,

    pub leg: StageAttempt,
    /// The latest run of each session that a later leg resumes.
    pub planner: Option<RunId>,
    pub implementer: Option<RunId>,
    pub entries: Vec<Entry>,
    pub notes: Vec<String>,
}

/// The work of the current stage.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct StageAttempt {
    /// Set from its start until its outcome has been taken up.
    pub run: Option<RunId>,
    pub last_event: i64,
    pub check_in: Option<SystemTime>,
    /// A run of this stage that did not finish it, with what to tell its session.
    pub again: Option<(RunId, String)>,
    pub has_been_resumed: bool,
    pub has_been_repaired: bool,
    /// Set if `continue` found the run ended already, so that its failure is no news.
    pub is_excused: bool,
}

/// A line of the final report.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Entry {
    pub stage: String,
    pub model: String,
    pub outcome: String,
    /// These two are unknown for the host and the person.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run: Option<RunId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
}

impl Host {
    /// `model` is the id of its model, if its CLI has said.
    pub fn of(caller: &Caller, model: Option<String>) -> Option<Self> {
        match caller {
            Caller::Claude { session } => Some(Self {
                backend: Backend::Claude,
                model: session.as_deref().and_then(transcripts::model),
            }),
            Caller::Other { name } => Some(Self {
                backend: Backend::ALL
                    .into_iter()
                    .find(|it| name.starts_with(it.name()))?,
                model,
            }),
            Caller::Person | Caller::Worker(_) => None,
        }
    }
}

impl Stage {
    pub fn has_ended(self) -> bool {
        matches!(self, Self::Done | Self::Aborted)
    }
}

impl Flow {
    /// With no id, the project's latest, and one that has not ended before any that has.
    pub fn load(store: &Store, id: Option<&str>, project: &Path) -> Result<Self> {
        let (found, unknown) = match id {
            Some(id) => (
                store.flow(id)?,
                UserError::new(format!("no flow `{id}`")).hint("run `relay flow list`"),
            ),
            None => {
                let none = UserError::new("this project has no flow")
                    .hint("start one with `relay flow \"<goal>\"`");
                (store.flows(project, 1)?.pop(), none)
            }
        };
        Ok(found.ok_or(unknown)?)
    }

    pub fn save(&self, store: &Store) -> Result<()> {
        store.save_flow(
            &self.id,
            &self.repository.project,
            self.stage.has_ended(),
            self,
        )
    }

    /// Such as `review` or `fix 2`.
    pub fn stage_name(&self) -> String {
        match (self.stage, self.fix_round + self.host_rounds) {
            (Stage::Implement, round @ 1..) => format!("fix {round}"),
            (stage, _) => crate::text::variant_name(&stage),
        }
    }

    pub fn needs_permission(&self) -> bool {
        self.hold == Some(PauseReason::Permission)
    }

    pub fn note(&mut self, text: String) {
        if !self.notes.contains(&text) {
            self.notes.push(text);
        }
    }
}
