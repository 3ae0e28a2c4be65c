//! Claude Code's permission rules, such as `Bash(git push *)` and `Read(./.env)`.

use std::fmt;
use std::path::Path;

use globset::{GlobBuilder, GlobSet};
use serde::{Deserialize, Serialize};

use crate::git;
use crate::os::files;

/// A rule about a tool, or about those of its calls that fit a pattern.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub struct Rule {
    pub tool: String,
    /// `None` if it is about every use of the tool.
    pattern: Option<String>,
}

/// Reads rules that have commas or spaces between them, or a JSON list of them.
pub fn parse(text: &str) -> Vec<Rule> {
    let mut depth = 0_u32;
    let is_gap = |c: char| {
        depth = if c == ')' {
            depth.saturating_sub(1)
        } else {
            depth + u32::from(c == '(')
        };
        depth == 0 && (c.is_whitespace() || ",\"[]".contains(c))
    };
    text.split(is_gap)
        .filter(|word| !word.is_empty())
        .map(|word| Rule::from(word.to_owned()))
        .collect()
}

/// Reads each of several texts as [`parse`] does.
pub fn parse_all(texts: &[String]) -> impl Iterator<Item = Rule> {
    texts.iter().flat_map(|text| parse(text))
}

/// The rules that a `claude` command line gives under `--disallowedTools`.
pub fn denied_by_arguments(arguments: Vec<String>) -> Vec<String> {
    let mut denied = Vec::new();
    let mut is_in_list = false;
    for argument in arguments {
        if argument.starts_with('-') {
            let (name, value) = argument.split_once('=').unwrap_or((&argument, ""));
            is_in_list = ["--disallowedTools", "--disallowed-tools"].contains(&name);
            if is_in_list && !value.is_empty() {
                denied.push(value.to_owned());
            }
        } else if is_in_list {
            denied.push(argument);
        }
    }
    denied
}

impl From<String> for Rule {
    fn from(written: String) -> Self {
        match written
            .strip_suffix(')')
            .and_then(|rest| rest.split_once('('))
        {
            Some((tool, pattern)) => Self::new(tool, pattern),
            None => Self::new(&written, ""),
        }
    }
}

impl From<Rule> for String {
    fn from(rule: Rule) -> Self {
        rule.to_string()
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.pattern {
            Some(pattern) => write!(f, "{}({pattern})", self.tool),
            None => f.write_str(&self.tool),
        }
    }
}

/// Whether `name` stands for `tool`: it is the tool's own name, its MCP server's, or `*`.
pub fn covers(name: &str, tool: &str) -> bool {
    let rest = tool.strip_prefix(name.trim_suffix("__*"));
    name == "*" || rest.is_some_and(|rest| rest.is_empty() || rest.starts_with("__"))
}

impl Rule {
    /// An empty pattern, or `*`, is about every use of the tool.
    pub fn new(tool: &str, pattern: &str) -> Self {
        Self {
            tool: tool.to_owned(),
            pattern: (!["", "*"].contains(&pattern)).then(|| pattern.to_owned()),
        }
    }

    pub fn pattern(&self) -> Option<&str> {
        self.pattern.as_deref()
    }

    /// Whether it is about some or all uses of the tool.
    pub fn is_for(&self, tool: &str) -> bool {
        covers(&self.tool, tool)
    }

    /// Whether it is about every use of the tool.
    pub fn is_whole(&self, tool: &str) -> bool {
        self.is_for(tool) && self.pattern.is_none()
    }

    /// `None` unless it is about shell commands.
    pub fn into_command_pattern(self) -> Option<String> {
        self.is_for("Bash")
            .then(|| self.pattern.unwrap_or_else(|| "*".into()))
    }

    /// `None` unless it is about reading some paths.
    pub fn into_read_pattern(self) -> Option<String> {
        self.pattern.filter(|_| self.tool == "Read")
    }

    /// For a rule about files.
    pub fn globs(&self, folder: &Path) -> Vec<String> {
        globs(self.pattern.as_deref().unwrap_or("**"), folder)
    }
}

