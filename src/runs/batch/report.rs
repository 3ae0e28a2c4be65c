//! How a run stands, in as few tokens as will do for the model that started it.

use anyhow::Result;
use serde::Serialize;

use crate::asks;
use crate::caller::Caller;
use crate::store::{Ask, AskKind, Run, RunEvent, Status, Store};
use crate::text::without_middle;
use crate::types::{RunId, SessionId};

/// The bytes that the results in one reply share.
const ALL_RESULTS_BYTES: usize = 24_000;
const MIN_RESULT_BYTES: usize = 600;
const MAX_RESULT_BYTES: usize = 8_000;
const PAGE_CHARACTERS: usize = 20_000;

/// A run as `spawn_agents` and `wait_runs` report it.
#[derive(Debug, Serialize)]
pub struct Report {
    pub run_id: RunId,
    pub status: Status,
    model: String,
    session_id: SessionId,
    #[serde(skip_serializing_if = "Option::is_none")]
    problem: Option<String>,
    /// Fallbacks, denials and the like.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    notes: Vec<String>,
    #[serde(skip_serializing_if = "String::is_empty")]
    result: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    next: Option<String>,
}

impl Report {
    /// `among` is the number of reports that share the reply.
    pub fn of(store: &Store, caller: &Caller, run: Run, among: usize) -> Result<Self> {
        let events = store
            .events(&run.id, 0)?
            .into_iter()
            .map(|timed| timed.event);
        let notes = events
            .filter(RunEvent::is_for_caller)
            .map(|event| event.to_string())
            .collect();
        let max_bytes =
            (ALL_RESULTS_BYTES / among.max(1)).clamp(MIN_RESULT_BYTES, MAX_RESULT_BYTES);
        let (result, left_out) =
            without_middle(&store.texts(&run.id)?.result.unwrap_or_default(), max_bytes);
        let ask = asks::pending(store, caller, &run)?;
        let next = match &ask {
            Some(ask) => Some(how_to_answer(ask)),
            None if !run.status.has_ended() => Some("Call wait_runs for the result.".into()),
            None => {
                (left_out > 0).then(|| "The result is shortened; read_run gives all of it.".into())
            }
        };
        let status = if ask.is_some() {
            Status::Waiting
        } else {
            run.status
        };
        Ok(Self {
            run_id: run.id,
            status,
            model: run.model,
            session_id: run.session,
            problem: run.problem,
            notes,
            result,
            next,
        })
    }
}

fn how_to_answer(Ask { id, subject, .. }: &Ask) -> String {
    match subject {
        AskKind::Question { .. } => format!("{id} waits for {subject}\nCall answer_ask."),
        AskKind::Permission { .. } => format!(
            "{id} waits for {subject}\nOnly the user can grant it, with \
             `relay answer {id} --allow`; then call wait_runs. To refuse, call answer_ask."
        ),
    }
}

/// Part of a run's result.
#[derive(Debug, Serialize)]
pub struct Page {
    status: Status,
    result: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    next_offset: Option<usize>,
}

impl Page {
    pub fn of(store: &Store, run: &Run, offset: usize) -> Result<Self> {
        let whole = store.texts(&run.id)?.result.unwrap_or_default();
        let mut rest = whole.chars().skip(offset);
        let result = rest.by_ref().take(PAGE_CHARACTERS).collect();
        Ok(Self {
            status: run.status,
            result,
            next_offset: rest.next().map(|_| offset + PAGE_CHARACTERS),
        })
    }
}
