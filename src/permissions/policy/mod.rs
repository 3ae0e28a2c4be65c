//! The policy: the person's own rules on what a worker may do.

mod file;
mod paths;
mod places;
#[cfg(test)]
mod tests;

use std::cell::LazyCell;
use std::path::Path;

use serde::{Deserialize, Serialize};

use self::paths::CallPaths;
use super::{Decision, ToolCall, shell};
use crate::claude_code::rules as claude;
use crate::claude_code::settings;
use crate::secrets::ReadRules;

/// The tools that a rule about `Edit` or `Read` is about too.
const KINDS: [(&str, &[&str]); 2] = [
    ("Edit", &["Write", "NotebookEdit"]),
    ("Read", &["Glob", "Grep"]),
];

/// The rules of the user's `policy.yaml`, with those of the projects around a run.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Policy {
    rules: Vec<Rule>,
    pub version: Option<String>,
}

/// One rule of the policy. It applies to a call that fits each of its lists that is not empty.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Rule {
    pub name: String,
    pub decision: Decision,
    reason: Option<String>,
    tools: Vec<String>,
    commands: Vec<String>,
    /// Patterns, written as in Claude Code's rules.
    paths: Vec<String>,
}

impl Policy {
    pub fn is_empty(&self) -> bool {
        self.rules.is_empty()
    }

    /// The strictest rule that applies to a call by a worker in `folder`.
    pub(super) fn rule_for(&self, call: &ToolCall, folder: &Path) -> Option<&Rule> {
        if self.is_empty() {
            return None;
        }
        let paths = CallPaths::of(call, folder);
        let is_all_allowed = LazyCell::new(|| self.allows_whole_command(call) && paths.is_direct());
        let applies = |rule: &&Rule| {
            rule.has_tool(call)
                && rule.fits_command(call, || *is_all_allowed)
                && rule.fits_paths(call, &paths)
        };
        // Reversed, so that the first of equally strict rules is the one that is named.
        let applying = self.rules.iter().rev().filter(applies);
        applying.max_by_key(|rule| rule.decision)
    }

    /// Allow rules may share the commands of one line between them.
    fn allows_whole_command(&self, call: &ToolCall) -> bool {
        let allowed: Vec<_> = self
            .with_decision(Decision::Allow)
            .filter(|rule| rule.paths.is_empty() && rule.has_tool(call))
            .flat_map(|rule| rule.commands.clone())
            .collect();
        shell::runs_only(call.command.as_deref().unwrap_or_default(), &allowed)
    }

    fn with_decision(&self, decision: Decision) -> impl Iterator<Item = &Rule> {
        self.rules
            .iter()
            .filter(move |rule| rule.decision == decision)
    }

    /// The policy of a run that another has started: all of `parents`, and its own restrictions.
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
    pub fn read_rules(&self, folder: &Path, more: settings::Permissions) -> ReadRules {
        let settings::Permissions { deny, ask, .. } = settings::all(folder).collect();
        let own = |decision| self.as_claude_rules(decision).into_iter().map(String::from);
        let for_all_tools = self
            .with_decision(Decision::Ask)
            .filter(|rule| rule.tools.is_empty())
            .flat_map(Rule::as_claude_rules);
        ReadRules {
            denied: ReadRules::paths_in(own(Decision::Deny).chain(deny).chain(more.deny)),
            asked: ReadRules::paths_in(own(Decision::Ask).chain(ask).chain(more.ask)),
            asked_in_commands: ReadRules::paths_in(for_all_tools.map(String::from)),
        }
    }

    /// The globs of the files that it denies reading, for a worker in `folder`.
    pub fn unreadable(&self, folder: &Path) -> Vec<String> {
        self.as_claude_rules(Decision::Deny)
            .iter()
            .filter(|rule| rule.is_for("Read"))
            .flat_map(|rule| rule.globs(folder))
            .collect()
    }

    /// Its rules with this decision as Claude Code's, for what a CLI does without asking relay.
    pub(super) fn as_claude_rules(&self, decision: Decision) -> Vec<claude::Rule> {
        self.with_decision(decision)
            .flat_map(Rule::as_claude_rules)
            .collect()
    }
}

impl Rule {
    /// The rule in the words that the worker and the caller are told.
    pub fn describe(&self) -> String {
        match &self.reason {
            Some(reason) => format!("policy rule `{}`: {reason}", self.name),
            None => format!("policy rule `{}`", self.name),
        }
    }

    fn has_tool(&self, call: &ToolCall) -> bool {
        let covers = |name: &String| {
            let is_of_kind = KINDS
                .iter()
                .any(|(kind, others)| name == kind && others.contains(&call.tool.as_str()));
            is_of_kind || claude::covers(name, &call.tool)
        };
        self.tools.is_empty() || self.tools.iter().any(covers)
    }

    /// An allow rule needs the whole line to be allowed. Any other need only touch it.
    fn fits_command(&self, call: &ToolCall, is_all_allowed: impl Fn() -> bool) -> bool {
        if self.commands.is_empty() {
            return true;
        }
        let command = call.command.as_deref().unwrap_or_default();
        (self.decision != Decision::Allow || is_all_allowed())
            && shell::may_run(command, &self.commands)
    }

    /// An allow rule must cover every path of the call. Any other need only touch one.
    fn fits_paths(&self, call: &ToolCall, paths: &CallPaths) -> bool {
        if self.paths.is_empty() {
            return true;
        }
        let globs_from = |anchor: &Path| -> Vec<String> {
            let patterns = self.paths.iter();
            patterns
                .flat_map(|pattern| claude::globs(pattern, anchor))
                .collect()
        };
        if self.decision == Decision::Allow {
            let fits = claude::matcher(globs_from(&paths.run_folder));
            call.command.is_none()
                && !paths.written.is_empty()
                && paths.real().iter().all(|path| fits(path))
        } else {
            let fits =
                claude::matcher(paths.anchors().iter().flat_map(|anchor| globs_from(anchor)));
            paths
                .written
                .iter()
                .chain(paths.real())
                .any(|path| fits(path))
        }
    }

    fn as_claude_rules(&self) -> Vec<claude::Rule> {
        let rules_for = |tool: &str, patterns: &[String]| -> Vec<claude::Rule> {
            let patterns = patterns.iter();
            patterns
                .map(|pattern| claude::Rule::new(tool, pattern))
                .collect()
        };
        if !self.commands.is_empty() {
            return rules_for("Bash", &self.commands);
        }
        if self.paths.is_empty() {
            return self.tools.iter().cloned().map(claude::Rule::from).collect();
        }
        let names = |tool| {
            self.tools.is_empty() || self.tools.iter().any(|name| claude::covers(name, tool))
        };
        let mut rules = Vec::new();
        if names("Read") {
            rules.extend(rules_for("Read", &self.paths));
        }
        if names("Edit") || names("Write") {
            rules.extend(rules_for("Edit", &self.paths));
        }
        if rules.is_empty() && names("Bash") {
            let anywhere: Vec<_> = self.paths.iter().map(|path| format!("*{path}*")).collect();
            rules = rules_for("Bash", &anywhere);
        }
        rules
    }
}
