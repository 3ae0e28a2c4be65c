//! The shell: a prompt at which each entry is an ordinary process run.

mod editor;
mod history;
mod sessions;

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use self::editor::{Editor, Entry, Restore};
use self::history::History;
use self::sessions::Sessions;

use super::follow::{Follower, exit_code};
use super::output;
use crate::backend;
use crate::caller::Caller;
use crate::config::{Backend, Config, ModelRef};
use crate::error::UserError;
use crate::os::process;
use crate::runs::supervisor_handle::SupervisorHandle;
use crate::runs::{RunRequest, RunSpec, Target};
use crate::store::{Status, Store};

const KEYS: &str = "Ctrl+B: next backend · Alt+Enter: new line · Ctrl+C: stop a turn, or exit";

/// Whether the person is at a terminal. A model's command may have one too, but would wait at the
/// prompt for ever.
pub fn is_possible() -> Result<bool> {
    let is_terminal =
        io::stdin().is_terminal() && io::stdout().is_terminal() && io::stderr().is_terminal();
    Ok(is_terminal && Caller::detect(&Store::open()?)?.is_person())
}

/// `request` has no task. It says where to begin, and with which flags.
pub async fn run(request: RunRequest, config: &Config) -> Result<ExitCode> {
    let mut shell = Shell {
        config,
        store: Store::open()?,
        cwd: std::env::current_dir()?,
        history: History::open(),
    };
    let mut sessions = shell.offer_sessions(request)?;
    output::note(format!(
        "Backends: {}\n{KEYS}",
        sessions.names().collect::<Vec<_>>().join(", ")
    ));
    let restore = Restore::new()?;
    let outcome = tokio::select! {
        outcome = shell.converse(&mut sessions) => outcome.map(|()| ExitCode::SUCCESS),
        outcome = told_to_exit() => outcome.map(|()| exit_code(Status::Cancelled)),
    };
    drop(restore);
    for (name, session) in sessions.ids() {
        output::note(format!(
            "[relay] to go on with {name}, run `relay --resume {session}`"
        ));
    }
    outcome
}

/// SIGINT is Ctrl+C during a turn, which stops only that.
async fn told_to_exit() -> Result<()> {
    while process::stop_signal()?.await == "SIGINT" {}
    Ok(())
}

struct Shell<'a> {
    config: &'a Config,
    store: Store,
    cwd: PathBuf,
    history: History,
}

impl Shell<'_> {
    fn offer_sessions(&self, request: RunRequest) -> Result<Sessions> {
        let is_usable = |cli: &Backend| {
            backend::program(*cli).is_ok()
                || matches!(self.config.model_ref(cli.name()), Ok(ModelRef::Model(_)))
        };
        let mut sessions = Sessions::new(
            Backend::ALL
                .into_iter()
                .filter(is_usable)
                .map(Backend::name),
            &request,
        );
        // A spec that is never started tells which model a turn would go to, or what is wrong with
        // the request.
        let trial = |target: &Target| {
            self.resolve(RunRequest {
                target: target.clone(),
                task: "?".into(),
                ..request.clone()
            })
        };
        let default = Target::Preference("default".into());
        if let Ok(spec) = trial(&default) {
            sessions.choose(spec.model().to_owned(), default, None);
        }
        if request.target != Target::Unnamed || request.session.is_some() {
            let spec = trial(&request.target)?;
            sessions.choose(
                spec.model().to_owned(),
                request.target,
                request.session.and(Some(spec.session().clone())),
            );
        } else if sessions.names().next().is_none() {
            let hint = "install Claude Code, Codex or Gemini CLI, and run `relay doctor`";
            return Err(UserError::new("there is no backend for the shell")
                .hint(hint)
                .into());
        }
        Ok(sessions)
    }

    fn resolve(&self, request: RunRequest) -> Result<RunSpec> {
        RunSpec::new(
            request,
            &Caller::Person,
            self.config,
            &self.store,
            &self.cwd,
        )
    }

    async fn converse(&mut self, sessions: &mut Sessions) -> Result<()> {
        let mut editor = Editor::new(self.history.entries())?;
        loop {
            let (returned, entry) = editor.read(sessions.name()).await?;
            editor = returned;
            match entry {
                Entry::Task(task) if task.trim().is_empty() => {}
                Entry::Task(task) => {
                    if let Err(error) = self.turn(sessions, task).await {
                        output::note(format!("error: {error:#}"));
                    }
                    output::note("");
                }
                Entry::NextBackend => sessions.cycle(),
                Entry::Exit => return Ok(()),
            }
        }
    }

    async fn turn(&mut self, sessions: &mut Sessions, task: String) -> Result<()> {
        let signal = process::stop_signal()?;
        let spec = self.resolve(sessions.request(task))?;
        let (run, supervisor) = SupervisorHandle::start(&spec).await?;
        sessions.began(spec.session(), spec.worktree());
        // As the run saved it, with the keys masked.
        self.history.add(self.store.texts(&run)?.task);
        let mut follower = Follower::new(&self.store, &Caller::Person, run.clone(), false)
            .with_supervisor(supervisor)
            .streaming();
        // The shell goes on, however the run ended.
        let _exit_code = follower.follow(None, signal).await?;
        sessions.ended(self.store.texts(&run)?.result.is_some());
        Ok(())
    }
}
