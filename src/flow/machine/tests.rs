//! The state machine's transitions, as tables.

use std::assert_matches;

use serde_json::json;

use super::*;
use crate::config::Backend;
use crate::flow::check::Verification;
use crate::flow::stage_models::Executor;
use crate::flow::state::Stage::{
    Aborted, Deviation, Done, Findings, Finish, Implement, Questions, Setup, Verify,
};
use crate::types::Usage;

const STAGES: [Stage; 11] = [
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
];
const MODEL_STAGES: [Stage; 3] = [Stage::Plan, Implement, Stage::Review];
const START: SystemTime = SystemTime::UNIX_EPOCH;
const APPROVE: &str = r#"{"verdict":"APPROVE"}"#;
const REVISE: &str =
    r#"{"verdict":"REVISE","findings":[{"location":"a","failure":"b","expected":"c"}]}"#;

fn plan(open_questions: &[&str]) -> String {
    let plan = json!({
        "complexity": "STANDARD",
        "steps": [{ "change": "c", "files": ["a"] }],
        "verification": "make test",
        "open_questions": open_questions,
    });
    plan.to_string()
}

fn flow_at(stage: Stage) -> Flow {
    Flow {
        stage,
        max_fix_rounds: 2,
        time_limit: Duration::from_mins(90),
        ..Flow::default()
    }
}

fn after(mut flow: Flow, events: impl IntoIterator<Item = Event>) -> Flow {
    for event in events {
        flow.advance(event).unwrap();
    }
    flow
}

fn running_at(stage: Stage) -> Flow {
    after(flow_at(stage), [started()])
}

fn started() -> Event {
    Event::RunStarted {
        run: RunId::new("run-1"),
        now: START,
    }
}

fn ended_run(status: Status, answer: Result<String, String>) -> EndedRun {
    EndedRun {
        id: RunId::new("run-1"),
        model: "sonnet".into(),
        status,
        usage: Usage::default(),
        answer,
        writers: Vec::new(),
        is_diff_empty: false,
    }
}

fn answered(answer: &str) -> Event {
    Event::RunEnded(ended_run(Status::Completed, Ok(answer.into())))
}

fn answered_with_no_change(answer: &str) -> Event {
    Event::RunEnded(EndedRun {
        is_diff_empty: true,
        ..ended_run(Status::Completed, Ok(answer.into()))
    })
}

fn failed(status: Status) -> Event {
    Event::RunEnded(ended_run(status, Err("it broke".into())))
}

fn checked(has_passed: bool) -> Event {
    Event::Checked(Verification {
        has_passed,
        ..Verification::default()
    })
}

fn continued(is_run_live: bool) -> Event {
    Event::Continued { is_run_live }
}

fn from_person(text: &str) -> Event {
    Event::Received(Submission {
        text: text.into(),
        host: None,
        is_from_person: true,
    })
}

fn host() -> Host {
    Host {
        backend: Backend::Codex,
        model: None,
    }
}

fn from_host(text: &str) -> Event {
    Event::Received(Submission {
        text: text.into(),
        host: Some(host()),
        is_from_person: false,
    })
}

/// The stage that an event leads to. One that is refused must have changed nothing.
fn next_stage(mut flow: Flow, event: &Event) -> Option<Stage> {
    let before = json!(flow);
    if flow.advance(event.clone()).is_ok() {
        return Some(flow.stage);
    }
    assert_eq!(json!(flow), before, "{event:?}");
    None
}

fn problem_of(flow: &Flow) -> Option<&str> {
    match &flow.pause {
        Some(PauseReason::Problem(problem)) => Some(problem),
        _ => None,
    }
}

#[test]
fn a_stage_with_no_run_takes_its_own_events_and_no_others() {
    let stays = |stages: &[Stage]| stages.iter().map(|&stage| (stage, stage)).collect();
    let to = |to, stages: &[Stage]| stages.iter().map(|&stage| (stage, to)).collect::<Vec<_>>();
    let open_stages = &STAGES[..9];
    let since_implement = [Verify, Stage::Review, Findings, Finish];
    let guided = vec![
        (Stage::Plan, Stage::Plan),
        (Questions, Stage::Plan),
        (Implement, Implement),
        (Deviation, Stage::Plan),
        (Stage::Review, Stage::Review),
        (Findings, Implement),
    ];
    let table = [
        (Event::WorktreeMade, vec![(Setup, Stage::Plan)]),
        (started(), stays(&MODEL_STAGES)),
        (from_person("So."), guided),
        (Event::CheckNeedsApproval, stays(&[Verify])),
        (
            Event::CheckAllowed("true".into()),
            to(Verify, &since_implement),
        ),
        (checked(false), vec![(Verify, Stage::Review)]),
        (Event::BranchChanged, to(Verify, &since_implement)),
        (Event::Finished, vec![(Finish, Done)]),
        (Event::Stopped("No.".into()), stays(open_stages)),
        (Event::Aborted, to(Aborted, open_stages)),
        (Event::Noted("See.".into()), stays(&STAGES)),
        (
            Event::HostsWorkCommitted {
                is_diff_empty: false,
            },
            vec![],
        ),
        (answered("Done."), vec![]),
        (Event::RunLost, vec![]),
        (Event::TimeLimitNear, vec![]),
    ];
    for (event, moves) in table {
        for stage in STAGES {
            let found = moves.iter().find(|(from, _)| *from == stage);
            let expected = found.map(|(_, to)| *to);
            assert_eq!(
                next_stage(flow_at(stage), &event),
                expected,
                "{stage} {event:?}"
            );
        }
    }
}

