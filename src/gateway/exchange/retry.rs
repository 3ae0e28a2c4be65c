//! Asking one model of the chain as often as is worth it.

use std::fs::File;
use std::pin::pin;
use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::time::{sleep, timeout};
use tracing::{info, warn};

use super::{AttemptError, Exchange, Listener, unusable};
use crate::config::{Endpoint, ErrorKind, Model};
use crate::gateway::failure::Failure;
use crate::os::deadline::Clock;
use crate::types::figures;
use crate::wire::Answer;

const MAX_JITTER: Duration = Duration::from_secs(1);
/// A shorter wait in a queue is not worth two writes to the store.
const SHORTEST_SHOWN_WAIT: Duration = Duration::from_millis(250);

impl Exchange {
    pub(super) async fn ask(
        &mut self,
        model: &Model,
        listener: Option<Listener<'_>>,
    ) -> Result<Answer, AttemptError> {
        let endpoint = &model.endpoint;
        let key = endpoint
            .api_key()
            .await
            .map_err(|error| self.refuse(unusable(error)))?;
        let mask = self.gateway.mask(&self.config, key.as_deref()).await;
        let _place = self
            .queue(endpoint)
            .await
            .map_err(|error| self.refuse(unusable(error)))?;
        let mut clock = Clock::start();
        let mut retries = 0;
        loop {
            let quirks = self.gateway.quirks.of(model);
            let attempt = self.attempt(model, key.as_deref(), &mask, &quirks, listener);
            let mut failure = match clock.measure(attempt).await {
                Err(AttemptError::Failed(failure)) => failure,
                outcome => return outcome,
            };
            // Providers quote a refused key back.
            if let Failure::Refused { message, .. } | Failure::Broken(message) = &mut failure {
                *message = mask.redact(message);
            }
            if failure.error_kind() == ErrorKind::BadKey
                && let Some(key) = &endpoint.key
            {
                key.forget().await;
            }
            if clock.was_suspended() {
                // The network may need a moment after a laptop's sleep, so the retries begin anew.
                clock = Clock::start();
                retries = 0;
            }
            let learned = self.gateway.quirks.learn(model, &quirks, &failure);
            if let Some(quirk) = learned {
                info!(
                    request_id = self.request_id,
                    "{} {}; from now on, its requests {quirk}",
                    model.name,
                    failure.in_full()
                );
            }
            if self.has_streamed {
                return Err(AttemptError::Failed(failure));
            }
            if learned.is_some() {
                continue;
            }
            let Some(pause) =
                failure.pause(retries, clock.elapsed(), self.run_state.has_fallback())
            else {
                return Err(AttemptError::Failed(failure));
            };
            retries += 1;
            clock
                .measure(self.pause_before(retries, pause, model, &failure))
                .await;
        }
    }

    async fn pause_before(&self, retry: u32, pause: Duration, model: &Model, failure: &Failure) {
        // Agents that were throttled together must not all come back together.
        let jitter = (pause / 4).min(MAX_JITTER).mul_f32(fastrand::f32());
        let next = format!("retry {retry} in {}", short_duration(pause));
        warn!(
            request_id = self.request_id,
            "{next}: {} {}",
            model.name,
            failure.in_full()
        );
        let reason = format!("for {next}: {} {}", model.name, failure.in_short());
        self.wait(reason, sleep(pause + jitter)).await;
    }

    /// Waits for a place at an endpoint with `max_concurrent`. Closing the file gives it back.
    async fn queue(&self, endpoint: &Endpoint) -> Result<Option<File>> {
        let started = Instant::now();
        let mut place = pin!(self.gateway.queues.wait(endpoint));
        if let Ok(place) = timeout(SHORTEST_SHOWN_WAIT, &mut place).await {
            return place;
        }
        let reason = format!("for a place in {}'s queue", endpoint.name);
        info!("the request is waiting {reason}, because of `max_concurrent`");
        let place = self.wait(reason, place).await?;
        info!(
            "the request got its place after {}",
            short_duration(started.elapsed())
        );
        Ok(place)
    }
}

fn short_duration(time: Duration) -> String {
    if time < Duration::from_secs(1) {
        format!("{}ms", time.as_millis())
    } else {
        figures::duration(time)
    }
}
