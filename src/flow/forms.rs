//! What a planner and a reviewer hand back.
//!
//! The doc comments of fields are in the schemas that the models are shown. Those of types are
//! kept out with an empty `description`, since every prompt would pay for them.

use std::collections::BTreeSet;
use std::fmt;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::error::UserError;
use crate::structured_output;

/// A plan that changes more files is HIGH work, whatever the planner says.
const MAX_STANDARD_FILES: usize = 3;
const MAX_REPLY_BYTES: usize = 200_000;
const DEVIATION_HEADING: &str = "PLAN DEVIATION";

/// An answer that a model gives as JSON.
pub trait StructuredOutput: DeserializeOwned + JsonSchema {
    const NAME: &str;

    /// Applies the rules that the schema cannot express.
    fn checked(self) -> Result<Self, &'static str>;

    /// Reads it from a reply that is its JSON, or ends with that.
    fn read(reply: &str) -> Result<Self, UserError> {
        let broken =
            |fault: &str| UserError::new(format!("the {} breaks its schema: {fault}", Self::NAME));
        if reply.len() > MAX_REPLY_BYTES {
            return Err(broken("it is over the limit of 200 KB"));
        }
        let json = structured_output::json_in(reply)
            .ok_or_else(|| broken("there is no JSON object in it"))?;
        let output: Self = structured_output::read(json).map_err(|fault| broken(&fault))?;
        output.checked().map_err(broken)
    }
}

/// The planner's answer: what to change, and how to check it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(description = "")]
pub struct Plan {
    pub complexity: Complexity,
    pub steps: Vec<Step>,
    /// One shell command
    pub verification: String,
    #[serde(default)]
    pub open_questions: Vec<String>,
}

/// The difficulty of a plan, which decides the chain that implements it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "UPPERCASE")]
#[strum(serialize_all = "UPPERCASE")]
#[schemars(description = "")]
pub enum Complexity {
    High,
    Standard,
}

/// One change in a plan.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(description = "")]
pub struct Step {
    pub change: String,
    /// Those that it changes
    pub files: Vec<String>,
    #[serde(default)]
    pub symbols: Vec<String>,
}

/// The reviewer's answer.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(description = "")]
pub struct Review {
    pub verdict: Verdict,
    #[serde(default)]
    pub findings: Vec<Finding>,
}

/// A reviewer's decision on a change.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "UPPERCASE")]
#[strum(serialize_all = "UPPERCASE")]
#[schemars(description = "")]
pub enum Verdict {
    Approve,
    Revise,
}

/// A fault that a review has found.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(description = "")]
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
        // A plan with questions is made again once they are answered, so it may be incomplete.
        if !self.open_questions.is_empty() {
            Ok(self)
        } else if files.is_empty() {
            Err("`steps` must name the files to change")
        } else if self.verification.trim().is_empty() {
            Err("`verification` must be a command")
        } else {
            Ok(self)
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
        for (index, step) in self.steps.iter().enumerate() {
            let places = [&step.files[..], &step.symbols].concat().join(", ");
            writeln!(f, "{}. {} ({places})", index + 1, step.change)?;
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
    for (start, heading) in report.match_indices(DEVIATION_HEADING) {
        let line_so_far = report[..start].rsplit('\n').next().unwrap_or_default();
        let account = report[start + heading.len()..]
            .trim_start_matches(['S', 's'])
            .trim_start_matches(is_markup)
            .trim_end();
        if line_so_far.chars().all(is_markup) && !says_there_is_none(account) {
            return Some(account);
        }
    }
    None
}

fn says_there_is_none(account: &str) -> bool {
    let first_line = account.lines().next().unwrap_or_default();
    let words = first_line.trim_matches(is_markup).to_lowercase();
    matches!(&*words, "none" | "n/a" | "no")
}

/// Whether a model may put this character around a heading.
fn is_markup(character: char) -> bool {
    character.is_whitespace() || "#*_`>-:.".contains(character)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn standard_plan(files: &[&str]) -> String {
        let steps: Vec<_> = files
            .iter()
            .map(|file| json!({ "change": "c", "files": [file] }))
            .collect();
        json!({ "complexity": "STANDARD", "steps": steps, "verification": "v" }).to_string()
    }

    #[test]
    fn a_plan_is_found_among_other_words() {
        let plan = standard_plan(&["a", "b", "c"]);
        let reply = format!("So {{a}}:\n```json\n{plan}\n```\nDone.");
        assert_eq!(Plan::read(&reply).unwrap().complexity, Complexity::Standard);
    }

    #[test]
    fn a_plan_for_four_files_is_high_work() {
        let plan = Plan::read(&standard_plan(&["a", "b", "c", "d"])).unwrap();
        assert_eq!(plan.complexity, Complexity::High);
    }

    #[test]
    fn a_plan_for_no_file_is_refused() {
        assert!(Plan::read(&standard_plan(&[])).is_err());
    }

    #[test]
    fn the_fault_of_a_review_is_named() {
        for (reply, fault) in [
            ("I approve.", "no JSON object"),
            (r#"{"verdict":"OK"}"#, "`APPROVE` or `REVISE`"),
            (r#"{"verdict":"REVISE"}"#, "needs a finding"),
            (
                r#"{"verdict":"REVISE","findings":[{"location":"a"}]}"#,
                "`findings[0]`: missing field `failure`",
            ),
        ] {
            let error = Review::read(reply).unwrap_err().to_string();
            assert!(error.contains(fault), "{reply}: {error}");
        }
    }

    #[test]
    fn the_schemas_describe_only_fields() {
        for schema in [
            structured_output::of::<Plan>(),
            structured_output::of::<Review>(),
        ] {
            let schema = Value::from(schema).to_string();
            assert_eq!(schema.matches("\"description\"").count(), 2, "{schema}");
        }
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
        let revise = concat!(
            r#"{a} {"verdict":"REVISE","findings":"#,
            r#"[{"location":"a","failure":"{\"b\"}","expected":"c"}]}"#
        );
        let approve = "```json\n{\"verdict\": \"APPROVE\"}\n```\n## PLAN DEVIATIONS: none";
        crate::fuzz::texts(&[revise, approve], |reply| {
            if Review::read(reply).is_ok_and(|review| review.verdict == Verdict::Approve) {
                assert!(reply.contains("APPROVE"));
            }
            assert!(deviation_in(reply).is_none_or(|account| reply.contains(account)));
        });
    }
}
