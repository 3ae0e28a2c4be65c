//! Repositories and their worktrees.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use indexmap::IndexSet;

use crate::os::files;
use crate::text::one_line;

/// The top of the checkout or worktree that holds `folder`.
pub fn checkout_of(folder: &Path) -> Option<&Path> {
    folder.ancestors().find(|parent| is_checkout(parent))
}

/// Whether `folder` is the top of a checkout, a worktree or a submodule.
pub fn is_checkout(folder: &Path) -> bool {
    // Codex's sandbox puts an empty `.git` in each folder that it may write to, `/tmp` among them.
    folder.join(".git/HEAD").exists() || folder.join(".git").is_file()
}

/// The git folder that a checkout's `.git` file names.
fn named_git_folder(checkout: &Path) -> Option<PathBuf> {
    let pointer = fs::read_to_string(checkout.join(".git")).ok()?;
    Some(checkout.join(pointer.strip_prefix("gitdir:")?.trim()))
}

/// The one folder that stands for a checkout and all its worktrees: the main checkout, else the git folder.
///
/// Unlike [`project_of`], it believes any `.git` file, as git does for a worktree that was moved. So it is only for
/// finding limits.
pub fn repository_of(checkout: &Path) -> PathBuf {
    let Some(own) = named_git_folder(checkout).filter(|folder| folder.is_dir()) else {
        return checkout.to_owned();
    };
    let way_to_common = fs::read_to_string(own.join("commondir")).unwrap_or_default();
    let common = files::resolve_symlinks(&own.join(way_to_common.trim()));
    if let Some(main_checkout) = common.parent().filter(|_| common.ends_with(".git")) {
        return main_checkout.to_owned();
    }
    // A submodule's git folder is inside its superproject's, and says where its checkout is.
    let config = fs::read_to_string(common.join("config")).unwrap_or_default();
    match config
        .lines()
        .find_map(|line| line.trim().strip_prefix("worktree = "))
    {
        Some(way_to_checkout) => {
            files::resolve_symlinks(&common.join(way_to_checkout.trim_matches('"')))
        }
        None => common,
    }
}

/// Every folder whose limits hold in `folder`, outermost first and with links followed.
///
/// They are the folder, those above it, and for each worktree among them its repository, with those above that.
pub fn enclosing_folders(folder: &Path) -> IndexSet<PathBuf> {
    fn add(folder: &Path, seen: &mut HashSet<PathBuf>, found: &mut IndexSet<PathBuf>) {
        if !seen.insert(folder.to_owned()) {
            return;
        }
        if let Some(parent) = folder.parent() {
            add(parent, seen, found);
        }
        if folder.join(".git").is_file() {
            add(&repository_of(folder), seen, found);
        }
        found.insert(folder.to_owned());
    }

    let mut seen = HashSet::new();
    let mut found = IndexSet::new();
    add(&files::resolve_symlinks(folder), &mut seen, &mut found);
    found
}

/// The project that `folder` belongs to: a repository with its worktrees, else the folder. It starts no git.
pub fn project_of(folder: &Path) -> PathBuf {
    let Some(checkout) = checkout_of(folder) else {
        return folder.to_owned();
    };
    let main_checkout = || {
        let own = named_git_folder(checkout)?;
        // Anyone can write a `.git` file; only a real worktree is pointed back to.
        let back = own
            .join(fs::read_to_string(own.join("gitdir")).ok()?.trim())
            .canonicalize()
            .ok()?;
        let common = own.parent()?.parent()?.canonicalize().ok()?;
        (back == checkout.join(".git").canonicalize().ok()?).then_some(())?;
        Some(if common.ends_with(".git") {
            common.parent()?.to_owned()
        } else {
            common
        })
    };
    main_checkout().unwrap_or_else(|| checkout.to_owned())
}

/// Makes a worktree of HEAD where `claude --worktree <name>` would, unless it is there.
pub fn add_worktree(folder: &Path, name: &str) -> Result<PathBuf> {
    let is_name = name
        .split('/')
        .all(|part| part.starts_with(char::is_alphanumeric));
    ensure!(
        is_name,
        "`{name}` cannot name a worktree; use letters, digits and `-`"
    );
    let (path, branch) = (
        project_of(folder).join(".claude/worktrees").join(name),
        format!("worktree-{name}"),
    );
    if !path.join(".git").exists() {
        git(
            folder,
            &[
                "worktree",
                "add",
                "-b",
                &branch,
                &path.to_string_lossy(),
                "HEAD",
            ],
        )?;
    }
    Ok(path)
}

/// The files that differ from HEAD, untracked ones too; none outside a repository.
pub fn uncommitted(folder: &Path) -> Vec<PathBuf> {
    let Some(top) = checkout_of(folder) else {
        return Vec::new();
    };
    let listing = git(
        top,
        &[
            "--no-optional-locks",
            "status",
            "--porcelain",
            "-z",
            "--no-renames",
            "--ignore-submodules=all",
        ],
    )
    .unwrap_or_default();
    listing
        .split('\0')
        .filter_map(|entry| Some(top.join(entry.trim_start().split_once(' ')?.1.trim_start())))
        .collect()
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
        let branches = git(
            folder,
            &["for-each-ref", "--format=%(refname:short)", "refs/heads"],
        )?;
        Ok(Self {
            checkout: folder.to_owned(),
            head,
            worktrees,
            branches,
        })
    }

    /// Removes the run's worktree if nothing would be lost. Otherwise says why it stays.
    pub fn remove_if_untouched(&self, worktree: &Path) -> Result<Option<&'static str>> {
        let path = worktree.to_string_lossy();
        // Claude Code leaves it locked, which would stop the user from removing it.
        let _ = git(&self.checkout, &["worktree", "unlock", &path]);
        if self
            .worktrees
            .lines()
            .any(|line| line.strip_prefix("worktree ") == Some(&path))
        {
            return Ok(Some("it was there before the run"));
        }
        // The log also has commits that the worker has since moved away from.
        let visited = git(worktree, &["rev-parse", "HEAD"])?
            + "\n"
            + &git(worktree, &["reflog", "--format=%H", "HEAD"])?;
        if visited.lines().any(|commit| commit != self.head) {
            return Ok(Some("it holds new commits"));
        }
        if !git(
            worktree,
            &[
                "status",
                "--porcelain",
                "--untracked-files=normal",
                "--ignored",
                "--ignore-submodules=none",
            ],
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

/// A git command that runs no hook.
pub fn command(folder: &Path) -> Command {
    let mut command = Command::new("git");
    command.args([
        "-c",
        "core.fsmonitor=false",
        "-c",
        "core.hooksPath=/dev/null",
    ]);
    command.current_dir(folder).stdin(Stdio::null());
    // Inherited from a git hook, these would point it at the user's own checkout.
    command
        .env_remove("GIT_DIR")
        .env_remove("GIT_INDEX_FILE")
        .env_remove("GIT_WORK_TREE");
    command
}

/// Its output, trimmed.
pub fn git(folder: &Path, args: &[&str]) -> Result<String> {
    let output = command(folder)
        .args(args)
        .output()
        .context("cannot run git")?;
    let verb = args
        .iter()
        .find(|word| !word.starts_with('-') && !word.contains('='))
        .unwrap_or(&"");
    ensure!(
        output.status.success(),
        "git {verb}: {}",
        one_line(&String::from_utf8_lossy(&output.stderr), 300)
    );
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}
