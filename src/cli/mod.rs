//! The command line: one file per command.

mod answer;
mod ask;
mod asks;
mod cancel;
mod completions;
mod demo;
mod doctor;
mod explain;
mod flow;
mod follow;
mod gateway;
mod hook;
mod init;
mod install;
mod live_line;
mod logs;
mod mcp;
mod models;
mod off;
mod output;
mod piped;
mod prompt;
mod repl;
mod run;
mod run_args;
mod runs;
mod show;
mod task;
mod tui;
mod usage;
mod visualize;
mod wait;

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};

use self::run_args::RunArgs;
use crate::error::UserError;
use crate::log;

use crate::runs::{Target, supervisor, supervisor_handle};

const BAD_USAGE: u8 = 2;

const USAGE: &str = "\
relay <COMMAND>
       relay <MODEL> <TASK> [OPTIONS]       (see `relay run --help`)
       relay [MODEL] [--resume <SESSION>]   (the shell, at a terminal)";

/// Run Claude Code's subagents on the models you choose
#[derive(Debug, Parser)]
#[command(name = "relay", bin_name = "relay", version, override_usage = USAGE)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, Subcommand, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
enum Command {
    /// Install the plugin in Claude Code, or the MCP server and skill in Codex or Gemini
    Install(install::Args),
    /// Refresh what is installed, from this binary
    Update(install::Args),
    /// Remove what is installed, keeping whatever you wrote
    Uninstall(install::Args),
    /// Add a provider to the config
    Init(init::Args),
    /// Check the installation, the config and each endpoint
    Doctor(doctor::Args),
    /// Show a delegation with and without relay, on scripted models; needs no key
    Demo,
    /// List the configured models and preferences
    Models(models::Args),
    /// Say where an Agent call would go, and by which rule
    Explain(explain::Args),
    /// Keep this repository off every provider but Claude, in all sessions
    Off,
    /// Undo `relay off`; only you can, not a model
    On,
    /// Run a task on a preferred model, or continue a session
    Run(run::Args),
    /// Run a task on a copy of the calling Claude Code session
    Fork(run::Args),
    /// Plan, implement, verify and review a change on a branch of its own
    Flow(flow::Args),
    /// List the latest runs
    Runs(runs::Args),
    /// Show a run with its events and result
    Show(show::Args),
    /// Show why agents went where they did, and what went wrong
    Logs(logs::Args),
    /// Show the requests, tokens and cost of relayed work
    Usage(usage::Args),
    /// Watch tasks, runs, asks, flows and usage
    Visualize(visualize::Args),
    /// Wait for a run, and print its answer
    Wait(wait::Args),
    /// Stop a run
    Cancel(cancel::Args),
    /// Ask the policy, the Answer Runner or a person, and print the answer
    Ask(ask::Args),
    /// List the questions and permission requests that runs are waiting on
    Asks(asks::Args),
    /// Answer an ask, and wait for its run
    Answer(answer::Args),
    /// Keep this project's task board
    Task(task::Args),
    /// Serve relay's tools to an agent CLI
    #[command(subcommand)]
    Mcp(mcp::Command),
    /// The same as `relay mcp serve`
    Serve(mcp::Args),
    /// Serve the configured models as a Messages API on loopback, until stdin closes
    Gateway(gateway::Args),
    /// Print the config's JSON Schema, for an editor
    Schema,
    /// Print a shell's completions
    Completions(completions::Args),
    /// Answer Claude Code's PreToolUse hook
    Hook,
    #[command(name = supervisor_handle::SUPERVISE, hide = true)]
    Supervise,
    #[command(external_subcommand)]
    #[strum(serialize = "run")]
    Model(Vec<String>),
}

impl Command {
    /// The parsed arguments of a command that starts a run. Any other command has none.
    fn run_args(&self) -> Option<Result<RunArgs, UserError>> {
        match self {
            Self::Model(words) => Some(run::on_model(words, Target::Model)),
            Self::Fork(args) => Some(run::on_model(&args.words, |model| Target::Fork {
                model,
                from: None,
            })),
            Self::Run(args) => Some(run_args::parse(Target::Unnamed, &args.words)),
            _ => None,
        }
    }

    /// Whether it may run in the background, where nobody reads its stderr.
    fn may_be_unattended(&self) -> bool {
        matches!(
            self,
            Self::Supervise | Self::Gateway(_) | Self::Mcp(_) | Self::Serve(_) | Self::Flow(_)
        )
    }
}

impl Cli {
    /// Fails unless the arguments, with the program's name first, make a command. It serves to
    /// check the docs.
    pub fn check(args: &[String]) -> Result<()> {
        Self::try_parse_from(spelled_out(args))?
            .command
            .run_args()
            .transpose()?;
        Ok(())
    }
}

