//! Running the plan's verification command. A model wrote it, so it needs a rule, a sandbox or the person.

use std::fmt;
use std::io::{Read, Seek, SeekFrom};
use std::process::{Command, Stdio};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::state::Flow;
use crate::claude_code::rules::{self, Rule};
use crate::claude_code::settings::{self, Settings};
use crate::config::Config;
use crate::{backend, claude_code, gateway, process, sandbox, shell};

/// In bytes, from its end.
const OUTPUT_KEPT: u64 = 6_000;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Verification {
    pub command: String,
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

    pub fn leave_to_verify(&self, config: &Config) -> Leave {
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
        if shell::may_run(command, &restricted) {
            return Leave::None;
        }
        let users = Settings::user_path().into_iter().map(|path| Settings::read(&path));
        let trusted = users.chain(settings::of_project(project).filter(|_| claude_code::trusts(project)));
        let allowed =
            [for_bash(trusted.flat_map(|it| it.permissions.allow).collect()), config.flow(None).allow].concat();
        match shell::runs_only(command, &allowed) {
            true => Leave::Granted,
            false if sandbox::obstacle().is_none() => Leave::InSandbox,
            false => Leave::None,
        }
    }

    pub async fn verify(&self, is_in_sandbox: bool, config: &Config) -> Result<Verification> {
        let (project, worktree) = (&self.repository.project, &self.repository.worktree);
        let mut command = match is_in_sandbox {
            true => sandbox::confine(project, worktree, &backend::private_files(config)),
            false => Command::new("env"),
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
        let output = gateway::mask_without_commands(config).hidden(&String::from_utf8_lossy(&output));
        let output =
            output[output.ceil_char_boundary(output.len().saturating_sub(OUTPUT_KEPT as usize))..].trim().to_owned();
        let outcome = match status.map(|status| status.code().ok_or(status)) {
            Some(Ok(0)) => "passed".into(),
            Some(Ok(code)) => format!("exited with {code}"),
            Some(Err(status)) => format!("was killed ({status})"),
            None => format!("took over {}", humantime::format_duration(self.horizon)),
        };
        let outcome = if is_in_sandbox { outcome + " in a sandbox with no network" } else { outcome };
        Ok(Verification {
            command: self.command().into(),
            has_passed: status.is_some_and(|it| it.success()),
            outcome,
            output,
        })
    }
}
