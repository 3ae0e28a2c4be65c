//! Choosing the target: the one agent or model that implements, in the place of the usual chains.

use regex_lite::Regex;

use super::defaults;
use crate::config::{Backend, NATIVE};
use crate::error::UserError;

/// The agent or model that is to implement.
#[derive(Debug, PartialEq)]
pub struct Target {
    pub name: String,
    /// Whether the user named it for this flow. Nobody else may then take its place.
    pub is_named: bool,
}

impl Target {
    /// The flag, else the user's words, else the config, else the other agent.
    pub fn choose(
        flag: Option<&str>,
        goal: &str,
        configured: Option<&str>,
        host: Option<Backend>,
        notes: &mut Vec<String>,
    ) -> Result<Self, UserError> {
        if let Some(name) = flag.map(str::to_owned).or_else(|| named_in(goal)) {
            return Self::from_name(&name, true, host);
        }
        let is_host = |name: &str| host.is_some_and(|host| name.eq_ignore_ascii_case(host.name()));
        let name = match configured {
            // A project's config is shared by people who work in either CLI.
            Some(name) if is_host(name) => {
                notes.push(format!(
                    "`flow.relay` names {name}, which is the host here, so the other agent \
                     implements"
                ));
                "other"
            }
            Some(name) => name,
            None => "other",
        };
        Self::from_name(name, false, host)
    }

    fn from_name(name: &str, is_named: bool, host: Option<Backend>) -> Result<Self, UserError> {
        Ok(match name.to_lowercase().as_str() {
            "other" | "auto" => {
                let other = host.and_then(defaults::other_agent);
                let other = other.ok_or_else(|| needs_host(&format!("`{name}`")))?;
                Self {
                    name: other.to_string(),
                    is_named: false,
                }
            }
            "none" => Self {
                name: NATIVE.into(),
                is_named: true,
            },
            _ => Self {
                name: name.into(),
                is_named,
            },
        })
    }
}

/// The error for a setting that has no meaning without a host.
pub fn needs_host(setting: &str) -> UserError {
    let problem = format!("{setting} needs a Claude Code or Codex session as the host");
    UserError::new(problem).hint("run it from one, or name the models, as in `--relay=codex`")
}

/// The one agent that the goal asks to do the work, as in "have Codex implement it".
pub fn named_in(goal: &str) -> Option<String> {
    let agents = Backend::ALL.map(Backend::name).join("|");
    let pattern = [
        r"(?i)(?<negation>n't |not |never )?\b(?:have|let|ask|get|use) ",
        &format!("(?<agent>{agents})(?: code| cli)? "),
        r"(?:to )?(?:implement|build|write|fix|do)\b",
    ];
    let request = Regex::new(&pattern.concat()).expect("the pattern is valid");
    let mut names = request
        .captures_iter(goal)
        .filter(|found| found.name("negation").is_none())
        .map(|found| found["agent"].to_lowercase());
    let first = names.next()?;
    names.all(|name| name == first).then_some(first)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Backend::{Claude, Codex, Gemini};

    const NAMES_GEMINI: &str = "Have Gemini implement the plan";

    fn choose(flag: Option<&str>, goal: &str, configured: Option<&str>, host: Backend) -> Target {
        Target::choose(flag, goal, configured, Some(host), &mut Vec::new()).unwrap()
    }

    fn named(name: &str) -> Target {
        Target {
            name: name.into(),
            is_named: true,
        }
    }

    fn automatic(name: &str) -> Target {
        Target {
            name: name.into(),
            is_named: false,
        }
    }

    #[test]
    fn the_flag_beats_the_words_which_beat_the_config() {
        for (flag, goal, configured, expected) in [
            (Some("cheap"), NAMES_GEMINI, Some("codex"), named("cheap")),
            (Some("auto"), NAMES_GEMINI, None, automatic("codex")),
            (None, NAMES_GEMINI, Some("cheap"), named("gemini")),
            (None, "Add Codex support", Some("cheap"), automatic("cheap")),
        ] {
            assert_eq!(choose(flag, goal, configured, Claude), expected);
        }
    }

    #[test]
    fn a_goal_that_forbids_an_agent_or_asks_for_two_names_none() {
        let forbids = "Don't let Gemini do it";
        assert_eq!(choose(None, forbids, None, Claude), automatic("codex"));
        let asks_for_two = "Have Gemini fix a, and let Codex fix b";
        assert_eq!(choose(None, asks_for_two, None, Codex), automatic("claude"));
    }

    #[test]
    fn a_config_that_names_the_host_means_the_other_agent() {
        assert_eq!(
            choose(None, "Go", Some("codex"), Codex),
            automatic("claude")
        );
    }

    #[test]
    fn only_claude_and_codex_have_an_other_agent() {
        for (flag, host) in [(None, Some(Gemini)), (Some("other"), None)] {
            let target = Target::choose(flag, "Go", None, host, &mut Vec::new());
            assert!(target.is_err(), "{host:?}");
        }
    }
}
