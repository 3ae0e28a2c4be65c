//! What the mod reports of a relayed agent's turn, for the record of its run.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use axum::extract::State;
use axum::{Extension, Json};
use serde::{Deserialize, Serialize};

use super::denial::{FailedCall, line_for_caller};
use super::{Answer, describe, internal_error};
use crate::config::Model;
use crate::gateway::Gateway;
use crate::runs::{Recorder, Turn};
use crate::store::{Ending, Status, Time};
use crate::types::SessionId;

/// A [`Turn`] as the mod sends it.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct UnmaskedTurn {
    agent_id: SessionId,
    model: String,
    details: RunDetails,
    /// In milliseconds since 1970.
    started_at: u64,
}

/// What the record of a run is told besides its task.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct RunDetails {
    subagent_type: Option<String>,
    description: Option<String>,
    parent_agent_id: Option<SessionId>,
    /// The id of the Claude Code session.
    session_id: SessionId,
    cwd: PathBuf,
}

/// A call of the turn whose tool was not run.
#[derive(Deserialize)]
pub struct NotRun {
    turn: UnmaskedTurn,
    call: FailedCall,
}

/// A `turn.complete` event, with its turn.
#[derive(Deserialize)]
pub struct TurnEnd {
    turn: UnmaskedTurn,
    /// Claude Code's word for how the turn ended.
    reason: String,
    answer: String,
    /// Why the mod stopped the agent, if it did.
    stop: Option<String>,
}

impl UnmaskedTurn {
    async fn masked(&self, gateway: &Gateway) -> Result<Turn> {
        let config = gateway.config().usable()?;
        let details = serde_json::to_string(&self.details)?;
        Ok(Turn {
            agent: self.agent_id.to_string(),
            model: Model::name_in(&self.model)
                .unwrap_or(&self.model)
                .to_owned(),
            details: gateway.mask(&config, None).await.redact(&details),
            started_at: Time(SystemTime::UNIX_EPOCH + Duration::from_millis(self.started_at)),
        })
    }
}

impl TurnEnd {
    async fn record(self, gateway: &Gateway, recorder: &Recorder) -> Result<()> {
        let turn = self.turn.masked(gateway).await?;
        recorder.end(turn, self.into_ending()).await
    }

    fn into_ending(self) -> Ending {
        match (self.reason.as_str(), self.stop) {
            ("answer", _) if self.answer.trim().is_empty() => {
                Ending::because(Status::Incomplete, "the model gave an empty answer")
            }
            ("answer", _) => Ending {
                status: Status::Completed,
                result: self.answer,
                problem: None,
            },
            ("aborted", _) => Ending {
                result: self.answer,
                ..Ending::because(Status::Cancelled, "it was stopped in Claude Code")
            },
            (_, Some(stop)) => Ending::because(Status::Incomplete, stop),
            (reason, None) => {
                Ending::because(Status::Failed, format!("its turn ended with {reason}"))
            }
        }
    }
}

/// Goes on with a turn that began on another gateway. Gives the caller's line about denied
/// actions, if there have been any.
pub async fn take_over(
    State(gateway): State<Arc<Gateway>>,
    Extension(recorder): Extension<Recorder>,
    Json(turn): Json<UnmaskedTurn>,
) -> Answer<Option<String>> {
    tracing::info!(session = %turn.agent_id, "a new gateway takes over the agent's turn");
    let turn = turn.masked(&gateway).await.map_err(internal_error)?;
    let denied = recorder.take_over(turn).await.map_err(internal_error)?;
    Ok(Json(line_for_caller(&denied)))
}

/// Records the call if it was denied, and then gives the caller's line about denied actions.
pub async fn not_run(
    State(gateway): State<Arc<Gateway>>,
    Extension(recorder): Extension<Recorder>,
    Json(NotRun { turn, call }): Json<NotRun>,
) -> Answer<Option<String>> {
    let Some(action) = call.denied_action() else {
        return Ok(Json(None));
    };
    tracing::info!(session = %turn.agent_id, "an action was denied: {action}");
    let turn = turn.masked(&gateway).await.map_err(internal_error)?;
    let denied = recorder.deny(turn, action).await.map_err(internal_error)?;
    Ok(Json(line_for_caller(&denied)))
}

/// Ends the turn's run. Gives the lines that the caller has still to be told.
pub async fn end(
    State(gateway): State<Arc<Gateway>>,
    Extension(recorder): Extension<Recorder>,
    Json(end): Json<TurnEnd>,
) -> Json<Vec<String>> {
    let agent = end.turn.agent_id.clone();
    let outcome = end.record(&gateway, &recorder).await;
    let mut notes = gateway.runs().release(&agent);
    if let Err(error) = outcome {
        let note = format!("this run was not recorded: {}", describe(&error));
        tracing::warn!(session = %agent, "{note}");
        notes.push(note);
    }
    Json(notes)
}
