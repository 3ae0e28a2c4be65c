//! A model: a name that a user can route to.

use std::num::NonZeroU32;
use std::sync::{Arc, OnceLock};

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::raw::{Fields, ModelEntry};
use super::{Endpoint, NATIVE, Names, Need, Price, Source};
use crate::error::{UserError, suggest};
use crate::text;

/// Marks a model as relay's where Claude Code shows or sends its name.
const PREFIX: &str = "relay/";
/// The end of the alias of an inline agent whose chain has `native`. The mod watches only those
/// agents' steps.
pub const THEN_NATIVE: &str = "+native";

/// A model at an endpoint, with its preset's defaults filled in.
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
    /// Fields to set in every request, over what the dialect has there.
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
        check_name(name, source)?;
        let endpoint = find_endpoint(name, entry.endpoint.as_deref(), endpoints, source)?;
        let written_id = entry
            .id
            .as_deref()
            .map(str::trim)
            .filter(|id| !id.is_empty());

        let empty = ModelEntry::default();
        let defaults = endpoint
            .preset
            .and_then(|preset| preset.model(written_id.unwrap_or(name)))
            .map_or(&empty, |(_, defaults)| defaults);
        // Some of a preset's settings are right only for the dialect that they were written for.
        let dialect_defaults = if endpoint.is_in_presets_dialect() {
            defaults
        } else {
            &empty
        };
        let id = written_id.or(defaults.id.as_deref()).unwrap_or(name);
        let Names(capabilities) = entry
            .capabilities
            .or_else(|| defaults.capabilities.clone())
            .unwrap_or_default();
        let mut needs = endpoint.needs.clone();
        if is_text_only(&capabilities) {
            needs.push(Need::TextOnly);
        }
        let mut body = endpoint.body.clone();
        body.extend(dialect_defaults.body.clone().unwrap_or_default());
        body.extend(entry.body.unwrap_or_default());
        Ok(Self {
            name: name.to_owned(),
            id: id.to_owned(),
            endpoint: Arc::clone(endpoint),
            capabilities,
            context_window: entry.context_window.or(defaults.context_window),
            max_output_tokens: entry.max_output_tokens.or(defaults.max_output_tokens),
            thinking: entry.thinking.or(dialect_defaults.thinking),
            price: entry.price.or(defaults.price),
            body,
            needs,
            fingerprint: OnceLock::new(),
        })
    }

    /// A digest that tells this model from any other, whatever the config calls either.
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

fn check_name(name: &str, source: &Source) -> Result<(), UserError> {
    let is_word = name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "._-:/".contains(c));
    if is_word && !name.eq_ignore_ascii_case(NATIVE) {
        return Ok(());
    }
    let hint = "name it with letters, digits and `._-:/`, but not `native`, and put the \
                provider's name in `id`";
    let error = source.error_at(&["models", name], "a model cannot have this name");
    Err(error.hint(hint))
}

/// The endpoint that the entry of `model` names.
fn find_endpoint<'a>(
    model: &str,
    wanted: Option<&str>,
    endpoints: &'a IndexMap<String, Arc<Endpoint>>,
    source: &Source,
) -> Result<&'a Arc<Endpoint>, UserError> {
    let error = |problem: &str| source.error_at(&["models", model, "endpoint"], problem);
    let Some(wanted) = wanted else {
        return Err(error("this is missing").hint("name one of your `endpoints`"));
    };
    endpoints.get(&wanted.trim().to_lowercase()).ok_or_else(|| {
        let known = endpoints.values().map(|endpoint| endpoint.name.as_str());
        let hint = suggest(wanted, known, "add it under `endpoints`");
        error(&format!("no endpoint named `{wanted}`")).hint(hint)
    })
}

/// A model that lists no capabilities may take images too.
fn is_text_only(capabilities: &[String]) -> bool {
    let means_vision =
        |word: &String| matches!(word.to_lowercase().as_str(), "vision" | "image" | "images");
    !capabilities.is_empty() && !capabilities.iter().any(means_vision)
}
