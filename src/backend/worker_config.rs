//! How a run's worker is set up, whichever CLI it is.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{WorkerOptions, format_1};
use crate::assets;
use crate::claude_code::agents::Definition;
use crate::claude_code::settings::Settings;
use crate::config::{Backend, CliModel, Config, Mode, Model};
use crate::error::UserError;
use crate::gateway::Address;
use crate::permissions::Permissions;
use crate::routing::RouteOptions;
use crate::secrets::{ReadRules, Secrets};
use crate::store::{Run, Store};
use crate::types::{RunId, SessionId};

/// How a run's worker is set up. It is saved with the run, since a resumed CLI forgets its tools
/// and mode.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct WorkerConfig {
    pub cwd: PathBuf,
    pub permissions: Permissions,
    pub options: WorkerOptions,
    /// The agent type whose instructions and tools it takes.
    pub agent_type: Option<String>,

    pub bare: bool,
    /// The names of its models, in order.
    pub chain: Vec<String>,
    /// The worktree that `--worktree` made, once it is known.
    pub worktree: Option<PathBuf>,
    /// 1, unless a worker started the run.
    pub depth: u32,
    /// How deep the runs under it may go.
    pub max_depth: u32,
    /// Set if relay's MCP server gives it the board and may let it delegate, besides letting it
    /// ask.
    pub needs_server: bool,

    /// Where the session was last worked on.
    pub thread: Option<Thread>,
}

/// A session as a CLI knows it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Thread {
    pub backend: Backend,
    pub id: String,
}

/// How the CLI's session begins.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum SessionStart {
    New,
    Resume(String),
    /// As a copy of this Claude Code session.
    Fork(String),
}

/// Whose model answers the worker.
#[derive(Debug, Clone, Copy)]
pub enum ModelSource<'a> {
    /// `claude`, through the gateway.
    Relayed(&'a Model, &'a RouteOptions),
    Own(&'a CliModel),
}

/// What connects a worker to one turn of one run.
pub struct TurnContext<'a> {
    pub run: &'a RunId,
    pub session: &'a SessionId,
    pub opening: &'a SessionStart,
    pub task: &'a str,
    /// Whether anyone wants [`super::Event::MessageDelta`].
    pub is_watched: bool,
    pub source: ModelSource<'a>,
    pub config: &'a Config,
    /// `None` only where no model is called.
    pub gateway: Option<&'a Address>,
    /// What the run's gateway knows.
    pub secrets: &'a Arc<Secrets>,
    /// The command that leads Codex or Gemini to the run's MCP server, if it has one.
    pub server: Option<&'a [String]>,
}

impl WorkerConfig {
    /// The config of a new session in `cwd`, which no worker started.
    pub fn new(cwd: &Path) -> Self {
        Self {
            cwd: cwd.to_owned(),
            depth: 1,
            max_depth: u32::MAX,
            ..Self::default()
        }
    }

    /// The config of a run that `parent`'s worker starts. It has the parent's folder and agent
    /// type, and no more permission, whatever it asked for.
    #[must_use]
    pub fn under(self, parent: &Self) -> Self {
        let mut permissions = self.permissions.within(&parent.permissions);
        permissions.obeys_claude_settings |= parent.keeps_claudes_rules();
        Self {
            cwd: parent.folder().to_owned(),
            permissions,
            options: self.options.under(&parent.options),
            agent_type: parent.agent_type.clone(),
            bare: parent.bare,
            depth: parent.depth + 1,
            max_depth: self.max_depth.min(parent.max_depth),
            ..self
        }
    }

    /// Reads the one that was saved with a process run.
    pub fn of_run(store: &Store, run: &Run) -> Result<Self> {
        if run.mode == Mode::Inline {
            let hint = format!(
                "have Claude continue agent {} with SendMessage, in the session that started it",
                run.session
            );
            return Err(UserError::new(format!("{} ran inside Claude Code", run.id))
                .hint(hint)
                .into());
        }
        Self::from_saved(store.worker_config(&run.id)?)
            .with_context(|| format!("cannot read how {} was started", run.id))
    }

    pub fn save(&self, store: &Store, run: &RunId) -> Result<()> {
        store.set_worker_config(run, self)
    }

    fn from_saved(json: Value) -> Result<Self> {
        if json.get("permissions").is_some() {
            Ok(serde_json::from_value(json)?)
        } else {
            format_1::read(json)
        }
    }

