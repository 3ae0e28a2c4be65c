//! Sending a request to a model once, and reading its reply.

use std::time::SystemTime;

use tracing::debug;

use super::{AttemptError, Exchange, Listener};
use crate::config::Model;
use crate::gateway::failure::{self, Failure};
use crate::gateway::quirks::ModelQuirks;
use crate::gateway::run_state::OnThisModel;
use crate::gateway::window::Read;
use crate::gateway::{GatewayEvent, locked, stream};
use crate::routing::fallback::Cooldown;
use crate::secrets::Mask;
use crate::store::RunEvent;
use crate::wire::{Answer, Reader};

impl Exchange {
    pub(super) async fn attempt(
        &mut self,
        model: &Model,
        key: Option<&str>,
        mask: &Mask,
        quirks: &ModelQuirks,
        listener: Option<Listener<'_>>,
    ) -> Result<Answer, AttemptError> {
        let (body, reader) = self.prepare(model, mask, quirks)?;
        let endpoint = &model.endpoint;
        let sent_at = SystemTime::now();
        let mut meter = Meter {
            exchange: self,
            model,
            reader,
        };
        let mut has_streamed = false;
        let mut request_id = None;
        let pass_on = |events: Vec<u8>| {
            if let Some(listener) = listener
                && !events.is_empty()
            {
                has_streamed = true;
                listener(events);
            }
        };
        let reply = self
            .gateway
            .upstream
            .post(endpoint, key, body, &mut request_id);
        let outcome = stream::read(reply, endpoint, self.streams, &mut meter.reader, pass_on).await;
        let counted = meter.reader.prompt_tokens();
        drop(meter);
        self.has_streamed = has_streamed;
        self.request_id = request_id;

        let answer = outcome.map_err(AttemptError::Failed)?;
        self.check_prompt_was_read(model, counted)
            .map_err(AttemptError::Failed)?;
        debug!(
            request_id = self.request_id,
            "{} answered after {} ms",
            model.name,
            sent_at.elapsed().unwrap_or_default().as_millis()
        );
        self.run_state.state().on_this_model = OnThisModel::HasAnswered;
        for action in answer.actions() {
            self.record(RunEvent::Called { action });
        }
        for text in answer.texts() {
            mask.note_made_up(text, &mut locked(&self.screen).findings);
        }
        Cooldown::end(model, sent_at);
        Ok(answer)
    }

    /// Fails if the endpoint `counted` so few tokens that it must have cut the prompt.
    fn check_prompt_was_read(&self, model: &Model, counted: u64) -> Result<(), Failure> {
        let endpoint = &model.endpoint;
        let cuts_prompts = endpoint
            .preset
            .is_some_and(|preset| preset.details().cuts_prompts);
        let sent = self.size.tokens;
        let read = self
            .run_state
            .state()
            .estimator
            .compare(counted, self.size, cuts_prompts);
        match read {
            Read::Cut => {
                return Err(Failure::PromptCut {
                    read: counted,
                    sent,
                });
            }
            Read::PerhapsCut => {
                let what = failure::cut_prompt(counted, sent, endpoint);
                let text = format!("endpoint `{}` may have {what}", endpoint.name);
                self.notify(RunEvent::Note { text });
            }
            Read::Whole => {}
        }
        Ok(())
    }
}

/// A reader that counts its reply's usage when it is dropped, so that a reply which failed or was
/// abandoned counts too.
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
            self.exchange.observe(GatewayEvent::Used {
                model: self.model.name.clone(),
                usage,
            });
        }
    }
}
