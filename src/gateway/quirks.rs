//! What models' errors have taught the gateway about the requests that they accept.

use std::collections::HashMap;
use std::fmt;
use std::sync::Mutex;

use super::failure::Failure;
use super::locked;
use crate::config::{Model, Need};

/// The quirks that this gateway has learned, by each model's fingerprint.
#[derive(Default)]
pub struct KnownQuirks(Mutex<HashMap<String, ModelQuirks>>);

/// The changes that one model needs in its requests.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct ModelQuirks {
    pub needs: Vec<Need>,
    /// A limit on the prompt and `max_tokens` together. vLLM refuses a short prompt that asks for
    /// a long answer.
    pub window: Option<u64>,
}

/// A quirk that has just been learned. It is displayed as the words after "its requests".
#[derive(Debug, Clone, Copy)]
pub enum Quirk {
    Need(Need),
    Window(u64),
}

impl KnownQuirks {
    /// The model's learned quirks, with those in the config.
    pub fn of(&self, model: &Model) -> ModelQuirks {
        let learned = locked(&self.0)
            .get(model.fingerprint())
            .cloned()
            .unwrap_or_default();
        ModelQuirks {
            needs: [model.needs.clone(), learned.needs].concat(),
            window: learned.window,
        }
    }

    /// Learns from the failure of a request that was made with `known`. Gives the new quirk, if
    /// the failure calls for a different request.
    pub fn learn(&self, model: &Model, known: &ModelQuirks, failure: &Failure) -> Option<Quirk> {
        let quirk = new_quirk(known, failure)?;
        let mut all = locked(&self.0);
        let learned = all.entry(model.fingerprint().into()).or_default();
        match quirk {
            Quirk::Need(need) => learned.needs.push(need),
            Quirk::Window(window) => learned.window = Some(window),
        }
        Some(quirk)
    }
}

fn new_quirk(known: &ModelQuirks, failure: &Failure) -> Option<Quirk> {
    if let Failure::Overflow {
        window: Some(window),
        ..
    } = *failure
    {
        let is_smaller = known.window.is_none_or(|known| window < known);
        return is_smaller.then_some(Quirk::Window(window));
    }
    let need = failure.error_kind().need()?;
    (!known.needs.contains(&need)).then_some(Quirk::Need(need))
}

impl fmt::Display for Quirk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Need(Need::Reasoning) => f.write_str("have reasoning in each earlier turn"),
            Self::Need(Need::Signature) => f.write_str("have a signature in each earlier turn"),
            Self::Need(Need::MaxCompletionTokens) => f.write_str("use `max_completion_tokens`"),
            Self::Need(Need::TextOnly) => f.write_str("have only text"),
            Self::Window(tokens) => write!(f, "fit {tokens} tokens together with the answer"),
        }
    }
}
