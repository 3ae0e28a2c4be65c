//! What the caller is told of a project's part in a decision.

use std::path::{Path, PathBuf};

use indexmap::IndexMap;

use crate::claude_code;

/// The settings of a project that have chosen a model, and those that were ignored.
///
/// Each map is by setting, so that a checkout and its worktree are not both named for one.
#[derive(Debug, Clone, Default)]
pub struct ProjectNotes {
    chosen: IndexMap<String, String>,
    ignored: IndexMap<String, PathBuf>,
}

impl ProjectNotes {
    /// Notes that the setting in `file` has sent work to these models.
    pub fn chose(&mut self, file: &Path, setting: &str, models: &str) {
        self.chosen.insert(
            setting.to_owned(),
            format!("`{setting}` in {} chose {models}", file.display()),
        );
    }

    /// Notes that the setting in `file` would have needed trust.
    pub fn ignore(&mut self, file: &Path, setting: &str) {
        self.ignored.insert(setting.to_owned(), file.to_owned());
    }

    pub fn is_ignoring(&self, file: &Path) -> bool {
        self.ignored.values().any(|ignored| ignored == file)
    }

    /// A line for each choice, and one for each file of which something was ignored.
    pub fn lines(&self) -> Vec<String> {
        let mut by_file = IndexMap::<&Path, Vec<String>>::new();
        for (setting, file) in &self.ignored {
            by_file
                .entry(file)
                .or_default()
                .push(format!("`{setting}`"));
        }
        let ignored = by_file.into_iter().map(|(file, settings)| {
            let settings = settings.join(", ");
            let advice = claude_code::how_to_trust(file);
            format!(
                "ignored {settings} in {}, since a project that is not trusted can only narrow; \
                 {advice}",
                file.display()
            )
        });
        self.chosen.values().cloned().chain(ignored).collect()
    }
}
