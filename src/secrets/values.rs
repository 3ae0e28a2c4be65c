//! Picking the secrets out of a credential file, whichever of the usual formats it has.
//!
//! All but JSON are read line by line. A file that its own program would refuse still holds
//! secrets, so no strict parser would do.

use std::sync::LazyLock;

use percent_encoding::percent_decode_str;
use regex_lite::Regex;
use serde_json::Value;

use super::credential_files::FileKind;
use super::shapes::URL_PASSWORD;
use super::words::{self, NameKind};
use super::{Mask, Origin, Reach, Secret, starts};

/// A shorter secret is hidden only beside its name.
const SHORTEST_ANYWHERE: usize = 6;
/// In bytes. A quote that is not closed by then is taken to end with its line.
const LONGEST_QUOTED: usize = 16_000;
/// How often a value may hold settings of its own, as JSON within `.env` does.
const DEEPEST: usize = 3;

static SHAPES: LazyLock<Mask> = LazyLock::new(|| Mask::of_values([]).with_shapes([]));

/// The secrets in the text of a file.
pub fn in_file(text: &str, kind: FileKind) -> Vec<Secret> {
    let mut reader = Reader::new(kind, text);
    reader.document(&text.replace("\r\n", "\n").replace('\r', "\n"));
    reader.finish()
}

/// The secrets in the value of an environment variable.
pub fn in_variable(name: &str, value: &str) -> Vec<Secret> {
    let mut reader = Reader::new(FileKind::Settings, value);
    reader.setting(name, value);
    reader.finish()
}

/// Whether a line sets something that its name or its shape marks as a secret.
pub fn has_named_secret(line: &str) -> bool {
    in_file(line, FileKind::Settings)
        .iter()
        .any(|secret| secret.reach == Reach::Anywhere)
}

/// The passwords in a text's URLs.
pub fn url_passwords(text: &str) -> Vec<String> {
    let hits = SHAPES.find(text);
    let passwords = hits
        .iter()
        .filter(|hit| hit.origin == Origin::Shape(URL_PASSWORD));
    passwords
        .map(|hit| text[hit.range.clone()].to_owned())
        .collect()
}

fn with_shapes(text: &str) -> Vec<Secret> {
    SHAPES
        .find(text)
        .iter()
        .map(|hit| Secret::by_strength("", &text[hit.range.clone()]))
        .collect()
}

impl Secret {
    /// A word or a small number is a secret only beside its name, since ordinary text has it too.
    pub fn by_strength(name: &str, value: &str) -> Self {
        if words::is_plain(value) || value.len() < SHORTEST_ANYWHERE {
            Self {
                value: value.to_owned(),
                reach: Reach::BesideName(name.to_owned()),
            }
        } else {
            Self::anywhere(value)
        }
    }
}

/// A pass over one file or variable, with the secrets that it has found so far.
struct Reader {
    kind: FileKind,
    depth: usize,
    /// Whether the line before broke off in the middle of a sentence.
    follows_prose: bool,
    secrets: Vec<Secret>,
}

impl Reader {
    /// Starts with the secrets that show by their shape in `text`.
    fn new(kind: FileKind, text: &str) -> Self {
        Self {
            kind,
            depth: 0,
            follows_prose: false,
            secrets: with_shapes(text),
        }
    }

    fn finish(mut self) -> Vec<Secret> {
        self.secrets
            .retain(|secret| secret.value.len() >= starts::LENGTH);
        self.secrets
    }

    fn document(&mut self, text: &str) {
        if let Ok(json @ (Value::Object(_) | Value::Array(_))) = serde_json::from_str(text) {
            return self.json("", &json);
        }
        let is_one_line = !text.trim().contains('\n');
        let mut rest = text;
        while !rest.is_empty() {
            let length = self.line(rest, is_one_line);
            rest = &rest[length..];
        }
    }

    fn json(&mut self, name: &str, value: &Value) {
        match value {
            Value::String(text) => self.setting(name, text),
            Value::Number(number) => self.setting(name, &number.to_string()),
            Value::Array(items) => {
                for item in items {
                    self.json(name, item);
                }
            }
            Value::Object(fields) => {
                for (name, field) in fields {
                    self.json(name, field);
                }
            }
            Value::Null | Value::Bool(_) => {}
        }
    }

