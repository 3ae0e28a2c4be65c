//! A throwaway home, in which nothing of the real user's can be read, hooked or spent.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::Result;
use tempfile::TempDir;

/// A temporary folder that holds `home`, `project`, `tmp` and `bin`.
pub struct Scratch {
    root: PathBuf,
    /// The whole environment of the commands that run here.
    pub env: BTreeMap<String, OsString>,
    _cleanup: TempDir,
}

impl Scratch {
    /// `programs` are put on its PATH, each under the given name.
    pub fn new(programs: &[(&str, &Path)]) -> Result<Self> {
        let cleanup = tempfile::Builder::new().prefix("relay-").tempdir()?;
        let root = cleanup.path().canonicalize()?;
        for folder in ["home", "project", "tmp", "bin"] {
            fs::create_dir(root.join(folder))?;
        }
        for (name, program) in programs {
            symlink(program, root.join("bin").join(name))?;
        }
        // An npm install of Claude Code may start through Node.js.
        if let Ok(node) = which::which("node") {
            symlink(node, root.join("bin/node"))?;
        }
        let mut scratch = Self {
            env: BTreeMap::new(),
            root,
            _cleanup: cleanup,
        };
        scratch.set("HOME", scratch.path("home"));
        scratch.set("TMPDIR", scratch.path("tmp"));
        scratch.set(
            "PATH",
            format!("{}:/usr/bin:/bin", scratch.path("bin").display()),
        );
        scratch.set("LANG", "C.UTF-8");
        scratch.set("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1");
        scratch.set("DISABLE_AUTOUPDATER", "1");
        Ok(scratch)
    }

    pub fn path(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.root.join(relative)
    }

    pub fn set(&mut self, variable: &str, value: impl Into<OsString>) {
        self.env.insert(variable.to_owned(), value.into());
    }

    /// Makes Claude Code take `url` for Anthropic's API, with a made-up key.
    pub fn play_claude_at(&mut self, url: &str) {
        self.set("ANTHROPIC_BASE_URL", url);
        self.set("ANTHROPIC_API_KEY", "sk-ant-made-up-parent-key");
    }

    pub fn write(&self, relative: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> Result<()> {
        let path = self.path(relative);
        if let Some(folder) = path.parent() {
            fs::create_dir_all(folder)?;
        }
        Ok(fs::write(path, contents)?)
    }

    /// A command that runs in `project`.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .env_clear()
            .envs(&self.env)
            .current_dir(self.path("project"))
            .stdin(Stdio::null());
        command
    }
}
