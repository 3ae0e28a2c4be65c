//! The record of what an install wrote, which tells relay's files from the user's edits.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::text::hex;

pub const FILE: &str = ".relay-install.json";

/// The version and the files that an install wrote.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Manifest {
    pub version: String,
    /// The SHA-256 of each file as it was shipped.
    files: BTreeMap<PathBuf, String>,
}

impl Manifest {
    pub fn of<'a>(
        version: &str,
        files: impl IntoIterator<Item = (&'a PathBuf, &'a Vec<u8>)>,
    ) -> Self {
        let files = files
            .into_iter()
            .map(|(path, contents)| (path.clone(), digest(contents)))
            .collect();
        Self {
            version: version.to_owned(),
            files,
        }
    }

    pub fn read(plugin_folder: &Path) -> Option<Self> {
        serde_json::from_slice(&fs::read(plugin_folder.join(FILE)).ok()?).ok()
    }

    pub fn has_shipped(&self, path: &Path, contents: &[u8]) -> bool {
        self.files.get(path) == Some(&digest(contents))
    }
}

fn digest(contents: &[u8]) -> String {
    hex(&Sha256::digest(contents))
}
