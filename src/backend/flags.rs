//! Reading a caller's `claude` flags into permissions and options. This is done once for each run.

use serde::{Deserialize, Serialize};

use crate::claude_code::rules;
use crate::error::UserError;
use crate::permissions::{Flag, PermissionMode, Permissions};

/// Flags that are about one run's task, which the runs under it do not take on.
const ABOUT_THE_TASK: [&str; 3] = ["--json-schema", "--name", "--system-prompt"];

/// What a caller's flags ask for.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct RunFlags {
    pub permissions: Permissions,
    pub options: WorkerOptions,
}

/// The settings of a worker that grant nothing.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct WorkerOptions {
    /// From `--worktree`.
    pub worktree: Option<Worktree>,
    /// From `--effort`.
    pub effort: Option<String>,
    /// From `--append-system-prompt`.
    pub extra_instructions: Option<String>,
    /// Flags that only `claude` understands.
    pub claude_flags: Vec<Flag>,
}

/// The worktree that a run asks for.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Worktree {
    /// relay names it when the run starts.
    Unnamed,
    Named(String),
}

impl RunFlags {
    pub fn parse(flags: Vec<Flag>) -> Result<Self, UserError> {
        let mut permissions = Permissions::default();
        let mut options = WorkerOptions::default();
        let mut skips_permissions = false;
        for flag in flags {
            let value = flag.values.first().cloned();
            match flag.name.as_str() {
                "--permission-mode" => {
                    permissions.mode = value.as_deref().map(PermissionMode::named).transpose()?;
                }
                "--dangerously-skip-permissions" => skips_permissions = true,
                "--tools" => {
                    let names = rules::parse_all(&flag.values).map(|rule| rule.to_string());
                    permissions
                        .built_in_tools
                        .get_or_insert_default()
                        .extend(names);
                }
                "--allowedTools" => {
                    let rules = rules::parse_all(&flag.values);
                    permissions.allowed.get_or_insert_default().extend(rules);
                }
                "--disallowedTools" => permissions.denied.extend(rules::parse_all(&flag.values)),
                "--add-dir" => permissions.extra_folders.extend(flag.values),
                "--strict-mcp-config" => permissions.is_without_mcp_servers = true,
                "--settings" => permissions.settings = value,
                "--worktree" => {
                    options.worktree = Some(value.map_or(Worktree::Unnamed, Worktree::Named));
                }
                "--effort" => options.effort = value,
                "--append-system-prompt" => options.extra_instructions = value,
                // `claude` is always given this one.
                "--verbose" => {}
                _ if flag.is_harmless() => options.claude_flags.push(flag),
                _ => permissions.claude_flags.push(flag),
            }
        }
        // As in `claude`, this flag wins over any mode.
        if skips_permissions {
            permissions.mode = Some(PermissionMode::BypassPermissions);
        }
        Ok(Self {
            permissions,
            options,
        })
    }
}

impl WorkerOptions {
    /// The options of a session's next run: what `newer` sets takes the place of what it had.
    #[must_use]
    pub fn continued_with(mut self, newer: Self) -> Self {
        Flag::replace_namesakes(&mut self.claude_flags, newer.claude_flags);
        Self {
            worktree: newer.worktree.or(self.worktree),
            effort: newer.effort.or(self.effort),
            extra_instructions: newer.extra_instructions.or(self.extra_instructions),
            claude_flags: self.claude_flags,
        }
    }

    /// The options of a run that `parent`'s worker starts. The parent's win, but for those that are
    /// about its own task.
    #[must_use]
    pub fn under(self, parent: &Self) -> Self {
        let mut inherited = Self {
            effort: parent.effort.clone(),
            claude_flags: parent.claude_flags.clone(),
            ..Self::default()
        };
        inherited
            .claude_flags
            .retain(|flag| !ABOUT_THE_TASK.contains(&flag.name.as_str()));
        self.continued_with(inherited)
    }

    pub fn worktree_name(&self) -> Option<&str> {
        match self.worktree.as_ref()? {
            Worktree::Unnamed => None,
            Worktree::Named(name) => Some(name),
        }
    }

    /// Rewrites each text that the caller typed.
    pub fn rewrite_texts(&mut self, rewrite: &impl Fn(&str) -> String) {
        if let Some(Worktree::Named(name)) = &mut self.worktree {
            *name = rewrite(name);
        }
        let values = self
            .claude_flags
            .iter_mut()
            .flat_map(|flag| &mut flag.values);
        for text in values
            .chain(&mut self.effort)
            .chain(&mut self.extra_instructions)
        {
            *text = rewrite(text);
        }
    }
}

#[cfg(test)]
pub mod tests {
    use super::*;

    /// Reads flags that are written as `--name` or `--name=value`.
    pub fn parse(line: &str) -> RunFlags {
        let flag = |word: String| match word.split_once('=') {
            Some((name, value)) => Flag::new(name, [value]),
            None => Flag::new(&word, [""; 0]),
        };
        RunFlags::parse(shlex::split(line).unwrap().into_iter().map(flag).collect()).unwrap()
    }

    #[test]
    fn only_flags_that_grant_something_widen() {
        for (line, widens) in [
            ("--tools=Bash,Write", false),
            ("-w=name", false),
            ("--permission-mode=plan", false),
            ("--permission-mode=manual", false),
            ("'--allowed-tools=Read, Glob,Grep'", false),
            ("--allowedTools=Read,Bash", true),
            ("--allowedTools=Read(//**)", true),
            ("--permission-mode=acceptEdits", true),
            ("--permission-mode=auto", true),
            (
                "--dangerously-skip-permissions --permission-mode=plan",
                true,
            ),
            ("--add-dir=..", true),
            ("--settings={}", true),
            ("--invented-next-year=", true),
        ] {
            let mut permissions = parse(line).permissions;
            permissions.confine_reading();
            assert_eq!(permissions.widening().is_some(), widens, "{line}");
        }
    }

    #[test]
    fn reading_is_confined_beside_other_rules_too() {
        let mut permissions = parse("--allowedTools=Read --allowedTools=Bash(ls)").permissions;
        permissions.confine_reading();
        assert_eq!(
            permissions,
            parse("--allowedTools=Read(./**),Bash(ls)").permissions
        );
    }

    #[test]
    fn an_empty_list_takes_back_what_a_session_was_allowed() {
        let next = |line| {
            parse("--allowedTools=Bash")
                .permissions
                .continued_with(parse(line).permissions)
        };
        assert_eq!(next("").allowed(), rules::parse("Bash"));
        assert_eq!(next("--allowedTools=").allowed(), []);
    }

    #[test]
    fn a_mistyped_mode_is_refused_with_the_right_names() {
        let error = RunFlags::parse(vec![Flag::new("--permission-mode", ["dontask"])]).unwrap_err();
        assert!(
            error.to_string().contains("plan, dontAsk, default"),
            "{error}"
        );
    }
}
