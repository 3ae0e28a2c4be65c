//! Every change of a flow's state. Nothing here reads or writes anything but the flow.
//!
//! ```text
//! setup -> plan -> implement -> verify -> review -> finish -> done
//!
//! plan      -> questions -> plan         the plan has open questions
//! implement -> deviation -> plan         the plan rests on a false premise
//! review    -> implement                 REVISE or a failed check, with a round left
//! review    -> findings                  the same, with no round left
//! findings  -> implement or finish       the user gives guidance, or approves
//! any stage after verify -> verify       the branch or the check has changed
//! any stage -> aborted
//! ```
//!
//! Within a stage that a model does, the [`Attempt`] goes from `NotStarted` to `Running`, and back
//! and forth between that and `Retry`. A [`PauseReason`] holds a stage until the flow is continued.

mod event;
#[cfg(test)]
mod tests;

use std::time::{Duration, SystemTime};

pub use self::event::{EndedRun, Event, Submission};
use super::attempt::{Attempt, StageRun, StageWork};
use super::forms::{Finding, Plan, Review, StructuredOutput, Verdict, deviation_in};
use super::host::Host;
use super::state::{Flow, PauseReason, Stage, StageResult};
use crate::error::UserError;
use crate::store::Status;
use crate::text::one_line;
use crate::types::RunId;

const MAX_HOST_ROUNDS: u32 = 3;
/// How long before a run's time limit the user is asked, unless a quarter of the limit is less.
const MAX_NOTICE: Duration = Duration::from_mins(15);
/// What `continue-live` adds, unless the time limit itself is shorter.
const EXTENSION: Duration = Duration::from_mins(30);
/// A century. A much longer limit would overflow the clock.
const MAX_TIME_LIMIT: Duration = Duration::from_hours(100 * 365 * 24);
const RESUME_PROMPT: &str =
    "You were interrupted. Go on from where you stopped, and end with your whole answer.";
const MEND_HINT: &str = "mend it, and hand it in again";

impl Flow {
    /// Changes the flow as the event demands. An event that is refused changes nothing.
    pub fn advance(&mut self, event: Event) -> Result<(), UserError> {
        if !self.expects(&event) {
            return Err(self.misfit());
        }
        match event {
            Event::WorktreeMade => self.enter(Stage::Plan),

            Event::RunStarted { run, now } => self.start_run(run, now),
            Event::RunReported { number, note } => {
                self.update_run(|run| run.last_event = number);
                self.add_note(note);
            }
            Event::Suspended(length) => self.update_run(|run| run.check_in += length),
            Event::TimeLimitNear => self.pause = Some(PauseReason::TimeLimit),
            Event::TimeExtended { now } => {
                let check_in = now + EXTENSION.min(self.time_limit);
                self.update_run(|run| run.check_in = check_in);
            }
            Event::RunLost => self.work.attempt = Attempt::NotStarted,
            Event::RunEnded(run) => self.end_run(&run),

            Event::Received(submission) => self.receive(submission)?,
            Event::HostsWorkCommitted { is_diff_empty } => self.after_implementing(is_diff_empty),

            Event::CheckNeedsApproval => self.pause = Some(PauseReason::Permission),
            Event::CheckAllowed(command) => self.allow_check(command),
            Event::CheckLeftoversRemoved => self.may_have_check_leftovers = false,
            Event::Checked(verification) => {
                self.record("relay", &verification.outcome);
                self.verification = Some(verification);
                self.enter(Stage::Review);
            }
            Event::BranchChanged => self.enter(Stage::Verify),

            Event::Noted(note) => self.add_note(note),
            Event::Stopped(problem) => self.stop(problem),
            Event::Continued { is_run_live } => self.unpause(is_run_live),
            Event::Finished => self.enter(Stage::Done),
            Event::Aborted => self.enter(Stage::Aborted),
        }
        Ok(())
    }

    /// The states in which each event can happen.
    fn expects(&self, event: &Event) -> bool {
        let stage = self.stage;
        let is_running = self.run().is_some();
        match event {
            Event::WorktreeMade => stage == Stage::Setup,
            Event::RunStarted { .. } => {
                self.executor().is_some() && !self.is_hosts_stage() && !is_running
            }
            Event::RunReported { .. }
            | Event::Suspended(_)
            | Event::TimeLimitNear
            | Event::TimeExtended { .. }
            | Event::RunLost
            | Event::RunEnded(_) => is_running,
            Event::HostsWorkCommitted { .. } => self.work.attempt == Attempt::HandedIn,
            Event::CheckNeedsApproval | Event::Checked(_) => stage == Stage::Verify,
            Event::CheckAllowed(_) | Event::BranchChanged => matches!(
                stage,
                Stage::Verify | Stage::Review | Stage::Findings | Stage::Finish
            ),
            Event::Finished => stage == Stage::Finish,
            Event::Stopped(_) | Event::Aborted => !stage.has_ended(),
            // `receive` refuses a text itself, with a hint that depends on the stage.
            Event::Received(_)
            | Event::CheckLeftoversRemoved
            | Event::Noted(_)
            | Event::Continued { .. } => true,
        }
    }

