//! A snapshot as tables, which the screen shares with the plain text.

use std::ops::Range;

use ratatui::style::{Color, Stylize};
use ratatui::text::{Line, Span};

use super::fit;
use super::snapshot::{FlowEntry, RunEntry, Snapshot, TaskEntry, UsageEntry};
use crate::flow::Progress;
use crate::store::{Ask, Status, Time};
use crate::tasks::{TaskStatus, name_some};
use crate::text::one_line;
use crate::types::Usage;
use crate::types::figures::{bar, cost, duration, tokens};

pub const WHEN_EMPTY: &str = "\
No runs, open tasks or flows here yet.

  relay init                    add a provider, for Claude Code's subagents
  relay <model> \"<task>\"        start a run
  relay task create \"<title>\"   add a task
  relay flow \"<goal>\"           plan, implement and review a change";

const BAR_WIDTH: u64 = 16;
const MAX_CELL_CHARS: usize = 160;
/// Further down, the tree is indented no more, so that there is room for the titles.
const MAX_INDENT: usize = 8;

/// One of the dashboard's tables.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Section {
    Asks,
    Runs,
    Tasks,
    Flows,
    Usage,
}

impl Section {
    /// The sections that have rows.
    pub fn all(snapshot: &Snapshot) -> Vec<Self> {
        [
            Self::Asks,
            Self::Runs,
            Self::Tasks,
            Self::Flows,
            Self::Usage,
        ]
        .into_iter()
        .filter(|section| section.len(snapshot) > 0)
        .collect()
    }

    pub fn len(self, snapshot: &Snapshot) -> usize {
        match self {
            Self::Asks => snapshot.asks.len(),
            Self::Runs => snapshot.runs.len(),
            Self::Tasks => snapshot.tasks.len(),
            Self::Flows => snapshot.flows.len(),
            Self::Usage => snapshot.usage.len(),
        }
    }

    pub fn id(self, snapshot: &Snapshot, row: usize) -> Option<String> {
        Some(match self {
            Self::Asks => snapshot.asks.get(row)?.id.to_string(),
            Self::Runs => snapshot.runs.get(row)?.run.id.to_string(),
            Self::Tasks => snapshot.tasks.get(row)?.task.task_id.to_string(),
            Self::Flows => snapshot.flows.get(row)?.flow_id.clone(),
            Self::Usage => snapshot.usage.get(row)?.model.clone(),
        })
    }

    pub fn title(self, snapshot: &Snapshot) -> String {
        match self {
            Self::Asks => format!("Asks: {} waiting", snapshot.asks.len()),
            Self::Runs => format!(
                "Runs: {} live",
                snapshot
                    .runs
                    .iter()
                    .filter(|entry| !entry.run.status.has_ended())
                    .count()
            ),
            Self::Tasks => format!("Tasks: {} open", snapshot.tasks.len()),
            Self::Flows => format!("Flows: {} open", snapshot.flows.len()),
            Self::Usage => {
                let total: Usage = snapshot.usage.iter().map(|entry| entry.usage).sum();
                format!("Today: {} tokens, cost {}", tokens(&total), cost(&total))
            }
        }
    }

    /// The heading, and then these rows.
    pub fn lines(
        self,
        snapshot: &Snapshot,
        rows: Range<usize>,
        width: usize,
    ) -> Vec<Line<'static>> {
        // With the columns that a narrow screen gives up, in that order.
        let (heading, spare): (&[_], &[_]) = match self {
            Self::Asks => (&["ASK", "RUN", "EXPIRES", "WAITS FOR"], &[2, 1]),
            Self::Runs => (
                &["RUN", "STATUS", "MODEL", "TIME", "TOKENS", "TASK", "DOING"],
                &[4, 2, 3, 6, 0],
            ),
            Self::Tasks => (
                &["TASK", "STATUS", "TITLE", "AGENT", "DEPENDS ON", "CAUSE"],
                &[3, 4, 5],
            ),
            Self::Flows => (&["FLOW", "STAGE", "STATUS", "GOAL"], &[0]),
            Self::Usage => (&["MODEL", "REQUESTS", "TOKENS", "COST", ""], &[1, 3, 4]),
        };
        let cells = |row: usize| match self {
            Self::Asks => ask(&snapshot.asks[row]),
            Self::Runs => run(&snapshot.runs[row]),
            Self::Tasks => task(&snapshot.tasks[row]),
            Self::Flows => flow(&snapshot.flows[row]),
            Self::Usage => usage(&snapshot.usage[row], snapshot.usage[0].usage.tokens()),
        };
        let heading = heading.iter().map(|name| name.dim()).collect();
        fit::table(
            [heading].into_iter().chain(rows.map(cells)).collect(),
            spare,
            width,
        )
    }
}

