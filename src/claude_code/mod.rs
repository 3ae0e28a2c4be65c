//! What relay reads from Claude Code's own files. It never writes to them.

pub mod agents;
pub mod identity;
pub mod plugins;
mod project_env;
pub mod rules;
pub mod settings;
pub mod transcripts;

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub use self::project_env::set_by_project;
use crate::git;
use crate::os::{environment, files};

/// The release that relay is tested against, and the oldest that it is known to work with.
pub const PINNED_VERSION: &str = "2.1.358";

/// Claude Code's folder: `~/.claude` unless it has been moved.
pub fn folder() -> Result<PathBuf> {
    environment::path("CLAUDE_CONFIG_DIR").map_or_else(|| Ok(files::home()?.join(".claude")), Ok)
}

/// The file that holds the account and the trusted folders.
fn global_config() -> Result<PathBuf> {
    Ok(environment::path("CLAUDE_CONFIG_DIR")
        .map_or_else(files::home, Ok)?
        .join(".claude.json"))
}

/// Whether a release of Claude Code is new enough.
pub fn is_supported(version: &str) -> bool {
    let numbers = |version: &str| {
        version
            .split(['.', '-'])
            .map_while(|part| part.parse().ok())
            .collect::<Vec<u32>>()
    };
    numbers(version) >= numbers(PINNED_VERSION)
}

/// Whether Anthropic's rollout switch for mods was off when Claude Code last looked.
pub fn has_mods_switched_off() -> bool {
    let config: Value = global_config().map_or_default(|path| read_json(&path));
    // With this variable set, as it is for relay's own probe, Claude Code (2.1.358) does not
    // consult the switch.
    config["cachedGrowthBookFeatures"]["tengu_plugin_hooks_modules"] == false
        && !environment::is_on("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC")
}

/// The trusted folders: all that is parsed of a file that grows to megabytes.
#[derive(Default, Deserialize)]
struct Trust {
    projects: HashMap<PathBuf, Option<Project>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Project {
    #[serde(default)]
    has_trust_dialog_accepted: Value,
}

/// Whether the user has accepted Claude Code's trust dialog for `folder`, or for a parent within
/// its repository.
pub fn trusts(folder: &Path) -> bool {
    let Trust { projects } = global_config().map_or_default(|path| read_json(&path));
    let is_accepted = |folder: &Path| {
        let project = projects.get(folder).and_then(Option::as_ref);
        project.is_some_and(|project| project.has_trust_dialog_accepted == true)
    };
    let top = git::checkout_of(folder);
    let mut within_repository = folder
        .ancestors()
        .take_while(|parent| top.is_none_or(|top| parent.starts_with(top)));
    within_repository.any(is_accepted) || is_accepted(&git::project_of(folder))
}

/// Whether the user has trusted `outer`, one of the folders that enclose `cwd`.
pub fn trusts_enclosing(outer: &Path, cwd: &Path) -> bool {
    let cwd = files::resolve_symlinks(cwd);
    let checkout = git::checkout_of(outer);
    if checkout.is_some() && checkout == git::checkout_of(&cwd) {
        return trusts(&cwd);
    }
    // Anyone can write a `.git` file that points at a trusted repository.
    let is_really_within = cwd.starts_with(outer) || git::project_of(&cwd).starts_with(outer);
    is_really_within && trusts(outer)
}

/// The next step for a file in a project's `.relay` or `.claude` folder that was not heeded.
pub fn how_to_trust(file: &Path) -> String {
    let own_folder = file
        .ancestors()
        .find(|folder| folder.ends_with(".relay") || folder.ends_with(".claude"));
    let folder = own_folder.and_then(Path::parent).unwrap_or(file);
    let top = git::checkout_of(folder).map_or_else(|| folder.to_owned(), git::project_of);
    format!("to trust it, start `claude` in {} once", top.display())
}

/// A missing or damaged file reads as empty: reporting it is Claude Code's job.
fn read_json<T: DeserializeOwned + Default>(path: &Path) -> T {
    let Ok(text) = fs::read_to_string(path) else {
        return T::default();
    };
    serde_json::from_str(text.trim_start_matches('\u{feff}')).unwrap_or_else(|error| {
        // The error's own text may quote a value, and these files hold keys.
        tracing::debug!(
            file = %path.display(),
            line = error.line(),
            "a file of Claude Code's is not in the form that relay expects, so it counts as empty"
        );
        T::default()
    })
}
