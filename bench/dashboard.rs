//! The dashboard in a terminal, on a store with 10,000 open tasks and 100,000 runs.

use std::time::{Duration, Instant};
use std::{io, thread};

use anyhow::Result;
use task_relay::config::Retention;
use task_relay::store::{RunEvent, Store};
use task_relay::tasks::{Actor, Board, Many, NewTask, TaskId};
use task_relay::types::RunId;

use crate::commands::{open_store, start_run, store_runs};
use crate::terminal::Terminal;
use crate::{Machine, medians, resident};

const TASKS: u32 = 10_000;
const ROUNDS: usize = 21;
const STEP: Duration = Duration::from_millis(100);
const STEPS: u32 = 100;

pub fn run() -> Result<()> {
    let machine = Machine::new(false)?;
    let store = open_store(&machine)?;
    let project = machine.scratch.path("project");
    store_runs(&machine, &store)?;
    let board = Board::open(&store, &project, Actor::Person, Retention::default())?;
    for number in 1..=TASKS {
        // Each hundred are a parent and its children, of which every other one depends on the one
        // before.
        let place = (number - 1) % 100;
        board.create(NewTask {
            title: format!("Do part {number} of the work"),
            parent_id: (place > 0).then_some(TaskId(number - place)),
            depends_on: (place > 0 && place % 2 == 0).then(|| Many(vec![TaskId(number - 1)])),
            ..NewTask::default()
        })?;
    }
    let [first_frame] = medians(ROUNDS, |_| Ok(Dashboard::start(&machine)?.0.first_frame))?;
    println!("| | relay visualize |\n|---|--:|\n| first frame, ms | {first_frame:.1} |");

    let dashboard = Dashboard::start(&machine)?;
    dashboard.load("idle", &store, None)?;
    let owner = store.become_owner()?;
    let run = start_run(&store, &owner, &project, "Live.")?;
    dashboard.load("with a live run that is silent", &store, None)?;
    dashboard.load("with ten events a second", &store, Some(&run))?;
    println!("| resident memory, MB | {:.1} |", resident(dashboard.0.pid));
    Ok(())
}

struct Dashboard(Terminal);

impl Dashboard {
    fn start(machine: &Machine) -> Result<Self> {
        // The keys are on the last line.
        Terminal::start(&machine.scratch, "relay", &["visualize"], "quit").map(Self)
    }

    /// Prints its share of a core, while `busy` has an event at each step.
    fn load(&self, when: &str, store: &Store, busy: Option<&RunId>) -> Result<()> {
        thread::sleep(STEP * 20);
        let before = self.time_on_core()?;
        let started = Instant::now();
        for step in 0..STEPS {
            if let Some(run) = busy {
                let action = format!("Read: {step}");
                store.add_event(run, &RunEvent::Called { action })?;
            }
            thread::sleep(STEP);
        }
        let share = self
            .time_on_core()?
            .saturating_sub(before)
            .div_duration_f64(started.elapsed());
        println!("| {when}, % of a core | {:.2} |", share * 100.0);
        Ok(())
    }

    /// The processor time of all its threads.
    fn time_on_core(&self) -> Result<Duration> {
        let of_thread = |thread: io::Result<std::fs::DirEntry>| {
            let figures = std::fs::read_to_string(thread?.path().join("schedstat"))?;
            Ok(Duration::from_nanos(
                figures.split(' ').next().unwrap_or_default().parse()?,
            ))
        };
        std::fs::read_dir(format!("/proc/{}/task", self.0.pid))?
            .map(of_thread)
            .sum()
    }
}
