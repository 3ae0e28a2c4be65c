//! An ask's way through its states, on a real store.

use std::path::Path;
use std::time::Duration;

use tempfile::TempDir;

use super::{AskState, expire_if_due, pending};
use crate::caller::Caller;
use crate::config::Mode;
use crate::store::{Answer, AskKind, NewAsk, NewRun, Owner, Store};
use crate::types::{AskId, RunId, SessionId};

const LONG_ENOUGH: Duration = Duration::from_mins(10);

/// A store with one run that is going.
struct Fixture {
    store: Store,
    run: RunId,
    _owner: Owner,
    _folder: TempDir,
}

impl Fixture {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open_in(folder.path()).unwrap();
        let owner = store.become_owner().unwrap();
        let run = NewRun {
            mode: Mode::Process,
            model: "m",
            agent_type: None,
            title: "A task",
            task: "A task",
            project: Path::new("/project"),
            session: &SessionId::new("session"),
            parent: None,
            caller_session: None,
            worker_config: serde_json::Value::Null,
        };
        Self {
            run: store.start_run(&owner, &run).unwrap(),
            store,
            _owner: owner,
            _folder: folder,
        }
    }

    fn add_ask(&self, time_limit: Duration) -> AskId {
        let ask = NewAsk {
            run: Some(&self.run),
            project: Path::new("/project"),
            subject: &AskKind::Question {
                questions: Vec::new(),
            },
            context: None,
            time_limit,
        };
        self.store.add_ask(&ask).unwrap().id
    }

    fn state(&self, ask: &AskId) -> AskState {
        AskState::of(&self.store.load_ask(ask).unwrap())
    }
}

#[test]
fn an_ask_goes_from_triage_to_the_caller_and_is_answered() {
    let fixture = Fixture::new();
    let ask = fixture.add_ask(LONG_ENOUGH);
    assert_eq!(fixture.state(&ask), AskState::Triage);

    fixture.store.pass_up(&ask, None).unwrap();
    assert_eq!(fixture.state(&ask), AskState::WithCaller);

    fixture.store.answer(&ask, &Answer::Allow).unwrap();
    assert_eq!(fixture.state(&ask), AskState::Answered);
}

#[test]
fn an_expired_ask_takes_no_answer_and_is_denied_only_on_request() {
    let fixture = Fixture::new();
    let store = &fixture.store;
    let ask = fixture.add_ask(Duration::ZERO);

    assert!(!store.answer(&ask, &Answer::Allow).unwrap());
    assert_eq!(fixture.state(&ask), AskState::Expired);
    assert_eq!(store.load_ask(&ask).unwrap().answer, None);

    let denial = expire_if_due(store, &ask).unwrap().answer.unwrap();
    assert_eq!(denial.to_string(), "denied (Nobody answered within 0s.)");
    assert_eq!(fixture.state(&ask), AskState::Expired);
}

#[test]
fn an_expired_ask_that_nobody_waits_for_hides_no_open_one_from_the_caller() {
    let fixture = Fixture::new();
    let store = &fixture.store;
    let expired = fixture.add_ask(Duration::ZERO);
    let open = fixture.add_ask(LONG_ENOUGH);
    store.pass_up(&expired, None).unwrap();
    store.pass_up(&open, None).unwrap();

    let run = store.run(&fixture.run).unwrap();
    let shown = pending(store, &Caller::Person, &run).unwrap();

    assert_eq!(shown.unwrap().id, open);
}
