//! The transitions. Nothing here reads or writes anything but the flow.

use super::forms::{Complexity, Finding, Plan, Review, Verdict, deviation_in};
use super::stage_models::Executor;
use super::state::{Flow, PauseReason, Stage, StageAttempt};
use super::verify::Verification;
use crate::error::UserError;
use crate::text::one_line;

const MAX_HOST_ROUNDS: u32 = 3;

#[derive(Debug, Clone)]
pub enum Event {
    WorktreeMade,
    Planned(Plan),
    /// From the user.
    Guided(String),
    Implemented {
        report: String,
        is_diff_empty: bool,
    },
    Verified(Verification),
    Reviewed(Review),
    /// The code or the check is no longer the one that was verified.
    Changed,
    Finished,
    Aborted,
}

impl Flow {
    /// An event that does not fit the stage changes nothing.
    pub fn advance(&mut self, event: Event) -> Result<(), UserError> {
        let mut hold = None;
        self.stage = match (self.stage, event) {
            (Stage::Setup, Event::WorktreeMade) => Stage::Plan,
            (Stage::Plan, Event::Planned(plan)) => {
                self.findings.clear();
                if self.plan.insert(plan).open_questions.is_empty() {
                    Stage::Implement
                } else {
                    Stage::Questions
                }
            }
            (Stage::Questions, Event::Guided(answers)) => {
                let questions = self
                    .plan
                    .iter()
                    .flat_map(|plan| &plan.open_questions)
                    .cloned()
                    .collect::<Vec<_>>();
                self.guidance.push(format!(
                    "Asked: {}\nThe user: {answers}",
                    questions.join(" ")
                ));
                Stage::Plan
            }
            (
                Stage::Implement,
                Event::Implemented {
                    report,
                    is_diff_empty,
                },
            ) => {
                self.report = report;
                if deviation_in(&self.report).is_some() {
                    Stage::Deviation
                } else if is_diff_empty {
                    hold = Some(PauseReason::Problem(format!(
                        "nothing was changed; the report: {}",
                        one_line(&self.report, 600)
                    )));
                    Stage::Implement
                } else {
                    Stage::Verify
                }
            }
            (Stage::Deviation, Event::Guided(words)) => {
                let found = deviation_in(&self.report).unwrap_or_default();
                self.guidance.push(
                    format!("The last plan rested on a false premise: {found}\n{words}")
                        .trim()
                        .into(),
                );
                Stage::Plan
            }
            (Stage::Verify, Event::Verified(verification)) => {
                self.verification = Some(verification);
                Stage::Review
            }
            (Stage::Review | Stage::Findings, Event::Reviewed(review)) => self.after_review(review),
            (Stage::Findings, Event::Guided(words)) => {
                self.guidance
                    .push(format!("The user, on the findings: {words}"));
                *if self.host_rounds > 0 {
                    &mut self.host_rounds
                } else {
                    &mut self.fix_round
                } += 1;
                Stage::Implement
            }
            (Stage::Verify | Stage::Review | Stage::Findings | Stage::Finish, Event::Changed) => {
                Stage::Verify
            }
            (Stage::Finish, Event::Finished) => Stage::Done,
            (stage, Event::Aborted) if !stage.has_ended() => Stage::Aborted,
            _ => {
                return Err(UserError::new(format!(
                    "{} is at `{}`, where that does not fit",
                    self.id,
                    self.stage_name()
                )));
            }
        };
        (self.hold, self.leg, self.is_handed_in) = (hold, StageAttempt::default(), false);
        Ok(())
    }

    fn after_review(&mut self, Review { verdict, findings }: Review) -> Stage {
        self.findings = findings;
        match self.verification.as_ref().filter(|it| !it.has_passed) {
            None if verdict == Verdict::Approve => return Stage::Finish,
            None => {}
            Some(failed) => {
                let failure = format!("`{}` {}.", failed.command, failed.outcome);
                self.findings.push(Finding {
                    location: "the check".into(),
                    failure,
                    expected: "It passes.".into(),
                });
                if verdict == Verdict::Approve {
                    self.note(
                        "the review said APPROVE, which a failed verification turns into REVISE"
                            .into(),
                    );
                }
            }
        }
        if self.fix_round < self.max_fix_rounds {
            self.fix_round += 1;
        } else if self.cast.host_takes_over && self.host_rounds < MAX_HOST_ROUNDS {
            self.host_rounds += 1;
        } else {
            return Stage::Findings;
        }
        Stage::Implement
    }

    /// Who does the current stage, if it is one that a model does.
    pub fn doer(&self) -> Option<Executor> {
        let complexity = self
            .plan
            .as_ref()
            .map_or(Complexity::High, |plan| plan.complexity);
        match self.stage {
            Stage::Plan => Some(self.cast.plan.clone()),
            Stage::Implement if self.host_rounds > 0 => Some(Executor::Host),
            Stage::Implement => Some(self.cast.implementer(complexity)),
            Stage::Review => Some(self.cast.reviewer(self.host.as_ref(), &self.writers)),
            Stage::Setup | Stage::Verify | Stage::Finish => None,
            Stage::Questions
            | Stage::Deviation
            | Stage::Findings
            | Stage::Done
            | Stage::Aborted => None,
        }
    }

