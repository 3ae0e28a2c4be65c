//! From what a caller asks for to an order that a supervisor can carry out, with no more permission than theirs.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::calls::StoredCall;
use super::{Caller, fork};
use crate::backend::claude::{Flag, Flags, Launch, Opening};
use crate::config::{Config, Mode, NATIVE, ProjectConfig};
use crate::error::{UserError, suggest};
use crate::gateway::{ProjectBudget, Terms};
use crate::git;
use crate::store::{Run, Store};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Request {
    pub target: Target,
    pub task: String,
    /// The session to continue, or one of its runs.
    pub session: Option<String>,
    pub flags: Flags,
    pub timeout: Option<Duration>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Target {
    /// The session's own model, else `preferences.default`.
    #[default]
    Unnamed,
    Model(String),
    Preference(String),
    /// A copy of a Claude Code session; the caller's own unless `from` names one.
    Fork {
        model: String,
        from: Option<String>,
    },
    /// An Agent call that the hook stored.
    Call(String),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Order {
    /// The first of its chain.
    pub model: String,
    pub title: Option<String>,
    pub task: String,
    pub launch: Launch,
    pub session: String,
    pub opening: Opening,
    /// The run that this one continues.
    pub previous: Option<String>,
    pub parent: Option<String>,
    pub caller_session: Option<String>,
    pub timeout: Option<Duration>,
    pub max_depth: u32,
    project_budget: Option<ProjectBudget>,
    /// To be said to the caller.
    pub notes: Vec<String>,
}

impl Request {
    /// What the request would do that a model may not decide, in the words that the person is shown.
    pub fn needs_person(&self, cwd: &Path) -> Result<Option<String>> {
        let (mut kept, mut previous) = (Launch::default(), None);
        if let Some(session) = &self.session {
            let store = Store::open()?;
            kept = launch_of(&store, previous.insert(store.run(session)?))?;
        }
        let mut flags = kept.flags.then(self.flags.clone());
        flags.confine_reading();
        let elsewhere = previous.filter(|run| Path::new(&run.project) != git::project_of(cwd));
        let mut parts: Vec<_> = flags.widening().map(|flags| format!("with {flags}")).into_iter().collect();
        parts.extend(elsewhere.map(|run| format!("in another project, {}", run.project)));
        if let Target::Fork { from: Some(session), .. } = &self.target {
            parts.push(format!("on a copy of session {session}"));
        }
        Ok((!parts.is_empty()).then(|| format!("start a worker {}", parts.join(", and "))))
    }

    pub fn into_order(self, caller: &Caller, config: &Config, store: &Store, cwd: &Path) -> Result<Order> {
        let previous = self.session.as_deref().map(|session| caller.own_run(store, session)).transpose()?;
        let mut launch = match &previous {
            Some(run) => launch_of(store, run)?,
            None => Launch { cwd: cwd.to_owned(), depth: 1, ..Launch::default() },
        };
        // What a worker's earlier run inherited from it is no widening.
        let to_approve =
            if let Caller::Worker(_) = caller { Self { session: None, ..self.clone() } } else { self.clone() };
        if let Some(action) = to_approve.needs_person(cwd)? {
            caller.check_approved(&action)?;
        }
        launch.flags = launch.flags.then(self.flags);
        if !caller.is_person() {
            launch.flags.confine_reading();
        }
        let project = ProjectConfig::find(&launch.cwd, config)?;
        let mut order = Order {
            model: String::new(),
            project_budget: ProjectBudget::of(project.as_ref(), &launch.cwd),
            title: None,
            task: self.task,
            launch,
            session: previous.as_ref().map_or_else(|| uuid::Uuid::new_v4().to_string(), |run| run.session.clone()),
            opening: if previous.is_some() { Opening::Resume } else { Opening::New },
            previous: previous.as_ref().map(|run| run.id.clone()),
            parent: None,
            caller_session: if let Caller::Claude { session } = caller { session.clone() } else { None },
            timeout: self.timeout,
            max_depth: config.max_depth(project.as_ref()),
            notes: Vec::new(),
        };
        order.launch.chain = match (self.target, &previous) {
            (Target::Model(name), _) => vec![name],
            (Target::Unnamed, Some(_)) => order.launch.chain.clone(),
            (Target::Unnamed, None) => preferred("default", config, project.as_ref())?,
            (Target::Preference(name), _) => preferred(&name, config, project.as_ref())?,
            (Target::Fork { model, from }, _) => vec![order.fork(model, from, config)?],
            (Target::Call(id), _) => order.take_call(&id)?,
        };
        order.model = config.model(order.launch.chain.first().context("the run names no model")?)?.name.clone();
        if let Some(run) = previous.filter(|run| run.model != order.model) {
            order.notes.push(format!("the session was on {} and goes on with {}", run.model, order.model));
        }
        if let Caller::Worker(parent) = caller {
            order.nest_under(parent, store)?;
        }
        order.settle()?;
        Ok(order)
    }
}

impl Order {
    pub fn terms(&self) -> Terms {
        let fallbacks = self.launch.chain.iter().skip(1).cloned().collect();
        Terms { bare: self.launch.bare, fallbacks, project_budget: self.project_budget.clone() }
    }

    fn fork(&mut self, model: String, from: Option<String>, config: &Config) -> Result<String> {
        let session = from.or_else(|| self.caller_session.clone()).ok_or_else(|| {
            UserError::new("no Claude Code session is calling, so there is nothing to fork")
                .hint("have Claude run this, or name a session with `--from <id>`")
        })?;
        self.notes.extend(fork::check(&session, &*config.model(&model)?)?);
        self.opening = Opening::Fork(session);
        Ok(model)
    }

    fn take_call(&mut self, id: &str) -> Result<Vec<String>> {
        let call = StoredCall::take(id, self.caller_session.as_deref())?;
        (self.title, self.task, self.launch) = (Some(call.title), call.task, call.launch);
        Ok(self.launch.chain.clone())
    }

    /// A worker's run has the worker's folder, tools and permissions, whatever it asked for.
    fn nest_under(&mut self, parent: &Run, store: &Store) -> Result<()> {
        let mut above = launch_of(store, parent)?;
        if above.depth >= self.max_depth {
            let message = format!("delegation is {} deep here, which is `max_depth`", above.depth);
            return Err(UserError::new(message).hint("do the task yourself").into());
        }
        for about_its_task in ["--append-system-prompt", "--json-schema", "--name", "--system-prompt", "--worktree"] {
            above.flags.take(about_its_task);
        }
        self.launch = Launch {
            flags: std::mem::take(&mut self.launch.flags).then(above.flags),
            cwd: above.worktree.unwrap_or(above.cwd),
            worktree: self.launch.worktree.take(),
            // A worker has no login to go on with.
            chain: self.launch.chain.iter().filter(|name| *name != NATIVE).cloned().collect(),
            depth: above.depth + 1,
            ..above
        };
        (self.parent, self.caller_session) = (Some(parent.id.clone()), parent.caller_session.clone());
        Ok(())
    }

    fn settle(&mut self) -> Result<()> {
        if self.task.trim().is_empty() {
            let hint = format!(
                "write it in quotes, as in `relay {} \"<task>\"`, or give `-` to read it from stdin",
                self.model
            );
            return Err(UserError::new("the task is empty").hint(hint).into());
        }
        if !self.launch.cwd.is_dir() {
            let message = format!("the session's folder, {}, is gone", self.launch.cwd.display());
            return Err(UserError::new(message).hint("restore it, or start a new session").into());
        }
        let flags = &mut self.launch.flags;
        if flags.value("--permission-mode") == Some("auto") {
            flags.push(Flag::new("--permission-mode", ["acceptEdits"]));
            self.notes.push("auto mode's check needs Anthropic's API, so this run is in acceptEdits mode".into());
        }
        // Named, so that a continuation comes back to the same one.
        if flags.get("--worktree").is_some_and(|flag| flag.values.is_empty()) {
            flags.take("--worktree");
            flags.push(Flag::new("--worktree", [format!("relay-{}", &self.session[..8]).as_str()]));
        }
        if self.launch.leaves_out_project() {
            let note = "this folder is not trusted, so its hooks, MCP servers, allow rules and CLAUDE.md are left out; \
                        to trust it, start `claude` there once";
            self.notes.push(note.into());
        }
        Ok(())
    }
}

fn launch_of(store: &Store, run: &Run) -> Result<Launch> {
    if run.mode == Mode::Inline {
        let hint =
            format!("have Claude continue agent {} with SendMessage, in the session that started it", run.session);
        return Err(UserError::new(format!("{} ran inside Claude Code", run.id)).hint(hint).into());
    }
    serde_json::from_value(store.texts(&run.id)?.launch)
        .with_context(|| format!("cannot read how {} was started", run.id))
}

/// The chain of a preference. A project can choose differently for one that the user has.
fn preferred(name: &str, config: &Config, project: Option<&ProjectConfig>) -> Result<Vec<String>, UserError> {
    let (key, known) = (name.to_lowercase(), &config.rules.preferences);
    let chain =
        project.and_then(|project| project.rules.preferences.get(&key)).or(known.get(&key)).ok_or_else(|| {
            let hint = suggest(name, known.keys().map(String::as_str), "run `relay models` to see the preferences");
            UserError::new(format!("no preference named `{name}`")).hint(hint)
        })?;
    chain.first_model().ok_or_else(|| {
        UserError::new(format!("the preference `{name}` keeps this work on Claude")).hint("use the Agent tool")
    })?;
    Ok(chain.names())
}
