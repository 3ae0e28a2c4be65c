//! From a request to a spec: the run's session, chain, permissions and task.

use std::path::Path;

use anyhow::{Context, Result};

use super::agent_call::StoredCall;

use super::{RunRequest, RunSpec, Spawned, Target, fork, off};
use crate::backend::{self, WorkerConfig, Worktree};
use crate::caller::Caller;
use crate::claude_code::transcripts;
use crate::config::off::Off;
use crate::config::{Config, ModelRef, ProjectConfig, ProjectNotes, TaskType, Tools};
use crate::error::UserError;
use crate::os::environment;
use crate::permissions::PermissionMode;
use crate::permissions::policy::Policy;
use crate::routing::{Chains, ProjectBudget};
use crate::store::{Run, Store, TaskId};
use crate::tasks::TaskDetails;
use crate::types::SessionId;

impl RunSpec {
    /// Resolves what `caller`, who is in the folder `cwd`, asks for.
    pub fn new(
        request: RunRequest,
        caller: &Caller,
        config: &Config,
        store: &Store,
        cwd: &Path,
    ) -> Result<Self> {
        let latest_run = |id: &str| store.latest_run(&caller.own_run(store, id)?.session);
        let resolver = Resolver {
            previous: request.session.as_deref().map(latest_run).transpose()?,
            handed_off: request
                .handoff_from
                .last()
                .map(|id| latest_run(id))
                .transpose()?,
            parent: match caller {
                Caller::Worker(run) => Some(WorkerConfig::of_run(store, run)?),
                _ => None,
            },
            request,
            caller,
            config,
            store,
            cwd,
        };
        resolver.resolve()
    }
}

/// A request, with all that resolving it depends on.
struct Resolver<'a> {
    request: RunRequest,
    caller: &'a Caller,
    config: &'a Config,
    store: &'a Store,
    cwd: &'a Path,
    /// The latest run of the session that is continued.
    previous: Option<Run>,
    /// The latest run of the session that this one takes over from.
    handed_off: Option<Run>,
    /// How the caller is set up, if it is a worker.
    parent: Option<WorkerConfig>,
}

