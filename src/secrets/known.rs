//! The secrets that are known so far, and how they come to be known.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use indexmap::{IndexMap, IndexSet};

use super::credential_files::{self, FileKind};
use super::{
    Mask, Origin, Secret, Substitute, ToolCall, history, output, read_rules, values, walk, words,
};
use crate::claude_code::{identity, rules};
use crate::config::{Config, SentSecrets};
use crate::error::UserError;
use crate::os::files;
use crate::{git, text};

/// Agents that start within this time share one search.
const SEARCH_IS_FRESH: Duration = Duration::from_secs(2);
/// For a run in the home folder or above it, where a whole search would take minutes.
const LEVELS_AT_HOME: usize = 2;
/// In bytes. The rest of a longer file is not read.
const LONGEST_FILE: u64 = 4_000_000;
/// A shorter key is a placeholder such as `ollama`.
const SHORTEST_KEY: usize = 8;

/// Only grows: a value that has left its file may still be valid, and still be in a conversation.
#[derive(Default)]
pub struct Secrets {
    known: Mutex<Known>,
    /// When each folder was last searched. It is locked during a search.
    searched: Mutex<HashMap<PathBuf, Instant>>,
}

#[derive(Default)]
struct Known {
    secrets: IndexSet<(Secret, Origin)>,
    substitutes: IndexSet<Substitute>,
    /// The passwords in example files.
    examples: IndexSet<String>,
    /// What is read again when it changes.
    watched: IndexMap<PathBuf, Watch>,
    /// Committed files of tests and examples. Their values are in the code beside them too.
    samples: HashSet<PathBuf>,
    /// The folders of the runs.
    folders: IndexSet<PathBuf>,
    sent: SentSecrets,
    is_sent: Option<rules::Matcher>,
    /// `None` after any change.
    mask: Option<Arc<Mask>>,
}

struct Watch {
    subject: Subject,
    stamp: Option<Stamp>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Subject {
    File(FileKind),
    /// One of Claude Code's, with the user's login.
    Identity,
    /// Any other file that `secrets.send` names.
    SentFile,
    /// A new credential file may appear in it.
    Folder,
}

/// Changes whenever a file does: its inode, size and time of change.
type Stamp = (u64, u64, i64, i64);

fn locked<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Whether an endpoint's key is more than a placeholder, which a local server takes and source code may have too.
pub fn is_real_key(key: &str) -> bool {
    key.len() >= SHORTEST_KEY && !words::is_placeholder(key)
}

/// A mask for providers' keys and Claude's credentials alone. It reads no file and runs no key command.
pub fn mask_for_keys(config: &Config) -> Mask {
    let mut known = Known::default();
    known.add_keys(
        config.keys_at_hand().chain(identity::in_environment()),
        &Origin::ProviderKey,
    );
    Mask::of_values(known.secrets)
}

/// A mask for all the secrets around `folder`, for one use. It runs no key command.
pub fn mask_for(config: &Config, folder: &Path) -> Result<Arc<Mask>, UserError> {
    let secrets = Secrets::default();
    secrets.add_keys(config.keys_at_hand());
    secrets.search(folder)?;
    Ok(secrets.mask(&config.sent_secrets))
}

impl Secrets {
    pub fn add_keys(&self, keys: impl IntoIterator<Item = String>) {
        locked(&self.known).add_keys(keys, &Origin::ProviderKey);
    }

    /// Finds the credential files of the project around `folder`, and of the home folder. It blocks.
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
        let listing = credential_files_under(
            root,
            if is_at_home {
                LEVELS_AT_HOME
            } else {
                usize::MAX
            },
        );
        if !is_at_home && !listing.folders.is_empty() {
            let problem = format!(
                "{} has over {} folders, too many to search for secrets",
                root.display(),
                walk::MAX_FOLDERS
            );
            return Err(UserError::new(problem).hint("work in a smaller checkout"));
        }
        let samples = checkout
            .map(|checkout| samples_among(&listing.files, checkout))
            .unwrap_or_default();
        let project = git::project_of(folder);
        // Tools look for `.env` in the folders above too.
        let above = root
            .ancestors()
            .skip(1)
            .map(|parent| parent.join(".env"))
            .chain([project.join(".git/config")]);

