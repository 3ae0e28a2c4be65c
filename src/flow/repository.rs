//! A flow's branch and worktree. The user's own branch and files are never touched, and nothing is pushed.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::error::UserError;
use crate::git::{self, git};
use crate::sandbox;
use crate::text::{one_line, without_middle};

/// Inside the project, where a host's own sandbox and permissions reach.
const WORKTREES: &str = ".relay/worktrees";
const DEPENDENCIES: [&str; 4] = ["node_modules", ".venv", "venv", "vendor"];
/// The next worker would take its hooks and servers from these.
const SETTINGS: [&str; 4] = [".claude", ".codex", ".gemini", ".mcp.json"];
const STAND_IN_AUTHOR: [&str; 4] = ["-c", "user.name=task-relay", "-c", "user.email=task-relay@localhost"];
/// Whatever the user's config says, so that the patch applies.
const DIFF: [&str; 7] =
    ["diff", "--no-color", "--no-ext-diff", "--no-textconv", "--unified=3", "--src-prefix=a/", "--dst-prefix=b/"];

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Repository {
    pub project: PathBuf,
    /// Where the flow was started.
    pub checkout: PathBuf,
    pub git_folder: PathBuf,
    pub baseline: String,
    pub branch: String,
    pub worktree: PathBuf,
    has_author: bool,
}

impl Repository {
    /// Chooses them and makes nothing. Gives what the caller should know, too.
    pub fn plan(cwd: &Path, id: &str, goal: &str, branch: Option<&str>) -> Result<(Self, Vec<String>)> {
        let checkout = git::checkout_of(cwd).ok_or_else(|| {
            UserError::new("a flow needs a git repository, and this folder is in none")
                .hint("run `git init`, and commit")
        })?;
        let git_folder = git_folder_of(checkout)?;
        let baseline = git(checkout, &["rev-parse", "--verify", "HEAD"])
            .map_err(|_| UserError::new("this repository has no commit to start from").hint("make one first"))?;
        let branch = branch.map_or_else(|| format!("relay/{}{}", slug(goal), &id[id.len() - 6..]), Into::into);
        check_free(checkout, &branch)?;
        let has_author =
            git(checkout, &["var", "GIT_AUTHOR_IDENT"]).and(git(checkout, &["var", "GIT_COMMITTER_IDENT"])).is_ok();

        let (project, uncommitted) = (git::project_of(cwd), git::uncommitted(checkout).len());
        let has_hooks = git(checkout, &["config", "--local", "core.hooksPath"]).is_ok()
            || ["pre-commit", "commit-msg"].iter().any(|hook| project.join(".git/hooks").join(hook).exists());
        let notes = [
            (uncommitted > 0).then(|| {
                format!("it starts from {:.10}, without your uncommitted changes to {uncommitted} file(s)", baseline)
            }),
            (!has_author).then(|| "git has no user.name and user.email, so the commits are by task-relay".into()),
            checkout.join(".gitmodules").exists().then(|| "its worktree has your submodules empty".into()),
            has_hooks.then(|| "its commits skip your git hooks, which could run the models' code unasked".into()),
        ];
        let worktree = project.join(WORKTREES).join(id);
        Ok((
            Self { project, checkout: checkout.to_owned(), git_folder, baseline, branch, worktree, has_author },
            notes.into_iter().flatten().collect(),
        ))
    }

    /// Makes the branch and the worktree, or whichever of them is missing.
    pub fn make(&self, is_unused: bool) -> Result<()> {
        if self.exists() && !is_unused {
            return Ok(());
        }
        let (folder, path) = (self.project.join(WORKTREES), self.worktree.to_string_lossy());
        fs::create_dir_all(&folder).and_then(|()| fs::write(folder.join(".gitignore"), "*\n"))?;
        if git(&self.project, &["rev-parse", "--verify", &format!("refs/heads/{}", self.branch)]).is_err() {
            git(&self.project, &["branch", "--no-track", &self.branch, &self.baseline])?;
        }
        if is_unused {
            // A crash may have left half a checkout.
            let _ = fs::remove_dir_all(&self.worktree);
        }
        // Twice, in case git still has it on record and locked.
        git(&self.project, &["worktree", "add", "--force", "--force", &path, &self.branch]).map(drop)
    }

