//! What models' errors have taught the gateway about the requests that they accept.

use std::collections::HashMap;
use std::sync::Mutex;

use super::failure::Failure;
use super::locked;
use crate::config::{Model, Need};

/// By each model's fingerprint.
#[derive(Default)]
pub struct KnownQuirks(Mutex<HashMap<String, ModelQuirks>>);

#[derive(Debug, Clone, PartialEq)]
pub struct ModelQuirks {
    /// With those in the config.
    pub needs: Vec<Need>,
    /// A limit on the prompt and `max_tokens` together. vLLM refuses a short prompt that asks for a long answer.
    pub window: Option<u64>,
}

impl KnownQuirks {
    pub fn of(&self, model: &Model) -> ModelQuirks {
        let learned = locked(&self.0).get(model.fingerprint()).cloned();
        let (needs, window) = learned.map(|it| (it.needs, it.window)).unwrap_or_default();
        ModelQuirks {
            needs: [model.needs.clone(), needs].concat(),
            window,
        }
    }

    /// Whether the failure of a request that was made with `known` calls for a different request.
    pub fn add(&self, model: &Model, known: &ModelQuirks, failure: &Failure) -> bool {
        let mut all = locked(&self.0);
        let lessons = all
            .entry(model.fingerprint().into())
            .or_insert(ModelQuirks {
                needs: Vec::new(),
                window: None,
            });
        match (failure, failure.meaning().need()) {
            (
                Failure::Overflow {
                    window: Some(window),
                    ..
                },
                _,
            ) if known.window.is_none_or(|it| it > *window) => {
                lessons.window = Some(*window);
            }
            (_, Some(need)) if !known.needs.contains(&need) => lessons.needs.push(need),
            _ => return false,
        }
        true
    }
}
