//! An Agent call that becomes a process run. It is stored, so that Claude need not type its task again.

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
use crate::{assets, secrets, text};

const TICKET: &str = "call";

/// A call as the hook or the mod saw it.
pub struct AgentCall<'a> {
    pub session: &'a str,
    pub cwd: &'a Path,
    pub permission_mode: &'a str,
    pub agent_type: &'a str,
    pub description: &'a str,
    pub prompt: &'a str,
    pub isolation: Option<&'a str>,
    pub in_background: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct StoredCall {
    session: String,
    pub title: String,
    pub task: String,
    pub worker: WorkerConfig,
    /// What the caller is to be told of its route.
    #[serde(default)]
    pub notes: Vec<String>,
}

impl AgentCall<'_> {
    /// Stores the call, and gives the words to refuse it with: they name the command that runs it.
    pub fn store(
        &self,
        config: &Config,
        Found {
            route, definition, ..
        }: &Found,
        model: &ModelRef,
    ) -> Result<String> {
        self.check_definition(definition.as_ref())?;
        // A call that could not be run is better left to Claude.
        Store::check_header()?;
        Policy::load(self.cwd)?;

        let field = |name| {
            definition
                .as_ref()
                .and_then(|definition| definition.field(name))
        };
        let mut worker = WorkerConfig {
            agent_type: Some(self.agent_type.to_owned()),
            bare: route.bare,
            chain: route.chain.names(),
            ..WorkerConfig::new(self.cwd)
        };
        let sessions_mode = PermissionMode::inherited_from(self.permission_mode);
        let own_mode = field("permissionMode")
            .map(PermissionMode::inherited_from)
            .filter(|mode| mode.restricts());
        worker.permissions.mode =
            Some(own_mode.map_or(sessions_mode, |own| own.min(sessions_mode)));
        worker.permissions.tools.clone_from(&route.tools);
        worker.permissions.obeys_claude_settings = true;
        if self.isolation.or(field("isolation")) == Some("worktree") {
            worker.options.worktree = Some(Worktree::Unnamed);
        }
        backend::check_any(route.chain.choices(), &worker, config)?;
        let mask = secrets::mask_for_keys(config);
        let stored = StoredCall {
            session: self.session.to_owned(),
            title: mask.redact(self.description),
            task: mask.redact(self.prompt),
            worker,
            notes: route.notes.clone(),
        };
        let id = OneTimeTokens::open()?.add(TICKET, &stored)?;
        let in_background = (self.in_background || field("background") == Some("true"))
            && environment::has_background_tasks();
        let how = if in_background {
            "run_in_background"
        } else {
            "timeout 600000"
        };
        Ok(format!(
            "task-relay has this {} task for {}. To start it and get its report, run this in Bash as it is, with \
             {how}:\n{} run --call {id}",
            self.agent_type,
            model.name(),
            program()?,
        ))
    }

    /// Without its definition, the worker would have neither the agent's instructions nor its limits.
    fn check_definition(&self, definition: Option<&Definition>) -> Result<()> {
        let name = self.agent_type;
        match definition {
            None if !BUILT_IN.contains(&name) => {
                bail!("relay finds no file that defines the agent `{name}`")
            }
            Some(found) if found.is_untrusted => {
                bail!(
                    "`{name}` is defined in a folder that is not trusted; start `claude` there once to trust it"
                )
            }
            _ => Ok(()),
        }
    }
}

impl StoredCall {
    /// The call has its parent's permission mode, so it is good only in that session.
    pub fn take(id: &str, session: Option<&str>) -> Result<Self> {
        let call =
            OneTimeTokens::open()?.take(TICKET, id, |call: &Self| session == Some(&call.session));
        Ok(call.ok_or_else(|| {
            UserError::new(format!("`{id}` is not a waiting Agent call of this session"))
                .hint("if it has been started, find it with `relay runs`; otherwise make the Agent call again")
        })?)
    }
}

/// What the hook knows of a call to one of the server's tools, and Claude Code does not tell the server.
#[derive(Debug, Serialize, Deserialize)]
pub struct CallToken {
    call: String,
    pub session: String,
    /// Set for a subagent's call.
    pub agent: Option<String>,
    /// `None` for the default mode, which the user's config may widen.
    pub mode: Option<PermissionMode>,
}

impl CallToken {
    pub fn leave(call: &str, session: String, mode: &str, agent: Option<String>) -> Result<()> {
        let mode = match PermissionMode::inherited_from(mode) {
            mode if mode.restricts() => Some(mode),
            // A subagent may have fewer tools than its session's mode would let it use.
            _ if agent.is_some() => Some(PermissionMode::Default),
            PermissionMode::Default => None,
            mode => Some(mode),
        };
        let ticket = Self {
            call: call.to_owned(),
            session,
            agent,
            mode,
        };
        OneTimeTokens::open()?
            .add_as(Self::id(call), &ticket)
            .map(drop)
    }

    pub fn take(call: &str) -> Option<Self> {
        OneTimeTokens::open()
            .ok()?
            .take("spawn", &Self::id(call), |ticket: &Self| {
                ticket.call == call
            })
    }

    fn id(call: &str) -> String {
        format!("spawn-{}", text::digest(call))
    }
}

/// `relay` if that leads to this binary, so that the user's allow rule for it applies; else the whole path.
fn program() -> Result<String> {
    let own = files::own_program()?;
    let is_ours = |found: PathBuf| {
        found.ends_with(assets::LAUNCHER) || found.canonicalize().is_ok_and(|it| it == own)
    };
    if which::which("relay").is_ok_and(is_ours) {
        return Ok("relay".into());
    }
    Ok(shlex::try_quote(&own.to_string_lossy())?.into_owned())
}
