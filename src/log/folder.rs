//! The files of all processes together.

use std::cmp::Reverse;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};

use super::Line;

pub const EXTENSION: &str = "jsonl";
pub const MAX_FOLDER_BYTES: u64 = 64_000_000;
/// A smaller file counts as this large, which limits the number of files too.
pub const LEAST_COUNTED_BYTES: u64 = 16_000;

struct LogFile {
    path: PathBuf,
    bytes: u64,
    written_at: SystemTime,
}

/// The lines that are `wanted`, oldest first.
pub fn read(folder: &Path, wanted: impl Fn(&Line) -> bool) -> Result<Vec<Line>> {
    let files = list(folder).with_context(|| format!("cannot read {}", folder.display()))?;
    let mut lines = Vec::new();
    for file in files.iter().rev() {
        let bytes = match fs::read(&file.path) {
            Ok(bytes) => bytes,
            // Another process has pruned it.
            Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
            Err(error) => {
                return Err(error).context(format!("cannot read {}", file.path.display()));
            }
        };
        // A full disk may have cut a line short.
        let whole = bytes
            .split(|byte| *byte == b'\n')
            .filter_map(|json| serde_json::from_slice::<Line>(json).ok());
        lines.extend(whole.filter(&wanted));
    }
    lines.sort_by_key(|line| line.at);
    Ok(lines)
}

/// Deletes the files that have not been written to for `older_than`.
pub fn prune(folder: &Path, older_than: Duration) {
    for file in list(folder).unwrap_or_default() {
        if file.written_at.elapsed().is_ok_and(|age| age > older_than) {
            delete(&file);
        }
    }
}

/// Deletes the oldest files until the rest fit [`MAX_FOLDER_BYTES`].
pub fn trim(folder: &Path) {
    let mut total = 0;
    for file in list(folder).unwrap_or_default() {
        total += file.bytes.max(LEAST_COUNTED_BYTES);
        if total > MAX_FOLDER_BYTES {
            delete(&file);
        }
    }
}

fn delete(file: &LogFile) {
    // Another process may have been quicker.
    let _ = fs::remove_file(&file.path);
}

/// The log's files, newest first.
fn list(folder: &Path) -> io::Result<Vec<LogFile>> {
    let entries = match fs::read_dir(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries?,
    };
    let mut files: Vec<_> = entries
        .flatten()
        .filter_map(|entry| log_file(&entry))
        .collect();
    files.sort_by_key(|file| Reverse(file.written_at));
    Ok(files)
}

fn log_file(entry: &fs::DirEntry) -> Option<LogFile> {
    let path = entry.path();
    let metadata = entry.metadata().ok()?;
    if !metadata.is_file() || path.extension()? != EXTENSION {
        return None;
    }
    Some(LogFile {
        path,
        bytes: metadata.len(),
        written_at: metadata.modified().ok()?,
    })
}
