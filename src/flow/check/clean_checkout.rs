//! A new checkout of a flow's branch, in which its check runs.
//!
//! The flow's own worktree can differ from the branch in many ways, and a check that passes there
//! says nothing of what the user will merge.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::left_out::{caches_in, is_package_folder, is_real_folder};
use crate::flow::repository::Repository;
use crate::git::{self, Force, Start, Worktree, git};

/// A worktree that holds one commit, and otherwise only the build caches of the last check.
#[derive(Debug)]
pub struct CleanCheckout {
    pub path: PathBuf,
    pub commit: String,
}

impl CleanCheckout {
    /// Makes it from the branch as it is now, in the place of the last one.
    pub fn make(repository: &Repository) -> Result<Self> {
        let path = path_of(repository);
        let previous = previous_path_of(repository);
        let commit = repository.head()?;
        // A check may have changed anything in the last one, so git is never run there again.
        remove_folder(&previous)?;
        if is_real_folder(&path) {
            fs::rename(&path, &previous)?;
        }
        Worktree::new(&repository.worktree, &path).add(Start::Commit(&commit))?;
        copy_submodules(&repository.worktree, &path)?;

        let checkout = Self { path, commit };
        checkout.take_caches_from(&previous)?;
        remove_folder(&previous)?;
        Ok(checkout)
    }

    /// Removes it, if there is one.
    pub fn remove(repository: &Repository) -> Result<()> {
        let path = path_of(repository);
        remove_folder(&previous_path_of(repository))?;
        remove_folder(&path)?;
        let worktree = Worktree::new(&repository.project, &path);
        // This fails if git has no record of it, as before a flow's first check.
        if let Err(error) = worktree.remove(Force::ContentsAndLock) {
            tracing::debug!("No record of the check's checkout was removed: {error:#}");
        }
        Ok(())
    }

    /// The name of its own folder under `.git/worktrees`.
    pub fn name_in_git(&self) -> Result<String> {
        Worktree::name_in_git(&self.path)
    }

    /// Makes sure of the folder that the check runs in, which the branch may lack.
    pub fn make_folder(&self, folder: &Path) -> Result<()> {
        let path = self.path.join(folder);
        let nearest = path
            .ancestors()
            .find(|parent| parent.exists())
            .unwrap_or(&path);
        ensure!(
            self.holds(nearest),
            "on the branch, {} leads out of the repository, so the check cannot run there; \
             make it a folder again",
            folder.display()
        );
        fs::create_dir_all(&path)
            .with_context(|| format!("cannot make {} for the check", folder.display()))
    }

    /// Whether a folder can be put at this path without covering any of the branch.
    pub fn has_room_for(&self, folder: &Path) -> bool {
        let path = self.path.join(folder);
        path.symlink_metadata().is_err() && path.parent().is_some_and(|parent| self.holds(parent))
    }

    /// The folders of installed packages that the user's checkout has, and that fit in here.
    pub fn users_packages(&self, repository: &Repository) -> Vec<PathBuf> {
        let list = [
            "ls-files",
            "-z",
            "--others",
            "--ignored",
            "--exclude-standard",
            "--directory",
        ];
        let ignored = git(&repository.checkout, &list).unwrap_or_else(|error| {
            tracing::warn!("The check goes without the user's installed packages: {error:#}");
            String::new()
        });
        let paths = ignored
            .split_terminator('\0')
            .map(|path| PathBuf::from(path.trim_end_matches('/')));
        paths
            .filter(|path| is_package_folder(path) && self.has_room_for(path))
            .collect()
    }

    /// Whether the path is there, and no link on the way to it leads out.
    fn holds(&self, path: &Path) -> bool {
        self.path
            .canonicalize()
            .is_ok_and(|top| path.canonicalize().is_ok_and(|real| real.starts_with(top)))
    }

    fn take_caches_from(&self, previous: &Path) -> Result<()> {
        for cache in caches_in(previous) {
            let relative = cache.strip_prefix(previous)?;
            if self.has_room_for(relative) {
                remove_finished_programs(&cache);
                // Without its cache, a build is only slower.
                if let Err(error) = fs::rename(&cache, self.path.join(relative)) {
                    let cache = relative.display();
                    tracing::warn!("The check goes without the build cache {cache}: {error}");
                }
            }
        }
        Ok(())
    }
}

fn path_of(repository: &Repository) -> PathBuf {
    repository.worktree.with_added_extension("check")
}

/// Where the last checkout is kept while its caches are taken.
fn previous_path_of(repository: &Repository) -> PathBuf {
    repository.worktree.with_added_extension("last-check")
}

/// Fills each submodule that someone has checked out in the worktree with its committed files.
fn copy_submodules(from: &Path, to: &Path) -> Result<()> {
    for submodule in git::submodules_of(from)? {
        let source = from.join(&submodule);
        let target = to.join(&submodule);
        if source.join(".git").is_file() {
            let prefix = format!("--prefix={}/", target.display());
            git(&source, &["checkout-index", "--all", &prefix])?;
            copy_submodules(&source, &target)?;
        }
    }
    Ok(())
}

/// cargo leaves a program in place after its source has gone. It puts the others back without
/// compiling them.
fn remove_finished_programs(cache: &Path) {
    let profiles = ["debug", "release"].map(|profile| cache.join(profile));
    for profile in profiles.iter().filter(|profile| is_real_folder(profile)) {
        for entry in profile.read_dir().into_iter().flatten().flatten() {
            // This fails on the folders, which hold the cache itself.
            let _ = fs::remove_file(entry.path());
        }
    }
}

fn remove_folder(folder: &Path) -> Result<()> {
    if !is_real_folder(folder) || fs::remove_dir_all(folder).is_ok() {
        return Ok(());
    }
    make_writable(folder);
    fs::remove_dir_all(folder)
        .with_context(|| format!("cannot remove {}; remove it yourself", folder.display()))
}

/// Some tools leave read-only folders, as Go does for its modules.
fn make_writable(folder: &Path) {
    // If this fails, so does the removal, which names the cause.
    let _ = fs::set_permissions(folder, fs::Permissions::from_mode(0o700));
    for entry in folder.read_dir().into_iter().flatten().flatten() {
        if is_real_folder(&entry.path()) {
            make_writable(&entry.path());
        }
    }
}
