//! A tool call, as the commands and paths that it is about.

use std::path::{Component, Path, PathBuf};

use indexmap::IndexSet;
use serde_json::Value;

use crate::{files, git, wire};

const MOST_WORDS: usize = 2_000;

pub struct Action {
    pub tool: String,
    pub command: Option<String>,
    /// As written, from the folder that it acts in. For a command, each word that might be one.
    pub paths: Vec<PathBuf>,
    /// The run's, with links followed.
    pub folder: PathBuf,
    /// A command's own folder.
    place: PathBuf,
}

impl Action {
    pub fn of(tool: &str, input: &Value, folder: &Path) -> Self {
        let (tool, folder) = (tool.trim_start_matches(wire::SEARCH_PREFIX).to_owned(), files::real(folder));
        let command = input["command"].as_str().filter(|_| tool == "Bash").map(str::to_owned);
        let place = input["folder"].as_str().map_or_else(|| folder.clone(), |it| folder.join(it));
        let bare = command.as_deref().unwrap_or_default().replace(['\'', '"', '\\'], "");
        let words = bare.split(|c: char| c.is_whitespace() || ";&|()<>=`".contains(c)).filter(|it| !it.is_empty());
        let named = match input["paths"].as_array() {
            Some(paths) => paths.iter().collect(),
            None => ["file_path", "notebook_path", "path"].map(|field| &input[field]).to_vec(),
        };
        let home = files::home().unwrap_or_default();
        let whole = |word: &str| word.strip_prefix("~/").map_or_else(|| place.join(word), |rest| home.join(rest));
        let paths = named.into_iter().filter_map(Value::as_str).chain(words.take(MOST_WORDS)).map(whole).collect();
        Self { tool, command, paths, folder, place }
    }

    /// The folders from which a rule's relative path is read: a rule about the project holds in each of its checkouts.
    pub fn anchors(&self, path: &Path) -> impl Iterator<Item = PathBuf> {
        let project = git::project_of(&self.folder);
        let its_own = git::checkout_of(path).filter(|top| git::project_of(top) == project).map(Path::to_owned);
        IndexSet::<PathBuf>::from_iter([self.folder.clone(), project].into_iter().chain(its_own)).into_iter()
    }

    /// Whether a command acts in the run's folder, on paths that are what they seem: no `..`, and no link within it.
    pub fn is_direct(&self) -> bool {
        let is_plain = |path: &PathBuf| {
            let is_linked = || path.starts_with(&self.folder) && files::real(path) != *path;
            !path.components().any(|part| part == Component::ParentDir) && !is_linked()
        };
        // The shell would put paths in the place of these, after they were checked.
        let is_expanded = self.command.as_deref().is_some_and(crate::shell::has_wildcards);
        let is_here = files::real(&self.place).starts_with(&self.folder);
        is_here && !is_expanded && self.paths.len() < MOST_WORDS && self.paths.iter().all(is_plain)
    }
}
