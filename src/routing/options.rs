//! What routing hands to the gateway for one run.

use std::iter;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::config::off::Off;
use crate::config::{Budget, ProjectConfig};
use crate::git;
use crate::secrets::ReadRules;

/// The decisions that were made for a run when it was routed. They come with each request, so
/// that a new gateway can take over.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RouteOptions {
    pub bare: bool,
    /// The rest of the run's chain.
    pub fallbacks: Vec<String>,
    pub project_budget: Option<ProjectBudget>,
    /// The run's working folder.
    pub folder: Option<PathBuf>,
    pub read_rules: ReadRules,
}

impl RouteOptions {
    /// The run's working folder. A caller that names none is taken to be in the gateway's.
    pub fn folder(&self) -> PathBuf {
        self.folder
            .clone()
            .unwrap_or_else(|| std::env::current_dir().unwrap_or_default())
    }

    /// Why relaying is off for the run, if it is.
    pub fn off(&self) -> Option<Off> {
        Off::at(&self.folder())
    }
}

/// A project's budget. It counts the usage of the projects inside it too.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ProjectBudget {
    project: PathBuf,
    budget: Budget,
    /// The budget of the next project around this one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    outer: Option<Box<Self>>,
}

impl ProjectBudget {
    /// The budget of the innermost project that has one.
    pub fn of(config: Option<&ProjectConfig>) -> Option<Self> {
        let mut innermost = None;
        for file in ProjectConfig::files_of(config) {
            if file.budget == Budget::default() {
                continue;
            }
            // The store keeps a project's path as text, and so does JSON.
            let project = git::project_of(&file.folder).to_string_lossy().into_owned();
            innermost = Some(Self {
                project: project.into(),
                budget: file.budget,
                outer: innermost.map(Box::new),
            });
        }
        innermost
    }

    /// Each project with its budget, from this one outwards.
    pub fn outwards(&self) -> impl Iterator<Item = (&Path, Budget)> {
        iter::successors(Some(self), |inner| inner.outer.as_deref())
            .map(|each| (each.project.as_path(), each.budget))
    }
}
