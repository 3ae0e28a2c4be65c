//! How far an ask has come.

use anyhow::Result;

use crate::store::{Answer, AnsweredBy, Ask, Store, Time};
use crate::types::AskId;

/// The stage that an ask is in.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AskState {
    /// The policy or the Answer Runner may yet answer it.
    Triage,
    /// It waits for the caller or the person.
    WithCaller,
    /// Somebody has answered it, if only with a denial.
    Answered,
    /// Nobody answered it in time. It counts as denied, and takes no answer.
    Expired,
}

impl AskState {
    /// The state of the ask at this moment.
    pub fn of(ask: &Ask) -> Self {
        let now = Time::now();
        let answered_by = ask.origin.as_ref().map(|origin| origin.answered_by);
        match ask.answer {
            Some(_) if answered_by == Some(AnsweredBy::Nobody) => Self::Expired,
            Some(_) => Self::Answered,
            None if now >= ask.expires_at => Self::Expired,
            None if now >= ask.triage_ends_at => Self::WithCaller,
            None => Self::Triage,
        }
    }

    /// Whether the asker has nothing more to wait for.
    pub fn is_settled(self) -> bool {
        match self {
            Self::Triage | Self::WithCaller => false,
            Self::Answered | Self::Expired => true,
        }
    }
}

/// Saves the denial of an ask whose time has run out, and gives the ask as it then is.
///
/// No timer does this. Whoever waits for an ask, or answers it, calls this function.
pub fn expire_if_due(store: &Store, id: &AskId) -> Result<Ask> {
    let ask = store.load_ask(id)?;
    if ask.answer.is_some() || AskState::of(&ask) != AskState::Expired {
        return Ok(ask);
    }
    let time_limit = humantime::format_duration(ask.expires_at.since(ask.made_at));
    let denial = Answer::Deny {
        reason: format!("Nobody answered within {time_limit}."),
    };
    store.answer_from(&ask.id, &denial, &AnsweredBy::Nobody.into())?;
    store.load_ask(id)
}
