//! Searching for the user's secrets: in a project, in the home folder, and in what a call names.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use indexmap::{IndexMap, IndexSet};

use super::credential_files::{self, FileKind};
use super::known::{Known, Subject, variables};
use super::tool_call::Pipeline;
use super::{Mask, Origin, ToolCall, history, output, walk};
use crate::claude_code::identity;
use crate::config::{Config, SentSecrets};
use crate::error::UserError;
use crate::git;
use crate::os::files;

/// Agents that start within this time share one search.
const SEARCH_IS_FRESH: Duration = Duration::from_secs(2);
/// For a run in the home folder or above it, where a whole search would take minutes.
const LEVELS_AT_HOME: usize = 2;

/// The secrets that one process knows of.
///
/// The set only grows: a value that has left its file may still be valid, and still be in a
/// conversation.
#[derive(Default)]
pub struct Secrets {
    known: Mutex<Known>,
    /// When each folder was last searched. It is locked during a search.
    searched: Mutex<HashMap<PathBuf, Instant>>,
}

fn locked<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A mask for providers' keys and Claude's credentials alone. It reads no file and runs no key
/// command.
pub fn mask_for_keys(config: &Config) -> Mask {
    let mut known = Known::default();
    known.add_keys(
        config.available_keys().chain(identity::in_environment()),
        &Origin::ProviderKey,
    );
    known.key_mask()
}

/// A mask for all the secrets around `folder`, for one use. It runs no key command.
pub fn mask_for(config: &Config, folder: &Path) -> Result<Arc<Mask>, UserError> {
    let secrets = Secrets::default();
    secrets.add_keys(config.available_keys());
    secrets.search(folder)?;
    Ok(secrets.mask(&config.sent_secrets))
}

impl Secrets {
    pub fn add_keys(&self, keys: impl IntoIterator<Item = String>) {
        locked(&self.known).add_keys(keys, &Origin::ProviderKey);
    }

    /// Finds the credential files of the project around `folder`, and of the home folder. It
    /// blocks.
    pub fn search(&self, folder: &Path) -> Result<(), UserError> {
        let home = files::home().unwrap_or_default();
        let checkout = git::checkout_of(folder).filter(|checkout| !home.starts_with(checkout));
        let root = checkout.unwrap_or(folder);
        let mut searched = locked(&self.searched);
        locked(&self.known).add_folder(folder);
        if searched
            .get(root)
            .is_some_and(|when| when.elapsed() < SEARCH_IS_FRESH)
        {
            return Ok(());
        }
        let is_at_home = home.starts_with(root);
        let levels = if is_at_home {
            LEVELS_AT_HOME
        } else {
            usize::MAX
        };
        let listing = credential_files::under(root, levels);
        if !is_at_home && !listing.folders.is_empty() {
            let problem = format!(
                "{} has over {} folders, too many to search for secrets",
                root.display(),
                walk::MAX_FOLDERS
            );
            return Err(UserError::new(problem).hint("work in a smaller checkout"));
        }
        let samples = checkout.map_or_default(|checkout| samples_among(&listing.files, checkout));
        tracing::debug!(
            folder = %root.display(),
            files = listing.files.len(),
            samples = samples.len(),
            "searched for credential files"
        );
        let project = git::project_of(folder);
        // Tools look for `.env` in the folders above too.
        let above = root
            .ancestors()
            .skip(1)
            .map(|parent| parent.join(".env"))
            .chain([project.join(".git/config")]);

        let mut known = locked(&self.known);
        known.add_samples(samples);
        for path in listing.files.into_iter().chain(above) {
            known.add_file(path);
        }
        for (path, kind) in credential_files::in_home(&home) {
            known.watch(path, Subject::File(kind));
        }
        for watched in [folder, root, &project, &home] {
            known.watch(watched.to_owned(), Subject::Folder);
        }
        searched.insert(root.to_owned(), Instant::now());
        Ok(())
    }

    /// Finds the credential files that a call names, or may have printed. It blocks.
    pub fn learn_from_call(&self, call: &ToolCall) {
        let mut paths: Vec<_> = call.paths().cloned().collect();
        for pipeline in call
            .pipelines
            .iter()
            .filter(|pipeline| pipeline.prints_unnamed_files())
        {
            let named = pipeline
                .named
                .iter()
                .chain(&pipeline.matched)
                .filter(|path| path.is_dir());
            for folder in named.chain(&call.folders[1..]) {
                paths.extend(
                    credential_files::under(&files::resolve_symlinks(folder), usize::MAX).files,
                );
            }
        }
        let mut known = locked(&self.known);
        for path in paths {
            known.add_named_file(&path);
        }
    }

