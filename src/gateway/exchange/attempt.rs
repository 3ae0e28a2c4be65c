//! Asking one model of the chain.

use std::time::{Duration, SystemTime};

use tokio::time::sleep;

use super::{AttemptError, Exchange, Listener, unusable};
use crate::config::{ErrorKind, Model};
use crate::gateway::failure::{self, Failure};
use crate::gateway::quirks::ModelQuirks;
use crate::gateway::run_state::OnThisModel;
use crate::gateway::window::{Read, Size};
use crate::gateway::{Cooldown, GatewayEvent, locked, stream};
use crate::os::deadline::Clock;
use crate::secrets::Mask;
use crate::store::RunEvent;
use crate::wire::{self, Answer, ApiError, Plain, Reader, Shape};

const MAX_JITTER: Duration = Duration::from_secs(1);

impl Exchange {
    /// Asks as often as is worth it.
    pub(super) async fn ask(
        &mut self,
        model: &Model,
        listener: Option<Listener<'_>>,
    ) -> Result<Answer, AttemptError> {
        let key = model
            .endpoint
            .ready()
            .await
            .map_err(|error| self.refuse(unusable(error)))?;
        let mask = self.gateway.mask(&self.config, key.as_deref()).await;
        let _place = self
            .gateway
            .queues
            .wait(&model.endpoint)
            .await
            .map_err(|error| self.refuse(unusable(error)))?;
        let mut clock = Clock::start();
        let mut retries = 0;
        loop {
            let lessons = self.gateway.learned.of(model);
            let attempt = self.attempt(model, key.as_deref(), &mask, &lessons, listener);
            let mut failure = match clock.measure(attempt).await {
                Err(AttemptError::Failed(failure)) => failure,
                outcome => return outcome,
            };
            // Providers quote a refused key back.
            if let Failure::Refused { message, .. } | Failure::Broken(message) = &mut failure {
                *message = mask.redact(message);
            }
            if let Some(key) = model
                .endpoint
                .key
                .as_ref()
                .filter(|_| failure.meaning() == ErrorKind::BadKey)
            {
                key.forget().await;
            }
            if clock.was_suspended() {
                // The network may need a moment after a laptop's sleep, so the retries begin anew.
                clock = Clock::start();
                retries = 0;
            }
            let pause = failure.pause(
                retries,
                clock.elapsed(),
                !self.run_state.fallbacks().is_empty(),
            );
            match (self.gateway.learned.add(model, &lessons, &failure), pause) {
                _ if self.has_spoken => return Err(AttemptError::Failed(failure)),
                (true, _) => {}
                (false, Some(pause)) => {
                    // Agents that were throttled together must not all come back together.
                    clock
                        .measure(sleep(
                            pause + (pause / 4).min(MAX_JITTER).mul_f32(fastrand::f32()),
                        ))
                        .await;
                    retries += 1;
                }
                (false, None) => return Err(AttemptError::Failed(failure)),
            }
        }
    }

    async fn attempt(
        &mut self,
        model: &Model,
        key: Option<&str>,
        mask: &Mask,
        lessons: &ModelQuirks,
        listener: Option<Listener<'_>>,
    ) -> Result<Answer, AttemptError> {
        let (body, reader) = self.prepare(model, mask, lessons)?;
        let sent_at = SystemTime::now();
        let (mut meter, mut has_spoken) = (
            Meter {
                exchange: self,
                model,
                reader,
            },
            false,
        );
        let pass_on = |events: Vec<u8>| {
            if let Some(listener) = listener.filter(|_| !events.is_empty()) {
                has_spoken = true;
                listener(events);
            }
        };
        let reply = self.gateway.upstream.post(&model.endpoint, key, body);
        let outcome = stream::read(
            reply,
            &model.endpoint,
            self.streams,
            &mut meter.reader,
            pass_on,
        )
        .await;
        let counted = meter.reader.prompt_tokens();
        drop(meter);
        self.has_spoken = has_spoken;
        let answer = outcome
            .and_then(|answer| self.accept(model, answer, counted))
            .map_err(AttemptError::Failed)?;
        answer
            .texts()
            .for_each(|text| mask.note_made_up(text, &mut locked(&self.screen).findings));
        Cooldown::end(model, sent_at);
        Ok(answer)
    }

