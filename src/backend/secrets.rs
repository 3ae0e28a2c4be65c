//! Keeping keys out of a worker's environment.

use std::env;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use crate::claude_code::identity;
use crate::config::{Backend, Config};
use crate::os::{environment, files};
use crate::secrets::is_real_key;

/// What the variables of a CLI's login begin with.
pub fn account_prefixes(backend: Backend) -> &'static [&'static str] {
    backend.spec().account().variable_prefixes
}

/// These describe the session that relay was called from. Inherited, they would disable a key, strip the tools, or
/// let the worker write to that session.
pub const PARENT_PREFIXES: [&str; 5] = [
    "CLAUDE_CODE_ENTRYPOINT",
    "CLAUDE_CODE_MESSAGING_",
    "CLAUDE_CODE_SIMPLE",
    "CODEX_SANDBOX",
    "CODEX_THREAD_ID",
];

pub fn variables(prefixes: &[&str]) -> impl Iterator<Item = OsString> {
    let names = env::vars_os().map(|(name, _)| name);
    names.filter(|name| {
        prefixes
            .iter()
            .any(|prefix| name.as_bytes().starts_with(prefix.as_bytes()))
    })
}

pub fn scrub(command: &mut Command, prefixes: &[&str]) {
    variables(prefixes).fold(command, Command::env_remove);
}

/// The files that hold relay's keys or a CLI's login, for a command that would otherwise read any file unasked.
pub fn private_files(config: &Config) -> Vec<PathBuf> {
    let all = Backend::ALL
        .into_iter()
        .flat_map(|backend| backend.spec().login_files())
        .chain([config.path().to_owned()]);
    all.filter_map(|path| path.canonicalize().ok())
        .filter(|path| path.is_file())
        .collect()
}

/// Saves a shell script that reads the user's own, if there is one, and then unsets these variables.
///
/// A `condition` is a test with `&&` or `||` after it.
pub fn script_that_unsets(
    names: &[String],
    users: Option<&str>,
    condition: &str,
) -> Result<PathBuf> {
    let is_name = |name: &&str| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let names: Vec<_> = names.iter().map(String::as_str).filter(is_name).collect();
    let users = users
        .map(|file| format!("[ ! -f \"{file}\" ] || . \"{file}\"\n"))
        .unwrap_or_default();
    // A server whose store is in memory leaves nothing in the state folder.
    files::write_cached_in(
        &files::beside_store()?,
        &format!(
            "{users}{condition}unset {} 2>/dev/null || true\n",
            names.join(" ")
        ),
        "sh",
    )
}

/// For a command that is no worker, and so has no use for any of them.
pub fn withhold_all(command: &mut Command, config: &Config) {
    Backend::ALL
        .iter()
        .flat_map(|backend| withheld(*backend, config))
        .fold(&mut *command, Command::env_remove);
    scrub(command, &PARENT_PREFIXES);
}

/// The variables that a worker on `backend` must not have: each that holds a provider's key, under its usual name or
/// any other, another CLI's login, or an approval.
pub fn withheld(backend: Backend, config: &Config) -> Vec<String> {
    let keys: Vec<_> = config
        .keys_at_hand()
        .filter(|key| is_real_key(key))
        .collect();
    let holders = env::vars_os()
        .filter(|(_, value)| keys.iter().any(|key| value == &**key))
        .map(|(name, _)| name);
    let logins = Backend::ALL
        .into_iter()
        .flat_map(|it| variables(account_prefixes(it)));
    let named = config
        .key_variables()
        .chain(identity::CREDENTIAL_VARIABLES)
        .chain([environment::APPROVAL]);
    let named = named
        .map(str::to_owned)
        .chain(super::codex::key_variables());
    let all = named.chain(
        holders
            .chain(logins)
            .filter_map(|name| name.into_string().ok()),
    );
    all.filter(|name| {
        !account_prefixes(backend)
            .iter()
            .any(|own| name.starts_with(own))
    })
    .collect()
}
