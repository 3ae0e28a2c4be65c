//! Running the plan's verification command. A model wrote it, so it needs a rule, a sandbox or the person.

use std::fmt;
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tempfile::NamedTempFile;

use super::clean_checkout::CleanCheckout;
use super::left_out::{self, LeftOut};
use super::state::Flow;
use crate::claude_code::rules::{self, Rule};
use crate::claude_code::settings::{self, Settings};
use crate::config::Config;
use crate::os::sandbox::View;
use crate::os::{environment, process, sandbox};
use crate::permissions::policy::{Decision, Policy};
use crate::permissions::shell;
use crate::{backend, claude_code, secrets};

/// In bytes, from its end.
const OUTPUT_KEPT: u64 = 6_000;

/// One run of a flow's check.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Verification {
    pub command: String,
    /// What it was run on.
    pub commit: String,
    /// Not so in 0.1.0, whose checks also saw the worktree's ignored files.
    pub is_of_clean_checkout: bool,
    pub has_passed: bool,
    /// Follows the command, as in "exited with 1".
    pub outcome: String,
    pub output: String,
    /// What the worktree had and the check did not.
    pub left_out: Vec<String>,
}

impl fmt::Display for Verification {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` {}.\n{}", self.command, self.outcome, self.output)?;
        if self.left_out.is_empty() {
            return Ok(());
        }
        write!(
            f,
            "\n\nIt ran on a new checkout of the branch. That lacks the following, since git leaves out ignored files \
             and empty folders: {}\nIf the change needs one of them, move it, or add an exception with `!` to \
             `.gitignore`, for its ignored folder too. An empty folder needs a file. \
             Never add a secret or a build's output.",
            left_out::list(&self.left_out, &self.output)
        )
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
        self.plan
            .as_ref()
            .map_or("", |plan| plan.verification.trim())
    }

    pub fn leave_to_verify(&self, config: &Config, policy: &Policy) -> Leave {
        let (command, project) = (self.command(), &self.repository.project);
        if self.allowed.iter().any(|allowed| allowed == command) {
            return Leave::Granted;
        }
        let for_bash = |written: Vec<String>| -> Vec<String> {
            written
                .iter()
                .flat_map(|rule| rules::parse(rule))
                .filter_map(Rule::into_command_pattern)
                .collect()
        };
        let started_in = self.repository.started_in();
        let restricted = for_bash(
            settings::restrictions(project)
                .chain(settings::restrictions(&started_in))
                .collect(),
        );
        let rule = policy.decide(
            "Bash",
            &json!({ "command": command }),
            &self.repository.worktree,
        );
        if shell::may_run(command, &restricted)
            || rule.is_some_and(|rule| rule.decision != Decision::Allow)
        {
            return Leave::None;
        }
        let users = Settings::user_path()
            .into_iter()
            .map(|path| Settings::read(&path));
        let trusted =
            users.chain(settings::of_project(project).filter(|_| claude_code::trusts(project)));
        let allowed = [
            for_bash(trusted.flat_map(|it| it.permissions.allow).collect()),
            config.flow().allow.clone(),
        ]
        .concat();
        match rule.is_some() || shell::runs_only(command, &allowed) {
            true => Leave::Granted,
            false if sandbox::obstacle().is_none() => Leave::InSandbox,
            false => Leave::None,
        }
    }

    /// Keys, and each file or folder that a rule on reading names outright. The user's checkout is covered anyway.
    fn unreadable(&self, config: &Config) -> Result<Vec<PathBuf>> {
        let project = &self.repository.project;
        let mut globs = rules::on_reading(settings::restrictions(project), project);
        globs.extend(Policy::load(project)?.unreadable(project));
        let named = globs
            .iter()
            .filter_map(|glob| std::fs::canonicalize(glob.trim_end_matches("/**")).ok());
        let mut all: Vec<_> = backend::private_files(config)
            .into_iter()
            .chain(named)
            .collect();
        all.sort();
        all.dedup_by(|inner, outer| inner.starts_with(outer));
        Ok(all)
    }

    pub async fn verify(&self, is_in_sandbox: bool, config: &Config) -> Result<Verification> {
        let checkout = CleanCheckout::make(&self.repository)?;
        checkout.make_folder(&self.repository.folder)?;
        let mut left_out = LeftOut::find(&self.repository)?;
        left_out
            .packages
            .retain(|folder| checkout.has_room_for(folder));
        let mut git_pointer = NamedTempFile::new()?;
        write!(
            git_pointer,
            "gitdir: {}/worktrees/{}",
            sandbox::GIT,
            checkout.name_in_git()?
        )?;

        let hidden = if is_in_sandbox {
            Some(self.unreadable(config)?)
        } else {
            None
        };
        let (mut command, how) =
            self.check_command(&checkout, &left_out.packages, git_pointer.path(), hidden)?;
        let mut log = tempfile::tempfile()?;
        command
            .stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(log.try_clone()?);
        backend::withhold_all(&mut command, config);
        let status = process::run_to_end(command, self.horizon).await?;

        let (mut output, length) = (Vec::new(), log.metadata()?.len());
        // More than is kept, so that a key is whole when it is masked.
        log.seek(SeekFrom::Start(length.saturating_sub(2 * OUTPUT_KEPT)))?;
        log.read_to_end(&mut output)?;
        let output = secrets::mask_for(config, &self.repository.checkout)?
            .redact(&String::from_utf8_lossy(&output));
        let output = output
            [output.ceil_char_boundary(output.len().saturating_sub(OUTPUT_KEPT as usize))..]
            .trim()
            .to_owned();
        let outcome = match status.map(|status| status.code().ok_or(status)) {
            Some(Ok(0)) => "passed".into(),
            Some(Ok(code)) => format!("exited with {code}"),
            Some(Err(status)) => format!("was killed ({status})"),
            None => format!("took over {}", humantime::format_duration(self.horizon)),
        };
        let folder = &self.repository.folder;
        let place = if folder.is_empty() {
            String::new()
        } else {
            format!(" (run in {})", folder.display())
        };
        Ok(Verification {
            command: self.command().into(),
            commit: checkout.commit,
            is_of_clean_checkout: true,
            has_passed: status.is_some_and(|it| it.success()),
            outcome: format!("{outcome}{how}{place}"),
            output,
            left_out: left_out.names,
        })
    }

    /// The command that runs the check, and words on how it does. With `hidden` paths, that is in the sandbox.
    fn check_command(
        &self,
        checkout: &CleanCheckout,
        own_packages: &[PathBuf],
        git_pointer: &Path,
        hidden: Option<Vec<PathBuf>>,
    ) -> Result<(Command, &'static str)> {
        let repository = &self.repository;
        let mut users_packages = checkout.users_packages(repository);
        users_packages.retain(|folder| !own_packages.contains(folder));
        let view = View {
            files: &checkout.path,
            checkout: &repository.checkout,
            folder: &repository.folder,
            users_packages: &users_packages,
            own_packages: (&repository.worktree, own_packages),
            git: (&repository.git_folder, git_pointer),
        };
        let has_packages = !users_packages.is_empty()
            || !own_packages.is_empty()
            || environment::text("VIRTUAL_ENV").is_some();
        let (mut command, top, how) = if let Some(hidden) = hidden {
            (
                view.confined(&hidden),
                view.checkout,
                " in a sandbox with no network",
            )
        } else if has_packages && sandbox::obstacle().is_none() {
            (view.open(), view.checkout, "")
        } else {
            checkout.link(&repository.worktree, own_packages)?;
            let caveat = ", where installed packages may be missing, or lead to code that is not the branch's";
            (
                Command::new("env"),
                view.files,
                if has_packages { caveat } else { "" },
            )
        };
        // A planner knows the repository by the worktree's path, and may have written that.
        let line = self.command().replace(
            &*repository.worktree.to_string_lossy(),
            &top.to_string_lossy(),
        );
        command
            .args(["sh", "-c", &line])
            .current_dir(checkout.path.join(&repository.folder));
        Ok((command, how))
    }

    /// Tells the user of the files that a failed check did not have, and of those that have joined the branch since.
    pub fn note_what_the_branch_lacks(&mut self, verification: &Verification) {
        if !verification.has_passed && !verification.left_out.is_empty() {
            let names = left_out::list(&verification.left_out, &verification.output);
            self.note(format!(
                "the check failed, and its worktree has files that are not on the branch: {names}\n\
                 to commit one, run `git add --force <file>` in {}",
                self.repository.worktree.display()
            ));
        }
        let mut added = self
            .verification
            .as_ref()
            .map_or_default(|earlier| earlier.left_out.clone());
        added.retain(|name| {
            !verification.left_out.contains(name) && self.repository.has_committed(name)
        });
        if !added.is_empty() {
            let names = left_out::list(&added, "");
            self.note(format!("the branch now holds what git left out before; see that none of it is secret: {names}"));
        }
    }
}
