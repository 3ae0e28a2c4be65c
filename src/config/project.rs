//! A project's own config. It can add nothing, and can only narrow until the user has trusted it.

use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use super::raw::File;
use super::{Budget, Config, FlowSettings, ProjectNotes, Retention, Rules, Source};
use crate::error::UserError;
use crate::os::files;
use crate::{claude_code, git};

const FOLDER: &str = ".relay";
const NAMES: [&str; 2] = ["config.json", "config.yaml"];

/// The configs of every project around a folder.
#[derive(Debug)]
pub struct ProjectConfig {
    /// The files, outermost first, which is the order in which they apply. There is at least one.
    pub files: Vec<ProjectFile>,
}

/// One project's config file.
#[derive(Debug)]
pub struct ProjectFile {
    pub path: PathBuf,
    /// The folder that holds its `.relay`.
    pub folder: PathBuf,
    pub is_trusted: bool,
    pub rules: Rules,
    /// A budget that holds beside the user's, and counts only this project's usage.
    pub budget: Budget,
    pub(super) max_depth: Option<NonZeroU32>,
    pub(super) max_parallel: Option<NonZeroU32>,
    pub(super) flow: FlowSettings,
    pub(super) retention: Option<Retention>,
}

impl ProjectConfig {
    /// Reads the configs around `cwd`; `None` if no folder around it has one.
    pub fn find(cwd: &Path, user: &Config) -> Result<Option<Self>, UserError> {
        let mut found = Vec::new();
        for folder in git::enclosing_folders(cwd) {
            let Some(source) = read_in(&folder)? else {
                continue;
            };
            // RELAY_CONFIG may name a file such as `~/.relay/config.yaml`.
            if files::resolve_symlinks(&source.path) != files::resolve_symlinks(user.path()) {
                let is_trusted = claude_code::trusts_enclosing(&folder, cwd);
                found.push(ProjectFile {
                    folder,
                    is_trusted,
                    ..ProjectFile::parse(&source, user)?
                });
            }
        }
        Ok((!found.is_empty()).then_some(Self { files: found }))
    }

    /// The files of a project that may have no config.
    pub fn files_of(project: Option<&Self>) -> &[ProjectFile] {
        project.map_or(&[], |project| &project.files)
    }
}

fn read_in(project: &Path) -> Result<Option<Source>, UserError> {
    let folder = project.join(FOLDER);
    if !folder.is_dir() {
        return Ok(None);
    }
    let [json, yaml] = NAMES.map(|name| Source::read(&folder.join(name)));
    match (json?, yaml?) {
        (Some(json), Some(yaml)) => {
            let message = format!(
                "both {} and {} exist",
                json.path.display(),
                yaml.path.display()
            );
            Err(UserError::new(message).hint("keep one of them"))
        }
        (json, yaml) => Ok(json.or(yaml)),
    }
}

impl ProjectFile {
    /// Decides whether the chain `wanted`, from this file's `setting`, takes the place of
    /// `current`, and notes the outcome.
    ///
    /// Without trust a project can only drop models from the end. Any other change sends work to a
    /// model before its turn.
    pub fn offer_chain(
        &self,
        setting: &str,
        wanted: &[String],
        current: &[String],
        notes: &mut ProjectNotes,
    ) -> bool {
        let is_narrower = !wanted.is_empty() && current.starts_with(wanted);
        if !self.is_trusted && !is_narrower {
            notes.ignore(&self.path, setting);
            return false;
        }
        if wanted != current {
            notes.chose(&self.path, setting, &wanted.join(", "));
        }
        true
    }

    /// Reads a project's file. It is not trusted, and has no folder, until the caller says so.
    pub fn parse(source: &Source, user: &Config) -> Result<Self, UserError> {
        let mut file: File = source.parse()?;
        if let Some(setting) = first_users_setting(&file) {
            let keys: Vec<_> = setting.split('.').collect();
            let error = source.error_at(&keys, "a project cannot set this");
            let users_file = user.path().display();
            let hint = format!("remove it, and add what you trust of it to {users_file}");
            return Err(error.hint(hint));
        }
        Ok(Self {
            path: source.path.clone(),
            folder: PathBuf::new(),
            is_trusted: false,
            rules: Rules::resolve(&mut file, &user.models, source)?,
            budget: file.budget.unwrap_or_default(),
            max_depth: file.max_depth,
            max_parallel: file.max_parallel,
            flow: file.flow.unwrap_or_default(),
            retention: file.task_retention_days,
        })
    }
}

/// The first setting in a file that only the user's own config may have.
fn first_users_setting(file: &File) -> Option<&'static str> {
    let has_flow_allow = file
        .flow
        .as_ref()
        .is_some_and(|flow| !flow.allow.is_empty());
    let settings = [
        ("endpoints", file.endpoints.is_some()),
        ("models", file.models.is_some()),
        ("backends", file.backends.is_some()),
        ("max_repeats", file.max_repeats.is_some()),
        ("workers_may_edit", file.workers_may_edit.is_some()),
        ("flow.allow", has_flow_allow),
        ("askAnswer", file.ask_answer.is_some()),
        ("ask_timeout", file.ask_timeout.is_some()),
        ("secrets", file.secrets.is_some()),
    ];
    settings
        .into_iter()
        .find_map(|(setting, is_set)| is_set.then_some(setting))
}