    /// Reads the first line of `text`, with any that a quoted value goes on to. Gives the length of
    /// what it read.
    fn line(&mut self, text: &str, is_only_line: bool) -> usize {
        let line_length = text.find('\n').map_or(text.len(), |end| end + 1);
        if text.trim_start_matches(' ').starts_with("-----BEGIN ") {
            // A certificate or a public key is no secret, and a private key is found by its shape.
            return text.find("-----END ").unwrap_or(text.len());
        }
        let line = text[..line_length].trim();
        let is_comment = line.starts_with(['#', ';']) || line.starts_with("// ");
        let follows_prose =
            std::mem::replace(&mut self.follows_prose, is_unfinished_sentence(line));

        if let Some((name, value_start)) = split_setting(&text[..line_length]) {
            let reach = if is_comment {
                line_length
            } else {
                text.floor_char_boundary(value_start + LONGEST_QUOTED)
            };
            let (value, length) = unquoted(&text[value_start..reach.max(line_length)]);
            // A setting that is commented out may still be valid, but a sentence is no setting.
            let is_assignment = text[..value_start].trim_end().ends_with('=');
            if !is_comment || is_assignment && !value.contains(' ') {
                self.setting(name, value);
                if value.contains('\\') {
                    self.setting(name, &unescaped(value));
                }
            }
            return line_length.max(value_start + length);
        }
        if is_comment {
            return line_length;
        }
        let settings = settings_in_words(line);
        for (name, value) in &settings {
            self.setting(name, unquoted(value).0);
        }
        let ends_sentence = follows_prose && line.strip_suffix('.').is_some_and(words::is_plain);
        if settings.is_empty() && self.kind == FileKind::Credentials && !ends_sentence {
            self.bare_line(line, is_only_line);
        }
        line_length
    }

    /// Takes a line of a credential file that has no name, as in a file that holds one token.
    fn bare_line(&mut self, line: &str, is_only_line: bool) {
        let value = line
            .trim_start_matches("- ")
            .trim_end_matches(',')
            .trim_matches(['"', '\'']);
        let is_structure = value.starts_with("-----")
            || value == "<?php"
            || value.ends_with([':', '{', '[', '=']) && !words::looks_random(value);
        let is_public_key = value.starts_with("ssh-") || value.starts_with("ecdsa-");
        let is_prose = value.contains(' ') && !is_only_line;
        if is_structure || is_public_key || is_prose {
            return;
        }
        self.secret_setting("", value);
        // As in `.pgpass`, or in a table of users and keys.
        if let Some((_, last_field)) = value
            .rsplit_once([':', ','])
            .filter(|_| !value.contains("://"))
        {
            self.secret_setting("", last_field);
        }
    }

    fn setting(&mut self, name: &str, value: &str) {
        let value = value.trim();
        let has_parts =
            value.contains('\n') || value.starts_with(['{', '[']) && value.contains('"');
        if value.contains("-----BEGIN ") {
            self.secrets.extend(with_shapes(value));
        } else if has_parts && self.depth < DEEPEST {
            self.depth += 1;
            self.document(value);
            if words::kind_of_name(name) == NameKind::Secret && !value.starts_with(['{', '[']) {
                for line in value.lines() {
                    self.secret_setting(name, line.trim());
                }
            }
            self.depth -= 1;
        } else if !self.take_parts_of_connection(value) {
            match words::kind_of_name(name) {
                NameKind::Secret => self.secret_setting(name, value),
                NameKind::Unknown if self.kind == FileKind::Credentials => {
                    self.unknown_setting(name, value);
                }
                NameKind::Unknown | NameKind::Ordinary => {}
            }
        }
    }

    fn secret_setting(&mut self, name: &str, value: &str) {
        let value = ["Bearer ", "Basic "]
            .iter()
            .find_map(|scheme| value.strip_prefix(scheme))
            .unwrap_or(value);
        if !self.take_parts_of_connection(value)
            && !words::is_placeholder(value)
            && !words::is_path(value)
        {
            self.secrets.push(Secret::by_strength(name, value));
        }
    }

    fn unknown_setting(&mut self, name: &str, value: &str) {
        let is_sentence = value.contains(' ')
            && value
                .chars()
                .all(|c| c.is_alphabetic() || " .,'!?-".contains(c));
        if words::is_placeholder(value)
            || words::is_plain(value)
            || words::is_host(value)
            || words::is_path(value)
        {
            return;
        }
        if words::looks_random(value) {
            self.secrets.push(Secret::anywhere(value));
        } else if !is_sentence {
            self.secrets.push(Secret {
                value: value.to_owned(),
                reach: Reach::BesideName(name.to_owned()),
            });
        }
    }

