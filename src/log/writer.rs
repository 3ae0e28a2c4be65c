//! Appending to this process's file.

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};
use std::time::SystemTime;

use super::Line;
use super::folder::{self, EXTENSION, LEAST_COUNTED_BYTES};
use crate::os::files;

/// A process whose file is full goes on in a new one.
pub const MAX_FILE_BYTES: u64 = 4_000_000;
/// The folder's size is checked each time that it has grown by about this much.
const BYTES_BETWEEN_TRIMS: u64 = 1_000_000;

/// The writer of one process's files.
pub struct Writer {
    folder: PathBuf,
    /// The start of each file's name.
    stem: String,
    position: Mutex<Position>,
}

struct Position {
    /// The number of the current file, from 1.
    part: u32,
    bytes_in_file: u64,
    bytes_until_trim: u64,
}

impl Writer {
    pub fn new(folder: PathBuf, process: &str) -> Self {
        let started = SystemTime::UNIX_EPOCH
            .elapsed()
            .unwrap_or_default()
            .as_secs();
        let position = Position {
            part: 1,
            bytes_in_file: 0,
            // Most processes write one line. By starting at random, a few of them trim for all,
            // and the hook seldom has to list the folder.
            bytes_until_trim: fastrand::u64(..BYTES_BETWEEN_TRIMS),
        };
        Self {
            folder,
            stem: format!("{started}-{process}-{}", std::process::id()),
            position: Mutex::new(position),
        }
    }

    pub fn write(&self, line: &Line) -> io::Result<()> {
        let mut json = serde_json::to_vec(line)?;
        json.push(b'\n');
        let bytes = json.len() as u64;

        let mut position = self.position.lock().unwrap_or_else(PoisonError::into_inner);
        if position.bytes_in_file + bytes > MAX_FILE_BYTES {
            position.part += 1;
            position.bytes_in_file = 0;
        }
        let growth = if position.bytes_in_file == 0 {
            bytes.max(LEAST_COUNTED_BYTES)
        } else {
            bytes
        };
        position.bytes_in_file += bytes;
        position.bytes_until_trim = position.bytes_until_trim.saturating_sub(growth);
        if position.bytes_until_trim == 0 {
            folder::trim(&self.folder);
            position.bytes_until_trim = BYTES_BETWEEN_TRIMS;
        }
        self.open(position.part)?.write_all(&json)
    }

    /// The file is opened for each line, since it may be pruned while its process is idle.
    fn open(&self, part: u32) -> io::Result<File> {
        let path = self
            .folder
            .join(format!("{}-{part}.{EXTENSION}", self.stem));
        let open = || {
            OpenOptions::new()
                .append(true)
                .create(true)
                .mode(0o600)
                .open(&path)
        };
        match open() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                files::create_private_folder(&self.folder)?;
                open()
            }
            opened => opened,
        }
    }
}
