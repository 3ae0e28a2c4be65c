//! Glob and Grep, for an agent that may search but not run commands.
//!
//! Claude Code's native builds search through Bash and have neither tool. A search has two steps,
//! so that the mod can ask Claude Code's permission rules about each file in between.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::sync::mpsc;

use anyhow::{Context, Result, ensure};
use globset::{GlobBuilder, GlobMatcher};
use grep_printer::StandardBuilder;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, sinks};
use ignore::types::TypesBuilder;
use ignore::{DirEntry, WalkBuilder, WalkState};
use serde::Deserialize;

const DEFAULT_LINES: usize = 100;
const MAX_LINES: usize = 1000;
const MAX_COLUMNS: u64 = 500;
/// Files beyond those needed, so that a gap in the output gives away no match in a denied file.
const SPARE_FILES: usize = 25;

/// A call of Glob or Grep, with the arguments that `hooks/search-tools.ts` declares.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Search {
    cwd: PathBuf,
    tool: String,
    pattern: String,
    path: PathBuf,
    glob: Option<String>,
    #[serde(rename = "type")]
    file_type: Option<String>,
    output_mode: Output,
    #[serde(rename = "-i")]
    ignore_case: bool,
    #[serde(rename = "-A")]
    after: Option<usize>,
    #[serde(rename = "-B")]
    before: Option<usize>,
    #[serde(rename = "-C")]
    around: Option<usize>,
    multiline: bool,
    head_limit: Option<usize>,
    offset: usize,
}

/// What Grep shows of each file that matches.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Output {
    #[default]
    FilesWithMatches,
    Content,
    Count,
}

/// One thread's test of whether a file belongs in the result.
struct FileFilter<'a> {
    root: &'a Path,
    names: Option<&'a GlobMatcher>,
    /// `None` for Glob.
    matcher: Option<RegexMatcher>,
    searcher: Searcher,
}

impl FileFilter<'_> {
    fn admits(&mut self, entry: &DirEntry) -> bool {
        let path = entry.path();
        let is_file = entry.file_type().is_some_and(|kind| kind.is_file());
        // A path that is not UTF-8 cannot be sent to the mod.
        if !is_file || path.to_str().is_none() {
            return false;
        }
        let relative = path.strip_prefix(self.root).unwrap_or(path);
        let is_named_by_call = entry.depth() == 0;
        if !is_named_by_call && self.names.is_some_and(|names| !names.is_match(relative)) {
            return false;
        }
        let Some(matcher) = &self.matcher else {
            return true;
        };
        let mut has_match = false;
        let stop_at_first = sinks::Bytes(|_, _| {
            has_match = true;
            Ok(false)
        });
        // As with grep, a file that cannot be read is one with no match.
        if let Err(error) = self.searcher.search_path(matcher, path, stop_at_first) {
            tracing::debug!("Grep passes over {}: {error}", path.display());
        }
        has_match
    }
}

impl Search {
    /// The first files that match, in order of their paths.
    pub fn files(&self) -> Result<Vec<PathBuf>> {
        let root: PathBuf = self.cwd.join(&self.path).components().collect();
        ensure!(
            root.exists(),
            "{} does not exist; give a `path` that does, or leave it out",
            root.display()
        );
        let names = self.name_filter(&root)?;
        let matcher = self.is_grep().then(|| self.matcher()).transpose()?;

        let (sender, found) = mpsc::channel();
        self.walk(&root)?.build_parallel().run(|| {
            let mut filter = FileFilter {
                root: &root,
                names: names.as_ref(),
                matcher: matcher.clone(),
                searcher: self.searcher().build(),
            };
            let sender = sender.clone();
            Box::new(move |entry| {
                if let Ok(entry) = entry
                    && filter.admits(&entry)
                {
                    // The receiver outlives the walk.
                    let _ = sender.send(entry.into_path());
                }
                WalkState::Continue
            })
        });
        let mut files: Vec<_> = found.try_iter().collect();
        files.sort();
        files.truncate(self.end().saturating_add(SPARE_FILES));
        Ok(files)
    }

