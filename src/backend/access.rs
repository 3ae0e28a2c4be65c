//! A run's limits, which are written in Claude Code's terms, in terms that another CLI can be held to.

use std::path::{Path, PathBuf};

use indexmap::IndexSet;
use serde_json::Value;

use super::{Cause, Driver, Event, Failure, Flag, WorkerConfig};
use crate::claude_code::agents::Definition;
use crate::claude_code::rules::{self, Rule};
use crate::claude_code::settings;
use crate::config::{Backend, Config};
use crate::git;
use crate::os::files::resolve_symlinks;
use crate::permissions::policy::{Decision, Policy};
use crate::store::{Answer, AskKind};

/// The flags that relay itself applies, or that ask for nothing that another CLI lacks.
const APPLIED: [&str; 11] = [
    "--add-dir",
    "--allowedTools",
    "--append-system-prompt",
    "--dangerously-skip-permissions",
    "--disallowedTools",
    "--effort",
    "--permission-mode",
    "--strict-mcp-config",
    "--tools",
    "--verbose",
    "--worktree",
];

/// What is written under these names is later run, or taken for the user's own settings.
pub const PROTECTED: [&str; 9] = [
    ".agents",
    ".claude",
    ".codex",
    ".gemini",
    ".git",
    ".husky",
    ".mcp.json",
    ".relay",
    ".vscode",
];

const EDITING: [&str; 2] = ["Edit", "Write"];

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Permit {
    Never,
    Ask,
    Granted,
}

#[derive(Debug)]
pub struct Access {
    /// Within `folders`; see [`Self::to_edit`].
    pub edits: Permit,
    pub commands: Permit,
    pub fetching: Permit,
    /// For the user's MCP servers, and anything else.
    pub others: Permit,
    pub may_search: bool,
    /// Whether a command that is kept to `folders` may write there unasked. Nothing could check it against a rule.
    pub may_write_in_sandbox: bool,
    /// The run's own is the first.
    pub folders: Vec<PathBuf>,
    /// Globs.
    pub unreadable: Vec<String>,
    /// Patterns.
    pub denied_commands: Vec<String>,
    pub policy: Policy,
    guarded: Vec<(String, Permit)>,
    /// How it is held tighter than its mode says, for the caller.
    pub note: Option<String>,
}

