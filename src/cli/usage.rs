//! `relay usage`

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, IsTerminal};

use anyhow::Result;
use serde_json::{Value, json};

use super::output;
use crate::caller::Caller;
use crate::config::{Backend, CliModel, Config, NATIVE};
use crate::git;
use crate::os::files;
use crate::store::{Store, UsageRow};
use crate::text::one_line;
use crate::types::Usage;
use crate::types::figures::{bar, tokens};

/// With these, a row fits in 80 columns.
const BAR_WIDTH: u64 = 8;
const NAME_WIDTH: usize = 20;

/// The arguments of `relay usage`.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Show only this table
    #[arg(long, value_enum)]
    by: Option<Group>,
    /// How many days to cover, with today
    #[arg(long, default_value_t = 30, value_parser = clap::value_parser!(u32).range(1..))]
    days: u32,
    /// Count only this project
    #[arg(long)]
    project: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum, strum::Display)]
#[strum(serialize_all = "snake_case")]
enum Group {
    Model,
    Agent,
    Project,
    Day,
}

impl Group {
    /// Days in order, and the others by their tokens.
    fn totals(self, rows: &[UsageRow]) -> Vec<(&str, Usage)> {
        let mut totals = BTreeMap::<&str, Usage>::new();
        for row in rows {
            let name = match self {
                Self::Model => &row.model,
                Self::Agent => &row.agent_type,
                Self::Project => &row.project,
                Self::Day => &row.day,
            };
            *totals.entry(name).or_default() += row.usage;
        }
        let mut totals: Vec<_> = totals.into_iter().collect();
        if self != Self::Day {
            totals.sort_by_key(|(_, usage)| Reverse(usage.tokens()));
        }
        totals
    }
}

pub fn run(args: &Args) -> Result<()> {
    let store = Store::open()?;
    let project = match Caller::detect(&store)? {
        Caller::Worker(run) => Some(run.project.into()),
        _ if args.project => Some(git::project_of(&std::env::current_dir()?)),
        _ => None,
    };
    let rows = store.usage(args.days, project.as_deref())?;
    let total: Usage = rows.iter().map(|row| row.usage).sum();
    let kept_off = kept_off_claude(&rows);
    let groups = args.by.map_or(
        vec![Group::Model, Group::Agent, Group::Project, Group::Day],
        |group| vec![group],
    );
    if args.json {
        let mut report = json!({
            "days": args.days,
            "tokens_kept_off_claude": kept_off.tokens(),
            "total": usage_json(&total),
        });
        for group in groups {
            report[format!("by_{group}")] = totals_json(&group.totals(&rows));
        }
        return output::json(&report);
    }
    let period = if args.days == 1 {
        "today".into()
    } else {
        format!("in the last {} days", args.days)
    };
    if rows.is_empty() {
        return output::say(format!("Nothing was relayed {period}."));
    }
    let tokens = tokens(&kept_off);
    let cost = output::cost(&kept_off);
    output::say(format!(
        "Kept off Claude {period}: {tokens} tokens in {}. Cost: {cost}",
        requests(kept_off.requests)
    ))?;
    for group in groups {
        output::say("")?;
        table(group, &group.totals(&rows))?;
    }
    output::say(format!("\n{}", legend(&total)))
}

/// The usage without what ran on Claude's own login. A model of the user's may have one of its
/// names.
fn kept_off_claude(rows: &[UsageRow]) -> Usage {
    let config = Config::load().ok();
    let is_claudes = |name: &str| {
        let names_claude = name == NATIVE
            || CliModel::named(name).is_some_and(|model| model.backend == Backend::Claude);
        names_claude
            && config
                .as_ref()
                .is_none_or(|config| !config.models.contains_key(name))
    };
    rows.iter()
        .filter(|row| !is_claudes(&row.model))
        .map(|row| row.usage)
        .sum()
}

/// A usage as JSON, with a `cost` that is null unless all of it is known.
fn usage_json(usage: &Usage) -> Value {
    let mut fields = json!(usage);
    fields["cost"] = (usage.unpriced_requests == 0)
        .then(|| usage.known_cost())
        .into();
    fields
}

fn totals_json(totals: &[(&str, Usage)]) -> Value {
    let entry = |(name, usage): &(&str, Usage)| {
        let mut entry = usage_json(usage);
        entry["name"] = (!name.is_empty()).then_some(*name).into();
        entry
    };
    totals.iter().map(entry).collect()
}

fn requests(count: u64) -> String {
    format!("{count} request{}", if count == 1 { "" } else { "s" })
}

fn table(group: Group, totals: &[(&str, Usage)]) -> Result<()> {
    let is_terminal = io::stdout().is_terminal();
    let max_tokens = totals
        .iter()
        .map(|(_, usage)| usage.tokens())
        .max()
        .unwrap_or(0);
    let rows = totals.iter().map(|(name, usage)| {
        let cached = (usage.cache_read_tokens * 100)
            .checked_div(usage.prompt_tokens())
            .unwrap_or(0);
        let chart = if is_terminal {
            bar(usage.tokens(), max_tokens, BAR_WIDTH)
        } else {
            String::new()
        };
        [
            label(name, is_terminal),
            usage.requests.to_string(),
            tokens(usage),
            format!("{cached}%"),
            output::cost(usage),
            usage.fallbacks.to_string(),
            chart,
        ]
    });
    output::table(
        [
            &group.to_string().to_uppercase(),
            "REQUESTS",
            "TOKENS",
            "CACHED",
            "COST",
            "FALLBACKS",
            "",
        ],
        rows,
    )
}

/// On a terminal, a long path keeps its end.
fn label(name: &str, is_terminal: bool) -> String {
    let in_home = files::home()
        .ok()
        .and_then(|home| name.strip_prefix(&format!("{}/", home.display())));
    let name = match in_home {
        Some(rest) => one_line(&format!("~/{rest}"), 4096),
        None => one_line(name, 4096),
    };
    let length = name.chars().count();
    if length == 0 {
        "-".into()
    } else if is_terminal && length > NAME_WIDTH {
        let end: String = name.chars().skip(length - (NAME_WIDTH - 1)).collect();
        format!("…{end}")
    } else {
        name
    }
}

/// Says where each kind of figure in the report comes from.
fn legend(total: &Usage) -> String {
    let Usage {
        estimated_requests,
        unpriced_requests,
        ..
    } = total;
    let counts = match estimated_requests {
        0 => "Tokens are as the providers reported them.".into(),
        _ => format!(
            "Tokens are as reported, except for {} that relay estimated (~).",
            requests(*estimated_requests)
        ),
    };
    let mut lines = vec![counts];
    if total.reported_cost > 0.0 {
        lines.push("A cost with no mark is as the provider reported it.".into());
    }
    if total.estimated_cost > 0.0 {
        lines.push("A cost with ~ is an estimate from the model's `price`.".into());
    }
    if *unpriced_requests > 0 {
        lines.push(format!(
            "? is the unknown cost of {} to a model with no `price`.",
            requests(*unpriced_requests)
        ));
    }
    lines.join("\n")
}
