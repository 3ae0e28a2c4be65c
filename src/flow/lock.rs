//! Only the holder of a flow's lock changes it. A command takes the lock and hands it to the driver that it starts.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::Write;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use rustix::process::{Pid, Signal, kill_process};
use tokio::time::sleep;

use super::runner::DRIVE;
use crate::os::files;
use crate::store::Store;

const MOMENT: Duration = Duration::from_millis(5);

pub struct Lock(PathBuf);

/// The lock, held. Its file has the process id of the driver, once there is one.
pub struct Held(File);

impl Lock {
    pub fn of(store: &Store, id: &str) -> Self {
        Self(store.flow_folder(id).join("lock"))
    }

    pub fn is_held(&self) -> bool {
        File::open(&self.0)
            .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    /// `None` if another has it.
    pub async fn take(&self) -> Result<Option<Held>> {
        self.0
            .parent()
            .map(files::create_private_folder)
            .transpose()?;
        let file = OpenOptions::new().append(true).create(true).open(&self.0)?;
        // Whoever only looks holds it for an instant too.
        for _ in 0..10 {
            match file.try_lock() {
                Ok(()) => return Ok(Some(file.set_len(0).map(|()| Held(file))?)),
                Err(TryLockError::WouldBlock) => sleep(MOMENT).await,
                Err(TryLockError::Error(error)) => {
                    return Err(error).context("cannot lock the flow");
                }
            }
        }
        Ok(None)
    }

    /// Ends the driver, if there is one. Its run goes on.
    pub async fn seize(&self) -> Result<Held> {
        for _ in 0..200 {
            if let Some(held) = self.take().await? {
                return Ok(held);
            }
            if let Some(driver) = fs::read_to_string(&self.0)?
                .parse()
                .ok()
                .and_then(Pid::from_raw)
            {
                // It may have just ended.
                let _ = kill_process(driver, Signal::TERM);
            }
        }
        bail!("the flow's driver does not stop; try again")
    }
}

impl Held {
    /// As its stdin, so that there is no moment at which nobody holds it.
    pub fn hand_to_driver(mut self, id: &str) -> Result<()> {
        let mut command = tokio::process::Command::new(files::own_program()?);
        command
            .args(["flow", DRIVE, id])
            .stdin(self.0.try_clone()?)
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        let driver = command.spawn().context("cannot start the flow's driver")?;
        Ok(write!(self.0, "{}", driver.id().unwrap_or_default())?)
    }
}
