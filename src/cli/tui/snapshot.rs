//! All that the dashboard shows, as read from the store.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Serialize;

use crate::caller::Caller;
use crate::config::Config;
use crate::flow::{Flow, Progress};
use crate::store::{Ask, Run, Store};
use crate::tasks::{Board, Filter, TaskId, TaskRow, TaskStatus, outline};
use crate::types::Usage;

/// This many runs are shown after their end, so that one that fails does not just vanish.
const LATEST_RUNS: u32 = 5;
const MAX_FLOWS: u32 = 20;

/// All that the dashboard shows at one moment.
#[derive(Debug, Default, Serialize)]
pub struct Snapshot {
    pub project: String,
    pub asks: Vec<Ask>,
    /// The live ones, oldest first, and then those of the latest that have ended.
    pub runs: Vec<RunEntry>,
    /// Those that have not ended, each followed by those under it.
    pub tasks: Vec<TaskEntry>,
    /// Those that have not ended, by stage.
    pub flows: Vec<FlowEntry>,
    /// Today's, by model, the most tokens first.
    pub usage: Vec<UsageEntry>,
}

/// A run's row.
#[derive(Debug, Serialize)]
pub struct RunEntry {
    #[serde(flatten)]
    pub run: Run,
    /// These two are set while it is live: the task that it works on, and its latest tool call.
    pub task_id: Option<TaskId>,
    pub activity: Option<String>,
}

/// A task's row, with its place in the tree.
#[derive(Debug, Serialize)]
pub struct TaskEntry {
    #[serde(flatten)]
    pub task: TaskRow,
    pub depth: usize,
    /// Bit `n` is set if the branch at depth `n` goes on below this row.
    #[serde(skip)]
    pub branches: u64,
}

/// A flow's row.
#[derive(Debug, Serialize)]
pub struct FlowEntry {
    pub flow_id: String,
    pub status: Progress,
    pub stage: String,
    pub goal: String,
}

/// A model's usage today.
#[derive(Debug, Serialize)]
pub struct UsageEntry {
    pub model: String,
    #[serde(flatten)]
    pub usage: Usage,
}

impl Snapshot {
    /// Whether it can change with no write to the store: time passes, and a process can be killed.
    pub fn is_in_motion(&self) -> bool {
        self.runs.iter().any(|entry| !entry.run.status.has_ended())
            || self
                .flows
                .iter()
                .any(|flow| flow.status == Progress::Running)
    }
}

/// The store, as one caller sees it.
pub struct Source {
    pub store: Store,
    pub caller: Caller,
    pub config: Config,
    pub cwd: PathBuf,
    /// The project whose runs, asks and usage are shown; `None` for all.
    pub scope: Option<PathBuf>,
}

impl Source {
    pub(super) fn board(&self) -> Result<Board<'_>> {
        self.caller.board(&self.store, &self.config, &self.cwd)
    }

    /// The tasks are read apart from the rest, since only they can be many.
    pub(super) fn tasks(&self) -> Result<Vec<TaskEntry>> {
        let all = Filter {
            limit: Some(usize::MAX),
            ..Filter::default()
        };
        let rows = self.board()?.list(all)?.tasks;
        let entry = |(depth, row): (usize, &TaskRow)| TaskEntry {
            task: row.clone(),
            depth,
            branches: 0,
        };
        let mut entries: Vec<_> = outline(&rows).into_iter().map(entry).collect();
        let mut below = 0;
        for entry in entries.iter_mut().rev() {
            entry.branches = below;
            // Going up, a row continues the branch at its own depth, and ends the deeper ones.
            let own = 1 << entry.depth;
            below = (below & (own - 1)) | own;
        }
        Ok(entries)
    }

    pub(super) fn snapshot(&self, tasks: Vec<TaskEntry>) -> Result<Snapshot> {
        let project = self.caller.project(&self.cwd);
        Ok(Snapshot {
            project: project.to_string_lossy().into(),
            asks: self.store.open_asks(self.scope.as_deref())?,
            runs: self.runs(&tasks)?,
            tasks,
            flows: self.flows(&project)?,
            usage: self.usage()?,
        })
    }

    fn runs(&self, tasks: &[TaskEntry]) -> Result<Vec<RunEntry>> {
        let scope = self.scope.as_deref();
        let mut entries = Vec::new();
        for run in self.store.live_runs()? {
            if scope.is_some_and(|scope| scope != Path::new(&run.project)) {
                continue;
            }
            let claimed = tasks.iter().map(|entry| &entry.task).find(|task| {
                task.status == TaskStatus::InProgress
                    && task.agent_id.as_deref() == Some(run.session.as_str())
            });
            entries.push(RunEntry {
                task_id: claimed.map(|task| task.task_id),
                activity: Some(self.store.activity(&run.id)?),
                run,
            });
        }
        let live = u32::try_from(entries.len())?;
        for run in self.store.runs(scope, live + LATEST_RUNS)? {
            if run.status.has_ended() && entries.iter().all(|entry| entry.run.id != run.id) {
                entries.push(RunEntry {
                    run,
                    task_id: None,
                    activity: None,
                });
            }
        }
        Ok(entries)
    }

    fn flows(&self, project: &Path) -> Result<Vec<FlowEntry>> {
        let mut flows: Vec<Flow> = self.store.flows(project, MAX_FLOWS)?;
        flows.retain(|flow| !flow.stage.has_ended());
        flows.sort_by_key(|flow| flow.stage as u8);
        let entry = |(flow, status): (Flow, _)| FlowEntry {
            stage: flow.stage_name(),
            flow_id: flow.id,
            status,
            goal: flow.goal,
        };
        flows
            .iter()
            .map(|flow| Flow::look(&self.store, &flow.id).map(entry))
            .collect()
    }

    fn usage(&self) -> Result<Vec<UsageEntry>> {
        let mut totals = BTreeMap::<_, Usage>::new();
        for row in self.store.usage(1, self.scope.as_deref())? {
            *totals.entry(row.model).or_default() += row.usage;
        }
        // A model that was only fallen back from has a row too.
        totals.retain(|_, usage| usage.requests > 0);
        let mut entries: Vec<_> = totals
            .into_iter()
            .map(|(model, usage)| UsageEntry { model, usage })
            .collect();
        entries.sort_by_key(|entry| Reverse(entry.usage.tokens()));
        Ok(entries)
    }
}
