//! The default run: both models are stand-ins, and Claude's counts every byte.

use anyhow::{Result, ensure};
use test_support::{Reply, Scratch};

use super::script::{self, Purpose};
use super::stage::{self, Session};
use super::task::Task;
use super::{Models, Outcome, report};
use crate::Machine;

const BYTES_PER_TOKEN: usize = 4;

/// A scripted Claude and a scripted worker.
pub struct Scripted(Machine);

/// One request to Claude, in bytes.
pub struct Exchange {
    purpose: Purpose,
    input: usize,
    output: usize,
}

type Run = Outcome<Vec<Exchange>>;

#[derive(Default)]
struct Total {
    requests: usize,
    classifier: usize,
    input: usize,
    output: usize,
}

impl Total {
    fn of(runs: &[Run], counts: fn(Purpose) -> bool) -> Self {
        let mut total = Self::default();
        let exchanges = runs.iter().flat_map(|run| &run.cost);
        for exchange in exchanges.filter(|exchange| counts(exchange.purpose)) {
            total.requests += 1;
            if exchange.purpose == Purpose::Classifier {
                total.classifier += 1;
            }
            total.input += exchange.input;
            total.output += exchange.output;
        }
        total
    }

    fn cells(&self) -> String {
        let Self {
            requests,
            classifier,
            input,
            output,
        } = self;
        format!(
            "{requests} | {classifier} | {input} | {output} | {}",
            (input + output) / BYTES_PER_TOKEN
        )
    }
}

impl Scripted {
    pub fn new() -> Result<Self> {
        let mut machine = Machine::new(false)?;
        stage::prepare(&mut machine.scratch)?;
        stage::retype_to(
            &mut machine.scratch,
            &machine.worker.url,
            "sk-made-up-key",
            "cheap",
        );
        Ok(Self(machine))
    }
}

impl Models for Scripted {
    type Cost = Vec<Exchange>;

    fn scratch(&self) -> &Scratch {
        &self.0.scratch
    }

    fn meter(
        &self,
        task: &'static Task,
        session: impl FnOnce() -> Result<Session>,
    ) -> Result<(Session, Self::Cost)> {
        let Machine { claude, worker, .. } = &self.0;
        claude.script(|request| script::reply(request, script::claude(task, request)));
        worker.script(|request| Reply::Blocks(vec![script::work(task, request)]));
        let session = session()?;
        worker.take_requests();
        let exchanges = claude.take_requests().into_iter().map(|request| Exchange {
            purpose: Purpose::of(&request),
            input: request.raw.len(),
            output: script::written(&script::claude(task, &request)),
        });
        Ok((session, exchanges.collect()))
    }

    fn report(&self, arms: &[Vec<Run>; 5]) -> Result<()> {
        let columns = [
            "requests",
            "of them, classifier",
            "input, bytes",
            "output, bytes",
            "tokens, estimated",
        ];
        report::table(arms, &columns, |runs| Total::of(runs, |_| true).cells());
        let [_, native, _, hook, inline] = arms;
        let floor = Total::of(native, |purpose| purpose == Purpose::Conversation);
        println!("| the floor | {} | | | |\n", floor.cells());
        ratios(
            &floor,
            arms.each_ref().map(|runs| Total::of(runs, |_| true)),
        );

        let conversation = |run: &Run| {
            Total::of(std::slice::from_ref(run), |purpose| {
                purpose == Purpose::Conversation
            })
        };
        let extra = |measure: fn(Total) -> usize| {
            let each = hook.iter().zip(inline).map(|(hook, inline)| {
                measure(conversation(hook)).cast_signed()
                    - measure(conversation(inline)).cast_signed()
            });
            format!(
                "{} to {}",
                each.clone().min().unwrap_or_default(),
                each.max().unwrap_or_default()
            )
        };
        println!(
            "\nBeside inline, the hook adds to a task's conversation: {} requests, \
             {} bytes of output.",
            extra(|total| total.requests),
            extra(|total| total.output)
        );
        ensure!(
            arms.iter().flatten().all(|run| run.passed),
            "a scripted task failed, so these figures are void"
        );
        Ok(())
    }
}

fn ratios(floor: &Total, [alone, native, retype, hook, inline]: [Total; 5]) {
    println!(
        "| ratio | requests | input | output | target in manual mode |\n|---|--:|--:|--:|---|"
    );
    for (what, a, b, target) in [
        ("inline / the floor", &inline, floor, "1.05 at most"),
        (
            "inline / deny and retype",
            &inline,
            &retype,
            "output about 0.5",
        ),
        ("hook / the floor", &hook, floor, "requests 1.5"),
        ("inline / native subagent", &inline, &native, ""),
        ("inline / Claude alone", &inline, &alone, ""),
    ] {
        let [requests, input, output] = [
            (a.requests, b.requests),
            (a.input, b.input),
            (a.output, b.output),
        ]
        .map(|(a, b)| a as f64 / b as f64);
        println!("| {what} | {requests:.3} | {input:.3} | {output:.3} | {target} |");
    }
}
