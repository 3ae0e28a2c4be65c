//! From a request to an order that a supervisor can carry out, with no more permission than the caller's.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::calls::StoredCall;
use super::chains::Chains;
use super::{RunRequest, Spawned, Target, fork, off};
use crate::backend::{Flag, WorkerConfig, claude};
use crate::caller::Caller;
use crate::claude_code::transcripts;
use crate::config::off::Off;
use crate::config::{Backend, Config, ModelRef, ProjectConfig, ProjectNotes, TaskType, Tools};
use crate::error::UserError;
use crate::gateway::{ProjectBudget, RouteOptions};
use crate::os::environment;
use crate::store::{Run, Store, TaskId};
use crate::tasks::{Actor, TaskDetails};
use crate::types::{RunId, SessionId};

#[derive(Debug, Serialize, Deserialize)]
pub struct RunSpec {
    /// The first of its chain.
    pub model: String,
    pub title: Option<String>,
    pub task: String,
    pub launch: WorkerConfig,
    pub session: SessionId,
    /// The Claude Code session that it begins as a copy of.
    pub fork_of: Option<SessionId>,
    /// Other sessions, oldest first, that a handoff tells of too.
    pub handoff_from: Vec<SessionId>,
    pub parent: Option<RunId>,
    pub caller_session: Option<SessionId>,
    pub timeout: Option<Duration>,
    /// The task on the board that it claims, and who has it do so.
    pub claim: Option<(TaskId, Actor)>,
    /// It starts once fewer than `max_parallel` of these runs are going.
    pub ahead: Vec<RunId>,
    pub max_parallel: usize,
    /// Set by a caller that reads each of the supervisor's reports, to be given the text as it is written.
    pub is_watched: bool,
    project_budget: Option<ProjectBudget>,
    /// To be said to the caller.
    pub notes: Vec<String>,
}

impl RunSpec {
    pub fn new(
        request: RunRequest,
        caller: &Caller,
        config: &Config,
        store: &Store,
        cwd: &Path,
    ) -> Result<Self> {
        let latest = |id| {
            caller
                .own_run(store, id)
                .and_then(|run| store.latest_run(&run.session))
        };
        let previous = request.session.as_deref().map(latest).transpose()?;
        let source = request
            .handoff_from
            .last()
            .map(|id| latest(id))
            .transpose()?;
        let mut launch = match previous.as_ref().or(source.as_ref()) {
            Some(run) => WorkerConfig::of_run(store, run)?,
            None => WorkerConfig {
                cwd: cwd.to_owned(),
                depth: 1,
                max_depth: u32::MAX,
                ..WorkerConfig::default()
            },
        };
        // What a worker's earlier run inherited from it is no widening.
        let session = request
            .session
            .clone()
            .filter(|_| !matches!(caller, Caller::Worker(_)));
        if let Some(action) = (RunRequest {
            session,
            ..request.clone()
        })
        .needs_person(cwd)?
        {
            caller.check_approved(&action)?;
        }
        launch.flags = launch.flags.then(request.flags);
        if !caller.is_person() {
            launch.flags.confine_reading();
        }
        let caller_session = if let Caller::Claude { session } = caller {
            session.clone()
        } else {
            None
        };
        let call = match &request.target {
            Target::Call(id) => Some(StoredCall::take(id, caller_session.as_deref())?),
            _ => None,
        };
        // The limits are those of the folder where the work is done, wherever the command is typed.
        let folder = match (caller, &call) {
            (Caller::Worker(parent), _) => WorkerConfig::of_run(store, parent)?.folder().to_owned(),
            (_, Some(call)) => call.launch.cwd.clone(),
            (_, None) => launch.cwd.clone(),
        };
        let project = ProjectConfig::find(&folder, config)?;
        let mut project_notes = ProjectNotes::default();
        let mut order = Self {
            model: String::new(),
            project_budget: ProjectBudget::of(project.as_ref()),
            title: None,
            task: request.task,
            launch,
            session: previous.as_ref().map_or_else(
                || SessionId::new(uuid::Uuid::new_v4()),
                |run| run.session.clone(),
            ),
            fork_of: None,
            handoff_from: request.handoff_from.clone(),
            parent: None,
            caller_session,
            timeout: request.timeout,
            claim: None,
            is_watched: false,
            ahead: Vec::new(),
            max_parallel: config.max_parallel(project.as_ref()),
            notes: Vec::new(),
        };
        let task_type = request
            .spawned
            .as_ref()
            .and_then(|spawned| spawned.task_type);
        let mut chains = Chains {
            config,
            project: project.as_ref(),
            notes: &mut project_notes,
        };
        order.launch.chain = match (request.target, &previous) {
            (Target::Model(name), _) => vec![name],
            (Target::Chain(names), _) => names,
            (Target::Unnamed, Some(run)) => from_where_it_is(&order.launch.chain, run, config),
            (Target::Unnamed, None) => chains.automatic(task_type)?,
            (Target::Preference(name), _) => chains.preferred(&name)?,
            (Target::Fork { model, from }, _) => vec![order.fork(model, from, config)?],
            (Target::Call(_), _) => order.take_call(call.expect("it was taken above")),
        };
        order.launch.is_for_claude =
            order.launch.keeps_claudes_rules() || matches!(caller, Caller::Claude { .. });
        order.launch.thread.take_if(|_| previous.is_none());
        order.launch.max_depth = order
            .launch
            .max_depth
            .min(config.max_depth(project.as_ref(), &mut project_notes));
        order.notes.extend(project_notes.lines());
        if let Some(spawned) = &request.spawned {
            order.limit_as_spawned(spawned);
        }
        if let Caller::Worker(parent) = caller {
            order.nest_under(parent, store, config)?;
        }
        let is_new_leaf = previous.is_none() && task_type != Some(TaskType::Orchestration);
        if request.spawned.is_some() && is_new_leaf {
            order.launch.max_depth = order.launch.depth;
        }
        if let Some(off) = order.off(cwd) {
            order
                .notes
                .extend(off::keep_on_claude(&mut order.launch.chain, &off, config)?);
        }
        let first = config.choice(
            order
                .launch
                .chain
                .first()
                .context("the run names no model")?,
        )?;
        order.model = first.name().to_owned();
        if let Some(run) = previous.filter(|run| run.model != order.model) {
            order.notes.push(format!(
                "the session was on {} and goes on with {}",
                run.model, order.model
            ));
        }
        if let Some(id) = request.task_id {
            let session = request.session.is_some().then_some(&*order.session);
            order.take_task(
                &caller
                    .board(store, config, &order.launch.cwd)?
                    .check_claim(id, session)?,
            );
            order.claim = Some((id, caller.actor()));
        }
        order.settle(first.backend(), config)?;
        Ok(order)
    }