    fn misfit(&self) -> UserError {
        let stage = self.stage_name();
        UserError::new(format!(
            "{} is at `{stage}`, where that does not fit",
            self.id
        ))
    }

    // From stage to stage.

    fn enter(&mut self, stage: Stage) {
        self.stage = stage;
        self.work = StageWork::default();
        self.pause = None;
    }

    fn accept_plan(&mut self, plan: Plan) {
        self.findings.clear();
        self.plan = Some(plan);
        if self.open_questions().is_empty() {
            self.enter(Stage::Implement);
        } else {
            self.enter(Stage::Questions);
        }
    }

    fn answer_questions(&mut self, answers: &str) {
        let questions = self.open_questions().join(" ");
        self.guidance
            .push(format!("Asked: {questions}\nThe user: {answers}"));
        self.enter(Stage::Plan);
    }

    /// The implementer's report has been stored by now.
    fn after_implementing(&mut self, is_diff_empty: bool) {
        if deviation_in(&self.report).is_some() {
            self.enter(Stage::Deviation);
        } else if is_diff_empty {
            self.enter(Stage::Implement);
            let report = one_line(&self.report, 600);
            self.stop(format!("nothing was changed; the report: {report}"));
        } else {
            self.enter(Stage::Verify);
        }
    }

    fn plan_again(&mut self, guidance: &str) {
        let premise = deviation_in(&self.report).unwrap_or_default();
        let text = format!("The last plan rested on a false premise: {premise}\n{guidance}");
        self.guidance.push(text.trim().to_owned());
        self.enter(Stage::Plan);
    }

    fn allow_check(&mut self, command: String) {
        if let Some(plan) = &mut self.plan {
            plan.verification.clone_from(&command);
        }
        self.allowed_checks.push(command);
        self.enter(Stage::Verify);
    }

    fn accept_review(&mut self, review: Review) {
        let is_approval = review.verdict == Verdict::Approve;
        self.findings = review.findings;
        if let Some(check) = self.failed_check() {
            self.findings.push(Finding {
                location: "the check".into(),
                failure: format!("`{}` {}.", check.command, check.outcome),
                expected: "It passes.".into(),
            });
            if is_approval {
                let note = "the review said APPROVE, which a failed verification turns into REVISE";
                self.add_note(note.into());
            }
            self.start_fix_if_any_is_left();
        } else if is_approval {
            self.enter(Stage::Finish);
        } else {
            self.start_fix_if_any_is_left();
        }
    }

    fn start_fix_if_any_is_left(&mut self) {
        if self.fix_round < self.max_fix_rounds {
            self.fix_round += 1;
            self.enter(Stage::Implement);
        } else if self.models.host_takes_over && self.host_rounds < MAX_HOST_ROUNDS {
            self.host_rounds += 1;
            self.enter(Stage::Implement);
        } else {
            self.enter(Stage::Findings);
        }
    }

    /// Whoever did the last round does this one too.
    fn start_extra_fix(&mut self, guidance: &str) {
        self.guidance
            .push(format!("The user, on the findings: {guidance}"));
        if self.host_rounds > 0 {
            self.host_rounds += 1;
        } else {
            self.fix_round += 1;
        }
        self.enter(Stage::Implement);
    }

    // A stage's run.

    fn start_run(&mut self, id: RunId, now: SystemTime) {
        let time_limit = self.time_limit.min(MAX_TIME_LIMIT);
        let notice = MAX_NOTICE.min(time_limit / 4);
        self.work.attempt = Attempt::Running(StageRun {
            id,
            last_event: 0,
            check_in: now + time_limit - notice,
            ended_before_continue: false,
        });
    }

    fn update_run(&mut self, update: impl FnOnce(&mut StageRun)) {
        if let Attempt::Running(run) = &mut self.work.attempt {
            update(run);
        }
    }

    fn end_run(&mut self, run: &EndedRun) {
        if self.stage == Stage::Implement {
            self.writers.extend(run.writers.iter().cloned());
            self.implementer = Some(run.id.clone());
        }
        match &run.answer {
            Ok(answer) => {
                if let Err(fault) = self.accept_answer(run, answer) {
                    self.retry_malformed(run, &fault);
                }
            }
            Err(problem) => self.retry_unfinished(run, problem),
        }
    }

    /// Fails if the answer breaks the stage's schema.
    fn accept_answer(&mut self, run: &EndedRun, answer: &str) -> Result<(), UserError> {
        if self.stage == Stage::Plan {
            self.planner = Some(run.id.clone());
            let plan = Plan::read(answer)?;
            self.record_run(run, &plan.complexity.to_string());
            self.accept_plan(plan);
        } else if self.stage == Stage::Implement {
            self.record_run(run, "done");
            answer.clone_into(&mut self.report);
            self.after_implementing(run.is_diff_empty);
        } else {
            let review = Review::read(answer)?;
            self.record_run(run, &review.verdict.to_string());
            self.accept_review(review);
        }
        Ok(())
    }

