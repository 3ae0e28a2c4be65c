//! The secrets that are known so far, and the files that are watched for more.

use std::collections::HashSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};

use super::credential_files::{self, FileKind};
use super::{Mask, Origin, Secret, Substitute, history, read_rules, read_text, values, words};
use crate::claude_code::{identity, rules};
use crate::config::SentSecrets;
use crate::os::files;
use crate::text;

/// A shorter key is a placeholder such as `ollama`.
const SHORTEST_KEY: usize = 8;

/// Every secret that has been found, with the mask that hides them.
#[derive(Default)]
pub struct Known {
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
    /// Made from `sent` and `folders` when it is first needed.
    sent_matcher: Option<rules::Matcher>,
    /// `None` after any change.
    mask: Option<Arc<Mask>>,
}

/// A watched path, as it was when it was last read.
struct Watch {
    subject: Subject,
    stamp: Option<Stamp>,
}

/// What a watched path is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Subject {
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

/// Whether an endpoint's key is more than a placeholder, which a local server takes and source code
/// may have too.
pub fn is_real_key(key: &str) -> bool {
    key.len() >= SHORTEST_KEY && !words::is_placeholder(key)
}

/// The environment variables that are text.
pub fn variables() -> impl Iterator<Item = (String, String)> {
    std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
}

fn stamp(path: &Path) -> Option<Stamp> {
    path.metadata()
        .ok()
        .map(|file| (file.ino(), file.size(), file.ctime(), file.ctime_nsec()))
}

impl Known {
    /// The mask for all that is known, after reading whatever has changed.
    pub fn mask(&mut self, sent: &SentSecrets) -> Arc<Mask> {
        if self.sent != *sent {
            self.sent = sent.clone();
            self.sent_matcher = None;
            self.mask = None;
        }
        self.refresh();
        let mask = self
            .mask
            .take()
            .unwrap_or_else(|| Arc::new(self.new_mask()));
        Arc::clone(self.mask.insert(mask))
    }

    /// What `secrets.send` said when a mask was last asked for.
    pub fn sent(&self) -> &SentSecrets {
        &self.sent
    }

    /// A mask for the providers' keys and Claude's credentials that are known by now.
    pub fn key_mask(&self) -> Mask {
        let keys = self
            .secrets
            .iter()
            .filter(|(_, origin)| origin.is_never_sent());
        Mask::of_values(keys.cloned())
    }

    /// The real paths of all credential files, whether or not they hold anything.
    pub fn credential_files(&self) -> Vec<PathBuf> {
        self.watched
            .iter()
            .filter(|(_, watch)| matches!(watch.subject, Subject::File(_)))
            .map(|(path, _)| files::resolve_symlinks(path))
            .collect()
    }

    pub fn add_samples(&mut self, samples: Vec<PathBuf>) {
        self.samples.extend(samples);
    }

    fn add(&mut self, secrets: impl IntoIterator<Item = Secret>, origin: &Origin) {
        for secret in secrets {
            if self.secrets.insert((secret, origin.clone())) {
                self.mask = None;
            }
        }
    }

    pub fn add_keys(&mut self, keys: impl IntoIterator<Item = String>, origin: &Origin) {
        let real = keys.into_iter().filter(|key| is_real_key(key));
        self.add(real.map(|key| Secret::by_strength("key", &key)), origin);
    }

    pub fn add_folder(&mut self, folder: &Path) {
        if self.folders.insert(folder.to_owned()) {
            self.sent_matcher = None;
            self.mask = None;
        }
    }

    pub fn add_file(&mut self, path: PathBuf) {
        if let Some(kind) =
            credential_files::kind_of(&path).filter(|_| !self.samples.contains(&path))
        {
            self.watch(path, Subject::File(kind));
        }
    }

    /// Takes any path that a call names. It may be a link to a credential file, or a file that may
    /// be sent.
    pub fn add_named_file(&mut self, path: &Path) {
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
    pub fn add_old_text(&mut self, path: &Path, text: &str) {
        let kind = credential_files::kind_of(path).filter(|kind| *kind != FileKind::Example);
        if let Some(kind) = kind.filter(|_| !self.samples.contains(path) && !self.is_sent(path)) {
            self.add(values::in_file(text, kind), &Origin::File(path.to_owned()));
        }
    }

    pub fn watch(&mut self, path: PathBuf, subject: Subject) {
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
            && self
                .sent_matcher
                .get_or_insert_with(|| rules::matcher(globs()))(path)
    }

    /// Reads whatever has changed.
    pub fn refresh(&mut self) {
        if !self
            .watched
            .values()
            .any(|watch| watch.subject == Subject::Identity)
        {
            self.read_environment();
            for path in identity::files() {
                self.watch(path, Subject::Identity);
            }
        }
        // Reading a folder adds to the list.
        let mut next = 0;
        while let Some((path, watch)) = self.watched.get_index_mut(next) {
            next += 1;
            let now = stamp(path);
            if now != watch.stamp {
                watch.stamp = now;
                let path = path.clone();
                let subject = watch.subject;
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
            Subject::Folder => {
                for file in credential_files::under(path, 1).files {
                    self.add_file(file);
                }
            }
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
            .with_substitutes(self.substitutes.iter().cloned())
            .sending(&sent_texts)
    }

    pub fn files_with_secrets(&mut self) -> IndexSet<PathBuf> {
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
