//! Committing what a model has written in a flow's worktree.

use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};

use super::Repository;
use crate::git::{self, git};
use crate::os::sandbox;
use crate::text::one_line;

const FALLBACK_AUTHOR: [&str; 4] = [
    "-c",
    "user.name=task-relay",
    "-c",
    "user.email=task-relay@localhost",
];
const MAX_SUBJECT_LENGTH: usize = 72;

impl Repository {
    /// Commits whatever has changed.
    pub fn checkpoint(&self, subject: &str) -> Result<()> {
        self.make_safe_for_git()?;
        ensure!(
            self.linked_worktree().branch()?.as_ref() == Some(&self.branch),
            "{} has left its branch; run `git switch {}` there",
            self.worktree.display(),
            self.branch
        );
        for path in self.untracked_paths()? {
            sandbox::remove_if_placeholder(&self.worktree.join(path));
        }
        self.git(&["add", "--all"])?;
        if git::succeeds(&self.worktree, &["diff", "--cached", "--quiet"]) {
            return Ok(());
        }
        let subject = one_line(subject, MAX_SUBJECT_LENGTH);
        let mut args = Vec::new();
        if !self.has_author {
            args.extend(FALLBACK_AUTHOR);
        }
        args.extend(["commit", "--no-gpg-sign", "--message", &subject]);
        self.git(&args)?;
        Ok(())
    }

    /// Commits what the user has edited in the worktree, if that is still there.
    pub fn commit_edits_by_hand(&self) -> Result<()> {
        if self.exists() {
            self.checkpoint("Save changes made by hand")?;
        }
        Ok(())
    }

    /// Keeps what is uncommitted under a ref of its own. Gives that ref, if there was anything.
    pub fn set_aside(&self) -> Result<Option<String>> {
        self.make_safe_for_git()?;
        self.git(&["add", "--all"])?;
        let commit = self.git(&[&FALLBACK_AUTHOR[..], &["stash", "create"]].concat())?;
        if commit.is_empty() {
            return Ok(None);
        }
        let name = format!("refs/relay/{}", self.branch);
        self.git(&["update-ref", "--create-reflog", &name, &commit])?;
        Ok(Some(name))
    }

    /// Removes what is uncommitted. This is for what a check of 0.1.0 left, which ran in the
    /// worktree: all work was committed before it started.
    pub fn tidy(&self) -> Result<()> {
        self.make_safe_for_git()?;
        self.git(&["reset", "--hard"])?;
        self.git(&["clean", "-ffd"])?;
        self.remove_uncommitted_settings()
    }

    /// Makes it safe for git to look at what a model has written, and sure that a commit would
    /// hold all of it.
    pub(super) fn make_safe_for_git(&self) -> Result<()> {
        ensure!(
            self.exists() && self.owns(&self.worktree),
            "{} is no longer a worktree of this repository",
            self.worktree.display()
        );
        for submodule in git::submodules_of(&self.worktree)? {
            let folder = self.worktree.join(submodule);
            ensure!(
                is_empty(&folder) || self.is_unchanged_submodule(&folder),
                "{} is a submodule, whose files a flow cannot commit; move them out of it",
                folder.display()
            );
        }
        self.move_nested_git_folders()
    }

    /// Whether the checkout's git folder is this repository's, or lies within that.
    fn owns(&self, checkout: &Path) -> bool {
        git::common_folder(checkout).is_ok_and(|folder| folder.starts_with(&self.git_folder))
    }

    fn is_unchanged_submodule(&self, folder: &Path) -> bool {
        folder.join(".git").is_file()
            && self.owns(folder)
            && git(folder, &["status", "--porcelain"]).is_ok_and(|status| status.is_empty())
    }

    /// Turns each repository within the worktree into plain files. git would keep only a link to
    /// one, and would run the filters that its config names.
    fn move_nested_git_folders(&self) -> Result<()> {
        while let Some(nested) = self.first_nested_repository()? {
            let aside = self.worktree.with_extension("nested").join(&nested);
            // An earlier round may have left one. If it stays, the move fails with the cause.
            let _ = fs::remove_dir_all(aside.join(".git"));
            fs::create_dir_all(&aside)?;
            fs::rename(self.worktree.join(nested).join(".git"), aside.join(".git"))?;
        }
        Ok(())
    }

    /// git lists an untracked repository as a folder, and any other untracked folder file by file.
    fn first_nested_repository(&self) -> Result<Option<String>> {
        let untracked = self.untracked_paths()?;
        Ok(untracked.into_iter().find(|path| path.ends_with('/')))
    }

    fn untracked_paths(&self) -> Result<Vec<String>> {
        let listing = self.git(&["ls-files", "-z", "--others", "--exclude-standard"])?;
        Ok(listing.split_terminator('\0').map(str::to_owned).collect())
    }
}

/// A folder that cannot be read counts as empty.
fn is_empty(folder: &Path) -> bool {
    !folder
        .read_dir()
        .is_ok_and(|mut entries| entries.next().is_some())
}
