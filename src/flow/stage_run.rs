//! The run that does a stage: what it is asked for, and what the store says of it.

use std::time::SystemTime;

use anyhow::Result;

use super::attempt::Attempt;
use super::machine::EndedRun;
use super::prompts::{self, Role};
use super::stage_models::Candidate;
use super::state::Flow;
use crate::config::Tools;
use crate::error::UserError;
use crate::permissions::Permissions;
use crate::runs::{RunRequest, Target};
use crate::store::{Run, RunEvent, Status, Store};

const MAX_DIFF_BYTES: usize = 120_000;

/// Something about a stage's run that the flow has to act on.
#[derive(Debug)]
pub enum News {
    /// The run's event of this number is for the user.
    Report {
        number: i64,
        note: String,
    },
    TimeLimitNear,
    Ended(Box<Run>),
    /// The store no longer has the run.
    Lost,
}

/// The request for the current stage's next run, on one of the models of `chain`.
pub fn request(flow: &Flow, chain: &[Candidate], store: &Store) -> Result<RunRequest> {
    let role = Role::of(flow.stage);
    if chain.is_empty() {
        return Err(no_model_for(role).into());
    }
    let earlier = run_to_continue(flow, role, store)?;
    let task = match &flow.work.attempt {
        _ if earlier.is_none() => prompts::whole_task(flow, MAX_DIFF_BYTES)?,
        Attempt::Retry { prompt, .. } => prompt.clone(),
        _ if role == Role::Implementer && !flow.findings.is_empty() => prompts::fix_task(flow),
        _ => prompts::whole_task(flow, MAX_DIFF_BYTES)?,
    };
    let mut request = RunRequest {
        target: Target::Chain(rest_of_chain(chain, earlier.as_ref())),
        task,
        title: Some(format!("{}: {}", flow.stage_name(), flow.goal)),
        session: earlier.map(|run| run.id.to_string()),
        max_depth: Some(1),
        ..RunRequest::default()
    };
    request.flags.permissions = permissions_of(role, flow);
    if role == Role::Implementer {
        request.flags.options.effort = flow.models.effort_in_round(flow.fix_round).cloned();
    }
    Ok(request)
}

fn no_model_for(role: Role) -> UserError {
    if role == Role::Reviewer {
        UserError::new("every model that could review has written some of the code, or may have")
            .hint(
                "the user can review it, and give the verdict from a terminal, as in \
                 `relay flow continue '{\"verdict\":\"APPROVE\"}'`",
            )
    } else {
        UserError::new(
            "no model of the chain may do this work: Fable never implements, nor Haiku HIGH work",
        )
    }
}

/// The run whose session the next one continues. Runs are pruned, and a flow may wait for longer
/// than that.
fn run_to_continue(flow: &Flow, role: Role, store: &Store) -> Result<Option<Run>> {
    let id = match (&flow.work.attempt, role) {
        (Attempt::Retry { run, .. }, _) => Some(run),
        (_, Role::Planner) => flow.planner.as_ref(),
        (_, Role::Implementer) => flow.implementer.as_ref(),
        (_, Role::Reviewer) => None,
    };
    match id {
        Some(id) => store.find_run(id),
        None => Ok(None),
    }
}

/// A session stays with the model that it has come to, unless that model has failed it.
fn rest_of_chain(chain: &[Candidate], earlier: Option<&Run>) -> Vec<String> {
    let reached = earlier
        .filter(|run| run.status != Status::Failed)
        .and_then(|run| chain.iter().position(|model| model.name == run.model));
    chain[reached.unwrap_or(0)..]
        .iter()
        .map(|model| model.name.clone())
        .collect()
}

fn permissions_of(role: Role, flow: &Flow) -> Permissions {
    let tools = match role {
        Role::Implementer => Tools::for_editing(),
        Role::Planner | Role::Reviewer => Tools::for_reading(),
    };
    Permissions {
        tools: Some(tools),
        is_confined: role == Role::Implementer,
        obeys_claude_settings: flow
            .host
            .as_ref()
            .is_some_and(|host| host.backend.capabilities().applies_claude_settings),
        ..Permissions::default()
    }
}

/// The first thing about the stage's run that the flow has not acted on, if there is any.
pub fn news(flow: &Flow, store: &Store) -> Result<Option<News>> {
    let Some(stage_run) = flow.run() else {
        return Ok(Some(News::Lost));
    };
    // The run is read before its events, so that none is missed when it ends.
    let Some(run) = store.find_run(&stage_run.id)? else {
        return Ok(Some(News::Lost));
    };
    let events = store.events(&run.id, stage_run.last_event)?;
    let news = if let Some(timed) = events.into_iter().find(|timed| timed.event.is_for_caller()) {
        let note = match timed.event {
            RunEvent::Note { text } => text,
            event => format!("{}: {event}", flow.stage_name()),
        };
        let number = timed.number;
        Some(News::Report { number, note })
    } else if run.status.has_ended() {
        Some(News::Ended(Box::new(run)))
    } else if stage_run.check_in <= SystemTime::now() {
        Some(News::TimeLimitNear)
    } else {
        None
    };
    Ok(news)
}

/// What the store says of a run that has ended. It knows nothing of the diff.
pub fn read_ending(run: &Run, chain: &[Candidate], store: &Store) -> Result<EndedRun> {
    let events = store.events(&run.id, 0)?;
    let events: Vec<_> = events.into_iter().map(|timed| timed.event).collect();
    let was_stopped_by_limit = events
        .iter()
        .any(|event| matches!(event, RunEvent::Stopped { .. }));
    let has_answered = match run.status {
        Status::Completed => true,
        Status::Incomplete => !was_stopped_by_limit,
        _ => false,
    };
    let answer = if has_answered {
        Ok(store.texts(&run.id)?.result.unwrap_or_default())
    } else {
        Err(run.problem.clone().unwrap_or_default())
    };
    let active = active_models(&run.model, &events);
    Ok(EndedRun {
        id: run.id.clone(),
        model: run.model.clone(),
        status: run.status,
        usage: run.usage,
        answer,
        writers: chain
            .iter()
            .filter(|model| active.contains(&model.name.as_str()))
            .map(|model| model.identity.clone())
            .collect(),
        is_diff_empty: false,
    })
}

/// A run's last model, and each earlier one that called a tool. A model that failed before its
/// first call has written nothing.
fn active_models<'a>(last: &'a str, events: &'a [RunEvent]) -> Vec<&'a str> {
    let mut active = vec![last];
    let mut current = last;
    for event in events.iter().rev() {
        match event {
            RunEvent::FellBack { from, .. } => current = from,
            RunEvent::Called { .. } if !active.contains(&current) => active.push(current),
            _ => {}
        }
    }
    active
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_model_that_failed_before_it_called_a_tool_is_no_writer() {
        let fell_back = |from: &str, to: &str| RunEvent::FellBack {
            from: from.into(),
            to: to.into(),
            cause: String::new(),
        };
        let called = RunEvent::Called {
            action: "Write".into(),
        };
        let events = [fell_back("a", "b"), called, fell_back("b", "c")];
        assert_eq!(active_models("c", &events), ["c", "b"]);
    }
}
