//! `relay explain`

use anyhow::Result;
use serde_json::json;

use super::output;
use crate::config::Config;
use crate::config::off::Off;
use crate::routing::{self, Call, Route, Rule};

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

pub async fn run(args: Args) -> Result<()> {
    let call = Call {
        fork: args.agent_type == "fork",
        subagent_type: args.agent_type,
        model: args.model,
        ..Call::default()
    };
    let cwd = std::env::current_dir()?;
    let mut route = routing::find(&Config::load()?, &call, &cwd)?.route;
    let off = Off::at(&cwd);
    if let Some(off) = &off
        && route.rule != Rule::Off
    {
        route.notes.push(off.error().to_string());
    }
    let problem = route
        .obstacle(&call)
        .await
        .map(|problem| problem.to_string());
    if args.json {
        return output::json(&json!({
            "agent_type": call.subagent_type,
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
    output::say(format!("{}.", route.explain(&call.subagent_type)))?;
    print_details(&route, problem.as_deref())
}

fn print_details(route: &Route, problem: Option<&str>) -> Result<()> {
    if route.chain.names().len() > 1 {
        output::say(format!("  chain: {}", route.chain))?;
    }
    if let Some(tools) = &route.tools {
        output::say(format!("  tools: {}", tools.names().join(", ")))?;
    }
    if route.bare {
        output::say("  context: bare")?;
    }
    if let Some(problem) = problem {
        output::say(format!("  for now it stays native: {problem}"))?;
    }
    for note in &route.notes {
        output::say(format!("  note: {note}"))?;
    }
    Ok(())
}
