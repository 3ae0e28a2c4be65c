//! The masks that every text passes through on its way into the log.

use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError, Weak};

use crate::config::{Config, SentSecrets};
use crate::secrets::{Mask, Secrets};

/// The mask that any process can make without a search: the config's keys, Claude's login, the
/// secrets in the environment, and the well-known shapes. It lets nothing in `secrets.send` pass.
static BASIC: LazyLock<Arc<Mask>> = LazyLock::new(|| {
    let secrets = Secrets::default();
    if let Ok(config) = Config::load() {
        secrets.add_keys(config.available_keys());
    }
    secrets.mask(&SentSecrets::default())
});

/// The latest mask of each set of secrets in this process.
static LEARNED: Mutex<Vec<Learned>> = Mutex::new(Vec::new());

/// A mask with the secrets that it was made from. The log never asks those for a new mask: the
/// code that logs may be holding their lock.
struct Learned {
    source: Weak<Secrets>,
    mask: Arc<Mask>,
}

/// Has the log hide what `mask` hides, in the place of the last mask that was made from `source`.
pub fn hide_also(source: &Arc<Secrets>, mask: &Arc<Mask>) {
    let source = Arc::downgrade(source);
    let mut learned = learned();
    learned.retain(|other| other.source.strong_count() > 0 && !other.source.ptr_eq(&source));
    learned.push(Learned {
        source,
        mask: Arc::clone(mask),
    });
}

pub fn redact(text: &str) -> String {
    let masks: Vec<_> = learned()
        .iter()
        .map(|each| Arc::clone(&each.mask))
        .collect();
    let mut text = text.to_owned();
    // The basic mask comes last, or it could hide a part of a longer secret and leave the rest.
    for mask in masks.iter().chain([&*BASIC]) {
        text = mask.redact(&text);
    }
    text
}

fn learned() -> MutexGuard<'static, Vec<Learned>> {
    LEARNED.lock().unwrap_or_else(PoisonError::into_inner)
}