impl Access {
    pub fn of(backend: Backend, launch: &WorkerConfig, config: &Config) -> Result<Self, Failure> {
        let unfit = |what: String| {
            Cause::Unfit.because(format!("cannot {what}; leave that out, or use `claude`"))
        };
        if let Some(flag) = launch
            .flags
            .iter()
            .find(|flag| !APPLIED.contains(&&*flag.name))
        {
            return Err(unfit(format!("apply `{}`", flag.name)));
        }
        let definition = launch.definition();
        let field = |name| {
            definition
                .as_ref()
                .and_then(|it: &Definition| it.field(name))
        };
        let named = |flag: &str| -> Vec<Rule> {
            let values = launch
                .flags
                .iter()
                .filter(|it| it.name == flag)
                .flat_map(|it| &it.values);
            values.flat_map(|value| rules::parse(value)).collect()
        };
        let mut denied = [
            named("--disallowedTools"),
            rules::parse(field("disallowedTools").unwrap_or("")),
        ]
        .concat();
        if matches!(launch.agent_type.as_deref(), Some("Explore" | "Plan")) && definition.is_none()
        {
            denied.extend(rules::parse("Edit"));
        }
        let by_policy = |decision| {
            launch
                .policy
                .in_claudes_terms(decision)
                .iter()
                .flat_map(|it| rules::parse(it))
                .collect()
        };
        let (mut asked, mut has_guards): (Vec<_>, _) =
            (by_policy(Decision::Escalate), field("hooks").is_some());
        denied.append(&mut by_policy(Decision::Deny));
        if launch.is_for_claude && !config.backend(backend).ignore_claude_rules {
            for settings in settings::all(&launch.cwd) {
                has_guards |= settings.guards_tools();
                denied.extend(
                    settings
                        .permissions
                        .deny
                        .iter()
                        .flat_map(|rule| rules::parse(rule)),
                );
                asked.extend(
                    settings
                        .permissions
                        .ask
                        .iter()
                        .flat_map(|rule| rules::parse(rule)),
                );
            }
        }
        let only = [
            launch.flags.get("--tools").map(|_| named("--tools")),
            field("tools").map(rules::parse),
        ];
        let has = |tool: &str| {
            let is_listed = |list: &Vec<Rule>| {
                list.iter()
                    .any(|it| it.is_for(tool) || it.tool == "default")
            };
            only.iter().flatten().all(is_listed)
                && launch.tools.as_ref().is_none_or(|tools| tools.allows(tool))
                && !denied.iter().any(|rule| rule.is_whole(tool))
        };
        if !has("Read") {
            return Err(unfit("be kept from reading files".into()));
        }

        let is_unbounded = launch.flags.get("--dangerously-skip-permissions").is_some();
        let (mode, allowed) = (
            if is_unbounded {
                "bypassPermissions"
            } else {
                launch.mode()
            },
            named("--allowedTools"),
        );
        let unless_granted = if matches!(mode, "plan" | "dontAsk") {
            Permit::Never
        } else {
            Permit::Ask
        };
        let permit = |tools: &[&str], is_granted_by_mode: bool| {
            let is_allowed = tools
                .iter()
                .any(|tool| allowed.iter().any(|rule| rule.is_whole(tool)));
            match tools.iter().any(|tool| has(tool))
                && !denied.iter().any(|rule| rule.is_whole(tools[0]))
            {
                false => Permit::Never,
                _ if mode == "bypassPermissions"
                    || is_granted_by_mode
                    || is_allowed && mode != "plan" =>
                {
                    Permit::Granted
                }
                _ => unless_granted,
            }
        };
        let has_tool_list = launch.tools.is_some() || only.iter().any(Option::is_some);
        let is_strict = has_tool_list || launch.flags.get("--strict-mcp-config").is_some();
        let folder = launch.folder();
        let more = launch
            .flags
            .iter()
            .filter(|it| it.name == "--add-dir")
            .flat_map(|it: &Flag| &it.values);
        // A rule about the project holds in each of its checkouts, from whichever folder the run began.
        let anchors = IndexSet::from([
            git::project_of(&launch.cwd),
            launch.cwd.clone(),
            folder.to_owned(),
        ]);
        let globs = |rules: &[Rule], tools: &[&str]| -> Vec<String> {
            rules
                .iter()
                .filter(|rule| tools.iter().any(|tool| rule.is_for(tool)))
                .flat_map(|rule| anchors.iter().flat_map(|it| rule.globs(it)))
                .collect()
        };
        let mut access = Self {
            edits: permit(&EDITING, mode == "acceptEdits"),
            commands: permit(&["Bash"], false),
            fetching: permit(&["WebFetch"], false),
            others: if is_strict {
                Permit::Never
            } else {
                permit(&["mcp"], false)
            },
            may_search: has("WebSearch"),
            may_write_in_sandbox: false,
            folders: [folder.to_owned()]
                .into_iter()
                .chain(more.map(|it| resolve_symlinks(&folder.join(it))))
                .collect(),
            unreadable: [globs(&denied, &["Read"]), globs(&asked, &["Read"])].concat(),
            denied_commands: denied
                .iter()
                .cloned()
                .filter_map(Rule::into_command_pattern)
                .collect(),
            guarded: [(&denied, Permit::Never), (&asked, unless_granted)]
                .into_iter()
                .flat_map(|(rules, permit)| {
                    globs(rules, &EDITING)
                        .into_iter()
                        .map(move |glob| (glob, permit))
                })
                .collect(),
            policy: launch.policy.clone(),
            note: None,
        };
        access.may_write_in_sandbox = access.edits == Permit::Granted && has("Bash");

        let is_ruled =
            |tool| has_guards || denied.iter().chain(&asked).any(|rule| rule.is_for(tool));
        let before = (
            access.edits,
            access.commands,
            access.may_write_in_sandbox && backend == Backend::Codex,
        );
        for (permit, is_ruled) in [
            (&mut access.edits, has_guards),
            (&mut access.commands, is_ruled("Bash")),
            (&mut access.fetching, is_ruled("WebFetch")),
        ] {
            *permit = if is_ruled {
                unless_granted.min(*permit)
            } else {
                *permit
            };
        }
        access.may_write_in_sandbox &= !is_ruled("Bash") && access.guarded.is_empty();
        if before
            != (
                access.edits,
                access.commands,
                access.may_write_in_sandbox && backend == Backend::Codex,
            )
        {
            access.note = Some(format!(
                "{backend} cannot apply all of your rules and hooks by itself, so what they may cover needs permission; \
                 to leave out Claude Code's, set `backends.{backend}.ignore_claude_rules`"
            ));
        }
        if launch.is_confined && backend == Backend::Codex && access.may_write_in_sandbox {
            access.commands = Permit::Never;
        } else if launch.is_confined && backend == Backend::Gemini {
            access.note.get_or_insert_with(|| {
                "gemini has no sandbox here, so its shell commands become asks".into()
            });
        }
        Ok(access)
    }

