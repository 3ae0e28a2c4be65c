//! A snapshot as tables, which the screen shares with the plain text.

use std::ops::Range;

use ratatui::style::{Color, Stylize};
use ratatui::text::{Line, Span};

use super::fit;
use super::snapshot::{FlowEntry, RunEntry, Snapshot, TaskEntry, UsageEntry};
use crate::flow::Progress;
use crate::store::{Ask, Status, Time};
use crate::tasks::{TaskStatus, name_some};
use crate::text::{one_line, variant_name};
use crate::types::Usage;
use crate::types::figures::{bar, cost, duration, tokens};

pub const WHEN_EMPTY: &str = "\
No runs, open tasks or flows here yet.

  relay init                    add a provider, for Claude Code's subagents
  relay <model> \"<task>\"        start a run
  relay task create \"<title>\"   add a task
  relay flow \"<goal>\"           plan, implement and review a change";

const BAR_WIDTH: u64 = 16;
const LONGEST_CELL: usize = 160;
/// Further down, the tree is indented no more, so that there is room for the titles.
const DEEPEST: usize = 8;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Section {
    Asks,
    Runs,
    Tasks,
    Flows,
    Usage,
}

impl Section {
    /// Those that have rows.
    pub fn all(of: &Snapshot) -> Vec<Self> {
        [
            Self::Asks,
            Self::Runs,
            Self::Tasks,
            Self::Flows,
            Self::Usage,
        ]
        .into_iter()
        .filter(|it| it.len(of) > 0)
        .collect()
    }

    pub fn len(self, of: &Snapshot) -> usize {
        match self {
            Self::Asks => of.asks.len(),
            Self::Runs => of.runs.len(),
            Self::Tasks => of.tasks.len(),
            Self::Flows => of.flows.len(),
            Self::Usage => of.usage.len(),
        }
    }

    pub fn id(self, of: &Snapshot, row: usize) -> Option<String> {
        Some(match self {
            Self::Asks => of.asks.get(row)?.id.to_string(),
            Self::Runs => of.runs.get(row)?.run.id.to_string(),
            Self::Tasks => of.tasks.get(row)?.task.task_id.to_string(),
            Self::Flows => of.flows.get(row)?.flow_id.clone(),
            Self::Usage => of.usage.get(row)?.model.clone(),
        })
    }

    pub fn title(self, of: &Snapshot) -> String {
        match self {
            Self::Asks => format!("Asks: {} waiting", of.asks.len()),
            Self::Runs => format!(
                "Runs: {} live",
                of.runs
                    .iter()
                    .filter(|it| !it.run.status.has_ended())
                    .count()
            ),
            Self::Tasks => format!("Tasks: {} open", of.tasks.len()),
            Self::Flows => format!("Flows: {} open", of.flows.len()),
            Self::Usage => {
                let total: Usage = of.usage.iter().map(|it| it.usage).sum();
                format!("Today: {} tokens, cost {}", tokens(&total), cost(&total))
            }
        }
    }

    /// The heading, and then these rows.
    pub fn lines(self, of: &Snapshot, rows: Range<usize>, width: usize) -> Vec<Line<'static>> {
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
            Self::Asks => ask(&of.asks[row]),
            Self::Runs => run(&of.runs[row]),
            Self::Tasks => task(&of.tasks[row]),
            Self::Flows => flow(&of.flows[row]),
            Self::Usage => usage(&of.usage[row], of.usage[0].usage.tokens()),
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
    let text = |section: Section| {
        let lines = section.lines(snapshot, 0..section.len(snapshot), width);
        lines.iter().fold(section.title(snapshot), |text, line| {
            text + "\n" + line.to_string().trim_end()
        })
    };
    Section::all(snapshot)
        .into_iter()
        .map(text)
        .reduce(|all, next| all + "\n\n" + &next)
        .unwrap_or(WHEN_EMPTY.into())
}

fn cell(text: impl AsRef<str>) -> Span<'static> {
    one_line(text.as_ref(), LONGEST_CELL).into()
}

fn ask(
    Ask {
        id,
        run,
        subject,
        expires_at,
        ..
    }: &Ask,
) -> Vec<Span<'static>> {
    vec![
        cell(id.as_str()).yellow(),
        cell(run.as_deref().unwrap_or("-")),
        cell(duration(expires_at.since(Time::now()))),
        cell(subject.to_string()),
    ]
}

fn run(
    RunEntry {
        run,
        task_id,
        activity,
    }: &RunEntry,
) -> Vec<Span<'static>> {
    let colour = match run.status {
        Status::Running => Color::Cyan,
        Status::Waiting => Color::Yellow,
        Status::Completed => Color::Green,
        Status::Cancelled => Color::Reset,
        Status::Incomplete | Status::Failed | Status::TimedOut | Status::Interrupted => Color::Red,
    };
    vec![
        cell(run.id.as_str()),
        cell(run.status.to_string()).fg(colour),
        cell(&run.model),
        cell(duration(run.duration())),
        cell(tokens(&run.usage)),
        cell(task_id.map_or_else(|| run.title.clone(), |id| format!("{id} {}", run.title))),
        activity.as_ref().map_or_else(
            || cell(run.problem.as_deref().unwrap_or_default()).dim(),
            cell,
        ),
    ]
}

fn task(
    TaskEntry {
        task,
        depth,
        branches,
    }: &TaskEntry,
) -> Vec<Span<'static>> {
    let colour = match task.status {
        TaskStatus::Draft | TaskStatus::Superseded | TaskStatus::Archived => Color::Reset,
        TaskStatus::Ready | TaskStatus::Done => Color::Green,
        TaskStatus::InProgress => Color::Cyan,
        TaskStatus::Review => Color::Magenta,
        TaskStatus::Blocked => Color::Red,
    };
    let guide = |level: usize| match (level == *depth, branches >> level & 1 == 1) {
        (true, true) => "├ ",
        (true, false) => "└ ",
        (false, true) => "│ ",
        (false, false) => "  ",
    };
    let guides: String = (depth.saturating_sub(DEEPEST) + 1..=*depth)
        .map(guide)
        .collect();
    vec![
        cell(task.task_id.to_string()),
        cell(task.status.to_string()).fg(colour),
        (guides + &one_line(&task.title, LONGEST_CELL)).into(),
        cell(one_line(task.agent_id.as_deref().unwrap_or_default(), 8)),
        cell(name_some(&task.depends_on)),
        cell(task.cause.as_deref().unwrap_or_default()).red(),
    ]
}

fn flow(
    FlowEntry {
        flow_id,
        status,
        stage,
        goal,
    }: &FlowEntry,
) -> Vec<Span<'static>> {
    let colour = match status {
        Progress::Running => Color::Cyan,
        Progress::Waiting => Color::Yellow,
        Progress::Done => Color::Green,
        Progress::Stopped | Progress::Aborted => Color::Red,
    };
    vec![
        cell(flow_id),
        cell(stage),
        cell(variant_name(status)).fg(colour),
        cell(goal),
    ]
}

fn usage(UsageEntry { model, usage }: &UsageEntry, most: u64) -> Vec<Span<'static>> {
    let chart = cell(bar(usage.tokens(), most, BAR_WIDTH)).blue();
    vec![
        cell(model),
        cell(usage.requests.to_string()),
        cell(tokens(usage)),
        cell(cost(usage)),
        chart,
    ]
}
