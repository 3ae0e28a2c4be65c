//! Keeping a Codex that may write in its folder from giving a hook or a server to the next CLI that
//! starts there.
//!
//! Codex's sandbox protects only what exists. Told of a path that does not, it makes a placeholder,
//! and often fails to start.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use tracing::warn;

use crate::backend::Denial;
use crate::types::RunId;

/// These are made empty if they are not there, which neither git nor their CLIs notice.
const SETTINGS_FOLDERS: [&str; 2] = [".claude", ".gemini"];
const SERVERS: &str = ".mcp.json";
const PROPOSED_SERVERS: &str = ".mcp.json.proposed";

/// A guard that renames the file of MCP servers, if Codex has made one, however the turn ends.
pub struct ServersGuard {
    folder: PathBuf,
    run: RunId,
}

impl ServersGuard {
    /// `None` if the folder has such a file already, which the sandbox then protects.
    pub fn new(folder: &Path, run: &RunId) -> Option<Self> {
        (!folder.join(SERVERS).exists()).then(|| Self {
            folder: folder.to_owned(),
            run: run.clone(),
        })
    }

    /// Ends the guard, and gives the denial to report if there was a file to rename.
    pub fn finish(self) -> Option<Denial> {
        let action = format!("making {SERVERS}, which is kept as {PROPOSED_SERVERS}");
        self.set_aside().then(|| Denial::of(action))
    }

    /// Says whether it renamed a file.
    fn set_aside(&self) -> bool {
        let file = self.folder.join(SERVERS);
        match fs::rename(&file, self.folder.join(PROPOSED_SERVERS)) {
            Ok(()) => true,
            Err(error) if error.kind() == ErrorKind::NotFound => false,
            Err(error) => {
                warn!(run = %self.run, "{} cannot be set aside: {error}", file.display());
                false
            }
        }
    }
}

/// A turn that is cancelled or breaks off never gets as far as [`ServersGuard::finish`].
impl Drop for ServersGuard {
    fn drop(&mut self) {
        if self.set_aside() {
            warn!(run = %self.run, "codex made {SERVERS}, which is kept as {PROPOSED_SERVERS}");
        }
    }
}

/// Makes the other CLIs' settings folders, so that the sandbox can protect them.
pub fn make_settings_folders(folder: &Path, run: &RunId) {
    for name in SETTINGS_FOLDERS {
        if let Err(error) = fs::create_dir(folder.join(name))
            && error.kind() != ErrorKind::AlreadyExists
        {
            warn!(%run, "{name} cannot be made in {}: {error}", folder.display());
        }
    }
}

/// Removes the settings folders if they are still empty. No other Codex may be at work there.
pub fn remove_settings_folders(folder: &Path) {
    for name in SETTINGS_FOLDERS {
        // This fails for a folder that the user has filled, as it should.
        _ = fs::remove_dir(folder.join(name));
    }
}
