//! The caller's part in an ask. A model may answer a question or deny, but only the person grants.

use anyhow::{Result, bail};

use super::envelope::ErrorCode;
use super::{AskState, expire_if_due, granting, how_to_answer};
use crate::caller::Caller;
use crate::error::UserError;
use crate::store::{Answer, Ask, AskKind, Run, Status, Store};
use crate::types::{AskId, RunId};

const MAX_ANSWER_BYTES: usize = 200_000;

/// The first ask that the caller of `run` should be told of.
///
/// A worker can grant nothing, so a request for permission goes past it, to whoever waits for the
/// run at the top. A question goes only to the caller of its own run.
pub fn pending(store: &Store, caller: &Caller, run: &Run) -> Result<Option<Ask>> {
    let mut family = vec![run.id.clone()];
    // A run is recorded after its parent.
    for live in store.live_runs()? {
        let is_descendant = live
            .parent
            .as_ref()
            .is_some_and(|parent| family.contains(parent));
        if live.status == Status::Waiting && (is_descendant || live.id == run.id) {
            for ask in store.unanswered_asks(&live.id)? {
                let is_for_caller = match ask.subject {
                    AskKind::Permission { .. } => !is_worker(caller),
                    AskKind::Question { .. } => !is_descendant,
                };
                if is_for_caller && AskState::of(&ask) == AskState::WithCaller {
                    return Ok(Some(ask));
                }
            }
        }
        if is_descendant {
            family.push(live.id);
        }
    }
    Ok(None)
}

/// A caller's denial, with its reason if it has given one.
pub fn denial(reason: Option<String>) -> Answer {
    Answer::Deny {
        reason: reason.unwrap_or_else(|| "The caller said no.".into()),
    }
}

/// Fails unless the ask's context has the hash that an answer names.
pub fn check_context(ask: &Ask, hash: &str) -> Result<()> {
    let id = &ask.id;
    let Some(context) = &ask.context else {
        let error = ErrorCode::NoContextEnvelope.error(format!("{id} has none"));
        bail!(error.hint("leave out the hash"));
    };
    let actual = &context.context_hash;
    if !actual.eq_ignore_ascii_case(hash.trim()) {
        let problem = format!("the context of {id} has the hash {actual}");
        bail!(
            ErrorCode::ContextMismatch
                .error(problem)
                .hint("read the ask again")
        );
    }
    Ok(())
}

/// Saves the caller's answer, which the asker picks up. Gives the run that the caller is waiting
/// for, if the ask belongs to a run.
pub fn answer(
    store: &Store,
    caller: &Caller,
    id: &AskId,
    answer: &Answer,
) -> Result<Option<RunId>> {
    let ask = expire_if_due(store, id)?;
    let run = match &ask.run {
        Some(run) => Some(caller.own_run(store, run)?),
        None if is_worker(caller) => bail!(UserError::new(format!("a worker cannot answer {id}"))),
        None => None,
    };
    check_still_open(&ask, run.as_ref())?;
    check_answer(caller, &ask, answer)?;
    if !store.answer(&ask.id, answer)? {
        bail!(too_late(&ask, format!("{id} has just been answered")));
    }
    run.map(|run| awaited_run(store, caller, run)).transpose()
}

fn check_still_open(ask: &Ask, run: Option<&Run>) -> Result<(), UserError> {
    if let Some(earlier) = &ask.answer {
        let problem = format!("{} has been answered: {earlier}", ask.id);
        return Err(too_late(ask, problem));
    }
    if let Some(run) = run
        && !ask.can_reach_asker(run.status)
    {
        return Err(too_late(
            ask,
            format!("{} is over ({})", run.id, run.status),
        ));
    }
    Ok(())
}

/// Fails unless the answer fits the ask, and the caller may give it.
fn check_answer(caller: &Caller, ask: &Ask, answer: &Answer) -> Result<()> {
    if answer.to_string().len() > MAX_ANSWER_BYTES {
        let error = UserError::new("the answer is over the limit of 200 KB");
        bail!(error.hint("name a file that holds it"));
    }
    match (&ask.subject, answer) {
        (_, Answer::Deny { .. }) => Ok(()),
        (AskKind::Permission { .. }, Answer::Allow) => caller.check_approved(&granting(ask)),
        (AskKind::Question { questions }, Answer::Replies { replies })
            if questions.len() == replies.len() =>
        {
            Ok(())
        }
        _ => {
            let error = UserError::new(format!("that does not fit {}", ask.id));
            bail!(error.hint(how_to_answer(ask)))
        }
    }
}

fn too_late(ask: &Ask, problem: String) -> UserError {
    let hint = match &ask.run {
        Some(run) => format!("run `relay wait {run}` to see how it went on"),
        None => "run `relay asks` to see the open ones".into(),
    };
    UserError::new(problem).hint(hint)
}

/// A worker waits for the run that it started. Anyone else waits for the one at the top.
fn awaited_run(store: &Store, caller: &Caller, mut run: Run) -> Result<RunId> {
    if !is_worker(caller) {
        while let Some(parent) = &run.parent {
            run = store.run(parent)?;
        }
    }
    Ok(run.id)
}

fn is_worker(caller: &Caller) -> bool {
    matches!(caller, Caller::Worker(_))
}