    pub fn exists(&self) -> bool {
        self.worktree.join(".git").exists()
    }

    /// Commits whatever has changed.
    pub fn checkpoint(&self, subject: &str) -> Result<()> {
        let place = self.worktree.display();
        self.secure()?;
        let current = self.git(&["branch", "--show-current"])?;
        ensure!(current == self.branch, "{place} has left its branch; run `git switch {}` there", self.branch);
        let untracked = self.git(&["ls-files", "--others", "--exclude-standard", "-z"])?;
        untracked.split('\0').for_each(|path| sandbox::remove_if_placeholder(&self.worktree.join(path)));
        self.git(&["add", "--all"])?;
        if self.git(&["diff", "--cached", "--quiet"]).is_err() {
            let author = if self.has_author { &[][..] } else { &STAND_IN_AUTHOR };
            self.git(&[author, &["commit", "--no-gpg-sign", "--message", &one_line(subject, 72)]].concat())?;
        }
        Ok(())
    }

    /// Takes away what the verification left. All work is committed before that starts.
    pub fn tidy(&self) -> Result<()> {
        self.secure()?;
        self.git(&["reset", "--hard"]).and(self.git(&["clean", "-ffd"]))?;
        self.git(&[&["clean", "-ffdx", "--"][..], &SETTINGS].concat()).map(drop)
    }

    /// Makes it safe for git to look at what a model has written, and sure that a commit would hold all of it.
    fn secure(&self) -> Result<()> {
        let is_ours = |folder: &Path| git_folder_of(folder).is_ok_and(|it| it.starts_with(&self.git_folder));
        ensure!(
            self.exists() && is_ours(&self.worktree),
            "{} is no longer a worktree of this repository",
            self.worktree.display()
        );
        let listed = |more| self.git(&["ls-files", "-z", more, "--exclude-standard"]);
        let staged = listed("--stage")?;
        let submodules =
            staged.split('\0').filter(|it| it.starts_with("160000")).filter_map(|it| Some(it.split_once('\t')?.1));
        for folder in submodules.map(|path| self.worktree.join(path)) {
            let is_empty = folder.read_dir().map_or(true, |mut entries| entries.next().is_none());
            let is_checked_out = || {
                folder.join(".git").is_file()
                    && is_ours(&folder)
                    && git(&folder, &["status", "--porcelain"]).is_ok_and(|it| it.is_empty())
            };
            ensure!(
                is_empty || is_checked_out(),
                "{} is a submodule, whose files a flow cannot commit; move them out of it",
                folder.display()
            );
        }
        // git would keep only a link to a repository within, and would run the filters that its config names.
        while let Some(inner) = listed("--others")?.split('\0').find(|path| path.ends_with('/')) {
            let aside = self.worktree.with_extension("nested").join(inner);
            let _ = fs::remove_dir_all(aside.join(".git"));
            fs::create_dir_all(&aside)
                .and_then(|()| fs::rename(self.worktree.join(inner).join(".git"), aside.join(".git")))?;
        }
        Ok(())
    }

    /// Keeps the worktree's state under a ref of its own, if it differs from the branch. Gives that ref.
    pub fn set_aside(&self) -> Result<Option<String>> {
        self.secure()?;
        self.git(&["add", "--all"])?;
        let (commit, name) =
            (self.git(&[&STAND_IN_AUTHOR[..], &["stash", "create"]].concat())?, format!("refs/relay/{}", self.branch));
        (!commit.is_empty())
            .then(|| self.git(&["update-ref", "--create-reflog", &name, &commit]).map(|_| name))
            .transpose()
    }

    pub fn head(&self) -> Result<String> {
        git(&self.project, &["rev-parse", &self.tip()])
    }

