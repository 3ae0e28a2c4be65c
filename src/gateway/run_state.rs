//! What the gateway remembers of one run from request to request, above all its place in its chain.

use std::collections::VecDeque;

use std::sync::{Mutex, MutexGuard, OnceLock};

use tokio_util::sync::CancellationToken;

use super::locked;
use super::secrets::SharedScreen;
use super::window::TokenEstimator;
use crate::config::{Model, ModelRef};
use crate::routing::ProjectBudget;
use crate::types::Usage;

pub struct RunState {
    /// The model that its requests name, wherever they go by now.
    pub first: String,
    pub project_budget: Option<ProjectBudget>,
    pub stop: CancellationToken,
    /// Made for its first request.
    pub screen: OnceLock<SharedScreen>,
    state: Mutex<State>,
}

#[derive(Default)]
pub struct State {
    /// From the one in use; never empty.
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
    /// For the caller, who has not been given them yet.
    pub notes: Vec<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum OnThisModel {
    #[default]
    IsStarting,
    IsTakingOver,
    HasAnswered,
    /// The last answer did, after the caller had been given some of it.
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

    pub fn is_on(&self, model: &Model) -> bool {
        self.state().chain[0].name() == model.name
    }

    /// Moves on from `model` for good, and gives the next. `None` if there is none, or another request has done it.
    pub fn leave(&self, model: &Model) -> Option<ModelRef> {
        let mut state = self.state();
        let next = state
            .chain
            .get(1)
            .filter(|_| state.chain[0].name() == model.name)?
            .clone();
        state.chain.pop_front();
        (state.estimator, state.on_this_model, state.is_unbilled) =
            (TokenEstimator::default(), OnThisModel::IsTakingOver, false);
        Some(next)
    }

    pub fn take_notes(&self) -> Vec<String> {
        std::mem::take(&mut self.state().notes)
    }
}
