//! Budgets. They are checked before a request, so a run stops between steps and never inside one.

use std::path::Path;
use std::sync::Mutex;

use anyhow::Result;

use super::locked;
use super::run_state::RunState;
use crate::config::{Budget, Config, Limit, Model, ModelRef};
use crate::routing::ProjectBudget;
use crate::store::{Store, UsageRow};
use crate::types::{RunId, Usage};

/// The checker of budgets, which also holds the usage that is not in the store yet.
#[derive(Default)]
pub struct BudgetChecker {
    /// The store is opened only if a budget needs it.
    store: Mutex<Option<Store>>,
    unsaved: Mutex<Vec<Entry>>,
}

/// The usage of one answer.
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
        // The lock is held throughout, so that no budget is checked while an entry is neither here
        // nor in the store.
        let mut entries = locked(&self.unsaved);
        if entries.is_empty() {
            return Ok(());
        }
        store.atomically(|| {
            for entry in entries.iter() {
                store.add_usage(entry.run.as_ref(), &entry.model, entry.usage)?;
            }
            Ok(())
        })?;
        entries.clear();
        Ok(())
    }

    /// Why the run may not send `model` another request, if it may not.
    pub(super) fn reason_to_stop(
        &self,
        config: &Config,
        run_state: &RunState,
        model: &Model,
    ) -> Option<String> {
        let spending = Spending::of(run_state, model);
        if let Some(reason) = self.check(config.budget, None, &spending, config) {
            return Some(reason);
        }
        let mut projects = run_state
            .project_budget
            .iter()
            .flat_map(ProjectBudget::outwards);
        projects.find_map(|(project, budget)| self.check(budget, Some(project), &spending, config))
    }

    /// Checks one budget, which is a project's or else the user's.
    fn check(
        &self,
        budget: Budget,
        project: Option<&Path>,
        spending: &Spending<'_>,
        config: &Config,
    ) -> Option<String> {
        let file = || match project {
            Some(_) => "the project's config".into(),
            None => config.path().display().to_string(),
        };
        if let Some(limit) = budget.run {
            if let Some(cause) = &spending.lost_count {
                return Some(format!("the run's budget cannot be counted: {cause}"));
            }
            if let Some(why) = breach(limit, &spending.used, spending.unpriced_model) {
                return Some(format!(
                    "the run's budget {why}; see `budget.run` in {}",
                    file()
                ));
            }
        }
        let limit = budget.day?;
        let today = match self.count_today(config, project) {
            Ok(today) => today,
            Err(error) => return Some(format!("today's budget cannot be counted: {error:#}")),
        };
        let why = breach(limit, &today, spending.unpriced_model)?;
        Some(format!(
            "today's budget {why}; see `budget.day` in {}",
            file()
        ))
    }

    /// Saves all usage so far, and adds up today's. It fails unless the next request's could be
    /// saved too. What the CLIs use on their own logins is for their plans to limit.
    fn count_today(&self, config: &Config, project: Option<&Path>) -> Result<Usage> {
        let mut store = locked(&self.store);
        let store = match &mut *store {
            Some(store) => store,
            unopened => unopened.insert(Store::open()?),
        };
        store.check_usage_can_be_saved()?;
        self.save(store)?;
        let is_budgeted = |row: &UsageRow| {
            !matches!(
                config.model_ref(&row.model),
                Ok(ModelRef::Cli(_) | ModelRef::Native)
            )
        };
        let is_within = |row: &UsageRow| {
            project.is_none_or(|project| Path::new(&row.project).starts_with(project))
        };
        let rows = store.usage(1, None)?.into_iter();
        Ok(rows
            .filter(is_within)
            .filter(is_budgeted)
            .map(|row| row.usage)
            .sum())
    }
}

/// What is known of a run's spending before its next request.
struct Spending<'a> {
    used: Usage,
    /// Why `used` lacks what the run used on an earlier gateway, if it does.
    lost_count: Option<String>,
    /// The model's name, if what it costs cannot be known.
    unpriced_model: Option<&'a str>,
}

impl<'a> Spending<'a> {
    fn of(run_state: &RunState, model: &'a Model) -> Self {
        let state = run_state.state();
        let is_priced =
            model.price.is_some() || (model.endpoint.reports_cost && !state.is_unbilled);
        Self {
            used: state.used,
            lost_count: state.lost_count.clone(),
            unpriced_model: (!is_priced).then_some(model.name.as_str()),
        }
    }
}

/// How a limit is broken, in words that follow "the budget".
fn breach(limit: Limit, used: &Usage, unpriced_model: Option<&str>) -> Option<String> {
    if let Some(max_tokens) = limit.tokens
        && used.tokens() >= max_tokens.get()
    {
        return Some(format!(
            "of {max_tokens} tokens is spent ({} used)",
            used.tokens()
        ));
    }
    let max_cost = limit.cost?.0;
    if let Some(model) = unpriced_model {
        return Some(format!(
            "is in money, and `{model}` has no `price`; give it one, 0 if it is free"
        ));
    }
    let cost = used.known_cost();
    // A budget of 0 still allows what is free.
    (cost > 0.0 && cost >= max_cost).then(|| format!("of ${max_cost} is spent (${cost:.4} used)"))
}
