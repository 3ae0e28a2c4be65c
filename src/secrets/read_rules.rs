//! The rules that keep a run from reading files, from the policy and from Claude Code's settings.

use std::path::Path;

use indexmap::IndexSet;
use serde::{Deserialize, Serialize};

use crate::claude_code::rules;
use crate::git;

/// Paths, written as in Claude Code's rules.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ReadRules {
    #[serde(skip_serializing_if = "IndexSet::is_empty")]
    pub denied: IndexSet<String>,
    /// These may be read once the person has agreed.
    #[serde(skip_serializing_if = "IndexSet::is_empty")]
    pub asked: IndexSet<String>,
}

impl ReadRules {
    /// From rules such as `Read(./plans.txt)`. Those about other tools, or about no path, are left out.
    pub fn of(denied: impl IntoIterator<Item = String>, asked: impl IntoIterator<Item = String>) -> Self {
        let paths = |written: String| rules::parse(&written).into_iter().filter_map(rules::Rule::into_read_pattern);
        Self {
            denied: denied.into_iter().flat_map(paths).collect(),
            asked: asked.into_iter().flat_map(paths).collect(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.denied.is_empty() && self.asked.is_empty()
    }
}

/// The globs for paths in a run's `folder`. What is said of a project holds in each of its checkouts.
pub fn globs<'a>(patterns: impl IntoIterator<Item = &'a String>, folder: &Path) -> Vec<String> {
    let checkout = git::checkout_of(folder).unwrap_or(folder);
    let anchors = IndexSet::from([folder.to_owned(), checkout.to_owned(), git::project_of(folder)]);
    let each = patterns.into_iter().flat_map(|pattern| anchors.iter().flat_map(|anchor| rules::globs(pattern, anchor)));
    each.collect::<IndexSet<_>>().into_iter().collect()
}