    /// The tool's result, from those of [`Self::files`] that the agent may read.
    pub fn report(&self, files: &[PathBuf]) -> Result<String> {
        let shows_matches = self.is_grep() && self.output_mode != Output::FilesWithMatches;
        let matcher = shows_matches.then(|| self.matcher()).transpose()?;
        let end = self.end();
        let mut lines = Vec::new();
        for file in files {
            if lines.len() > end {
                break;
            }
            if let Some(matcher) = &matcher {
                lines.extend(self.matches_in(file, matcher)?.lines().map(str::to_owned));
            } else {
                lines.push(file.display().to_string());
            }
        }
        let shown = lines.get(self.offset..lines.len().min(end));
        let mut report = shown.unwrap_or_default().join("\n");
        if report.is_empty() {
            report.push_str("No matches.");
        } else if lines.len() > end {
            write!(
                report,
                "\n[There is more: narrow the search, or pass `offset: {end}`.]"
            )?;
        }
        Ok(report)
    }

    fn walk(&self, root: &Path) -> Result<WalkBuilder> {
        let mut types = TypesBuilder::new();
        types.add_defaults();
        if let Some(name) = &self.file_type {
            types.select(name);
        }
        let mut walk = WalkBuilder::new(root);
        walk.hidden(false)
            .types(types.build()?)
            .filter_entry(|entry| entry.file_name() != ".git");
        Ok(walk)
    }

    fn matches_in(&self, file: &Path, matcher: &RegexMatcher) -> Result<String> {
        let mut searcher = self.searcher();
        let cannot_read = || format!("cannot read {}", file.display());
        if self.output_mode == Output::Count {
            let mut count = 0_u64;
            let counter = sinks::Bytes(|_, _| {
                count += 1;
                Ok(true)
            });
            searcher
                .build()
                .search_path(matcher, file, counter)
                .with_context(cannot_read)?;
            return Ok(format!("{}:{count}", file.display()));
        }
        let context = |side: Option<usize>| side.or(self.around).unwrap_or(0).min(MAX_LINES);
        searcher
            .before_context(context(self.before))
            .after_context(context(self.after));
        searcher.max_matches(Some((self.end() as u64).saturating_add(1)));
        let mut printer = StandardBuilder::new()
            .max_columns(Some(MAX_COLUMNS))
            .max_columns_preview(true)
            .build_no_color(Vec::new());
        searcher
            .build()
            .search_path(matcher, file, printer.sink_with_path(matcher, file))
            .with_context(cannot_read)?;
        Ok(String::from_utf8_lossy(printer.get_mut().get_ref()).into_owned())
    }

    fn is_grep(&self) -> bool {
        self.tool.ends_with("Grep")
    }

    /// One past the last line that is shown.
    fn end(&self) -> usize {
        let lines = match self.head_limit {
            None => DEFAULT_LINES,
            Some(0) => MAX_LINES,
            Some(asked) => asked.min(MAX_LINES),
        };
        self.offset.saturating_add(lines)
    }

    /// As with ripgrep, a pattern with no `/` matches at any depth.
    fn name_filter(&self, root: &Path) -> Result<Option<GlobMatcher>> {
        let pattern = match &self.glob {
            _ if !self.is_grep() => &self.pattern,
            Some(glob) => glob,
            None => return Ok(None),
        };
        let relative = Path::new(pattern)
            .strip_prefix(root)
            .ok()
            .and_then(Path::to_str)
            .unwrap_or(pattern);
        ensure!(
            !relative.starts_with(['/', '~']) && !relative.starts_with("../"),
            "put the folder in `path`"
        );
        let anchored = if pattern.contains('/') {
            relative.trim_start_matches("./").into()
        } else {
            format!("**/{relative}")
        };
        let glob = GlobBuilder::new(&anchored)
            .literal_separator(true)
            .build()?;
        Ok(Some(glob.compile_matcher()))
    }

