//! What has to be hidden from a CLI that does not pass through the gateway.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use indexmap::IndexSet;

use super::{
    Mask, Origin, Secrets, ShortPath, credential_files, history, how_to_send, output, read_text,
    some_of, values,
};
use crate::claude_code::rules;
use crate::config::{Backend, Config};
use crate::error::UserError;
use crate::git;

/// The secrets that a CLI's own commands could come upon.
pub struct Hidden {
    folder: PathBuf,
    mask: Arc<Mask>,
    /// Real paths.
    pub files: IndexSet<PathBuf>,
    pub variables: IndexSet<String>,
}

/// A repository whose history has a file that is to be hidden.
pub struct TaintedHistory {
    /// The folder with git's copies of the files.
    pub objects: PathBuf,
    /// One such file, in words.
    file: String,
}

impl Hidden {
    /// For a run in these folders, its own first.
    pub fn around(folders: &[PathBuf], config: &Config) -> Result<Self, UserError> {
        let secrets = Secrets::default();
        secrets.add_keys(config.available_keys());
        for folder in folders {
            secrets.search(folder)?;
        }
        let mask = secrets.mask(&config.sent_secrets);
        let mut files = secrets.files_with_secrets();
        // A start-up file may export a provider's key under a name that says nothing.
        files.extend(
            secrets
                .credential_files()
                .into_iter()
                .filter(|path| has_provider_key(path, &mask)),
        );
        Ok(Self {
            folder: folders[0].clone(),
            mask,
            files,
            variables: secrets.variables_with_secrets(),
        })
    }

    /// A file's text without its secrets, but for the lines that `is_kept`. `None` if that is the
    /// text that it has.
    pub fn masked_text(&self, file: &Path, is_kept: impl Fn(&str) -> bool) -> Option<String> {
        if credential_files::is_key_store(file) {
            return Some(String::new());
        }
        let text = read_text(file)?;
        let masked = self.mask.redact(&text);
        let pairs = text.split_inclusive('\n').zip(masked.split_inclusive('\n'));
        let shown: String = pairs
            .map(|(real, masked)| if is_kept(real) { real } else { masked })
            .collect();
        (shown != text).then_some(shown)
    }

    /// Looks in git's history for the hidden files' secrets, and for any text of the files that fit
    /// `denied` globs.
    pub fn in_history(&self, denied: &[String]) -> Option<TaintedHistory> {
        let checkout = git::checkout_of(&self.folder)?;
        let in_checkout = self.files.iter().filter(|file| file.starts_with(checkout));
        let hidden: Vec<_> = in_checkout
            .map(|file| globset::escape(&file.to_string_lossy()))
            .collect();
        let is_denied = rules::matcher(denied);
        let changes = history::changes(checkout, &[denied, &hidden].concat());
        let file = output::lines(&changes).find_map(|line| {
            let file = checkout.join(line.diff_of?[1]);
            let text = line.changed_text()?;
            let is_tainted =
                is_denied(&file) || self.mask.finds_in(text) || values::has_named_secret(text);
            is_tainted.then_some(file)
        })?;
        let objects = git::git(
            checkout,
            &[
                "rev-parse",
                "--path-format=absolute",
                "--git-path",
                "objects",
            ],
        )
        .ok()?;
        Some(TaintedHistory {
            objects: objects.into(),
            file: self.name(&file),
        })
    }

    /// A file as it is written in `secrets.send`.
    pub fn name(&self, file: &Path) -> String {
        ShortPath(file, &self.folder).to_string()
    }

    /// For the user: what `cli` is kept from.
    pub fn notices(
        &self,
        history: Option<&TaintedHistory>,
        cli: Backend,
        config: &Config,
    ) -> Vec<String> {
        let mut files: Vec<_> = self.files.iter().collect();
        files.sort_by_key(|file| !file.starts_with(&self.folder));
        let variables = self.variables.iter().map(|name| format!("${name}"));
        let names = some_of(
            files
                .into_iter()
                .map(|file| self.name(file))
                .chain(variables),
        );
        let of_files = (!names.is_empty())
            .then(|| format!("kept back from {cli}: {names}; {}", how_to_send(config)));
        let of_history = history.map(|history| {
            format!(
                "git's history has {}, so it is hidden too: git will fail for {cli}",
                history.file
            )
        });
        of_files.into_iter().chain(of_history).collect()
    }
}

fn has_provider_key(file: &Path, mask: &Mask) -> bool {
    read_text(file).is_some_and(|text| {
        mask.find(&text)
            .iter()
            .any(|hit| hit.origin == Origin::ProviderKey)
    })
}
