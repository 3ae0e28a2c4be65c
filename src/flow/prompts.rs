//! What each stage is told. Its instructions are those of its agent file, whether a model or the host does it.

use std::path::Path;

use anyhow::Result;
use serde_json::Value;

use super::forms::{Plan, Review};
use super::state::{Flow, Stage};
use crate::assets::{self, PLUGIN};
use crate::claude_code::agents::Definition;
use crate::structured_output;
use crate::text::without_middle;

const LONGEST_REPORT: usize = 4_000;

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

    /// A trusted project's or the user's file of that name, else the installed plugin's, else the one in this binary.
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

impl Flow {
    /// The current stage's whole task, which stands by itself. `room` is for the diff, in bytes.
    pub fn brief(&self, room: usize) -> Result<String> {
        let role = Role::of(self.stage);
        let instructions = role.definition(&self.repository.started_in()).instructions;
        let mut parts = vec![
            instructions,
            section("The goal", &self.goal),
            section("The user's folder", &self.about_the_folder()),
        ];
        parts.push(section("Since then", &self.guidance.join("\n\n")));
        if role != Role::Planner {
            parts.extend(
                self.plan
                    .as_ref()
                    .map(|plan| section("The plan", &plan.to_string())),
            );
        }
        parts.extend(match role {
            Role::Planner => vec![reply_as(structured_output::of::<Plan>().into())],
            Role::Implementer => vec![self.what_to_fix()],
            Role::Reviewer => vec![
                section("What the last review found", &self.findings_as_list()),
                section(
                    "The author's report",
                    &without_middle(&self.report, LONGEST_REPORT).0,
                ),
                self.verification
                    .as_ref()
                    .map(|it| section("The check, as relay ran it", &it.to_string()))
                    .unwrap_or_default(),
                section("The diff", &self.repository.diff_to_read(room)?),
                reply_as(structured_output::of::<Review>().into()),
            ],
        });
        parts.retain(|part| !part.is_empty());
        Ok(parts.join("\n\n"))
    }

    /// Empty for a flow that was started at the top of its repository.
    fn about_the_folder(&self) -> String {
        let folder = &self.repository.folder;
        if folder.is_empty() {
            return String::new();
        }
        format!(
            "The user gave the goal in `{0}`. Read \"here\", \"this package\" and the goal's relative paths from \
             there, and heed that folder's CLAUDE.md or AGENTS.md. The check runs in `{0}`, not at the \
             repository's root. You start at the root, and the plan's files are named from it. Change files \
             elsewhere only if the goal needs it.",
            folder.display()
        )
    }

    /// All that an implementer needs for a fix, if it still has its session.
    pub fn what_to_fix(&self) -> String {
        if self.findings.is_empty() {
            return String::new();
        }
        let failed = self
            .verification
            .as_ref()
            .filter(|it| !it.has_passed)
            .map(ToString::to_string);
        let parts = [
            section("Fix what the review found", &self.findings_as_list()),
            section("The check, as relay ran it", &failed.unwrap_or_default()),
        ];
        parts.join("\n\n").trim().to_owned()
    }

    pub fn findings_as_list(&self) -> String {
        self.findings
            .iter()
            .map(|finding| format!("- {finding}"))
            .collect::<Vec<_>>()
            .join("\n")
    }
}

fn section(title: &str, body: &str) -> String {
    if body.trim().is_empty() {
        String::new()
    } else {
        format!("## {title}\n{body}")
    }
}

fn reply_as(schema: Value) -> String {
    section(
        "Your answer",
        &format!("One JSON object with this schema:\n{schema}"),
    )
}
