//! The context envelope: what an asker knows, with a hash that shows whether whoever answers has the same.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::Path;

use anyhow::Result;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::config::ServerConfig;
use crate::error::UserError;
use crate::git::{self, git};
use crate::os::environment;
use crate::permissions::policy::Policy;
use crate::store::{Run, Store};
use crate::text::{variant_name, without_middle};

const FACT: &str = "TASK_RELAY_FACT_";
const LONGEST_TASK: usize = 4_000;

#[derive(Debug, Clone, Copy)]
pub enum Code {
    ContextMismatch,
    CapsViolation,
    NoContextEnvelope,
}

impl Code {
    pub fn error(self, what: impl Display) -> UserError {
        let code = match self {
            Self::ContextMismatch => "E_CONTEXT_MISMATCH",
            Self::CapsViolation => "E_CAPS_VIOLATION",
            Self::NoContextEnvelope => "E_NO_CONTEXT_ENVELOPE",
        };
        UserError::new(format!("{code}: {what}"))
    }
}

/// SHA-256 of its RFC 8785 form.
pub fn hash(envelope: &Value) -> String {
    sha256(
        &serde_json_canonicalizer::to_vec(envelope)
            .expect("a JSON value has no number that is not finite"),
    )
}

pub fn sha256(bytes: &[u8]) -> String {
    Sha256::digest(bytes)
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

pub fn check(envelope: &Value, claimed: &str) -> Result<(), UserError> {
    let real = hash(envelope);
    let mismatch =
        || Code::ContextMismatch.error(format!("the envelope's hash is {real}, not {claimed:.64}"));
    real.eq_ignore_ascii_case(claimed.trim())
        .then_some(())
        .ok_or_else(|| mismatch().hint("hash its RFC 8785 form with SHA-256"))
}

/// From the variables, and where they are silent from the run. Whatever has its default is left out.
pub fn build(
    store: &Store,
    run: Option<&Run>,
    folder: &Path,
    policy: &Policy,
    role: Option<&str>,
) -> Result<Value> {
    let repository = run.filter(|_| git::checkout_of(folder).is_some());
    let given = |name| environment::text(&format!("TASK_RELAY_{name}"));
    let name = || {
        Some(
            Path::new(&repository?.project)
                .file_name()?
                .to_string_lossy()
                .into_owned(),
        )
    };
    let fields = [
        ("repo", given("REPO").or_else(name), "unknown"),
        (
            "commit_sha",
            given("COMMIT_SHA")
                .or_else(|| repository.and_then(|_| git(folder, &["rev-parse", "HEAD"]).ok())),
            "unknown",
        ),
        (
            "env_profile",
            ServerConfig::load()?.profile.map(|it| variant_name(&it)),
            "dev",
        ),
        (
            "policy_version",
            given("POLICY_VERSION").or(policy.version.clone()),
            "1.0",
        ),
    ];
    let snapshot: Value = fields
        .into_iter()
        .filter_map(|(name, value, usual)| Some((name, value.filter(|it| it != usual)?)))
        .collect();
    let mut facts = BTreeMap::new();
    if let Some(run) = run {
        facts.insert(
            "task".to_owned(),
            without_middle(&store.texts(&run.id)?.task, LONGEST_TASK).0,
        );
    }
    let variables = std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    facts.extend(
        variables
            .filter_map(|(name, value)| Some((name.strip_prefix(FACT)?.to_lowercase(), value))),
    );
    let mut envelope = json!({ "job_snapshot": snapshot, "role": role.unwrap_or("default") });
    if !facts.is_empty() {
        envelope["facts"] = json!(facts);
    }
    Ok(envelope)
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
