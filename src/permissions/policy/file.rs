//! Reading `policy.yaml`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Deserialize;

use super::places::Places;
use super::{Decision, Policy, Rule};
use crate::config::{Names, ServerConfig, Source, Tools, off};
use crate::error::UserError;
use crate::os::files;
use crate::permissions::shell;

const IN_PROJECT: [&str; 2] = [".relay/policy.yaml", ".mcp-task-relay/policy.yaml"];

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "`rules:`, with a list under it")]
struct File {
    version: Option<String>,
    rules: Option<Vec<Entry>>,
}

#[derive(Deserialize)]
#[serde(
    deny_unknown_fields,
    expecting = "a rule such as `{ name: tests, decision: allow, commands: [...] }`"
)]
struct Entry {
    name: String,
    decision: WrittenDecision,
    reason: Option<String>,
    tools: Option<Names>,
    commands: Option<Vec<String>>,
    paths: Option<Vec<String>>,
}

/// A decision as the file has it.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum WrittenDecision {
    #[serde(alias = "ALLOW", alias = "Allow")]
    Allow,
    #[serde(alias = "ESCALATE", alias = "Escalate")]
    Escalate,
    #[serde(alias = "DENY", alias = "Deny")]
    Deny,
}

/// What is wrong with a rule, in words that follow its name, and how to mend it.
struct Mistake {
    problem: String,
    fix: String,
}

impl Mistake {
    fn new(problem: impl Into<String>, fix: impl Into<String>) -> Self {
        Self {
            problem: problem.into(),
            fix: fix.into(),
        }
    }
}

impl Entry {
    fn to_rule(&self) -> Result<Rule, Mistake> {
        let tools = self.tool_names()?;
        self.check_lists(tools.as_ref())?;
        // In Claude Code's rules, one slash is the project's root, and two are the file system's.
        let as_claudes = |path: &String| {
            if path.starts_with('/') {
                format!("/{path}")
            } else {
                path.clone()
            }
        };
        let evenly_spaced =
            |command: &String| command.split_whitespace().collect::<Vec<_>>().join(" ");
        Ok(Rule {
            name: self.name.clone(),
            decision: match self.decision {
                WrittenDecision::Allow => Decision::Allow,
                WrittenDecision::Escalate => Decision::Ask,
                WrittenDecision::Deny => Decision::Deny,
            },
            reason: self.reason.clone(),
            tools: tools.unwrap_or_default(),
            commands: self.commands.iter().flatten().map(evenly_spaced).collect(),
            paths: self.paths.iter().flatten().map(as_claudes).collect(),
        })
    }

    fn tool_names(&self) -> Result<Option<Vec<String>>, Mistake> {
        match self.tools.as_ref().map(Tools::parse) {
            None => Ok(None),
            Some(Ok(None)) => Ok(Some(vec!["*".into()])),
            Some(Ok(Some(tools))) => Ok(Some(tools.names().to_vec())),
            Some(Err((problem, fix))) => Err(Mistake::new(format!("has a fault: {problem}"), fix)),
        }
    }

