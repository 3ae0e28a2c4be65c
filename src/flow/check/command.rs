//! Running a shell command as a check. Nothing here knows of flows.

use std::fmt;
use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::time::Duration;

use anyhow::Result;

use crate::claude_code::{rules, settings};
use crate::config::Config;
use crate::os::sandbox::{self, View};
use crate::os::{environment, process};
use crate::permissions::Permissions;
use crate::{backend, secrets};

/// How much of the end of a check's output is kept.
const MAX_OUTPUT_BYTES: usize = 6_000;

/// The files that a check runs on.
pub struct Folder<'a> {
    /// The project whose rules on reading hold.
    pub project: &'a Path,
    pub view: View<'a>,
}

/// All that came of running a check.
#[derive(Debug)]
pub struct CheckResult {
    pub outcome: Outcome,
    pub isolation: Isolation,
    /// The end of its stdout and stderr, masked.
    pub output: String,
}

/// The way in which a check ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Passed,
    Failed { code: i32 },
    Killed(ExitStatus),
    TimedOut(Duration),
}

/// The surroundings in which a check ran.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Isolation {
    /// It had no network, and could write only to its own files.
    Sandbox,
    /// It had the user's rights, and saw its files in the place of the user's checkout.
    Mounted,
    /// It had the user's rights, and nothing was mounted. Any installed packages may then have
    /// been missing, or have led to the user's own code.
    Plain { has_packages: bool },
}

/// Runs a command line that has been permitted. With confined permissions, that is in the sandbox.
pub async fn run(
    line: &str,
    folder: &Folder<'_>,
    permissions: &Permissions,
    time_limit: Duration,
    config: &Config,
) -> Result<CheckResult> {
    let view = &folder.view;
    let isolation = Isolation::choose(view, permissions);
    let (mut command, top) = match isolation {
        Isolation::Sandbox => {
            let hidden = unreadable_paths(folder.project, permissions, config);
            (view.confined(&hidden), view.checkout)
        }
        Isolation::Mounted => (view.open(), view.checkout),
        Isolation::Plain { .. } => {
            link_own_packages(view)?;
            (Command::new("env"), view.files)
        }
    };
    // A model knows the repository by its worktree's path, and may have written that.
    let (worktree, _) = view.own_packages;
    let line = line.replace(&*worktree.to_string_lossy(), &top.to_string_lossy());
    let log = tempfile::tempfile()?;
    command
        .args(["sh", "-c", &line])
        .current_dir(view.files.join(view.folder))
        .stdin(Stdio::null())
        .stdout(log.try_clone()?)
        .stderr(log.try_clone()?);
    backend::withhold_all(&mut command, config);

    let outcome = match process::run_to_end(command, time_limit).await? {
        Some(status) => status.into(),
        None => Outcome::TimedOut(time_limit),
    };
    tracing::info!(?isolation, "The check {outcome}.");
    Ok(CheckResult {
        outcome,
        isolation,
        output: masked_end_of(log, view.checkout, config)?,
    })
}

impl Isolation {
    fn choose(view: &View<'_>, permissions: &Permissions) -> Self {
        let (_, own_packages) = view.own_packages;
        let has_packages = !view.users_packages.is_empty()
            || !own_packages.is_empty()
            || environment::text("VIRTUAL_ENV").is_some();
        if permissions.is_confined {
            Self::Sandbox
        } else if has_packages && sandbox::obstacle().is_none() {
            Self::Mounted
        } else {
            Self::Plain { has_packages }
        }
    }
}

/// Keys, and each file or folder that a rule on reading names outright. The user's checkout is
/// covered anyway.
fn unreadable_paths(project: &Path, permissions: &Permissions, config: &Config) -> Vec<PathBuf> {
    let mut globs = rules::on_reading(settings::restrictions(project), project);
    globs.extend(permissions.policy.unreadable(project));
    let named = globs
        .iter()
        .filter_map(|glob| fs::canonicalize(glob.trim_end_matches("/**")).ok());
    let mut paths: Vec<_> = backend::private_files(config)
        .into_iter()
        .chain(named)
        .collect();
    paths.sort();
    paths.dedup_by(|inner, outer| inner.starts_with(outer));
    paths
}

/// Links to the worktree's packages, where they cannot be mounted.
fn link_own_packages(view: &View<'_>) -> Result<()> {
    let (worktree, folders) = view.own_packages;
    for folder in folders {
        symlink(worktree.join(folder), view.files.join(folder))?;
    }
    Ok(())
}

/// The end of a check's output, without the secrets of the user's `checkout`.
fn masked_end_of(mut log: File, checkout: &Path, config: &Config) -> Result<String> {
    // More is read than is kept, so that a key is whole when it is masked.
    let length = log.metadata()?.len();
    log.seek(SeekFrom::Start(
        length.saturating_sub(2 * MAX_OUTPUT_BYTES as u64),
    ))?;
    let mut bytes = Vec::new();
    log.read_to_end(&mut bytes)?;

    let text = secrets::mask_for(config, checkout)?.redact(&String::from_utf8_lossy(&bytes));
    let start = text.ceil_char_boundary(text.len().saturating_sub(MAX_OUTPUT_BYTES));
    Ok(text[start..].trim().to_owned())
}

impl From<ExitStatus> for Outcome {
    fn from(status: ExitStatus) -> Self {
        match status.code() {
            Some(0) => Self::Passed,
            Some(code) => Self::Failed { code },
            None => Self::Killed(status),
        }
    }
}

/// Words that follow the command.
impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Passed => f.write_str("passed"),
            Self::Failed { code } => write!(f, "exited with {code}"),
            Self::Killed(status) => write!(f, "was killed ({status})"),
            Self::TimedOut(limit) => write!(f, "took over {}", humantime::format_duration(*limit)),
        }
    }
}
