//! The one store: SQLite in WAL mode, shared by every relay process of the user.

mod asks;
mod columns;
mod events;
mod flows;
mod one_time_tokens;
mod owner;
mod runs;
mod tasks;
#[cfg(test)]
mod tests;
mod usage;
mod wait;

use std::fs::{File, OpenOptions};
use std::io::{ErrorKind, Read};
use std::mem::DropGuard;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};

use rusqlite::{Connection, ErrorCode};

pub use self::asks::{
    Answer, AnsweredBy, Ask, AskContext, AskKind, AskType, Attestation, NewAsk, Origin, Question,
};
pub use self::columns::Time;
use self::columns::{Json, Word};
pub use self::events::{RunEvent, TimedEvent};
pub use self::one_time_tokens::OneTimeTokens;
pub use self::owner::Owner;
pub use self::runs::{Ending, NewRun, RETENTION, Run, Status, Texts};
pub use self::tasks::{Comment, Task, TaskId, TaskRow, TaskStatus, Tasks};
pub use self::usage::UsageRow;
pub use self::wait::{POLL_INTERVAL, wait_until};
use crate::error::UserError;
use crate::os::{environment, files};

/// The format that this release writes.
const FORMAT: u32 = 2;
/// Each takes the store from the format of its index to the next. A released one is never edited.
const MIGRATIONS: [&str; FORMAT as usize] = [include_str!("v1.sql"), include_str!("v2.sql")];
const BUSY_TIMEOUT: Duration = Duration::from_secs(20);
const TIDY_TIMEOUT: Duration = Duration::from_millis(50);
/// The free space that it takes to record a run.
const MIN_FREE_BYTES: u64 = 100_000;
/// The size below which SQLite's write-ahead log is left as it is.
const SHORT_WAL_BYTES: u64 = 500_000;
/// Where SQLite's file header has the store's format.
const FORMAT_OFFSET: usize = 60;

/// A connection to the store.
pub struct Store {
    db: Connection,
    file: PathBuf,
    /// The folder of its locks and one-time tokens.
    folder: PathBuf,
}

impl Store {
    pub fn open() -> Result<Self> {
        match environment::path(environment::SQLITE) {
            Some(given) => {
                let in_memory = UserError::new(format!(
                    "{} names a store in memory, which only a server has",
                    environment::SQLITE
                ));
                let file = files::sqlite_file(&given)
                    .ok_or_else(|| in_memory.hint("unset it, or name a file"))?;
                Self::open_at(files::beside_store()?, &file)
            }
            None => Self::open_in(&files::state()?),
        }
    }

    /// Fails as opening would for a file that is no store of this relay's, but much sooner.
    pub fn check_header() -> Result<()> {
        let mut header = [0; 64];
        let is_usable = match File::open(files::state()?.join("relay.db")) {
            Ok(mut file) => {
                file.read_exact(&mut header).is_ok()
                    && header.starts_with(b"SQLite format 3\0")
                    && header[FORMAT_OFFSET..] <= FORMAT.to_be_bytes()[..]
            }
            Err(error) => error.kind() == ErrorKind::NotFound,
        };
        if is_usable {
            Ok(())
        } else {
            Self::open().map(drop)
        }
    }

    pub fn open_in(folder: &Path) -> Result<Self> {
        Self::open_at(folder.to_owned(), &folder.join("relay.db"))
    }

    fn open_at(folder: PathBuf, path: &Path) -> Result<Self> {
        // SQLite gives its side files the permissions of this one.
        files::create_private_folder(&folder.join("locks"))
            .and_then(|()| {
                if path.exists() {
                    Ok(())
                } else {
                    create_private_file(path)
                }
            })
            .with_context(|| {
                format!(
                    "cannot make the store in {}; free some space, or set RELAY_HOME",
                    folder.display()
                )
            })?;
        let db = Connection::open(path).map_err(|error| explain(&error, path))?;
        let store = Self {
            db,
            file: path.to_owned(),
            folder,
        };
        let format = store.with(|db| {
            db.busy_timeout(BUSY_TIMEOUT)?;
            // With WAL, `NORMAL` survives any killed process. Only a power cut can undo the last
            // moments.
            db.execute_batch("PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON")?;
            // A checkpoint at each exit would cost every command several flushes to disk. But only
            // that one empties the write-ahead log, which the first process to open the store reads
            // whole.
            db.set_db_config(
                rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE,
                store.is_wal_short(),
            )?;
            format_of(db)
        })?;
        if format > MIGRATIONS.len() {
            let message = format!("{} was written by a newer relay", path.display());
            return Err(UserError::new(message)
                .hint("update relay, or set RELAY_HOME to another folder")
                .into());
        }
        if format < MIGRATIONS.len() {
            store.migrate()?;
        }
        Ok(store)
    }