    /// The name of a flag that the run has and that only `claude` can apply, if it has one.
    pub fn flag_for_claude_only(&self) -> Option<&str> {
        let passed_on = self
            .permissions
            .claude_flags
            .first()
            .or(self.options.claude_flags.first());
        let settings = self.permissions.settings.as_ref().map(|_| "--settings");
        settings.or(passed_on.map(|flag| flag.name.as_str()))
    }

    /// Where the worker works.
    pub fn folder(&self) -> &Path {
        self.worktree
            .as_deref()
            .filter(|path| path.exists())
            .unwrap_or(&self.cwd)
    }

    /// The name of the worktree that the run asks for, unless it exists already.
    pub fn worktree_to_make(&self) -> Option<&str> {
        self.options
            .worktree_name()
            .filter(|_| self.folder() == self.cwd)
    }

    /// The file that defines its agent type, if there is one.
    pub fn definition(&self) -> Option<Definition> {
        Definition::find(self.agent_type.as_ref()?, &self.cwd)
    }

    /// What `claude` is told besides its agent's definition, which for a built-in type has no
    /// instructions.
    pub fn instructions(&self) -> Vec<&str> {
        let mut instructions: Vec<&str> = Vec::new();
        if let Some(agent_type) = &self.agent_type {
            instructions.extend(assets::role("worker"));
            instructions.extend(assets::role(agent_type));
        }
        instructions.extend(self.options.extra_instructions.as_deref());
        instructions
    }

    /// The task after all its instructions, for a CLI that has no other place for them.
    pub fn prompt(&self, task: &str) -> String {
        let definition = self.definition();
        let parts = definition
            .iter()
            .map(|definition| definition.instructions.as_str())
            .chain(self.instructions())
            .chain([task]);
        parts.collect::<Vec<_>>().join("\n\n")
    }

    /// Whether Claude Code's rules have held for the work so far, and so hold for what comes of it.
    pub fn keeps_claudes_rules(&self) -> bool {
        self.permissions.obeys_claude_settings
            || self
                .thread
                .as_ref()
                .is_some_and(|thread| thread.backend.capabilities().applies_claude_settings)
    }

    /// Whether every model of its chain is Claude on the user's own login, which is no other
    /// provider.
    pub fn stays_with_claude(&self, config: &Config) -> bool {
        let is_claudes = |name: &String| {
            config
                .model_ref(name)
                .is_ok_and(|model| model.is_claudes_own())
        };
        self.chain.iter().all(is_claudes)
    }

    /// The rules on reading that `claude` has in this run.
    pub fn read_rules(&self) -> ReadRules {
        let flagged = self.permissions.denied.iter().map(ToString::to_string);
        let defined = self
            .definition()
            .and_then(|definition| definition.field("disallowedTools").map(str::to_owned));
        let given = self
            .given_settings()
            .ok()
            .and_then(|json| serde_json::from_value::<Settings>(json).ok());
        let mut rules = given.map_or_default(|settings| settings.permissions);
        rules.deny.extend(flagged.chain(defined));
        self.permissions.policy.read_rules(&self.cwd, rules)
    }

    /// What its `--settings` holds.
    pub fn given_settings(&self) -> Result<Value> {
        let read = |given: &str| -> Result<Value> {
            let is_json = given.trim_start().starts_with('{');
            let text = if is_json {
                given.to_owned()
            } else {
                std::fs::read_to_string(self.cwd.join(given))?
            };
            Ok(serde_json::from_str(&text)?)
        };
        read(self.permissions.settings.as_deref().unwrap_or("{}"))
            .context("`--settings` is neither JSON nor a file that holds JSON")
    }

    /// How many levels of runs may be started under this one.
    pub fn levels_left(&self) -> u32 {
        self.max_depth.saturating_sub(self.depth)
    }
}

impl ModelSource<'_> {
    pub fn backend(self) -> Backend {
        match self {
            Self::Relayed(..) => Backend::Claude,
            Self::Own(model) => model.backend,
        }
    }
}

impl TurnContext<'_> {
    /// The model to ask a CLI on its own login for, if not its usual one.
    pub fn model_id(&self) -> Option<String> {
        let ModelSource::Own(model) = self.source else {
            return None;
        };
        model
            .id
            .clone()
            .or(self.config.backend(model.backend).model)
    }
}
