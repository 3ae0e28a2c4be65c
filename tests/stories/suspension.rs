//! A run whose processes are stopped for longer than its deadlines.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use rustix::process::{Signal, kill_process};
use test_support::{Reply, Request};

use crate::support::flow::*;
use crate::support::*;

fn world_with_short_deadlines() -> World {
    let world = World::new();
    let config = world.config("first_byte_timeout: 3, stall_timeout: 3", "");
    world.write(
        "home/.relay.yaml",
        config.replace("[cheap]", "[cheap, other]"),
    );
    world
}

/// Stops every process of the world for `length`, and calls `meanwhile` once they are stopped.
fn suspend(world: &World, length: Duration, meanwhile: impl FnOnce()) {
    let pids = world.pids("");
    let signal_all = |signal| {
        for pid in &pids {
            // It may have ended by itself.
            let _ = kill_process(*pid, signal);
        }
    };
    signal_all(Signal::STOP);
    meanwhile();
    std::thread::sleep(length);
    signal_all(Signal::CONT);
}

/// A script that answers only once the flag is set.
fn held_back(script: fn(&Request) -> Reply) -> (impl Fn(&Request) -> Reply, Arc<AtomicBool>) {
    let flag = Arc::new(AtomicBool::new(false));
    let is_let_go = Arc::clone(&flag);
    let held = move |request: &Request| {
        wait_until("the test lets go", || is_let_go.load(Ordering::Relaxed));
        script(request)
    };
    (held, flag)
}

#[test]
fn an_answer_that_arrives_during_a_suspension_is_used_and_no_time_limit_is_reached() {
    let world = world_with_short_deadlines();
    let (script, go) = held_back(|_| Reply::say("In time."));
    world.worker.script(script);
    let command = world.spawn(["run", "Go.", "--timeout=10s"]);
    wait_until("the model is asked", || !world.worker.requests().is_empty());

    suspend(&world, Duration::from_secs(10), || {
        go.store(true, Ordering::Relaxed);
    });

    assert_eq!(
        Ran::from(command.wait_with_output().unwrap())
            .success()
            .stdout,
        "In time.\n"
    );
    assert_eq!(world.worker.requests().len(), 1);
}

#[test]
fn a_connection_that_is_dead_after_a_suspension_is_made_again_to_the_same_model() {
    for events_before in [0, 3] {
        let world = world_with_short_deadlines();
        world.worker.script(move |request| {
            let message = Reply::message(request, vec![test_support::text("Half")]);
            Reply::Stalls(Reply::events_in(request.api(), &message)[..events_before].to_vec())
        });
        let command = world.spawn(["run", "Go."]);
        wait_until("the answer stalls", || world.worker.stalled() == 1);

        suspend(&world, Duration::from_secs(4), || {
            world.worker.script(|_| Reply::say("Whole."));
        });

        assert_eq!(
            Ran::from(command.wait_with_output().unwrap())
                .success()
                .stdout,
            "Whole.\n"
        );
        assert!(
            world
                .worker
                .requests()
                .iter()
                .all(|request| request.model() == "cheap-1")
        );
        assert_lacks(
            world.relay(["models"]).success().stdout,
            "chains pass over it",
        );
    }
}

#[test]
fn a_suspension_brings_a_flow_no_nearer_to_its_horizon() {
    let world = World::for_flow("");
    let (script, go) = held_back(every_stage);
    world.claude.script(script);
    let command = world.spawn(["flow", GOAL, "--horizon=20s"]);
    wait_until("the planner is asked", || {
        !world.claude.requests().is_empty()
    });

    suspend(&world, Duration::from_secs(15), || {
        go.store(true, Ordering::Relaxed);
    });

    assert_has(
        Ran::from(command.wait_with_output().unwrap())
            .success()
            .stdout,
        "Approved.",
    );
}
