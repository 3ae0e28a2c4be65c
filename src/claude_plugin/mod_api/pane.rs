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
const SEPARATOR: &str = " · ";

/// A line of the pane.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Line {
    text: String,
    tone: Tone,
    is_indented: bool,
}

/// The style of a line.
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
    /// Every line is made here, so that none holds a control character.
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

/// The pane's first line, which says whether agents are relayed.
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

/// The rest of the pane. Usage comes first, where no number of runs can push it out of sight.
pub fn body(store: &Store, live: &[Run], ended: &[Run]) -> Result<Vec<Line>> {
    let mut lines = usage_today(&store.usage(1, None)?);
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
        [run] => agent_name(run),
        _ => plural(live.len() as u64, "agent"),
    };
    let models: BTreeSet<_> = live.iter().map(|run| run.model.as_str()).collect();
    let mut parts = vec![format!("{who} on {}", Vec::from_iter(models).join(", "))];
    let reasons: Vec<_> = live.iter().map(wait_reason).collect();
    parts.extend(waiting(&reasons));
    parts.push(duration(live.iter().map(Run::duration).max()?));
    parts.extend(spent(&live.iter().map(|run| run.usage).sum()));
    Some(one_line(&parts.join(SEPARATOR), 200))
}

pub fn agent_name(run: &Run) -> String {
    one_line(run.agent_type.as_deref().unwrap_or("a worker"), 40)
}

/// What a live run is waiting for, in words that follow "waiting".
fn wait_reason(run: &Run) -> Option<&str> {
    if run.status == Status::Waiting {
        return Some("for an answer");
    }
    run.waiting_for.as_deref()
}

/// Says how many runs wait and for what, given each live run's reason.
fn waiting(reasons: &[Option<&str>]) -> Option<String> {
    let given: Vec<_> = reasons.iter().flatten().collect();
    let first = given.first()?;
    let number = given.len();
    Some(if reasons.len() == 1 {
        format!("waiting {first}")
    } else if given.iter().all(|reason| reason == first) {
        format!("{number} waiting {first}")
    } else {
        format!("{number} waiting, one {first}")
    })
}

fn usage_today(rows: &[UsageRow]) -> Vec<Line> {
    let mut by_model = BTreeMap::<&str, Usage>::new();
    for row in rows {
        *by_model.entry(&row.model).or_default() += row.usage;
    }
    let mut by_model = Vec::from_iter(by_model);
    by_model.sort_by_key(|(_, usage)| Reverse(usage.tokens()));

    let mut lines = vec![Line::new(Tone::Heading, "Usage today, in all sessions")];
    for (model, usage) in by_model {
        let mut parts = vec![format!("{model}: {}", plural(usage.requests, "request"))];
        parts.extend(spent(&usage));
        if usage.fallbacks > 0 {
            parts.push(plural(usage.fallbacks, "fallback"));
        }
        lines.push(Line::new(Tone::Plain, parts.join(SEPARATOR)));
    }
    if rows.is_empty() {
        lines.push(Line::new(Tone::Dim, "None yet."));
    }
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
    let title = format!("{mark} {} on {}: {}", agent_name(run), run.model, run.title);
    let mut facts = vec![run.status.to_string(), duration(run.duration())];
    facts.extend(spent(&run.usage));
    facts.push(run.id.to_string());
    let mut lines = vec![
        Line::new(tone, title),
        Line::detail(Tone::Dim, facts.join(SEPARATOR)),
    ];
    if run.usage.fallbacks > 0 {
        for timed in store.events(&run.id, 0)? {
            if matches!(timed.event, RunEvent::FellBack { .. }) {
                lines.push(Line::detail(Tone::Warning, timed.event.to_string()));
            }
        }
    }
    lines.extend(last_line(store, run, tone)?);
    Ok(lines)
}

/// What a run is doing, or why it did not complete.
fn last_line(store: &Store, run: &Run, tone: Tone) -> Result<Option<Line>> {
    let line = match run.status {
        Status::Running if let Some(reason) = &run.waiting_for => {
            Line::detail(Tone::Warning, one_line(&format!("waiting {reason}"), 160))
        }
        Status::Running => Line::detail(Tone::Dim, one_line(&store.activity(&run.id)?, 80)),
        Status::Waiting => Line::detail(Tone::Warning, "`relay asks` shows what it waits for"),
        _ if let Some(problem) = &run.problem => Line::detail(tone, one_line(problem, 160)),
        _ => return Ok(None),
    };
    Ok(Some(line))
}

/// The tokens and their cost, as far as those are known.
fn spent(usage: &Usage) -> Vec<String> {
    if usage.tokens() == 0 {
        return Vec::new();
    }
    let about = if usage.estimated_requests > 0 {
        "~"
    } else {
        ""
    };
    let mut parts = vec![format!("{about}{} tokens", count(usage.tokens()))];
    if usage.unpriced_requests < usage.requests {
        parts.push(cost(usage));
    }
    parts
}

fn plural(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_status_entry_says_how_many_runs_wait_and_for_what() {
        let retry = Some("for a retry");
        let queue = Some("for a place");
        for (reasons, expected) in [
            (vec![None, None], None),
            (vec![retry], Some("waiting for a retry")),
            (vec![None, retry], Some("1 waiting for a retry")),
            (vec![queue, queue], Some("2 waiting for a place")),
            (vec![retry, None, queue], Some("2 waiting, one for a retry")),
        ] {
            assert_eq!(waiting(&reasons).as_deref(), expected);
        }
    }
}
