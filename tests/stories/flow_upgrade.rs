//! A flow that 0.1.0 saved in the middle of a stage goes on.

use rusqlite::Connection;
use serde_json::{Value, json};
use test_support::Reply;

use crate::flow_helpers::{Stall, from_claude};
use crate::support::flow::*;
use crate::support::*;

/// Rewrites the saved flow as 0.1.0 had it. `leg` has the fields of its stage's work that are set.
fn save_as_in_0_1(world: &World, leg: &Value, other_fields: &Value) {
    let store = Connection::open(world.path("home/.local/state/task-relay/relay.db")).unwrap();
    let unset = json!({
        "run": null, "last_event": 0, "check_in": null, "again": null,
        "has_been_resumed": false, "has_been_repaired": false, "is_excused": false,
    });

    let sql = "UPDATE flows SET state = json_patch(
                   json_set(
                       json_remove(state, '$.attempt', '$.has_been_resumed', '$.has_been_repaired',
                                   '$.repository.folder'),
                       '$.leg', json(json_patch(?1, ?2)), '$.is_handed_in', json('false')),
                   ?3)";
    let values = [&unset, leg, other_fields];
    store.execute(sql, values.map(Value::to_string)).unwrap();
}

fn latest_run(world: &World) -> Value {
    world.runs().last().unwrap()["id"].clone()
}

#[test]
fn a_run_that_is_still_going_is_followed_and_not_started_again() {
    let world = World::for_flow("");
    let stall = Stall::at(&world, "implement");
    let command = world.spawn(["flow", GOAL]);
    wait_until("it is implementing", || stall.is_reached());
    world.kill("flow drive");
    command.wait_with_output().unwrap();
    let long_ago = json!({ "secs_since_epoch": 1, "nanos_since_epoch": 0 });
    let leg = json!({ "run": latest_run(&world), "check_in": long_ago });

    save_as_in_0_1(&world, &leg, &json!({}));
    let asked = world.relay(["flow", "continue"]).exits(3);
    assert_has(asked.stdout, "Its run is nearing 1h 30m");

    save_as_in_0_1(&world, &leg, &json!({ "hold": "horizon" }));
    assert_eq!(world.flow_status()["status"], "waiting");
    stall.release();
    world.relay(["flow", "continue", "continue-live"]).success();

    assert_eq!(world.runs().len(), 5);
}

#[test]
fn a_retry_continues_its_session_with_the_saved_words() {
    let world = World::for_flow("");
    world
        .claude
        .script(|_| Reply::say("I would change sum.sh."));
    world.relay(["flow", GOAL]).exits(1);
    let leg = json!({ "again": [latest_run(&world), "Saved words."], "has_been_repaired": true });
    save_as_in_0_1(&world, &leg, &json!({ "hold": { "problem": "It broke." } }));
    assert_has(world.relay(["flow", "status"]).stdout, "stopped: It broke.");

    let again = world.relay(["flow", "continue"]).exits(1);

    assert_has(again.stdout, "also after a second try");
    assert_eq!(world.claude.requests().len(), 3);
    assert!(last(&world.claude).mentions("I would change sum.sh."));
    assert!(last(&world.claude).mentions("Saved words."));
}

#[test]
fn what_a_host_has_handed_in_is_committed_and_checked() {
    let world = World::for_flow("");
    let flow = from_claude(&world, ["--relay=none", GOAL]).exits(3);
    from_claude(&world, ["continue", &plan("HIGH").to_string()]).exits(3);
    let file = format!("project/.relay/worktrees/{}/sum.sh", flow.noted("flow"));
    world.write(&file, VERSIONS[1]);
    let handed_in = json!({ "is_handed_in": true, "report": "I mended it." });
    save_as_in_0_1(&world, &json!({}), &handed_in);

    let review = from_claude(&world, ["continue"]).exits(3);

    assert_has(&review.stdout, "I mended it.");
    assert_has(&review.stdout, "`sh test.sh` passed");
}
