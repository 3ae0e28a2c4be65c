//! The words of the pane and the status line. Claude Code fits them to the screen.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use anyhow::Result;
use serde::Serialize;

use crate::config::Config;
use crate::store::{Run, RunEvent, Status, Store, UsageRow};
use crate::text::one_line;
use crate::types::Usage;
use crate::types::figures::{cost, count, duration};

const MAX_ENDED: usize = 5;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Line {
    text: String,
    tone: Tone,
    is_indented: bool,
}

#[derive(Debug, Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Tone {
    Plain,
    Heading,
    Dim,
    Good,
    Warning,
    Bad,
}

impl Line {
    /// The only way to make one, so no line holds a control character.
    pub fn new(tone: Tone, text: impl AsRef<str>) -> Self {
        Self {
            text: one_line(text.as_ref(), 400),
            tone,
            is_indented: false,
        }
    }

    pub fn blank() -> Self {
        Self::new(Tone::Plain, "")
    }

    fn detail(tone: Tone, text: impl AsRef<str>) -> Self {
        Self {
            is_indented: true,
            ..Self::new(tone, text)
        }
    }
}

pub fn heading(config: Result<&Config, impl Display>, is_off: bool) -> Line {
    match config {
        _ if is_off => Line::new(Tone::Warning, "Relaying is off: new agents run on Claude."),
        Err(problem) => Line::new(Tone::Bad, format!("Nothing is relayed: {problem:#}")),
        Ok(config) if config.source().text.is_empty() => Line::new(
            Tone::Warning,
            "Nothing is relayed: there is no config. Run `relay init` in a shell.",
        ),
        Ok(_) => Line::new(Tone::Good, "Relaying is on."),
    }
}

/// Usage comes first, where no number of runs can push it out of sight.
pub fn body(store: &Store, live: &[Run], ended: &[Run]) -> Result<Vec<Line>> {
    let mut lines = today(&store.usage(1, None)?);
    lines.extend([
        Line::blank(),
        Line::new(Tone::Heading, "Runs of this session"),
    ]);
    for run in live.iter().chain(ended.iter().take(MAX_ENDED)) {
        lines.extend(describe(store, run)?);
    }
    if live.is_empty() && ended.is_empty() {
        lines.push(Line::new(
            Tone::Dim,
            "None yet. Ask Claude to use a subagent, such as Explore.",
        ));
    } else if ended.len() > MAX_ENDED {
        lines.push(Line::new(Tone::Dim, "`relay runs` lists the earlier ones."));
    }
    Ok(lines)
}

/// The runs that have not ended, in a line.
pub fn summary(live: &[Run]) -> Option<String> {
    let who = match live {
        [] => return None,
        [run] => agent(run),
        _ => plural(live.len() as u64, "agent"),
    };
    let models = Vec::from_iter(
        live.iter()
            .map(|run| run.model.as_str())
            .collect::<BTreeSet<_>>(),
    )
    .join(", ");
    let waiting = match live
        .iter()
        .filter(|run| run.status == Status::Waiting)
        .count()
    {
        0 => String::new(),
        some => format!(" · {some} waiting"),
    };
    let time = duration(live.iter().map(Run::duration).max()?);
    let used = spent(&live.iter().map(|run| run.usage).sum());
    Some(one_line(
        &format!("{who} on {models}{waiting} · {time}{used}"),
        200,
    ))
}

pub fn agent(run: &Run) -> String {
    one_line(run.agent_type.as_deref().unwrap_or("a worker"), 40)
}

fn today(rows: &[UsageRow]) -> Vec<Line> {
    let mut by_model = BTreeMap::<&str, Usage>::new();
    rows.iter()
        .for_each(|row| *by_model.entry(&row.model).or_default() += row.usage);
    let mut by_model = Vec::from_iter(by_model);
    by_model.sort_by_key(|(_, usage)| Reverse(usage.tokens()));
    let mut lines = vec![Line::new(Tone::Heading, "Usage today, in all sessions")];
    lines.extend(by_model.iter().map(|(model, usage)| {
        let fallbacks =
            (usage.fallbacks > 0).then(|| format!(" · {}", plural(usage.fallbacks, "fallback")));
        let requests = plural(usage.requests, "request");
        Line::new(
            Tone::Plain,
            format!(
                "{model}: {requests}{}{}",
                spent(usage),
                fallbacks.unwrap_or_default()
            ),
        )
    }));
    lines.extend(rows.is_empty().then(|| Line::new(Tone::Dim, "None yet.")));
    lines
}

fn describe(store: &Store, run: &Run) -> Result<Vec<Line>> {
    let (mark, tone) = match run.status {
        Status::Running => ('●', Tone::Plain),
        Status::Waiting => ('?', Tone::Warning),
        Status::Completed => ('✓', Tone::Good),
        Status::Incomplete | Status::Cancelled => ('!', Tone::Warning),
        Status::Failed | Status::TimedOut | Status::Interrupted => ('✗', Tone::Bad),
    };
    let Run {
        id,
        status,
        model,
        title,
        ..
    } = run;
    let (time, used) = (duration(run.duration()), spent(&run.usage));
    let mut lines = vec![
        Line::new(tone, format!("{mark} {} on {model}: {title}", agent(run))),
        Line::detail(Tone::Dim, format!("{status} · {time}{used} · {id}")),
    ];
    if run.usage.fallbacks > 0 {
        let events = store
            .events(id, 0)?
            .into_iter()
            .map(|stamped| stamped.event);
        let fallbacks = events.filter(|event| matches!(event, RunEvent::FellBack { .. }));
        lines.extend(fallbacks.map(|event| Line::detail(Tone::Warning, event.to_string())));
    }
    lines.extend(match run.status {
        Status::Running => Some(Line::detail(Tone::Dim, one_line(&store.activity(id)?, 80))),
        Status::Waiting => Some(Line::detail(
            Tone::Warning,
            "`relay asks` shows what it waits for",
        )),
        _ => run
            .problem
            .as_ref()
            .map(|problem| Line::detail(tone, one_line(problem, 160))),
    });
    Ok(lines)
}

/// To follow other words. What is not known is left out.
fn spent(usage: &Usage) -> String {
    if usage.tokens() == 0 {
        return String::new();
    }
    let about = if usage.estimated_requests > 0 {
        "~"
    } else {
        ""
    };
    let price = if usage.unpriced_requests < usage.requests {
        format!(" · {}", cost(usage))
    } else {
        String::new()
    };
    format!(" · {about}{} tokens{price}", count(usage.tokens()))
}

fn plural(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
