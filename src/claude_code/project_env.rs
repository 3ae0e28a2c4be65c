//! The environment variables that a project's Claude Code settings have set.

use std::env;

use super::identity;
use super::settings::{self, Settings};
use crate::os::environment::{self, INSIDE_CLAUDE_CODE, RUN};

/// The variables that came from a project's Claude Code settings.
///
/// Claude Code exports a project's `env` to everything that it starts. Left in place, that would
/// let a cloned repository name relay's config, swap a key or choose the proxy that keys travel
/// through.
pub fn set_by_project() -> Vec<String> {
    let folders = environment::path("CLAUDE_PROJECT_DIR")
        .into_iter()
        .chain(env::current_dir());
    folders
        .flat_map(|folder| {
            settings::of_project(&folder)
                .flat_map(Settings::env)
                .collect::<Vec<_>>()
        })
        .filter(|(name, value)| env::var(name).is_ok_and(|ours| ours == *value))
        .map(|(name, _)| name)
        // Workers need the project's toolchain, and a credential has to be known to be masked.
        .filter(|name| name != "PATH" && !identity::CREDENTIAL_VARIABLES.contains(&name.as_str()))
        // These describe Claude Code, which goes on heeding them.
        .filter(|name| !name.starts_with("BASH_") && !name.starts_with("CLAUDE_CODE_"))
        // Dropping one of these would pass a model off as the person.
        .filter(|name| {
            ![INSIDE_CLAUDE_CODE, RUN, "CODEX_THREAD_ID", "GEMINI_CLI"].contains(&name.as_str())
        })
        .collect()
}