        let mut known = locked(&self.known);
        known.samples.extend(samples);
        listing
            .files
            .iter()
            .cloned()
            .chain(above)
            .for_each(|path| known.add_file(path));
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
                    credential_files_under(&files::resolve_symlinks(folder), usize::MAX).files,
                );
            }
        }
        let mut known = locked(&self.known);
        paths
            .into_iter()
            .for_each(|path| known.add_named_file(&path));
    }

    /// Takes the secrets of credential files that a call's output names, or shows from git's history.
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
        on_disk
            .into_iter()
            .flat_map(|name| call.places(name))
            .for_each(|path| known.add_file(path));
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
            .filter(|it| !it.prints_no_contents())
            .flat_map(|it| it.paths())
            .peekable();
        paths.peek()?;
        let with_secrets = locked(&self.known).files_with_secrets();
        paths
            .map(|path| files::resolve_symlinks(path))
            .find(|path| with_secrets.contains(path))
    }

    /// The mask for all that is known, after reading whatever has changed.
    pub fn mask(&self, sent: &SentSecrets) -> Arc<Mask> {
        let mut known = locked(&self.known);
        if known.sent != *sent {
            known.sent = sent.clone();
            known.is_sent = None;
            known.mask = None;
        }
        known.refresh();
        let mask = known
            .mask
            .take()
            .unwrap_or_else(|| Arc::new(known.new_mask()));
        Arc::clone(known.mask.insert(mask))
    }

    /// A mask for providers' keys and Claude's credentials alone, for what goes to Claude or to the store.
    pub fn key_mask(&self) -> Mask {
        let mut known = locked(&self.known);
        known.refresh();
        Mask::of_values(
            known
                .secrets
                .iter()
                .filter(|(_, origin)| origin.is_never_sent())
                .cloned(),
        )
    }

    /// The mask that was last asked for, after reading whatever has changed.
    pub fn current_mask(&self) -> Arc<Mask> {
        let sent = locked(&self.known).sent.clone();
        self.mask(&sent)
    }

    /// The real paths of the files that hold a secret which may not be sent.
    pub(super) fn files_with_secrets(&self) -> IndexSet<PathBuf> {
        locked(&self.known).files_with_secrets()
    }

    /// The real paths of all credential files, whether or not they hold anything.
    pub(super) fn credential_files(&self) -> Vec<PathBuf> {
        let known = locked(&self.known);
        let files = known
            .watched
            .iter()
            .filter(|(_, watch)| matches!(watch.subject, Subject::File(_)));
        files
            .map(|(path, _)| files::resolve_symlinks(path))
            .collect()
    }

    /// The variables that hold a secret which may not be sent.
    pub(super) fn variables_with_secrets(&self) -> IndexSet<String> {
        let mask = self.current_mask();
        let with_secrets =
            variables().filter(|(name, value)| mask.finds_in(&format!("{name}={value}")));
        with_secrets.map(|(name, _)| name).collect()
    }
}

fn variables() -> impl Iterator<Item = (String, String)> {
    std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
}

