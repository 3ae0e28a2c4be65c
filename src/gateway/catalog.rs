//! Other names for [`Gateway::config`], [`Gateway::runs`] and [`Gateway::budgets`].

use std::ops::Deref;
use std::sync::Arc;

use anyhow::Result;

use super::{ActiveRuns, BudgetChecker, Gateway};
use crate::config::Config;

/// A gateway's config cache and its active runs, behind one name.
pub struct Catalog<'a>(&'a Gateway);

impl Gateway {
    pub fn catalog(&self) -> Catalog<'_> {
        Catalog(self)
    }

    pub fn ledger(&self) -> &BudgetChecker {
        self.budgets()
    }
}

impl Catalog<'_> {
    pub fn current(&self) -> Result<Arc<Config>> {
        self.0.config().current()
    }

    pub fn usable(&self) -> Result<Arc<Config>> {
        self.0.config().usable()
    }
}

impl Deref for Catalog<'_> {
    type Target = ActiveRuns;

    fn deref(&self) -> &ActiveRuns {
        self.0.runs()
    }
}
