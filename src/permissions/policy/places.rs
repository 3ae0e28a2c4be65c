//! Making the paths in an enclosing project's rules mean the same from inside a submodule or a
//! nested repository.

use std::path::{Path, PathBuf};

use globset::Glob;
use indexmap::IndexSet;

use super::{Decision, Policy};
use crate::claude_code::rules;
use crate::git;
use crate::os::files;

/// The folders around a run, with links followed.
pub struct Places {
    /// Outermost first.
    pub enclosing: IndexSet<PathBuf>,
    /// The run's checkout and its project, from which every rule's paths are read anyway.
    own: [PathBuf; 2],
    /// The main checkout, if the run is in a worktree.
    main_checkout: Option<PathBuf>,
}

impl Places {
    pub fn around(cwd: &Path) -> Self {
        let cwd = files::resolve_symlinks(cwd);
        let checkout = git::checkout_of(&cwd).unwrap_or(&cwd);
        Self {
            enclosing: git::enclosing_folders(&cwd),
            own: [checkout.to_owned(), git::project_of(&cwd)],
            main_checkout: Some(git::repository_of(checkout)).filter(|main| main != checkout),
        }
    }

    /// The top of each project around the run.
    pub fn tops(&self) -> impl Iterator<Item = &PathBuf> {
        self.enclosing
            .iter()
            .filter(|folder| git::is_checkout(folder))
            .chain(&self.own)
    }

    /// The user's rules are about any project, and so about each enclosing one.
    pub fn extend_users_rules(&self, policy: &mut Policy) {
        for top in self.tops() {
            self.extend_rules(policy, top);
        }
    }

    /// Adds to each rule that restricts what its relative paths name when they are read from `top`.
    pub fn extend_rules(&self, policy: &mut Policy, top: &Path) {
        if self.own.iter().any(|own| own == top) {
            return;
        }
        let way_in = self
            .main_checkout
            .as_ref()
            .and_then(|main| main.strip_prefix(top).ok());
        for rule in policy
            .rules
            .iter_mut()
            .filter(|rule| rule.decision != Decision::Allow)
        {
            let mut paths: IndexSet<_> = rule.paths.iter().cloned().collect();
            for pattern in rule
                .paths
                .iter()
                .filter(|pattern| !pattern.starts_with(['/', '~']))
            {
                paths.extend(
                    rules::globs(pattern, top)
                        .pop()
                        .map(|glob| format!("/{glob}")),
                );
                paths.extend(way_in.and_then(|way_in| from_inside(pattern, way_in)));
            }
            rule.paths = paths.into_iter().collect();
        }
    }
}

/// The pattern as it reads from the folder that `way_in` leads to, if it is about that folder. It
/// then fits in a worktree of that folder too.
fn from_inside(pattern: &str, way_in: &Path) -> Option<String> {
    let mut parts = pattern
        .split('/')
        .filter(|part| !matches!(*part, "" | "."))
        .peekable();
    for folder in way_in {
        let Some(part) = parts.next_if(|part| *part != "**") else {
            break;
        };
        if !Glob::new(part).ok()?.compile_matcher().is_match(folder) {
            return None;
        }
    }
    Some(format!("./{}", parts.collect::<Vec<_>>().join("/")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_is_read_from_inside_a_submodule() {
        for (pattern, expected) in [
            ("./vendor/lib/plans.txt", Some("./plans.txt")),
            ("vendor/*/keys/", Some("./keys")),
            ("vendor/**/*.pem", Some("./**/*.pem")),
            ("./vendor", Some("./")),
            ("./docs/plans.txt", None),
        ] {
            assert_eq!(
                from_inside(pattern, Path::new("vendor/lib")).as_deref(),
                expected,
                "{pattern}"
            );
        }
    }
}