impl Resolver<'_> {
    fn resolve(self) -> Result<RunSpec> {
        let mut spec = self.as_requested()?;
        if let Target::Call(id) = &self.request.target {
            let call = StoredCall::take(id, self.calling_session())?;
            spec.title = Some(call.title);
            spec.task = call.task;
            spec.worker = call.worker;
            spec.notes = call.notes;
        }
        self.apply_config(&mut spec)?;
        self.set_permissions(&mut spec)?;
        self.set_depth(&mut spec)?;
        self.set_model(&mut spec)?;
        if let Some(id) = self.request.task_id {
            self.claim_task(&mut spec, id)?;
        }
        check_task_and_folder(&spec)?;
        // Named, so that a continuation comes back to the same one.
        if let Some(worktree @ Worktree::Unnamed) = &mut spec.worker.options.worktree {
            *worktree = Worktree::Named(format!("relay-{}", &spec.session[..8]));
        }
        let first = self.config.model_ref(&spec.model)?;
        spec.notes
            .extend(first.backend().spec().notice(&spec.worker));
        Ok(spec)
    }

    /// The request over what its session had. Fails if that takes the person's word and lacks it.
    fn as_requested(&self) -> Result<RunSpec> {
        let request = &self.request;
        let earlier = self.previous.as_ref().or(self.handed_off.as_ref());
        let mut worker = match earlier {
            Some(run) => WorkerConfig::of_run(self.store, run)?,
            None => WorkerConfig::new(self.cwd),
        };
        // What a worker's earlier run inherited from it is no widening.
        let kept = earlier
            .filter(|_| self.parent.is_none())
            .map(|run| (run, worker.permissions.clone()));
        if let Some(action) = request.widening(kept, self.cwd) {
            self.caller.check_approved(&action)?;
        }
        worker.permissions = worker
            .permissions
            .continued_with(request.flags.permissions.clone());
        worker.options = worker.options.continued_with(request.flags.options.clone());
        if !self.caller.is_person() {
            worker.permissions.confine_reading();
        }
        let (parent, caller_session) = match self.caller {
            Caller::Claude { session } => (None, session.clone()),
            Caller::Worker(run) => (Some(run.id.clone()), run.caller_session.clone()),
            Caller::Person | Caller::Other { .. } => (None, None),
        };
        Ok(RunSpec {
            model: String::new(),
            title: request.title.clone(),
            task: request.task.clone(),
            worker,
            session: match &self.previous {
                Some(run) => run.session.clone(),
                None => SessionId::new(uuid::Uuid::new_v4()),
            },
            fork_of: None,
            handoff_from: request.handoff_from.clone(),
            parent,
            caller_session,
            timeout: request.timeout,
            claim: None,
            ahead: request
                .spawned
                .as_ref()
                .map_or_default(|spawned| spawned.ahead.clone()),
            max_parallel: 0,
            is_watched: request.is_watched,
            project_budget: None,
            notes: Vec::new(),
        })
    }

    /// Sets the chain and the limits. They are those of the folder where the work is done, wherever
    /// the command is typed.
    fn apply_config(&self, spec: &mut RunSpec) -> Result<()> {
        if let Some(parent) = &self.parent {
            spec.worker.cwd = parent.folder().into();
        }
        let project = ProjectConfig::find(&spec.worker.cwd, self.config)?;
        let project = project.as_ref();
        let mut project_notes = ProjectNotes::default();
        let mut chains = Chains {
            config: self.config,
            project,
            notes: &mut project_notes,
        };
        spec.worker.chain = match (&self.request.target, &self.previous) {
            (Target::Model(name), _) => vec![name.clone()],
            (Target::Chain(names), _) => names.clone(),
            (Target::Unnamed, Some(run)) => self.rest_of_chain(&spec.worker.chain, run),
            (Target::Unnamed, None) => chains.automatic(self.task_type(), &backend::installed())?,
            (Target::Preference(name), _) => chains.preferred(name)?,
            (Target::Fork { model, from }, _) => {
                self.fork(spec, model, from.as_deref())?;
                vec![model.clone()]
            }
            (Target::Call(_), _) => spec.worker.chain.clone(),
        };
        let max_depth = self.config.max_depth(project, &mut project_notes);
        spec.worker.max_depth = spec.worker.max_depth.min(max_depth);
        spec.max_parallel = self.config.max_parallel(project);
        spec.project_budget = ProjectBudget::of(project);
        spec.notes.extend(project_notes.lines());
        Ok(())
    }

    /// The Claude Code session that is the caller, if one is.
    fn calling_session(&self) -> Option<&str> {
        match self.caller {
            Caller::Claude { session } => session.as_deref(),
            Caller::Person | Caller::Other { .. } | Caller::Worker(_) => None,
        }
    }

    fn task_type(&self) -> Option<TaskType> {
        self.request.spawned.as_ref()?.task_type
    }

    /// A session that has come to a CLI's login stays there, where it can be resumed whole.
    fn rest_of_chain(&self, chain: &[String], previous: &Run) -> Vec<String> {
        let is_reached = |name: &String| match self.config.model_ref(name) {
            Ok(ModelRef::Cli(model)) => model.name == previous.model,
            _ => false,
        };
        chain[chain.iter().position(is_reached).unwrap_or(0)..].to_vec()
    }

    fn fork(&self, spec: &mut RunSpec, model: &str, from: Option<&str>) -> Result<()> {
        let session = from.or(self.calling_session()).ok_or_else(|| {
            UserError::new("no Claude Code session is calling, so there is nothing to fork")
                .hint("have Claude run this, or name a session with `--from <id>`")
        })?;
        spec.notes
            .extend(fork::check(session, &self.config.model_ref(model)?)?);
        spec.fork_of = Some(SessionId::new(session));
        Ok(())
    }

    fn set_permissions(&self, spec: &mut RunSpec) -> Result<()> {
        let worker = &mut spec.worker;
        worker.permissions.obeys_claude_settings =
            worker.keeps_claudes_rules() || matches!(self.caller, Caller::Claude { .. });
        if self.previous.is_none() {
            worker.thread = None;
        }
        worker.permissions.may_edit = self.config.workers_may_edit;
        worker.permissions.policy = Policy::load(&worker.cwd)?;
        if let Some(spawned) = &self.request.spawned {
            limit_as_spawned(worker, spawned);
        }
        if let Some(parent) = &self.parent {
            *worker = std::mem::take(worker).under(parent);
        }
        if worker.permissions.mode == Some(PermissionMode::Auto) {
            worker.permissions.mode = Some(PermissionMode::AcceptEdits);
            let note =
                "auto mode's check needs Anthropic's API, so this run is in acceptEdits mode";
            spec.notes.push(note.into());
        }
        Ok(())
    }

    fn set_depth(&self, spec: &mut RunSpec) -> Result<()> {
        let worker = &mut spec.worker;
        if let Some(asked_for) = self.request.max_depth {
            worker.max_depth = worker.max_depth.min(asked_for);
        }
        if let Some(parent) = &self.parent
            && parent.depth >= worker.max_depth
        {
            let message = format!(
                "delegation is {} deep here, which is `max_depth` for this worker",
                parent.depth
            );
            return Err(UserError::new(message).hint("do the task yourself").into());
        }
        // Of the agents that `spawn_agents` starts, only one that orchestrates may delegate.
        let is_new_spawn = self.request.spawned.is_some() && self.previous.is_none();
        if is_new_spawn && self.task_type() != Some(TaskType::Orchestration) {
            worker.max_depth = worker.depth;
        }
        Ok(())
    }

    /// Cuts the chain to the models that may be used, and names the first.
    fn set_model(&self, spec: &mut RunSpec) -> Result<()> {
        if self.parent.is_some() && environment::text(environment::RUN).is_some() {
            self.leave_out_logins(&mut spec.worker.chain)?;
        }
        if let Some(off) = self.off(spec) {
            let note = off::keep_on_claude(&mut spec.worker.chain, &off, self.config)?;
            spec.notes.extend(note);
        }
        let first = spec
            .worker
            .chain
            .first()
            .context("the run names no model")?;
        spec.model = self.config.model_ref(first)?.name().into();
        if let Some(previous) = &self.previous
            && previous.model != spec.model
        {
            spec.notes.push(format!(
                "the session was on {} and goes on with {}",
                previous.model, spec.model
            ));
        }
        Ok(())
    }

    /// In a worker's own environment there is no login to work on.
    fn leave_out_logins(&self, chain: &mut Vec<String>) -> Result<(), UserError> {
        chain.retain(|name| {
            !matches!(
                self.config.model_ref(name),
                Ok(ModelRef::Cli(_) | ModelRef::Native)
            )
        });
        if chain.is_empty() {
            return Err(UserError::new("a worker's shell cannot start a CLI on its own login").hint(
                "use your `spawn_agents` tool if you have one, or name a model from `relay models`",
            ));
        }
        Ok(())
    }

    /// Why relaying is off, if it is off in any folder from which the run is given something.
    fn off(&self, spec: &RunSpec) -> Option<Off> {
        let own = spec.worker.folder();
        let extra = spec.worker.permissions.extra_folders.iter();
        let forked = spec
            .fork_of
            .iter()
            .flat_map(|session| transcripts::folders(session));
        [own.to_owned(), self.cwd.to_owned()]
            .into_iter()
            .chain(extra.map(|folder| own.join(folder)))
            .chain(forked)
            .find_map(|folder| Off::at(&folder))
    }

    fn claim_task(&self, spec: &mut RunSpec, id: TaskId) -> Result<()> {
        let board = self
            .caller
            .board(self.store, self.config, &spec.worker.cwd)?;
        let continued = self.previous.as_ref().map(|run| run.session.as_str());
        let details = board.check_claim(id, continued)?;
        spec.task = brief_for(&spec.task, &details);
        spec.title = Some(details.task.title);
        spec.worker.needs_server = true;
        spec.claim = Some((id, self.caller.actor()));
        Ok(())
    }
}

