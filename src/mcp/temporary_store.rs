//! The store of `--storage memory`, which ends with its server.

use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use anyhow::Result;

use super::TIME_TO_STOP;
use crate::os::deadline;
use crate::store::Store;

/// Waits for the end of its input, and then removes the folder in `$0`.
const SWEEP: &str = "trap '' INT TERM HUP; read -r _; rm -rf \"$0\"";

/// The folder of a temporary store, which is removed however the server ends.
pub struct TemporaryStore {
    folder: PathBuf,
    /// Removes the folder if the server is killed, which closes its input.
    _sweeper: Child,
}

impl TemporaryStore {
    /// Takes charge of the folder.
    pub fn adopt(folder: PathBuf) -> Result<Self> {
        let sweeper = Command::new("sh")
            .args(["-c", SWEEP])
            .arg(&folder)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        Ok(Self {
            folder,
            _sweeper: sweeper,
        })
    }

    /// Cancels the runs that are still going, since nobody could collect them.
    pub async fn close(self) -> Result<()> {
        let store = Store::open()?;
        for run in store.live_runs()? {
            store.ask_to_cancel(&run.id)?;
        }
        let all_ended = store.wait_until(|store| Ok(store.live_runs()?.is_empty().then_some(())));
        if let Ok(outcome) = deadline::timeout(TIME_TO_STOP, all_ended).await {
            return outcome;
        }
        tracing::warn!("the temporary store is removed although a run has not stopped");
        Ok(())
    }
}

impl Drop for TemporaryStore {
    fn drop(&mut self) {
        // If this fails, the sweeper tries again.
        let _ = std::fs::remove_dir_all(&self.folder);
    }
}