    /// Takes the secret parts of a URL or a connection string, whose host the worker may see.
    /// `false` if it is neither.
    fn take_parts_of_connection(&mut self, value: &str) -> bool {
        let is_url = value.contains("://") && !value.starts_with("op://");
        let is_connection_string = value.split(';').filter(|part| part.contains('=')).count() > 1;
        if let Some(password) =
            password_in_url(value).filter(|password| !words::is_placeholder(password))
        {
            self.secrets.push(Secret::by_strength("", password));
            self.secrets.push(Secret::by_strength(
                "",
                &percent_decode_str(password).decode_utf8_lossy(),
            ));
        }
        if !is_url && !is_connection_string {
            return false;
        }
        for part in value.split(if is_url { &['?', '&', ';'][..] } else { &[';'] }) {
            if let Some((name, value)) = part.split_once('=')
                && words::kind_of_name(name) == NameKind::Secret
                && !words::is_placeholder(value)
            {
                self.secrets
                    .push(Secret::by_strength(name.trim(), value.trim()));
            }
        }
        // A webhook has its secret in its path, and some services take a token in the user's place.
        let random_parts = value
            .split(['/', '?', '&', '=', '@', ':'])
            .filter(|part| words::looks_random(part));
        if is_url && self.kind == FileKind::Credentials {
            self.secrets.extend(
                random_parts
                    .filter(|part| !part.contains('.'))
                    .map(Secret::anywhere),
            );
        }
        true
    }
}

/// More forgiving than the shape, since a value's end is known: the password may have a slash in
/// it.
fn password_in_url(url: &str) -> Option<&str> {
    let (credentials, _) = url.split_once("://")?.1.rsplit_once('@')?;
    let (user, password) = credentials.split_once(':')?;
    let is_port = password
        .split(['/', '?', ','])
        .next()
        .is_some_and(|start| start != password && start.parse::<u16>().is_ok());
    (!user.contains('/') && password != user && !is_port && !password.contains("://"))
        .then_some(password)
}

fn is_unfinished_sentence(line: &str) -> bool {
    line.split(' ').count() > 3 && line.ends_with(char::is_alphabetic)
}

/// The settings that have no `=` or `:`, as in `.netrc`, in XML, and in the shells fish and csh.
fn settings_in_words(line: &str) -> Vec<(&str, &str)> {
    static SETTING: LazyLock<Regex> = LazyLock::new(|| {
        let patterns = [
            r"(?:^|\s)(password)\s+([^\s=:]\S*)",
            r"<([\w.-]+)>([^<]+)</",
            r"^(?:set(?:\s+-\w+)+|setenv)\s+(\w+)\s+(.+)",
        ];
        Regex::new(&patterns.join("|")).expect("the pattern is valid")
    });
    SETTING
        .captures_iter(line)
        .filter_map(|found| {
            let mut groups = found.iter().skip(1).flatten();
            Some((groups.next()?.as_str(), groups.next()?.as_str()))
        })
        .collect()
}

/// A value as a shell or a dotenv library reads it between double quotes.
fn unescaped(value: &str) -> String {
    value
        .replace("\\\"", "\"")
        .replace("\\$", "$")
        .replace("\\\\", "\\")
}

/// The name in `name=value`, `name: value` or `'name' => value`, and where the value begins.
fn split_setting(line: &str) -> Option<(&str, usize)> {
    let separator = [
        line.find('='),
        line.find(": "),
        line.find("\":").map(|quote| quote + 1),
    ]
    .into_iter()
    .flatten()
    .min()?;
    let before = line[..separator].trim_end().trim_end_matches(['"', '\'']);
    let name = before
        .rsplit(|c: char| !c.is_alphanumeric() && !"_.-".contains(c))
        .next()?;
    let after = &line[separator..];
    let value = after
        .strip_prefix("=> ")
        .unwrap_or(&after[1..])
        .trim_start_matches([' ', '\t']);
    let is_padding = value.trim().trim_matches('=').is_empty();
    (!name.is_empty() && !before.contains("://") && !is_padding)
        .then_some((name, line.len() - value.len()))
}

/// The value at the start of `text`, and the length that it takes up there.
fn unquoted(text: &str) -> (&str, usize) {
    let line = text.lines().next().unwrap_or_default();
    if let Some(quote) = ["\"\"\"", "'''", "\"", "'", "`"]
        .into_iter()
        .find(|quote| text.starts_with(quote))
    {
        let inner = &text[quote.len()..];
        let is_end = |(at, _): &(usize, _)| {
            let after = inner[at + quote.len()..].chars().next();
            !inner[..*at].ends_with('\\')
                && after.is_none_or(|c| c.is_whitespace() || ",;#)}".contains(c))
        };
        return match inner.match_indices(quote).find(is_end) {
            Some((end, _)) => (&inner[..end], end + 2 * quote.len()),
            None => (
                line[quote.len()..].trim_end().trim_end_matches(quote),
                line.len(),
            ),
        };
    }
    let value = line
        .split(" #")
        .next()
        .unwrap_or_default()
        .split("\t#")
        .next()
        .unwrap_or_default();
    (value.trim().trim_end_matches([',', ';']), line.len())
}
