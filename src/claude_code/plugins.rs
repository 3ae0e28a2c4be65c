//! The plugins that Claude Code has installed.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use serde::Deserialize;

use super::settings::Settings;

/// One installed copy of a plugin.
#[derive(Debug)]
pub struct Plugin {
    /// `<name>@<marketplace>`, as `claude plugin` commands take it.
    pub id: String,
    pub folder: PathBuf,
    is_for_all_projects: bool,
}

impl Plugin {
    pub fn is_disabled(&self) -> Result<bool> {
        let settings = Settings::read(&Settings::user_path()?);
        Ok(settings
            .enabled_plugins
            .get(&self.id)
            .is_some_and(|enabled| *enabled == false))
    }

    pub fn version(&self) -> Option<String> {
        let manifest: serde_json::Value =
            super::read_json(&self.folder.join(crate::assets::MANIFEST));
        manifest["version"].as_str().map(str::to_owned)
    }
}

#[derive(Default, Deserialize)]
struct Installed {
    plugins: BTreeMap<String, Vec<InstalledCopy>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct InstalledCopy {
    install_path: PathBuf,
    scope: Option<String>,
}

/// The marketplace copies of a plugin.
fn copies(name: &str) -> Result<Vec<Plugin>> {
    let installed: Installed =
        super::read_json(&super::folder()?.join("plugins/installed_plugins.json"));
    let mut plugins = Vec::new();
    for (id, copies) in installed.plugins {
        if id.split('@').next() == Some(name) {
            plugins.extend(copies.into_iter().map(|copy| Plugin {
                id: id.clone(),
                folder: copy.install_path,
                is_for_all_projects: !matches!(copy.scope.as_deref(), Some("project" | "local")),
            }));
        }
    }
    Ok(plugins)
}

/// The copy that the user installed from a marketplace for all projects.
pub fn from_marketplace(name: &str) -> Result<Option<Plugin>> {
    Ok(copies(name)?
        .into_iter()
        .find(|plugin| plugin.is_for_all_projects))
}

/// The place from which Claude Code loads a plugin with no marketplace and no entry in its
/// settings.
pub fn in_skills_folder(name: &str) -> Result<Plugin> {
    Ok(Plugin {
        id: format!("{name}@skills-dir"),
        folder: super::folder()?.join("skills").join(name),
        is_for_all_projects: true,
    })
}

/// Every folder that may hold the plugin, in Claude Code's order of precedence.
pub fn folders(name: &str) -> Result<Vec<PathBuf>> {
    Ok(copies(name)?
        .into_iter()
        .chain([in_skills_folder(name)?])
        .map(|plugin| plugin.folder)
        .collect())
}
