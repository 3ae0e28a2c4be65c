//! `relay flow`

use std::io::{self, BufRead, IsTerminal};
use std::path::Path;
use std::pin::pin;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use serde::Serialize;
use tokio::time::{Instant, sleep_until};

use super::live_line::LiveLine;
use super::prompt::{self, Prompter};
use super::{output, piped, run_args};
use crate::caller::Caller;
use crate::config::Config;
use crate::flow::control::{self, Control, Input, Resumed};
use crate::flow::{Flow, Host, Options, Progress, Report, Snapshot, StageResult, runner};
use crate::os::process;
use crate::store::Store;
use crate::text::one_line;
use crate::{asks, git};

const MAX_LISTED: u32 = 50;

/// The arguments of `relay flow`.
#[derive(Debug, clap::Args)]
#[command(args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    start: StartArgs,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Debug, clap::Args)]
struct StartArgs {
    /// What is to be done; `-` reads it from stdin
    #[arg(required = true)]
    goal: Option<String>,
    /// The calling session plans and reviews, and another agent implements
    #[arg(long)]
    host: bool,
    /// Who implements: other, auto, claude, codex or a model
    #[arg(long, value_name = "TARGET")]
    relay: Option<String>,
    /// That CLI's id for a model
    #[arg(long, value_name = "ID")]
    relay_model: Option<String>,
    /// The implementer's effort
    #[arg(long, value_name = "EFFORT")]
    relay_effort: Option<String>,
    /// 1 to 3; 2 by default
    #[arg(long, value_name = "COUNT")]
    relay_max_fix_rounds: Option<u32>,
    /// A name for the new branch
    #[arg(long, value_name = "NAME")]
    branch: Option<String>,
    /// The time for one run, before which you are asked what to do [default: 90m]
    #[arg(long, value_parser = run_args::duration, value_name = "TIME")]
    horizon: Option<Duration>,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// Show a flow, by default this project's latest, and its next step
    Status { flow: Option<String> },
    /// Go on with a flow, or follow one that is running
    Continue(ContinueArgs),
    /// End a flow; what was done stays on its branch
    Abort { flow: Option<String> },
    /// List this project's flows
    List,
    #[command(name = runner::SUBCOMMAND, hide = true)]
    Runner { flow: String },
}

#[derive(Debug, clap::Args)]
struct ContinueArgs {
    /// The flow, if not the latest, and then what it waits for; `-` reads that from stdin
    #[arg(num_args = 0..=2, value_names = ["FLOW", "INPUT"])]
    words: Vec<String>,
    /// Let it run its check outside any sandbox
    #[arg(long)]
    allow: bool,
    /// The same, with this command as the check from now on
    #[arg(long, value_name = "COMMAND")]
    check: Option<String>,
}

impl Args {
    /// What the command would do that only the person may decide.
    pub fn needs_person(&self, cwd: &Path) -> Result<Option<String>> {
        let Some(Command::Continue(args)) = &self.command else {
            return Ok(None);
        };
        let (id, _) = args.flow_and_input();
        let flow = Flow::find(&Store::open()?, id, &git::project_of(cwd))?;
        let check = args.allowed_check(&flow);
        Ok(check.map(|command| control::allowing(&flow, &command)))
    }
}

impl ContinueArgs {
    fn allowed_check(&self, flow: &Flow) -> Option<String> {
        match &self.check {
            Some(command) => Some(command.trim().to_owned()),
            None => self.allow.then(|| flow.check_command().to_owned()),
        }
    }

    /// A single word is the flow's id only if it looks like one.
    fn flow_and_input(&self) -> (Option<&str>, Option<&str>) {
        let is_id = |word: &str| {
            word.strip_prefix("flow-")
                .is_some_and(|rest| rest.bytes().all(|byte| byte.is_ascii_hexdigit()))
        };
        match &self.words[..] {
            [flow, input] => (Some(flow), Some(input)),
            [word] if is_id(word) => (Some(word), None),
            words => (None, words.first().map(String::as_str)),
        }
    }
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let mut store = Store::open()?;
    let config = Config::load()?;
    let cwd = std::env::current_dir()?;
    let caller = Caller::detect(&store)?;
    let project = caller.project(&cwd);
    let mut front_end = FrontEnd {
        control: Control {
            store: &mut store,
            config: &config,
            caller: &caller,
            host: Host::of(&caller, None),
            cwd: &cwd,
        },
        project: &project,
        json: args.json,
        notes_shown: 0,
    };
    match args.command {
        None => return front_end.start(args.start).await,
        Some(Command::Continue(args)) => return front_end.resume(&args).await,
        Some(Command::Status { flow }) => front_end.status(flow.as_deref())?,
        Some(Command::Abort { flow }) => front_end.abort(flow.as_deref()).await?,
        Some(Command::List) => list(&store, &project, args.json)?,
        Some(Command::Runner { flow }) => runner::run(&store, &flow).await?,
    }
    Ok(ExitCode::SUCCESS)
}