/// `relay --resume ...` is short for `relay run --resume ...`.
fn spelled_out(args: impl IntoIterator<Item = impl Into<OsString>>) -> Vec<OsString> {
    let mut args: Vec<OsString> = args.into_iter().map(Into::into).collect();
    let first = args
        .get(1)
        .and_then(|word| word.to_str()?.split('=').next());
    if matches!(first, Some("--resume" | "-r" | "--session-id")) {
        args.insert(1, "run".into());
    }
    args
}

pub fn main() -> ExitCode {
    let command = match read_command() {
        Ok(command) => command,
        // It repeats the arguments, which clap would print as they are.
        Err(error) if error.use_stderr() => {
            output::note(error.render().to_string().trim_end());
            return BAD_USAGE.into();
        }
        Err(help) => help.exit(),
    };
    for name in crate::claude_code::set_by_project() {
        // SAFETY: no other thread has been started.
        #[expect(unsafe_code, reason = "std has no safe way to remove a variable")]
        unsafe {
            std::env::remove_var(name);
        }
    }
    start_log(command.as_ref());
    let may_be_unattended = command.as_ref().is_some_and(Command::may_be_unattended);
    match on_runtime(run(command)) {
        Ok(code) => code,
        // As when the output is piped to `head`.
        Err(error) if error.is::<output::Closed>() => ExitCode::SUCCESS,
        Err(error) => {
            if may_be_unattended {
                tracing::warn!("the command failed: {error:#}");
            }
            output::note(format!("error: {error:#}"));
            ExitCode::FAILURE
        }
    }
}

fn start_log(command: Option<&Command>) {
    // Not an error, which would stop the hook and the gateway too.
    let level = log::level().unwrap_or_else(|problem| {
        output::note(format!("warning: {problem}"));
        log::DEFAULT_LEVEL
    });
    let process = log::Process {
        name: command.map_or("shell", Into::into).to_owned(),
        serves_one_run: matches!(command, Some(Command::Supervise)),
    };
    log::start(process, level);
}

/// The command that the arguments name; `None` if there are none.
fn read_command() -> Result<Option<Command>, clap::Error> {
    match std::env::args_os().nth(1) {
        None => Ok(None),
        // The hook ignores its arguments: clap would refuse an unknown one with exit code 2,
        // which blocks the tool call.
        Some(first) if first == "hook" => Ok(Some(Command::Hook)),
        Some(_) => Ok(Some(
            Cli::try_parse_from(spelled_out(std::env::args_os()))?.command,
        )),
    }
}

fn on_runtime(work: impl Future<Output = Result<ExitCode>>) -> Result<ExitCode> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let outcome = runtime.block_on(work);
    // A read of stdin cannot be cancelled, so it is not waited for.
    runtime.shutdown_background();
    outcome
}

async fn run(command: Option<Command>) -> Result<ExitCode> {
    let command = match command {
        Some(command) => command,
        None if repl::is_possible()? => return run::run(RunArgs::default()).await,
        None => return output::say(Cli::command().render_help()).map(|()| ExitCode::SUCCESS),
    };
    match command {
        Command::Install(args) => install::install(args).await?,
        Command::Update(args) => install::update(args).await?,
        Command::Uninstall(args) => install::uninstall(args).await?,
        Command::Init(args) => init::run(&args).await?,
        Command::Doctor(args) => return doctor::run(&args).await,
        Command::Demo => demo::run().await?,
        Command::Models(args) => models::run(&args)?,
        Command::Explain(args) => explain::run(args).await?,
        Command::Off => off::off().await?,
        Command::On => off::on()?,
        Command::Flow(args) => return flow::run(args).await,
        Command::Runs(args) => runs::run(&args)?,
        Command::Show(args) => show::run(&args)?,
        Command::Logs(args) => logs::run(&args)?,
        Command::Usage(args) => usage::run(&args)?,
        Command::Visualize(args) => visualize::run(args).await?,
        Command::Schema => output::json(&crate::config::Config::json_schema())?,
        Command::Completions(args) => completions::run(&args)?,
        Command::Wait(args) => return wait::run(&args).await,
        Command::Cancel(args) => cancel::run(&args).await?,
        Command::Ask(args) => return Box::pin(ask::run(args)).await,
        Command::Asks(args) => asks::run(&args)?,
        Command::Answer(args) => return answer::run(args).await,
        Command::Task(args) => task::run(args)?,
        Command::Serve(args) => mcp::serve(args).await?,
        Command::Mcp(command) => mcp::run(command).await?,
        Command::Gateway(args) => gateway::run(&args).await?,
        Command::Hook => hook::run().await?,
        Command::Supervise => supervisor::supervise().await?,
        Command::Model(_) | Command::Run(_) | Command::Fork(_) => {
            match command.run_args().expect("these start runs") {
                Ok(args) => return run::run(args).await,
                Err(error) => {
                    output::note(format!("error: {error}"));
                    return Ok(BAD_USAGE.into());
                }
            }
        }
    }
    Ok(ExitCode::SUCCESS)
}
