use std::fs;
use std::os::unix::fs::PermissionsExt;

use super::*;
use crate::config::Mode;
use crate::types::{RunId, SessionId};

fn start(store: &Store, owner: &Owner, task: &str) -> Result<RunId> {
    let run = NewRun {
        mode: Mode::Process,
        model: "m",
        agent_type: None,
        title: task,
        task,
        project: Path::new("/project"),
        session: &SessionId::new("session"),
        parent: None,
        caller_session: None,
        worker_config: serde_json::Value::Null,
    };
    store.start_run(owner, &run)
}

fn fresh() -> (tempfile::TempDir, Store, Owner) {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open_in(&folder.path().join("state")).unwrap();
    let owner = store.become_owner().unwrap();
    (folder, store, owner)
}

fn completed(result: &str) -> Ending {
    Ending {
        status: Status::Completed,
        result: result.into(),
        problem: None,
    }
}

#[test]
fn an_ended_run_never_changes() {
    let (_folder, store, owner) = fresh();
    let id = start(&store, &owner, "a task").unwrap();

    store.end_run(&id, &completed("first")).unwrap();
    store
        .end_run(
            &id,
            &Ending {
                status: Status::Failed,
                ..completed("second")
            },
        )
        .unwrap();
    drop(owner);

    assert_eq!(store.run(&id).unwrap().status, Status::Completed);
    assert_eq!(store.texts(&id).unwrap().result.unwrap(), "first");
}

#[test]
fn a_run_waits_while_an_ask_is_open_and_is_interrupted_when_its_owner_goes() {
    let (_folder, store, owner) = fresh();
    let id = start(&store, &owner, "a task").unwrap();
    let status = || store.run_named("session").unwrap().status;
    let subject = &AskKind::Question {
        questions: Vec::new(),
    };
    let time_limit = Duration::from_secs(60);
    let ask = store
        .add_ask(&NewAsk {
            run: Some(&id),
            project: "/p".as_ref(),
            subject,
            context: None,
            time_limit,
        })
        .unwrap()
        .id;
    store.pass_up(&ask, None).unwrap();
    assert_eq!(status(), Status::Waiting);

    assert_eq!(
        [(); 2].map(|()| store.answer(&ask, &Answer::Allow).unwrap()),
        [true, false]
    );
    assert_eq!(status(), Status::Running);

    drop(owner);
    assert_eq!(status(), Status::Interrupted);
    assert!(store.live_runs().unwrap().is_empty());
}

#[test]
fn only_other_sessions_runs_that_ended_long_ago_are_pruned() {
    let (_folder, store, owner) = fresh();
    let [own, old, recent, live] =
        ["own", "old", "recent", "live"].map(|task| start(&store, &owner, task).unwrap());
    store
        .add_event(
            &old,
            &RunEvent::Note {
                text: "gone with its run".into(),
            },
        )
        .unwrap();
    let days_ago = |days: u64| Time(Time::now().0 - Duration::from_hours(days * 24));
    store
        .db
        .execute("UPDATE runs SET session = id WHERE id != ?", [&own])
        .unwrap();
    store
        .db
        .execute("UPDATE runs SET started_at = ?", [days_ago(90)])
        .unwrap();
    for (id, days) in [(&own, 31), (&old, 31), (&recent, 29)] {
        store
            .db
            .execute(
                "UPDATE runs SET status = 'failed', ended_at = ? WHERE id = ?",
                (days_ago(days), id),
            )
            .unwrap();
    }

    let new = start(&store, &owner, "new").unwrap();

    let left: Vec<_> = store
        .runs(None, 10)
        .unwrap()
        .into_iter()
        .map(|run| run.id)
        .collect();
    assert_eq!(left, [new, live, recent, own]);
    assert!(store.events(&old, 0).unwrap().is_empty());
}

#[test]
fn a_ticket_is_good_once_and_for_its_own_kind() {
    let (_folder, store, _) = fresh();
    let tokens = OneTimeTokens::open_in(&store.folder);
    let id = tokens.add("call", &"contents").unwrap();
    let detour = format!("call-/../{id}");
    fs::create_dir(store.folder.join("tickets/call-")).unwrap();

    let tries = [
        ("approval", &id),
        ("call", &detour),
        ("call", &id),
        ("call", &id),
    ];
    let takings = tries.map(|(kind, id)| tokens.take(kind, id, |_: &String| true));

    assert_eq!(takings, [None, None, Some("contents".into()), None]);
}

#[test]
fn the_log_stays_short_when_each_process_writes_once() {
    let folder = tempfile::tempdir().unwrap();
    for _ in 0..60 {
        let store = Store::open_in(folder.path()).unwrap();
        start(&store, &store.become_owner().unwrap(), &"x".repeat(50_000)).unwrap();
    }

    assert!(
        folder
            .path()
            .join("relay.db-wal")
            .metadata()
            .map_or(0, |log| log.len())
            < 2 * SHORT_WAL_BYTES
    );
}

#[test]
fn a_full_disk_is_named_and_loses_nothing() {
    let (_folder, store, owner) = fresh();
    let id = start(&store, &owner, "a task").unwrap();
    store.db.pragma_update(None, "max_page_count", 1).unwrap();

    let error = start(&store, &owner, &"x".repeat(100_000))
        .unwrap_err()
        .to_string();

    assert!(error.contains("is on a full disk"), "{error}");
    assert!(error.contains("free some space"), "{error}");
    assert_eq!(
        store
            .runs(None, 10)
            .unwrap()
            .into_iter()
            .map(|run| run.id)
            .collect::<Vec<_>>(),
        [id]
    );
}

#[test]
fn a_store_from_a_newer_relay_is_left_alone() {
    let (_folder, store, _) = fresh();
    store.db.pragma_update(None, "user_version", 99).unwrap();

    assert!(
        Store::open_in(&store.folder)
            .err()
            .unwrap()
            .to_string()
            .contains("newer relay")
    );
    assert_eq!(format_of(&store.db).unwrap(), 99);
}

#[test]
fn the_store_is_private() {
    let (_folder, store, owner) = fresh();
    start(&store, &owner, "a task").unwrap();

    let paths = fs::read_dir(&store.folder)
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .chain([store.folder.clone()]);
    let modes: Vec<_> = paths
        .map(|path| path.metadata().unwrap().permissions().mode() & 0o077)
        .collect();
    assert_eq!(modes, [0; 5]);
}
