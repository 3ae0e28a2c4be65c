//! Running the mod's Glob and Grep within the agent's permissions.

use std::path::PathBuf;

use axum::Json;
use serde::Deserialize;

use super::check::Verdict;
use super::limits::{Checker, Limits};
use super::{Answer, off_the_runtime, span_for};
use crate::permissions::{Decision, Source, ToolCall};
use crate::search::Search;
use crate::types::SessionId;

/// A search, with the files that it has found.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SearchWithFiles {
    agent_id: Option<SessionId>,
    #[serde(default)]
    limits: Limits,
    query: Search,
    files: Vec<FoundFile>,
}

#[derive(Deserialize)]
struct FoundFile {
    path: PathBuf,
    /// Claude Code's verdict on reading the file.
    own: Verdict,
}

pub async fn files(Json(search): Json<Search>) -> Answer<Vec<PathBuf>> {
    off_the_runtime(move || search.files()).await.map(Json)
}

/// Gives the tool's result, without each file that a rule keeps from being read.
pub async fn report(Json(mut search): Json<SearchWithFiles>) -> Answer<String> {
    // An agent may have Glob and Grep without having Read.
    search.limits.tools = None;
    let report = off_the_runtime(move || {
        let _span = span_for(search.agent_id.as_ref()).entered();
        let checker = Checker::from(search.limits);
        let readable: Vec<_> = search
            .files
            .into_iter()
            .filter(|file| file.is_readable(&checker))
            .map(|file| file.path)
            .collect();
        search.query.report(&readable)
    });
    report.await.map(Json)
}

impl FoundFile {
    fn is_readable(&self, checker: &Checker) -> bool {
        let own = self.own.as_ruling();
        let baseline = match (own.decision, own.source) {
            // An ask that no rule demands was settled when the search's folder was checked.
            (Decision::Allow, _) | (Decision::Ask, Source::Default) => Decision::Allow.into(),
            (Decision::Ask | Decision::Deny, _) => own,
        };
        let ruling = checker.check(&ToolCall::read(&self.path), baseline);
        ruling.decision == Decision::Allow
    }
}
