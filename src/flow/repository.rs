//! A flow's branch and worktree. The user's own branch and files are never touched, and nothing is pushed.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::clean_checkout::CleanCheckout;
use super::left_out;
use crate::error::UserError;
use crate::git::{self, git};
use crate::os::sandbox;
use crate::text::{one_line, without_middle};

/// Inside the project, where a host's own sandbox and permissions reach.
const WORKTREES: &str = ".relay/worktrees";
/// The next worker would take its hooks and servers from these.
pub const SETTINGS: [&str; 4] = [".claude", ".codex", ".gemini", ".mcp.json"];
const STAND_IN_AUTHOR: [&str; 4] = [
    "-c",
    "user.name=task-relay",
    "-c",
    "user.email=task-relay@localhost",
];
/// Whatever the user's config says, so that the patch applies.
const DIFF: [&str; 7] = [
    "diff",
    "--no-color",
    "--no-ext-diff",
    "--no-textconv",
    "--unified=3",
    "--src-prefix=a/",
    "--dst-prefix=b/",
];

/// Where a flow works.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Repository {
    pub project: PathBuf,
    /// The top of the user's checkout.
    pub checkout: PathBuf,
    /// Where the flow was started, from that top. Its check runs there. A flow of 0.1.0 was planned for the top.
    #[serde(default)]
    pub folder: PathBuf,
    pub git_folder: PathBuf,
    pub baseline: String,
    pub branch: String,
    pub worktree: PathBuf,
    has_author: bool,
}

impl Repository {
    /// Chooses them and makes nothing. Gives what the caller should know, too.
    pub fn plan(
        cwd: &Path,
        id: &str,
        goal: &str,
        branch: Option<&str>,
    ) -> Result<(Self, Vec<String>)> {
        let checkout = git::checkout_of(cwd).ok_or_else(|| {
            UserError::new("a flow needs a git repository, and this folder is in none")
                .hint("run `git init`, and commit")
        })?;
        let git_folder = git_folder_of(checkout)?;
        let baseline = git(checkout, &["rev-parse", "--verify", "HEAD"]).map_err(|_| {
            UserError::new("this repository has no commit to start from").hint("make one first")
        })?;
        let branch = branch.map_or_else(
            || format!("relay/{}{}", slug(goal), &id[id.len() - 6..]),
            Into::into,
        );
        check_free(checkout, &branch)?;
        let has_author = git(checkout, &["var", "GIT_AUTHOR_IDENT"])
            .and(git(checkout, &["var", "GIT_COMMITTER_IDENT"]))
            .is_ok();

        let (project, uncommitted) = (git::project_of(cwd), git::uncommitted(checkout).len());
        let has_hooks = git(checkout, &["config", "--local", "core.hooksPath"]).is_ok()
            || ["pre-commit", "commit-msg"]
                .iter()
                .any(|hook| project.join(".git/hooks").join(hook).exists());
        let folder = working_folder(checkout, cwd);
        let notes = [
            (!folder.is_empty())
                .then(|| format!("it reads the goal as meant for {}, and runs its check there", folder.display())),
            (uncommitted > 0).then(|| {
                format!("it starts from {:.10}, without your uncommitted changes to {uncommitted} file(s)", baseline)
            }),
            (!has_author).then(|| "git has no user.name and user.email, so the commits are by task-relay".into()),
            checkout.join(".gitmodules").exists().then(|| "its worktree has your submodules empty".into()),
            has_hooks.then(|| "its commits skip your git hooks, which could run the models' code unasked".into()),
        ];
        let worktree = project.join(WORKTREES).join(id);
        Ok((
            Self {
                project,
                checkout: checkout.to_owned(),
                folder,
                git_folder,
                baseline,
                branch,
                worktree,
                has_author,
            },
            notes.into_iter().flatten().collect(),
        ))
    }

    /// Makes the branch and the worktree, or whichever of them is missing.
    pub fn make(&self, is_unused: bool) -> Result<()> {
        if self.exists() && !is_unused {
            return Ok(());
        }
        let (folder, path) = (
            self.project.join(WORKTREES),
            self.worktree.to_string_lossy(),
        );
        fs::create_dir_all(&folder).and_then(|()| fs::write(folder.join(".gitignore"), "*\n"))?;
        if git(
            &self.project,
            &[
                "rev-parse",
                "--verify",
                &format!("refs/heads/{}", self.branch),
            ],
        )
        .is_err()
        {
            git(
                &self.project,
                &["branch", "--no-track", &self.branch, &self.baseline],
            )?;
        }
        if is_unused {
            // A crash may have left half a checkout.
            let _ = fs::remove_dir_all(&self.worktree);
        }
        // Twice, in case git still has it on record and locked.
        git(
            &self.project,
            &["worktree", "add", "--force", "--force", &path, &self.branch],
        )
        .map(drop)
    }

