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
    decision: Decision,
    reason: Option<String>,
    tools: Option<Names>,
    commands: Option<Vec<String>>,
    paths: Option<Vec<String>>,
}

impl Entry {
    /// A pattern in another tool's form, or as a word processor left it, with its fix. It would protect nothing.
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
    /// The user's and every enclosing project's. A file within a project can only tighten, however it was found.
    pub fn load(cwd: &Path) -> Result<Self> {
        let places = Places::around(cwd);
        let own = ServerConfig::load()?.policy;
        let home = files::resolve_symlinks(&files::home()?);
        let is_projects = places
            .tops()
            .any(|top| own.starts_with(top) && !home.starts_with(top));
        let mut policy = Source::read(&own)?
            .map(|it| Self::parse(&it, !is_projects))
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

    pub(super) fn parse(source: &Source, may_allow: bool) -> Result<Self, UserError> {
        let File { version, rules } = source.parse()?;
        let each = rules
            .into_iter()
            .flatten()
            .enumerate()
            .map(|(index, entry)| {
                let at = |problem| {
                    source.error_at(
                        &["rules", &index.to_string()],
                        format!("`{}` {problem}", entry.name),
                    )
                };
                let tools =
                    entry.tools.as_ref().map(Tools::parse).transpose().map_err(
                        |(problem, fix)| at(format!("has a fault: {problem}")).hint(fix),
                    )?;
                let tools = tools
                    .map(|it| it.map_or_else(|| vec!["*".into()], |tools| tools.names().to_vec()));
                let lists = [&tools, &entry.commands, &entry.paths];
                if lists.iter().all(|it| it.is_none())
                    || lists
                        .into_iter()
                        .flatten()
                        .any(|it| it.is_empty() || it.iter().any(|it| it.trim().is_empty()))
                {
                    return Err(at("is about nothing".into())
                        .hint("give it `tools`, `commands` or `paths`, none of them empty"));
                } else if entry.commands.is_some() && entry.paths.is_some() {
                    return Err(
                        at("has both `commands` and `paths`".into()).hint("make it two rules")
                    );
                } else if let Some(error) = entry
                    .paths
                    .iter()
                    .flatten()
                    .find_map(|it| globset::Glob::new(it).err())
                {
                    return Err(at(format!("has a fault: {error}")).hint("correct the path"));
                } else if let Some((pattern, fix)) = entry.never_fitting() {
                    return Err(at(format!("has `{pattern}`, which nothing would fit")).hint(fix));
                }
                // In Claude Code's rules, one slash is the project's root.
                let paths = entry.paths.into_iter().flatten().map(|it| {
                    if it.starts_with('/') {
                        format!("/{it}")
                    } else {
                        it
                    }
                });
                let commands = entry
                    .commands
                    .iter()
                    .flatten()
                    .map(|it| it.split_whitespace().collect::<Vec<_>>().join(" "));
                let (tools, commands) = (tools.unwrap_or_default(), commands.collect());
                Ok(Rule {
                    name: entry.name,
                    decision: entry.decision,
                    reason: entry.reason,
                    tools,
                    commands,
                    paths: paths.collect(),
                })
            });
        let mut rules = each.collect::<Result<Vec<_>, _>>()?;
        rules.retain(|rule| may_allow || rule.decision != Decision::Allow);
        Ok(Self { rules, version })
    }
}
