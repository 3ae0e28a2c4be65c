//! Making and answering asks. A model may answer a question or deny, but granting a permission takes the person.

use std::path::Path;

use anyhow::Result;

use crate::asks::{AskInput, Asker, Code, Triage};
use crate::backend::WorkerConfig;
use crate::caller::Caller;
use crate::config::{Config, Mode};
use crate::error::UserError;
use crate::git;
use crate::permissions::policy::Policy;
use crate::store::{Answer, AnsweredBy, Ask, AskKind, Run, Status, Store};
use crate::types::{AskId, RunId, SessionId};

const LONGEST_ANSWER: usize = 200_000;

/// Records an ask from `run`, or from none. Gives a ladder too, if the asker is the one to take it up that.
pub fn pose(
    store: &Store,
    run: Option<&Run>,
    query: AskInput,
    config: &Config,
    cwd: &Path,
) -> Result<(Ask, Option<Triage>)> {
    let launch = run
        .filter(|run| run.mode == Mode::Process)
        .map(|run| WorkerConfig::of_run(store, run))
        .transpose()?;
    let triage = match &launch {
        Some(launch) => Triage {
            permissions: launch.permissions.policy.clone().into(),
            folder: launch.folder().to_owned(),
        },
        None => Triage {
            permissions: Policy::load(cwd)?.into(),
            folder: cwd.to_owned(),
        },
    };
    let project = run.map_or_else(|| git::project_of(cwd), |run| run.project.clone().into());
    let ask = Asker {
        run,
        project: &project,
        triage: &triage,
        config,
    }
    .pose(store, query)?;
    let is_askers = launch.is_none() && !ask.is_up && ask.answer.is_none();
    Ok((ask, is_askers.then_some(triage)))
}

/// What was answered after the session's worker had died, in words for the one that continues it. What was not is
/// closed, since no answer could reach that one.
pub fn late_answers(store: &Store, session: &SessionId) -> Result<String> {
    let Some(run) = store
        .find_latest_run(session)?
        .filter(|run| run.status == Status::Interrupted)
    else {
        return Ok(String::new());
    };
    for ask in store.unanswered_asks(&run.id)? {
        store.answer_from(
            &ask.id,
            &Answer::Deny {
                reason: "Its session went on without it.".into(),
            },
            &AnsweredBy::Nobody.into(),
        )?;
        store.mark_collected(&ask.id)?;
    }
    let mut words = String::new();
    for ask in store
        .uncollected_asks(run.project.as_ref())?
        .iter()
        .filter(|ask| ask.run.as_ref() == Some(&run.id))
    {
        words.extend(
            ask.answer
                .as_ref()
                .map(|answer| format!("\n\nYou asked for {}\nThe answer: {answer}", ask.subject)),
        );
    }
    Ok(words)
}

/// For an answer that says which context it is to.
pub fn check_context(ask: &Ask, hash: &str) -> Result<()> {
    let own = ask.inquiry.as_ref().ok_or_else(|| {
        Code::NoContextEnvelope
            .error(format!("{} has none", ask.id))
            .hint("leave out the hash")
    })?;
    let mismatch = Code::ContextMismatch.error(format!(
        "the context of {} has the hash {}",
        ask.id, own.context_hash
    ));
    anyhow::ensure!(
        own.context_hash.eq_ignore_ascii_case(hash.trim()),
        mismatch.hint("read the ask again")
    );
    Ok(())
}

/// What granting `ask` comes to, in the words that the person is shown.
pub fn granting(ask: &Ask) -> String {
    let asker = ask
        .run
        .as_ref()
        .map_or("a script or session".into(), |run| {
            format!("the worker of {run}")
        });
    format!("give {asker} {}", ask.subject)
}

/// The first ask that the caller of `run` should hear of. A worker can grant nothing, so a request for permission goes
/// past it, to whoever waits for the run at the top.
pub fn pending(store: &Store, caller: &Caller, run: &Run) -> Result<Option<Ask>> {
    let (mut family, is_worker) = (vec![run.id.clone()], matches!(caller, Caller::Worker(_)));
    // A run is recorded after its parent.
    for live in store.live_runs()? {
        let is_below = live
            .parent
            .as_ref()
            .is_some_and(|parent| family.contains(parent));
        if live.status == Status::Waiting && (is_below || live.id == run.id) {
            let is_for_caller = |ask: &Ask| match ask.subject {
                AskKind::Permission { .. } => !is_worker,
                AskKind::Question { .. } => !is_below,
            };
            if let Some(ask) = store
                .unanswered_asks(&live.id)?
                .into_iter()
                .filter(|it| it.is_up)
                .find(is_for_caller)
            {
                return Ok(Some(ask));
            }
        }
        family.extend(is_below.then_some(live.id));
    }
    Ok(None)
}

/// Saves the answer, which the asker picks up. Gives the run that the caller is waiting for, if there is one.
pub fn answer(
    store: &Store,
    caller: &Caller,
    id: &AskId,
    answer: &Answer,
) -> Result<Option<RunId>> {
    let ask = store.ask(id)?;
    let run = ask
        .run
        .as_deref()
        .map(|run| caller.own_run(store, run))
        .transpose()?;
    let hint = run
        .as_ref()
        .map_or("run `relay asks` to see the open ones".into(), |run| {
            format!("run `relay wait {}` to see how it went on", run.id)
        });
    let too_late = |why: String| UserError::new(why).hint(&hint);
    match (&ask.answer, &run) {
        (_, None) if matches!(caller, Caller::Worker(_)) => {
            return Err(UserError::new(format!("a worker cannot answer {id}")).into());
        }
        (Some(earlier), _) => {
            return Err(too_late(format!("{id} has been answered: {earlier}")).into());
        }
        (_, Some(run)) if !store.can_be_answered(&ask)? => {
            return Err(too_late(format!("{} is over ({})", run.id, run.status)).into());
        }
        _ if answer.to_string().len() > LONGEST_ANSWER => {
            return Err(UserError::new("the answer is over the limit of 200 KB")
                .hint("name a file that holds it")
                .into());
        }
        _ => {}
    }
    match (&ask.subject, answer) {
        (_, Answer::Deny { .. }) => {}
        (AskKind::Permission { .. }, Answer::Allow) => caller.check_approved(&granting(&ask))?,
        (AskKind::Question { questions }, Answer::Replies { replies })
            if questions.len() == replies.len() => {}
        _ => {
            return Err(UserError::new(format!("that does not fit {id}"))
                .hint(how_to_answer(&ask))
                .into());
        }
    }
    if !store.answer(&ask.id, answer)? {
        return Err(too_late(format!("{id} has just been answered")).into());
    }
    let Some(mut top) = run else { return Ok(None) };
    while let Some(parent) = top
        .parent
        .as_ref()
        .filter(|_| !matches!(caller, Caller::Worker(_)))
    {
        top = store.run(parent)?;
    }
    Ok(Some(top.id))
}

/// The exact commands.
pub fn how_to_answer(Ask { id, subject, .. }: &Ask) -> String {
    match subject {
        AskKind::Permission { .. } => {
            format!("run `relay answer {id} --allow` or `relay answer {id} --deny`")
        }
        AskKind::Question { questions } => {
            format!(
                "run `relay answer {id}{}`",
                " \"<answer>\"".repeat(questions.len())
            )
        }
    }
}
