//! The one way in which relay runs git.

use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::text::one_line;

/// A git command that runs no hook.
pub fn command(folder: &Path) -> Command {
    let mut command = Command::new("git");
    command
        .args(["-c", "core.fsmonitor=false"])
        .args(["-c", "core.hooksPath=/dev/null"])
        .current_dir(folder)
        .stdin(Stdio::null());
    // Inherited from a git hook, these would point it at the user's own checkout.
    for variable in ["GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE"] {
        command.env_remove(variable);
    }
    command
}

/// Runs git in `folder`, and gives its output, trimmed.
pub fn git(folder: &Path, args: &[&str]) -> Result<String> {
    let output = command(folder)
        .args(args)
        .output()
        .context("cannot run git")?;
    ensure!(
        output.status.success(),
        "git {}: {}",
        subcommand_in(args),
        one_line(&String::from_utf8_lossy(&output.stderr), 300)
    );
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

/// Runs a git command that answers a question with its exit code.
pub fn succeeds(folder: &Path, args: &[&str]) -> bool {
    git(folder, args).is_ok()
}

/// The first word that is neither an option nor the setting after a `-c`.
fn subcommand_in<'a>(args: &[&'a str]) -> &'a str {
    args.iter()
        .find(|word| !word.starts_with('-') && !word.contains('='))
        .unwrap_or(&"")
}
