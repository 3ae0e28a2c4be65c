//! What a tool call may have printed: the files that it names, and the programs that it runs on
//! them.
//!
//! This reads a command as models write them. It need not be exact, since known values are hidden
//! whatever printed them.

use std::iter::Peekable;
use std::path::{Path, PathBuf};
use std::str::Chars;

use serde_json::Value;

use crate::git;
use crate::os::files;

const MAX_WORDS: usize = 1000;
const MAX_MATCHES: usize = 2000;
const MAX_FOLDERS: usize = 8;

/// Words that a program's name follows.
const WRAPPERS: [&str; 12] = [
    "!", "{", "command", "do", "else", "env", "if", "nohup", "sudo", "then", "time", "timeout",
];
/// What these print cannot be searched for a secret.
const ENCODERS: [&str; 10] = [
    "base32", "base64", "basenc", "dd", "fold", "gzip", "hexdump", "od", "rev", "xxd",
];
const SEARCHERS: [&str; 6] = ["ack", "ag", "egrep", "fgrep", "grep", "rg"];
/// These print no file's contents.
const LISTERS: [&str; 14] = [
    "[", "cd", "chmod", "cp", "du", "file", "find", "ls", "mv", "realpath", "rm", "stat", "test",
    "tree",
];

/// A worker's tool call, read for the files that it may have printed.
pub struct ToolCall {
    pub is_command: bool,
    /// Whether it is of Claude Code's Read tool.
    pub is_read: bool,
    /// Where its relative paths may start: the run's folder, and those that it moves to.
    pub folders: Vec<PathBuf>,
    pub pipelines: Vec<Pipeline>,
}

/// Programs that feed each other. A call of any other tool counts as one.
#[derive(Default)]
pub struct Pipeline {
    /// Each with its options.
    programs: Vec<(String, Vec<String>)>,
    /// Whether it runs a program on each of the files that another finds, as `xargs` and `find
    /// -exec` do.
    runs_on_found_files: bool,
    /// Whether it has git print a file by its hash, as `git cat-file` and `git show` can.
    reads_git_objects: bool,
    /// The files and folders that it names outright.
    pub named: Vec<PathBuf>,
    /// Those that fit its wildcards.
    pub matched: Vec<PathBuf>,
    /// Those that it names as `revision:path`.
    pub in_history: Vec<PathBuf>,
    /// Those that it copies or redirects to.
    pub written: Vec<PathBuf>,
}

#[derive(Default)]
struct Word {
    text: String,
    has_wildcard: bool,
    is_redirected_to: bool,
}

enum Token {
    Word(Word),
    /// Another program of the same pipeline follows.
    Pipe,
    End,
}

impl ToolCall {
    /// A call by a worker in `folder`.
    pub fn of(tool: &str, input: &Value, folder: &Path) -> Self {
        let command = input["command"]
            .as_str()
            .filter(|_| ["Bash", "Monitor"].contains(&tool));
        let mut call = Self {
            is_command: command.is_some(),
            is_read: tool == "Read",
            folders: vec![folder.to_owned()],
            pipelines: Vec::new(),
        };
        if let Some(command) = command {
            call.read_command(command);
        } else {
            let listed = input["paths"].as_array().into_iter().flatten();
            let fields = ["file_path", "notebook_path", "path"].map(|field| &input[field]);
            let named = fields
                .into_iter()
                .chain(listed)
                .filter_map(Value::as_str)
                .flat_map(|path| call.places(path));
            let named = named.collect();
            call.pipelines.push(Pipeline {
                named,
                ..Pipeline::default()
            });
        }
        call
    }

    /// Where a path that the call names or prints may be.
    pub fn places(&self, path: &str) -> Vec<PathBuf> {
        let in_home = ["~/", "$HOME/", "${HOME}/"]
            .iter()
            .find_map(|start| path.strip_prefix(start));
        if let Some(rest) = in_home.or(["~", "$HOME"].contains(&path).then_some("")) {
            return files::home()
                .into_iter()
                .map(|home| home.join(rest))
                .collect();
        }
        let path = path.strip_prefix("$PWD/").unwrap_or(path);
        let mut places: Vec<PathBuf> = self
            .folders
            .iter()
            .map(|folder| folder.join(path).components().collect())
            .collect();
        places.dedup();
        places
    }

    /// The same for a path from the top of a repository, as git prints them.
    pub fn places_in_repository(&self, path: &str) -> Vec<PathBuf> {
        let from_top = self
            .folders
            .iter()
            .filter_map(|folder| Some(git::checkout_of(folder)?.join(path)));
        from_top.chain(self.places(path)).collect()
    }

