//! The part of a task that comes on stdin.

use std::io::{self, Read};
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{FileType, fstat};

use super::output;
use crate::error::UserError;

/// Half of what the gateway takes, which leaves room for the rest of the request.
const MAX_TASK_BYTES: u64 = 32_000_000;
/// As long as `claude -p` waits: a script may hand down a pipe that it never writes to.
const TIME_LIMIT: Duration = Duration::from_secs(3);

/// Adds stdin to a task. A task of `-` is all of stdin. Any other is followed by what is piped in,
/// as in `git diff | relay ...`.
pub fn complete(task: String) -> Result<String> {
    if task == "-" {
        return read();
    }
    let kind = fstat(io::stdin()).map(|stdin| FileType::from_raw_mode(stdin.st_mode));
    if !matches!(kind, Ok(FileType::Fifo | FileType::RegularFile)) {
        return Ok(task);
    }
    let time_limit = Timespec::try_from(TIME_LIMIT)?;
    let ready = poll(
        &mut [PollFd::new(&io::stdin(), PollFlags::IN)],
        Some(&time_limit),
    )?;
    if ready == 0 {
        output::note(
            "[relay] nothing came on stdin in 3 s, so it is left out; a task of `-` waits for it",
        );
        return Ok(task);
    }
    let parts = [task, read()?].into_iter().filter(|part| !part.is_empty());
    Ok(parts.collect::<Vec<_>>().join("\n\n"))
}

fn read() -> Result<String> {
    let mut task = Vec::new();
    io::stdin()
        .take(MAX_TASK_BYTES + 1)
        .read_to_end(&mut task)
        .context("cannot read the task")?;
    if task.len() as u64 > MAX_TASK_BYTES {
        return Err(UserError::new("the task is over the limit of 32 MB")
            .hint("put it in files, and name them")
            .into());
    }
    Ok(String::from_utf8(task)
        .map_err(|_| UserError::new("stdin is not UTF-8 text").hint("convert it with `iconv`"))?)
}
