//! The `claude` flags that a caller passes through, and which of them give a run more power.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::error::UserError;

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

/// Listed so that they can stand before the task. `--bare` is here because it skips the user's guard hooks.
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

const READING_TOOLS: [&str; 3] = ["Read", "Glob", "Grep"];
const WITHIN_FOLDER: &str = "(./**)";

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Flag {
    pub name: String,
    pub values: Vec<String>,
}

impl Flag {
    pub fn new<'a>(name: &str, values: impl IntoIterator<Item = &'a str>) -> Self {
        let name = SPELLINGS
            .iter()
            .find(|(other, _)| *other == name)
            .map_or(name, |(_, usual)| usual);
        Self {
            name: name.to_owned(),
            values: values.into_iter().map(str::to_owned).collect(),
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

    pub fn check(&self) -> Result<(), UserError> {
        match RESERVED
            .iter()
            .find(|(names, _)| names.contains(&self.name.as_str()))
        {
            Some((_, hint)) => {
                Err(UserError::new(format!("relay cannot pass on `{}`", self.name)).hint(*hint))
            }
            None => Ok(()),
        }
    }

    fn widens(&self) -> bool {
        match self.name.as_str() {
            "--permission-mode" => !self
                .values
                .iter()
                .all(|mode| ["default", "manual", "plan", "dontAsk"].contains(&&**mode)),
            "--allowedTools" => !self.items().all(|item| {
                item.strip_suffix(WITHIN_FOLDER)
                    .is_some_and(is_reading_tool)
            }),
            name => !HARMLESS.iter().any(|(harmless, _)| *harmless == name),
        }
    }

    fn items(&self) -> impl Iterator<Item = &str> {
        self.values
            .iter()
            .flat_map(|value| value.split([',', ' ']))
            .filter(|item| !item.is_empty())
    }

    fn arguments(&self) -> Vec<String> {
        match (self.arity(), self.values.as_slice()) {
            // Joined, a value that begins with `-` stays a value.
            (Some(_), [_, ..]) | (None, [_]) => self
                .values
                .iter()
                .map(|value| format!("{}={value}", self.name))
                .collect(),
            _ => [&self.name]
                .into_iter()
                .chain(&self.values)
                .cloned()
                .collect(),
        }
    }
}

fn is_reading_tool(name: &str) -> bool {
    READING_TOOLS.contains(&name)
}

impl fmt::Display for Flag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)?;
        self.values
            .iter()
            .try_for_each(|value| write!(f, " {}", shlex::try_quote(value).unwrap_or_default()))
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Flags(Vec<Flag>);

impl Flags {
    pub fn push(&mut self, flag: Flag) {
        self.0.push(flag);
    }

    /// The last flag of this name, which is the one that `claude` heeds.
    pub fn get(&self, name: &str) -> Option<&Flag> {
        self.0.iter().rfind(|flag| flag.name == name)
    }

    pub fn value(&self, name: &str) -> Option<&str> {
        self.get(name)?.values.first().map(String::as_str)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Flag> {
        self.0.iter()
    }

    pub fn take(&mut self, name: &str) -> Option<Flag> {
        let last = self.get(name).cloned();
        self.0.retain(|flag| flag.name != name);
        last
    }

    /// These flags, with `newer` ones in place of their namesakes. Tools that were withheld stay so.
    pub fn then(mut self, newer: Self) -> Self {
        self.0
            .retain(|flag| flag.name == "--disallowedTools" || newer.get(&flag.name).is_none());
        self.0.extend(newer.0);
        self
    }

    /// A child's flags under its parent's, which win unless the child's are narrower.
    pub fn under(self, mut parents: Self) -> Self {
        if matches!(self.value("--permission-mode"), Some("plan" | "dontAsk")) {
            parents.take("--permission-mode");
            parents.take("--dangerously-skip-permissions");
        }
        if let Some(own) = self.get("--tools")
            && let Some(above) = parents.take("--tools")
        {
            let has =
                |flag: &Flag, tool: &str| flag.items().any(|it| it == tool || it == "default");
            let both: Vec<_> = above
                .items()
                .chain(own.items())
                .filter(|it| has(own, it) && has(&above, it))
                .collect();
            parents.push(Flag::new("--tools", [&*both.join(",")]));
        }
        self.then(parents)
    }

    /// The flags that give a run more than reading its own folder, as they would be typed.
    pub fn widening(&self) -> Option<String> {
        let flags: Vec<_> = self
            .0
            .iter()
            .filter(|flag| flag.widens())
            .map(Flag::to_string)
            .collect();
        (!flags.is_empty()).then(|| flags.join(" "))
    }

    /// Keeps `--allowedTools Read,Glob,Grep` to the run's folder: as written, it would open every file there is.
    pub fn confine_reading(&mut self) {
        for flag in self
            .0
            .iter_mut()
            .filter(|flag| flag.name == "--allowedTools")
        {
            if flag.items().all(is_reading_tool) {
                flag.values = flag
                    .items()
                    .map(|tool| format!("{tool}{WITHIN_FOLDER}"))
                    .collect();
            }
        }
    }

    pub fn rewrite_values(&mut self, rewrite: impl Fn(&str) -> String) {
        self.0
            .iter_mut()
            .flat_map(|flag| &mut flag.values)
            .for_each(|value| *value = rewrite(value));
    }

    pub fn arguments(&self) -> impl Iterator<Item = String> {
        self.0.iter().flat_map(Flag::arguments)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_flags_that_grant_something_widen() {
        for (name, value, widens) in [
            ("--tools", "Bash,Write", false),
            ("-w", "name", false),
            ("--permission-mode", "plan", false),
            ("--allowed-tools", "Read, Glob,Grep", false),
            ("--allowedTools", "Read,Bash", true),
            ("--allowedTools", "Read(//**)", true),
            ("--permission-mode", "acceptEdits", true),
            ("--settings", "{}", true),
            ("--invented-next-year", "", true),
        ] {
            let mut flags = Flags(vec![Flag::new(name, [value])]);
            flags.confine_reading();
            assert_eq!(flags.widening().is_some(), widens, "{name} {value}");
        }
    }
}
