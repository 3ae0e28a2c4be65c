//! The policy: the person's rules on what a worker may do, as the first to answer any request for permission.

mod action;
mod file;
mod places;
#[cfg(test)]
mod tests;

use std::cell::LazyCell;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::action::Action;
use crate::claude_code::rules as claude;
use crate::claude_code::settings::{self, Permissions};
use crate::permissions::shell;
use crate::secrets::ReadRules;

/// The tools that a rule about `Edit` or `Read` is about too.
const KINDS: [(&str, &[&str]); 2] = [
    ("Edit", &["Write", "NotebookEdit"]),
    ("Read", &["Glob", "Grep"]),
];

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Policy {
    rules: Vec<Rule>,
    pub version: Option<String>,
}

/// It applies to an action that fits each of its lists that is not empty.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Rule {
    pub name: String,
    pub decision: Decision,
    reason: Option<String>,
    tools: Vec<String>,
    commands: Vec<String>,
    /// As in Claude Code's rules.
    paths: Vec<String>,
}

/// Of the rules that apply, the one that is last here wins.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Decision {
    #[serde(alias = "ALLOW", alias = "Allow")]
    Allow,
    #[serde(alias = "ESCALATE", alias = "Escalate")]
    Escalate,
    #[serde(alias = "DENY", alias = "Deny")]
    Deny,
}

impl Policy {
    pub fn is_empty(&self) -> bool {
        self.rules.is_empty()
    }

    /// The rule that settles a tool call by a worker in `folder`, if one does.
    pub fn decide(&self, tool: &str, input: &Value, folder: &Path) -> Option<&Rule> {
        let action = (!self.is_empty()).then(|| Action::of(tool, input, folder))?;
        // Allow rules may share the commands of one line between them.
        let allowed = self.rules.iter().filter(|it| {
            it.decision == Decision::Allow && it.paths.is_empty() && it.has_tool(&action)
        });
        let allowed: Vec<_> = allowed.flat_map(|rule| rule.commands.clone()).collect();
        let command = action.command.as_deref().unwrap_or_default();
        let is_all_allowed =
            LazyCell::new(|| shell::runs_only(command, &allowed) && action.is_direct());
        self.rules
            .iter()
            .rev()
            .filter(|rule| rule.applies(&action, &|| *is_all_allowed))
            .max_by_key(|rule| rule.decision)
    }

    /// For a run that another has started: its own restrictions, under all of that one's rules.
    #[must_use]
    pub fn under(mut self, parents: Self) -> Self {
        self.rules
            .retain(|rule| rule.decision != Decision::Allow && !parents.rules.contains(rule));
        Self {
            rules: [parents.rules, self.rules].concat(),
            version: parents.version,
        }
    }

    /// Its rules on reading, with those of Claude Code's settings in `folder`, and `more`.
    pub fn read_rules(&self, folder: &Path, more: Permissions) -> ReadRules {
        let Permissions { deny, ask, .. } = settings::all(folder).collect();
        let denied = self
            .in_claudes_terms(Decision::Deny)
            .into_iter()
            .chain(deny)
            .chain(more.deny);
        let asked = self
            .in_claudes_terms(Decision::Escalate)
            .into_iter()
            .chain(ask)
            .chain(more.ask);
        let for_all_tools = self
            .rules
            .iter()
            .filter(|rule| rule.decision == Decision::Escalate && rule.tools.is_empty());
        ReadRules {
            denied: ReadRules::paths_in(denied),
            asked: ReadRules::paths_in(asked),
            asked_in_commands: ReadRules::paths_in(for_all_tools.flat_map(Rule::in_claudes_terms)),
        }
    }

    /// Its rules with this decision as Claude Code writes them, for what a CLI does without asking relay.
    pub fn in_claudes_terms(&self, decision: Decision) -> Vec<String> {
        self.rules
            .iter()
            .filter(|rule| rule.decision == decision)
            .flat_map(Rule::in_claudes_terms)
            .collect()
    }
}

impl Rule {
    /// What the worker and the caller are told.
    pub fn describe(&self) -> String {
        format!(
            "policy rule `{}`{}",
            self.name,
            self.reason
                .as_ref()
                .map(|it| format!(": {it}"))
                .unwrap_or_default()
        )
    }

    fn has_tool(&self, action: &Action) -> bool {
        let is_meant = |name: &String| {
            let is_kin = KINDS
                .iter()
                .any(|(kind, others)| name == kind && others.contains(&&*action.tool));
            let rest = action.tool.strip_prefix(name.trim_end_matches("__*"));
            name == "*"
                || is_kin
                || rest.is_some_and(|rest| rest.is_empty() || rest.starts_with("__"))
        };
        self.tools.is_empty() || self.tools.iter().any(is_meant)
    }

    /// An allow rule must cover all that the action does; any other need only touch it.
    fn applies(&self, action: &Action, is_all_allowed: &impl Fn() -> bool) -> bool {
        let is_allow = self.decision == Decision::Allow;
        let has_command = || {
            let command = action.command.as_deref().unwrap_or_default();
            (!is_allow || is_all_allowed()) && shell::may_run(command, &self.commands)
        };
        let has_path = || {
            let anchors = if is_allow {
                std::slice::from_ref(&action.folder)
            } else {
                action.anchors()
            };
            let fits = claude::matcher(
                anchors
                    .iter()
                    .flat_map(|top| self.paths.iter().flat_map(|it| claude::globs(it, top))),
            );
            if is_allow {
                action.command.is_none()
                    && !action.paths.is_empty()
                    && action.real_paths().iter().all(|it| fits(it))
            } else {
                action
                    .paths
                    .iter()
                    .chain(action.real_paths())
                    .any(|it| fits(it))
            }
        };
        self.has_tool(action)
            && (self.commands.is_empty() || has_command())
            && (self.paths.is_empty() || has_path())
    }

    fn in_claudes_terms(&self) -> Vec<String> {
        let has = |tool: &&str| {
            self.tools.is_empty()
                || self
                    .tools
                    .iter()
                    .any(|it| it == "*" || it == tool || it == "Write" && *tool == "Edit")
        };
        let about_paths = ["Read", "Edit"].into_iter().filter(has);
        match (&self.commands[..], &self.paths[..]) {
            ([], []) => self.tools.clone(),
            ([], paths) if about_paths.clone().next().is_none() && has(&"Bash") => {
                paths.iter().map(|path| format!("Bash(*{path}*)")).collect()
            }
            ([], paths) => about_paths
                .flat_map(|tool| paths.iter().map(move |path| format!("{tool}({path})")))
                .collect(),
            (commands, _) => commands
                .iter()
                .map(|command| format!("Bash({command})"))
                .collect(),
        }
    }
}
