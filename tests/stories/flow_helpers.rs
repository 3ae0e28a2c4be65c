//! Helpers for the stories of flows.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use test_support::Reply;

use crate::support::flow::{every_stage, stage_of};
use crate::support::{Ran, World, wait_until};

/// A model that keeps back the answer that would end one stage, until it is released.
#[derive(Clone, Default)]
pub struct Stall {
    is_reached: Arc<AtomicBool>,
    is_released: Arc<AtomicBool>,
}

impl Stall {
    pub fn at(world: &World, stage: &'static str) -> Self {
        let stall = Self::default();
        let shared = stall.clone();
        world.claude.script(move |request| {
            let reply = every_stage(request);
            if stage_of(request) == stage && is_text(&reply) {
                shared.is_reached.store(true, Ordering::Relaxed);
                wait_until("the test lets go", || {
                    shared.is_released.load(Ordering::Relaxed)
                });
            }
            reply
        });
        stall
    }

    pub fn is_reached(&self) -> bool {
        self.is_reached.load(Ordering::Relaxed)
    }

    pub fn release(&self) {
        self.is_released.store(true, Ordering::Relaxed);
    }
}

/// Whether a reply is words, and not a tool call.
pub fn is_text(reply: &Reply) -> bool {
    matches!(reply, Reply::Blocks(blocks) if blocks[0]["type"] == "text")
}

/// Runs `relay flow` as Claude Code's shell does.
pub fn from_claude<'a>(world: &World, words: impl IntoIterator<Item = &'a str>) -> Ran {
    let mut command = world.command("relay", ["flow"]);
    Ran::of(command.args(words).env("CLAUDECODE", "1"))
}
