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
    plugins: BTreeMap<String, Vec<Copy>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Copy {
    install_path: PathBuf,
    scope: Option<String>,
}

/// The marketplace copies of a plugin, each with whether it serves all of the user's projects.
fn copies(name: &str) -> Result<Vec<(Plugin, bool)>> {
    let installed: Installed =
        super::read_json(&super::folder()?.join("plugins/installed_plugins.json"));
    let named = installed
        .plugins
        .into_iter()
        .filter(|(id, _)| id.split('@').next() == Some(name));
    let copies = named.flat_map(|(id, copies)| {
        copies.into_iter().map(move |copy| {
            let everywhere = !matches!(copy.scope.as_deref(), Some("project" | "local"));
            (
                Plugin {
                    id: id.clone(),
                    folder: copy.install_path,
                },
                everywhere,
            )
        })
    });
    Ok(copies.collect())
}

/// The copy that the user installed from a marketplace for all projects.
pub fn from_marketplace(name: &str) -> Result<Option<Plugin>> {
    Ok(copies(name)?
        .into_iter()
        .find_map(|(plugin, everywhere)| everywhere.then_some(plugin)))
}

/// The place from which Claude Code loads a plugin with no marketplace and no entry in its
/// settings.
pub fn in_skills_folder(name: &str) -> Result<Plugin> {
    Ok(Plugin {
        id: format!("{name}@skills-dir"),
        folder: super::folder()?.join("skills").join(name),
    })
}

/// Every folder that may hold the plugin, in Claude Code's order of precedence.
pub fn folders(name: &str) -> Result<Vec<PathBuf>> {
    let copies = copies(name)?.into_iter().map(|(plugin, _)| plugin);
    Ok(copies
        .chain([in_skills_folder(name)?])
        .map(|plugin| plugin.folder)
        .collect())
}
