//! Reading a CLI's JSON lines into types, and what becomes of a line that does not fit.

use std::collections::HashSet;

use serde::{Deserialize, Deserializer};
use serde_json::Value;
use tracing::{info, trace, warn};

use super::Failure;
use crate::config::Backend;
use crate::error::UserError;
use crate::routing::fallback::FailureKind;
use crate::text::one_line;
use crate::types::RunId;

/// A well-formed line, sorted by what relay knows of its kind.
#[derive(Debug)]
pub enum Parsed<T> {
    Known(T),
    /// relay knows the kind, and has no use for it.
    Unused,
    /// relay does not know the kind, which has this name.
    Unknown(String),
}

impl<T> Parsed<T> {
    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> Parsed<U> {
        match self {
            Self::Known(message) => Parsed::Known(convert(message)),
            Self::Unused => Parsed::Unused,
            Self::Unknown(kind) => Parsed::Unknown(kind),
        }
    }
}

/// A line of a known kind that lacks a field that relay needs, or has it in another type.
#[derive(Debug)]
pub struct Malformed {
    kind: String,
    problem: String,
}

impl Malformed {
    /// For a field that the line's type has as optional, but that this line needs.
    pub fn missing(kind: &str, field: &str) -> Self {
        Self::new(kind, format!("missing field `{field}`"))
    }

    pub fn new(kind: &str, problem: String) -> Self {
        Self {
            kind: kind.to_owned(),
            problem,
        }
    }
}

/// Reads a line of this `kind`, or a part of one.
///
/// `T` should be a struct. In a tagged enum, serde loses the path of a field that does not fit.
pub fn parse<'a, T: Deserialize<'a>>(kind: &str, json: &'a Value) -> Result<T, Malformed> {
    serde_path_to_error::deserialize(json).map_err(|error| Malformed::new(kind, error.to_string()))
}

/// Deserializes a detail that is not worth a failed turn, such as a count of tokens.
pub fn or_none<'de, D, T>(deserializer: D) -> Result<Option<T>, D::Error>
where
    D: Deserializer<'de>,
    T: serde::de::DeserializeOwned,
{
    let json = Value::deserialize(deserializer)?;
    let detail = serde_path_to_error::deserialize(json).unwrap_or_else(|error| {
        warn!("a detail of the worker's output cannot be read, and is left out: {error}");
        None
    });
    Ok(detail)
}

/// The log of the lines in one turn that relay could not use.
pub struct LineLog {
    backend: Backend,
    /// `None` outside a run, as in `relay doctor`.
    run: Option<RunId>,
    unknown_kinds: HashSet<String>,
}

impl LineLog {
    pub fn new(backend: Backend, run: Option<&RunId>) -> Self {
        Self {
            backend,
            run: run.filter(|id| !id.is_empty()).cloned(),
            unknown_kinds: HashSet::new(),
        }
    }

    pub fn backend(&self) -> Backend {
        self.backend
    }

    /// Logs a line of an unknown kind. The kind itself is reported only once.
    pub fn unknown(&mut self, kind: &str, line: &Value) {
        let run = self.run.as_deref();
        let backend = self.backend;
        let kind = one_line(kind, 100);
        trace!(run, %line, "{backend} sent a line of the unknown kind `{kind}`");
        if !self.unknown_kinds.contains(&kind) {
            info!(run, "{backend} sent `{kind}`, which relay does not know");
            self.unknown_kinds.insert(kind);
        }
    }

    /// Logs a malformed line, and gives the failure with which the turn ends.
    pub fn malformed(&self, error: &Malformed) -> Failure {
        let backend = self.backend;
        let problem = format!(
            "{backend} sent `{}` in a form that relay cannot read ({})",
            error.kind,
            one_line(&error.problem, 200)
        );
        warn!(run = self.run.as_deref(), "{problem}");
        let hint = format!("update relay and {backend}, or use another model");
        Failure::new(FailureKind::Other, UserError::new(problem).hint(hint))
    }

    #[cfg(test)]
    pub fn unknown_kinds(&self) -> Vec<&str> {
        let mut kinds: Vec<_> = self.unknown_kinds.iter().map(String::as_str).collect();
        kinds.sort_unstable();
        kinds
    }
}
