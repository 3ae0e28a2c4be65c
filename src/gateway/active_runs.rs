//! The runs whose requests pass through the gateway.

use std::collections::HashMap;
use std::iter;
use std::sync::{Arc, Mutex};

use anyhow::{Result, ensure};

use super::locked;
use super::run_state::RunState;
use crate::config::{Config, Model, ModelRef};
use crate::routing::RouteOptions;
use crate::types::Usage;

/// The state of each run that is under way, by its agent's id. An agent keeps the models that it
/// started with until its turn ends, however the config changes.
#[derive(Default)]
pub struct ActiveRuns {
    runs: Mutex<HashMap<String, Arc<RunState>>>,
    /// What an agent's turn used before this gateway took over, or why that is unknown.
    used_earlier: Mutex<HashMap<String, Result<Usage, String>>>,
}

impl ActiveRuns {
    /// The state of the run that `agent` is in, or else a new one from what `name` means now.
    pub fn assign(
        &self,
        config: &Config,
        name: &str,
        agent: Option<&str>,
        options: &RouteOptions,
    ) -> Result<Arc<RunState>> {
        let name = Model::name_in(name).unwrap_or(name);
        let mut runs = locked(&self.runs);
        if let Some(run) = agent.and_then(|agent| runs.get(agent)) {
            ensure!(
                run.first.eq_ignore_ascii_case(name),
                "this run is on `{}`, not `{name}`",
                run.first
            );
            return Ok(Arc::clone(run));
        }
        let chain = chain_for(name, options, config)?;
        let run = Arc::new(RunState::new(name, chain, options.project_budget.clone()));
        if let Some(agent) = agent {
            match locked(&self.used_earlier).remove(agent) {
                Some(Ok(used)) => run.state().used = used,
                Some(Err(cause)) => run.state().lost_count = Some(cause),
                None => {}
            }
            runs.insert(agent.to_owned(), Arc::clone(&run));
        }
        Ok(run)
    }

    /// Has the agent's run begin with `used`, so that a new gateway does not mean a new budget.
    pub fn carry_over(&self, agent: &str, used: Result<Usage, String>) {
        locked(&self.used_earlier).insert(agent.to_owned(), used);
    }

    /// Drops the agent's request, and refuses those that follow.
    pub fn stop(&self, agent: &str) {
        if let Some(run) = locked(&self.runs).get(agent) {
            run.stop.cancel();
        }
    }

    /// Forgets the agent, and gives the place in its chain that it had reached.
    pub fn release_at(&self, agent: &str) -> Option<ModelRef> {
        let run = locked(&self.runs).remove(agent)?;
        Some(run.current())
    }

    /// Forgets an agent that has ended its turn, so that it takes up the current config if it is
    /// resumed. Gives the notes that its caller has not had yet.
    pub fn release(&self, agent: &str) -> Vec<String> {
        locked(&self.used_earlier).remove(agent);
        let run = locked(&self.runs).remove(agent);
        run.map_or_default(|run| run.take_notes())
    }
}

/// The chain that a request for `name` stands for, which is a model or a preference.
fn chain_for(name: &str, options: &RouteOptions, config: &Config) -> Result<Vec<ModelRef>> {
    let preference = config.rules.preferences.get(&name.to_lowercase());
    match (config.model(name), preference) {
        (Ok(model), _) => {
            // A model that has left the config since the run was routed cannot be fallen back on.
            let fallbacks = options
                .fallbacks
                .iter()
                .filter_map(|name| config.model_ref(name).ok());
            Ok(iter::once(ModelRef::Model(model))
                .chain(fallbacks)
                .collect())
        }
        (Err(_), Some(chain)) if chain.first_model().is_some() => {
            Ok(chain.models().map(ModelRef::Model).collect())
        }
        (Err(unknown), _) => Err(unknown.into()),
    }
}
