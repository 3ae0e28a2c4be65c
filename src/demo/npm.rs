//! Fetching a pinned release of a CLI with npm.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::claude_code::PINNED_VERSION;
use crate::error::UserError;
use crate::os::files;
use crate::text::one_line;

/// One release of a program from npm.
pub struct NpmProgram {
    pub name: &'static str,
    pub package: &'static str,
    pub version: &'static str,
}

const CLAUDE: NpmProgram = NpmProgram {
    name: "claude",
    package: "@anthropic-ai/claude-code",
    version: PINNED_VERSION,
};

impl NpmProgram {
    /// Its path, after it has been fetched into `cache` unless it is there.
    pub fn program(&self, cache: &Path) -> Result<PathBuf> {
        Ok(self.modules(cache)?.join(".bin").join(self.name))
    }

    fn modules(&self, cache: &Path) -> Result<PathBuf> {
        let folder = cache.join(format!("{}-{}", self.name, self.version));
        files::create_private_folder(&folder)
            .with_context(|| format!("cannot make {}", folder.display()))?;
        let _one_fetch_at_a_time = files::lock(&folder)?;
        let modules = folder.join("node_modules");
        if modules.exists() {
            return Ok(modules);
        }
        let download = tempfile::tempdir_in(&folder)?;
        let output = Command::new("npm")
            .args([
                "install",
                "--ignore-scripts",
                "--no-audit",
                "--no-fund",
                "--prefix",
                ".",
            ])
            .arg(format!("{}@{}", self.package, self.version))
            .current_dir(&download)
            .stdin(Stdio::null())
            .output()
            .map_err(|error| {
                UserError::new(format!("cannot run npm ({error})"))
                    .hint("install Node.js, which has it")
            })?;
        let stderr = one_line(&String::from_utf8_lossy(&output.stderr), 400);
        let failed = UserError::new(format!("npm did not fetch {} ({stderr})", self.package));
        ensure!(
            output.status.success(),
            failed.hint("check that npm reaches its registry")
        );
        fs::rename(download.path().join("node_modules"), &modules)?;
        Ok(modules)
    }
}

/// The pinned `claude`, fetched with npm into `cache` unless it is there.
pub fn pinned_claude(cache: &Path) -> Result<PathBuf> {
    // npm picks the one package that holds this platform's binary.
    let packages = fs::read_dir(CLAUDE.modules(cache)?.join("@anthropic-ai"))?.flatten();
    let binary = packages
        .map(|package| package.path().join("claude"))
        .find(|path| path.is_file());
    binary.context("npm has no Claude Code for this platform")
}
