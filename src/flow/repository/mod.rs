//! A flow's branch and worktree.
//!
//! The user's own branch and files are never touched, and nothing is pushed.

mod choose;
mod commit;
mod diff;

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::check::{CleanCheckout, left_out};
use crate::git::{self, Force, Start, Worktree, git};
use crate::os::sandbox;

/// They are inside the project, where a host's own sandbox and permissions reach.
const WORKTREES: &str = ".relay/worktrees";
/// The agent CLIs' settings, from which the next worker would take its hooks and servers. These are
/// fewer than [`crate::permissions::PROTECTED`], which also has what only git or an editor runs.
pub const SETTINGS: [&str; 4] = [".claude", ".codex", ".gemini", ".mcp.json"];

/// The places in git where a flow works.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Repository {
    pub project: PathBuf,
    /// The top of the user's checkout.
    pub checkout: PathBuf,
    /// Where the flow was started, from that top. Its check runs there. A flow that 0.1.0 saved
    /// has none, and was planned for the top.
    #[serde(default)]
    pub folder: PathBuf,
    pub git_folder: PathBuf,
    /// The commit that the branch starts from.
    pub baseline: String,
    pub branch: String,
    pub worktree: PathBuf,
    /// Whether git knows a name and an e-mail address to commit with.
    has_author: bool,
}

impl Repository {
    /// Makes the branch and the worktree, or whichever of them is missing. A worktree that
    /// `is_unused` is made anew, since a crash may have left half a checkout.
    pub fn make(&self, is_unused: bool) -> Result<()> {
        if self.exists() && !is_unused {
            return Ok(());
        }
        let worktrees = self.project.join(WORKTREES);
        fs::create_dir_all(&worktrees)?;
        fs::write(worktrees.join(".gitignore"), "*\n")?;
        if !git::succeeds(&self.project, &["rev-parse", "--verify", &self.tip()]) {
            let make_branch = ["branch", "--no-track", &self.branch, &self.baseline];
            git(&self.project, &make_branch)?;
        }
        if is_unused
            && let Err(error) = fs::remove_dir_all(&self.worktree)
            && error.kind() != ErrorKind::NotFound
        {
            tracing::warn!("The flow's half-made worktree cannot be removed: {error}");
        }
        self.linked_worktree().add(Start::Branch(&self.branch))
    }

    /// The flow's folder in the user's checkout.
    pub fn started_in(&self) -> PathBuf {
        self.checkout.join(&self.folder)
    }

    pub fn exists(&self) -> bool {
        self.linked_worktree().exists()
    }

    /// Moves the CLIs' ignored settings out of the worktree, so that no worker can plant any for
    /// the next. Gives the folder that they are now in, if there were any.
    pub fn move_ignored_settings(&self) -> Result<Option<PathBuf>> {
        let aside = self.worktree.with_added_extension("settings");
        let ignored = self.git(&[&["ls-files", "-z", "--others", "--"][..], &SETTINGS].concat())?;
        let mut has_moved_any = false;
        for name in ignored.split_terminator('\0') {
            let source = self.worktree.join(name);
            sandbox::remove_if_placeholder(&source);
            if source.symlink_metadata().is_ok() {
                make_real_folders(&aside, Path::new(name).parent().unwrap_or(Path::new("")))?;
                fs::rename(&source, aside.join(name))
                    .with_context(|| format!("cannot move {}; remove it", source.display()))?;
                has_moved_any = true;
            }
        }
        self.remove_uncommitted_settings()?;
        Ok(has_moved_any.then_some(aside))
    }

    fn remove_uncommitted_settings(&self) -> Result<()> {
        self.git(&[&["clean", "-ffdx", "--"][..], &SETTINGS].concat())?;
        Ok(())
    }

    /// Removes the worktree, unless something in it is not on the branch. Says whether it is gone.
    pub fn put_away(&self) -> Result<bool> {
        CleanCheckout::remove(self)?;
        if self.exists() {
            if let Err(error) = self.make_safe_for_git() {
                tracing::info!("The flow's worktree is kept: {error:#}");
                return Ok(false);
            }
            let worktree = self.linked_worktree();
            if worktree.has_uncommitted_files()? || !left_out::unnoticed_edits(self)?.is_empty() {
                return Ok(false);
            }
            worktree.remove(Force::Contents)?;
        }
        if let Err(error) = self.remove_empty_parents() {
            tracing::debug!("A folder around the flows' worktrees stays: {error}");
        }
        Ok(true)
    }

    /// Removes `.relay/worktrees` and then `.relay`, each unless something else is in it.
    fn remove_empty_parents(&self) -> std::io::Result<()> {
        let worktrees = self.project.join(WORKTREES);
        if worktrees.read_dir()?.count() == 1 {
            fs::remove_file(worktrees.join(".gitignore"))?;
            fs::remove_dir(&worktrees)?;
            fs::remove_dir(self.project.join(".relay"))?;
        }
        Ok(())
    }

    /// Runs git in the worktree.
    pub fn git(&self, args: &[&str]) -> Result<String> {
        git(&self.worktree, args).with_context(|| format!("in {}", self.worktree.display()))
    }

    fn linked_worktree(&self) -> Worktree<'_> {
        Worktree::new(&self.project, &self.worktree)
    }

    /// The branch's full name, which no tag can shadow.
    fn tip(&self) -> String {
        format!("refs/heads/{}", self.branch)
    }
}

/// Makes `folder` under `top`. A link that an earlier round has left on the way is replaced, never
/// followed.
fn make_real_folders(top: &Path, folder: &Path) -> Result<()> {
    let mut path = top.to_owned();
    for part in folder {
        path.push(part);
        if path.is_symlink() {
            fs::remove_file(&path)?;
        }
    }
    Ok(fs::create_dir_all(path)?)
}
