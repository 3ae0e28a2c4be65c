//! `relay explain`

use anyhow::Result;
use serde_json::json;

use super::output;
use crate::config::Config;
use crate::config::off::Off;
use crate::routing::{self, Call, Rule};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The agent type, such as Explore or general-purpose
    agent_type: String,
    /// The Claude model that the call asks for, such as opus
    #[arg(long)]
    model: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(
    Args {
        agent_type,
        model,
        json,
    }: Args,
) -> Result<()> {
    let call = Call {
        fork: agent_type == "fork",
        subagent_type: agent_type.clone(),
        model,
        ..Call::default()
    };
    let cwd = std::env::current_dir()?;
    let mut route = routing::find(&Config::load()?, &call, &cwd)?.route;
    let off = Off::at(&cwd);
    if let Some(off) = off.as_ref().filter(|_| route.rule != Rule::Off) {
        route.notes.push(off.error().to_string());
    }
    let problem = route
        .obstacle(&call)
        .await
        .map(|problem| problem.to_string());
    if json {
        return output::json(&json!({
            "agent_type": agent_type,
            "chain": route.chain.names(),
            "rule": route.rule,
            "reason": route.rule.to_string(),
            "mode": route.mode,
            "tools": route.tools,
            "bare": route.bare,
            "problem": problem,
            "off": off.is_some(),
            "notes": route.notes,
        }));
    }
    output::say(format!("{}.", route.explain(&agent_type)))?;
    let details = [
        (
            "chain",
            (route.chain.names().len() > 1).then(|| route.chain.to_string()),
        ),
        ("tools", route.tools.map(|tools| tools.names().join(", "))),
        ("context", route.bare.then(|| "bare".into())),
        ("for now it stays native", problem),
    ];
    let notes = route.notes.into_iter().map(|note| ("note", Some(note)));
    details
        .into_iter()
        .chain(notes)
        .try_for_each(|(name, value)| {
            value.map_or(Ok(()), |it| output::say(format!("  {name}: {it}")))
        })
}
