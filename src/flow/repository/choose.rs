//! Choosing the branch, the worktree and the folder of a new flow. Nothing is made yet.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{Repository, WORKTREES};
use crate::error::UserError;
use crate::git::{self, git};

/// How many characters from the end of a flow's id go into its branch's name.
const ID_SUFFIX_LENGTH: usize = 6;

impl Repository {
    /// `branch` is the name that the user gave, if any.
    pub fn choose(cwd: &Path, id: &str, goal: &str, branch: Option<&str>) -> Result<Self> {
        let checkout = git::checkout_of(cwd).ok_or_else(|| {
            UserError::new("a flow needs a git repository, and this folder is in none")
                .hint("run `git init`, and commit")
        })?;
        let git_folder = git::common_folder(checkout)?;
        let baseline = git::head(checkout).map_err(|_| {
            UserError::new("this repository has no commit to start from").hint("make one first")
        })?;
        let branch = branch.map_or_else(|| usual_branch_name(id, goal), str::to_owned);
        if let Some(problem) = problem_with_branch(checkout, &branch) {
            return Err(UserError::new(format!("the branch `{branch}` {problem}"))
                .hint("name another with `--branch`")
                .into());
        }
        let project = git::project_of(cwd);
        Ok(Self {
            worktree: project.join(WORKTREES).join(id),
            project,
            checkout: checkout.to_owned(),
            folder: working_folder(checkout, cwd),
            git_folder,
            baseline,
            branch,
            has_author: git::succeeds(checkout, &["var", "GIT_AUTHOR_IDENT"])
                && git::succeeds(checkout, &["var", "GIT_COMMITTER_IDENT"]),
        })
    }

    /// What the user should know of a new flow in this repository.
    pub fn notes_at_start(&self) -> Vec<String> {
        let mut notes = Vec::new();
        if !self.folder.is_empty() {
            notes.push(format!(
                "it reads the goal as meant for {}, and runs its check there",
                self.folder.display()
            ));
        }
        let uncommitted = git::uncommitted(&self.checkout).len();
        if uncommitted > 0 {
            notes.push(format!(
                "it starts from {:.10}, without your uncommitted changes to {uncommitted} file(s)",
                self.baseline
            ));
        }
        if !self.has_author {
            let note = "git has no user.name and user.email, so the commits are by task-relay";
            notes.push(note.into());
        }
        if self.checkout.join(".gitmodules").exists() {
            notes.push("its worktree has your submodules empty".into());
        }
        if self.has_commit_hooks() {
            let note = "its commits skip your git hooks, which could run the models' code unasked";
            notes.push(note.into());
        }
        notes
    }

    fn has_commit_hooks(&self) -> bool {
        let hooks = self.project.join(".git/hooks");
        git::succeeds(&self.checkout, &["config", "--local", "core.hooksPath"])
            || hooks.join("pre-commit").exists()
            || hooks.join("commit-msg").exists()
    }
}

/// The goal's first words and the end of the id, as in `relay/make-the-sum-right-ec0d9a`.
fn usual_branch_name(id: &str, goal: &str) -> String {
    let mut parts: Vec<_> = goal
        .split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty())
        .take(4)
        .map(|word| format!("{:.12}", word.to_lowercase()))
        .collect();
    parts.push(id[id.len() - ID_SUFFIX_LENGTH..].to_owned());
    format!("relay/{}", parts.join("-"))
}

/// Why a flow cannot have this branch, in words that follow its name.
fn problem_with_branch(checkout: &Path, branch: &str) -> Option<String> {
    let full_name = format!("refs/heads/{branch}");
    if branch.starts_with('-') || !git::succeeds(checkout, &["check-ref-format", &full_name]) {
        return Some("has a name that git does not take".into());
    }
    let find_default = ["symbolic-ref", "--short", "refs/remotes/origin/HEAD"];
    let default = git(checkout, &find_default).unwrap_or_default();
    if ["HEAD", "main", "master", default.trim_prefix("origin/")].contains(&branch) {
        return Some("is the default one, which a flow never works on".into());
    }
    // git keeps branches as files, so `a` and `a/b` cannot both exist.
    let existing = git::branches(checkout).unwrap_or_default();
    let other = existing.iter().find(|other| {
        Path::new(other).starts_with(branch) || Path::new(branch).starts_with(other)
    })?;
    Some(format!("is taken by `{other}`"))
}

/// `cwd` from the top of the checkout. No branch can hold an ignored folder, so the nearest parent
/// that is not ignored stands for one.
fn working_folder(checkout: &Path, cwd: &Path) -> PathBuf {
    let is_ignored = |folder: &Path| {
        let path = format!("./{}", folder.display());
        folder.starts_with(".git") || git::succeeds(checkout, &["check-ignore", "--", &path])
    };
    let relative = cwd.strip_prefix(checkout).unwrap_or(Path::new(""));
    relative
        .ancestors()
        .find(|folder| !is_ignored(folder))
        .map_or_default(Path::to_owned)
}
