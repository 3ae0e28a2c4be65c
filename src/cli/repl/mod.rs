//! The shell: a prompt at which each entry is an ordinary process run.

mod editor;
mod history;
mod sessions;
mod stream;

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use self::editor::{Editor, Entry, Restore};
use self::history::History;
use self::sessions::Sessions;
pub use self::stream::Stream;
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

/// Whether the person is at a terminal. A model's command may have one too, but would wait at the prompt for ever.
pub fn is_possible() -> Result<bool> {
    let is_terminal =
        io::stdin().is_terminal() && io::stdout().is_terminal() && io::stderr().is_terminal();
    Ok(is_terminal && Caller::detect(&Store::open()?)?.is_person())
}

/// `request` has no task. It says where to begin, and with which flags.
pub async fn run(request: RunRequest, config: &Config) -> Result<ExitCode> {
    let (store, cwd, history) = (Store::open()?, std::env::current_dir()?, History::open());
    let mut shell = Shell {
        config,
        store,
        cwd,
        history,
    };
    let mut seats = shell.seats(request)?;
    output::note(format!(
        "Backends: {}\n{KEYS}",
        seats.names().collect::<Vec<_>>().join(", ")
    ));
    let restore = Restore::new()?;
    let outcome = tokio::select! {
        outcome = shell.converse(&mut seats) => outcome.map(|()| ExitCode::SUCCESS),
        outcome = told_to_exit() => outcome.map(|()| exit_code(Status::Cancelled)),
    };
    drop(restore);
    for (name, session) in seats.sessions() {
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
    fn seats(&self, request: RunRequest) -> Result<Sessions> {
        let is_usable = |cli: &Backend| {
            backend::program(*cli).is_ok()
                || matches!(self.config.choice(cli.name()), Ok(ModelRef::Model(_)))
        };
        let mut seats = Sessions::new(
            Backend::ALL
                .into_iter()
                .filter(is_usable)
                .map(Backend::name),
            &request,
        );
        // An order that is never started tells which model a turn would go to, or what is wrong with the request.
        let trial = |target: &Target| {
            self.order(RunRequest {
                target: target.clone(),
                task: "?".into(),
                ..request.clone()
            })
        };
        let default = Target::Preference("default".into());
        let has_default = trial(&default)
            .map(|order| seats.choose(order.model().to_owned(), default, None))
            .is_ok();
        if request.target != Target::Unnamed || request.session.is_some() {
            let order = trial(&request.target)?;
            seats.choose(
                order.model().to_owned(),
                request.target,
                request.session.and(Some(order.session().clone())),
            );
        } else if !has_default && seats.names().next().is_none() {
            let hint = "install Claude Code, Codex or Gemini CLI, and run `relay doctor`";
            return Err(UserError::new("there is no backend for the shell")
                .hint(hint)
                .into());
        }
        Ok(seats)
    }

    fn order(&self, request: RunRequest) -> Result<RunSpec> {
        RunSpec::new(
            request,
            &Caller::Person,
            self.config,
            &self.store,
            &self.cwd,
        )
    }

    async fn converse(&mut self, seats: &mut Sessions) -> Result<()> {
        let mut editor = Editor::new(self.history.entries())?;
        loop {
            let entry;
            (editor, entry) = editor.read(seats.name()).await?;
            match entry {
                Entry::Task(task) if task.trim().is_empty() => {}
                Entry::Task(task) => {
                    if let Err(error) = self.turn(seats, task).await {
                        output::note(format!("error: {error:#}"));
                    }
                    output::note("");
                }
                Entry::NextBackend => seats.cycle(),
                Entry::Exit => return Ok(()),
            }
        }
    }

    async fn turn(&mut self, seats: &mut Sessions, task: String) -> Result<()> {
        let signal = process::stop_signal()?;
        let order = self.order(seats.request(task))?;
        let (run, link) = SupervisorHandle::start(&order).await?;
        seats.began(order.session(), order.worktree());
        // As the run saved it, with the keys masked.
        self.history.add(self.store.texts(&run)?.task);
        let mut follower = Follower::new(&self.store, &Caller::Person, run.clone(), false)
            .linked(link)
            .streaming();
        // The shell goes on, however the run ended.
        let _exit_code = follower.follow(None, signal).await?;
        seats.ended(self.store.texts(&run)?.result.is_some());
        Ok(())
    }
}
