//! Reading a line of shell, as far as it takes to tell which commands it runs.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex_lite::Regex;

const MAX_WORDS: usize = 200;
/// No command that [`may_run`] finds has one of these in it.
pub const OPERATORS: [char; 9] = [';', '&', '|', '\n', '(', ')', '`', '<', '>'];
const QUOTING: [char; 3] = ['\'', '"', '\\'];

/// Words that another command follows.
const WRAPPERS: [&str; 12] = [
    "!", "{", "command", "do", "else", "env", "exec", "if", "nohup", "then", "time", "timeout",
];

/// Whether each command in the line fits one of the `patterns`, and nothing in the line could hide
/// another command or write a file.
pub fn runs_only(line: &str, patterns: &[String]) -> bool {
    let line = without_harmless_redirections(line);
    let is_plain = !line.contains('\\')
        && !outside_quotes(&line, Quotes::Single).any(|(_, c)| "$`".contains(c))
        && !outside_quotes(&line, Quotes::Both).any(|(_, c)| "<>(){}#!".contains(c));
    let commands: Option<Vec<_>> = simple_commands(&line)
        .into_iter()
        .map(shlex::split)
        .collect();
    let Some(mut commands) = commands else {
        return false;
    };
    commands.retain(|words| !words.is_empty());
    let patterns = Patterns::new(patterns);
    let is_allowed = |words: &Vec<String>| patterns.fit(&joined(words.iter().map(String::as_str)));
    is_plain && !commands.is_empty() && commands.iter().all(is_allowed)
}

/// Whether a command that fits one of the `patterns` is anywhere in the line: after a wrapper,
/// under its full path, with options in between, or within quotes or a substitution. A line that
/// builds its commands as it runs is beyond this.
pub fn may_run(line: &str, patterns: &[String]) -> bool {
    let unquoted = without_harmless_redirections(line)
        .replace("\\\n", "")
        .replace(QUOTING, "");
    let patterns: Vec<_> = patterns
        .iter()
        .map(|pattern| pattern.replace(QUOTING, ""))
        .collect();
    let patterns = Patterns::new(&patterns);
    unquoted.split(OPERATORS).any(|piece| {
        let words: Vec<_> = piece.split_whitespace().collect();
        (0..words.len()).any(|start| {
            let end = words.len().min(start + MAX_WORDS);
            may_be_command(&words[start..end], &patterns)
        })
    })
}

/// Whether the words fit a pattern if the first is taken for the program.
fn may_be_command(words: &[&str], patterns: &Patterns) -> bool {
    let file_name = words[0].rsplit('/').next().unwrap_or_default();
    // An option is left out with `width` words: none, itself, or itself and its value.
    let fits = |program: &str, width: usize| {
        let is_kept =
            |at: &usize| !(0..width).any(|back| words[at.saturating_sub(back)].starts_with('-'));
        let arguments = (1..words.len()).filter(is_kept).map(|at| words[at]);
        patterns.fit(&joined(std::iter::once(program).chain(arguments)))
    };
    [words[0], file_name]
        .into_iter()
        .filter(|program| patterns.could_begin_with(program))
        .any(|program| (0..=2).any(|width| fits(program, width)))
}

fn without_harmless_redirections(line: &str) -> Cow<'_, str> {
    static HARMLESS: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"( (2>&1|2?>/dev/null))+([\s;&|]|$)").expect("the pattern is valid")
    });
    if line.contains('>') {
        HARMLESS.replace_all(line, "$3")
    } else {
        line.into()
    }
}

pub fn has_wildcards(line: &str) -> bool {
    outside_quotes(line, Quotes::Both).any(|(_, c)| "*?[".contains(c))
}

/// A command's words as one text, in which a space within a word does not pass for its end.
fn joined<'a>(words: impl Iterator<Item = &'a str>) -> String {
    words
        .map(|word| word.replace(' ', "\u{a0}"))
        .collect::<Vec<_>>()
        .join(" ")
}

