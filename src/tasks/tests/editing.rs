//! Writing, listing and pruning tasks.

use super::*;

#[test]
fn a_bad_field_is_named_and_changes_nothing() {
    let project = Project::with([plain()]);
    let long = |length| "字".repeat(length);
    for (fields, reason) in [
        (json!({ "title": " \n" }), "the title is empty"),
        (
            json!({ "title": long(501) }),
            "the title has 501 characters, and the limit is 500",
        ),
        (
            json!({ "description": long(100_001) }),
            "the description has 100001 characters",
        ),
        (
            json!({ "acceptance_criteria": long(5_001) }),
            "an acceptance criterion has 5001",
        ),
        (
            json!({ "acceptance_criteria": vec!["x"; 101] }),
            "101 acceptance criteria",
        ),
        (json!({ "depends_on": vec![1; 201] }), "201 dependencies"),
        (
            json!({ "title": "New", "depends_on": [2] }),
            "this project has no task-2",
        ),
        (
            json!({ "title": "New", "parent_id": "task-2" }),
            "this project has no task-2",
        ),
    ] {
        project.refuses(reason, || project.person().add(fields.clone()));
        project.refuses(reason, || project.person().edit(1, fields));
    }
    project.refuses("the comment has 20001", || {
        project.person().edit(1, json!({ "comment": long(20_001) }))
    });
    project.refuses("nothing to change", || {
        project.person().edit(1, json!({ "parent_id": null }))
    });
    project.refuses("cannot go from draft to done", || {
        project.person().add(json!({ "status": "done" }))
    });
    assert_eq!(
        project
            .person()
            .add(json!({ "title": long(500) }))
            .unwrap()
            .task
            .task_id,
        TaskId(2)
    );
}

#[test]
fn bad_input_says_what_was_expected() {
    for (filter, reason) in [
        (
            json!({ "status": ["ready", "open"] }),
            "unknown variant `open`, expected one of `draft`",
        ),
        (json!({ "parent_id": "run-1" }), "`run-1` is not a task id"),
        (json!({ "parent_id": -1 }), "`-1` is not a task id"),
        (json!({ "parent": 1 }), "unknown field `parent`"),
    ] {
        let error = serde_json::from_value::<Filter>(filter)
            .unwrap_err()
            .to_string();
        assert!(error.contains(reason), "{error}");
    }
}

#[test]
fn schemas_are_flat() {
    for schema in [
        schemars::schema_for!(NewTask),
        schemars::schema_for!(Changes),
        schemars::schema_for!(Filter),
    ] {
        let text = schema.as_value().to_string();
        assert!(!text.contains("$ref"), "{text}");
        assert!(!text.contains("Of\""), "{text}");
    }
}

#[test]
fn a_cycle_is_refused_whichever_link_would_close_it() {
    let project = Project::with([plain(), under(1), needing(1)]);
    let board = project.person();

    project.refuses("task-1 -> task-3 -> task-1", || board.edit(1, needing(3)));
    project.refuses("task-2 -> task-3 -> task-1 -> its child task-2", || {
        board.edit(2, needing(3))
    });
    project.refuses("task-3 -> task-1 -> its child task-3", || {
        board.edit(3, under(1))
    });
    project.refuses("task-1 -> its child task-2 -> its child task-1", || {
        board.edit(1, under(2))
    });
    project.refuses("task-1 -> its child task-1", || board.edit(1, under(1)));
    project.refuses("task-4 -> task-1 -> its child task-4", || {
        board.add(json!({ "parent_id": 1, "depends_on": 1 }))
    });

    board.edit(1, needing(2)).unwrap();
    board
        .edit(3, json!({ "parent_id": 1, "depends_on": [] }))
        .unwrap();
}

#[test]
fn the_tree_is_at_most_50_deep() {
    let project = Project::with(
        [plain()]
            .into_iter()
            .chain((1..50).map(under))
            .chain([plain(), under(51)]),
    );

    project.refuses("51 levels deep", || project.person().add(under(50)));
    project.refuses("51 levels deep", || project.person().edit(51, under(49)));
    project.person().edit(51, under(48)).unwrap();
}

#[test]
fn only_a_leaf_is_held_back_by_missing_criteria() {
    let project = Project::with([
        json!({ "acceptance_criteria": [" "] }),
        json!({ "status": "ready" }),
    ]);
    let board = project.person();
    assert!(project.show(1).warnings[0].contains("no acceptance_criteria in task-1"));

    project.refuses("it has no acceptance_criteria", || board.go(1, &[Ready]));
    project.refuses("it has no acceptance_criteria", || {
        board.check_claim(TaskId(1), None)
    });
    project.refuses("keep at least one", || {
        board.edit(2, json!({ "acceptance_criteria": [] }))
    });

    board.edit(2, under(1)).unwrap();
    board.go(1, &[Ready, InProgress]).unwrap();
}