    fn check_lists(&self, tools: Option<&Vec<String>>) -> Result<(), Mistake> {
        let lists: Vec<_> = [tools, self.commands.as_ref(), self.paths.as_ref()]
            .into_iter()
            .flatten()
            .collect();
        let has_blank =
            |list: &&Vec<String>| list.is_empty() || list.iter().any(|item| item.trim().is_empty());
        if lists.is_empty() || lists.iter().any(has_blank) {
            let fix = "give it `tools`, `commands` or `paths`, none of them empty";
            return Err(Mistake::new("is about nothing", fix));
        }
        if self.commands.is_some() && self.paths.is_some() {
            return Err(Mistake::new(
                "has both `commands` and `paths`",
                "make it two rules",
            ));
        }
        for path in self.paths.iter().flatten() {
            if let Err(error) = globset::Glob::new(path) {
                return Err(Mistake::new(
                    format!("has a fault: {error}"),
                    "correct the path",
                ));
            }
        }
        match self.never_fitting() {
            Some((pattern, fix)) => Err(Mistake::new(
                format!("has `{pattern}`, which nothing would fit"),
                fix,
            )),
            None => Ok(()),
        }
    }
    /// A pattern that would protect nothing, with its fix. It is in another tool's form, or as a
    /// word processor left it.
    fn never_fitting(&self) -> Option<(&str, &'static str)> {
        let fix = |pattern: &str, is_path: bool| match pattern.split_once('(') {
            Some(("Bash" | "Read" | "Edit" | "Write", _)) => {
                Some("write only what is inside the brackets")
            }
            _ if pattern.starts_with(['“', '‘']) || pattern.contains('，') => {
                Some("use plain quotes and commas, and `*` for another kind within a name")
            }
            _ if pattern.starts_with('!') => {
                Some("a rule has no exceptions, so list only what it is about")
            }
            _ if is_path => {
                let has_variable = ["$HOME", "$PWD", "${"]
                    .iter()
                    .any(|start| pattern.starts_with(start));
                (has_variable || pattern.split('/').any(|part| part == ".."))
                    .then_some("begin it with `~/`, `./` or `/`, and use no `..`")
            }
            _ => (pattern.starts_with('^') || pattern.contains(shell::OPERATORS))
                .then_some("write one command, with `*` for any text"),
        };
        [(&self.commands, false), (&self.paths, true)]
            .into_iter()
            .find_map(|(patterns, is_path)| {
                patterns
                    .iter()
                    .flatten()
                    .find_map(|pattern| Some((&**pattern, fix(pattern, is_path)?)))
            })
    }
}

impl Rule {
    /// A worker that starts above a repository for which relaying is off must not look into it.
    fn against_reading_off_folders(cwd: &Path) -> Option<Self> {
        let as_pattern =
            |folder: &PathBuf| format!("/{}", globset::escape(&folder.to_string_lossy()));
        let paths: Vec<_> = off::below(cwd)
            .iter()
            .filter(|folder| folder.exists())
            .map(as_pattern)
            .collect();
        (!paths.is_empty()).then(|| Self {
            name: "relay off".into(),
            decision: Decision::Deny,
            reason: Some("relaying is off for that folder".into()),
            tools: Vec::new(),
            commands: Vec::new(),
            paths,
        })
    }
}

impl Policy {
    /// Reads the user's policy and every enclosing project's. A file within a project can only
    /// tighten, however it was found.
    pub fn load(cwd: &Path) -> Result<Self> {
        let places = Places::around(cwd);
        let own = ServerConfig::load()?.policy;
        let home = files::resolve_symlinks(&files::home()?);
        let is_projects = places
            .tops()
            .any(|top| own.starts_with(top) && !home.starts_with(top));
        let mut policy = Source::read(&own)?
            .map(|source| Self::parse(&source, !is_projects))
            .transpose()?
            .unwrap_or_default();
        places.extend_users_rules(&mut policy);
        for folder in &places.enclosing {
            let paths = IN_PROJECT.map(|name| folder.join(name));
            for path in paths
                .iter()
                .filter(|path| path.parent().is_some_and(Path::is_dir))
            {
                if let Some(source) = Source::read(path)? {
                    let mut projects = Self::parse(&source, false)?;
                    places.extend_rules(&mut projects, folder);
                    policy = projects.under(policy);
                }
            }
        }
        policy.rules.extend(Rule::against_reading_off_folders(cwd));
        Ok(policy)
    }

    pub(in crate::permissions) fn parse(
        source: &Source,
        may_allow: bool,
    ) -> Result<Self, UserError> {
        let file: File = source.parse()?;
        let mut rules = Vec::new();
        for (index, entry) in file.rules.iter().flatten().enumerate() {
            let rule = entry.to_rule().map_err(|Mistake { problem, fix }| {
                let problem = format!("`{}` {problem}", entry.name);
                source
                    .error_at(&["rules", &index.to_string()], problem)
                    .hint(fix)
            })?;
            if may_allow || rule.decision != Decision::Allow {
                rules.push(rule);
            }
        }
        Ok(Self {
            rules,
            version: file.version,
        })
    }
}
