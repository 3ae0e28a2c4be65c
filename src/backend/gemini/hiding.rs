//! Keeping the user's secrets from Gemini. Its own sandbox needs a container, so it runs in
//! relay's.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use tempfile::TempDir;

use crate::backend::{Cause, Failure, secrets};
use crate::config::Config;
use crate::os::{environment, files, sandbox};
use crate::permissions::{Access, Decision};
use crate::secrets::{Hidden, MARKER, some_of};

/// Gemini reads its own key and project from a `.env` file.
const OWN_SETTINGS: [&str; 3] = ["GEMINI_", "GOOGLE_API_KEY", "GOOGLE_CLOUD_"];

/// Fails if Gemini could read a secret, and there is no sandbox to hide it.
pub fn check(access: &Access, config: &Config) -> Result<(), Failure> {
    let Some(obstacle) = sandbox::obstacle() else {
        return Ok(());
    };
    let hidden = Hidden::around(&access.folders, config)
        .map_err(|error| Failure::new(Cause::Unfit, error.to_string()))?;
    // Without commands, it reads nothing outside its folders.
    let is_within_reach = |file: &&PathBuf| {
        access.commands != Decision::Deny
            || access
                .folders
                .iter()
                .any(|folder| file.starts_with(files::resolve_symlinks(folder)))
    };
    let exposed = hidden
        .files
        .iter()
        .filter(|file| !is_own_login(file))
        .filter(is_within_reach);
    let names = some_of(exposed.map(|file| hidden.name(file)));
    if names.is_empty() {
        return Ok(());
    }
    Err(Failure::new(
        Cause::Unfit,
        format!(
            "cannot be kept from the secrets in {names}, since {obstacle}; use another model, or \
         list the files that it may read under `secrets.send` in {}",
            config.path().display()
        ),
    ))
}

/// Whether Gemini signs in with this file.
fn is_own_login(file: &Path) -> bool {
    let is_for_vertex = environment::is_on("GOOGLE_GENAI_USE_VERTEXAI")
        && (file.ends_with("gcloud/application_default_credentials.json")
            || environment::path("GOOGLE_APPLICATION_CREDENTIALS")
                .is_some_and(|path| files::resolve_symlinks(&path) == file));
    is_for_vertex || file.ends_with(".gemini/oauth_creds.json")
}

/// Whether Gemini itself needs this line of a `.env` file.
fn is_own_setting(line: &str) -> bool {
    let setting = line.trim_start_matches("export ");
    OWN_SETTINGS.iter().any(|name| setting.starts_with(name))
}

/// Puts `gemini` in a sandbox, in which each file with secrets is a copy without them, and the
/// `emptied` folders are empty.
///
/// The copies last as long as the folder that is returned.
pub fn confine(
    gemini: &mut Command,
    hidden: &Hidden,
    emptied: &[PathBuf],
    config: &Config,
) -> Result<Option<TempDir>> {
    if sandbox::obstacle().is_some() {
        return Ok(None);
    }
    let mut files = hidden.files.clone();
    files.extend(secrets::private_files(config));
    files.retain(|file| !is_own_login(file));
    let copies = files::socket_folder()?;
    let mut replaced = Vec::new();
    for file in files {
        let Some(mut text) = hidden.masked_text(&file, is_own_setting) else {
            continue;
        };
        if file == files::resolve_symlinks(config.path()) {
            // A worker's `relay` commands read it, and would take the marker for a list.
            text = text.replace(MARKER, "hidden-by-relay");
        }
        let copy = copies.path().join(replaced.len().to_string());
        std::fs::write(&copy, text)?;
        replaced.push((file, copy));
    }
    if !replaced.is_empty() || !emptied.is_empty() {
        *gemini = sandbox::with_files_replaced(gemini, &replaced, emptied);
    }
    Ok(Some(copies))
}