/// Patterns of commands. As in Claude Code's rules, `*` is any text, and a last ` *` or `:*` may be
/// nothing.
struct Patterns(Vec<String>);

impl Patterns {
    fn new(written: &[String]) -> Self {
        let mut forms = Vec::new();
        for pattern in written {
            let pattern = joined(pattern.split_whitespace());
            match pattern.strip_suffix(" *").or(pattern.strip_suffix(":*")) {
                Some(start) => forms.extend([start.to_owned(), format!("{start} *")]),
                None => forms.push(pattern),
            }
        }
        Self(forms)
    }

    fn could_begin_with(&self, word: &str) -> bool {
        self.0
            .iter()
            .any(|pattern| word.starts_with(pattern.split([' ', '*']).next().unwrap_or_default()))
    }

    fn fit(&self, command: &str) -> bool {
        self.0.iter().any(|pattern| {
            let Some((first, rest)) = pattern.split_once('*') else {
                return pattern == command;
            };
            let (middle, last) = rest.rsplit_once('*').unwrap_or(("", rest));
            command
                .strip_circumfix(first, last)
                .is_some_and(|between| has_in_order(between, middle))
        })
    }
}

/// Whether `text` has each of the `parts`, which have `*` between them, in their order.
fn has_in_order(mut text: &str, parts: &str) -> bool {
    for part in parts.split('*') {
        let Some((_, rest)) = text.split_once(part) else {
            return false;
        };
        text = rest;
    }
    true
}

/// The arguments of each `relay` command. This need only read honest lines: a command that it
/// misses gets no approval, and relay then refuses it.
pub fn relay_commands(line: &str) -> Vec<Vec<String>> {
    let line = line.replace("\\\n", "");
    let commands = simple_commands(&line).into_iter().filter_map(shlex::split);
    let arguments = commands.filter_map(|words| {
        let program = words.iter().position(|word| !word.contains('='))?;
        let relay = words
            .iter()
            .position(|word| word.rsplit('/').next() == Some("relay"))?;
        (relay == program || WRAPPERS.contains(&&*words[program]))
            .then(|| words[relay + 1..].to_vec())
    });
    arguments.collect()
}

/// Which quotes take a character's meaning away.
#[derive(Clone, Copy, PartialEq)]
enum Quotes {
    Single,
    Both,
}

/// The characters that are neither escaped nor within `quotes`, each with its place.
fn outside_quotes(line: &str, quotes: Quotes) -> impl Iterator<Item = (usize, char)> {
    let mut quote = None;
    let mut is_escaped = false;
    line.char_indices().filter(move |&(_, c)| {
        match (quote, c) {
            _ if is_escaped => is_escaped = false,
            (None | Some('"'), '\\') => is_escaped = true,
            (None, '\'' | '"') => quote = Some(c),
            (Some(open), _) if open == c => quote = None,
            (open, _) => return open.is_none() || open == Some('"') && quotes == Quotes::Single,
        }
        false
    })
}

