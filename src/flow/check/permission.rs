//! Whether a flow's check may run. A model wrote it, so it needs a rule, a sandbox or the person.

use std::path::Path;

use anyhow::Result;

use crate::claude_code;
use crate::claude_code::rules::{self, Rule};
use crate::claude_code::settings::{self, Settings};
use crate::config::Config;
use crate::flow::repository::Repository;
use crate::flow::state::Flow;
use crate::os::sandbox;
use crate::permissions::policy::Policy;
use crate::permissions::{Decision, Permissions, Ruling, Source, ToolCall, shell};

/// The permissions that the flow's check runs with, or `None` if the person has to allow it first.
pub fn permissions_for(flow: &Flow, config: &Config) -> Result<Option<Permissions>> {
    let command = flow.check_command();
    let repository = &flow.repository;
    let permissions = Permissions::from(Policy::load(&repository.project)?);
    if flow.allowed_checks.iter().any(|allowed| allowed == command) {
        tracing::info!("The check runs outside the sandbox, as the person has allowed.");
        return Ok(Some(permissions));
    }
    let baseline = ruling_without_policy(command, repository, config);
    let ruling = permissions.check(&ToolCall::command(command), &repository.worktree, baseline);
    if ruling.decision == Decision::Allow {
        return Ok(Some(permissions));
    }
    // The sandbox stands in for the person only where no rule is against the command.
    if ruling.source != Source::Default {
        return Ok(None);
    }
    if let Some(obstacle) = sandbox::obstacle() {
        tracing::info!("The check cannot run in the sandbox: {obstacle}");
        return Ok(None);
    }
    Ok(Some(Permissions {
        is_confined: true,
        ..permissions
    }))
}

/// What Claude Code's rules and `flow.allow` say of the command.
fn ruling_without_policy(
    command: &str,
    repository: &Repository,
    config: &Config,
) -> Ruling<'static> {
    let started_in = repository.started_in();
    let restrictions =
        settings::restrictions(&repository.project).chain(settings::restrictions(&started_in));
    if shell::may_run(command, &command_patterns(restrictions)) {
        // The person can allow a check that a deny rule covers, too.
        return Ruling {
            decision: Decision::Ask,
            source: Source::ClaudeRule,
        };
    }
    let mut allowed = command_patterns(trusted_allow_rules(&repository.project));
    allowed.extend_from_slice(&config.flow().allow);
    if shell::runs_only(command, &allowed) {
        Decision::Allow.into()
    } else {
        Decision::Ask.into()
    }
}

/// The allow rules in the user's settings, and in the project's if the user trusts it.
fn trusted_allow_rules(project: &Path) -> Vec<String> {
    let mut trusted = Vec::new();
    trusted.extend(
        Settings::user_path()
            .into_iter()
            .map(|path| Settings::read(&path)),
    );
    if claude_code::trusts(project) {
        trusted.extend(settings::of_project(project));
    }
    trusted
        .into_iter()
        .flat_map(|settings| settings.permissions.allow)
        .collect()
}

/// The patterns of those of Claude Code's rules that are about shell commands.
fn command_patterns(written: impl IntoIterator<Item = String>) -> Vec<String> {
    written
        .into_iter()
        .flat_map(|rule| rules::parse(&rule))
        .filter_map(Rule::into_command_pattern)
        .collect()
}
