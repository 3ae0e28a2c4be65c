//! Runs that claim tasks.

use super::*;
use crate::types::{RunId, SessionId};

#[test]
fn the_end_of_a_run_moves_only_its_task() {
    for (ending, status) in [
        (Status::Completed, Review),
        (Status::Incomplete, Blocked),
        (Status::Failed, Blocked),
        (Status::Cancelled, Blocked),
        (Status::TimedOut, Blocked),
    ] {
        let project = Project::with([plain(), under(1), under(2)]);
        let run = project.work_on(2, "s");
        assert_eq!(project.show(2).task.status, InProgress);

        project.end(&run, ending);

        assert_eq!(
            [1, 2, 3].map(|id| project.show(id).task.status),
            [Draft, status, Draft]
        );
        assert_eq!(
            project.show(2).task.cause,
            (status == Blocked).then(|| format!("{run} {ending}: a reason"))
        );
    }
}

#[test]
fn settling_moves_a_task_without_anyone_opening_the_board() {
    let project = Project::with([plain()]);
    project.end(&project.work_on(1, "s"), Status::Completed);

    Board::settle_project(&project.store, PROJECT.as_ref()).unwrap();

    let task = project.store.tasks(PROJECT.as_ref()).find(TaskId(1));
    assert_eq!(task.unwrap().unwrap().status, Review);
}

#[test]
fn a_run_that_was_killed_or_pruned_blocks_its_task() {
    let project = Project::with([plain(), plain()]);
    let owner = project.store.become_owner().unwrap();
    let run = project
        .store
        .start_run(&owner, &new_run(PROJECT, &SessionId::new("s"), None))
        .unwrap();
    project
        .person()
        .claim(TaskId(1), &run, &SessionId::new("s"))
        .unwrap();
    project
        .person()
        .claim(TaskId(2), &RunId::new("run-gone"), &SessionId::new("t"))
        .unwrap();

    drop(owner);

    assert!(
        project
            .show(1)
            .task
            .cause
            .unwrap()
            .contains("interrupted: the process in charge of it ended")
    );
    assert_eq!(
        project.show(2).task.cause.unwrap(),
        "run-gone is no longer on record"
    );
}

#[test]
fn these_statuses_can_be_claimed() {
    for (path, is_claimable) in [
        (&[][..], true),
        (&[Ready], true),
        (&[Blocked], true),
        (&[InProgress], true),
        (&[InProgress, Review], true),
        (&[InProgress, Review, Done], false),
        (&[Superseded], false),
        (&[Archived], false),
    ] {
        let project = Project::with([plain(), needing(1)]);
        let board = project.person();
        board.go(1, path).unwrap();

        assert_eq!(
            board.check_claim(TaskId(1), None).is_ok(),
            is_claimable,
            "{path:?}"
        );
        assert_eq!(
            board
                .claim(TaskId(1), &project.start("s", None), &SessionId::new("s"))
                .is_ok(),
            is_claimable,
            "{path:?}"
        );
        assert_eq!(
            board.check_claim(TaskId(2), None).is_ok(),
            path.contains(&Done),
            "{path:?}"
        );
    }
}

#[test]
fn a_live_run_holds_its_task_in_every_status() {
    let project = Project::with([plain()]);
    let run = project.work_on(1, "s");
    let board = project.person();
    let hint = format!("relay cancel {run}");
    project.start("t", None);
    project.worker("s").go(1, &[Review]).unwrap();

    project.refuses(&hint, || board.check_claim(TaskId(1), Some("s")));
    project.refuses(&hint, || {
        board.claim(TaskId(1), &RunId::new("run-other"), &SessionId::new("t"))
    });
    project.refuses(&hint, || board.give(1, "t"));
    project.refuses(&hint, || board.give(1, NONE));
    project.refuses(&hint, || board.go(1, &[InProgress]));

    project.worker("s").go(1, &[InProgress]).unwrap();
    project.end(&run, Status::Failed);
    assert_eq!(project.show(1).task.status, Blocked);
}

#[test]
fn a_task_taken_up_by_hand_stays_in_progress_for_its_agent() {
    let project = Project::with([plain()]);
    project.end(&project.work_on(1, "s"), Status::Failed);

    project.person().go(1, &[InProgress]).unwrap();

    project.refuses("in_progress, and assigned to s", || {
        project.person().check_claim(TaskId(1), None)
    });
    project.person().check_claim(TaskId(1), Some("s")).unwrap();
    project.person().give(1, NONE).unwrap();
    project.person().check_claim(TaskId(1), None).unwrap();
}

#[test]
fn a_run_and_its_claim_are_recorded_together_or_not_at_all() {
    let project = Project::with([plain()]);
    let store = &project.store;
    let board = project.person();
    let start = |session| {
        store.atomically(|| {
            board.claim(
                TaskId(1),
                &project.start(session, None),
                &SessionId::new(session),
            )
        })
    };

    assert_eq!(
        ["s", "t"].map(|session| start(session).is_ok()),
        [true, false]
    );
    assert_eq!(store.runs(None, 10).unwrap().len(), 1);

    store
        .atomically(|| {
            board
                .add(json!({ "status": "done" }))
                .or_else(|_| board.add(plain()))
        })
        .unwrap();
    assert_eq!(board.ids(json!({})), [1, 2]);
}

#[test]
fn reading_does_not_wait_for_a_writer() {
    let project = Project::with([plain(), needing(1)]);
    project.person().finish(1);
    project.work_on(2, "s");
    let other = Store::open_in(project.folder.path()).unwrap();
    let retention = Retention {
        done: Some(0),
        archived: None,
    };

    let read = || {
        Board::open(&other, PROJECT.as_ref(), Actor::Person, retention)?
            .get(Lookup { task_id: TaskId(2) })
    };

    project.store.atomically(read).unwrap();
}

#[test]
fn an_agent_is_a_run_of_this_project() {
    let project = Project::with([plain()]);
    let foreign = project
        .store
        .start_run(
            &project.owner,
            &new_run("/other", &SessionId::new("t"), None),
        )
        .unwrap();

    project.refuses("this project has no run or session", || {
        project.person().give(1, &foreign)
    });
    assert_eq!(
        project
            .person()
            .give(1, &project.start("s", None))
            .unwrap()
            .task
            .agent_id
            .unwrap(),
        "s"
    );
}
