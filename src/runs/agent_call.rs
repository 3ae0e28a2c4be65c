//! An Agent call that becomes a process run. It is stored, so that Claude need not type its task
//! again.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use crate::backend::{self, WorkerConfig, Worktree};
use crate::claude_code::agents::{BUILT_IN, Definition};
use crate::config::{Config, ModelRef};
use crate::error::UserError;
use crate::os::{environment, files};
use crate::permissions::PermissionMode;
use crate::permissions::policy::Policy;
use crate::routing::Found;
use crate::store::{OneTimeTokens, Store};
use crate::{assets, secrets};

const TOKEN_KIND: &str = "call";

/// An Agent call as the hook or the mod saw it.
pub struct AgentCall<'a> {
    pub session: &'a str,
    pub cwd: &'a Path,
    /// The session's permission mode, by Claude Code's name for it.
    pub permission_mode: &'a str,
    pub agent_type: &'a str,
    pub description: &'a str,
    pub prompt: &'a str,
    pub isolation: Option<&'a str>,
    pub in_background: bool,
}

/// An Agent call that waits for `relay run --call`.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct StoredCall {
    session: String,
    pub title: String,
    pub task: String,
    pub worker: WorkerConfig,
    /// What the caller is to be told of its route.
    pub notes: Vec<String>,
}

impl AgentCall<'_> {
    /// Stores the call, and gives the words to refuse it with. They name the command that runs it.
    pub fn store(&self, config: &Config, found: &Found, model: &ModelRef) -> Result<String> {
        self.check_definition(found.definition.as_ref())?;
        // A call that could not be run is better left to Claude.
        Store::check_header()?;
        Policy::load(self.cwd)?;
        let worker = self.worker(found);
        backend::check_any(found.route.chain.entries(), &worker, config)?;

        let mask = secrets::mask_for_keys(config);
        let stored = StoredCall {
            session: self.session.to_owned(),
            title: mask.redact(self.description),
            task: mask.redact(self.prompt),
            worker,
            notes: found.route.notes.clone(),
        };
        let id = OneTimeTokens::open()?.add(TOKEN_KIND, &stored)?;
        let wants_background = self.in_background || field(found, "background") == Some("true");
        let how = if wants_background && environment::has_background_tasks() {
            "run_in_background"
        } else {
            "timeout 600000"
        };
        Ok(format!(
            "task-relay has this {} task for {}. To start it and get its report, run this in Bash \
             as it is, with {how}:\n{} run --call {id}",
            self.agent_type,
            model.name(),
            program()?,
        ))
    }

    fn worker(&self, found: &Found) -> WorkerConfig {
        let mut worker = WorkerConfig {
            agent_type: Some(self.agent_type.to_owned()),
            bare: found.route.bare,
            chain: found.route.chain.names(),
            ..WorkerConfig::new(self.cwd)
        };
        // An agent's own mode counts only if it takes something away.
        let sessions_mode = PermissionMode::inherited_from(self.permission_mode);
        let mode = match field(found, "permissionMode").map(PermissionMode::inherited_from) {
            Some(own) if own.restricts() => own.min(sessions_mode),
            _ => sessions_mode,
        };
        worker.permissions.mode = Some(mode);
        worker.permissions.tools.clone_from(&found.route.tools);
        worker.permissions.obeys_claude_settings = true;
        if self.isolation.or(field(found, "isolation")) == Some("worktree") {
            worker.options.worktree = Some(Worktree::Unnamed);
        }
        worker
    }

    /// Without its definition, the worker would have neither the agent's instructions nor its
    /// limits.
    fn check_definition(&self, definition: Option<&Definition>) -> Result<()> {
        let name = self.agent_type;
        match definition {
            None if !BUILT_IN.contains(&name) => {
                bail!("relay finds no file that defines the agent `{name}`")
            }
            Some(found) if found.is_untrusted => bail!(
                "`{name}` is defined in a folder that is not trusted; start `claude` there once to \
                 trust it"
            ),
            _ => Ok(()),
        }
    }
}

impl StoredCall {
    /// The call has its session's permission mode, so it is good only in that session.
    pub fn take(id: &str, session: Option<&str>) -> Result<Self> {
        let is_of_session = |call: &Self| session == Some(&call.session);
        let call = OneTimeTokens::open()?.take(TOKEN_KIND, id, is_of_session);
        Ok(call.ok_or_else(|| {
            UserError::new(format!(
                "`{id}` is not a waiting Agent call of this session"
            ))
            .hint(
                "if it has been started, find it with `relay runs`; otherwise make the Agent call \
                 again",
            )
        })?)
    }
}

/// A field of the file that defines the agent.
fn field<'a>(found: &'a Found, name: &str) -> Option<&'a str> {
    found.definition.as_ref()?.field(name)
}

/// `relay` if that leads to this binary, so that the user's allow rule for it applies. Otherwise
/// the whole path.
fn program() -> Result<String> {
    let own = files::own_program()?;
    let is_ours = |found: PathBuf| {
        found.ends_with(assets::LAUNCHER) || found.canonicalize().is_ok_and(|real| real == own)
    };
    if which::which("relay").is_ok_and(is_ours) {
        return Ok("relay".into());
    }
    Ok(shlex::try_quote(&own.to_string_lossy())?.into_owned())
}
