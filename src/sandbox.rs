//! The operating system's sandbox: whether Claude Code's can start, and one of relay's own for a single command.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::text::one_line;

/// No network, no sockets of the machine's services, no view of other processes, and nothing to write to but `/tmp`.
const BUBBLEWRAP: &str = "--ro-bind / / --dev /dev --proc /proc --tmpfs /tmp --tmpfs /run \
                          --ro-bind-try /run/current-system /run/current-system \
                          --setenv TMPDIR /tmp --unshare-all --cap-drop ALL --new-session --die-with-parent";

/// Why Claude Code's sandbox cannot start, if it cannot.
pub fn obstacle_for_claude() -> Option<String> {
    if cfg!(target_os = "macos") {
        return None;
    }
    obstacle().or_else(|| which::which("socat").is_err().then(|| "socat is not installed".into()))
}

/// Why [`confine`] would not work, if it would not.
pub fn obstacle() -> Option<String> {
    match bubblewrap().arg("true").stdin(Stdio::null()).output() {
        Err(_) => Some("bubblewrap is not installed".into()),
        Ok(output) if output.status.success() => None,
        Ok(output) => Some(format!("bubblewrap fails: {}", one_line(&String::from_utf8_lossy(&output.stderr), 200))),
    }
}

/// A command to which a program and its arguments can be added. It can write only in `worktree`, which is one of
/// `project`'s, and finds the `hidden` files empty.
pub fn confine(project: &Path, worktree: &Path, hidden: &[PathBuf]) -> Command {
    let mut command = bubblewrap();
    for (how, path) in [("--ro-bind", project), ("--bind", worktree), ("--ro-bind", &worktree.join(".git"))] {
        command.arg(how).args([path, path]);
    }
    for file in hidden {
        command.args(["--ro-bind", "/dev/null"]).arg(file);
    }
    command.arg("--chdir").arg(worktree).arg("--");
    command
}

/// Codex and Claude Code guard a path that is not there with an empty, read-only file, which stays if they are killed.
pub fn remove_if_placeholder(path: &Path) {
    if path.symlink_metadata().is_ok_and(|it| it.is_file() && it.len() == 0 && it.permissions().readonly()) {
        let _ = std::fs::remove_file(path);
    }
}

fn bubblewrap() -> Command {
    let mut command = Command::new("bwrap");
    command.args(BUBBLEWRAP.split_whitespace());
    command
}
