//! `relay <model>`, `relay run` and `relay fork`

use std::process::ExitCode;

use anyhow::Result;
use clap::CommandFactory;

use super::follow::Follower;
use super::run_args::{self, RunArgs};
use super::{Cli, output, piped, repl};
use crate::caller::Caller;
use crate::config::Config;
use crate::error::{UserError, nearest};
use crate::os::process;
use crate::runs::supervisor_handle::SupervisorHandle;
use crate::runs::{RunSpec, Target};
use crate::store::Store;

pub const HELP: &str = "\
Usage: relay <MODEL> <TASK> [OPTIONS] [CLAUDE FLAGS]
       relay run [--for <PREFERENCE>] <TASK> [OPTIONS] [CLAUDE FLAGS]
       relay fork <MODEL> <TASK> [--from <SESSION>] [OPTIONS] [CLAUDE FLAGS]

A MODEL is one from `relay models`, or a CLI on its own login: claude, codex or gemini, each with
an optional `:<model id>`, or fable, opus, sonnet or haiku.

A TASK of `-` is read from stdin; any other is followed by what is piped in. The answer goes to
stdout, and all else to stderr. With no TASK, at a terminal, the shell opens.

Options:
      --for <PREFERENCE>  Use the chain of a preference [default: default]
      --session-id <ID>   Continue a session in its own folder, with its tools and mode [alias: --resume]
      --from <SESSION>    The Claude Code session to fork [default: the calling one]
      --task <ID>         Claim a task on the board; see `relay task`
      --timeout <TIME>    Stop the run after this long, such as 90s or 5m
      --detach            Print the run's id and return; see `relay wait`
      --json              Print the run as JSON
      --call <ID>         Run an Agent call that the hook stored

Other flags go to `claude -p`: --tools, --allowedTools, --disallowedTools, --permission-mode,
--worktree, --append-system-prompt, --bare and so on. On codex and gemini, relay applies those that
it can, and refuses to start with any other.

Exit codes: 0 completed, 1 failed, 2 bad usage, 3 waiting for `relay answer`, 4 incomplete,
5 still running, 6 interrupted, 124 timed out, 130 cancelled";

#[derive(Debug, clap::Args)]
#[command(override_help = HELP)]
pub struct Args {
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    pub words: Vec<String>,
}

/// `words` begin with the model's name.
pub fn on_model(
    words: &[String],
    target: impl FnOnce(String) -> Target,
) -> Result<RunArgs, UserError> {
    let no_model = || UserError::new("no model is named").hint("run `relay models` to see them");
    let (model, rest) = words.split_first().ok_or_else(no_model)?;
    run_args::parse(target(model.clone()), rest)
}

pub async fn run(
    RunArgs {
        mut request,
        detach,
        json,
        help,
        is_one_run,
    }: RunArgs,
) -> Result<ExitCode> {
    if help {
        return output::say(HELP).map(|()| ExitCode::SUCCESS);
    }
    let config = Config::load()?;
    if let Target::Model(name) = &request.target {
        config.model_ref(name).map_err(|error| {
            mistyped_command(name)
                .filter(|_| request.task.is_empty())
                .unwrap_or(error)
        })?;
    }
    if !is_one_run && repl::is_possible()? {
        return repl::run(request, &config).await;
    }
    if !matches!(request.target, Target::Call(_)) {
        request.task = piped::complete(request.task)?;
    }
    let store = Store::open()?;
    let caller = Caller::detect(&store)?;
    let spec = RunSpec::new(request, &caller, &config, &store, &std::env::current_dir()?)?;
    let signal = process::stop_signal()?;
    let (run, supervisor) = SupervisorHandle::start(&spec).await?;
    output::note(format!(
        "[relay] run: {run}\n[relay] session: {}",
        spec.session()
    ));
    let mut follower = Follower::new(&store, &caller, run, json).with_supervisor(supervisor);
    if detach {
        follower.detach().await
    } else {
        follower.follow(None, signal).await
    }
}

fn mistyped_command(word: &str) -> Option<UserError> {
    let cli = Cli::command();
    let command = nearest(
        word,
        cli.get_subcommands()
            .filter(|command| !command.is_hide_set())
            .map(clap::Command::get_name),
    )?;
    Some(
        UserError::new(format!("no command or model named `{word}`"))
            .hint(format!("did you mean `relay {command}`?")),
    )
}
