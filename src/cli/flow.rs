//! `relay flow`

use std::io::{self, BufRead, IsTerminal};
use std::path::Path;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::time::sleep;

use super::live_line::LiveLine;
use super::prompt::{self, Prompter};
use super::{output, piped, run_args};
use crate::caller::Caller;
use crate::config::Config;
use crate::flow::control::{self, Control, Input};
use crate::flow::{Flow, Options, Progress, Report, runner};
use crate::os::process;
use crate::runs::POLL_INTERVAL;
use crate::store::Store;
use crate::text::one_line;
use crate::{asks, git};

#[derive(Debug, clap::Args)]
#[command(args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    /// What is to be done; `-` reads it from stdin
    #[arg(required = true)]
    goal: Option<String>,
    #[command(flatten)]
    options: Options,
    /// The time for one run, before which you are asked what to do [default: 90m]
    #[arg(long, value_parser = run_args::duration, value_name = "TIME")]
    horizon: Option<Duration>,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// Show a flow, by default this project's latest, and its next step
    Status { flow: Option<String> },
    /// Go on with a flow, or follow one that is running
    Continue(Resumption),
    /// End a flow; what was done stays on its branch
    Abort { flow: Option<String> },
    /// List this project's flows
    List,
    #[command(name = runner::DRIVE, hide = true)]
    Drive { flow: String },
}

#[derive(Debug, clap::Args)]
struct Resumption {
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

impl Resumption {
    fn command(&self, flow: &Flow) -> Option<String> {
        self.check
            .as_deref()
            .or(self.allow.then(|| flow.command()))
            .map(|command| command.trim().to_owned())
    }

