//! Holding a CLI other than `claude` to a run's permissions.

use serde_json::Value;

use super::{Cause, Denial, Driver, Event, Failure, WorkerConfig};
use crate::config::{Backend, Config};
use crate::permissions::policy::Rule;
use crate::permissions::{Access, AgentLimits, Decision, ToolCall, Workplace};
use crate::store::{Answer, AskKind};
use crate::types::action;

/// Works out what the run may do on this CLI. Fails if it has a limit that the CLI cannot keep.
pub fn of(backend: Backend, worker: &WorkerConfig, config: &Config) -> Result<Access, Failure> {
    let unfit = |what: &str| {
        Failure::new(
            Cause::Unfit,
            format!("cannot {what}; leave that out, or use `claude`"),
        )
    };
    if let Some(flag) = worker.flag_for_claude_only() {
        return Err(unfit(&format!("apply `{flag}`")));
    }
    let mut permissions = worker.permissions.clone();
    permissions.obeys_claude_settings &= !config.backend(backend).ignore_claude_rules;
    let place = Workplace {
        cwd: &worker.cwd,
        folder: worker.folder(),
        agent: worker
            .agent_type
            .as_deref()
            .map_or_default(|name| AgentLimits::of(name, worker.definition().as_ref())),
    };
    let mut access = Access::of(&permissions, &place);
    if !access.may_read {
        return Err(unfit("be kept from reading files"));
    }

    let has_sandbox = backend.capabilities().has_sandbox;
    if access.rules_tightened_tools || has_sandbox && access.rules_closed_sandbox {
        access.note = Some(format!(
            "{backend} cannot apply all of your rules and hooks by itself, so what they may cover \
             needs permission; to leave out Claude Code's, set \
             `backends.{backend}.ignore_claude_rules`"
        ));
    }
    if permissions.is_confined {
        if !has_sandbox {
            access.note.get_or_insert_with(|| {
                format!("{backend} has no sandbox here, so its shell commands become asks")
            });
        } else if access.may_write_in_sandbox {
            access.commands = Decision::Deny;
        }
    }
    Ok(access)
}

/// A tool call for which a CLI asks permission, in Claude Code's terms.
pub struct PermissionRequest {
    pub tool: String,
    pub input: Value,
    /// The access's decision for this kind of action.
    pub by_kind: Decision,
}

/// Answers a CLI's request for permission, or makes an ask of it. `request` is what the driver
/// needs to answer.
pub fn decide(
    access: &Access,
    driver: &impl Driver,
    request: Value,
    call: PermissionRequest,
) -> Vec<Event> {
    let PermissionRequest {
        tool,
        mut input,
        by_kind,
    } = call;
    if let Some(fields) = input.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    let ruling = access.check(&ToolCall::new(&tool, &input), by_kind);
    match ruling.decision {
        Decision::Deny => {
            let denial = Denial {
                action: action(&tool, &input),
                rule: ruling.policy_rule().map(Rule::describe),
            };
            let answer = Answer::Deny {
                reason: String::new(),
            };
            vec![
                Event::Send(driver.answer(&request, &answer)),
                Event::Denied(denial),
            ]
        }
        Decision::Allow if by_kind == Decision::Allow => {
            vec![Event::Send(driver.answer(&request, &Answer::Allow))]
        }
        // What the policy allows is an ask too, so that the record shows the rule that answered it.
        Decision::Allow | Decision::Ask => vec![Event::Asks {
            request,
            subject: AskKind::Permission { tool, input },
        }],
    }
}

/// The failure of a CLI that cannot be kept from reading the files that fit `glob`.
pub fn cannot_hide(backend: Backend, glob: &str) -> Failure {
    Failure::new(
        Cause::Unfit,
        format!(
            "cannot be kept from reading {glob}, as a rule asks; use another model, or for a rule \
         in Claude Code's settings, set `backends.{backend}.ignore_claude_rules`"
        ),
    )
}

#[cfg(test)]
pub(super) mod tests {
    use std::path::Path;

    use super::*;
    use crate::config::tests::parse;
    use crate::permissions::Decision::{Allow, Ask, Deny};

    pub fn access(folder: &Path, flags: &str) -> Result<Access, Failure> {
        let flags = crate::backend::flags::tests::parse(flags);
        let worker = WorkerConfig {
            cwd: folder.to_owned(),
            permissions: flags.permissions,
            options: flags.options,
            ..WorkerConfig::default()
        };
        of(Backend::Codex, &worker, &parse("").unwrap())
    }

    #[test]
    fn modes_and_tool_limits_become_decisions() {
        for (flags, edits, commands, may_write_in_sandbox) in [
            ("", Ask, Ask, false),
            (
                "--permission-mode=plan --allowedTools=Edit",
                Deny,
                Deny,
                false,
            ),
            ("--permission-mode=dontAsk", Deny, Deny, false),
            (
                "--permission-mode=dontAsk --allowedTools=Edit,Write",
                Allow,
                Deny,
                true,
            ),
            ("--permission-mode=acceptEdits", Allow, Ask, true),
            (
                "--permission-mode=acceptEdits --tools=Read,Edit",
                Allow,
                Deny,
                false,
            ),
            (
                "--permission-mode=acceptEdits --tools=Read,Bash",
                Deny,
                Ask,
                false,
            ),
            (
                "--permission-mode=acceptEdits --disallowedTools=Edit",
                Deny,
                Ask,
                false,
            ),
            (
                "--permission-mode=acceptEdits '--disallowedTools=Bash(git push *)'",
                Allow,
                Ask,
                false,
            ),
            (
                "--permission-mode=acceptEdits --disallowedTools=Edit(./src/**)",
                Allow,
                Ask,
                false,
            ),
            ("'--allowedTools=Bash(cargo test *)'", Ask, Ask, false),
            ("--dangerously-skip-permissions", Allow, Allow, true),
            (
                "--dangerously-skip-permissions --tools=Read,Glob,Grep",
                Deny,
                Deny,
                false,
            ),
            (
                "--dangerously-skip-permissions '--disallowedTools=Bash(rm *)'",
                Allow,
                Ask,
                false,
            ),
        ] {
            let access = access(Path::new("/p"), flags).unwrap();
            assert_eq!(
                (access.edits, access.commands, access.may_write_in_sandbox),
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
    fn permission_to_edit_ends_at_the_folder_its_settings_and_the_users_rules() {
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
        for (path, decision) in [
            ("new/deep/file.rs", Allow),
            ("up/project/file.rs", Allow),
            ("../file.rs", Ask),
            ("absent/../../file.rs", Ask),
            ("up/file.rs", Ask),
            ("dangling", Ask),
            (".git/hooks/pre-commit", Ask),
            ("sub/.Claude/settings.json", Ask),
            ("sub/Cargo.lock", Deny),
            ("keys/id", Deny),
        ] {
            assert_eq!(access.to_edit(Path::new(path)), decision, "{path}");
        }
    }
}