    fn retry_malformed(&mut self, run: &EndedRun, fault: &UserError) {
        let EndedRun { id, model, .. } = run;
        self.record_run(run, "malformed");
        self.work.attempt = Attempt::Retry {
            run: id.clone(),
            prompt: format!("Sorry, {fault}. Answer again with only the JSON object."),
        };
        if self.work.has_been_repaired {
            self.stop(format!(
                "{fault}, also after a second try; `relay show {id}` has what {model} wrote"
            ));
        }
        self.work.has_been_repaired = true;
    }

    fn retry_unfinished(&mut self, run: &EndedRun, problem: &str) {
        let was_continued_since = self.run().is_some_and(|run| run.ended_before_continue);
        self.record_run(run, &run.status.to_string());
        self.work.attempt = Attempt::Retry {
            run: run.id.clone(),
            prompt: RESUME_PROMPT.into(),
        };
        if was_continued_since {
            return;
        }
        if run.status == Status::Interrupted && !self.work.has_been_resumed {
            self.work.has_been_resumed = true;
        } else {
            self.stop(format!(
                "{} on {} {}: {problem}",
                run.id, run.model, run.status
            ));
        }
    }

    // What the host or the user gives.

    fn receive(&mut self, submission: Submission) -> Result<(), UserError> {
        let text = submission.text.as_str();
        let is_hosts_stage = self.is_hosts_stage();
        let is_idle = self.run().is_none();
        let is_persons_verdict = submission.is_from_person && is_idle && text.starts_with('{');
        match self.stage {
            Stage::Plan if is_hosts_stage => self.receive_plan(&submission)?,
            Stage::Implement if is_hosts_stage => self.receive_report(submission),
            Stage::Review | Stage::Findings if is_hosts_stage || is_persons_verdict => {
                self.receive_verdict(&submission)?;
            }
            Stage::Review | Stage::Findings if Review::read(text).is_ok() => {
                let hint = format!(
                    "ask them to run `relay flow continue {} '<the verdict>'` in their own \
                     terminal",
                    self.id
                );
                return Err(UserError::new("this verdict is the user's to give").hint(hint));
            }
            Stage::Plan | Stage::Implement | Stage::Review if is_idle => self.add_guidance(text),
            Stage::Questions => self.answer_questions(text),
            Stage::Deviation => self.plan_again(text),
            Stage::Findings => self.start_extra_fix(text),
            _ => return Err(self.misfit().hint("continue it with no input")),
        }
        Ok(())
    }

    fn receive_plan(&mut self, submission: &Submission) -> Result<(), UserError> {
        let plan = Plan::read(&submission.text).map_err(|fault| fault.hint(MEND_HINT))?;
        self.record(&author_of(submission), &plan.complexity.to_string());
        self.accept_plan(plan);
        Ok(())
    }

    fn receive_report(&mut self, submission: Submission) {
        self.record(&author_of(&submission), "done");
        // The session that has implemented may not be the one that started the flow.
        if submission.host.is_some() {
            self.host = submission.host;
        }
        self.writers.extend(self.host.as_ref().map(Host::identity));
        self.report = submission.text;
        self.work.attempt = Attempt::HandedIn;
    }

    fn receive_verdict(&mut self, submission: &Submission) -> Result<(), UserError> {
        let review = Review::read(&submission.text).map_err(|fault| fault.hint(MEND_HINT))?;
        if review.verdict == Verdict::Approve && self.failed_check().is_some() {
            let refusal = UserError::new("the verification failed, so this cannot be approved");
            return Err(refusal.hint("say REVISE, with the cause as a finding"));
        }
        self.record(&author_of(submission), &review.verdict.to_string());
        self.accept_review(review);
        Ok(())
    }

    fn add_guidance(&mut self, text: &str) {
        self.guidance.push(format!("The user: {text}"));
        // A retry is sent only its own prompt, without the flow's guidance.
        if let Attempt::Retry { prompt, .. } = &mut self.work.attempt {
            *prompt = format!("{prompt}\n\nThe user adds: {text}");
        }
    }

    // Pauses.

    fn stop(&mut self, problem: String) {
        self.pause = Some(PauseReason::Problem(problem));
    }

    fn unpause(&mut self, is_run_live: bool) {
        self.pause = None;
        self.update_run(|run| run.ended_before_continue = !is_run_live);
        // Guidance on a deviation is optional.
        if self.stage == Stage::Deviation {
            self.plan_again("");
        }
    }

    // What the user is shown.

    fn add_note(&mut self, note: String) {
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    fn record(&mut self, author: &str, outcome: &str) {
        self.results.push(self.result(author, outcome));
    }

    fn record_run(&mut self, run: &EndedRun, outcome: &str) {
        self.results.push(StageResult {
            run: Some(run.id.clone()),
            usage: Some(run.usage),
            ..self.result(&run.model, outcome)
        });
    }

    fn result(&self, author: &str, outcome: &str) -> StageResult {
        StageResult {
            stage: self.stage_name(),
            model: author.into(),
            outcome: outcome.into(),
            run: None,
            usage: None,
        }
    }
}

/// The name that the report has in the place of a model's.
fn author_of(submission: &Submission) -> String {
    match &submission.host {
        Some(host) => format!("{} (host)", host.backend),
        None => "you".into(),
    }
}
