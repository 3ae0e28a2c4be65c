//! `relay ask`

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::Value;

use super::{output, piped, run_args};
use crate::asks;
use crate::asks::{AskInput, Outcome};
use crate::caller::Caller;
use crate::config::Config;
use crate::store::{AskType, Store};

const NOT_ANSWERED: u8 = 4;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The question, or what is to be approved; `-` reads it from stdin
    prompt: String,
    /// [default: CHOICE with options, APPROVAL with a command, else CLARIFICATION]
    #[arg(long = "type", value_name = "TYPE", ignore_case = true)]
    ask_type: Option<AskType>,
    /// One of the options to choose among
    #[arg(long = "option", short = 'o', value_name = "OPTION")]
    options: Vec<String>,
    /// The shell command to be approved
    #[arg(long)]
    command: Option<String>,
    /// The file to be edited or fetched
    #[arg(long)]
    path: Option<String>,
    /// The Answer Runner's role
    #[arg(long)]
    role: Option<String>,
    /// The role's input
    #[arg(long, value_name = "JSON", value_parser = |text: &str| serde_json::from_str::<Value>(text))]
    input: Option<Value>,
    /// A JSON Schema for the answer, in place of the role's
    #[arg(long, value_name = "FILE")]
    schema: Option<PathBuf>,
    /// The only tools that the runner may use
    #[arg(long, value_delimiter = ',', num_args = 0..=1)]
    tools: Option<Vec<String>>,
    /// A context envelope of your own
    #[arg(long, value_name = "FILE")]
    envelope: Option<PathBuf>,
    /// Its hash, as you have worked it out
    #[arg(long)]
    hash: Option<String>,
    /// How long it waits for an answer [default: `ask_timeout`]
    #[arg(long, value_parser = run_args::duration, value_name = "TIME")]
    timeout: Option<Duration>,
    /// Print JSON, with where the answer came from
    #[arg(long)]
    json: bool,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let query = AskInput {
        prompt: if args.prompt == "-" {
            piped::complete(args.prompt)?
        } else {
            args.prompt
        },
        ask_type: args.ask_type,
        options: Some(args.options),
        command: args.command,
        path: args.path,
        role_id: args.role,
        input: args.input,
        output_schema: args.schema.map(json_file).transpose()?,
        allowed_tools: args.tools,
        timeout_s: args.timeout.map(|it| it.as_secs()),
        context_envelope: args.envelope.map(json_file).transpose()?,
        context_hash: args.hash,
    };
    let store = Store::open()?;
    let run = if let Caller::Worker(run) = Caller::detect(&store)? {
        Some(*run)
    } else {
        None
    };
    let (ask, triage) = asks::pose(
        &store,
        run.as_ref(),
        query,
        &Config::load()?,
        &std::env::current_dir()?,
    )?;
    if let Some(triage) = triage {
        triage.answer_or_pass_on(&ask).await?;
    }
    let mut has_told = false;
    while let waiting = store.ask(&ask.id)?
        && waiting.answer.is_none()
    {
        if waiting.is_up && !std::mem::replace(&mut has_told, true) {
            waiting
                .remark
                .iter()
                .for_each(|remark| output::note(format!("[relay] {remark}")));
            output::note(format!(
                "[relay] waiting; to answer, {}",
                asks::how_to_answer(&waiting)
            ));
        }
        tokio::time::sleep(crate::asks::GLANCE).await;
    }
    let outcome = Outcome::collect(&store, &ask)?;
    match (args.json, outcome.is_answered()) {
        (true, _) => output::json(&outcome)?,
        (_, true) => output::answer(&outcome.answer_text)?,
        (_, false) => output::note(format!("[relay] {}", outcome.answer_text)),
    }
    Ok(if outcome.is_answered() {
        ExitCode::SUCCESS
    } else {
        NOT_ANSWERED.into()
    })
}

fn json_file(path: PathBuf) -> Result<Value> {
    let read = || {
        anyhow::Ok(serde_json::from_str(
            std::fs::read_to_string(&path)?.trim_start_matches('\u{feff}'),
        )?)
    };
    read().with_context(|| format!("cannot read {} as JSON", path.display()))
}
