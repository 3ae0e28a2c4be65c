//! What each stage is told.
//!
//! A stage's instructions are those of its agent file, whether a model or the host does it.

use std::fmt::Display;
use std::path::Path;

use anyhow::Result;
use serde_json::Value;

use super::check::Verification;
use super::forms::{Plan, Review};
use super::state::{Flow, Stage};
use crate::assets::{self, PLUGIN};
use crate::claude_code::agents::Definition;
use crate::structured_output;
use crate::text::without_middle;

const MAX_REPORT_LENGTH: usize = 4_000;

/// The job of the model that does a stage.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Planner,
    Implementer,
    Reviewer,
}

impl Role {
    pub fn of(stage: Stage) -> Self {
        match stage {
            Stage::Plan => Self::Planner,
            Stage::Implement => Self::Implementer,
            _ => Self::Reviewer,
        }
    }

    pub fn agent_name(self) -> &'static str {
        match self {
            Self::Planner => "relay-planner",
            Self::Implementer => "relay-implementer",
            Self::Reviewer => "relay-reviewer",
        }
    }

    /// The role's agent file: a trusted project's or the user's, else the installed plugin's, else
    /// the one in this binary.
    pub fn definition(self, cwd: &Path) -> Definition {
        let name = self.agent_name();
        let found = Definition::find(name, cwd)
            .filter(|found| !found.is_untrusted)
            .or_else(|| Definition::find_users(name))
            .or_else(|| Definition::find(&format!("{PLUGIN}:{name}"), cwd));
        found
            .or_else(|| Definition::parse(assets::agent(name)?))
            .unwrap_or_default()
    }
}

/// The current stage's task for a session that knows nothing of the flow.
pub fn whole_task(flow: &Flow, max_diff_bytes: usize) -> Result<String> {
    let role = Role::of(flow.stage);
    let plan = section(
        "The plan",
        &flow.plan.as_ref().map_or_default(Plan::to_string),
    );
    let mut parts = vec![
        role.definition(&flow.repository.started_in()).instructions,
        section("The goal", &flow.goal),
        section("The user's folder", &about_folder(&flow.repository.folder)),
        section("Since then", &flow.guidance.join("\n\n")),
    ];
    match role {
        Role::Planner => parts.push(reply_as(&structured_output::of::<Plan>().into())),
        Role::Implementer => parts.extend([plan, what_to_fix(flow)]),
        Role::Reviewer => {
            let (report, _) = without_middle(&flow.report, MAX_REPORT_LENGTH);
            parts.extend([
                plan,
                section("What the last review found", &bullet_list(&flow.findings)),
                section("The author's report", &report),
                about_check(flow.verification.as_ref()),
                section("The diff", &flow.repository.diff_to_read(max_diff_bytes)?),
                reply_as(&structured_output::of::<Review>().into()),
            ]);
        }
    }
    parts.retain(|part| !part.is_empty());
    Ok(parts.join("\n\n"))
}

/// The task of a fix round, for an implementer that still has its session.
pub fn fix_task(flow: &Flow) -> String {
    // Only the user's guidance starts a round beyond the last.
    let is_extra_round = flow.fix_round > flow.max_fix_rounds;
    let guidance = match flow.guidance.last() {
        Some(guidance) if is_extra_round => guidance,
        _ => "",
    };
    format!("{}\n\n{guidance}", what_to_fix(flow))
}

fn what_to_fix(flow: &Flow) -> String {
    if flow.findings.is_empty() {
        return String::new();
    }
    let findings = section("Fix what the review found", &bullet_list(&flow.findings));
    let check = about_check(flow.failed_check());
    format!("{findings}\n\n{check}").trim().to_owned()
}

fn about_check(check: Option<&Verification>) -> String {
    let account = check.map_or_default(Verification::to_string);
    section("The check, as relay ran it", &account)
}

/// Nothing is said for a flow that was started at the top of its repository.
fn about_folder(folder: &Path) -> String {
    if folder.is_empty() {
        return String::new();
    }
    let folder = folder.display();
    format!(
        "The user gave the goal in `{folder}`. Read \"here\", \"this package\" and the goal's \
         relative paths from there, and heed that folder's CLAUDE.md or AGENTS.md. The check runs \
         in `{folder}`, not at the repository's root. You start at the root, and the plan's files \
         are named from it. Change files elsewhere only if the goal needs it."
    )
}

/// A Markdown list, with no line break at its end.
pub fn bullet_list(items: &[impl Display]) -> String {
    let lines: Vec<_> = items.iter().map(|item| format!("- {item}")).collect();
    lines.join("\n")
}

/// A blank body makes no section.
fn section(title: &str, body: &str) -> String {
    if body.trim().is_empty() {
        String::new()
    } else {
        format!("## {title}\n{body}")
    }
}

fn reply_as(schema: &Value) -> String {
    let body = format!("One JSON object with this schema:\n{schema}");
    section("Your answer", &body)
}
