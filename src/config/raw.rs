//! The config as users write it, before names are resolved.

use std::borrow::Cow;
use std::fmt;
use std::num::NonZeroU32;

use indexmap::IndexMap;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use serde::de::{self, IntoDeserializer, SeqAccess, Visitor};

use super::secrets::SecretsEntry;
use super::server::AskAnswer;
use super::{
    Api, Auth, Backend, BackendSettings, Budget, ErrorRule, FlowSettings, Mode, Need, Price,
    Retention, TaskType, Thinking,
};

/// A section of named entries. It may be left empty, and so may an entry in it.
pub type Section<T, Key = String> = Option<IndexMap<Key, Option<T>>>;

/// Fields to add to a request's body.
pub type Fields = serde_json::Map<String, serde_json::Value>;

/// The settings of a config file.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(
    deny_unknown_fields,
    expecting = "sections such as `endpoints:` and `models:`"
)]
pub struct File {
    pub endpoints: Section<EndpointEntry>,
    pub models: Section<ModelEntry>,
    pub backends: Section<BackendSettings, Backend>,
    pub agents: Section<AgentEntry>,
    pub preferences: Section<Names>,
    pub routing: Section<Names, TaskType>,
    pub passthrough: Option<Names>,
    pub budget: Option<Budget>,
    pub max_repeats: Option<NonZeroU32>,
    pub max_depth: Option<NonZeroU32>,
    pub max_parallel: Option<NonZeroU32>,
    pub ask_timeout: Option<NonZeroU32>,
    pub workers_may_edit: Option<bool>,
    #[serde(rename = "askAnswer")]
    pub ask_answer: Option<AskAnswer>,
    pub flow: Option<FlowSettings>,
    pub task_retention_days: Option<Retention>,
    pub secrets: Option<SecretsEntry>,
}

/// An HTTP API, with its key and dialect.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(
    deny_unknown_fields,
    expecting = "settings such as `{ base_url: ..., api_key_env: ... }`"
)]
pub struct EndpointEntry {
    pub preset: Option<String>,
    pub base_url: Option<String>,
    pub api: Option<Api>,
    pub auth: Option<Auth>,
    #[serde(default, deserialize_with = "present")]
    pub api_key: Option<String>,
    #[serde(default, deserialize_with = "present")]
    pub api_key_env: Option<String>,
    #[serde(default, deserialize_with = "present")]
    pub api_key_command: Option<String>,
    pub headers: Option<IndexMap<String, String>>,
    pub body: Option<Fields>,
    #[serde(default, deserialize_with = "needs")]
    #[schemars(with = "Option<Names>")]
    pub needs: Option<Vec<Need>>,
    pub errors: Option<Vec<ErrorRule>>,
    pub reports_cost: Option<bool>,
    pub utc_offset: Option<i8>,
    pub cache_control: Option<bool>,
    pub max_concurrent: Option<NonZeroU32>,
    pub first_byte_timeout: Option<NonZeroU32>,
    pub stall_timeout: Option<NonZeroU32>,
}

/// A model at one of the endpoints.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(
    deny_unknown_fields,
    expecting = "settings such as `{ endpoint: ..., id: ... }`"
)]
pub struct ModelEntry {
    pub endpoint: Option<String>,
    pub id: Option<String>,
    pub capabilities: Option<Names>,
    pub context_window: Option<NonZeroU32>,
    pub max_output_tokens: Option<NonZeroU32>,
    pub thinking: Option<Thinking>,
    pub price: Option<Price>,
    pub body: Option<Fields>,
}

/// The settings of one agent type.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(
    deny_unknown_fields,
    expecting = "settings such as `{ model: ..., tools: ... }`"
)]
pub struct AgentEntry {
    pub model: Option<Names>,
    #[serde(default, deserialize_with = "present")]
    pub tools: Option<Names>,
    pub bare: Option<bool>,
    pub mode: Option<Mode>,
}

/// Tells a setting left blank, which is a mistake to report, from one left out.
fn present<'de, D: de::Deserializer<'de>, T: Deserialize<'de> + Default>(
    value: D,
) -> Result<Option<T>, D::Error> {
    Ok(Some(Option::deserialize(value)?.unwrap_or_default()))
}

/// Reads the needs as [`Names`], so that they too can be one text with commas.
fn needs<'de, D: de::Deserializer<'de>>(value: D) -> Result<Option<Vec<Need>>, D::Error> {
    let Some(Names(names)) = Option::deserialize(value)? else {
        return Ok(None);
    };
    let mut needs = Vec::new();
    for name in names {
        needs.push(Need::deserialize(
            IntoDeserializer::<D::Error>::into_deserializer(name),
        )?);
    }
    Ok(Some(needs))
}

/// A section's entries, with an empty one as the default.
pub fn entries<T: Default, Key>(section: Section<T, Key>) -> impl Iterator<Item = (Key, T)> {
    section
        .into_iter()
        .flatten()
        .map(|(name, entry)| (name, entry.unwrap_or_default()))
}

/// Names as a list, or as one text with commas.
#[derive(Debug, Clone, Default)]
pub struct Names(pub Vec<String>);

impl JsonSchema for Names {
    fn schema_name() -> Cow<'static, str> {
        "Names".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": ["string", "integer", "array"], "items": { "type": "string" } })
    }
}

impl<'de> Deserialize<'de> for Names {
    fn deserialize<D: de::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

impl<'de> Visitor<'de> for Names {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a name, or a list such as `[first, second]`")
    }

    fn visit_str<E>(mut self, text: &str) -> Result<Self, E> {
        self.0.extend(
            text.split([',', '，'])
                .map(str::trim)
                .filter(|name| !name.is_empty())
                .map(str::to_owned),
        );
        Ok(self)
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Self, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Self, A::Error> {
        while let Some(item) = items.next_element::<String>()? {
            self = self.visit_str::<A::Error>(&item)?;
        }
        Ok(self)
    }
}
