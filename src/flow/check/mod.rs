//! A flow's check: whether it may run, what it sees, and what came of it.

mod clean_checkout;
mod command;
pub mod left_out;
mod permission;

use std::fmt;
use std::io::Write;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

pub use self::clean_checkout::CleanCheckout;
use self::command::{CheckResult, Folder, Isolation, Outcome};
use self::left_out::LeftOut;
pub use self::permission::permissions_for;
use super::repository::Repository;
use super::state::Flow;
use crate::config::Config;
use crate::os::sandbox::{self, View};
use crate::permissions::Permissions;

/// The saved record of one run of a flow's check.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Verification {
    pub command: String,
    /// The commit that was checked.
    pub commit: String,
    /// This is false for a check of 0.1.0, which also saw the worktree's ignored files.
    pub is_of_clean_checkout: bool,
    pub has_passed: bool,
    /// Words that follow the command, such as "exited with 1".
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
            "\n\nIt ran on a new checkout of the branch. That lacks the following, since git \
             leaves out ignored files and empty folders: {}\n\
             If the change needs one of them, move it, or add an exception with `!` to \
             `.gitignore`, for its ignored folder too. An empty folder needs a file. \
             Never add a secret or a build's output.",
            left_out::list(&self.left_out, &self.output)
        )
    }
}

/// Runs the flow's check on a new checkout of its branch.
pub async fn verify(
    flow: &Flow,
    permissions: &Permissions,
    config: &Config,
) -> Result<Verification> {
    let repository = &flow.repository;
    let checkout = CleanCheckout::make(repository)?;
    checkout.make_folder(&repository.folder)?;

    let left_out = LeftOut::find(repository)?;
    let mut own_packages = left_out.packages;
    own_packages.retain(|folder| checkout.has_room_for(folder));
    let mut users_packages = checkout.users_packages(repository);
    users_packages.retain(|folder| !own_packages.contains(folder));

    let mut git_pointer = NamedTempFile::new()?;
    let name = checkout.name_in_git()?;
    write!(git_pointer, "gitdir: {}/worktrees/{name}", sandbox::GIT)?;

    let folder = Folder {
        project: &repository.project,
        view: View {
            files: &checkout.path,
            checkout: &repository.checkout,
            folder: &repository.folder,
            users_packages: &users_packages,
            own_packages: (&repository.worktree, &own_packages),
            git: (&repository.git_folder, git_pointer.path()),
        },
    };
    let line = flow.check_command();
    let result = command::run(line, &folder, permissions, flow.time_limit, config).await?;
    Ok(Verification {
        command: line.into(),
        commit: checkout.commit,
        is_of_clean_checkout: true,
        has_passed: result.outcome == Outcome::Passed,
        outcome: describe(&result, repository),
        output: result.output,
        left_out: left_out.names,
    })
}

/// How a check ended, and how and where it ran.
fn describe(result: &CheckResult, repository: &Repository) -> String {
    let how = match result.isolation {
        Isolation::Sandbox => " in a sandbox with no network",
        Isolation::Mounted
        | Isolation::Plain {
            has_packages: false,
        } => "",
        Isolation::Plain { has_packages: true } => {
            ", where installed packages may be missing, or lead to code that is not the branch's"
        }
    };
    let outcome = &result.outcome;
    if repository.folder.is_empty() {
        format!("{outcome}{how}")
    } else {
        format!("{outcome}{how} (run in {})", repository.folder.display())
    }
}

/// What the user is told of a new check. The flow still has the one before it.
pub fn notes_on(check: &Verification, flow: &Flow, permissions: &Permissions) -> Vec<String> {
    let repository = &flow.repository;
    let mut notes = Vec::new();
    if !check.has_passed && !check.left_out.is_empty() {
        notes.push(format!(
            "the check failed, and its worktree has files that are not on the branch: {}\n\
             to commit one, run `git add --force <file>` in {}",
            left_out::list(&check.left_out, &check.output),
            repository.worktree.display()
        ));
    }
    let mut added = flow
        .verification
        .as_ref()
        .map_or_default(|earlier| earlier.left_out.clone());
    added.retain(|name| !check.left_out.contains(name) && repository.has_committed(name));
    if !added.is_empty() {
        notes.push(format!(
            "the branch now holds what git left out before; see that none of it is secret: {}",
            left_out::list(&added, "")
        ));
    }
    if !check.has_passed && permissions.is_confined {
        let note = "if the check fails only for its sandbox, the user can run it outside with \
                    `relay flow continue --allow`";
        notes.push(note.into());
    }
    notes
}
