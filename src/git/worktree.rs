//! Adding, inspecting and removing a worktree, for process runs and flows alike.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::git;

/// A linked worktree, which may or may not exist yet.
#[derive(Debug, Clone, Copy)]
pub struct Worktree<'a> {
    /// A folder in another checkout of the same repository. git adds and removes it from there.
    repository: &'a Path,
    path: &'a Path,
}

/// What a new worktree has checked out.
#[derive(Debug, Clone, Copy)]
pub enum Start<'a> {
    /// A new branch of this name, at HEAD.
    NewBranch(&'a str),
    /// A branch that exists. The worktree replaces any that git has on record at its path.
    Branch(&'a str),
    /// A commit, on no branch. The worktree replaces any that git has on record at its path.
    Commit(&'a str),
}

/// Which of git's objections a removal overrules.
#[derive(Debug, Clone, Copy)]
pub enum Force {
    No,
    /// The worktree has changed files or submodules.
    Contents,
    /// It may be locked as well.
    ContentsAndLock,
}

impl<'a> Worktree<'a> {
    pub fn new(repository: &'a Path, path: &'a Path) -> Self {
        Self { repository, path }
    }

    /// The paths of all worktrees that git has on record, the main checkout among them.
    pub fn list(repository: &Path) -> Result<Vec<PathBuf>> {
        let listing = git(repository, &["worktree", "list", "--porcelain"])?;
        Ok(listing
            .lines()
            .filter_map(|line| line.strip_prefix("worktree "))
            .map(PathBuf::from)
            .collect())
    }

    pub fn exists(self) -> bool {
        self.path.join(".git").exists()
    }

    pub fn add(self, start: Start<'_>) -> Result<()> {
        let path = self.path.to_string_lossy();
        // One `--force` replaces a stale record. The second is for one that a crash left locked.
        let args: &[&str] = match start {
            Start::NewBranch(name) => &["-b", name, &path, "HEAD"],
            Start::Branch(name) => &["--force", "--force", &path, name],
            Start::Commit(commit) => &["--force", "--force", "--detach", &path, commit],
        };
        git(self.repository, &[&["worktree", "add"], args].concat())?;
        Ok(())
    }

    /// Removes its folder and git's record of it. Its branch stays.
    pub fn remove(self, force: Force) -> Result<()> {
        let path = self.path.to_string_lossy();
        let args: &[&str] = match force {
            Force::No => &[&path],
            Force::Contents => &["--force", &path],
            Force::ContentsAndLock => &["--force", "--force", &path],
        };
        git(self.repository, &[&["worktree", "remove"], args].concat())?;
        Ok(())
    }

    /// This fails if the worktree is not locked.
    pub fn unlock(self) -> Result<()> {
        let path = self.path.to_string_lossy();
        git(self.repository, &["worktree", "unlock", &path])?;
        Ok(())
    }

    /// The branch that it has checked out, if it is on one.
    pub fn branch(self) -> Result<Option<String>> {
        let name = git(self.path, &["branch", "--show-current"])?;
        Ok(Some(name).filter(|name| !name.is_empty()))
    }

    /// The commit that it has checked out, and each one that it had before.
    pub fn visited_commits(self) -> Result<Vec<String>> {
        let mut commits = vec![super::head(self.path)?];
        let log = git(self.path, &["reflog", "--format=%H", "HEAD"])?;
        commits.extend(log.lines().map(str::to_owned));
        Ok(commits)
    }

    /// Whether it has changed, untracked or ignored files, whatever the user's config hides.
    pub fn has_uncommitted_files(self) -> Result<bool> {
        let status = [
            "status",
            "--porcelain",
            "--untracked-files=normal",
            "--ignored",
            "--ignore-submodules=none",
        ];
        Ok(!git(self.path, &status)?.is_empty())
    }

    /// The name of the folder under `.git/worktrees` that belongs to the worktree at `path`.
    pub fn name_in_git(path: &Path) -> Result<String> {
        let own_folder = git(path, &["rev-parse", "--git-dir"])?;
        Ok(own_folder.rsplit('/').next().unwrap_or_default().to_owned())
    }
}
