//! Taking the lines of denied files out of what a worker's commands print.
//!
//! A rule stops a call that names its path. A search, a wildcard or git can still print the file.
//! Refusing those would make a repository with a rule impossible to search, so they run, and their
//! output is filtered here.

mod contents;

use std::cell::LazyCell;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use indexmap::IndexSet;
use regex_lite::Regex;

use self::contents::Contents;
use super::output::{self, Line};
use super::tool_call::Pipeline;
use super::{Findings, MARKER, Origin, ReadRules, ShortPath, ToolCall, read_rules, read_text};
use crate::claude_code::rules::{self, Matcher};
use crate::git;
use crate::os::files;

/// The files are read again for a search that comes later than this.
const CONTENTS_ARE_FRESH: Duration = Duration::from_secs(2);
const MAX_NAMED_FILES: usize = 200;

/// The files that one run may not read.
pub struct DeniedFiles {
    folder: PathBuf,
    globs: Vec<String>,
    is_denied: Matcher,
    is_asked_for: Matcher,
    is_asked_for_in_commands: Matcher,
    /// Read for the first output that has to be filtered.
    on_disk: Option<(Contents, Instant)>,
    /// Read for the first git command that shows changes.
    in_history: Option<Contents>,
    /// What the run's commands have copied or redirected to. It may hold anything.
    written: IndexSet<PathBuf>,
}

/// How a line is judged that does not say which file it is from.
#[derive(Debug, Clone, PartialEq, Eq)]
enum Strictness {
    /// It is taken out if it is a line of a denied file.
    WholeLines,
    /// Also if it is part of one.
    PartsOfLines,
    /// It is taken out unless a readable file has it, since the command has printed this denied
    /// one.
    Everything(PathBuf),
}

/// What a line says about where it is from.
enum Source {
    Denied(PathBuf),
    Readable,
    Unknown,
}

impl DeniedFiles {
    /// `None` if there are no rules.
    pub fn of(rules: &ReadRules, folder: &Path) -> Option<Self> {
        if rules.is_empty() {
            return None;
        }
        let denied = read_rules::globs(&rules.denied, folder);
        let asked = read_rules::globs(&rules.asked, folder);
        Some(Self {
            folder: folder.to_owned(),
            is_denied: rules::matcher(&denied),
            is_asked_for: rules::matcher(&asked),
            is_asked_for_in_commands: rules::matcher(read_rules::globs(
                &rules.asked_in_commands,
                folder,
            )),
            globs: [denied, asked].concat(),
            on_disk: None,
            in_history: None,
            written: IndexSet::new(),
        })
    }

    /// A call's output without the lines of denied files; `None` if it has none. It blocks.
    pub fn filter(
        &mut self,
        call: &ToolCall,
        output: &str,
        is_refusal: bool,
        findings: &mut Findings,
    ) -> Option<String> {
        static COLOURS: LazyLock<Regex> =
            LazyLock::new(|| Regex::new("\x1b\\[[0-9;]*[mK]").expect("it is valid"));
        self.written.extend(
            call.pipelines
                .iter()
                .flat_map(|pipeline| pipeline.written.iter().cloned()),
        );
        let approved = self.approved(call);
        let is_readable =
            |files: &Self, path: &PathBuf| approved.contains(path) || files.is_ordinary(path);
        if !call.is_command
            && call.paths().next().is_some()
            && call.paths().all(|path| is_readable(self, path))
        {
            return None;
        }
        self.read_contents(call);
        let strictness = if is_refusal {
            Strictness::WholeLines
        } else {
            self.strictness(call, &approved)
        };
        let readable_texts = LazyCell::new(|| {
            let readable = call
                .paths()
                .filter(|path| is_readable(self, path))
                .take(MAX_NAMED_FILES);
            readable
                .filter_map(|path| read_text(path))
                .collect::<Vec<_>>()
        });
        let is_in_readable_file = |line: &str| {
            contents::endings(line)
                .any(|ending| readable_texts.iter().any(|text| text.contains(ending)))
        };

        let output = if output.contains('\x1b') {
            COLOURS.replace_all(output, "")
        } else {
            output.into()
        };
        let mut filtered = String::new();
        let mut last_denied = None;
        let mut has_denied = false;
        for line in output::lines(&output) {
            let denied = match self.source(&line, call, &approved) {
                Source::Denied(path) => Some(path),
                Source::Readable => None,
                Source::Unknown => self
                    .suspect(line.text, &strictness)
                    .filter(|_| !is_in_readable_file(line.text)),
            };
            match &denied {
                None => filtered += line.printed,
                Some(_) if denied == last_denied => {}
                Some(path) => {
                    filtered += &self.explanation(path, &strictness);
                    findings.kept_back.insert(Origin::DeniedFile(path.clone()));
                    has_denied = true;
                }
            }
            last_denied = denied;
        }
        has_denied.then_some(filtered)
    }

    fn explanation(&self, path: &Path, strictness: &Strictness) -> String {
        let advice = match strictness {
            _ if !Self::fits(&self.is_denied, path) => " To ask for it, use the Read tool.",
            Strictness::Everything(_) => " Name only the other files, or search with `grep -rn`.",
            Strictness::WholeLines | Strictness::PartsOfLines => "",
        };
        format!(
            "{MARKER} The user's rules keep {} from you.{advice}\n",
            ShortPath(path, &self.folder)
        )
    }

    /// The files for which the person was asked, or the call would not have run.
    fn approved(&self, call: &ToolCall) -> Vec<PathBuf> {
        let was_asked = if call.is_read {
            &self.is_asked_for
        } else {
            &self.is_asked_for_in_commands
        };
        let named = call
            .pipelines
            .iter()
            .flat_map(|pipeline| &pipeline.named)
            .filter(|path| path.is_file());
        named
            .filter(|path| Self::fits(was_asked, path) && !Self::fits(&self.is_denied, path))
            .cloned()
            .collect()
    }

