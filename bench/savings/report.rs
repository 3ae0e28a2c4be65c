//! The table of the five arms.

use super::Outcome;
use super::stage::Arm;

/// Prints a row for each arm: the `columns` that `cells` fills, then those that every run has.
pub fn table<Cost>(
    arms: &[Vec<Outcome<Cost>>; 5],
    columns: &[&str],
    cells: impl Fn(&[Outcome<Cost>]) -> String,
) {
    println!(
        "| | {} | passed | time, s | memory, MB |",
        columns.join(" | ")
    );
    println!("|---|{}", "--:|".repeat(columns.len() + 3));
    for (arm, outcomes) in Arm::ALL.iter().zip(arms) {
        let count = outcomes.len();
        let passed = outcomes.iter().filter(|run| run.passed).count();
        let seconds: f64 = outcomes.iter().map(|run| run.seconds).sum();
        let memory = outcomes.iter().map(|run| run.peak_memory).sum::<f64>() / count as f64;
        println!(
            "| {} | {} | {passed}/{count} | {seconds:.1} | {memory:.0} |",
            arm.name(),
            cells(outcomes)
        );
    }
}
