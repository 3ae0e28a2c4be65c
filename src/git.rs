//! Repositories and their worktrees.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::text::one_line;

/// The top of the checkout or worktree that holds `folder`.
pub fn checkout_of(folder: &Path) -> Option<&Path> {
    // Codex's sandbox puts an empty `.git` in each folder that it may write to, `/tmp` among them.
    folder.ancestors().find(|parent| parent.join(".git/HEAD").exists() || parent.join(".git").is_file())
}

/// The project that `folder` belongs to: a repository with its worktrees, else the folder. It starts no git.
pub fn project_of(folder: &Path) -> PathBuf {
    let Some(checkout) = checkout_of(folder) else { return folder.to_owned() };
    let main_checkout = || {
        let pointer = fs::read_to_string(checkout.join(".git")).ok()?;
        let own = checkout.join(pointer.strip_prefix("gitdir:")?.trim());
        // Anyone can write a `.git` file; only a real worktree is pointed back to.
        let back = own.join(fs::read_to_string(own.join("gitdir")).ok()?.trim()).canonicalize().ok()?;
        let common = own.parent()?.parent()?.canonicalize().ok()?;
        (back == checkout.join(".git").canonicalize().ok()?).then_some(())?;
        Some(if common.ends_with(".git") { common.parent()?.to_owned() } else { common })
    };
    main_checkout().unwrap_or_else(|| checkout.to_owned())
}

/// Makes a worktree of HEAD where `claude --worktree <name>` would, unless it is there.
pub fn add_worktree(folder: &Path, name: &str) -> Result<PathBuf> {
    let is_name = name.split('/').all(|part| part.starts_with(char::is_alphanumeric));
    ensure!(is_name, "`{name}` cannot name a worktree; use letters, digits and `-`");
    let (path, branch) = (project_of(folder).join(".claude/worktrees").join(name), format!("worktree-{name}"));
    if !path.join(".git").exists() {
        git(folder, &["worktree", "add", "-b", &branch, &path.to_string_lossy(), "HEAD"])?;
    }
    Ok(path)
}

/// The files that differ from HEAD, untracked ones too; none outside a repository.
pub fn uncommitted(folder: &Path) -> Vec<PathBuf> {
    let Some(top) = checkout_of(folder) else { return Vec::new() };
    let listing =
        git(top, &["--no-optional-locks", "status", "--porcelain", "-z", "--no-renames", "--ignore-submodules=all"])
            .unwrap_or_default();
    listing.split('\0').filter_map(|entry| Some(top.join(entry.trim_start().split_once(' ')?.1.trim_start()))).collect()
}

/// A repository as it was before a run was given a worktree in it.
#[derive(Debug)]
pub struct Before {
    checkout: PathBuf,
    head: String,
    worktrees: String,
    branches: String,
}

impl Before {
    pub fn note(folder: &Path) -> Result<Self> {
        let head = git(folder, &["rev-parse", "--verify", "HEAD"])
            .context("a worktree needs a git repository with a commit")?;
        let worktrees = git(folder, &["worktree", "list", "--porcelain"])?;
        let branches = git(folder, &["for-each-ref", "--format=%(refname:short)", "refs/heads"])?;
        Ok(Self { checkout: folder.to_owned(), head, worktrees, branches })
    }

    /// Removes the run's worktree if nothing would be lost. Otherwise says why it stays.
    pub fn remove_if_untouched(&self, worktree: &Path) -> Result<Option<&'static str>> {
        let path = worktree.to_string_lossy();
        // Claude Code leaves it locked, which would stop the user from removing it.
        let _ = git(&self.checkout, &["worktree", "unlock", &path]);
        if self.worktrees.lines().any(|line| line.strip_prefix("worktree ") == Some(&path)) {
            return Ok(Some("it was there before the run"));
        }
        // The log also has commits that the worker has since moved away from.
        let visited =
            git(worktree, &["rev-parse", "HEAD"])? + "\n" + &git(worktree, &["reflog", "--format=%H", "HEAD"])?;
        if visited.lines().any(|commit| commit != self.head) {
            return Ok(Some("it holds new commits"));
        }
        if !git(
            worktree,
            &["status", "--porcelain", "--untracked-files=normal", "--ignored", "--ignore-submodules=none"],
        )?
        .is_empty()
        {
            return Ok(Some("it holds changed, untracked or ignored files"));
        }
        let branch = git(worktree, &["branch", "--show-current"])?;
        git(&self.checkout, &["worktree", "remove", &path])?;
        if !branch.is_empty() && !self.branches.lines().any(|older| older == branch) {
            git(&self.checkout, &["branch", "-D", &branch])?;
        }
        Ok(None)
    }
}

/// Its output, trimmed. No hook runs.
pub fn git(folder: &Path, args: &[&str]) -> Result<String> {
    let output = Command::new("git")
        .args(["-c", "core.fsmonitor=false", "-c", "core.hooksPath=/dev/null"])
        .args(args)
        .current_dir(folder)
        // Inherited from a git hook, these would point it at the user's own checkout.
        .env_remove("GIT_DIR")
        .env_remove("GIT_INDEX_FILE")
        .env_remove("GIT_WORK_TREE")
        .stdin(Stdio::null())
        .output()
        .context("cannot run git")?;
    let verb = args.iter().find(|word| !word.starts_with('-') && !word.contains('=')).unwrap_or(&"");
    ensure!(output.status.success(), "git {verb}: {}", one_line(&String::from_utf8_lossy(&output.stderr), 300));
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}