fn credential_files_under(root: &Path, levels: usize) -> walk::Listing {
    walk::find(root, levels, &|_, folder, name| {
        credential_files::kind_of_name(folder, name).is_some()
    })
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

/// `None` for what is no plain file: a password manager may serve `.env` through a pipe, which would block.
pub(super) fn read_text(path: &Path) -> Option<String> {
    let mut bytes = Vec::new();
    path.is_file().then_some(())?;
    fs::File::open(path)
        .ok()?
        .take(LONGEST_FILE)
        .read_to_end(&mut bytes)
        .ok()?;
    // Unlike the standard library, it heeds the mark of UTF-16, in which PowerShell saves.
    Some(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

fn stamp(path: &Path) -> Option<Stamp> {
    path.metadata()
        .ok()
        .map(|file| (file.ino(), file.size(), file.ctime(), file.ctime_nsec()))
}

impl Known {
    fn add(&mut self, secrets: impl IntoIterator<Item = Secret>, origin: &Origin) {
        for secret in secrets {
            if self.secrets.insert((secret, origin.clone())) {
                self.mask = None;
            }
        }
    }

    fn add_keys(&mut self, keys: impl IntoIterator<Item = String>, origin: &Origin) {
        let real = keys.into_iter().filter(|key| is_real_key(key));
        self.add(real.map(|key| Secret::by_strength("key", &key)), origin);
    }

    fn add_folder(&mut self, folder: &Path) {
        if self.folders.insert(folder.to_owned()) {
            self.is_sent = None;
            self.mask = None;
        }
    }

    fn add_file(&mut self, path: PathBuf) {
        if let Some(kind) =
            credential_files::kind_of(&path).filter(|_| !self.samples.contains(&path))
        {
            self.watch(path, Subject::File(kind));
        }
    }

    /// Takes any path that a call names. It may be a link to a credential file, or a file that may be sent.
    fn add_named_file(&mut self, path: &Path) {
        let path = if credential_files::kind_of(path).is_some() {
            path.to_owned()
        } else {
            files::resolve_symlinks(path)
        };
        if credential_files::kind_of(&path).is_none() && self.is_sent(&path) && path.is_file() {
            self.watch(path, Subject::SentFile);
        } else {
            self.add_file(path);
        }
    }

    /// Takes what a file held once.
    fn add_old_text(&mut self, path: &Path, text: &str) {
        let kind = credential_files::kind_of(path).filter(|kind| *kind != FileKind::Example);
        if let Some(kind) = kind.filter(|_| !self.samples.contains(path) && !self.is_sent(path)) {
            self.add(values::in_file(text, kind), &Origin::File(path.to_owned()));
        }
    }

    fn watch(&mut self, path: PathBuf, subject: Subject) {
        if !self.watched.contains_key(&path) && (subject == Subject::Identity || path.exists()) {
            self.watched.insert(
                path,
                Watch {
                    subject,
                    stamp: None,
                },
            );
        }
    }

    fn is_sent(&mut self, path: &Path) -> bool {
        let globs = || {
            self.folders
                .iter()
                .flat_map(|folder| read_rules::globs(&self.sent.files, folder))
        };
        !self.sent.files.is_empty()
            && self.is_sent.get_or_insert_with(|| rules::matcher(globs()))(path)
    }

    fn refresh(&mut self) {
        if !self
            .watched
            .values()
            .any(|watch| watch.subject == Subject::Identity)
        {
            self.read_environment();
            identity::files()
                .into_iter()
                .for_each(|path| self.watch(path, Subject::Identity));
        }
        // Reading a folder adds to the list.
        let mut next = 0;
        while let Some((path, watch)) = self.watched.get_index_mut(next) {
            next += 1;
            let now = stamp(path);
            if now != watch.stamp {
                watch.stamp = now;
                let (path, subject) = (path.clone(), watch.subject);
                self.read(&path, subject);
            }
        }
    }

    fn read_environment(&mut self) {
        self.add_keys(identity::in_environment(), &Origin::Account);
        for (name, value) in variables() {
            self.add(values::in_variable(&name, &value), &Origin::Variable(name));
        }
    }

    fn read(&mut self, path: &Path, subject: Subject) {
        match subject {
            Subject::Folder => credential_files_under(path, 1)
                .files
                .into_iter()
                .for_each(|file| self.add_file(file)),
            Subject::Identity => self.read_identity(path),
            Subject::SentFile => self.mask = None,
            Subject::File(FileKind::Example) => {
                self.examples
                    .extend(values::url_passwords(&read_text(path).unwrap_or_default()));
                self.mask = None;
            }
            Subject::File(kind) => {
                let secrets = secrets_in(path, kind);
                self.add(secrets, &Origin::File(path.to_owned()));
                for sourced in credential_files::sourced_by(path) {
                    self.watch(sourced, Subject::File(FileKind::Settings));
                }
                if self.is_sent(path) {
                    self.mask = None;
                }
            }
        }
    }

    /// A login's tokens are renewed during a session.
    fn read_identity(&mut self, path: &Path) {
        let identity::Identity {
            values,
            email,
            servers,
        } = identity::in_file(path);
        if let Some(real) =
            email.filter(|email| !self.substitutes.iter().any(|known| known.real == *email))
        {
            // The ids keep the digest from confirming a guess at the address.
            let sent = format!(
                "user-{}@hidden-by-relay.invalid",
                text::digest(&format!("{real}{values:?}"))
            );
            self.substitutes.insert(Substitute { real, sent });
            self.mask = None;
        }
        self.add_keys(values, &Origin::Account);
        self.add(
            values::in_file(&servers.to_string(), FileKind::Settings),
            &Origin::File(path.to_owned()),
        );
    }

    fn new_mask(&mut self) -> Mask {
        let watched: Vec<_> = self.watched.keys().cloned().collect();
        let sent_files = watched
            .iter()
            .filter(|path| self.is_sent(path))
            .filter_map(|path| read_text(path));
        let mut sent_texts: Vec<_> = sent_files.collect();
        let sent_variables = variables().filter(|(name, _)| self.sent.variables.contains(name));
        sent_texts.extend(sent_variables.map(|(name, value)| format!("{name}={value}")));

        // A worker that is shown a masked path could open none of its files.
        let is_in_path = |value: &str| {
            self.folders
                .iter()
                .any(|folder| folder.to_string_lossy().contains(value))
        };
        let hidden = self
            .secrets
            .iter()
            .filter(|(secret, origin)| origin.is_never_sent() || !is_in_path(&secret.value));
        Mask::of_values(hidden.cloned())
            .with_shapes(self.examples.iter().cloned())
            .with_stand_ins(self.substitutes.iter().cloned())
            .sending(&sent_texts)
    }

    fn files_with_secrets(&mut self) -> IndexSet<PathBuf> {
        self.refresh();
        let with_values = self.secrets.iter().filter_map(|(_, origin)| match origin {
            Origin::File(path) => Some(path),
            _ => None,
        });
        let key_stores = self
            .watched
            .keys()
            .filter(|path| credential_files::is_key_store(path));
        let all: IndexSet<_> = with_values
            .chain(key_stores)
            .filter(|path| path.is_file())
            .cloned()
            .collect();
        all.into_iter()
            .filter(|path| !self.is_sent(path))
            .map(|path| files::resolve_symlinks(&path))
            .collect()
    }
}

/// The secrets in a credential file, less the values that the repository's own example gives.
fn secrets_in(path: &Path, kind: FileKind) -> Vec<Secret> {
    let text = read_text(path)
        .filter(|text| !text.contains('\0'))
        .unwrap_or_default();
    // A script may be called `secrets` too.
    let kind = if text.starts_with("#!") {
        FileKind::Settings
    } else {
        kind
    };
    let mut secrets = values::in_file(&text, kind);
    if secrets.is_empty() {
        return secrets;
    }
    for name in [".env.example", ".env.sample", ".env.template", ".env.dist"] {
        let example = path.with_file_name(name);
        let saved = read_text(&example)
            .filter(|saved| secrets.iter().any(|secret| saved.contains(&secret.value)));
        // Only as it is committed: a worker may have made it by copying the real file.
        if let Some(committed) = saved.and_then(|_| history::committed_text(&example)) {
            let public = values::in_file(&committed, FileKind::Credentials);
            secrets.retain(|secret| !public.iter().any(|public| public.value == secret.value));
        }
    }
    secrets
}
