//! Whether Gemini is told to trust a folder.
//!
//! Trust lets a project's files add hooks and servers, and name the address that the key is sent
//! to.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use tracing::warn;

use crate::claude_code;
use crate::os::{environment, files};

pub const TRUST_VARIABLE: &str = "GEMINI_CLI_TRUST_WORKSPACE";
/// The files of a project that Gemini reads only if it trusts the project.
const SETTINGS_FILES: [&str; 3] = [".gemini/settings.json", ".gemini/.env", ".env"];

pub fn is_trusted(project: &Path) -> Result<bool> {
    if let Some(value) = environment::text(TRUST_VARIABLE) {
        return Ok(value == "true");
    }
    if let Some(is_trusted) = by_saved_rules(project)? {
        return Ok(is_trusted);
    }
    Ok(!has_settings(project)? || claude_code::trusts(project))
}

/// What the user has told Gemini of the project, if anything. The rule with the longest path wins.
fn by_saved_rules(project: &Path) -> Result<Option<bool>> {
    let file = environment::path("GEMINI_CLI_TRUSTED_FOLDERS_PATH")
        .unwrap_or(super::folder()?.join("trustedFolders.json"));
    let Ok(json) = fs::read(&file) else {
        return Ok(None);
    };
    let rules: HashMap<PathBuf, String> = match serde_json::from_slice(&json) {
        Ok(rules) => rules,
        Err(error) => {
            warn!("{} cannot be read: {error}", file.display());
            return Ok(None);
        }
    };
    let mut verdicts = Vec::new();
    for (path, rule) in &rules {
        let top = match rule.as_str() {
            "TRUST_PARENT" => path.parent(),
            _ => Some(path.as_path()),
        };
        if top.is_some_and(|top| project.starts_with(top)) {
            verdicts.push((path.as_os_str().len(), rule != "DO_NOT_TRUST"));
        }
    }
    Ok(verdicts.into_iter().max().map(|(_, is_trusted)| is_trusted))
}

fn has_settings(project: &Path) -> Result<bool> {
    let home = files::home()?;
    let mut folders = project.ancestors().filter(|folder| *folder != home);
    Ok(folders.any(|folder| SETTINGS_FILES.iter().any(|name| folder.join(name).exists())))
}