/// For a path that is written as in `.gitignore`: what it names, and all that is under that.
pub fn globs(pattern: &str, folder: &Path) -> Vec<String> {
    let pattern = match pattern.trim_end_matches('/') {
        "" => &format!("{pattern}**"),
        folder @ ("." | "~") => &format!("{folder}/**"),
        pattern => pattern,
    };
    let home = files::home().unwrap_or_default();
    let places = [
        ("//", Path::new("")),
        ("~/", &home),
        ("./", folder),
        ("/", git::checkout_of(folder).unwrap_or(folder)),
    ];
    let anchored = places
        .into_iter()
        .find_map(|(start, base)| Some((base, "", pattern.strip_prefix(start)?)));
    let (base, any_depth, rest) = anchored.unwrap_or((
        folder,
        if pattern.starts_with("**") { "" } else { "**/" },
        pattern,
    ));
    let glob = format!(
        "{}/{any_depth}{rest}",
        globset::escape(&base.to_string_lossy())
    );
    if glob.ends_with("/**") {
        vec![glob]
    } else {
        vec![format!("{glob}/**"), glob]
    }
}

/// The globs of those `written` rules that are about reading.
pub fn on_reading(written: impl Iterator<Item = String>, folder: &Path) -> Vec<String> {
    written
        .flat_map(|text| parse(&text))
        .filter(|rule| rule.is_for("Read"))
        .flat_map(|rule| rule.globs(folder))
        .collect()
}

/// Tells whether a path fits.
pub type Matcher = Box<dyn Fn(&Path) -> bool + Send + Sync>;

/// For paths that fit one of the `globs`. One that cannot be read fits everything.
pub fn matcher(globs: impl IntoIterator<Item = impl AsRef<str>>) -> Matcher {
    let each = globs.into_iter().map(|glob| {
        GlobBuilder::new(glob.as_ref())
            .literal_separator(true)
            .build()
    });
    let all = each.collect::<Result<Vec<_>, _>>().and_then(GlobSet::new);
    Box::new(move |path| all.as_ref().map_or(true, |all| all.is_match(path)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_is_split_outside_its_brackets() {
        for text in [
            "Read, Bash(git log a,b) Edit(*)",
            r#"["Read","Bash(git log a,b)","Edit"]"#,
        ] {
            let rules: Vec<_> = parse(text)
                .into_iter()
                .map(|rule| (rule.tool, rule.pattern))
                .collect();
            assert_eq!(
                rules,
                [
                    ("Read".into(), None),
                    ("Bash".into(), Some("git log a,b".into())),
                    ("Edit".into(), None)
                ]
            );
        }
    }

    #[test]
    fn a_path_is_anchored_as_claude_code_does_it() {
        for (rule, glob) in [
            ("Read(./.env)", "/p[[]1[]]/.env"),
            ("Read(*.pem)", "/p[[]1[]]/**/*.pem"),
            ("Read(/secrets/**)", "/p[[]1[]]/secrets/**"),
            ("Read(//etc/ssl/)", "/etc/ssl"),
            ("Read(./)", "/p[[]1[]]/**"),
            ("Read(//)", "/**"),
        ] {
            assert_eq!(
                parse(rule)[0].globs(Path::new("/p[1]")).last().unwrap(),
                glob
            );
        }
    }

    #[test]
    fn fuzzed_rules_give_whole_paths() {
        crate::fuzz::texts(
            &[
                "Read(./.env), Bash(git log a,b) Edit(//etc/**)",
                r#"["Read(~/a/{b,c}*)"]"#,
            ],
            |text| {
                let globs: Vec<_> = parse(text)
                    .iter()
                    .flat_map(|rule| rule.globs(Path::new("/p")))
                    .collect();
                assert!(globs.iter().all(|glob| glob.starts_with('/')));
                matcher(globs)(Path::new("/p/.env"));
            },
        );
    }
}