    /// The folders of installed packages that the user's checkout has and the worktree lacks.
    pub fn dependencies(&self) -> Vec<PathBuf> {
        let ignored =
            git(&self.checkout, &["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"]);
        let is_lacking = |path: &PathBuf| {
            let (own, above) = (self.worktree.join(path), self.worktree.join(path.parent().unwrap_or(path)));
            above.is_dir() && !own.is_symlink() && own.read_dir().map_or(true, |mut entries| entries.next().is_none())
        };
        let folders = ignored.unwrap_or_default().split('\0').map(PathBuf::from).collect::<Vec<_>>().into_iter();
        folders.filter(|path| DEPENDENCIES.iter().any(|name| path.ends_with(name)) && is_lacking(path)).collect()
    }

    pub fn is_diff_empty(&self) -> bool {
        git(&self.project, &["diff", "--quiet", &self.baseline, &self.tip(), "--"]).is_ok()
    }

    pub fn diff_to_read(&self, room: usize) -> Result<String> {
        let diff =
            |more: &[&str]| git(&self.project, &[&DIFF[..], more, &[&self.baseline, &self.tip(), "--"]].concat());
        Ok(match without_middle(&diff(&[])?, room) {
            (whole, 0) => whole,
            (part, _) => {
                let (files, _) = without_middle(&diff(&["--name-status"])?, room / 4);
                format!("It is too long to show whole, so read the files that it leaves out.\n{files}\n\n{part}")
            }
        })
    }

    pub fn write_patch(&self, path: &Path) -> Result<()> {
        let output = format!("--output={}", std::path::absolute(path)?.display());
        git(&self.project, &[&DIFF[..], &["--binary", &output, &self.baseline, &self.tip(), "--"]].concat()).map(drop)
    }

    /// Removes the worktree, unless something in it is not on the branch. Says whether it is gone.
    pub fn put_away(&self) -> Result<bool> {
        if self.exists() {
            if self.secure().is_err()
                || !self.git(&["status", "--porcelain", "--ignored", "--untracked-files=normal"])?.is_empty()
            {
                return Ok(false);
            }
            git(&self.project, &["worktree", "remove", "--force", &self.worktree.to_string_lossy()])?;
        }
        let folder = self.project.join(WORKTREES);
        if folder.read_dir().is_ok_and(|entries| entries.count() == 1) {
            // They stay if anything else is in them.
            let _ = fs::remove_file(folder.join(".gitignore"))
                .and(fs::remove_dir(&folder))
                .and(fs::remove_dir(self.project.join(".relay")));
        }
        Ok(true)
    }

    fn tip(&self) -> String {
        format!("refs/heads/{}", self.branch)
    }

    fn git(&self, args: &[&str]) -> Result<String> {
        git(&self.worktree, args).with_context(|| format!("in {}", self.worktree.display()))
    }
}

fn git_folder_of(checkout: &Path) -> Result<PathBuf> {
    Ok(checkout.join(git(checkout, &["rev-parse", "--git-common-dir"])?).canonicalize()?)
}

fn check_free(checkout: &Path, branch: &str) -> Result<(), UserError> {
    let refused =
        |why: &str| Err(UserError::new(format!("the branch `{branch}` {why}")).hint("name another with `--branch`"));
    let default = git(checkout, &["symbolic-ref", "--short", "refs/remotes/origin/HEAD"]).unwrap_or_default();
    let taken = git(checkout, &["for-each-ref", "--format=%(refname:strip=2)", "refs/heads"]).unwrap_or_default();
    if branch.starts_with('-') || git(checkout, &["check-ref-format", &format!("refs/heads/{branch}")]).is_err() {
        refused("has a name that git does not take")
    } else if ["HEAD", "main", "master", default.trim_start_matches("origin/")].contains(&branch) {
        refused("is the default one, which a flow never works on")
    } else if let Some(other) =
        taken.lines().find(|it| Path::new(it).starts_with(branch) || Path::new(branch).starts_with(it))
    {
        refused(&format!("is taken by `{other}`"))
    } else {
        Ok(())
    }
}

/// The goal's first words, each with a dash after it.
fn slug(goal: &str) -> String {
    let words = goal.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    words.take(4).map(|word| format!("{:.12}-", word.to_lowercase())).collect()
}