#[test]
fn only_approval_satisfies_a_dependency() {
    for (path, is_satisfied) in [
        (&[InProgress, Review][..], false),
        (&[Superseded], false),
        (&[Archived], false),
        (&[InProgress, Review, Superseded, Archived], false),
        (&[InProgress, Review, Done], true),
        (&[InProgress, Review, Done, Archived], true),
        (&[InProgress, Review, Done, Ready], false),
        (
            &[InProgress, Review, Done, Archived, Draft, Archived],
            false,
        ),
    ] {
        let project = Project::with([plain(), needing(1)]);
        project.person().go(1, path).unwrap();

        let is_dropped = !is_satisfied && path.last().unwrap().has_ended();
        assert_eq!(
            [1, 2].map(|id| !project.show(id).warnings.is_empty()),
            [is_dropped; 2],
            "{path:?}"
        );
        assert_eq!(
            project.person().go(2, &[InProgress]).is_ok(),
            is_satisfied,
            "{path:?}"
        );
    }
}

#[test]
fn nothing_under_an_ended_task_is_open() {
    let project = Project::with([plain(), under(1), plain()]);
    let board = project.person();
    board.go(1, &[InProgress, Review]).unwrap();
    project.refuses("unfinished children: task-2", || board.go(1, &[Done]));
    board.finish(2);
    board.go(1, &[Done]).unwrap();

    project.refuses("its parent task-1 has ended", || board.go(2, &[Ready]));
    project.refuses("task-1 is done; move it to ready", || board.add(under(1)));
    project.refuses("task-1 is done", || board.edit(3, under(1)));
    project.refuses("task-1 is done", || {
        board.edit(1, json!({ "acceptance_criteria": "Less." }))
    });
    board.edit(1, json!({ "comment": "Shipped." })).unwrap();
}

#[test]
fn a_block_has_a_cause_until_it_is_lifted() {
    let project = Project::with([plain(), needing(1)]);
    let board = project.person();
    let cause = |id| project.show(id).task.cause;
    for id in [1, 2] {
        board.go(id, &[Blocked]).unwrap();
    }
    assert_eq!(
        [cause(1), cause(2)],
        [None, Some("waits for task-1".into())]
    );

    board.edit(1, json!({ "comment": "No\nkey." })).unwrap();
    assert_eq!(cause(1).unwrap(), "No key.");

    board.go(1, &[Ready]).unwrap();
    assert_eq!(cause(1), None);
}

#[test]
fn a_list_hides_ended_tasks_and_comes_in_pages() {
    let project = Project::with([plain()].into_iter().chain((0..60).map(|_| under(1))));
    let board = project.person();
    let run = project.start("s", None);
    board.finish(2);
    board.go(3, &[Ready]).unwrap();
    board.give(4, "s").unwrap();

    assert_eq!(board.list(Filter::default()).unwrap().left_out, 10);
    assert_eq!(board.ids(json!({ "limit": 3 })), [1, 3, 4]);
    assert_eq!(board.ids(json!({ "limit": 2, "after": 4 })), [5, 6]);
    assert_eq!(
        board.ids(json!({ "status": ["ready", "done", "ready"], "parent_id": 1 })),
        [2, 3]
    );
    assert_eq!(board.ids(json!({ "agent_id": run })), [4]);
    assert_eq!(
        project.show(1).warnings,
        ["only the first 50 of 60 children are shown"]
    );
    project.refuses("no run or session `t`", || {
        board.list(input(json!({}), json!({ "agent_id": "t" })))
    });
    project.refuses("no task-99", || board.list(input(json!({}), under(99))));
}

#[test]
fn retention_keeps_a_task_until_nothing_points_to_it() {
    let project = Project::with([
        plain(),
        under(1),
        plain(),
        needing(3),
        plain(),
        plain(),
        under(6),
        plain(),
    ]);
    let board = project.person();
    board
        .edit(7, json!({ "parent_id": "none", "depends_on": 5 }))
        .unwrap();
    for id in [2, 1, 3, 5, 6] {
        board.finish(id);
    }
    board.go(8, &[Archived]).unwrap();
    let left = |done, archived| {
        let board = Board::open(
            &project.store,
            PROJECT.as_ref(),
            Actor::Person,
            Retention { done, archived },
        );
        board.unwrap().ids(json!({ "status": TaskStatus::all() }))
    };

    assert_eq!(left(Some(1), Some(u32::MAX)).len(), 8);
    assert_eq!(left(Some(0), None), [3, 4, 5, 7, 8]);
    board.edit(7, json!({ "depends_on": [] })).unwrap();
    board.go(4, &[Archived]).unwrap();
    assert_eq!(left(Some(0), Some(0)), [7]);
    assert_eq!(board.add(plain()).unwrap().task.task_id, TaskId(9));
}
