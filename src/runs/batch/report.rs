//! How a run stands, in as few tokens as will do for the model that started it.

use anyhow::Result;
use serde::Serialize;

use crate::asks;
use crate::caller::Caller;
use crate::store::{AskKind, Run, RunEvent, Status, Store};
use crate::text::without_middle;
use crate::types::{RunId, SessionId};

/// In bytes: for the results in one reply, and the least and the most for each.
const ALL_RESULTS: usize = 24_000;
const ONE_RESULT: [usize; 2] = [600, 8_000];
/// In characters.
const PAGE: usize = 20_000;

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
            .map(|stamped| stamped.event);
        let notes = events
            .filter(RunEvent::is_for_caller)
            .map(|event| event.to_string())
            .collect();
        let room = (ALL_RESULTS / among.max(1)).clamp(ONE_RESULT[0], ONE_RESULT[1]);
        let (result, left_out) =
            without_middle(&store.texts(&run.id)?.result.unwrap_or_default(), room);
        let ask = asks::pending(store, caller, &run)?;
        let next = match &ask {
            Some(ask) => Some(match ask.subject {
                AskKind::Question { .. } => {
                    format!("{} waits for {}\nCall answer_ask.", ask.id, ask.subject)
                }
                AskKind::Permission { .. } => format!(
                    "{0} waits for {1}\nOnly the user can grant it, with `relay answer {0} --allow`; then call \
                     wait_runs. To refuse, call answer_ask.",
                    ask.id, ask.subject
                ),
            }),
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
        let result = rest.by_ref().take(PAGE).collect();
        Ok(Self {
            status: run.status,
            result,
            next_offset: rest.next().map(|_| offset + PAGE),
        })
    }
}
