//! The text of denied files, by which their lines are known where nothing else says where a line is
//! from.

use std::hash::BuildHasher;
use std::path::{Component, Path, PathBuf};

use foldhash::HashMap;
use indexmap::{IndexMap, IndexSet};

use crate::claude_code::rules;
use crate::git;
use crate::os::files;
use crate::secrets::{history, output, read_text, walk};

/// In bytes. A rule may cover a folder of dependencies or of build output.
const MAX_TEXT: u64 = 8_000_000;
/// A line with fewer letters and digits, such as `else {`, is in every file.
const SHORTEST_LINE: usize = 6;
const SHORTEST_PART: usize = 4;
/// How many separators may stand before a line's own text, as in `HEAD:path:12:text`.
const MAX_SEPARATORS: usize = 12;

/// The lines of a set of denied files.
#[derive(Default)]
pub struct Contents {
    /// Each with its text in lower case. The text is empty if the file was not read.
    files: Vec<(PathBuf, String)>,
    /// By the hash of a line, its file's place in `files`.
    lines: HashMap<u64, usize>,
    hasher: foldhash::quality::RandomState,
    /// Whether every file was read.
    pub is_whole: bool,
}

impl Contents {
    /// The files that fit these globs, the smallest first, for a run in `folder`.
    pub fn on_disk(globs: &[String], folder: &Path) -> Self {
        let fits = rules::matcher(globs);
        let checkout = git::checkout_of(folder).unwrap_or(folder);
        let mut contents = Self {
            is_whole: true,
            ..Self::default()
        };
        let mut found = IndexSet::new();
        for root in roots(globs, checkout) {
            let listing = walk::find(&root, usize::MAX, &|folder, _, name| {
                fits(&folder.join(name))
            });
            contents.is_whole &= listing.folders.is_empty();
            found.extend(
                listing
                    .files
                    .into_iter()
                    .chain(root.is_file().then_some(root)),
            );
        }
        let mut sized: Vec<_> = found
            .into_iter()
            .filter_map(|path| Some((path.metadata().ok()?.len(), path)))
            .collect();
        sized.sort();
        let mut total = 0;
        for (size, path) in sized {
            total += size;
            contents.is_whole &= total <= MAX_TEXT;
            let text = if total <= MAX_TEXT {
                read_text(&path)
            } else {
                None
            };
            contents.add(path, &text.unwrap_or_default());
        }
        contents
    }

    /// What git has of them.
    pub fn in_history(globs: &[String], folder: &Path) -> Self {
        let mut contents = Self {
            is_whole: true,
            ..Self::default()
        };
        let Some(checkout) = git::checkout_of(folder) else {
            return contents;
        };
        let changes = history::changes(checkout, globs);
        let mut by_file: IndexMap<&str, Vec<&str>> = IndexMap::new();
        for line in output::lines(&changes) {
            if let Some([_, name]) = line.diff_of {
                by_file.entry(name).or_default().extend(line.changed_text());
            }
        }
        for (name, lines) in by_file {
            contents.add(checkout.join(name), &lines.join("\n"));
        }
        contents
    }

    fn add(&mut self, path: PathBuf, text: &str) {
        let text = text.to_lowercase();
        for line in text
            .split(['\n', '\r'])
            .map(str::trim)
            .filter(|line| has_letters(line, SHORTEST_LINE))
        {
            self.lines
                .entry(self.hasher.hash_one(line))
                .or_insert(self.files.len());
        }
        self.files.push((path, text));
    }

    /// One of the files that are under any of these folders.
    pub fn first_under(&self, folders: &[PathBuf]) -> Option<&Path> {
        let mut paths = self.files.iter().map(|(path, _)| path.as_path());
        paths.find(|path| folders.iter().any(|folder| path.starts_with(folder)))
    }

    /// A file that has just this line.
    pub fn with_line(&self, line: &str) -> Option<&Path> {
        let place = self
            .lines
            .get(&self.hasher.hash_one(line.trim().to_lowercase().as_str()))?;
        Some(&self.files[*place].0)
    }

    /// A file that has a line with which this one ends.
    pub fn with_ending(&self, line: &str) -> Option<&Path> {
        endings(line).find_map(|ending| self.with_line(ending))
    }

    /// A file that has this text within a line.
    pub fn with_part(&self, line: &str) -> Option<&Path> {
        // `uniq -c` and `grep -n` put a number first.
        let after_number = line
            .trim()
            .split_once([' ', ':', '\t'])
            .filter(|(first, _)| first.parse::<u32>().is_ok());
        let part = after_number
            .map_or(line, |(_, rest)| rest)
            .trim()
            .to_lowercase();
        let finder = memchr::memmem::Finder::new(&part);
        let mut files = self
            .files
            .iter()
            .filter(|_| has_letters(&part, SHORTEST_PART));
        files
            .find(|(_, text)| finder.find(text.as_bytes()).is_some())
            .map(|(path, _)| path.as_path())
    }
}

fn has_letters(text: &str, count: usize) -> bool {
    text.chars()
        .filter(|c| c.is_alphanumeric())
        .nth(count - 1)
        .is_some()
}

/// A line, and what follows each separator in it that a tool may have put after a number, a name or
/// a sign.
pub fn endings(line: &str) -> impl Iterator<Item = &str> {
    let separators = line
        .match_indices([':', '\t', '-', '+', '<', '>', ')'])
        .take(MAX_SEPARATORS);
    let after_separators = separators.map(|(at, _)| line[at + 1..].trim());
    [line.trim()]
        .into_iter()
        .chain(after_separators.filter(|ending| has_letters(ending, SHORTEST_LINE)))
}

/// The folders under which all that fits the globs is found. Nothing is searched that holds the
/// home folder.
fn roots(globs: &[String], checkout: &Path) -> Vec<PathBuf> {
    let home = files::home().unwrap_or_default();
    let escaped = globset::escape(&checkout.to_string_lossy());
    let is_fixed = |part: &Component<'_>| {
        !part
            .as_os_str()
            .to_string_lossy()
            .contains(['*', '?', '[', '{'])
    };
    let fixed_part =
        |glob: &str| -> PathBuf { Path::new(glob).components().take_while(is_fixed).collect() };
    let root_of = |glob: &String| match glob.strip_prefix(&format!("{escaped}/")) {
        Some(rest) => checkout.join(fixed_part(rest)),
        None => Some(fixed_part(glob))
            .filter(|root| !home.starts_with(root))
            .unwrap_or_else(|| checkout.to_owned()),
    };
    let mut roots: Vec<_> = globs.iter().map(root_of).collect();
    roots.sort();
    roots.dedup();
    roots
}