#[test]
fn a_runs_answer_decides_the_next_stage() {
    let deviation = answered_with_no_change("PLAN DEVIATION: no such file.");
    for (stage, event, expected) in [
        (Stage::Plan, answered(&plan(&[])), Implement),
        (Stage::Plan, answered(&plan(&["Which?"])), Questions),
        (Implement, answered("Done."), Verify),
        (Implement, answered_with_no_change("Done."), Implement),
        (Implement, deviation, Deviation),
        (Stage::Review, answered(APPROVE), Finish),
        (Stage::Review, answered(REVISE), Implement),
    ] {
        let flow = after(running_at(stage), [event.clone()]);
        assert_eq!(flow.stage, expected, "{event:?}");
        assert_eq!(flow.work, StageWork::default(), "{event:?}");
        assert_eq!(flow.results.len(), 1, "{event:?}");
    }
}

#[test]
fn a_stage_that_has_a_run_takes_no_second_run_and_no_text() {
    for stage in MODEL_STAGES {
        for event in [started(), from_person("So."), from_person(APPROVE)] {
            assert_eq!(
                next_stage(running_at(stage), &event),
                None,
                "{stage} {event:?}"
            );
        }
    }
}

#[test]
fn only_the_person_gives_a_verdict_that_is_not_the_hosts() {
    for stage in [Stage::Review, Findings] {
        for (event, expected) in [
            (from_person(APPROVE), Some(Finish)),
            (from_person(REVISE), Some(Implement)),
            (from_person("{ broken"), None),
            (from_host(APPROVE), None),
        ] {
            assert_eq!(
                next_stage(flow_at(stage), &event),
                expected,
                "{stage} {event:?}"
            );
        }
    }
}

#[test]
fn not_even_the_person_approves_a_failed_check() {
    let flow = after(flow_at(Verify), [checked(false)]);
    assert_eq!(next_stage(flow, &from_person(APPROVE)), None);
}

#[test]
fn a_failed_check_is_never_approved_and_the_rounds_run_out() {
    for (host_takes_over, expected) in [
        (false, vec![false, false]),
        (true, vec![false, false, true, true, true]),
    ] {
        let mut flow = flow_at(Implement);
        flow.models.host_takes_over = host_takes_over;
        let mut is_hosts_round = Vec::new();
        while flow.stage == Implement {
            let implemented = if flow.is_hosts_stage() {
                let is_diff_empty = false;
                [
                    from_host("Tests pass."),
                    Event::HostsWorkCommitted { is_diff_empty },
                ]
            } else {
                [started(), answered("Tests pass.")]
            };
            flow = after(flow, implemented);
            flow = after(flow, [checked(false), started(), answered(APPROVE)]);
            if flow.stage == Implement {
                is_hosts_round.push(flow.is_hosts_stage());
            }
        }
        assert_eq!(flow.stage, Findings);
        assert_eq!(is_hosts_round, expected);
        assert_eq!(flow.findings.len(), 1);
        assert!(!flow.can_go_on());
    }
}

#[test]
fn an_empty_diff_stops_the_flow() {
    let flow = after(
        running_at(Implement),
        [answered_with_no_change("Nothing to do.")],
    );
    let problem = "nothing was changed; the report: Nothing to do.";
    assert_eq!(problem_of(&flow), Some(problem));
    assert!(!flow.can_go_on());
}

