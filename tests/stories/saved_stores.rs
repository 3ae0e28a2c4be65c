//! What each release saved stays readable. `stores/` has a store of each format, with what relay
//! then showed of it.

use std::fs;
use std::path::{Path, PathBuf};

use rusqlite::Connection;
use serde_json::Value;
use test_support::Reply;

use crate::support::flow::GOAL;
use crate::support::*;

const STORE: &str = "home/.local/state/task-relay/relay.db";
/// Stands for the scratch folder in the saved files.
const ROOT: &str = "/scratch/";

fn saved(format: u32) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/stories/stores/format-{format}.sql"))
}

fn column(db: &Connection, query: &str) -> Vec<String> {
    db.prepare(query)
        .unwrap()
        .query_map([], |row| row.get(0))
        .unwrap()
        .map(Result::unwrap)
        .collect()
}

fn layout(db: &Connection) -> Vec<String> {
    column(
        db,
        "SELECT sql FROM sqlite_schema WHERE sql IS NOT NULL ORDER BY type != 'table', name",
    )
}

#[test]
fn a_store_of_each_format_opens_whole() {
    let fresh = World::new();
    fresh.relay(["runs"]).success();
    let fresh = Connection::open(fresh.path(STORE)).unwrap();
    let newest: u32 = fresh
        .pragma_query_value(None, "user_version", |row| row.get(0))
        .unwrap();
    if std::env::var_os("SAVE_STORE").is_some() && !saved(newest).exists() {
        save(newest);
    }

    for format in 1..=newest {
        let world = World::new();
        let read = |path| {
            fs::read_to_string(path)
                .expect("see docs/contributing.md")
                .replace(ROOT, &root(&world))
        };
        world.write(STORE, "");
        Connection::open(world.path(STORE))
            .unwrap()
            .execute_batch(&read(saved(format)))
            .unwrap();

        let shown: Value =
            serde_json::from_str(&read(saved(format).with_extension("json"))).unwrap();
        for (command, then) in shown.as_object().unwrap() {
            assert_still_there(then, &world.relay(command.split(' ')).json(), command);
        }
        // A released migration must never be edited.
        assert_eq!(
            layout(&Connection::open(world.path(STORE)).unwrap()),
            layout(&fresh)
        );
        let first = &world.runs()[0];
        world
            .relay([
                "run",
                "--session-id",
                first["session"].as_str().unwrap(),
                "Go on.",
            ])
            .success();
        assert!(last(&world.worker).mentions("Say hello."));
        assert_eq!(
            last(&world.worker)
                .tools()
                .into_iter()
                .filter(|tool| !tool.contains("__"))
                .collect::<Vec<_>>(),
            ["Bash"]
        );
    }
}

fn root(world: &World) -> String {
    world.path("").display().to_string()
}

/// A later release may show more.
fn assert_still_there(then: &Value, now: &Value, place: &str) {
    match (then, now) {
        (Value::Object(fields), _) => {
            for (name, then) in fields {
                assert_still_there(then, &now[name], &format!("{place}: {name}"));
            }
        }
        (Value::Array(then), Value::Array(now)) if then.len() == now.len() => {
            for (then, now) in then.iter().zip(now) {
                assert_still_there(then, now, place);
            }
        }
        _ => assert_eq!(then, now, "{place}"),
    }
}

/// Does some of everything that is stored.
fn fill(world: &World) {
    world.worker.play([Reply::say("Hello.")]);
    world
        .relay(["cheap", "Say hello.", "--tools", "Bash"])
        .success();
    world.relay(["flow", GOAL]).success();
    let task = |line| {
        world
            .relay(["task"].into_iter().chain(str::split(line, '|')))
            .success()
    };
    task("create|Tidy up|-d|All of it, 全部.|-c|It's tidy|--status|ready");
    task("create|Tidy the docs|-c|They read well|--parent|1|--status|ready");
    task("create|Release|--depends-on|2");
    task("comment|1|Mind the links.");
    world
        .worker
        .script(|request| match (request.model(), request.turn()) {
            ("cheap-1", _) => Reply::error(402, "insufficient balance"),
            (_, 0) => bash("touch made.txt"),
            _ => Reply::say("Made it."),
        });
    world.configure("agents: { Explore: { model: [cheap, other] } }");
    world.delegation("Explore");
    let waiting = world
        .relay(["other", "Make a file.", "--task", "2", "--tools", "Bash"])
        .exits(3);
    world
        .relay(["answer", &id_in(&waiting.stdout, "ask"), "--allow"])
        .success();
}

/// The statements that insert a table's rows.
fn inserts(db: &Connection, table: &str) -> Vec<String> {
    let quoted = format!("SELECT 'quote(' || name || ')' FROM pragma_table_info('{table}')");
    let values = column(db, &quoted).join(", ");
    let query = format!(
        "SELECT 'INSERT INTO {table} VALUES (' || concat_ws(', ', {values}) || ')' FROM {table}"
    );
    column(db, &query)
}

fn save(format: u32) {
    let world = World::for_flow("");
    fill(&world);
    let db = Connection::open(world.path(STORE)).unwrap();
    let runs = column(
        &db,
        "SELECT 'show ' || id FROM runs UNION ALL SELECT 'task show ' || id FROM tasks",
    );
    let listings = [
        "runs --all",
        "task list --all",
        "usage --days 100000",
        "flow status",
    ]
    .map(String::from);
    let commands = listings
        .into_iter()
        .chain(runs)
        .map(|command| command + " --json");
    let mut shown: Value = commands
        .map(|command| (command.clone(), world.relay(command.split(' ')).json()))
        .collect();
    // That is a file beside the store.
    shown["flow status --json"]
        .as_object_mut()
        .unwrap()
        .shift_remove("patch");

    let (tables, rest): (Vec<_>, _) = layout(&db)
        .into_iter()
        .partition(|sql| sql.starts_with("CREATE TABLE"));
    let names = column(&db, "SELECT name FROM sqlite_schema WHERE type = 'table'");
    let rows = names.iter().flat_map(|table| inserts(&db, table));
    let settings = [
        format!("PRAGMA user_version = {format}"),
        "PRAGMA journal_mode = WAL".into(),
    ];
    let dump: String = settings
        .into_iter()
        .chain(tables)
        .chain(rows)
        .chain(rest)
        .map(|statement| statement + ";\n")
        .collect();
    for (path, text) in [
        (saved(format), dump),
        (saved(format).with_extension("json"), format!("{shown:#}\n")),
    ] {
        fs::write(path, text.replace(&root(&world), ROOT)).unwrap();
    }
}
