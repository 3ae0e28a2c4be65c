//! Telling a tool call that was denied from one that was merely malformed.

use serde::Deserialize;
use serde_json::Value;

use crate::runs::count_denials;
use crate::text::one_line;

/// The start of each error that Claude Code (2.1.358) finds before it checks a call's permission.
const EARLY_ERROR: &str = "<tool_use_error>";
/// The early errors that are the work of a rule or a tool limit.
const EARLY_DENIALS: [&str; 5] = [
    "denied by your permission settings",
    "deny rule in your permission settings",
    "for this call, so it was not run",
    "is disabled for this session",
    "is not among the tools available here",
];
const INTERRUPTION: &str = "[Request interrupted";
/// How many actions the caller's line names.
const MAX_NAMED: usize = 5;

/// A call that ended in an error without its tool having run.
#[derive(Deserialize)]
pub struct FailedCall {
    tool: String,
    #[serde(default)]
    input: Value,
    /// What the model was told.
    error: String,
}

impl FailedCall {
    /// The action in a few words, if it was denied.
    pub fn denied_action(&self) -> Option<String> {
        // Only its first line is Claude Code's own. The rest may quote the call.
        let first_line = self.error.lines().next().unwrap_or_default();
        let is_denied = if first_line.starts_with(EARLY_ERROR) {
            EARLY_DENIALS.iter().any(|words| first_line.contains(words))
        } else {
            !first_line.starts_with(INTERRUPTION)
        };
        if !is_denied {
            return None;
        }
        let action = crate::types::action(&self.tool, &self.input);
        match first_line.split_once("Denied by policy rule ") {
            Some((_, rule)) => Some(format!("{action}, by policy rule {}", one_line(rule, 200))),
            None => Some(action),
        }
    }
}

/// The one line that tells the caller of a turn's denied actions.
pub fn line_for_caller(denied: &[String]) -> Option<String> {
    let count = count_denials(denied)?;
    let named = denied[..denied.len().min(MAX_NAMED)].join("; ");
    let rest = if denied.len() > MAX_NAMED {
        "; and more"
    } else {
        ""
    };
    Some(format!("incomplete, since {count}: {named}{rest}"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_mistake_or_an_interruption_is_no_denial() {
        let plain = Some("Bash: make");
        for (error, action) in [
            ("This command requires approval", plain),
            ("The user said no.", plain),
            ("", plain),
            (
                "<tool_use_error>A plugin did not offer Bash for this call, so it was not run.\
                 </tool_use_error>",
                plain,
            ),
            (
                "Denied by policy rule `slow`: Ask me.",
                Some("Bash: make, by policy rule `slow`: Ask me."),
            ),
            (
                "<tool_use_error>Error: No such tool available: Bsah</tool_use_error>",
                None,
            ),
            (
                "<tool_use_error>String to replace not found.\n\
                 String: denied by your permission settings",
                None,
            ),
            ("[Request interrupted by user for tool use]", None),
        ] {
            let call = FailedCall {
                tool: "Bash".into(),
                input: json!({ "command": "make" }),
                error: error.into(),
            };
            assert_eq!(call.denied_action().as_deref(), action, "{error}");
        }
    }

    #[test]
    fn the_callers_line_stays_short() {
        let denied = ["a", "b", "c", "d", "e", "f"].map(String::from);
        assert_eq!(line_for_caller(&[]), None);
        assert_eq!(
            line_for_caller(&denied).unwrap(),
            "incomplete, since 6 actions were denied: a; b; c; d; e; and more"
        );
    }
}
