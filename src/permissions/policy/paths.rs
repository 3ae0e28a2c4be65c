//! The paths that a tool call may touch.

use std::cell::OnceCell;
use std::path::{Component, Path, PathBuf};

use indexmap::IndexSet;

use crate::git;
use crate::os::files;
use crate::permissions::{ToolCall, shell};

/// How many `cd`s of one command line are followed.
const MAX_FOLDERS: usize = 8;

/// The paths of one call, as written and as they lead.
pub struct CallPaths<'a> {
    call: &'a ToolCall,
    /// Each path that the call names, made absolute. For a command, each word that might be one.
    pub written: Vec<PathBuf>,
    /// The run's folder, with links followed.
    pub run_folder: PathBuf,
    /// The folder in which the call acts.
    call_folder: PathBuf,
    /// This and the next take system calls, so they are worked out only for a rule that needs them.
    real: OnceCell<Vec<PathBuf>>,
    anchors: OnceCell<Vec<PathBuf>>,
}

impl<'a> CallPaths<'a> {
    pub fn of(call: &'a ToolCall, run_folder: &Path) -> Self {
        let run_folder = files::resolve_symlinks(run_folder);
        let call_folder = match &call.folder {
            Some(folder) => run_folder.join(folder),
            None => run_folder.clone(),
        };
        let unquoted = call
            .command
            .as_deref()
            .unwrap_or_default()
            .replace(['\'', '"', '\\'], "");
        let words: Vec<_> = unquoted
            .split(|c: char| c.is_whitespace() || ";&|()<>=`".contains(c))
            .filter(|word| !word.is_empty())
            .collect();

        let home = files::home().unwrap_or_default();
        let absolute = |folder: &Path, word: &str| match word.strip_prefix("~/") {
            Some(rest) => home.join(rest),
            None => folder.join(word),
        };
        let folder_changes = words
            .array_windows()
            .filter(|[program, _]| ["cd", "pushd"].contains(program));
        let mut current = call_folder.clone();
        let mut folders = vec![current.clone()];
        for [_, target] in folder_changes.take(MAX_FOLDERS) {
            current = absolute(&current, target);
            folders.push(current.clone());
        }

        let names: IndexSet<_> = call.paths.iter().map(String::as_str).chain(words).collect();
        let written = folders
            .iter()
            .flat_map(|folder| names.iter().map(|name| absolute(folder, name)))
            .collect();
        Self {
            call,
            written,
            run_folder,
            call_folder,
            real: OnceCell::new(),
            anchors: OnceCell::new(),
        }
    }

    /// Where each of the paths leads.
    pub fn real(&self) -> &[PathBuf] {
        self.real.get_or_init(|| {
            let paths = self.written.iter();
            paths.map(|path| files::resolve_symlinks(path)).collect()
        })
    }

    /// The folders from which a rule's relative path is read. A rule about the project holds in
    /// each of its checkouts.
    pub fn anchors(&self) -> &[PathBuf] {
        self.anchors.get_or_init(|| {
            let project = git::project_of(&self.run_folder);
            let mut anchors = IndexSet::new();
            if self.call.command.is_none() {
                let checkouts = self
                    .written
                    .iter()
                    .filter_map(|path| git::checkout_of(path));
                let of_project = checkouts.filter(|top| git::project_of(top) == project);
                anchors.extend(of_project.map(Path::to_owned));
            }
            anchors.extend([self.run_folder.clone(), project]);
            anchors.into_iter().collect()
        })
    }

    /// Whether a command acts in the run's folder, on paths that are what they seem: with no `..`,
    /// and through no link within that folder.
    pub fn is_direct(&self) -> bool {
        let is_plain = |path: &PathBuf| {
            let is_linked =
                || path.starts_with(&self.run_folder) && files::resolve_symlinks(path) != *path;
            !path.components().any(|part| part == Component::ParentDir) && !is_linked()
        };
        // The shell would put paths in the place of wildcards, after they were checked.
        let has_wildcards = self
            .call
            .command
            .as_deref()
            .is_some_and(shell::has_wildcards);
        let is_here = files::resolve_symlinks(&self.call_folder).starts_with(&self.run_folder);
        is_here && !has_wildcards && self.written.iter().all(is_plain)
    }
}
