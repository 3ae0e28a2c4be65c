//! Knowing whether a run's owner is alive. It holds a file lock, which the system lets go however
//! it dies.

use std::fs::{self, File, TryLockError};
use std::path::PathBuf;

use anyhow::{Context, Result};

use super::{Store, create_private_file, new_id};

/// This process's claim on the runs that it starts.
#[derive(Debug)]
pub struct Owner {
    /// The process's id, a dash, and a random part, since ids are used again.
    pub(super) name: String,
    path: PathBuf,
    _lock: File,
}

impl Owner {
    pub(super) fn pid_in(name: &str) -> Option<i32> {
        name.split_once('-')?.0.parse().ok()
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

impl Store {
    pub fn become_owner(&self) -> Result<Owner> {
        let name = new_id(&std::process::id().to_string());
        let path = self.lock_path(&name);
        create_private_file(&path).with_context(|| format!("cannot make {}", path.display()))?;
        Ok(Owner {
            _lock: crate::os::files::lock(&path)?,
            name,
            path,
        })
    }

    pub(super) fn is_alive(&self, owner: &str) -> bool {
        let path = self.lock_path(owner);
        // Shared, so that two readers do not take each other for the owner.
        let is_held = File::open(&path)
            .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)));
        if !is_held {
            let _ = fs::remove_file(path);
        }
        is_held
    }

    fn lock_path(&self, owner: &str) -> PathBuf {
        self.folder.join("locks").join(owner)
    }
}
