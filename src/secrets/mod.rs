//! Keeping the user's secrets, and the files that their rules deny, from a provider.
//!
//! [`Secrets`] learns the values in credential files and variables, and gives a [`Mask`] that hides
//! them, with whatever has a well-known shape, in any text. [`DeniedFiles`] takes the lines of
//! denied files out of a command's output. A CLI that does not pass through the gateway is kept
//! from the same things by [`Hidden`].

mod credential_files;
mod denied;
mod guard;
mod hidden;
mod history;
mod known;
mod mask;
mod output;
mod private_keys;
mod read_rules;
mod search;
mod shapes;
mod starts;
#[cfg(test)]
mod tests;
mod tool_call;
mod values;
mod walk;
mod words;

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

pub(crate) use self::denied::DeniedFiles;
pub(crate) use self::guard::objection;
pub(crate) use self::hidden::Hidden;
pub(crate) use self::known::is_real_key;
pub(crate) use self::mask::{Findings, Mask, Substitute};
pub(crate) use self::read_rules::ReadRules;
pub(crate) use self::search::{Secrets, mask_for, mask_for_keys};
pub(crate) use self::tool_call::ToolCall;
use crate::config::Config;
use crate::os::files;
use crate::text::one_line;

/// The text that is sent in a secret's place.
pub const MARKER: &str = "[hidden by relay]";

/// A value that must not be sent.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Secret {
    value: String,
    reach: Reach,
}

/// The places in a text where a value counts as a secret.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
enum Reach {
    Anywhere,
    /// After this name, or on a line of its own. Elsewhere it may be an ordinary word.
    BesideName(String),
}

/// The source of something that was kept back.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Origin {
    ProviderKey,
    /// The user's Claude account.
    Account,
    File(PathBuf),
    Variable(String),
    /// Nothing but its shape is known of it.
    Shape(&'static str),
    DeniedFile(PathBuf),
}

impl Secret {
    fn anywhere(value: &str) -> Self {
        Self {
            value: value.to_owned(),
            reach: Reach::Anywhere,
        }
    }
}

impl Origin {
    /// Whether it stays back whatever `secrets.send` says.
    fn is_never_sent(&self) -> bool {
        matches!(self, Self::ProviderKey | Self::Account)
    }

    /// Whether `secrets.send` would let it through.
    fn can_be_sent(&self) -> bool {
        matches!(self, Self::File(_) | Self::Variable(_) | Self::Shape(_))
    }

    /// In words for the user of a run in `folder`.
    fn describe(&self, folder: &Path) -> String {
        match self {
            Self::ProviderKey => "a provider's key".into(),
            Self::Account => "your Claude login".into(),
            Self::File(path) => format!("secrets in {}", ShortPath(path, folder)),
            Self::Variable(name) => format!("${}", one_line(name, 80)),
            Self::Shape(name) => (*name).into(),
            Self::DeniedFile(path) => {
                format!("{}, which your rules protect", ShortPath(path, folder))
            }
        }
    }
}

/// A path as it is written in `secrets.send`, from a run's folder or from the home folder.
struct ShortPath<'a>(&'a Path, &'a Path);

impl fmt::Display for ShortPath<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(path, folder) = *self;
        let in_home = || Some(Path::new("~").join(path.strip_prefix(files::home().ok()?).ok()?));
        let short = path
            .strip_prefix(folder)
            .map(Path::to_owned)
            .ok()
            .or_else(in_home);
        f.write_str(&one_line(
            &short.as_deref().unwrap_or(path).to_string_lossy(),
            200,
        ))
    }
}

/// The start of a file. `None` for what is no plain file: a password manager may serve `.env`
/// through a pipe, which would block.
fn read_text(path: &Path) -> Option<String> {
    const MAX_BYTES: u64 = 4_000_000;
    if !path.is_file() {
        return None;
    }
    let mut bytes = Vec::new();
    File::open(path)
        .ok()?
        .take(MAX_BYTES)
        .read_to_end(&mut bytes)
        .ok()?;
    // Unlike the standard library, it heeds the mark of UTF-16, in which PowerShell saves.
    Some(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

/// The end of a notice about secrets that were kept back.
pub(crate) fn how_to_send(config: &Config) -> String {
    format!(
        "to send a file or a $VARIABLE, list it under `secrets.send` in {}",
        ShortPath(config.path(), Path::new("-"))
    )
}

/// The first few of a list, for a notice.
pub(crate) fn some_of(items: impl IntoIterator<Item = String>) -> String {
    const MAX_NAMED: usize = 5;
    let items: Vec<_> = items.into_iter().collect();
    match items.split_at_checked(MAX_NAMED) {
        Some((named, rest)) if !rest.is_empty() => {
            format!("{} and {} more", named.join(", "), rest.len())
        }
        _ => items.join(", "),
    }
}
