//! A model: a name that a user can route to.

use std::num::NonZeroU32;
use std::sync::{Arc, OnceLock};

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::raw::{Fields, ModelEntry};
use super::{Endpoint, NATIVE, Need, Price, Source};
use crate::error::{UserError, suggest};
use crate::text;

/// Marks a model as relay's where Claude Code shows or sends its name.
const PREFIX: &str = "relay/";
/// Follows the alias of an inline agent whose chain has `native`. The mod watches only those agents' steps.
pub const THEN_NATIVE: &str = "+native";

#[derive(Debug)]
pub struct Model {
    pub name: String,
    /// What the endpoint calls it.
    pub id: String,
    pub endpoint: Arc<Endpoint>,
    pub capabilities: Vec<String>,
    pub context_window: Option<NonZeroU32>,
    pub max_output_tokens: Option<NonZeroU32>,
    pub thinking: Option<Thinking>,
    pub price: Option<Price>,
    /// Set in every request, over what the dialect has there.
    pub body: Fields,
    pub needs: Vec<Need>,
    fingerprint: OnceLock<String>,
}

/// What every request says about thinking, whatever the caller asked for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Thinking {
    Adaptive,
    Enabled,
    Disabled,
    Omit,
}

impl Model {
    pub(super) fn resolve(
        name: &str,
        entry: ModelEntry,
        endpoints: &IndexMap<String, Arc<Endpoint>>,
        source: &Source,
    ) -> Result<Self, UserError> {
        let is_word = name.starts_with(|c: char| c.is_ascii_alphanumeric())
            && name
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "._-:/".contains(c));
        if !is_word || name.eq_ignore_ascii_case(NATIVE) {
            let hint = "name it with letters, digits and `._-:/`, but not `native`, and put the provider's name in `id`";
            return Err(source
                .error_at(&["models", name], "a model cannot have this name")
                .hint(hint));
        }
        let error = |problem: &str| source.error_at(&["models", name, "endpoint"], problem);
        let wanted = entry
            .endpoint
            .ok_or_else(|| error("this is missing").hint("name one of your `endpoints`"))?;
        let endpoint = endpoints
            .get(&wanted.trim().to_lowercase())
            .ok_or_else(|| {
                let known = endpoints.values().map(|endpoint| endpoint.name.as_str());
                error(&format!("no endpoint named `{wanted}`")).hint(suggest(
                    &wanted,
                    known,
                    "add it under `endpoints`",
                ))
            })?;
        let id = entry
            .id
            .map(|id| id.trim().to_owned())
            .filter(|id| !id.is_empty());
        let unknown = ModelEntry::default();
        let known = endpoint
            .preset
            .and_then(|preset| preset.model(id.as_deref().unwrap_or(name)));
        let known = known.map_or(&unknown, |(_, known)| known);
        let in_dialect = if endpoint.is_in_presets_dialect() {
            known
        } else {
            &unknown
        };
        let capabilities = entry
            .capabilities
            .or_else(|| known.capabilities.clone())
            .unwrap_or_default()
            .0;
        let is_sighted =
            |word: &String| ["vision", "image", "images"].contains(&word.to_lowercase().as_str());
        let is_text_only = !capabilities.is_empty() && !capabilities.iter().any(is_sighted);
        Ok(Self {
            name: name.to_owned(),
            id: id
                .or_else(|| known.id.clone())
                .unwrap_or_else(|| name.to_owned()),
            endpoint: Arc::clone(endpoint),
            capabilities,
            context_window: entry.context_window.or(known.context_window),
            max_output_tokens: entry.max_output_tokens.or(known.max_output_tokens),
            thinking: entry.thinking.or(in_dialect.thinking),
            fingerprint: OnceLock::new(),
            price: entry.price.or(known.price),
            body: [
                Some(endpoint.body.clone()),
                in_dialect.body.clone(),
                entry.body,
            ]
            .into_iter()
            .flatten()
            .flatten()
            .collect(),
            needs: endpoint
                .needs
                .iter()
                .copied()
                .chain(is_text_only.then_some(Need::TextOnly))
                .collect(),
        })
    }

    /// Tells it from any other model, whatever the config calls either.
    pub fn fingerprint(&self) -> &str {
        self.fingerprint
            .get_or_init(|| text::digest(&format!("{} {}", self.endpoint.url(), self.id)))
    }

    /// The name that Claude Code is given for this model.
    pub fn alias(&self) -> String {
        format!("{PREFIX}{}", self.name)
    }

    /// The model's name in an alias; `None` for one of Claude's own models.
    pub fn name_in(alias: &str) -> Option<&str> {
        alias
            .strip_prefix(PREFIX)
            .map(|name| name.trim_end_matches(THEN_NATIVE))
    }
}