    /// The body to send, and the reader for the reply.
    fn prepare(
        &mut self,
        model: &Model,
        mask: &Mask,
        lessons: &ModelQuirks,
    ) -> Result<(Vec<u8>, Reader), AttemptError> {
        let mut request = self
            .parsed
            .take()
            .map_or_else(|| wire::parse(&self.request), Ok)?;
        let mut screen = locked(&self.screen);
        screen.replace_results(&mut request);
        let shape = Shape {
            model_id: &model.id,
            maker: model.fingerprint(),
            needs: &lessons.needs,
            max_output_tokens: model.max_output_tokens.map(|tokens| tokens.get().into()),
            thinking: model.thinking,
            cache_control: model.endpoint.cache_control,
            bare: self.caller.terms.bare,
            tools: self.caller.tools.as_ref(),
        };
        let mut plain = wire::plain(request, shape)?;
        plain.hide(mask, &mut screen.findings);
        if let Some(text) = screen.take_notice(&self.config) {
            self.say(RunEvent::Note { text });
        }
        drop(screen);
        self.size = Size {
            tokens: plain.tokens,
            thinking: plain.history().thinking_tokens(),
        };
        if let Some(reason) = self.objection(model, &plain) {
            self.tell(GatewayEvent::Event(RunEvent::Stopped {
                reason: reason.clone(),
            }));
            return Err(ApiError::new(424, format!("relay stopped the run: {reason}")).into());
        }
        let room = self.room(model, &plain, lessons)?;
        plain.limit_output(room);
        if plain.has_lost_attachment
            && !std::mem::replace(&mut self.run_state.state().has_lost_attachment, true)
        {
            self.say(RunEvent::Note {
                text: format!(
                    "{} reads only text, so an image or PDF was left out",
                    model.name
                ),
            });
        }
        let (body, reader) = plain.write(model.endpoint.api, &model.body);
        let mut bytes = Vec::with_capacity(self.request.len() + self.request.len() / 8);
        sonic_rs::to_writer(&mut bytes, &body).expect("a JSON value can be written");
        Ok((bytes, reader))
    }

    /// The tokens that the answer may have.
    fn room(
        &self,
        model: &Model,
        plain: &Plain<'_>,
        lessons: &ModelQuirks,
    ) -> Result<u64, AttemptError> {
        let has_fallback = !self.run_state.fallbacks().is_empty();
        let mut state = self.run_state.state();
        let learned = lessons
            .window
            .and_then(|window| state.estimator.room(window, plain.tokens, plain.history()));
        let Some(window) = model.context_window.map(|tokens| tokens.get().into()) else {
            return Ok(learned.unwrap_or(u64::MAX));
        };
        match state.estimator.fit(
            window,
            plain.tokens,
            plain.history(),
            self.caller.agent.is_some(),
        ) {
            Ok(room) => Ok(learned.map_or(room, |learned| learned.min(room))),
            Err(_)
                if has_fallback
                    && state.on_this_model == OnThisModel::IsTakingOver
                    && plain.tokens > window =>
            {
                Err(AttemptError::TooSmall)
            }
            Err(error) => Err(self.refuse(error).into()),
        }
    }

    /// Why the run has to stop here, if it has to.
    fn objection(&self, model: &Model, plain: &Plain<'_>) -> Option<String> {
        if let Some(off) = self.caller.terms.off() {
            return Some(off.error().to_string());
        }
        // A run that is continued with new instructions starts its count again.
        let answers = self.run_state.state().used.requests as usize;
        match plain.history().repeated_failure() {
            Some((action, times)) if times.min(answers) >= self.config.max_repeats as usize => {
                Some(format!(
                    "the worker made one failing call {times} times in a row ({action})"
                ))
            }
            _ => self
                .gateway
                .ledger
                .objection(&self.config, &self.run_state, model),
        }
    }

    fn accept(&self, model: &Model, answer: Answer, counted: u64) -> Result<Answer, Failure> {
        let endpoint = &model.endpoint;
        let cuts_prompts = endpoint
            .preset
            .is_some_and(|preset| preset.details().cuts_prompts);
        let read = self
            .run_state
            .state()
            .estimator
            .compare(counted, self.size, cuts_prompts);
        match read {
            Read::Cut => return Err(Failure::PromptCut(counted, self.size.tokens)),
            Read::PerhapsCut => {
                let what = failure::cut_prompt(counted, self.size.tokens, endpoint);
                self.say(RunEvent::Note {
                    text: format!("endpoint `{}` may have {what}", endpoint.name),
                });
            }
            Read::Whole => {}
        }
        self.run_state.state().on_this_model = OnThisModel::HasAnswered;
        answer
            .actions()
            .for_each(|action| self.tell(GatewayEvent::Event(RunEvent::Called { action })));
        Ok(answer)
    }

    /// Records an error that no endpoint had a part in.
    pub(super) fn refuse(&self, error: ApiError) -> ApiError {
        self.tell(GatewayEvent::Event(RunEvent::RequestFailed {
            message: error.message.clone(),
        }));
        error
    }
}

/// Counts a reply when it is dropped, so that one that failed or was abandoned counts too.
struct Meter<'a> {
    exchange: &'a Exchange,
    model: &'a Model,
    reader: Reader,
}

impl Drop for Meter<'_> {
    fn drop(&mut self) {
        if let Some(usage) = self.reader.usage(self.model.price.as_ref()) {
            let mut state = self.exchange.run_state.state();
            state.used += usage;
            // An answer that breaks off never comes to its cost.
            state.is_unbilled = usage.unpriced_requests > 0 && self.reader.has_stopped();
            self.exchange.tell(GatewayEvent::Used {
                model: self.model.name.clone(),
                usage,
            });
        }
    }
}
