//! The rules that keep a run from reading files, from the policy and from Claude Code's settings.

use std::path::Path;

use indexmap::IndexSet;
use serde::{Deserialize, Serialize};

use crate::claude_code::rules;
use crate::git;

/// The paths that a run may not read freely, written as in Claude Code's rules.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ReadRules {
    #[serde(skip_serializing_if = "IndexSet::is_empty")]
    pub denied: IndexSet<String>,
    /// The person is asked before the Read tool opens one. Claude Code (2.1.358) does not ask
    /// before `cat` does.
    #[serde(skip_serializing_if = "IndexSet::is_empty")]
    pub asked: IndexSet<String>,
    /// Those of `asked` for which the policy also asks before a command that names one.
    #[serde(skip_serializing_if = "IndexSet::is_empty")]
    pub asked_in_commands: IndexSet<String>,
}

impl ReadRules {
    /// The paths in rules such as `Read(./plans.txt)`. Rules about other tools, or about no path,
    /// are left out.
    pub fn paths_in(written: impl IntoIterator<Item = String>) -> IndexSet<String> {
        let parsed = written.into_iter().flat_map(|text| rules::parse(&text));
        parsed.filter_map(rules::Rule::into_read_pattern).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.denied.is_empty() && self.asked.is_empty()
    }
}

/// The globs for paths in a run's `folder`. What is said of a project holds in each of its
/// checkouts.
pub fn globs<'a>(patterns: impl IntoIterator<Item = &'a String>, folder: &Path) -> Vec<String> {
    let checkout = git::checkout_of(folder).unwrap_or(folder);
    let anchors = IndexSet::from([
        folder.to_owned(),
        checkout.to_owned(),
        git::project_of(folder),
    ]);
    let each = patterns.into_iter().flat_map(|pattern| {
        anchors
            .iter()
            .flat_map(|anchor| rules::globs(pattern, anchor))
    });
    each.collect::<IndexSet<_>>().into_iter().collect()
}