    /// Every path that it names, by name or by wildcard.
    pub fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.pipelines.iter().flat_map(Pipeline::paths)
    }

    fn read_command(&mut self, command: &str) {
        let mut pipeline = Pipeline::default();
        let mut words = Vec::new();
        for token in tokens(command)
            .into_iter()
            .take(MAX_WORDS)
            .chain([Token::End])
        {
            if let Token::Word(word) = token {
                words.push(word);
                continue;
            }
            self.read_program(&std::mem::take(&mut words), &mut pipeline);
            if matches!(token, Token::End) {
                self.pipelines.push(std::mem::take(&mut pipeline));
            }
        }
    }

    fn read_program(&mut self, words: &[Word], pipeline: &mut Pipeline) {
        let is_program = |word: &Word| {
            let is_argument = word
                .text
                .starts_with(|c: char| c == '-' || c.is_ascii_digit())
                || word.text.contains('=');
            !is_argument && !WRAPPERS.contains(&word.text.as_str())
        };
        let Some(first) = words.iter().position(is_program) else {
            return;
        };
        let program = words[first].text.rsplit('/').next().unwrap_or_default();
        let mut arguments = &words[first + 1..];
        let mut inner: &[Word] = &[];
        if program == "xargs" {
            inner = std::mem::take(&mut arguments);
        } else if let Some(at) = arguments
            .iter()
            .position(|word| ["-exec", "-execdir", "--exec"].contains(&&*word.text))
        {
            inner = &arguments[at..];
            arguments = &arguments[..at];
        }
        match (program, arguments) {
            ("cd" | "pushd", [target, ..]) => self.enter(&target.text),
            ("git", [option, target, ..]) if option.text == "-C" => self.enter(&target.text),
            ("sh" | "bash" | "zsh", [option, script, ..]) if option.text.ends_with('c') => {
                self.read_command(&script.text);
            }
            _ => {}
        }
        for (at, word) in arguments.iter().enumerate() {
            let is_copied_to =
                program == "tee" || ["cp", "mv"].contains(&program) && at + 1 == arguments.len();
            self.read_argument(word, program, is_copied_to, pipeline);
        }
        let options = arguments
            .iter()
            .map(|word| word.text.clone())
            .filter(|text| text.starts_with('-'));
        pipeline
            .programs
            .push((program.to_owned(), options.collect()));
        pipeline.reads_git_objects |= program == "git"
            && arguments
                .iter()
                .any(|word| ["cat-file", "show"].contains(&word.text.as_str()));
        pipeline.runs_on_found_files |= !inner.is_empty();
        self.read_program(inner, pipeline);
    }

    fn enter(&mut self, folder: &str) {
        if self.folders.len() < MAX_FOLDERS {
            self.folders.extend(
                self.places(folder)
                    .pop()
                    .map(|place| files::resolve_symlinks(&place)),
            );
        }
    }

    fn read_argument(
        &self,
        word: &Word,
        program: &str,
        is_copied_to: bool,
        pipeline: &mut Pipeline,
    ) {
        if word.text.is_empty() || word.text.starts_with('-') {
            return;
        }
        let places = self.places(&word.text);
        if word.is_redirected_to || is_copied_to {
            pipeline.written.extend(places);
        } else if word.has_wildcard {
            let patterns = places
                .iter()
                .filter_map(|place| glob::glob(&self.pattern(place)).ok());
            pipeline
                .matched
                .extend(patterns.flatten().flatten().take(MAX_MATCHES));
        } else if let Some((_, path)) = word.text.rsplit_once(':').filter(|_| program == "git") {
            pipeline.in_history.extend(self.places_in_repository(path));
        } else if word.text.contains(['\'', '"']) {
            // A script on the command line, as in `python -c "open('.env')"`.
            let quoted = word
                .text
                .split(['\'', '"'])
                .take(MAX_WORDS)
                .filter(|part| !part.is_empty());
            pipeline.named.extend(
                quoted
                    .flat_map(|part| self.places(part))
                    .filter(|place| place.is_file()),
            );
        } else {
            pipeline
                .named
                .extend(places.into_iter().filter(|place| place.exists()));
        }
    }

    /// A path with wildcards, in which the name of the run's folder has none.
    fn pattern(&self, place: &Path) -> String {
        let split = self
            .folders
            .iter()
            .rev()
            .find_map(|folder| Some((folder, place.strip_prefix(folder).ok()?)));
        match split {
            Some((folder, rest)) => format!(
                "{}/{}",
                glob::Pattern::escape(&folder.to_string_lossy()),
                rest.display()
            ),
            None => place.display().to_string(),
        }
    }
}

