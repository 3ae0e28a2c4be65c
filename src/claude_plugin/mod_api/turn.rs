//! What the mod reports of a relayed agent's turn, for the record of its run.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use axum::extract::State;
use axum::{Extension, Json};
use serde::Deserialize;

use super::denial::{NotRun, line_for_caller};
use crate::config::Model;
use crate::gateway::Gateway;
use crate::runs::{Recorder, Turn};
use crate::store::{Ending, Status, Time};
use crate::text::one_line;
use crate::wire::ApiError;

/// A [`Turn`] as the mod sends it. `hooks/turns.ts` has the same type.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct UnmaskedTurn {
    agent_id: String,
    model: String,
    details: String,
    /// In milliseconds since 1970.
    started_at: u64,
}

/// A `turn.complete` event.
#[derive(Deserialize)]
pub struct End {
    reason: String,
    answer: String,
    /// Set if the mod stopped the agent.
    stop: Option<String>,
}

impl UnmaskedTurn {
    async fn masked(self, gateway: &Gateway) -> Result<Turn> {
        let Self {
            agent_id,
            model,
            details,
            started_at,
        } = self;
        let config = gateway.catalog().usable()?;
        let details = gateway.mask(&config, None).await.redact(&details);
        let model = Model::name_in(&model).unwrap_or(&model).to_owned();
        let started_at = Time(SystemTime::UNIX_EPOCH + Duration::from_millis(started_at));
        Ok(Turn {
            agent: agent_id,
            model,
            details,
            started_at,
        })
    }
}

impl End {
    fn into_ending(self) -> Ending {
        let Self {
            reason,
            answer,
            stop,
        } = self;
        match (reason.as_str(), stop) {
            ("answer", _) if answer.trim().is_empty() => {
                Ending::because(Status::Incomplete, "the model gave an empty answer")
            }
            ("answer", _) => Ending {
                status: Status::Completed,
                result: answer,
                problem: None,
            },
            ("aborted", _) => Ending {
                result: answer,
                ..Ending::because(Status::Cancelled, "it was stopped in Claude Code")
            },
            (_, Some(stop)) => Ending::because(Status::Incomplete, stop),
            (_, None) => Ending::because(Status::Failed, format!("its turn ended with {reason}")),
        }
    }
}

/// For a turn that began on another gateway. Gives the caller's line about denied actions, if there have been any.
pub async fn take_over(
    State(gateway): State<Arc<Gateway>>,
    Extension(recorder): Extension<Recorder>,
    Json(turn): Json<UnmaskedTurn>,
) -> Result<Json<Option<String>>, ApiError> {
    let turn = turn.masked(&gateway).await.map_err(failed)?;
    let denied = recorder.take_over(turn).await.map_err(failed)?;
    Ok(Json(line_for_caller(&denied)))
}

/// Records the call if it was denied, and then gives the caller's line about denied actions.
pub async fn not_run(
    State(gateway): State<Arc<Gateway>>,
    Extension(recorder): Extension<Recorder>,
    Json((turn, call)): Json<(UnmaskedTurn, NotRun)>,
) -> Result<Json<Option<String>>, ApiError> {
    let Some(action) = call.denied_action() else {
        return Ok(Json(None));
    };
    let turn = turn.masked(&gateway).await.map_err(failed)?;
    let denied = recorder.deny(turn, action).await.map_err(failed)?;
    Ok(Json(line_for_caller(&denied)))
}

/// Gives the lines that the caller has still to be told.
pub async fn end(
    State(gateway): State<Arc<Gateway>>,
    Extension(recorder): Extension<Recorder>,
    Json((turn, end)): Json<(UnmaskedTurn, End)>,
) -> Json<Vec<String>> {
    let agent = turn.agent_id.clone();
    let saved = async {
        recorder
            .end(turn.masked(&gateway).await?, end.into_ending())
            .await
    };
    let outcome = saved.await;
    let mut notes = gateway.catalog().release(&agent);
    if let Err(error) = outcome {
        notes.push(one_line(
            &format!("this run was not recorded: {error:#}"),
            600,
        ));
    }
    Json(notes)
}

fn failed(error: anyhow::Error) -> ApiError {
    ApiError::new(500, format!("{error:#}"))
}