#[test]
fn a_run_that_does_not_finish_its_stage_is_retried_unasked_only_once() {
    let killed = || failed(Status::Interrupted);
    let malformed = || answered("I would change it.");
    for (case, events, goes_on) in [
        ("failed", vec![failed(Status::Failed)], false),
        ("cancelled", vec![failed(Status::Cancelled)], false),
        ("killed", vec![killed()], true),
        ("killed twice", vec![killed(), started(), killed()], false),
        ("malformed", vec![malformed()], true),
        (
            "malformed twice",
            vec![malformed(), started(), malformed()],
            false,
        ),
        ("one of each", vec![killed(), started(), malformed()], true),
        (
            "failed, then continued",
            vec![continued(false), failed(Status::Failed)],
            true,
        ),
        (
            "continued, then failed",
            vec![continued(true), failed(Status::Failed)],
            false,
        ),
        (
            "killed before and after a continue",
            vec![continued(false), killed(), started(), killed()],
            true,
        ),
    ] {
        let flow = after(running_at(Stage::Plan), events);
        assert_matches!(flow.work.attempt, Attempt::Retry { .. }, "{case}");
        assert_eq!(flow.can_go_on(), goes_on, "{case}");
        assert!(after(flow, [continued(false)]).can_go_on(), "{case}");
    }
}

#[test]
fn a_retry_is_told_what_the_user_adds() {
    let flow = after(
        running_at(Implement),
        [failed(Status::Failed), from_person("Be brief.")],
    );
    let expected = Attempt::Retry {
        run: RunId::new("run-1"),
        prompt: format!("{RESUME_PROMPT}\n\nThe user adds: Be brief."),
    };
    assert_eq!(flow.work.attempt, expected);
}

#[test]
fn a_run_that_was_pruned_is_started_again() {
    let flow = after(running_at(Stage::Review), [Event::RunLost]);
    assert_eq!(flow.work.attempt, Attempt::NotStarted);
    assert!(flow.can_go_on());
}

#[test]
fn an_implementer_that_fails_still_counts_as_a_writer() {
    let run = EndedRun {
        writers: vec![host().identity()],
        ..ended_run(Status::Failed, Err("it broke".into()))
    };
    let flow = after(running_at(Implement), [Event::RunEnded(run)]);
    assert_eq!(flow.writers, [host().identity()]);
    assert_eq!(problem_of(&flow), Some("run-1 on sonnet failed: it broke"));
}

#[test]
fn a_hosts_stage_waits_until_it_is_handed_in() {
    let mut flow = flow_at(Implement);
    flow.models.high = Executor::Host;
    assert!(!flow.can_go_on());

    let flow = after(flow, [from_host("Done.")]);
    assert!(flow.can_go_on());
    assert_eq!(flow.writers, [host().identity()]);
    assert_eq!(flow.results[0].model, "codex (host)");
}

#[test]
fn the_user_is_asked_shortly_before_the_time_limit() {
    let extended = || Event::TimeExtended {
        now: START + Duration::from_mins(100),
    };
    let suspended = Event::Suspended(Duration::from_mins(7));
    // In minutes.
    for (time_limit, event, check_in) in [
        (90, None, 75),
        (20, None, 15),
        (90, Some(suspended), 82),
        (90, Some(extended()), 130),
        (20, Some(extended()), 120),
    ] {
        let flow = Flow {
            time_limit: Duration::from_mins(time_limit),
            ..flow_at(Implement)
        };
        let flow = after(after(flow, [started()]), event);
        assert_eq!(
            flow.run().unwrap().check_in,
            START + Duration::from_mins(check_in)
        );
    }
}

#[test]
fn a_time_limit_beyond_the_clock_is_never_near() {
    let flow = Flow {
        time_limit: Duration::MAX,
        ..flow_at(Implement)
    };
    let flow = after(flow, [started()]);
    assert!(flow.run().unwrap().check_in > START + MAX_TIME_LIMIT / 2);
}

#[test]
fn continue_ends_each_pause() {
    for (flow, event) in [
        (running_at(Implement), Event::TimeLimitNear),
        (flow_at(Verify), Event::CheckNeedsApproval),
        (flow_at(Setup), Event::Stopped("No.".into())),
    ] {
        let paused = after(flow, [event.clone()]);
        assert!(!paused.can_go_on(), "{event:?}");
        assert!(after(paused, [continued(true)]).can_go_on(), "{event:?}");
    }
}

#[test]
fn continue_with_no_input_moves_only_a_deviation_on() {
    for stage in STAGES {
        let expected = if stage == Deviation {
            Stage::Plan
        } else {
            stage
        };
        assert_eq!(
            next_stage(flow_at(stage), &continued(false)),
            Some(expected)
        );
    }
}

#[test]
fn an_allowed_command_becomes_the_check() {
    let events = [
        answered(&plan(&[])),
        started(),
        answered("Done."),
        Event::CheckAllowed("make all".into()),
    ];
    let flow = after(running_at(Stage::Plan), events);
    assert_eq!(flow.check_command(), "make all");
    assert_eq!(flow.allowed_checks, ["make all"]);
}