    /// The flow's folder in the user's checkout.
    pub fn started_in(&self) -> PathBuf {
        self.checkout.join(&self.folder)
    }

    pub fn exists(&self) -> bool {
        self.worktree.join(".git").exists()
    }

    /// Commits whatever has changed.
    pub fn checkpoint(&self, subject: &str) -> Result<()> {
        let place = self.worktree.display();
        self.secure()?;
        let current = self.git(&["branch", "--show-current"])?;
        ensure!(
            current == self.branch,
            "{place} has left its branch; run `git switch {}` there",
            self.branch
        );
        let untracked = self.git(&["ls-files", "--others", "--exclude-standard", "-z"])?;
        untracked
            .split('\0')
            .for_each(|path| sandbox::remove_if_placeholder(&self.worktree.join(path)));
        self.git(&["add", "--all"])?;
        if self.git(&["diff", "--cached", "--quiet"]).is_err() {
            let author = if self.has_author {
                &[][..]
            } else {
                &STAND_IN_AUTHOR
            };
            self.git(
                &[
                    author,
                    &[
                        "commit",
                        "--no-gpg-sign",
                        "--message",
                        &one_line(subject, 72),
                    ],
                ]
                .concat(),
            )?;
        }
        Ok(())
    }

    /// Takes away what a check of 0.1.0 left, which ran in the worktree. All work was committed before it started.
    pub fn tidy(&self) -> Result<()> {
        self.secure()?;
        self.git(&["reset", "--hard"])
            .and(self.git(&["clean", "-ffd"]))?;
        self.remove_uncommitted_settings()
    }

    /// Moves the CLIs' ignored settings out of the worktree, so that no worker can plant any for the next.
    /// Gives the folder that they are in, if there were any.
    pub fn move_ignored_settings(&self) -> Result<Option<PathBuf>> {
        let aside = self.worktree.with_added_extension("settings");
        let ignored = self.git(&[&["ls-files", "-z", "--others", "--"][..], &SETTINGS].concat())?;
        let mut has_moved_any = false;
        for name in ignored.split_terminator('\0') {
            let source = self.worktree.join(name);
            let target = aside.join(name);
            sandbox::remove_if_placeholder(&source);
            if source.symlink_metadata().is_ok() {
                make_real_folders(&aside, Path::new(name).parent().unwrap_or(Path::new("")))?;
                fs::rename(&source, &target)
                    .with_context(|| format!("cannot move {}; remove it", source.display()))?;
                has_moved_any = true;
            }
        }
        self.remove_uncommitted_settings()?;
        Ok(has_moved_any.then_some(aside))
    }

    fn remove_uncommitted_settings(&self) -> Result<()> {
        self.git(&[&["clean", "-ffdx", "--"][..], &SETTINGS].concat())
            .map(drop)
    }