    /// Answers a request to use a tool, or has it asked for.
    pub fn decide(
        &self,
        driver: &impl Driver,
        request: Value,
        permit: Permit,
        tool: String,
        mut input: Value,
    ) -> Vec<Event> {
        input
            .as_object_mut()
            .into_iter()
            .for_each(|fields| fields.retain(|_, value| !value.is_null()));
        let answered = |answer| Event::Send(driver.answer(&request, &answer));
        let refused = |by: String| {
            vec![
                answered(Answer::Deny {
                    reason: String::new(),
                }),
                Event::Denied(crate::types::action(&tool, &input) + &by),
            ]
        };
        match (permit, self.policy.decide(&tool, &input, &self.folders[0])) {
            (_, Some(rule)) if rule.decision == Decision::Deny => {
                refused(format!(", by {}", rule.describe()))
            }
            (Permit::Never, _) => refused(String::new()),
            (Permit::Granted, rule) if rule.is_none_or(|it| it.decision == Decision::Allow) => {
                vec![answered(Answer::Allow)]
            }
            _ => vec![Event::Asks {
                request,
                subject: AskKind::Permission { tool, input },
            }],
        }
    }

    pub fn to_edit(&self, path: &Path) -> Permit {
        let (written, path) = (
            self.folders[0].join(path),
            resolve_symlinks(&self.folders[0].join(path)),
        );
        let is_plain = |inner: &Path| {
            !inner
                .iter()
                .any(|part| PROTECTED.iter().any(|it| part.eq_ignore_ascii_case(it)))
        };
        let is_within = self.folders.iter().any(|folder| {
            path.strip_prefix(resolve_symlinks(folder))
                .is_ok_and(is_plain)
        });
        let matches = |glob: &str| [&*path, &written].into_iter().any(rules::matcher([glob]));
        let unreadable = self.unreadable.iter().map(|glob| (glob, Permit::Never));
        let rules = self
            .guarded
            .iter()
            .map(|(glob, permit)| (glob, *permit))
            .chain(unreadable);
        // Whoever may run any command could write anywhere.
        let beyond = if self.commands == Permit::Never {
            Permit::Never
        } else {
            self.commands
        };
        let by_place = if is_within {
            self.edits
        } else {
            self.edits.min(beyond)
        };
        rules
            .filter(|(glob, _)| matches(glob))
            .map(|(_, permit)| permit)
            .fold(by_place, Permit::min)
    }

    /// Whether a sandbox gives it all that it may have, so that there is nothing to ask for.
    pub fn is_settled(&self) -> bool {
        self.commands == Permit::Never && (self.edits == Permit::Never || self.may_write_in_sandbox)
    }
}

pub fn cannot_hide(backend: Backend, glob: &str) -> Failure {
    Cause::Unfit.because(format!(
        "cannot be kept from reading {glob}, as a rule asks; use another model, or for a rule in Claude Code's \
         settings, set `backends.{backend}.ignore_claude_rules`"
    ))
}

