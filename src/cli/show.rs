//! `relay show`

use anyhow::Result;
use serde_json::json;

use super::output;
use crate::caller::Caller;
use crate::store::{Store, Texts};
use crate::text::{one_line, variant_name};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A run, or a session for its latest run
    run: String,
    /// Print JSON, with the whole task
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> Result<()> {
    let store = Store::open()?;
    let run = Caller::detect(&store)?.run(&store, &args.run)?;
    let (Texts { task, result }, events) = (store.texts(&run.id)?, store.events(&run.id, 0)?);
    if args.json {
        let mut view = serde_json::to_value(&run)?;
        (view["task"], view["events"], view["result"]) =
            (json!(task), json!(events), json!(result));
        return output::json(&view);
    }
    let usage = run.usage;
    let fields = [
        ("run", Some(run.id.to_string())),
        (
            "status",
            Some(format!(
                "{}, after {}",
                run.status,
                output::duration(run.duration())
            )),
        ),
        ("problem", run.problem),
        (
            "model",
            Some(format!("{} ({})", run.model, variant_name(&run.mode))),
        ),
        ("agent", run.agent_type),
        ("parent", run.parent.map(|id| id.to_string())),
        ("session", Some(run.session.to_string())),
        ("project", Some(run.project)),
        (
            "started",
            Some(humantime::format_rfc3339_seconds(run.started_at.0).to_string()),
        ),
        ("requests", Some(usage.requests.to_string())),
        (
            "tokens",
            Some(format!(
                "{}{} in, {} out, {} from the cache, {} to the cache",
                if usage.estimated_requests > 0 {
                    "about "
                } else {
                    ""
                },
                usage.input_tokens,
                usage.output_tokens,
                usage.cache_read_tokens,
                usage.cache_write_tokens
            )),
        ),
        ("cost", (usage.requests > 0).then(|| output::cost(&usage))),
        ("task", Some(one_line(&task, 500))),
    ];
    let mut lines: Vec<_> = fields
        .into_iter()
        .filter_map(|(name, value)| Some(format!("{name:<9} {}", value?)))
        .collect();
    lines.extend((!events.is_empty()).then(String::new));
    lines.extend(events.iter().map(|it| {
        format!(
            "{:>8}  {}",
            output::duration(it.at.since(run.started_at)),
            it.event
        )
    }));
    output::say(lines.join("\n"))?;
    if let Some(result) = result {
        output::say("")?;
        output::answer(&result)?;
    }
    Ok(())
}
