//! A tool call, as the commands and paths that it is about.

use std::cell::OnceCell;
use std::path::{Component, Path, PathBuf};

use indexmap::IndexSet;
use serde_json::Value;

use crate::git;
use crate::os::files;

const MAX_FOLDERS: usize = 8;

pub struct Action {
    pub tool: String,
    pub command: Option<String>,
    /// As written, from the folder that it acts in. For a command, each word that might be one.
    pub paths: Vec<PathBuf>,
    /// The run's, with links followed.
    pub folder: PathBuf,
    /// A command's own folder.
    place: PathBuf,
    /// These two take system calls, so they are worked out once, and only for a rule that needs them.
    real_paths: OnceCell<Vec<PathBuf>>,
    anchors: OnceCell<Vec<PathBuf>>,
}

impl Action {
    pub fn of(tool: &str, input: &Value, folder: &Path) -> Self {
        let (tool, folder) = (
            tool.trim_start_matches(crate::types::SEARCH_PREFIX)
                .to_owned(),
            files::resolve_symlinks(folder),
        );
        let command = input["command"]
            .as_str()
            .filter(|_| tool == "Bash")
            .map(str::to_owned);
        let place = input["folder"]
            .as_str()
            .map_or_else(|| folder.clone(), |it| folder.join(it));
        let bare = command
            .as_deref()
            .unwrap_or_default()
            .replace(['\'', '"', '\\'], "");
        let words = bare
            .split(|c: char| c.is_whitespace() || ";&|()<>=`".contains(c))
            .filter(|it| !it.is_empty());
        let named = match input["paths"].as_array() {
            Some(paths) => paths.iter().collect(),
            None => ["file_path", "notebook_path", "path"]
                .map(|field| &input[field])
                .to_vec(),
        };
        let home = files::home().unwrap_or_default();
        let whole = |place: &Path, word: &str| {
            word.strip_prefix("~/")
                .map_or_else(|| place.join(word), |rest| home.join(rest))
        };
        let words: Vec<_> = words.collect();
        let targets = words
            .windows(2)
            .filter(|pair| ["cd", "pushd"].contains(&pair[0]))
            .take(MAX_FOLDERS);
        let mut places = vec![place.clone()];
        targets.for_each(|pair| places.push(whole(&places[places.len() - 1], pair[1])));
        let words: IndexSet<_> = named
            .into_iter()
            .filter_map(Value::as_str)
            .chain(words)
            .collect();
        let paths = places
            .iter()
            .flat_map(|place| words.iter().map(|word| whole(place, word)))
            .collect();
        Self {
            tool,
            command,
            paths,
            folder,
            place,
            real_paths: OnceCell::new(),
            anchors: OnceCell::new(),
        }
    }

    /// Where each of its paths leads.
    pub fn real_paths(&self) -> &[PathBuf] {
        self.real_paths.get_or_init(|| {
            self.paths
                .iter()
                .map(|path| files::resolve_symlinks(path))
                .collect()
        })
    }

    /// The folders from which a rule's relative path is read: a rule about the project holds in each of its checkouts.
    pub fn anchors(&self) -> &[PathBuf] {
        self.anchors.get_or_init(|| {
            let project = git::project_of(&self.folder);
            let files = self.paths.iter().filter(|_| self.command.is_none());
            let their_own = files
                .filter_map(|it| git::checkout_of(it))
                .filter(|top| git::project_of(top) == project);
            their_own
                .map(Path::to_owned)
                .chain([self.folder.clone(), project.clone()])
                .collect::<IndexSet<_>>()
                .into_iter()
                .collect()
        })
    }

    /// Whether a command acts in the run's folder, on paths that are what they seem: no `..`, and no link within it.
    pub fn is_direct(&self) -> bool {
        let is_plain = |path: &PathBuf| {
            let is_linked =
                || path.starts_with(&self.folder) && files::resolve_symlinks(path) != *path;
            !path.components().any(|part| part == Component::ParentDir) && !is_linked()
        };
        // The shell would put paths in the place of these, after they were checked.
        let is_expanded = self
            .command
            .as_deref()
            .is_some_and(crate::permissions::shell::has_wildcards);
        let is_here = files::resolve_symlinks(&self.place).starts_with(&self.folder);
        is_here && !is_expanded && self.paths.iter().all(is_plain)
    }
}
