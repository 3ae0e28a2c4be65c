//! Agent definitions. Claude Code tells a mod which type is starting, but not what its definition
//! says.

use std::fs;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use serde_json::Value;

use super::{plugins, settings};
use crate::config::Source;

/// The agent types that Claude Code has without a file.
pub const BUILT_IN: [&str; 8] = [
    "claude",
    "claude-code-guide",
    "Explore",
    "fork",
    "general-purpose",
    "Plan",
    "statusline-setup",
    "workflow-subagent",
];

/// An agent's Markdown file.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Definition {
    front_matter: IndexMap<String, String>,
    pub instructions: String,
    /// Empty for one that is built in.
    pub path: PathBuf,
    pub is_from_project: bool,
    /// Set if it is from a project that the user has not trusted.
    pub is_untrusted: bool,
}

impl Definition {
    /// The definition of `agent_type` as seen from `cwd`: the project's, else the user's, or a
    /// plugin's.
    pub fn find(agent_type: &str, cwd: &Path) -> Option<Self> {
        if let Some((plugin, rest)) = agent_type.split_once(':') {
            return Self::find_in(plugins::folders(plugin).ok()?, rest.rsplit(':').next()?);
        }
        match Self::find_in(settings::project_folders(cwd), agent_type) {
            Some(found) => Some(Self {
                is_from_project: true,
                is_untrusted: !super::trusts(cwd),
                ..found
            }),
            None => Self::find_users(agent_type),
        }
    }

    /// The definition in the user's own folder.
    pub fn find_users(agent_type: &str) -> Option<Self> {
        Self::find_in(super::folder(), agent_type)
    }

    fn find_in(roots: impl IntoIterator<Item = PathBuf>, name: &str) -> Option<Self> {
        let folders = roots
            .into_iter()
            .map(|root| root.join("agents"))
            .filter(|folder| folder.is_dir());
        folders
            .flat_map(|folder| markdown_files(&folder))
            .find_map(|path| {
                let stem = path.file_stem()?.to_str()?;
                let text = with_plain_lines(&String::from_utf8_lossy(&fs::read(&path).ok()?));
                // People have hundreds, and reading one as YAML takes far longer than this.
                let head = text.split("\n---").next()?.to_ascii_lowercase();
                if !stem.eq_ignore_ascii_case(name) && !head.contains(&name.to_ascii_lowercase()) {
                    return None;
                }
                let definition = Self::parse(&text)?;
                let is_meant = definition
                    .field("name")
                    .unwrap_or(stem)
                    .eq_ignore_ascii_case(name);
                is_meant.then_some(Self { path, ..definition })
            })
    }

    /// `None` for a text with no front matter.
    pub fn parse(text: &str) -> Option<Self> {
        let text = with_plain_lines(text);
        let mut lines = text.lines();
        lines.next().filter(|first| first.trim() == "---")?;
        let head: Vec<_> = lines
            .by_ref()
            .take_while(|line| line.trim() != "---")
            .collect();
        let body: Vec<_> = lines.collect();
        Some(Self {
            front_matter: parse_front_matter(&head),
            instructions: body.join("\n").trim().to_owned(),
            ..Self::default()
        })
    }

    pub fn field(&self, key: &str) -> Option<&str> {
        self.front_matter
            .get(key)
            .map(|value| value.trim())
            .filter(|value| !matches!(*value, "" | "null"))
    }

    /// The model that the definition asks for, unless it takes its parent's.
    pub fn model(&self) -> Option<&str> {
        self.field("model")
            .filter(|model| !model.eq_ignore_ascii_case("inherit"))
    }

    pub fn is_remote(&self) -> bool {
        self.field("isolation") == Some("remote")
    }
}

/// As Claude Code (2.1.358) does, this reads YAML, and failing that lines: many descriptions are
/// not valid YAML.
fn parse_front_matter(lines: &[&str]) -> IndexMap<String, String> {
    let source = Source {
        path: PathBuf::new(),
        text: lines.join("\n"),
    };
    let Ok(fields) = source.parse::<IndexMap<String, Value>>() else {
        return lines
            .iter()
            .filter_map(|line| line.split_once(':'))
            .map(|(key, value)| (key.trim_end().into(), plain_value(value).into()))
            .collect();
    };
    fields
        .into_iter()
        .map(|(key, value)| match value {
            Value::String(text) => (key, text),
            other => (key, other.to_string()),
        })
        .collect()
}

/// A text from its first word, with LF for each line end.
fn with_plain_lines(text: &str) -> String {
    text.trim_start_matches('\u{feff}')
        .trim_start()
        .replace("\r\n", "\n")
        .replace('\r', "\n")
}

/// A value without its quotes, and any comment after it.
fn plain_value(value: &str) -> &str {
    let comment = [" #", "\t#"]
        .into_iter()
        .filter_map(|mark| value.find(mark))
        .min();
    value[..comment.unwrap_or(value.len())]
        .trim()
        .trim_matches(['"', '\''])
}

fn markdown_files(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let walk = ignore::WalkBuilder::new(folder)
        .standard_filters(false)
        .follow_links(true)
        .max_depth(Some(8))
        .build();
    walk.flatten()
        .map(ignore::DirEntry::into_path)
        .filter(|path| path.extension().is_some_and(|end| end == "md"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_model_is_read_from_files_as_people_write_them() {
        for (text, model) in [
            ("---\nname: a\nmodel: opus\n---\nBody", Some("opus")),
            (
                "\u{feff}---\r\nmodel: \"opus\" # costly\r\n---\r\n",
                Some("opus"),
            ),
            (
                "---\ndescription: Use when: user: \"hi\"\nmodel: opus\n---\n",
                Some("opus"),
            ),
            ("---\ndescription: |\n  model: opus\n---\nmodel: opus", None),
            ("---\nmodel:\n  opus\n---\n", Some("opus")),
            ("---\n  name: a\n  model: opus\n---\n", Some("opus")),
            ("---\nmodel: sonnet\nmodel: opus\n---\n", Some("opus")),
            ("---\rname: a\rmodel: opus\r---\rBody", Some("opus")),
            ("\n--- \nmodel : 'opus'  \n--- \n", Some("opus")),
            (
                "---\rdescription: When: always\rmodel: 'opus'\t# costly\r---\r",
                Some("opus"),
            ),
            ("---\n# model: opus\n---\n", None),
            ("---\nmodel:\n---\n", None),
            ("---\nmodel: inherit\n---\n", None),
        ] {
            assert_eq!(Definition::parse(text).unwrap().model(), model, "{text:?}");
        }
        assert_eq!(Definition::parse("model: opus"), None);
    }

    #[test]
    fn fuzzed_front_matter_never_reaches_the_instructions() {
        crate::fuzz::texts(
            &["name: a\ndescription: |\n  Use when: \"x\"\ntools: [Read]\nmodel: opus # costly"],
            |head| {
                let definition = Definition::parse(&format!("---\n{head}\n---\nBody")).unwrap();
                assert!(
                    definition.instructions == "Body"
                        || head.split(['\n', '\r']).any(|line| line.trim() == "---")
                );
            },
        );
    }
}