/// A command that is about one flow.
struct FrontEnd<'a> {
    control: Control<'a>,
    project: &'a Path,
    json: bool,
    /// How many of the flow's notes the user has seen.
    notes_shown: usize,
}

impl FrontEnd<'_> {
    async fn start(&mut self, args: StartArgs) -> Result<ExitCode> {
        let goal = text_of(&args.goal.unwrap_or_default())?;
        let options = Options {
            host: args.host,
            relay: args.relay,
            relay_model: args.relay_model,
            relay_effort: args.relay_effort,
            relay_max_fix_rounds: args.relay_max_fix_rounds,
            branch: args.branch,
        };
        let id = self.control.start(&goal, &options, args.horizon).await?;
        self.follow_and_show(&id).await
    }

    async fn resume(&mut self, args: &ContinueArgs) -> Result<ExitCode> {
        let (id, input) = args.flow_and_input();
        let flow = Flow::find(self.control.store, id, self.project)?;
        self.notes_shown = flow.notes.len();
        let allowed_check = args.allowed_check(&flow);
        if let Some(command) = &allowed_check {
            let action = control::allowing(&flow, command);
            self.control.caller.check_approved(&action)?;
        }
        let input = Input {
            text: input.map(text_of).transpose()?,
            allowed_check,
        };
        let id = &flow.id;
        if self.control.resume(id, input).await? == Resumed::AlreadyRunning {
            output::note(format!(
                "[relay] {id} is running already, so this only follows it"
            ));
        }
        self.follow_and_show(id).await
    }

    fn status(&mut self, id: Option<&str>) -> Result<()> {
        let flow = Flow::find(self.control.store, id, self.project)?;
        self.show(&flow.id)?;
        Ok(())
    }

    async fn abort(&mut self, id: Option<&str>) -> Result<()> {
        let flow = Flow::find(self.control.store, id, self.project)?;
        self.notes_shown = flow.notes.len();
        self.control.abort(&flow.id).await?;
        self.show(&flow.id)?;
        Ok(())
    }

    async fn follow_and_show(&mut self, id: &str) -> Result<ExitCode> {
        output::note(format!("[relay] flow: {id}"));
        self.follow(id).await?;
        Ok(ExitCode::from(match self.show(id)? {
            Progress::Done => 0,
            Progress::Stopped => 1,
            Progress::Waiting => 3,
            Progress::Running => 5,
            Progress::Aborted => 130,
        }))
    }

    /// Returns when the flow is no longer running, when it needs someone who cannot be prompted,
    /// or when the caller's time is up.
    async fn follow(&mut self, id: &str) -> Result<()> {
        let caller = self.control.caller;
        let can_prompt = prompt::is_possible(caller) && !self.json;
        let mut out_of_time = pin!(time_limit_of(caller));
        let mut signal = pin!(process::stop_signal()?);
        let mut live_line = LiveLine::new();
        let mut prompter = Prompter::default();
        loop {
            let snapshot = Snapshot::read(self.control.store, id)?;
            let is_running = snapshot.progress == Progress::Running;
            let ask = snapshot.ask.as_ref();
            if snapshot.flow.notes.len() > self.notes_shown || !is_running || ask.is_some() {
                live_line.clear();
            }
            self.show_new_notes(&snapshot.flow.notes);
            if can_prompt
                && snapshot.waits_for_approval()
                && prompt_for_check(&snapshot.flow, &mut signal).await
            {
                self.control.allow_check(&snapshot.flow).await?;
                continue;
            }
            if !is_running || (ask.is_some() && !can_prompt) {
                return Ok(());
            }
            if ask.is_none() {
                live_line.show(snapshot.activity.clone());
            }
            tokio::select! {
                changed = snapshot.changed(self.control.store) => changed?,
                () = &mut out_of_time => return Ok(()),
                answer = prompter.answer(ask) => {
                    let ask = ask.expect("there is no answer without an ask");
                    if let Err(error) = asks::answer(self.control.store, caller, &ask.id, &answer) {
                        output::note(error);
                    }
                }
                _ = &mut signal => {
                    live_line.clear();
                    return self.control.pause(id).await;
                }
            }
        }
    }

    fn show_new_notes(&mut self, notes: &[String]) {
        for note in notes.iter().skip(self.notes_shown) {
            output::note(format!("[relay] {note}"));
        }
        self.notes_shown = notes.len();
    }

    /// Prints the flow's report, and gives the status in it.
    fn show(&mut self, id: &str) -> Result<Progress> {
        let how_to_continue = |input: Option<&str>| match input {
            Some(input) => format!("run `relay flow continue {id} '<{input}>'`"),
            None => format!("run `relay flow continue {id}`"),
        };
        let (flow, progress) = Flow::look(self.control.store, id)?;
        let report = Report::of(flow, progress, self.control.store, &how_to_continue)?;
        if self.json {
            output::json(&report)?;
        } else {
            self.show_new_notes(&report.notes);
            print_report(&report)?;
        }
        Ok(report.status)
    }
}