    /// Makes it safe for git to look at what a model has written, and sure that a commit would hold all of it.
    fn secure(&self) -> Result<()> {
        let is_ours =
            |folder: &Path| git_folder_of(folder).is_ok_and(|it| it.starts_with(&self.git_folder));
        ensure!(
            self.exists() && is_ours(&self.worktree),
            "{} is no longer a worktree of this repository",
            self.worktree.display()
        );
        for folder in submodules_of(&self.worktree)?
            .iter()
            .map(|path| self.worktree.join(path))
        {
            let is_empty = folder
                .read_dir()
                .map_or(true, |mut entries| entries.next().is_none());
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
        let untracked = || self.git(&["ls-files", "-z", "--others", "--exclude-standard"]);
        while let Some(inner) = untracked()?.split('\0').find(|path| path.ends_with('/')) {
            let aside = self.worktree.with_extension("nested").join(inner);
            let _ = fs::remove_dir_all(aside.join(".git"));
            fs::create_dir_all(&aside).and_then(|()| {
                fs::rename(self.worktree.join(inner).join(".git"), aside.join(".git"))
            })?;
        }
        Ok(())
    }

    /// Keeps the worktree's state under a ref of its own, if it differs from the branch. Gives that ref.
    pub fn set_aside(&self) -> Result<Option<String>> {
        self.secure()?;
        self.git(&["add", "--all"])?;
        let (commit, name) = (
            self.git(&[&STAND_IN_AUTHOR[..], &["stash", "create"]].concat())?,
            format!("refs/relay/{}", self.branch),
        );
        (!commit.is_empty())
            .then(|| {
                self.git(&["update-ref", "--create-reflog", &name, &commit])
                    .map(|_| name)
            })
            .transpose()
    }

    pub fn head(&self) -> Result<String> {
        git(&self.project, &["rev-parse", &self.tip()])
    }

    /// Whether the branch has this file or folder.
    pub fn has_committed(&self, path: &str) -> bool {
        git(
            &self.project,
            &["cat-file", "-e", &format!("{}:{path}", self.tip())],
        )
        .is_ok()
    }

    pub fn is_diff_empty(&self) -> bool {
        git(
            &self.project,
            &["diff", "--quiet", &self.baseline, &self.tip(), "--"],
        )
        .is_ok()
    }

    pub fn diff_to_read(&self, room: usize) -> Result<String> {
        let diff = |more: &[&str]| {
            git(
                &self.project,
                &[&DIFF[..], more, &[&self.baseline, &self.tip(), "--"]].concat(),
            )
        };
        Ok(match without_middle(&diff(&[])?, room) {
            (whole, 0) => whole,
            (part, _) => {
                let (files, _) = without_middle(&diff(&["--name-status"])?, room / 4);
                format!(
                    "It is too long to show whole, so read the files that it leaves out.\n{files}\n\n{part}"
                )
            }
        })
    }

    pub fn write_patch(&self, path: &Path) -> Result<()> {
        let output = format!("--output={}", std::path::absolute(path)?.display());
        git(
            &self.project,
            &[
                &DIFF[..],
                &["--binary", &output, &self.baseline, &self.tip(), "--"],
            ]
            .concat(),
        )
        .map(drop)
    }

    /// Removes the worktree, unless something in it is not on the branch. Says whether it is gone.
    pub fn put_away(&self) -> Result<bool> {
        CleanCheckout::remove(self)?;
        if self.exists() {
            if self.secure().is_err() || self.has_files_of_its_own()? {
                return Ok(false);
            }
            git(
                &self.project,
                &[
                    "worktree",
                    "remove",
                    "--force",
                    &self.worktree.to_string_lossy(),
                ],
            )?;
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

    fn has_files_of_its_own(&self) -> Result<bool> {
        let status = self.git(&[
            "status",
            "--porcelain",
            "--ignored",
            "--untracked-files=normal",
        ])?;
        Ok(!status.is_empty() || !left_out::unnoticed_edits(self)?.is_empty())
    }

    fn tip(&self) -> String {
        format!("refs/heads/{}", self.branch)
    }

    /// Runs git in the worktree.
    pub fn git(&self, args: &[&str]) -> Result<String> {
        git(&self.worktree, args).with_context(|| format!("in {}", self.worktree.display()))
    }
}

/// Makes `folder` under `top`. A link that an earlier round has left on the way is replaced, never followed.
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

/// The paths of a checkout's submodules.
pub fn submodules_of(checkout: &Path) -> Result<Vec<PathBuf>> {
    let staged = git(checkout, &["ls-files", "-z", "--stage"])?;
    let links = staged
        .split('\0')
        .filter(|entry| entry.starts_with("160000"));
    Ok(links
        .filter_map(|entry| Some(entry.split_once('\t')?.1.into()))
        .collect())
}

/// `cwd` from the top of the checkout. No branch can hold an ignored folder, so the nearest other stands for it.
fn working_folder(checkout: &Path, cwd: &Path) -> PathBuf {
    let is_ignored = |folder: &Path| {
        folder.starts_with(".git")
            || git(
                checkout,
                &["check-ignore", "--", &format!("./{}", folder.display())],
            )
            .is_ok()
    };
    let relative = cwd.strip_prefix(checkout).unwrap_or(Path::new(""));
    relative
        .ancestors()
        .find(|folder| !is_ignored(folder))
        .map_or_default(Path::to_owned)
}

fn git_folder_of(checkout: &Path) -> Result<PathBuf> {
    Ok(checkout
        .join(git(checkout, &["rev-parse", "--git-common-dir"])?)
        .canonicalize()?)
}

fn check_free(checkout: &Path, branch: &str) -> Result<(), UserError> {
    let refused = |why: &str| {
        Err(UserError::new(format!("the branch `{branch}` {why}"))
            .hint("name another with `--branch`"))
    };
    let default = git(
        checkout,
        &["symbolic-ref", "--short", "refs/remotes/origin/HEAD"],
    )
    .unwrap_or_default();
    let taken = git(
        checkout,
        &["for-each-ref", "--format=%(refname:strip=2)", "refs/heads"],
    )
    .unwrap_or_default();
    if branch.starts_with('-')
        || git(
            checkout,
            &["check-ref-format", &format!("refs/heads/{branch}")],
        )
        .is_err()
    {
        refused("has a name that git does not take")
    } else if [
        "HEAD",
        "main",
        "master",
        default.trim_start_matches("origin/"),
    ]
    .contains(&branch)
    {
        refused("is the default one, which a flow never works on")
    } else if let Some(other) = taken
        .lines()
        .find(|it| Path::new(it).starts_with(branch) || Path::new(branch).starts_with(it))
    {
        refused(&format!("is taken by `{other}`"))
    } else {
        Ok(())
    }
}

/// The goal's first words, each with a dash after it.
fn slug(goal: &str) -> String {
    let words = goal
        .split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty());
    words
        .take(4)
        .map(|word| format!("{:.12}-", word.to_lowercase()))
        .collect()
}
