//! The tasks of earlier shells, in a private file. The shell works without it.

use anyhow::{Context, Result};
use reedline::{FileBackedHistory, History as _, HistoryItem, SearchDirection, SearchQuery};

use crate::cli::output;
use crate::os::files;

pub const CAPACITY: usize = 1000;

/// The saved history. It is apart from the editor's own, which has each entry as it was typed, keys
/// and all.
pub struct History(Option<FileBackedHistory>);

impl History {
    pub fn open() -> Self {
        let open = || -> Result<_> {
            let path = files::state()?.join("history");
            if !path.exists() {
                files::write_private(&path, "")?;
            }
            FileBackedHistory::with_file(CAPACITY, path.clone())
                .with_context(|| format!("cannot read {}", path.display()))
        };
        match open() {
            Ok(file) => Self(Some(file)),
            Err(error) => {
                output::note(format!("[relay] no history is kept: {error:#}"));
                Self(None)
            }
        }
    }

    /// Oldest first.
    pub fn entries(&self) -> impl Iterator<Item = HistoryItem> {
        self.0
            .iter()
            .flat_map(|file| file.search(SearchQuery::everything(SearchDirection::Forward, None)))
            .flatten()
    }

    pub fn add(&mut self, task: String) {
        let Some(file) = &mut self.0 else { return };
        let saved = file
            .save(HistoryItem::from_command_line(task))
            .map_err(std::io::Error::other);
        if let Err(error) = saved.and_then(|_| file.sync()) {
            output::note(format!("[relay] the history is not saved: {error}"));
        }
    }
}
