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
use crate::text::{one_line, variant_name};
use crate::types::Usage;
use crate::types::figures::{bar, tokens};

/// With these, a row fits in 80 columns.
const BAR_WIDTH: u64 = 8;
const NAME_WIDTH: usize = 20;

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

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "snake_case")]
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
        let mut totals = Vec::from_iter(totals);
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
        _ => args
            .project
            .then(std::env::current_dir)
            .transpose()?
            .map(|cwd| git::project_of(&cwd)),
    };
    let rows = store.usage(args.days, project.as_deref())?;
    let total: Usage = rows.iter().map(|row| row.usage).sum();
    let kept_off = kept_off_claude(&rows);
    let groups = args.by.map_or(
        vec![Group::Model, Group::Agent, Group::Project, Group::Day],
        |group| vec![group],
    );
    if args.json {
        let mut report = json!({ "days": args.days, "tokens_kept_off_claude": kept_off.tokens(), "total": view(&total) });
        for group in groups {
            let entries = group.totals(&rows).into_iter().map(|(name, usage)| {
                let mut entry = view(&usage);
                entry["name"] = Some(name).filter(|name| !name.is_empty()).into();
                entry
            });
            report[format!("by_{}", variant_name(&group))] = entries.collect();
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
    let (tokens, cost) = (tokens(&kept_off), output::cost(&kept_off));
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

/// Without what ran on Claude's own login. A model of the user's may have one of its names.
fn kept_off_claude(rows: &[UsageRow]) -> Usage {
    let config = Config::load().ok();
    let is_claudes = |name: &str| {
        let is_login = name == NATIVE
            || CliModel::named(name).is_some_and(|login| login.backend == Backend::Claude);
        is_login
            && config
                .as_ref()
                .is_none_or(|config| !config.models.contains_key(name))
    };
    rows.iter()
        .filter(|row| !is_claudes(&row.model))
        .map(|row| row.usage)
        .sum()
}

/// With `cost`, which is null unless all of it is known.
fn view(usage: &Usage) -> Value {
    let mut view = json!(usage);
    view["cost"] = (usage.unpriced_requests == 0)
        .then(|| usage.known_cost())
        .into();
    view
}

fn requests(count: u64) -> String {
    format!("{count} request{}", if count == 1 { "" } else { "s" })
}

fn table(group: Group, totals: &[(&str, Usage)]) -> Result<()> {
    let most = totals
        .iter()
        .map(|(_, usage)| usage.tokens())
        .max()
        .filter(|_| io::stdout().is_terminal());
    let rows = totals.iter().map(|(name, usage)| {
        let cached = (usage.cache_read_tokens * 100)
            .checked_div(usage.prompt_tokens())
            .unwrap_or(0);
        let chart = most
            .map(|most| bar(usage.tokens(), most, BAR_WIDTH))
            .unwrap_or_default();
        let [requests, fallbacks] =
            [usage.requests, usage.fallbacks].map(|count| count.to_string());
        [
            label(name, most.is_some()),
            requests,
            tokens(usage),
            format!("{cached}%"),
            output::cost(usage),
            fallbacks,
            chart,
        ]
    });
    output::table(
        [
            &variant_name(&group).to_uppercase(),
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
    let home = files::home()
        .map(|home| format!("{}/", home.display()))
        .unwrap_or_else(|_| "~/".into());
    let name = one_line(
        &name
            .strip_prefix(&home)
            .map_or_else(|| name.to_owned(), |rest| format!("~/{rest}")),
        4096,
    );
    match name.char_indices().rev().nth(NAME_WIDTH - 2) {
        _ if name.is_empty() => "-".into(),
        Some((start, _)) if is_terminal && name.chars().count() > NAME_WIDTH => {
            format!("…{}", &name[start..])
        }
        _ => name,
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
    let lines = [
        Some(counts),
        (total.reported_cost > 0.0)
            .then(|| "A cost with no mark is as the provider reported it.".into()),
        (total.estimated_cost > 0.0)
            .then(|| "A cost with ~ is an estimate from the model's `price`.".into()),
        (*unpriced_requests > 0).then(|| {
            format!(
                "? is the unknown cost of {} to a model with no `price`.",
                requests(*unpriced_requests)
            )
        }),
    ];
    lines.into_iter().flatten().collect::<Vec<_>>().join("\n")
}
