//! `relay ask`

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::builder::PossibleValue;
use serde_json::Value;
use strum::VariantArray;

use super::{output, piped, run_args};
use crate::asks::{self, AskInput, AskState, Created, Outcome};
use crate::caller::Caller;
use crate::config::Config;
use crate::store::{Ask, AskType, Store};
use crate::types::AskId;

/// The exit code for an ask that was denied or has expired.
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
    #[arg(long, value_name = "JSON", value_parser = parse_json)]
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
    let as_json = args.json;
    let input = args.into_input()?;
    let store = Store::open()?;
    let caller = Caller::detect(&store)?;
    let run = match &caller {
        Caller::Worker(run) => Some(&**run),
        _ => None,
    };
    let config = Config::load()?;
    let cwd = std::env::current_dir()?;
    let Created { ask, triage } = asks::create(&store, run, &input, &config, &cwd)?;
    if let Some(triage) = triage {
        triage.answer_or_pass_on_with(&ask, &config).await?;
    }
    wait_for_answer(&store, &ask.id).await?;

    let outcome = Outcome::collect(&store, &ask)?;
    if as_json {
        output::json(&outcome)?;
    } else if outcome.is_answered() {
        output::answer(&outcome.answer_text)?;
    } else {
        output::note(format!("[relay] {}", outcome.answer_text));
    }
    if outcome.is_answered() {
        Ok(ExitCode::SUCCESS)
    } else {
        Ok(NOT_ANSWERED.into())
    }
}

impl Args {
    fn into_input(self) -> Result<AskInput> {
        let prompt = if self.prompt == "-" {
            piped::complete(self.prompt)?
        } else {
            self.prompt
        };
        Ok(AskInput {
            prompt,
            ask_type: self.ask_type,
            options: Some(self.options),
            command: self.command,
            path: self.path,
            role_id: self.role,
            input: self.input,
            output_schema: self.schema.as_deref().map(read_json).transpose()?,
            allowed_tools: self.tools,
            timeout_s: self.timeout.map(|timeout| timeout.as_secs()),
            context_envelope: self.envelope.as_deref().map(read_json).transpose()?,
            context_hash: self.hash,
        })
    }
}

/// Says once how to answer the ask, if it comes to the caller.
async fn wait_for_answer(store: &Store, id: &AskId) -> Result<()> {
    let mut is_announced = false;
    let settled = store.wait_until(|store| {
        let ask = store.load_ask(id)?;
        let state = AskState::of(&ask);
        if state == AskState::WithCaller && !is_announced {
            announce(&ask);
            is_announced = true;
        }
        Ok(state.is_settled().then_some(()))
    });
    settled.await
}

fn announce(ask: &Ask) {
    if let Some(remark) = &ask.remark {
        output::note(format!("[relay] {remark}"));
    }
    output::note(format!("[relay] {}", asks::while_waiting(ask)));
}

fn parse_json(text: &str) -> serde_json::Result<Value> {
    serde_json::from_str(text)
}

fn read_json(path: &Path) -> Result<Value> {
    let failure = || format!("cannot read {} as JSON", path.display());
    let text = std::fs::read_to_string(path).with_context(failure)?;
    parse_json(text.trim_start_matches('\u{feff}')).with_context(failure)
}

impl clap::ValueEnum for AskType {
    fn value_variants<'a>() -> &'a [Self] {
        Self::VARIANTS
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(PossibleValue::new(<&str>::from(self)))
    }
}
