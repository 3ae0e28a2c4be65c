//! One flag of `claude`'s command line.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::error::UserError;

/// How many values a flag takes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Arity {
    None,
    One,
    Optional,
    Many,
}

/// Flags that grant nothing. Any other, known or not, needs the person.
const HARMLESS: [(&str, Arity); 13] = [
    ("--append-system-prompt", Arity::One),
    ("--disable-slash-commands", Arity::None),
    ("--disallowedTools", Arity::Many),
    ("--effort", Arity::One),
    ("--exclude-dynamic-system-prompt-sections", Arity::None),
    ("--json-schema", Arity::One),
    ("--max-turns", Arity::One),
    ("--name", Arity::One),
    ("--strict-mcp-config", Arity::None),
    ("--system-prompt", Arity::One),
    ("--tools", Arity::Many),
    ("--verbose", Arity::None),
    ("--worktree", Arity::Optional),
];

/// Flags that may grant something. They are listed so that they can stand before the task. `--bare`
/// is here because it skips the user's guard hooks.
const WIDENING: [(&str, Arity); 9] = [
    ("--add-dir", Arity::Many),
    ("--agent", Arity::One),
    ("--allowedTools", Arity::Many),
    ("--bare", Arity::None),
    ("--dangerously-skip-permissions", Arity::None),
    ("--mcp-config", Arity::Many),
    ("--permission-mode", Arity::One),
    ("--setting-sources", Arity::One),
    ("--settings", Arity::One),
];

/// Flags that would take the run out of relay's hands, each with what to do instead.
const RESERVED: [(&[&str], &str); 5] = [
    (
        &["--model", "--fallback-model"],
        "name the model first, as in `relay <model> \"<task>\"` or `relay codex:<id> ...`",
    ),
    (&["--output-format", "--input-format"], "use `--json`"),
    (
        &["--continue", "--fork-session", "--no-session-persistence"],
        "use `--session-id` or `relay fork`",
    ),
    (
        &["--permission-prompt-tool", "--permission-prompts"],
        "prompts come back as asks; see `relay answer --help`",
    ),
    (
        &["--background", "--bg", "--cloud", "--teleport", "--tmux"],
        "use `--detach`",
    ),
];

const SPELLINGS: [(&str, &str); 5] = [
    ("--allowed-tools", "--allowedTools"),
    ("--disallowed-tools", "--disallowedTools"),
    ("-c", "--continue"),
    ("-n", "--name"),
    ("-w", "--worktree"),
];

/// A flag with its values, under its usual spelling.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Flag {
    pub name: String,
    pub values: Vec<String>,
}

impl Flag {
    pub fn new(name: &str, values: impl IntoIterator<Item = impl fmt::Display>) -> Self {
        let name = SPELLINGS
            .iter()
            .find(|(other, _)| *other == name)
            .map_or(name, |(_, usual)| usual);
        Self {
            name: name.to_owned(),
            values: values.into_iter().map(|value| value.to_string()).collect(),
        }
    }

    /// `None` for a flag that relay does not know.
    pub fn arity(&self) -> Option<Arity> {
        HARMLESS
            .iter()
            .chain(&WIDENING)
            .find(|(name, _)| *name == self.name)
            .map(|(_, arity)| *arity)
    }

    /// Whether it is known to grant nothing.
    pub fn is_harmless(&self) -> bool {
        HARMLESS.iter().any(|(name, _)| *name == self.name)
    }

    /// Fails for a flag that would take the run out of relay's hands.
    pub fn check(&self) -> Result<(), UserError> {
        for (names, hint) in RESERVED {
            if names.contains(&self.name.as_str()) {
                let message = format!("relay cannot pass on `{}`", self.name);
                return Err(UserError::new(message).hint(hint));
            }
        }
        Ok(())
    }

    /// The flag as arguments for `claude`.
    pub fn arguments(&self) -> Vec<String> {
        match (self.arity(), self.values.as_slice()) {
            // Joined, a value that begins with `-` stays a value.
            (Some(_), [_, ..]) | (None, [_]) => self
                .values
                .iter()
                .map(|value| format!("{}={value}", self.name))
                .collect(),
            _ => std::iter::once(&self.name)
                .chain(&self.values)
                .cloned()
                .collect(),
        }
    }

    /// Adds the `newer` flags, in the place of those that have the same name.
    pub fn replace_namesakes(flags: &mut Vec<Self>, newer: Vec<Self>) {
        flags.retain(|flag| newer.iter().all(|new| new.name != flag.name));
        flags.extend(newer);
    }
}

/// Shows the flag as it would be typed in a shell.
impl fmt::Display for Flag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)?;
        for value in &self.values {
            write!(f, " {}", shlex::try_quote(value).unwrap_or_default())?;
        }
        Ok(())
    }
}