    fn flow_and_input(&self) -> (Option<&str>, Option<&str>) {
        let is_id = |word: &str| {
            word.strip_prefix("flow-")
                .is_some_and(|rest| rest.bytes().all(|b| b.is_ascii_hexdigit()))
        };
        match &self.words[..] {
            [flow, input] => (Some(flow), Some(input)),
            [word] if is_id(word) => (Some(word), None),
            other => (None, other.first().map(String::as_str)),
        }
    }
}

impl Args {
    /// What the command would do that only the person may decide.
    pub fn needs_person(&self, cwd: &Path) -> Result<Option<String>> {
        let Some(Command::Continue(resumption)) = &self.command else {
            return Ok(None);
        };
        let flow = Flow::load(
            &Store::open()?,
            resumption.flow_and_input().0,
            &git::project_of(cwd),
        )?;
        Ok(resumption
            .command(&flow)
            .map(|command| control::allowing(&flow, &command)))
    }
}

pub async fn run(
    Args {
        command,
        goal,
        options,
        horizon,
        json,
    }: Args,
) -> Result<ExitCode> {
    let (store, config, cwd) = (Store::open()?, Config::load()?, std::env::current_dir()?);
    let caller = Caller::detect(&store)?;
    let (project, host) = (caller.project(&cwd), crate::flow::Host::of(&caller, None));
    let control = Control {
        caller: &caller,
        host,
        config: &config,
        cwd: &cwd,
    };
    let find = |id: Option<&str>| Flow::load(&store, id, &project);
    let text = |word: &str| {
        if word == "-" {
            piped::complete(word.into())
        } else {
            Ok(word.into())
        }
    };
    let (id, told) = match command {
        Some(Command::Drive { flow }) => {
            return runner::drive(&flow).await.map(|()| ExitCode::SUCCESS);
        }
        Some(Command::List) => return list(&store, &project, json).map(|()| ExitCode::SUCCESS),
        Some(Command::Status { flow }) => {
            return show(&store, &find(flow.as_deref())?.id, 0, json).and(Ok(ExitCode::SUCCESS));
        }
        Some(Command::Abort { flow }) => {
            let Flow { id, notes, .. } = find(flow.as_deref())?;
            control.abort(&id).await?;
            return show(&store, &id, notes.len(), json).and(Ok(ExitCode::SUCCESS));
        }
        Some(Command::Continue(resumption)) => {
            let (id, input) = resumption.flow_and_input();
            let flow = find(id)?;
            let allowed = resumption.command(&flow);
            allowed.iter().try_for_each(|command| {
                caller.check_approved(&control::allowing(&flow, command))
            })?;
            let input = Input {
                text: input.map(text).transpose()?,
                allowed,
            };
            if control.resume(&flow.id, input).await? {
                output::note(format!(
                    "[relay] {} is running already, so this only follows it",
                    flow.id
                ));
            }
            (flow.id, flow.notes.len())
        }
        None => (
            control
                .start(&text(&goal.unwrap_or_default())?, &options, horizon)
                .await?,
            0,
        ),
    };
    output::note(format!("[relay] flow: {id}"));
    let told = follow(&store, &control, &id, told, json).await?;
    show(&store, &id, told, json)
}

/// Returns when someone is needed who cannot be prompted. Gives the number of notes that have been shown.
async fn follow(
    store: &Store,
    control: &Control<'_>,
    id: &str,
    mut told: usize,
    json: bool,
) -> Result<usize> {
    let (started, mut live_line, mut prompter) =
        (Instant::now(), LiveLine::new(), Prompter::default());
    let can_prompt = prompt::is_possible(control.caller) && !json;
    let mut signal = std::pin::pin!(process::stop_signal()?);
    loop {
        let (flow, progress) = Flow::look(store, id)?;
        let ask = flow.ask(store)?;
        if flow.notes.len() > told || progress != Progress::Running || ask.is_some() {
            live_line.clear();
        }
        flow.notes
            .iter()
            .skip(told)
            .for_each(|note| output::note(format!("[relay] {note}")));
        told = flow.notes.len();
        if can_prompt && progress == Progress::Waiting && flow.needs_permission() {
            output::note(format!(
                "This would {}\nAllow? [y/N]",
                control::allowing(&flow, flow.command())
            ));
            if agrees(&mut signal).await {
                control
                    .resume(
                        id,
                        Input {
                            text: None,
                            allowed: Some(flow.command().into()),
                        },
                    )
                    .await?;
                continue;
            }
        }
        let is_out_of_time = control
            .caller
            .time_limit()
            .is_some_and(|time_limit| started.elapsed() >= time_limit);
        if progress != Progress::Running || ask.is_some() && !can_prompt || is_out_of_time {
            return Ok(told);
        }
        if let (None, Some(run)) = (&ask, &flow.leg.run) {
            live_line.show(format!(
                "{} · {} · {}",
                flow.stage_name(),
                store.run(run)?.model,
                store.activity(run)?
            ));
        } else if ask.is_none() {
            live_line.show(flow.stage_name());
        }
        tokio::select! {
            () = sleep(POLL_INTERVAL / 2) => {}
            answer = prompter.answer(ask.as_ref()) => {
                let ask = ask.as_ref().expect("there is no answer without an ask");
                asks::answer(store, control.caller, &ask.id, &answer).err().inspect(|error| output::note(error));
            }
            _ = &mut signal => {
                live_line.clear();
                return control.pause(id).await.map(|()| told);
            }
        }
    }
}

async fn agrees(signal: impl Future) -> bool {
    // What was typed before the prompt appeared is no answer to it.
    let _ = rustix::termios::tcflush(io::stdin(), rustix::termios::QueueSelector::IFlush);
    let typed = tokio::task::spawn_blocking(|| io::stdin().lock().lines().next());
    tokio::select! {
        typed = typed => matches!(typed, Ok(Some(Ok(line))) if ["y", "yes"].contains(&&*line.trim().to_lowercase())),
        _ = signal => false,
    }
}

fn show(store: &Store, id: &str, told: usize, json: bool) -> Result<ExitCode> {
    let (flow, progress) = Flow::look(store, id)?;
    let go_on = |input: Option<&str>| {
        format!(
            "run `relay flow continue {id}{}`",
            input.map(|it| format!(" '<{it}>'")).unwrap_or_default()
        )
    };
    let report = Report::of(flow, progress, store, &go_on)?;
    if json {
        output::json(&report)?;
    } else {
        report
            .notes
            .iter()
            .skip(told)
            .for_each(|note| output::note(format!("[relay] {note}")));
        let rows = report.stages.iter().map(|it| {
            let [tokens, cost] = it.usage.map_or_else(
                || ["-".into(), "-".into()],
                |it| [output::count(it.tokens()), output::cost(&it)],
            );
            [
                it.stage.clone(),
                it.model.clone(),
                tokens,
                cost,
                it.outcome.clone(),
            ]
        });
        // A host that is to do a stage has no use for them.
        if !report.stages.is_empty()
            && (report.status != Progress::Waiting || io::stdout().is_terminal())
        {
            output::table(["STAGE", "MODEL", "TOKENS", "COST", "OUTCOME"], rows)?;
            output::say("")?;
        }
        let patch = report
            .patch
            .as_ref()
            .map(|path| format!("patch   {}\n", path.display()))
            .unwrap_or_default();
        let folder = report
            .folder
            .as_ref()
            .map_or_default(|path| format!("folder  {}\n", path.display()));
        output::say(format!(
            "stage   {}\nbranch  {}\n{folder}{patch}\n{}",
            report.stage, report.branch, report.next
        ))?;
    }
    Ok(ExitCode::from(match report.status {
        Progress::Done => 0,
        Progress::Stopped => 1,
        Progress::Waiting => 3,
        Progress::Running => 5,
        Progress::Aborted => 130,
    }))
}

fn list(store: &Store, project: &Path, json: bool) -> Result<()> {
    let flows = store
        .flows(project, 50)?
        .into_iter()
        .map(|flow: Flow| Flow::look(store, &flow.id));
    let flows = flows.collect::<Result<Vec<_>>>()?;
    if json {
        let view = |(flow, progress): &(Flow, Progress)| serde_json::json!({ "flow_id": flow.id, "status": progress, "stage": flow.stage_name(), "goal": flow.goal });
        return output::json(&flows.iter().map(view).collect::<Vec<_>>());
    } else if flows.is_empty() {
        return output::say("No flows in this project. Start one with `relay flow \"<goal>\"`.");
    }
    let row = |(flow, progress): &(Flow, Progress)| {
        [
            flow.id.clone(),
            crate::text::variant_name(progress),
            flow.stage_name(),
            one_line(&flow.goal, 80),
        ]
    };
    output::table(["FLOW", "STATUS", "STAGE", "GOAL"], flows.iter().map(row))
}