    /// Whether a path fits as written, as it leads, or as the project's own file that a worktree
    /// has a copy of.
    fn fits(matcher: &Matcher, path: &Path) -> bool {
        let in_project = || {
            let checkout = git::checkout_of(path)?;
            Some(git::project_of(checkout).join(path.strip_prefix(checkout).ok()?))
        };
        matcher(path)
            || matcher(&files::resolve_symlinks(path))
            || in_project().is_some_and(|path| matcher(&path))
    }

    fn is_unreadable(&self, path: &Path) -> bool {
        Self::fits(&self.is_denied, path) || Self::fits(&self.is_asked_for, path)
    }

    /// Whether a path is a file of the project that may be read, and so no copy of a denied one.
    fn is_ordinary(&self, path: &Path) -> bool {
        let is_written = self
            .written
            .iter()
            .any(|written| path.starts_with(written) && *written != self.folder);
        path.is_file()
            && path.starts_with(git::project_of(&self.folder))
            && !is_written
            && !self.is_unreadable(path)
    }

    fn read_contents(&mut self, call: &ToolCall) {
        let is_search = call.pipelines.iter().any(Pipeline::prints_unnamed_files);
        self.on_disk
            .take_if(|(_, read_at)| is_search && read_at.elapsed() > CONTENTS_ARE_FRESH);
        if self.on_disk.is_none() {
            self.on_disk = Some((Contents::on_disk(&self.globs, &self.folder), Instant::now()));
        }
        if self.in_history.is_none() && call.pipelines.iter().any(Pipeline::may_show_history) {
            self.in_history = Some(Contents::in_history(&self.globs, &self.folder));
        }
    }

    fn all_contents(&self) -> impl Iterator<Item = &Contents> {
        self.on_disk
            .iter()
            .map(|(contents, _)| contents)
            .chain(&self.in_history)
    }

    fn strictness(&self, call: &ToolCall, approved: &[PathBuf]) -> Strictness {
        let mut strictness = Strictness::WholeLines;
        for pipeline in call
            .pipelines
            .iter()
            .filter(|pipeline| !pipeline.prints_no_contents())
        {
            let is_printed = |path: &&PathBuf| {
                !path.is_dir() && !approved.contains(path) && self.is_unreadable(path)
            };
            if let Some(path) = pipeline.paths().find(is_printed) {
                return Strictness::Everything(path.clone());
            }
            if !pipeline.prints_unnamed_files() {
                continue;
            }
            let named: Vec<_> = pipeline
                .paths()
                .filter(|path| path.is_dir())
                .map(|path| files::resolve_symlinks(path))
                .collect();
            let searched = if pipeline.paths().next().is_none() {
                &call.folders
            } else {
                &named
            };
            for contents in self.all_contents() {
                match contents.first_under(searched) {
                    Some(path) if pipeline.encodes() || !contents.is_whole => {
                        return Strictness::Everything(path.to_owned());
                    }
                    Some(_) => strictness = Strictness::PartsOfLines,
                    None => {}
                }
            }
        }
        strictness
    }

    fn source(&self, line: &Line<'_>, call: &ToolCall, approved: &[PathBuf]) -> Source {
        let judge = |places: Vec<PathBuf>| {
            let denied = places
                .into_iter()
                .find(|place| !approved.contains(place) && self.is_unreadable(place));
            denied.map(Source::Denied)
        };
        if let Some(names) = line.diff_of {
            let denied = judge(
                names
                    .iter()
                    .flat_map(|name| call.places_in_repository(name))
                    .collect(),
            );
            // Another command's output may follow a diff, and look like more of it.
            let is_other_output = || {
                self.all_contents()
                    .any(|contents| contents.with_line(line.text).is_some())
            };
            return denied.unwrap_or_else(|| {
                if is_other_output() {
                    Source::Unknown
                } else {
                    Source::Readable
                }
            });
        }
        for name in line.possible_paths() {
            let mut places = call.places(name);
            places.retain(|place| place.is_file());
            if name == line.text && !places.is_empty() {
                // A file's name is no secret.
                return Source::Readable;
            } else if places.iter().any(|place| self.is_ordinary(place))
                && line.named_first().is_some()
            {
                return judge(places).unwrap_or(Source::Readable);
            } else if !places.is_empty() {
                return judge(places).unwrap_or(Source::Unknown);
            }
        }
        let in_history = line
            .named_second()
            .map(|(name, _)| name)
            .or_else(|| path_in_json(line.text));
        in_history
            .and_then(|name| judge(call.places(name)))
            .unwrap_or(Source::Unknown)
    }

    /// The denied file that a line of unknown source may be from.
    fn suspect(&self, line: &str, strictness: &Strictness) -> Option<PathBuf> {
        let is_from_claude_code =
            line.starts_with("Exit code ") || line == "(Bash completed with no output)";
        let found = match strictness {
            _ if is_from_claude_code || line.trim().is_empty() || line == "--" => None,
            Strictness::Everything(path) => Some(path.as_path()),
            Strictness::PartsOfLines => self.all_contents().find_map(|contents| {
                contents
                    .with_ending(line)
                    .or_else(|| contents.with_part(line))
            }),
            Strictness::WholeLines => self
                .all_contents()
                .find_map(|contents| contents.with_ending(line)),
        };
        found.map(Path::to_owned)
    }
}

/// The path in a line of `rg --json`.
fn path_in_json(line: &str) -> Option<&str> {
    line.strip_prefix('{')?
        .split_once(r#""path":{"text":""#)?
        .1
        .split('"')
        .next()
}
