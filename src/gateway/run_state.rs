//! What the gateway remembers of one run from request to request.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, OnceLock};

use tokio_util::sync::CancellationToken;

use super::locked;
use super::secrets::SharedScreen;
use super::window::TokenEstimator;
use crate::config::{Model, ModelRef};
use crate::routing::ProjectBudget;
use crate::types::Usage;

/// The state of one run in the gateway, above all its place in its chain.
pub struct RunState {
    /// The model that its requests name, wherever they go by now.
    pub first: String,
    pub project_budget: Option<ProjectBudget>,
    pub stop: CancellationToken,
    /// The screen is made for the run's first request.
    pub screen: OnceLock<SharedScreen>,
    state: Mutex<State>,
}

/// The part of a run's state that its requests change.
#[derive(Default)]
pub struct State {
    /// The model in use, followed by its fallbacks. It is never empty.
    chain: VecDeque<ModelRef>,
    pub used: Usage,
    /// Set if `used` lacks what the run used on an earlier gateway, and says why.
    pub lost_count: Option<String>,
    pub estimator: TokenEstimator,
    pub on_this_model: OnThisModel,
    /// Whether the last answer's cost is unknown.
    pub is_unbilled: bool,
    pub is_announced: bool,
    pub has_lost_attachment: bool,
    /// The notes that the caller has not been given yet.
    pub notes: Vec<String>,
}

/// How far a run has come on its current model.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum OnThisModel {
    #[default]
    IsStarting,
    IsTakingOver,
    HasAnswered,
    /// The last answer broke off, after the caller had been given some of it.
    HasBrokenOff,
}

impl RunState {
    pub fn new(first: &str, chain: Vec<ModelRef>, project_budget: Option<ProjectBudget>) -> Self {
        let state = Mutex::new(State {
            chain: chain.into(),
            ..State::default()
        });
        Self {
            first: first.to_owned(),
            project_budget,
            stop: CancellationToken::new(),
            screen: OnceLock::new(),
            state,
        }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        locked(&self.state)
    }

    pub fn current(&self) -> ModelRef {
        self.state().chain[0].clone()
    }

    pub fn fallbacks(&self) -> Vec<ModelRef> {
        self.state().chain.iter().skip(1).cloned().collect()
    }

    pub fn has_fallback(&self) -> bool {
        self.state().chain.len() > 1
    }

    pub fn is_on(&self, model: &Model) -> bool {
        self.state().chain[0].name() == model.name
    }

    /// Moves on from `model` for good, and gives the next model. Gives `None` if there is none, or
    /// if another request has moved on already.
    pub fn leave(&self, model: &Model) -> Option<ModelRef> {
        let mut state = self.state();
        if state.chain[0].name() != model.name {
            return None;
        }
        let next = state.chain.get(1)?.clone();
        state.chain.pop_front();
        state.estimator = TokenEstimator::default();
        state.on_this_model = OnThisModel::IsTakingOver;
        state.is_unbilled = false;
        Some(next)
    }

    pub fn take_notes(&self) -> Vec<String> {
        std::mem::take(&mut self.state().notes)
    }
}
