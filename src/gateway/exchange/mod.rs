//! One request, from the caller to whichever model of its chain answers it.

mod attempt;

use std::mem::replace;
use std::sync::Arc;

use axum::body::Bytes;
use serde_json::Value;

use super::failure::Failure;
use super::run_state::{OnThisModel, RunState};
use super::secrets::{Screen, SharedScreen};
use super::window::Size;
use super::{Caller, Cooldown, Gateway, GatewayEvent, Observation};
use crate::config::{Config, Model, ModelRef};
use crate::store::RunEvent;
use crate::types::Usage;
use crate::wire::{self, Answer, ApiError, History, Object};

/// Takes the events that are ready before an answer's end.
pub type Listener<'a> = &'a (dyn Fn(Vec<u8>) + Sync);

pub struct Exchange {
    gateway: Arc<Gateway>,
    config: Arc<Config>,
    caller: Caller,
    request: Bytes,
    /// For the first attempt, which uses it up.
    parsed: Option<Object>,
    /// Once the caller has part of an answer, only the caller can ask again.
    has_spoken: bool,
    size: Size,
    screen: SharedScreen,
    pub(super) run_state: Arc<RunState>,
    pub(super) streams: bool,
    pub(super) is_summary: bool,
}

enum AttemptError {
    /// No model would do better.
    Final(ApiError),
    Failed(Failure),
    /// The model is taking over a conversation that it could not even summarize, and another can follow.
    TooSmall,
}

impl From<ApiError> for AttemptError {
    fn from(error: ApiError) -> Self {
        Self::Final(error)
    }
}

/// Not 400, which Claude Code would send three more times.
fn unusable(error: impl Into<anyhow::Error>) -> ApiError {
    ApiError::new(424, format!("{:#}", error.into()))
}

impl Exchange {
    pub(super) fn new(
        gateway: Arc<Gateway>,
        request: Bytes,
        caller: Caller,
    ) -> Result<Self, ApiError> {
        let parsed = wire::parse(&request)?;
        let Some(name) = parsed.get("model").and_then(Value::as_str) else {
            return Err(ApiError::new(
                400,
                "the request needs `model`, a name from `relay models`",
            ));
        };
        let config = gateway.catalog().usable().map_err(unusable)?;
        let run_state = gateway
            .catalog()
            .assign(&config, name, caller.agent.as_deref(), &caller.terms)
            .map_err(unusable)?;
        let streams = parsed.get("stream") == Some(&Value::Bool(true));
        let (is_summary, parsed) = (History::of(&parsed).asks_for_summary(), Some(parsed));
        let is_of_no_run = caller.agent.is_none() && caller.terms.folder.is_none();
        let screen = if is_of_no_run {
            &gateway.common_screen
        } else {
            &run_state.screen
        };
        let screen = Arc::clone(screen.get_or_init(|| Screen::for_run(&caller.terms)));
        Ok(Self {
            screen,
            gateway,
            config,
            caller,
            request,
            parsed,
            has_spoken: false,
            size: Size::default(),
            run_state,
            streams,
            is_summary,
        })
    }

    pub async fn answer(mut self, listener: Option<Listener<'_>>) -> Result<Answer, ApiError> {
        let request = self.parsed.as_mut().expect("only an attempt uses it up");
        let studied = Screen::study(&self.screen, &self.gateway, request).await;
        self.announce().await;
        studied.map_err(|error| self.refuse(unusable(error)))?;
        let stop = self.run_state.stop.clone();
        let outcome = stop.run_until_cancelled(self.follow_chain(listener)).await;
        self.gateway.activity.notify_one();
        outcome.unwrap_or_else(|| {
            Err(ApiError::new(
                424,
                "the run was stopped with `relay cancel`",
            ))
        })
    }

    async fn announce(&self) {
        let Some((details, request)) = self.caller.details.as_ref().zip(self.parsed.as_ref())
        else {
            return;
        };
        if !self.run_state.state().is_announced {
            let mask = self.gateway.mask(&self.config, None).await;
            let (details, task) = (
                mask.redact(details),
                mask.redact(History::of(request).task()),
            );
            self.tell(GatewayEvent::Start {
                model: self.run_state.first.clone(),
                details,
                task,
            });
            self.run_state.state().is_announced = true;
        }
    }

    async fn follow_chain(&mut self, listener: Option<Listener<'_>>) -> Result<Answer, ApiError> {
        while let ModelRef::Model(model) = self.run_state.current() {
            if let Some(cooldown) = Cooldown::to_skip(&*model, &self.run_state.fallbacks()) {
                self.fall_back(&model, cooldown.cause);
                continue;
            }
            match self.ask(&model, listener).await {
                Ok(answer) => return Ok(answer),
                Err(AttemptError::Final(error)) => return Err(error),
                Err(AttemptError::TooSmall) => {
                    self.fall_back(&model, "has too small a window for the conversation".into())
                }
                Err(AttemptError::Failed(failure)) => self.recover(&model, &failure)?,
            }
        }
        Err(ApiError::new(
            424,
            "the run goes on with a CLI's own login, which relay's gateway cannot call",
        ))
    }

    /// Succeeds if the request can go to another model now.
    fn recover(&self, model: &Model, failure: &Failure) -> Result<(), ApiError> {
        let error = failure.report(model, self.size.tokens);
        self.tell(GatewayEvent::Event(RunEvent::RequestFailed {
            message: error.message.clone(),
        }));
        // After a break the caller asks again, which is this model's one retry.
        let is_first_break = self.has_spoken
            && failure.pause(0, Default::default(), true).is_some()
            && replace(
                &mut self.run_state.state().on_this_model,
                OnThisModel::HasBrokenOff,
            ) != OnThisModel::HasBrokenOff;
        if let Some((length, cause)) = failure.cooldown().filter(|_| !is_first_break) {
            Cooldown::begin(model, length, cause.clone());
            self.fall_back(model, cause);
        }
        match (self.has_spoken, self.run_state.is_on(model)) {
            (false, false) => Ok(()),
            // The one kind of error in a stream after which Claude Code (2.1.358) asks again.
            (true, is_still_on) if is_first_break || !is_still_on => Err(ApiError {
                status: 502,
                ..error
            }),
            // To these it adds advice that is about Anthropic's API.
            (false, true)
                if self.caller.agent.is_some() && matches!(error.status, 401 | 403 | 500..) =>
            {
                Err(ApiError {
                    status: 424,
                    ..error
                })
            }
            _ => Err(error),
        }
    }

    fn fall_back(&self, from: &Model, cause: String) {
        if let Some(to) = self.run_state.leave(from) {
            self.tell(GatewayEvent::Used {
                model: from.name.clone(),
                usage: Usage {
                    fallbacks: 1,
                    ..Usage::default()
                },
            });
            self.say(RunEvent::FellBack {
                from: from.name.clone(),
                to: to.name().to_owned(),
                cause,
            });
        }
    }

    /// To the caller and to the record.
    fn say(&self, event: RunEvent) {
        self.run_state.state().notes.push(event.to_string());
        self.tell(GatewayEvent::Event(event));
    }

    fn tell(&self, seen: GatewayEvent) {
        if let Some(observer) = &self.gateway.observer {
            observer(Observation {
                agent: self.caller.agent.clone(),
                seen,
            });
        }
    }
}
