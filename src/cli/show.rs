//! `relay show`

use anyhow::Result;
use serde::Serialize;

use super::output;
use crate::caller::Caller;
use crate::store::{Run, Store, TimedEvent};
use crate::text::{one_line, variant_name};
use crate::types::{Usage, figures};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A run, or a session for its latest run
    run: String,
    /// Print JSON, with the whole task
    #[arg(long)]
    json: bool,
}

/// All that is known of a run.
#[derive(Serialize)]
struct Details {
    #[serde(flatten)]
    run: Run,
    task: String,
    events: Vec<TimedEvent>,
    result: Option<String>,
}

pub fn run(args: &Args) -> Result<()> {
    let store = Store::open()?;
    let run = Caller::detect(&store)?.run(&store, &args.run)?;
    let texts = store.texts(&run.id)?;
    let details = Details {
        events: store.events(&run.id, 0)?,
        run,
        task: texts.task,
        result: texts.result,
    };
    if args.json {
        return output::json(&details);
    }
    let mut lines = field_lines(&details);
    if !details.events.is_empty() {
        lines.push(String::new());
    }
    for timed in &details.events {
        let time = figures::duration(timed.at.since(details.run.started_at));
        lines.push(format!("{time:>8}  {}", timed.event));
    }
    output::say(lines.join("\n"))?;
    if let Some(result) = &details.result {
        output::say("")?;
        output::answer(result)?;
    }
    Ok(())
}

fn field_lines(Details { run, task, .. }: &Details) -> Vec<String> {
    let time = figures::duration(run.duration());
    let started = humantime::format_rfc3339_seconds(run.started_at.0);
    let usage = &run.usage;
    let fields = [
        ("run", Some(run.id.to_string())),
        ("status", Some(format!("{}, after {time}", run.status))),
        ("waiting", run.waiting_for.clone()),
        ("problem", run.problem.clone()),
        (
            "model",
            Some(format!("{} ({})", run.model, variant_name(&run.mode))),
        ),
        ("agent", run.agent_type.clone()),
        ("parent", run.parent.as_ref().map(ToString::to_string)),
        ("session", Some(run.session.to_string())),
        ("project", Some(run.project.clone())),
        ("started", Some(started.to_string())),
        ("requests", Some(usage.requests.to_string())),
        ("tokens", Some(tokens(usage))),
        ("cost", (usage.requests > 0).then(|| figures::cost(usage))),
        ("task", Some(one_line(task, 500))),
    ];
    fields
        .into_iter()
        .filter_map(|(name, value)| Some(format!("{name:<9} {}", value?)))
        .collect()
}

fn tokens(usage: &Usage) -> String {
    let about = if usage.estimated_requests > 0 {
        "about "
    } else {
        ""
    };
    format!(
        "{about}{} in, {} out, {} from the cache, {} to the cache",
        usage.input_tokens, usage.output_tokens, usage.cache_read_tokens, usage.cache_write_tokens
    )
}