/// An argument's text, which is read from stdin if the argument is `-`.
fn text_of(word: &str) -> Result<String> {
    if word == "-" {
        piped::complete(word.into())
    } else {
        Ok(word.into())
    }
}

/// Resolves when the caller can wait no longer, which is never for the person.
fn time_limit_of(caller: &Caller) -> impl Future<Output = ()> {
    let deadline = caller.time_limit().map(|limit| Instant::now() + limit);
    async move {
        match deadline {
            Some(deadline) => sleep_until(deadline).await,
            None => std::future::pending().await,
        }
    }
}

/// Asks the person to allow the flow's check, and gives their answer. A signal counts as no.
async fn prompt_for_check(flow: &Flow, signal: impl Future) -> bool {
    let action = control::allowing(flow, flow.check_command());
    output::note(format!("This would {action}\nAllow? [y/N]"));
    // What was typed before the prompt appeared is no answer to it.
    if let Err(error) =
        rustix::termios::tcflush(io::stdin(), rustix::termios::QueueSelector::IFlush)
    {
        tracing::warn!("What was typed before the prompt cannot be discarded: {error}");
    }
    let reading = tokio::task::spawn_blocking(|| io::stdin().lock().lines().next());
    let typed = tokio::select! {
        typed = reading => typed,
        _ = signal => return false,
    };
    let Ok(Some(Ok(line))) = typed else {
        return false;
    };
    matches!(line.trim().to_lowercase().as_str(), "y" | "yes")
}

fn print_report(report: &Report) -> Result<()> {
    // A host that is to do a stage has no use for the table.
    let is_for_host = report.status == Progress::Waiting && !io::stdout().is_terminal();
    if !report.stages.is_empty() && !is_for_host {
        let rows = report.stages.iter().map(stage_row);
        output::table(["STAGE", "MODEL", "TOKENS", "COST", "OUTCOME"], rows)?;
        output::say("")?;
    }
    let mut lines = vec![
        format!("stage   {}", report.stage),
        format!("branch  {}", report.branch),
    ];
    if let Some(folder) = &report.folder {
        lines.push(format!("folder  {}", folder.display()));
    }
    if let Some(patch) = &report.patch {
        lines.push(format!("patch   {}", patch.display()));
    }
    output::say(format!("{}\n\n{}", lines.join("\n"), report.next))
}

fn stage_row(result: &StageResult) -> [String; 5] {
    let usage = result.usage.as_ref();
    [
        result.stage.clone(),
        result.model.clone(),
        usage.map_or("-".into(), |usage| output::count(usage.tokens())),
        usage.map_or("-".into(), output::cost),
        result.outcome.clone(),
    ]
}

/// A flow in `relay flow list`.
#[derive(Serialize)]
struct Listed {
    flow_id: String,
    status: Progress,
    stage: String,
    goal: String,
}

fn list(store: &Store, project: &Path, json: bool) -> Result<()> {
    let mut listed = Vec::new();
    for Flow { id, .. } in store.flows(project, MAX_LISTED)? {
        let (flow, status) = Flow::look(store, &id)?;
        listed.push(Listed {
            flow_id: id,
            status,
            stage: flow.stage_name(),
            goal: flow.goal,
        });
    }
    if json {
        return output::json(&listed);
    }
    if listed.is_empty() {
        return output::say("No flows in this project. Start one with `relay flow \"<goal>\"`.");
    }
    let rows = listed.into_iter().map(|flow| {
        let goal = one_line(&flow.goal, 80);
        [flow.flow_id, flow.status.to_string(), flow.stage, goal]
    });
    output::table(["FLOW", "STATUS", "STAGE", "GOAL"], rows)
}
