//! The lock that lets one process at a time change a flow.
//!
//! A command takes the lock, and hands it to the runner that it starts.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::Write;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process};
use tokio::time::sleep;

use super::runner;
use crate::error::UserError;
use crate::os::files;
use crate::store::Store;

const RETRY_INTERVAL: Duration = Duration::from_millis(5);
/// A process that only tests the lock holds it for an instant too, so one try is not enough.
const TRIES_TO_TAKE: u32 = 10;
/// Together with the above, this gives a runner about ten seconds to stop.
const TRIES_TO_SEIZE: u32 = 200;

/// A flow's lock file, which any process may hold.
pub struct Lock(PathBuf);

/// A flow's lock, held by this process. The file has the runner's process id, once there is one.
pub struct HeldLock(File);

impl Lock {
    pub fn of(store: &Store, id: &str) -> Self {
        Self(store.flow_folder(id).join("lock"))
    }

    pub fn is_held(&self) -> bool {
        File::open(&self.0)
            .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    /// Takes the lock, unless another process has it.
    pub async fn take(&self) -> Result<Option<HeldLock>> {
        if let Some(folder) = self.0.parent() {
            files::create_private_folder(folder)?;
        }
        let file = OpenOptions::new().append(true).create(true).open(&self.0)?;
        for _ in 0..TRIES_TO_TAKE {
            match file.try_lock() {
                Ok(()) => {
                    file.set_len(0)?;
                    return Ok(Some(HeldLock(file)));
                }
                Err(TryLockError::WouldBlock) => sleep(RETRY_INTERVAL).await,
                Err(TryLockError::Error(error)) => {
                    return Err(error).context("cannot lock the flow");
                }
            }
        }
        Ok(None)
    }

    /// Takes the lock, and ends the runner if there is one. The runner's run goes on.
    pub async fn seize(&self) -> Result<HeldLock> {
        for _ in 0..TRIES_TO_SEIZE {
            if let Some(held) = self.take().await? {
                return Ok(held);
            }
            if let Some(runner) = self.runner()?
                && let Err(error) = kill_process(runner, Signal::TERM)
            {
                tracing::debug!("The flow's runner may have just ended: {error}");
            }
        }
        let stuck = UserError::new("the flow's driver does not stop");
        Err(stuck.hint("try again").into())
    }

    fn runner(&self) -> Result<Option<Pid>> {
        let text = fs::read_to_string(&self.0)?;
        Ok(text.parse().ok().and_then(Pid::from_raw))
    }
}

impl HeldLock {
    /// Starts the flow's runner with the lock as its stdin, so that the lock is never free between
    /// the two processes.
    pub fn hand_to_runner(mut self, id: &str) -> Result<()> {
        let runner = tokio::process::Command::new(files::own_program()?)
            .args(["flow", runner::SUBCOMMAND, id])
            .stdin(self.0.try_clone()?)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .context("cannot start the flow's driver")?;
        write!(self.0, "{}", runner.id().unwrap_or_default())?;
        Ok(())
    }
}