impl Pipeline {
    pub fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.named
            .iter()
            .chain(&self.matched)
            .chain(&self.in_history)
    }

    fn runs_any(&self, names: &[&str]) -> bool {
        self.programs
            .iter()
            .any(|(program, _)| names.contains(&program.as_str()))
    }

    /// Whether one of these programs has one of these one-letter options.
    fn has_option(&self, names: &[&str], letters: &[char]) -> bool {
        let programs = self
            .programs
            .iter()
            .filter(|(program, _)| names.contains(&program.as_str()));
        programs
            .flat_map(|(_, options)| options)
            .any(|option| !option.starts_with("--") && option.contains(letters))
    }

    /// Whether it prints a file in another form, such as base64.
    pub fn encodes(&self) -> bool {
        self.runs_any(&ENCODERS)
    }

    /// Whether it prints parts of lines, which may be parts of secrets.
    pub fn cuts_lines(&self) -> bool {
        self.has_option(&["head", "tail"], &['c']) || self.has_option(&["cut"], &['b', 'c'])
    }

    /// Whether it may print what a file held once, without saying which file.
    pub fn may_show_history(&self) -> bool {
        self.runs_any(&["git"])
            && (self.programs.len() > 1 || self.reads_git_objects || self.prints_unnamed_files())
    }

    /// Whether it prints only names or counts.
    pub fn prints_no_contents(&self) -> bool {
        let is_lister = |(program, _): &(String, _)| LISTERS.contains(&program.as_str());
        let counts = self
            .programs
            .last()
            .is_some_and(|(program, _)| program == "wc");
        counts || self.programs.first().is_some_and(is_lister) && !self.reads_found_files()
    }

    fn reads_found_files(&self) -> bool {
        let readers = [
            "awk", "cat", "cut", "egrep", "grep", "head", "jq", "sed", "strings", "tail",
        ];
        let has_reader = self.runs_any(&readers) || self.encodes();
        has_reader && self.runs_on_found_files || self.has_option(&["tar"], &['O'])
    }

    /// Whether it may print files that it does not name, without saying which.
    pub fn prints_unnamed_files(&self) -> bool {
        let is_recursive = self.runs_any(&["ack", "ag", "rg"])
            || self.has_option(&SEARCHERS, &['r', 'R'])
            || self.runs_any(&["git"]);
        let is_long_option =
            |option: &String| ["--no-filename", "--heading", "--json"].contains(&option.as_str());
        let drops_names = self.has_option(&["egrep", "git", "grep"], &['h'])
            || self.has_option(&["rg"], &['I'])
            || self
                .programs
                .iter()
                .flat_map(|(_, options)| options)
                .any(is_long_option)
            || self.runs_any(&["awk", "perl", "sed"])
            || self.has_option(&["cut"], &['d', 'f'])
            || self.encodes();
        self.reads_found_files() || is_recursive && drops_names
    }
}

/// The words of a command, without their quotes.
fn tokens(command: &str) -> Vec<Token> {
    let mut tokens = Vec::new();
    let mut rest = command.chars().peekable();
    let mut is_redirected_to = false;
    while let Some(&next) = rest.peek() {
        if !next.is_whitespace() && !";&|()<>`".contains(next) {
            tokens.push(Token::Word(Word {
                is_redirected_to,
                ..word(&mut rest)
            }));
            is_redirected_to = false;
            continue;
        }
        rest.next();
        match next {
            '>' => {
                rest.next_if_eq(&'&');
                is_redirected_to = true;
            }
            '|' if rest.next_if_eq(&'|').is_some() => tokens.push(Token::End),
            '|' | '(' | ')' | '`' => tokens.push(Token::Pipe),
            ';' | '&' | '\n' => tokens.push(Token::End),
            _ => {}
        }
    }
    tokens
}

fn word(rest: &mut Peekable<Chars<'_>>) -> Word {
    let mut word = Word::default();
    while let Some(next) = rest.next_if(|c| !c.is_whitespace() && !";&|()<>`".contains(*c)) {
        match next {
            '\'' | '"' => word.text.extend(rest.by_ref().take_while(|c| *c != next)),
            '\\' => word.text.extend(rest.next().filter(|c| *c != '\n')),
            _ => {
                word.has_wildcard |= "*?[".contains(next);
                word.text.push(next);
            }
        }
    }
    word
}