    fn matcher(&self) -> Result<RegexMatcher> {
        let mut builder = RegexMatcherBuilder::new();
        builder
            .case_insensitive(self.ignore_case)
            .multi_line(true)
            .dot_matches_new_line(self.multiline);
        builder
            .crlf(true)
            .line_terminator((!self.multiline).then_some(b'\n'));
        Ok(builder.build(&self.pattern)?)
    }

    fn searcher(&self) -> SearcherBuilder {
        let mut builder = SearcherBuilder::new();
        builder
            .binary_detection(BinaryDetection::quit(0))
            .multi_line(self.multiline);
        builder
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use serde_json::{Value, json};

    use super::*;

    fn search(tool: &str, mut call: Value) -> Result<String> {
        let project = tempfile::tempdir()?;
        for (path, text) in [
            (".git/config", "alpha"),
            (".gitignore", "target\n"),
            ("target/built.rs", "alpha"),
            ("main.rs", "alpha\r\nbeta\r\n"),
            ("src/lib.rs", "one\nAlpha\nalpha\nlast\n"),
            ("src/blob.bin", "\0alpha"),
        ] {
            fs::create_dir_all(project.path().join(path).parent().unwrap())?;
            fs::write(project.path().join(path), text)?;
        }
        call["tool"] = tool.into();
        call["cwd"] = json!(project.path());
        let search: Search = serde_json::from_value(call)?;
        Ok(search
            .report(&search.files()?)?
            .replace(&format!("{}/", project.path().display()), ""))
    }

    #[test]
    fn searches_give_what_ripgrep_would() {
        let more = "main.rs\n[There is more: narrow the search, or pass `offset: 1`.]";
        for (tool, call, expected) in [
            ("Glob", json!({ "pattern": "*.rs" }), "main.rs\nsrc/lib.rs"),
            ("Glob", json!({ "pattern": "./*.rs" }), "main.rs"),
            (
                "Glob",
                json!({ "pattern": "src/**/*.{rs,bin}" }),
                "src/blob.bin\nsrc/lib.rs",
            ),
            (
                "Glob",
                json!({ "pattern": "*", "path": "target" }),
                "target/built.rs",
            ),
            (
                "Grep",
                json!({ "pattern": "alpha$" }),
                "main.rs\nsrc/lib.rs",
            ),
            ("Grep", json!({ "pattern": "alpha", "head_limit": 1 }), more),
            (
                "Grep",
                json!({ "pattern": "alpha", "offset": 1, "type": "rust" }),
                "src/lib.rs",
            ),
            (
                "Grep",
                json!({ "pattern": "alpha", "-i": true, "glob": "lib.*", "output_mode": "count" }),
                "src/lib.rs:2",
            ),
            (
                "Grep",
                json!({
                    "pattern": "alpha", "path": "src/lib.rs", "output_mode": "content", "-A": 1,
                }),
                "src/lib.rs:3:alpha\nsrc/lib.rs-4-last",
            ),
            (
                "Grep",
                json!({ "pattern": "one.Alpha", "multiline": true }),
                "src/lib.rs",
            ),
            ("Grep", json!({ "pattern": "gamma" }), "No matches."),
        ] {
            assert_eq!(search(tool, call.clone()).unwrap(), expected, "{call}");
        }
    }

    #[test]
    fn a_bad_call_says_what_is_wrong() {
        for (tool, call, expected) in [
            ("Grep", json!({ "pattern": "(" }), "unclosed group"),
            (
                "Grep",
                json!({ "pattern": "a", "path": "nowhere" }),
                "does not exist",
            ),
            ("Glob", json!({ "pattern": "/etc/*" }), "`path`"),
        ] {
            let error = search(tool, call).unwrap_err().to_string();
            assert!(error.contains(expected), "{error}");
        }
    }
}
