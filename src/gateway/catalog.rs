//! Which model a request means, while the config changes under running agents.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Result, ensure};

use super::run_state::RunState;
use crate::config::{Config, Model, ModelRef};
use crate::routing::RouteOptions;
use crate::types::Usage;

#[derive(Default)]
pub struct Catalog {
    last_good: Option<Arc<Config>>,
    /// Each agent keeps the models that it started with until its turn ends.
    agents: HashMap<String, Arc<RunState>>,
    /// By agent: what its turn used before this gateway took over, or why that is unknown.
    used_earlier: HashMap<String, Result<Usage, String>>,
}

impl Catalog {
    /// The config as it is saved now. Reading a small file is cheap, and surer than its time stamp.
    pub fn current(&mut self) -> Result<Arc<Config>> {
        let source = Config::read()?;
        match &self.last_good {
            Some(config) if *config.source() == source => Ok(Arc::clone(config)),
            _ => Ok(Arc::clone(
                self.last_good.insert(Arc::new(Config::parse(source)?)),
            )),
        }
    }

    /// The config as it is now, or as it was before a half-finished edit.
    pub fn usable(&mut self) -> Result<Arc<Config>> {
        self.current()
            .or_else(|error| self.last_good.clone().ok_or(error))
    }

    /// The course that `agent` is on, else a new one from what `name` means now.
    pub fn assign(
        &mut self,
        config: &Config,
        name: &str,
        agent: Option<&str>,
        terms: &RouteOptions,
    ) -> Result<Arc<RunState>> {
        let name = Model::name_in(name).unwrap_or(name);
        if let Some(kept) = agent.and_then(|agent| self.agents.get(agent)) {
            ensure!(
                kept.first.eq_ignore_ascii_case(name),
                "this run is on `{}`, not `{name}`",
                kept.first
            );
            return Ok(Arc::clone(kept));
        }
        let chain: Vec<_> = match (
            config.model(name),
            config.rules.preferences.get(&name.to_lowercase()),
        ) {
            (Ok(model), _) => {
                // A model that has left the config since the run was routed cannot be fallen back on.
                let fallbacks = terms
                    .fallbacks
                    .iter()
                    .filter_map(|name| config.choice(name).ok());
                [ModelRef::Model(model)]
                    .into_iter()
                    .chain(fallbacks)
                    .collect()
            }
            (Err(_), Some(chain)) if chain.first_model().is_some() => {
                chain.models().map(ModelRef::Model).collect()
            }
            (Err(unknown), _) => return Err(unknown.into()),
        };
        let run_state = Arc::new(RunState::new(name, chain, terms.project_budget.clone()));
        match agent.and_then(|agent| self.used_earlier.remove(agent)) {
            Some(Ok(used)) => run_state.state().used = used,
            Some(Err(cause)) => run_state.state().lost_count = Some(cause),
            None => {}
        }
        self.agents
            .extend(agent.map(|agent| (agent.to_owned(), Arc::clone(&run_state))));
        Ok(run_state)
    }

    /// Has the agent's course begin with `used`, so that a new gateway does not mean a new budget.
    pub fn carry_over(&mut self, agent: &str, used: Result<Usage, String>) {
        self.used_earlier.insert(agent.to_owned(), used);
    }

    /// Drops the agent's request, and refuses those that follow.
    pub fn stop(&self, agent: &str) {
        self.agents
            .get(agent)
            .inspect(|run_state| run_state.stop.cancel());
    }

    /// Forgets the agent, and gives the place in its chain that it had reached.
    pub fn release_at(&mut self, agent: &str) -> Option<ModelRef> {
        self.agents
            .remove(agent)
            .map(|run_state| run_state.current())
    }

    /// Lets an agent that has ended its turn take up the current config if it is resumed. Gives its unsaid notes.
    pub fn release(&mut self, agent: &str) -> Vec<String> {
        self.used_earlier.remove(agent);
        self.agents
            .remove(agent)
            .map(|run_state| run_state.take_notes())
            .unwrap_or_default()
    }
}
