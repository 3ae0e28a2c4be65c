//! The dashboard shows the store as it changes, and its keys can do only what a command could.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::time::Duration;

use regex_lite::Regex;
use rustix::process::Signal;
use serde_json::{Value, json};
use task_relay::config::Mode;
use task_relay::flow::{Flow, Stage};
use task_relay::store::{Answer, AskKind, NewAsk, NewRun, Question, RunEvent, Store};
use task_relay::types::{AskId, RunId, SessionId, Usage};
use test_support::Reply;

use crate::support::*;

/// A live run that the test is in charge of, until this is dropped.
struct Staged {
    store: Store,
    run: RunId,
    _lock: File,
}

impl Staged {
    fn in_folder(world: &World, project: &str, title: &str) -> Self {
        let state = world.path("home/.local/state/task-relay");
        let store = Store::open_in(&state).unwrap();
        let owner = store.become_owner().unwrap();
        let project = &world.path(project);
        let run = NewRun {
            mode: Mode::Process,
            model: "cheap",
            agent_type: None,
            title,
            task: title,
            project,
            session: &SessionId::new(title),
            parent: None,
            caller_session: None,
            worker_config: Value::Null,
        };
        let run = store.start_run(&owner, &run).unwrap();
        // An owner named after this process would make a worker of every `relay` that the test
        // starts.
        let lock = File::create(state.join("locks").join(run.as_str())).unwrap();
        lock.lock().unwrap();
        let db = rusqlite::Connection::open(state.join("relay.db")).unwrap();
        db.execute("UPDATE runs SET owner = id WHERE id = ?", [&run])
            .unwrap();
        Self {
            store,
            run,
            _lock: lock,
        }
    }

    fn new(world: &World) -> Self {
        Self::in_folder(world, "project", "Index the docs")
    }

    fn ask(&self, subject: &AskKind) -> AskId {
        let project = self.store.run(&self.run).unwrap().project;
        let time_limit = Duration::from_mins(150);
        let ask = NewAsk {
            run: Some(&self.run),
            project: project.as_ref(),
            subject,
            context: None,
            time_limit,
        };
        let id = self.store.add_ask(&ask).unwrap().id;
        self.store.pass_up(&id, None).unwrap();
        id
    }

    fn ask_to_run(&self, command: &str) -> AskId {
        self.ask(&AskKind::Permission {
            tool: "Bash".into(),
            input: json!({ "command": command }),
        })
    }

    fn answer_to(&self, ask: &AskId) -> Option<Answer> {
        self.store.load_ask(ask).unwrap().answer
    }
}

fn with_everything(world: &World) -> Staged {
    let staged = Staged::new(world);
    world.sh(&format!(
        "relay task create 'Add search'
         relay task create '建立索引 🔍' --parent 1 -c Fast --status in_progress
         relay task create 'Stem \x1b[2Jwords' --parent 2
         relay task move 3 blocked -m 'Which languages?'
         relay task create 'Add the command' --parent 1 --depends-on 2
         relay task move 4 blocked
         relay task assign 2 {}",
        staged.run
    ));
    let Staged { store, run, .. } = &staged;
    store
        .add_event(
            run,
            &RunEvent::Called {
                action: "Bash: printf '\x1b]0;title\x07'".into(),
            },
        )
        .unwrap();
    for (model, input_tokens) in [("cheap", 12_000), ("other", 3_500)] {
        let usage = Usage {
            requests: 2,
            input_tokens,
            reported_cost: 0.25,
            ..Usage::default()
        };
        store.add_usage(Some(run), model, usage).unwrap();
    }
    for (stage, goal) in [
        (Stage::Questions, "Cache the index"),
        (Stage::Review, "Rank hits"),
        (Stage::Done, "Gone"),
    ] {
        let flow = Flow {
            id: Store::new_flow_id(),
            goal: goal.into(),
            stage,
            ..Flow::default()
        };
        store
            .save_flow(&flow.id, &world.path("project"), stage.has_ended(), &flow)
            .unwrap();
    }
    staged.ask_to_run("cargo test");
    staged
}

/// Without the ids and the seconds, which differ each time.
fn steady(screen: &str) -> String {
    let text = Regex::new("-[0-9a-f]{10}")
        .unwrap()
        .replace_all(screen, "-0000000000");
    let text = Regex::new(r"\b(\ds |\d\ds)")
        .unwrap()
        .replace_all(&text, "0s ");
    text.lines()
        .map(str::trim_end)
        .collect::<Vec<_>>()
        .join("\n")
}

fn dashboard(world: &World) -> Terminal {
    let terminal = Terminal::start(world, "relay", ["visualize"]);
    terminal.shows("q quit");
    terminal
}

/// The key counts only once there has been time to read.
fn allow(terminal: &mut Terminal, until: &str) {
    terminal.shows("y allow");
    wait_until("the key counts", || {
        terminal.press("y");
        terminal.screen().contents().contains(until)
    });
}

#[test]
fn the_layout_fits_each_size_and_a_pipe() {
    let world = World::fresh();
    let _staged = with_everything(&world);
    insta::assert_snapshot!(
        "piped",
        steady(&world.relay(["visualize"]).success().stdout)
    );

    let mut terminal = dashboard(&world);
    terminal.shows("· project");
    for (rows, columns, last_words) in [
        (26, 120, "· project"),
        (20, 60, "· project"),
        (6, 30, "enter open"),
    ] {
        terminal.resize(rows, columns);
        terminal.shows(last_words);
        let lines: Vec<_> = terminal.screen().rows(0, columns).collect();
        insta::assert_snapshot!(format!("{columns}_columns"), steady(&lines.join("\n")));
    }
    terminal.press("q");
    terminal.is_given_back();
}

