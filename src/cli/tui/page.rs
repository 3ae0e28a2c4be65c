//! A text that fills the screen and scrolls, and that knows how much of it has been shown.

use std::ops::Range;
use std::time::Instant;

use anyhow::Result;

use super::fit;
use super::snapshot::Source;
use crate::flow::{Flow, Report};
use crate::store::Ask;
use crate::tasks::{Lookup, name_some};
use crate::types::RunId;
use crate::types::figures::{duration, tokens};

/// The item that a page shows.
pub enum Topic {
    Run(RunId),
    /// An ask, with the replies so far and the one that is being typed.
    Ask {
        ask: Box<Ask>,
        replies: Vec<String>,
        typed: String,
    },
    Task(String),
    Flow(String),
}

impl Topic {
    pub fn text(&self, source: &Source) -> Result<String> {
        match self {
            Self::Ask { ask, .. } => Ok(format!("{} is waiting for {}", ask.asker(), ask.subject)),
            Self::Run(id) => run_text(source, id),
            Self::Task(id) => task_text(source, id),
            Self::Flow(id) => flow_text(source, id),
        }
    }
}

fn run_text(Source { store, caller, .. }: &Source, id: &RunId) -> Result<String> {
    let run = caller.run(store, id)?;
    let tokens = tokens(&run.usage);
    let mut lines = vec![
        run.title,
        format!("{id} on {}: {}, {tokens} tokens\n", run.model, run.status),
    ];
    for entry in store.events(&run.id, 0)? {
        let elapsed = duration(entry.at.since(run.started_at));
        lines.push(format!("{elapsed:>7}  {}", entry.event));
    }
    for text in [run.problem, store.texts(&run.id)?.result]
        .into_iter()
        .flatten()
    {
        lines.push(format!("\n{text}"));
    }
    Ok(lines.join("\n"))
}

fn task_text(source: &Source, id: &str) -> Result<String> {
    let details = source.board()?.get(Lookup {
        task_id: id.parse()?,
    })?;
    let task = details.task;
    let mut lines = vec![task.title, format!("{id}: {}", task.status)];
    lines.extend(task.cause.map(|cause| format!("cause: {cause}")));
    lines.extend(task.agent_id.map(|agent| format!("agent: {agent}")));
    if !task.depends_on.is_empty() {
        lines.push(format!("depends on: {}", name_some(&task.depends_on)));
    }
    lines.push(format!("\n{}", details.description));
    for criterion in details.acceptance_criteria {
        lines.push(format!("- {criterion}"));
    }
    Ok(lines.join("\n"))
}

fn flow_text(Source { store, .. }: &Source, id: &str) -> Result<String> {
    let (flow, progress) = Flow::look(store, id)?;
    let how_to_continue = |input: Option<&str>| {
        let input = input.map_or_default(|input| format!(" with {input}"));
        format!("run `relay flow continue {id}`{input}")
    };
    let goal = flow.goal.clone();
    let report = Report::of(flow, progress, store, &how_to_continue)?;
    Ok(format!(
        "{goal}\n{id} on the branch {}: {}\n\n{}",
        report.branch, report.stage, report.next
    ))
}

/// A scrolling text, with the part of it that has been on the screen.
#[derive(Default)]
pub struct Page {
    text: String,
    /// The text's lines, at `width`.
    lines: Vec<Range<usize>>,
    width: usize,
    height: usize,
    top: usize,
    /// All of the text before this byte has been on the screen.
    shown: usize,
    /// When the last of it was.
    pub shown_whole_at: Option<Instant>,
}

impl Page {
    /// If the old text's end was in sight, the new one's will be.
    pub fn set_text(&mut self, text: &str) {
        let text = fit::visible(text);
        if text != self.text {
            let is_at_end =
                self.height > 0 && self.top.saturating_add(self.height) >= self.lines.len();
            *self = Self {
                text,
                top: if is_at_end { usize::MAX } else { self.top },
                ..Self::default()
            };
        }
    }

    pub fn scroll(&mut self, lines: isize) {
        self.top = self.top.saturating_add_signed(lines);
    }

    pub fn has_more_below(&self) -> bool {
        self.top + self.height < self.lines.len()
    }

    /// The lines to put on a screen of this size, which count as shown from now on.
    pub fn show(&mut self, width: usize, height: usize) -> impl Iterator<Item = &str> {
        if width != self.width {
            self.lines = fit::wrap(&self.text, width);
        }
        self.width = width;
        // A wide character needs two columns.
        self.height = if width < 2 {
            0
        } else {
            height.min(self.lines.len())
        };
        self.top = self.top.min(self.lines.len() - self.height);
        let lines = &self.lines[self.top..][..self.height];
        if let (Some(first), Some(last)) = (lines.first(), lines.last())
            && first.start <= self.shown
        {
            let next = self.lines.get(self.top + self.height);
            self.shown = self.shown.max(next.map_or(last.end, |line| line.start));
            if next.is_none() {
                self.shown_whole_at.get_or_insert_with(Instant::now);
            }
        }
        lines.iter().map(|line| &self.text[line.clone()])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_text_has_been_shown_only_if_no_part_was_skipped() {
        let mut page = Page::default();
        page.set_text("aaaabbbbccccdddd\neeee");
        // The scroll, the screen's size, and then what is on it.
        for (scroll, width, height, text, is_whole) in [
            (0, 4, 2, "aaaabbbb", false),
            (isize::MAX, 4, 2, "ddddeeee", false),
            (-1, 4, 0, "", false),
            (0, 1, 50, "", false),
            (0, 6, 2, "ddddeeee", false),
            (-1, 6, 2, "bbccccdddd", false),
            (1, 6, 2, "ddddeeee", true),
        ] {
            page.scroll(scroll);
            assert_eq!(page.show(width, height).collect::<String>(), text);
            assert_eq!(page.shown_whole_at.is_some(), is_whole);
        }
    }
}
