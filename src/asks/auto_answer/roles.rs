//! The Answer Runner's roles, with the schemas of what they take and give.

use std::path::PathBuf;

use anyhow::Result;
use jsonschema::Validator;
use serde::Deserialize;
use serde_json::Value;

use crate::assets;
use crate::config::{ServerConfig, Source};
use crate::error::{UserError, suggest};
use crate::store::AskType;
use crate::text::one_line;

#[derive(Default, Deserialize)]
#[serde(
    deny_unknown_fields,
    expecting = "a role, with `id`, `version` and `system`"
)]
pub struct Role {
    pub id: String,
    pub version: u32,
    pub system: String,
    pub purpose: Option<String>,
    input_schema: Option<Value>,
    output_schema: Option<Value>,
    #[serde(default)]
    pub tool_whitelist: Vec<String>,
    #[serde(default)]
    pub limits: Limits,
    #[serde(default)]
    pub guardrails: Vec<String>,
    pub examples: Option<Value>,
    #[serde(skip)]
    pub input: Option<Schema>,
    #[serde(skip)]
    pub output: Option<Schema>,
}

#[derive(Default, Deserialize)]
#[serde(
    deny_unknown_fields,
    expecting = "settings such as `{ max_tokens: 500 }`"
)]
pub struct Limits {
    pub max_tokens: Option<u32>,
    pub max_tool_calls: Option<u32>,
}

pub struct Schema {
    pub json: Value,
    validator: Validator,
}

impl Schema {
    /// The library is built with no way to fetch a `$ref`.
    pub fn new(json: Value) -> Result<Self, String> {
        let validator = jsonschema::validator_for(&json).map_err(|error| match error.kind() {
            jsonschema::error::ValidationErrorKind::Referencing(_) => {
                "it has a `$ref` that is not within it, and relay fetches none".to_owned()
            }
            _ => format!(
                "it is no JSON Schema, at `{}`: {error}",
                error.instance_path()
            ),
        })?;
        Ok(Self { json, validator })
    }

    pub fn check(&self, value: &Value) -> Result<(), String> {
        let faults = self
            .validator
            .iter_errors(value)
            .take(5)
            .map(|it| one_line(&format!("at `{}`: {it}", it.instance_path()), 200));
        let faults: Vec<_> = faults.collect();
        if faults.is_empty() {
            Ok(())
        } else {
            Err(faults.join("; "))
        }
    }
}

impl AskType {
    pub fn usual_role(self) -> &'static str {
        match self {
            Self::Clarification | Self::Choice => "clarifier",
            Self::ResourceFetch => "finder",
            Self::PolicyDecision | Self::Approval => "policy_decider",
        }
    }
}

impl Role {
    /// `finder`, `role.finder` or `role.finder@v2`. With no version it is 1. The user's file comes before the bundled one.
    pub fn load(name: &str, serving: &ServerConfig) -> Result<Self> {
        let (id, version) = name
            .trim_start_matches("role.")
            .split_once("@v")
            .unwrap_or((name.trim_start_matches("role."), "1"));
        let files = [
            format!("role.{id}@v{version}.yaml"),
            format!("{id}@v{version}.yaml"),
        ];
        let found = files
            .iter()
            .filter(|file| !file.contains('/'))
            .find_map(|file| read(&serving.prompts, "prompts", file).transpose());
        let source = found.transpose()?.ok_or_else(|| {
            let bundled = assets::names_in("prompts")
                .filter_map(|it| it.strip_prefix("role.")?.split('@').next());
            let otherwise = format!(
                "add {} to {}",
                one_line(&files[0], 80),
                serving.prompts.display()
            );
            UserError::new(format!("no role `{}`", one_line(name, 80)))
                .hint(suggest(id, bundled, &otherwise))
        })?;
        let mut role: Self = source.parse()?;
        if role.system.trim().is_empty() {
            return Err(source
                .error_at(&["system"], "this is empty")
                .hint("write the role's instructions there")
                .into());
        }
        let schema = |field, written: Option<Value>| {
            written
                .map(|it| schema_of(it, field, &source, serving))
                .transpose()
        };
        (role.input, role.output) = (
            schema("input_schema", role.input_schema.take())?,
            schema("output_schema", role.output_schema.take())?,
        );
        Ok(role)
    }
}

/// It is written in place, as JSON in a text, or as the name of a file among the schemata.
fn schema_of(
    written: Value,
    field: &str,
    role: &Source,
    serving: &ServerConfig,
) -> Result<Schema, UserError> {
    let here = |problem: String| role.error_at(&[field], problem).hint("correct the schema");
    match written.as_str().map(str::trim) {
        None => Schema::new(written).map_err(here),
        Some(text) if text.starts_with('{') => Schema::new(
            serde_json::from_str(text)
                .map_err(|error| here(format!("this is not JSON: {error}")))?,
        )
        .map_err(here),
        Some(name) => {
            let is_within = !name.starts_with('/') && !name.contains("..");
            let source = is_within
                .then(|| read(&serving.schemata, "schemata", name))
                .transpose()?
                .flatten();
            let source = source.ok_or_else(|| {
                here(format!(
                    "there is no {name} in {}",
                    serving.schemata.display()
                ))
            })?;
            let there = |problem| {
                UserError::new(format!("{}: {problem}", source.path.display()))
                    .hint("correct the schema")
            };
            let json = serde_json::from_str(source.text.trim_start_matches('\u{feff}'))
                .map_err(|error| there(error.to_string()))?;
            Schema::new(json).map_err(there)
        }
    }
}

fn read(users: &std::path::Path, bundled: &str, file: &str) -> Result<Option<Source>, UserError> {
    let path = PathBuf::from(bundled).join(file);
    Ok(Source::read(&users.join(file))?.or_else(|| {
        Some(Source {
            text: assets::shipped(&path)?.into(),
            path,
        })
    }))
}
