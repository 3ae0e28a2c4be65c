//! `relay off` and `relay on`

use std::path::Path;

use anyhow::{Context, Result};

use super::output;
use crate::caller::Caller;
use crate::config::off::{self, Off};
use crate::runs;
use crate::store::Store;

/// It needs neither the config nor the store, so no fault in them can keep relaying on.
pub async fn off() -> Result<()> {
    let cwd = std::env::current_dir()?;
    off::turn_off(&cwd)?;
    // With no store, no run can have been started.
    if let Ok(store) = Store::open() {
        runs::off::wait_until_stopped(&store)
            .await
            .context("relaying is off")?;
    }
    let scope = off::scope(&cwd);
    output::say(format!(
        "Relaying is off for {}: its work stays on Claude until you run `relay on`.",
        scope.display()
    ))
}

pub fn on() -> Result<()> {
    let cwd = std::env::current_dir()?;
    Caller::detect(&Store::open()?)?.check_approved(&turning_on(&cwd))?;
    off::turn_on(&cwd)?;
    if let Some(off) = Off::at(&cwd) {
        return Err(off.error()).context("it stays off here");
    }
    output::say(format!(
        "Relaying is on for {}.",
        off::scope(&cwd).display()
    ))
}

/// What `relay on` comes to, in the words that the person is shown.
pub fn turning_on(cwd: &Path) -> String {
    format!(
        "turn relaying on for {}, so that its code may go to other providers",
        off::scope(cwd).display()
    )
}