fn limit_as_spawned(worker: &mut WorkerConfig, spawned: &Spawned) {
    worker.needs_server = true;
    let permissions = &mut worker.permissions;
    if spawned.is_read_only {
        permissions.tools = Tools::within(permissions.tools.as_ref(), Some(&Tools::for_reading()));
    }
    permissions.mode = spawned_mode(permissions.mode, spawned.callers_mode);
}

/// A session that was kept from changing anything stays so. Any other has the mode of whoever
/// continues it.
fn spawned_mode(
    sessions: Option<PermissionMode>,
    callers: Option<PermissionMode>,
) -> Option<PermissionMode> {
    match sessions {
        Some(mode) if mode.restricts() => Some(callers.map_or(mode, |callers| callers.min(mode))),
        _ => callers,
    }
}

/// The caller's words, followed by the task from the board.
fn brief_for(callers_words: &str, details: &TaskDetails) -> String {
    let heading = format!(
        "You are working on {}, which goes to review when you finish: {}",
        details.task.task_id, details.task.title
    );
    let mut parts = vec![
        callers_words.to_owned(),
        heading,
        details.description.clone(),
    ];
    if !details.acceptance_criteria.is_empty() {
        let list = details.acceptance_criteria.join("\n- ");
        parts.push(format!("Acceptance criteria:\n- {list}"));
    }
    parts.retain(|part| !part.trim().is_empty());
    parts.join("\n\n")
}

fn check_task_and_folder(spec: &RunSpec) -> Result<(), UserError> {
    if spec.task.trim().is_empty() {
        return Err(UserError::new("the task is empty").hint(format!(
            "write it in quotes, as in `relay {} \"<task>\"`, or give `-` to read it from stdin",
            spec.model
        )));
    }
    let folder = &spec.worker.cwd;
    if !folder.is_dir() {
        let message = format!("the session's folder, {}, is gone", folder.display());
        return Err(UserError::new(message).hint("restore it, or start a new session"));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::PermissionMode::{AcceptEdits, DontAsk, Plan};
    use super::*;

    #[test]
    fn a_spawned_run_has_no_wider_mode_than_its_caller() {
        for (sessions, callers, expected) in [
            (None, Some(AcceptEdits), Some(AcceptEdits)),
            (Some(AcceptEdits), None, None),
            (Some(Plan), Some(AcceptEdits), Some(Plan)),
            (Some(DontAsk), None, Some(DontAsk)),
            (Some(DontAsk), Some(Plan), Some(Plan)),
        ] {
            assert_eq!(
                spawned_mode(sessions, callers),
                expected,
                "{sessions:?} under {callers:?}"
            );
        }
    }
}
