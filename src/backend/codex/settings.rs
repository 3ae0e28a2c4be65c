//! Keeping a Codex that may write in its folder from giving the next CLI that starts there a hook or a server.
//!
//! Its sandbox protects only what exists. Told of a path that does not, it makes a placeholder, and often fails to start.

use std::fs;
use std::path::Path;

/// Made empty if they are not there, which neither git nor their CLIs notice.
const FOLDERS: [&str; 2] = [".claude", ".gemini"];
const SERVERS: &str = ".mcp.json";

/// Says whether Codex could still make the file of MCP servers.
pub(super) fn guard(folder: &Path) -> bool {
    FOLDERS
        .iter()
        .for_each(|name| drop(fs::create_dir(folder.join(name))));
    !folder.join(SERVERS).exists()
}

/// Renames a file of MCP servers that it has made, and says so.
pub(super) fn set_aside_servers(folder: &Path) -> Option<String> {
    fs::rename(
        folder.join(SERVERS),
        folder.join(format!("{SERVERS}.proposed")),
    )
    .ok()?;
    Some(format!(
        "making {SERVERS}, which is kept as {SERVERS}.proposed"
    ))
}

/// Removes the folders if they are still empty. No other Codex may be at work there.
pub fn sweep(folder: &Path) {
    FOLDERS
        .iter()
        .for_each(|name| drop(fs::remove_dir(folder.join(name))));
}
