//! Budgets. They are checked before a request, so a run stops between steps and never inside one.

use std::path::Path;
use std::sync::Mutex;

use anyhow::Result;

use super::locked;
use super::run_state::RunState;
use crate::config::{Config, Limit, Model, ModelRef};
use crate::routing::ProjectBudget;
use crate::store::{Store, UsageRow};
use crate::types::{RunId, Usage};

/// Keeps count of the day's usage.
#[derive(Default)]
pub struct BudgetChecker {
    /// Opened only if a budget needs it.
    store: Mutex<Option<Store>>,
    unsaved: Mutex<Vec<Entry>>,
}

/// What one answer used.
struct Entry {
    run: Option<RunId>,
    model: String,
    usage: Usage,
}

impl BudgetChecker {
    /// Holds on to usage until [`Self::save`] has saved it.
    pub fn add(&self, run: Option<&RunId>, model: String, usage: Usage) {
        locked(&self.unsaved).push(Entry {
            run: run.cloned(),
            model,
            usage,
        });
    }

    /// Saves all that has been added. What it cannot save is kept for the next time.
    pub fn save(&self, store: &Store) -> Result<()> {
        // Held throughout, so that no budget is checked while an entry is neither here nor in the store.
        let mut entries = locked(&self.unsaved);
        if !entries.is_empty() {
            let add =
                |entry: &Entry| store.add_usage(entry.run.as_ref(), &entry.model, entry.usage);
            store.atomically(|| entries.iter().try_for_each(add))?;
            entries.clear();
        }
        Ok(())
    }

    /// Why the run may not send `model` another request, if it may not.
    pub(super) fn objection(
        &self,
        config: &Config,
        run_state: &RunState,
        model: &Model,
    ) -> Option<String> {
        let (used, lost_count, is_unbilled) = {
            let state = run_state.state();
            (state.used, state.lost_count.clone(), state.is_unbilled)
        };
        let is_priced = model.price.is_some() || model.endpoint.reports_cost && !is_unbilled;
        let unpriced = (!is_priced).then_some(model.name.as_str());
        let projects = run_state
            .project_budget
            .iter()
            .flat_map(ProjectBudget::outwards);
        let in_project = projects.map(|(project, budget)| (budget, Some(project)));
        for (budget, project) in [(config.budget, None)].into_iter().chain(in_project) {
            let file = || {
                project.map_or_else(
                    || config.path().display().to_string(),
                    |_| "the project's config".into(),
                )
            };
            if let Some(cause) = lost_count.as_ref().filter(|_| budget.run.is_some()) {
                return Some(format!("the run's budget cannot be counted: {cause}"));
            }
            if let Some(why) = budget.run.and_then(|limit| breach(limit, &used, unpriced)) {
                return Some(format!(
                    "the run's budget {why}; see `budget.run` in {}",
                    file()
                ));
            }
            let Some(limit) = budget.day else { continue };
            let today = match self.today(config, project) {
                Ok(today) => today,
                Err(error) => return Some(format!("today's budget cannot be counted: {error:#}")),
            };
            if let Some(why) = breach(limit, &today, unpriced) {
                return Some(format!(
                    "today's budget {why}; see `budget.day` in {}",
                    file()
                ));
            }
        }
        None
    }

    /// Fails unless all usage so far is in the store, and the next request's could be saved too.
    /// What the CLIs use on their own logins is for their plans to limit.
    fn today(&self, config: &Config, project: Option<&Path>) -> Result<Usage> {
        let mut store = locked(&self.store);
        let store = match &mut *store {
            Some(store) => store,
            unopened => unopened.insert(Store::open()?),
        };
        store.check_usage_can_be_saved()?;
        self.save(store)?;
        let is_budgeted = |row: &UsageRow| {
            !matches!(
                config.choice(&row.model),
                Ok(ModelRef::Cli(_) | ModelRef::Native)
            )
        };
        let is_within = |row: &UsageRow| {
            project.is_none_or(|project| Path::new(&row.project).starts_with(project))
        };
        Ok(store
            .usage(1, None)?
            .into_iter()
            .filter(is_within)
            .filter(is_budgeted)
            .map(|row| row.usage)
            .sum())
    }
}

/// `unpriced` names the model, if what it costs cannot be known.
fn breach(limit: Limit, used: &Usage, unpriced: Option<&str>) -> Option<String> {
    if let Some(most) = limit.tokens.filter(|most| used.tokens() >= most.get()) {
        return Some(format!(
            "of {most} tokens is spent ({} used)",
            used.tokens()
        ));
    }
    let most = limit.cost?.0;
    if let Some(model) = unpriced {
        return Some(format!(
            "is in money, and `{model}` has no `price`; give it one, 0 if it is free"
        ));
    }
    // A budget of 0 still allows what is free.
    (used.known_cost() > 0.0 && used.known_cost() >= most)
        .then(|| format!("of ${most} is spent (${:.4} used)", used.known_cost()))
}
