//! The `passthrough` list: agent types that stay on Claude.

use globset::{GlobBuilder, GlobMatcher};

use super::{Names, Source};
use crate::error::UserError;

/// Marks of other kinds of pattern, and what a word processor makes of quotes and `*`.
const FOREIGN_MARKS: &str = "?[]{}|^$!\\%＊∗“”‘’\"";

/// A list of agent types, in which `*` stands for any text.
#[derive(Debug, Default)]
pub struct Passthrough(Vec<GlobMatcher>);

impl Passthrough {
    pub(super) fn resolve(names: &Names, source: &Source) -> Result<Self, UserError> {
        let mut patterns = Vec::new();
        for name in &names.0 {
            match GlobBuilder::new(name).case_insensitive(true).build() {
                Ok(glob) if !is_foreign(name) => patterns.push(glob.compile_matcher()),
                _ => {
                    let problem = format!("no agent type would fit `{name}`");
                    let hint =
                        "write a name, with `*` for any text, as in `['*']` or `['review-*']`";
                    return Err(source.error_at(&["passthrough"], problem).hint(hint));
                }
            }
        }
        Ok(Self(patterns))
    }

    pub(super) fn has(&self, agent_type: &str) -> bool {
        self.0.iter().any(|pattern| pattern.is_match(agent_type))
    }
}

/// Whether the name is a regular expression, a permission rule or the like.
fn is_foreign(name: &str) -> bool {
    name.contains(|mark| FOREIGN_MARKS.contains(mark))
        || [".*", ".+", "*/", "/*", "'*"]
            .iter()
            .any(|part| name.contains(part))
        || ["Agent(", "Task("]
            .iter()
            .any(|start| name.starts_with(start))
}

#[cfg(test)]
mod tests {
    use crate::config::tests::parse;

    #[test]
    fn a_star_stands_for_any_text() {
        for (written, agent_type, fits) in [
            ("['*']", "general-purpose", true),
            ("'*'", "plugin:team:agent", true),
            ("['**']", "Explore", true),
            ("[Plan, 'review-*']", "Review-Code", true),
            ("['*-reviewer']", "code-reviewer", true),
            ("['tools:*']", "tools:lint", true),
            ("['review-*']", "preview-code", false),
            ("['C++ expert (new)']", "c++ expert (new)", true),
            ("[Plan]", "Planner", false),
        ] {
            let config = parse(&format!("passthrough: {written}")).unwrap();
            assert_eq!(
                config.rules.passes_through(agent_type),
                fits,
                "{written} {agent_type}"
            );
        }
    }

    #[test]
    fn a_pattern_that_would_fit_nothing_is_an_error() {
        for name in [
            ".*",
            "^Plan$",
            "Pla?",
            "[EP]*",
            "{Plan,Explore}",
            "!Plan",
            "Agent(*)",
            "**/*",
            "＊",
            "“*”",
            "%",
        ] {
            let error = parse(&format!("passthrough: ['{name}']"))
                .unwrap_err()
                .to_string();
            assert!(error.contains("no agent type would fit"), "{error}");
        }
        for text in [
            "agents: { '*': { tools: Read } }",
            "preferences: { '*': native }",
        ] {
            assert!(
                parse(text)
                    .unwrap_err()
                    .to_string()
                    .contains("cannot have a wildcard"),
                "{text}"
            );
        }
    }
}
