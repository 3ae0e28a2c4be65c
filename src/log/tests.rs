use std::fs::{self, File};
use std::path::Path;
use std::thread;
use std::time::SystemTime;

use tracing::{Dispatch, debug, dispatcher, field, info, info_span, warn};

use super::folder::{LEAST_COUNTED_BYTES, MAX_FOLDER_BYTES};
use super::*;
use crate::secrets::MARKER;

/// The lines that a process leaves by doing `work`.
fn logged(level: LevelFilter, serves_one_run: bool, work: impl FnOnce()) -> Vec<Line> {
    let scratch = tempfile::tempdir().unwrap();
    let process = Process {
        name: "test".into(),
        serves_one_run,
    };
    let writer = Writer::new(scratch.path().into(), &process.name);
    let subscriber = tracing_subscriber::registry().with(LogLayer::new(process, level, writer));
    tracing::subscriber::with_default(subscriber, work);
    folder::read(scratch.path(), |_| true).unwrap()
}

fn runs_of(lines: &[Line]) -> Vec<Option<&str>> {
    lines.iter().map(|line| line.run.as_deref()).collect()
}

fn write_aged(path: &Path, age: Duration) {
    File::create(path)
        .unwrap()
        .set_modified(SystemTime::now() - age)
        .unwrap();
}

#[test]
fn a_line_belongs_to_the_nearest_run_whatever_the_level_of_its_span() {
    let lines = logged(LevelFilter::WARN, false, || {
        info_span!("outer", run = "run-1").in_scope(|| {
            warn!("in the outer span");
            info_span!("inner", run = "run-2").in_scope(|| warn!("in the inner span"));
            warn!(run = "run-3", "with a field of its own");
        });
        warn!("in no span");
    });

    assert_eq!(
        runs_of(&lines),
        [Some("run-1"), Some("run-2"), Some("run-3"), None]
    );
}

#[test]
fn every_thread_of_a_supervisor_logs_under_its_run() {
    let lines = logged(LevelFilter::INFO, true, || {
        let span = info_span!("supervisor", run = field::Empty);
        span.in_scope(|| info!("before there is a run"));
        span.record("run", "run-1");
        let dispatch = dispatcher::get_default(Dispatch::clone);
        let elsewhere = move || dispatcher::with_default(&dispatch, || warn!("in no span"));
        thread::spawn(elsewhere).join().unwrap();
    });

    assert_eq!(runs_of(&lines), [None, Some("run-1")]);
}

#[test]
fn other_crates_and_finer_levels_are_left_out() {
    let lines = logged(LevelFilter::INFO, false, || {
        warn!(target: "hyper::client", "a header");
        debug!("a detail");
    });

    assert!(lines.is_empty(), "{lines:?}");
}

#[test]
fn a_long_text_is_masked_before_it_is_cut() {
    let token = concat!("ghp_", "q7Lm2Xv9Rt4Bn8Kc1Zs6Wd3Hy5Fj0Pa2Ue7G");
    let text = format!("{} {token} {}", "a".repeat(3980), "b".repeat(20_000));

    let lines = logged(LevelFilter::INFO, false, || info!(detail = token, "{text}"));

    assert!(lines[0].message.contains(MARKER));
    assert!(lines[0].message.len() < 8100);
    assert_eq!(lines[0].fields["detail"], MARKER);
}

#[test]
fn pruning_deletes_only_old_log_files() {
    let scratch = tempfile::tempdir().unwrap();
    let path = |name| scratch.path().join(name);
    write_aged(&path("old.jsonl"), Duration::from_hours(3));
    write_aged(&path("new.jsonl"), Duration::from_hours(1));
    write_aged(&path("notes.txt"), Duration::from_hours(3));

    folder::prune(scratch.path(), Duration::from_hours(2));

    assert!(!path("old.jsonl").exists());
    assert!(path("new.jsonl").exists());
    assert!(path("notes.txt").exists());
}

#[test]
fn the_number_of_small_files_is_limited_too() {
    let scratch = tempfile::tempdir().unwrap();
    let max_files = MAX_FOLDER_BYTES / LEAST_COUNTED_BYTES;
    let path = |age| scratch.path().join(format!("{age}.jsonl"));
    for age in 0..=max_files {
        write_aged(&path(age), Duration::from_mins(age));
    }

    folder::trim(scratch.path());

    assert_eq!(
        fs::read_dir(scratch.path()).unwrap().count() as u64,
        max_files
    );
    assert!(!path(max_files).exists());
}
