//! What the mod shows of its session, read from the store.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Result;
use axum::extract::State;
use axum::{Extension, Json};
use serde::{Deserialize, Serialize};

use super::pane::{self, Line, Tone};
use super::{Answer, off_the_runtime};
use crate::config::off::Off;
use crate::gateway::Gateway;
use crate::store::{Run, RunEvent, Store, Time};
use crate::text::one_line;
use crate::types::{RunId, SessionId};

/// How many of the store's latest runs are searched for the session's ended ones.
const SEARCHED_FOR_PANE: u32 = 500;
const SEARCHED_FOR_NOTICES: u32 = 20;

/// The mod's request for a view.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ViewRequest {
    session: SessionId,
    is_off: bool,
    has_pane: bool,
}

/// All that the mod draws.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct View {
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<String>,
    /// The fallbacks since the last view.
    notices: Vec<String>,
    /// Empty unless the pane is open.
    lines: Vec<Line>,
    has_live_runs: bool,
}

/// The maker of a session's views.
pub struct Viewer {
    /// Opened for the first view, so that an agent's start does not wait for it.
    store: Option<Store>,
    notices: Notices,
}

/// The record of which fallbacks the session has been told of.
struct Notices {
    /// Earlier fallbacks are from before a resume, or another gateway has told of them.
    since: Time,
    /// The number of the last event that was read of each run.
    last_read: HashMap<RunId, i64>,
}

pub async fn view(
    State(gateway): State<Arc<Gateway>>,
    Extension(viewer): Extension<Arc<Mutex<Viewer>>>,
    Json(request): Json<ViewRequest>,
) -> Answer<View> {
    let view = off_the_runtime(move || {
        let mut viewer = viewer.lock().unwrap_or_else(PoisonError::into_inner);
        Ok(viewer.next_view(&gateway, &request))
    });
    view.await.map(Json)
}

impl Viewer {
    pub fn new() -> Self {
        Self {
            store: None,
            notices: Notices {
                since: Time::now(),
                last_read: HashMap::new(),
            },
        }
    }

    fn next_view(&mut self, gateway: &Gateway, request: &ViewRequest) -> View {
        let mut view = self.read_store(request).unwrap_or_else(|error| {
            tracing::debug!("the session's runs cannot be shown: {error:#}");
            View {
                status: status(&[], request.is_off),
                lines: vec![Line::new(Tone::Bad, format!("{error:#}"))],
                ..View::default()
            }
        });
        if request.has_pane {
            let heading = match off_here() {
                Some(off) => Line::new(
                    Tone::Warning,
                    format!("Nothing is relayed: {}", off.error()),
                ),
                None => pane::heading(gateway.config().current().as_deref(), request.is_off),
            };
            view.lines.splice(..0, [heading, Line::blank()]);
        }
        view
    }

    fn read_store(&mut self, request: &ViewRequest) -> Result<View> {
        let store = match &mut self.store {
            Some(store) => store,
            unopened => unopened.insert(Store::open()?),
        };
        let is_ours = |run: &Run| run.caller_session.as_ref() == Some(&request.session);
        let mut live = store.live_runs()?;
        live.retain(is_ours);

        let searched = if request.has_pane {
            SEARCHED_FOR_PANE
        } else {
            SEARCHED_FOR_NOTICES
        };
        let mut ended = store.runs(None, searched)?;
        // A run may have ended since the live ones were read.
        let is_live = |run: &Run| live.iter().any(|other| other.id == run.id);
        ended.retain(|run| is_ours(run) && run.status.has_ended() && !is_live(run));

        let mut notices = Vec::new();
        for run in live.iter().chain(&ended) {
            notices.extend(self.notices.take_new(store, run)?);
        }
        let lines = if request.has_pane {
            pane::body(store, &live, &ended)?
        } else {
            Vec::new()
        };
        Ok(View {
            status: status(&live, request.is_off),
            notices,
            lines,
            has_live_runs: !live.is_empty(),
        })
    }
}

impl Notices {
    /// Gives a line for each of the run's fallbacks that has not been told yet.
    fn take_new(&mut self, store: &Store, run: &Run) -> Result<Vec<String>> {
        if run.ended_at.is_some_and(|ended_at| ended_at < self.since) {
            return Ok(Vec::new());
        }
        let last_read = self.last_read.entry(run.id.clone()).or_default();
        let mut notices = Vec::new();
        for timed in store.events(&run.id, *last_read)? {
            *last_read = timed.number;
            if matches!(timed.event, RunEvent::FellBack { .. }) && timed.at >= self.since {
                let notice = format!("{}: {}", pane::agent_name(run), timed.event);
                notices.push(one_line(&notice, 200));
            }
        }
        Ok(notices)
    }
}

/// The mod starts its gateway in the session's folder.
fn off_here() -> Option<Off> {
    Off::at(&std::env::current_dir().ok()?)
}

/// The status entry, unless there is nothing to say.
fn status(live: &[Run], is_off: bool) -> Option<String> {
    let mut parts = Vec::new();
    if off_here().is_some() {
        parts.push("relaying is off for this repository".to_owned());
    } else if is_off {
        parts.push("relaying is off".to_owned());
    }
    parts.extend(pane::summary(live));
    (!parts.is_empty()).then(|| parts.join(" · "))
}
