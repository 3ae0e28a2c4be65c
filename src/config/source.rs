//! A config file's text, and errors that point into it.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::{fmt, str};

use serde::de::{
    self, DeserializeOwned, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor,
};

use crate::error::{UserError, suggest};
use crate::os::files;
use crate::text::one_line;

const MAX_BYTES: u64 = 1_000_000;
/// The YAML scanner's time grows with the square of the nesting, and it checks the depth only
/// afterwards.
const MAX_OPEN_BRACKETS: usize = 200;

/// A config file's path and text.
#[derive(Clone, PartialEq, Eq)]
pub struct Source {
    pub path: PathBuf,
    /// The text as it is saved, with any byte order mark.
    pub text: String,
}

/// Leaves out the text, which may hold keys.
impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.path.fmt(f)
    }
}

impl Source {
    /// Reads a file; `None` if it is not there. A `.yml` file can stand in for its `.yaml`.
    pub fn read(path: &Path) -> Result<Option<Self>, UserError> {
        let problem =
            |what: &dyn fmt::Display| UserError::new(format!("{}: {what}", path.display()));
        match files::saved_as_yml(path) {
            Some(other) if path.exists() => {
                return Err(
                    problem(&format!("{} exists too", other.display())).hint("keep one of them")
                );
            }
            Some(other) => return Self::read(&other),
            None => {}
        }
        let mut bytes = Vec::new();
        match File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes)) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            Err(error) => return Err(problem(&error).hint("make it a file that you can read")),
            Ok(size) if size as u64 > MAX_BYTES => {
                let error = problem(&"the file is over the limit of 1 MB");
                return Err(error.hint("check that this is the right file"));
            }
            Ok(_) => {}
        }
        let text = String::from_utf8(bytes)
            .map_err(|_| problem(&"the file is not UTF-8 text").hint("save it again as UTF-8"))?;
        Ok(Some(Self {
            path: path.to_owned(),
            text,
        }))
    }

    /// The text without its byte order mark.
    pub fn content(&self) -> &str {
        self.text.trim_start_matches('\u{feff}')
    }

    /// Reads YAML, and so JSON. A file with nothing but comments gives the default.
    pub fn parse<T: DeserializeOwned + Default>(&self) -> Result<T, UserError> {
        self.check_nesting()?;
        // Only the untyped reading notices a name that is given twice.
        let untyped: serde_yaml::Value =
            serde_yaml::from_str(self.content()).map_err(|error| self.syntax_error(&error))?;
        if untyped.is_null() {
            return Ok(T::default());
        }
        serde_yaml::from_str(self.content()).map_err(|error| self.shape_error(&error))
    }

    fn check_nesting(&self) -> Result<(), UserError> {
        let mut open = 0_usize;
        for byte in self.text.bytes() {
            match byte {
                b'[' | b'{' if open == MAX_OPEN_BRACKETS => {
                    let message = format!(
                        "{}: over {MAX_OPEN_BRACKETS} brackets are open at once",
                        self.path.display()
                    );
                    return Err(UserError::new(message).hint("check that this is the right file"));
                }
                b'[' | b'{' => open += 1,
                b']' | b'}' => open = open.saturating_sub(1),
                _ => {}
            }
        }
        Ok(())
    }

    fn syntax_error(&self, error: &serde_yaml::Error) -> UserError {
        let text = self.content();
        let message = error.to_string();
        let faulty_line = error
            .location()
            .and_then(|at| text.lines().nth(at.line().saturating_sub(1)))
            .unwrap_or_default();
        let any_line_starts_with = |start: &str| {
            text.lines()
                .any(|line| line.trim_start().starts_with(start))
        };
        let hint = if faulty_line.trim_start_matches(' ').starts_with('\t') {
            "indent with spaces, not tabs"
        } else if any_line_starts_with("```") {
            "remove the ``` lines around it"
        } else if any_line_starts_with("//") {
            "begin comments with `#`, not `//`"
        } else if text.contains(['\u{a0}', '\u{3000}', '：']) {
            "the file has a no-break space, or a full-width space or colon; retype it as a plain \
             one"
        } else if message.contains("alias") || message.contains("anchor") {
            "put a value that begins with `*` or `&` in quotes"
        } else if message.contains("duplicate entry") {
            "merge the two entries, or rename one"
        } else if message.contains("more than one document") {
            "remove the `---` line between them"
        } else {
            "check the indentation, brackets and quotes there, and the space after each colon"
        };
        self.located(error.location(), &message).hint(hint)
    }

    /// Rewords serde's message. A misplaced value may be a key, so none is repeated.
    fn shape_error(&self, error: &serde_yaml::Error) -> UserError {
        let located = |problem: &str| self.located(error.location(), problem);
        let full = error.to_string();
        let message = full
            .rsplit_once(" at line ")
            .map_or(full.as_str(), |(message, _)| message);
        let (problem, expected) = message.rsplit_once(", expected ").unwrap_or((message, ""));
        if let Some((path, field)) = problem.split_once("unknown field `") {
            let typed = field.trim_end_matches('`');
            let name = typed.split([':', '=', ' ']).next().unwrap_or(typed);
            let problem = format!("{path}unknown setting `{}`", one_line(name, 24));
            return located(&problem).hint(hint_for_unknown(name, typed, expected));
        }
        for wording in ["invalid type", "invalid value", "unknown variant"] {
            if let Some((path, _)) = problem.split_once(wording) {
                return located(&format!("{path}this is the wrong kind of value"))
                    .hint(format!("write {}", in_plain_words(expected)));
            }
        }
        if message.contains("missing field") {
            return located(&message.replace("missing field", "missing setting")).hint("add it");
        }
        located(message).hint("correct it")
    }

    /// An error at the value that `keys` lead to, or at the nearest enclosing one that is written.
    pub fn error_at(&self, keys: &[&str], problem: impl fmt::Display) -> UserError {
        let location = (1..=keys.len()).rev().find_map(|depth| {
            Seek(&keys[..depth])
                .deserialize(serde_yaml::Deserializer::from_str(self.content()))
                .err()?
                .location()
        });
        self.located(location, &format!("{}: {problem}", keys.join(".")))
    }

    fn located(&self, location: Option<serde_yaml::Location>, message: &str) -> UserError {
        let place = location.map_or_default(|at| format!(":{}:{}", at.line(), at.column()));
        UserError::new(format!(
            "{}{place}: {}",
            self.path.display(),
            one_line(message, 300)
        ))
    }
}

