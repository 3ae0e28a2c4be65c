//! Keeping keys out of a worker's environment.

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use crate::config::{Backend, Config};
use crate::os::{environment, files};
use crate::secrets::is_real_key;

/// What the variables of a CLI's login begin with.
pub fn login_prefixes(backend: Backend) -> &'static [&'static str] {
    backend.spec().account().variable_prefixes
}

/// The names of the variables that are set and begin with one of `prefixes`.
pub fn variables(prefixes: &[&str]) -> impl Iterator<Item = OsString> {
    let names = env::vars_os().map(|(name, _)| name);
    names.filter(|name| {
        prefixes
            .iter()
            .any(|prefix| name.as_bytes().starts_with(prefix.as_bytes()))
    })
}

/// Removes these variables from the command's environment.
pub fn remove(command: &mut Command, names: impl IntoIterator<Item = impl AsRef<OsStr>>) {
    for name in names {
        command.env_remove(name);
    }
}

/// Removes the variables of the CLI's own login.
pub fn remove_login(command: &mut Command, backend: Backend) {
    remove(command, variables(login_prefixes(backend)));
}

/// Removes the variables that describe the session from which relay was called.
pub fn remove_parent_session(command: &mut Command) {
    for backend in Backend::ALL {
        remove(
            command,
            variables(backend.spec().account().session_prefixes),
        );
    }
}

/// Removes every key and login, for a command that is no worker and so has no use for any.
pub fn withhold_all(command: &mut Command, config: &Config) {
    remove(command, secret_variables(config));
    remove_parent_session(command);
}

/// The variables that a worker on `backend` must not have: every secret one but its own login's.
pub fn withheld(backend: Backend, config: &Config) -> Vec<String> {
    let own = login_prefixes(backend);
    let mut names = secret_variables(config);
    names.retain(|name| !own.iter().any(|prefix| name.starts_with(prefix)));
    names
}

/// Each variable that holds an approval, a CLI's login, or a provider's key under its usual name
/// or any other.
fn secret_variables(config: &Config) -> Vec<String> {
    let mut names: Vec<String> = config.key_variables().map(str::to_owned).collect();
    names.push(environment::APPROVAL.into());
    for backend in Backend::ALL {
        names.extend(backend.spec().key_variables());
        let login = variables(login_prefixes(backend));
        names.extend(login.filter_map(|name| name.into_string().ok()));
    }
    let keys: Vec<_> = config
        .available_keys()
        .filter(|key| is_real_key(key))
        .collect();
    for (name, value) in env::vars_os() {
        if keys.iter().any(|key| value == **key) {
            names.extend(name.into_string().ok());
        }
    }
    names
}

/// The files that hold relay's keys or a CLI's login, for a command that would otherwise read any
/// file unasked.
pub fn private_files(config: &Config) -> Vec<PathBuf> {
    let all = Backend::ALL
        .into_iter()
        .flat_map(|backend| backend.spec().login_files())
        .chain([config.path().to_owned()]);
    all.filter_map(|path| path.canonicalize().ok())
        .filter(|path| path.is_file())
        .collect()
}

/// Saves a shell script that reads the user's own, if there is one, and then unsets these
/// variables.
///
/// A `condition` is a test with `&&` or `||` after it.
pub fn script_that_unsets(
    names: &[String],
    users_script: Option<&str>,
    condition: &str,
) -> Result<PathBuf> {
    let is_name = |name: &&str| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let names: Vec<_> = names.iter().map(String::as_str).filter(is_name).collect();
    let names = names.join(" ");
    let read_users =
        users_script.map_or_default(|file| format!("[ ! -f \"{file}\" ] || . \"{file}\"\n"));
    let script = format!("{read_users}{condition}unset {names} 2>/dev/null || true\n");
    // A server whose store is in memory leaves nothing in the state folder.
    files::write_cached_in(&files::beside_store()?, &script, "sh")
}
