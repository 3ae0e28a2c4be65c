//! The dashboard in a terminal, on a store with 10,000 open tasks and 100,000 runs.

use std::io::{self, Read};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use portable_pty::{Child, CommandBuilder, MasterPty, PtySize, native_pty_system};
use task_relay::config::Retention;
use task_relay::store::{RunEvent, Store};
use task_relay::tasks::{Actor, Board, Many, NewTask, TaskId};

use crate::commands::{open_store, start_run, store_runs};
use crate::{Machine, medians, resident};

const TASKS: u32 = 10_000;
const ROUNDS: usize = 21;
const STEP: Duration = Duration::from_millis(100);
const STEPS: u32 = 100;

pub fn run() -> Result<()> {
    let machine = Machine::new(false)?;
    let (store, project) = (open_store(&machine)?, machine.scratch.path("project"));
    store_runs(&machine, &store)?;
    let board = Board::open(&store, &project, Actor::Person, Retention::default())?;
    for number in 1..=TASKS {
        // Each hundred are a parent and its children, of which every other one depends on the one before.
        let place = (number - 1) % 100;
        board.create(NewTask {
            title: format!("Do part {number} of the work"),
            parent_id: (place > 0).then_some(TaskId(number - place)),
            depends_on: (place > 0 && place % 2 == 0).then(|| Many(vec![TaskId(number - 1)])),
            ..NewTask::default()
        })?;
    }
    let [first_frame] = medians(ROUNDS, |_| Ok(Dashboard::start(&machine)?.first_frame.as_secs_f64() * 1e3))?;
    println!("| | relay visualize |\n|---|--:|\n| first frame, ms | {first_frame:.1} |");

    let dashboard = Dashboard::start(&machine)?;
    dashboard.load("idle", &store, None)?;
    let owner = store.become_owner()?;
    let run = start_run(&store, &owner, &project, "Live.")?;
    dashboard.load("with a live run that is silent", &store, None)?;
    dashboard.load("with ten events a second", &store, Some(&run))?;
    println!("| resident memory, MB | {:.1} |", resident(dashboard.pid));
    Ok(())
}

struct Dashboard {
    child: Box<dyn Child + Send + Sync>,
    pid: u32,
    first_frame: Duration,
    _terminal: Box<dyn MasterPty + Send>,
}

impl Dashboard {
    fn start(Machine { scratch, .. }: &Machine) -> Result<Self> {
        let pty = native_pty_system().openpty(PtySize { rows: 50, cols: 160, ..PtySize::default() })?;
        let mut command = CommandBuilder::from_argv(vec![scratch.path("bin/relay").into(), "visualize".into()]);
        command.cwd(scratch.path("project"));
        command.env_clear();
        scratch.env.iter().for_each(|(name, value)| command.env(name, value));
        let (mut output, mut drawn, started) = (pty.master.try_clone_reader()?, Vec::new(), Instant::now());
        let child = pty.slave.spawn_command(command)?;
        drop(pty.slave);
        // The keys are on the last line.
        while !String::from_utf8_lossy(&drawn).contains("quit") {
            let mut buffer = [0; 8192];
            let count = output.read(&mut buffer)?;
            ensure!(count > 0, "the dashboard ended: {}", String::from_utf8_lossy(&drawn));
            drawn.extend(&buffer[..count]);
        }
        let first_frame = started.elapsed();
        thread::spawn(move || io::copy(&mut output, &mut io::sink()));
        Ok(Self { pid: child.process_id().context("no process id")?, child, first_frame, _terminal: pty.master })
    }

    /// Prints its share of a core, while `busy` has an event at each step.
    fn load(&self, when: &str, store: &Store, busy: Option<&str>) -> Result<()> {
        thread::sleep(STEP * 20);
        let (before, started) = (self.time_on_core()?, Instant::now());
        for step in 0..STEPS {
            busy.map(|run| store.add_event(run, &RunEvent::Called { action: format!("Read: {step}") })).transpose()?;
            thread::sleep(STEP);
        }
        let share = (self.time_on_core()? - before).div_duration_f64(started.elapsed());
        println!("| {when}, % of a core | {:.2} |", share * 100.0);
        Ok(())
    }

    /// Of all its threads.
    fn time_on_core(&self) -> Result<Duration> {
        let of_thread = |thread: io::Result<std::fs::DirEntry>| {
            let figures = std::fs::read_to_string(thread?.path().join("schedstat"))?;
            Ok(Duration::from_nanos(figures.split(' ').next().unwrap_or_default().parse()?))
        };
        std::fs::read_dir(format!("/proc/{}/task", self.pid))?.map(of_thread).sum()
    }
}

impl Drop for Dashboard {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
