//! How far the work on a flow's current stage has come.

use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::types::RunId;

/// The work on the current stage. Each stage starts with the default.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "SavedWork")]
pub struct StageWork {
    pub attempt: Attempt,
    /// A stage is resumed once, unasked, after its run was killed.
    pub has_been_resumed: bool,
    /// A stage is retried once, unasked, after an answer that breaks its schema.
    pub has_been_repaired: bool,
}

/// The state of the latest try at a stage.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "state", rename_all = "snake_case")]
pub enum Attempt {
    #[default]
    NotStarted,
    /// A run has been started, and the flow has not yet handled its end.
    Running(StageRun),
    /// `run` did not finish the stage. The next run continues its session with `prompt`.
    Retry { run: RunId, prompt: String },
    /// The host has implemented, and its changes are still to be committed.
    HandedIn,
}

/// The run that is doing a stage.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct StageRun {
    pub id: RunId,
    /// The number of the last of its events that the flow has passed on.
    pub last_event: i64,
    /// When the flow asks what to do about it, shortly before its time limit.
    pub check_in: SystemTime,
    /// Whether it had ended by the time of the last `continue`. The user has then asked to go on,
    /// so its failure does not stop the flow.
    pub ended_before_continue: bool,
}

/// [`StageWork`] as any release has saved it.
#[derive(Default, Deserialize)]
#[serde(default)]
struct SavedWork {
    attempt: Attempt,
    has_been_resumed: bool,
    has_been_repaired: bool,
    /// Only 0.1.0 wrote this field and the next.
    leg: Option<FirstFormat>,
    is_handed_in: bool,
}

/// A stage's work as 0.1.0 saved it.
#[derive(Default, Deserialize)]
#[serde(default)]
struct FirstFormat {
    run: Option<RunId>,
    last_event: i64,
    check_in: Option<SystemTime>,
    /// It stayed set while the retry was running.
    again: Option<(RunId, String)>,
    has_been_resumed: bool,
    has_been_repaired: bool,
    is_excused: bool,
}

impl From<SavedWork> for StageWork {
    fn from(saved: SavedWork) -> Self {
        let Some(old) = saved.leg else {
            return Self {
                attempt: saved.attempt,
                has_been_resumed: saved.has_been_resumed,
                has_been_repaired: saved.has_been_repaired,
            };
        };
        let attempt = if saved.is_handed_in {
            Attempt::HandedIn
        } else if let Some(id) = old.run {
            Attempt::Running(StageRun {
                id,
                last_event: old.last_event,
                check_in: old.check_in.unwrap_or(SystemTime::UNIX_EPOCH),
                ended_before_continue: old.is_excused,
            })
        } else if let Some((run, prompt)) = old.again {
            Attempt::Retry { run, prompt }
        } else {
            Attempt::NotStarted
        };
        Self {
            attempt,
            has_been_resumed: old.has_been_resumed,
            has_been_repaired: old.has_been_repaired,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use serde_json::{Value, json};

    use super::*;
    use crate::flow::Flow;

    /// A flow with all the fields that 0.1.0 wrote for a stage's work. `changes` are for `leg`.
    fn saved_by_0_1(changes: &Value, is_handed_in: bool) -> Flow {
        let mut leg = json!({
            "run": null, "last_event": 0, "check_in": null, "again": null,
            "has_been_resumed": false, "has_been_repaired": false, "is_excused": false,
        });
        for (name, value) in changes.as_object().unwrap() {
            leg[name] = value.clone();
        }
        let flow = json!({ "stage": "implement", "leg": leg, "is_handed_in": is_handed_in });
        serde_json::from_str(&flow.to_string()).unwrap()
    }

    fn running(last_event: i64, ended_before_continue: bool) -> Attempt {
        Attempt::Running(StageRun {
            id: RunId::new("run-2"),
            last_event,
            check_in: SystemTime::UNIX_EPOCH + Duration::from_secs(7),
            ended_before_continue,
        })
    }

    #[test]
    fn each_attempt_of_0_1_is_converted_and_is_the_same_once_saved_again() {
        let time = json!({ "secs_since_epoch": 7, "nanos_since_epoch": 0 });
        let again = json!(["run-1", "Go on."]);
        let retry = Attempt::Retry {
            run: RunId::new("run-1"),
            prompt: "Go on.".into(),
        };
        for (leg, expected) in [
            (json!({}), Attempt::NotStarted),
            (json!({ "again": again, "check_in": time }), retry),
            (
                json!({ "run": "run-2", "check_in": time, "last_event": 4 }),
                running(4, false),
            ),
            (
                json!({ "run": "run-2", "check_in": time, "again": again }),
                running(0, false),
            ),
            (
                json!({ "run": "run-2", "check_in": time, "is_excused": true }),
                running(0, true),
            ),
        ] {
            let flow = saved_by_0_1(&leg, false);
            assert_eq!(flow.work.attempt, expected, "{leg}");

            let saved_again: Flow = serde_json::from_str(&json!(flow).to_string()).unwrap();
            assert_eq!(saved_again.work, flow.work, "{leg}");
        }
    }

    #[test]
    fn what_a_host_handed_in_to_0_1_is_kept() {
        let flow = saved_by_0_1(&json!({}), true);
        assert_eq!(flow.work.attempt, Attempt::HandedIn);
    }

    #[test]
    fn the_retries_that_0_1_used_stay_used() {
        let used = json!({ "has_been_resumed": true, "has_been_repaired": true });
        let saved_again = json!(saved_by_0_1(&used, false));
        let flow: Flow = serde_json::from_value(saved_again).unwrap();
        assert!(flow.work.has_been_resumed);
        assert!(flow.work.has_been_repaired);
    }
}