#[cfg(test)]
pub(super) mod tests {
    use super::Permit::{Ask, Granted, Never};
    use super::*;
    use crate::config::tests::parse;

    pub fn access(folder: &Path, flags: &str) -> Result<Access, Failure> {
        let mut launch = WorkerConfig {
            cwd: folder.to_owned(),
            ..WorkerConfig::default()
        };
        for word in shlex::split(flags).unwrap() {
            let (name, value) = word
                .split_once('=')
                .map_or((&*word, None), |(name, value)| (name, Some(value)));
            launch.flags.push(Flag::new(name, value));
        }
        Access::of(Backend::Codex, &launch, &parse("").unwrap())
    }

    #[test]
    fn modes_and_tool_limits_become_permits() {
        for (flags, edits, commands, may_write_in_sandbox) in [
            ("", Ask, Ask, false),
            (
                "--permission-mode=plan --allowedTools=Edit",
                Never,
                Never,
                false,
            ),
            ("--permission-mode=dontAsk", Never, Never, false),
            (
                "--permission-mode=dontAsk --allowedTools=Edit,Write",
                Granted,
                Never,
                true,
            ),
            ("--permission-mode=acceptEdits", Granted, Ask, true),
            (
                "--permission-mode=acceptEdits --tools=Read,Edit",
                Granted,
                Never,
                false,
            ),
            (
                "--permission-mode=acceptEdits --tools=Read,Bash",
                Never,
                Ask,
                false,
            ),
            (
                "--permission-mode=acceptEdits --disallowedTools=Edit",
                Never,
                Ask,
                false,
            ),
            (
                "--permission-mode=acceptEdits '--disallowedTools=Bash(git push *)'",
                Granted,
                Ask,
                false,
            ),
            (
                "--permission-mode=acceptEdits --disallowedTools=Edit(./src/**)",
                Granted,
                Ask,
                false,
            ),
            ("'--allowedTools=Bash(cargo test *)'", Ask, Ask, false),
            ("--dangerously-skip-permissions", Granted, Granted, true),
            (
                "--dangerously-skip-permissions --tools=Read,Glob,Grep",
                Never,
                Never,
                false,
            ),
            (
                "--dangerously-skip-permissions '--disallowedTools=Bash(rm *)'",
                Granted,
                Ask,
                false,
            ),
        ] {
            let it = access(Path::new("/p"), flags).unwrap();
            assert_eq!(
                (it.edits, it.commands, it.may_write_in_sandbox),
                (edits, commands, may_write_in_sandbox),
                "{flags}"
            );
        }
    }

    #[test]
    fn a_limit_that_cannot_be_kept_is_refused() {
        for (flags, why) in [
            ("--max-turns=3", "`--max-turns`"),
            ("--tools=WebFetch", "reading"),
            ("--tools=", "reading"),
        ] {
            assert!(
                access(Path::new("/p"), flags)
                    .unwrap_err()
                    .message
                    .contains(why),
                "{flags}"
            );
        }
    }

    #[test]
    fn leave_to_edit_ends_at_the_folder_its_settings_and_the_users_rules() {
        let root = tempfile::tempdir().unwrap();
        let folder = root.path().canonicalize().unwrap().join("project");
        std::fs::create_dir(&folder).unwrap();
        std::os::unix::fs::symlink(root.path(), folder.join("up")).unwrap();
        std::os::unix::fs::symlink(root.path().join("absent"), folder.join("dangling")).unwrap();
        let access = access(
            &folder,
            "--permission-mode=acceptEdits --disallowedTools=Edit(*.lock),Read(/keys)",
        )
        .unwrap();
        for (path, permit) in [
            ("new/deep/file.rs", Granted),
            ("up/project/file.rs", Granted),
            ("../file.rs", Ask),
            ("absent/../../file.rs", Ask),
            ("up/file.rs", Ask),
            ("dangling", Ask),
            (".git/hooks/pre-commit", Ask),
            ("sub/.Claude/settings.json", Ask),
            ("sub/Cargo.lock", Never),
            ("keys/id", Never),
        ] {
            assert_eq!(access.to_edit(Path::new(path)), permit, "{path}");
        }
    }
}