    pub fn terms(&self) -> RouteOptions {
        RouteOptions {
            bare: self.launch.bare,
            fallbacks: Vec::new(),
            project_budget: self.project_budget.clone(),
            folder: Some(self.launch.folder().to_owned()),
            read_rules: self.launch.read_rules(),
        }
    }

    fn fork(&mut self, model: String, from: Option<String>, config: &Config) -> Result<String> {
        let session = from
            .or_else(|| self.caller_session.as_ref().map(SessionId::to_string))
            .ok_or_else(|| {
                UserError::new("no Claude Code session is calling, so there is nothing to fork")
                    .hint("have Claude run this, or name a session with `--from <id>`")
            })?;
        self.notes
            .extend(fork::check(&session, &config.choice(&model)?)?);
        self.fork_of = Some(SessionId::new(session));
        Ok(model)
    }

    fn take_call(&mut self, call: StoredCall) -> Vec<String> {
        self.title = Some(call.title);
        self.task = call.task;
        self.launch = call.launch;
        self.notes.extend(call.notes);
        self.launch.chain.clone()
    }

    /// Why relaying is off, if it is in any folder from which the run is given something. `cwd` is the caller's.
    fn off(&self, cwd: &Path) -> Option<Off> {
        let own = self.launch.folder();
        let added = self
            .launch
            .flags
            .iter()
            .filter(|flag| flag.name == "--add-dir")
            .flat_map(|flag| &flag.values);
        let forked = self
            .fork_of
            .iter()
            .flat_map(|session| transcripts::folders(session));
        let mut folders = [own.to_owned(), cwd.to_owned()]
            .into_iter()
            .chain(added.map(|path| own.join(path)))
            .chain(forked);
        folders.find_map(|folder| Off::at(&folder))
    }

    fn take_task(
        &mut self,
        TaskDetails {
            task,
            description,
            acceptance_criteria,
            ..
        }: &TaskDetails,
    ) {
        let criteria: String = acceptance_criteria
            .iter()
            .map(|criterion| format!("\n- {criterion}"))
            .collect();
        let heading = format!(
            "You are working on {}, which goes to review when you finish: {}",
            task.task_id, task.title
        );
        let criteria = if criteria.is_empty() {
            criteria
        } else {
            format!("Acceptance criteria:{criteria}")
        };
        let parts = [&self.task, &heading, description, &criteria]
            .into_iter()
            .filter(|part| !part.trim().is_empty());
        self.task = parts.cloned().collect::<Vec<_>>().join("\n\n");
        (self.title, self.launch.needs_server) = (Some(task.title.clone()), true);
    }

