//! The user's own Codex config, as Codex has read it.

use std::collections::HashMap;
use std::iter;

use indexmap::IndexMap;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Map, Value};

/// The limit on a chain of profiles, which may be a loop.
const MAX_PROFILES: usize = 16;

/// The parts of the user's config that a run has to respect or override.
#[derive(Default, Deserialize)]
pub struct UserConfig {
    model_provider: Option<String>,
    model_providers: Option<HashMap<String, Provider>>,
    mcp_servers: Option<IndexMap<String, IgnoredAny>>,
    default_permissions: Option<String>,
    permissions: Option<HashMap<String, Profile>>,
}

#[derive(Deserialize)]
struct Provider {
    env_key: Option<String>,
}

#[derive(Deserialize)]
struct Profile {
    extends: Option<String>,
    filesystem: Option<IndexMap<String, PathEntry>>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum PathEntry {
    /// A word such as `read` or `deny`.
    Access(String),
    /// The entries for the paths under this one.
    Nested(IndexMap<String, PathEntry>),
    /// A setting that stands among the paths, such as `glob_scan_max_depth`.
    Setting(IgnoredAny),
}

impl UserConfig {
    /// The variable that holds the key of the chosen provider, if it has one.
    pub fn key_variable(&self) -> Option<&str> {
        let providers = self.model_providers.as_ref()?;
        let provider = providers.get(self.model_provider.as_ref()?)?;
        provider.env_key.as_deref()
    }

    pub fn server_names(&self) -> impl Iterator<Item = &str> {
        let names = self.mcp_servers.iter().flat_map(IndexMap::keys);
        names.map(String::as_str)
    }

    /// The `filesystem` entries by which the user's profile, and those that it extends, keep paths
    /// from being read.
    pub fn denied_paths(&self) -> Map<String, Value> {
        let first = self.profile(self.default_permissions.as_deref());
        let profiles = iter::successors(first, |profile| self.profile(profile.extends.as_deref()));
        profiles
            .take(MAX_PROFILES)
            .filter_map(|profile| profile.filesystem.as_ref())
            .flat_map(denials_among)
            .collect()
    }

    fn profile(&self, name: Option<&str>) -> Option<&Profile> {
        self.permissions.as_ref()?.get(name?)
    }
}

fn denials_among(entries: &IndexMap<String, PathEntry>) -> Map<String, Value> {
    let mut denials = Map::new();
    for (path, entry) in entries {
        match entry {
            PathEntry::Access(word) if word == "deny" || word == "none" => {
                denials.insert(path.clone(), word.as_str().into());
            }
            PathEntry::Nested(inner) => {
                let inner = denials_among(inner);
                if !inner.is_empty() {
                    denials.insert(path.clone(), inner.into());
                }
            }
            PathEntry::Access(_) | PathEntry::Setting(_) => {}
        }
    }
    denials
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_denials_of_the_default_profile_and_its_parents_are_kept() {
        let config = json!({
            "default_permissions": "own",
            "permissions": {
                "own": { "extends": "base", "filesystem": {
                    "glob_scan_max_depth": null,
                    "/a": "deny",
                    "/b": "write",
                    "/c": { "d": "none", "e": "read" },
                    "/f": { "g": "read" },
                } },
                "base": { "extends": "own", "filesystem": { "/h": "deny" } },
                "unused": { "filesystem": { "/i": "deny" } },
            },
        });
        let denied = UserConfig::deserialize(config).unwrap().denied_paths();
        assert_eq!(
            Value::from(denied),
            json!({ "/a": "deny", "/c": { "d": "none" }, "/h": "deny" })
        );
    }
}
