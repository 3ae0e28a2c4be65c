//! Running the plan's verification command. A model wrote it, so it needs a rule, a sandbox or the person.

use std::fmt;
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::repository::Repository;
use super::state::Flow;
use crate::claude_code::rules::{self, Rule};
use crate::claude_code::settings::{self, Settings};
use crate::config::Config;
use crate::policy::{Decision, Policy};
use crate::sandbox::View;
use crate::{backend, claude_code, environment, process, sandbox, secrets, shell};

/// In bytes, from its end.
const OUTPUT_KEPT: u64 = 6_000;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Verification {
    pub command: String,
    /// What it was run on.
    pub commit: String,
    pub has_passed: bool,
    /// Follows the command, as in "exited with 1".
    pub outcome: String,
    pub output: String,
}

impl fmt::Display for Verification {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` {}.\n{}", self.command, self.outcome, self.output)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Leave {
    Granted,
    InSandbox,
    None,
}

impl Flow {
    pub fn command(&self) -> &str {
        self.plan.as_ref().map_or("", |plan| plan.verification.trim())
    }

    pub fn leave_to_verify(&self, config: &Config, policy: &Policy) -> Leave {
        let (command, project) = (self.command(), &self.repository.project);
        if self.allowed.iter().any(|allowed| allowed == command) {
            return Leave::Granted;
        }
        let for_bash = |written: Vec<String>| -> Vec<String> {
            written.iter().flat_map(|rule| rules::parse(rule)).filter_map(Rule::into_command_pattern).collect()
        };
        let restricted = for_bash(
            settings::all(project).flat_map(|it| [it.permissions.deny, it.permissions.ask].concat()).collect(),
        );
        let rule = policy.decide("Bash", &json!({ "command": command }), &self.repository.worktree);
        if shell::may_run(command, &restricted) || rule.is_some_and(|rule| rule.decision != Decision::Allow) {
            return Leave::None;
        }
        let users = Settings::user_path().into_iter().map(|path| Settings::read(&path));
        let trusted = users.chain(settings::of_project(project).filter(|_| claude_code::trusts(project)));
        let allowed =
            [for_bash(trusted.flat_map(|it| it.permissions.allow).collect()), config.flow().allow.clone()].concat();
        match rule.is_some() || shell::runs_only(command, &allowed) {
            true => Leave::Granted,
            false if sandbox::obstacle().is_none() => Leave::InSandbox,
            false => Leave::None,
        }
    }

    /// Keys, and each file or folder that a rule on reading names outright. The user's checkout is covered anyway.
    fn unreadable(&self, config: &Config) -> Result<Vec<PathBuf>> {
        let project = &self.repository.project;
        let by_policy = Policy::load(project)?.in_claudes_terms(Decision::Deny);
        let globs = rules::on_reading(settings::restrictions(project).chain(by_policy), project);
        let named = globs.iter().filter_map(|glob| std::fs::canonicalize(glob.trim_end_matches("/**")).ok());
        let mut all: Vec<_> = backend::private_files(config).into_iter().chain(named).collect();
        all.sort();
        all.dedup_by(|inner, outer| inner.starts_with(outer));
        Ok(all)
    }

    pub async fn verify(&self, is_in_sandbox: bool, config: &Config) -> Result<Verification> {
        let Repository { worktree, checkout, git_folder, .. } = &self.repository;
        let (dependencies, mut pointer) = (self.repository.dependencies(), tempfile::NamedTempFile::new()?);
        write!(pointer, "gitdir: {}/worktrees/{}", sandbox::GIT, self.id)?;
        let view = View { worktree, checkout, dependencies: &dependencies, git: (git_folder, pointer.path()) };
        let has_own_packages = !dependencies.is_empty() || environment::text("VIRTUAL_ENV").is_some();
        let (mut command, how) = match has_own_packages {
            _ if is_in_sandbox => (view.confined(&self.unreadable(config)?), " in a sandbox with no network"),
            true if sandbox::obstacle().is_none() => (view.open(), ""),
            true => {
                (Command::new("env"), ", where your installed packages may be missing, or lead to your own checkout")
            }
            false => (Command::new("env"), ""),
        };
        let mut log = tempfile::tempfile()?;
        command.args(["sh", "-c", self.command()]).current_dir(worktree);
        command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log.try_clone()?);
        backend::withhold_all(&mut command, config);
        let status = process::run_to_end(command, self.horizon).await?;

        let (mut output, length) = (Vec::new(), log.metadata()?.len());
        // More than is kept, so that a key is whole when it is masked.
        log.seek(SeekFrom::Start(length.saturating_sub(2 * OUTPUT_KEPT)))?;
        log.read_to_end(&mut output)?;
        let output = secrets::mask_for(config, checkout)?.hidden(&String::from_utf8_lossy(&output));
        let output =
            output[output.ceil_char_boundary(output.len().saturating_sub(OUTPUT_KEPT as usize))..].trim().to_owned();
        let outcome = match status.map(|status| status.code().ok_or(status)) {
            Some(Ok(0)) => "passed".into(),
            Some(Ok(code)) => format!("exited with {code}"),
            Some(Err(status)) => format!("was killed ({status})"),
            None => format!("took over {}", humantime::format_duration(self.horizon)),
        };
        let (outcome, commit) = (outcome + how, self.repository.head()?);
        Ok(Verification {
            command: self.command().into(),
            has_passed: status.is_some_and(|it| it.success()),
            commit,
            outcome,
            output,
        })
    }
}
