//! Giving a task to an agent, by assignment or by a run's claim.

use anyhow::Result;

use super::TaskStatus::InProgress;
use super::moves::add_contributor;
use super::{Actor, Assignment, Board, Lookup, NONE, Outcome, TaskDetails, TaskId, rules};
use crate::error::UserError;
use crate::store::{Run, Task};
use crate::text::one_line;
use crate::types::{RunId, SessionId};

impl Board<'_> {
    pub fn assign(&self, Assignment { task_id, agent_id }: Assignment) -> Result<Outcome> {
        self.change(task_id, |task| {
            self.check_not_held(task, self.actor.session())?;
            if agent_id == NONE {
                if let Some(agent) = task.agent.take() {
                    self.add_note(task_id, format!("unassigned {agent}"))?;
                }
                return Ok(());
            }
            let session = self
                .session_of(&agent_id)?
                .ok_or_else(|| unknown_agent(&agent_id))?;
            super::edit::check_open(task)?;
            self.check_may_hand_over(task_id)?;
            assign_to(task, &session);
            self.add_note(task_id, format!("assigned to {session}"))
        })
    }

    /// The task, if a run of this session could claim it now; `None` stands for a new session.
    /// Changes nothing.
    pub fn check_claim(&self, task_id: TaskId, session: Option<&str>) -> Result<TaskDetails> {
        self.check_claimable(&self.writable(task_id)?, session)?;
        self.get(Lookup { task_id })
    }

    /// Takes a task to in_progress for a recorded run. That is the session's work, not the actor's.
    pub fn claim(&self, task_id: TaskId, run_id: &RunId, session: &SessionId) -> Result<()> {
        self.change(task_id, |task| {
            self.check_claimable(task, Some(session))?;
            assign_to(task, session);
            task.run = Some(run_id.to_owned());
            self.enter(
                task,
                InProgress,
                self.actor.to_string(),
                Some(format!("claimed by {run_id}")),
            )
        })?;
        Ok(())
    }

    fn check_claimable(&self, task: &Task, session: Option<&str>) -> Result<()> {
        self.check_not_held(task, None)?;
        let is_its_agent = session.is_some() && task.agent.as_deref() == session;
        match (task.status, &task.agent) {
            (InProgress, Some(agent)) if !is_its_agent => {
                let problem = format!("{} is in_progress, and assigned to {agent}", task.id);
                return Err(UserError::new(problem)
                    .hint("continue that session, or move the task to ready")
                    .into());
            }
            (InProgress, _) => {}
            (from, _) => rules::check_step(task.id, from, InProgress)?,
        }
        rules::check_entry(task.id, InProgress, &self.obstacles(task)?)?;
        if is_its_agent {
            Ok(())
        } else {
            self.check_may_hand_over(task.id)
        }
    }

    /// Fails if a live run holds the task, unless it is a run of this session: then gives its id.
    pub(super) fn check_not_held(
        &self,
        task: &Task,
        session: Option<&str>,
    ) -> Result<Option<RunId>> {
        match self.linked_run(task)?.filter(|run| !run.status.has_ended()) {
            Some(run) if Some(run.session.as_str()) != session => {
                let hint = format!("wait for it, or stop it with `relay cancel {}`", run.id);
                Err(UserError::new(format!("{} is held by {}", task.id, run.id))
                    .hint(hint)
                    .into())
            }
            own => Ok(own.map(|run| run.id)),
        }
    }

    pub(super) fn linked_run(&self, task: &Task) -> Result<Option<Run>> {
        match &task.run {
            Some(id) => self.store.find_run(id),
            None => Ok(None),
        }
    }

    /// The session that a run id or a session id stands for in this project.
    pub(super) fn session_of(&self, agent_id: &str) -> Result<Option<String>> {
        Ok(self
            .store
            .find_run_named(agent_id)?
            .filter(|run| run.project == self.tasks.project())
            .map(|run| run.session.to_string()))
    }
}

pub(super) fn unknown_agent(agent_id: &str) -> UserError {
    UserError::new(format!(
        "this project has no run or session `{}`",
        one_line(agent_id, 60)
    ))
    .hint("run `relay runs` to see them")
}

fn assign_to(task: &mut Task, session: &str) {
    task.agent = Some(session.to_owned());
    add_contributor(task, &Actor::Worker(session.to_owned()));
}
