//! What git has of a file, which a worker can print without opening the file itself.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::mpsc;
use std::time::Duration;

use crate::git;

/// How long git may take over its log.
const TIME_LIMIT: Duration = Duration::from_secs(3);
/// In bytes.
const LONGEST_LOG: u64 = 8_000_000;

/// Those of the `files` that the checkout's last commit has.
pub fn committed(checkout: &Path, files: &[&Path]) -> Vec<PathBuf> {
    let names = files
        .iter()
        .filter_map(|file| file.strip_prefix(checkout).ok()?.to_str());
    let arguments: Vec<_> = ["ls-tree", "-r", "-z", "--name-only", "HEAD", "--"]
        .into_iter()
        .chain(names)
        .collect();
    let listing = git::git(checkout, &arguments).unwrap_or_default();
    listing
        .split('\0')
        .filter(|name| !name.is_empty())
        .map(|name| checkout.join(name))
        .collect()
}

/// A file's text in the last commit.
pub fn committed_text(file: &Path) -> Option<String> {
    git::git(
        file.parent()?,
        &[
            "cat-file",
            "blob",
            &format!("HEAD:./{}", file.file_name()?.to_str()?),
        ],
    )
    .ok()
}

/// Every change that any branch, stash or earlier HEAD has made to the files that fit these globs,
/// as diffs.
///
/// A long history is read from its newest commit, for as long as [`TIME_LIMIT`] allows.
pub fn changes(checkout: &Path, globs: &[String]) -> String {
    let top = format!("{}/", globset::escape(&checkout.to_string_lossy()));
    let patterns: Vec<_> = globs.iter().filter_map(|glob| within(glob, &top)).collect();
    if patterns.is_empty() {
        return String::new();
    }
    let mut log = git::command(checkout);
    log.args([
        "-c",
        "core.quotePath=false",
        "log",
        "--all",
        "--reflog",
        "--full-history",
        "--format=",
        "--patch",
    ]);
    log.args([
        "--text",
        "--no-color",
        "--no-ext-diff",
        "--no-textconv",
        "--no-renames",
        "--no-show-signature",
        "--",
    ]);
    log.args(patterns.iter().map(|pattern| format!(":(glob){pattern}")));
    let mut child = match log.stdout(Stdio::piped()).stderr(Stdio::null()).spawn() {
        Ok(child) => child,
        Err(error) => {
            tracing::warn!(%error, "git did not start, so its history was not searched");
            return String::new();
        }
    };
    let stdout = child.stdout.take().expect("it was piped");
    let (done, finished) = mpsc::channel();
    let reading = std::thread::spawn(move || {
        let mut bytes = Vec::new();
        let _ = stdout.take(LONGEST_LOG).read_to_end(&mut bytes);
        let _ = done.send(());
        bytes
    });
    if finished.recv_timeout(TIME_LIMIT).is_err() {
        tracing::warn!(
            checkout = %checkout.display(),
            "git's log took too long, so only its newest commits were searched"
        );
    }
    let _ = child.kill();
    let _ = child.wait();
    String::from_utf8_lossy_owned(reading.join().unwrap_or_default())
}

/// The part of a glob that applies within the folder `top`.
fn within<'a>(glob: &'a str, top: &str) -> Option<&'a str> {
    let from_above = || {
        glob.find("**")
            .filter(|at| top.starts_with(&glob[..*at]))
            .map(|at| &glob[at..])
    };
    glob.strip_prefix(top).or_else(from_above)
}
