//! What a flow is, and what can be read from one. Only `machine` changes it.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::attempt::{Attempt, StageRun, StageWork};
use super::check::Verification;
use super::forms::{Complexity, Finding, Plan};
use super::host::Host;
use super::repository::Repository;
use super::stage_models::{Executor, Identity, StageModels};
use crate::text::one_line;
use crate::types::{RunId, Usage};

/// All that is saved of a flow. Its settings are resolved once, when it starts.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Flow {
    pub id: String,
    pub goal: String,
    pub host: Option<Host>,
    #[serde(rename = "cast")]
    pub models: StageModels,
    pub max_fix_rounds: u32,
    /// The time limit of one run or one check, which the user knows as the horizon.
    #[serde(rename = "horizon")]
    pub time_limit: Duration,
    pub repository: Repository,

    pub stage: Stage,
    #[serde(flatten)]
    pub work: StageWork,
    #[serde(rename = "hold")]
    pub pause: Option<PauseReason>,
    /// The number of fix rounds that the implementer has begun.
    pub fix_round: u32,
    /// The number of fix rounds that the host has begun, after the implementer's.
    pub host_rounds: u32,

    pub plan: Option<Plan>,
    /// What the user has said since the goal, each with what it answers.
    pub guidance: Vec<String>,
    /// The implementer's latest report.
    pub report: String,
    /// The models that have written some of the code, and so may not review it.
    pub writers: Vec<Identity>,
    /// The checks that the person has allowed to run outside the sandbox.
    #[serde(rename = "allowed")]
    pub allowed_checks: Vec<String>,
    /// Only 0.1.0 set this, while its check ran in the worktree.
    #[serde(rename = "is_verifying")]
    pub may_have_check_leftovers: bool,
    pub verification: Option<Verification>,
    pub findings: Vec<Finding>,

    /// The planner's latest run, whose session makes the next plan.
    pub planner: Option<RunId>,
    /// The implementer's latest run, whose session does the next round.
    pub implementer: Option<RunId>,
    #[serde(rename = "entries")]
    pub results: Vec<StageResult>,
    /// What the user is to be told, oldest first.
    pub notes: Vec<String>,
}

/// A flow's place between its start and its end.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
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

/// The reason why a stage cannot go on by itself.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PauseReason {
    /// Something has failed, or the flow was interrupted.
    Problem(String),
    /// The check needs the person's approval.
    Permission,
    /// The stage's run is nearing its time limit, and goes on meanwhile.
    #[serde(rename = "horizon")]
    TimeLimit,
}

/// A flow's status, as the user is shown it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Progress {
    Running,
    /// The flow waits for the host or the user.
    Waiting,
    /// A problem or a crash has stopped the flow. It can be continued.
    Stopped,
    Done,
    Aborted,
}

/// The result of one try at a stage, which is a line of the report.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct StageResult {
    pub stage: String,
    pub model: String,
    pub outcome: String,
    /// The host, the person and the check have no run, and no known usage.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run: Option<RunId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
}

impl Stage {
    pub fn has_ended(self) -> bool {
        matches!(self, Self::Done | Self::Aborted)
    }

    fn waits_for_user(self) -> bool {
        matches!(self, Self::Questions | Self::Deviation | Self::Findings)
    }
}

impl Flow {
    /// The stage as the user is shown it, such as `review` or `fix 2`.
    pub fn stage_name(&self) -> String {
        let round = self.fix_round + self.host_rounds;
        if self.stage == Stage::Implement && round > 0 {
            format!("fix {round}")
        } else {
            self.stage.to_string()
        }
    }

    /// Who does the current stage, if it is one that a model does.
    pub fn executor(&self) -> Option<Executor> {
        match self.stage {
            Stage::Plan => Some(self.models.plan.clone()),
            Stage::Implement if self.host_rounds > 0 => Some(Executor::Host),
            Stage::Implement => Some(self.models.implementer(self.complexity())),
            Stage::Review => Some(self.models.reviewer(self.host.as_ref(), &self.writers)),
            Stage::Setup
            | Stage::Questions
            | Stage::Deviation
            | Stage::Verify
            | Stage::Findings
            | Stage::Finish
            | Stage::Done
            | Stage::Aborted => None,
        }
    }

    fn complexity(&self) -> Complexity {
        self.plan
            .as_ref()
            .map_or(Complexity::High, |plan| plan.complexity)
    }

    pub fn is_hosts_stage(&self) -> bool {
        self.executor() == Some(Executor::Host)
    }

    /// Whether relay can take the next step with nobody's help.
    pub fn can_go_on(&self) -> bool {
        let waits_for_host = self.is_hosts_stage() && self.work.attempt != Attempt::HandedIn;
        !self.stage.has_ended()
            && self.pause.is_none()
            && !self.stage.waits_for_user()
            && !waits_for_host
    }

    /// `is_locked` says whether a process is at work on the flow.
    pub fn progress(&self, is_locked: bool) -> Progress {
        let has_problem = matches!(self.pause, Some(PauseReason::Problem(_)));
        match self.stage {
            Stage::Done => Progress::Done,
            Stage::Aborted => Progress::Aborted,
            _ if is_locked => Progress::Running,
            // A flow that could go on, and has no runner, has crashed.
            _ if has_problem || self.can_go_on() => Progress::Stopped,
            _ => Progress::Waiting,
        }
    }

    /// The run that is doing the current stage. It may have ended meanwhile.
    pub fn run(&self) -> Option<&StageRun> {
        match &self.work.attempt {
            Attempt::Running(run) => Some(run),
            Attempt::NotStarted | Attempt::Retry { .. } | Attempt::HandedIn => None,
        }
    }

    pub fn needs_permission(&self) -> bool {
        self.pause == Some(PauseReason::Permission)
    }

    /// The plan's check, which is empty until there is a plan.
    pub fn check_command(&self) -> &str {
        self.plan
            .as_ref()
            .map_or("", |plan| plan.verification.trim())
    }

    /// The latest check, if it failed.
    pub fn failed_check(&self) -> Option<&Verification> {
        self.verification.as_ref().filter(|check| !check.has_passed)
    }

    /// Whether the latest check was of a new checkout of this commit.
    pub fn has_checked(&self, commit: &str) -> bool {
        self.verification
            .as_ref()
            .is_some_and(|check| check.commit == commit && check.is_of_clean_checkout)
    }

    pub fn open_questions(&self) -> &[String] {
        self.plan.as_ref().map_or(&[], |plan| &plan.open_questions)
    }

    /// The subject for a commit of this stage's work. `cut_short` says why the stage did not end.
    pub fn commit_subject(&self, cut_short: Option<&str>) -> String {
        let stage = self.stage_name();
        let goal = one_line(&self.goal, 72);
        match cut_short {
            Some(cause) => format!("{stage} ({cause}): {goal}"),
            None => format!("{stage}: {goal}"),
        }
    }
}