    /// Takes the secrets of credential files that a call's output names, or shows from git's
    /// history.
    pub fn learn_from_output(&self, call: &ToolCall, output: &str) {
        let is_credential_file =
            |path: &str| !path.contains(' ') && credential_files::kind_of_text(path).is_some();
        let mut on_disk = IndexSet::new();
        let mut from_history: IndexMap<&str, Vec<&str>> = IndexMap::new();
        for line in output::lines(output) {
            if let Some(names) = line.diff_of {
                if let Some(name) = names.into_iter().find(|name| is_credential_file(name)) {
                    from_history
                        .entry(name)
                        .or_default()
                        .extend(line.changed_text());
                }
            } else if let Some((name, _)) = line
                .named_first()
                .filter(|(name, _)| is_credential_file(name))
            {
                on_disk.insert(name);
            } else if let Some((name, text)) = line
                .named_second()
                .filter(|(name, _)| is_credential_file(name))
            {
                from_history.entry(name).or_default().push(text);
            }
        }
        let mut known = locked(&self.known);
        for path in on_disk.into_iter().flat_map(|name| call.places(name)) {
            known.add_file(path);
        }
        for (name, lines) in from_history {
            known.add_old_text(&call.places_in_repository(name)[0], &lines.join("\n"));
        }
        for path in call
            .pipelines
            .iter()
            .flat_map(|pipeline| &pipeline.in_history)
        {
            known.add_old_text(path, output);
        }
    }

    /// A credential file that the call has printed in a form in which its secrets cannot be found.
    pub fn encoded_by(&self, call: &ToolCall) -> Option<PathBuf> {
        let encoding = call
            .pipelines
            .iter()
            .filter(|pipeline| pipeline.encodes() || pipeline.cuts_lines());
        let mut paths = encoding
            .filter(|pipeline| !pipeline.prints_no_contents())
            .flat_map(Pipeline::paths)
            .peekable();
        paths.peek()?;
        let with_secrets = locked(&self.known).files_with_secrets();
        paths
            .map(|path| files::resolve_symlinks(path))
            .find(|path| with_secrets.contains(path))
    }

    /// The mask for all that is known, after reading whatever has changed.
    pub fn mask(&self, sent: &SentSecrets) -> Arc<Mask> {
        locked(&self.known).mask(sent)
    }

    /// A mask for providers' keys and Claude's credentials alone, for what goes to Claude or to the
    /// store.
    pub fn key_mask(&self) -> Mask {
        let mut known = locked(&self.known);
        known.refresh();
        known.key_mask()
    }

    /// The mask that was last asked for, after reading whatever has changed.
    pub fn current_mask(&self) -> Arc<Mask> {
        let sent = locked(&self.known).sent().clone();
        self.mask(&sent)
    }

    /// The real paths of the files that hold a secret which may not be sent.
    pub(super) fn files_with_secrets(&self) -> IndexSet<PathBuf> {
        locked(&self.known).files_with_secrets()
    }

    /// The real paths of all credential files, whether or not they hold anything.
    pub(super) fn credential_files(&self) -> Vec<PathBuf> {
        locked(&self.known).credential_files()
    }

    /// The variables that hold a secret which may not be sent.
    pub(super) fn variables_with_secrets(&self) -> IndexSet<String> {
        let mask = self.current_mask();
        let with_secrets =
            variables().filter(|(name, value)| mask.finds_in(&format!("{name}={value}")));
        with_secrets.map(|(name, _)| name).collect()
    }
}

fn samples_among(found: &[PathBuf], checkout: &Path) -> Vec<PathBuf> {
    let is_in_sample_folder = |path: &&Path| {
        let is_example = credential_files::kind_of(path) == Some(FileKind::Example);
        !is_example
            && path
                .strip_prefix(checkout)
                .is_ok_and(credential_files::is_in_sample_folder)
    };
    let candidates: Vec<_> = found
        .iter()
        .map(PathBuf::as_path)
        .filter(is_in_sample_folder)
        .collect();
    if candidates.is_empty() {
        Vec::new()
    } else {
        history::committed(checkout, &candidates)
    }
}
