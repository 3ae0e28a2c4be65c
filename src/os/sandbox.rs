//! The operating system's sandbox: whether Claude Code's can start, and one of relay's own for a
//! single command.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::text::one_line;

/// No network, no sockets of the machine's services, no view of other processes, and nothing to
/// write to but `/tmp`.
const BUBBLEWRAP: &str = "\
    --ro-bind / / --dev /dev --proc /proc --tmpfs /tmp --tmpfs /run \
    --ro-bind-try /run/current-system /run/current-system \
    --setenv TMPDIR /tmp --unshare-all --cap-drop ALL --new-session --die-with-parent";

/// Why Claude Code's sandbox cannot start, if it cannot.
pub fn obstacle_for_claude() -> Option<String> {
    if cfg!(target_os = "macos") {
        return None;
    }
    obstacle().or_else(|| {
        which::which("socat")
            .is_err()
            .then(|| "socat is not installed".into())
    })
}

/// Why a [`View`] would not work, if it would not.
pub fn obstacle() -> Option<String> {
    match bubblewrap().arg("true").stdin(Stdio::null()).output() {
        Err(_) => Some("bubblewrap is not installed".into()),
        Ok(output) if output.status.success() => None,
        Ok(output) => Some(format!(
            "bubblewrap fails: {}",
            one_line(&String::from_utf8_lossy(&output.stderr), 200)
        )),
    }
}

/// A worktree, as a command is to see it: in the place of the user's checkout, with the installed
/// packages. Otherwise a workspace's links or an editable install would lead the command to the
/// user's own code.
pub struct View<'a> {
    /// The worktree that is shown.
    pub files: &'a Path,
    pub checkout: &'a Path,
    /// Where the command starts. This path and those of the packages are from the top.
    pub folder: &'a Path,
    /// The folders of packages that are taken from the user's checkout.
    pub users_packages: &'a [PathBuf],
    /// Another worktree, and the folders of packages that are taken from it.
    pub own_packages: (&'a Path, &'a [PathBuf]),
    /// The repository's own folder, and a file that names the worktree's part of it under [`GIT`].
    pub git: (&'a Path, &'a Path),
}

/// Where a [`View`] has the repository's own folder, since its usual place is covered.
pub const GIT: &str = "/dev/git";

impl View<'_> {
    /// A command to which a program and its arguments can be added. It can write only in the
    /// worktree, and finds the `hidden` files and folders empty.
    pub fn confined(&self, hidden: &[PathBuf]) -> Command {
        let mut command = bubblewrap();
        for path in hidden
            .iter()
            .filter(|path| !path.starts_with(self.checkout))
        {
            if path.is_dir() {
                command.arg("--tmpfs").arg(path);
            } else {
                command.args(["--ro-bind", "/dev/null"]).arg(path);
            }
        }
        self.mount(command, "--ro-bind")
    }

    /// The same, with all the user's rights.
    pub fn open(&self) -> Command {
        let mut command = Command::new("bwrap");
        command.args(["--bind", "/", "/", "--dev", "/dev", "--die-with-parent"]);
        self.mount(command, "--bind")
    }

    fn mount(&self, mut command: Command, users_packages_mode: &str) -> Command {
        command.arg("--bind").args([self.files, self.checkout]);
        let (git_folder, git_file) = self.git;
        command.arg("--ro-bind").arg(git_folder).arg(GIT);
        command
            .arg("--ro-bind")
            .arg(git_file)
            .arg(self.checkout.join(".git"));
        for folder in self.users_packages {
            let folder = self.checkout.join(folder);
            command.arg(users_packages_mode).args([&folder, &folder]);
        }
        let (worktree, folders) = self.own_packages;
        for folder in folders {
            command
                .arg("--bind")
                .args([worktree.join(folder), self.checkout.join(folder)]);
        }
        command
            .arg("--chdir")
            .arg(self.checkout.join(self.folder))
            .arg("--");
        command
    }
}

/// The same command with all the user's rights, but with each file `replaced` by its copy, and some
/// folders empty.
pub fn with_files_replaced(
    inner: &Command,
    replaced: &[(PathBuf, PathBuf)],
    emptied: &[PathBuf],
) -> Command {
    let mut command = Command::new("bwrap");
    command.args([
        "--dev-bind",
        "/",
        "/",
        "--cap-drop",
        "ALL",
        "--die-with-parent",
    ]);
    for (file, copy) in replaced {
        command.arg("--ro-bind").args([copy, file]);
    }
    for folder in emptied {
        command
            .arg("--tmpfs")
            .arg(folder)
            .arg("--remount-ro")
            .arg(folder);
    }
    command
        .arg("--")
        .arg(inner.get_program())
        .args(inner.get_args());
    for (name, value) in inner.get_envs() {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
    if let Some(folder) = inner.get_current_dir() {
        command.current_dir(folder);
    }
    command
}

/// Codex and Claude Code guard a path that is not there with an empty, read-only file, which stays
/// if they are killed.
pub fn remove_if_placeholder(path: &Path) {
    let is_placeholder = path
        .symlink_metadata()
        .is_ok_and(|file| file.is_file() && file.len() == 0 && file.permissions().readonly());
    if is_placeholder && let Err(error) = std::fs::remove_file(path) {
        let file = path.display();
        tracing::warn!(%file, %error, "a sandbox's placeholder could not be removed");
    }
}

fn bubblewrap() -> Command {
    let mut command = Command::new("bwrap");
    command.args(BUBBLEWRAP.split_whitespace());
    command
}