/// The hint for an unknown setting. What was `typed` is more than its `name` if a value is stuck
/// to it. `expected` is serde's list of the known ones, each in backticks.
fn hint_for_unknown(name: &str, typed: &str, expected: &str) -> String {
    if name != typed {
        return format!("write it as `{name}: <value>`, with a space after the colon");
    }
    let known = expected.split('`').skip(1).step_by(2);
    suggest(name, known, &format!("use {expected}"))
}

/// Rewords what serde expected.
fn in_plain_words(expected: &str) -> &str {
    match expected {
        "a boolean" => "`true` or `false`",
        "a string" => "one piece of text",
        "f64" => "a number, with no quotes or currency sign",
        "a sequence" => "a list, with `-` before each item",
        "a map" => "indented `name: ...` entries",
        _ if expected.starts_with("a nonzero") || expected.starts_with('u') => {
            "a whole number above zero, in digits, with no quotes"
        }
        _ => expected,
    }
}

/// A reader that walks down to a value and fails there. Failing is the one way to learn a position
/// from the YAML library.
struct Seek<'a>(&'a [&'a str]);

impl<'de> DeserializeSeed<'de> for Seek<'_> {
    type Value = ();

    fn deserialize<D: de::Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Seek<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("nothing")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        let (wanted, rest) = self
            .0
            .split_first()
            .ok_or_else(|| de::Error::custom("found"))?;
        for _ in 0..wanted.parse().unwrap_or(0) {
            items.next_element::<IgnoredAny>()?;
        }
        items.next_element_seed(Seek(rest)).map(drop)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let (wanted, rest) = self
            .0
            .split_first()
            .ok_or_else(|| de::Error::custom("found"))?;
        while let Some(key) = map.next_key::<String>()? {
            if key == *wanted {
                map.next_value_seed(Seek(rest))?;
            } else {
                map.next_value::<IgnoredAny>()?;
            }
        }
        Ok(())
    }
}
