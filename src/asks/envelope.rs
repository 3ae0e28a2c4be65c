//! The context envelope: what an asker knows, with a hash that shows whether whoever answers has
//! the same. It is plain JSON, since a program may bring one with fields of its own.

use std::collections::BTreeMap;
use std::fmt::{Display, Write};
use std::path::Path;

use anyhow::Result;
use serde::Serialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::Triage;
use crate::config::ServerConfig;
use crate::config::server::Profile;
use crate::error::UserError;
use crate::git::{self, git};
use crate::store::{Run, Store};
use crate::text::without_middle;

const MAX_TASK_BYTES: usize = 4_000;
const DEFAULT_POLICY_VERSION: &str = "1.0";
/// The default of the repository and of its commit.
const UNKNOWN: &str = "unknown";

/// The code of an error about an envelope, which a program can match on.
#[derive(Debug, Clone, Copy, strum::Display)]
pub enum ErrorCode {
    #[strum(to_string = "E_CONTEXT_MISMATCH")]
    ContextMismatch,
    #[strum(to_string = "E_CAPS_VIOLATION")]
    CapsViolation,
    #[strum(to_string = "E_NO_CONTEXT_ENVELOPE")]
    NoContextEnvelope,
}

impl ErrorCode {
    pub fn error(self, problem: impl Display) -> UserError {
        UserError::new(format!("{self}: {problem}"))
    }
}

/// An envelope as relay builds it.
#[derive(Serialize)]
struct Envelope<'a> {
    job_snapshot: JobSnapshot,
    role: &'a str,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    facts: BTreeMap<String, String>,
}

/// Where and under what rules the asker works. A field that has its default is left out.
#[derive(Serialize)]
struct JobSnapshot {
    #[serde(skip_serializing_if = "Option::is_none")]
    repo: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    commit_sha: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    env_profile: Option<Profile>,
    #[serde(skip_serializing_if = "Option::is_none")]
    policy_version: Option<String>,
}

/// Builds an envelope from the `TASK_RELAY_*` variables, and from the run where they are unset.
pub fn build(
    store: &Store,
    run: Option<&Run>,
    triage: &Triage,
    server: &ServerConfig,
    role: Option<&str>,
) -> Result<Value> {
    let mut facts = BTreeMap::new();
    if let Some(run) = run {
        let (task, _) = without_middle(&store.texts(&run.id)?.task, MAX_TASK_BYTES);
        facts.insert("task".to_owned(), task);
    }
    facts.extend(server.job.facts.clone());
    Ok(serde_json::to_value(Envelope {
        job_snapshot: JobSnapshot::new(run, triage, server),
        role: role.unwrap_or("default"),
        facts,
    })?)
}

impl JobSnapshot {
    fn new(run: Option<&Run>, triage: &Triage, server: &ServerConfig) -> Self {
        let mut repo = server.job.repo.clone();
        let mut commit_sha = server.job.commit_sha.clone();
        if let Some(run) = run
            && git::checkout_of(&triage.folder).is_some()
        {
            repo = repo.or_else(|| project_name(run));
            // A repository with no commit yet has no HEAD.
            commit_sha = commit_sha.or_else(|| git(&triage.folder, &["rev-parse", "HEAD"]).ok());
        }
        let policy_version = server
            .job
            .policy_version
            .clone()
            .or_else(|| triage.permissions.policy.version.clone());
        Self {
            repo: repo.filter(|name| name != UNKNOWN),
            commit_sha: commit_sha.filter(|commit| commit != UNKNOWN),
            env_profile: server.profile.filter(|profile| *profile != Profile::Dev),
            policy_version: policy_version.filter(|version| version != DEFAULT_POLICY_VERSION),
        }
    }
}

fn project_name(run: &Run) -> Option<String> {
    let name = Path::new(&run.project).file_name()?;
    Some(name.to_string_lossy().into_owned())
}

pub fn policy_version(envelope: &Value) -> &str {
    let written = envelope["job_snapshot"]["policy_version"].as_str();
    written.unwrap_or(DEFAULT_POLICY_VERSION)
}

/// Holds the Answer Runner to these tools.
pub fn limit_tools(envelope: &mut Value, tools: &[String]) {
    envelope["tool_caps"] = tools.iter().map(|tool| (tool, json!({}))).collect();
}

pub fn allows_tool(envelope: &Value, tool: &str) -> bool {
    envelope
        .get("tool_caps")
        .is_none_or(|caps| caps.get(tool).is_some())
}

/// The SHA-256 of the envelope's RFC 8785 form.
pub fn hash(envelope: &Value) -> String {
    let canonical = serde_json_canonicalizer::to_vec(envelope)
        .expect("a JSON value has no number that is not finite");
    sha256(&canonical)
}

pub fn check_hash(envelope: &Value, claimed: &str) -> Result<(), UserError> {
    let actual = hash(envelope);
    actual.eq_ignore_ascii_case(claimed.trim()).ok_or_else(|| {
        ErrorCode::ContextMismatch
            .error(format!(
                "the envelope's hash is {actual}, not {claimed:.64}"
            ))
            .hint("hash its RFC 8785 form with SHA-256")
    })
}

/// The SHA-256 of `bytes`, in hex.
pub fn sha256(bytes: &[u8]) -> String {
    let mut hex = String::new();
    for byte in Sha256::digest(bytes) {
        write!(hex, "{byte:02x}").expect("a string takes any text");
    }
    hex
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hash_is_that_of_the_canonical_form() {
        let least = json!({ "role": "default", "job_snapshot": {} });
        assert_eq!(
            hash(&least),
            "602e574ff0ca9a3e28cb25cab8f15713404ef16211f9efb63b0bb7822859b6a8"
        );
        // Keys go by their UTF-16 units, digits too, and a number has one spelling.
        let odd = json!({ "9": 1.0, "10": 1e21, "\u{ff5e}": "é\n", "😀": null });
        assert_eq!(
            hash(&odd),
            sha256("{\"10\":1e+21,\"9\":1,\"😀\":null,\"\u{ff5e}\":\"é\\n\"}".as_bytes())
        );
    }
}
