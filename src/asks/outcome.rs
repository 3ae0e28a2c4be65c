//! Giving an asker what came of its ask.

use std::fmt::Write;

use anyhow::Result;
use serde::Serialize;

use super::{AskState, envelope, expire_if_due};
use crate::store::{Answer, AnsweredBy, Ask, Origin, Status, Store};
use crate::types::{AskId, SessionId};

const STILL_PENDING: &str = "Nobody has answered yet. Ask the same again to go on waiting.";

/// The output of the `ask` tool, and of `relay ask --json`.
#[derive(Debug, Serialize)]
pub struct Outcome {
    ask_id: AskId,
    status: OutcomeStatus,
    pub answer_text: String,
    #[serde(flatten)]
    origin: Option<Origin>,
    /// Why the ask went to the caller.
    #[serde(skip_serializing_if = "Option::is_none")]
    remark: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "UPPERCASE")]
enum OutcomeStatus {
    Pending,
    Answered,
    Rejected,
    Timeout,
}

impl Outcome {
    /// Takes the answer to an ask, if it has one by now, and marks it as collected.
    ///
    /// It fails if the Answer Runner answered in another context than the one that was `asked`.
    pub fn collect(store: &Store, asked: &Ask) -> Result<Self> {
        let ask = expire_if_due(store, &asked.id)?;
        if let Some(context) = &asked.context
            && let Some(origin) = &ask.origin
            && let Some(attestation) = &origin.attestation
        {
            envelope::check_hash(&context.context_envelope, &attestation.context_hash)?;
        }
        let state = AskState::of(&ask);
        let (status, answer_text) = match ask.answer {
            None => (OutcomeStatus::Pending, STILL_PENDING.into()),
            Some(Answer::Allow) => (OutcomeStatus::Answered, "ALLOW".into()),
            Some(Answer::Replies { replies }) => (OutcomeStatus::Answered, replies.join("\n")),
            Some(Answer::Deny { reason }) if state == AskState::Expired => {
                (OutcomeStatus::Timeout, reason)
            }
            Some(Answer::Deny { reason }) => (OutcomeStatus::Rejected, reason),
        };
        if status != OutcomeStatus::Pending {
            store.mark_collected(&ask.id)?;
        }
        Ok(Self {
            ask_id: ask.id,
            status,
            answer_text,
            origin: ask.origin,
            remark: ask.remark,
        })
    }

    /// Whether the asker has got what it asked for.
    pub fn is_answered(&self) -> bool {
        self.status == OutcomeStatus::Answered
    }
}

/// Collects what was answered after the session's worker had died, in words for the worker that
/// continues it. It closes the asks that have no answer, since none could reach that worker.
pub fn late_answers(store: &Store, session: &SessionId) -> Result<String> {
    let latest = store.find_latest_run(session)?;
    let Some(run) = latest.filter(|run| run.status == Status::Interrupted) else {
        return Ok(String::new());
    };
    let closing = Answer::Deny {
        reason: "Its session went on without it.".into(),
    };
    for ask in store.unanswered_asks(&run.id)? {
        store.answer_from(&ask.id, &closing, &AnsweredBy::Nobody.into())?;
        store.mark_collected(&ask.id)?;
    }
    let mut text = String::new();
    for ask in store.uncollected_asks(run.project.as_ref())? {
        if ask.run.as_ref() == Some(&run.id)
            && let Some(answer) = &ask.answer
        {
            let subject = &ask.subject;
            write!(text, "\n\nYou asked for {subject}\nThe answer: {answer}")?;
        }
    }
    Ok(text)
}
