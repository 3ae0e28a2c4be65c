//! What a planner and a reviewer hand back. The doc comments are in the schemas that they are shown.

use std::collections::BTreeSet;
use std::fmt;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::error::UserError;
use crate::structured_output;

const MAX_STANDARD_FILES: usize = 3;
const LONGEST_FORM: usize = 200_000;

pub trait StructuredOutput: DeserializeOwned + JsonSchema {
    const NAME: &str;

    /// What the schema cannot say.
    fn checked(self) -> Result<Self, &'static str>;

    /// From a reply that is, or ends with, the form's JSON.
    fn read(reply: &str) -> Result<Self, UserError> {
        let problem = |what: &dyn fmt::Display| {
            UserError::new(format!("the {} breaks its schema: {what}", Self::NAME))
        };
        if reply.len() > LONGEST_FORM {
            return Err(problem(&"it is over the limit of 200 KB"));
        }
        let json = structured_output::json_in(reply)
            .ok_or_else(|| problem(&"there is no JSON object in it"))?;
        structured_output::read::<Self>(json)
            .map_err(|what| problem(&what))?
            .checked()
            .map_err(|what| problem(&what))
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Plan {
    pub complexity: Complexity,
    pub steps: Vec<Step>,
    /// One shell command
    pub verification: String,
    #[serde(default)]
    pub open_questions: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum Complexity {
    High,
    Standard,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Step {
    pub change: String,
    /// Those that it changes
    pub files: Vec<String>,
    #[serde(default)]
    pub symbols: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Review {
    pub verdict: Verdict,
    #[serde(default)]
    pub findings: Vec<Finding>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum Verdict {
    Approve,
    Revise,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    /// File, and line or symbol
    pub location: String,
    /// What goes wrong, and for which input
    pub failure: String,
    pub expected: String,
}

impl StructuredOutput for Plan {
    const NAME: &str = "plan";

    fn checked(mut self) -> Result<Self, &'static str> {
        self.open_questions
            .retain(|question| !question.trim().is_empty());
        let files: BTreeSet<_> = self.steps.iter().flat_map(|step| &step.files).collect();
        if files.len() > MAX_STANDARD_FILES {
            self.complexity = Complexity::High;
        }
        match () {
            () if !self.open_questions.is_empty() => Ok(self),
            () if files.is_empty() => Err("`steps` must name the files to change"),
            () if self.verification.trim().is_empty() => Err("`verification` must be a command"),
            () => Ok(self),
        }
    }
}

impl StructuredOutput for Review {
    const NAME: &str = "review";

    fn checked(self) -> Result<Self, &'static str> {
        let is_concrete = self
            .findings
            .iter()
            .any(|finding| !finding.failure.trim().is_empty());
        if self.verdict == Verdict::Revise && !is_concrete {
            Err("REVISE needs a finding with its `failure`")
        } else {
            Ok(self)
        }
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (
            index,
            Step {
                change,
                files,
                symbols,
            },
        ) in self.steps.iter().enumerate()
        {
            writeln!(
                f,
                "{}. {change} ({})",
                index + 1,
                [&files[..], symbols].concat().join(", ")
            )?;
        }
        write!(f, "The check: {}", self.verification)
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}: {} Expected: {}",
            self.location, self.failure, self.expected
        )
    }
}

/// The implementer's account of a false premise, from its report.
pub fn deviation_in(report: &str) -> Option<&str> {
    let is_mark = |c: char| c.is_whitespace() || "#*_`>-:.".contains(c);
    report
        .match_indices("PLAN DEVIATION")
        .find_map(|(at, words)| {
            let (before, after) = (
                &report[..at],
                report[at + words.len()..].trim_start_matches(['S', 's']),
            );
            let begins_line = before
                .rsplit('\n')
                .next()
                .is_none_or(|start| start.chars().all(is_mark));
            let account = after.trim_start_matches(is_mark).trim_end();
            let first_line = account
                .lines()
                .next()
                .unwrap_or_default()
                .trim_matches(is_mark)
                .to_lowercase();
            (begins_line && !["none", "n/a", "no"].contains(&&*first_line)).then_some(account)
        })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_form_is_read_or_its_fault_is_named() {
        let step = |file: &&str| json!({ "change": "c", "files": [file] });
        let plan = |files: &[&str]| json!({ "complexity": "STANDARD", "steps": files.iter().map(step).collect::<Vec<_>>(), "verification": "v" });
        let complexity = |reply: String| {
            Plan::read(&reply)
                .map(|plan| plan.complexity)
                .map_err(|it| it.to_string())
        };
        assert_eq!(
            complexity(format!(
                "So {{a}}:\n```json\n{}\n```\nDone.",
                plan(&["a", "b", "c"])
            )),
            Ok(Complexity::Standard)
        );
        assert_eq!(
            complexity(plan(&["a", "b", "c", "d"]).to_string()),
            Ok(Complexity::High)
        );
        for (reply, fault) in [
            ("I approve.", "no JSON object"),
            (r#"{"verdict":"OK"}"#, "`APPROVE` or `REVISE`"),
            (r#"{"verdict":"REVISE"}"#, "needs a finding"),
            (
                r#"{"verdict":"REVISE","findings":[{"location":"a"}]}"#,
                "`findings[0]`: missing field `failure`",
            ),
        ] {
            assert!(
                Review::read(reply).unwrap_err().to_string().contains(fault),
                "{reply}"
            );
        }
        assert!(complexity(plan(&[]).to_string()).is_err());
    }

    #[test]
    fn only_a_line_that_reports_a_deviation_is_one() {
        for (report, expected) in [
            ("PLAN DEVIATION: no such file.", Some("no such file.")),
            (
                "Done half.\n## **PLAN DEVIATION**\nNo such file.",
                Some("No such file."),
            ),
            ("All done.\nPLAN DEVIATIONS: none.\nTests pass.", None),
            ("There was no PLAN DEVIATION to report.", None),
        ] {
            assert_eq!(deviation_in(report), expected, "{report}");
        }
    }

    #[test]
    fn fuzzed_replies_approve_only_in_so_many_words() {
        let revise = r#"{a} {"verdict":"REVISE","findings":[{"location":"a","failure":"{\"b\"}","expected":"c"}]}"#;
        crate::fuzz::texts(
            &[
                revise,
                "```json\n{\"verdict\": \"APPROVE\"}\n```\n## PLAN DEVIATIONS: none",
            ],
            |reply| {
                assert!(
                    reply.contains("APPROVE")
                        || !Review::read(reply).is_ok_and(|it| it.verdict == Verdict::Approve)
                );
                assert!(deviation_in(reply).is_none_or(|account| reply.contains(account)));
            },
        );
    }
}
