//! What the board's tests share.

mod editing;
mod runs;
mod workers;

use std::fmt::Debug;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::TaskStatus::{Archived, Blocked, Done, Draft, InProgress, Ready, Review, Superseded};
use super::*;
use crate::config::Mode;
use crate::store::{Ending, NewRun, Owner, Status};
use crate::types::{RunId, SessionId};

const PROJECT: &str = "/project";

struct Project {
    store: Store,
    owner: Owner,
    folder: tempfile::TempDir,
}

impl Project {
    /// With these tasks, numbered from 1. Each has a criterion unless it says otherwise.
    fn with(tasks: impl IntoIterator<Item = Value>) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open_in(folder.path()).unwrap();
        let project = Self {
            owner: store.become_owner().unwrap(),
            store,
            folder,
        };
        for fields in tasks {
            project.person().add(fields).unwrap();
        }
        project
    }

    fn board(&self, actor: Actor) -> Board<'_> {
        Board::open(&self.store, PROJECT.as_ref(), actor, Retention::default()).unwrap()
    }

    fn person(&self) -> Board<'_> {
        self.board(Actor::Person)
    }

    fn lead(&self, name: &str) -> Board<'_> {
        self.board(Actor::Lead(name.into()))
    }

    fn worker(&self, session: &str) -> Board<'_> {
        self.board(Actor::Worker(session.into()))
    }

    fn start(&self, session: &str, parent: Option<&RunId>) -> RunId {
        self.store
            .start_run(
                &self.owner,
                &new_run(PROJECT, &SessionId::new(session), parent),
            )
            .unwrap()
    }

    /// Starts a run that claims a task.
    fn work_on(&self, id: u32, session: &str) -> RunId {
        let run = self.start(session, None);
        self.lead("a")
            .claim(TaskId(id), &run, &SessionId::new(session))
            .unwrap();
        run
    }

    fn end(&self, run: &RunId, status: Status) {
        self.store
            .end_run(run, &Ending::because(status, "a reason"))
            .unwrap();
    }

    fn show(&self, id: u32) -> TaskDetails {
        self.person()
            .get(Lookup {
                task_id: TaskId(id),
            })
            .unwrap()
    }

    fn everything(&self) -> Value {
        json!(
            self.person()
                .ids(json!({ "status": TaskStatus::all() }))
                .iter()
                .map(|id| self.show(*id))
                .collect::<Vec<_>>()
        )
    }

    #[track_caller]
    fn refuses<T: Debug>(&self, reason: &str, operation: impl FnOnce() -> Result<T>) {
        let before = self.everything();
        let error = operation().unwrap_err().to_string();
        assert!(error.contains(reason), "expected {reason:?} in: {error}");
        assert_eq!(self.everything(), before, "{error}");
    }
}

impl Board<'_> {
    fn add(&self, fields: Value) -> Result<Outcome> {
        self.create(input(
            json!({ "title": "A task", "acceptance_criteria": "It works." }),
            fields,
        ))
    }

    fn edit(&self, id: u32, fields: Value) -> Result<Outcome> {
        self.update(input(json!({ "task_id": id }), fields))
    }

    fn go(&self, id: u32, statuses: &[TaskStatus]) -> Result<()> {
        for &status in statuses {
            self.transition(Transition {
                task_id: TaskId(id),
                status,
                comment: None,
            })?;
        }
        Ok(())
    }

    fn finish(&self, id: u32) {
        self.go(id, &[InProgress, Review, Done]).unwrap();
    }

    fn give(&self, id: u32, agent: &str) -> Result<Outcome> {
        self.assign(Assignment {
            task_id: TaskId(id),
            agent_id: agent.into(),
        })
    }

    fn ids(&self, filter: Value) -> Vec<u32> {
        self.list(input(json!({}), filter))
            .unwrap()
            .tasks
            .iter()
            .map(|row| row.task_id.0)
            .collect()
    }
}

fn input<T: DeserializeOwned>(mut usual: Value, fields: Value) -> T {
    let Value::Object(fields) = fields else {
        panic!("{fields} is no object")
    };
    usual.as_object_mut().unwrap().extend(fields);
    serde_json::from_value(usual).unwrap()
}

fn new_run<'a>(project: &'a str, session: &'a SessionId, parent: Option<&'a RunId>) -> NewRun<'a> {
    NewRun {
        mode: Mode::Process,
        model: "m",
        agent_type: None,
        title: "",
        task: "",
        project: Path::new(project),
        session,
        parent,
        caller_session: None,
        worker_config: Value::Null,
    }
}

fn plain() -> Value {
    json!({})
}

fn under(parent: u32) -> Value {
    json!({ "parent_id": parent })
}

fn needing(id: u32) -> Value {
    json!({ "depends_on": id })
}
