//! The worktree of a process run, which is where Claude Code keeps its own.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::{Force, Start, Worktree, branches, git, head, project_of};

const WORKTREES: &str = ".claude/worktrees";

/// Makes a worktree of HEAD where `claude --worktree <name>` would, unless it is there.
pub fn add_worktree(folder: &Path, name: &str) -> Result<PathBuf> {
    let is_valid_name = name
        .split('/')
        .all(|part| part.starts_with(char::is_alphanumeric));
    ensure!(
        is_valid_name,
        "`{name}` cannot name a worktree; use letters, digits and `-`"
    );
    let path = project_of(folder).join(WORKTREES).join(name);
    let worktree = Worktree::new(folder, &path);
    if !worktree.exists() {
        worktree.add(Start::NewBranch(&format!("worktree-{name}")))?;
    }
    Ok(path)
}

/// A repository as it was before a run was given a worktree in it.
#[derive(Debug)]
pub struct Before {
    checkout: PathBuf,
    head: String,
    worktrees: Vec<PathBuf>,
    branches: Vec<String>,
}

impl Before {
    pub fn note(folder: &Path) -> Result<Self> {
        Ok(Self {
            checkout: folder.to_owned(),
            head: head(folder).context("a worktree needs a git repository with a commit")?,
            worktrees: Worktree::list(folder)?,
            branches: branches(folder)?,
        })
    }

    /// Removes the run's worktree if nothing would be lost. Otherwise says why it stays.
    pub fn remove_if_untouched(&self, path: &Path) -> Result<Option<&'static str>> {
        let worktree = Worktree::new(&self.checkout, path);
        // Claude Code leaves it locked, which would stop the user from removing it.
        if let Err(error) = worktree.unlock() {
            tracing::debug!("The run's worktree was not unlocked: {error:#}");
        }
        if self.worktrees.iter().any(|older| older == path) {
            return Ok(Some("it was there before the run"));
        }
        // The worker may have made a commit, and then moved away from it.
        let visited = worktree.visited_commits()?;
        if visited.iter().any(|commit| *commit != self.head) {
            return Ok(Some("it holds new commits"));
        }
        if worktree.has_uncommitted_files()? {
            return Ok(Some("it holds changed, untracked or ignored files"));
        }
        let branch = worktree.branch()?;
        worktree.remove(Force::No)?;
        if let Some(branch) = branch
            && !self.branches.contains(&branch)
        {
            git(&self.checkout, &["branch", "-D", &branch])?;
        }
        Ok(None)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_older_branch_stays_though_a_tag_has_its_name() {
        let scratch = tempfile::tempdir().unwrap();
        let project = scratch.path().canonicalize().unwrap();
        for command in [
            "init",
            "-c user.name=a -c user.email=a@b commit --no-gpg-sign --allow-empty -m first",
            "branch v1",
            "tag --no-sign v1",
        ] {
            git(&project, &command.split(' ').collect::<Vec<_>>()).unwrap();
        }
        let before = Before::note(&project).unwrap();
        let path = add_worktree(&project, "work").unwrap();
        git(&path, &["switch", "v1"]).unwrap();

        assert_eq!(before.remove_if_untouched(&path).unwrap(), None);

        assert!(!path.exists());
        assert!(branches(&project).unwrap().contains(&"v1".to_owned()));
    }
}
