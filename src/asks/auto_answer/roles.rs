//! The Answer Runner's roles, from the config folder or bundled with relay.

use std::path::Path;

use serde::Deserialize;
use serde_json::Value;

use super::Schema;
use crate::assets;
use crate::config::{ServerConfig, Source};
use crate::error::{UserError, suggest};
use crate::store::AskType;
use crate::text::one_line;

const DEFAULT_MAX_TOKENS: u32 = 4096;
const DEFAULT_MAX_TOOL_CALLS: u32 = 8;

/// The instructions, tools and schemas with which the model answers one kind of ask.
pub struct Role {
    pub id: String,
    pub version: u32,
    system: String,
    purpose: Option<String>,
    guardrails: Vec<String>,
    examples: Option<Value>,
    pub input_schema: Option<Schema>,
    pub output_schema: Option<Schema>,
    pub tools: Vec<String>,
    pub max_tokens: u32,
    pub max_tool_calls: u32,
}

/// A role as it is written.
#[derive(Default, Deserialize)]
#[serde(
    deny_unknown_fields,
    expecting = "a role, with `id`, `version` and `system`"
)]
struct RoleFile {
    id: String,
    version: u32,
    system: String,
    purpose: Option<String>,
    input_schema: Option<Value>,
    output_schema: Option<Value>,
    #[serde(default)]
    tool_whitelist: Vec<String>,
    #[serde(default)]
    limits: Limits,
    #[serde(default)]
    guardrails: Vec<String>,
    examples: Option<Value>,
}

#[derive(Default, Deserialize)]
#[serde(
    deny_unknown_fields,
    expecting = "settings such as `{ max_tokens: 500 }`"
)]
struct Limits {
    max_tokens: Option<u32>,
    max_tool_calls: Option<u32>,
}

impl Role {
    /// Loads the role that an ask names, else the usual one for its type.
    pub fn for_ask(
        name: Option<&str>,
        ask_type: AskType,
        server: &ServerConfig,
    ) -> Result<Self, UserError> {
        let usual = match ask_type {
            AskType::Clarification | AskType::Choice => "clarifier",
            AskType::ResourceFetch => "finder",
            AskType::PolicyDecision | AskType::Approval => "policy_decider",
        };
        let source = find_role(name.unwrap_or(usual), &server.prompts)?;
        Self::parse(&source, &server.schemata)
    }

    fn parse(source: &Source, schemata: &Path) -> Result<Self, UserError> {
        let file: RoleFile = source.parse()?;
        if file.system.trim().is_empty() {
            let error = source.error_at(&["system"], "this is empty");
            return Err(error.hint("write the role's instructions there"));
        }
        let schema = |field, written: Option<Value>| {
            written
                .map(|written| load_schema(written, field, source, schemata))
                .transpose()
        };
        Ok(Self {
            id: file.id,
            version: file.version,
            system: file.system,
            purpose: file.purpose,
            guardrails: file.guardrails,
            examples: file.examples,
            input_schema: schema("input_schema", file.input_schema)?,
            output_schema: schema("output_schema", file.output_schema)?,
            tools: file.tool_whitelist,
            max_tokens: file.limits.max_tokens.unwrap_or(DEFAULT_MAX_TOKENS),
            max_tool_calls: file.limits.max_tool_calls.unwrap_or(DEFAULT_MAX_TOOL_CALLS),
        })
    }

    /// The role's part of the prompt.
    pub fn prompt(&self) -> String {
        let purpose = self.purpose.as_deref().unwrap_or_default();
        let mut lines = vec![
            format!("Your role is {}. {purpose}", self.id),
            self.system.clone(),
        ];
        for guardrail in &self.guardrails {
            lines.push(format!("- {guardrail}"));
        }
        if let Some(schema) = &self.output_schema {
            lines.push(format!("The schema of `answer_json`: {}", schema.json));
        }
        if let Some(examples) = &self.examples {
            lines.push(format!("Examples: {examples}"));
        }
        lines.join("\n")
    }
}

/// Finds the file of `finder`, `role.finder` or `role.finder@v2`. With no version it is 1.
fn find_role(name: &str, prompts: &Path) -> Result<Source, UserError> {
    let versioned = name.trim_prefix("role.");
    let (id, version) = versioned.split_once("@v").unwrap_or((versioned, "1"));
    let short_name = format!("{id}@v{version}.yaml");
    let full_name = format!("role.{short_name}");
    if !name.contains('/') {
        for file in [&full_name, &short_name] {
            if let Some(source) = read_own_or_bundled(prompts, "prompts", file)? {
                return Ok(source);
            }
        }
    }
    let bundled_ids = assets::names_in("prompts")
        .filter_map(|file| file.strip_prefix("role.")?.split('@').next());
    let otherwise = format!("add {} to {}", one_line(&full_name, 80), prompts.display());
    let error = UserError::new(format!("no role `{}`", one_line(name, 80)));
    Err(error.hint(suggest(id, bundled_ids, &otherwise)))
}

/// A schema is written in place, as JSON in a text, or as the name of a file among the `schemata`.
fn load_schema(
    written: Value,
    field: &str,
    role: &Source,
    schemata: &Path,
) -> Result<Schema, UserError> {
    let error = |problem: String| role.error_at(&[field], problem).hint("correct the schema");
    match written.as_str().map(str::trim) {
        None => Schema::new(written).map_err(error),
        Some(text) if text.starts_with('{') => {
            let json = serde_json::from_str(text)
                .map_err(|fault| error(format!("this is not JSON: {fault}")))?;
            Schema::new(json).map_err(error)
        }
        Some(name) => {
            let is_within = !name.starts_with('/') && !name.contains("..");
            if is_within && let Some(file) = read_own_or_bundled(schemata, "schemata", name)? {
                return parse_schema_file(&file);
            }
            Err(error(format!(
                "there is no {name} in {}",
                schemata.display()
            )))
        }
    }
}

fn parse_schema_file(file: &Source) -> Result<Schema, UserError> {
    let error = |problem: String| {
        UserError::new(format!("{}: {problem}", file.path.display())).hint("correct the schema")
    };
    let json = serde_json::from_str(file.content()).map_err(|fault| error(fault.to_string()))?;
    Schema::new(json).map_err(error)
}

/// The user's own file comes before the bundled one.
fn read_own_or_bundled(
    own_folder: &Path,
    bundled_folder: &str,
    file: &str,
) -> Result<Option<Source>, UserError> {
    if let Some(own) = Source::read(&own_folder.join(file))? {
        return Ok(Some(own));
    }
    let path = Path::new(bundled_folder).join(file);
    let Some(text) = assets::shipped(&path) else {
        return Ok(None);
    };
    Ok(Some(Source {
        text: text.into(),
        path,
    }))
}
