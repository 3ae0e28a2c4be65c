//! The `secrets` section: what the user lets go to a provider.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Names, Source};
use crate::error::UserError;

/// Which secrets may go to a provider.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(
    default,
    deny_unknown_fields,
    expecting = "settings such as `{ send: [.env.test] }`"
)]
pub struct SecretsEntry {
    send: Option<Names>,
}

/// The files and variables whose secrets may go to a provider.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct SentSecrets {
    /// Patterns, written as in Claude Code's rules.
    pub files: Vec<String>,
    pub variables: Vec<String>,
}

impl SentSecrets {
    pub(super) fn resolve(entry: SecretsEntry, source: &Source) -> Result<Self, UserError> {
        let error = |problem: String| source.error_at(&["secrets", "send"], problem);
        let mut sent = Self::default();
        for item in entry.send.unwrap_or_default().0 {
            if let Some(name) = variable_name(&item) {
                sent.variables.push(name.to_owned());
            } else if item.starts_with(['$', '!']) || item.split('/').any(|part| part == "..") {
                let hint = "write a file's name, or a path that begins with `./`, `~/` or `/` \
                            and has no `..`";
                return Err(error(format!("no file would fit `{item}`")).hint(hint));
            } else if let Err(fault) = globset::Glob::new(&item) {
                return Err(error(fault.to_string()).hint("correct the path"));
            } else if item.starts_with('/') {
                // In Claude Code's rules, one slash is the project's root.
                sent.files.push(format!("/{item}"));
            } else {
                sent.files.push(item);
            }
        }
        Ok(sent)
    }
}

/// The name in `$NAME`.
fn variable_name(item: &str) -> Option<&str> {
    let name = item.strip_prefix('$')?;
    let is_name = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    is_name.then_some(name)
}
