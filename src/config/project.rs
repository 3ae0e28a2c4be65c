//! A project's own config, which can choose among the user's models but add nothing.

use std::num::NonZeroU32;
use std::path::Path;

use super::written::File;
use super::{Budget, Config, FlowSettings, Retention, Rules, Source};
use crate::error::UserError;

const NAMES: [&str; 2] = [".relay/config.json", ".relay/config.yaml"];

#[derive(Debug)]
pub struct ProjectConfig {
    pub rules: Rules,
    /// Holds beside the user's, and counts only this project's usage.
    pub budget: Budget,
    pub(super) max_depth: Option<NonZeroU32>,
    pub(super) max_parallel: Option<NonZeroU32>,
    pub(super) flow: FlowSettings,
    pub(super) retention: Option<Retention>,
}

impl ProjectConfig {
    /// The nearest one at or above `cwd`, within its repository.
    pub fn find(cwd: &Path, user: &Config) -> Result<Option<Self>, UserError> {
        for folder in cwd.ancestors() {
            match NAMES.map(|name| Source::read(&folder.join(name))) {
                [Err(error), _] | [_, Err(error)] => return Err(error),
                [Ok(Some(json)), Ok(Some(yaml))] => {
                    let message = format!("both {} and {} exist", json.path.display(), yaml.path.display());
                    return Err(UserError::new(message).hint("keep one of them"));
                }
                [Ok(Some(source)), _] | [_, Ok(Some(source))] => return Self::parse(&source, user).map(Some),
                // A worktree's `.git` is a file, so the search goes on to the checkout that holds it.
                _ if folder.join(".git").is_dir() => break,
                _ => {}
            }
        }
        Ok(None)
    }

    pub fn parse(source: &Source, user: &Config) -> Result<Self, UserError> {
        let mut file: File = source.parse()?;
        let users_own = [
            file.endpoints.as_ref().map(|_| "endpoints"),
            file.models.as_ref().map(|_| "models"),
            file.backends.as_ref().map(|_| "backends"),
            file.max_repeats.map(|_| "max_repeats"),
            file.workers_may_edit.map(|_| "workers_may_edit"),
            file.flow.as_ref().filter(|flow| !flow.allow.is_empty()).map(|_| "flow.allow"),
            file.ask_answer.as_ref().map(|_| "askAnswer"),
            file.ask_timeout.map(|_| "ask_timeout"),
            file.secrets.as_ref().map(|_| "secrets"),
        ];
        if let Some(section) = users_own.into_iter().flatten().next() {
            let hint = format!("remove it, and add what you trust of it to {}", user.path().display());
            return Err(source
                .error_at(&section.split('.').collect::<Vec<_>>(), "a project cannot set this")
                .hint(hint));
        }
        Ok(Self {
            rules: Rules::resolve(&mut file, &user.models, source)?,
            budget: file.budget.unwrap_or_default(),
            max_depth: file.max_depth,
            max_parallel: file.max_parallel,
            flow: file.flow.unwrap_or_default(),
            retention: file.task_retention_days,
        })
    }
}
