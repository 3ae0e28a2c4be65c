//! What relay knows about providers, from the files in `plugin/presets`.

use std::sync::{LazyLock, OnceLock};

use indexmap::IndexMap;
use serde::Deserialize;
use url::Url;

use super::raw::{EndpointEntry, ModelEntry};
use crate::assets;
use crate::error::{UserError, suggest};
use crate::os::environment;

/// A provider that relay knows: the first document of a preset's file, which every command reads.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Preset {
    #[serde(skip)]
    pub name: &'static str,
    pub title: String,
    pub base_url: Url,
    #[serde(default)]
    other_hosts: Vec<String>,
    /// The variable that usually holds the key. A server on the user's own machine has none.
    pub api_key_env: Option<String>,
    #[serde(skip)]
    details_yaml: &'static str,
    #[serde(skip)]
    details: OnceLock<Details>,
}

/// The defaults for a provider's endpoint and models: the second document of a preset's file.
///
/// It is read only for a provider that is in use, since reading all would double the hook's time.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Details {
    #[serde(default)]
    pub(super) endpoint: EndpointEntry,
    /// Whether it cuts a prompt that is too long, and answers anyway.
    #[serde(default)]
    pub cuts_prompts: bool,
    /// How to give a local server a larger context.
    pub context_setting: Option<String>,
    /// Where the models are listed, if not beside the API.
    pub models_url: Option<Url>,
    /// The provider's models. The preset's own name stands for the first.
    #[serde(default)]
    models: IndexMap<String, ModelEntry>,
}

const CHECKED: &str = "a test loads every preset";

static PRESETS: LazyLock<Vec<Preset>> = LazyLock::new(|| {
    assets::presets()
        .map(|(name, yaml)| Preset::parse(name, yaml))
        .collect()
});

impl Preset {
    fn parse(name: &'static str, yaml: &'static str) -> Self {
        let (head, details_yaml) = yaml.split_once("\n---").expect(CHECKED);
        Self {
            name,
            details_yaml,
            ..serde_yaml::from_str(head).expect(CHECKED)
        }
    }
    pub fn all() -> &'static [Self] {
        &PRESETS
    }

    pub fn find(name: &str) -> Option<&'static Self> {
        Self::all()
            .iter()
            .find(|preset| preset.name.eq_ignore_ascii_case(name))
    }

    /// As [`Self::find`], with an error for a name that is unknown.
    pub fn named(name: &str) -> Result<&'static Self, UserError> {
        Self::find(name).ok_or_else(|| {
            UserError::new(format!("no preset named `{name}`")).hint(Self::suggest(name))
        })
    }

    pub(super) fn suggest(name: &str) -> String {
        let names: Vec<_> = Self::all().iter().map(|preset| preset.name).collect();
        suggest(
            name,
            names.iter().copied(),
            &format!("the presets are {}", names.join(", ")),
        )
    }

    pub fn details(&self) -> &Details {
        self.details
            .get_or_init(|| serde_yaml::from_str(self.details_yaml).expect(CHECKED))
    }

    /// Whether `url` is on one of the provider's own hosts. A local port never counts, since it
    /// says nothing of what listens there.
    pub fn serves(&self, url: &Url) -> bool {
        let given = url.host_str().unwrap_or_default();
        let is_own = |host: &str| {
            host.strip_prefix('*')
                .map_or(given == host, |domain| given.ends_with(domain))
        };
        url.scheme() == "https"
            && (self.base_url.origin() == url.origin()
                || self.other_hosts.iter().any(|host| is_own(host)))
    }

    /// The address to use in place of the preset's own, where no config gives one.
    pub fn url_in_environment(&self) -> Option<String> {
        environment::text(&format!("RELAY_{}_BASE_URL", self.name.to_uppercase()))
    }

    pub fn model_names(&self) -> impl Iterator<Item = &str> {
        self.details().models.keys().map(String::as_str)
    }

    /// A model by relay's name for it, or by the provider's.
    pub(super) fn model(&self, name: &str) -> Option<(&String, &ModelEntry)> {
        let matches = |known: &str| known.eq_ignore_ascii_case(name);
        self.details()
            .models
            .iter()
            .find(|(key, entry)| matches(key) || entry.id.as_deref().is_some_and(matches))
    }
}
