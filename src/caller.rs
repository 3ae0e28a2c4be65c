//! Who is running relay, and so what they may grant.
//!
//! Claude and workers run relay through a shell, where any text can be disguised. So the hook only
//! asks, and the refusing is done here, on the arguments as they really arrive.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;

use crate::backend::WorkerConfig;
use crate::config::{Backend, Config, ProjectConfig, ProjectNotes, Retention};
use crate::error::UserError;
use crate::git;
use crate::os::{environment, process};
use crate::store::{OneTimeTokens, Run, Store};
use crate::tasks::{Actor, Board};
use crate::types::{RunId, SessionId};

/// The kind of one-time token that stands for the person's approval of one action.
pub const APPROVAL_TOKEN: &str = "approval";

/// Who is running a command or calling a tool.
#[derive(Debug)]
pub enum Caller {
    /// The person, or a script of theirs.
    Person,
    /// A model in a Claude Code session.
    Claude { session: Option<SessionId> },
    /// A model in any other session of the person's, by a name that lasts as long as the session.
    Other {
        name: String,
        /// The CLI of that session, if relay knows it.
        backend: Option<Backend>,
    },
    /// The worker of this process run.
    Worker(Box<Run>),
}

/// Who has a use for one of the MCP server's tools. Each has the tools of those before it too.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Audience {
    Everyone,
    OnBoard,
    Delegating,
    /// A session of the person's own.
    Leading,
}

impl Caller {
    pub fn detect(store: &Store) -> Result<Self> {
        // A worker can clear its environment, but not leave its supervisor's process tree.
        let live = store.live_runs()?;
        let above = process::ancestors()
            .find_map(|pid| live.iter().find(|run| run.owner_pid() == Some(pid)));
        let own_run = match above {
            Some(run) => Some(run.clone()),
            None => environment::text(environment::RUN)
                .map(|id| store.run(&RunId::new(id)))
                .transpose()?,
        };
        Ok(match own_run {
            Some(run) => Self::Worker(Box::new(run)),
            None if environment::is_on(environment::INSIDE_CLAUDE_CODE) => Self::Claude {
                session: environment::text("CLAUDE_CODE_SESSION_ID").map(SessionId::new),
            },
            None => match environment::text("CODEX_THREAD_ID") {
                Some(thread) => Self::codex(&thread),
                None if environment::is_on("GEMINI_CLI") => Self::gemini(),
                None => Self::Person,
            },
        })
    }

    /// A model in this thread of Codex.
    pub fn codex(thread: &str) -> Self {
        Self::Other {
            name: format!("codex {thread}"),
            backend: Some(Backend::Codex),
        }
    }

    /// A model in Gemini CLI, which does not name its session.
    pub fn gemini() -> Self {
        Self::Other {
            name: "gemini".into(),
            backend: Some(Backend::Gemini),
        }
    }

    pub fn actor(&self) -> Actor {
        match self {
            Self::Person => Actor::Person,
            Self::Claude { session } => Actor::Lead(format!(
                "claude {}",
                session.as_deref().unwrap_or("session")
            )),
            Self::Other { name, .. } => Actor::Lead(name.clone()),
            Self::Worker(run) => Actor::Worker(run.session.to_string()),
        }
    }

    /// How long a command may wait. Claude Code may kill one that reaches its time limit, and the
    /// run with it.
    pub fn time_limit(&self) -> Option<Duration> {
        let before_limit = environment::bash_time_limit()
            .mul_f32(0.95)
            .saturating_sub(Duration::from_secs(1));
        (!self.is_person()).then_some(before_limit)
    }

    /// The project around `cwd`. A worker has only its own, wherever it is.
    pub fn project(&self, cwd: &Path) -> PathBuf {
        if let Self::Worker(run) = self {
            run.project.clone().into()
        } else {
            git::project_of(cwd)
        }
    }

    pub fn board<'a>(&self, store: &'a Store, config: &Config, cwd: &Path) -> Result<Board<'a>> {
        let retention = self.retention(config, cwd, &mut ProjectNotes::default())?;
        Board::open(store, &self.project(cwd), self.actor(), retention)
    }

    /// How long its board keeps ended tasks.
    pub fn retention(
        &self,
        config: &Config,
        cwd: &Path,
        notes: &mut ProjectNotes,
    ) -> Result<Retention> {
        let project = self.project(cwd);
        Ok(config.retention(
            &project,
            ProjectConfig::find(&project, config)?.as_ref(),
            notes,
        ))
    }

    pub fn audience(&self, store: &Store) -> Result<Audience> {
        let Self::Worker(run) = self else {
            return Ok(Audience::Leading);
        };
        Ok(match WorkerConfig::of_run(store, run)? {
            worker if !worker.needs_server => Audience::Everyone,
            worker if worker.levels_left() == 0 => Audience::OnBoard,
            _ => Audience::Delegating,
        })
    }

    pub fn is_person(&self) -> bool {
        matches!(self, Self::Person)
    }

    /// Passes if the person is the caller, or has just been shown `action` by the hook and let the
    /// command run. An approval is used up by this.
    pub fn check_approved(&self, action: &str) -> Result<()> {
        let refusal = UserError::new(format!("only the person can {action}"));
        match self {
            Self::Person => Ok(()),
            Self::Worker(_) => Err(refusal
                .hint("a worker cannot, so go on without it and say so in your report")
                .into()),
            Self::Other { .. } => Err(refusal
                .hint("ask them to run it in their own terminal")
                .into()),
            Self::Claude { .. } => {
                let tokens = OneTimeTokens::open()?;
                let ids = environment::text(environment::APPROVAL).unwrap_or_default();
                for id in ids.split(',') {
                    let is_for_action = |approved: &String| approved == action;
                    if tokens.take(APPROVAL_TOKEN, id, is_for_action).is_some() {
                        return Ok(());
                    }
                }
                let hint = "write it as a plain `relay` command with no variables, which the \
                            plugin then puts to them, or ask them to run it in their own terminal";
                Err(refusal.hint(hint).into())
            }
        }
    }

    /// A run that the caller may look at: a worker sees only its own project's.
    pub fn run(&self, store: &Store, id: &str) -> Result<Run> {
        let run = store.run_named(id)?;
        match self {
            Self::Worker(own) if own.project != run.project => {
                Err(UserError::new(format!("{id} belongs to another project"))
                    .hint("run `relay runs` to see this one's")
                    .into())
            }
            _ => Ok(run),
        }
    }

    /// A run that the caller may answer, continue or cancel: a worker steers only those that it
    /// started.
    pub fn own_run(&self, store: &Store, id: &str) -> Result<Run> {
        let run = store.run_named(id)?;
        let parent = run
            .parent
            .as_ref()
            .map(|id| store.find_run(id))
            .transpose()?
            .flatten();
        match self {
            Self::Worker(own) if parent.is_none_or(|parent| parent.session != own.session) => {
                let message = format!(
                    "a worker can steer only the runs that it started, and {} is not one",
                    run.id
                );
                Err(UserError::new(message)
                    .hint("leave it to your own caller")
                    .into())
            }
            _ => Ok(run),
        }
    }
}