/// Every row, with no colour.
pub fn plain(snapshot: &Snapshot, width: usize) -> String {
    let mut tables = Vec::new();
    for section in Section::all(snapshot) {
        let mut table = section.title(snapshot);
        for line in section.lines(snapshot, 0..section.len(snapshot), width) {
            table.push('\n');
            table.push_str(line.to_string().trim_end());
        }
        tables.push(table);
    }
    if tables.is_empty() {
        WHEN_EMPTY.into()
    } else {
        tables.join("\n\n")
    }
}

fn cell(text: impl AsRef<str>) -> Span<'static> {
    one_line(text.as_ref(), MAX_CELL_CHARS).into()
}

fn ask(ask: &Ask) -> Vec<Span<'static>> {
    vec![
        cell(ask.id.as_str()).yellow(),
        cell(ask.run.as_deref().unwrap_or("-")),
        cell(duration(ask.expires_at.since(Time::now()))),
        cell(ask.subject.to_string()),
    ]
}

fn run(entry: &RunEntry) -> Vec<Span<'static>> {
    let run = &entry.run;
    let colour = match run.status {
        Status::Running => Color::Cyan,
        Status::Waiting => Color::Yellow,
        Status::Completed => Color::Green,
        Status::Cancelled => Color::Reset,
        Status::Incomplete | Status::Failed | Status::TimedOut | Status::Interrupted => Color::Red,
    };
    let title = match entry.task_id {
        Some(id) => format!("{id} {}", run.title),
        None => run.title.clone(),
    };
    let doing = match &entry.activity {
        Some(activity) => cell(activity),
        None => cell(run.problem.as_deref().unwrap_or_default()).dim(),
    };
    vec![
        cell(run.id.as_str()),
        cell(run.status.to_string()).fg(colour),
        cell(&run.model),
        cell(duration(run.duration())),
        cell(tokens(&run.usage)),
        cell(title),
        doing,
    ]
}

fn task(entry: &TaskEntry) -> Vec<Span<'static>> {
    let TaskEntry {
        task,
        depth,
        branches,
    } = entry;
    let colour = match task.status {
        TaskStatus::Draft | TaskStatus::Superseded | TaskStatus::Archived => Color::Reset,
        TaskStatus::Ready | TaskStatus::Done => Color::Green,
        TaskStatus::InProgress => Color::Cyan,
        TaskStatus::Review => Color::Magenta,
        TaskStatus::Blocked => Color::Red,
    };
    let guide = |level: usize| match (level == *depth, branches & (1 << level) != 0) {
        (true, true) => "├ ",
        (true, false) => "└ ",
        (false, true) => "│ ",
        (false, false) => "  ",
    };
    let guides: String = (depth.saturating_sub(MAX_INDENT) + 1..=*depth)
        .map(guide)
        .collect();
    vec![
        cell(task.task_id.to_string()),
        cell(task.status.to_string()).fg(colour),
        (guides + &one_line(&task.title, MAX_CELL_CHARS)).into(),
        cell(one_line(task.agent_id.as_deref().unwrap_or_default(), 8)),
        cell(name_some(&task.depends_on)),
        cell(task.cause.as_deref().unwrap_or_default()).red(),
    ]
}

fn flow(flow: &FlowEntry) -> Vec<Span<'static>> {
    let colour = match flow.status {
        Progress::Running => Color::Cyan,
        Progress::Waiting => Color::Yellow,
        Progress::Done => Color::Green,
        Progress::Stopped | Progress::Aborted => Color::Red,
    };
    vec![
        cell(&flow.flow_id),
        cell(&flow.stage),
        cell(flow.status.to_string()).fg(colour),
        cell(&flow.goal),
    ]
}

fn usage(UsageEntry { model, usage }: &UsageEntry, max_tokens: u64) -> Vec<Span<'static>> {
    let chart = cell(bar(usage.tokens(), max_tokens, BAR_WIDTH)).blue();
    vec![
        cell(model),
        cell(usage.requests.to_string()),
        cell(tokens(usage)),
        cell(cost(usage)),
        chart,
    ]
}