/// Cuts at each unquoted operator. What follows a redirection becomes a piece of its own.
fn simple_commands(line: &str) -> Vec<&str> {
    let mut pieces = Vec::new();
    let mut start = 0;
    for (at, c) in outside_quotes(line, Quotes::Both).filter(|(_, c)| ";&|\n()<>".contains(*c)) {
        let piece = &line[start..at];
        pieces.push(if c == '>' {
            piece.strip_suffix(" 2").unwrap_or(piece)
        } else {
            piece
        });
        start = at + 1;
    }
    pieces.push(&line[start..]);
    pieces
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_rides_along_with_an_allowed_command() {
        let patterns = ["cargo test *", "npm run test:*", "ls"].map(String::from);
        for (line, is_allowed) in [
            ("cargo test", true),
            ("cargo  test -- 'a; b' 2>&1 && ls", true),
            ("npm run test --watch", true),
            ("cargo testify", false),
            ("'cargo test' x", false),
            ("ls -a", false),
            ("cargo test; rm x", false),
            ("cargo test\nrm x", false),
            ("cargo test & rm x", false),
            ("cargo test | sh", false),
            ("cargo test \"$(rm x)\"", false),
            ("cargo test `rm x`", false),
            ("cargo test > ls", false),
            ("cargo test \\ 2>&1; rm x", false),
            ("cargo test >/dev/null/../x", false),
            ("cargo test # '\nrm x # '", false),
            ("RUSTC=evil cargo test", false),
            ("cargo test '", false),
            ("", false),
        ] {
            assert_eq!(runs_only(line, &patterns), is_allowed, "{line}");
        }
    }

    #[test]
    fn a_denied_command_is_found_behind_other_words() {
        let patterns = ["git push *".to_owned()];
        for line in [
            "git push",
            "git >/dev/null push",
            "git -C . push",
            "git --no-pager push",
            "ls && A=1 sudo /bin/git push -f",
            "sh -c 'git push'",
            "echo $(g\"it\" push)",
        ] {
            assert!(may_run(line, &patterns), "{line}");
        }
        assert!(may_run(
            "git commit -m 'wip'",
            &["git commit -m \"wip\"".into()]
        ));
        assert!(!may_run("git pushed; git log; push", &patterns));
    }

    #[test]
    fn commands_are_found_as_models_write_them() {
        for (line, expected) in [
            ("relay m 'a; b' --bare", vec![vec!["m", "a; b", "--bare"]]),
            (
                "cd x && A=1 /opt/relay wait \"r\" 2>&1 | tail",
                vec![vec!["wait", "r"]],
            ),
            (
                "relay m - --bare <<'END'\nIt's text.\nEND",
                vec![vec!["m", "-", "--bare"]],
            ),
            ("re''lay a \\\n b; relay c", vec![vec!["a", "b"], vec!["c"]]),
            ("timeout 9 env -u A relay m", vec![vec!["m"]]),
            ("echo 'relay answer'; grep relay src --include=a", vec![]),
        ] {
            assert_eq!(relay_commands(line), expected, "{line}");
        }
    }

    /// Bash is the judge. It finds no program, and so only reports each one that it would have run.
    #[test]
    fn fuzzed_lines_are_read_as_bash_reads_them() {
        let bash = which::which("bash").unwrap();
        let patterns = ["ok *", "bad *"].map(|pattern| [pattern.to_owned()]);
        let lines = [
            "ok a 'b; bad' \"c | bad\" 2>&1 && ok",
            "ok # bad\nok a; ok \\; bad",
            "(ok) | b\"a\"d x & ok `bad` >f",
        ];
        crate::fuzz::texts(&lines, |line| {
            let is_allowed = runs_only(line, &patterns[0]);
            let may_be_denied = may_run(line, &patterns[1]);
            relay_commands(line);
            // With no slash or dots, a redirection cannot leave the folder.
            if line.contains(['/', '\0', '~', '$']) || line.contains("..") {
                return;
            }
            let folder = tempfile::tempdir().unwrap();
            let script = "command_not_found_handle() { printf '%s\\0' \"$1\" >&9; }; \
                          exec 9>&1 &>/dev/null; eval \"$0\"; wait";
            let mut shell = std::process::Command::new(&bash);
            shell
                .env_clear()
                .env("PATH", folder.path())
                .current_dir(&folder)
                .stdin(std::process::Stdio::null());
            let said = shell
                .args(["--norc", "-c", script, line])
                .output()
                .unwrap()
                .stdout;
            let ran: Vec<_> = said
                .split(|byte| *byte == 0)
                .filter(|name| !name.is_empty())
                .collect();
            assert!(
                !is_allowed
                    || ran.iter().all(|program| *program == b"ok")
                        && folder.path().read_dir().unwrap().count() == 0
            );
            // An empty substitution within a word builds the command as it runs.
            assert!(may_be_denied || line.contains('`') || !ran.contains(&&b"bad"[..]));
        });
    }
}
