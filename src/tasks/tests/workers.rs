//! What models may and may not do.

use super::*;
use crate::types::RunId;

const OUT_OF_SCOPE: &str = "is not under a task that is assigned to you";

#[test]
fn a_worker_reads_everything_and_writes_only_its_own() {
    let project = Project::with([plain(), under(1), under(2), under(1)]);
    project.work_on(2, "s");
    let worker = project.worker("s");

    assert_eq!(worker.ids(json!({})), [1, 2, 3, 4]);
    worker.add(plain()).unwrap();
    worker.add(under(3)).unwrap();
    for id in [2, 3, 5, 6] {
        worker.edit(id, json!({ "comment": "Mine." })).unwrap();
    }
    for id in [1, 4] {
        project.refuses(OUT_OF_SCOPE, || {
            worker.edit(id, json!({ "comment": "Not mine." }))
        });
        project.refuses(OUT_OF_SCOPE, || worker.edit(id, needing(5)));
        project.refuses(OUT_OF_SCOPE, || worker.edit(id, under(2)));
        project.refuses(OUT_OF_SCOPE, || worker.edit(5, under(id)));
        project.refuses(OUT_OF_SCOPE, || worker.add(under(id)));
        project.refuses(OUT_OF_SCOPE, || worker.go(id, &[Blocked]));
        project.refuses(OUT_OF_SCOPE, || worker.give(id, "s"));
        project.refuses(OUT_OF_SCOPE, || worker.check_claim(TaskId(id), None));
        project.refuses(OUT_OF_SCOPE, || {
            worker.claim(
                TaskId(id),
                &RunId::new("run-child"),
                &SessionId::new("child"),
            )
        });
    }
}

#[test]
fn a_worker_cannot_reach_what_others_put_under_a_task_of_its_making() {
    let project = Project::with([plain()]);
    let run = project.work_on(1, "s");
    let worker = project.worker("s");
    project.start("child", Some(&run));
    worker.add(plain()).unwrap();
    worker.give(2, "child").unwrap();
    project.worker("child").add(under(2)).unwrap();
    worker.give(2, NONE).unwrap();
    worker.check_claim(TaskId(2), None).unwrap();

    project.person().add(under(3)).unwrap();

    project.refuses(OUT_OF_SCOPE, || worker.go(4, &[Ready]));
    project.refuses("not yours", || worker.give(2, "s"));
    project.refuses("not yours", || worker.edit(2, under(1)));
    project.refuses("not yours", || worker.check_claim(TaskId(2), None));
}

#[test]
fn a_worker_cannot_change_the_terms_of_the_task_that_it_was_given() {
    let project = Project::with([
        plain(),
        plain(),
        json!({ "parent_id": 2, "depends_on": 1 }),
        under(2),
    ]);
    project.start("s", None);
    let worker = project.worker("s");
    let easier = json!({ "acceptance_criteria": "Anything." });
    project.person().give(2, "s").unwrap();
    project.person().give(3, "s").unwrap();
    worker.give(3, NONE).unwrap();

    for fields in [
        easier.clone(),
        json!({ "depends_on": [] }),
        json!({ "parent_id": "none" }),
    ] {
        project.refuses("which you were given to do", || worker.edit(3, fields));
    }
    project.refuses("you cannot drop task-3", || worker.go(3, &[Superseded]));
    project.refuses("you cannot drop task-3", || worker.go(3, &[Archived]));

    worker
        .edit(
            3,
            json!({ "acceptance_criteria": "It works.", "depends_on": [1, 4] }),
        )
        .unwrap();
    worker.edit(4, easier.clone()).unwrap();
    worker.add(plain()).unwrap();
    worker.give(5, "s").unwrap();
    worker.edit(5, easier).unwrap();
}

#[test]
fn a_worker_does_not_approve_its_own_work_even_through_another() {
    let project = Project::with([plain(), under(1)]);
    let run = project.work_on(2, "s");
    project.start("grandchild", Some(&project.start("child", Some(&run))));
    project.start("reviewer", None);
    project.end(&run, Status::Completed);
    project.person().give(2, NONE).unwrap();

    for session in ["s", "child", "grandchild"] {
        project.person().give(1, session).unwrap();
        project.refuses("nobody approves their own work", || {
            project.worker(session).go(2, &[Done])
        });
    }
    project.person().give(1, "reviewer").unwrap();
    project.worker("reviewer").go(2, &[Done]).unwrap();
}

#[test]
fn a_lead_approves_what_it_delegated_but_not_what_it_did() {
    let project = Project::with([plain(), plain(), plain()]);
    project.end(&project.work_on(1, "s"), Status::Completed);
    project.lead("a").go(1, &[Done]).unwrap();

    project.lead("a").go(2, &[InProgress]).unwrap();
    project.lead("b").go(2, &[Review]).unwrap();
    for name in ["a", "b"] {
        project.refuses("nobody approves their own work", || {
            project.lead(name).go(2, &[Done])
        });
    }
    project.lead("c").go(2, &[Done]).unwrap();

    project.person().finish(3);
}
