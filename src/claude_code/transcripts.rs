//! Session transcripts, which Claude Code keeps as JSON lines under `projects/`.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::Value;

use crate::types::Usage;
use crate::wire::estimate_tokens;

/// The file of a session, in whichever project it is.
pub fn find(session: &str) -> Option<PathBuf> {
    let name = format!("{}.jsonl", uuid::Uuid::try_parse(session).ok()?);
    let projects = fs::read_dir(super::folder().ok()?.join("projects")).ok()?;
    projects
        .flatten()
        .map(|project| project.path().join(&name))
        .find(|path| path.is_file())
}

fn lines(session: &str) -> impl Iterator<Item = String> {
    let file = find(session).and_then(|path| File::open(path).ok());
    file.into_iter()
        .flat_map(|file| BufReader::new(file).lines().map_while(Result::ok))
}

/// Whether there is anything to resume.
pub fn has_messages(session: &str) -> bool {
    lines(session).any(|line| line.contains(r#""type":"user""#))
}

/// Each folder that the session has worked in.
pub fn folders(session: &str) -> BTreeSet<PathBuf> {
    #[derive(Deserialize)]
    struct Entry {
        cwd: PathBuf,
    }

    lines(session)
        .filter_map(|line| serde_json::from_str::<Entry>(&line).ok())
        .map(|entry| entry.cwd)
        .collect()
}

/// The id of the model that answered last.
pub fn model(session: &str) -> Option<String> {
    let last = lines(session)
        .filter(|line| line.contains(r#""type":"assistant""#) && !line.contains("<synthetic>"))
        .last()?;
    serde_json::from_str::<Value>(&last).ok()?["message"]["model"]
        .as_str()
        .map(Into::into)
}

/// The size of the conversation: what its last answer reported, and an estimate for what has come
/// since.
pub fn tokens(transcript: &Path) -> Result<u64> {
    let file =
        File::open(transcript).with_context(|| format!("cannot read {}", transcript.display()))?;
    let mut tokens = 0;
    for line in BufReader::new(file).split(b'\n') {
        // The last line may be half written.
        let entry: Value = serde_json::from_slice(&line?).unwrap_or_default();
        let mut usage = Usage::default();
        usage.update(&entry["message"]["usage"]);
        match entry["type"].as_str() {
            _ if entry["isSidechain"] == true => {}
            Some("assistant") if usage.tokens() > 0 => tokens = usage.tokens(),
            Some("user") => tokens += estimate_tokens(&entry["message"]["content"]),
            Some("system") if entry["subtype"] == "compact_boundary" => tokens = 0,
            _ => {}
        }
    }
    Ok(tokens)
}