    fn is_wal_short(&self) -> bool {
        std::fs::metadata(format!("{}-wal", self.file.display()))
            .map_or(true, |wal| wal.len() < SHORT_WAL_BYTES)
    }

    /// Closes the store, for a process that nobody waits on. It empties a long write-ahead log,
    /// which spares the next command that work.
    pub fn tidy(self) {
        if !self.is_wal_short() {
            // Writers wait while this waits. If it fails, another process does it.
            let _ = self
                .db
                .busy_timeout(TIDY_TIMEOUT)
                .and_then(|()| self.db.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)"));
        }
    }

    /// Fails if there is too little room to record a run.
    pub fn check_disk_space(&self) -> Result<(), UserError> {
        match rustix::fs::statvfs(&self.folder) {
            Ok(disk)
                if disk.f_blocks > 0
                    && disk.f_bavail.saturating_mul(disk.f_frsize) < MIN_FREE_BYTES =>
            {
                Err(
                    UserError::new(format!("the disk of {} is full", self.folder.display()))
                        .hint("free some space"),
                )
            }
            _ => Ok(()),
        }
    }

    /// Grows with each write, by any process. It reads no table, so it is cheap to poll.
    pub fn revision(&self) -> Result<u64> {
        // `data_version` leaves out this connection's own writes.
        let others: u32 = self.with(|db| {
            db.prepare_cached("PRAGMA data_version")?
                .query_row([], |row| row.get(0))
        })?;
        Ok(u64::from(others) + self.db.total_changes())
    }

    fn migrate(&self) -> Result<()> {
        // SQLite does not wait its turn to change the journal mode.
        let _one_at_a_time = files::lock(&self.folder)?;
        self.with(|db| db.pragma_update(None, "journal_mode", "WAL"))?;
        self.in_transaction(|db| {
            for migration in MIGRATIONS.iter().skip(format_of(db)?) {
                db.execute_batch(migration)?;
            }
            db.pragma_update(None, "user_version", FORMAT)
        })
    }

    fn with<T>(&self, work: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        work(&self.db).map_err(|error| explain(&error, &self.file))
    }

    /// Keeps all that `work` writes, or none of it if it fails. No other process writes meanwhile.
    /// Calls may nest.
    pub fn atomically<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        if self.db.is_autocommit() {
            self.enclose(["BEGIN IMMEDIATE", "COMMIT", "ROLLBACK"], work)
        } else {
            self.consistently(work)
        }
    }

    /// Shows `work` the store as of one moment, without taking the write lock.
    pub fn consistently<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.enclose(
            [
                "SAVEPOINT part",
                "RELEASE part",
                "ROLLBACK TO part; RELEASE part",
            ],
            work,
        )
    }

    fn enclose<T>(
        &self,
        [begin, keep, undo]: [&str; 3],
        work: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        self.with(|db| db.execute_batch(begin))?;
        // This undoes the transaction after a panic too, which would otherwise leave the store
        // locked. After some errors, such as a full disk, SQLite has rolled back by itself.
        let unless_kept = DropGuard::new((), |()| drop(self.db.execute_batch(undo)));
        let value = work()?;
        self.with(|db| db.execute_batch(keep))?;
        DropGuard::dismiss(unless_kept);
        Ok(value)
    }

    fn in_transaction<T>(
        &self,
        work: impl FnOnce(&Connection) -> rusqlite::Result<T>,
    ) -> Result<T> {
        self.atomically(|| self.with(work))
    }
}

fn create_private_file(path: &Path) -> std::io::Result<()> {
    OpenOptions::new()
        .append(true)
        .create(true)
        .mode(0o600)
        .open(path)
        .map(drop)
}

fn format_of(db: &Connection) -> rusqlite::Result<usize> {
    db.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0))
        .map(|format| format as usize)
}

/// relay never repairs or resets the store: that is the user's decision.
fn explain(error: &rusqlite::Error, file: &Path) -> anyhow::Error {
    let (problem, hint) = match error.sqlite_error_code() {
        Some(ErrorCode::DiskFull) => ("is on a full disk", "free some space"),
        Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt) => (
            "is damaged",
            "it is untouched, so recover it with `sqlite3 relay.db .recover`, or move it away to \
             start anew",
        ),
        Some(ErrorCode::DatabaseBusy) => ("is held by another program", "close that program"),
        _ => (
            "cannot be used",
            "check that its disk has room and that you can write to it, or set RELAY_HOME",
        ),
    };
    UserError::new(format!("the store {} {problem} ({error})", file.display()))
        .hint(hint)
        .into()
}

/// A new id such as `run-3f9a0c1b2d`.
fn new_id(kind: &str) -> String {
    format!(
        "{kind}-{}",
        &uuid::Uuid::new_v4().simple().to_string()[..10]
    )
}