    /// Whether relay can take the next step with nobody's help.
    pub fn can_go_on(&self) -> bool {
        let is_for_user = matches!(
            self.stage,
            Stage::Questions | Stage::Deviation | Stage::Findings
        );
        let is_for_host = self.doer() == Some(Executor::Host) && !self.is_handed_in;
        !(self.stage.has_ended() || self.hold.is_some() || is_for_user || is_for_host)
    }
}

#[cfg(test)]
mod tests {
    use super::Stage::*;
    use super::*;

    fn plan(questions: &[&str]) -> Event {
        let open_questions = questions.iter().map(|&it| it.into()).collect();
        Event::Planned(super::Plan {
            complexity: Complexity::Standard,
            steps: vec![],
            verification: "v".into(),
            open_questions,
        })
    }

    fn implemented(report: &str, is_diff_empty: bool) -> Event {
        Event::Implemented {
            report: report.into(),
            is_diff_empty,
        }
    }

    fn verified(has_passed: bool) -> Event {
        Event::Verified(Verification {
            has_passed,
            ..Verification::default()
        })
    }

    fn reviewed(verdict: Verdict) -> Event {
        Event::Reviewed(super::Review {
            verdict,
            findings: vec![],
        })
    }

    #[test]
    fn each_stage_takes_its_own_events_and_no_others() {
        let events = [
            (Event::WorktreeMade, vec![(Setup, Stage::Plan)]),
            (plan(&[]), vec![(Stage::Plan, Implement)]),
            (plan(&["Which?"]), vec![(Stage::Plan, Questions)]),
            (
                Event::Guided("So.".into()),
                vec![
                    (Questions, Stage::Plan),
                    (Deviation, Stage::Plan),
                    (Findings, Implement),
                ],
            ),
            (implemented("Done.", false), vec![(Implement, Verify)]),
            (implemented("Done.", true), vec![(Implement, Implement)]),
            (
                implemented("PLAN DEVIATION: no such file.", true),
                vec![(Implement, Deviation)],
            ),
            (verified(false), vec![(Verify, Stage::Review)]),
            (
                reviewed(Verdict::Approve),
                vec![(Stage::Review, Finish), (Findings, Finish)],
            ),
            (
                reviewed(Verdict::Revise),
                vec![(Stage::Review, Implement), (Findings, Implement)],
            ),
            (
                Event::Changed,
                vec![
                    (Verify, Verify),
                    (Stage::Review, Verify),
                    (Findings, Verify),
                    (Finish, Verify),
                ],
            ),
            (Event::Finished, vec![(Finish, Done)]),
        ];
        for stage in [
            Setup,
            Stage::Plan,
            Questions,
            Implement,
            Deviation,
            Verify,
            Stage::Review,
            Findings,
            Finish,
            Done,
            Aborted,
        ] {
            let after = |event: &Event| {
                let mut flow = Flow {
                    stage,
                    max_fix_rounds: 2,
                    ..Flow::default()
                };
                let outcome = flow.advance(event.clone());
                assert!(outcome.is_ok() || flow.stage == stage);
                outcome.ok().map(|()| flow.stage)
            };
            for (event, moves) in &events {
                let expected = moves
                    .iter()
                    .find(|(from, _)| *from == stage)
                    .map(|(_, to)| *to);
                assert_eq!(after(event), expected, "{stage:?} {event:?}");
            }
            assert_eq!(
                after(&Event::Aborted),
                (!stage.has_ended()).then_some(Aborted)
            );
        }
    }

    #[test]
    fn a_failed_verification_is_never_approved_and_the_rounds_run_out() {
        for (host_takes_over, expected) in [
            (false, vec![false, false]),
            (true, vec![false, false, true, true, true]),
        ] {
            let mut flow = Flow {
                stage: Implement,
                max_fix_rounds: 2,
                ..Flow::default()
            };
            flow.cast.host_takes_over = host_takes_over;
            let mut is_hosts = Vec::new();
            while flow.stage == Implement {
                for event in [
                    implemented("Tests pass.", false),
                    verified(false),
                    reviewed(Verdict::Approve),
                ] {
                    flow.advance(event).unwrap();
                }
                is_hosts.extend(flow.doer().map(|doer| doer == Executor::Host));
            }
            assert_eq!(
                (flow.stage, is_hosts, flow.findings.len(), flow.can_go_on()),
                (Findings, expected, 1, false)
            );
        }
    }

    #[test]
    fn an_empty_diff_holds_the_flow() {
        let mut flow = Flow {
            stage: Implement,
            ..Flow::default()
        };
        flow.advance(implemented("Nothing to do.", true)).unwrap();
        assert!(
            matches!(&flow.hold, Some(PauseReason::Problem(it)) if it.contains("Nothing to do."))
                && !flow.can_go_on()
        );
    }
}
