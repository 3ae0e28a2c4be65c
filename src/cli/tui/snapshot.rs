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
use crate::tasks::{Filter, TaskId, TaskRow, TaskStatus, outline};
use crate::types::Usage;

/// So that a run that fails does not just vanish.
const LATEST_RUNS: u32 = 5;
const MAX_FLOWS: u32 = 20;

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

#[derive(Debug, Serialize)]
pub struct RunEntry {
    #[serde(flatten)]
    pub run: Run,
    /// These two are set while it is live: the task that it works on, and its latest tool call.
    pub task_id: Option<TaskId>,
    pub activity: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct TaskEntry {
    #[serde(flatten)]
    pub task: TaskRow,
    pub depth: usize,
    /// Bit `n` is set if the branch at depth `n` goes on below this row.
    #[serde(skip)]
    pub branches: u64,
}

#[derive(Debug, Serialize)]
pub struct FlowEntry {
    pub flow_id: String,
    pub status: Progress,
    pub stage: String,
    pub goal: String,
}

#[derive(Debug, Serialize)]
pub struct UsageEntry {
    pub model: String,
    #[serde(flatten)]
    pub usage: Usage,
}

impl Snapshot {
    /// Whether it can change with no write to the store: time passes, and a process can be killed.
    pub fn is_in_motion(&self) -> bool {
        self.runs.iter().any(|it| !it.run.status.has_ended())
            || self.flows.iter().any(|it| it.status == Progress::Running)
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
    /// Apart from the rest, since only they can be many.
    pub(super) fn tasks(&self) -> Result<Vec<TaskEntry>> {
        let board = self.caller.board(&self.store, &self.config, &self.cwd)?;
        let rows = board
            .list(Filter {
                limit: Some(usize::MAX),
                ..Filter::default()
            })?
            .tasks;
        let entry = |(depth, row): (usize, &TaskRow)| TaskEntry {
            task: row.clone(),
            depth,
            branches: 0,
        };
        let mut entries: Vec<_> = outline(&rows).into_iter().map(entry).collect();
        let mut below = 0;
        for entry in entries.iter_mut().rev() {
            let own = 1 << entry.depth;
            (entry.branches, below) = (below, below & (own - 1) | own);
        }
        Ok(entries)
    }

    pub(super) fn snapshot(&self, tasks: Vec<TaskEntry>) -> Result<Snapshot> {
        let (project, scope) = (self.caller.project(&self.cwd), self.scope.as_deref());
        let (asks, mut runs) = (self.store.open_asks(scope)?, Vec::<RunEntry>::new());
        for run in self.store.live_runs()? {
            if scope.is_none_or(|scope| scope == Path::new(&run.project)) {
                let mut claimed = tasks
                    .iter()
                    .map(|it| &it.task)
                    .filter(|it| it.status == TaskStatus::InProgress);
                let task_id = claimed
                    .find(|it| it.agent_id.as_deref() == Some(run.session.as_str()))
                    .map(|it| it.task_id);
                runs.push(RunEntry {
                    task_id,
                    activity: Some(self.store.activity(&run.id)?),
                    run,
                });
            }
        }
        for run in self.store.runs(scope, LATEST_RUNS + runs.len() as u32)? {
            if run.status.has_ended() && runs.iter().all(|it| it.run.id != run.id) {
                runs.push(RunEntry {
                    run,
                    task_id: None,
                    activity: None,
                });
            }
        }
        let (flows, usage) = (self.flows(&project)?, self.usage()?);
        Ok(Snapshot {
            project: project.to_string_lossy().into(),
            asks,
            runs,
            tasks,
            flows,
            usage,
        })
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
        entries.sort_by_key(|it| Reverse(it.usage.tokens()));
        Ok(entries)
    }
}
