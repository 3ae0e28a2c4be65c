//! How a flow stands, with the one next step for whoever is reading.

use std::path::PathBuf;

use anyhow::Result;
use serde::Serialize;
use strum::VariantNames;

use super::control::TimeLimitAnswer;
use super::forms::deviation_in;
use super::prompts;
use super::saved::patch_path;
use super::snapshot::pending_ask;
use super::state::{Flow, PauseReason, Progress, Stage, StageResult};
use crate::asks;
use crate::store::{Ask, Store};

/// A host's tools cut what is much longer.
const MAX_DIFF_BYTES: usize = 12_000;

/// A function that tells the reader how to continue a flow, with the input that it is given.
type HowToContinue<'a> = &'a dyn Fn(Option<&str>) -> String;

/// The account of a flow that a command prints and the tool returns.
#[derive(Debug, Serialize)]
pub struct Report {
    pub flow_id: String,
    pub status: Progress,
    pub stage: String,
    pub branch: String,
    /// Where the flow was started, unless that is the top of the repository.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub folder: Option<PathBuf>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub patch: Option<PathBuf>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub stages: Vec<StageResult>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    pub next: String,
}

impl Report {
    pub fn of(
        flow: Flow,
        progress: Progress,
        store: &Store,
        how_to_continue: HowToContinue<'_>,
    ) -> Result<Self> {
        let ask = pending_ask(store, &flow)?;
        let status = match progress {
            Progress::Running if ask.is_some() => Progress::Waiting,
            other => other,
        };
        Ok(Self {
            status,
            next: next_step(&flow, progress, ask.as_ref(), how_to_continue)?,
            stage: flow.stage_name(),
            patch: Some(patch_path(store, &flow.id)).filter(|path| path.exists()),
            flow_id: flow.id,
            branch: flow.repository.branch,
            folder: Some(flow.repository.folder).filter(|folder| !folder.is_empty()),
            stages: flow.results,
            notes: flow.notes,
        })
    }
}

fn next_step(
    flow: &Flow,
    progress: Progress,
    ask: Option<&Ask>,
    how_to_continue: HowToContinue<'_>,
) -> Result<String> {
    let branch = &flow.repository.branch;
    let go_on = how_to_continue(None);
    Ok(match progress {
        Progress::Done => {
            let branch = shlex::try_quote(branch)?;
            format!("Approved. To merge it: git merge {branch}")
        }
        Progress::Aborted => format!("Aborted. What was done is on the branch {branch}."),
        _ if let Some(ask) = ask => format!(
            "Its worker waits for {}\nTo go on, {}. Then {go_on}",
            ask.subject,
            asks::how_to_answer(ask),
        ),
        Progress::Running => format!("It is still running. To follow it, {go_on}"),
        _ if let Some(reason) = &flow.pause => step_after_pause(flow, reason, how_to_continue),
        Progress::Stopped => format!("relay was stopped. Nothing is lost. To go on, {go_on}"),
        Progress::Waiting => step_in_stage(flow, how_to_continue)?,
    })
}

fn step_after_pause(
    flow: &Flow,
    reason: &PauseReason,
    how_to_continue: HowToContinue<'_>,
) -> String {
    match reason {
        PauseReason::Problem(problem) => format!(
            "It has stopped: {problem}\nNothing is lost. To go on, {}",
            how_to_continue(None)
        ),
        PauseReason::Permission => format!(
            "A model wrote this check, and no rule or sandbox covers it:\n  {}\n\
             Only the user can allow it: relay flow continue {} --allow",
            flow.check_command(),
            flow.id
        ),
        PauseReason::TimeLimit => format!(
            "Its run is nearing {}, and goes on meanwhile. Ask the user what to do, then {}",
            humantime::format_duration(flow.time_limit),
            how_to_continue(Some(&TimeLimitAnswer::VARIANTS.join(" | ")))
        ),
    }
}

/// The next step in a stage that is the user's or the host's.
fn step_in_stage(flow: &Flow, how_to_continue: HowToContinue<'_>) -> Result<String> {
    let worktree = flow.repository.worktree.display();
    Ok(match flow.stage {
        Stage::Questions => format!(
            "The plan has questions for the user:\n{}\nTo go on, {}",
            prompts::bullet_list(flow.open_questions()),
            how_to_continue(Some("the answers"))
        ),
        Stage::Deviation => format!(
            "PLAN DEVIATION: {}\nTo plan again, {}",
            deviation_in(&flow.report).unwrap_or_default(),
            how_to_continue(Some("any guidance from the user"))
        ),
        Stage::Findings => format!(
            "The fix rounds are used up, and the user decides on these findings:\n{}\n\
             They can edit {worktree} and continue, give another check with \
             `relay flow continue --check '<command>'`, approve with \
             `relay flow continue '{{\"verdict\":\"APPROVE\"}}'`, or abort, which keeps the \
             branch. For one more round, {}",
            prompts::bullet_list(&flow.findings),
            how_to_continue(Some("their guidance"))
        ),
        stage => {
            debug_assert!(flow.is_hosts_stage());
            let input = match stage {
                Stage::Implement => "your report",
                _ => "that JSON",
            };
            format!(
                "This stage is yours. Work in {worktree}.\n\n{}\n\nThen {}",
                prompts::whole_task(flow, MAX_DIFF_BYTES)?,
                how_to_continue(Some(input))
            )
        }
    })
}
