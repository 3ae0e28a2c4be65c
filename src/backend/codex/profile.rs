//! The permission profile that sets up Codex's sandbox for a run.

use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use rustix::fs::Access as Mode;
use serde_json::{Map, Value, json};

use crate::backend::{Failure, access};
use crate::config::Backend;
use crate::permissions::{Access, PROTECTED};

const WILDCARDS: [char; 3] = ['*', '?', '['];

/// What a run's sandbox may read and write, before the user's own denials are added.
#[derive(Default)]
pub struct Profile {
    may_write: bool,
    /// The globs of what it may not read.
    denied: Vec<String>,
    /// Paths, each with `read` or `write`, that differ from the profile that this one extends.
    exceptions: Vec<(PathBuf, &'static str)>,
}

impl Profile {
    /// `private_files` must not be empty: a profile that denies anything keeps even the commands
    /// that the user's rules allow in the sandbox.
    pub fn new(access: &Access, private_files: &[PathBuf]) -> Self {
        let mut denied = Vec::new();
        for file in private_files {
            denied.push(globset::escape(&file.to_string_lossy()));
        }
        for glob in &access.unreadable {
            if !is_out_of_reach(glob) {
                denied.push(without_placeholder(glob, access));
            }
        }
        let mut exceptions = Vec::new();
        if access.may_write_in_sandbox {
            for name in PROTECTED {
                let path = access.folders[0].join(name);
                if path.exists() {
                    exceptions.push((path, "read"));
                }
            }
            for folder in &access.folders[1..] {
                exceptions.push((folder.clone(), "write"));
            }
        }
        Self {
            may_write: access.may_write_in_sandbox,
            denied,
            exceptions,
        }
    }

    /// The profile as Codex's config has it, with the denials of the user's own profile.
    pub fn with_denials(&self, users_denials: Map<String, Value>) -> Value {
        let mut paths = users_denials;
        for glob in &self.denied {
            paths.insert(glob.clone(), "deny".into());
        }
        remove_nested(&mut paths);
        for (path, access) in &self.exceptions {
            let entry = paths.entry(path.display().to_string());
            entry.or_insert(json!(access));
        }
        let base = if self.may_write {
            ":workspace"
        } else {
            ":read-only"
        };
        json!({ "extends": base, "filesystem": paths })
    }
}

/// Fails if a rule on reading has a glob for which Codex would have to search the whole disk.
pub fn check(access: &Access) -> Result<(), Failure> {
    let is_unanchored = |glob: &&String| {
        let top = glob.split('/').nth(1);
        top.is_some_and(|top| top.contains(WILDCARDS))
    };
    match access.unreadable.iter().rfind(is_unanchored) {
        Some(glob) => Err(access::cannot_hide(Backend::Codex, glob)),
        None => Ok(()),
    }
}

/// The sandbox fails to start with one denial inside another.
fn remove_nested(denials: &mut Map<String, Value>) {
    let mut existing: Vec<_> = denials.keys().map(PathBuf::from).collect();
    existing.retain(|path| path.exists());
    denials.retain(|path, _| {
        let mut parents = Path::new(path).ancestors().skip(1);
        !parents.any(|parent| existing.iter().any(|denied| denied == parent))
    });
}

/// Whether the system itself keeps the user from reading or making the path. The sandbox would
/// fail to start on such a path.
fn is_out_of_reach(glob: &str) -> bool {
    let is_fixed = |part: &Component<'_>| {
        let name = part.as_os_str().to_string_lossy();
        !name.contains(WILDCARDS) && !name.contains('{')
    };
    let fixed: PathBuf = Path::new(glob).components().take_while(is_fixed).collect();
    let Some((nearest, metadata)) = fixed
        .ancestors()
        .find_map(|path| Some((path, path.metadata().ok()?)))
    else {
        return false;
    };
    let may = |mode| rustix::fs::access(nearest, mode).is_ok();
    let can_be_read = nearest == fixed && (may(Mode::READ_OK) || may(Mode::EXEC_OK));
    let is_users_own = metadata.uid() == rustix::process::getuid().as_raw();
    !is_users_own && !may(Mode::WRITE_OK) && !can_be_read
}

/// Rewrites a plain path that is not there, but could be made, as a glob: `/a/ke[y]`.
///
/// For such a path Codex makes a placeholder, and may leave it behind. For a glob it makes none,
/// but searches the folder above.
fn without_placeholder(glob: &str, access: &Access) -> String {
    let path = Path::new(glob);
    let is_writable =
        access.may_write_in_sandbox && access.folders.iter().any(|folder| path.starts_with(folder));
    if !is_writable || glob.contains(WILDCARDS) || path.exists() {
        return glob.to_owned();
    }
    match glob.char_indices().rfind(|(_, c)| c.is_alphanumeric()) {
        Some((at, last)) => format!("{}[{last}]{}", &glob[..at], &glob[at + last.len_utf8()..]),
        None => glob.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_the_user_can_neither_read_nor_make_is_out_of_reach() {
        let folder = tempfile::tempdir().unwrap();
        for glob in [
            format!("{}/absent/**", folder.path().display()),
            "/etc/**/*.pem".into(),
            "/etc/hosts".into(),
        ] {
            assert!(!is_out_of_reach(&glob), "{glob}");
        }
        assert_eq!(
            is_out_of_reach("/etc/absent/**"),
            !rustix::process::getuid().is_root()
        );
    }
}
