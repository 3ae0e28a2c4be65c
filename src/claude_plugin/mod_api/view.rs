//! What the mod shows of its session, read from the store.

use std::collections::HashMap;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::pane::{self, Line, Tone};
use crate::config::off::Off;
use crate::gateway::Gateway;
use crate::store::{Run, RunEvent, Store, Time};
use crate::text::one_line;
use crate::types::{RunId, SessionId};

/// How many of the store's latest runs are searched for the session's ended ones.
const SEARCHED_FOR_PANE: u32 = 500;
const SEARCHED_FOR_NOTICES: u32 = 20;

/// What the mod knows when it asks.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Look {
    session: SessionId,
    is_off: bool,
    has_pane: bool,
}

/// `hooks/view.ts` has the same type.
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

pub struct Viewer {
    /// Opened for the first view, so that an agent's start does not wait for it.
    store: Option<Store>,
    /// Earlier fallbacks are no news: they are from before a resume, or another gateway has told of them.
    started_at: Time,
    /// By run: the number of the last event that was read.
    read: HashMap<RunId, i64>,
}

impl Viewer {
    pub fn new() -> Self {
        Self {
            store: None,
            started_at: Time::now(),
            read: HashMap::new(),
        }
    }

    pub fn view(&mut self, gateway: &Gateway, look: &Look) -> View {
        let mut view = self.read_store(look).unwrap_or_else(|error| View {
            status: status(&[], look.is_off),
            lines: vec![Line::new(Tone::Bad, format!("{error:#}"))],
            ..View::default()
        });
        if look.has_pane {
            let heading = match off_here() {
                Some(off) => Line::new(
                    Tone::Warning,
                    format!("Nothing is relayed: {}", off.error()),
                ),
                None => pane::heading(gateway.catalog().current().as_deref(), look.is_off),
            };
            view.lines.splice(..0, [heading, Line::blank()]);
        }
        view
    }

    fn read_store(&mut self, look: &Look) -> Result<View> {
        let store = match &mut self.store {
            Some(store) => store,
            unopened => unopened.insert(Store::open()?),
        };
        let mut live = store.live_runs()?;
        let mut ended = store.runs(
            None,
            if look.has_pane {
                SEARCHED_FOR_PANE
            } else {
                SEARCHED_FOR_NOTICES
            },
        )?;
        let is_ours = |run: &Run| run.caller_session.as_ref() == Some(&look.session);
        live.retain(is_ours);
        ended.retain(|run| {
            is_ours(run) && run.status.has_ended() && live.iter().all(|it| it.id != run.id)
        });

        let mut notices = Vec::new();
        for run in live.iter().chain(
            ended
                .iter()
                .filter(|run| run.ended_at >= Some(self.started_at)),
        ) {
            let read = self.read.entry(run.id.clone()).or_default();
            for stamped in store.events(&run.id, *read)? {
                *read = stamped.number;
                if matches!(stamped.event, RunEvent::FellBack { .. })
                    && stamped.at >= self.started_at
                {
                    notices.push(one_line(
                        &format!("{}: {}", pane::agent(run), stamped.event),
                        200,
                    ));
                }
            }
        }
        let lines = if look.has_pane {
            pane::body(store, &live, &ended)?
        } else {
            Vec::new()
        };
        Ok(View {
            status: status(&live, look.is_off),
            notices,
            lines,
            has_live_runs: !live.is_empty(),
        })
    }
}

/// The mod starts its gateway in the session's folder.
fn off_here() -> Option<Off> {
    Off::at(&std::env::current_dir().ok()?)
}

fn status(live: &[Run], is_off: bool) -> Option<String> {
    let off = match off_here() {
        Some(_) => Some("relaying is off for this repository".to_owned()),
        None => is_off.then(|| "relaying is off".to_owned()),
    };
    let parts: Vec<_> = off.into_iter().chain(pane::summary(live)).collect();
    (!parts.is_empty()).then(|| parts.join(" · "))
}
