//! What ten tasks cost Claude in five ways of doing them. docs/savings.md has the method.

mod live;
mod report;
mod script;
mod scripted;
mod stage;
mod task;

use anyhow::Result;
use test_support::Scratch;

use self::stage::{Arm, Session};
use self::task::Task;

const MODES: [(&str, &str); 2] = [("Manual mode", "default"), ("Auto mode", "auto")];

/// One arm's run of one task.
struct Outcome<Cost> {
    cost: Cost,
    passed: bool,
    seconds: f64,
    peak_memory: f64,
}

/// Scripted models or real ones.
trait Models {
    type Cost;

    fn scratch(&self) -> &Scratch;
    /// What `session` costs Claude.
    fn meter(
        &self,
        task: &'static Task,
        session: impl FnOnce() -> Result<Session>,
    ) -> Result<(Session, Self::Cost)>;
    fn report(&self, arms: &[Vec<Outcome<Self::Cost>>; 5]) -> Result<()>;
}

pub fn run() -> Result<()> {
    if std::env::args().any(|word| word == "--live") {
        compare(&live::Live::new()?)
    } else {
        compare(&scripted::Scripted::new()?)
    }
}

fn compare(models: &impl Models) -> Result<()> {
    let tasks = &*Task::all()?.leak();
    let scratch = models.scratch();
    for (title, mode) in MODES {
        let mut arms = [const { Vec::new() }; 5];
        for task in tasks {
            for (arm, outcomes) in Arm::ALL.into_iter().zip(&mut arms) {
                task.lay_out(scratch)?;
                let (session, cost) =
                    models.meter(task, || stage::perform(scratch, task, arm, mode))?;
                let answer = session.result()["result"].as_str().unwrap_or_default();
                let passed = task.passes(scratch, answer)?;
                if !passed {
                    eprintln!(
                        "{}, {}: failed \"{}\": {answer:.600}",
                        title,
                        arm.name(),
                        task.request
                    );
                }
                outcomes.push(Outcome {
                    cost,
                    passed,
                    seconds: session.seconds,
                    peak_memory: session.peak_memory,
                });
            }
        }
        println!("### {title}\n");
        models.report(&arms)?;
        println!();
    }
    Ok(())
}
