//! Finding the repository around a folder, and asking what it holds.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use indexmap::IndexSet;

use super::git;
use crate::os::files;

/// The mode with which git's index lists a submodule.
const SUBMODULE_MODE: &str = "160000";

/// The top of the checkout or worktree that holds `folder`.
pub fn checkout_of(folder: &Path) -> Option<&Path> {
    folder.ancestors().find(|parent| is_checkout(parent))
}

/// Whether `folder` is the top of a checkout, a worktree or a submodule.
pub fn is_checkout(folder: &Path) -> bool {
    // Codex's sandbox puts an empty `.git` in each folder that it may write to, `/tmp` among them.
    folder.join(".git/HEAD").exists() || folder.join(".git").is_file()
}

/// The project that `folder` belongs to: a repository with its worktrees, else the folder itself.
/// This starts no git process.
pub fn project_of(folder: &Path) -> PathBuf {
    let Some(checkout) = checkout_of(folder) else {
        return folder.to_owned();
    };
    project_of_worktree(checkout).unwrap_or_else(|| checkout.to_owned())
}

/// The main checkout, else the git folder, of a linked worktree. Any other checkout has none.
fn project_of_worktree(worktree: &Path) -> Option<PathBuf> {
    let own_folder = named_git_folder(worktree)?;
    // Anyone can write a `.git` file; only a real worktree is pointed back to.
    let pointer_back = fs::read_to_string(own_folder.join("gitdir")).ok()?;
    let pointed_to = own_folder.join(pointer_back.trim()).canonicalize().ok()?;
    if pointed_to != worktree.join(".git").canonicalize().ok()? {
        return None;
    }
    let common = own_folder.parent()?.parent()?.canonicalize().ok()?;
    if common.ends_with(".git") {
        common.parent().map(Path::to_owned)
    } else {
        Some(common)
    }
}

/// The one folder that stands for a checkout and all its worktrees: the main checkout, else the
/// git folder.
///
/// Unlike [`project_of`], it believes any `.git` file, as git does for a worktree that was moved.
/// So it is only for finding limits.
pub fn repository_of(checkout: &Path) -> PathBuf {
    let Some(own_folder) = named_git_folder(checkout).filter(|folder| folder.is_dir()) else {
        return checkout.to_owned();
    };
    let way_to_common = fs::read_to_string(own_folder.join("commondir")).unwrap_or_default();
    let common = files::resolve_symlinks(&own_folder.join(way_to_common.trim()));
    if common.ends_with(".git")
        && let Some(main_checkout) = common.parent()
    {
        return main_checkout.to_owned();
    }
    // A submodule's git folder is inside its superproject's, and says where its checkout is.
    let config = fs::read_to_string(common.join("config")).unwrap_or_default();
    let way_to_checkout = config
        .lines()
        .find_map(|line| line.trim().strip_prefix("worktree = "));
    match way_to_checkout {
        Some(way) => files::resolve_symlinks(&common.join(way.trim_matches('"'))),
        None => common,
    }
}

/// The git folder that a checkout's `.git` file names.
fn named_git_folder(checkout: &Path) -> Option<PathBuf> {
    let pointer = fs::read_to_string(checkout.join(".git")).ok()?;
    Some(checkout.join(pointer.strip_prefix("gitdir:")?.trim()))
}

/// Every folder whose limits hold in `folder`, outermost first and with links followed.
///
/// They are the folder, those above it, and for each worktree among them its repository, with
/// those above that.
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

/// The git folder that a checkout shares with all its worktrees, as git itself finds it.
pub fn common_folder(checkout: &Path) -> Result<PathBuf> {
    let folder = git(checkout, &["rev-parse", "--git-common-dir"])?;
    Ok(checkout.join(folder).canonicalize()?)
}

/// The commit that is checked out. This fails in a repository that has none.
pub fn head(folder: &Path) -> Result<String> {
    git(folder, &["rev-parse", "--verify", "HEAD"])
}

/// The names of the local branches.
pub fn branches(folder: &Path) -> Result<Vec<String>> {
    let format = "--format=%(refname:strip=2)";
    let listing = git(folder, &["for-each-ref", format, "refs/heads"])?;
    Ok(listing.lines().map(str::to_owned).collect())
}

/// The paths of a checkout's submodules, from its top.
pub fn submodules_of(checkout: &Path) -> Result<Vec<PathBuf>> {
    let index = git(checkout, &["ls-files", "-z", "--stage"])?;
    Ok(index
        .split('\0')
        .filter(|entry| entry.starts_with(SUBMODULE_MODE))
        .filter_map(|entry| entry.split_once('\t'))
        .map(|(_, path)| path.into())
        .collect())
}

/// The files that differ from HEAD, untracked ones too. Outside a repository there are none.
pub fn uncommitted(folder: &Path) -> Vec<PathBuf> {
    let Some(top) = checkout_of(folder) else {
        return Vec::new();
    };
    let status = [
        "--no-optional-locks",
        "status",
        "--porcelain",
        "-z",
        "--no-renames",
        "--ignore-submodules=all",
    ];
    let listing = git(top, &status).unwrap_or_else(|error| {
        let top = top.display();
        tracing::warn!("The uncommitted files of {top} cannot be listed: {error:#}");
        String::new()
    });
    listing
        .split('\0')
        .filter_map(|entry| entry.trim_start().split_once(' '))
        .map(|(_status, path)| top.join(path.trim_start()))
        .collect()
}