#[test]
fn an_empty_store_says_what_to_do_and_changes_appear_by_themselves() {
    let world = World::fresh();
    assert_has(
        world.relay(["visualize", "--once"]).success().stdout,
        "relay task create",
    );
    let terminal = dashboard(&world);
    terminal.shows("relay task create");

    let staged = Staged::new(&world);
    terminal.shows("Runs: 1 live");
    // As when a supervisor is killed, which writes nothing.
    drop(staged);
    terminal.shows("interrupted");
}

#[test]
fn a_real_run_is_allowed_read_and_cancelled_by_keys() {
    let world = World::new();
    world.worker.play([
        bash("sh -c 'echo ran > ran.txt'"),
        bash("sh -c 'echo more > more.txt'"),
        Reply::say("Done."),
    ]);
    world.relay(["cheap", "Do it."]).exits(3);
    let mut terminal = dashboard(&world);

    terminal.press("a");
    allow(&mut terminal, "more.txt");
    assert_eq!(world.read("project/ran.txt"), "ran\n");

    terminal.press("G\x1b[A\r");
    terminal.shows("was answered: allowed");
    terminal.press("c");
    terminal.shows("Cancel run-");
    terminal.press("y");
    terminal.shows("on cheap: cancelled");
    assert!(!world.path("project/more.txt").exists());
}

#[test]
fn a_permission_is_granted_only_after_all_of_it_was_on_the_screen() {
    let world = World::fresh();
    let staged = Staged::new(&world);
    let ask = staged.ask_to_run(&format!("{0}rm -r src\n{0}echo end", "true\n".repeat(70)));
    let mut terminal = dashboard(&world);

    terminal.press("aGy");
    assert_has(terminal.shows("read all of it first"), "echo end");
    assert_eq!(staged.answer_to(&ask), None);

    terminal.press("g  ");
    allow(&mut terminal, "running");
    assert_eq!(staged.answer_to(&ask), Some(Answer::Allow));
}

#[test]
fn questions_are_answered_in_turn() {
    let world = World::fresh();
    let staged = Staged::new(&world);
    let questions = ["Which database?", "Which port?"].map(|question| Question {
        question: question.into(),
        options: Vec::new(),
    });
    let subject =
        serde_json::from_value(json!({ "kind": "question", "questions": questions })).unwrap();
    let ask = staged.ask(&subject);
    let mut terminal = dashboard(&world);

    terminal.press("asqlitx\x7fe\r\r\x1b[200~54\x1b[201~32\r");

    terminal.shows("was answered");
    assert_eq!(
        staged.answer_to(&ask),
        Some(Answer::Replies {
            replies: vec!["sqlite".into(), "5432".into()]
        })
    );
}

#[test]
fn a_worker_sees_only_its_project_and_grants_nothing() {
    let mut world = World::fresh();
    let own = Staged::new(&world);
    let _other = Staged::in_folder(&world, "tmp", "Another's");
    let runs = |world: &World| {
        world.relay(["visualize", "--all", "--json"]).json()["runs"]
            .as_array()
            .unwrap()
            .len()
    };
    assert_eq!(runs(&world), 2);

    world
        .scratch
        .set(task_relay::os::environment::RUN, own.run.as_str());
    assert_eq!(runs(&world), 1);

    let ask = own.ask_to_run("true");
    let mut terminal = dashboard(&world);
    terminal.press("a");
    allow(&mut terminal, "a worker can steer only");
    assert_eq!(own.answer_to(&ask), None);
}

#[test]
fn it_has_no_colour_if_asked_and_gives_the_terminal_back_after_a_signal() {
    let mut world = World::fresh();
    world.scratch.set("NO_COLOR", "1");
    let _staged = with_everything(&world);
    let mut terminal = dashboard(&world);

    let screen = terminal.screen();
    let cells: Vec<_> = (0..30)
        .flat_map(|row| (0..160).map(move |at| (row, at)))
        .collect();
    let cells: Vec<_> = cells
        .into_iter()
        .filter_map(|(row, at)| screen.cell(row, at))
        .collect();
    assert!(
        cells
            .iter()
            .all(|cell| cell.fgcolor() == vt100::Color::Default)
    );
    assert!(cells.iter().any(|cell| cell.inverse()));

    world.signal("relay visualize", Signal::TERM);
    terminal.is_given_back();
}

#[test]
fn watching_prints_each_change_until_either_pipe_closes() {
    let world = World::fresh();
    for closes_stdin in [true, false] {
        let mut command = world.command("relay", ["visualize", "--json", "--watch"]);
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let mut tasks = || {
            serde_json::from_str::<Value>(&lines.next().unwrap().unwrap()).unwrap()["tasks"].take()
        };
        let before = tasks().as_array().unwrap().len();

        world.relay(["task", "create", "One more"]).success();
        assert_eq!(tasks()[before]["title"], "One more");

        if closes_stdin {
            drop(child.stdin.take());
        } else {
            drop(lines);
        }
        wait_until("it has ended", || child.try_wait().unwrap().is_some());
        assert!(child.wait().unwrap().success());
    }
}
