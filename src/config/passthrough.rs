//! The `passthrough` list: agent types that stay on Claude.

use globset::{GlobBuilder, GlobMatcher};

use super::{Names, Source};
use crate::error::UserError;

/// Marks of other kinds of pattern, and what a word processor makes of quotes and `*`.
const FOREIGN_MARKS: &str = "?[]{}|^$!\\%＊∗“”‘’\"";

/// Names, in which `*` stands for any text.
#[derive(Debug, Default)]
pub struct Passthrough(Vec<GlobMatcher>);

impl Passthrough {
    pub(super) fn resolve(names: &Names, source: &Source) -> Result<Self, UserError> {
        let pattern = |name: &String| {
            let glob = GlobBuilder::new(name)
                .case_insensitive(true)
                .build()
                .ok()
                .filter(|_| !is_foreign(name));
            glob.map(|glob| glob.compile_matcher()).ok_or_else(|| {
                source
                    .error_at(
                        &["passthrough"],
                        format!("no agent type would fit `{name}`"),
                    )
                    .hint("write a name, with `*` for any text, as in `['*']` or `['review-*']`")
            })
        };
        names
            .0
            .iter()
            .map(pattern)
            .collect::<Result<_, _>>()
            .map(Self)
    }

    pub(super) fn has(&self, agent_type: &str) -> bool {
        self.0.iter().any(|pattern| pattern.is_match(agent_type))
    }
}

/// Whether it is a regular expression, a permission rule or the like.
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
