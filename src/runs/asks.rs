//! Answering an ask: a model may answer a question or deny, but granting a permission takes the person.

use anyhow::Result;

use super::Caller;
use crate::error::UserError;
use crate::store::{Answer, Ask, Run, Status, Store, Subject};

/// What granting `ask` comes to, in the words that the person is shown.
pub fn granting(ask: &Ask) -> String {
    format!("give the worker of {} {}", ask.run, ask.subject)
}

/// The first ask that the caller of `run` should hear of. A worker can grant nothing, so a request for permission goes
/// past it, to whoever waits for the run at the top.
pub fn pending(store: &Store, caller: &Caller, run: &Run) -> Result<Option<Ask>> {
    let (mut family, is_worker) = (vec![run.id.clone()], matches!(caller, Caller::Worker(_)));
    // A run is recorded after its parent.
    for live in store.live_runs()? {
        let is_below = live.parent.as_ref().is_some_and(|parent| family.contains(parent));
        if live.status == Status::Waiting && (is_below || live.id == run.id) {
            let is_for_caller = |ask: &Ask| match ask.subject {
                Subject::Permission { .. } => !is_worker,
                Subject::Question { .. } => !is_below,
            };
            if let Some(ask) = store.open_asks(&live.id)?.into_iter().find(is_for_caller) {
                return Ok(Some(ask));
            }
        }
        family.extend(is_below.then_some(live.id));
    }
    Ok(None)
}

/// Saves the answer, which the run's supervisor picks up. Gives the run that the caller is waiting for.
pub fn answer(store: &Store, caller: &Caller, id: &str, answer: &Answer) -> Result<String> {
    let ask = store.ask(id)?;
    let run = caller.own_run(store, &ask.run)?;
    let too_late = |why: String| UserError::new(why).hint(format!("run `relay wait {}` to see how it went on", run.id));
    if let Some(earlier) = &ask.answer {
        return Err(too_late(format!("{id} has been answered: {earlier}")).into());
    }
    if run.status.has_ended() {
        return Err(too_late(format!("{} is over ({})", run.id, run.status)).into());
    }
    match (&ask.subject, answer) {
        (_, Answer::Deny { .. }) => {}
        (Subject::Permission { .. }, Answer::Allow) => caller.check_approved(&granting(&ask))?,
        (Subject::Question { questions }, Answer::Replies { replies }) if questions.len() == replies.len() => {}
        _ => return Err(UserError::new(format!("that does not fit {id}")).hint(how_to_answer(&ask)).into()),
    }
    if !store.answer(&ask.id, answer)? {
        return Err(too_late(format!("{id} has just been answered")).into());
    }
    let mut top = run;
    while let Some(parent) = top.parent.as_deref().filter(|_| !matches!(caller, Caller::Worker(_))) {
        top = store.run(parent)?;
    }
    Ok(top.id)
}

/// The exact commands.
pub fn how_to_answer(Ask { id, subject, .. }: &Ask) -> String {
    match subject {
        Subject::Permission { .. } => format!("run `relay answer {id} --allow` or `relay answer {id} --deny`"),
        Subject::Question { questions } => {
            format!("run `relay answer {id}{}`", " \"<answer>\"".repeat(questions.len()))
        }
    }
}