    fn limit_as_spawned(&mut self, spawned: &Spawned) {
        self.ahead.clone_from(&spawned.ahead);
        let launch = &mut self.launch;
        launch.needs_server = true;
        launch.max_depth = launch.max_depth.min(spawned.max_depth.unwrap_or(u32::MAX));
        launch.tools = Tools::within(
            launch.tools.as_ref(),
            spawned.is_read_only.then(Tools::for_reading).as_ref(),
        );
        // A session that was kept from changing anything stays so. Any other has the mode of whoever continues it.
        if !matches!(
            launch.flags.value("--permission-mode"),
            Some("plan" | "dontAsk")
        ) {
            launch.flags.take("--permission-mode");
            spawned
                .callers_mode
                .iter()
                .for_each(|mode| launch.flags.push(Flag::new("--permission-mode", [&**mode])));
        }
    }

    /// A worker's run has the worker's folder, tools and permissions, whatever it asked for.
    fn nest_under(&mut self, parent: &Run, store: &Store, config: &Config) -> Result<()> {
        let (mut above, own) = (
            WorkerConfig::of_run(store, parent)?,
            std::mem::take(&mut self.launch),
        );
        let max_depth = above.max_depth.min(own.max_depth);
        if above.depth >= max_depth {
            let message = format!(
                "delegation is {} deep here, which is `max_depth` for this worker",
                above.depth
            );
            return Err(UserError::new(message).hint("do the task yourself").into());
        }
        for about_its_task in [
            "--append-system-prompt",
            "--json-schema",
            "--name",
            "--system-prompt",
            "--worktree",
        ] {
            above.flags.take(about_its_task);
        }
        let mut chain = own.chain;
        if environment::text(environment::RUN).is_some() {
            // In a worker's own environment there is no login to work on.
            chain.retain(|name| {
                !matches!(config.choice(name), Ok(ModelRef::Cli(_) | ModelRef::Native))
            });
        }
        if chain.is_empty() {
            let hint =
                "use your `spawn_agents` tool if you have one, or name a model from `relay models`";
            return Err(
                UserError::new("a worker's shell cannot start a CLI on its own login")
                    .hint(hint)
                    .into(),
            );
        }
        self.launch = WorkerConfig {
            cwd: above.folder().to_owned(),
            is_for_claude: above.keeps_claudes_rules(),
            flags: own.flags.under(above.flags),
            tools: Tools::within(above.tools.as_ref(), own.tools.as_ref()),
            agent_type: above.agent_type,
            bare: above.bare,
            depth: above.depth + 1,
            max_depth,
            chain,
            ..own
        };
        (self.parent, self.caller_session) =
            (Some(parent.id.clone()), parent.caller_session.clone());
        Ok(())
    }

    fn settle(&mut self, backend: Backend, config: &Config) -> Result<()> {
        if self.task.trim().is_empty() {
            let hint = format!(
                "write it in quotes, as in `relay {} \"<task>\"`, or give `-` to read it from stdin",
                self.model
            );
            return Err(UserError::new("the task is empty").hint(hint).into());
        }
        if !self.launch.cwd.is_dir() {
            let message = format!(
                "the session's folder, {}, is gone",
                self.launch.cwd.display()
            );
            return Err(UserError::new(message)
                .hint("restore it, or start a new session")
                .into());
        }
        let flags = &mut self.launch.flags;
        if flags.value("--permission-mode") == Some("auto") {
            flags.push(Flag::new("--permission-mode", ["acceptEdits"]));
            self.notes.push(
                "auto mode's check needs Anthropic's API, so this run is in acceptEdits mode"
                    .into(),
            );
        }
        // Named, so that a continuation comes back to the same one.
        if flags
            .get("--worktree")
            .is_some_and(|flag| flag.values.is_empty())
        {
            flags.take("--worktree");
            flags.push(Flag::new(
                "--worktree",
                [format!("relay-{}", &self.session[..8]).as_str()],
            ));
        }
        self.launch.may_edit = config.workers_may_edit;
        if backend == Backend::Claude && claude::leaves_out_project(&self.launch) {
            let note = "this folder is not trusted, so its hooks, MCP servers, allow rules and CLAUDE.md are left out; \
                        to trust it, start `claude` there once";
            self.notes.push(note.into());
        }
        Ok(())
    }
}

/// A session that has come to a CLI's login stays there, where it can be resumed whole.
fn from_where_it_is(chain: &[String], run: &Run, config: &Config) -> Vec<String> {
    let is_there = |name: &String| matches!(config.choice(name), Ok(ModelRef::Cli(it)) if it.name == run.model);
    chain[chain.iter().position(is_there).unwrap_or(0)..].to_vec()
}
