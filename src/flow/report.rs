//! How a flow stands, with the one next step for whoever is reading.

use std::path::PathBuf;

use anyhow::Result;
use serde::Serialize;

use super::control::DECISIONS;
use super::forms::deviation_in;
use super::lock::Lock;
use super::stage_models::Executor;
use super::state::{Entry, Flow, PauseReason, Stage};
use crate::asks;
use crate::caller::Caller;
use crate::store::{Ask, Store};

/// A host's tools cut what is much longer.
const ROOM_FOR_DIFF: usize = 12_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Progress {
    Running,
    /// For the host or the user.
    Waiting,
    /// By a problem or a crash. It can be continued.
    Stopped,
    Done,
    Aborted,
}

#[derive(Debug, Serialize)]
pub struct Report {
    pub flow_id: String,
    pub status: Progress,
    pub stage: String,
    pub branch: String,
    /// Where it was started, unless that is the top of the repository.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub folder: Option<PathBuf>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub patch: Option<PathBuf>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub stages: Vec<Entry>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    pub next: String,
}

impl Flow {
    /// The flow as it is now, and whether relay is at work on it.
    pub fn look(store: &Store, id: &str) -> Result<(Self, Progress)> {
        // In this order, since a driver saves before it lets go.
        let is_driven = Lock::of(store, id).is_held();
        let flow = Self::load(store, Some(id), "".as_ref())?;
        let progress = match (flow.stage, &flow.hold) {
            (Stage::Done, _) => Progress::Done,
            (Stage::Aborted, _) => Progress::Aborted,
            _ if is_driven => Progress::Running,
            (_, Some(PauseReason::Problem(_))) => Progress::Stopped,
            _ if flow.can_go_on() => Progress::Stopped,
            _ => Progress::Waiting,
        };
        Ok((flow, progress))
    }

    /// What its run is waiting on.
    pub fn ask(&self, store: &Store) -> Result<Option<Ask>> {
        let run = self
            .leg
            .run
            .as_ref()
            .map(|run| store.find_run(run))
            .transpose()?
            .flatten();
        Ok(run
            .map(|run| asks::pending(store, &Caller::Person, &run))
            .transpose()?
            .flatten())
    }
}

impl Report {
    /// `go_on` words the call that continues the flow with some input, or with none.
    pub fn of(
        flow: Flow,
        progress: Progress,
        store: &Store,
        go_on: &dyn Fn(Option<&str>) -> String,
    ) -> Result<Self> {
        let (ask, patch) = (
            flow.ask(store)?,
            Some(flow.patch(store)).filter(|path| path.exists()),
        );
        let (branch, folder) = (&flow.repository.branch, flow.repository.worktree.display());
        let next = match (flow.stage, &flow.hold, &ask) {
            (Stage::Done, ..) => format!(
                "Approved. To merge it: git merge {}",
                shlex::try_quote(branch)?
            ),
            (Stage::Aborted, ..) => format!("Aborted. What was done is on the branch {branch}."),
            (.., Some(ask)) => {
                format!(
                    "Its worker waits for {}\nTo go on, {}. Then {}",
                    ask.subject,
                    asks::how_to_answer(ask),
                    go_on(None)
                )
            }
            _ if progress == Progress::Running => {
                format!("It is still running. To follow it, {}", go_on(None))
            }
            (_, Some(PauseReason::Problem(problem)), _) => {
                format!(
                    "It has stopped: {problem}\nNothing is lost. To go on, {}",
                    go_on(None)
                )
            }
            (_, Some(PauseReason::Permission), _) => format!(
                "A model wrote this check, and no rule or sandbox covers it:\n  {}\nOnly the user can allow it: relay flow continue {} --allow",
                flow.command(),
                flow.id
            ),
            (_, Some(PauseReason::Horizon), _) => format!(
                "Its run is nearing {}, and goes on meanwhile. Ask the user what to do, then {}",
                humantime::format_duration(flow.horizon),
                go_on(Some(&DECISIONS.join(" | ")))
            ),
            _ if progress == Progress::Stopped => {
                format!(
                    "relay was stopped. Nothing is lost. To go on, {}",
                    go_on(None)
                )
            }
            (Stage::Questions, ..) => {
                let questions: String = flow
                    .plan
                    .iter()
                    .flat_map(|it| &it.open_questions)
                    .map(|it| format!("- {it}\n"))
                    .collect();
                format!(
                    "The plan has questions for the user:\n{questions}To go on, {}",
                    go_on(Some("the answers"))
                )
            }
            (Stage::Deviation, ..) => format!(
                "PLAN DEVIATION: {}\nTo plan again, {}",
                deviation_in(&flow.report).unwrap_or_default(),
                go_on(Some("any guidance from the user"))
            ),
            (Stage::Findings, ..) => format!(
                "The fix rounds are used up, and the user decides on these findings:\n{}\nThey can edit {folder} and continue, give another check with `relay flow continue --check '<command>'`, approve \
                 with `relay flow continue '{{\"verdict\":\"APPROVE\"}}'`, or abort, which keeps the branch. For one more round, {}",
                flow.findings_as_list(),
                go_on(Some("their guidance"))
            ),
            (stage, ..) => {
                debug_assert_eq!(flow.doer(), Some(Executor::Host));
                let what = if stage == Stage::Implement {
                    "your report"
                } else {
                    "that JSON"
                };
                format!(
                    "This stage is yours. Work in {folder}.\n\n{}\n\nThen {}",
                    flow.brief(ROOM_FOR_DIFF)?,
                    go_on(Some(what))
                )
            }
        };
        let status = if ask.is_some() && progress == Progress::Running {
            Progress::Waiting
        } else {
            progress
        };
        let (
            stage,
            Flow {
                id,
                repository,
                entries,
                notes,
                ..
            },
        ) = (flow.stage_name(), flow);
        let folder = Some(repository.folder).filter(|folder| !folder.is_empty());
        Ok(Self {
            flow_id: id,
            status,
            stage,
            branch: repository.branch,
            folder,
            patch,
            stages: entries,
            notes,
            next,
        })
    }
}
