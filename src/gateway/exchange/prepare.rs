//! Making the body that one model is sent, if the run's limits let it be sent.

use std::mem;

use tracing::info;

use super::{AttemptError, Exchange};
use crate::config::Model;
use crate::gateway::locked;
use crate::gateway::quirks::ModelQuirks;
use crate::gateway::run_state::OnThisModel;
use crate::gateway::window::Size;
use crate::secrets::Mask;
use crate::store::RunEvent;
use crate::wire::{self, ApiError, Plain, Reader, Shape};

impl Exchange {
    /// The body to send, and the reader for the reply.
    pub(super) fn prepare(
        &mut self,
        model: &Model,
        mask: &Mask,
        quirks: &ModelQuirks,
    ) -> Result<(Vec<u8>, Reader), AttemptError> {
        let mut request = match self.parsed.take() {
            Some(parsed) => parsed,
            None => wire::parse(&self.request)?,
        };
        let shape = Shape {
            model_id: &model.id,
            maker: model.fingerprint(),
            needs: &quirks.needs,
            max_output_tokens: model.max_output_tokens.map(|tokens| tokens.get().into()),
            thinking: model.thinking,
            cache_control: model.endpoint.cache_control,
            bare: self.caller.options.bare,
            tools: self.caller.tools.as_ref(),
        };
        let mut screen = locked(&self.screen);
        screen.replace_results(&mut request);
        let mut plain = wire::plain(request, shape)?;
        plain.hide(mask, &mut screen.findings);
        if let Some(text) = screen.take_notice(&self.config) {
            self.notify(RunEvent::Note { text });
        }
        drop(screen);

        self.size = Size {
            tokens: plain.tokens,
            thinking: plain.history().thinking_tokens(),
        };
        if let Some(reason) = self.reason_to_stop(model, &plain) {
            let message = format!("relay stopped the run: {reason}");
            info!("{message}");
            self.record(RunEvent::Stopped { reason });
            return Err(ApiError::new(424, message).into());
        }
        let max_tokens = self.fit_window(model, &plain, quirks)?;
        plain.limit_output(max_tokens);
        if plain.has_lost_attachment {
            self.note_lost_attachment(model);
        }

        let (body, reader) = plain.write(model.endpoint.api, &model.body);
        let mut bytes = Vec::with_capacity(self.request.len() + self.request.len() / 8);
        sonic_rs::to_writer(&mut bytes, &body).expect("a JSON value can be written");
        Ok((bytes, reader))
    }

    /// Why the run has to stop here, if it has to.
    fn reason_to_stop(&self, model: &Model, plain: &Plain<'_>) -> Option<String> {
        if let Some(off) = self.caller.options.off() {
            return Some(off.error().to_string());
        }
        // A run that is continued with new instructions starts its count again.
        let answers = self.run_state.state().used.requests;
        if let Some((action, times)) = plain.history().repeated_failure()
            && answers.min(times as u64) >= u64::from(self.config.max_repeats)
        {
            return Some(format!(
                "the worker made one failing call {times} times in a row ({action})"
            ));
        }
        self.gateway
            .budgets
            .reason_to_stop(&self.config, &self.run_state, model)
    }

    /// Checks that the prompt fits the model's window, and gives the tokens left for the answer.
    fn fit_window(
        &self,
        model: &Model,
        plain: &Plain<'_>,
        quirks: &ModelQuirks,
    ) -> Result<u64, AttemptError> {
        let has_fallback = self.run_state.has_fallback();
        let mut state = self.run_state.state();
        let left_in_learned_window = quirks
            .window
            .and_then(|window| {
                state
                    .estimator
                    .tokens_left(window, plain.tokens, plain.history())
            })
            .unwrap_or(u64::MAX);
        let Some(window) = model.context_window.map(|tokens| tokens.get().into()) else {
            return Ok(left_in_learned_window);
        };
        let can_compact = self.caller.agent.is_some();
        let is_taking_over = state.on_this_model == OnThisModel::IsTakingOver;
        match state
            .estimator
            .fit(window, plain.tokens, plain.history(), can_compact)
        {
            Ok(left) => Ok(left.min(left_in_learned_window)),
            Err(_) if has_fallback && is_taking_over && plain.tokens > window => {
                Err(AttemptError::TooSmall)
            }
            Err(error) => Err(self.refuse(error).into()),
        }
    }

    /// Says once in a run that an attachment was left out.
    fn note_lost_attachment(&self, model: &Model) {
        let was_noted = mem::replace(&mut self.run_state.state().has_lost_attachment, true);
        if !was_noted {
            let text = format!(
                "{} reads only text, so an image or PDF was left out",
                model.name
            );
            self.notify(RunEvent::Note { text });
        }
    }
}
