//! One request, from the caller to whichever model of its chain answers it.

mod attempt;
mod prepare;
mod report;
mod retry;

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Bytes;
use serde_json::Value;
use tracing::{Instrument, warn};

use super::failure::Failure;
use super::run_state::{OnThisModel, RunState};
use super::secrets::{Screen, SharedScreen};
use super::window::Size;
use super::{Caller, Gateway, GatewayEvent};
use crate::config::{Config, Model, ModelRef};
use crate::routing::fallback::Cooldown;
use crate::store::RunEvent;
use crate::types::Usage;
use crate::wire::{self, Answer, ApiError, History, Object};

/// A function that takes the events which are ready before an answer's end.
pub type Listener<'a> = &'a (dyn Fn(Vec<u8>) + Sync);

/// A request that the gateway has taken up, with all that it takes to answer it.
pub struct Exchange {
    gateway: Arc<Gateway>,
    config: Arc<Config>,
    caller: Caller,
    request: Bytes,
    /// The parsed request, which the first attempt uses up.
    parsed: Option<Object>,
    /// Once the caller has part of an answer, only the caller can ask again.
    has_streamed: bool,
    /// The size of the prompt in the latest attempt.
    size: Size,
    /// The provider's own id for the latest attempt.
    request_id: Option<String>,
    screen: SharedScreen,
    pub(super) run_state: Arc<RunState>,
    pub(super) streams: bool,
    pub(super) is_summary: bool,
}

enum AttemptError {
    /// No model would do better.
    Final(ApiError),
    Failed(Failure),
    /// The model is taking over a conversation that it could not even summarize, and another
    /// model can follow.
    TooSmall,
}

impl From<ApiError> for AttemptError {
    fn from(error: ApiError) -> Self {
        Self::Final(error)
    }
}

/// The status is not 400, since Claude Code would send the request three more times.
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
        let config = gateway.config.usable().map_err(unusable)?;
        let run_state = gateway
            .runs
            .assign(&config, name, caller.agent.as_deref(), &caller.options)
            .map_err(unusable)?;
        let is_of_no_run = caller.agent.is_none() && caller.options.folder.is_none();
        let screen = if is_of_no_run {
            &gateway.common_screen
        } else {
            &run_state.screen
        };
        Ok(Self {
            screen: Arc::clone(screen.get_or_init(|| Screen::for_run(&caller.options))),
            streams: parsed.get("stream") == Some(&Value::Bool(true)),
            is_summary: History::of(&parsed).asks_for_summary(),
            parsed: Some(parsed),
            has_streamed: false,
            size: Size::default(),
            request_id: None,
            gateway,
            config,
            caller,
            request,
            run_state,
        })
    }

    pub async fn answer(self, listener: Option<Listener<'_>>) -> Result<Answer, ApiError> {
        let span = self.caller.span();
        Box::pin(self.answer_unless_stopped(listener))
            .instrument(span)
            .await
    }

    async fn answer_unless_stopped(
        mut self,
        listener: Option<Listener<'_>>,
    ) -> Result<Answer, ApiError> {
        let request = self.parsed.as_mut().expect("only an attempt uses it up");
        let studied = Screen::study(&self.screen, &self.gateway, request).await;
        self.announce().await;
        studied.map_err(|error| self.refuse(unusable(error)))?;
        let stop = self.run_state.stop.clone();
        let outcome = stop
            .run_until_cancelled(Box::pin(self.follow_chain(listener)))
            .await;
        self.gateway.activity.notify_one();
        outcome.unwrap_or_else(|| {
            Err(ApiError::new(
                424,
                "the run was stopped with `relay cancel`",
            ))
        })
    }

    /// Tells the observer of an inline run, on its first request.
    async fn announce(&self) {
        let (Some(details), Some(request)) = (&self.caller.details, &self.parsed) else {
            return;
        };
        if self.run_state.state().is_announced {
            return;
        }
        let mask = self.gateway.mask(&self.config, None).await;
        self.observe(GatewayEvent::Start {
            model: self.run_state.first.clone(),
            details: mask.redact(details),
            task: mask.redact(History::of(request).task()),
        });
        self.run_state.state().is_announced = true;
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
                    self.fall_back(&model, "has too small a window for the conversation".into());
                }
                Err(AttemptError::Failed(failure)) => self.recover(&model, &failure)?,
            }
        }
        Err(ApiError::new(
            424,
            "the run goes on with a CLI's own login, which relay's gateway cannot call",
        ))
    }

    /// Deals with a failure that no retry will mend. Succeeds if another model can be asked now.
    fn recover(&self, model: &Model, failure: &Failure) -> Result<(), ApiError> {
        let mut error = failure.report(model, self.size.tokens);
        warn!(
            request_id = self.request_id,
            "{} {}",
            model.name,
            failure.in_full()
        );
        self.record(RunEvent::RequestFailed {
            message: error.message.clone(),
        });

        // After a break the caller asks again, which is this model's one retry.
        let mut is_first_break = false;
        if self.has_streamed && failure.pause(0, Duration::ZERO, true).is_some() {
            let mut state = self.run_state.state();
            let before = mem::replace(&mut state.on_this_model, OnThisModel::HasBrokenOff);
            is_first_break = before != OnThisModel::HasBrokenOff;
        }
        if !is_first_break && let Some((length, cause)) = failure.cooldown() {
            Cooldown::begin(model, length, cause.clone());
            self.fall_back(model, cause);
        }

        let has_moved_on = !self.run_state.is_on(model);
        if self.has_streamed {
            if is_first_break || has_moved_on {
                // The one kind of error in a stream after which Claude Code (2.1.358) asks again.
                error.status = 502;
            }
        } else if has_moved_on {
            return Ok(());
        } else if self.caller.agent.is_some() && matches!(error.status, 401 | 403 | 500..) {
            // To these, Claude Code adds advice that is about Anthropic's API.
            error.status = 424;
        }
        Err(error)
    }

    fn fall_back(&self, from: &Model, cause: String) {
        let Some(to) = self.run_state.leave(from) else {
            return;
        };
        self.observe(GatewayEvent::Used {
            model: from.name.clone(),
            usage: Usage {
                fallbacks: 1,
                ..Usage::default()
            },
        });
        self.notify(RunEvent::FellBack {
            from: from.name.clone(),
            to: to.name().to_owned(),
            cause,
        });
    }
}
